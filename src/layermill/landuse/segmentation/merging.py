"""Region merging by local mutual best fitting.

Each pass, every region picks its cheapest neighbour, and those that pick each other merge. The graph is a
flat list of edges, contracted each pass.

All passes over a graph are one call of a kernel, so that threads seldom need the GIL.

The kernels avoid branches in their hot loops, since whether an edge is wanted cannot be predicted: they
always write an item, and move on to the next slot only if it is wanted. Unsigned indices spare numba its
check for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.tiles import Window
from layermill.landuse.segmentation.graph import (
    EDGE,
    Graph,
    Weights,
    absorb,
    copy_survivors,
    set_edge,
    summed_deviation,
    update_costs,
)

_NO_CHOICE = np.iinfo(np.int64).max
# 2⁶⁴ and 2³² over the golden ratio, the multipliers of Fibonacci hashing.
_HASH_64 = np.uint64(0x9E3779B97F4A7C15)
_HASH_32 = 0x9E3779B1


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
    copy_survivors(graph, new_index, left)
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
        update_costs(regions, moments, edges[kept:count], weights)
        if made < min_merges:
            return count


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
            before = summed_deviation(one, weights) + summed_deviation(regions[edge.second], weights)
        absorb(regions, moments, edge)
        if len(history):
            history[earlier + made, 0] = one.height
            history[earlier + made, 1] = summed_deviation(one, weights) - before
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
            set_edge(renewed[np.uint64(count)], first, second, stale[index].shared)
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
