"""Region merging by local mutual best fitting, at the cost of Baatz and Schäpe (2000).

A region of n pixels, perimeter l and box perimeter b has the heterogeneity

    H = colour · Σ_bands n·σ  +  compact · l·√n  +  smooth · n·l/b

and merging two regions costs H(both) − H(first) − H(second). Each pass, every region picks its cheapest
neighbour, and those that pick each other merge. The graph is a flat list of edges, contracted each pass.
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel, vectorised
from layermill.gis.tiles import Window

REGION = np.dtype(
    [(name, np.int32) for name in ("count", "perimeter", "top", "left", "bottom", "right")]
    + [("heterogeneity", np.float32), ("height", np.float32)]  # height: the dearest merge that made it
)
EDGE = np.dtype([("first", np.uint32), ("second", np.uint32), ("shared", np.int32), ("cost", np.float32)])

_MEAN, _SQUARES = 0, 1
_NO_CHOICE = np.iinfo(np.int64).max
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Weights(NamedTuple):
    colour: np.float32
    compact: np.float32
    smooth: np.float32

    @classmethod
    def of(cls, shape: float, compactness: float) -> "Weights":
        return cls(*np.array([1 - shape, shape * compactness, shape * (1 - compactness)], np.float32))


class Graph(NamedTuple):
    """Regions, their `moments[region, mean or summed squared deviation, band]`, and who touches whom."""

    regions: np.ndarray
    moments: np.ndarray
    edges: np.ndarray


class Merges(NamedTuple):
    """For each region: who absorbed it, at what height, and how that changed the sum of all regions' σ."""

    into: np.ndarray
    height: np.ndarray
    deviation: np.ndarray

    def made(self) -> np.ndarray:
        """The (2, n) heights and changes of the merges that took place."""
        absorbed = self.into != np.arange(len(self.into), dtype=np.uint32)
        return np.stack([self.height[absorbed], self.deviation[absorbed]])


@vectorised
def _spread(moments: np.ndarray, first: int, second: int, count: Any, pull: Any) -> Any:
    """Σ_bands n·σ of two regions together."""
    total = np.float32(0)
    for band in range(moments.shape[2]):
        gap = moments[first, _MEAN, band] - moments[second, _MEAN, band]
        total += np.sqrt(moments[first, _SQUARES, band] + moments[second, _SQUARES, band] + gap * gap * pull)
    return total * np.sqrt(count)


@inline
def _shape_term(count: Any, perimeter: int, box: int, weights: Weights) -> Any:
    return np.float32(perimeter) * (
        weights.compact * np.sqrt(count) + weights.smooth * count / np.float32(box)
    )


@inline
def _joint_heterogeneity(regions: np.ndarray, moments: np.ndarray, edge: Any, weights: Weights) -> Any:
    one, other = regions[edge.first], regions[edge.second]
    count = np.float32(one.count + other.count)
    pull = np.float32(one.count) * np.float32(other.count) / count
    height = max(one.bottom, other.bottom) - min(one.top, other.top)
    width = max(one.right, other.right) - min(one.left, other.left)
    shape = _shape_term(
        count, one.perimeter + other.perimeter - 2 * edge.shared, 2 * (height + width), weights
    )
    return weights.colour * _spread(moments, edge.first, edge.second, count, pull) + shape


@kernel
def _price(regions: np.ndarray, moments: np.ndarray, edges: np.ndarray, weights: Weights) -> None:
    for index in range(len(edges)):
        edge = edges[index]
        one, other = regions[edge.first], regions[edge.second]
        cost = _joint_heterogeneity(regions, moments, edge, weights) - (
            one.heterogeneity + other.heterogeneity
        )
        # Among merges that cost nothing the smallest goes first, so flat areas halve evenly, in few passes.
        edge.cost = cost + np.float32(1e-20) * np.float32(one.count + other.count)


@inline
def _rank(cost: Any, index: np.int64) -> Any:
    """An integer that orders edges by cost, and equal costs by a scramble of their place in the list."""
    bits = np.int64(np.float32(cost).view(np.int32))
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | ((index * 0x9E3779B1) & 0xFFFFFFFF)


