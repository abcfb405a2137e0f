"""Any raster as 8-bit colour, with one tone scale for all its windows."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.raster.bands import Band
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Shape, Window, overview_shape

_VISIBLE_NM = {"red": 650, "green": 555, "blue": 480}
_FULL_SCALES = (1, 255, 4095, 65535)  # reflectance, and 8, 12 and 16 bits
_OVERSHOOT = 1.05  # resampling and glints take a few values past full scale


def colour_positions(bands: tuple[Band, ...]) -> list[int]:
    """Choose the bands to show as red, green and blue.

    Parameters
    ----------
    bands : tuple of Band
        An image's bands.

    Returns
    -------
    list of int
        Three positions from 0: by colour, else by wavelength, else the first three. With fewer than
        three bands, the first is shown in grey.
    """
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
    """A raster as 8-bit colour. `true_colour` and `stretched` make one.

    Parameters
    ----------
    raster : Raster
        The one to three bands that are shown.
    positions : tuple of int
        Which of them are red, green and blue.
    black, white : ndarray of shape (3,)
        The stored values that become 0 and 255 in each colour.
    """

    raster: Raster
    positions: tuple[int, ...]
    black: np.ndarray
    white: np.ndarray

    def planes(
        self, window: Window | None = None, shape: Shape | None = None, *, smooth: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read a window, with its colours first.

        Parameters
        ----------
        window, shape, smooth
            As for `Raster.read`.

        Returns
        -------
        rgb : ndarray of uint8, of shape (3, rows, columns)
        valid : ndarray of bool, of shape (rows, columns)
        """
        image = self.raster.read(window, shape, smooth=smooth)
        bands = image.pixels if self.positions == (0, 1, 2) else image.pixels[list(self.positions)]
        is_as_stored = bands.dtype == np.uint8 and (self.black == 0).all() and (self.white == 255).all()
        if not is_as_stored:
            black = self.black[:, None, None]
            gain = 255 / (self.white[:, None, None] - black)
            bands = np.clip((bands.astype(np.float32) - black) * gain + 0.5, 0, 255)  # 0.5 rounds
        return np.ascontiguousarray(bands, np.uint8), image.valid

    def read(
        self, window: Window | None = None, shape: Shape | None = None, *, smooth: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read a window as `planes` does, but with its colours last: (rows, columns, 3)."""
        planes, valid = self.planes(window, shape, smooth=smooth)
        return np.stack(list(planes), axis=2), valid

    def overview(self, longest: int = 1600) -> np.ndarray:
        """Read the whole picture at no more than `longest` pixels a side, with white for missing data."""
        rgb, valid = self.read(shape=overview_shape(self.raster.shape, longest))
        rgb[~valid] = 255
        return rgb


def _picture(raster: Raster, black: object, white: object) -> Picture:
    positions = colour_positions(raster.bands)
    distinct = list(dict.fromkeys(positions))
    return Picture(
        raster.select(distinct),
        positions=tuple(map(distinct.index, positions)),
        black=np.broadcast_to(np.asarray(black, np.float32), 3),
        white=np.broadcast_to(np.asarray(white, np.float32), 3),
    )


def true_colour(raster: Raster) -> Picture:
    """Show a scan or a photo in its own colours.

    Parameters
    ----------
    raster : Raster
        The image.

    Returns
    -------
    Picture
        Black is 0, and white is 1, 255, 4095 or 65535: the least that the values fit.
    """
    if raster.dtype == np.uint8:
        return _picture(raster, 0, 255)
    brightest = float(np.percentile(raster.sample[colour_positions(raster.bands)], 99.9))
    white = next((scale for scale in _FULL_SCALES if brightest <= scale * _OVERSHOOT), brightest)
    return _picture(raster, 0, white)


def stretched(raster: Raster, percent: float = 1.0) -> Picture:
    """Show imagery with each band stretched between two percentiles of the whole image.

    Parameters
    ----------
    raster : Raster
        The image.
    percent : float
        The percentage of pixels that become black, and likewise white.

    Returns
    -------
    Picture
    """
    sample = raster.sample[colour_positions(raster.bands)]
    black, white = np.percentile(sample, [percent, 100 - percent], axis=1)
    is_flat = white <= black  # such a band is shown in middle grey
    black = np.where(is_flat, black - abs(black) - 1, black)
    white = np.where(is_flat, white + abs(white) + 1, white)
    return _picture(raster, black, white)
