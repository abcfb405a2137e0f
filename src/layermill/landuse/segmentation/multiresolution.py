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
from layermill.gis.planes import Plane, looked_up, new_plane
from layermill.gis.raster.reader import Image, Raster
from layermill.gis.tiles import TILE, Window, tiles
from layermill.landuse.segmentation.merging import EDGE, Graph, Weights, merge, pixel_graph

_SMALL_TILE, _LARGE_BLOCK = 128, 4 * TILE
# A block hands over to the next larger one when a pass merges fewer than one region in this many.
_HAND_OVER = 200
# Reflectance from 0 to 1 counts in the units that integer products store it in.
_REFLECTANCE_GAIN = 10_000


@dataclass(frozen=True)
class Criterion:
    """What makes regions alike. `mixing` weighs each band, or as a matrix makes new bands from them."""

    mixing: np.ndarray
    shape: float = 0.1
    compactness: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.shape <= 0.99 or not 0 <= self.compactness <= 1:
            raise OptionError("`shape` runs from 0 to 0.99, and `compactness` from 0 to 1.")

    @classmethod
    def of(
        cls, raster: Raster, shape: float, compactness: float, band_weights: Sequence[float] | None = None
    ) -> "Criterion":
        """Stored values count as they are, except reflectance, which the shape terms would drown."""
        count = len(raster.bands)
        weights = np.ones(count) if band_weights is None else np.asarray(band_weights, float)
        if weights.shape != (count,) or not (
            np.isfinite(weights).all() and weights.min() >= 0 < weights.max()
        ):
            raise OptionError(f"`band_weights` needs {count} numbers, none negative and not all 0.")
        if band_weights is None and raster.dtype.kind == "f" and np.percentile(abs(raster.sample), 99) <= 1.5:
            weights *= _REFLECTANCE_GAIN
        return cls(weights.astype(np.float32), shape, compactness)

    @property
    def weights(self) -> Weights:
        return Weights.of(self.shape, self.compactness)

    def values(self, pixels: np.ndarray) -> np.ndarray:
        if self.mixing.ndim == 1:
            return np.multiply(pixels, self.mixing[:, None, None], dtype=np.float32)
        return np.tensordot(self.mixing, pixels.astype(np.float32), 1)


@dataclass(frozen=True)
class Hierarchy:
    """Exactly nested levels, finest first. Each level's table maps a piece to its object; 0 is nodata."""

    pieces: Plane
    tables: Sequence[np.ndarray]
    scales: tuple[float, ...]
    pixels: int  # that are in some object

    def ids(self, level: int = 0) -> Plane:
        return looked_up(self.pieces, self.tables[level])

    def count(self, level: int = 0) -> int:
        return int(self.tables[level].max())

    def parents(self, level: int, finer: int = 0) -> np.ndarray:
        """For each id of a finer level, the id of the object at `level` that holds it."""
        parents = np.zeros(self.count(finer) + 1, np.int32)
        parents[self.tables[finer]] = self.tables[level]
        return parents


class _Block(NamedTuple):
    """A window's graph; the region of each unit (pixel or piece) that it was made from; its merges."""

    window: Window
    graph: Graph
    regions_of_units: np.ndarray
    history: list[np.ndarray]


