"""Region merging by local mutual best fitting, at the cost of Baatz and Schäpe (2000).

A region of n pixels, perimeter l and box perimeter b has the heterogeneity

    H = colour · Σ_bands n·σ  +  compact · l·√n  +  smooth · n·l/b

and merging two regions costs H(both) − H(first) − H(second). Each pass, every region picks its cheapest
neighbour, and those that pick each other merge. The graph is a flat list of edges, contracted each pass.

All passes over a graph are one call of a kernel, so that threads seldom need the GIL.

The kernels avoid branches in their hot loops, since whether an edge is wanted cannot be predicted: they
always write an item, and move on to the next slot only if it is wanted. Unsigned indices spare numba its
check for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline, vectorised
from layermill.gis.tiles import Window

#: A region's pixels, perimeter and box. As in a dendrogram, `height` is the dearest merge that made it.
REGION = np.dtype(
    [(name, np.int32) for name in ("count", "perimeter", "top", "left", "bottom", "right")]
    + [("heterogeneity", np.float32), ("height", np.float32)]
)
#: Two regions that touch along `shared` pixel edges, and the cost of merging them.
EDGE = np.dtype([("first", np.uint32), ("second", np.uint32), ("shared", np.int32), ("cost", np.float32)])

_MEAN = 0
_SQUARES = 1
_NO_CHOICE = np.iinfo(np.int64).max
# 2⁶⁴ and 2³² over the golden ratio, the multipliers of Fibonacci hashing.
_HASH_64 = np.uint64(0x9E3779B97F4A7C15)
_HASH_32 = 0x9E3779B1
# A cost for each pixel, too small to matter except between merges that cost nothing.
_TIE_BREAK = np.float32(1e-20)


class Weights(NamedTuple):
    """The weights of the three terms of the heterogeneity."""

    colour: np.float32
    compact: np.float32
    smooth: np.float32

    @classmethod
    def of(cls, shape: float, compactness: float) -> "Weights":
        """Work them out from the two weights that users give."""
        return cls(
            np.float32(1 - shape), np.float32(shape * compactness), np.float32(shape * (1 - compactness))
        )


class Graph(NamedTuple):
    """A region adjacency graph.

    Attributes
    ----------
    regions : ndarray of REGION
    moments : ndarray of shape (regions, 2, bands)
        Each region's mean, and its sum of squared deviations from that.
    edges : ndarray of EDGE
    """

    regions: np.ndarray
    moments: np.ndarray
    edges: np.ndarray

    @classmethod
    def blank(cls, regions: int, bands: int, edges: int) -> "Graph":
        """Make room for so many regions and edges."""
        return cls(
            np.empty(regions, REGION), np.empty((regions, 2, bands), np.float32), np.empty(edges, EDGE)
        )


class Ledger(NamedTuple):
    """What merging notes about each region. Threads that merge separate regions can share one.

    Attributes
    ----------
    into : ndarray
        The region that absorbed it, or itself.
    held : ndarray of bool
        Whether it must not merge, since some of its neighbours are out of sight.
    best_rank, changed : ndarray
        Scratch space for one pass.
    history : ndarray of shape (merges, 2)
        Each merge's height, and how it changed the sum of all regions' standard deviations. With no rows,
        none is recorded.
    """

    into: np.ndarray
    held: np.ndarray
    best_rank: np.ndarray
    changed: np.ndarray
    history: np.ndarray

    @classmethod
    def blank(cls, count: int, keeps_history: bool = False) -> "Ledger":
        """Make room for `count` regions. `open_ledger` fills it in."""
        history = np.empty((count if keeps_history else 0, 2), np.float32)
        held, changed = np.empty((2, count), bool)
        return cls(np.empty(count, np.uint32), held, np.empty(count, np.int64), changed, history)


class Scratch(NamedTuple):
    """The working space of `merge_edges`. The parts that it never reaches cost no memory."""

    chosen: np.ndarray
    stale: np.ndarray
    hash_table: np.ndarray

    @classmethod
    def for_edges(cls, count: int) -> "Scratch":
        """Make room for `count` edges."""
        return cls(
            np.empty(count + 1, np.uint32), np.empty(count + 1, EDGE), np.empty(4 * count + 16, np.int32)
        )


def merge(
    graph: Graph, weights: Weights, max_cost: float, interior: Window, min_merges: int, keeps_history: bool
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """Merge regions, pass after pass.

    Parameters
    ----------
    graph : Graph
        The regions. Its arrays are overwritten.
    weights : Weights
        The terms of the cost.
    max_cost : float
        Only merges that cost less are made. It is the square of the scale parameter.
    interior : Window
        Only regions that lie wholly inside this merge.
    min_merges : int
        Merging stops after a pass that makes fewer merges.
    keeps_history : bool
        Whether to record the merges.

    Returns
    -------
    graph : Graph
        The regions that are left.
    new_index : ndarray
        The region in that graph that holds each of the first regions.
    history : ndarray
        As in `Ledger`.
    """
    ledger = Ledger.blank(len(graph.regions), keeps_history)
    scratch = Scratch.for_edges(len(graph.edges))
    new_index = np.empty(len(graph.regions), np.int32)
    count, edge_count = _merge_and_number(
        graph, ledger, scratch, weights, max_cost, interior, min_merges, new_index
    )
    left = Graph.blank(count, graph.moments.shape[2], edge_count)
    _copy_survivors(graph, new_index, left)
    return left, new_index, ledger.history[: len(new_index) - count]


@in_place
def _merge_and_number(
    graph: Graph,
    ledger: Ledger,
    scratch: Scratch,
    weights: Weights,
    max_cost: float,
    interior: Window,
    min_merges: int,
    new_index: np.ndarray,
) -> tuple[int, int]:
    open_ledger(ledger, graph.regions, interior)
    edge_count = merge_edges(graph, ledger, scratch, weights, max_cost, min_merges)
    return number_survivors(ledger.into, new_index), edge_count


@in_place
def open_ledger(ledger: Ledger, regions: np.ndarray, interior: Window) -> None:
    """Start the ledger of some regions. Those that do not lie wholly inside `interior` are held."""
    for region in range(len(regions)):
        ledger.into[region] = region
        ledger.held[region] = not _lies_inside(regions[region], interior)
        ledger.changed[region] = False


@in_place
def merge_edges(
    graph: Graph, ledger: Ledger, scratch: Scratch, weights: Weights, max_cost: float, min_merges: int
) -> int:
    """Do as `merge` in place, touching only the regions at the ends of the edges. Count the edges left."""
    regions, moments, all_edges = graph
    chosen, stale, hash_table = scratch
    count = len(all_edges)
    total = 0
    while True:
        edges = all_edges[:count]
        pairs = _mutual_choices(edges, max_cost, ledger.best_rank, chosen)
        made = _merge_chosen(Graph(regions, moments, edges), chosen[:pairs], weights, ledger, total)
        if not made:
            return count
        total += made
        kept = set_aside(edges, ledger.changed, stale)
        count = kept + _contract(stale[: count - kept], ledger, hash_table, edges[kept:])
        _update_costs(regions, moments, edges[kept:count], weights)
        if made < min_merges:
            return count


def pixel_graph(values: np.ndarray, valid: np.ndarray, top: int, left: int, weights: Weights) -> Graph:
    """Make the graph in which each valid pixel is a region, in reading order.

    Parameters
    ----------
    values : ndarray of shape (bands, rows, columns)
    valid : ndarray of shape (rows, columns)
    top, left : int
        Where the arrays start in the image.
    weights : Weights
        The terms of the cost.

    Returns
    -------
    Graph
    """
    room = Graph.blank(valid.size, len(values), 2 * valid.size)
    count, edge_count = _add_pixels(
        values, valid, top, left, weights, np.empty(valid.shape[1], np.uint32), room
    )
    return Graph(room.regions[:count], room.moments[:count], room.edges[:edge_count])


@in_place
def _add_pixels(
    values: np.ndarray,
    valid: np.ndarray,
    top: int,
    left: int,
    weights: Weights,
    last_in_column: np.ndarray,
    graph: Graph,
) -> tuple[int, int]:
    """Fill a blank graph, and count its regions and edges."""
    bands, height, width = values.shape
    regions, moments, edges = graph
    heterogeneity = _shape_term(np.float32(1), 4, 4, weights)
    count = 0
    edge_count = 0
    for row in range(height):
        for column in range(width):
            if not valid[row, column]:
                continue
            _set_pixel(regions[count], top + row, left + column, heterogeneity)
            if column and valid[row, column - 1]:
                _set_edge(edges[edge_count], np.uint32(count - 1), np.uint32(count), np.int32(1))
                edge_count += 1
            if row and valid[row - 1, column]:
                _set_edge(edges[edge_count], last_in_column[column], np.uint32(count), np.int32(1))
                edge_count += 1
            last_in_column[column] = count
            count += 1
        for band in range(bands):  # band by band, because the bands of one pixel lie far apart in memory
            for column in range(width):
                if valid[row, column]:
                    moments[last_in_column[column], _MEAN, band] = values[band, row, column]
                    moments[last_in_column[column], _SQUARES, band] = 0
    set_pixel_costs(moments, edges[:edge_count], weights)
    return count, edge_count


@in_place
def set_pixel_costs(moments: np.ndarray, edges: np.ndarray, weights: Weights) -> None:
    """Set the costs of edges between single pixels. For two pixels, n·σ is just their difference."""
    single = _shape_term(np.float32(1), 4, 4, weights)
    shape = _shape_term(np.float32(2), 6, 6, weights) - single - single
    for index in range(len(edges)):
        edge = edges[index]
        colour = _summed_gaps(moments, edge.first, edge.second)
        edge.cost = weights.colour * colour + shape + _TIE_BREAK * np.float32(2)


@vectorised
def _summed_gaps(moments: np.ndarray, first: int, second: int) -> Any:
    total = np.float32(0)
    for band in range(moments.shape[2]):
        total += abs(moments[first, _MEAN, band] - moments[second, _MEAN, band])
    return total


@inline
def _set_pixel(region: Any, row: int, column: int, heterogeneity: np.float32) -> None:
    region.count = 1
    region.perimeter = 4
    region.heterogeneity = heterogeneity
    region.height = 0
    region.top = row
    region.bottom = row + 1
    region.left = column
    region.right = column + 1


@inline
def _set_edge(edge: Any, first: Any, second: Any, shared: Any) -> None:
    edge.first = first
    edge.second = second
    edge.shared = shared


@vectorised
def _colour_term(moments: np.ndarray, first: int, second: int, count: Any, gap_weight: Any) -> Any:
    """Return Σ_bands n·σ of two regions together. `gap_weight` is n₁·n₂/n, as in Chan's pooled variance."""
    total = np.float32(0)
    for band in range(moments.shape[2]):
        gap = moments[first, _MEAN, band] - moments[second, _MEAN, band]
        squares = moments[first, _SQUARES, band] + moments[second, _SQUARES, band]
        total += np.sqrt(squares + gap * gap * gap_weight)
    return total * np.sqrt(count)


