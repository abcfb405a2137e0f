"""Adjoining tiles of one grid, read as one image."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine

from layermill.errors import InputError
from layermill.gis.planes import nearest_indices
from layermill.gis.raster.sources import FileSource, missing_values
from layermill.gis.tiles import Shape, Window

_MOST_OPEN = 64


class MosaicSource:
    """Where tiles overlap, the first with data shows. Ground between tiles is missing."""

    gaps = "no tile"

    def __init__(self, parts: Sequence[FileSource]) -> None:
        first = parts[0]
        corners = np.array([_corner(part, first) for part in parts])
        origin = corners.min(axis=0)
        places = np.hstack([corners - origin, corners - origin + [part.grid.shape for part in parts]])
        self._parts, self._places = list(parts), places
        self._open: OrderedDict[int, None] = OrderedDict()
        self._lock = threading.Lock()
        moved = first.grid.transform @ Affine.translation(*origin[::-1].tolist())
        self.grid = replace(first.grid, shape=tuple(places[:, 2:].max(axis=0).tolist()), transform=moved)
        self.paths = tuple(path for part in parts for path in part.paths)
        self.bands, self.nodata, self.dtype = first.bands, first.nodata, first.dtype
        self.tags, self.colormap = first.tags, first.colormap

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_open")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _open=OrderedDict())

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        pixels, hidden = np.zeros((len(positions), *shape), self.dtype), np.ones(shape, bool)
        rows, columns = nearest_indices(window.shape[0], shape[0]), nearest_indices(window.shape[1], shape[1])
        touching = (self._places[:, :2] < window[2:]) & (self._places[:, 2:] > window[:2])
        for number in np.flatnonzero(touching.all(axis=1)).tolist():
            place = Window(*self._places[number].tolist())
            shared = window.overlap(place)
            down, across = (
                slice(*np.searchsorted(axis, [part.start, part.stop]))
                for axis, part in zip((rows, columns), shared.within(window), strict=True)
            )
            wanted = hidden[down, across]
            if wanted.any():
                own = Window.of_slices(shared.within(place), place.shape)
                values, shown = self._read_part(number, positions, own, wanted.shape, smooth)
                np.copyto(pixels[:, down, across], values, where=wanted & shown)
                wanted &= ~shown
        return pixels, hidden

    def _read_part(
        self, number: int, positions: Sequence[int], window: Window, shape: Any, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        part = self._parts[number]
        values, hidden = part.read(positions, window, shape, smooth)
        with self._lock:
            self._open[number] = None
            self._open.move_to_end(number)
            if len(self._open) > _MOST_OPEN:
                self._parts[self._open.popitem(last=False)[0]].close()
        empty = np.ones(shape, bool)
        for band, position in zip(values, positions, strict=True):
            gaps = missing_values(band, part.nodata[position])
            empty &= False if gaps is None else gaps
        return values, ~empty if hidden is None else ~(empty | hidden)


def _corner(part: FileSource, first: FileSource) -> np.ndarray:
    """The (row, column) of a tile's corner on the first tile's grid."""
    if not part.grid.georeferenced or part.grid.placement is not None:
        raise InputError(
            f"{part.path}: has no map transform, so it has no place in a mosaic. Rectify it first."
        )
    steps = np.array([[0, 0], [part.grid.shape[1], 0], [0, part.grid.shape[0]]], float)
    found = first.grid.to_pixels(part.grid.to_world(steps))
    if part.grid.crs != first.grid.crs or np.abs(found - steps - found[0].round()).max() > 0.05:
        raise InputError(
            f"{part.path}: is not on the pixel grid of {first.path}. Join the tiles with gdalwarp."
        )
    kinds = [
        (tile.dtype, repr(tile.nodata), [(b.scale, b.offset, b.colour) for b in tile.bands])
        for tile in (part, first)
    ]
    if kinds[0] != kinds[1]:
        raise InputError(f"{part.path}: has other bands, type or nodata than {first.path}. Leave it out.")
    return found[0, ::-1].round().astype(np.int64)
