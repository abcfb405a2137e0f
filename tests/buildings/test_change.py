import geopandas as gpd
import numpy as np
import pytest
from shapely import box

from layermill import buildings
from layermill.errors import InputError

STAYING = [box(x, 40 + x % 7, x + 8 + x % 5, 55) for x in range(0, 140, 23)]


def layer(shapes, shift=(0, 0), **fields):
    return gpd.GeoDataFrame(
        fields, geometry=gpd.GeoSeries(shapes).translate(500_000 + shift[0], 3e6 + shift[1]), crs=32650
    )


def test_two_layers_in_spite_of_a_shift_and_another_crs(tmp_path):
    before = [box(0, 0, 10, 10), box(20, 0, 30, 10), box(50, 0, 80, 10), *STAYING]
    terrace = [box(x, 0, x + 10, 10) for x in (50, 60, 70)]
    after = [box(20, 0, 30, 20), box(100, 0, 110, 10), *terrace, *STAYING]
    layer(before, fid=range(101, 111), osm=range(2**60, 2**60 + 10), change="x").to_file(
        tmp_path / "old.gpkg"
    )
    result = buildings.change(tmp_path / "old.gpkg", layer(after, (3, -4)).to_crs(4326))
    result.save(tmp_path / "change.gpkg")
    written = gpd.read_file(tmp_path / "change.gpkg", layer="change")
    assert written["change"].tolist() == ["demolished", "altered", *["unchanged"] * 8, "new"]
    assert written["before_id"].tolist()[:10] == list(range(101, 111))
    assert result.features["osm"].tolist()[1] == 2**60 + 1
    assert written["area_m2"][1] == pytest.approx(200, rel=0.01)
    assert result.summary()["shift_m"] == pytest.approx(5, abs=0.01)
    assert "<img" in result.report().html()


def test_an_empty_layer_makes_everything_new_or_demolished():
    none, some = layer(STAYING)[:0], layer(STAYING)
    assert buildings.change(none, some).summary()["new"] == 7
    assert buildings.change(some, none).summary()["demolished"] == 7


def test_a_layer_against_an_image_of_part_of_it(village, aerial, mini):
    scene = village()
    old = scene.labels.drop(index=2)
    scene.shapes = np.delete(scene.shapes, 3)
    features = buildings.change(old, aerial(scene.pixels[:, :, :288]), model=mini).features
    kinds = features.groupby("change")["before_id"].apply(list)
    assert kinds["demolished"] == [3]
    assert kinds["unobserved"] == old.index[old.centroid.x > 500_072].tolist()
    assert features[features["change"] == "new"].intersects(village().labels.centroid[2]).tolist() == [True]
    assert "altered" not in kinds


def test_two_images_without_georeferencing(village, mini):
    scene = village()
    before = scene.pixels
    scene.shapes = scene.shapes[:-2]
    after = np.roll(scene.pixels * np.array([0.9, 1, 0.8])[:, None, None], (5, -7), (1, 2)).astype(np.uint8)
    summary = buildings.change(before, after, model=mini).summary()
    assert (summary["new"], summary["demolished"], summary["altered"]) == (0, 2, 0)


def scattered(seed, count=30):
    rng = np.random.default_rng(seed)
    corners = np.array(list(np.ndindex(6, 5)))[:count] * 60 + rng.uniform(0, 45, (count, 2))
    return [box(x, y, x + rng.uniform(6, 14), y + rng.uniform(6, 14)) for x, y in corners]


def test_dates_far_apart_are_aligned_or_refused():
    houses = scattered(0)
    assert buildings.change(layer(houses), layer(houses, (14, 3))).summary()["unchanged"] == 30
    with pytest.raises(InputError, match="align=False"):
        buildings.change(layer(houses), layer(houses, (75, 41)))
    assert buildings.change(layer(houses), layer(houses, (75, 41)), align=False).summary()["new"] > 20


def test_a_roof_that_lies_off_its_footprint_is_unchanged():
    shed, leaning = box(0, 0, 4, 4), box(2.8, 0.5, 6.8, 4.5)
    assert buildings.change(layer([shed, *STAYING]), layer([leaning, *STAYING])).summary()["unchanged"] == 8


