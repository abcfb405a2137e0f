"""The one tracer: a plane of ids in, valid polygons without gaps or overlaps out.

Borders are cut into arcs at the points where three ids meet, and each arc is smoothed once for both
of its sides. A smoothed arc passes between the same pixel centres as the staircase did. So arcs cannot
cross, and the polygons rasterize back to exactly the plane that they came from.

A corner is a grid point where a border turns or forks, and a node is a corner where arcs end. An exit is a
corner with a heading, packed as ``4 * corner + heading``.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.ops.outlines import Outlines
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Shape, Window

Made = TypeVar("Made")

# Headings are east, south, west and north, so adding one turns right.
_EAST, _SOUTH, _WEST, _NORTH = range(4)
_STEP_X, _STEP_Y = (1, 0, -1, 0), (0, 1, 0, -1)

# Runs at least this long on both sides make a real corner, which smoothing keeps.
_CORNER_RUN = 3
# How far an arc may stray towards a pixel centre, which is half a pixel away.
_REACH = 15 / 32
_BATCH_CORNERS = 500_000
# One thread writes the polygons, so more than these would only hold more batches.
_BUILDING_THREADS = 4


class _Corners(NamedTuple):
    """The grid points where a border turns or forks, with their links."""

    xy: np.ndarray
    right_of: np.ndarray  # [corner, heading]: the id on the right when leaving that way
    following: np.ndarray  # [corner, heading]: the next corner that way, or -1


class _Batch(NamedTuple):
    """The `xy` and `right_of` of some `_Corners`, and the ids whose borders they complete."""

    xy: np.ndarray
    right_of: np.ndarray
    is_ready: np.ndarray


class _Arcs(NamedTuple):
    """Arc `a` has the points from `starts[a]` up to `starts[a + 1]`. Its ends are `2a` and `2a + 1`."""

    points: np.ndarray
    starts: np.ndarray
    exits: np.ndarray  # [end]: the exit by which the arc leaves the node at that end


class _Rings(NamedTuple):
    """Closed rings. Ring `r` has the points from `starts[r]` up to `starts[r + 1]`."""

    points: np.ndarray
    starts: np.ndarray
    ids: np.ndarray  # [ring]: the id that it borders
    areas: np.ndarray  # [ring]: negative for a hole


def polygonize(ids: Plane, *, smooth: bool = True, runner: Runner | None = None) -> np.ndarray:
    """Turn each id of a plane into a polygon.

    Parameters
    ----------
    ids : Plane
        Ids from 1, each one 4-connected patch, as `label_components` gives. 0 is background.
    smooth : bool
        Straighten the pixels' staircases. Real corners are kept.
    runner : Runner, optional
        Where tiles are searched for corners.

    Returns
    -------
    ndarray of Polygon
        In pixel coordinates, at index ``id - 1``. An id that is absent has None.
    """
    batches = polygonize_batches(ids, smooth=smooth, runner=runner)
    numbers, found = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    polygons = np.full(numbers.max(initial=0), None, object)
    polygons[numbers - 1] = found
    return polygons


def polygonize_batches(
    ids: Plane, *, smooth: bool = True, runner: Runner | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Polygonize from the top down, holding only a few batches and the borders that run on below them.

    Parameters
    ----------
    ids, smooth, runner
        As for `polygonize`.

    Yields
    ------
    ids, polygons : ndarray
        The ids that are complete, and their polygons. There is always a batch, if only an empty one.
    """
    return trace_batches(
        ids, lambda numbers, outlines: (numbers, outlines.shapes()), smooth, runner or Runner()
    )


def trace_batches(
    ids: Plane, make: Callable[[np.ndarray, Outlines], Made], smooth: bool, runner: Runner
) -> Iterator[Made]:
    """Do as `polygonize_batches`, but yield what `make` makes of each batch's rising ids and their outlines.

    It is called on the runner's threads.
    """

    def build(batch: _Batch) -> Made:
        return make(*_outlines(batch, (ids.shape[0], ids.shape[1]), smooth))

    return runner.pipeline(build, _corner_batches(ids, runner), _BUILDING_THREADS)


