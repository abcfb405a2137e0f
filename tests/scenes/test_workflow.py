import logging
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from layermill import Cancelled, InputError, OptionError, scenes
from layermill.gis import resuming
from layermill.scenes.descriptors import extraction
from layermill.scenes.matching import references
from layermill.scenes.matching.methods import GistMethod


@pytest.fixture(scope="module")
def archive(tmp_path_factory, stripes, save_photo):
    folder = tmp_path_factory.mktemp("archive") / "photos"
    save_photo(folder / "agrees.jpg", stripes(60, 20), "2022:01:01 12:00:00", (120.501, 33.25))
    save_photo(folder / "contradicts.jpg", stripes(60, 21), "2022:01:02 12:00:00", (120.5, 34.25))
    save_photo(folder / "lost" / "照片.JPG", stripes(0, 22))
    save_photo(folder / "stranger.png", np.full((90, 90, 3), 40, np.uint8))
    (folder / "broken.jpg").write_bytes((folder / "agrees.jpg").read_bytes()[:2000])
    (folder / "notes.txt").write_text("not a photo")
    return folder


@pytest.fixture(scope="module")
def found(archive, model):
    return scenes.run(archive, model=model)


def by_name(table):
    return table.set_index(table["file"].map(lambda file: Path(file).stem))


