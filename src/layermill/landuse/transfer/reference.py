"""The pixels that a model keeps of its training image, and how another image's compare with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.raster.image import Raster
from layermill.landuse.transfer.normalisation import Normalisation, box_means, scattered_pixels
from layermill.landuse.transfer.spectra import Spectra, band_spreads, thinned

_SCATTERED = 1500
_SCATTERED_TILES = 16
_LABELLED = 600
_FEWEST_OF_A_CLASS = 10
_PROBES = 1000
_BOX_RADIUS_PX = 2  # means over squares forgive dates that lie a pixel or two apart
_DEGREES = 4326
_FEWEST_SHARED_PLACES = 50
# These were chosen on halves and hazed copies of the benchmark scenes (benchmarks/landuse/transfer.py).
# Distances are in units of the bands' spreads.
_SAME_GROUND_MISFIT = 0.35
_NO_SHIFT = 0.03
_SPACINGS_ALLOWED = 1.5
_DISTANCE_ALLOWED = 0.12
_JUDGED_SHARE = 0.1
_LEAST_UNCHANGED = 0.2
_CLEAR_GAIN = 0.8
_HAZE_GAINS = (0.9, 1.5)
_DARK_AND_BRIGHT = (1, 99)
_REFITS = 5


class Correction(NamedTuple):
    """A gain and a bias for each band's stored values, and what they undo. No `cause` is no shift."""

    cause: str
    gain: np.ndarray
    bias: np.ndarray


class Fit(NamedTuple):
    """How well an image's pixels match those of the training image.

    Attributes
    ----------
    distance : float
        The median distance from a pixel to the most alike of the training image.
    unfamiliar_share : float
        The share of the pixels that are like nothing there.
    strangest : int or None
        The class, if any, that much of the image would be given without being like it.
    band : int
        The band that is furthest off.
    """

    distance: float
    unfamiliar_share: float
    strangest: int | None
    band: int


