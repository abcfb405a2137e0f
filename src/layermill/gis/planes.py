"""Two-dimensional results that are read by windows. A NumPy array is one; large ones live on disk."""

import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from layermill.gis.tiles import TILE, Shape, Window, by_tile, tiles, tiles_under

Slices = tuple[slice, slice]

IN_MEMORY_BYTES = 256 * 2**20


class Plane(Protocol):
    """Anything with a shape that yields an array for `plane[rows, columns]`, both being slices."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, slices: Slices, /) -> np.ndarray: ...


class DiskPlane:
    """A plane of zeros, kept in a temporary file that has no name, so that not even a kill leaves it behind.

    Threads may write to different tiles.
    """

    def __init__(self, shape: Shape, dtype: DTypeLike) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._file, self._lock = tempfile.TemporaryFile(prefix="layermill-"), threading.Lock()  # noqa: SIM115
        self._places: dict[Window, int] = {}
        weakref.finalize(self, self._file.close)

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        values = np.empty(window.shape, self.dtype)
        for tile, part in tiles_under(window):
            values[part.within(window)] = self._load(tile)[part.within(tile)]
        return values

    def __setitem__(self, slices: Slices, values: np.ndarray) -> None:
        window = Window.of_slices(slices, self.shape)
        for tile, part in tiles_under(window):
            stored = np.empty(tile.shape, self.dtype) if part == tile else self._load(tile)
            stored[part.within(tile)] = values[part.within(window)]
            with self._lock:
                self._file.seek(self._places.setdefault(tile, len(self._places) * stored.nbytes))
                self._file.write(stored.data)

    def _load(self, tile: Window) -> np.ndarray:
        values = np.zeros(tile.shape, self.dtype)
        with self._lock:
            if tile in self._places:
                self._file.seek(self._places[tile])
                self._file.readinto(values.data)
        return values


def new_plane(shape: Shape, dtype: DTypeLike) -> np.ndarray | DiskPlane:
    """A plane of zeros to write tiles into: in memory when small, on disk when large."""
    small = shape[0] * shape[1] * np.dtype(dtype).itemsize <= IN_MEMORY_BYTES
    return np.zeros(shape, dtype) if small else DiskPlane(shape, dtype)


@dataclass(frozen=True)
class Computed:
    """A plane whose windows are worked out when they are read."""

    shape: tuple[int, ...]
    compute: Callable[[Window], np.ndarray]

    def __getitem__(self, slices: Slices) -> np.ndarray:
        return self.compute(Window.of_slices(slices, self.shape))


@dataclass(frozen=True, eq=False)
class LookedUp:
    ids: Plane
    table: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    def __getitem__(self, slices: Slices) -> np.ndarray:
        return self.table.take(self.ids[slices])


def looked_up(ids: Plane, table: np.ndarray) -> LookedUp:
    """The plane `table[ids]`, without storing it. One look-up of another costs no more than the first."""
    return replace(ids, table=table.take(ids.table)) if isinstance(ids, LookedUp) else LookedUp(ids, table)


def load(plane: Plane) -> np.ndarray:
    return plane[:, :]


def values_at(plane: Plane, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The plane's values at scattered pixels, reading only the tiles that hold some."""
    values = np.empty(len(rows), plane[:1, :1].dtype)
    for tile, inside in by_tile(plane.shape, rows, columns):
        values[inside] = plane[tile.slices][rows[inside] - tile.top, columns[inside] - tile.left]
    return values


def nearest_indices(length: int, count: int) -> np.ndarray:
    """The pixels under the centres of `count` equal steps along an axis."""
    return ((np.arange(count) + 0.5) * length / count).astype(np.intp)


def overview(plane: Plane, shape: Shape) -> np.ndarray:
    """The plane resampled to `shape` by nearest neighbour, read tile by tile."""
    rows, columns = nearest_indices(plane.shape[0], shape[0]), nearest_indices(plane.shape[1], shape[1])
    small: Any = np.zeros(shape, plane[:1, :1].dtype)
    for tile in tiles(plane.shape, 2 * TILE):
        down = slice(*np.searchsorted(rows, [tile.top, tile.bottom]))
        across = slice(*np.searchsorted(columns, [tile.left, tile.right]))
        small[down, across] = plane[tile.slices][np.ix_(rows[down] - tile.top, columns[across] - tile.left)]
    return small
