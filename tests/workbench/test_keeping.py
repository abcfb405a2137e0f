"""No click or label is lost, whatever happens around the workbench. These need no browser."""

import threading
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image, ImageDraw

from layermill.workbench.bench import Bench
from layermill.workbench.workspace import Options

BUILDINGS_MODEL = Path(__file__).parents[1] / "buildings" / "mini.safetensors"


@pytest.fixture
def fields(geotiff):
    """Nine squares of 40 pixels."""
    squares = np.kron(np.indices((3, 3)).sum(axis=0) % 2, np.ones((40, 40)))
    return geotiff((50 + 120 * squares + np.random.default_rng(0).normal(0, 4, (3, 120, 120))).astype("u1"))


def rested(bench):
    def workers():
        return [*bench.workers, *(task.saver for task in bench.tasks.values())]

    deadline = time.monotonic() + 300
    # Twice, since a worker may start one that was already passed.
    while any(worker.stage for _ in range(2) for worker in workers()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert [worker.problem for worker in workers() if worker.problem] == []
    return bench


def started(image, workflow=None, **options):
    bench = Bench([image], Options(image.parent / "work", **options))
    bench.open()
    if workflow:
        bench.choose(workflow)
    return rested(bench)


def classes_at(task, *places):
    labels = gpd.read_file(task.clicks_path, layer="landuse")
    under = (labels.intersects(shapely.Point(500_000 + 10 * x, 3_000_000 - 10 * y)) for x, y in places)
    return ["+".join(labels["class"][rows]) for rows in under], len(labels)


@pytest.mark.parametrize("restart", [False, True])
def test_labels_edited_in_qgis_are_taken_up_and_can_be_undone(fields, restart):
    bench = started(fields, "landuse", scale=[60])
    bench.task.add_class("grass")
    places = [(20, 20), (60, 20), (100, 20), (20, 100), (60, 60)]
    for place in places[:3]:
        bench.task.click(*place, 1)
    path = rested(bench).task.clicks_path
    edited = gpd.read_file(path, layer="landuse")
    edited.loc[1, "class"] = "water"
    edited.loc[2, "geometry"] = shapely.Point(500_200, 2_999_000)
    edited.to_file(path, layer="landuse")

    bench = started(fields, scale=[60]) if restart else bench
    bench.task.click(*places[4], 1)
    assert classes_at(rested(bench).task, *places) == (["grass", "water", "", "grass", "grass"], 4)
    assert path.with_name("labels-edited.gpkg").exists()
    bench.task.undo()
    bench.task.undo()
    assert classes_at(rested(bench).task, *places) == (["grass", "grass", "grass", "", ""], 3)


def test_undo_does_not_drop_edits_that_were_not_yet_seen(fields):
    bench = started(fields, "landuse", scale=[60])
    bench.task.add_class("grass")
    bench.task.click(20, 20, 1)
    path = rested(bench).task.clicks_path
    gpd.read_file(path, layer="landuse").assign(**{"class": "water"}).to_file(path, layer="landuse")
    bench.task.undo()
    assert classes_at(rested(bench).task, (20, 20))[0] == ["water"]


def test_prompts_edited_in_qgis_are_taken_up(geotiff):
    sheet = np.full((200, 200, 3), (240, 232, 210), np.uint8)
    sheet[:, 96:104] = 70, 130, 200
    bench = started(image := geotiff(sheet.T), "water")
    for x in (20.123456789, 60.3, 100.7):
        bench.task.click(x, 100.1, 1)
    path = rested(bench).task.clicks_path
    edited = gpd.read_file(path).drop(0)
    edited.loc[1, "label"] = "not water"
    edited.to_file(path, layer="prompts")
    prompts = started(image).task.found.prompts
    assert [(round(prompt.shape.x), prompt.label) for prompt in prompts] == [
        (101, "water"),
        (60, "not water"),
    ]
    assert list(gpd.read_file(path)["label"]) == ["water", "not water"]


def test_a_click_never_goes_to_the_tab_that_was_left(fields):
    bench, release = started(fields, "landuse", scale=[60]), threading.Event()
    bench.worker.submit("Busy", release.wait)
    bench.choose("water")
    assert bench.task is None
    bench.choose("landuse")
    release.set()
    assert rested(bench).task.name == "landuse"


def test_clicks_from_before_an_image_was_rewritten_are_pointed_out(fields):
    bench = started(fields, "landuse", scale=[60])
    bench.task.add_class("grass")
    assert started(fields, scale=[60]).messages == ()
    with rasterio.open(fields, "r+") as image:
        image.build_overviews([2])
    later = started(fields)
    assert str(rested(bench).folder) in later.messages[0] and later.folder.name in later.messages[0]


def test_footprints_edited_in_qgis_are_taken_up(geotiff):
    pytest.importorskip("torch")
    village = Image.new("RGB", (288, 96), (70, 110, 60))
    for x in (48, 144, 240):
        ImageDraw.Draw(village).rectangle((x - 15, 29, x + 15, 67), (200, 195, 190), (30, 30, 30), 2)
    pixels = np.asarray(village).transpose(2, 0, 1) + np.random.default_rng(0).normal(0, 5, (96, 288))
    image = geotiff(pixels.astype(np.uint8), transform=rasterio.Affine(0.25, 0, 500_000, 0, -0.25, 3_000_000))
    bench = started(image, "buildings", model=BUILDINGS_MODEL)
    bench.task.set_confidence(0.3)
    bench.task.box((0, 0, 288, 96))
    path = rested(bench).task.clicks_path
    edited = (
        gpd.read_file(path).pipe(lambda rows: rows.iloc[rows.centroid.x.argsort()]).reset_index(drop=True)
    )
    redrawn = shapely.box(500_007, 2_999_982, 500_017, 2_999_994)
    edited.loc[0, "geometry"], edited.loc[1, "status"] = redrawn, "rejected"
    edited.drop(2).to_file(path, layer="buildings")

    bench = started(image, model=BUILDINGS_MODEL)
    review = gpd.read_file(path).sort_values("status")
    assert list(review["status"]) == ["accepted", "rejected"]
    assert review.geometry.iloc[0].hausdorff_distance(redrawn) < 0.01
    assert sorted(bench.task.selected.buildings.area) == pytest.approx(
        [edited.area[2], redrawn.area], abs=0.1
    )
    bench.task.tool = "rejected"
    bench.task.click(48, 48, 1)
    assert list(gpd.read_file(rested(bench).task.clicks_path)["status"]) == ["rejected"] * 2
    bench.task.undo()
    bench.task.undo()
    assert list(gpd.read_file(rested(bench).task.clicks_path)["status"]) == ["accepted"] * 3


def test_a_verdict_outlives_a_model_that_no_longer_finds_the_footprint(geotiff):
    pytest.importorskip("torch")
    grass = np.random.default_rng(0).normal((70, 110, 60), 5, (96, 96, 3)).T.astype(np.uint8)
    image = geotiff(grass, transform=rasterio.Affine(0.25, 0, 500_000, 0, -0.25, 3_000_000))
    bench = started(image, "buildings", model=BUILDINGS_MODEL)
    bench.task.record(verdict="rejected", shapes=[shapely.box(8, 8, 40, 24).wkt])
    review = gpd.read_file(rested(bench).task.clicks_path)
    assert list(review["status"]) == ["rejected"]
    assert review.total_bounds == pytest.approx([500_002, 2_999_994, 500_010, 2_999_998], abs=0.01)
