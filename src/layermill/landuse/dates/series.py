"""A stack of dates as one image: its gaps filled in time, and the season's shape as further bands."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from layermill.errors import InputError, OptionError
from layermill.gis.kernels import kernel
from layermill.gis.notes import note, pass_over
from layermill.gis.raster.bands import Band, with_unique_names
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window
from layermill.landuse.dates.calendar import Date, undated
from layermill.landuse.dates.derived import derived_raster
from layermill.landuse.features.indices import band_roles

_SEASON = ("season_low", "season_high", "season_centre")
_LEAST_SHARE_OF_DATES = 1 / 3


def has_season(bands: tuple[Band, ...]) -> bool:
    """Tell whether some bands end with those of the season's shape."""
    return bands[-1].name.endswith(_SEASON[-1])


def filled_series(
    stack: Raster, dates: list[Date], prepare: Callable[[Raster], Raster], min_dates: int | None, season: bool
) -> Raster:
    """Make one image of a time series.

    Parameters
    ----------
    stack : Raster
        All the bands, as they are stored.
    dates : list of Date
        Its dates.
    prepare : callable
        Makes one date ready, as it would an image of its own.
    min_dates : int or None
        The fewest valid dates with which a pixel counts. The default is a third of them, and at least 2.
    season : bool
        Add each variable's lowest and highest value and the centre of its season, and those of NDVI.

    Returns
    -------
    Raster
        The dates in order, then the bands that have no date, then the season's.
    """
    least = max(math.ceil(len(dates) * _LEAST_SHARE_OF_DATES), 2) if min_dates is None else min_dates
    if not 1 <= least <= len(dates):
        raise OptionError(f"`min_dates` runs from 1 to the {len(dates)} dates of the series, not {least}.")
    shown = {
        at: prepare(one) for at, each in enumerate(dates) if (one := stack.select(each.positions)).has_data()
    }
    empty = [each.label for at, each in enumerate(dates) if at not in shown]
    pass_over("dates", empty, "all nodata, so filled from the others", warn=False)
    note("time_series", dates=len(dates), first=dates[0].label, last=dates[-1].label, min_dates=least)
    if len(shown) >= least:
        others = sorted(set(range(len(stack.bands))).difference(*(each.positions for each in dates)))
        static = stack.select(others) if others else None
        times = np.array([each.time - dates[0].time for each in dates], np.float32)
        series = _Series(shown, times / times[-1], static, least, season)
        raster = derived_raster(series.read, stack.grid, series.bands(stack, dates), [stack])
        if raster.has_data():
            return raster
    raise InputError(
        f"{stack.name}: no pixel is valid on {least} of its {len(dates)} dates. Lower `min_dates`, or leave "
        "out the cloudiest dates."
    )


@dataclass(frozen=True)
class _Series:
    """The dates that show anything, by their place among all `times`, which run from 0 to 1."""

    shown: dict[int, Raster]
    times: np.ndarray
    static: Raster | None
    min_dates: int
    season: bool

    @property
    def _variables(self) -> tuple[Band, ...]:
        """The first date's bands, in whose stored units all dates are given."""
        return next(iter(self.shown.values())).bands

    @property
    def _red_and_nir(self) -> list[int]:
        roles = band_roles(self._variables)
        are_calibrated = all(band.calibrated for band in self._variables)
        return [roles["red"], roles["nir"]] if are_calibrated and {"red", "nir"} <= roles.keys() else []

    def bands(self, stack: Raster, dates: list[Date]) -> list[Band]:
        """Describe what `read` gives. A band keeps its name if that tells its date."""
        bands = []
        for each in dates:
            for variable, position in zip(self._variables, each.positions, strict=True):
                name = stack.bands[position].name
                dated_name = name if undated(name) != name else f"{undated(variable.name)}_{each.label}"
                bands.append(replace(variable, name=dated_name, colour=None))
        bands = with_unique_names([*bands, *(self.static.bands if self.static else ())])
        if not self.season:
            return bands
        variables = with_unique_names(
            [replace(one, name=undated(one.name) or "value") for one in self._variables]
        )
        for variable in [*variables, *([Band("nir_red_index")] if self._red_and_nir else [])]:
            low, high, centre = (f"{variable.name}_{measure}" for measure in _SEASON)
            bands += [Band(name, scale=variable.scale, offset=variable.offset) for name in (low, high)]
            bands.append(Band(centre))
        return bands

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return a window's values, and where enough dates are valid."""
        values = np.zeros((len(self.times), len(self._variables), *window.shape), np.float32)
        seen = np.zeros((len(self.times), *window.shape), bool)
        for at, raster in self.shown.items():
            image = raster.read(window)
            seen[at] = image.valid
            for plane, pixels, band, own in zip(
                values[at], image.pixels, image.bands, self._variables, strict=True
            ):
                plane[:] = pixels * (band.scale / own.scale) + (band.offset - own.offset) / own.scale
        _interpolate_gaps(values, seen, self.times)
        parts = [values.reshape(-1, *window.shape)]
        valid = seen.sum(axis=0) >= self.min_dates
        if self.static:
            image = self.static.read(window)
            parts.append(image.pixels)
            valid &= image.valid
        if self.season:
            parts += [_season_shape(course, self.times) for course in self._courses(values)]
        return np.concatenate(parts, dtype=np.float32), valid

    def _courses(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the (dates, rows, columns) of each variable, and of NDVI if there are the bands for it."""
        courses = list(values.swapaxes(0, 1))
        if self._red_and_nir:
            bands = self._variables
            red, nir = (courses[at] * bands[at].scale + bands[at].offset for at in self._red_and_nir)
            courses.append((nir - red) / (abs(nir) + abs(red)).clip(1e-9))
        return courses


def _season_shape(course: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the lowest and highest value, and the mean time weighted by the excess over the lowest."""
    low = course.min(axis=0)
    excess = course - low
    total = excess.sum(axis=0)
    centre = np.divide(np.tensordot(times, excess, 1), total, out=np.full_like(total, 0.5), where=total > 0)
    return np.stack([low, course.max(axis=0), centre])


@kernel
def _interpolate_gaps(values: np.ndarray, seen: np.ndarray, times: np.ndarray) -> None:
    """Fill (dates, variables, rows, columns) linearly in time. A gap at an end takes the nearest date."""
    count, variables, height, width = values.shape
    for gap in range(count):
        for row in range(height):
            for column in range(width):
                if seen[gap, row, column]:
                    continue
                earlier = _next_seen(seen, gap, -1, row, column)
                later = _next_seen(seen, gap, 1, row, column)
                start = earlier if earlier != gap else later
                stop = later if later != gap else earlier
                span = times[stop] - times[start]
                share = (times[gap] - times[start]) / span if span > 0 else 0.0
                for variable in range(variables):
                    first = values[start, variable, row, column]
                    values[gap, variable, row, column] = first + share * (
                        values[stop, variable, row, column] - first
                    )


@kernel
def _next_seen(seen: np.ndarray, gap: int, step: int, row: int, column: int) -> int:
    """Return the nearest date in one direction on which a pixel is valid, or `gap` if there is none."""
    date = gap + step
    while 0 <= date < len(seen):
        if seen[date, row, column]:
            return date
        date += step
    return gap
