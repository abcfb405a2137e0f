"""Sums over the pixels of each object, gathered tile by tile. Arrays are indexed by id; row 0 is nodata."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.kernels import kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Window, by_tile, tiles


@dataclass(frozen=True)
class Moments:
    """Each object's number of pixels, and the sums of their (objects, bands) values and squares."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1)[:, None]

    @property
    def deviations(self) -> np.ndarray:
        """Population standard deviations."""
        return np.sqrt(np.maximum(self.squares / np.maximum(self.counts, 1)[:, None] - self.means**2, 0))

    def pooled(self, parents: np.ndarray) -> "Moments":
        """The moments of the coarser objects that hold these."""
        count = int(parents.max()) + 1
        counts = np.bincount(parents, self.counts, count)
        return Moments(counts, sum_rows(self.sums, parents, count), sum_rows(self.squares, parents, count))


def sum_rows(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The (count, columns) sums of the rows in each group."""
    sums = np.empty((count, rows.shape[1]), rows.dtype)
    for column in range(rows.shape[1]):
        sums[:, column] = np.bincount(groups, rows[:, column], count)
    return sums


def with_ids(ids: Plane, windows: list[Window]) -> Iterator[tuple[Window, np.ndarray]]:
    """Tasks that carry their own ids, because a cluster's workers cannot reach the plane."""
    return ((window, ids[window.slices]) for window in windows)


@kernel
def localise(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tile's ids renumbered from 0 as they appear; the ids in that order; each one's first pixel."""
    flat, local = ids.ravel(), np.empty(ids.size, np.int32)
    present, firsts, count = np.empty(ids.size, np.int32), np.empty(ids.size, np.int32), 0
    highest = 0
    for value in flat:
        highest = max(highest, value)
    numbers = np.full(highest + 1, -1, np.int32)
    for pixel in range(len(flat)):
        value = flat[pixel]
        if numbers[value] < 0:
            numbers[value], present[count], firsts[count] = count, value, pixel
            count += 1
        local[pixel] = numbers[value]
    return local.reshape(ids.shape), present[:count].copy(), firsts[:count].copy()


@kernel
def _add_up(local: np.ndarray, values: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    channels, height, width = values.shape
    line = np.empty((width, channels))
    for row in range(height):
        for channel in range(channels):
            for column in range(width):
                line[column, channel] = values[channel, row, column]
        for column in range(width):
            owner = np.uint32(local[row, column])
            for channel in range(channels):
                sums[owner, channel] += line[column, channel]
                squares[owner, channel] += line[column, channel] ** 2


def _tile_moments(raster: Raster, task: tuple[Window, np.ndarray]) -> tuple[np.ndarray, Moments]:
    local, present, _ = localise(task[1])
    values = np.ascontiguousarray(raster.read(task[0]).pixels, np.float32)
    sums, squares = np.zeros((2, len(present), len(values)))
    _add_up(local, values, sums, squares)
    return present, Moments(np.bincount(local.ravel()), sums, squares)


def object_moments(raster: Raster, ids: Plane, count: int, runner: Runner) -> Moments:
    """The moments of the stored values in each of `count` objects."""
    total = Moments(np.zeros(count + 1), *np.zeros((2, count + 1, len(raster.bands))))
    windows, task = tiles(raster.shape), partial(_tile_moments, raster)
    for present, part in runner.map(task, with_ids(ids, windows), "Measuring objects", len(windows)):
        total.counts[present] += part.counts
        total.sums[present] += part.sums
        total.squares[present] += part.squares
    return total


@dataclass(frozen=True)
class Extents:
    """Each object's number of pixels, centroid (column, row), and box (top, left, bottom, right)."""

    counts: np.ndarray
    centroids: np.ndarray
    boxes: np.ndarray


@kernel
def _extend(ids: np.ndarray, top: int, left: int, totals: np.ndarray, boxes: np.ndarray) -> None:
    height, width = ids.shape
    for row in range(height):
        start = 0
        for end in range(1, width + 1):
            owner = ids[row, start]
            if end < width and ids[row, end] == owner:
                continue
            totals[owner, 0] += end - start
            totals[owner, 1] += (end - start) * (left + (start + end) / 2)
            totals[owner, 2] += (end - start) * (top + row + 0.5)
            box = boxes[owner]
            box[0], box[2] = min(box[0], top + row), max(box[2], top + row + 1)
            box[1], box[3] = min(box[1], left + start), max(box[3], left + end)
            start = end


def object_extents(ids: Plane, count: int) -> Extents:
    totals, boxes = np.zeros((count + 1, 3)), np.zeros((count + 1, 4), np.int32)
    boxes[:, :2] = ids.shape
    for tile, values in with_ids(ids, tiles(ids.shape)):
        _extend(values, tile.top, tile.left, totals, boxes)
    return Extents(totals[:, 0].astype(np.int64), totals[:, 1:] / np.maximum(totals[:, :1], 1), boxes)


def object_borders(ids: Plane, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 2) pairs of objects that touch, and over how many pixel edges. A pair may come again."""

    def borders(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        values, (height, width) = ids[tile.top : tile.bottom + 1, tile.left : tile.right + 1], tile.shape
        keys = []
        for one, other in (
            (values[:-1, :width], values[1:, :width]),
            (values[:height, :-1], values[:height, 1:]),
        ):
            low, high = np.minimum(one, other), np.maximum(one, other)
            touching = (low != high) & (low > 0)
            keys.append(low[touching].astype(np.int64) << 32 | high[touching])
        pairs, lengths = np.unique(np.concatenate(keys), return_counts=True)
        return np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF]).astype(np.int32), lengths.astype(np.int32)

    pairs, lengths = zip(*runner.local.map(borders, tiles(ids.shape), "Finding neighbours"), strict=True)
    return np.concatenate(pairs), np.concatenate(lengths)


_AREA_CELL = 64  # pixels this near each other have one ground area


def tally(
    codes: Plane, count: int, grid: Grid, runner: Runner | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The number of pixels and the ground area of each code below `count`."""
    pixels, areas = np.zeros(count, np.int64), np.zeros(count)

    whole = Window.whole(codes.shape)
    edges = [np.append(np.arange(0, side, _AREA_CELL), side) for side in whole.shape[::-1]]
    centres = np.dstack(np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges)))
    pixel_areas = np.nan_to_num(grid.pixel_areas_m2(centres.reshape(-1, 2))).reshape(centres.shape[:2])

    def measure(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        values, cells = codes[tile.slices], tile.split(_AREA_CELL)
        counts = np.array([np.bincount(values[cell.within(tile)].ravel(), minlength=count) for cell in cells])
        each = np.array([pixel_areas[cell.top // _AREA_CELL, cell.left // _AREA_CELL] for cell in cells])
        return counts.sum(axis=0), np.einsum("c,ck->k", each, counts)

    for counted, measured in (runner or Runner()).local.map(measure, whole.split(), "Measuring areas"):
        pixels += counted
        areas += measured
    return pixels, areas


class Members(NamedTuple):
    """`ids` is a window with a frame of 0 around it. Object k has `pixels[starts[k]:starts[k + 1]]`.

    Pixels are (row, column) in `ids`.
    """

    ids: np.ndarray
    pixels: np.ndarray
    starts: np.ndarray


@kernel
def _sort_pixels(ids: np.ndarray, places: np.ndarray, lowest: int, starts: np.ndarray) -> np.ndarray:
    pixels, filled = np.empty((starts[-1], 2), np.int32), starts.copy()
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            offset = ids[row, column] - lowest
            if 0 <= offset < len(places) and places[offset] >= 0:
                at = filled[places[offset]]
                pixels[at, 0], pixels[at, 1] = row, column
                filled[places[offset]] += 1
    return pixels


def measure_objects(
    ids: Plane, extents: Extents, measure: Callable[[Members, Window], np.ndarray], runner: Runner
) -> np.ndarray:
    """The rows that `measure` gives for every object, in the order of their ids from 1."""
    boxes = extents.boxes[1:]
    groups = [group + 1 for _, group in by_tile(ids.shape, boxes[:, 0], boxes[:, 1])]

    def measure_group(group: np.ndarray) -> np.ndarray:
        around = extents.boxes[group]
        window = Window(*around[:, :2].min(axis=0).tolist(), *around[:, 2:].max(axis=0).tolist())
        framed = np.pad(ids[window.slices], 1)
        places = np.full(group[-1] - group[0] + 1, -1, np.int32)
        places[group - group[0]] = np.arange(len(group))
        starts = np.concatenate([[0], np.cumsum(extents.counts[group])])
        return measure(Members(framed, _sort_pixels(framed, places, int(group[0]), starts), starts), window)

    rows = np.concatenate(list(runner.local.map(measure_group, groups, "Measuring shapes and textures")))
    return rows[np.argsort(np.concatenate(groups))]
