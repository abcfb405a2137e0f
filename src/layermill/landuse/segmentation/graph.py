"""The graph of adjacent regions, with the cost of merging each pair after Baatz and Schäpe (2000).

A region of n pixels, perimeter l and box perimeter b has the heterogeneity

    H = colour · Σ_bands n·σ  +  compact · l·√n  +  smooth · n·l/b

and merging two regions costs H(both) − H(first) − H(second).
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline, vectorised

#: A region's pixels, perimeter and box. As in a dendrogram, `height` is the dearest merge that made it.
REGION = np.dtype(
    [(name, np.int32) for name in ("count", "perimeter", "top", "left", "bottom", "right")]
    + [("heterogeneity", np.float32), ("height", np.float32)]
)
#: Two regions that touch along `shared` pixel edges, and the cost of merging them.
EDGE = np.dtype([("first", np.uint32), ("second", np.uint32), ("shared", np.int32), ("cost", np.float32)])

_MEAN = 0
_SQUARES = 1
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
                set_edge(edges[edge_count], np.uint32(count - 1), np.uint32(count), np.int32(1))
                edge_count += 1
            if row and valid[row - 1, column]:
                set_edge(edges[edge_count], last_in_column[column], np.uint32(count), np.int32(1))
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
def set_edge(edge: Any, first: Any, second: Any, shared: Any) -> None:
    """Fill in an edge, but for its cost."""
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
def update_costs(regions: np.ndarray, moments: np.ndarray, edges: np.ndarray, weights: Weights) -> None:
    """Set the costs of edges between regions of any size."""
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
def summed_deviation(region: Any, weights: Weights) -> Any:
    """Return Σ_bands σ, from what remains of the heterogeneity without its shape term."""
    count = np.float32(region.count)
    box_perimeter = 2 * (region.bottom - region.top + region.right - region.left)
    colour_term = region.heterogeneity - _shape_term(count, region.perimeter, box_perimeter, weights)
    return colour_term / (weights.colour * count)


@inline
def absorb(regions: np.ndarray, moments: np.ndarray, edge: Any) -> None:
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
def copy_survivors(graph: Graph, new_index: np.ndarray, left: Graph) -> None:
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
