import gc
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize

from layermill import InputError, buildings
from layermill.buildings.imagery.pansharpen import open_image
from layermill.buildings.imagery.view import ground_pixel_m, view_of
from layermill.buildings.net.targets import MapTile, rasterize_targets
from layermill.buildings.polygons import extraction, instances
from layermill.buildings.polygons.extraction import candidates_in
from layermill.buildings.polygons.instances import finished_buildings, instances_of
from layermill.buildings.polygons.tables import joined
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window, tiles


def f1(result, truth):
    return buildings.score(result, truth).summary()["f1"]


def test_finds_each_house_with_its_area_and_corners(village, aerial, mini, tmp_path):
    scene = village()
    found = buildings.run(aerial(scene.pixels), model=mini)
    found.save(tmp_path / "b.gpkg")
    written = gpd.read_file(tmp_path / "b.gpkg", layer="buildings")
    scores = buildings.score(tmp_path / "b.gpkg", scene.labels).summary()
    assert (scores["f1"], scores["median_vertices"]) == (1, 4)
    assert scores["iou"] > 0.9
    assert written["area_m2"].sum() == pytest.approx(scene.labels.area.sum(), rel=0.06)
    assert "most doubtful" in found.report().html()
    assert found._repr_png_().startswith(b"\x89PNG")


def test_houses_cross_tile_edges_whole_for_any_jobs(village, aerial, mini):
    scene = village(1440)
    one, two = (buildings.run(aerial(scene.pixels), model=mini, jobs=jobs) for jobs in (1, 2))
    assert f1(one, scene.labels) > 0.98
    assert shapely.equals_exact(one.outlines, two.outlines).all()


