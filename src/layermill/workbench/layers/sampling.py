"""The pixels of any raster under a tile of the frame, whatever its size, grid and CRS."""

import threading
from collections.abc import Callable

import numpy as np
from PIL import Image

from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Plane, overview
from layermill.gis.tiles import Shape, Window
from layermill.workbench.layers.painter import SIDE, Bounds, Tile

#: Gives a window resampled to a shape, with rows and columns as the first two axes. Gaps are 0.
Read = Callable[[Window, Shape], np.ndarray]

_PREVIEW_SIDE = 2560
_MESH = 16


def moved(xy: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Pixel coordinates of one grid as those of another. Without georeferencing, pixel lies on pixel."""
    if source is target or not (source.georeferenced and target.georeferenced):
        return xy
    world = source.to_world(xy)
    if source.crs and target.crs and source.crs != target.crs:
        from layermill.gis.georef.ground import conversion

        world = np.column_stack(conversion(source.crs, target.crs)(*world.T))
    return target.to_pixels(np.nan_to_num(target.unwrapped(world), nan=1e12, posinf=1e12, neginf=1e12))


class Sampler:
    """Views from afar come from a preview that is read once; closer ones read their own window."""

    def __init__(self, read: Read, grid: Grid, frame: Grid) -> None:
        self.read, self.grid, self.frame = read, grid, frame
        self._aligned = (
            grid is frame or not (grid.georeferenced and frame.georeferenced) or grid.matches(frame)
        )
        self._preview_step = 2 ** max(int(np.ceil(np.log2(max(grid.shape) / _PREVIEW_SIDE))), 0)
        self._preview: np.ndarray | None = None
        self._lock = threading.Lock()

    @classmethod
    def of_plane(cls, plane: Plane, grid: Grid, frame: Grid) -> "Sampler":
        def read(window: Window, shape: Shape) -> np.ndarray:
            return overview(_Cut(plane, window), shape)

        return cls(read, grid, frame)

    @classmethod
    def of_mask(cls, mask: Plane, frame: Grid) -> "Sampler":
        """From afar a pixel is set if any under it is, so that a thin stream stays whole."""

        def read(window: Window, shape: Shape) -> np.ndarray:
            small = np.zeros(shape, bool)
            for tile in window.split(2048):
                rows, columns = np.nonzero(mask[tile.slices])
                down = (rows + (tile.top - window.top)) * shape[0] // window.shape[0]
                small[down, (columns + (tile.left - window.left)) * shape[1] // window.shape[1]] = True
            return small

        return cls(read, frame, frame)

    @property
    def bounds(self) -> Bounds:
        steps = np.linspace(0, 1, 5)
        lattice = np.stack(np.meshgrid(steps * self.grid.shape[1], steps * self.grid.shape[0]), -1)
        xy = moved(lattice.reshape(-1, 2), self.grid, self.frame)
        (left, top), (right, bottom) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
        return left, top, right, bottom

    def preview(self) -> np.ndarray:
        with self._lock:
            if self._preview is None:
                whole = Window.whole(self.grid.shape)
                self._preview = self.read(whole, _reduced(whole, self._preview_step))
            return self._preview

    def pixel_at(self, x: float, y: float) -> Window | None:
        column, row = np.floor(moved(np.array([[x, y]]), self.frame, self.grid)[0]).astype(int).tolist()
        inside = 0 <= row < self.grid.shape[0] and 0 <= column < self.grid.shape[1]
        return Window(row, column, row + 1, column + 1) if inside else None

    def sample(self, tile: Tile, side: int = SIDE, spacing: float = 1.0) -> np.ndarray | None:
        """The values at `side` by `side` points from the tile's corner, `spacing` screen pixels apart."""
        rows, columns = self._positions(tile, side, spacing)
        down, across = (
            (rows >= 0) & (rows < self.grid.shape[0]),
            (columns >= 0) & (columns < self.grid.shape[1]),
        )
        if not (inside := down & across).any():
            return None
        apart = np.hypot(rows[0, -1] - rows[0, 0], columns[0, -1] - columns[0, 0]) / (side - 1)
        if (step := 2 ** max(int(np.log2(apart * 1.01 + 1e-9)), 0)) >= self._preview_step:
            window, values = Window.whole(self.grid.shape), self.preview()
        else:
            near = rows[down], columns[across]
            window = Window(*(int(axis.min()) for axis in near), *(int(axis.max()) + 1 for axis in near))
            values = self.read(window, _reduced(window, step))
        at_rows, at_columns = (
            ((axis - start) * (count / length)).clip(0, count - 1).astype(np.intp)
            for axis, start, count, length in zip(
                (rows, columns), window, values.shape, window.shape, strict=False
            )
        )
        taken = values[at_rows[:, 0]].take(at_columns[0], 1) if self._aligned else values[at_rows, at_columns]
        taken[~inside] = 0
        return taken

    def _positions(self, tile: Tile, side: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """The raster's rows and columns. On another grid they are interpolated in a coarse mesh."""
        left, top, _, _ = tile.bounds()
        if self._aligned:
            offsets = (np.arange(side) + 0.5) * spacing * tile.step
            return (top + offsets)[:, None], (left + offsets)[None]
        # The mesh overhangs by a cell, since resizing does not interpolate beyond the outermost centres.
        offsets = (np.arange(-1, _MESH + 1) + 0.5) * side / _MESH * spacing * tile.step
        mesh = np.stack(np.meshgrid(left + offsets, top + offsets), -1).reshape(-1, 2)
        columns, rows = (
            np.asarray(
                Image.fromarray(axis).resize(
                    (side, side), Image.Resampling.BILINEAR, (1, 1, _MESH + 1, _MESH + 1)
                )
            )
            for axis in moved(mesh, self.frame, self.grid)
            .T.reshape(2, _MESH + 2, _MESH + 2)
            .astype(np.float32)
        )
        return rows, columns


def _reduced(window: Window, step: int) -> Shape:
    return -(-window.shape[0] // step), -(-window.shape[1] // step)


class _Cut:
    """A window of a plane, as a plane."""

    def __init__(self, plane: Plane, window: Window) -> None:
        self.plane, self.corner, self.shape = plane, window[:2], window.shape

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        part = np.add(Window.of_slices(slices, self.shape), self.corner * 2)
        return self.plane[Window(*part.tolist()).slices]
