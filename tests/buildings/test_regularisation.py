import numpy as np
import pytest
import shapely
from shapely import affinity

from layermill.buildings import regularise
from layermill.buildings.polygons.footprints import patches
from layermill.buildings.polygons.metrics import overlaps, right_angles, vertex_counts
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
