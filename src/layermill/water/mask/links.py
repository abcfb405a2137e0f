"""Least-cost paths that carry a line on from its end, across a fold or a faded stretch, to other water."""

import heapq
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.kernels import inline, kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.planes import TILE
from layermill.water.vector.medial_axis import batches, medial_axis, vertex_spacing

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


class Links(NamedTuple):
    """Polygon `strips` that join components, and the (n, 2) `pairs` of components that they join."""

    strips: np.ndarray
    pairs: np.ndarray


class _Ends(NamedTuple):
    """Where lines stop, with the unit vector of their way on, their half width and their component."""

    xy: np.ndarray
    heading: np.ndarray
    radius: np.ndarray
    component: np.ndarray


class _Start(NamedTuple):
    """One end in a window's pixels, with its component's `label` and the most that its path may cost."""

    row: int
    column: int
    heading_x: float
    heading_y: float
    label: int
    budget: float


class _Path(NamedTuple):
    xy: np.ndarray
    pair: tuple[int, int]
    cost: float
    bare_px: int
    radius: float


class _Workspace(NamedTuple):
    """A flat square of cells, `side` wide, around a search's start. `cost` is infinite between searches."""

    side: int
    cost: np.ndarray
    came_from: np.ndarray


def find_links(
    polygons: np.ndarray, labels: Plane, levels: Plane, line_width: float, runner: Runner
) -> Links:
    """Join components along the cheapest paths from their ends. No link closes a loop.

    Parameters
    ----------
    polygons : array of shapely.Polygon
        The connected components of the mask, in pixels.
    labels : Plane
        Each pixel's index in `polygons` plus 1, or 0.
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
    ends = _line_ends(polygons, line_width, runner)
    # A pond has no end to go on from, unless a line leaves it.
    in_pond = _is_pond(polygons, line_width)[ends.component] & (ends.radius > _POND_WIDTH * line_width)
    ends = _Ends(*(values[~in_pond] for values in ends))
    # A short dash may not reach much further than it is long, or specks would join up into lines.
    outlines = shapely.length(polygons)[ends.component]
    budgets = np.clip(2 * outlines, _LEAST_BUDGET * line_width, _MOST_BUDGET * line_width)
    tile_numbers = (ends.xy // TILE) @ (1, levels.shape[1])
    order = np.argsort(tile_numbers, kind="stable")
    by_tile = np.split(order, np.unique(tile_numbers[order], return_index=True)[1])[1:]
    search = partial(_paths_from, ends, budgets, labels, levels)
    paths = [path for found in runner.local.map(search, by_tile, "Joining lines") for path in found]
    chosen = _spanning_forest(paths, len(polygons), line_width)
    lines = shapely.simplify(np.array([shapely.linestrings(path.xy) for path in chosen], object), 1.0)
    radii = np.clip([path.radius for path in chosen], max(0.7 * line_width, 1.2), 1.2 * line_width)
    pairs = np.array([path.pair for path in chosen], np.intp).reshape(-1, 2)
    return Links(shapely.buffer(lines, radii, quad_segs=2), pairs)


def _is_pond(polygons: np.ndarray, line_width: float) -> np.ndarray:
    areas = shapely.area(polygons)
    outlines = shapely.length(polygons)
    return (2 * areas > _POND_WIDTH * line_width * outlines) & (
        4 * np.pi * areas > _POND_COMPACTNESS * outlines**2
    )


def _spanning_forest(paths: list[_Path], components: int, line_width: float) -> list[_Path]:
    """Kruskal's algorithm, over the paths that cross little bare paper."""
    found = {path.pair for path in paths}
    parents = list(range(components))
    chosen = []
    for path in sorted(paths, key=lambda path: path.cost):
        is_mutual = path.pair[::-1] in found
        most_bare = _MOST_BARE_IF_MUTUAL if is_mutual else _MOST_BARE
        one, other = (_root(parents, component) for component in path.pair)
        if path.bare_px <= most_bare * line_width and one != other:
            parents[one] = other
            chosen.append(path)
    return chosen


