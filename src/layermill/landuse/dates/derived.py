"""Images whose pixels are worked out from other images, window by window."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from layermill.gis.files import paths_in
from layermill.gis.georef.grid import Grid
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import nearest_indices
from layermill.gis.raster.bands import Band
from layermill.gis.raster.image import Raster, stack_bands
from layermill.gis.tiles import Shape, Window, tiles

_KEPT_BYTES = 128 * 2**20

#: Gives a window's (bands, rows, columns) float32 values, and where they are valid.
Compute: TypeAlias = Callable[[Window], tuple[np.ndarray, np.ndarray]]


def derived_raster(
    compute: Compute,
    grid: Grid,
    bands: Sequence[Band],
    inputs: Sequence[Raster],
    runner: Runner | None = None,
) -> Raster:
    """Make an image that reads like any other.

    Parameters
    ----------
    compute : callable
        Works out a window. It must pickle, to reach a cluster's workers.
    grid : Grid
        Where the pixels lie.
    bands : sequence of Band
        What `compute` gives.
    inputs : sequence of Raster
        The images that it reads, whose files give the new one its name.
    runner : Runner, optional
        Its threads work out a small image, which is kept. The default is one thread.

    Returns
    -------
    Raster
    """
    return stack_bands([_DerivedSource(compute, grid, bands, inputs, runner.threads if runner else 1)])


class _DerivedSource:
    """A source like `FileSource`, whose pixels come from a function."""

    dtype: Any = np.dtype(np.float32)
    gaps = "mask"
    colormap: Any = None
    bad_bands: frozenset[int] = frozenset()

    def __init__(
        self, compute: Compute, grid: Grid, bands: Sequence[Band], inputs: Sequence[Raster], threads: int
    ) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._kept: tuple[np.ndarray, np.ndarray] | None = None
        self._compute = compute
        self.grid = grid
        self.bands = list(bands)
        self.paths = tuple(paths_in(list(inputs)))
        self.nodata: list[float | None] = [None] * len(bands)
        self.tags: dict[str, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_threads": 1, "_lock": None, "_kept": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        values = np.empty((len(self.bands), *self.grid.shape), self.dtype)
        valid = np.empty(self.grid.shape, bool)

        def fill(tile: Window) -> None:
            values[:, *tile.slices], valid[tile.slices] = self._compute(tile)

        list(Runner(self._threads).pipeline(fill, tiles(self.grid.shape)))
        return values, valid

    def _window(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """An image is read many times over, so a small one is worked out once."""
        if len(self.bands) * math.prod(self.grid.shape) * self.dtype.itemsize > _KEPT_BYTES:
            return self._compute(window)
        with self._lock:  # `cached_property` has one lock for all images, and one may be made from another
            self._kept = self._kept or self._whole()
        values, valid = self._kept
        return values[:, *window.slices], valid[window.slices]

    def close(self) -> "_DerivedSource":
        """Return this source, which holds no file of its own."""
        return self

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read bands and their mask. Another `shape` takes the nearest pixels, a tile at a time."""
        if shape == window.shape:
            values, valid = self._window(window)
            return values[list(positions)], ~valid
        rows = nearest_indices(window.shape[0], shape[0]) + window.top
        columns = nearest_indices(window.shape[1], shape[1]) + window.left
        pixels = np.zeros((len(positions), *shape), self.dtype)
        hidden = np.ones(shape, bool)
        for tile in window.split():
            down = slice(*np.searchsorted(rows, [tile.top, tile.bottom]))
            across = slice(*np.searchsorted(columns, [tile.left, tile.right]))
            taken: Any = np.ix_(rows[down] - tile.top, columns[across] - tile.left)
            values, valid = self._window(tile)
            pixels[:, down, across] = values[:, *taken][list(positions)]
            hidden[down, across] = ~valid[taken]
        return pixels, hidden