def test_a_building_in_shadow_is_uncertain_and_comes_last_in_the_queue(village, aerial, mini):
    scene = village()
    register = scene.labels
    left, top, right, bottom = map(int, scene.shapes[3].buffer(10).bounds)
    scene.shapes = np.delete(scene.shapes, [3, 7])
    pixels = scene.pixels
    pixels[:, top:bottom, left:right] //= 4
    result = buildings.change(register, aerial(pixels), model=mini)
    assert result.queue[["before_id", "change"]].to_numpy().tolist() == [[7, "demolished"], [3, "uncertain"]]
    assert "reason: trees or shadow, before id: 3" in result.report().html()


def test_an_undeclared_collar_is_unobserved(village, aerial, mini):
    pixels = village().pixels
    before = aerial(pixels, "before.tif")
    pixels[:, :, 192:] = 0
    summary = buildings.change(before, aerial(pixels, "after.tif"), model=mini).summary()
    assert summary["demolished"] == 0
    assert summary["unobserved"] == (village().labels.centroid.x > 500_048).sum()


def test_two_folders_of_pairs_with_parcels(village, aerial, mini, tmp_path):
    scene = village()
    plots = gpd.GeoDataFrame(
        {"APN": [f"07{n:02}" for n in range(len(scene.shapes))]}, geometry=scene.labels.geometry
    )
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
    for name in ("old/A.tif", "old/b.tif", "old/alone.tif", "new/b.tif"):
        aerial(scene.pixels, name)
    scene.shapes = np.delete(scene.shapes, 3)
    aerial(scene.pixels, "new/a.tif")
    batch = buildings.change(tmp_path / "old", tmp_path / "new", model=mini, parcels=plots.to_crs(4326))
    batch.save(tmp_path / "change.gpkg")
    written = gpd.read_file(tmp_path / "change.gpkg", layer="change").query("change != 'unchanged'")
    assert written[["source", "change", "parcel_id"]].to_numpy().tolist() == [["a", "demolished", "0703"]]
    assert "alone.tif" in str(batch.summary()["passed_over"])


def test_what_folders_of_pairs_hold_besides_is_named(tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        layer(STAYING).to_file(tmp_path / folder / "a.shp")
        (tmp_path / folder / "._a.shp").write_bytes(b"\0\5")
    layer(STAYING).to_file(tmp_path / "old" / "a.gpkg")
    (tmp_path / "new" / "b.ecw").touch()
    summary = buildings.change(tmp_path / "old", tmp_path / "new").summary()
    assert (summary["images"], summary["failed"]) == (1, 0)
    assert [row["names"] for row in summary["passed_over"]] == ["a.gpkg", "b.ecw"]


def test_points_in_a_register_and_buildings_off_all_parcels_are_counted():
    register = layer([*STAYING, STAYING[0].centroid])
    summary = buildings.change(register, layer(STAYING), parcels=layer(STAYING[:2])).summary()
    assert summary["outside_parcels"] == 5
    assert [(row["names"], row["reason"]) for row in summary["passed_over"]] == [("8", "not a polygon")]


@pytest.mark.parametrize("name", ["found.gpkg", "found.tif"])
def test_a_saved_result_cannot_show_that_a_listed_building_is_gone(village, aerial, mini, tmp_path, name):
    scene = village()
    register = scene.labels.drop(index=2)
    buildings.run(aerial(scene.pixels), model=mini).save(tmp_path / "earlier.gpkg")
    scene.shapes = np.delete(scene.shapes, 3)
    buildings.run(aerial(scene.pixels, "later.tif"), model=mini).save(tmp_path / name)
    queue = buildings.change(register, tmp_path / name).queue
    assert queue["change"].tolist() == ["new", "uncertain"]
    assert queue[["before_id", "reason"]].iloc[1].tolist() == [3, "not detected"]
    queue = buildings.change(tmp_path / "earlier.gpkg", tmp_path / name).queue
    assert queue["change"].tolist() == ["demolished"]
    assert queue["confidence"].item() < 1