@kernel
def _mutual_choices(edges: np.ndarray, limit: float, choice: np.ndarray, listed: np.ndarray) -> int:
    """List the edges under `limit` that are the cheapest of both their regions, and count them."""
    cheap = found = 0
    for index in range(len(edges)):  # late passes find few such edges among millions
        listed[np.uint64(cheap)] = index
        cheap += edges[index].cost < limit
    for index in listed[:cheap]:
        edge = edges[index]
        rank = _rank(edge.cost, np.int64(index))
        choice[edge.first] = min(choice[edge.first], rank)
        choice[edge.second] = min(choice[edge.second], rank)
    for index in listed[:cheap]:
        edge = edges[index]
        rank = _rank(edge.cost, np.int64(index))
        listed[np.uint64(found)] = index
        found += (choice[edge.first] == rank) & (choice[edge.second] == rank)
    return found


@inline
def _is_free(region: Any, free: Window) -> bool:
    inside_rows = (region.top >= free.top) & (region.bottom <= free.bottom)
    return inside_rows & (region.left >= free.left) & (region.right <= free.right)


@inline
def _mean_deviation(region: Any, weights: Weights) -> Any:
    """Σ_bands σ, which is what remains of the heterogeneity without its shape term."""
    count, box = np.float32(region.count), 2 * (region.bottom - region.top + region.right - region.left)
    return (region.heterogeneity - _shape_term(count, region.perimeter, box, weights)) / (
        weights.colour * count
    )


@inline
def _absorb(regions: np.ndarray, moments: np.ndarray, edge: Any, weights: Weights) -> None:
    """The edge's first region becomes the union of both."""
    one, other = regions[edge.first], regions[edge.second]
    one.heterogeneity = _joint_heterogeneity(regions, moments, edge, weights)
    share = np.float32(other.count) / np.float32(one.count + other.count)
    pull = share * np.float32(one.count)
    for band in range(moments.shape[2]):
        gap = moments[edge.second, _MEAN, band] - moments[edge.first, _MEAN, band]
        moments[edge.first, _MEAN, band] += gap * share
        moments[edge.first, _SQUARES, band] += moments[edge.second, _SQUARES, band] + gap * gap * pull
    one.count += other.count
    one.perimeter += other.perimeter - 2 * edge.shared
    one.top, one.left = min(one.top, other.top), min(one.left, other.left)
    one.bottom, one.right = max(one.bottom, other.bottom), max(one.right, other.right)
    one.height = max(one.height, other.height, edge.cost)


@kernel
def _merge_chosen(
    graph: Graph, chosen: np.ndarray, weights: Weights, free: Window, merges: Merges, changed: np.ndarray
) -> int:
    regions, moments, edges = graph
    done = 0
    for index in chosen:
        edge = edges[index]
        one, other = regions[edge.first], regions[edge.second]
        if _is_free(one, free) and _is_free(other, free):
            before = _mean_deviation(one, weights) + _mean_deviation(other, weights)
            _absorb(regions, moments, edge, weights)
            merges.into[edge.second], merges.height[edge.second] = edge.first, one.height
            merges.deviation[edge.second] = _mean_deviation(one, weights) - before
            changed[edge.first] = changed[edge.second] = True
            done += 1
    return done


@kernel
def _set_aside(edges: np.ndarray, changed: np.ndarray, stale: np.ndarray) -> int:
    """Move the edges of changed regions to `stale`, close up the others, and count those."""
    kept = moved = np.uint64(0)
    for index in range(len(edges)):
        is_stale = np.uint64(changed[edges[index].first] | changed[edges[index].second])
        stale[moved] = edges[index]
        edges[kept] = edges[index]
        moved += is_stale
        kept += np.uint64(1) - is_stale
    return int(kept)