@inline
def _shape_term(count: Any, perimeter: int, box_perimeter: int, weights: Weights) -> Any:
    compact = weights.compact * np.sqrt(count)
    smooth = weights.smooth * count / np.float32(box_perimeter)
    return np.float32(perimeter) * (compact + smooth)


@in_place
def _update_costs(regions: np.ndarray, moments: np.ndarray, edges: np.ndarray, weights: Weights) -> None:
    for index in range(len(edges)):
        edge = edges[index]
        one = regions[edge.first]
        other = regions[edge.second]
        count = np.float32(one.count + other.count)
        gap_weight = np.float32(one.count) * np.float32(other.count) / count
        colour = _colour_term(moments, edge.first, edge.second, count, gap_weight)
        height = max(one.bottom, other.bottom) - min(one.top, other.top)
        width = max(one.right, other.right) - min(one.left, other.left)
        perimeter = one.perimeter + other.perimeter - 2 * edge.shared
        together = weights.colour * colour + _shape_term(count, perimeter, 2 * (height + width), weights)
        # Among merges that cost nothing the smallest goes first, so flat areas halve evenly, in few passes.
        edge.cost = together - (one.heterogeneity + other.heterogeneity) + _TIE_BREAK * count


@inline
def _rank(cost: Any, index: np.int64) -> Any:
    """Return an integer that orders edges by cost, and equal costs by a hash of their place in the list."""
    bits = np.int64(np.float32(cost).view(np.int32))
    # A float's bits sort as it does, once those of a negative one are flipped.
    sortable = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return (sortable << 32) | ((index * _HASH_32) & 0xFFFFFFFF)