def trace_array(ids: np.ndarray) -> Outlines:
    """Outline, along the pixels' edges, the ids of a small array that has each from 1 to its greatest."""
    height, width = ids.shape
    xy, right_of = _corners_in(ids, Window.whole((height + 1, width + 1)))
    is_ready = np.arange(right_of.max(initial=0) + 1) > 0
    _, outlines = _outlines(_Batch(xy, right_of, is_ready), (height, width), smooth=False)
    return outlines


def _corner_batches(ids: Plane, runner: Runner) -> Iterator[_Batch]:
    """Gather corners by rows of tiles, until there are enough for a batch."""
    height, width = ids.shape
    points = Window.whole((height + 1, width + 1))
    windows = points.split()
    waiting = []  # corners, starting with those that the last batch left over
    new_corners = 0
    already_done = np.empty(0, np.int32)  # ids of earlier batches that still touch a waiting corner
    found = runner.local.map(partial(_corners_in, ids), windows, "Tracing")
    for window, (xy, right_of) in zip(windows, found, strict=True):
        waiting.append((xy, right_of))
        new_corners += len(xy)
        is_last_row = window.bottom == points.bottom
        # Long borders are looked at again by each batch, so batches grow with them.
        left_over, _ = waiting[0]
        is_due = is_last_row or new_corners >= max(_BATCH_CORNERS, len(left_over))
        if window.right < points.right or not is_due:
            continue
        xy, right_of = (np.concatenate(parts) for parts in zip(*waiting, strict=True))
        continues_below = np.zeros(right_of.max(initial=0) + 1, bool)
        if not is_last_row:
            continues_below[ids[window.bottom - 1 : window.bottom, :].astype(np.int32)] = True
        continues_below[0] = False
        is_ready = ~continues_below
        is_ready[0] = is_ready[already_done] = False
        stays = np.flatnonzero(continues_below.take(right_of).view(np.uint32))  # any of a corner's four
        neighbours = right_of.take(stays, axis=0)
        waiting = [(xy.take(stays, axis=0), neighbours)]
        new_corners = 0
        already_done = neighbours[~continues_below[neighbours]]
        yield _Batch(xy, right_of, is_ready)


def _outlines(batch: _Batch, shape: Shape, smooth: bool) -> tuple[np.ndarray, Outlines]:
    """Build the polygons of the ready ids. Corners keep their order, so an arc is the same in each batch."""
    xy, right_of, is_ready = batch
    corners, is_node = _link(xy, right_of, is_ready, shape)
    rings = _join_rings(corners, _cut_arcs(corners, is_node, smooth), is_ready)
    del corners
    numbers = np.sort(rings.ids[rings.areas > 0])
    if (numbers[1:] == numbers[:-1]).any():
        raise ValueError("An id covers separate patches. Label the plane's components first.")
    return numbers, _in_order(rings)


def _in_order(rings: _Rings) -> Outlines:
    """Order rings by id, each shell before its holes."""
    order = np.lexsort((rings.areas < 0, rings.ids))
    lengths = np.diff(rings.starts)[order]
    ring_offsets = np.concatenate([[0], np.cumsum(lengths)])
    moved_by = np.repeat(rings.starts[order] - ring_offsets[:-1], lengths)
    points = rings.points.take(np.arange(ring_offsets[-1]) + moved_by, axis=0)
    polygon_offsets = np.append(np.flatnonzero(rings.areas[order] > 0), len(order))
    return Outlines(points.astype(np.float64), ring_offsets, polygon_offsets)