@kernel
def _rejoin(stale: np.ndarray, into: np.ndarray, slots: np.ndarray, fresh: np.ndarray) -> int:
    """Write the stale edges to `fresh` between the merged regions, parallel ones as one, and count them."""
    bits = 4
    while 1 << bits < 4 * len(stale) and 2 << bits <= len(slots):
        bits += 1
    slots[: 1 << bits] = -1
    count = 0
    for index in range(len(stale)):
        one, other = into[stale[index].first], into[stale[index].second]
        first, second = min(one, other), max(one, other)
        if first == second:
            continue
        slot = ((np.uint64(first) << np.uint64(32) | np.uint64(second)) * _SCRAMBLE) >> np.uint64(64 - bits)
        while slots[slot] >= 0:
            twin = fresh[np.uint32(slots[slot])]
            if (twin.first == first) & (twin.second == second):
                twin.shared += stale[index].shared
                break
            slot = (slot + np.uint64(1)) & np.uint64((1 << bits) - 1)
        else:
            slots[slot] = count
            edge = fresh[np.uint64(count)]
            edge.first, edge.second, edge.shared = first, second, stale[index].shared
            count += 1
    return count


def merge(
    graph: Graph, weights: Weights, limit: float, free: Window, least: int = 1
) -> tuple[Graph, np.ndarray, Merges]:
    """Merge regions inside `free` while it costs under `limit`, until a pass makes under `least` merges.

    Returns the smaller graph, each old region's place in it, and the merges made. `graph` is used up.
    """
    regions, moments, edges = graph
    count = len(regions)
    merges = Merges(
        np.arange(count, dtype=np.uint32), np.empty(count, np.float32), np.empty(count, np.float32)
    )
    choice, chosen, changed = (
        np.empty(count, np.int64),
        np.empty(len(edges) + 1, np.uint32),
        np.empty(count, bool),
    )
    stale, slots = (
        np.empty(len(edges) + 1, EDGE),
        np.empty(max(16, 1 << (2 * len(edges)).bit_length()), np.int32),
    )
    _price(regions, moments, edges, weights)
    while True:
        choice[:], changed[:] = _NO_CHOICE, False
        found = _mutual_choices(edges, limit, choice, chosen)
        done = _merge_chosen(Graph(regions, moments, edges), chosen[:found], weights, free, merges, changed)
        kept = _set_aside(edges, changed, stale)
        edges = edges[: kept + _rejoin(stale[: len(edges) - kept], merges.into, slots, edges[kept:])]
        if done < least:
            break
        _price(regions, moments, edges[kept:], weights)
    places, alive = _renumber(merges.into, edges)
    return Graph(regions.take(alive), moments.take(alive, axis=0), edges.copy()), places, merges


@kernel
def _renumber(into: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's place among the survivors, and the survivors. Regions merge into lower ones."""
    places, alive, count = np.empty(len(into), np.int32), np.empty(len(into), np.int64), 0
    for region in range(len(into)):
        places[region], alive[count] = count, region
        places[region] = places[into[region]]
        count += into[region] == region
    for index in range(len(edges)):
        edges[index].first, edges[index].second = places[edges[index].first], places[edges[index].second]
    return places, alive[:count]


@kernel
def pixel_graph(values: np.ndarray, valid: np.ndarray, top: int, left: int, weights: Weights) -> Graph:
    """One region for each valid pixel of (bands, rows, columns), in reading order."""
    bands, height, width = values.shape
    regions, edges = np.empty(valid.size, REGION), np.empty(2 * valid.size, EDGE)
    moments, above = np.zeros((valid.size, 2, bands), np.float32), np.empty(width, np.uint32)
    single, count, links = _shape_term(np.float32(1), 4, 4, weights), 0, 0
    for row in range(height):
        for column in range(width):
            if not valid[row, column]:
                continue
            region = regions[count]
            region.count, region.perimeter, region.heterogeneity, region.height = 1, 4, single, 0
            region.top, region.bottom = top + row, top + row + 1
            region.left, region.right = left + column, left + column + 1
            if column and valid[row, column - 1]:
                edges[links].first, edges[links].second, edges[links].shared = count - 1, count, 1
                links += 1
            if row and valid[row - 1, column]:
                edges[links].first, edges[links].second, edges[links].shared = above[column], count, 1
                links += 1
            above[column] = count
            count += 1
        for band in range(bands):  # band by band, because the bands of one pixel lie far apart in memory
            for column in range(width):
                if valid[row, column]:
                    moments[above[column], _MEAN, band] = values[band, row, column]
    return Graph(regions[:count], moments[:count], edges[:links])
