"""Least-cost paths that carry a line on from its end, across a fold or a faded stretch, to other water."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import shapely

from layermill.gis.kernels import in_place, inline
from layermill.gis.ops.components import spanning_forest
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.planes import TILE
from layermill.water.vector.medial_axis import medial_axis, vertex_spacing

# The cost of crossing a pixel of each `InkLevel`, set by hand.
_COSTS = np.array([6, 4, 1.3, 1, 1], np.float32)
# The cosine of the widest angle at which a line may go on: 63°.
_AHEAD = 0.45

# Lengths in line widths.
_HEADING_LENGTH = 5
_LEAST_BUDGET = 30
_MOST_BUDGET = 90
# How much bare paper a link may cross. Two ends that find each other may cross more.
_MOST_BARE = 2.5
_MOST_BARE_IF_MUTUAL = 10
# A pond's width, as twice its area over its outline, and its 4π area / outline², which is 1 for a disc.
_POND_WIDTH = 1.2
_POND_COMPACTNESS = 0.3

Columns = TypeVar("Columns", bound=tuple[np.ndarray, ...])


class Links(NamedTuple):
    """Polygon `strips` that join components, and the (n, 2) `pairs` of components that they join."""

    strips: np.ndarray
    pairs: np.ndarray


class Ends(NamedTuple):
    """Where lines stop, with the unit vector of their way on, their half width and their component.

    `budget` is the most that a path from there may cost.
    """

    xy: np.ndarray
    heading: np.ndarray
    radius: np.ndarray
    component: np.ndarray
    budget: np.ndarray


class _Start(NamedTuple):
    """One end in a window's pixels, with its component's `label` and the most that its path may cost."""

    row: int
    column: int
    heading_x: float
    heading_y: float
    label: int
    budget: float


class _Paths(NamedTuple):
    """The `lines` from some ends, and the (n, 2) `pairs` of components that they leave and reach."""

    lines: np.ndarray
    pairs: np.ndarray
    cost: np.ndarray
    bare_px: np.ndarray
    radius: np.ndarray


class _Workspace(NamedTuple):
    """A flat square of cells, `side` wide, around a search's start. `cost` is infinite between searches.

    The heap's entries are in `heap_costs` and `heap_cells`.
    """

    side: int
    cost: np.ndarray
    came_from: np.ndarray
    visited: np.ndarray
    heap_costs: np.ndarray
    heap_cells: np.ndarray

    @classmethod
    def reaching(cls, reach: int) -> "_Workspace":
        side = 2 * reach + 1
        # A cell is queued at most twice, by a diagonal step and by a straight one, and under half lie ahead.
        came_from, visited, heap_cells = np.empty((3, side**2), np.int64)
        return cls(side, np.full(side**2, np.inf), came_from, visited, np.empty(side**2), heap_cells)


def stacked(parts: Iterable[Columns]) -> Columns:
    """Join one or more named tuples of arrays, field by field."""
    first, *others = parts
    return type(first)(*map(np.concatenate, zip(first, *others, strict=True)))


def find_links(ends: Ends, labels: Plane, levels: Plane, line_width: float, runner: Runner) -> Links:
    """Join components along the cheapest paths from their ends. No link closes a loop.

    Parameters
    ----------
    ends : Ends
        From `line_ends`.
    labels : Plane
        Each pixel's component plus 1, or 0.
    levels : Plane
        Each pixel's `InkLevel`.
    line_width : float
        The sheet's line width in pixels.
    runner : Runner
        Threads and progress.

    Returns
    -------
    Links
        A minimum spanning forest of the paths.
    """
    if not len(ends.xy):
        return Links(np.empty(0, object), np.empty((0, 2), np.intp))
    tile_numbers = (ends.xy // TILE) @ (1, levels.shape[1])
    order = np.argsort(tile_numbers, kind="stable")
    by_tile = np.split(order, np.unique(tile_numbers[order], return_index=True)[1])[1:]
    paths = stacked(runner.local.map(partial(_paths_from, ends, labels, levels), by_tile, "Joining lines"))
    chosen = _chosen(paths, line_width)
    radii = paths.radius[chosen].clip(max(0.7 * line_width, 1.2), 1.2 * line_width)
    return Links(shapely.buffer(paths.lines[chosen], radii, quad_segs=2), paths.pairs[chosen])


def _is_pond(polygons: np.ndarray, line_width: float) -> np.ndarray:
    areas = shapely.area(polygons)
    outlines = shapely.length(polygons)
    return (2 * areas > _POND_WIDTH * line_width * outlines) & (
        4 * np.pi * areas > _POND_COMPACTNESS * outlines**2
    )


def _chosen(paths: _Paths, line_width: float) -> np.ndarray:
    """The indices of a minimum spanning forest of the paths that cross little bare paper."""
    count = paths.pairs.max(initial=0) + 1
    is_mutual = np.isin(paths.pairs @ (1, count), paths.pairs @ (count, 1))
    most_bare = np.where(is_mutual, _MOST_BARE_IF_MUTUAL, _MOST_BARE) * line_width
    cheapest_first = np.argsort(paths.cost, kind="stable")
    allowed = cheapest_first[(paths.bare_px <= most_bare)[cheapest_first]]
    return allowed[spanning_forest(count, paths.pairs[allowed])]


def line_ends(polygons: np.ndarray, components: np.ndarray, line_width: float) -> Ends:
    """Find where the lines stop in a batch of polygons, which outline these `components`."""
    axis, owner = medial_axis(polygons, line_width)
    nodes, starts = axis.chains(axis.kept, np.zeros(len(owner), bool))
    first = starts[:-1]
    last = starts[1:] - 1
    # Each step along the outline adds a triangle on both banks.
    steps_back = np.minimum(
        last - first, round(2 * _HEADING_LENGTH * line_width / vertex_spacing(line_width))
    )
    tips = nodes[np.concatenate([first, last])]
    behind = nodes[np.concatenate([first + steps_back, last - steps_back])]
    direction = axis.centres[tips] - axis.centres[behind]
    length = np.hypot(*direction.T)
    radius = np.minimum(axis.radii[tips], axis.radii[behind])
    # A pond has no end to go on from, unless a line leaves it.
    in_pond = _is_pond(polygons, line_width)[owner[tips]] & (radius > _POND_WIDTH * line_width)
    free = (axis.degrees[tips] == 1) & (length > 0.5) & ~in_pond
    polygon = owner[tips[free]]
    # A short dash may not reach much further than it is long, or specks would join up into lines.
    budgets = np.clip(2 * shapely.length(polygons), _LEAST_BUDGET * line_width, _MOST_BUDGET * line_width)
    return Ends(
        xy=axis.centres[tips[free]],
        heading=direction[free] / length[free, None],
        radius=radius[free],
        component=components[polygon],
        budget=budgets[polygon],
    )


def _paths_from(ends: Ends, label_plane: Plane, level_plane: Plane, nearby: np.ndarray) -> _Paths:
    """The cheapest path to another component from each of some `nearby` ends, where there is one."""
    ends = Ends(*(values[nearby] for values in ends))
    height, width = level_plane.shape
    pixels = ends.xy.astype(int).clip(0, (width - 1, height - 1))
    left, top = pixels.min(axis=0)
    right, bottom = pixels.max(axis=0)
    reach = int(ends.budget.max()) + 2
    window = Window(top, left, bottom, right).grown(reach, level_plane.shape)
    origin = (window.left, window.top)
    labels = label_plane[window.slices]
    levels = np.ascontiguousarray(level_plane[window.slices])
    workspace = _Workspace.reaching(reach)
    columns, rows = (pixels - origin).T
    fields = rows, columns, *ends.heading.T, ends.component + 1, ends.budget
    starts = map(_Start, *(values.tolist() for values in fields))
    paths, costs = zip(*(_cheapest_path(levels, labels, start, workspace) for start in starts), strict=True)

    found = np.flatnonzero([len(path) for path in paths])
    cells = np.concatenate(paths)
    path_of_cell = np.repeat(np.arange(len(found)), [len(paths[end]) for end in found])
    columns, rows = cells.T
    under = labels[rows, columns]
    is_bare = (levels[rows, columns] == InkLevel.BARE) & (under == 0)
    reached = under[np.diff(path_of_cell, prepend=-1) > 0] - 1
    lines = np.empty(len(found), object)
    shapely.linestrings(cells + origin + 0.5, indices=path_of_cell, out=lines)
    return _Paths(
        lines=shapely.simplify(lines, 1.0),
        pairs=np.column_stack([ends.component[found], reached]),
        cost=np.array(costs)[found],
        bare_px=np.bincount(path_of_cell, is_bare),
        radius=ends.radius[found],
    )


def _cheapest_path(
    levels: np.ndarray, labels: np.ndarray, start: _Start, workspace: _Workspace
) -> tuple[np.ndarray, float]:
    """The (column, row)s of a path, from the water that it meets back to its start, and its cost."""
    length, cost = _dijkstra(levels, labels, start, workspace)
    if length == 1:
        return np.empty((0, 2), np.int64), cost
    rows, columns = np.divmod(workspace.visited[:length], workspace.side)
    return np.column_stack([columns + start.column, rows + start.row]) - workspace.side // 2, cost


@in_place
def _dijkstra(
    levels: np.ndarray, labels: np.ndarray, start: _Start, workspace: _Workspace
) -> tuple[int, float]:
    """Search ahead of an end. Leave the path's cells in `visited`, and return their number and its cost."""
    side, best_cost, came_from, visited, heap_costs, heap_cells = workspace
    top = start.row - side // 2
    left = start.column - side // 2
    first = goal = visited[0] = heap_cells[0] = len(best_cost) // 2
    cost = best_cost[first] = heap_costs[0] = 0.0
    visits = queued = 1
    while queued:
        cost = heap_costs[0]
        cell = heap_cells[0]
        queued -= 1
        _drop_least(heap_costs, heap_cells, queued)
        row = top + cell // side
        column = left + cell % side
        if labels[row, column] != 0 and labels[row, column] != start.label:
            goal = cell
            break
        if cost > best_cost[cell]:
            continue
        for next_row in range(max(row - 1, 0), min(row + 2, levels.shape[0])):
            for next_column in range(max(column - 1, 0), min(column + 2, levels.shape[1])):
                step_length = 1.0 if next_row == row or next_column == column else 1.414
                total = cost + _COSTS[levels[next_row, next_column]] * step_length
                next_cell = (next_row - top) * side + next_column - left
                is_cheaper = total < start.budget and total < best_cost[next_cell]
                if is_cheaper and _is_ahead(start, next_row, next_column):
                    best_cost[next_cell] = total
                    came_from[next_cell] = cell
                    visited[visits] = next_cell
                    visits += 1
                    _rise(heap_costs, heap_cells, queued, total, next_cell)
                    queued += 1
    for visit in range(visits):
        best_cost[visited[visit]] = np.inf
    visited[0] = goal
    length = 1
    while goal != first:
        goal = visited[length] = came_from[goal]
        length += 1
    return length, cost


