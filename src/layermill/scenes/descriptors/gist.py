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
_PREFILTER_MARGIN = 5
_PREFILTER_CYCLES = 4
#: Frequencies where a filter's gain is below this are left out, unless the exact values are asked for.
_FAINTEST_GAIN = 0.0001
#: A response's magnitude has finer detail than the response, so even a narrow band gets this many.
_FEWEST_SAMPLES = 192


@dataclass(frozen=True)
class _Band:
    """One filter, cut to the box of the centred spectrum that it passes."""

    box: tuple[slice, slice]
    gain: np.ndarray
    row_weights: np.ndarray
    column_weights: np.ndarray

    def cell_means(self, spectrum: np.ndarray) -> np.ndarray:
        # Moving a band to the origin changes only the response's phase, and a small box gives the
        # same response on a coarser grid.
        response = np.abs(fft.ifft2(spectrum[self.box] * self.gain, norm="forward", overwrite_x=True))
        return self.row_weights @ response @ self.column_weights.T


def gist(pixels: np.ndarray, bank: str = "half-peak", *, exact: bool = False) -> np.ndarray:
    """The 512 values of a grey or RGB picture, ordered by scale, orientation, cell column and cell row."""
    padded = np.pad(_prefiltered(_grey_square(pixels)), _MARGIN, "symmetric")
    spectrum = fft.fftshift(fft.fft2(padded, norm="forward"))
    means = [band.cell_means(spectrum).T for band in _bands(bank, 0.0 if exact else _FAINTEST_GAIN)]
    return np.maximum(np.ravel(means), 0)


def _grey_square(pixels: np.ndarray) -> np.ndarray:
    """The central square in grey, stretched to 0..255. A flat picture becomes black."""
    grey = pixels.astype(np.float32)
    if grey.ndim == 3:
        grey = grey[..., :3] @ np.ones(min(grey.shape[2], 3), np.float32)
    if grey.shape != (SIDE, SIDE):
        grey = np.asarray(ImageOps.fit(Image.fromarray(grey), (SIDE, SIDE), Image.Resampling.BILINEAR))
    spread = np.ptp(grey)
    is_flat = spread <= 1e-5 * np.abs(grey).max()  # resizing leaves rounding noise
    return np.zeros_like(grey) if is_flat else (grey - grey.min()) * (255 / spread)


def _prefiltered(grey: np.ndarray) -> np.ndarray:
    """Log brightness without its slow changes, divided by the local contrast."""
    brightness = np.pad(np.log1p(grey), _PREFILTER_MARGIN, "symmetric")
    blur = _blur_matrix()
    detail = brightness - blur @ brightness @ blur
    contrast = np.sqrt(np.abs(blur @ detail**2 @ blur))
    inside = slice(_PREFILTER_MARGIN, -_PREFILTER_MARGIN)
    return (detail / (0.2 + contrast))[inside, inside]


@cache
def _blur_matrix() -> np.ndarray:
    """The prefilter's Gaussian low-pass along one axis. As a matrix it beats an FFT of 266 points."""
    size = SIDE + 2 * _PREFILTER_MARGIN
    gain = 0.5 ** ((np.arange(size // 2 + 1) / _PREFILTER_CYCLES) ** 2)
    return fft.irfft(fft.rfft(np.eye(size)) * gain, size).round(12).astype(np.float32)


@cache
def _bands(bank: str, faintest: float) -> list[_Band]:
    frequencies = fft.fftshift(fft.fftfreq(_PADDED))
    bands = []
    for gain in BANKS[bank](frequencies[None], frequencies[:, None]).reshape(-1, _PADDED, _PADDED):
        box = _span(gain.max(axis=1) >= faintest), _span(gain.max(axis=0) >= faintest)
        kept = np.where(gain[box] > 1e-12, gain[box], 0).astype(np.float32)  # subnormal numbers are slow
        bands.append(_Band(box, kept, *map(_cell_weights, kept.shape)))
    return bands


def _span(passed: np.ndarray) -> slice:
    """A slice that holds all that is `passed`, of a length that is quick to transform."""
    first, last = np.flatnonzero(passed)[[0, -1]]
    length = min(fft.next_fast_len(max(last + 1 - first, _FEWEST_SAMPLES), real=True), _PADDED)
    start = np.clip((first + last + 1 - length) // 2, 0, _PADDED - length)
    return slice(start, start + length)


@cache
def _cell_weights(samples: int) -> np.ndarray:
    """(cell, sample) weights that give each cell's mean of the Fourier interpolation of coarse samples."""
    cells = np.pad(np.repeat(np.eye(_CELLS), SIDE // _CELLS, axis=1), ((0, 0), (_MARGIN, _MARGIN)))
    return fft.irfft(fft.rfft(cells * _CELLS / SIDE)[:, : samples // 2 + 1], samples).astype(np.float32)
