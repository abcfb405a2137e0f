"""Adjoining tiles of one grid, read as one image."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine

from layermill.errors import InputError, listing
from layermill.gis.planes import Plane, nearest_indices
from layermill.gis.raster.sources import Source, missing_values
from layermill.gis.tiles import Shape, Window

_MOST_OPEN = 64  # file handles; macOS allows a process 256
_ALIGNED_WITHIN_PX = 0.05


class MosaicSource:
    """Adjoining files as one source of pixels.

    Where files overlap, the first with data shows. Ground between them is missing.

    Parameters
    ----------
    parts : sequence of Source
        Files or products with the same bands, on one pixel grid. Named bands may come in any order.
    """

    gaps = "no tile"

    def __init__(self, parts: Sequence[Source]) -> None:
        first = parts[0]
        corners = np.array([_corner_on(first, part) for part in parts])
        top, left = corners.min(axis=0).tolist()
        self.parts = list(parts)
        self._keep: Sequence[Sequence[Plane]] = [()] * len(parts)
        self._band_orders = [_band_order(first, part) for part in parts]
        # Each part's first (row, column) in the mosaic, and the one just past its last.
        self._starts = corners - (top, left)
        self._stops = self._starts + [part.grid.shape for part in parts]
        self._open: OrderedDict[int, None] = OrderedDict()  # the parts last read, latest last
        self._lock = threading.Lock()
        shape = tuple(self._stops.max(axis=0).tolist())
        transform = first.grid.transform @ Affine.translation(left, top)
        self.grid = replace(first.grid, shape=shape, transform=transform)
        self.paths = tuple(path for part in parts for path in part.paths)
        self.bands = first.bands
        self.bad_bands = first.bad_bands
        self.nodata = first.nodata
        self.dtype = first.dtype
        self.tags = first.tags
        self.colormap = first.colormap

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_open")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _open=OrderedDict())

    def restricted(self, keep: Sequence[Sequence[Plane]]) -> "MosaicSource":
        """Return this mosaic with each part's pixels missing wherever one of its boolean planes is false."""
        other = copy.copy(self)
        other._keep = keep
        return other

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Read bands and their mask, as `FileSource.read` does."""
        pixels = np.zeros((len(positions), *shape), self.dtype)
        hidden = np.ones(shape, bool)
        rows = nearest_indices(window.shape[0], shape[0])
        columns = nearest_indices(window.shape[1], shape[1])
        for number, extent in self._parts_under(window):
            shared = window.overlap(extent)
            shared_rows, shared_columns = shared.within(window)
            down = slice(*np.searchsorted(rows, [shared_rows.start, shared_rows.stop]))
            across = slice(*np.searchsorted(columns, [shared_columns.start, shared_columns.stop]))
            unfilled = hidden[down, across]
            if unfilled.any():
                in_part = Window.of_slices(shared.within(extent), extent.shape)
                values, valid = self._read_part(number, positions, in_part, unfilled.shape, smooth)
                np.copyto(pixels[:, down, across], values, where=unfilled & valid)
                hidden[down, across] &= ~valid
        return pixels, hidden

    def close(self) -> None:
        """Give up the files' handles until they are next read."""
        for part in self.parts:
            part.close()

    def _parts_under(self, window: Window) -> Iterator[tuple[int, Window]]:
        """Yield the number of each part that a window touches, and its extent in the mosaic."""
        overlaps = (self._starts < (window.bottom, window.right)) & (self._stops > (window.top, window.left))
        for number in np.flatnonzero(overlaps.all(axis=1)).tolist():
            yield number, Window(*self._starts[number].tolist(), *self._stops[number].tolist())

    def _read_part(
        self, number: int, positions: Sequence[int], window: Window, shape: Any, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read one file's bands, and where any of them has data."""
        part = self.parts[number]
        positions = [self._band_orders[number][position] for position in positions]
        values, hidden = part.read(positions, window, shape, smooth)
        self._note_open(number)
        empty = np.ones(shape, bool)
        for band, position in zip(values, positions, strict=True):
            gaps = missing_values(band, part.nodata[position])
            empty &= False if gaps is None else gaps
        if hidden is not None:
            empty |= hidden
        for keep in self._keep[number]:
            empty |= ~keep[window.slices][np.ix_(*map(nearest_indices, window.shape, shape))]
        return values, ~empty

    def _note_open(self, number: int) -> None:
        """Count a part as just read, and close the one longest unread if too many are open."""
        with self._lock:
            self._open[number] = None
            self._open.move_to_end(number)
            if len(self._open) > _MOST_OPEN:
                oldest, _ = self._open.popitem(last=False)
                self.parts[oldest].close()


def _corner_on(first: Source, part: Source) -> tuple[int, int]:
    """Find the row and column of a file's corner on the first file's grid. Refuse one that does not fit."""
    if not part.grid.georeferenced or part.grid.placement is not None:
        raise InputError(
            f"{part.paths[0]}: has no map transform, so it has no place in a mosaic. Rectify it first."
        )
    rows, columns = part.grid.shape
    corners = np.array([[0, 0], [columns, 0], [0, rows]], float)
    shifts = first.grid.to_pixels(part.grid.to_world(corners)) - corners
    whole_shift = shifts[0].round()
    if part.grid.crs != first.grid.crs or np.abs(shifts - whole_shift).max() > _ALIGNED_WITHIN_PX:
        raise InputError(
            f"{part.paths[0]}: is not on the pixel grid of {first.paths[0]}. Join the tiles with gdalwarp."
        )
    column, row = whole_shift
    return int(row), int(column)


def _band_order(first: Source, part: Source) -> list[int]:
    """Find the position in a tile of each of the first tile's bands. Refuse a tile whose bands differ."""
    wanted = _band_keys(first)
    held = _band_keys(part)
    by_position = wanted is None or held is None
    if wanted is None or held is None:
        order = list(range(len(part.bands)))
    elif sorted(wanted) == sorted(held):
        order = [held.index(key) for key in wanted]
    else:
        raise InputError(
            f"{part.paths[0]}: has other bands ({listing(held)}) than {first.paths[0]} ({listing(wanted)}). "
            "Give them the same names, or leave it out."
        )
    if _storage(part, order, by_position) != _storage(first, range(len(first.bands)), by_position):
        raise InputError(
            f"{part.paths[0]}: has other bands, type, scale or nodata than {first.paths[0]}. Leave it out."
        )
    return order


def _band_keys(tile: Source) -> list[str] | None:
    """Return what tells a tile's bands apart: their names, or else their wavelengths, or None."""
    names = [band.name.casefold() for band in tile.bands]
    is_numbered = [band.name for band in tile.bands] == [f"b{number + 1}" for number in range(len(names))]
    if is_numbered and all(band.wavelength_nm for band in tile.bands):
        names = [f"{band.wavelength_nm:.1f} nm" for band in tile.bands]
    elif is_numbered:
        return None
    return names if len(set(names)) == len(names) else None


def _storage(tile: Source, order: Sequence[int], with_colours: bool) -> tuple[Any, ...]:
    """Give what must be equal in tiles whose stored values mean the same."""
    nodata = repr([tile.nodata[position] for position in order])  # NaN does not equal itself
    bands = [tile.bands[position] for position in order]
    return tile.dtype, nodata, [(band.scale, band.offset, with_colours and band.colour) for band in bands]
