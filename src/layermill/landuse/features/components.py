"""A few decorrelated components in place of an image's bands, whatever their number and units."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.raster.image import Raster
from layermill.gis.tiles import sample_tiles, spans
from layermill.landuse.segmentation.criterion import Criterion

# How many components are kept. Like all of `auto`'s settings, these were chosen on validation folds of the
# benchmark scenes (docs/figures.md).
_MAX_PRINCIPAL = 40
_MAX_MNF = 24
_MAX_NORMALISED = 20
_MAX_SEGMENTED = 8

_MAX_SAMPLE_PIXELS = 30_000
_NOISE_TILE_PX = 128
_NOISE_TILES = 16
_BATCH_VALUES = 2**19  # few enough for the processor's cache, and enough to leave the GIL free
# Four 8-bit bands with a deviation of 40 each: the ordinary imagery that the shape terms were made for.
_USUAL_CONTRAST = 160
# Relative to a band's mean or to the largest variance, less than this is the rounding of float32.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Components:
    """Three transforms of a pixel's spectrum. Each is an affine map of shape (components, bands + 1).

    Attributes
    ----------
    principal : ndarray
        Onto the principal components.
    mnf : ndarray
        Onto the minimum noise fraction components, the first of which vary most smoothly over the ground.
    normalised : ndarray
        Onto the principal components of the spectrum divided by its brightness, which leaves its shape.
    """

    principal: np.ndarray
    mnf: np.ndarray
    normalised: np.ndarray

    @classmethod
    def fit(cls, raster: Raster) -> "Components":
        """Find the components of a sample of an image's pixels."""
        stride = raster.sample.shape[1] // _MAX_SAMPLE_PIXELS + 1
        sample = raster.sample[:, ::stride].astype(np.float64)
        return cls(
            principal=_fit_transform(sample, _MAX_PRINCIPAL),
            mnf=_fit_transform(sample, _MAX_MNF, _noise_covariance(raster)),
            normalised=_fit_transform(sample / _brightness(sample), _MAX_NORMALISED),
        )

    @property
    def band_count(self) -> int:
        """The number of bands that the transforms take."""
        return self.principal.shape[1] - 1

    def first(self, principal: int, mnf: int, normalised: int) -> "Components":
        """Keep only so many components of each sort."""
        return Components(self.principal[:principal], self.mnf[:mnf], self.normalised[:normalised])

    def transform(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Turn (bands, n) stored values into the (components, n) of each of the three sorts."""
        affine = np.vstack([self.principal, self.mnf, self.normalised])
        matrix = affine[:, :-1]
        offsets = affine[:, -1:]
        first_normalised = len(self.principal) + len(self.mnf)
        transformed = np.empty((len(affine), pixels.shape[1]), np.float32)
        for span in spans(pixels.shape[1], _BATCH_VALUES // len(pixels)):
            batch = pixels[:, span].astype(np.float32, order="C")
            components = np.matmul(matrix, batch, out=transformed[:, span])
            components[first_normalised:] /= _brightness(batch)
            components += offsets
        return np.split(transformed, [len(self.principal), first_normalised])

    def criterion(self, raster: Raster, shape: float, compactness: float) -> Criterion:
        """Make a criterion for the first principal components, at the contrast of ordinary imagery."""
        mixing = self.principal[:_MAX_SEGMENTED, :-1]
        contrast = (mixing @ raster.sample.astype(np.float64)).std(axis=1).sum()
        gain = _USUAL_CONTRAST / (contrast or 1)
        return Criterion((mixing * gain).astype(np.float32), shape, compactness)


def _fit_transform(samples: np.ndarray, max_components: int, noise: np.ndarray | None = None) -> np.ndarray:
    """Find the affine map of (bands, n) samples onto their axes of most variance, or of most over `noise`.

    The components are half whitened: weak ones count for more than they would, but for less than strong ones.
    """
    mean = samples.mean(axis=1)
    deviation = samples.std(axis=1)
    deviation[deviation <= _ROUNDING * np.abs(mean)] = np.inf  # a constant band gets no weight
    standardised = (samples - mean[:, None]) / deviation[:, None]
    correlation = standardised @ standardised.T / samples.shape[1]
    whitening = np.eye(len(correlation))
    if noise is not None:
        whitening = np.linalg.inv(np.linalg.cholesky(_regularised(noise / deviation[:, None] / deviation)))
    variances, axes = np.linalg.eigh(whitening @ correlation @ whitening.T)
    axes = whitening.T @ axes
    rank = np.sum(variances > _ROUNDING * variances.max())
    strongest_first = np.arange(len(variances))[::-1]
    kept = strongest_first[: np.clip(rank, 1, max_components)]
    variances = variances[kept].clip(1e-12)
    half_whitened = (axes[:, kept] / variances**0.25).T
    matrix = half_whitened / deviation / np.sqrt(np.sqrt(variances).mean())  # to a mean variance of 1
    return np.column_stack([matrix, -matrix @ mean]).astype(np.float32)


def _regularised(covariance: np.ndarray) -> np.ndarray:
    """Add a thousandth of the mean variance to each band's, so that the matrix has an inverse."""
    ridge = 1e-3 * covariance.trace() / len(covariance) + 1e-9
    return covariance + ridge * np.eye(len(covariance))


def _noise_covariance(raster: Raster) -> np.ndarray:
    """Estimate the covariance of the bands' noise from how neighbouring pixels differ, in every other row."""
    parts = []
    for window in sample_tiles(raster.shape, _NOISE_TILE_PX, _NOISE_TILES):
        image = raster.read(window)
        valid = image.valid[::2]
        steps = np.diff(image.pixels[:, ::2].astype(np.float64), axis=2)
        parts.append(steps[:, valid[:, 1:] & valid[:, :-1]])
    differences = np.hstack(parts)
    return differences @ differences.T / max(2 * differences.shape[1], 1)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    return np.abs(pixels).mean(axis=0) + np.float32(1e-12)
