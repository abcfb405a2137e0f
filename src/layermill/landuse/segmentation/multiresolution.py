"""Multiresolution segmentation of a whole image, in bounded memory and without a trace of its tiles.

Merging starts in small tiles, which fit the processor's cache. Pixels on a tile's rim are held back, and
so is every region that would rather merge with one that is. Tiles are joined into ever larger blocks,
where those regions catch up. The tiling is fixed, so the result does not depend on the number of jobs.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from layermill.errors import OptionError
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import new_plane
from layermill.gis.raster.image import Image, Raster
from layermill.gis.tiles import TILE, Window, tiles
from layermill.landuse.segmentation.criterion import Criterion
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.segmentation.merging import EDGE, Graph, merge, pixel_graph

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
    whole = _merge_image(raster, _Merger(criterion, scales[0], extent), pieces, runner)
    finest = _id_table(whole)
    pixels = int(whole.graph.regions["count"].sum(dtype=np.int64))

    def coarser_tables() -> list[np.ndarray]:
        nonlocal whole  # replacing it frees each finer graph
        tables = []
        for scale in scales[1:]:
            whole = _Merger(criterion, scale, extent).merge_block(whole)
            tables.append(_id_table(whole))
        return tables

    tables = _PendingTables(finest, len(scales), runner.meanwhile(coarser_tables))
    return Hierarchy(pieces, tables, tuple(scales), pixels)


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
    merges = np.hstack(whole.history)
    return len(whole.graph.regions) + merges.shape[1], merges


class _Block(NamedTuple):
    """A window of the image, merged as far as it can be without its surroundings."""

    window: Window
    graph: Graph
    #: The region that now holds each unit that the block was made from: a pixel or, beyond a tile, a piece.
    region_of_unit: np.ndarray
    history: list[np.ndarray]


@dataclass(frozen=True)
class _Merger:
    """Merges blocks at one scale. `extent` is the window that they add up to."""

    criterion: Criterion
    scale: float
    extent: Window
    keeps_history: bool = False

    def merge_block(self, block: _Block) -> _Block:
        """Merge what can be merged without knowing what lies outside the block."""
        is_last = block.window == self.extent
        min_merges = 1 if is_last else max(len(block.graph.regions) // _HAND_OVER, 1)
        interior = self._interior(block.window)
        graph, new_index, merges = merge(
            block.graph, self.criterion.weights, self.scale**2, interior, min_merges
        )
        history = [*block.history, merges.made()] if self.keeps_history else []
        return _Block(block.window, graph, new_index.take(block.region_of_unit), history)

    def join(self, window: Window, parts: Iterable[_Block]) -> _Block:
        """Join the blocks that cover a window, and merge across their seams."""
        blocks = list(parts)
        if len(blocks) == 1:
            return blocks[0]
        return self.merge_block(_concatenate_blocks(window, blocks))

    def merge_tile(self, raster: Raster, window: Window) -> tuple[_Block, np.ndarray]:
        """Merge one tile. Return its block, whose regions become the pieces, and their ids at each pixel."""
        image = raster.read(window)
        small_tiles = window.split(_SMALL_TILE_PX)
        block = self.join(window, (self._merge_pixels(image, part) for part in small_tiles))
        ids = np.zeros(window.shape, np.int32)
        start = 0
        for part in small_tiles:
            valid = image.valid[part.within(window)]
            stop = start + int(valid.sum())
            ids[part.within(window)][valid] = block.region_of_unit[start:stop] + 1
            start = stop
        return block._replace(region_of_unit=_each_region(block.graph)), ids

    def _merge_pixels(self, image: Image, window: Window) -> _Block:
        rows, columns = window.within(image.window)
        values = self.criterion.mix(image.pixels[:, rows, columns])
        valid = image.valid[rows, columns].copy()
        graph = pixel_graph(values, valid, window.top, window.left, self.criterion.weights)
        return self.merge_block(_Block(window, graph, _each_region(graph), []))

    def _interior(self, window: Window) -> Window:
        """Return a window without its rim of one pixel, on the sides where other blocks adjoin it."""
        return Window(
            window.top + (window.top != self.extent.top),
            window.left + (window.left != self.extent.left),
            window.bottom - (window.bottom != self.extent.bottom),
            window.right - (window.right != self.extent.right),
        )


def _each_region(graph: Graph) -> np.ndarray:
    return np.arange(len(graph.regions), dtype=np.int32)


def _merge_image(raster: Raster, merger: _Merger, pieces: Any, runner: Runner) -> _Block:
    """Merge tiles, then large blocks, then the whole image. Each pixel's piece is written to `pieces`."""
    piece_count = 0

    def store_pieces(block: _Block, ids: np.ndarray) -> _Block:
        nonlocal piece_count
        pieces[block.window.slices] = np.add(ids, piece_count, out=ids, where=ids > 0)
        piece_count += len(block.region_of_unit)
        return block

    large_windows = tiles(raster.shape, _LARGE_BLOCK_PX)
    tile_windows = [tile for window in large_windows for tile in window.split()]
    merged_tiles = runner.map(partial(merger.merge_tile, raster), tile_windows, "Segmenting")
    tile_blocks = (store_pieces(block, ids) for block, ids in merged_tiles)
    groups = ((window, list(islice(tile_blocks, len(window.split())))) for window in large_windows)
    # Blocks are joined on threads of their own, so that the tiles never wait for them.
    large_blocks = Runner(runner.jobs).map(lambda group: merger.join(*group), groups, "Joining")
    return merger.join(merger.extent, large_blocks)