def test_a_large_scene_in_parts_and_on_disk_gives_the_same_houses(
    village, aerial, mini, monkeypatch, tmp_path
):
    image = aerial(village().pixels)
    whole = buildings.run(image, model=mini)
    monkeypatch.setattr("layermill.gis.planes.IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("layermill.buildings.polygons.extraction.BATCH_POLYGONS", 5)
    monkeypatch.setattr("layermill.gis.vector.stored_shapes._IN_MEMORY_BYTES", 100)
    monkeypatch.setattr("layermill.buildings.results._BATCH_BYTES", 500)
    parted = buildings.run(image, model=mini)
    assert not isinstance(parted.body, np.ndarray)
    assert sorted(shapely.to_wkb(whole.outlines)) == sorted(shapely.to_wkb(parted.outlines))
    assert buildings.change(whole, parted).summary()["unchanged"] == 22
    parted.save(tmp_path / "b.gpkg")
    assert len(parted.parts_by_layer()["buildings"]) > 2
    assert gpd.read_file(tmp_path / "b.gpkg", layer="buildings").equals(
        parted.buildings.reset_index(drop=True)
    )


def test_a_mask_is_drawn_without_loading_all_outlines(village, aerial, mini, monkeypatch, tmp_path):
    monkeypatch.setattr(extraction, "BATCH_POLYGONS", 5)
    monkeypatch.setattr("layermill.buildings.polygons.masks._PARTS_HELD", 2)
    image = aerial(village(1440).pixels)
    found = buildings.run(image, model=mini, resolution=0.3).select(reject=[1, 7, 30])
    assert len(found.stored_outlines.part_bounds) > 10
    with monkeypatch.context() as patched:
        patched.setattr(type(found.stored_outlines), "load", None)
        found.save(tmp_path / "mask.tif")
    with rasterio.open(tmp_path / "mask.tif") as written:
        expected = rasterize(found.buildings.geometry, written.shape, transform=written.transform)
        assert expected.any()
        assert (written.read(1) == expected).all()


def true_maps(shapes, cells):
    targets = (rasterize_targets(shapes, np.ones(cells)) * 255).astype(np.uint8)
    targets[0] = targets[0].clip(1)
    return [MapTile(tile, targets[:5, *tile.slices]) for tile in tiles(cells, 200)]


def test_a_building_wider_than_the_flood_margin_stays_one(monkeypatch):
    monkeypatch.setattr(instances, "_TILE_CELLS", 64)
    horseshoe = shapely.box(10, 10, 190, 300) - shapely.box(50, 0, 150, 260)
    truth = np.array([horseshoe, shapely.box(190, 10, 220, 64), shapely.box(190, 64, 220, 130)])
    rows = finished_buildings(true_maps(truth, (320, 240)), (640, 480), Runner())
    areas = np.concatenate([shapely.area(instances_of(row.pieces).polygons) for row in rows])
    assert areas / 4 == pytest.approx(shapely.area(truth[[1, 2, 0]]), rel=0.03)


def test_buildings_are_finished_while_later_tiles_are_predicted():
    corners = np.random.default_rng(0).uniform(0, 25, (14, 14, 2)) + np.mgrid[:14, :14].T * 80
    truth = shapely.box(*corners.reshape(-1, 2).T, *(corners.reshape(-1, 2) + 50).T)
    events, areas = [], []
    predicting = (events.append("predicted") or tile for tile in true_maps(truth, (1700, 1130)))
    for row in finished_buildings(predicting, (3400, 2260), Runner(jobs=1)):
        events.append("finished")
        areas.extend(shapely.area(instances_of(row.pieces).polygons) / 4)
    assert "predicted" in events[events.index("finished") :]
    assert areas == pytest.approx(np.full(196, 2500), rel=0.04)


def test_crowded_houses_are_fitted_in_batches_as_they_are_all_at_once(monkeypatch):
    seeds = shapely.multipoints(np.random.default_rng(0).uniform(0, 250, (200, 2)))
    plots = shapely.get_parts(shapely.voronoi_polygons(seeds)) & shapely.box(0, 0, 250, 250)
    maps = true_maps(plots[shapely.area(plots) > 100], (250, 250))
    view = view_of(open_raster(np.zeros((500, 500), np.uint8)), 0.25, None)
    monkeypatch.setattr(instances, "_TILE_CELLS", 50)
    monkeypatch.setattr(extraction, "BATCH_POLYGONS", 7)
    traced = instances_of(joined([row.pieces for row in finished_buildings(maps, view.shape, Runner(1))]))
    at_once = buildings.regularise(traced.polygons, 2.8, traced.directions, vagueness=2 - traced.confidence)
    streamed = candidates_in(maps, view, Runner(3)).outlines.load()
    assert len(streamed) == len(at_once) > 150
    assert shapely.STRtree(streamed).query(streamed, "intersects").shape[1] == len(streamed)
    assert shapely.hausdorff_distance((at_once & view.frame)[:, None], streamed).min(axis=1).max() < 0.01


@pytest.mark.parametrize("form", ["16-bit", "bgrn", "grey", "fine", "degrees"])
def test_other_sensors_give_the_same_houses(village, aerial, mini, form):
    scene = village()
    pixels, profile = scene.pixels, {}
    if form == "16-bit":
        pixels = pixels.astype(np.uint16) * 7 + 300
    elif form == "bgrn":
        pixels = pixels[[2, 1, 0, 1]].astype(np.uint16) * 4
    elif form == "grey":
        pixels = pixels.mean(axis=0).astype(np.uint8)
    elif form == "fine":
        pixels, profile = (
            pixels.repeat(4, 1).repeat(4, 2),
            {"transform": Affine(1 / 16, 0, 500_000, 0, -1 / 16, 3_000_000)},
        )
    else:
        (west, north), (east, south) = shapely.get_coordinates(
            gpd.points_from_xy([500_000, 500_096], [3_000_000, 2_999_904], crs=32650).to_crs(4326)
        )
        profile = {
            "crs": "EPSG:4326",
            "transform": Affine((east - west) / 384, 0, west, 0, (south - north) / 384, north),
        }
    assert f1(buildings.run(aerial(pixels, **profile), model=mini), scene.labels) > 0.9


def test_unnamed_satellite_bands_are_blue_first(aerial):
    ramp = np.tile(np.arange(300, 364, dtype=np.uint16), (64, 1))
    raster = open_raster(aerial(np.stack([ramp[:, ::-1], ramp.T, ramp, ramp.T])))
    rgb, _ = view_of(raster, 0.25, None).read(Window(0, 0, 64, 64))
    assert rgb[0, -1].tolist() == [255, 0, 0]


@pytest.mark.parametrize("pixel_m", [0.1, 0.31, 1.3])
def test_a_window_reads_as_that_part_of_the_whole(village, aerial, pixel_m):
    raster = open_raster(aerial(village().pixels))
    view, window = view_of(raster, pixel_m, ground_pixel_m(raster)), Window(17, 23, 60, 71)
    whole = view.read(Window.whole(view.shape))[0].astype(int)
    assert np.abs(view.read(window)[0] - whole[window.slices]).max() <= 1


def test_nodata_yields_nothing_and_is_masked(village, aerial, mini, tmp_path):
    scene = village()
    pixels = scene.pixels
    pixels[:, :, 192:] = 255
    found = buildings.run(aerial(pixels, nodata=255), model=mini)
    found.save(tmp_path / "mask.tif")
    with rasterio.open(tmp_path / "mask.tif") as written:
        mask = written.read(1, masked=True)
    assert found.buildings.total_bounds[2] < 500_048
    assert mask.mask[:, 192:].all()
    assert not mask.mask[:, :192].any()
    assert mask.sum() / 16 == pytest.approx(found.summary()["area_m2"], rel=0.02)
    assert f1(found, scene.labels) == 1


def test_an_empty_field_gives_an_empty_layer(village, aerial, mini, tmp_path):
    scene = village()
    scene.shapes = scene.shapes[:0]
    found = buildings.run(aerial(scene.pixels), model=mini)
    found.save(tmp_path / "none.gpkg")
    found.save(tmp_path / "none.tif")
    assert buildings.score(tmp_path / "none.gpkg", village().labels).summary()["missed"] == 22
    assert "Buildings" in found.report().html()


@pytest.mark.parametrize("placed", [True, False])
def test_pan_sharpening_restores_detail_in_colour(village, aerial, placed):
    pixels = village().pixels[[2, 1, 0, 1]].astype(np.uint16) * 4
    coarse = pixels.reshape(4, 96, 4, 96, 4).mean(axis=(2, 4)).astype(np.uint16)
    bare = {"crs": None, "transform": None}
    # The placed colour file starts 2 m further east, so its georeferencing must be heeded.
    colour = (
        aerial(coarse[..., 2:], transform=Affine(1, 0, 500_002, 0, -1, 3_000_000))
        if placed
        else aerial(coarse, **bare)
    )
    pan = aerial(pixels.mean(axis=0).astype(np.uint16), "pan.tif", **({} if placed else bare))
    kept, sent = open_image(colour, pan), pickle.dumps(open_image(colour, pan))
    gc.collect()  # the sender's temporary files are gone, as they are for a worker
    sharp = pickle.loads(sent).read().pixels
    blurred = coarse.repeat(4, 1).repeat(4, 2)
    errors = [np.abs(guess.astype(int) - pixels)[..., 16:].mean() for guess in (sharp, blurred)]
    assert errors[0] < 0.35 * errors[1]
    assert kept.grid.matches(open_raster(pan).grid)
    for sliver in (Window(0, 383, 384, 384), Window(383, 0, 384, 384), Window(382, 382, 384, 384)):
        assert kept.read(sliver).pixels == pytest.approx(sharp[:, *sliver.slices], abs=1)


def test_select_moves_the_threshold_and_obeys_the_reviewer(village, aerial, mini):
    found = buildings.run(aerial(village().pixels), model=mini)
    assert found.select(1.0, accept=[3]).buildings.index.tolist() == [3]
    assert len(found.select(0, reject=[0, 1])) == len(found.candidates) - 2


def test_coarse_images_are_flagged_or_refused(village, aerial, mini):
    image = aerial(village().pixels[:, :32, :32])
    assert "too coarse" in buildings.run(image, model=mini, resolution=2).summary()["warnings"][0]
    with pytest.raises(InputError, match="10 m, too coarse"):
        buildings.run(image, model=mini, resolution=10)


def test_a_model_travels_to_workers_by_name(mini):
    assert len(pickle.dumps(buildings.Model.load(mini))) < 500


def test_the_shipped_model_on_real_ground(data, mini):
    scene = data / "buildings/oam/val/banepa_northeast"
    found = buildings.run(scene.with_suffix(".tif"))
    assert f1(found, scene.with_suffix(".geojson")) > 0.66


def test_pan_sharpening_of_a_pair_placed_only_by_rpcs(data, tmp_path):
    pan = data / "awkward/raster/rpc_only.tif"
    with rasterio.open(pan) as source:
        grey, rpcs = source.read(1), source.rpcs
    rpcs.line_off, rpcs.samp_off = ((offset + 0.5) / 4 - 0.5 for offset in (rpcs.line_off, rpcs.samp_off))
    rpcs.line_scale, rpcs.samp_scale = rpcs.line_scale / 4, rpcs.samp_scale / 4
    tints = np.array([0.5, 1, 1.5, 1])[:, None, None]
    with rasterio.open(tmp_path / "mss.tif", "w", "GTiff", 96, 96, 4, dtype="uint16", rpcs=rpcs) as colour:
        colour.write((grey.reshape(96, 4, 96, 4).mean(axis=(1, 3)) * tints).astype(np.uint16))
    sharp = open_image(tmp_path / "mss.tif", pan, height=0)
    assert np.abs(sharp.read().pixels - grey * tints).mean() < 2
    assert sharp.grid.to_world(np.array([[192.5, 192.5]]))[0] == pytest.approx(
        [55.651594, -21.233651], abs=1e-5
    )


def test_adjoining_files_are_one_image_with_mosaic(village, aerial, mini):
    scene = village()
    east = Affine(0.25, 0, 500_000 + 140 / 4, 0, -0.25, 3_000_000)
    halves = [
        aerial(scene.pixels[..., :140], "west.tif"),
        aerial(scene.pixels[..., 140:], "east.tif", transform=east),
    ]
    assert f1(buildings.run(halves, model=mini, mosaic=True), scene.labels) == 1
    trained = buildings.train(halves, labels=scene.labels, model=mini, steps=1, mosaic=True)
    assert trained.summary()["labels"] == {
        "images": 1,
        "used": 22,
        "repaired": 0,
        "skipped": 0,
        "rejected": 0,
    }


def test_another_process_finds_the_same_houses(village, aerial, mini):
    image, area = aerial(village().pixels), village().labels[:9].buffer(9)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        there, here = (buildings.run(image, model=mini, area=area, executor=each) for each in (pool, None))
    assert len(here) >= 9
    assert shapely.equals_exact(here.outlines, there.outlines, 0.1).all()
