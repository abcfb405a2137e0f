"""Work folders that a release wrote open whole, and their files still serve the commands.

The zip holds three made-up images and what the workbench of 0.1.0 saved for them. Never write it again.

- fields.tif is nine squares of 40 pixels. Six are labelled, one of them by an edit to labels.gpkg, and a
  label on the middle one was undone.
- sheet.tif has a blue river, a blue pond that was boxed as not water, and a green one whose colour was
  switched on.
- village.tif has three houses. The first was accepted and the second rejected.
"""

import shutil
from pathlib import Path

import geopandas as gpd
import pytest

from layermill import landuse, water
from layermill.workbench.bench import Bench
from layermill.workbench.workspace import Options

from .test_keeping import BUILDINGS_MODEL, classes_at, rested

SQUARES = [(x, y) for y in (20, 60, 100) for x in (20, 60, 100)]
LABELLED = ["grass", "水田", "grass", "水田", "", "水田", "", "", "grass"]
RIVER, BLUE_POND, GREEN_POND = (20, 100), (165, 40), (35, 160)


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("work-0.1.0.zip"), tmp_path)
    return tmp_path


def reopened(image, **options):
    bench = Bench([image], Options(image.parent / "layermill-work", **options))
    bench.open()
    assert rested(bench).messages == ()
    return bench


def saved(project, name):
    (path,) = project.glob(f"layermill-work/*/{name}")
    return path


def test_land_use_labels_are_there_and_can_be_undone(project):
    bench = reopened(project / "fields.tif", scale=[60])
    assert bench.task.chosen == "水田"
    assert classes_at(bench.task, *SQUARES) == (LABELLED, 6)
    bench.task.undo()
    bench.task.undo()
    assert classes_at(rested(bench).task, *SQUARES) == ([*LABELLED[:4], *[""] * 5], 4)


def test_saved_labels_make_a_map(project):
    mapped = landuse.run(project / "fields.tif", labels=saved(project, "labels.gpkg"), scale=60)
    assert {row["class"]: round(9 * row["share"]) for row in mapped.areas} == {"grass": 5, "水田": 4}


def test_water_prompts_have_their_effect(project):
    from_file = water.run(project / "sheet.tif", prompts=saved(project, "prompts.gpkg"))
    from_journal = reopened(project / "sheet.tif").task.found
    for found in (from_file, from_journal):
        assert [prompt.kind for prompt in found.prompts] == ["box", "point", "cluster"]
        assert [found.mask[place] for place in (RIVER, BLUE_POND, GREEN_POND)] == [True, False, True]


def test_saved_tiles_train_a_model(project):
    pytest.importorskip("torch")
    model = water.train(saved(project, "tiles"), steps=1)
    assert model.summary()["iou"]["shipped"] > 0.3


def test_verdicts_on_buildings_stand(project):
    task = reopened(project / "village.tif", model=BUILDINGS_MODEL).task
    assert task.min_confidence == 0.3
    kept = task.selected.buildings.centroid.x - 500_000
    assert sorted(kept) == pytest.approx([12, 60], abs=0.5)
    assert sorted(gpd.read_file(task.clicks_path)["status"]) == ["accepted", "rejected"]