def _corners_in(ids: Plane, points: Window) -> tuple[np.ndarray, np.ndarray]:
    """Find the corners among a window of grid points, as the `xy` and `right_of` of `_Corners`."""
    around = Window(points.top - 1, points.left - 1, points.bottom, points.right)
    inside = around.overlap(Window.whole(ids.shape))
    padded = np.zeros(around.shape, np.int32)
    padded[inside.within(around)] = ids[inside.slices]
    if not padded.any():
        return np.empty((0, 2), np.int32), np.empty((0, 4), np.int32)
    nw = padded[:-1, :-1]
    ne = padded[:-1, 1:]
    sw = padded[1:, :-1]
    se = padded[1:, 1:]
    has_vertical_border = (nw != ne) | (sw != se)
    has_horizontal_border = (nw != sw) | (ne != se)
    rows, columns = np.divmod(np.flatnonzero(has_vertical_border & has_horizontal_border), nw.shape[1])
    stride = padded.shape[1]
    se_sw_nw_ne = (stride + 1, stride, 0, 1)  # the pixel on the right when heading east, south, west, north
    right_of = padded.take((rows * stride + columns)[:, None] + se_sw_nw_ne)
    return np.column_stack([columns + points.left, rows + points.top]).astype(np.int32), right_of


@inline
def _turned(heading: int, right_turns: int) -> int:
    return (heading + right_turns) & 3


@inline
def _unpack_exit(packed: int) -> tuple[int, int]:
    """Split an exit into its corner and its heading."""
    return packed >> 2, packed & 3


@inline
def _is_border(right_of: np.ndarray, corner: int, heading: int, is_ready: np.ndarray) -> bool:
    """Whether the border of a ready id leaves the corner this way."""
    right = right_of[corner, heading]
    left = right_of[corner, _turned(heading, -1)]
    return right != left and (is_ready[right] or is_ready[left])


def _link(
    xy: np.ndarray, right_of: np.ndarray, is_ready: np.ndarray, shape: Shape
) -> tuple[_Corners, np.ndarray]:
    """Link the corners along the borders of the ready ids. Also tell whether arcs end at each."""
    corners = _Corners(xy, right_of, np.full((len(xy), 4), -1, np.int32))
    is_node = np.empty(len(xy), bool)
    last_in_row, last_in_column = (np.zeros(side + 1, np.int32) for side in shape)
    _link_in_order(corners, is_ready, last_in_row, last_in_column, is_node)
    return corners, is_node


@in_place
def _link_in_order(
    corners: _Corners,
    is_ready: np.ndarray,
    last_in_row: np.ndarray,
    last_in_column: np.ndarray,
    is_node: np.ndarray,
) -> None:
    """Corners come left to right within a row and top down within a column, so each links to the last."""
    xy, right_of, following = corners
    height = len(last_in_row) - 1
    width = len(last_in_column) - 1
    for corner in range(len(xy)):
        x, y = xy[corner, 0], xy[corner, 1]
        if _is_border(right_of, corner, _WEST, is_ready):
            following[corner, _WEST] = last_in_row[y]
            following[last_in_row[y], _EAST] = corner
        if _is_border(right_of, corner, _NORTH, is_ready):
            following[corner, _NORTH] = last_in_column[x]
            following[last_in_column[x], _SOUTH] = corner
        last_in_row[y] = last_in_column[x] = corner
        borders = 0
        for heading in range(4):
            borders += right_of[corner, heading] != right_of[corner, _turned(heading, -1)]
        is_node[corner] = borders > 2 or x == 0 or x == width or y == 0 or y == height


def _cut_arcs(corners: _Corners, is_node: np.ndarray, smooth: bool) -> _Arcs:
    """Follow every border from node to node, and draw each such stretch once."""
    count = len(is_node)
    # Untouched pages of these generous buffers cost no memory.
    arcs = _Arcs(
        np.empty((10 * count, 2), np.float32),
        np.zeros(2 * count + 1, np.int64),
        np.empty(4 * count, np.int64),
    )
    path = np.empty(count + 1, np.int32)
    made = _draw_arcs(corners, is_node, smooth, path, np.zeros(4 * count, bool), arcs)
    return _Arcs(arcs.points[: arcs.starts[made]], arcs.starts[: made + 1], arcs.exits[: 2 * made])


