import numpy as np
import pytest
from affine import Affine
from pyproj import Transformer
from rasterio.crs import CRS

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import ControlPoints, apply_affine, fit_affine
from layermill.gis.ops.warp import on_grid, warp

NUMBERED = np.arange(1, 1201, dtype=np.int32).reshape(30, 40)
UTM = Grid((30, 40), Affine(20, 0, 500_000, 0, -20, 3_000_000), CRS.from_epsg(32650))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.uint16, np.int32, np.float32])
@pytest.mark.parametrize("shift", [Affine.translation(5, -2), lambda xy: xy + np.array([5, -2])])
def test_a_warped_plane_reads_the_same_by_windows(shift, dtype):
    plane = (NUMBERED % 7).astype(dtype)
    view = warp(plane, shift, (30, 40), fill=1)
    assert view[:, :].dtype == dtype
    assert (view[2:, :35] == plane[:-2, 5:]).all()
    assert (view[:2, :] == 1).all()
    assert (view[7:19, 3:11] == view[:, :][7:19, 3:11]).all()


def test_a_centre_on_an_edge_takes_the_later_pixel():
    coarse = Grid((15, 20), UTM.transform @ Affine.scale(2), UTM.crs)
    assert (on_grid(NUMBERED, UTM, coarse, "plane")[:, :] == NUMBERED[1::2, 1::2]).all()


def test_a_grid_far_away_gets_zeros():
    far = Grid((5, 5), UTM.transform @ Affine.translation(900, -900), UTM.crs)
    assert not on_grid(NUMBERED, UTM, far, "plane")[:, :].any()


def test_another_crs_agrees_with_proj_at_every_pixel():
    degrees = Grid((20, 30), Affine(2e-4, 0, 117.001, 0, -2e-4, 27.122), CRS.from_epsg(4326))
    rows, columns = np.indices(degrees.shape) + 0.5
    x, y = Transformer.from_crs(4326, 32650, always_xy=True).transform(*(degrees.transform @ (columns, rows)))
    expected = NUMBERED[((3_000_000 - y) // 20).astype(int), ((x - 500_000) // 20).astype(int)]
    assert (on_grid(NUMBERED, UTM, degrees, "plane")[:, :] == expected).all()


def test_the_target_may_be_placed_by_control_points():
    corners = np.array([(0.0, 0), (30, 0), (0, 20), (30, 20)])
    points = ControlPoints(corners, UTM.to_world(corners + np.array([3, 4])))
    placed = Grid((20, 30), crs=UTM.crs, placement=points)
    assert (on_grid(NUMBERED, UTM, placed, "plane")[:, :] == NUMBERED[4:24, 3:33]).all()


def test_without_georeferencing_sizes_must_match():
    with pytest.raises(InputError, match="Georeference both"):
        on_grid(NUMBERED, UTM, Grid((10, 10)), "plane")


def test_an_affine_fit_is_ordinary_least_squares_also_far_from_the_origin():
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 5000, (8, 2))
    world = UTM.to_world(pixels) + rng.normal(0, 300, (8, 2))
    design = np.column_stack([pixels, np.ones(8)])
    expected = design @ np.linalg.lstsq(design, world)[0]
    assert apply_affine(fit_affine(pixels, world), pixels) == pytest.approx(expected, abs=1e-5)


def test_a_rotated_grid_reads_the_same_in_any_window():
    plane = np.random.default_rng(0).integers(1, 256, (600, 600), np.uint8)
    source = Grid(plane.shape, UTM.transform, UTM.crs)
    view = on_grid(plane, source, Grid(plane.shape, UTM.transform @ Affine.rotation(1.5), UTM.crs), "plane")
    assert (view[300:, 250:] == view[:, :][300:, 250:]).all()
