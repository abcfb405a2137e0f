import os
import threading
from pathlib import Path

import pytest

from layermill.errors import InputError
from layermill.gis.parallel.runner import Runner
from layermill.workbench.folder import Journal, default_work, folder_for, replace_own
from layermill.workbench.worker import Worker


def test_a_journal_outlives_a_line_that_a_crash_cut_short(tmp_path):
    journal = Journal(path := tmp_path / "new" / "water.jsonl")
    journal.add(label="水")
    journal.add(label="mistake")
    journal.set(scale=20)
    journal.undo()
    path.write_bytes(path.read_bytes() + b'\n{"click": {"lab')
    Journal(path).add(label="after")
    assert Journal(path).clicks == ({"label": "水"}, {"label": "after"})
    assert Journal(path).settings == {"scale": 20}


def test_two_workbenches_on_one_image_keep_each_other_s_clicks(tmp_path):
    first, second = Journal(tmp_path / "a.jsonl"), Journal(tmp_path / "a.jsonl")
    first.add(number=1)
    second.add(number=2)
    first.add(number=3)
    assert [click["number"] for click in first.clicks] == [1, 2, 3]


def test_a_read_only_folder_sends_the_clicks_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert default_work() == Path("layermill-work")
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert default_work() == Path.home() / "layermill-work"


def test_a_click_that_cannot_be_kept_is_refused_with_the_fix(tmp_path):
    journal = Journal(tmp_path / "work" / "a.jsonl")
    (tmp_path / "work").touch()
    with pytest.raises(InputError, match=r"a\.jsonl: cannot be written.*not kept.*`work`"):
        journal.add(number=1)
    assert journal.clicks == ()


def test_images_of_one_name_have_their_own_folders_wherever_they_lie(tmp_path):
    for name, content in {"a": b"one", "b": b"two", "c": b"one"}.items():
        (tmp_path / name).write_bytes(content)
    first, other, moved = (folder_for([tmp_path / name], "image", tmp_path) for name in "abc")
    assert first == moved != other


def test_a_file_that_was_edited_elsewhere_is_kept(tmp_path, caplog):
    path = tmp_path / "labels.gpkg"
    replace_own(path, lambda path: path.write_text("first"))
    replace_own(path, lambda path: path.write_text("second"))
    path.write_text("an afternoon in QGIS")
    replace_own(path, lambda path: path.write_text("third"))
    kept = {file.name: file.read_text() for file in tmp_path.glob("*.gpkg")}
    assert kept == {"labels.gpkg": "third", "labels-edited.gpkg": "an afternoon in QGIS"}
    assert "labels-edited.gpkg" in caplog.text


def idle_worker():
    rested = threading.Event()
    worker = Worker(lambda: worker.stage is None and rested.set())
    return worker, rested


def test_a_burst_of_clicks_costs_one_more_update():
    (worker, rested), release, done = idle_worker(), threading.Event(), []
    worker.submit("Busy", release.wait)
    update = lambda: done.append("updated")  # noqa: E731
    for _ in range(5):
        worker.submit("Updating", update)
    release.set()
    assert rested.wait(30) and done == ["updated"]


def test_cancelling_stops_the_library_and_is_no_failure():
    (worker, rested), done = idle_worker(), []

    def step(number):
        done.append(number)
        if number == 2:
            worker.cancel()

    worker.submit(
        "Counting", lambda: list(Runner(1, progress=worker.progress).map(step, range(9), "Counting"))
    )
    assert rested.wait(30)
    assert (done, worker.cancelled, worker.problem) == ([0, 1, 2], True, None)


def test_a_failure_becomes_a_message():
    def fail():
        raise InputError("scan.tif: is damaged.")

    worker, rested = idle_worker()
    worker.submit("Reading", fail)
    assert rested.wait(30) and worker.problem == "scan.tif: is damaged."
