"""Filling and sampling sheet-sized planes that are mostly 0, as those of water are."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, new_plane, values_at
from layermill.gis.tiles import Shape, Window, spans, tiles

TILE = 1024
_PLANES_AT_ONCE = 4
_SAMPLES_PER_SIDE = 12
_BATCH_POLYGONS = 1000  # each has the square of that many samples

Task = Callable[[Window], np.ndarray]


def by_tiles(task: Task, shape: tuple[int, ...], runner: Runner, stage: str) -> Plane:
    """Make the uint8 plane that holds `task(tile)` in each tile. Progress is reported as `stage`."""
    return _filled(task, shape, 1, runner, stage)


def mask_by_tiles(task: Task, shape: tuple[int, ...], runner: Runner, stage: str) -> Plane:
    """Make the boolean plane that holds `task(tile)` in each tile, stored at a bit a pixel."""
    packed = _filled(partial(_packed, task), shape, 8, runner, stage)
    return Computed((shape[0], shape[1]), partial(_unpacked, packed))


def _filled(task: Task, shape: tuple[int, ...], pixels_per_byte: int, runner: Runner, stage: str) -> Plane:
    size = shape[0], math.ceil(shape[1] / pixels_per_byte)
    plane = new_plane(size, np.uint8, one_of=_PLANES_AT_ONCE)
    windows = tiles(shape, TILE)

    def store(outcome: tuple[Window, np.ndarray | None]) -> None:
        window, values = outcome
        if values is not None:
            left = window.left // pixels_per_byte
            plane[window.top : window.bottom, left : left + values.shape[1]] = values

    outcomes = zip(windows, runner.map(partial(_unless_empty, task), windows, stage), strict=True)
    # Packed tiles are small, and share the tiles of a plane on disk, which threads must not.
    list(runner.pipeline(store, outcomes, None if pixels_per_byte == 1 else 1))
    return plane


def _unless_empty(task: Task, tile: Window) -> np.ndarray | None:
    values = task(tile)
    return values if values.any() else None


def _packed(task: Task, tile: Window) -> np.ndarray:
    return np.packbits(task(tile), axis=1)


def _unpacked(packed: Plane, window: Window) -> np.ndarray:
    first_byte, first_bit = divmod(window.left, 8)
    stored = packed[window.top : window.bottom, first_byte : math.ceil(window.right / 8)]
    return np.unpackbits(stored, axis=1)[:, first_bit : first_bit + window.shape[1]].view(bool)


def values_under(plane: Plane, xy: np.ndarray) -> np.ndarray:
    """Return the plane's values under (n, 2) points, or at the nearest edge for points beyond it."""
    height, width = plane.shape
    columns, rows = xy.clip(0, (width - 1, height - 1)).astype(np.intp).T
    return values_at(plane, rows, columns)


def share_inside(polygons: np.ndarray, plane: Plane, runner: Runner) -> np.ndarray:
    """Return the share of each polygon where a plane is above 0, from a lattice over its bounding box."""
    top_down = np.argsort(shapely.bounds(polygons)[:, 1], kind="stable")  # so that a batch reads few tiles
    batches = [top_down[span] for span in spans(len(polygons), _BATCH_POLYGONS)]
    sampled = runner.pipeline(lambda batch: _sampled_share(polygons[batch], plane), batches)
    shares = np.empty(len(polygons))
    for batch, values in zip(batches, sampled, strict=True):
        shares[batch] = values
    return shares


def _sampled_share(polygons: np.ndarray, plane: Plane) -> np.ndarray:
    lattice = (np.indices((_SAMPLES_PER_SIDE,) * 2).reshape(2, -1).T + 0.5) / _SAMPLES_PER_SIDE
    lowest, highest = np.split(shapely.bounds(polygons)[:, None], 2, axis=2)
    xy = lowest + lattice * (highest - lowest)
    shapely.prepare(polygons)
    inside = shapely.contains_xy(polygons[:, None], xy[..., 0], xy[..., 1])
    polygon, _ = np.nonzero(inside)
    counts = np.bincount(polygon, values_under(plane, xy[inside]) > 0, len(polygons))
    shapely.destroy_prepared(polygons)
    return counts / np.maximum(inside.sum(axis=1), 1)


def strongest(plane: Plane, shape: Shape) -> np.ndarray:
    """Shrink a plane to `shape` by max pooling, so that thin lines survive."""
    overview = np.zeros(shape, plane[:1, :1].dtype)
    for tile in tiles(plane.shape, TILE):
        values = plane[tile.slices]
        rows, columns = np.divmod(np.flatnonzero(values), values.shape[1])
        overview_rows = (rows + tile.top) * shape[0] // plane.shape[0]
        overview_columns = (columns + tile.left) * shape[1] // plane.shape[1]
        np.maximum.at(overview, (overview_rows, overview_columns), values[rows, columns])
    return overview
