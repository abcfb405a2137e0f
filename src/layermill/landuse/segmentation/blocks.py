"""Blocks of an image that are merged apart, and joining their graphs along the seams."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window
from layermill.landuse.segmentation.graph import Graph, Weights, set_pixel_costs

_NO_REGION = -1
# The two sides of a seam: above or left of it, and below or right of it.
_BEFORE, _AFTER = range(2)


class Block(NamedTuple):
    """A window of the image, merged as far as it can be without its surroundings."""

    window: Window
    graph: Graph
    #: The region that now holds each unit that the block was made from: a pixel or, beyond a tile, a piece.
    region_of_unit: np.ndarray
    history: list[np.ndarray]


class Joined(NamedTuple):
    """A block that is made of others, and in which nothing has yet merged across their seams.

    Attributes
    ----------
    block : Block
    parts : list of ndarray
        The edges within each of the blocks, as views of the graph's.
    seams : ndarray
        The edges between blocks, likewise.
    """

    block: Block
    parts: list[np.ndarray]
    seams: np.ndarray


def join_blocks(window: Window, blocks: list[Block], weights: Weights, runner: Runner) -> Joined:
    """Make one graph of the blocks that cover a window.

    Parameters
    ----------
    window : Window
        What they cover.
    blocks : list of Block
        Equal squares, row by row, which the window's edge may cut short. The list is emptied, to free memory.
    weights : Weights
        The terms of the cost of merging.
    runner : Runner
        Its threads copy the blocks.

    Returns
    -------
    Joined
    """
    first_regions = [0, *accumulate(len(block.graph.regions) for block in blocks)]
    first_edges = [0, *accumulate(len(block.graph.edges) for block in blocks)]
    first_units = [0, *accumulate(len(block.region_of_unit) for block in blocks)]
    history = [merges for block in blocks for merges in block.history]
    side = max(blocks[0].window.shape)
    height, width = window.shape
    rows_at_seams = np.full((2, -(-height // side) + 1, width), _NO_REGION, np.int32)
    columns_at_seams = np.full((2, -(-width // side) + 1, height), _NO_REGION, np.int32)
    most_edges = first_edges[-1] + rows_at_seams[0].size + columns_at_seams[0].size
    whole = Graph.blank(first_regions[-1], blocks[0].graph.moments.shape[2], most_edges)
    region_of_unit = np.empty(first_units[-1], np.int32)
    unplaced = dict(enumerate(blocks))
    blocks.clear()

    def place(index: int) -> None:
        block = unplaced.pop(index)
        firsts = first_regions[index], first_edges[index], first_units[index]
        _place(block.graph, block.region_of_unit, firsts, whole, region_of_unit)
        _note_rim(block.graph.regions, firsts[0], block.window, window, side, rows_at_seams, columns_at_seams)

    list(runner.pipeline(place, range(len(unplaced))))
    edge_count = first_edges[-1]
    for at_seams in (rows_at_seams, columns_at_seams):
        edge_count += _link(at_seams.reshape(2, -1), whole.edges[edge_count:])
    seams = whole.edges[first_edges[-1] : edge_count]
    set_pixel_costs(whole.moments, seams, weights)
    parts = [whole.edges[start:stop] for start, stop in pairwise(first_edges)]
    graph = whole._replace(edges=whole.edges[:edge_count])
    return Joined(Block(window, graph, region_of_unit, history), parts, seams)


@in_place
def _place(
    part: Graph, part_units: np.ndarray, firsts: tuple[int, int, int], whole: Graph, whole_units: np.ndarray
) -> None:
    """Copy a part into the whole, given the indices there of its first region, edge and unit."""
    first_region, first_edge, first_unit = firsts
    regions = whole.regions[first_region:]
    moments = whole.moments[first_region:]
    for region in range(len(part.regions)):
        regions[region] = part.regions[region]
        for moment in range(2):
            for band in range(moments.shape[2]):
                moments[region, moment, band] = part.moments[region, moment, band]
    edges = whole.edges[first_edge:]
    for edge in range(len(part.edges)):
        edges[edge] = part.edges[edge]
        edges[edge].first += first_region
        edges[edge].second += first_region
    units = whole_units[first_unit:]
    for unit in range(len(part_units)):
        units[unit] = part_units[unit] + first_region


@in_place
def _note_rim(
    regions: np.ndarray,
    first_region: int,
    part: Window,
    whole: Window,
    side: int,
    rows_at_seams: np.ndarray,
    columns_at_seams: np.ndarray,
) -> None:
    """Enter the regions on a part's rim in tables of (side of the seam, seam, position along it).

    Those that face another block were held back, so each is a pixel.
    """
    seam_above = (part.top - whole.top) // side
    seam_to_left = (part.left - whole.left) // side
    for index in range(len(regions)):
        region = regions[index]
        if region.top == part.top:
            rows_at_seams[_AFTER, seam_above, region.left - whole.left] = first_region + index
        if region.bottom == part.bottom:
            rows_at_seams[_BEFORE, seam_above + 1, region.left - whole.left] = first_region + index
        if region.left == part.left:
            columns_at_seams[_AFTER, seam_to_left, region.top - whole.top] = first_region + index
        if region.right == part.right:
            columns_at_seams[_BEFORE, seam_to_left + 1, region.top - whole.top] = first_region + index


@in_place
def _link(at_seams: np.ndarray, edges: np.ndarray) -> int:
    """Write an edge wherever there is a region on both sides of a seam, and count those."""
    count = 0
    for position in range(at_seams.shape[1]):
        if at_seams[_BEFORE, position] != _NO_REGION and at_seams[_AFTER, position] != _NO_REGION:
            edges[count].first = at_seams[_BEFORE, position]
            edges[count].second = at_seams[_AFTER, position]
            edges[count].shared = 1
            count += 1
    return count
