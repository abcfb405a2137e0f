"""What a source's numbers mean: their sign, unit and CRS. Nothing ambiguous is guessed."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyproj

from layermill.chart.reading.headings import unit_named
from layermill.chart.source.features import Features, Reading
from layermill.errors import InputError, OptionError
from layermill.gis.georef.grid import parse_crs

log = logging.getLogger(__name__)

METRES_PER = {"m": 1.0, "ft": 0.3048, "fathom": 1.8288}
MAX_DEPTH_M = 11_100
MAX_SOUNDINGS = 200_000_000

_FILL_VALUES = (9999, -9999, 32767, -32767, -32768)
_NINES = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999.9, 9999.99)


@dataclass(frozen=True)
class Stated:
    """What the user says about sources that do not say it themselves."""

    positive: str | None = None
    units: str | None = None
    crs: Any = None
    nodata: float | None = None
    layer: str | None = None
    field: str | None = None
    encoding: str | None = None
    has_datum_shift: bool = False
    with_uncertainty: bool = False  # whether to read it too

    def __post_init__(self) -> None:
        if self.positive not in (None, "down", "up"):
            raise OptionError(f"`positive` is down or up, not '{self.positive}'.")
        if self.units not in (None, *METRES_PER):
            raise OptionError(f"`units` is m, ft or fathom, not '{self.units}'.")


def check_count(count: float, name: object) -> None:
    """Refuse a source with more than `MAX_SOUNDINGS`."""
    if count > MAX_SOUNDINGS:
        raise InputError(f"{name}: is past the limit of {MAX_SOUNDINGS:,} soundings. Cut it up first.")


def interpreted(
    raw: Features, stated: Stated, *, field: str, positive: str | None, unit: str | None
) -> Features:
    """Turn features as stored to metres positive down. `positive` and `unit` are what the file says."""
    if stated.nodata is not None:
        raw = raw.take_soundings(np.flatnonzero(~np.isclose(raw.depth, stated.nodata, rtol=1e-7, atol=0)))
        raw = replace(raw, dangers=raw.dangers.replace({"depth": {stated.nodata: np.nan}}))
    values = np.concatenate([raw.depth, raw.contours["depth"].to_numpy(float)])
    if not len(values) and not len(raw.areas) + len(raw.land) + len(raw.dangers) + len(raw.structures):
        raise InputError(f"{raw.name}: holds no depths. Check that it is the right file.")
    crs = _horizontal_crs(raw, stated)
    if len(values) + len(raw.areas) + raw.dangers["depth"].count() == 0:
        return replace(raw, crs=crs, reading=Reading(field="none"))
    used_unit = _unit(raw.name, crs, unit, stated.units)
    factor = METRES_PER[used_unit]
    every = np.concatenate([values, raw.dangers["depth"].dropna(), raw.areas["min_depth"]])
    if len(odd := every[_is_fill(every) | ~(np.abs(every) * factor < MAX_DEPTH_M)]):
        raise InputError(
            f"{raw.name}: {odd[0]:.10g} is no depth. If it marks missing data, give `nodata={odd[0]:.10g}`; "
            "otherwise check the column order and `units`."
        )
    sign = _sign(raw.name, values if len(values) else every, positive, stated.positive)
    signed_factor = -factor if sign == "up" else factor
    known = {"unit": unit or stated.units, "sign": positive or stated.positive}
    assumed = tuple(what for what, value in known.items() if not value)
    return replace(
        raw.map_depths(lambda depth: np.round(depth * signed_factor, 3) + 0.0),
        crs=crs,
        uncertainty=None if raw.uncertainty is None else raw.uncertainty * factor,
        reading=Reading(field, used_unit, sign, raw.datum, assumed=assumed),
    )


def _is_fill(values: np.ndarray) -> np.ndarray:
    """Codes for missing data. A row of nines is one only if it is over twice any other value."""
    size = np.abs(values)
    largest = size.max(initial=0)
    stands_out = (
        np.isclose(largest, _NINES, rtol=1e-7).any() and 0 < 2 * size[size < largest].max(initial=0) < largest
    )
    return np.isin(values, _FILL_VALUES) | (stands_out & (size == largest))


def check_stored(stored: np.ndarray, name: object) -> None:
    """Scaling makes a fill look like a depth. One that a slope leads up to is a depth, though."""
    ends = (np.iinfo(stored.dtype).min, np.iinfo(stored.dtype).max) if stored.dtype.kind in "iu" else ()
    values = np.unique(stored).astype(float)
    for fill in values[np.isin(values, [*_FILL_VALUES, *filter(None, ends)])]:
        if fill in ends[:1] or (np.abs(values - fill) < abs(fill) / 50).sum() == 1:
            raise InputError(
                f"{name}: its stored value {fill:.10g} looks like a mark for missing data. "
                f"If it is one, give `nodata={fill:.10g}`; otherwise save the depths as floats."
            )


def _horizontal_crs(raw: Features, stated: Stated) -> pyproj.CRS:
    """Return the source's own CRS, or else the stated one, without its vertical part."""
    if (given := raw.crs or parse_crs(stated.crs)) is None:
        raise InputError(f"{raw.name}: states no CRS. Give one, such as `crs='EPSG:32631'`.")
    crs = pyproj.CRS(given)
    crs = crs.sub_crs_list[0] if crs.is_compound else crs.to_2d()
    if crs.is_geographic and (np.abs(np.vstack([raw.xy, raw.sample_coordinates()])) > [360, 90]).any():
        raise InputError(
            f"{raw.name}: its coordinates are not longitude and latitude, as {crs.name} needs. "
            "Check the CRS and the column order."
        )
    return crs


def _unit(name: str, crs: pyproj.CRS, own: str | None, given: str | None) -> str:
    """Choose the unit: the file's `own`, then the one `given` by the user, then metres."""
    if own == "other":
        raise InputError(f"{name}: its depths are not plain metres, feet or fathoms. Convert them first.")
    if own and given and own != given:
        log.warning("%s states its depths in %s, so `units='%s'` does not apply to it.", name, own, given)
    if not (own or given) and unit_named(crs.axis_info[0].unit_name) == "ft":
        raise InputError(f"{name}: its CRS is in feet, and its depths state no unit. Give `units`: ft or m.")
    return own or given or "m"


def _sign(name: str, values: np.ndarray, own: str | None, given: str | None) -> str:
    """Choose 'down' or 'up': the file's `own`, then the one `given`, then what all values agree on."""
    if own and given and own != given:
        log.warning("%s states that it is positive %s, so `positive` does not apply to it.", name, own)
    if sign := own or given:
        return sign
    above = int((values > 0).sum())
    below = int((values < 0).sum())
    if bool(above) == bool(below):
        raise InputError(
            f"{name}: has {above:,} positive and {below:,} negative values, and does not say which are under "
            "water. Give `positive='down'` (depths) or `positive='up'` (heights)."
        )
    return "up" if below else "down"
