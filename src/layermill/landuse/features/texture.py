"""Eight measures of each object's grey-level co-occurrence matrix (Haralick et al. 1973).

P counts pairs of neighbours at 0°, 45°, 90° and 135°, in both orders, with both pixels in the object.
"""

from dataclasses import dataclass

import numpy as np

from layermill.errors import OptionError
from layermill.gis.kernels import inline, kernel
from layermill.gis.raster.bands import choose_bands
from layermill.gis.raster.image import Raster
from layermill.landuse.features.indices import band_roles

TEXTURES = (
    "homogeneity",
    "contrast",
    "dissimilarity",
    "entropy",
    "mean",
    "std",
    "correlation",
    "second_moment",
)

_MAX_LEVELS = 256
_NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1))


@dataclass(frozen=True)
class GreyScale:
    """One band cut into equal steps, the same for all objects.

    Attributes
    ----------
    band : int
        The band's position, from 0.
    low, high : float
        The stored values at which the steps begin and end.
    levels : int
        The number of steps.
    """

    band: int
    low: float
    high: float
    levels: int = 32

    @classmethod
    def of(cls, raster: Raster, band: int | str | None = None, levels: int = 32) -> "GreyScale":
        """Span a band's values, less the extreme 0.1% at each end.

        Parameters
        ----------
        raster : Raster
            The image.
        band : int or str, optional
            A band's name, or its number from 1. The default is near infrared, or the band that varies most.
        levels : int
            The number of grey levels, from 2 to 256.

        Returns
        -------
        GreyScale
        """
        if not 2 <= levels <= _MAX_LEVELS:
            raise OptionError(f"`grey_levels` runs from 2 to {_MAX_LEVELS}, not {levels}.")
        position = _texture_band(raster, band)
        low, high = np.percentile(raster.sample[position].astype(float), [0.1, 99.9]).tolist()
        return cls(position, low, high, levels)

    def quantise(self, values: np.ndarray) -> np.ndarray:
        """Turn the band's stored values into grey levels from 0."""
        span = (self.high - self.low) or 1
        steps = (values.astype(np.float32) - self.low) * (self.levels / span)
        return np.clip(steps, 0, self.levels - 1).astype(np.uint8)


def _texture_band(raster: Raster, band: int | str | None) -> int:
    if band is not None:
        return next(iter(choose_bands(raster.bands, [band], raster.name)))
    roles = band_roles(raster.bands)
    if "nir" in roles:
        return roles["nir"]
    return int(raster.sample.std(axis=1, dtype=float).argmax())


@kernel
def measure_textures(ids: np.ndarray, pixels: np.ndarray, starts: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Measure the textures of whole objects.

    Parameters
    ----------
    ids, pixels, starts : ndarray
        The fields of `ObjectPixels`.
    grey : ndarray
        The grey level of each pixel of `ids`.

    Returns
    -------
    ndarray
        One row for each object, whose columns are the `TEXTURES`.
    """
    table = np.empty((len(starts) - 1, len(TEXTURES)))
    matrix = np.zeros((_MAX_LEVELS, _MAX_LEVELS), np.int64)
    filled = np.empty((_MAX_LEVELS * _MAX_LEVELS, 2), np.int64)
    for owner in range(len(table)):
        own_pixels = pixels[starts[owner] : starts[owner + 1]]
        cells = _count_pairs(ids, grey, own_pixels, matrix, filled)
        for column, value in enumerate(_haralick_measures(matrix, filled[:cells])):
            table[owner, column] = value
    return table


@inline
def _count_pairs(
    ids: np.ndarray, grey: np.ndarray, pixels: np.ndarray, matrix: np.ndarray, filled: np.ndarray
) -> int:
    """Count one object's pairs in the upper half of `matrix`. List the cells in `filled`, and count them."""
    cells = 0
    for index in range(len(pixels)):
        row = pixels[index, 0]
        column = pixels[index, 1]
        for down, across in _NEIGHBOURS:
            if ids[row + down, column + across] == ids[row, column]:
                here = grey[row, column]
                there = grey[row + down, column + across]
                low = min(here, there)
                high = max(here, there)
                filled[cells, 0] = low
                filled[cells, 1] = high
                cells += matrix[low, high] == 0
                matrix[low, high] += 1
    if cells == 0:  # a lone pixel is its own neighbour
        level = grey[pixels[0, 0], pixels[0, 1]]
        filled[0, 0] = filled[0, 1] = level
        matrix[level, level] = 1
        return 1
    return cells


@inline
def _haralick_measures(matrix: np.ndarray, filled: np.ndarray) -> tuple[float, ...]:
    """Return the `TEXTURES` of a matrix with these filled cells, and empty it for the next object."""
    pairs = homogeneity = contrast = dissimilarity = entropy = second_moment = mean = mean_square = 0.0
    for cell in range(len(filled)):
        pairs += matrix[filled[cell, 0], filled[cell, 1]]
    for cell in range(len(filled)):
        low = filled[cell, 0]
        high = filled[cell, 1]
        gap = high - low
        share = matrix[low, high] / pairs
        probability = share / 2 if gap else share  # a cell off the diagonal stands for two
        homogeneity += share / (1 + gap**2)
        contrast += share * gap**2
        dissimilarity += share * gap
        entropy -= share * np.log(probability)
        second_moment += share * probability
        mean += share * (low + high) / 2
        mean_square += share * (low**2 + high**2) / 2
        matrix[low, high] = 0
    variance = max(mean_square - mean**2, 0.0)
    correlation = 1 - contrast / (2 * variance) if variance > 1e-10 else 1.0
    return homogeneity, contrast, dissimilarity, entropy, mean, np.sqrt(variance), correlation, second_moment
