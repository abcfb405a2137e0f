"""Filling and sampling planes that are mostly 0, as those of water are."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from layermill.gis.execution import Runner
from layermill.gis.planes import Plane, new_plane, values_at
from layermill.gis.tiles import Shape, Window, tiles

TILE = 1024


def by_tiles(
    task: Callable[[Window], np.ndarray], shape: tuple[int, ...], dtype: DTypeLike, runner: Runner, stage: str
) -> Plane:
    """The plane that holds `task(tile)` in each tile."""
    plane, windows = new_plane((shape[0], shape[1]), dtype), tiles(shape, TILE)
    for window, values in zip(windows, runner.map(task, windows, stage), strict=True):
        if values.any():
            plane[window.slices] = values
    return plane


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
