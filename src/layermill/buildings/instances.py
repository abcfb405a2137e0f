"""From maps to single buildings: each core floods outwards until it meets an outline or a neighbour."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from layermill.buildings.targets import CELL_PIXELS, Maps
from layermill.gis.components import label_components
from layermill.gis.execution import Runner
from layermill.gis.kernels import inline, kernel
from layermill.gis.planes import Computed, Plane, looked_up, new_plane
from layermill.gis.tiles import Shape, Window, tiles
from layermill.gis.tracing import trace

BODY_FROM = 128
CORE_FROM = 125
SMALLEST_CORE_CELLS = 8
SMALLEST_PIXELS = 80
# A flood seldom travels further than this from its core, so tiles agree where they meet.
_MARGIN_CELLS = 24
_TILE_CELLS = 512
_UNCLAIMED = -1


@dataclass(frozen=True)
class Instances:
    """Ragged polygons in the view's pixels, how sure the network is of each, and how each lies."""

    polygons: np.ndarray
    confidence: np.ndarray
    directions: np.ndarray


def _height(maps: Maps, cells: Window) -> np.ndarray:
    """High in the middle of a building, and low on outlines, also where only one of two maps shows them."""
    outline, depth = maps.outline[cells.slices], maps.depth[cells.slices]
    return (255 - outline) // 2 + depth // 2


def separate(maps: Maps, shape: Shape, runner: Runner) -> Instances:
    """The buildings in the maps of a view of `shape`."""
    size = maps.body.shape
    cores = label_components(
        Computed(
            size, lambda cells: (_height(maps, cells) >= CORE_FROM) & (maps.body[cells.slices] >= BODY_FROM)
        ),
        runner,
    )
    seeds = looked_up(
        cores.ids, np.arange(cores.count + 1, dtype=np.int32) * (cores.sizes >= SMALLEST_CORE_CELLS)
    )
    flooded, windows = new_plane(shape, np.int32), tiles(size, _TILE_CELLS)
    floods = runner.local.map(partial(_flood_tile, maps, seeds), windows, "Separating buildings")
    for cells, flood in zip(windows, floods, strict=True):
        pixels = _in_pixels(cells).overlap(Window.whole(shape))
        flooded[pixels.slices] = flood[: pixels.shape[0], : pixels.shape[1]]
    patches = label_components(flooded, runner)
    large = np.append(False, patches.sizes[1:] >= SMALLEST_PIXELS)
    ids = looked_up(patches.ids, np.cumsum(large, dtype=np.int32) * large)
    polygons = trace(ids, smooth=False, runner=runner)
    return Instances(polygons, *_describe(maps, ids, len(polygons)))


def _in_pixels(cells: Window) -> Window:
    return Window(*(edge * CELL_PIXELS for edge in cells))


def _flood_tile(maps: Maps, seeds: Plane, cells: Window) -> np.ndarray:
    seen = cells.grown(_MARGIN_CELLS, maps.body.shape)
    size, body = _in_pixels(seen).shape[::-1], maps.body[seen.slices]
    fine_body, height = (
        np.array(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
        for plane in (body, _height(maps, seen))
    )
    # The frame of zeros spares the flood all checks of its bounds.
    ids = np.pad(_starts(seeds[seen.slices], fine_body, body), 1)
    _flood(ids.ravel(), np.pad(height, 1).ravel(), ids.shape[1])
    return ids[1:-1, 1:-1][_in_pixels(cells).within(_in_pixels(seen))]


@kernel
def _starts(seeds: np.ndarray, fine_body: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Each building pixel's core, or that it is unclaimed."""
    ids = np.zeros(fine_body.shape, np.int32)
    for row in range(len(ids)):
        for column in range(len(ids[0])):
            cell = row // CELL_PIXELS, column // CELL_PIXELS
            if fine_body[row, column] >= BODY_FROM and body[cell]:
                ids[row, column] = seeds[cell] or _UNCLAIMED
    return ids


@inline
def _spread(
    ids: np.ndarray,
    height: np.ndarray,
    width: int,
    at: int,
    level: int,
    queues: np.ndarray,
    following: np.ndarray,
) -> None:
    for step in (-1, 1, -width, width):
        if ids[at + step] == _UNCLAIMED:
            ids[at + step], turn = ids[at], min(height[at + step], level)
            if queues[turn, 0]:
                following[queues[turn, 1]] = at + step
            else:
                queues[turn, 0] = at + step
            queues[turn, 1] = at + step


@kernel
def _flood(ids: np.ndarray, height: np.ndarray, width: int) -> None:
    """A watershed from the top down, with the first and last pixel of one queue for each height."""
    queues, following = np.zeros((256, 2), np.int32), np.zeros(len(ids), np.int32)
    for at in np.flatnonzero(ids > 0):
        _spread(ids, height, width, int(at), 255, queues, following)
    for level in range(255, -1, -1):
        while queues[level, 0]:
            first = queues[level, 0]
            queues[level, 0] = following[first]
            _spread(ids, height, width, first, level, queues, following)


def _describe(maps: Maps, ids: Plane, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each building's confidence and direction, from the means of the maps within it."""
    sums = np.zeros((count + 1, len(maps) + 1))
    for cells in tiles(maps.body.shape, _TILE_CELLS):
        owners = np.ascontiguousarray(ids[_in_pixels(cells).slices][::CELL_PIXELS, ::CELL_PIXELS])
        _add_up(owners, np.stack([plane[cells.slices] for plane in maps]), sums)
    body, _, _, cosine, sine = (sums[1:, :-1] / np.maximum(sums[1:, -1:], 1) / 255).T
    return body, np.arctan2(sine - 0.5, cosine - 0.5) / 4


@kernel
def _add_up(owners: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(owners)):
        for column in range(len(owners[0])):
            owner = owners[row, column]
            if owner:
                sums[owner, -1] += 1
                for plane in range(len(values)):
                    sums[owner, plane] += values[plane, row, column]