@in_place
def _draw_arcs(
    corners: _Corners, is_node: np.ndarray, smooth: bool, path: np.ndarray, walked: np.ndarray, arcs: _Arcs
) -> int:
    """Fill `arcs`, and count them. `path` is scratch space, and `walked` marks the exits that are done."""
    made = 0
    for loops in range(2):  # what is left after the nodes' arcs are rings that meet no other border
        for leaving in range(len(walked)):
            corner, heading = _unpack_exit(leaving)
            if walked[leaving] or corners.following[corner, heading] < 0 or not (loops or is_node[corner]):
                continue
            is_node[corner] = True
            length, arriving = _walk(corners.following, is_node, walked, leaving, path)
            written = _draw_arc(corners.xy, path[:length], arcs.points[arcs.starts[made] :], smooth)
            arcs.starts[made + 1] = arcs.starts[made] + written
            arcs.exits[2 * made] = leaving
            arcs.exits[2 * made + 1] = arriving
            made += 1
    return made


@inline
def _walk(
    following: np.ndarray, is_node: np.ndarray, walked: np.ndarray, leaving: int, path: np.ndarray
) -> tuple[int, int]:
    """Fill `path` with the corners up to the next node. Return their number, and the exit that leads back."""
    corner, heading = _unpack_exit(leaving)
    path[0] = corner
    length = 1
    while True:
        walked[4 * corner + heading] = True
        corner = path[length] = following[corner, heading]
        length += 1
        back = 4 * corner + _turned(heading, 2)
        walked[back] = True
        if is_node[corner]:
            return length, back
        heading = _turned(heading, 1) if following[corner, _turned(heading, 1)] >= 0 else _turned(heading, -1)


@inline
def _run(xy: np.ndarray, path: np.ndarray, index: int) -> tuple[int, int]:
    """The heading and length of the straight run that starts at `path[index]`."""
    dx, dy = xy[path[index + 1], 0] - xy[path[index], 0], xy[path[index + 1], 1] - xy[path[index], 1]
    if dx:
        return (_EAST if dx > 0 else _WEST), abs(dx)
    return (_SOUTH if dy > 0 else _NORTH), abs(dy)


@inline
def _point_on_run(xy: np.ndarray, path: np.ndarray, index: int, along: float) -> tuple[float, float]:
    """Give the point that lies `along` pixels into the straight run that starts at `path[index]`."""
    heading = _run(xy, path, index)[0] if along else 0
    return xy[path[index], 0] + along * _STEP_X[heading], xy[path[index], 1] + along * _STEP_Y[heading]


@in_place
def _draw_arc(xy: np.ndarray, path: np.ndarray, points: np.ndarray, smooth: bool) -> int:
    """Write an arc's points and return their number."""
    index, along, written = 0, 0.0, 0
    while True:
        points[written, 0], points[written, 1] = _point_on_run(xy, path, index, along)
        written += 1
        if index == len(path) - 1:
            return written
        index, along = _furthest_in_sight(xy, path, index, along) if smooth else (index + 1, 0.0)


@inline
def _cross_product(first: tuple[float, float], second: tuple[float, float]) -> float:
    """Positive if `second` points to the right of `first`."""
    return first[0] * second[1] - first[1] * second[0]


@in_place
def _furthest_in_sight(xy: np.ndarray, path: np.ndarray, index: int, along: float) -> tuple[int, float]:
    """Find how far one straight line can follow a border and leave each pixel centre on its own side.

    The line starts `along` pixels into run `index` of `path`. Each pixel edge is a gate between two pixel
    centres, and the wedge from `left` to `right` holds the directions that pass all gates so far. The result
    is the last edge middle or real corner in the wedge, as its run and the distance along that run.
    """
    origin_x, origin_y = _point_on_run(xy, path, index, along)
    best = (index + 1, 0.0)
    headings_seen = 0  # a bit for each
    gates = 0
    left = right = (0.0, 0.0)
    for run in range(index, len(path) - 1):
        heading, length = _run(xy, path, run)
        if headings_seen & (1 << _turned(heading, 2)):  # the border doubles back
            break
        headings_seen |= 1 << heading
        step_x, step_y = _STEP_X[heading], _STEP_Y[heading]
        start_x, start_y = xy[path[run], 0] - origin_x, xy[path[run], 1] - origin_y
        for edge in range(int(along + 0.5) if run == index else 0, length):
            x, y = start_x + (edge + 0.5) * step_x, start_y + (edge + 0.5) * step_y
            if not gates or (_cross_product(left, (x, y)) >= 0 and _cross_product((x, y), right) >= 0):
                best = (run, edge + 0.5)
            gate_left = (x + _REACH * step_y, y - _REACH * step_x)
            gate_right = (x - _REACH * step_y, y + _REACH * step_x)
            left = gate_left if not gates or _cross_product(left, gate_left) > 0 else left
            right = gate_right if not gates or _cross_product(gate_right, right) > 0 else right
            gates += 1
            if _cross_product(left, right) < 0:
                return best
        end = (start_x + length * step_x, start_y + length * step_y)
        is_last = run == len(path) - 2
        if is_last or min(length, _run(xy, path, run + 1)[1]) >= _CORNER_RUN:
            if not gates or (_cross_product(left, end) >= 0 and _cross_product(end, right) >= 0):
                best = (run + 1, 0.0)
            break
    return best


