"""The one tracer: a plane of ids in, valid polygons without gaps or overlaps out.

Borders are cut into arcs at the points where three ids meet, and each arc is smoothed once for both
of its sides. A smoothed arc passes between the same pixel centres as the staircase did. So arcs cannot
cross, and the polygons rasterise back to exactly the plane that they came from.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.kernels import inline, kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Shape, Window

# Headings are east, south, west and north, so adding one turns right.
_EAST, _SOUTH, _WEST, _NORTH = range(4)
_STEP_X, _STEP_Y = (1, 0, -1, 0), (0, 1, 0, -1)

# Runs at least this long on both sides make a real corner, which smoothing keeps.
_CORNER_RUN = 3
# How far an arc may stray towards a pixel centre, which is half a pixel away.
_REACH = 15 / 32
_BATCH_CORNERS = 1_000_000


class _Corners(NamedTuple):
    """The grid points where a border turns or forks."""

    xy: np.ndarray
    right_of: np.ndarray  # [corner, heading]: the id on the right when leaving that way
    following: np.ndarray  # [corner, heading]: the next corner that way, or -1


class _Arcs(NamedTuple):
    """Arc `a` has the points from `starts[a]` up to `starts[a + 1]`. Its ends are `2a` and `2a + 1`."""

    points: np.ndarray
    starts: np.ndarray
    exits: np.ndarray  # [end]: 4 * corner + the heading in which the arc leaves that corner


def polygonize(ids: Plane, *, smooth: bool = True, runner: Runner | None = None) -> np.ndarray:
    """The polygon of each id from 1 up, in pixel coordinates, at index `id - 1` (None if the id is absent).

    Each id must be one 4-connected patch, as `label_components` gives; 0 is background.
    """
    batches = polygonize_batches(ids, smooth=smooth, runner=runner)
    numbers, found = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    polygons = np.full(numbers.max(initial=0), None, object)
    polygons[numbers - 1] = found
    return polygons


def polygonize_batches(
    ids: Plane, *, smooth: bool = True, runner: Runner | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`trace` from the top down, as ids and their polygons. There is always a batch, if only an empty one.

    Memory holds a batch and the borders of the patches that run on below it.
    """
    height, width = ids.shape
    points = Window.whole((height + 1, width + 1))
    windows, waiting, fresh, traced = points.split(), [], 0, np.empty(0, np.int32)
    found = (runner or Runner()).local.map(partial(_corners_in, ids), windows, "Tracing")
    for window, part in zip(windows, found, strict=True):
        waiting.append(part)
        fresh += len(part[0])
        # Long borders are looked at again by each batch, so batches grow with them.
        is_due = fresh >= max(_BATCH_CORNERS, len(waiting[0][0])) or window.bottom == points.bottom
        if window.right < points.right or not is_due:
            continue
        xy, right_of = (np.concatenate(parts) for parts in zip(*waiting, strict=True))
        is_open = np.zeros(right_of.max(initial=0) + 1, bool)
        if window.bottom < points.bottom:
            is_open[ids[window.bottom - 1 : window.bottom, :].astype(np.int32)] = True
        is_ready = ~is_open
        is_open[0] = is_ready[0] = is_ready[traced] = False
        stays = is_open[right_of].any(axis=1)
        waiting, fresh = [(xy[stays], around := right_of[stays])], 0
        traced = around[~is_open[around]]
        yield _polygons(xy, right_of, is_ready, (height, width), smooth)


