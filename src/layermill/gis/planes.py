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
    """A plane that is stored by tiles in a temporary file, and starts as zeros.

    The file has no name, so not even a killed run leaves it behind. Threads may write to different tiles.

    Parameters
    ----------
    shape : tuple of int
        Rows and columns.
    dtype : data-type
        The type of the values.
    """

    def __init__(self, shape: Shape, dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._file = tempfile.TemporaryFile(prefix="layermill-")  # noqa: SIM115 (closed with this object)
        self._lock = threading.Lock()
        self._offsets: dict[Window, int] = {}  # where each written tile starts in the file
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
                end_of_file = len(self._offsets) * stored.nbytes
                self._file.seek(self._offsets.setdefault(tile, end_of_file))
                self._file.write(stored.data)

    def _load(self, tile: Window) -> np.ndarray:
        values = np.zeros(tile.shape, self.dtype)
        with self._lock:
            if tile in self._offsets:
                self._file.seek(self._offsets[tile])
                self._file.readinto(values.data)
        return values


def new_plane(shape: Shape, dtype: DTypeLike, *, one_of: int = 1) -> np.ndarray | DiskPlane:
    """Make a plane of zeros to write tiles into.

    Parameters
    ----------
    shape : tuple of int
        Rows and columns.
    dtype : data-type
        The type of the values.
    one_of : int
        How many such planes are held at once, and so share the memory.

    Returns
    -------
    ndarray or DiskPlane
        An array up to `IN_MEMORY_BYTES`, and a plane on disk above that.
    """
    small = shape[0] * shape[1] * np.dtype(dtype).itemsize * one_of <= IN_MEMORY_BYTES
    return np.zeros(shape, dtype) if small else DiskPlane(shape, dtype)


@dataclass(frozen=True)
class Computed:
    """A plane whose windows are worked out each time that they are read.

    Parameters
    ----------
    shape : tuple of int
        Rows and columns.
    compute : callable
        Returns the values in a `Window`.
    """

    shape: tuple[int, ...]
    compute: Callable[[Window], np.ndarray]

    def __getitem__(self, slices: Slices) -> np.ndarray:
        return self.compute(Window.of_slices(slices, self.shape))


@dataclass(frozen=True, eq=False)
class LookedUp:
    """The plane ``table[ids]``, as `looked_up` makes it."""

    ids: Plane
    table: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    def __getitem__(self, slices: Slices) -> np.ndarray:
        return self.table.take(self.ids[slices])


def looked_up(ids: Plane, table: np.ndarray) -> LookedUp:
    """Reclassify a plane through a table, without storing the result.

    Parameters
    ----------
    ids : Plane
        Integers.
    table : ndarray
        The new value of each id.

    Returns
    -------
    LookedUp
        The plane ``table[ids]``.
    """
    if isinstance(ids, LookedUp):  # two tables in a row are one table
        return replace(ids, table=table.take(ids.table))
    return LookedUp(ids, table)


def load(plane: Plane) -> np.ndarray:
    """Read a whole plane into an array."""
    return plane[:, :]


def values_at(plane: Plane, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Read a plane at scattered pixels. Only the tiles that hold some are read.

    Parameters
    ----------
    plane : Plane
        The values.
    rows, columns : ndarray of int
        The pixels, all within the plane.

    Returns
    -------
    ndarray
        One value for each pixel.
    """
    values = np.empty(len(rows), plane[:1, :1].dtype)
    for tile, inside in by_tile(plane.shape, rows, columns):
        values[inside] = plane[tile.slices][rows[inside] - tile.top, columns[inside] - tile.left]
    return values


def nearest_indices(length: int, count: int) -> np.ndarray:
    """Find the pixels under the centres of `count` equal steps along an axis of `length` pixels."""
    return ((np.arange(count) + 0.5) * length / count).astype(np.intp)


def overview(plane: Plane, shape: Shape) -> np.ndarray:
    """Resample a plane by nearest neighbour, reading it tile by tile.

    Parameters
    ----------
    plane : Plane
        The values.
    shape : tuple of int
        The rows and columns of the result.

    Returns
    -------
    ndarray
    """
    rows = nearest_indices(plane.shape[0], shape[0])
    columns = nearest_indices(plane.shape[1], shape[1])
    small: Any = np.zeros(shape, plane[:1, :1].dtype)
    for tile in tiles(plane.shape, 2 * TILE):
        down = slice(*np.searchsorted(rows, [tile.top, tile.bottom]))
        across = slice(*np.searchsorted(columns, [tile.left, tile.right]))
        small[down, across] = plane[tile.slices][np.ix_(rows[down] - tile.top, columns[across] - tile.left)]
    return small