@in_place
def _mutual_choices(edges: np.ndarray, max_cost: float, best_rank: np.ndarray, chosen: np.ndarray) -> int:
    """List in `chosen` the edges under `max_cost` that are the cheapest of both their regions; count them."""
    cheap = 0
    for index in range(len(edges)):  # late passes find few such edges among millions
        chosen[np.uint64(cheap)] = index
        cheap += edges[index].cost < max_cost
    for index in chosen[:cheap]:
        best_rank[edges[index].first] = best_rank[edges[index].second] = _NO_CHOICE
    for index in chosen[:cheap]:
        edge = edges[index]
        rank = _rank(edge.cost, np.int64(index))
        best_rank[edge.first] = min(best_rank[edge.first], rank)
        best_rank[edge.second] = min(best_rank[edge.second], rank)
    mutual = 0
    for index in chosen[:cheap]:
        edge = edges[index]
        rank = _rank(edge.cost, np.int64(index))
        chosen[np.uint64(mutual)] = index
        mutual += (best_rank[edge.first] == rank) & (best_rank[edge.second] == rank)
    return mutual


@inline
def _lies_inside(region: Any, window: Window) -> bool:
    inside_rows = (region.top >= window.top) & (region.bottom <= window.bottom)
    inside_columns = (region.left >= window.left) & (region.right <= window.right)
    return inside_rows & inside_columns


