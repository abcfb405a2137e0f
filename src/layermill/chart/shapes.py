"""Plane geometry that several steps need."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from scipy.spatial import cKDTree

NOTHING = shapely.Polygon()


def parts_of(shapes: Any, dimension: int = 2) -> np.ndarray:
    """The single polygons (or lines, or points) in any shapes."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return parts[(shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)]


def mended(polygons: Any) -> np.ndarray:
    polygons = np.array(polygons, object)
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = shapely.make_valid(polygons[broken], method="structure", keep_collapsed=False)
    return polygons


def united(shapes: Any) -> Any:
    """The union of valid polygons, prepared for many tests."""
    parts = parts_of(shapes)
    whole = shapely.disjoint_subset_union_all(parts) if len(parts) else shapely.Polygon()
    shapely.prepare(whole)
    return whole


def buffered(shape: Any, distance_mm: float, **style: Any) -> Any:
    """Buffer part by part: in one call, the time grows with the square of the number of parts."""
    return united(shapely.buffer(parts_of(shape), distance_mm, **style))


def linework(shapes: Any) -> Any:
    """Lines and the rings of polygons as one geometry, prepared for many tests."""
    lines = np.concatenate([parts_of(shapes, 1), parts_of(shapely.boundary(parts_of(shapes)), 1)])
    whole = shapely.MultiLineString(list(lines))
    shapely.prepare(whole)
    return whole


def distances(prepared: Any, shapes: Any) -> np.ndarray:
    """From one large prepared geometry to many small ones. Unlike `shapely.distance`, this uses its index."""
    return np.nan_to_num(shapely.length(shapely.shortest_line(prepared, shapes)), nan=np.inf)


def segments_of(lines: Any) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 2, 2) segments of single lines or rings, and the line that each belongs to."""
    xy, line = shapely.get_coordinates(lines, return_index=True)
    joined = (line[1:] == line[:-1]) & (xy[1:] != xy[:-1]).any(axis=1)
    return np.stack([xy[:-1][joined], xy[1:][joined]], 1), line[1:][joined]


def segment_tree(lines: Any) -> shapely.STRtree:
    """An index for testing polygons against lines. A prepared geometry would visit every line for each."""
    return shapely.STRtree(shapely.linestrings(segments_of(shapely.get_parts(lines))[0]))


def keys_of(xy: np.ndarray) -> np.ndarray:
    """One sortable value for each position."""
    return np.ascontiguousarray(xy, float).view(complex)[..., 0]


def containing(polygons: np.ndarray, xy: np.ndarray, reach: float = 0.0) -> np.ndarray:
    """For each point, the first polygon that holds it, or else one within `reach`, or else -1."""
    order = np.argsort(xy[:, 0])
    x, y = xy[order, 0], xy[order, 1]
    found = np.full(len(xy), -1, np.int32)
    shapely.prepare(polygons)
    for number, (left, bottom, right, top) in enumerate(shapely.bounds(polygons)):
        span = slice(np.searchsorted(x, left), np.searchsorted(x, right, "right"))
        near = span.start + np.flatnonzero((y[span] >= bottom) & (y[span] <= top) & (found[span] < 0))
        found[near[shapely.intersects_xy(polygons[number], x[near], y[near])]] = number
    if reach and len(left_over := np.flatnonzero(found < 0)):
        points = shapely.STRtree(shapely.points(x[left_over], y[left_over]))
        polygon, point = points.query(polygons, "dwithin", reach)
        found[left_over[point[::-1]]] = polygon[::-1]
    found[order] = found.copy()
    return found


def shoalest_per_cell(xy: np.ndarray, depth: np.ndarray, cell_mm: float) -> np.ndarray:
    """The positions of the shoalest point in each square cell, row by row."""
    if not len(xy):
        return np.empty(0, int)
    column, row = (((axis - axis.min()) / cell_mm).astype(np.int64) for axis in xy.T)
    cell = row * (column.max() + 1) + column
    order = np.argsort(cell, kind="stable")
    starts = np.diff(cell[order], prepend=-1) > 0
    group, depth = np.cumsum(starts) - 1, depth[order]
    least = np.flatnonzero(depth == np.minimum.reduceat(depth, np.flatnonzero(starts))[group])
    return order[least[np.diff(group[least], prepend=-1) > 0]]


def far_apart(xy: np.ndarray, distance_mm: float) -> Iterator[int]:
    """The earliest points that keep their distance from each other."""
    tree, free = cKDTree(xy), np.ones(len(xy), bool)
    for at in range(len(xy)):
        if free[at]:
            free[tree.query_ball_point(xy[at], distance_mm)] = False
            yield at
