"""What a heading, a title or a column of notes says of the depths' unit, sign and datum."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from layermill.chart.reading.datums import DATUM_ABBREVIATIONS, DATUM_NAMES
from layermill.gis.vector.tables import column_key

#: What a text means by "chart datum": whichever the chart has.
ANY_CHART_DATUM = "chart datum"

_METRES = ("metre", "metres", "meter", "meters")
_UNIT_WORDS = {
    "m": ("m", *_METRES, "米", "公尺"),
    "ft": ("ft", "foot", "feet", "ftus", "usft", "英尺", "呎"),
    "fathom": ("fm", "fms", "fath", "fathom", "fathoms", "英寻", "英尋"),
    "other": (
        *("cm", "dm", "mm", "km", "inch", "inches", "yd", "yard", "yards"),
        *("厘米", "分米", "毫米", "千米", "公分", "公里", "英寸"),
        *(prefix + metre for prefix in ("centi", "deci", "milli", "kilo") for metre in _METRES),
    ),
}
_UNITS = sum(_UNIT_WORDS.values(), ())
_HEIGHT_WORDS = ("elevation", "elev", "height", "altitude", "高程")
_DEPTH_WORDS = ("depth", "z", "sounding", "bathymetry", "bathy", "水深", "深度")

#: What a column of depths may be called.
DEPTH_NAMES = tuple(word + unit for word in _DEPTH_WORDS + _HEIGHT_WORDS for unit in ("", *_UNITS))

_VERTICAL = "|".join((*_DEPTH_WORDS, *_HEIGHT_WORDS, "contour", "level"))
_DEPTH = "depth|sounding|水深|深度"
_HEIGHT = "|".join(_HEIGHT_WORDS)
_BRACKET = r"[(\[（].*"
_UP = r"(positive|\+ve|\+)\W*(is )?(up|above)|(negative|-ve)\W*(is )?(down|below)|\bup\w* positive|向上为正"
_DOWN = (
    r"(positive|\+ve|\+)\W*(is )?(down|below)|(negative|-ve)\W*(is )?(up|above)|\bdown\w* positive|向下为正"
)
_DIRECTION = rf"(?:(?P<up>{_UP})|(?P<down>{_DOWN}))(wards?)?"

_CHART_DATUMS = {
    **{short: DATUM_NAMES[DATUM_ABBREVIATIONS[short]] for short in ("mllw", "mlws", "mlw")},
    # In small letters, or beside a longitude, it is a latitude.
    r"(?<!lon\W)(?<!lon\W\W)(?-i:LAT)(?!\W*(lon|[\d.]+\W*[ns]\b))|(?<=below )lat": DATUM_NAMES[23],
    **{DATUM_NAMES[code]: DATUM_NAMES[code] for code in (23, 12, 1, 5)},
    "chart datum|(?-i:A?CD)|理论最低潮面|理论深度基准面?|海图基准面?": ANY_CHART_DATUM,
}
_LAND_DATUMS = (
    r"(navd|ngvd|cgvd|nzvd|evrf|dhhn) ?\d*|egm ?\d+|nap|msl|amsl|mhh?ws?|odn|ahd|nhn|dvr ?90|ign ?69"
    r"|(?-i:A?OD|TAW|NGF)|mean (sea level|(higher )?high water)|ordnance datum|australian height datum"
    r"|ellipsoid(al)? ?heights?|(?<=above |below )(the )?(\w+ )?ellipsoid"
    r"|(国家|黄海|吴淞)高程(基准|系统?)?|平均海平?面"
)
_DATUM = rf"(?<![a-z])(?P<datum>{'|'.join(_CHART_DATUMS)}|{_LAND_DATUMS})(?![a-z])"
# Words after which a datum is the depths' own.
_OF_DEPTHS = rf"{_DEPTH}|bathy|\bz\b|vertical|reduced|垂直"
_OF_HEIGHTS = rf"{_HEIGHT}|\blevels"
_OF_ANYTHING = r"datum\s*[:=]|refer|relative"
_ASIDES = r"(shoreline|coastline|clearance|岸线|not (reduced|corrected))[^,;，；.()\n]*"


def _find(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, _spaced(text), re.IGNORECASE)


def _without(pattern: str, text: str) -> str:
    return re.sub(pattern, " ", _spaced(text), flags=re.IGNORECASE)


def _spaced(text: str) -> str:
    return re.sub("_|(?<=[a-z])(?=[A-Z])", " ", text)


def unit_in(heading: str) -> str | None:
    """The unit named in a heading such as `Depth (ft)`, `DepthInFeet` or `CONTOURFT`."""
    if _find(
        r"\w in$|[(\[（]in\.?[)\]）]|[(\[（].*(\b0\.0*1\b|1/10|[x×*] ?10)", heading
    ):  # inches, or tenths of a unit
        return "other"
    bare = _without(f"({_VERTICAL})s?(in)?(?!ch)", heading).casefold()
    words = re.findall(
        "|".join([*(unit for unit in _UNITS if not unit.isascii()), r"[^\W\d\u4e00-\u9fff]+"]), bare
    )
    found = [unit for unit, names in _UNIT_WORDS.items() if any(word in names for word in words)]
    return "other" if len(found) > 1 else next(iter(found), None)


def unknown_in(heading: str) -> str | None:
    """A heading's bracket, if it holds more than a datum and a sign. The rest may be a unit."""
    if not (bracket := re.search(_BRACKET, heading)):
        return None
    rest = _without(rf"{_DATUM}|{_DIRECTION}|\b(above|below|to|the|datum|{_VERTICAL})\b", bracket[0])
    return bracket[0] if re.search(r"""[^\W\d]|['"′″’”]""", rest) else None


