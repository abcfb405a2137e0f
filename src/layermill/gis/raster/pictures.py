"""Any raster as 8-bit colour, with one tone scale for all its windows."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.raster.bands import Band
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Shape, Window, overview_shape

_VISIBLE_NM = {"red": 650, "green": 555, "blue": 480}


def colour_positions(bands: tuple[Band, ...]) -> list[int]:
    """Which bands to show as red, green and blue: by name, else by wavelength, else the first three."""
    colours = [band.colour for band in bands]
    if all(colour in colours for colour in _VISIBLE_NM):
        return [colours.index(colour) for colour in _VISIBLE_NM]
    if len(bands) < 3:
        return [0, 0, 0]
    known = np.array([band.wavelength_nm or np.inf for band in bands])
    nearest = [int(np.abs(known - wanted).argmin()) for wanted in _VISIBLE_NM.values()]
    return nearest if len(set(nearest)) == 3 else [0, 1, 2]


@dataclass(frozen=True)
class Picture:
    """Three bands of a raster, and the stored values that are black and white in each."""

    raster: Raster
    positions: tuple[int, ...]
    black: np.ndarray
    white: np.ndarray

    def planes(
        self, window: Window | None = None, shape: Shape | None = None, *, smooth: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """uint8 (3, rows, columns), and where it is valid."""
        image = self.raster.read(window, shape, smooth=smooth)
        bands = image.pixels if self.positions == (0, 1, 2) else image.pixels[list(self.positions)]
        if bands.dtype != np.uint8 or self.black.any() or (self.white != 255).any():
            black, white = self.black[:, None, None], self.white[:, None, None]
            bands = np.clip((bands.astype(np.float32) - black) * (255 / (white - black)) + 0.5, 0, 255)
        return np.ascontiguousarray(bands, np.uint8), image.valid

    def read(
        self, window: Window | None = None, shape: Shape | None = None, *, smooth: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """uint8 (rows, columns, 3), and where it is valid."""
        planes, valid = self.planes(window, shape, smooth=smooth)
        return np.stack(list(planes), axis=2), valid

    def overview(self, longest: int = 1600) -> np.ndarray:
        """The whole picture, shrunk if need be, with white where data is missing."""
        rgb, valid = self.read(shape=overview_shape(self.raster.shape, longest))
        rgb[~valid] = 255
        return rgb


def _picture(raster: Raster, black: object, white: object) -> Picture:
    positions = colour_positions(raster.bands)
    distinct = list(dict.fromkeys(positions))
    low, high = (np.broadcast_to(np.asarray(level, np.float32), 3) for level in (black, white))
    return Picture(raster.select(distinct), tuple(map(distinct.index, positions)), low, high)


def true_colour(raster: Raster) -> Picture:
    """A scan or photo in its own colours: white is 1, 255, 4095 or 65535, whichever the values fit."""
    if raster.dtype == np.uint8:
        return _picture(raster, 0, 255)
    brightest = float(np.percentile(raster.sample[colour_positions(raster.bands)], 99.9))
    return _picture(
        raster, 0, next((top for top in (1, 255, 4095, 65535) if brightest <= top * 1.05), brightest)
    )


def stretched(raster: Raster, percent: float = 1.0) -> Picture:
    """Imagery with each band stretched between two percentiles of the whole image."""
    black, white = np.percentile(
        raster.sample[colour_positions(raster.bands)], [percent, 100 - percent], axis=1
    )
    flat = white <= black
    return _picture(
        raster, np.where(flat, black - abs(black) - 1, black), np.where(flat, white + abs(white) + 1, white)
    )