@inline
def _summed_deviation(region: Any, weights: Weights) -> Any:
    """Return Σ_bands σ, from what remains of the heterogeneity without its shape term."""
    count = np.float32(region.count)
    box_perimeter = 2 * (region.bottom - region.top + region.right - region.left)
    colour_term = region.heterogeneity - _shape_term(count, region.perimeter, box_perimeter, weights)
    return colour_term / (weights.colour * count)


@inline
def _absorb(regions: np.ndarray, moments: np.ndarray, edge: Any) -> None:
    """Make an edge's first region the union of both."""
    one = regions[edge.first]
    other = regions[edge.second]
    count = np.float32(one.count + other.count)
    one.heterogeneity = (one.heterogeneity + other.heterogeneity) + (edge.cost - _TIE_BREAK * count)
    share = np.float32(other.count) / count
    gap_weight = share * np.float32(one.count)
    for band in range(moments.shape[2]):
        gap = moments[edge.second, _MEAN, band] - moments[edge.first, _MEAN, band]
        moments[edge.first, _MEAN, band] += gap * share
        moments[edge.first, _SQUARES, band] += moments[edge.second, _SQUARES, band] + gap * gap * gap_weight
    one.count += other.count
    one.perimeter += other.perimeter - 2 * edge.shared
    one.top = min(one.top, other.top)
    one.left = min(one.left, other.left)
    one.bottom = max(one.bottom, other.bottom)
    one.right = max(one.right, other.right)
    one.height = max(one.height, other.height, edge.cost)


