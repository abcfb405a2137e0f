"""The workflows on a real Dask scheduler with two worker processes, and runs that are killed."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio

from layermill import landuse
from layermill.errors import ClusterLost
from layermill.gis.parallel.remote import cluster
from layermill.gis.parallel.runner import Runner
from layermill.landuse import sample

pytest.importorskip("distributed")

from benchmarks.clusters import local_cluster


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as running:
        yield running.address


def pixels(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def test_landuse_on_a_cluster_is_the_same_map(address):
    model = landuse.train(sample.IMAGE, labels=sample.LABELS, skip_validation=True)
    with cluster(address) as executor:
        assert Runner(1, executor).width == 2
        remote = landuse.run(sample.IMAGE, model=model, executor=executor)
    assert np.array_equal(remote.probabilities, landuse.run(sample.IMAGE, model=model, jobs=1).probabilities)


def test_water_on_a_cluster_is_the_same_mask(cli, address, geotiff, tmp_path):
    scan = np.full((3, 700, 2300), np.array([235, 225, 200])[:, None, None], "uint8")
    scan[:, 300:340] = np.array([90, 150, 210])[:, None, None]
    path = geotiff(scan + np.random.default_rng(0).integers(0, 9, scan.shape, "uint8"))
    cli("water", "run", path, "-o", tmp_path / "here.tif", "--jobs", 1)
    cli("water", "run", path, "-o", tmp_path / "there.tif", "--scheduler", address)
    assert pixels(tmp_path / "here.tif")[0, 320].mean() > 0.9
    assert np.array_equal(pixels(tmp_path / "here.tif"), pixels(tmp_path / "there.tif"))


def test_buildings_on_a_cluster_are_the_same_buildings(cli, address, data, tmp_path):
    pytest.importorskip("torch")
    image = data / "buildings/oam/val/banepa_northeast.tif"
    cli("buildings", "run", image, "-o", tmp_path / "here.tif")
    cli("buildings", "run", image, "-o", tmp_path / "there.tif", "--scheduler", address)
    assert pixels(tmp_path / "here.tif").mean() > 0.1
    assert np.mean(pixels(tmp_path / "here.tif") == pixels(tmp_path / "there.tif")) > 0.999


def test_a_worker_is_not_sent_the_task_with_every_item(address):
    class Counting:
        sent = 0

        def __reduce__(self):
            Counting.sent += 1
            return partial, (abs,)

    with cluster(address) as executor:
        outcomes = list(Runner(executor=executor).map(Counting(), range(0, -200, -1), "Counting"))
    assert outcomes == list(range(200))
    assert 1 <= Counting.sent < 50


@pytest.mark.parametrize("output", ["all.gpkg", "each"])
def test_workers_take_whole_sheets_of_an_archive(cli, address, geotiff, tmp_path, output, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers were started elsewhere
    for name, width in {"a": 40, "b": 0, "c": 25}.items():
        scan = np.full((3, 300, 400), np.array([235, 225, 200])[:, None, None], "uint8")
        scan[:, 100 : 100 + width] = np.array([90, 150, 210])[:, None, None]
        geotiff(scan + np.random.default_rng(0).integers(0, 9, scan.shape, "uint8"), f"{name}.tif")
    (tmp_path / "d.tif").write_text("not a scan")
    scans, (here, there) = sorted(Path().glob("*.tif")), (tmp_path / "here", tmp_path / "there")
    cli("water", "run", *scans, "-o", here / output, status=1)
    told = cli("water", "run", *scans, "-o", there / output, "--scheduler", address, status=1).stderr
    assert told.count("b.tif: no water was found") == 1
    assert "d.tif: cannot be opened" in told
    assert [file.name for file in there.iterdir()] == [output]
    file = "each/c.gpkg" if output == "each" else output
    ours, theirs = (gpd.read_file(folder / file, layer="water_bodies") for folder in (here, there))
    assert len(ours) == (1 if output == "each" else 2)
    assert ours.equals(theirs)


def test_a_bad_file_on_a_worker_gets_its_own_message(cli, address, geotiff, tmp_path):
    path = geotiff(np.random.default_rng(0).integers(0, 99, (1100, 600), "uint8"))
    path.write_bytes(path.read_bytes()[:400_000])
    options = "--scale", 9, "--scheduler", address, "-o", tmp_path / "ids.tif"
    assert "image.tif: is truncated" in cli("landuse", "segment", path, *options, status=1).stderr


def test_a_killed_worker_costs_only_time(geotiff):
    path = geotiff(np.random.default_rng(0).integers(0, 60, (300, 12_000), "uint8"))
    with local_cluster(2) as running, cluster(running.address) as executor:

        def kill_one(stage, done):
            if done > 0.3:
                running.workers[0].kill()

        remote = landuse.segment(path, scale=12, executor=executor, progress=kill_one)
        assert running.workers[0].poll() is not None
    assert np.array_equal(remote.ids, landuse.segment(path, scale=12).ids)


def nap(item, runner):
    time.sleep(0.25)
    return time.time()


def test_workers_that_come_late_get_work():
    class Growing(ThreadPoolExecutor):
        def submit(self, *arguments):
            self._max_workers = 12
            return super().submit(*arguments)

    with Growing(1) as executor:
        ends = np.array(list(Runner(executor=executor).map_jobs(nap, range(40), "Napping")))
    assert (np.abs(ends - ends[:, None]) < 0.1).sum(axis=1).max() > 6


def test_a_lost_scheduler_gets_a_message(geotiff):
    path = geotiff(np.random.default_rng(0).integers(0, 60, (300, 12_000), "uint8"))
    with local_cluster(1) as running, pytest.raises(ClusterLost), cluster(running.address) as executor:
        landuse.segment(
            path,
            scale=12,
            executor=executor,
            progress=lambda _, done: running.scheduler.kill() if done else None,
        )


def test_planes_on_disk_stay_on_this_machine(address, monkeypatch, tmp_path):
    monkeypatch.setattr("layermill.gis.planes.IN_MEMORY_BYTES", 0)
    landuse.segment(sample.IMAGE, scale=30).save(ids := tmp_path / "ids.tif")
    with cluster(address) as executor:
        mapped = landuse.run(
            sample.IMAGE, labels=sample.LABELS, segments=ids, skip_validation=True, executor=executor
        )
    assert np.array_equal(mapped.codes, landuse.run(sample.IMAGE, model=mapped.model, segments=ids).codes)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_stopped_command_keeps_the_old_output_and_resumes(cli, geotiff, tmp_path, how):
    path = geotiff(np.random.default_rng(0).integers(0, 60, (512, 16_000), "uint8"))
    (output := tmp_path / "ids.tif").write_text("earlier")
    words = [
        "landuse",
        "segment",
        str(path),
        "--scale",
        "20",
        "--jobs",
        "1",
        "-o",
        str(output),
        "--overwrite",
    ]
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from layermill.gis import resuming; resuming._AFTER_SECONDS = 0;"
        "from layermill.cli.main import main; main()"
    )
    with subprocess.Popen([sys.executable, "-c", script, *words], stderr=subprocess.DEVNULL) as process:
        while len(list(tmp_path.glob(".*.resume/*.npz"))) < 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(getattr(signal, how))
    assert process.returncode != 0
    assert output.read_text() == "earlier"
    assert "Reused" in cli(*words).stderr
    assert np.array_equal(pixels(output)[0], landuse.segment(path, scale=20).ids)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["ids.tif", "image.tif"]