def _root(parents: list[int], node: int) -> int:
    """Find a node's group in a disjoint-set forest. SciPy's takes longer to import than a small run."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def _line_ends(polygons: np.ndarray, line_width: float, runner: Runner) -> _Ends:
    task = partial(_ends_of_batch, polygons, line_width)
    parts = runner.local.map(task, batches(polygons, line_width), "Joining lines")
    return _Ends(*map(np.concatenate, zip(*parts, strict=True)))


def _ends_of_batch(polygons: np.ndarray, line_width: float, batch: np.ndarray) -> _Ends:
    axis, owner = medial_axis(polygons[batch], line_width)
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
    free = (axis.degrees[tips] == 1) & (length > 0.5)
    return _Ends(
        xy=axis.centres[tips[free]],
        heading=direction[free] / length[free, None],
        radius=np.minimum(axis.radii[tips], axis.radii[behind])[free],
        component=batch[owner[tips[free]]],
    )


def _paths_from(
    ends: _Ends, budgets: np.ndarray, label_plane: Plane, level_plane: Plane, nearby: np.ndarray
) -> list[_Path]:
    """The cheapest path to another component from each of some `nearby` ends, where there is one."""
    height, width = level_plane.shape
    pixels = ends.xy[nearby].astype(int).clip(0, (width - 1, height - 1))
    left, top = pixels.min(axis=0)
    right, bottom = pixels.max(axis=0)
    reach = int(budgets[nearby].max()) + 2
    window = Window(top, left, bottom, right).grown(reach, level_plane.shape)
    origin = (window.left, window.top)
    labels = label_plane[window.slices]
    levels = np.ascontiguousarray(level_plane[window.slices])
    side = 2 * reach + 1
    workspace = _Workspace(side, np.full(side**2, np.inf), np.empty(side**2, np.int32))
    paths = []
    for end, (column, row) in zip(nearby, (pixels - origin).tolist(), strict=True):
        component = int(ends.component[end])
        heading_x, heading_y = ends.heading[end].tolist()
        start = _Start(row, column, heading_x, heading_y, component + 1, float(budgets[end]))
        cells, cost = _dijkstra(levels, labels, start, workspace)
        if len(cells) > 1:
            rows, columns = np.array(cells).T
            xy = np.column_stack([columns, rows]) + origin + 0.5
            bare = (levels[rows, columns] == InkLevel.BARE) & (labels[rows, columns] == 0)
            reached = int(labels[cells[0]]) - 1
            paths.append(_Path(xy, (component, reached), cost, int(bare.sum()), ends.radius[end]))
    return paths


@kernel
def _dijkstra(
    levels: np.ndarray, labels: np.ndarray, start: _Start, workspace: _Workspace
) -> tuple[list[tuple[int, int]], float]:
    """Search ahead of an end. Return the path's (row, column)s from the water that it met, and its cost."""
    side, best_cost, came_from = workspace
    top = start.row - side // 2
    left = start.column - side // 2
    first = len(best_cost) // 2
    best_cost[first] = 0
    queue = [(0.0, first)]
    visited = [first]
    goal = first
    cost = 0.0
    while queue:
        cost, cell = heapq.heappop(queue)
        row = top + cell // side
        column = left + cell % side
        if labels[row, column] != 0 and labels[row, column] != start.label:
            goal = cell
            break
        if cost > best_cost[cell]:
            continue
        for next_row in range(max(row - 1, 0), min(row + 2, levels.shape[0])):
            for next_column in range(max(column - 1, 0), min(column + 2, levels.shape[1])):
                if not _is_ahead(start, next_row, next_column):
                    continue
                step_length = 1.0 if next_row == row or next_column == column else 1.414
                total = cost + _COSTS[levels[next_row, next_column]] * step_length
                next_cell = (next_row - top) * side + next_column - left
                if total < min(best_cost[next_cell], start.budget):
                    best_cost[next_cell] = total
                    came_from[next_cell] = cell
                    visited.append(next_cell)
                    heapq.heappush(queue, (total, next_cell))
    for cell in visited:
        best_cost[cell] = np.inf
    path = [(top + goal // side, left + goal % side)]
    while goal != first:
        goal = came_from[goal]
        path.append((top + goal // side, left + goal % side))
    return path, cost


@inline
def _is_ahead(start: _Start, row: int, column: int) -> bool:
    """Whether a pixel lies in the cone that opens along the line's heading."""
    dx = column - start.column
    dy = row - start.row
    ahead = dx * start.heading_x + dy * start.heading_y
    return ahead > 0 and ahead**2 >= _AHEAD**2 * (dx * dx + dy * dy)