def test_sites_are_validated_on_whole_visits(model):
    summary = model.summary()
    assert (summary["kind"], summary["places"], summary["validation"]["held_out"]) == ("sites", 3, "visits")
    assert (summary["validation"]["accuracy"], summary["validation"]["optimistic"]) == (1, False)
    assert pd.factorize(model.validation.group)[0].tolist() == [number // 2 for number in range(18)]


def test_every_photo_gets_a_row(found, tmp_path):
    found.save(tmp_path / "found.csv")
    table = by_name(pd.read_csv(tmp_path / "found.csv", dtype=str, keep_default_na=False))
    assert list(table.index) == ["agrees", "broken", "contradicts", "照片", "stranger"]
    assert list(table["label"][:4]) == ["'=marsh <b>", "", "'=marsh <b>", "fen"]
    assert list(table["known"]) == ["true", "", "true", "true", "false"]
    assert "truncated" in table["error"]["broken"]
    assert table["match_3"]["照片"].startswith("0/")
    assert float(table["confidence"]["stranger"]) < 0.01


def test_points_keep_measured_and_inferred_positions_apart(found, archive):
    path = archive.parent / "maps" / "found.gpkg"
    found.save(path)
    measured, inferred, unplaced = (
        by_name(gpd.read_file(path, layer=name)) for name in ("measured", "inferred", "unplaced")
    )
    assert measured["gps_conflict"].to_dict() == {"agrees": False, "contradicts": True}
    assert measured.geometry["contradicts"].coords[0] == pytest.approx((120.5, 34.25))
    assert measured["gps_distance_m"]["contradicts"] == pytest.approx(111_000, rel=0.01)
    assert inferred.geometry["照片"].coords[0] == pytest.approx((-3.25, -40.5))
    assert inferred["lon"].isna().all()
    assert unplaced.geometry.isna().to_dict() == {"broken": True, "stranger": True}
    for photo in (path.parent / inferred["relative_path"]["照片"], Path(inferred["path"]["照片"])):
        assert photo.samefile(archive / "lost" / "照片.JPG")


def test_habitats_are_never_placed(survey, archive):
    table = scenes.run(archive, model=scenes.train(survey, method="gist", kind="habitats")).table
    assert table[["inferred_lon", "gps_conflict"]].isna().all(axis=None)


def test_reports_show_matches_and_drift_and_escape_labels(found):
    page = found.report().html()
    assert "=marsh &lt;b&gt;: 7 dated photos" in page
    assert "=marsh <b>" not in page
    assert page.count("This photo") == 4
    assert "111.2 km" in page
    assert "Confusion matrix" in found.model.report().html()
    assert found._repr_png_()[1:4] == found.model._repr_png_()[1:4] == b"PNG"
    ((_, series),) = found.time_series()
    assert series["time"].is_monotonic_increasing
    assert series["drift"].iloc[0] < 1e-6 < series["drift"].iloc[1:].min()


@pytest.mark.parametrize("lmnn", ["linear", "kernel", "weighted"])
def test_a_saved_model_gives_the_same_answers(survey, archive, tmp_path, lmnn):
    model = scenes.train(survey, method="gist", bank="classic", lmnn=lmnn)
    model.save(tmp_path / "m")
    table = scenes.run(archive, model=tmp_path / "m").table
    assert table.equals(scenes.run(archive, model=model).table)
    assert by_name(table)["label"]["照片"] == "fen"


def test_a_model_of_the_first_version_still_works(stripes):
    found = scenes.run([stripes(90, 50), stripes(0, 50)], model=Path(__file__).with_name("gist.model"), top=1)
    assert list(found.table["label"]) == ["lying", "upright"]
    assert "This photo" in found.report().html()


def test_adding_describes_only_new_photos_and_a_class_of_one_works(
    model, survey, stripes, save_photo, tmp_path, monkeypatch
):
    model.save(tmp_path / "old")
    shutil.copytree(survey.parent / "0", tmp_path / "more" / "fen")
    new = save_photo(tmp_path / "more" / "bog" / "only.jpg", stripes(30, 0))
    read, original = [], extraction.read_photo
    monkeypatch.setattr(extraction, "read_photo", lambda path: read.append(path) or original(path))
    grown = scenes.train(tmp_path / "more", add_to=tmp_path / "old")
    assert read == [new]
    assert (len(grown.references.photos), grown.options.top) == (19, 3)
    assert scenes.run(stripes(30, 1), model=grown).table["label"][0] == "bog"
    assert len(scenes.train(tmp_path / "more", add_to=grown).references.photos) == 19


def test_adding_keeps_the_columns_and_needs_no_old_files(survey, stripes, save_photo, tmp_path):
    table = shutil.copytree(survey.parent, tmp_path / "s") / "labels.csv"
    rows = pd.read_csv(table).rename(columns={"label": "site"}).assign(label="wetland")
    rows.assign(visit=rows.index // 3).to_csv(table, index=False)
    model = scenes.train(table, field="site", group="visit", method="gist")
    for angle in ("0", "60", "120"):
        shutil.rmtree(table.parent / angle)
    save_photo(table.parent / "new.jpg", stripes(0, 30))
    table.write_text(table.read_text("utf-8") + "new.jpg,fen,wetland,9\n", "utf-8")
    grown = scenes.train(table, add_to=model)
    assert grown.references.photos[["label", "group"]].iloc[18:].to_numpy().tolist() == [["fen", "9"]]
    assert grown.diagnostics.unreadable == []


def test_a_photo_of_an_unknown_visit_is_on_neither_side(survey, stripes, save_photo, tmp_path, monkeypatch):
    table = pd.read_csv(survey).assign(file=lambda rows: [survey.parent / file for file in rows["file"]])
    table.loc[18] = save_photo(tmp_path / "undated.jpg", stripes(20, 40)), "fen"
    fitted, fit = [], GistMethod.fit
    monkeypatch.setattr(GistMethod, "fit", lambda *given: fitted.append(given[1]) or fit(*given))
    model = scenes.train(table, method="gist")
    undated = model.references.descriptors[18]
    fitted.sort(key=len)  # the folds and the final fit run side by side
    assert [(rows == undated).all(axis=1).any() for rows in fitted] == [False] * 5 + [True]
    assert (model.summary()["validation"]["scored"], model.diagnostics.caveat) == (18, None)
    assert "learnt but not validated: 1" in model.report().html()


def test_labels_match_in_any_letter_case_and_keep_their_zeros(survey):
    files = [survey.parent / name for name in ("0/0.jpg", "0/1.jpg", "0/2.jpg", "60/0.jpg")]
    model = scenes.train(pd.DataFrame({"file": files, "label": ["Fen", "fen", "fen", "0701"]}), method="gist")
    assert model.labels == ["0701", "fen"]
    truth = pd.DataFrame({"file": files, "label": ["FEN", "FEN", "Fen", "0701"]})
    summary = scenes.score(scenes.run(files, model=model, top=1), truth=truth).summary()
    assert (summary["scored"], summary["accuracy"]) == (4, 1)


def test_one_photo_a_class_works_and_says_that_it_is_not_validated(stripes, save_photo, tmp_path, caplog):
    for angle in (0, 90):
        save_photo(tmp_path / str(angle) / "a.jpg", stripes(angle, 0))
    with caplog.at_level(logging.WARNING):
        model = scenes.train(tmp_path, method="gist")
    table = scenes.run(stripes(90, 1), model=model).table
    assert (table["label"][0], table["known"].isna()[0]) == ("90", True)
    assert "barely calibrated" in caplog.text
    assert "barely calibrated" in model.report().html()


def test_a_shrunken_copy_under_another_label_is_listed_and_held_out_with_it(survey, tmp_path):
    shutil.copytree(survey.parent, tmp_path / "s")
    Image.open(tmp_path / "s" / "0" / "1.jpg").resize((96, 72)).save(tmp_path / "s" / "60" / "copy.jpg")
    model = scenes.train(tmp_path / "s", method="gist")
    ((first, second),) = model.validation.conflicts
    assert [Path(model.conflicts()[0][key]).name for key in ("file", "other_file")] == ["1.jpg", "copy.jpg"]
    assert model.validation.group[first] == model.validation.group[second]


@pytest.mark.parametrize("suffix", [".csv", ".gpkg"])
def test_scores_are_counted_by_hand_even_after_a_move(found, model, tmp_path, suffix):
    found.save(tmp_path / f"found{suffix}")
    model.save(tmp_path / "m")
    truth = "file,label\nagrees.jpg,=marsh <b>\ncontradicts.jpg,fen\nlost/照片.JPG,fen\nstranger.png,road\n"
    (tmp_path / "truth.csv").write_text(truth, "utf-8")
    score = scenes.score(tmp_path / f"found{suffix}", truth=tmp_path / "truth.csv", model=tmp_path / "m")
    summary = score.summary()
    assert (summary["scored"], summary["accuracy"], summary["unreadable"]) == (3, 2 / 3, 1)
    assert summary["unknown"] == {
        "photos": 1,
        "called_unknown": 1,
        "known_called_unknown": 0,
        "novelty_auroc": 1,
    }
    assert "66.7%" in score.report().html()


def test_photos_that_only_share_a_name_are_not_paired(model, survey):
    truth = pd.DataFrame(
        {"file": [survey.parent / "0" / "1.jpg", survey.parent / "60" / "2.jpg"], "label": "fen"}
    )
    summary = scenes.score(scenes.run(survey.parent / "0", model=model), truth=truth).summary()
    assert (summary["scored"], summary["not_in_truth"]) == (1, 5)


def test_photos_of_another_trip_are_not_paired_but_moved_ones_are(model, survey, tmp_path):
    for trip, angle in (("first", "0"), ("second", "60")):
        shutil.copytree(survey.parent / angle, tmp_path / trip / "fen")
    scenes.run(tmp_path / "first", model=model).save(tmp_path / "found.csv")
    (tmp_path / "first").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="names none of the photos"):
        scenes.score(tmp_path / "found.csv", truth=tmp_path / "second")
    summary = scenes.score(tmp_path / "found.csv", truth=[tmp_path / "second", tmp_path / "moved"]).summary()
    assert (summary["scored"], summary["accuracy"]) == (6, 1)


def test_a_bare_name_that_fits_two_photos_fits_neither(model, survey, tmp_path):
    found = scenes.run([survey.parent / name for name in ("0/1.jpg", "60/1.jpg", "0/2.jpg")], model=model)
    (tmp_path / "truth.csv").write_text("file,label\n1.jpg,fen\n2.jpg,fen\n")
    summary = scenes.score(found, truth=tmp_path / "truth.csv").summary()
    assert (summary["scored"], summary["not_in_truth"]) == (1, 2)


def test_a_run_of_only_unreadable_photos_still_gives_rows(archive, model, tmp_path):
    found = scenes.run(archive / "broken.jpg", model=model)
    found.save(tmp_path / "a.gpkg")
    assert found.summary()["labels"] == []
    assert "truncated" in found.report().html()


def test_a_model_never_replaces_one_of_its_photos(model, survey):
    with pytest.raises(OptionError, match="name of a photo"):
        model.save(survey.parent / "0" / "0.jpg", overwrite=True)


def test_a_cluster_gives_the_same_rows(archive, model):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        table = scenes.run([archive] * 2, model=model, executor=client.get_executor(pure=False)).table
    assert table.equals(scenes.run([archive] * 2, model=model, jobs=1).table)


def test_an_interrupted_run_resumes_and_notices_a_changed_photo(
    survey, stripes, save_photo, tmp_path, monkeypatch
):
    monkeypatch.setattr(resuming, "_AFTER_SECONDS", -1)
    table = shutil.copytree(survey.parent, tmp_path / "s") / "labels.csv"
    with pytest.raises(Cancelled), resuming.Resuming(tmp_path / "kept") as executor:
        scenes.train(table, method="gist", executor=executor, progress=lambda stage, _: stage != "Validating")
    save_photo(table.parent / "0" / "0.jpg", stripes(0, 99))
    with resuming.Resuming(tmp_path / "kept") as executor:
        resumed = scenes.train(table, method="gist", executor=executor).references.arrays()
    assert executor.reused == 2  # of three tasks
    for name, fresh in scenes.train(table, method="gist").references.arrays().items():
        np.testing.assert_array_equal(resumed[name], fresh)


def test_refusals(survey, model, archive, monkeypatch):
    with pytest.raises(InputError, match="folder of its own"):
        scenes.train(survey.parent / "0", method="gist")
    with pytest.raises(InputError, match="fewer than two classes"):
        scenes.train(survey, where="label=fen", method="gist")
    with pytest.raises(InputError, match="2 of 2 photos cannot be read"):
        scenes.train(pd.DataFrame({"file": ["a.jpg", "b.jpg"], "label": [1, 2]}), method="gist")
    with pytest.raises(OptionError, match="keeps the model's bank"):
        scenes.train(survey, add_to=model, bank="classic")
    with pytest.raises(Cancelled):
        scenes.run(archive, model=model, progress=lambda *_: False)
    monkeypatch.setattr(references, "MAX_REFERENCES", 10)
    with pytest.raises(InputError, match="at most 10"):
        scenes.train(survey, method="gist")
