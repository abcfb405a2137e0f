from functools import cache
from itertools import product

import numpy as np
import pytest
import shapely
from shapely import affinity

from layermill import OptionError
from layermill.buildings import regularise
from layermill.buildings.polygons import walls
from layermill.buildings.polygons.footprints import patches
from layermill.buildings.polygons.metrics import right_angles, vertex_counts
from layermill.buildings.polygons.overlaps import overlaps
from layermill.buildings.polygons.spacing import Spaced
from layermill.gis.ops.rasterize import Rasterized


def staircases(shapes, size=200):
    return patches(Rasterized((size, size), np.array(shapes), np.arange(1, len(shapes) + 1))[:, :])


def iou(first, second):
    return (first & second).area / (first | second).area


SHAPES = {
    "rectangle": (shapely.box(60, 70, 130, 110), 4, 4),
    "ell": (shapely.box(60, 60, 140, 140) - shapely.box(95, 95, 150, 150), 6, 6),
    "courtyard": (shapely.box(50, 50, 150, 140) - shapely.box(80, 80, 120, 110), 8, 8),
    "cut corner": (shapely.Polygon([(50, 60), (150, 60), (150, 100), (120, 130), (50, 130)]), 5, 3),
    "triangle": (shapely.Polygon([(50, 60), (150, 60), (95, 140)]), 3, 0),
    "silo": (shapely.Point(100, 100).buffer(30), 24, 0),
}


@pytest.mark.parametrize("angle", [0, 3, 27, 45, 71])
@pytest.mark.parametrize("name", SHAPES)
def test_recovers_the_shape_behind_its_pixels(name, angle):
    shape, vertices, square = SHAPES[name]
    shape = affinity.rotate(shape, angle)
    fitted = regularise([max(staircases([shape]), key=shapely.area)], 2.0)
    assert iou(fitted[0], shape) > 0.97
    assert (vertex_counts(fitted)[0], right_angles(fitted).sum()) == (vertices, square)


def test_a_terrace_keeps_four_corners_a_house_far_from_the_origin():
    row = [affinity.rotate(shapely.box(x, 80, x + 24, 120), 20, (100, 100)) for x in range(40, 160, 24)]
    fitted = regularise(shapely.transform(staircases(row), lambda xy: xy + 5e6), 2.0)
    assert vertex_counts(fitted).tolist() == [4] * 5
    assert shapely.union_all(fitted).area == pytest.approx(shapely.area(fitted).sum())


@pytest.mark.parametrize("seed", range(4))
def test_any_patches_come_out_valid_and_apart(seed):
    from scipy import ndimage

    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(3, 120, 120)), (0, 1 + seed, 1 + seed)
    )
    ragged = patches(noise.argmax(axis=0))
    fitted = regularise(ragged, 2.0)
    one, other, shared = overlaps(fitted, fitted)
    assert len(fitted) == len(ragged)
    assert shapely.is_valid(fitted).all()
    assert shared[one != other].sum() < 1e-6
    assert shapely.area(fitted).sum() == pytest.approx(shapely.area(ragged).sum(), rel=0.25)


def test_a_vague_outline_loses_its_notch():
    notched = np.array([shapely.box(0, 0, 60, 40) - shapely.box(48, 32, 60, 40)])
    sharp, vague = (regularise(notched, 2.8, vagueness=np.array([factor]))[0] for factor in (1, 2.5))
    assert (len(sharp.exterior.coords) - 1, len(vague.exterior.coords) - 1) == (6, 4)


def test_the_walls_are_the_cheapest_of_all_cuts():
    """The search skips starts that cannot win. This one tries them all."""
    random = np.random.default_rng(0)
    steps = np.exp(1j * np.pi / 4 * random.integers(0, 8, 6)).repeat(random.integers(4, 16, 6))
    points = 0.6 * np.cumsum(steps) + random.normal(0, 0.3, (len(steps), 2)) @ [1, 1j]

    def cost(start, stop, kind, before):
        scatter = np.cov([points[start:stop].real, points[start:stop].imag]) * (stop - start - 1)
        misfit = (scatter[1, 1], scatter[0, 0], np.linalg.eigvalsh(scatter)[0])[kind]
        return 0.6 * misfit + (2, 2, 7)[kind] + 2 * (kind == before != walls.OBLIQUE)

    @cache
    def least(start, before):
        cuts = product(range(start + 2, len(points) + 1), range(3))
        totals = (cost(start, stop, kind, before) + least(stop, kind) for stop, kind in cuts)
        return 0 if start == len(points) else min(totals, default=np.inf)

    starts, kinds = walls.cheapest_walls(Spaced(points, np.array([0, len(points)]), np.array([0.6])))
    assert len(starts) > 3
    assert sum(map(cost, starts, [*starts[1:], len(points)], kinds, [None, *kinds])) == pytest.approx(
        least(0, None)
    )


@pytest.mark.parametrize("corners", [None, [(1, 1)] * 4, [(0, 0), (5, 0), (9, 0)]])
def test_a_polygon_without_area_is_named(corners):
    with pytest.raises(OptionError, match="those at 1"):
        regularise([shapely.box(0, 0, 9, 9), shapely.Polygon(corners)], 0.7)
