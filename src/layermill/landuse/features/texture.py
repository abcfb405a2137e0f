"""Eight measures of each object's grey-level co-occurrence matrix (Haralick et al. 1973).

P counts pairs of neighbours at 0°, 45°, 90° and 135°, in both orders, with both pixels in the object.
"""

from dataclasses import dataclass

import numpy as np

from layermill.errors import OptionError
from layermill.gis.kernels import inline, kernel
from layermill.gis.raster.bands import choose_bands
from layermill.gis.raster.reader import Raster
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

_NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1))


@dataclass(frozen=True)
class GreyScale:
    """One band cut into `levels` equal steps between two stored values, the same for all objects."""

    band: int
    low: float
    high: float
    levels: int = 32

    @classmethod
    def of(cls, raster: Raster, band: int | str | None = None, levels: int = 32) -> "GreyScale":
        """By default near infrared, or else the band that varies most. The extreme 0.1% are clipped."""
        if not 2 <= levels <= 256:
            raise OptionError(f"`grey_levels` runs from 2 to 256, not {levels}.")
        position = band_roles(raster.bands).get("nir")
        if band is not None:
            position = next(iter(choose_bands(raster.bands, [band], raster.name)))
        elif position is None:
            position = int(raster.sample.std(axis=1, dtype=float).argmax())
        low, high = np.percentile(raster.sample[position].astype(float), [0.1, 99.9]).tolist()
        return cls(position, low, high, levels)

    def quantise(self, values: np.ndarray) -> np.ndarray:
        steps = (values.astype(np.float32) - self.low) * (self.levels / ((self.high - self.low) or 1))
        return np.clip(steps, 0, self.levels - 1).astype(np.uint8)


@inline
def _count_pairs(
    ids: np.ndarray, grey: np.ndarray, pixels: np.ndarray, matrix: np.ndarray, used: np.ndarray
) -> int:
    """Fill the upper half of `matrix`, list its filled cells in `used`, and return their number."""
    cells = 0
    for at in range(len(pixels)):
        row, column = pixels[at, 0], pixels[at, 1]
        for down, across in _NEIGHBOURS:
            if ids[row + down, column + across] == ids[row, column]:
                here, there = grey[row, column], grey[row + down, column + across]
                low, high = min(here, there), max(here, there)
                used[cells, 0], used[cells, 1] = low, high
                cells += matrix[low, high] == 0
                matrix[low, high] += 1
    if cells == 0:  # a lone pixel is its own neighbour
        level = grey[pixels[0, 0], pixels[0, 1]]
        used[0, 0], used[0, 1], matrix[level, level], cells = level, level, 1, 1
    return cells


@inline
def _summarise(matrix: np.ndarray, used: np.ndarray) -> tuple[float, ...]:
    """The measures in the order of TEXTURES. `matrix` is left empty."""
    pairs = homogeneity = contrast = dissimilarity = entropy = second_moment = mean = square = 0.0
    for cell in range(len(used)):
        pairs += matrix[used[cell, 0], used[cell, 1]]
    for cell in range(len(used)):
        low, high = used[cell, 0], used[cell, 1]
        share, gap = matrix[low, high] / pairs, high - low
        probability = share / 2 if gap else share  # a cell off the diagonal stands for two
        homogeneity += share / (1 + gap**2)
        contrast += share * gap**2
        dissimilarity += share * gap
        entropy -= share * np.log(probability)
        second_moment += share * probability
        mean += share * (low + high) / 2
        square += share * (low**2 + high**2) / 2
        matrix[low, high] = 0
    variance = max(square - mean**2, 0.0)
    correlation = 1 - contrast / (2 * variance) if variance > 1e-10 else 1.0
    return homogeneity, contrast, dissimilarity, entropy, mean, np.sqrt(variance), correlation, second_moment


@kernel
def textures(ids: np.ndarray, pixels: np.ndarray, starts: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """(objects, 8), for the fields of `Members` and grey levels framed as their ids are."""
    found = np.empty((len(starts) - 1, len(TEXTURES)))
    matrix, used = np.zeros((256, 256), np.int64), np.empty((256 * 256, 2), np.int64)
    for owner in range(len(found)):
        cells = _count_pairs(ids, grey, pixels[starts[owner] : starts[owner + 1]], matrix, used)
        for at, value in enumerate(_summarise(matrix, used[:cells])):
            found[owner, at] = value
    return found