def _concatenate_blocks(window: Window, blocks: list[_Block]) -> _Block:
    """Make one graph of adjoining blocks. The list `blocks` is emptied, to free their memory."""
    sizes = [len(block.graph.regions) for block in blocks]
    offsets = np.cumsum([0, *sizes[:-1]]).tolist()
    for block, offset in zip(blocks, offsets, strict=True):
        block.graph.edges["first"] += offset
        block.graph.edges["second"] += offset
    region_of_unit = np.concatenate(
        [block.region_of_unit + offset for block, offset in zip(blocks, offsets, strict=True)]
    )
    history = [merges for block in blocks for merges in block.history]
    seams = _seam_edges(blocks, offsets)
    regions, moments, edges = zip(*(block.graph for block in blocks), strict=True)
    blocks.clear()
    graph = Graph(_concatenate(regions), _concatenate(moments), _concatenate([*edges, seams]))
    return _Block(window, graph, region_of_unit, history)


def _concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate arrays as bytes. NumPy copies records field by field, which is many times slower."""
    joined = np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])
    return joined.view(parts[0].dtype).reshape(-1, *parts[0].shape[1:])


def _seam_edges(blocks: Sequence[_Block], offsets: Sequence[int]) -> np.ndarray:
    """Find the edges across the blocks' common borders. Regions there were held back, so each is a pixel."""
    pairs = []
    for side, facing_side, along in (("bottom", "top", "left"), ("right", "left", "top")):
        regions, positions = _rim(blocks, offsets, side, along)
        facing_regions, facing_positions = _rim(blocks, offsets, facing_side, along)
        _, here, there = np.intersect1d(positions, facing_positions, assume_unique=True, return_indices=True)
        pairs.append((regions[here], facing_regions[there]))
    first, second = np.hstack(pairs)
    edges = np.zeros(len(first), EDGE)
    edges["first"] = first
    edges["second"] = second
    edges["shared"] = 1
    return edges


def _rim(
    blocks: Sequence[_Block], offsets: Sequence[int], side: str, along: str
) -> tuple[np.ndarray, np.ndarray]:
    """Find the one-pixel regions on one side of each block, and where each touches that side.

    A position packs two coordinates into one integer: the side's own, and the field `along`.
    """
    indices = []
    positions = []
    for block, offset in zip(blocks, offsets, strict=True):
        regions = block.graph.regions
        line = getattr(block.window, side)
        touching = np.flatnonzero(regions[side] == line)
        pixels = touching[regions["count"][touching] == 1]
        indices.append(pixels + offset)
        positions.append(regions[along][pixels] + (np.int64(line) << 32))
    return np.concatenate(indices), np.concatenate(positions)


def _id_table(whole: _Block) -> np.ndarray:
    """Return each piece's object id, after a first entry for nodata."""
    return np.insert(whole.region_of_unit + 1, 0, 0)


@dataclass(frozen=True)
class _PendingTables(Sequence[np.ndarray]):
    """A hierarchy's tables, of which the finest can be used while another thread still makes the others."""

    finest: np.ndarray
    length: int
    wait_for_coarser: Callable[[], list[np.ndarray]]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, level: Any) -> Any:
        if level == 0:
            return self.finest
        return [self.finest, *self.wait_for_coarser()][level]
