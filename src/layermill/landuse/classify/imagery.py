"""Whether another image is like the one that a model learned from, and making it so on request."""

import logging
from dataclasses import dataclass

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.raster.bands import Band
from layermill.gis.raster.reader import Raster
from layermill.landuse.features.sensors import band_label

log = logging.getLogger(__name__)

_PERCENTILES = (0.5, 10, 50, 90, 99.5)
_SAME_BAND_NM = 12
_MATCHABLE_NM = 60
_SAME_PIXEL_RATIO = 1.5
# Rules of thumb for values that no landscape explains, in units of the training image's range.
_MAX_SHIFT = 0.5
_MAX_SPREAD = 3
_WILD_SHIFT = 10


def _percentiles(raster: Raster) -> np.ndarray:
    return np.percentile(raster.sample.astype(np.float64), _PERCENTILES, axis=1)


@dataclass(frozen=True)
class Imagery:
    """What a model saw: its bands, the (5, bands) percentiles of their stored values, and the pixel size."""

    bands: tuple[Band, ...]
    percentiles: np.ndarray
    resolution_m: float | None
    dropped: int = 0

    @classmethod
    def of(cls, raster: Raster) -> "Imagery":
        """Describe an image."""
        resolution = raster.grid.resolution_m if raster.grid.crs else None
        return cls(raster.bands, _percentiles(raster), resolution, len(raster.dropped))

    def conform(self, raster: Raster, match: bool) -> Raster:
        """The raster in the model's band order and stored units. With `match`, also at its tonal range."""
        raster = raster.select(self._positions(raster, match))
        found = _percentiles(raster)
        if match:
            gain = np.ptp(self.percentiles[1:4], axis=0) / np.ptp(found[1:4], axis=0).clip(1e-12)
            bias = self.percentiles[2] - gain * found[2]
        else:
            pairs = list(zip(raster.bands, self.bands, strict=True))
            gain = np.array([band.scale / own.scale for band, own in pairs])
            bias = np.array([(band.offset - own.offset) / own.scale for band, own in pairs])
            self._check_values(found * gain + bias, raster.name)
        self._check_resolution(raster, match)
        return raster.rescaled(gain, bias, self.bands)

    def _check_resolution(self, raster: Raster, match: bool) -> None:
        """Textures and objects are measured in pixels, so they mean something else at another size."""
        own = self.resolution_m
        other = raster.grid.resolution_m if raster.grid.crs else None
        if not (own and other) or max(own / other, other / own) <= _SAME_PIXEL_RATIO:
            return
        problem = f"{raster.name}: has {other:.3g} m pixels, and the model learned from {own:.3g} m."
        if not match:
            raise InputError(f"{problem} Resample it, train on it, or add `match=True` to map it as it is.")
        log.warning("%s Expect errors.", problem)

    def _positions(self, raster: Raster, match: bool) -> list[int]:
        offered = raster.bands
        names = [band.name.lower() for band in raster.bands]
        positions: list[int] | None = None
        if all(band.wavelength_nm for band in (*self.bands, *offered)):
            own, other = (np.array([band.wavelength_nm for band in bands]) for bands in (self.bands, offered))
            gaps = np.abs(own[:, None] - other)
            if len(own) == len(other) and gaps.diagonal().max() <= 1:
                positions = list(range(len(own)))
            elif gaps.min(axis=1).max() <= (_MATCHABLE_NM if match else _SAME_BAND_NM):
                positions = gaps.argmin(axis=1).tolist()
        elif all(band.name.lower() in names for band in self.bands):
            positions = [names.index(band.name.lower()) for band in self.bands]
        elif len(offered) == len(self.bands) and (match or not self._contradicted(raster)):
            positions = list(range(len(offered)))
        alike = len(offered) + len(raster.dropped) in (len(self.bands), len(self.bands) + self.dropped)
        if positions is None or not (alike or match):
            nearest = "give `sensor` to name them" if match else "add `match=True` to take the nearest"
            raise InputError(
                f"{raster.name}: its {len(offered)} bands ({_described(offered)}) are not the model's "
                f"{len(self.bands)} ({_described(self.bands)}). Pick them with `bands`, {nearest}, "
                "or train on this image."
            )
        return positions

    def _contradicted(self, raster: Raster) -> bool:
        """Whether bands in the same position are known to differ."""
        pairs = zip(self.bands, raster.bands, strict=True)
        known = [[band.colour or band_label(band) for band in pair] for pair in pairs]
        return bool(self.dropped or raster.dropped) or any(all(pair) and pair[0] != pair[1] for pair in known)

    def _check_values(self, found: np.ndarray, name: str) -> None:
        """Other ground has other values, so only a shift or stretch that no landscape explains is refused."""
        low, _, median, _, high = self.percentiles
        found_low, found_p10, found_median, found_p90, found_high = found
        span = np.maximum(high - low, 0.05 * abs(high) + 1e-12)  # a flat band gets some room too
        shifted = (found_median < low - _MAX_SHIFT * span) | (found_median > high + _MAX_SHIFT * span)
        stretched = found_p90 - found_p10 > _MAX_SPREAD * span
        shrunken = np.abs(found).max(axis=0) < np.abs(median) / 8
        far = shifted | stretched | shrunken
        wild = abs(found_median - low) > _WILD_SHIFT * span
        if np.mean(far) >= 0.25 or wild.any():
            first = int(far.argmax())
            raise InputError(
                f"{name}: its values lie far outside the model's (band {self.bands[first].name}: "
                f"{found_low[first]:.4g} to {found_high[first]:.4g}, "
                f"against {low[first]:.4g} to {high[first]:.4g}). "
                "Add `match=True` to stretch them to the model's, or train on this image."
            )


def _described(bands: tuple[Band, ...]) -> str:
    return listing(
        (f"{b.wavelength_nm:.0f} nm" if b.wavelength_nm and not b.colour else b.name for b in bands), 5
    )
