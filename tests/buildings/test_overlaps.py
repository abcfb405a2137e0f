import numpy as np
import pytest
import shapely
from shapely import box

from layermill.buildings.polygons.metrics import area_confusion, matches
from layermill.buildings.polygons.overlaps import overlaps, shared_areas
from layermill.gis.parallel.runner import Runner


def tangles(seed, count=600):
    """Concave shapes that run either way, many with holes or several parts, and a few of many vertices."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 30, (count, 7, 2))
    corners[::2] = corners[::2].round(-1)  # so that edges coincide, touch and stand upright
    shapes = shapely.make_valid(shapely.polygons(corners), method="structure", keep_collapsed=False)
    shapes[::3] = shapely.difference(shapes[::3], box(12, 12, 17, 16))
    shapes[::5] = shapely.reverse(shapes[::5])
    shapes[::50] = shapely.buffer(shapes[::50], 1, quad_segs=64)
    return shapes


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (9e6, 1), (85, 1e-5)])
def test_shared_areas_are_those_of_the_intersections(origin, unit):
    first, second = tangles(0), tangles(1)
    expected = shapely.area(shapely.intersection(first, second))
    placed = [
        shapely.make_valid(shapely.transform(s, lambda xy: origin + unit * xy)) for s in (first, second)
    ]
    assert (expected > 1).sum() > 300
    assert shared_areas(*placed) / unit**2 == pytest.approx(expected, abs=1e-5)


def test_shapes_that_touch_meet_and_those_that_only_come_close_do_not():
    triangle = shapely.Polygon([(0, 0), (0.7, 0), (0, 0.3)])
    others = [
        shapely.Polygon([(0.7, 0), (0.7, 0.3), (0, 0.3)]),
        box(0.6, 0.2, 1, 1),
        triangle,
        shapely.LineString([(0, 0), (1, 1)]),
        shapely.Polygon(),
        None,
    ]
    _, other, shared = overlaps(np.array([triangle]), np.array(others))
    assert dict(zip(other, shared, strict=True)) == {0: 0, 2: triangle.area, 3: 0}


def test_batches_on_threads_find_every_pair(monkeypatch):
    monkeypatch.setattr("layermill.buildings.polygons.overlaps.BATCH_SHAPES", 7)
    first, second = tangles(0, 40), tangles(1, 30)
    one, other, shared = overlaps(first, second, Runner(2))
    table = np.zeros((40, 30))
    table[one, other] = shared
    assert table == pytest.approx(shapely.area(first[:, None] & second), abs=1e-6)


def test_an_iou_of_exactly_a_half_is_no_match():
    assert not len(matches(np.array([box(0, 0, 3, 7)]), np.array([box(1, 0, 4, 7)]))[0])


def test_ground_under_overlapping_shapes_counts_once():
    found = np.array([box(0, 0, 4, 1), box(2, 0, 6, 1), box(2, 0, 6, 1), box(6, 0, 7, 1), box(20, 0, 22, 1)])
    truth = np.array([box(1, 0, 10, 1)])
    assert area_confusion(found, truth, Runner(1)).counts.tolist() == [[0, 3], [3, 6]]
