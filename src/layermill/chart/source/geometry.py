"""Plane geometry that several stages need. Distances are millimetres on the sheet.

A prepared geometry builds its index on first use, so two threads must never test against the same one.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import cKDTree

from layermill.gis.ops.components import connected_components
from layermill.gis.parallel.pool import parallel_map, pool_width
from layermill.gis.tiles import spans

EMPTY = shapely.Polygon()

#: The dimensions of geometries, as shapely counts them.
POINTS, LINES, POLYGONS = range(3)

#: Times a distance, this widens (left, bottom, right, top) bounds by that distance.
OUTWARD = np.array([-1, -1, 1, 1])

_FEWEST_VERTICES = 1500  # less work than this is not worth sharing
_SEGMENTS_PER_ENTRY = 12
_POINTS_PER_TASK = 30_000
_MOST_TASKS = 16


def as_complex(xy: np.ndarray) -> np.ndarray:
    """View coordinates as x + iy, so that each position is one value to sort, compare or rotate."""
    return np.ascontiguousarray(xy, float).view(complex)[..., 0]


def as_xy(positions: np.ndarray) -> np.ndarray:
    """View complex positions as (n, 2) coordinates."""
    return positions.view(float).reshape(-1, 2)


def turning_angles(positions: np.ndarray) -> np.ndarray:
    """Return the angle in radians at each inner vertex of a complex line, positive to the left."""
    sides = np.diff(positions)
    return np.angle(sides[1:] * sides[:-1].conj())


def inner_vertices(line: np.ndarray) -> np.ndarray:
    """Given the line that each vertex belongs to, return the vertices that are not the end of one."""
    return np.flatnonzero(line[:-2] == line[2:]) + 1


def first_of_each(keys: np.ndarray) -> np.ndarray:
    """Return the index at which each distinct key first occurs, in the order of the keys."""
    return np.unique(keys, return_index=True)[1]


def repeat_with_rank(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeat each index `counts` times, and number its repeats from 0."""
    index = np.repeat(np.arange(len(counts)), counts)
    starts = np.cumsum(counts) - counts
    return index, np.arange(len(index)) - starts[index]


def inner_points(shapes: Any) -> np.ndarray:
    """Return the coordinates of one point on each shape."""
    return shapely.get_coordinates(shapely.point_on_surface(shapes))


def parts_of(shapes: Any, dimension: int = POLYGONS) -> np.ndarray:
    """Return the single, non-empty geometries of one dimension in any shapes or collections."""
    parts = np.array(shapes, object, ndmin=1)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    return parts[(shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)]


def make_valid(polygons: Any) -> np.ndarray:
    """Repair the invalid polygons, and leave the others exactly as they are."""
    polygons = np.array(polygons, object)
    invalid = ~shapely.is_valid(polygons)
    polygons[invalid] = shapely.make_valid(polygons[invalid], method="structure", keep_collapsed=False)
    return polygons


def map_shapes(task: Callable[[np.ndarray], Any], items: np.ndarray, vertices: Any = None) -> np.ndarray:
    """Apply a vectorised task in parallel, to batches that hold about equally many vertices.

    Parameters
    ----------
    task : callable
        Takes an array of items, and returns one geometry for each.
    items : ndarray
        Geometries, or anything else if `vertices` is given.
    vertices : ndarray, optional
        The amount of work in each item. The default is its number of vertices.

    Returns
    -------
    ndarray
        The geometries, in the order of `items`.
    """
    vertices = shapely.get_num_coordinates(items) if vertices is None else vertices
    batch_count = 1 if vertices.sum() < _FEWEST_VERTICES else 2 * pool_width() + 1
    largest_first = np.argsort(-vertices)
    work_before = np.cumsum(vertices[largest_first]) - vertices[largest_first]
    batch_number = work_before * batch_count // max(vertices.sum(), 1)
    batches = np.split(largest_first, np.flatnonzero(np.diff(batch_number)) + 1)
    shapes = np.empty(len(items), object)
    for batch, made in zip(batches, parallel_map(lambda batch: task(items[batch]), batches), strict=True):
        shapes[batch] = made
    return shapes


