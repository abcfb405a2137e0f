"""Grouping, names, workbooks and folders of copies."""

import shutil
from datetime import date, time

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

from layermill import InputError, scenes
from layermill.gis.files import Provenance
from layermill.gis.vector.tables import read_table, write_table
from layermill.scenes.matching.methods import GistMethod
from layermill.scenes.naming.adaptation import adapt
from layermill.scenes.naming.classes import are_words, read_classes
from layermill.scenes.photos.inventory import list_photos


@pytest.fixture(scope="module")
def pile(tmp_path_factory, survey, stripes):
    folder = shutil.copytree(survey.parent, tmp_path_factory.mktemp("pile") / "photos")
    Image.fromarray(stripes(0, 40) // 16).save(folder / "black.avif")
    Image.fromarray(stripes(0, 41)).filter(ImageFilter.GaussianBlur(6)).save(folder / "blurred.png")
    shutil.copy(folder / "0" / "0.jpg", folder / "copy.jpg")
    with pytest.MonkeyPatch.context() as patch:  # to GIST, these stripes are all near-duplicates
        patch.setattr(GistMethod, "duplicate_distance", 0)
        return scenes.group(folder, method="gist", groups=3)


def test_a_pile_falls_into_its_sites_visits_and_looks(pile):
    table = pile.table
    for column, size in (("group", 6), ("site", 6), ("visit", 2)):
        assert pd.factorize(table[column][:18])[0].tolist() == [row // size for row in range(18)]
    assert list(table["unusable"].dropna()) == ["black", "blurred"]
    assert list(table["duplicate_of"].dropna()) == [table["file"][0]]
    assert pile.summary()["passed_over"][0]["names"] == "labels.csv"
    assert "19 of 21 photos have a position" in pile.report().html()


@pytest.mark.parametrize("name", ["groups.csv", "groups.xlsx", "groups.gpkg", "sorted"])
def test_train_reads_what_group_wrote(pile, tmp_path, name):
    pile.save(tmp_path / "elsewhere" / name)
    model = scenes.train(tmp_path / "elsewhere" / name, method="gist", lmnn="weighted", folds=2)
    assert model.references.photos["label"].value_counts().to_dict() == {f"group_{n}": 6 for n in (1, 2, 3)}


def test_copies_keep_every_photo_and_replace_nothing(model, survey, tmp_path):
    found = scenes.run([survey.parent / "60"] * 2, model=model)
    found.save(tmp_path / "sorted")
    assert len(list((tmp_path / "sorted" / "=marsh _b_").iterdir())) == 12
    with pytest.raises(InputError, match="never replace"):
        found.save(tmp_path / "sorted", overwrite=True)
    with pytest.raises(InputError, match="among the originals"):
        found.save(survey.parent / "60" / "sorted")


def test_text_in_a_workbook_stays_text(tmp_path):
    texts = ["0701", "=1+1", "{=1+1}", "盐城", "NA"]
    write_table(
        tmp_path / "a.xlsx", pd.DataFrame({"label": texts, "x": 1.5}), Provenance("test"), overwrite=False
    )
    table = read_table(tmp_path / "a.xlsx", {"label": (), "x": ()}, numbers=["x"])
    assert (list(table["label"]), table["x"].sum()) == (texts, 7.5)


def test_a_workbook_gives_a_date_and_a_time_in_cells_of_their_own(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet()
        sheet.write_row(0, 0, ["file", "label", "date", "time"])
        sheet.write_row(1, 0, ["a.jpg", 7])
        sheet.write(1, 2, date(2021, 7, 4), writer.book.add_format({"num_format": "dd/mm/yyyy"}))
        sheet.write(1, 3, time(15, 30), writer.book.add_format({"num_format": "hh:mm"}))
    photos = list_photos(tmp_path / "a.xlsx", labelled=True)
    assert photos.loc[0, ["label", "time"]].tolist() == ["7", pd.Timestamp("2021-07-04 15:30")]


@pytest.mark.parametrize("name", ["found.csv", "found.xlsx", "found.gpkg", "sorted"])
def test_a_refused_photo_is_not_learnt_under_its_best_guess(model, survey, tmp_path, name):
    found = scenes.run(survey.parent / "0", model=model)
    found.table["known"] = pd.array([False, None, True, True, True, True], "boolean")
    found.save(tmp_path / name)
    photos = list_photos(tmp_path / name, labelled=True)
    assert [path.stem for path in photos["source"]] == list("12345")


def test_descriptions_under_another_heading_are_not_dropped_in_silence(tmp_path, caplog):
    (tmp_path / "c.csv").write_text("class,definition\nfen,wet peat\n")
    assert read_classes(tmp_path / "c.csv") == {"fen": []}
    assert "definition" in caplog.text


def test_classes_come_from_text_or_a_table(tmp_path):
    assert list(read_classes("Fen, fen，沼泽,")) == ["Fen", "沼泽"]
    (tmp_path / "c.csv").write_text("类别,描述\n0701,芦苇\n0701,reeds\nfen,\n", "utf-8")
    assert read_classes(tmp_path / "c.csv") == {"0701": ["芦苇", "reeds"], "fen": []}
    assert [are_words(names) for names in (["fen", "山"], ["site 1", "site 2"], ["A1", "B2"])] == [
        True,
        False,
        False,
    ]


def test_photos_that_look_alike_mend_a_biased_name():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    looks = 0.5 * np.eye(20)[truth] + rng.normal(0, 0.05, (200, 20))
    logits = np.column_stack([np.zeros(200), 4 * truth - 0.8 + rng.normal(0, 1.2, 200)])
    assert np.mean(logits.argmax(axis=1) == truth) < 0.9
    assert (adapt(logits, looks, looks[:0], truth[:0]).argmax(axis=1) == truth).all()


def test_a_photo_does_not_confirm_its_own_mistake_in_a_run_of_one_class():
    rng = np.random.default_rng(0)
    looks = rng.normal(0, 0.03, (24, 800))
    logits = np.tile([3.0, 0, 0, 0], (24, 1))
    logits[:3] = 3.5 * np.eye(4)[1:] + logits[:3]
    no_references = looks[:0], np.empty(0, int)
    assert not adapt(logits, looks, *no_references).argmax(axis=1).any()
    assert np.array_equal(adapt(logits[:1], looks[:1], *no_references), logits[:1])


def test_the_published_weights_name_real_photos_and_refuse_a_road_and_a_black_frame(data):
    folder = data / "scenes" / "outdoor"
    photos = [min((folder / name).rglob("*.jpg")) for name in ("train/coast", "train/forest", "unknown")]
    table = scenes.run([*photos, np.full((48, 64, 3), 3, np.uint8)], classes="coast,森林").table
    assert list(table["label"][:2]) == ["coast", "森林"]
    assert list(table["known"]) == [True, True, False, False]
