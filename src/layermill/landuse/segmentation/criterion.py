"""The homogeneity criterion: how much colour, compactness and smoothness count when regions merge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layermill.errors import OptionError
from layermill.gis.raster.image import Raster
from layermill.landuse.segmentation.graph import Weights

#: The weights that eCognition starts with, which users of this algorithm expect.
DEFAULT_SHAPE = 0.1
DEFAULT_COMPACTNESS = 0.5

# Integer products store reflectance times this, so a scale means the same for them and for fractions.
_REFLECTANCE_GAIN = 10_000
# Cloud and glint take reflectance somewhat above 1.
_HIGHEST_REFLECTANCE = 1.5


@dataclass(frozen=True)
class Criterion:
    """What makes two regions alike.

    Attributes
    ----------
    mixing : ndarray
        A weight for each band, or a (components, bands) matrix that makes new bands from them.
    shape : float
        The weight of shape against colour, from 0 to 0.99.
    compactness : float
        Within shape, the weight of compactness against smoothness, from 0 to 1.
    """

    mixing: np.ndarray
    shape: float = DEFAULT_SHAPE
    compactness: float = DEFAULT_COMPACTNESS

    def __post_init__(self) -> None:
        if not 0 <= self.shape <= 0.99:
            raise OptionError(f"`shape` runs from 0 to 0.99, not {self.shape}.")
        if not 0 <= self.compactness <= 1:
            raise OptionError(f"`compactness` runs from 0 to 1, not {self.compactness}.")

    @classmethod
    def of(
        cls,
        raster: Raster,
        shape: float = DEFAULT_SHAPE,
        compactness: float = DEFAULT_COMPACTNESS,
        band_weights: Sequence[float] | None = None,
    ) -> "Criterion":
        """Make the criterion for an image's stored values.

        Parameters
        ----------
        raster : Raster
            The image to be segmented.
        shape, compactness : float
            As the attributes.
        band_weights : sequence of float, optional
            A weight for each band. The default is 1, or 10,000 for reflectance from 0 to 1, which the
            shape terms would otherwise drown.

        Returns
        -------
        Criterion
        """
        count = len(raster.bands)
        if band_weights is None:
            gain = _REFLECTANCE_GAIN if _holds_reflectance(raster) else 1
            return cls(np.full(count, gain, np.float32), shape, compactness)
        weights = np.asarray(band_weights, float)
        if (
            weights.shape != (count,)
            or not np.isfinite(weights).all()
            or weights.min() < 0
            or not weights.any()
        ):
            raise OptionError(f"`band_weights` needs {count} numbers, none negative and not all 0.")
        return cls(weights.astype(np.float32), shape, compactness)

    @property
    def weights(self) -> Weights:
        """The weights of the three terms of the merging cost."""
        return Weights.of(self.shape, self.compactness)

    def mix(self, pixels: np.ndarray) -> np.ndarray:
        """Turn (bands, rows, columns) stored values into the float32 values that are segmented."""
        if self.mixing.ndim == 1:
            return np.multiply(pixels, self.mixing[:, None, None], dtype=np.float32)
        flat = pixels.astype(np.float32, order="C").reshape(len(pixels), -1)
        return (self.mixing @ flat).reshape(-1, *pixels.shape[1:])


def _holds_reflectance(raster: Raster) -> bool:
    if raster.dtype.kind != "f":
        return False
    return bool(np.percentile(abs(raster.sample), 99) <= _HIGHEST_REFLECTANCE)
