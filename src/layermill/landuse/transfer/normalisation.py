"""Relative radiometric normalisation: a gain and a bias for each band, fitted on unchanged ground.

Which ground is unchanged is found by iteration, as in IR-MAD (Canty and Nielsen 2008): fit, set aside the
places whose residuals are far from the others', and fit again.
"""

from dataclasses import dataclass

import numpy as np

from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, by_tile, sample_tiles, tiles
from layermill.landuse.transfer.spectra import band_spreads, thinned

_ITERATIONS = 12
_FIRST_TRIMS = 4  # so many iterations keep the best half, which no cloud can then draw to itself
_SAMPLE_TILE_PX = 256
_LEAST_DIFFERENCE = 0.15  # of a band's spread
# Unchanged ground differs by less than this many times the median difference.
_UNCHANGED_MEDIANS = 2


def scattered_pixels(raster: Raster, count: int, tile_count: int) -> np.ndarray:
    """Return the (2, n) rows and columns of about `count` valid pixels, in some tiles all over an image."""
    # The data may be a sliver that a few tiles miss.
    for windows in (sample_tiles(raster.shape, _SAMPLE_TILE_PX, tile_count), tiles(raster.shape)):
        parts = [np.argwhere(raster.valid[window.slices]) + window[:2] for window in windows]
        if total := sum(map(len, parts)):
            break
    return np.vstack([thinned(part, round(count * len(part) / total)) for part in parts]).T


def box_means(raster: Raster, rows: np.ndarray, columns: np.ndarray, radius: int) -> np.ndarray:
    """Return the (n, bands) mean stored values in squares about some pixels, or NaN where all is nodata."""
    means = np.empty((len(rows), len(raster.bands)))
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1, 1)
    for _, inside in by_tile(raster.shape, rows, columns):
        ys = (rows[inside] + down).clip(0, raster.shape[0] - 1)
        xs = (columns[inside] + across).clip(0, raster.shape[1] - 1)
        image = raster.read(Window.around(ys, xs))
        at = ys - ys.min(), xs - xs.min()
        counts = image.valid[at].sum(axis=0)
        sums = image.pixels[:, *at].sum(axis=1, dtype=float)
        means[inside] = (sums / np.where(counts, counts, np.nan)).T
    return means


def difference_scores(residuals: np.ndarray, unchanged: np.ndarray, least: float) -> np.ndarray:
    """Score how unlike unchanged ground each residual is. A score over 1 is a real difference.

    Parameters
    ----------
    residuals : ndarray of shape (n, bands)
        Differences between two dates, in units of each band's spread.
    unchanged : ndarray of bool
        The rows whose covariance stands for noise and season.
    least : float
        A difference below this is none, however alike the dates are elsewhere.

    Returns
    -------
    ndarray
        The Mahalanobis distance of each row, over the greatest that unchanged ground shows.
    """
    usual = residuals[unchanged]
    covariance = usual.T @ usual / len(usual) + least**2 * np.eye(usual.shape[1])
    whitened = residuals @ np.linalg.cholesky(np.linalg.inv(covariance))
    distances = np.sqrt(np.mean(whitened**2, axis=1))
    return distances / max(_UNCHANGED_MEDIANS * np.median(distances), 1)


@dataclass(frozen=True)
class Normalisation:
    """What brings a second date to a first: ``second * gain + terms @ bias``.

    Attributes
    ----------
    gain : ndarray
        One value for each band.
    bias : ndarray of shape (terms, bands)
        The coefficients of the terms that it was fitted with.
    unchanged : ndarray of bool
        The places on which the dates then agree.
    misfit : float
        The median of what is then left between the dates, over that between two places taken by lot.
        Dates that have nothing to do with each other give about 1.
    """

    gain: np.ndarray
    bias: np.ndarray
    unchanged: np.ndarray
    misfit: float

    @classmethod
    def fit(cls, first: np.ndarray, second: np.ndarray, terms: np.ndarray | None = None) -> "Normalisation":
        """Fit two dates' values at the same places, of which most must be unchanged.

        Parameters
        ----------
        first, second : ndarray of shape (n, bands)
            The values.
        terms : ndarray of shape (n, terms), optional
            Functions of position with which the bias may vary, as haze does. By default it is constant.

        Returns
        -------
        Normalisation
        """
        terms = np.ones((len(first), 1)) if terms is None else terms
        spreads = band_spreads(first)
        # Ranks are alike on both dates where nothing changed, whatever the gain and bias.
        ranks = [values.argsort(axis=0, kind="stable").argsort(axis=0) for values in (first, second)]
        scores = np.abs(ranks[0] - ranks[1]).mean(axis=1)
        unchanged = scores <= np.median(scores)
        for iteration in range(_ITERATIONS):
            gain, bias = _reduced_major_axis(first[unchanged], second[unchanged], terms[unchanged])
            residuals = (second * gain + terms @ bias - first) / spreads
            scores = difference_scores(residuals, unchanged, _LEAST_DIFFERENCE)
            unchanged = scores <= (np.median(scores) if iteration < _FIRST_TRIMS else 1)
        by_chance = (first - thinned(first, len(first))) / spreads
        left, unrelated = (np.median(np.linalg.norm(each, axis=1)) for each in (residuals, by_chance))
        return cls(gain, bias, unchanged, float(left / max(unrelated, 1e-9)))


def _reduced_major_axis(first: np.ndarray, second: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit a line that treats both dates alike. Least squares would flatten the noisier one."""
    trends = [np.linalg.lstsq(terms, values, rcond=None)[0] for values in (first, second)]
    first_spread = (first - terms @ trends[0]).std(axis=0)
    second_spread = (second - terms @ trends[1]).std(axis=0)
    varies = second_spread > 1e-6 * np.abs(second).mean(axis=0)
    gain = np.divide(first_spread, second_spread, out=np.ones_like(first_spread), where=varies)
    return gain, trends[0] - gain * trends[1]