def _polygons(
    xy: np.ndarray, right_of: np.ndarray, is_ready: np.ndarray, shape: Shape, smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The ready ids and their polygons. Corners keep their order, so an arc is the same in every batch."""
    following, is_node = _link(xy, right_of, is_ready, *shape)
    corners = _Corners(xy, right_of, following)
    points, starts, owners, areas = _join_rings(corners, _cut_arcs(corners, is_node, smooth), is_ready)
    del corners, following
    numbers = np.unique(owners)
    if len(numbers) != np.count_nonzero(areas > 0):
        raise ValueError("An id covers separate patches. Label the plane's components first.")
    ragged = _by_owner(points, starts, owners, areas)
    return numbers, shapely.from_ragged_array(shapely.GeometryType.POLYGON, *ragged)


def _by_owner(
    points: np.ndarray, starts: np.ndarray, owners: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The rings as ragged arrays, with each id's shell before its holes."""
    order = np.lexsort((areas < 0, owners))
    lengths = np.diff(starts)[order]
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    taken = np.repeat(starts[order] - offsets[:-1], lengths) + np.arange(offsets[-1])
    shells = np.append(np.flatnonzero(areas[order] > 0), len(order))
    return points.take(taken, axis=0).astype(np.float64), (offsets, shells)


def _corners_in(ids: Plane, points: Window) -> tuple[np.ndarray, np.ndarray]:
    around = Window(points.top - 1, points.left - 1, points.bottom, points.right)
    inside = around.overlap(Window.whole(ids.shape))
    padded = np.zeros(around.shape, np.int32)
    padded[inside.within(around)] = ids[inside.slices]
    if not padded.any():
        return np.empty((0, 2), np.int32), np.empty((0, 4), np.int32)
    nw, ne, sw, se = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    rows, columns = np.divmod(
        np.flatnonzero(((nw != ne) | (sw != se)) & ((nw != sw) | (ne != se))), nw.shape[1]
    )
    stride = padded.shape[1]
    right_of = padded.take((rows * stride + columns)[:, None] + (stride + 1, stride, 0, 1))
    return np.column_stack([columns + points.left, rows + points.top]).astype(np.int32), right_of


@inline
def _parts(right_of: np.ndarray, corner: int, heading: int, is_ready: np.ndarray) -> bool:
    """Whether the border of a ready id leaves the corner this way."""
    right, left = right_of[corner, heading], right_of[corner, (heading + 3) & 3]
    return right != left and (is_ready[right] or is_ready[left])


@kernel
def _link(
    xy: np.ndarray, right_of: np.ndarray, is_ready: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's `following`, and whether arcs end at it.

    Corners come left to right within a row and top down within a column, so each links to the last.
    """
    following, is_node = np.full((len(xy), 4), -1, np.int32), np.empty(len(xy), np.bool_)
    last_in_row, last_in_column = np.zeros(height + 1, np.int32), np.zeros(width + 1, np.int32)
    for corner in range(len(xy)):
        x, y, borders = xy[corner, 0], xy[corner, 1], 0
        if _parts(right_of, corner, _WEST, is_ready):
            following[corner, _WEST], following[last_in_row[y], _EAST] = last_in_row[y], corner
        if _parts(right_of, corner, _NORTH, is_ready):
            following[corner, _NORTH], following[last_in_column[x], _SOUTH] = last_in_column[x], corner
        last_in_row[y] = last_in_column[x] = corner
        for heading in range(4):
            borders += right_of[corner, heading] != right_of[corner, (heading + 3) & 3]
        is_node[corner] = borders > 2 or x == 0 or x == width or y == 0 or y == height
    return following, is_node


@kernel
def _cut_arcs(corners: _Corners, is_node: np.ndarray, smooth: bool) -> _Arcs:
    count = len(is_node)
    # Untouched pages of these generous buffers cost no memory.
    arcs = _Arcs(
        np.empty((10 * count, 2), np.float32),
        np.zeros(2 * count + 1, np.int64),
        np.empty(4 * count, np.int64),
    )
    path, walked, made = np.empty(count + 1, np.int32), np.zeros(4 * count, np.bool_), 0
    for loops in (False, True):  # what is left after the nodes' arcs are rings that meet no other border
        for leaving in range(4 * count):
            corner, heading = leaving >> 2, leaving & 3
            if walked[leaving] or corners.following[corner, heading] < 0 or not (loops or is_node[corner]):
                continue
            is_node[corner] = True
            length, arriving = _walk(corners.following, is_node, walked, leaving, path)
            written = _draw(corners.xy, path[:length], arcs.points[arcs.starts[made] :], smooth)
            arcs.starts[made + 1] = arcs.starts[made] + written
            arcs.exits[2 * made], arcs.exits[2 * made + 1] = leaving, arriving
            made += 1
    return _Arcs(arcs.points[: arcs.starts[made]], arcs.starts[: made + 1], arcs.exits[: 2 * made])


@inline
def _walk(
    following: np.ndarray, is_node: np.ndarray, walked: np.ndarray, leaving: int, path: np.ndarray
) -> tuple[int, int]:
    """Fill `path` with the corners up to the next node. Return their number, and the exit that leads back."""
    corner, heading = leaving >> 2, leaving & 3
    path[0], length = corner, 1
    while True:
        walked[4 * corner + heading] = True
        corner = path[length] = following[corner, heading]
        length += 1
        back = 4 * corner + (heading ^ 2)
        walked[back] = True
        if is_node[corner]:
            return length, back
        heading = (heading + 1) & 3 if following[corner, (heading + 1) & 3] >= 0 else (heading + 3) & 3


@inline
def _run(xy: np.ndarray, path: np.ndarray, index: int) -> tuple[int, int]:
    """The heading and length of the straight run that starts at `path[index]`."""
    dx, dy = xy[path[index + 1], 0] - xy[path[index], 0], xy[path[index + 1], 1] - xy[path[index], 1]
    return (_EAST if dx > 0 else _WEST) if dx else (_SOUTH if dy > 0 else _NORTH), abs(dx + dy)


@inline
def _place(xy: np.ndarray, path: np.ndarray, index: int, along: float) -> tuple[float, float]:
    heading = _run(xy, path, index)[0] if along else 0
    return xy[path[index], 0] + along * _STEP_X[heading], xy[path[index], 1] + along * _STEP_Y[heading]


@kernel
def _draw(xy: np.ndarray, path: np.ndarray, points: np.ndarray, smooth: bool) -> int:
    """Write an arc's points and return their number."""
    index, along, written = 0, 0.0, 0
    while True:
        points[written, 0], points[written, 1] = _place(xy, path, index, along)
        written += 1
        if index == len(path) - 1:
            return written
        index, along = _furthest_in_sight(xy, path, index, along) if smooth else (index + 1, 0.0)


@inline
def _turn(first: tuple[float, float], second: tuple[float, float]) -> float:
    """Positive if `second` points to the right of `first`."""
    return first[0] * second[1] - first[1] * second[0]


@kernel
def _furthest_in_sight(xy: np.ndarray, path: np.ndarray, index: int, along: float) -> tuple[int, float]:
    """The last corner or edge middle that a straight line reaches without passing a pixel centre wrongly."""
    origin_x, origin_y = _place(xy, path, index, along)
    best, seen, gates = (index + 1, 0.0), 0, 0
    left = right = (0.0, 0.0)
    for run in range(index, len(path) - 1):
        heading, length = _run(xy, path, run)
        if seen & (1 << (heading ^ 2)):
            break
        seen |= 1 << heading
        step_x, step_y = _STEP_X[heading], _STEP_Y[heading]
        start_x, start_y = xy[path[run], 0] - origin_x, xy[path[run], 1] - origin_y
        for edge in range(int(along + 0.5) if run == index else 0, length):
            x, y = start_x + (edge + 0.5) * step_x, start_y + (edge + 0.5) * step_y
            if not gates or (_turn(left, (x, y)) >= 0 and _turn((x, y), right) >= 0):
                best = (run, edge + 0.5)
            gate_left = (x + _REACH * step_y, y - _REACH * step_x)
            gate_right = (x - _REACH * step_y, y + _REACH * step_x)
            left = gate_left if not gates or _turn(left, gate_left) > 0 else left
            right = gate_right if not gates or _turn(gate_right, right) > 0 else right
            gates += 1
            if _turn(left, right) < 0:
                return best
        end = (start_x + length * step_x, start_y + length * step_y)
        is_last = run == len(path) - 2
        if is_last or min(length, _run(xy, path, run + 1)[1]) >= _CORNER_RUN:
            if not gates or (_turn(left, end) >= 0 and _turn(end, right) >= 0):
                best = (run + 1, 0.0)
            break
    return best


@kernel
def _join_rings(
    corners: _Corners, arcs: _Arcs, is_ready: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Closed rings: their points, where each starts, its id, and its area (negative for a hole)."""
    ends = len(arcs.exits)
    end_at = corners.following  # no longer needed, and as large as this table
    for end in range(ends):
        end_at[arcs.exits[end] >> 2, arcs.exits[end] & 3] = end
    points, starts = np.empty((2 * len(arcs.points), 2), np.float32), np.zeros(ends + 1, np.int64)
    owners, areas = np.empty(ends, np.int32), np.empty(ends, np.float64)
    used, rings = np.zeros(ends, np.bool_), 0
    for first in range(ends):
        owner = corners.right_of[arcs.exits[first] >> 2, arcs.exits[first] & 3]
        if used[first] or not is_ready[owner]:
            continue
        end, written = first, starts[rings]
        while not used[end]:
            used[end] = True
            written = _copy_arc(arcs, end, points, written) - 1
            end = _next_end(corners.right_of, end_at, arcs.exits[end ^ 1], owner)
        starts[rings + 1], owners[rings] = written + 1, owner
        areas[rings] = _area(points[starts[rings] : written + 1])
        rings += 1
    return points[: starts[rings]], starts[: rings + 1], owners[:rings], areas[:rings]


@inline
def _next_end(right_of: np.ndarray, end_at: np.ndarray, back: int, owner: int) -> int:
    """Turn as far left as possible. Where a patch touches itself at a corner, that parts shell from hole."""
    corner = back >> 2
    for turn in range(1, 4):
        heading = (back + turn) & 3
        if right_of[corner, heading] == owner and right_of[corner, (heading + 3) & 3] != owner:
            break
    return end_at[corner, heading]


@inline
def _copy_arc(arcs: _Arcs, end: int, points: np.ndarray, written: int) -> int:
    start, stop = arcs.starts[end >> 1], arcs.starts[(end >> 1) + 1]
    for offset in range(stop - start):
        source = stop - 1 - offset if end & 1 else start + offset
        points[written + offset, 0], points[written + offset, 1] = (
            arcs.points[source, 0],
            arcs.points[source, 1],
        )
    return written + stop - start


@inline
def _area(ring: np.ndarray) -> float:
    twice = 0.0
    for at in range(len(ring) - 1):
        twice += np.float64(ring[at, 0]) * ring[at + 1, 1] - np.float64(ring[at + 1, 0]) * ring[at, 1]
    return float(twice / 2)
