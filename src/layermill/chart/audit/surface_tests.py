"""The audit's triangle and edge tests, and the depth that a chart suggests at each source sounding.

This shares no logic with the selection, whose faults it is there to find.
"""

from dataclasses import dataclass

import numpy as np
import shapely

from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import linework, segments_of, union
from layermill.chart.source.triangulation import triangulate
from layermill.gis.kernels import in_place, inline
from layermill.gis.parallel.pool import parallel_map
from layermill.gis.tiles import spans

#: A sounding is between two others if it is within this share of their distance from the line.
EDGE_WIDTH = 0.1

_SAME_PLACE_MM = 0.01  # S-57 rounds positions to a centimetre
_BLOCK = 20_000
_NEXT = [1, 2, 0]  # for each corner of a triangle
_PREVIOUS = [2, 0, 1]


@dataclass(frozen=True)
class SurfaceTests:
    """For each source sounding. `suggested` is NaN outside the triangulation, where none is tested."""

    suggested: np.ndarray
    fails_triangle: np.ndarray
    fails_edge: np.ndarray


def surface_tests(chart: Features, xy: np.ndarray, depth: np.ndarray, area_depth: np.ndarray) -> SurfaceTests:
    """Test source soundings against the chart's soundings, dangers, contours and coast (at depth zero)."""
    tests = SurfaceTests(np.full(len(xy), np.nan), *np.zeros((2, len(xy)), bool))
    dangers = chart.dangers[(chart.dangers.geom_type == "Point") & chart.dangers["depth"].notna()]
    spots = np.vstack([chart.xy, shapely.get_coordinates(shapes_of(dangers))])
    contours, line = segments_of(shapes_of(chart.contours))
    land = union(shapes_of(chart.land))
    coast, _ = segments_of(shapely.get_parts(linework(land)))
    if len(spots) + len(contours) + len(coast) < 3 or not len(xy):
        return tests
    levels = np.append(chart.contours["depth"].to_numpy()[line], np.zeros(len(coast)))
    made = triangulate(
        spots, np.append(chart.depth, dangers["depth"]), np.vstack([contours, coast]), levels, framed=True
    )
    triangles = made.corners[np.isfinite(made.depth[made.corners]).all(axis=1)]
    is_spot = (made.origin >= 0) & (made.origin < len(spots))
    is_sounding = is_spot & (made.origin < len(chart.xy))
    triangle = _triangles_at(made.xy[triangles], xy)
    inside = np.flatnonzero(triangle >= 0)

    def test(block: np.ndarray) -> None:
        """Arrays have a row for each of a triangle's corners, and a column for each sounding."""
        corners = triangles[triangle[block]].T.copy()
        x = made.xy[:, 0][corners] - xy[block, 0]
        y = made.xy[:, 1][corners] - xy[block, 1]
        own = depth[block]
        values = made.depth[corners]
        twice_area = x * y[_NEXT] - y * x[_NEXT]
        weights = np.maximum(twice_area, 0) + 1e-300
        tests.suggested[block] = (weights * values[_PREVIOUS]).sum(axis=0) / weights.sum(axis=0)
        least = values.min(axis=0)
        flat = (values.max(axis=0) == least) & ~is_spot[corners].any(axis=0)
        floor = np.where(flat, np.fmin(area_depth[block], least), least)
        tests.fails_triangle[block] = own < floor - TOLERANCE_M
        side_x = x[_NEXT] - x
        side_y = y[_NEXT] - y
        squared = side_x**2 + side_y**2
        foot = -(x * side_x + y * side_y)
        between = (foot >= 0) & (foot <= squared) & (np.abs(twice_area) <= EDGE_WIDTH * squared)
        between &= is_sounding[corners] & is_sounding[corners[_NEXT]]
        shoaler = own < np.minimum(values, values[_NEXT]) - TOLERANCE_M
        is_here = np.maximum(np.abs(x), np.abs(y)) < _SAME_PLACE_MM
        shown = (is_here & (values < own + TOLERANCE_M)).any(axis=0)
        tests.fails_edge[block] = (between & shoaler).any(axis=0) & ~shown

    list(parallel_map(test, [inside[span] for span in spans(len(inside), _BLOCK)]))
    failing = np.flatnonzero(tests.fails_triangle | tests.fails_edge)
    ashore = failing[shapely.intersects_xy(land, *xy[failing].T)]  # land is shoaler than any sounding
    tests.fails_triangle[ashore] = False
    tests.fails_edge[ashore] = False
    return tests


def _triangles_at(triangles: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The triangle that holds each point, or -1. Points are sorted into rows, which each triangle scans."""
    low = np.array([axis.min() for axis in xy.T])  # many times faster than along axis 0
    size = np.array([np.ptp(axis) for axis in xy.T]) + 1
    height = size[1] / np.sqrt(len(xy) / 16 + 1)
    keys = np.floor((xy[:, 1] - low[1]) / height) * size[0] + (xy[:, 0] - low[0])
    order = np.argsort(keys)
    in_order = np.full(len(xy), -1, np.int32)
    _scan(triangles - low, xy[order] - low, keys[order], size[0], size[1], height, in_order)
    found = np.empty_like(in_order)
    found[order] = in_order
    return found


@inline
def _count_below(keys: np.ndarray, key: float) -> int:
    """A binary search. numba takes half a second to compile `np.searchsorted`."""
    low = 0
    high = len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@in_place
def _scan(
    triangles: np.ndarray,
    xy: np.ndarray,
    keys: np.ndarray,
    width: float,
    top: float,
    height: float,
    found: np.ndarray,
) -> None:
    """Give each point the triangle that holds it. A point's key is its row times `width`, plus its x."""
    for number in range(len(triangles)):
        ax, ay = triangles[number, 0, 0], triangles[number, 0, 1]
        bx, by = triangles[number, 1, 0], triangles[number, 1, 1]
        cx, cy = triangles[number, 2, 0], triangles[number, 2, 1]
        left = max(min(ax, bx, cx), 0.0) - 1e-6
        right = min(max(ax, bx, cx), width - 0.5) + 1e-6
        first_row = int(max(min(ay, by, cy), 0.0) / height)
        last_row = int(min(max(ay, by, cy), top) / height)
        for row in range(first_row, last_row + 1):
            point = _count_below(keys, row * width + left)
            while point < len(keys) and keys[point] <= row * width + right:
                x = xy[point, 0]
                y = xy[point, 1]
                twice_areas = (
                    (ax - x) * (by - y) - (ay - y) * (bx - x),
                    (bx - x) * (cy - y) - (by - y) * (cx - x),
                    (cx - x) * (ay - y) - (cy - y) * (ax - x),
                )
                if min(twice_areas) >= 0 and max(twice_areas) > 0:
                    found[point] = number
                point += 1