@dataclass(frozen=True)
class _Merger:
    criterion: Criterion
    scale: float
    extent: Window
    keeps_history: bool = False

    def merged(self, block: _Block) -> _Block:
        """Merge what can be merged without knowing what lies outside the block."""
        inward = (1, 1, -1, -1)
        sides = zip(block.window, self.extent, inward, strict=True)
        free = Window(*(side if side == end else side + step for side, end, step in sides))
        least = 1 if block.window == self.extent else max(len(block.graph.regions) // _HAND_OVER, 1)
        graph, places, merges = merge(block.graph, self.criterion.weights, self.scale**2, free, least)
        history = [*block.history, merges.made()] if self.keeps_history else []
        return _Block(block.window, graph, places.take(block.regions_of_units), history)

    def joined(self, window: Window, parts: Iterable[_Block]) -> _Block:
        blocks = list(parts)
        return blocks[0] if len(blocks) == 1 else self.merged(_join(window, blocks))

    def small_tile(self, image: Image, window: Window) -> _Block:
        rows, columns = window.within(image.window)
        values, valid = (
            self.criterion.values(image.pixels[:, rows, columns]),
            image.valid[rows, columns].copy(),
        )
        graph = pixel_graph(values, valid, window.top, window.left, self.criterion.weights)
        return self.merged(_Block(window, graph, np.arange(len(graph.regions), dtype=np.int32), []))

    def tile(self, raster: Raster, window: Window) -> tuple[_Block, np.ndarray]:
        """A tile's block, whose units are its own regions, and their ids from 1 at each pixel."""
        image, small = raster.read(window), window.split(_SMALL_TILE)
        block = self.joined(window, (self.small_tile(image, part) for part in small))
        ids, start = np.zeros(window.shape, np.int32), 0
        for part in small:
            valid = image.valid[part.within(window)]
            stop = start + int(valid.sum())
            ids[part.within(window)][valid], start = block.regions_of_units[start:stop] + 1, stop
        return block._replace(regions_of_units=np.arange(len(block.graph.regions), dtype=np.int32)), ids


def _join(window: Window, blocks: list[_Block]) -> _Block:
    """One graph for adjoining blocks. `blocks` is emptied, to free their memory."""
    starts = np.cumsum([0, *(len(block.graph.regions) for block in blocks)], dtype=np.int32)
    for block, start in zip(blocks, starts.tolist(), strict=False):
        block.graph.edges["first"] += start
        block.graph.edges["second"] += start
    units = np.concatenate(
        [block.regions_of_units + start for block, start in zip(blocks, starts, strict=False)]
    )
    history = [merges for block in blocks for merges in block.history]
    seams = _seam_edges(blocks, starts)
    regions, moments, edges = zip(*(block.graph for block in blocks), strict=True)
    blocks.clear()
    return _Block(window, Graph(_stack(regions), _stack(moments), _stack([*edges, seams])), units, history)


def _stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate`, as bytes: it copies records field by field, which is many times slower."""
    joined = np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])
    return joined.view(parts[0].dtype).reshape(-1, *parts[0].shape[1:])


def _seam_edges(blocks: Sequence[_Block], starts: np.ndarray) -> np.ndarray:
    """The edges across the blocks' common borders. Regions there were held back, so each is one pixel."""
    pairs = []
    for near, far, along in (("top", "bottom", "left"), ("left", "right", "top")):
        (before, before_at), (after, after_at) = (_rim(blocks, starts, side, along) for side in (far, near))
        _, first, second = np.intersect1d(before_at, after_at, assume_unique=True, return_indices=True)
        pairs.append((before[first], after[second]))
    edges = np.ones(sum(len(first) for first, _ in pairs), EDGE)
    edges["first"], edges["second"] = np.hstack(pairs)
    return edges


def _rim(
    blocks: Sequence[_Block], starts: np.ndarray, side: str, along: str
) -> tuple[np.ndarray, np.ndarray]:
    """The regions on one side of each block, and a key for the place where each touches it."""
    indices, keys = [], []
    for block, start in zip(blocks, starts, strict=False):
        line = getattr(block.window, side)
        touching = np.flatnonzero(block.graph.regions[side] == line)
        pixels = touching[block.graph.regions["count"][touching] == 1]
        indices.append(pixels + start)
        keys.append(block.graph.regions[along][pixels] + (np.int64(line) << 32))
    return np.concatenate(indices), np.concatenate(keys)


def segment_levels(
    raster: Raster, criterion: Criterion, scales: Sequence[float], runner: Runner
) -> Hierarchy:
    """Segment at the smallest scale, then go on merging those objects at each larger one."""
    if not scales or not all(0 < scale < np.inf for scale in scales):
        raise OptionError("`scale` must be above 0.")
    scales, extent = sorted(set(map(float, scales))), Window.whole(raster.shape)
    merger, pieces, count = _Merger(criterion, scales[0], extent), new_plane(raster.shape, np.int32), 0

    def stored(block: _Block, ids: np.ndarray) -> _Block:
        nonlocal count
        pieces[block.window.slices] = np.add(ids, count, out=ids, where=ids > 0)
        count += len(block.regions_of_units)
        return block

    large = tiles(raster.shape, _LARGE_BLOCK)
    windows = [tile for block in large for tile in block.split()]
    done = (stored(*tile) for tile in runner.map(partial(merger.tile, raster), windows, "Segmenting"))
    parts = ((block, list(islice(done, len(block.split())))) for block in large)
    # Blocks are joined on threads of their own, so that the tiles never wait for them.
    blocks = Runner(runner.jobs).map(lambda part: merger.joined(*part), parts, "Joining")
    whole = merger.joined(extent, blocks)
    finest, pixels = _table(whole), int(whole.graph.regions["count"].sum(dtype=np.int64))

    def coarser() -> list[np.ndarray]:
        nonlocal whole
        return [_table(whole := _Merger(criterion, scale, extent).merged(whole)) for scale in scales[1:]]

    return Hierarchy(pieces, _Tables(finest, len(scales), runner.meanwhile(coarser)), tuple(scales), pixels)


def _table(whole: _Block) -> np.ndarray:
    return np.insert(whole.regions_of_units + 1, 0, 0)


@dataclass(frozen=True)
class _Tables(Sequence[np.ndarray]):
    """Coarser levels take one thread, so work on the finest level goes ahead while they are made."""

    finest: np.ndarray
    levels: int
    coarser: Callable[[], list[np.ndarray]]

    def __len__(self) -> int:
        return self.levels

    def __getitem__(self, level: Any) -> Any:
        return self.finest if level == 0 else [self.finest, *self.coarser()][level]


def merge_history(
    raster: Raster, criterion: Criterion, window: Window, runner: Runner
) -> tuple[int, np.ndarray]:
    """Merge a window until nothing is left to merge: its number of valid pixels, and `Merges.made()`."""
    merger = _Merger(criterion, np.inf, window, keeps_history=True)
    done = runner.map(partial(merger.tile, raster), window.split(), "Estimating the scale")
    whole = merger.joined(window, (block for block, _ in done))
    history = np.hstack(whole.history)
    return len(whole.graph.regions) + history.shape[1], history
