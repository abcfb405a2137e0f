"""Filling and sampling planes that are mostly 0, as those of water are."""

from collections.abc import Callable
from functools import partial

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, new_plane, values_at
from layermill.gis.tiles import Shape, Window, tiles

TILE = 1024


Task = Callable[[Window], np.ndarray]


def by_tiles(task: Task, shape: tuple[int, ...], runner: Runner, stage: str) -> Plane:
    """The uint8 plane that holds `task(tile)` in each tile."""
    return _filled(task, shape, 1, runner, stage)


def mask_by_tiles(task: Task, shape: tuple[int, ...], runner: Runner, stage: str) -> Plane:
    """The boolean plane that holds `task(tile)` in each tile, at a bit a pixel."""
    packed = _filled(partial(_packed, task), shape, 8, runner, stage)
    return Computed((shape[0], shape[1]), partial(_unpacked, packed))


def _filled(task: Task, shape: tuple[int, ...], per_byte: int, runner: Runner, stage: str) -> Plane:
    plane, windows = new_plane((shape[0], -(-shape[1] // per_byte)), np.uint8), tiles(shape, TILE)
    for window, values in zip(windows, runner.map(task, windows, stage), strict=True):
        if values.any():
            left = window.left // per_byte
            plane[window.top : window.bottom, left : left + values.shape[1]] = values
    return plane


def _packed(task: Task, tile: Window) -> np.ndarray:
    return np.packbits(task(tile), axis=1)


def _unpacked(packed: Plane, window: Window) -> np.ndarray:
    bits = np.unpackbits(packed[window.top : window.bottom, window.left // 8 : -(-window.right // 8)], axis=1)
    return bits[:, window.left % 8 :][:, : window.shape[1]].view(bool)


def values_under(plane: Plane, xy: np.ndarray) -> np.ndarray:
    """The plane's values under (n, 2) points, or at the nearest edge."""
    columns, rows = xy.clip(0, np.subtract(plane.shape[::-1], 1)).astype(np.intp).T
    return values_at(plane, rows, columns)


def strongest(plane: Plane, shape: Shape) -> np.ndarray:
    """An overview with the greatest value under each pixel, so that thin lines survive."""
    small = np.zeros(shape, plane[:1, :1].dtype)
    for tile in tiles(plane.shape, TILE):
        values = plane[tile.slices]
        rows, columns = np.divmod(np.flatnonzero(values), values.shape[1])
        at = (
            (rows + tile.top) * shape[0] // plane.shape[0],
            (columns + tile.left) * shape[1] // plane.shape[1],
        )
        np.maximum.at(small, at, values[rows, columns])
    return small
