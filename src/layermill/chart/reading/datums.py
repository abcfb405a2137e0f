"""Vertical datums: naming them, and bringing all sources to one that a chart may use."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyproj

from layermill.chart.s57.catalogue import DATUM_NAMES
from layermill.chart.source.features import Features
from layermill.errors import InputError, OptionError, listing

log = logging.getLogger(__name__)

#: What a heading means by "chart datum": whichever the chart has.
ANY_CHART_DATUM = "chart datum"

_CODES = {"mlws": 1, "msl": 3, "amsl": 3, "mlw": 5, "mllw": 12, "mhw": 16, "mhws": 17, "mhhw": 21, "lat": 23}
_NAMES = {
    **{name.casefold(): name for name in DATUM_NAMES.values()},
    **{short: DATUM_NAMES[code] for short, code in _CODES.items()},
    **dict.fromkeys(
        ("chart datum", "cd", "acd", "理论最低潮面", "理论深度基准面", "海图基准面"), ANY_CHART_DATUM
    ),
}
_LAND_DATUMS = (
    r"(?:navd|ngvd|cgvd|nzvd|evrf|dhhn|egm|dvr|ign) ?\d*|nap|odn|aod|ahd|nhn|taw|ngf|geoid|ellipsoid(?:al)?"
    r"|ordnance datum|australian height datum|(?:1985)?(?:国家|黄海|吴淞)高程(?:基准|系统?)?|平均海平?面"
)

#: Matches the name of a vertical datum, in any case of letters.
DATUM_PATTERN = rf"(?<![a-z])(?:{'|'.join(sorted(_NAMES, key=len, reverse=True))}|{_LAND_DATUMS})(?![a-z])"

_LOW_WATER = re.compile(
    r"(?i)low water|lowest astronomical|chart datum|local datum|great lakes|hydrographi|hidrogr|kartennull"
)
_MEAN_WATER = re.compile(r"mean (sea|water) level")
_LATITUDE = re.compile(r"(?i:lat\W*lon|lon\w*\W*lat|lat\W*[\d.]+\W*[ns]\b)|\b[Ll]at\b")


def is_chart_datum(name: str) -> bool:
    """Tell whether a chart may give depths from this datum. Both sides of an "or" would be a guess."""
    return bool(_LOW_WATER.search(name)) and " or " not in name


def named_datum(word: str) -> str | None:
    """Return the usual name of the datum that a word or phrase names, or None."""
    if not re.fullmatch(DATUM_PATTERN, word, re.IGNORECASE):
        return None
    return _NAMES.get(word.casefold()) or (word if " " in word.strip() else word.upper())


def datums_in(text: str) -> list[str]:
    """Return the datums that a text mentions, for whatever reason."""
    words = re.findall(DATUM_PATTERN, _LATITUDE.sub(" ", text), re.IGNORECASE)
    return list(filter(None, map(named_datum, words)))


def datum_name(stated: str) -> str | None:
    """Give a datum that metadata states its usual name. One that is not known keeps its own.

    Examples
    --------
    >>> datum_name("Lowest Astronomical Tide Netherlands"), datum_name("MLLW depth"), datum_name("unknown")
    ('lowest astronomical tide', 'mean lower low water', None)
    """
    spaced = re.sub("_|(?<=[a-z])(?=[A-Z])", " ", stated)
    name = re.sub(r"(?i) (depth|height)( \(.*\))?$", "", spaced).strip()
    if name.casefold() in ("unknown", "unnamed") or not re.search(r"\w", name):
        return None
    if not (start := re.match(DATUM_PATTERN, name, re.IGNORECASE)):
        return name
    usual = named_datum(start[0])
    return name if usual == ANY_CHART_DATUM and start[0] != name else usual


def datum_of_code(code: Any) -> str | None:
    """Return the sounding datum of a chart product. Tideless seas are charted from the mean level."""
    if code is None or not code > 0:
        return None
    name = DATUM_NAMES.get(int(code), f"datum {int(code)}")
    return f"{name} (chart datum)" if _MEAN_WATER.search(name) else name


def datum_of_crs(crs: Any) -> str | None:
    """Return the vertical datum of a CRS, if it has one. Its name counts where its datum has none."""
    if crs is None:
        return None
    if (vertical := vertical_part(crs)) is None:
        return "the ellipsoid" if len(pyproj.CRS(crs).axis_info) == 3 else None
    own = datum_name(vertical.datum.name) if vertical.datum else None
    short = datum_name(vertical.name)
    if own and short and not is_chart_datum(own) and not is_chart_datum(short):
        return short  # such as NAVD88, by which users know it
    return own or short


def vertical_part(crs: Any) -> pyproj.CRS | None:
    """Return the vertical part of a CRS, or None."""
    if not crs:
        return None
    parts = pyproj.CRS(crs).sub_crs_list or [pyproj.CRS(crs)]
    vertical = next((part for part in parts if part.is_vertical), None)
    return vertical.source_crs if vertical and vertical.is_bound else vertical


def on_one_datum(sources: Sequence[Sequence[Features]], shifts: Sequence[float]) -> list[Features]:
    """Add `shifts` to depths: one for each source, or one for all that are not on the chart's datum.

    The chart's datum is the first chart datum that a source states.
    """
    parts = [part for source in sources for part in source]
    datum = next((part.datum for part in parts if part.datum and is_chart_datum(part.datum)), None)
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
    if not shift:
        return source
    moved = source.map_depths(lambda depth: np.round(depth + shift, 3))
    return replace(moved, reading=replace(source.reading, shift_m=shift))
