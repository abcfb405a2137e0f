"""Vertical datums: naming them, and bringing all sources to one that a chart may use."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyproj

from layermill.chart.source.features import Features
from layermill.errors import InputError, OptionError, listing

log = logging.getLogger(__name__)

#: Codes of the S-57 attribute VERDAT, which S-100 continues.
DATUM_NAMES = {
    1: "mean low water springs",
    2: "mean lower low water springs",
    3: "mean sea level",
    4: "lowest low water",
    5: "mean low water",
    6: "lowest low water springs",
    7: "approximate mean low water springs",
    8: "Indian spring low water",
    9: "low water springs",
    10: "approximate lowest astronomical tide",
    11: "nearly lowest low water",
    12: "mean lower low water",
    13: "low water",
    14: "approximate mean low water",
    15: "approximate mean lower low water",
    16: "mean high water",
    17: "mean high water springs",
    18: "high water",
    19: "approximate mean sea level",
    20: "high water springs",
    21: "mean higher high water",
    22: "equinoctial spring low water",
    23: "lowest astronomical tide",
    24: "local datum",
    25: "International Great Lakes Datum 1985",
    26: "mean water level",
    27: "lower low water large tide",
    28: "higher high water large tide",
    29: "nearly highest high water",
    30: "highest astronomical tide",
    44: "Baltic Sea Chart Datum 2000",
}
DATUM_ABBREVIATIONS = {"mlws": 1, "msl": 3, "mlw": 5, "mllw": 12, "mhw": 16, "mhhw": 21, "lat": 23}
_LOW_WATER = re.compile(r"low water|lowest astronomical|chart datum|local datum|great lakes", re.IGNORECASE)
_MEAN_WATER = re.compile(r"mean (sea|water) level")


def datum_of_code(code: Any) -> str | None:
    """The sounding datum of a chart product. Tideless seas are charted from the mean level."""
    if code is None or not code > 0:
        return None
    name = DATUM_NAMES.get(int(code), f"datum {int(code)}")
    return f"{name} (chart datum)" if _MEAN_WATER.search(name) else name


def datum_of_crs(crs: Any) -> str | None:
    """The vertical datum that a CRS names, if it names one."""
    if crs is None:
        return None
    if (vertical := vertical_part(crs)) is None:
        return "the ellipsoid" if len(pyproj.CRS(crs).axis_info) == 3 else None
    name = re.sub(r" (depth|height)\b.*", "", vertical.name.replace("_", " ")).strip()
    if name.casefold() in ("unknown", "unnamed") or not re.search(r"\w", name):
        return None
    if code := DATUM_ABBREVIATIONS.get(name.casefold()):
        return DATUM_NAMES[code]
    letters = name.casefold().replace(" ", "")
    return next(
        (known for known in DATUM_NAMES.values() if known.casefold().replace(" ", "") == letters), name
    )


def vertical_part(crs: Any) -> pyproj.CRS | None:
    """Return the vertical part of a compound CRS, or None."""
    return next((part for part in pyproj.CRS(crs).sub_crs_list if part.is_vertical), None) if crs else None


def on_one_datum(sources: Sequence[Sequence[Features]], shifts: Sequence[float]) -> list[Features]:
    """Add `shifts` to depths: one for each source, or one for all that are not on the chart's datum.

    The chart's datum is the first chart datum that a source states.
    """
    parts = [part for source in sources for part in source]
    datum = next((part.datum for part in parts if part.datum and _LOW_WATER.search(part.datum)), None)
    off = [part for part in parts if part.datum not in (None, datum)]
    if len(shifts) not in (0, 1, len(sources)) or not np.isfinite(shifts).all():
        raise OptionError(f"`datum_shift` takes one number, or one for each of the {len(sources)} sources.")
    if off and (not shifts or (len(shifts) == 1 and len({part.datum for part in off}) > 1)):
        problem = f"while the chart is on {datum}" if datum else "which is no chart datum"
        raise InputError(
            f"{off[0].name}: its depths are from {off[0].datum}, {problem}. Give `datum_shift`: the "
            "metres to add to each source's depths (negative where chart datum is lower), commas between."
        )
    unstated = [part for part in parts if part.datum is None and len(part.depth)]
    if not shifts:
        if datum and unstated:
            log.warning("%s: no datum stated; taken to be %s.", listing(p.name for p in unstated), datum)
        return [replace(part, datum=datum) for part in parts]
    if len(shifts) > 1:
        each = [shift for source, shift in zip(sources, shifts, strict=True) for _ in source]
    else:
        moving = {id(part) for part in off or unstated or parts}
        each = [shifts[0] if id(part) in moving else 0.0 for part in parts]
    if not any(part.datum == datum and not shift for part, shift in zip(parts, each, strict=True)):
        original = parts[0].datum or "the source's datum"
        datum = f"chart datum ({original}, depths {each[0]:+g} m)"
    return [replace(_shifted(part, shift), datum=datum) for part, shift in zip(parts, each, strict=True)]


def _shifted(source: Features, shift: float) -> Features:
    return source.map_depths(lambda depth: np.round(depth + shift, 3)) if shift else source