def connected_groups(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Number the connected group of each of `count` things, given the pairs that touch."""
    return connected_components(count, np.column_stack([one, other]))


def union(shapes: Any) -> Any:
    """Return the union of valid polygons, prepared for many tests."""
    parts = parts_of(shapes)
    if len(parts) > 1:
        parts = _union_by_group(parts)
    whole = shapely.multipolygons(parts) if len(parts) else shapely.Polygon()
    shapely.prepare(whole)
    return whole


def touching_groups(polygons: np.ndarray) -> np.ndarray:
    """Number the group of polygons that each one touches or overlaps, directly or through others."""
    one, other = shapely.STRtree(polygons).query(polygons)
    vertices = shapely.get_num_coordinates(polygons)
    # Each pair is tested once, against an index of the larger.
    is_larger = (vertices[one] > vertices[other]) | ((vertices[one] == vertices[other]) & (one < other))
    one = one[is_larger]
    other = other[is_larger]
    indexed = np.empty(len(polygons), object)
    larger = np.unique(one)
    indexed[larger] = prepared_copy(polygons[larger])
    touch = shapely.intersects(indexed[one], polygons[other])
    return connected_groups(len(polygons), one[touch], other[touch])


def _union_by_group(parts: np.ndarray) -> np.ndarray:
    """Merge each group of touching polygons apart, which leaves lone polygons out of the overlay."""
    group = touching_groups(parts)
    sizes = np.bincount(group)
    members = np.split(parts[np.argsort(group, kind="stable")], np.cumsum(sizes)[:-1])

    def merge(groups: np.ndarray) -> list[Any]:
        return [shapely.union_all(members[at]) if sizes[at] > 1 else members[at][0] for at in groups]

    vertices = np.bincount(group, shapely.get_num_coordinates(parts)) * (sizes > 1)
    return parts_of(map_shapes(merge, np.arange(len(members)), vertices))


def dissolve(shapes: Any) -> Any:
    """Return the `union`, many times faster if the polygons only meet along edges that they share."""
    parts = parts_of(shapes)
    # The fast union may refuse slivers, join rings that only touch, or lose an overlap.
    with contextlib.suppress(shapely.errors.GEOSException):
        whole = shapely.coverage_union_all(parts)
        area = shapely.area(parts).sum()
        if len(parts) and abs(whole.area - area) <= 1e-11 * area and whole.is_valid:
            shapely.prepare(whole)
            return whole
    return union(parts)


def buffer_parts(shapes: Any, distance_mm: float, **style: Any) -> np.ndarray:
    """Buffer each polygon apart. In one call, the time grows with the square of their number."""
    return map_shapes(lambda parts: shapely.buffer(parts, distance_mm, **style), parts_of(shapes))


def buffer_union(shapes: Any, distance_mm: float, **style: Any) -> Any:
    """Buffer each polygon apart, and return the `union` of the buffers."""
    return union(buffer_parts(shapes, distance_mm, **style))


def prepared_copy(shape: Any) -> Any:
    """Return a copy that one thread can test against, whatever others do with the original."""
    copy = shapely.force_2d(shape)
    shapely.prepare(copy)
    return copy


def linework(shapes: Any) -> Any:
    """Return lines and the rings of polygons as one geometry, prepared for many tests."""
    rings = parts_of(shapely.boundary(parts_of(shapes)), LINES)
    whole = shapely.MultiLineString([*parts_of(shapes, LINES), *rings])
    shapely.prepare(whole)
    return whole


def distances(prepared: Any, shapes: Any) -> np.ndarray:
    """Measure from one large prepared geometry to many small ones. `shapely.distance` ignores its index."""
    return np.nan_to_num(shapely.length(shapely.shortest_line(prepared, shapes)), nan=np.inf)


def segments_of(lines: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2, 2) segments of single lines or rings, and the line that each belongs to."""
    xy, line = shapely.get_coordinates(lines, return_index=True)
    is_segment = (line[1:] == line[:-1]) & (xy[1:] != xy[:-1]).any(axis=1)
    return np.stack([xy[:-1][is_segment], xy[1:][is_segment]], 1), line[1:][is_segment]


def merge_segments(segments: np.ndarray, *, directed: bool = False) -> np.ndarray:
    """Join (n, 2, 2) segments into lines, which end where they branch."""
    if not len(segments):
        return np.empty(0, object)
    pieces = shapely.multilinestrings(shapely.linestrings(segments))
    return parts_of(shapely.line_merge(pieces, directed=directed), LINES)


def segment_tree(lines: Any) -> shapely.STRtree:
    """Index short runs of lines, to test polygons against. A prepared geometry would visit every line."""
    segments, line = segments_of(shapely.get_parts(lines))
    starts_line = np.diff(line, prepend=-1) > 0
    starts_run = starts_line | (np.arange(len(line)) % _SEGMENTS_PER_ENTRY == 0)
    run = np.cumsum(starts_run) - 1
    return shapely.STRtree(shapely.linestrings(segments.reshape(-1, 2), indices=np.repeat(run, 2)))


def polygon_at(polygons: np.ndarray, xy: np.ndarray, reach_mm: float = 0.0) -> np.ndarray:
    """Find the polygon at each point.

    Parameters
    ----------
    polygons : ndarray
        Polygons. Where they overlap, the first one counts.
    xy : ndarray
        The (n, 2) points.
    reach_mm : float
        A point in no polygon takes the first one within this distance.

    Returns
    -------
    ndarray
        The index of each point's polygon, or -1.
    """
    west_to_east = np.argsort(xy[:, 0])
    strip_size = max(_POINTS_PER_TASK, len(xy) // _MOST_TASKS)
    strips = [west_to_east[span] for span in spans(len(xy), strip_size)]

    def look_up(strip: np.ndarray) -> np.ndarray:
        return _polygon_at_sorted(polygons, xy[strip, 0], xy[strip, 1])

    found = np.empty(len(xy), np.int32)
    for strip, numbers in zip(strips, parallel_map(look_up, strips), strict=True):
        found[strip] = numbers
    if reach_mm and len(outside := np.flatnonzero(found < 0)):
        polygon, point = shapely.STRtree(shapely.points(xy[outside])).query(polygons, "dwithin", reach_mm)
        found[outside[point[::-1]]] = polygon[::-1]  # backward, so that the first polygon is written last
    return found


def _polygon_at_sorted(polygons: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`polygon_at` for points in order of x. Other threads may share the polygons."""
    found = np.full(len(x), -1, np.int32)
    left, bottom, right, top = shapely.bounds(polygons).T
    starts = np.searchsorted(x, left)
    stops = np.searchsorted(x, right, "right")
    for number in np.flatnonzero(starts < stops):
        span = slice(starts[number], stops[number])
        in_bounds = (y[span] >= bottom[number]) & (y[span] <= top[number])
        near = span.start + np.flatnonzero(in_bounds & (found[span] < 0))
        if len(near):
            polygon = prepared_copy(polygons[number])
            found[near[shapely.intersects_xy(polygon, x[near], y[near])]] = number
    return found


def covers_points(shape: Any, xy: np.ndarray) -> np.ndarray:
    """Tell whether each point lies in a prepared shape, or on its edge."""
    if len(xy) <= _POINTS_PER_TASK:
        return shapely.intersects_xy(shape, *xy.T)
    return polygon_at(parts_of(shape), xy) >= 0


def shoalest_per_cell(xy: np.ndarray, depth: np.ndarray, cell_mm: float) -> np.ndarray:
    """Return the index of the shoalest point in each square cell, row by row."""
    if not len(xy):
        return np.empty(0, int)
    column, row = (((axis - axis.min()) / cell_mm).astype(np.int64) for axis in xy.T)
    cell = row * (column.max() + 1) + column
    number, occupied = pd.factorize(cell)
    least = np.full(len(occupied), np.inf)
    np.minimum.at(least, number, depth)
    shoalest = np.flatnonzero(depth == least[number])
    return shoalest[first_of_each(cell[shoalest])]


def thin_by_distance(xy: np.ndarray, distance_mm: float) -> Iterator[int]:
    """Yield the index of each point that is farther than `distance_mm` from all those yielded before."""
    tree = cKDTree(xy)
    free = np.ones(len(xy), bool)
    for at in range(len(xy)):
        if free[at]:
            free[tree.query_ball_point(xy[at], distance_mm)] = False
            yield at
