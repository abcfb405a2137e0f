"""The GIST descriptor: the mean response of each Gabor filter in each cell of a 4 x 4 grid."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageOps
from scipy import fft

from layermill.scenes.descriptors.gabor import BANKS

SIDE = 256
_CELLS = 4
_MARGIN = 32
_PADDED = SIDE + 2 * _MARGIN
# The prefilter's parameters, as published with Oliva and Torralba's LMgist.
_PREFILTER_MARGIN = 5
_PREFILTER_CYCLES = 4
_CONTRAST_FLOOR = 0.2
#: Frequencies where a filter's gain is below this are left out, unless the exact values are asked for.
_FAINTEST_GAIN = 0.0001
#: A response's magnitude has finer detail than the response, so even a narrow band gets this many.
_MIN_SAMPLES = 192


@dataclass(frozen=True)
class _Band:
    """One filter, cut to the box of the centred spectrum that it passes."""

    box: tuple[slice, slice]
    gain: np.ndarray
    row_weights: np.ndarray
    column_weights: np.ndarray

    def cell_means(self, spectrum: np.ndarray) -> np.ndarray:
        """Return the mean magnitude of this filter's response in each cell of the grid."""
        # Moving a band to the origin changes only the response's phase, and a small box gives the
        # same response on a coarser grid.
        response = np.abs(fft.ifft2(spectrum[self.box] * self.gain, norm="forward", overwrite_x=True))
        return self.row_weights @ response @ self.column_weights.T


def gist(pixels: np.ndarray, bank: str = "half-peak", *, exact: bool = False) -> np.ndarray:
    """Compute the GIST descriptor of a picture.

    Parameters
    ----------
    pixels : ndarray of shape (rows, columns) or (rows, columns, 3)
        A grey or RGB picture. Its central square is used, at 256 pixels.
    bank : {'half-peak', 'classic'}
        The Gabor filter bank.
    exact : bool
        Filter at full resolution, which is slower and changes the descriptor by under 1%.

    Returns
    -------
    ndarray of shape (512,)
        The mean responses, ordered by scale, orientation, cell column and cell row.
    """
    padded = np.pad(_prefiltered(_grey_square(pixels)), _MARGIN, "symmetric")
    spectrum = fft.fftshift(fft.fft2(padded, norm="forward"))
    bands = _bands(bank, 0.0 if exact else _FAINTEST_GAIN)
    means = [band.cell_means(spectrum).T for band in bands]
    return np.maximum(np.ravel(means), 0)


def _grey_square(pixels: np.ndarray) -> np.ndarray:
    """Return the central square in grey, stretched to 0..255. A flat picture becomes black."""
    grey = pixels.astype(np.float32)
    if grey.ndim == 3:
        colours = grey[..., :3]
        grey = colours @ np.ones(colours.shape[2], np.float32)
    if grey.shape != (SIDE, SIDE):
        grey = np.asarray(ImageOps.fit(Image.fromarray(grey), (SIDE, SIDE), Image.Resampling.BILINEAR))
    spread = np.ptp(grey)
    is_flat = spread <= 1e-5 * np.abs(grey).max()  # resizing leaves rounding noise
    return np.zeros_like(grey) if is_flat else (grey - grey.min()) * (255 / spread)


def _prefiltered(grey: np.ndarray) -> np.ndarray:
    """Remove the slow changes from the log brightness, and divide it by the local contrast."""
    brightness = np.pad(np.log1p(grey), _PREFILTER_MARGIN, "symmetric")
    blur = _blur_matrix()
    detail = brightness - blur @ brightness @ blur
    contrast = np.sqrt(np.abs(blur @ detail**2 @ blur))
    inside = slice(_PREFILTER_MARGIN, -_PREFILTER_MARGIN)
    return (detail / (_CONTRAST_FLOOR + contrast))[inside, inside]


@cache
def _blur_matrix() -> np.ndarray:
    """Return the prefilter's low-pass along one axis as a matrix, which beats an FFT of 266 points."""
    size = SIDE + 2 * _PREFILTER_MARGIN
    gain = 0.5 ** ((np.arange(size // 2 + 1) / _PREFILTER_CYCLES) ** 2)
    return fft.irfft(fft.rfft(np.eye(size)) * gain, size).round(12).astype(np.float32)


@cache
def _bands(bank: str, faintest: float) -> list[_Band]:
    """Cut each filter of a bank down to the frequencies where its gain is at least `faintest`."""
    frequencies = fft.fftshift(fft.fftfreq(_PADDED))
    gains = BANKS[bank](frequencies[None], frequencies[:, None])
    bands = []
    for gain in gains.reshape(-1, _PADDED, _PADDED):
        rows = _passband(gain.max(axis=1) >= faintest)
        columns = _passband(gain.max(axis=0) >= faintest)
        box = rows, columns
        kept = np.where(gain[box] > 1e-12, gain[box], 0).astype(np.float32)  # subnormal numbers are slow
        bands.append(_Band(box, kept, *map(_cell_weights, kept.shape)))
    return bands


def _passband(passed: np.ndarray) -> slice:
    """Return a slice around all `passed` frequencies, of a length that is quick to transform."""
    first, last = np.flatnonzero(passed)[[0, -1]]
    length = min(fft.next_fast_len(max(last + 1 - first, _MIN_SAMPLES), real=True), _PADDED)
    start = np.clip((first + last + 1 - length) // 2, 0, _PADDED - length)
    return slice(start, start + length)


@cache
def _cell_weights(samples: int) -> np.ndarray:
    """Return the weights, (cell, sample), that average the Fourier interpolation of coarse samples."""
    in_cell = np.repeat(np.eye(_CELLS), SIDE // _CELLS, axis=1)
    pixel_weights = np.pad(in_cell, ((0, 0), (_MARGIN, _MARGIN))) * _CELLS / SIDE
    low_frequencies = fft.rfft(pixel_weights)[:, : samples // 2 + 1]
    return fft.irfft(low_frequencies, samples).astype(np.float32)