@in_place
def _merge_chosen(graph: Graph, chosen: np.ndarray, weights: Weights, ledger: Ledger, earlier: int) -> int:
    """Merge along the chosen edges whose ends are not held, after so many `earlier` merges. Count them."""
    regions, moments, edges = graph
    into, held, _, changed, history = ledger
    made = 0
    for index in chosen:
        edge = edges[index]
        if held[edge.first] | held[edge.second]:
            continue
        one = regions[edge.first]
        before = np.float32(0)
        if len(history):
            before = _summed_deviation(one, weights) + _summed_deviation(regions[edge.second], weights)
        _absorb(regions, moments, edge)
        if len(history):
            history[earlier + made, 0] = one.height
            history[earlier + made, 1] = _summed_deviation(one, weights) - before
        into[edge.second] = edge.first
        changed[edge.first] = changed[edge.second] = True
        made += 1
    return made


@in_place
def set_aside(edges: np.ndarray, changed: np.ndarray, stale: np.ndarray) -> int:
    """Move the edges of changed regions to `stale`, close up the others, and count those others."""
    kept = moved = np.uint64(0)
    for index in range(len(edges)):
        is_stale = np.uint64(changed[edges[index].first] | changed[edges[index].second])
        stale[moved] = edges[index]
        edges[kept] = edges[index]
        moved += is_stale
        kept += np.uint64(1) - is_stale
    return np.int64(kept)  # type: ignore[return-value]


@in_place
def _contract(stale: np.ndarray, ledger: Ledger, hash_table: np.ndarray, renewed: np.ndarray) -> int:
    """Write the stale edges to `renewed` as edges between the merged regions, and count them.

    Edges that now join the same two regions become one. A hash table with linear probing finds them.
    """
    into, _, _, changed, _ = ledger
    bits = 4
    while 1 << bits < 4 * len(stale) and 2 << bits <= len(hash_table):
        bits += 1
    for empty in range(1 << bits):
        hash_table[empty] = -1
    count = 0
    for index in range(len(stale)):
        changed[stale[index].first] = changed[stale[index].second] = False
        one = into[stale[index].first]
        other = into[stale[index].second]
        first = min(one, other)
        second = max(one, other)
        if first == second:
            continue
        key = np.uint64(first) << np.uint64(32) | np.uint64(second)
        slot = (key * _HASH_64) >> np.uint64(64 - bits)
        while hash_table[slot] >= 0:
            earlier = renewed[np.uint32(hash_table[slot])]
            if (earlier.first == first) & (earlier.second == second):
                earlier.shared += stale[index].shared
                break
            slot = (slot + np.uint64(1)) & np.uint64((1 << bits) - 1)
        else:
            hash_table[slot] = count
            _set_edge(renewed[np.uint64(count)], first, second, stale[index].shared)
            count += 1
    return count


@in_place
def number_survivors(into: np.ndarray, new_index: np.ndarray) -> int:
    """Number the regions that are left from 0, and count them. `new_index` gets each region's survivor.

    A region always merges into a lower one, so one sweep is enough.
    """
    count = 0
    for region in range(len(into)):
        new_index[region] = count
        new_index[region] = new_index[into[region]]
        count += into[region] == region
    return count


@in_place
def _copy_survivors(graph: Graph, new_index: np.ndarray, left: Graph) -> None:
    """Fill the blank graph `left`. A survivor is the first region with its number."""
    regions, moments, edges = left
    survivor = 0
    for region in range(len(new_index)):
        if new_index[region] == survivor:
            regions[survivor] = graph.regions[region]
            for band in range(moments.shape[2]):
                moments[survivor, _MEAN, band] = graph.moments[region, _MEAN, band]
                moments[survivor, _SQUARES, band] = graph.moments[region, _SQUARES, band]
            survivor += 1
    for index in range(len(edges)):
        edges[index] = graph.edges[index]
        edges[index].first = new_index[edges[index].first]
        edges[index].second = new_index[edges[index].second]
