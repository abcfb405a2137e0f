"""The black or white margin round an image that was turned or cut, which files seldom declare."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, starmap

import numpy as np

from layermill.gis.notes import note
from layermill.gis.planes import Slices, nearest_indices
from layermill.gis.raster.image import Raster, stack_bands
from layermill.gis.raster.mosaics import MosaicSource
from layermill.gis.raster.sources import Source
from layermill.gis.tiles import TILE, Shape, Window, tiles

log = logging.getLogger(__name__)

#: A collar holds at least this share of the image's edge. A bright roof or a shadow at the edge holds less.
_LEAST_EDGE_SHARE = 0.02
#: Roofs and glare are white too, so a white collar also reaches a corner, or else holds this share.
_LEAST_WHITE_EDGE_SHARE = 0.2
#: Elsewhere in the image its value is rarer than this. On a scan it would be the paper's.
_MOST_INNER_SHARE = 0.05
#: White must be so many times commoner on the edge than within. Scattered glare reaches the edge too.
_WHITE_EDGE_EXCESS = 4
#: JPEG leaves ripples of about so many levels along a collar's border.
_RIPPLE = 8
_EDGE_PIXELS = 256
#: GDAL's cache keeps about so many decoded pixels for the reads that follow.
_CACHED_PIXELS = 64e6


@dataclass(frozen=True, eq=False)
class _Inside:
    """The plane that is true between the first and last real pixel of both its row and its column."""

    shape: Shape
    first_columns: np.ndarray
    last_columns: np.ndarray
    first_rows: np.ndarray
    last_rows: np.ndarray

    @classmethod
    def empty(cls, shape: Shape) -> "_Inside":
        rows, columns = shape
        return cls(
            shape, np.full(rows, columns), np.full(rows, -1), np.full(columns, rows), np.full(columns, -1)
        )

    def widen(self, is_real: np.ndarray, window: Window) -> None:
        down, across = window.slices
        _widen(self.first_columns[down], self.last_columns[down], is_real, window.left)
        _widen(self.first_rows[across], self.last_rows[across], is_real.T, window.top)

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        down, across = window.slices
        rows, columns = np.ogrid[down, across]
        in_row = (columns >= self.first_columns[down, None]) & (columns <= self.last_columns[down, None])
        return in_row & (rows >= self.first_rows[across]) & (rows <= self.last_rows[across])


def _widen(firsts: np.ndarray, lasts: np.ndarray, is_real: np.ndarray, start: int) -> None:
    has_any = is_real.any(axis=1)
    stop = start + is_real.shape[1]
    np.minimum(firsts, start + is_real.argmax(axis=1), out=firsts, where=has_any)
    np.maximum(lasts, stop - 1 - is_real[:, ::-1].argmax(axis=1), out=lasts, where=has_any)


def without_collar(raster: Raster, nodata: float | None = None) -> Raster:
    """Hide an undeclared collar: black or white in all bands, and reaching in from the image's edge.

    Parameters
    ----------
    raster : Raster
        An image of the ground. In a mask or a grid of depths, 0 has a meaning of its own.
    nodata : float, optional
        The user's `nodata` option. If it is given, the user has said what is missing.

    Returns
    -------
    Raster
        The same raster if it has no collar. Black and white within the image stay.
    """
    if nodata is not None:
        return raster
    for source in raster.sources:
        if isinstance(source, MosaicSource):
            raster = raster.with_source(source, source.restricted(list(map(_inside_of_tile, source.parts))))
    for inside in _within_collars(raster):
        raster = raster.restricted(inside)
    return raster


def _inside_of_tile(tile: Source) -> list[_Inside]:
    """A tile's collar would hide its neighbour's ground. Its corners tell whether to read more of it."""
    raster = stack_bands([tile])
    has_blank_corner = any(_reaches_a_corner(raster, level) for level in _fill_levels(raster).values())
    insides = list(_within_collars(raster)) if has_blank_corner else []
    tile.close()
    return insides


def _within_collars(raster: Raster) -> Iterator[_Inside]:
    """Yield what lies within a black collar, and within a white one, if the raster has them."""
    edge = np.hstack(list(_edges(raster)))
    edge_length = 2 * sum(min(side, _EDGE_PIXELS) for side in raster.shape)
    for colour, level in _fill_levels(raster).items():
        count = (edge == level).all(axis=0).sum()
        if count < max(_LEAST_EDGE_SHARE * edge_length, 4):
            continue
        if level and count < _LEAST_WHITE_EDGE_SHARE * edge_length and not _reaches_a_corner(raster, level):
            continue
        most_inner_share = min(_MOST_INNER_SHARE, count / edge_length / _WHITE_EDGE_EXCESS if level else 1)
        if inside := _within_level(raster, colour, level, most_inner_share):
            yield inside
            raster = raster.restricted(inside)


def _reaches_a_corner(raster: Raster, level: float) -> bool:
    places = product(*((0, side - 1) for side in raster.shape))
    corners = (raster.read(Window(row, column, row + 1, column + 1)) for row, column in places)
    return any(corner.valid.all() and (corner.pixels == level).all() for corner in corners)


def _edges(raster: Raster) -> Iterator[np.ndarray]:
    """Yield the valid ones of up to a few hundred pixels along each of the four sides."""
    rows, columns = raster.shape
    # In this order and at full size, the sides of a JPEG cost no decoding of their own.
    sides = (0, 0, 1, columns), (0, 0, rows, 1), (0, columns - 1, rows, columns), (rows - 1, 0, rows, columns)
    longest = max(raster.shape) if rows * columns <= _CACHED_PIXELS else _EDGE_PIXELS
    for side in starmap(Window, sides):
        height, width = side.shape
        image = raster.read(side, (min(height, longest), min(width, longest)))
        picked = nearest_indices(image.valid.size, min(image.valid.size, _EDGE_PIXELS))
        yield image.pixels.reshape(len(image.pixels), -1)[:, picked[image.valid.ravel()[picked]]]


def _fill_levels(raster: Raster) -> dict[str, float]:
    if raster.dtype.kind == "u":
        return {"black": 0, "white": np.iinfo(raster.dtype).max}
    # In one band of heights or of an index, 0 is a measurement like any other.
    return {"black": 0} if len(raster.bands) > 1 else {}


def _within_level(raster: Raster, colour: str, level: float, most_inner_share: float) -> _Inside | None:
    ripple = _RIPPLE if raster.dtype == np.uint8 and len(raster.bands) >= 3 else 0
    inside = _Inside.empty(raster.shape)
    valid_count = 0
    real_count = 0
    for image in map(raster.read, tiles(raster.shape)):
        beyond = image.pixels < level - ripple if level else np.abs(image.pixels) > ripple
        is_real = beyond.any(axis=0) & image.valid
        inside.widen(is_real, image.window)
        valid_count += int(np.count_nonzero(image.valid))
        real_count += int(np.count_nonzero(is_real))
    inner_count = sum(np.count_nonzero(inside[tile.slices]) for tile in tiles(raster.shape, 2 * TILE))
    declared_count = np.prod(raster.shape) - valid_count
    stray_count = inner_count - real_count - declared_count
    if not real_count or stray_count > most_inner_share * inner_count:
        return None
    share = float(1 - real_count / valid_count)
    name = raster.paths[0].name if raster.paths else "the image"
    if note("collars", image=name, colour=colour, share=round(share, 3)):
        message = "%s has a %s collar (%.0f%%), which is taken for nodata. To keep it, give `nodata=nan`."
        log.info(message, raster.name, colour, 100 * share)
    return inside
