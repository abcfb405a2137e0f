"""Zonal statistics: sums over the pixels of each object, gathered tile by tile.

Arrays are indexed by object id, so their row 0 is nodata.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.kernels import in_place, kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, by_tile, tiles

_AREA_CELL_PX = 64  # pixels this near each other are taken to have one ground area


def sum_rows(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Return the (count, columns) sums of the rows in each group, given each row's group."""
    sums = np.zeros((count, rows.shape[1]))
    add_rows(sums, rows, groups)
    return sums.astype(rows.dtype, copy=False)


def add_rows(sums: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
    """Add each row to its group's row of `sums`, as `np.add.at` would if it released the GIL."""
    groups = np.ascontiguousarray(groups, np.int32)
    if rows.shape != (len(groups), sums.shape[1]) or groups.view(np.uint32).max(initial=0) >= max(
        len(sums), 1
    ):
        raise ValueError("The rows and their groups do not fit the sums.")
    _add_rows(sums, np.ascontiguousarray(rows, np.result_type(rows, np.float32)), groups)


@in_place
def _add_rows(sums: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            sums[np.uint32(groups[row]), column] += rows[row, column]


def tiles_with_ids(ids: Plane, windows: list[Window]) -> Iterator[tuple[Window, np.ndarray]]:
    """Pair each window with its ids, because a cluster's workers cannot reach the plane."""
    return ((window, ids[window.slices]) for window in windows)


class Renumbered(NamedTuple):
    """A tile's objects, numbered from 0 as they appear, so that sums over them need only small arrays.

    Attributes
    ----------
    local_ids : ndarray
        Each pixel's new number.
    present, first_pixels, sizes : ndarray
        For each number, the id that it stands for, the flat index of its first pixel, and its pixels' count.
    """

    local_ids: np.ndarray
    present: np.ndarray
    first_pixels: np.ndarray
    sizes: np.ndarray


def renumber(ids: np.ndarray) -> Renumbered:
    """Renumber the objects of a tile, given each pixel's id."""
    local_ids = np.array(ids, np.int32, order="C")
    facts = np.empty((3, ids.size), np.int32)
    numbers = np.empty(local_ids.max(initial=0) + 1, np.uint32)
    count = _renumber(local_ids.reshape(-1), numbers, *facts)
    return Renumbered(local_ids, *facts[:, :count].copy())


@in_place
def _renumber(
    flat: np.ndarray, numbers: np.ndarray, present: np.ndarray, first_pixels: np.ndarray, sizes: np.ndarray
) -> int:
    """`numbers` spans all the image's ids, so it is not cleared. An entry counts if `present` confirms it."""
    count = 0
    for pixel in range(len(flat)):
        value = flat[pixel]
        number = numbers[np.uint32(value)]
        if number >= count or present[number] != value:
            number = numbers[np.uint32(value)] = np.uint32(count)
            present[count] = value
            first_pixels[count] = pixel
            sizes[count] = 0
            count += 1
        sizes[number] += 1
        flat[pixel] = number
    return count


@dataclass(frozen=True)
class Moments:
    """Each object's number of pixels, and the (objects, bands) sums of their values and their squares."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def zeros(cls, objects: int, bands: int) -> "Moments":
        """Make the moments of objects that have no pixels yet."""
        return cls(np.zeros(objects), np.zeros((objects, bands)), np.zeros((objects, bands)))

    @property
    def means(self) -> np.ndarray:
        """The mean of each band in each object."""
        return self.sums / np.maximum(self.counts, 1)[:, None]

    @property
    def deviations(self) -> np.ndarray:
        """The population standard deviation of each band in each object."""
        mean_squares = self.squares / np.maximum(self.counts, 1)[:, None]
        return np.sqrt(np.maximum(mean_squares - self.means**2, 0))

    def pooled(self, parents: np.ndarray) -> "Moments":
        """Return the moments of coarser objects, given the one that holds each of these."""
        count = int(parents.max()) + 1
        counts = np.bincount(parents, self.counts, minlength=count)
        return Moments(counts, sum_rows(self.sums, parents, count), sum_rows(self.squares, parents, count))


def object_moments(raster: Raster, ids: Plane, count: int, runner: Runner) -> Moments:
    """Sum an image's stored values over the objects of `ids`, which are numbered from 1 to `count`."""
    total = Moments.zeros(count + 1, len(raster.bands))
    windows = tiles(raster.shape)
    tasks = tiles_with_ids(ids, windows)
    for present, part in runner.map(partial(_tile_moments, raster), tasks, "Measuring objects", len(windows)):
        total.counts[present] += part.counts
        add_rows(total.sums, part.sums, present)
        add_rows(total.squares, part.squares, present)
    return total


def _tile_moments(raster: Raster, task: tuple[Window, np.ndarray]) -> tuple[np.ndarray, Moments]:
    window, ids = task
    local_ids, present, _, sizes = renumber(ids)
    values = np.ascontiguousarray(raster.read(window).pixels, np.float32)
    moments = Moments.zeros(len(present), len(values))
    moments.counts[:] = sizes
    _add_values(local_ids, values, moments.sums, moments.squares)
    return present, moments


@kernel
def _add_values(ids: np.ndarray, values: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    bands, height, width = values.shape
    line = np.empty((width, bands))  # one row with its bands last, so that the sums vectorise
    for row in range(height):
        for band in range(bands):
            for column in range(width):
                line[column, band] = values[band, row, column]
        for column in range(width):
            owner = np.uint32(ids[row, column])
            for band in range(bands):
                sums[owner, band] += line[column, band]
                squares[owner, band] += line[column, band] ** 2


def pooled_means(ids: Plane, values: np.ndarray, zones: Plane, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Average the objects' values over other zones, by area.

    Parameters
    ----------
    ids : Plane
        Objects. Pixels with id 0 do not count.
    values : ndarray of shape (ids, columns)
        Each object's values.
    zones : Plane
        Whole numbers from 0 to ``count - 1``.
    count : int
        The number of zones.

    Returns
    -------
    means : ndarray of shape (count, columns)
        They are 0 for a zone without objects.
    pixels : ndarray
        How many of each zone's pixels lie in some object.
    """
    sums = np.zeros((count, values.shape[1]))
    pixels = np.zeros(count, np.int64)
    for tile in tiles(ids.shape):
        objects = ids[tile.slices]
        keys, shared = np.unique(pair_keys(zones[tile.slices], objects)[objects > 0], return_counts=True)
        zone, owner = key_pairs(keys)
        np.add.at(sums, zone, values[owner] * shared[:, None])
        np.add.at(pixels, zone, shared)
    return sums / pixels.clip(1)[:, None], pixels


class Extents(NamedTuple):
    """Each object's number of pixels, centroid (column, row), and box (top, left, bottom, right)."""

    counts: np.ndarray
    centroids: np.ndarray
    boxes: np.ndarray


def object_extents(ids: Plane, count: int) -> Extents:
    """Locate the objects of `ids`, which are numbered from 1 to `count`."""
    counts = np.zeros(count + 1, np.int64)
    centre_sums = np.zeros((count + 1, 2))
    boxes = np.zeros((count + 1, 4), np.int32)
    boxes[:, :2] = ids.shape
    for tile in tiles(ids.shape):
        _add_runs(ids[tile.slices], tile.top, tile.left, counts, centre_sums, boxes)
    return Extents(counts, centre_sums / np.maximum(counts, 1)[:, None], boxes)


@in_place
def _add_runs(
    ids: np.ndarray, top: int, left: int, counts: np.ndarray, centre_sums: np.ndarray, boxes: np.ndarray
) -> None:
    """Add each run of one id along a tile's rows to that object's count, sum of pixel centres and box."""
    height, width = ids.shape
    for row in range(height):
        start = 0
        for stop in range(1, width + 1):
            owner = ids[row, start]
            if stop < width and ids[row, stop] == owner:
                continue
            length = stop - start
            counts[owner] += length
            centre_sums[owner, 0] += length * (left + (start + stop) / 2)
            centre_sums[owner, 1] += length * (top + row + 0.5)
            box = boxes[owner]
            box[0] = min(box[0], top + row)
            box[1] = min(box[1], left + start)
            box[2] = max(box[2], top + row + 1)
            box[3] = max(box[3], left + stop)
            start = stop


class Borders(NamedTuple):
    """The (n, 2) pairs of objects that touch, and along how many pixel edges. A pair may come again."""

    pairs: np.ndarray
    lengths: np.ndarray


def object_borders(ids: Plane, runner: Runner) -> Borders:
    """Find which objects touch each other."""
    parts = runner.local.map(partial(_tile_borders, ids), tiles(ids.shape), "Finding neighbours")
    pairs, lengths = zip(*parts, strict=True)
    return Borders(np.concatenate(pairs), np.concatenate(lengths))


def _tile_borders(ids: Plane, tile: Window) -> Borders:
    """Find the borders below and to the right of a tile's pixels."""
    values = ids[tile.top : tile.bottom + 1, tile.left : tile.right + 1]
    height, width = tile.shape
    above_and_below = values[:-1, :width], values[1:, :width]
    side_by_side = values[:height, :-1], values[:height, 1:]
    keys = []
    for one, other in (above_and_below, side_by_side):
        low = np.minimum(one, other)
        high = np.maximum(one, other)
        touching = (low != high) & (low > 0)
        keys.append(pair_keys(low[touching], high[touching]))
    distinct, lengths = np.unique(np.concatenate(keys), return_counts=True)
    return Borders(np.column_stack(key_pairs(distinct)).astype(np.int32), lengths.astype(np.int32))


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pack pairs of ids into single integers, which `np.unique` sorts far faster than it sorts rows."""
    return first.astype(np.int64) << 32 | second


def key_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unpack what `pair_keys` packed."""
    return keys >> 32, keys & 0xFFFFFFFF


class ObjectPixels(NamedTuple):
    """Whole objects, for the measures that need all of an object's pixels at once.

    Attributes
    ----------
    ids : ndarray
        A window of object ids with a frame of 0 around it.
    pixels : ndarray of shape (n, 2)
        Rows and columns in `ids`, sorted by object.
    starts : ndarray
        Object k has ``pixels[starts[k]:starts[k + 1]]``.
    """

    ids: np.ndarray
    pixels: np.ndarray
    starts: np.ndarray


def measure_objects(
    ids: Plane, extents: Extents, measure: Callable[[ObjectPixels, Window], np.ndarray], runner: Runner
) -> np.ndarray:
    """Apply a measure to whole objects, about a tile's worth at a time.

    Parameters
    ----------
    ids : Plane
        Objects numbered from 1.
    extents : Extents
        Where they lie.
    measure : callable
        Given some objects and the window that holds them, it returns one row for each object.
    runner : Runner
        Its threads share the work.

    Returns
    -------
    ndarray
        The rows of all objects, in the order of their ids from 1.
    """
    tops, lefts, _, _ = extents.boxes[1:].T
    groups = [indices + 1 for _, indices in by_tile(ids.shape, tops, lefts)]

    def measure_group(group: np.ndarray) -> np.ndarray:
        return measure(*_gather(ids, extents, group))

    rows = np.concatenate(list(runner.local.map(measure_group, groups, "Measuring shapes and textures")))
    return rows[np.argsort(np.concatenate(groups))]


def _gather(ids: Plane, extents: Extents, group: np.ndarray) -> tuple[ObjectPixels, Window]:
    """Read the window around the objects whose rising ids are `group`, and list their pixels."""
    tops, lefts, bottoms, rights = extents.boxes[group].T
    window = Window(int(tops.min()), int(lefts.min()), int(bottoms.max()), int(rights.max()))
    framed = np.pad(ids[window.slices], 1)
    lowest = int(group[0])
    index_in_group = np.full(group[-1] - lowest + 1, -1, np.int32)
    index_in_group[group - lowest] = np.arange(len(group))
    starts = np.concatenate([[0], np.cumsum(extents.counts[group])])
    return ObjectPixels(framed, _sort_pixels(framed, index_in_group, lowest, starts), starts), window


@kernel
def _sort_pixels(ids: np.ndarray, index_in_group: np.ndarray, lowest: int, starts: np.ndarray) -> np.ndarray:
    """Counting-sort pixels by object. `index_in_group[id - lowest]` is -1 for an unwanted object."""
    pixels = np.empty((starts[-1], 2), np.int32)
    next_free = starts.copy()
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            offset = ids[row, column] - lowest
            if 0 <= offset < len(index_in_group) and index_in_group[offset] >= 0:
                owner = index_in_group[offset]
                pixels[next_free[owner], 0] = row
                pixels[next_free[owner], 1] = column
                next_free[owner] += 1
    return pixels


def tally(
    codes: Plane, count: int, grid: Grid, runner: Runner | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Count the pixels of each code, and measure the ground that they cover.

    Parameters
    ----------
    codes : Plane
        Whole numbers from 0 to ``count - 1``.
    count : int
        The number of codes.
    grid : Grid
        Where the plane lies.
    runner : Runner, optional
        Its threads share the work.

    Returns
    -------
    pixels, areas_m2 : ndarray
        One value for each code.
    """
    pixel_areas = _pixel_area_by_cell(grid, codes.shape)

    def measure(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = (np.arange(*ends) // _AREA_CELL_PX for ends in tile.ranges)
        areas = pixel_areas[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        keys = codes[tile.slices] + (columns - columns[0]) * count  # a block of `count` for each cell
        keys += (rows - rows[0])[:, None] * areas.shape[1] * count
        counts = np.bincount(keys.ravel(), minlength=areas.size * count).reshape(-1, count)
        return counts.sum(axis=0), np.einsum("c,ck->k", areas.ravel(), counts)

    pixels = np.zeros(count, np.int64)
    areas_m2 = np.zeros(count)
    threads = (runner or Runner()).local
    for tile_pixels, tile_areas in threads.map(measure, tiles(codes.shape), "Measuring areas"):
        pixels += tile_pixels
        areas_m2 += tile_areas
    return pixels, areas_m2


def _pixel_area_by_cell(grid: Grid, shape: tuple[int, ...]) -> np.ndarray:
    """Return the ground area of a pixel in the middle of each square of `_AREA_CELL_PX`."""
    row_edges, column_edges = (np.append(np.arange(0, side, _AREA_CELL_PX), side) for side in shape)
    x, y = np.meshgrid((column_edges[1:] + column_edges[:-1]) / 2, (row_edges[1:] + row_edges[:-1]) / 2)
    areas = grid.pixel_areas_m2(np.column_stack([x.ravel(), y.ravel()]))
    return np.nan_to_num(areas).reshape(x.shape)
