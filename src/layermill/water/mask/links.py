"""Links that carry a line on from its end, in its own direction, across a fold or a faded stretch."""

import heapq
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from layermill.gis.kernels import kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.sheet.ink import Evidence
from layermill.water.sheet.planes import TILE
from layermill.water.vector.medial_axis import batches, medial_axis, spacing

# The cost of crossing a pixel, by its evidence.
_COSTS = np.array([6, 4, 1.3, 1, 1], np.float32)
# The cosine of the widest angle at which a line may go on.
_AHEAD = 0.45

# Lengths in line widths.
_HEADING = 5
_BUDGET = (30, 90)
_BARE = 2.5
_BARE_FACING = 10


class _Way(NamedTuple):
    xy: np.ndarray
    pair: tuple[int, int]
    cost: float
    bare: int
    radius: float


class _Search(NamedTuple):
    """Room for a search: a square of cells about its start. `best` is infinite before and after each."""

    best: np.ndarray
    came_from: np.ndarray


class Ends(NamedTuple):
    """Where lines stop, the unit vector of their way on, their radius and their piece."""

    xy: np.ndarray
    heading: np.ndarray
    radius: np.ndarray
    piece: np.ndarray


def line_ends(polygons: np.ndarray, line_width: float, runner: Runner) -> Ends:
    def of_batch(batch: np.ndarray) -> Ends:
        axis, owner = medial_axis(polygons[batch], line_width)
        nodes, starts = axis.chains(axis.kept, np.zeros(len(owner), bool))
        back = np.minimum(np.diff(starts) - 1, round(2 * _HEADING * line_width / spacing(line_width)))
        tips = nodes[np.concatenate([starts[:-1], starts[1:] - 1])]
        behind = nodes[np.concatenate([starts[:-1] + back, starts[1:] - 1 - back])]
        way = axis.centres[tips] - axis.centres[behind]
        length = np.hypot(*way.T)
        free = (np.count_nonzero(axis.links(axis.kept)[tips] >= 0, axis=1) == 1) & (length > 0.5)
        tips, radius = tips[free], np.minimum(axis.radii[tips], axis.radii[behind])[free]
        return Ends(axis.centres[tips], way[free] / length[free, None], radius, batch[owner[tips]])

    parts = runner.local.map(of_batch, batches(polygons, line_width), "Joining lines")
    return Ends(*map(np.concatenate, zip(*parts, strict=True)))


def find_links(
    polygons: np.ndarray, ids: Plane, evidence: Plane, line_width: float, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The strips that join pieces, and the (n, 2) pieces that each joins. No two join the same groups.

    `ids` holds each polygon's position plus 1.
    """
    ends = line_ends(polygons, line_width, runner)
    # A short dash may not reach much further than it is long, or specks would join up into lines.
    budgets = np.clip(2 * shapely.length(polygons)[ends.piece], *np.multiply(_BUDGET, line_width))
    tile = (ends.xy // TILE) @ (1, evidence.shape[1])
    parts = [np.flatnonzero(tile == number) for number in np.unique(tile)]
    search = partial(_ways_on, ends, budgets, ids, evidence)
    ways = [way for part in runner.local.map(search, parts, "Joining lines") for way in part]
    aiming = {way.pair for way in ways}
    groups, chosen = DisjointSet(range(len(polygons))), []
    for way in sorted(ways, key=lambda way: way.cost):
        facing = way.pair[::-1] in aiming
        if way.bare <= (_BARE_FACING if facing else _BARE) * line_width and groups.merge(*way.pair):
            chosen.append(way)
    lines = shapely.simplify(np.array([shapely.linestrings(way.xy) for way in chosen], object), 1.0)
    radii = np.clip([way.radius for way in chosen], max(0.7 * line_width, 1.2), 1.2 * line_width)
    pairs = np.array([way.pair for way in chosen], np.intp).reshape(-1, 2)
    return shapely.buffer(lines, radii, quad_segs=2), pairs


def _ways_on(ends: Ends, budgets: np.ndarray, ids: Plane, evidence: Plane, part: np.ndarray) -> list[_Way]:
    """The cheapest way from each of some ends to another piece, where there is one."""
    starts = ends.xy[part].astype(int).clip(0, np.subtract(evidence.shape[::-1], 1))
    (left, top), (right, bottom), reach = starts.min(axis=0), starts.max(axis=0), int(budgets[part].max()) + 2
    window = Window(top, left, bottom, right).grown(reach, evidence.shape)
    pieces, seen, ways = ids[window.slices], np.ascontiguousarray(evidence[window.slices]), []
    square = (2 * reach + 1,) * 2
    search = _Search(np.full(square, np.inf), np.empty(square, np.int32))
    for at, (column, row) in zip(part, (starts - (window.left, window.top)).tolist(), strict=True):
        own = int(ends.piece[at])
        path, cost = _cheapest(seen, pieces, search, (row, column), ends.heading[at], own + 1, budgets[at])
        if len(path) > 1:
            rows, columns = np.array(path).T
            xy = np.column_stack([columns + window.left, rows + window.top]) + 0.5
            bare = np.count_nonzero((seen[rows, columns] == Evidence.BARE) & (pieces[rows, columns] == 0))
            ways.append(_Way(xy, (own, int(pieces[path[0]]) - 1), cost, int(bare), ends.radius[at]))
    return ways


@kernel
def _cheapest(
    seen: np.ndarray,
    pieces: np.ndarray,
    search: _Search,
    start: tuple[int, int],
    heading: np.ndarray,
    own: int,
    budget: float,
) -> tuple[list[tuple[int, int]], float]:
    """Dijkstra's search ahead of an end. The path's pixels run from the piece that it met to the start."""
    (height, width), side = seen.shape, len(search.best)
    best, came_from = search.best.ravel(), search.came_from.ravel()
    top, left, first = start[0] - side // 2, start[1] - side // 2, len(best) // 2
    waiting, visited = [(0.0, first)], [first]
    best[first], goal, cost = 0, first, 0.0
    while waiting and goal == first:
        cost, here = heapq.heappop(waiting)
        row, column = top + here // side, left + here % side
        if pieces[row, column] != 0 and pieces[row, column] != own:
            goal = here
        for step in range(9 if goal == first and cost <= best[here] else 0):
            down, across = row + step // 3 - 1, column + step % 3 - 1
            dy, dx = down - start[0], across - start[1]
            ahead = dx * heading[0] + dy * heading[1]
            on_course = ahead > 0 and ahead**2 >= _AHEAD**2 * (dx * dx + dy * dy)
            if not (on_course and 0 <= down < height and 0 <= across < width):
                continue
            there = (down - top) * side + across - left
            total = cost + _COSTS[seen[down, across]] * (1.0 if step % 2 else 1.414)
            if total < min(best[there], budget):
                best[there], came_from[there] = total, here
                visited.append(there)
                heapq.heappush(waiting, (total, there))
    path = [(top + goal // side, left + goal % side)]
    while goal != first:
        goal = came_from[goal]
        path.append((top + goal // side, left + goal % side))
    for cell in visited:
        best[cell] = np.inf
    return path, cost