def _join_rings(corners: _Corners, arcs: _Arcs, is_ready: np.ndarray) -> _Rings:
    """Join arcs into the shells and holes of the ready ids, each with its id on the right."""
    ends = len(arcs.exits)
    points = np.empty((2 * len(arcs.points), 2), np.float32)
    starts = np.zeros(ends + 1, np.int64)
    owners = np.empty(ends, np.int32)
    areas = np.empty(ends, np.float64)
    rings = _follow_rings(
        corners, arcs, is_ready, np.zeros(ends, bool), _Rings(points, starts, owners, areas)
    )
    return _Rings(points[: starts[rings]], starts[: rings + 1], owners[:rings], areas[:rings])


@in_place
def _follow_rings(
    corners: _Corners, arcs: _Arcs, is_ready: np.ndarray, used: np.ndarray, found: _Rings
) -> int:
    """Fill `found`, and count its rings. `used` marks the arcs' ends that a ring has left by."""
    points, starts, owners, areas = found
    ends = len(arcs.exits)
    end_at = corners.following  # no longer needed, and as large as this table
    for end in range(ends):
        end_at[_unpack_exit(arcs.exits[end])] = end
    rings = 0
    for first in range(ends):
        owner = corners.right_of[_unpack_exit(arcs.exits[first])]
        if used[first] or not is_ready[owner]:
            continue
        end = first
        written = starts[rings]
        while not used[end]:
            used[end] = True
            written = _copy_arc(arcs, end, points, written) - 1
            far_end = end ^ 1
            end = _next_end(corners.right_of, end_at, arcs.exits[far_end], owner)
        starts[rings + 1] = written + 1
        owners[rings] = owner
        areas[rings] = _signed_area(points[starts[rings] : written + 1])
        rings += 1
    return rings


@inline
def _next_end(right_of: np.ndarray, end_at: np.ndarray, back: int, owner: int) -> int:
    """Choose the arc by which an id's ring leaves a node that it has reached through the exit `back`.

    It turns as far left as it can. Where a patch touches itself at a corner, that parts shell from hole.
    """
    corner, backwards = _unpack_exit(back)
    for turn in range(1, 4):
        heading = _turned(backwards, turn)
        if right_of[corner, heading] == owner and right_of[corner, _turned(heading, -1)] != owner:
            break
    return end_at[corner, heading]


@inline
def _copy_arc(arcs: _Arcs, end: int, points: np.ndarray, written: int) -> int:
    """Append an arc to `points`, starting from one of its ends. Return how many points are now written."""
    arc = end >> 1
    is_reversed = end & 1
    start, stop = arcs.starts[arc], arcs.starts[arc + 1]
    for offset in range(stop - start):
        source = stop - 1 - offset if is_reversed else start + offset
        points[written + offset, 0] = arcs.points[source, 0]
        points[written + offset, 1] = arcs.points[source, 1]
    return written + stop - start


@inline
def _signed_area(ring: np.ndarray) -> float:
    twice = 0.0
    for at in range(len(ring) - 1):
        twice += np.float64(ring[at, 0]) * ring[at + 1, 1] - np.float64(ring[at + 1, 0]) * ring[at, 1]
    return float(twice / 2)
