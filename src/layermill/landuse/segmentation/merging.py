"""Region merging by local mutual best fitting, at the cost of Baatz and Schäpe (2000).

A region of n pixels, perimeter l and box perimeter b has the heterogeneity

    H = colour · Σ_bands n·σ  +  compact · l·√n  +  smooth · n·l/b

and merging two regions costs H(both) − H(first) − H(second). Each pass, every region picks its cheapest
neighbour, and those that pick each other merge. The graph is a flat list of edges, contracted each pass.

The kernels avoid branches in their hot loops, since whether an edge is wanted cannot be predicted: they
always write an item, and move on to the next slot only if it is wanted. Unsigned indices spare numba its
check for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel, vectorised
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


class Merges(NamedTuple):
    """What became of each region.

    Attributes
    ----------
    into : ndarray
        The region that absorbed it, or itself.
    height : ndarray
        The height of that merge.
    deviation_change : ndarray
        How that merge changed the sum of all regions' standard deviations.
    """

    into: np.ndarray
    height: np.ndarray
    deviation_change: np.ndarray

    @classmethod
    def none_yet(cls, count: int) -> "Merges":
        """Start the record for `count` regions."""
        return cls(
            np.arange(count, dtype=np.uint32), np.empty(count, np.float32), np.empty(count, np.float32)
        )

    def made(self) -> np.ndarray:
        """Return the (2, merges) heights and deviation changes of the merges that took place."""
        absorbed = self.into != np.arange(len(self.into), dtype=np.uint32)
        return np.stack([self.height[absorbed], self.deviation_change[absorbed]])


def merge(
    graph: Graph, weights: Weights, max_cost: float, interior: Window, min_merges: int = 1
) -> tuple[Graph, np.ndarray, Merges]:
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

    Returns
    -------
    graph : Graph
        The regions that are left.
    new_index : ndarray
        The region in that graph that holds each of the first regions.
    merges : Merges
    """
    regions, moments, edges = graph
    merges = Merges.none_yet(len(regions))
    best_rank = np.empty(len(regions), np.int64)
    changed = np.empty(len(regions), bool)
    chosen = np.empty(len(edges) + 1, np.uint32)
    stale = np.empty(len(edges) + 1, EDGE)
    hash_table = np.empty(max(16, 1 << (2 * len(edges)).bit_length()), np.int32)
    _update_costs(regions, moments, edges, weights)
    while True:
        best_rank[:] = _NO_CHOICE
        changed[:] = False
        pairs = _mutual_choices(edges, max_cost, best_rank, chosen)
        made = _merge_chosen(
            Graph(regions, moments, edges), chosen[:pairs], weights, interior, merges, changed
        )
        kept = _set_aside(edges, changed, stale)
        renewed = _contract(stale[: len(edges) - kept], merges.into, hash_table, edges[kept:])
        edges = edges[: kept + renewed]
        if made < min_merges:
            break
        _update_costs(regions, moments, edges[kept:], weights)
    new_index, survivors = _renumber(merges.into, edges)
    return Graph(regions.take(survivors), moments.take(survivors, axis=0), edges.copy()), new_index, merges


@kernel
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
        Its edges have no costs yet.
    """
    bands, height, width = values.shape
    regions = np.empty(valid.size, REGION)
    edges = np.empty(2 * valid.size, EDGE)
    moments = np.zeros((valid.size, 2, bands), np.float32)
    last_in_column = np.empty(width, np.uint32)
    heterogeneity = _shape_term(np.float32(1), 4, 4, weights)
    count = 0
    edge_count = 0
    for row in range(height):
        for column in range(width):
            if not valid[row, column]:
                continue
            _set_pixel(regions[count], top + row, left + column, heterogeneity)
            if column and valid[row, column - 1]:
                _set_edge(edges[edge_count], count - 1, count, 1)
                edge_count += 1
            if row and valid[row - 1, column]:
                _set_edge(edges[edge_count], last_in_column[column], count, 1)
                edge_count += 1
            last_in_column[column] = count
            count += 1
        for band in range(bands):  # band by band, because the bands of one pixel lie far apart in memory
            for column in range(width):
                if valid[row, column]:
                    moments[last_in_column[column], _MEAN, band] = values[band, row, column]
    return Graph(regions[:count], moments[:count], edges[:edge_count])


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


@inline
def _joint_heterogeneity(regions: np.ndarray, moments: np.ndarray, edge: Any, weights: Weights) -> Any:
    """Return the heterogeneity that an edge's two regions would have as one."""
    one = regions[edge.first]
    other = regions[edge.second]
    count = np.float32(one.count + other.count)
    gap_weight = np.float32(one.count) * np.float32(other.count) / count
    height = max(one.bottom, other.bottom) - min(one.top, other.top)
    width = max(one.right, other.right) - min(one.left, other.left)
    perimeter = one.perimeter + other.perimeter - 2 * edge.shared
    shape = _shape_term(count, perimeter, 2 * (height + width), weights)
    return weights.colour * _colour_term(moments, edge.first, edge.second, count, gap_weight) + shape


