"""What a source states of its depths, and the one rule that settles their unit, sign and datum.

Each comes from structured metadata, a plain heading or an option. Whatever else is stated stops the run.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from layermill.chart.reading.conventions import Stated, interpreted
from layermill.chart.reading.datums import (
    ANY_CHART_DATUM,
    datum_name,
    datum_of_crs,
    datums_in,
    is_chart_datum,
    vertical_part,
)
from layermill.chart.reading.headings import Heading, may_be_depth, read_heading, unit_named, words_of
from layermill.chart.source.features import Features
from layermill.errors import InputError, listing
from layermill.gis.georef.grid import parse_crs
from layermill.gis.vector.tables import column_key

_VERTICAL = "depth|sounding|z|elev|elevation|height|vertical|vert|v|tidal|chart|垂直|geospatialvertical"
_UNIT_KEYS = "units?|uom|unittype|unitsofmeasure|unitofmeasure|单位"
_DATUM_KEYS = "datum?|基准面?|crsname|reference"
_NO_VALUE = re.compile(r"(?i)\W*|unknown|none|null|n/?a")
_ANGLE = r"(?i).*(deg|°|度).*"
_HORIZONTAL_DATUM_OR_DATE = r"(?i)(wgs|nad|etrs|itrf|gda|cgcs|ed|osgb|rgf|nzgd|jgd)\W?\d+.*|[\d\W]+"
_FEW_TEXTS = 3
_DESCRIPTIVE_TAGS = re.compile(r"(?i)(.*_)?(name|comments?|title|summary|notes?|remarks?)|.*description")
_VERTICAL_CRS_TAGS = re.compile(r"(?i).*vert(ical)?_?(crs|epsg).*")
_CF_NAME = re.compile(r".*?(depth|height|altitude)(?:_(?:above|below)_(.+))?")


@dataclass(frozen=True)
class Statements:
    """What a source says of its depths, apart from their heading and its CRS.

    Attributes
    ----------
    units, datums, directions : tuple of str
        The values of columns, tags or attributes that are there to state these.
    prose : tuple of str
        Text that is not understood, such as the lines above a table.
    """

    units: tuple[str, ...] = ()
    datums: tuple[str, ...] = ()
    directions: tuple[str, ...] = ()
    prose: tuple[str, ...] = ()

    def __add__(self, other: "Statements") -> "Statements":
        joined = (getattr(self, part.name) + getattr(other, part.name) for part in fields(self))
        return Statements(*(tuple(dict.fromkeys(values)) for values in joined))


def keyed_statements(table: pd.DataFrame | Mapping[str, Any], heading: str) -> Statements:
    """Gather the values of columns or tags such as `unit`, `vertical_datum` and `positive`."""
    keys = {column_key(name): name for name in table}
    own = column_key(heading)
    # `height_unit` is about the column `height`, if there is one. `xy_unit` is never about the depths.
    subjects = [word for word in _VERTICAL.split("|") if word not in keys or word in own]
    about = "|".join([*subjects, re.escape(own) or "z"])

    def values(kind: str, plain: str, aside: str = "$^") -> tuple[str, ...]:
        """Keys that name the depths come first. Under a `plain` key, a value may be an `aside`."""
        vertical = (
            rf"({about})s?({kind})(name)?|({kind})(of)?({about})|vertical{kind[0]}"  # cut to ten letters
        )
        named = [name for key, name in keys.items() if re.fullmatch(vertical, key)]
        used = named or [name for key, name in keys.items() if re.fullmatch(plain, key)]
        cells = (str(cell).strip() for name in used for cell in pd.Series(table[name]).dropna().unique())
        stated = (cell for cell in cells if not _NO_VALUE.fullmatch(cell))
        return tuple(cell for cell in stated if named or not re.fullmatch(aside, cell))

    found = Statements(
        values(_UNIT_KEYS, _UNIT_KEYS, _ANGLE),
        values(_DATUM_KEYS, "datum|基准面?", _HORIZONTAL_DATUM_OR_DATE),
        values("positive", "positive"),
    )
    if not isinstance(table, pd.DataFrame):
        return found
    # Under any heading, a column that repeats a unit or a datum may be about the depths.
    elsewhere = rf"(xy|x|y|h|horizontal|{'|'.join(map(re.escape, keys))})s?({_UNIT_KEYS}|datum?)"
    others = [name for key, name in keys.items() if not re.fullmatch(elsewhere, key)]
    texts = (text for name in others for text in _repeated_texts(table[name]))
    return _with_remarks(found, heading, texts)


def _repeated_texts(column: pd.Series) -> list[str]:
    """Return the values of a column that has text in every row, if they are few."""
    if not pd.api.types.is_string_dtype(column) or column.isna().any():
        return []
    texts = column.unique()
    return [str(text).strip() for text in texts] if len(texts) <= _FEW_TEXTS else []


def raster_statements(file_tags: Mapping[str, str], band_tags: Mapping[str, str], heading: str) -> Statements:
    """Gather what a raster's tags, or a netCDF variable's CF attributes, state."""
    variable = band_tags.get("NETCDF_VARNAME", "")
    scoped = ((*key.rpartition("#")[::2], value) for key, value in file_tags.items())
    tags = {key: value for scope, key, value in scoped if scope in ("", "NC_GLOBAL", variable)}
    tags |= band_tags
    found = keyed_statements(tags, heading)
    for key in filter(_VERTICAL_CRS_TAGS.fullmatch, tags):
        if code := re.fullmatch(r"(?i)(?:.*EPSG:+)?(\d+)", tags[key]):
            found += Statements(datums=tuple(filter(None, [datum_of_crs(parse_crs(f"EPSG:{code[1]}"))])))
    if standard_name := tags.get("standard_name"):
        found += _cf_statements(standard_name)
    # A description is usually about other things, so it counts only if it names a unit or a datum.
    remarks = (tags[key] for key in filter(_DESCRIPTIVE_TAGS.fullmatch, tags) if key != "standard_name")
    found = _with_remarks(found, heading, remarks)
    long_name = read_heading(tags.get("long_name", ""))
    if long_name.unit == "other" and not found.units:
        found += Statements(prose=(tags["long_name"],))
    if long_name.positive and not found.directions:
        found += Statements(directions=(long_name.positive,))
    return found


def _cf_statements(standard_name: str) -> Statements:
    """Read a CF standard name, such as `sea_floor_depth_below_geoid`."""
    if not (found := _CF_NAME.fullmatch(standard_name)):
        return Statements(prose=(f"standard_name: {standard_name}",))
    quantity, surface = found.groups()
    datum = "geoid" if quantity == "altitude" else surface
    return Statements(
        datums=(datum.replace("_", " "),) if datum else (),
        directions=("down" if quantity == "depth" else "up",),
    )


def _with_remarks(found: Statements, heading: str, remarks: Iterable[str]) -> Statements:
    """Add the remarks that name a datum, or feet or fathoms where the depths have no unit."""
    units = () if found.units or read_heading(heading).unit else ("ft", "fathom")

    def bears_on_depths(text: str) -> bool:
        return bool(datums_in(text)) or any(unit_named(word) in units for word in words_of(text))

    unread = (text for text in remarks if text not in found.datums)
    return found + Statements(prose=tuple(filter(bears_on_depths, unread)))


def choose_depth_column(columns: pd.DataFrame, rivals: Iterable[str], name: str) -> str | None:
    """Return the one column that may hold the depths, or None. Several that differ are refused.

    Parameters
    ----------
    columns : DataFrame
        The columns to choose from.
    rivals : iterable of str
        Further columns that leave the choice in doubt, though they would not be chosen.
    name : str
        The source, for the message.
    """
    candidates = [column for column in columns if may_be_depth(column)]
    found = list(dict.fromkeys([*candidates, *rivals]))
    if len(found) > 1:
        numbers = columns[found].apply(pd.to_numeric, errors="coerce").astype(float).dropna(how="all", axis=1)
        found = [column for column in numbers if not numbers[column].equals(numbers.iloc[:, 0])]
        found = [*numbers.columns[:1], *found]
    if len(found) > 1 and candidates:
        raise InputError(
            f"{name}: several columns could be the depth, or bear on it ({listing(found)}). "
            "Name the one that is reduced to chart datum with `field`."
        )
    return next((column for column in [*found, *candidates] if column in candidates), None)


def settle(raw: Features, stated: Stated, heading: str, found: Statements) -> Features:
    """Turn a survey's values into metres, positive down, or refuse with what is unclear.

    Parameters
    ----------
    raw : Features
        The values as stored.
    stated : Stated
        The user's options.
    heading : str
        The name of the column, field or band of depths.
    found : Statements
        What else the source states.
    """
    crs = raw.crs or parse_crs(stated.crs)
    axis = vertical.axis_info[0] if (vertical := vertical_part(crs)) else None
    said = read_heading(heading)
    unread = [*found.prose, *([] if said.is_plain else [heading])]
    unit = _unit(raw.name, heading, found, stated) or (unit_named(axis.unit_name) if axis else None)
    datum = raw.datum or _datum(raw.name, [datum_of_crs(crs), said.datum, *map(datum_name, found.datums)])
    positive = None if stated.positive else _direction(raw.name, said, found)
    if unread and unit != "other":
        _check_unread(raw.name, unread, stated, unit, bool(positive or said.says_depth), datum)
        # Prose can only make us ask: a datum that it names may not be that of the depths.
        datum = datum or " or ".join(dict.fromkeys(datums_in(" ; ".join(unread)))) or None
    if not (positive or stated.positive):
        positive = _direction_of_axis(raw, axis, said, datum)
    read = interpreted(replace(raw, datum=datum), stated, field=heading or "Z", positive=positive, unit=unit)
    return replace(read, datum=None) if datum == ANY_CHART_DATUM else read


def _check_unread(
    name: str, unread: Sequence[str], stated: Stated, unit: str | None, has_sign: bool, datum: str | None
) -> None:
    """Text that is not understood may state whatever is not known otherwise, so ask for that."""
    lacks_unit = not (unit or stated.units)
    lacks_sign = not (has_sign or stated.positive)
    lacks_datum = not (datum or stated.has_datum_shift)
    # Options for the unit or the sign show that the user has read the text.
    if lacks_unit or lacks_sign or (lacks_datum and not (stated.units or stated.positive)):
        wanted = {
            "`units` (m, ft or fathom, converting them first if it is another)": lacks_unit,
            "`positive` (down for depths, up for heights, which may be dry ground)": lacks_sign,
            "`datum_shift` (the metres to add to reach chart datum, or 0)": lacks_datum,
        }
        text = listing(f"'{' '.join(line.split())[:80]}'" for line in unread)
        options = "; ".join(option for option, is_lacking in wanted.items() if is_lacking)
        raise InputError(
            f"{name}: it says {text}, which may bear on its depths. Read that, and give {options}."
        )


def _unit(name: str, heading: str, found: Statements, stated: Stated) -> str | None:
    """Return the unit that the heading or the metadata states, and refuse one that is in doubt."""
    units = set(map(unit_named, found.units))
    if len(units) > 1:
        raise InputError(
            f"{name}: its rows are in several units ({listing(found.units)}). Convert them to one."
        )
    if units == {None} and not stated.units:
        raise InputError(f"{name}: its unit '{found.units[0]}' is not known. Give `units`: m, ft or fathom.")
    units = {*units, read_heading(heading).unit} - {None}
    if len(units) > 1:
        raise InputError(
            f"{name}: its depths are called '{heading}' but are in '{found.units[0]}'. Correct one."
        )
    return next(iter(units), None)


def _datum(name: str, datums: Iterable[str | None]) -> str | None:
    """Return the one datum that is stated. "Chart datum" agrees with any chart datum."""
    named = {datum.casefold(): datum for datum in datums if datum}
    if len(named) > 1 and all(map(is_chart_datum, named)):
        named.pop(ANY_CHART_DATUM, None)
    if len(named) > 1:
        raise InputError(
            f"{name}: its depths are on several datums ({listing(sorted(named.values()))}). "
            "Reduce them to one."
        )
    return next(iter(named.values()), None)


def _direction(name: str, said: Heading, found: Statements) -> str | None:
    directions = {direction.casefold() for direction in (*found.directions, said.positive) if direction}
    if len(directions) > 1 or directions - {"up", "down"}:
        raise InputError(
            f"{name}: it says that its values are positive {' and '.join(sorted(directions))}. "
            "Give `positive='down'` (depths) or `positive='up'` (heights)."
        )
    return next(iter(directions), None)


def _direction_of_axis(raw: Features, axis: Any, said: Heading, datum: str | None) -> str | None:
    """Files often pair an upward axis with depths, or the reverse, so the values must bear it out."""
    values = np.concatenate([raw.depth, raw.contours["depth"].to_numpy(float)])
    mostly = "down" if (values > 0).sum() > (values < 0).sum() else "up"
    if axis and axis.direction == mostly:
        return mostly
    if axis and len(values):
        hint = f"its CRS is positive {axis.direction}"
    elif mostly == "down" and datum and not (is_chart_datum(datum) or said.says_depth):
        hint = f"it is on {datum}"
    else:
        return None
    raise InputError(
        f"{raw.name}: {hint}, so its values may be dry ground. "
        "Give `positive='down'` (depths) or `positive='up'` (heights)."
    )
