"""The area that polygons share, without building their intersections, which takes several times as long.

A vertical line enters and leaves a polygon at its edges. So the area that two polygons share is half the sum,
over each edge of one and each edge of the other, of the area between those two edges where they span the
same x. It counts as positive if they run opposite ways, and as negative otherwise.
"""

from typing import NamedTuple

import numpy as np
import shapely

from layermill.buildings.polygons.tables import rows_of
from layermill.gis.ops.rings import Rings
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import spans

#: Pairs that meet: their positions in a first array, rising, and in a second, and the area that they share.
Overlaps = tuple[np.ndarray, np.ndarray, np.ndarray]

BATCH_SHAPES = 1000
#: Two shapes with more pairs of edges than this are quicker to intersect.
_MOST_EDGE_PAIRS = 2000
#: A share of the smaller shape that is this close to none or to all differs from that only by rounding.
_ROUNDING = 1e-8
_POLYGONAL = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


def overlaps(first: np.ndarray, second: np.ndarray, runner: Runner | None = None) -> Overlaps:
    """Find the pairs of valid shapes that meet. With a `runner`, its threads share the measuring."""
    index = shapely.STRtree(second)

    def measured(batch: slice) -> Overlaps:
        one, other = index.query(first[batch], "intersects")
        return one + batch.start, other, shared_areas(first[batch][one], second[other])

    batches = (runner or Runner(jobs=1)).pipeline(measured, spans(len(first) or 1, BATCH_SHAPES))
    one, other, areas = map(np.concatenate, zip(*batches, strict=True))
    return one, other, areas


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Measure the area that each valid shape shares with the one at its place in `second`."""
    edge_pairs = shapely.get_num_coordinates(first).astype(np.int64) * shapely.get_num_coordinates(second)
    is_plain = edge_pairs <= _MOST_EDGE_PAIRS
    for shapes in (first, second):
        is_plain &= np.isin(shapely.get_type_id(shapes), _POLYGONAL)
    areas = np.empty(len(first))
    areas[is_plain] = _by_edges(first[is_plain], second[is_plain])
    areas[~is_plain] = shapely.area(shapely.intersection(first[~is_plain], second[~is_plain]))
    return areas


class _Edges(NamedTuple):
    """Edges that are not vertical, shape by shape. A `sign` is 1 with the shape above it, and -1 below."""

    shape: np.ndarray
    sign: np.ndarray
    left: np.ndarray
    right: np.ndarray
    left_y: np.ndarray
    slope: np.ndarray

    @classmethod
    def of(cls, shapes: np.ndarray) -> "_Edges":
        rings = Rings.of(shapely.orient_polygons(shapes))
        starts, ends, ring = rings.edges()
        x, y = starts[:, 0], starts[:, 1]
        next_x, next_y = ends[:, 0], ends[:, 1]
        sign = np.sign(next_x - x)
        slope = (next_y - y) / np.where(sign, next_x - x, 1)
        left = np.minimum(x, next_x)
        right = np.maximum(x, next_x)
        edges = cls(rings.shape_of_ring[ring], sign, left, right, np.where(sign > 0, y, next_y), slope)
        return rows_of(edges, sign != 0)

    def y_at(self, x: np.ndarray) -> np.ndarray:
        return self.left_y + self.slope * (x - self.left)


def _by_edges(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    one, other = _above_each_other(_Edges.of(first), _Edges.of(second), len(first))
    signed = -one.sign * other.sign * _areas_between(one, other)
    areas = np.bincount(one.shape, signed, len(first)) / 2
    most = np.minimum(shapely.area(first), shapely.area(second))
    return np.select([areas < _ROUNDING * most, areas > (1 - _ROUNDING) * most], [0, most], areas)


def _above_each_other(first: _Edges, second: _Edges, shape_count: int) -> tuple[_Edges, _Edges]:
    """Pair each edge with those of its shape's partner that span some of the same x."""
    offsets = np.searchsorted(second.shape, np.arange(shape_count + 1))
    counts = np.diff(offsets)[first.shape]
    one = np.arange(len(counts)).repeat(counts)
    other = np.arange(len(one)) + (offsets[first.shape + 1] - np.cumsum(counts)).repeat(counts)
    spans_same = (first.left[one] < second.right[other]) & (first.right[one] > second.left[other])
    return rows_of(first, one[spans_same]), rows_of(second, other[spans_same])


def _areas_between(one: _Edges, other: _Edges) -> np.ndarray:
    """Measure the trapezium between each two edges, or the two triangles if they cross."""
    left = np.maximum(one.left, other.left)
    right = np.minimum(one.right, other.right)
    left_gap = one.y_at(left) - other.y_at(left)
    right_gap = one.y_at(right) - other.y_at(right)
    gaps = np.abs(left_gap) + np.abs(right_gap)
    do_cross = left_gap * right_gap < 0
    np.divide(left_gap**2 + right_gap**2, gaps, out=gaps, where=do_cross)
    return (right - left) * gaps / 2
