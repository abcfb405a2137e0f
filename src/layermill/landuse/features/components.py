"""A few decorrelated components in place of an image's bands, whatever their number and units."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import sample_tiles
from layermill.landuse.segmentation.multiresolution import Criterion

_PRINCIPAL, _SMOOTH, _SHAPE, _SEGMENTING = 40, 24, 20, 8
_MOST_PIXELS = 30_000
_BATCH = 2000  # pixels, to stay in the processor's cache
# The bands' deviations add up to this in ordinary 8-bit imagery, for which the shape terms were made.
_USUAL_CONTRAST = 160


def _axes(samples: np.ndarray, most: int, noise: np.ndarray | None = None) -> np.ndarray:
    """An affine map (components, bands + 1) onto the axes of most variance, or of most variance over `noise`.

    They are half whitened: weak ones count for more than they would, but still for less than strong ones.
    """
    from scipy.linalg import eigh

    centre, spread = samples.mean(axis=1), samples.std(axis=1)
    spread[spread <= 1e-7 * np.abs(centre)] = np.inf
    standard = (samples - centre[:, None]) / spread[:, None]
    if noise is not None:
        noise = noise / spread[:, None] / spread
        noise += (1e-3 * noise.trace() / len(noise) + 1e-9) * np.eye(len(noise))
    variances, axes = eigh(standard @ standard.T / samples.shape[1], noise)
    kept = np.arange(len(variances))[::-1][: np.clip(np.sum(variances > 1e-7 * variances.max()), 1, most)]
    variances = variances[kept].clip(1e-12)
    matrix = (axes[:, kept] / variances**0.25).T / spread / np.sqrt(np.sqrt(variances).mean())
    return np.column_stack([matrix, -matrix @ centre]).astype(np.float32)


def _neighbour_noise(raster: Raster) -> np.ndarray:
    """The covariance of the bands' noise, judged by how much neighbouring pixels differ."""
    gaps = []
    for image in map(raster.read, sample_tiles(raster.shape, 128, 16)):
        both = (image.valid[:, 1:] & image.valid[:, :-1])[::2]
        gaps.append(np.diff(image.pixels[:, ::2].astype(np.float64), axis=2)[:, both])
    steps = np.hstack(gaps)
    return steps @ steps.T / max(2 * steps.shape[1], 1)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    return np.abs(pixels).mean(axis=0) + np.float32(1e-12)


@dataclass(frozen=True)
class Spectra:
    """Three views of a pixel: its principal components; the components that vary smoothly over the ground
    (minimum noise fraction); and its spectrum's shape, without brightness."""

    principal: np.ndarray
    smooth: np.ndarray
    shape: np.ndarray

    @classmethod
    def of(cls, raster: Raster) -> "Spectra":
        sample = raster.sample[:, :: raster.sample.shape[1] // _MOST_PIXELS + 1].astype(np.float64)
        smooth = _axes(sample, _SMOOTH, _neighbour_noise(raster))
        return cls(_axes(sample, _PRINCIPAL), smooth, _axes(sample / _brightness(sample), _SHAPE))

    @property
    def band_count(self) -> int:
        return self.principal.shape[1] - 1

    def first(self, principal: int, smooth: int, shape: int) -> "Spectra":
        return Spectra(self.principal[:principal], self.smooth[:smooth], self.shape[:shape])

    def views(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Each view's (components, n), for (bands, n) stored values."""
        affine = np.vstack([self.principal, self.smooth, self.shape])
        found, unlit = np.empty((len(affine), pixels.shape[1]), np.float32), len(affine) - len(self.shape)
        for start in range(0, pixels.shape[1], _BATCH):
            batch = pixels[:, start : start + _BATCH].astype(np.float32)
            components = affine[:, :-1] @ batch
            components[unlit:] /= _brightness(batch)
            np.add(components, affine[:, -1:], out=found[:, start : start + _BATCH])
        return np.split(found, [len(self.principal), unlit])

    def criterion(self, raster: Raster, shape: float, compactness: float) -> Criterion:
        """Segment on the first components, at the contrast of ordinary imagery."""
        mixing = self.principal[:_SEGMENTING, :-1]
        contrast = (mixing @ raster.sample.astype(np.float64)).std(axis=1).sum()
        return Criterion(
            (mixing * (_USUAL_CONTRAST / (contrast or 1))).astype(np.float32), shape, compactness
        )