@inline
def _rise(costs: np.ndarray, cells: np.ndarray, gap: int, cost: float, cell: int) -> None:
    """Put an entry into a binary heap, at a `gap` or above it. `heapq` would take longer to compile."""
    while gap:
        parent = (gap - 1) >> 1
        if not _is_before(cost, cell, costs[parent], cells[parent]):
            break
        costs[gap] = costs[parent]
        cells[gap] = cells[parent]
        gap = parent
    costs[gap] = cost
    cells[gap] = cell


@inline
def _drop_least(costs: np.ndarray, cells: np.ndarray, last: int) -> None:
    """Remove a heap's first entry. The gap sinks to a leaf, where the `last` entry fills it."""
    gap = 0
    while 2 * gap + 1 < last:
        child = 2 * gap + 1
        if child + 1 < last and _is_before(costs[child + 1], cells[child + 1], costs[child], cells[child]):
            child += 1
        costs[gap] = costs[child]
        cells[gap] = cells[child]
        gap = child
    _rise(costs, cells, gap, costs[last], cells[last])


@inline
def _is_before(cost: float, cell: int, other_cost: float, other_cell: int) -> bool:
    return cost < other_cost or (cost == other_cost and cell < other_cell)


@inline
def _is_ahead(start: _Start, row: int, column: int) -> bool:
    """Whether a pixel lies in the cone that opens along the line's heading."""
    dx = column - start.column
    dy = row - start.row
    ahead = dx * start.heading_x + dy * start.heading_y
    return ahead > 0 and ahead * ahead >= _AHEAD * _AHEAD * (dx * dx + dy * dy)
