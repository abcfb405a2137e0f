"""Links that carry a line on from its end, in its own direction, across a fold or a faded stretch."""

import heapq
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from layermill.gis.execution import Runner
from layermill.gis.kernels import kernel
from layermill.gis.planes import Plane, values_at
from layermill.gis.tiles import Window
from layermill.water.axis import batches, medial_axis, spacing
from layermill.water.ink import Evidence

# The cost of crossing a pixel, by its evidence.
_COSTS = np.array([6, 4, 1.3, 1, 1], np.float32)
# The cosine of the widest angle at which a line may go on.
_AHEAD = 0.45
_TILE = 1024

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
    """Room for a search, one cell a pixel. `best` is infinite before and after each."""

    best: np.ndarray
    came_from: np.ndarray


class Ends(NamedTuple):
    """Where lines stop, the unit vector of their way on, their radius and their piece."""

    xy: np.ndarray
    heading: np.ndarray
    radius: np.ndarray
    piece: np.ndarray


def values_under(plane: Plane, xy: np.ndarray) -> np.ndarray:
    """The plane's values under (n, 2) points, or at the nearest edge."""
    columns, rows = xy.clip(0, np.subtract(plane.shape[::-1], 1)).astype(np.intp).T
    return values_at(plane, rows, columns)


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
    tile = (ends.xy // _TILE) @ (1, evidence.shape[1])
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
    return shapely.buffer(lines, radii, quad_segs=2), np.array([way.pair for way in chosen], np.intp).reshape(
        -1, 2
    )


def _ways_on(ends: Ends, budgets: np.ndarray, ids: Plane, evidence: Plane, part: np.ndarray) -> list[_Way]:
    """The cheapest way from each of some ends to another piece, where there is one."""
    (left, top), (right, bottom) = (
        ends.xy[part].min(axis=0).astype(int),
        ends.xy[part].max(axis=0).astype(int),
    )
    window = Window(top, left, bottom, right).grown(int(budgets[part].max()) + 2, evidence.shape)
    pieces, seen, ways = ids[window.slices], evidence[window.slices], []
    ground, search = _COSTS[seen], _Search(np.full(seen.size, np.inf), np.empty(seen.size, np.int64))
    for at in part:
        column, row = (
            (ends.xy[at] - (window.left, window.top)).astype(int).clip(0, np.subtract(window.shape[::-1], 1))
        )
        own = ends.piece[at] + 1
        path, cost = _cheapest(
            ground, pieces, search, row * window.shape[1] + column, ends.heading[at], own, budgets[at]
        )
        rows, columns = np.divmod(np.array(path), window.shape[1])
        if len(path) > 1:
            xy = np.column_stack([columns + window.left, rows + window.top]) + 0.5
            bare = int(np.sum((seen[rows, columns] == Evidence.BARE) & (pieces[rows, columns] == 0)))
            ways.append(
                _Way(xy, (int(own) - 1, int(pieces[rows[0], columns[0]]) - 1), cost, bare, ends.radius[at])
            )
    return ways


@kernel
def _cheapest(
    ground: np.ndarray,
    pieces: np.ndarray,
    search: _Search,
    start: int,
    heading: np.ndarray,
    own: int,
    budget: float,
) -> tuple[list[int], float]:
    """Dijkstra's search ahead of an end. The path runs from the piece that it met back to the start."""
    (height, width), (best, came_from) = ground.shape, search
    first_row, first_column = divmod(start, width)
    waiting, visited = [(0.0, start)], [start]
    best[start], goal, cost = 0, start, 0.0
    while waiting and goal == start:
        cost, here = heapq.heappop(waiting)
        row, column = divmod(here, width)
        if pieces[row, column] != 0 and pieces[row, column] != own:
            goal = here
        for step in range(9 if goal == start and cost <= best[here] else 0):
            down, across = row + step // 3 - 1, column + step % 3 - 1
            dy, dx = down - first_row, across - first_column
            ahead = dx * heading[0] + dy * heading[1]
            on_course = ahead > 0 and ahead**2 >= _AHEAD**2 * (dx * dx + dy * dy)
            if not (on_course and 0 <= down < height and 0 <= across < width):
                continue
            there, total = down * width + across, cost + ground[down, across] * (1.0 if step % 2 else 1.414)
            if total < min(best[there], budget):
                best[there], came_from[there] = total, here
                visited.append(there)
                heapq.heappush(waiting, (total, there))
    path = [goal]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    for pixel in visited:
        best[pixel] = np.inf
    return path, cost
