import pickle

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize

from layermill.gis.ops.rasterize import Rasterized


def random_shapes(rng):
    stars = shapely.make_valid(shapely.polygons(rng.uniform(-30, 130, (4, 7, 2))), method="structure")
    discs = shapely.buffer(shapely.points(rng.uniform(0, 100, (6, 2))), rng.uniform(0.3, 30, 6))
    thin = [shapely.LineString(rng.uniform(0, 70, (2, 2))), shapely.Point(rng.uniform(0, 70, 2))]
    odd = [discs[0] - discs[0].buffer(-2), shapely.Polygon(), shapely.box(-1e8, 20.2, 1e8, 23.7)]
    return rng.permutation(np.array([*stars, *discs[1:], *thin, *odd], object))


@pytest.mark.parametrize("seed", range(25))
def test_shapes_are_rasterized_as_by_gdal(seed):
    shapes = random_shapes(np.random.default_rng(seed))
    values = np.arange(10, 10 + len(shapes), dtype=np.uint8)
    drawn = ~shapely.is_empty(shapes)
    truth = rasterize(zip(shapes[drawn], values[drawn], strict=True), (80, 100))
    assert np.array_equal(Rasterized((80, 100), shapes, values)[:, :], truth)
    areas = shapely.area(shapes) > 0
    plane = pickle.loads(pickle.dumps(Rasterized((80, 100), shapes[areas], values[areas])))
    assert np.array_equal(plane[13:50, 41:77], plane[:, :][13:50, 41:77])


def test_every_window_of_a_polygon_with_many_holes():
    centres = np.random.default_rng(0).uniform(0, 60, (80, 2))
    sieve = shapely.box(1.2, 1.2, 58.7, 58.7) - shapely.union_all(
        shapely.buffer(shapely.points(centres), 1.7)
    )
    with_empty_hole = shapely.from_wkt("POLYGON ((0 0, 1 0, 1 1, 0 1, 0 0), EMPTY)")
    plane = Rasterized((60, 60), np.array([sieve, with_empty_hole]), np.ones(2, bool))
    starts = range(0, 60, 5)
    found = np.block([[plane[top : top + 5, left : left + 5] for left in starts] for top in starts])
    truth = shapely.contains_xy(sieve, *np.meshgrid(np.arange(60) + 0.5, np.arange(60) + 0.5))
    truth[0, 0] = True
    assert np.array_equal(found, truth)


def test_a_centre_on_a_shared_edge_goes_to_exactly_one_side():
    corners = [(0.5, 0.5), (8.5, 0.5), (8.5, 8.5), (0.5, 8.5)]
    halves = shapely.polygons([corners[:3], [*corners[2:], corners[0]]])
    counts = sum(Rasterized((10, 10), halves[[at]], np.ones(1, int))[:, :] for at in (0, 1))
    assert (counts.max(), counts.sum()) == (1, 64)
