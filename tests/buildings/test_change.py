import geopandas as gpd
import numpy as np
import pytest
from shapely import box

from layermill import buildings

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
