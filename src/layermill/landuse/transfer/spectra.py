"""A few of an image's pixels, by which to tell whether other pixels are like anything in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layermill.gis.tiles import spans

_BATCH = 1024
_WILD_PERCENT = 1


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """Return at most so many rows, drawn by lot but the same ones each time."""
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]


def band_spreads(pixels: np.ndarray) -> np.ndarray:
    """Return the deviation of each band of (n, bands) pixels, with the extremes clipped. None is 0."""
    low, high = np.percentile(pixels, [_WILD_PERCENT, 100 - _WILD_PERCENT], axis=0)
    spreads = pixels.clip(low, high).std(axis=0)
    return np.where(spreads > 1e-6 * abs(high), spreads, 0.05 * abs(high) + 1e-6)


@dataclass(frozen=True)
class Spectra:
    """Pixels among which to find the most alike.

    A distance is the root mean square, over the bands, of the difference in units of `spreads`.

    Attributes
    ----------
    pixels : ndarray of shape (n, bands)
        Their values.
    spreads : ndarray
        The unit of each band.
    """

    pixels: np.ndarray
    spreads: np.ndarray

    def nearest(self, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each of (n, bands) other pixels, the index of the most alike and the distance to it."""
        own = self._standardised(self.pixels)
        half_norms = np.sum(own**2, axis=1) / 2
        indices = np.empty(len(others), np.intp)
        distances = np.empty(len(others))
        for span in spans(len(others), _BATCH):
            batch = self._standardised(others[span])
            indices[span] = (half_norms - batch @ own.T).argmin(axis=1)
            distances[span] = np.sqrt(np.mean((batch - own[indices[span]]) ** 2, axis=1))
        return indices, distances

    @cached_property
    def spacings(self) -> np.ndarray:
        """How far each pixel is from the most alike in the other half of them, which noise alone explains."""
        spacings = np.zeros(len(self.pixels))
        for half in range(2 if len(self.pixels) > 1 else 0):
            others = Spectra(self.pixels[1 - half :: 2], self.spreads)
            spacings[half::2] = others.nearest(self.pixels[half::2])[1]
        return spacings

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.pixels.mean(axis=0)

    def _standardised(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels - self._centre) / self.spreads).astype(np.float32)
