"""Layers on other grids, tiles with other band orders, and collars."""

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine

from layermill import InputError, open_raster
from layermill.gis.raster.collars import without_collar
from layermill.gis.tiles import Window

RNG = np.random.default_rng(0)


def at(metres, east=0):
    return Affine(metres, 0, 500_000 + east, 0, -metres, 3_000_000)


def test_coarser_and_finer_layers_come_onto_the_first_grid(geotiff):
    first, coarse, fine = (RNG.integers(1, 999, (side, side), np.uint16) for side in (12, 6, 36))
    files = (
        geotiff(first),
        geotiff(coarse, "20.tif", transform=at(20)),
        geotiff(fine, "3.tif", transform=at(10 / 3)),
    )
    raster = open_raster(files)
    pixels = raster.read().pixels
    np.testing.assert_array_equal(pixels[1], np.kron(coarse, np.ones((2, 2))))
    np.testing.assert_allclose(pixels[2], fine.reshape(12, 3, 12, 3).mean(axis=(1, 3)), atol=0.51)
    np.testing.assert_array_equal(raster.read(Window(3, 5, 10, 8)).pixels, pixels[:, 3:10, 5:8])


def test_a_dem_in_degrees_is_interpolated(geotiff):
    def height(lon, lat):
        return 1000 * (lon - 117) + 3000 * (lat - 27.1)

    lat, lon = np.meshgrid(
        27.13 - (np.arange(40) + 0.5) / 1e3, 116.99 + (np.arange(40) + 0.5) / 1e3, indexing="ij"
    )
    degrees = {"crs": "EPSG:4326", "transform": Affine(1e-3, 0, 116.99, 0, -1e-3, 27.13)}
    dem = geotiff(np.float32(height(lon, lat)), "dem.tif", **degrees)
    warped = open_raster([geotiff(np.ones((50, 50), np.uint8)), dem]).read().pixels[1]
    rows, columns = np.mgrid[:50, :50] + 0.5
    truth = height(
        *pyproj.Transformer.from_crs(32650, 4326, always_xy=True).transform(*at(10) @ (columns, rows))
    )
    np.testing.assert_allclose(warped, truth, atol=0.05)


def test_ground_beyond_a_layer_is_missing_and_neighbouring_tiles_are_refused(geotiff):
    ones = np.ones((10, 10), np.uint8)
    first = geotiff(ones)
    valid = open_raster([first, geotiff(ones, "later.tif", transform=at(10, east=30))]).read().valid
    assert valid[0].tolist() == [False] * 3 + [True] * 7
    with pytest.raises(InputError, match="mosaic=True"):
        open_raster([first, geotiff(ones, "east.tif", transform=at(10, east=90))])


def test_tiles_join_by_band_name(geotiff):
    def tile(file, east, names):
        path = geotiff(
            [np.full((4, 4), int(name[1:]), np.uint16) for name in names], file, transform=at(10, east)
        )
        with rasterio.open(path, "r+") as dataset:
            dataset.descriptions = names
        return path

    west = tile("west.tif", 0, ("B2", "B8", "B11"))
    pixels = open_raster([west, tile("east.tif", 40, ("B11", "B2", "B8"))], mosaic=True).read().pixels
    assert (pixels.T == [2, 8, 11]).all()
    with pytest.raises(InputError, match="other bands"):
        open_raster([west, tile("other.tif", 40, ("B2", "B8", "B12"))], mosaic=True)


@pytest.mark.parametrize(
    ("dtype", "level"), [(np.uint8, 0), (np.uint8, 255), (np.uint16, 0), (np.float32, 0)]
)
def test_a_collar_is_nodata_and_the_same_value_within_is_not(dtype, level):
    pixels = RNG.integers(30, 220, (3, 700, 600)).astype(dtype)
    rows, columns = np.mgrid[:700, :600]
    collar = (rows + 2 * columns < 400) | ((rows > 600) & (abs(columns - 300) < 50))
    pixels[:, collar] = level
    pixels[:, 300:320, 300:320] = level
    raster = open_raster(pixels)
    np.testing.assert_array_equal(without_collar(raster).read().valid, ~collar)
    assert without_collar(raster, nodata=np.nan) is raster


def test_white_paper_and_a_bright_roof_at_the_edge_are_no_collar():
    scan = np.full((3, 300, 300), 255, np.uint8)
    scan[:, 20:-20, 20:-20][:, RNG.random((260, 260)) < 0.2] = 40
    town = RNG.integers(30, 220, (3, 1000, 1000), np.uint8)
    town[:, :40, 500:700] = 255
    assert without_collar(open_raster(scan)).read().valid.all()
    assert without_collar(open_raster(town)).read().valid.all()


def test_scattered_glare_that_touches_a_corner_is_no_collar():
    photo = np.full((3, 256, 256), 120, np.uint8)
    photo[:, np.random.default_rng(0).random((256, 256)) < 0.035] = 255
    photo[:, -1, 0] = 255
    assert without_collar(open_raster(photo)).read().valid.all()


@pytest.mark.parametrize("level", [0, 255])
def test_a_tiles_collar_hides_no_neighbour_and_is_no_ground(geotiff, level):
    ground = RNG.integers(30, 220, (3, 100, 180), np.uint8)
    west = ground[:, :, :100].copy()
    west[:, :, 70:] = level
    beside = Affine(10, 0, 500_800, 0, -10, 3_000_000)
    tiles = [geotiff(west, "west.tif"), geotiff(ground[:, :, 80:], "east.tif", transform=beside)]
    raster = without_collar(open_raster(tiles, mosaic=True))
    seen = np.r_[:70, 80:180]
    image = raster.read()
    np.testing.assert_array_equal(np.flatnonzero(image.valid.any(axis=0)), seen)
    np.testing.assert_array_equal(image.pixels[:, :, seen], ground[:, :, seen])
    assert raster.read(shape=(10, 18)).valid.sum() == 170
