"""Plane geometry that several steps need."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import cKDTree

from layermill.chart.source.threads import dealt, shared
from layermill.gis.ops.components import connected_components
from layermill.gis.tiles import spans

NOTHING = shapely.Polygon()

_RUN = 12  # segments under one entry of an index
_POINTS_A_TASK = 120_000


def parts_of(shapes: Any, dimension: int = 2) -> np.ndarray:
    """The single polygons (or lines, or points) in any shapes."""
    parts = np.array(shapes, object, ndmin=1)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    return parts[(shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)]


def mended(polygons: Any) -> np.ndarray:
    polygons = np.array(polygons, object)
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = shapely.make_valid(polygons[broken], method="structure", keep_collapsed=False)
    return polygons


def groups_of(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The connected group of each of `count` things, given the pairs that touch."""
    return connected_components(count, np.column_stack([one, other]))


def united(shapes: Any) -> Any:
    """The union of valid polygons, prepared for many tests."""
    parts = parts_of(shapes)
    if len(parts) > 1:
        group = groups_of(len(parts), *shapely.STRtree(parts).query(parts, "intersects"))
        members = np.split(parts[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])

        def unite(groups: np.ndarray) -> list[Any]:
            return [
                shapely.union_all(members[at]) if len(members[at]) > 1 else members[at][0] for at in groups
            ]

        vertices = np.bincount(group, shapely.get_num_coordinates(parts)) * (np.bincount(group) > 1)
        parts = parts_of(dealt(unite, np.arange(len(members)), vertices))
    whole = shapely.multipolygons(parts) if len(parts) else shapely.Polygon()
    shapely.prepare(whole)
    return whole


def dissolved(shapes: Any) -> Any:
    """As `united`, but many times faster if the polygons only meet along edges that they share."""
    parts = parts_of(shapes)
    # The fast union may refuse slivers, join rings that only touch, or lose an overlap.
    with contextlib.suppress(shapely.errors.GEOSException):
        whole, area = shapely.coverage_union_all(parts), shapely.area(parts).sum()
        if len(parts) and abs(whole.area - area) <= 1e-11 * area and whole.is_valid:
            shapely.prepare(whole)
            return whole
    return united(parts)


def buffers(shapes: Any, distance_mm: float, **style: Any) -> np.ndarray:
    """Buffer part by part: in one call, the time grows with the square of the number of parts."""
    return dealt(lambda parts: shapely.buffer(parts, distance_mm, **style), parts_of(shapes))


def buffered(shapes: Any, distance_mm: float, **style: Any) -> Any:
    return united(buffers(shapes, distance_mm, **style))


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


def chained(segments: np.ndarray, *, directed: bool = False) -> np.ndarray:
    """(n, 2, 2) segments joined into lines, which end where they branch."""
    if not len(segments):
        return np.empty(0, object)
    pieces = shapely.multilinestrings(shapely.linestrings(segments))
    return parts_of(shapely.line_merge(pieces, directed=directed), 1)


def segment_tree(lines: Any) -> shapely.STRtree:
    """An index for testing polygons against lines. A prepared geometry would visit every line for each."""
    segments, line = segments_of(shapely.get_parts(lines))
    run = np.cumsum((np.diff(line, prepend=-1) > 0) | (np.arange(len(line)) % _RUN == 0)) - 1
    return shapely.STRtree(shapely.linestrings(segments.reshape(-1, 2), indices=np.repeat(run, 2)))


def keys_of(xy: np.ndarray) -> np.ndarray:
    """One sortable value for each position."""
    return np.ascontiguousarray(xy, float).view(complex)[..., 0]


def containing(polygons: np.ndarray, xy: np.ndarray, reach: float = 0.0) -> np.ndarray:
    """For each point, the first polygon that holds it, or else one within `reach`, or else -1."""
    order, found = np.argsort(xy[:, 0]), np.empty(len(xy), np.int32)
    strips = [order[span] for span in spans(len(xy), max(_POINTS_A_TASK, len(xy) // 16))]

    def look_up(strip: np.ndarray) -> np.ndarray:
        return _containing(polygons, xy[strip, 0], xy[strip, 1], copied=len(strips) > 1)

    for strip, numbers in zip(strips, shared(look_up, strips), strict=True):
        found[strip] = numbers
    if reach and len(left_over := np.flatnonzero(found < 0)):
        polygon, point = shapely.STRtree(shapely.points(xy[left_over])).query(polygons, "dwithin", reach)
        found[left_over[point[::-1]]] = polygon[::-1]
    return found


def _containing(polygons: np.ndarray, x: np.ndarray, y: np.ndarray, *, copied: bool) -> np.ndarray:
    """For points in order of x. A thread needs its own copy of each polygon that it tests."""
    found, (left, bottom, right, top) = np.full(len(x), -1, np.int32), shapely.bounds(polygons).T
    starts, stops = np.searchsorted(x, left), np.searchsorted(x, right, "right")
    for number in np.flatnonzero(starts < stops):
        span = slice(starts[number], stops[number])
        open_ = (y[span] >= bottom[number]) & (y[span] <= top[number]) & (found[span] < 0)
        if len(near := span.start + np.flatnonzero(open_)):
            shapely.prepare(polygon := copy.copy(polygons[number]) if copied else polygons[number])
            found[near[shapely.intersects_xy(polygon, x[near], y[near])]] = number
    return found


def holds(shape: Any, xy: np.ndarray) -> np.ndarray:
    """Whether each point lies in a prepared shape, or on its edge."""
    if len(xy) <= _POINTS_A_TASK:
        return shapely.intersects_xy(shape, *xy.T)
    return containing(parts_of(shape), xy) >= 0


def shoalest_per_cell(xy: np.ndarray, depth: np.ndarray, cell_mm: float) -> np.ndarray:
    """The positions of the shoalest point in each square cell, row by row."""
    if not len(xy):
        return np.empty(0, int)
    column, row = (((axis - axis.min()) / cell_mm).astype(np.int64) for axis in xy.T)
    cell = row * (column.max() + 1) + column
    number, cells = pd.factorize(cell)
    least = np.full(len(cells), np.inf)
    np.minimum.at(least, number, depth)
    shoalest = np.flatnonzero(depth == least[number])
    return shoalest[np.unique(cell[shoalest], return_index=True)[1]]


def far_apart(xy: np.ndarray, distance_mm: float) -> Iterator[int]:
    """The earliest points that keep their distance from each other."""
    tree, free = cKDTree(xy), np.ones(len(xy), bool)
    for at in range(len(xy)):
        if free[at]:
            free[tree.query_ball_point(xy[at], distance_mm)] = False
            yield at