@dataclass(frozen=True)
class Reference:
    """A sample of a training image.

    Attributes
    ----------
    pixels : ndarray of shape (n, bands)
        Stored values: first of pixels all over the image, then of labelled ones.
    classes : ndarray
        The position of each pixel's class. An unlabelled one takes that of the most alike label.
    places : ndarray of shape (m, 2)
        Where the first lie, in degrees or, if the image has no CRS, in its own coordinates.
    means : ndarray of shape (m, bands)
        The mean stored values about those places.
    """

    pixels: np.ndarray
    classes: np.ndarray
    places: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, raster: Raster, rows: np.ndarray, columns: np.ndarray, classes: np.ndarray) -> "Reference":
        """Sample an image, given its labelled pixels and the position of each one's class."""
        each = max(_LABELLED // (classes.max() + 1), _FEWEST_OF_A_CLASS)
        taken = np.concatenate([thinned(np.flatnonzero(classes == one), each) for one in np.unique(classes)])
        labelled = box_means(raster, rows[taken], columns[taken], 0)
        spot_rows, spot_columns = scattered_pixels(raster, _SCATTERED, _SCATTERED_TILES)
        scattered = box_means(raster, spot_rows, spot_columns, 0)
        pixels = np.vstack([scattered, labelled])
        alike, _ = Spectra(labelled, band_spreads(pixels)).nearest(scattered)
        return cls(
            pixels=pixels.astype(np.float32),
            classes=np.append(classes[taken][alike], classes[taken]).astype(np.uint8),
            places=_converted(
                raster.grid.to_world(np.column_stack([spot_columns, spot_rows]) + 0.5),
                raster.grid,
                to_degrees=True,
            ),
            means=box_means(raster, spot_rows, spot_columns, _BOX_RADIUS_PX).astype(np.float32),
        )

    @cached_property
    def spectra(self) -> Spectra:
        """The pixels, to search among."""
        return Spectra(self.pixels, band_spreads(self._scattered))

    @property
    def _scattered(self) -> np.ndarray:
        return self.pixels[: len(self.places)]

    def correction(self, raster: Raster, units: Sequence[Correction]) -> tuple[Correction, Fit]:
        """Find what brings an image to the training image's values, and how well it then fits.

        Ground that both show settles it. Elsewhere another mix of classes looks much like a shift, so only
        a simple correction is tried, and it must fit clearly better than none.

        Parameters
        ----------
        raster : Raster
            The image, with the model's bands.
        units : sequence of Correction
            The ways in which its stored values may be the model's, the likeliest first.

        Returns
        -------
        correction : Correction
        fit : Fit
        """
        probes = thinned(raster.sample.T, _PROBES).astype(float)

        def fitted(correction: Correction) -> tuple[Correction, Fit]:
            return correction, self._fit(probes * correction.gain + correction.bias)

        stated, as_stated = min((fitted(self._in_units(one, probes)) for one in units), key=_distance)
        if found := self._on_shared_ground(raster):
            shared, moved = found
            shifts = (probes * (shared.gain - stated.gain) + shared.bias - stated.bias) / self.spectra.spreads
            is_shifted = np.abs(shifts).mean(axis=0).max() > _NO_SHIFT
            correction, fit = fitted(shared) if is_shifted else (stated, as_stated)
            return correction, fit if moved is None else fit._replace(strangest=moved)
        best, best_fit = stated, as_stated
        values = probes * stated.gain + stated.bias
        for guess in self._guesses(values) if as_stated.distance > np.median(self.spectra.spacings) else ():
            whole = Correction(guess.cause, stated.gain * guess.gain, stated.bias * guess.gain + guess.bias)
            fit = fitted(whole)[1]
            if fit.distance < _CLEAR_GAIN * best_fit.distance and self._is_safe(values, guess, fit):
                best, best_fit = whole, fit
        return best, best_fit

    def _fit(self, values: np.ndarray) -> Fit:
        nearest, distances = self.spectra.nearest(values)
        classes = self.classes[nearest]
        spacings = self.spectra.spacings
        excess = np.zeros(self.classes.max() + 1)
        for one in np.flatnonzero(np.bincount(classes) >= _JUDGED_SHARE * len(values)):
            allowed = _allowed(np.median(spacings[self.classes == one]))
            excess[one] = np.median(distances[classes == one]) / allowed
        distance = float(np.median(distances))
        is_strange = excess.max() > 1 or distance > _allowed(np.median(spacings))
        strangest = excess.argmax() if excess.any() else np.bincount(classes).argmax()
        residuals = (values - self.pixels[nearest]) / self.spectra.spreads
        return Fit(
            distance=distance,
            unfamiliar_share=float(np.mean(distances > _allowed(np.quantile(spacings, 0.99)))),
            strangest=int(strangest) if is_strange else None,
            band=int(np.abs(residuals[classes == strangest]).mean(axis=0).argmax()),
        )

    def _on_shared_ground(self, raster: Raster) -> tuple[Correction, int | None] | None:
        """Normalise on the places that both images show, if there are some and most are unchanged.

        Also return any class that looks different nearly everywhere, as season makes it and land use seldom.
        """
        positions = raster.grid.to_pixels(_converted(self.places, raster.grid, to_degrees=False))
        inside = ((positions >= 0) & (positions < raster.shape[::-1])).all(axis=1)
        columns, rows = positions[inside].astype(np.intp).T
        means = box_means(raster, rows, columns, _BOX_RADIUS_PX)
        seen = np.isfinite(means).all(axis=1)
        if seen.sum() < _FEWEST_SHARED_PLACES:
            return None
        found = Normalisation.fit(self.means[inside][seen].astype(float), means[seen])
        if found.misfit > _SAME_GROUND_MISFIT:
            return None
        classes = self.classes[: len(self.places)][inside][seen]
        counts = np.bincount(classes)
        is_common = counts >= _JUDGED_SHARE * len(classes)
        moved = np.flatnonzero(
            is_common & (np.bincount(classes, found.unchanged) < _LEAST_UNCHANGED * counts)
        )
        correction = Correction(
            "a shift, measured on ground that both images show", found.gain, found.bias[0]
        )
        return correction, int(moved[0]) if len(moved) else None

    def _guesses(self, values: np.ndarray) -> Iterator[Correction]:
        """Yield corrections of few parameters, the simplest first."""
        ones = np.ones(values.shape[1])
        dark, bright = np.percentile(values, _DARK_AND_BRIGHT, axis=0)
        own_dark, own_bright = np.percentile(self._scattered, _DARK_AND_BRIGHT, axis=0)
        for start in (own_dark - dark, np.median(self._scattered, axis=0) - np.median(values, axis=0)):
            offset = np.median(start)
            for _ in range(_REFITS):
                offset = np.median(self._matched(values + offset) - values)
            yield Correction("an offset in all bands", ones, offset * ones)
        yield Correction("other units", self._power_of_ten(values) * ones, 0 * ones)
        gain = ((own_bright - own_dark) / (bright - dark).clip(1e-12)).clip(*_HAZE_GAINS)
        for gains in (ones, gain):
            yield Correction("haze, measured on the darkest ground", gains, own_dark - gains * dark)

    def _power_of_ten(self, values: np.ndarray) -> float:
        factor = max(np.abs(self._scattered).mean(), 1e-12) / max(np.abs(values).mean(), 1e-12)
        return float(10 ** np.round(np.log10(factor)))

    def _in_units(self, stated: Correction, probes: np.ndarray) -> Correction:
        """No ground is a thousand times darker than other ground, though such values may pass for water."""
        factor = self._power_of_ten(probes * stated.gain + stated.bias)
        return (
            Correction("other units", stated.gain * factor, stated.bias * factor) if factor > 100 else stated
        )

    def _matched(self, values: np.ndarray) -> np.ndarray:
        return self.pixels[self.spectra.nearest(values)[0]]

    def _is_safe(self, values: np.ndarray, guess: Correction, fit: Fit) -> bool:
        """One kind of ground can be shifted onto any other, so the training image's must be found too."""

        def distance_back(others: np.ndarray) -> float:
            return float(np.median(Spectra(others, self.spectra.spreads).nearest(self._scattered)[1]))

        corrected = distance_back(values * guess.gain + guess.bias)
        limit = min(_allowed(np.median(self.spectra.spacings)), _CLEAR_GAIN * distance_back(values))
        return fit.strangest is None and corrected < limit


def _distance(fitted: tuple[Correction, Fit]) -> float:
    """Rank the ways of reading stored values: those that need no correction first, then by their fit."""
    correction, fit = fitted
    return np.inf if correction.cause else fit.distance


def _allowed(spacing: float) -> float:
    """Return how far from the training image's pixels others may lie, given how far apart those are."""
    return _SPACINGS_ALLOWED * spacing + _DISTANCE_ALLOWED


def _converted(xy: np.ndarray, grid: Grid, *, to_degrees: bool) -> np.ndarray:
    from layermill.gis.georef.ground import conversion, is_on_earth

    if not is_on_earth(grid.crs):
        return xy
    convert = conversion(grid.crs, _DEGREES) if to_degrees else conversion(_DEGREES, grid.crs)
    return np.nan_to_num(np.column_stack(convert(*xy.T)), posinf=0, neginf=0)
