"""One tile's maps to pieces of buildings: each core floods outwards until it meets an outline or another."""

from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image

from layermill.buildings.net.targets import CELL_PIXELS, MAPS, Maps
from layermill.gis.kernels import inline, kernel
from layermill.gis.ops.components import label_array
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Shape, Window

BODY_FROM = 128
CORE_FROM = 125
SMALLEST_CORE_CELLS = 8
_UNCLAIMED = -1


class Pieces(NamedTuple):
    """Ragged polygons in the view's pixels, cut at the edges of their tiles."""

    polygons: np.ndarray
    core_cells: np.ndarray  # the row and column of one cell of the core that each grew from
    sums: np.ndarray  # of each map over its cells, and last their number


def height_of(maps: Maps, cells: Window) -> np.ndarray:
    """High in the middle of a building, and low on outlines, also where only one of two maps shows them."""
    outline, depth = maps.outline[cells.slices], maps.depth[cells.slices]
    return (255 - outline) // 2 + depth // 2


def is_core(maps: Maps, cells: Window) -> np.ndarray:
    return (height_of(maps, cells) >= CORE_FROM) & (maps.body[cells.slices] >= BODY_FROM)


def _in_pixels(cells: Window) -> Window:
    return Window(*(edge * CELL_PIXELS for edge in cells))


def pieces_in(maps: Maps, seen: Window, cells: Window, shape: Shape) -> Pieces:
    """The pieces within `cells` of a view of `shape`. `maps` holds just the cells `seen`, around those."""
    whole = Window.whole(seen.shape)
    cores, _, sizes = label_array(is_core(maps, whole))
    seeds = (np.arange(len(sizes) + 1, dtype=np.int32) * np.append(False, sizes >= SMALLEST_CORE_CELLS))[
        cores
    ]
    pixels = _in_pixels(cells).overlap(Window.whole(shape))
    flooded = _flooded(maps.body[:, :], height_of(maps, whole), seeds)
    ids, grown_from, _ = label_array(flooded[pixels.within(_in_pixels(seen))])
    polygons = polygonize(ids, smooth=False, runner=Runner(jobs=1))
    inside, cell_of = np.flatnonzero(seeds), np.zeros(len(sizes) + 1, np.int64)
    cell_of[seeds.ravel()[inside]] = inside
    sums = np.zeros((len(polygons) + 1, MAPS + 1))
    owners = np.ascontiguousarray(ids[::CELL_PIXELS, ::CELL_PIXELS])
    _add_up(owners, np.stack([plane[cells.within(seen)] for plane in maps]), sums)
    corner, first_cell = np.array([pixels.left, pixels.top]), np.array([seen.top, seen.left])
    return Pieces(
        shapely.transform(polygons, lambda xy: xy + corner),
        np.column_stack(np.divmod(cell_of[grown_from], seen.shape[1])) + first_cell,
        sums[1:],
    )


def _flooded(body: np.ndarray, height: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    size = _in_pixels(Window.whole(body.shape)).shape[::-1]
    fine_body, height = (
        np.array(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR)) for plane in (body, height)
    )
    # The frame of zeros spares the flood all checks of its bounds.
    ids = np.pad(_starts(seeds, fine_body, np.ascontiguousarray(body)), 1)
    _flood(ids.ravel(), np.pad(height, 1).ravel(), ids.shape[1])
    return ids[1:-1, 1:-1]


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


@kernel
def _add_up(owners: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(owners)):
        for column in range(len(owners[0])):
            owner = owners[row, column]
            if owner:
                sums[owner, -1] += 1
                for plane in range(len(values)):
                    sums[owner, plane] += values[plane, row, column]
