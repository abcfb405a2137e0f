"""Whether another image is like the one that a model learned from, and making it so where that is safe."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from layermill.errors import InputError
from layermill.gis.notes import note
from layermill.gis.raster.bands import Band
from layermill.gis.raster.image import Raster
from layermill.landuse.classify.samples import Samples
from layermill.landuse.transfer.bands import matching_bands
from layermill.landuse.transfer.reference import Correction, Reference

log = logging.getLogger(__name__)

_PERCENTILES = (0.5, 10, 50, 90, 99.5)
_MIDDLE = slice(1, 4)
_SAME_PIXEL_RATIO = 1.5
_UNFAMILIAR_SHARE = 0.02
# For models that keep only percentiles, in units of the training image's range in each band.
_SAME_HISTOGRAM = 0.015
_MAX_SPREAD = 3
_WILD_SHIFT = 10
_WAYS_FORWARD = (
    "Hide any cloud with `mask`. For another season or sensor, train on this image; "
    "`landuse change` carries labels over from one date to another. "
    "If the two show the same mix of classes, `match=True` stretches this one to the model's."
)


def _percentiles(raster: Raster) -> np.ndarray:
    return np.percentile(raster.sample.astype(np.float64), _PERCENTILES, axis=1)


@dataclass(frozen=True)
class Imagery:
    """What a model saw.

    Attributes
    ----------
    bands : tuple of Band
        The training image's bands.
    percentiles : ndarray of shape (5, bands)
        The spread of their stored values.
    resolution_m : float or None
        The size of its pixels, if it had a CRS.
    dropped : int
        How many more bands it had, which were all nodata.
    reference : Reference or None
        A sample of its pixels. Models from version 0.1.0 have none.
    """

    bands: tuple[Band, ...]
    percentiles: np.ndarray
    resolution_m: float | None
    dropped: int = 0
    reference: Reference | None = None

    @classmethod
    def of(cls, raster: Raster, samples: Samples | None = None) -> "Imagery":
        """Describe an image and, if its labelled pixels are given, keep a sample of it."""
        resolution = raster.grid.resolution_m if raster.grid.crs else None
        reference = None
        if samples:
            reference = Reference.of(raster, samples.rows, samples.columns, samples.class_indices)
        return cls(raster.bands, _percentiles(raster), resolution, len(raster.dropped), reference)

    def conform(self, raster: Raster, match: bool, class_names: Sequence[str]) -> Raster:
        """Bring an image to the model's bands and values.

        Parameters
        ----------
        raster : Raster
            The image to map.
        match : bool
            Take the nearest bands, and stretch each to the training image's median and spread.
        class_names : sequence of str
            The model's classes, for messages.

        Returns
        -------
        Raster
            The image as the model expects it. The summary tells of any correction.

        Raises
        ------
        InputError
            If it is unlike the training image in a way that cannot safely be undone.
        """
        raster = raster.select(matching_bands(raster, self.bands, self.dropped, match))
        self._check_resolution(raster, match)
        if match:
            correction = self._stretch(_percentiles(raster), "another tonal range, as `match` asks")
        elif self.reference:
            correction = self._by_pixels(raster, self.reference, class_names)
        else:
            correction = self._by_percentiles(raster)
        if correction.cause:
            log.info("%s was corrected for %s.", raster.name, correction.cause)
            note(
                "corrected", cause=correction.cause, gain=_span(correction.gain), bias=_span(correction.bias)
            )
        if (correction.gain == 1).all() and not correction.bias.any():
            return replace(raster, bands=self.bands)
        return raster.rescaled(correction.gain, correction.bias, self.bands)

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

    def _units(self, raster: Raster) -> list[Correction]:
        """Convert by the stated scales and offsets. If only one side states any, both may be stored alike."""
        pairs = list(zip(raster.bands, self.bands, strict=True))
        gain = np.array([band.scale / own.scale for band, own in pairs])
        bias = np.array([(band.offset - own.offset) / own.scale for band, own in pairs])
        stating = [any((b.scale, b.offset) != (1, 0) for b in bands) for bands in (raster.bands, self.bands)]
        as_stored = [Correction("", np.ones(len(pairs)), np.zeros(len(pairs)))]
        return [Correction("", gain, bias), *(as_stored if stating[0] != stating[1] else [])]

    def _stretch(self, found: np.ndarray, cause: str) -> Correction:
        gain = np.ptp(self.percentiles[_MIDDLE], axis=0) / np.ptp(found[_MIDDLE], axis=0).clip(1e-12)
        return Correction(cause, gain, self.percentiles[2] - gain * found[2])

    def _by_pixels(self, raster: Raster, reference: Reference, class_names: Sequence[str]) -> Correction:
        correction, fit = reference.correction(raster, self._units(raster))
        if fit.strangest is not None:
            found = _percentiles(raster) * correction.gain + correction.bias
            ground = f"; the class '{class_names[fit.strangest]}' fits worst"
            raise self._unlike(raster, found, fit.band, ground)
        if fit.unfamiliar_share > _UNFAMILIAR_SHARE:
            note("unfamiliar_ground", share=round(fit.unfamiliar_share, 3))
            message = "%.0f%% of %s is unlike anything that the model saw. If it is cloud, give `mask`."
            log.warning(message, 100 * fit.unfamiliar_share, raster.name)
        return correction

    def _by_percentiles(self, raster: Raster) -> Correction:
        """Correct an image whose histograms have the training image's shapes. Else judge it band by band."""
        stored = _percentiles(raster)
        low, p10, median, p90, high = self.percentiles
        span = np.maximum(high - low, 0.05 * abs(high) + 1e-12)  # a flat band gets some room too

        def misfit(correction: Correction) -> float:
            gaps = np.abs(stored * correction.gain + correction.bias - self.percentiles) / span
            return float(gaps.mean(axis=1).max())

        stated = min(self._units(raster), key=misfit)
        stretch = self._stretch(stored, "a shift, measured on the bands' histograms")
        if misfit(stretch) < _SAME_HISTOGRAM < misfit(stated):
            return stretch
        found = stored * stated.gain + stated.bias
        _, found_p10, found_median, found_p90, _ = found
        apart = (found_p10 > p90) | (found_p90 < p10)
        stretched = found_p90 - found_p10 > _MAX_SPREAD * span
        wild = abs(found_median - low) > _WILD_SHIFT * span
        if np.mean(apart | stretched) >= 0.25 or wild.any():
            raise self._unlike(raster, found, int(np.argmax(abs(found_median - median) / span)))
        return stated

    def _unlike(self, raster: Raster, found: np.ndarray, band: int, ground: str = "") -> InputError:
        _, low, _, high, _ = found[:, band]
        _, own_low, _, own_high, _ = self.percentiles[:, band]
        return InputError(
            f"{raster.name}: its values lie far outside the model's, and no safe correction explains that "
            f"(band {self.bands[band].name}: mostly {low:.4g} to {high:.4g}, against {own_low:.4g} to "
            f"{own_high:.4g}{ground}). {_WAYS_FORWARD}"
        )


def _span(values: np.ndarray) -> str:
    ends = dict.fromkeys(f"{value:.4g}" for value in (values.min(), values.max()))
    return " to ".join(ends)
