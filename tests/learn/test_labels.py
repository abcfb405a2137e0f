import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from rasterio import CRS

from layermill import InputError, open_raster
from layermill.gis.georef.grid import Grid
from layermill.gis.planes import load
from layermill.learn.classes import CONFLICT
from layermill.learn.labels import read_labels

GRID = Grid((20, 30), Affine(10, 0, 500_000, 0, -10, 3_000_000), CRS.from_epsg(32650))


def boxes(**classes):
    shapes = GRID.shapes_to_world([shapely.box(*box) for box in classes.values()])
    return gpd.GeoDataFrame({"class": list(classes)}, geometry=shapes, crs=32650)


def test_polygons_in_another_crs_with_conflicts_and_strays():
    labels = read_labels(boxes(水=(0, 0, 4, 4), 林=(3, 3, 8, 8), 草=(90, 90, 99, 99)).to_crs(4326), GRID)
    names, plane = [kind.name for kind in labels.classes], load(labels.plane)
    assert np.sum(plane == names.index("水") + 1) == 15
    assert np.sum(plane == names.index("林") + 1) == 24
    assert np.argwhere(plane == CONFLICT).tolist() == [[3, 3]]
    assert labels.off_image == 1


def test_a_table_of_points_keeps_integer_codes(tmp_path):
    to_degrees = pyproj.Transformer.from_crs(32650, 4326, always_xy=True).transform
    (a, b), (c, d) = to_degrees(500_025, 2_999_965), to_degrees(500_105, 2_999_895)
    (path := tmp_path / "points.csv").write_text(
        f"Class;Latitude;Longitude\n40;{b};{a}\n0;{d};{c}\n".replace(".", ",")
    )
    labels = read_labels(path, GRID)
    assert [kind.code for kind in labels.classes] == [0, 40]
    assert (load(labels.plane)[3, 2], load(labels.plane)[10, 10]) == (2, 1)


def test_a_label_raster_on_another_grid(geotiff):
    path = geotiff(np.array([[7, 0], [0, 9]], "uint8"), transform=Affine(50, 0, 500_100, 0, -50, 3_000_000))
    labels, expected = read_labels(path, GRID), np.zeros(GRID.shape)
    expected[:5, 10:15], expected[5:10, 15:20] = 1, 2
    assert [kind.code for kind in labels.classes] == [7, 9]
    assert np.array_equal(load(labels.plane), expected)


def test_errors_name_the_fix():
    with pytest.raises(InputError, match="no field 'kind'. Its fields are: class"):
        read_labels(boxes(a=(0, 0, 4, 4)), GRID, field="kind")
    with pytest.raises(InputError, match="none of its 1 features lies on the image"):
        read_labels(boxes(a=(90, 90, 99, 99)), GRID)


def test_real_polygons_match_their_published_raster(data):
    folder = data / "landuse/amazon_sentinel2"
    labels = read_labels(folder / "training_polygons.gpkg", open_raster(folder / "image.tif").grid)
    assert np.array_equal(load(labels.plane), open_raster(folder / "labels.tif").read().pixels[0])


def test_zero_is_a_class_of_a_float_raster_with_other_nodata(geotiff):
    path = geotiff(np.array([[0, 1], [2, -9999.0]]), nodata=-9999)
    assert [kind.code for kind in read_labels(path, GRID).classes] == [0, 1, 2]


def test_labels_drawn_in_qgis_over_a_plain_picture():
    frame = gpd.GeoDataFrame({"class": [1]}, geometry=[shapely.Point(3.5, -7.5)])
    assert np.argwhere(load(read_labels(frame, Grid((9, 9))).plane)).tolist() == [[7, 3]]


def test_one_class_in_two_letter_cases():
    labels = read_labels(boxes(Water=(0, 0, 2, 2), water=(4, 4, 6, 6), wood=(8, 8, 9, 9)), GRID)
    assert [kind.name.lower() for kind in labels.classes] == ["water", "wood"]
    assert np.sum(load(labels.plane) == 1) == 8


@pytest.mark.parametrize(("step", "least"), [(1e-4, 0.995), (0.2, 0.9999)])
def test_a_label_raster_in_another_crs_lands_where_each_pixel_converts_to(geotiff, step, least):
    codes = np.random.default_rng(0).integers(1, 9, (90, 90), "uint8")
    degrees = Affine(step, 0, 117 - 45.3 * step, 0, -step, 27 + 45.3 * step)
    x, y = pyproj.Transformer.from_crs(4326, 32650, always_xy=True).transform(117, 27)
    metres = Affine(6e4 * step, 0, x - 3e6 * step, 0, -6e4 * step, y + 3e6 * step)
    plane = read_labels(
        geotiff(codes, crs="EPSG:4326", transform=degrees), Grid((99, 99), metres, GRID.crs)
    ).plane
    centres = metres @ (np.mgrid[:99, :99][::-1] + 0.5)
    columns, rows = ~degrees @ pyproj.Transformer.from_crs(32650, 4326, always_xy=True).transform(*centres)
    assert np.mean(load(plane) == codes[rows.astype(int), columns.astype(int)]) > least
    assert np.array_equal(plane[21:50, 37:38], load(plane)[21:50, 37:38])