@kernel
def _update_costs(regions: np.ndarray, moments: np.ndarray, edges: np.ndarray, weights: Weights) -> None:
    for index in range(len(edges)):
        edge = edges[index]
        one = regions[edge.first]
        other = regions[edge.second]
        apart = one.heterogeneity + other.heterogeneity
        cost = _joint_heterogeneity(regions, moments, edge, weights) - apart
        # Among merges that cost nothing the smallest goes first, so flat areas halve evenly, in few passes.
        edge.cost = cost + _TIE_BREAK * np.float32(one.count + other.count)


@inline
def _rank(cost: Any, index: np.int64) -> Any:
    """Return an integer that orders edges by cost, and equal costs by a hash of their place in the list."""
    bits = np.int64(np.float32(cost).view(np.int32))
    # A float's bits sort as it does, once those of a negative one are flipped.
    sortable = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return (sortable << 32) | ((index * _HASH_32) & 0xFFFFFFFF)


@kernel
def _mutual_choices(edges: np.ndarray, max_cost: float, best_rank: np.ndarray, chosen: np.ndarray) -> int:
    """List in `chosen` the edges under `max_cost` that are the cheapest of both their regions; count them."""
    cheap = 0
    for index in range(len(edges)):  # late passes find few such edges among millions
        chosen[np.uint64(cheap)] = index
        cheap += edges[index].cost < max_cost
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
def _absorb(regions: np.ndarray, moments: np.ndarray, edge: Any, weights: Weights) -> None:
    """Make an edge's first region the union of both."""
    one = regions[edge.first]
    other = regions[edge.second]
    one.heterogeneity = _joint_heterogeneity(regions, moments, edge, weights)
    share = np.float32(other.count) / np.float32(one.count + other.count)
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


@kernel
def _merge_chosen(
    graph: Graph, chosen: np.ndarray, weights: Weights, interior: Window, merges: Merges, changed: np.ndarray
) -> int:
    """Merge along the chosen edges inside `interior`, note that in `merges` and `changed`, and count them."""
    regions, moments, edges = graph
    made = 0
    for index in chosen:
        edge = edges[index]
        one = regions[edge.first]
        other = regions[edge.second]
        if _lies_inside(one, interior) and _lies_inside(other, interior):
            before = _summed_deviation(one, weights) + _summed_deviation(other, weights)
            _absorb(regions, moments, edge, weights)
            merges.into[edge.second] = edge.first
            merges.height[edge.second] = one.height
            merges.deviation_change[edge.second] = _summed_deviation(one, weights) - before
            changed[edge.first] = changed[edge.second] = True
            made += 1
    return made


@kernel
def _set_aside(edges: np.ndarray, changed: np.ndarray, stale: np.ndarray) -> int:
    """Move the edges of changed regions to `stale`, close up the others, and count those others."""
    kept = moved = np.uint64(0)
    for index in range(len(edges)):
        is_stale = np.uint64(changed[edges[index].first] | changed[edges[index].second])
        stale[moved] = edges[index]
        edges[kept] = edges[index]
        moved += is_stale
        kept += np.uint64(1) - is_stale
    return int(kept)


@kernel
def _contract(stale: np.ndarray, into: np.ndarray, hash_table: np.ndarray, renewed: np.ndarray) -> int:
    """Write the stale edges to `renewed` as edges between the merged regions, and count them.

    Edges that now join the same two regions become one. A hash table with linear probing finds them.
    """
    bits = 4
    while 1 << bits < 4 * len(stale) and 2 << bits <= len(hash_table):
        bits += 1
    hash_table[: 1 << bits] = -1
    count = 0
    for index in range(len(stale)):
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


@kernel
def _renumber(into: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the surviving regions from 0, in `edges` too. Return every region's number, and the survivors.

    A region always merges into a lower one, so one sweep is enough.
    """
    new_index = np.empty(len(into), np.int32)
    survivors = np.empty(len(into), np.int64)
    count = 0
    for region in range(len(into)):
        survivors[count] = region
        new_index[region] = count
        new_index[region] = new_index[into[region]]
        count += into[region] == region
    for index in range(len(edges)):
        edges[index].first = new_index[edges[index].first]
        edges[index].second = new_index[edges[index].second]
    return new_index, survivors[:count]
