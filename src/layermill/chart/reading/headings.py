"""Plain headings: a name for the depth, and perhaps its unit, direction and datum. Prose is not read."""

import re
from typing import NamedTuple

from layermill.chart.reading.datums import DATUM_PATTERN, named_datum

_METRES = ("metre", "metres", "meter", "meters")
_UNITS = {
    **dict.fromkeys(("m", *_METRES, "米", "公尺"), "m"),
    **dict.fromkeys(("ft", "foot", "feet", "ftus", "usft", "英尺", "呎"), "ft"),
    **dict.fromkeys(("fm", "fms", "fath", "fathom", "fathoms", "英寻", "英尋"), "fathom"),
    **dict.fromkeys(("cm", "dm", "mm", "km", "inch", "inches", "yd", "yard", "yards"), "other"),
    **dict.fromkeys(("厘米", "分米", "毫米", "千米", "公分", "公里", "英寸"), "other"),
    **{prefix + metre: "other" for prefix in ("centi", "deci", "milli", "kilo") for metre in _METRES},
}
_DEPTHS = ("depth", "depths", "sounding", "soundings", "valsou", "valdco", "水深", "深度")
_HEIGHTS = ("elevation", "elev", "height", "altitude", "高程")
_EITHER = ("z", "bathymetry", "bathy", "contour", "level")
_NAMES = (*_DEPTHS, *_HEIGHTS, *_EITHER)
#: The headings that most tables have. A unit in brackets may follow.
PLAINEST = tuple(name + unit for name in ("depth", "z", "elevation", "水深") for unit in ("", "m", "ft"))
_SEABED = ("sea", "floor", "seafloor", "seabed", "bed", "bottom", "reduced", "corrected", "charted")
_FILLERS = ("in", "water", "least", "min", "value", "us", "survey", "international", *_SEABED)
_DIRECTIONS = {"positive up": "up", "positive down": "down", "above": "up", "below": "down"}

# A column with one of these words tells of the depths, and is not them.
_CUT_SHORT = ("uncertaint", "unce", "accu", "erro")  # by a Shapefile
_UNCERTAINTY = ("uncertainty", "unc", "tvu", "error", "accuracy", "sigma", "std", "souacc", *_CUT_SHORT)
_ABOUT = (*_UNCERTAINTY, "unit", "units", "uom", "datum", "flag", "quality", "source", "id", "count")
# Beside a column with one of these words, a depth may not have been reduced to the datum.
_REDUCTION = ("tide", "reduced", "corrected", "潮位")

_PHRASES = "|".join([*_DIRECTIONS, *(word for word in (*_UNITS, *_NAMES) if not word.isascii())])
_WORD = re.compile(rf"{DATUM_PATTERN}|{_PHRASES}|[^\W\d]+|[\d.]+|['\"′″]", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_FACTOR = re.compile(r"0?\.0*1|10+")
_RUN_TOGETHER = re.compile(rf"(?i)\b(water)?({'|'.join(_NAMES)})(in)?({'|'.join(_UNITS)})?\b")


class Heading(NamedTuple):
    """What a heading says. Each part is None if it says nothing of it."""

    unit: str | None = None
    positive: str | None = None
    datum: str | None = None
    says_depth: bool = False  # a column called depth may still run either way
    is_plain: bool = True  # whether every word is understood


def words_of(heading: str) -> list[str]:
    """Split a heading into words in small letters. A datum or a direction counts as one word.

    Examples
    --------
    >>> words_of("WaterDepthFT (below Chart Datum)")
    ['water', 'depth', 'ft', 'below', 'chart datum']
    """
    spaced = re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", str(heading))
    spaced = _RUN_TOGETHER.sub(lambda found: " ".join(filter(None, found.groups())), spaced)
    return [found[0].casefold() for found in _WORD.finditer(spaced)]


def read_heading(heading: str) -> Heading:
    """Read a heading. If it has no known name for the depth, its first word is that, as in `Tiefe (m)`.

    Examples
    --------
    >>> read_heading("Elevation_ft_MLLW")[:3]
    ('ft', 'up', 'mean lower low water')
    >>> read_heading("Depth (pieds)").is_plain
    False
    """
    words = words_of(heading)
    if words[-1:] == ["in"]:
        words[-1] = "inch"
    units = {_UNITS[word] for word in words if word in _UNITS}
    datums = {datum for word in words if (datum := named_datum(word))}
    directions = {_DIRECTIONS[word] for word in words if word in _DIRECTIONS}
    if not directions and any(word in _HEIGHTS for word in words):
        directions = {"up"}
    known = (*_UNITS, *_NAMES, *_FILLERS, *_DIRECTIONS)
    rest = words if any(word in _NAMES for word in words) else words[1:]
    unknown = [word for word in rest if not (word in known or named_datum(word) or _YEAR.fullmatch(word))]
    if units and any(_FACTOR.fullmatch(word) for word in unknown):  # such as tenths of a metre
        units = {"other"}
    return Heading(
        unit="other" if len(units) > 1 else min(units, default=None),
        positive=min(directions) if len(directions) == 1 else None,
        datum=" or ".join(sorted(datums)) or None,
        says_depth=any(word in _DEPTHS for word in words),
        is_plain=not unknown and len(directions) < 2,
    )


def unit_named(text: str) -> str | None:
    """Return the unit that a short text, such as a band's unit, names."""
    return read_heading(f"z {text}").unit


def may_be_depth(heading: str) -> bool:
    """Tell whether a column's name is that of depths or heights."""
    words = words_of(heading)
    return any(word in _NAMES for word in words) and not any(word in _ABOUT for word in words)


def suggests_reduction(heading: str) -> bool:
    """Tell whether a column is named for the tide or a datum, so that it may hold the depths to use."""
    words = words_of(heading)
    is_about = words[:1] == ["lat"] or any(word in _ABOUT for word in words)
    return not is_about and any(word in _REDUCTION or named_datum(word) for word in words)


def is_uncertainty(heading: str) -> bool:
    """Tell whether a column or band holds the uncertainty of the depths."""
    words = words_of(heading)
    others = set(words) - {*_UNCERTAINTY, *_NAMES, *_UNITS, "vertical", "vert", "v", "total", "95"}
    return any(word in _UNCERTAINTY for word in words) and not others
