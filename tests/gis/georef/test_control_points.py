"""Control points with noise, bends and mistakes, on a sheet whose true place is known."""

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.control import GroundControlPoint

from layermill import InputError, landuse, open_raster
from layermill.gis.georef.placement import ControlPoints
from layermill.gis.georef.residuals import disagreeing, held_out_misses_px

SIDE = 1000
LATTICE = np.dstack(np.meshgrid(*[np.linspace(20, 980, 4)] * 2)).reshape(-1, 2)
SCAN = np.random.default_rng(0).integers(1, 255, (SIDE, SIDE), np.uint8)


def flat(pixels):
    return (500_000, 6_000_000) + pixels * (2, -2)


def bent(pixels):
    return flat(pixels + 15 * np.sin(pixels[:, ::-1] / 350))


def points_file(path, source, world, enabled=None, crs="EPSG:32633"):
    enabled = np.ones(len(source)) if enabled is None else enabled
    header = f"#CRS: {crs}\nmapX,mapY,sourceX,sourceY,enable"
    np.savetxt(path, np.column_stack([world, source, enabled]), "%.9f", ",", header=header, comments="")
    return path


@pytest.mark.parametrize("spline", [False, True])
def test_the_shortcut_equals_leaving_each_point_out(spline):
    from scipy.interpolate import RBFInterpolator

    world, misses = bent(LATTICE), []
    for at, pixel in enumerate(LATTICE):
        others = np.delete(LATTICE, at, 0), np.delete(world, at, 0)
        predicted = RBFInterpolator(*others, smoothing=0 if spline else 1e15)([pixel])[0]
        misses.append(np.hypot(*(predicted - world[at])) / 2)
    np.testing.assert_allclose(held_out_misses_px(LATTICE, world, spline), misses, rtol=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_careless_clicks_are_averaged_and_not_refused(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(0, SIDE, (5 + seed, 2))
    pixels[-1] = pixels[0] + 1.5  # through these two, a spline would fold
    world = flat(pixels + rng.normal(0, 1.5, pixels.shape))
    assert disagreeing(pixels, world) == {}
    assert np.abs(ControlPoints(pixels, world, (SIDE, SIDE)).to_world(LATTICE) - flat(LATTICE)).max() < 40


def test_a_bent_sheet_gets_a_spline():
    placement = ControlPoints(LATTICE, bent(LATTICE), (SIDE, SIDE))
    between = LATTICE[:3] + 160
    assert disagreeing(LATTICE, bent(LATTICE)) == {}
    assert np.abs(placement.to_world(between) - bent(between)).max() < 3


@pytest.mark.parametrize("place", [flat, bent])
@pytest.mark.parametrize("wrong", [[5], [0], [2, 9]])
@pytest.mark.parametrize("metres", [400, 1e6])
def test_mistyped_points_are_found(place, wrong, metres):
    world = place(LATTICE)
    world[wrong, 0] += metres
    assert sorted(disagreeing(LATTICE, world)) == wrong


def test_a_wrong_point_is_named_until_it_is_disabled(tmp_path):
    pixels = LATTICE[[0, 3, 6, 12, 15, 9]]
    world = flat(pixels) + np.outer(np.arange(6) == 3, (100, 0))
    enabled = np.arange(6) != 1
    with pytest.raises(InputError, match=r"point 4 \(column 20, row 980\) by 50 pixels"):
        open_raster(SCAN, gcps=points_file(tmp_path / "a.points", pixels * (1, -1), world, enabled))
    mended = points_file(tmp_path / "b.points", pixels * (1, -1), world, np.arange(6) != 3)
    (row,) = landuse.segment(SCAN, gcps=mended, object_size=50_000).summary()["control_points"]
    assert (row["fit"], row["residual_rms_px"]) == ("5 control points, affine fit", 0)


def test_four_points_that_contradict_each_other_are_refused(tmp_path):
    pixels = LATTICE[[0, 3, 12, 15]]
    world = flat(pixels) + np.outer([0, 0, 1, 0], (400, 0))
    with pytest.raises(InputError, match="contradict each other"):
        open_raster(SCAN, gcps=points_file(tmp_path / "a.points", pixels * (1, -1), world))


def test_qgis_saves_map_units_for_an_image_that_it_can_place(geotiff, tmp_path):
    own = [
        GroundControlPoint(row, column, *flat(np.array([column, row]))) for column, row in LATTICE[[0, 3, 12]]
    ]
    image = geotiff(SCAN, transform=None, gcps=own, crs=rasterio.CRS.from_epsg(32633))
    drawn = flat(LATTICE[[0, 3, 15]])
    grid = open_raster(image, gcps=points_file(tmp_path / "a.points", drawn, drawn + 30)).grid
    np.testing.assert_allclose(grid.to_world(LATTICE), flat(LATTICE) + 30, atol=0.01)


def test_the_same_for_rpcs(data):
    image = data / "faults/rpc-qgis-points/rpc.tif"
    plain, refined = (open_raster(image, height=50, gcps=gcps).grid for gcps in (None, f"{image}.points"))
    assert shapely.hausdorff_distance(plain.footprint(), refined.footprint()) < 1e-5


@pytest.mark.parametrize(("mistake_m", "status"), [(25, 0), (200, 1)])
def test_four_corners_are_refused_if_one_is_far_out(cli, geotiff, tmp_path, mistake_m, status):
    scan = geotiff(np.ones((3000, 4000), "uint8"), crs=None, transform=None, compress="deflate")
    rows = [
        f"{5e5 + x + mistake_m * (x == y)},{6e6 - y},{x},{-y},1" for x in (100, 3900) for y in (100, 2900)
    ]
    (points := tmp_path / "a.points").write_text("\n".join(["mapX,mapY,sourceX,sourceY,enable", *rows]))
    done = cli("info", scan, "--gcps", points, "--crs", "EPSG:32633", status=status)
    assert ("contradict each other" in done.stderr) == bool(status)