def doubt_of_metres(lines: Sequence[str]) -> str | None:
    """A line that names another unit, unless the depths are said to be in metres."""
    label = rf"(?:^\W*|(?:{_VERTICAL}|vertical) ?)(?:units?|单位) ?[:：=]"
    said = rf"(?:(?:{_DEPTH})s?(?: are)? in |{label})\s*([^\s,;]+)"
    claims = [(line, unit_in(word)) for line in lines for word in re.findall(said, line, re.IGNORECASE)]
    if any(unit == "m" and _find(f"{_DEPTH}|vertical", line) for line, unit in claims):
        return next((line for line, unit in claims if unit not in (None, "m")), None)
    for line in lines:
        words = _without(r"(dd|hh|yy)\W?mm|mm\W?(dd|yy|ss)", line).replace(",", " ").split()
        # A plain last word may be a foreign unit, as in `Depths in pieds`.
        named = _find(rf"unit|单位|({_DEPTH})s?( are)? in (?-i:[^\W\dA-Z]+)\W*$", line)
        unknown = (line, None) in claims and named and not unit_in(line)
        if unknown or any(unit_in(word) not in (None, "m") for word in words):
            return line
    return None


def called_depth(heading: str) -> bool:
    return bool(_find(_DEPTH, _without(_BRACKET, heading)))


def sign_in(heading: str) -> str | None:
    """Heights are positive up. A column called depth may run either way, unless it says which."""
    if said := _find(_DIRECTION, heading):
        return "up" if said["up"] else "down"
    if _find(r"\babove\b|\b(amsl|aod)\b", heading):
        return "up"
    name = _without(_BRACKET, heading) if called_depth(heading) else heading
    name = _without("height datum|高程(基准|系)", name)
    return "up" if _find(_HEIGHT, name) and not _find(r"\bbelow\b", name) else None


def sign_in_title(title: str, heading: str) -> str | None:
    """The direction that a title gives for this very column, as in `z positive up`."""
    subject = re.escape(column_key(heading)) if column_key(heading) else rf"{_DEPTH}|{_HEIGHT}"
    said = _find(
        rf"(?m)(^\W*|(?<![a-z])(z|{subject})s?(?![a-z])(\W+(is|are|in|values|m|met\w+))*\W*){_DIRECTION}",
        title,
    )
    return said and ("up" if said["up"] else "down")


def says_depths(heading: str, title: str) -> bool:
    below = _find(r"\bbelow\b", heading) or _find(rf"({_DEPTH})[^;,\n]*\bbelow\b", title)
    return called_depth(heading) or bool(below)


def datum_in(text: str, heading: str = "") -> str | None:
    """The datum that a text puts the depths on. Of those that it only mentions, a chart's comes first."""
    text = _without(_ASIDES, text)
    for cue in (_OF_DEPTHS, _OF_ANYTHING if called_depth(heading) else f"{_OF_HEIGHTS}|{_OF_ANYTHING}"):
        claims = [
            _datum_name(found["datum"])
            for clause in re.split(r"[;；。\n]|\. ", text)
            if (found := _find(rf"{_DATUM} (?:{cue})", clause) or _find(rf"(?:{cue}).*?{_DATUM}", clause))
        ]
        if claims:
            return min(claims, key=is_chart_datum)
    named = [_datum_name(found["datum"]) for found in re.finditer(_DATUM, text, re.IGNORECASE)]
    return max(named, key=is_chart_datum, default=None)


def _datum_name(words: str) -> str:
    names = (name for pattern, name in _CHART_DATUMS.items() if re.fullmatch(pattern, words, re.IGNORECASE))
    return DATUM_NAMES[23] if words.casefold() == "lat" else next(names, words.strip())


def is_chart_datum(name: str) -> bool:
    return name in _CHART_DATUMS.values()


@dataclass(frozen=True)
class Notes:
    """What a source says of its depths, apart from their heading."""

    units: tuple[str, ...] = ()
    datums: tuple[str, ...] = ()
    title: tuple[str, ...] = ()


def column_notes(table: pd.DataFrame, heading: str) -> Notes:
    """The values of the columns that give the unit and datum of the depths under `heading`."""
    keys, own = {column_key(name): name for name in table.columns}, column_key(heading)
    # `height_unit` is about the column `height`, if there is one. `xy_unit` is never about the depths.
    words = [word for word in _VERTICAL.split("|") if word not in keys or word in own]
    about = "|".join([*words, "vertical", "vert", "v", "tidal", "chart", "垂直", re.escape(own) or "z"])

    def values(kind: str) -> tuple[list[str], bool]:
        """Also whether their columns are named as vertical. A Shapefile cuts names to ten letters."""
        vertical = rf"({about})s?({kind})(name)?|({kind})(of)?({about})|vertical{kind[0]}"
        named = [name for key, name in keys.items() if re.fullmatch(vertical, key)]
        columns = named or [name for key, name in keys.items() if re.fullmatch(kind, key)]
        cells = (str(cell).strip() for name in columns for cell in table[name].dropna().unique())
        return [c for c in cells if not re.fullmatch(r"(?i)\W*|unknown|none|null|n/?a", c)], bool(named)

    units, _ = values("units?|uom|unitsofmeasure|unitofmeasure|单位")
    datums, vertical = values("datum?|基准面?")
    # A plain `datum` may be WGS 84, or German for a date.
    known = (datum_in(datum) or datum_in(datum.upper()) or (datum if vertical else "") for datum in datums)
    return Notes(
        tuple(unit for unit in units if not _find("deg|°|度", unit)),
        tuple(filter(None, dict.fromkeys(known))),
    )
