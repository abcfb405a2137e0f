"""Multiresolution segmentation of a whole image, in bounded memory and without a trace of its tiles.

Merging starts in small tiles, which fit the processor's cache. Pixels on a tile's rim are held back, and
so is every region that would rather merge with one that is. Tiles are joined into ever larger blocks,
where those regions catch up. The tiling is fixed, so the result does not depend on the number of jobs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from layermill.errors import OptionError
from layermill.gis.kernels import in_place
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import new_plane
from layermill.gis.raster.image import Image, Raster
from layermill.gis.tiles import TILE, Window, tiles
from layermill.landuse.segmentation.blocks import Block, Joined, join_blocks
from layermill.landuse.segmentation.criterion import Criterion
from layermill.landuse.segmentation.graph import Graph, pixel_graph
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.segmentation.large_graphs import LargeGraph
from layermill.landuse.segmentation.merging import merge, number_survivors

_SMALL_TILE_PX = 128
_LARGE_BLOCK_PX = 4 * TILE
# A block hands over to the next larger one when a pass merges fewer than one region in this many.
_HAND_OVER = 200


def segment_levels(
    raster: Raster, criterion: Criterion, scales: Sequence[float], runner: Runner
) -> Hierarchy:
    """Segment at the smallest scale, then go on merging those objects at each larger one.

    Parameters
    ----------
    raster : Raster
        The image.
    criterion : Criterion
        What makes regions alike.
    scales : sequence of float
        Scale parameters, in any order. Regions merge while that costs less than the scale's square.
    runner : Runner
        Where the tiles are merged.

    Returns
    -------
    Hierarchy
        One level for each distinct scale.
    """
    if not scales or not all(0 < scale < np.inf for scale in scales):
        raise OptionError("`scale` must be above 0.")
    scales = sorted(set(map(float, scales)))
    extent = Window.whole(raster.shape)
    pieces = new_plane(raster.shape, np.int32)
    blocks = _merge_large_blocks(raster, _Merger(criterion, scales[0], extent), pieces, runner)
    pixels = sum(int(block.graph.regions["count"].sum(dtype=np.int64)) for block in blocks)
    if len(blocks) > 1:
        tables = _levels_of_several(
            join_blocks(extent, blocks, criterion.weights, runner), criterion, scales, runner
        )
    else:
        tables = _levels_of_one(blocks.pop(), criterion, scales)
    return Hierarchy(pieces, list(tables), tuple(scales), pixels)


def merge_to_the_end(
    raster: Raster, criterion: Criterion, window: Window, runner: Runner
) -> tuple[int, np.ndarray]:
    """Merge a window until no two regions touch, and record every merge.

    Parameters
    ----------
    raster, criterion, runner
        As for `segment_levels`.
    window : Window
        The part of the image to merge.

    Returns
    -------
    pixels : int
        The number of valid pixels in the window.
    merges : ndarray of shape (2, merges)
        Each merge's height, and how it changed the sum of all regions' standard deviations.
    """
    merger = _Merger(criterion, np.inf, window, keeps_history=True)
    merged_tiles = runner.map(partial(merger.merge_tile, raster), window.split(), "Estimating the scale")
    whole = merger.join(window, (block for block, _ in merged_tiles))
    merges = np.vstack(whole.history).T
    return len(whole.graph.regions) + merges.shape[1], merges


@dataclass(frozen=True)
class _Merger:
    """Merges blocks at one scale. `extent` is the window that they add up to."""

    criterion: Criterion
    scale: float
    extent: Window
    keeps_history: bool = False

    def merge_block(self, block: Block) -> Block:
        """Merge what can be merged without knowing what lies outside the block."""
        merged = self._merge_graph(block.window, block.graph)
        region_of_unit = merged.region_of_unit.take(block.region_of_unit)
        return Block(block.window, merged.graph, region_of_unit, block.history + merged.history)

    def join(self, window: Window, parts: Iterable[Block]) -> Block:
        """Join the blocks that cover a window, and merge across their seams."""
        blocks = list(parts)
        if len(blocks) == 1:
            return blocks[0]
        return self.merge_block(join_blocks(window, blocks, self.criterion.weights, Runner(1)).block)

    def merge_tile(self, raster: Raster, window: Window) -> tuple[Block, np.ndarray]:
        """Merge one tile. Return its block, whose regions become the pieces, and their ids at each pixel."""
        image = raster.read(window)
        block = self.join(window, (self._merge_pixels(image, part) for part in window.split(_SMALL_TILE_PX)))
        count = len(block.graph.regions)
        ids = np.empty(window.shape, np.int32)
        _paint_ids(np.ascontiguousarray(image.valid), block.region_of_unit, ids)
        pieces = block._replace(region_of_unit=np.arange(count, dtype=np.int32))
        return pieces, ids.astype(np.min_scalar_type(count))  # less to send from a cluster's worker

    def _merge_pixels(self, image: Image, window: Window) -> Block:
        rows, columns = window.within(image.window)
        values = np.ascontiguousarray(self.criterion.mix(image.pixels[:, rows, columns]))
        valid = image.valid[rows, columns].copy()
        return self._merge_graph(
            window, pixel_graph(values, valid, window.top, window.left, self.criterion.weights)
        )

    def _merge_graph(self, window: Window, graph: Graph) -> Block:
        """Merge a window's graph. The block's units are the regions that it had."""
        min_merges = 1 if window == self.extent else max(len(graph.regions) // _HAND_OVER, 1)
        interior = self._interior(window)
        left, new_index, history = merge(
            graph, self.criterion.weights, self.scale**2, interior, min_merges, self.keeps_history
        )
        return Block(window, left, new_index, [history] if self.keeps_history else [])

    def _interior(self, window: Window) -> Window:
        """Return a window without its rim of one pixel, on the sides where other blocks adjoin it."""
        return Window(
            window.top + (window.top != self.extent.top),
            window.left + (window.left != self.extent.left),
            window.bottom - (window.bottom != self.extent.bottom),
            window.right - (window.right != self.extent.right),
        )


@in_place
def _paint_ids(valid: np.ndarray, region_of_unit: np.ndarray, ids: np.ndarray) -> None:
    """Give each pixel of a tile its region, from 1. The units are valid pixels, small tile by small tile."""
    height, width = valid.shape
    unit = 0
    for top in range(0, height, _SMALL_TILE_PX):
        for left in range(0, width, _SMALL_TILE_PX):
            for row in range(top, min(top + _SMALL_TILE_PX, height)):
                for column in range(left, min(left + _SMALL_TILE_PX, width)):
                    ids[row, column] = region_of_unit[unit] + 1 if valid[row, column] else 0
                    unit += valid[row, column]


def _merge_large_blocks(raster: Raster, merger: _Merger, pieces: Any, runner: Runner) -> list[Block]:
    """Merge tiles, and join them into large blocks. Each pixel's piece is written to `pieces`."""
    large_windows = tiles(raster.shape, _LARGE_BLOCK_PX)
    tile_windows = [tile for window in large_windows for tile in window.split()]
    merged_tiles = runner.map(partial(merger.merge_tile, raster), tile_windows, "Segmenting")

    def numbered() -> Iterator[tuple[Block, np.ndarray, int]]:
        earlier_pieces = 0
        for block, ids in merged_tiles:
            yield block, ids, earlier_pieces
            earlier_pieces += len(block.region_of_unit)

    def store(block: Block, ids: np.ndarray, earlier_pieces: int) -> Block:
        pieces[block.window.slices] = np.add(ids, earlier_pieces, dtype=np.int32) * (ids > 0)
        return block

    def join(group: tuple[Window, list[tuple[Block, np.ndarray, int]]]) -> Block:
        window, members = group
        return merger.join(window, (store(*members.pop(0)) for _ in range(len(members))))

    tile_blocks = numbered()
    groups = ((window, list(islice(tile_blocks, len(window.split())))) for window in large_windows)
    return list(runner.pipeline(join, groups))


def _levels_of_one(whole: Block, criterion: Criterion, scales: Sequence[float]) -> Iterator[np.ndarray]:
    """Yield each level's table for an image of one large block, which has reached the first scale."""
    yield _id_table(whole.region_of_unit)
    for scale in scales[1:]:
        whole = _Merger(criterion, scale, whole.window).merge_block(whole)
        yield _id_table(whole.region_of_unit)


def _levels_of_several(
    joined: Joined, criterion: Criterion, scales: Sequence[float], runner: Runner
) -> Iterator[np.ndarray]:
    """Yield each level's table for an image of several large blocks, whose seams are yet to be merged."""
    region_of_piece = joined.block.region_of_unit
    graph = LargeGraph(joined, criterion.weights, runner)

    def table(into: np.ndarray) -> np.ndarray:
        new_index = np.empty(len(into), np.int32)
        number_survivors(into, new_index)
        return _id_table(new_index.take(region_of_piece))

    return runner.pipeline(table, (graph.merge(scale**2).copy() for scale in scales))


def _id_table(region_of_piece: np.ndarray) -> np.ndarray:
    """Return each piece's object id, after a first entry for nodata."""
    return np.insert(region_of_piece + 1, 0, 0)
