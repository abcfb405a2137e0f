"""The S-57 object and attribute catalogues, as GDAL ships them, and the part that each class plays."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyogrio

#: The `kind` of danger that each class is. Land too small to have an area is an islet.
DANGER_KINDS = {
    "UWTROC": "rock",
    "WRECKS": "wreck",
    "OBSTRN": "obstruction",
    "MARCUL": "marine_farm",
    "LNDARE": "islet",
}

#: The `kind` of each class that stands or floats in the water.
STRUCTURE_KINDS = {
    "CAUSWY": "causeway",
    "DAMCON": "dam",
    "DRYDOC": "dry_dock",
    "DYKCON": "dyke",
    "FLODOC": "floating_dock",
    "FSHFAC": "fishing_facility",
    "GATCON": "gate",
    "GRIDRN": "gridiron",
    "HULKES": "hulk",
    "LOGPON": "log_pond",
    "MORFAC": "mooring",
    "OFSPLF": "platform",
    "OILBAR": "oil_barrier",
    "PILPNT": "pile",
    "PONTON": "pontoon",
    "PYLONS": "pylon",
    "SLCONS": "shoreline_construction",
}

#: With land, depth and unsurveyed areas, these tile a cell. A ship can enter none of them.
FLOATING = ("PONTON", "HULKES", "FLODOC")

#: Classes that a chart compiles anew, so that the source's own objects do not pass through.
COMPILED = ("SOUNDG", "DEPCNT", "DEPARE", "LNDARE", "COALNE", "UNSARE")

#: Lists the attributes that an object has without a value, by which S-57 says that they are not known.
UNKNOWN = "unknown_attributes"

#: An object's own identifier, those of the objects that it points to, and how (master, slave or peer).
IDENTITY = ("LNAM", "LNAM_REFS", "FFPT_RIND")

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

#: A datum without a code is written as a local one, and named in the cell's comment after these words.
LOCAL_DATUM = 24
DATUM_COMMENT = "Sounding datum:"

# Above these codes, Inland ENC and the military layers reuse some acronyms in small letters.
_FIRST_EXTENSION_CODE = 10_000


class ObjectClass(NamedTuple):
    """An object class. Its `group` is G (geographic), M (meta), C (collection) or $ (cartographic)."""

    code: int
    acronym: str
    group: str
    attributes: frozenset[str]
    dimensions: frozenset[int]  # of the shapes that it may have


class Attribute(NamedTuple):
    """An attribute. Its `form` is E (enumerated), L (list), F (float), I (integer), A or S (text)."""

    code: int
    form: str
    is_national: bool


def _rows(name: str) -> list[dict[str, str]]:
    with Path(pyogrio.get_gdal_data_path(), name).open(encoding="latin-1", newline="") as table:
        return [row for row in csv.DictReader(table) if int(row["Code"])]  # code 0 marks a comment


@cache
def classes_by_code() -> dict[int, ObjectClass]:
    """Return every object class by its code."""
    classes = {}
    for row in _rows("s57objectclasses.csv"):
        listed = ";".join(row[f"Attribute_{part}"] or "" for part in "ABC")
        code = int(row["Code"])
        dimensions = (
            at for at, name in enumerate(("Point", "Line", "Area")) if name in str(row["Primitives"])
        )
        own = frozenset(listed.split(";")) - {""}
        classes[code] = ObjectClass(code, row["Acronym"], row["Class"], own, frozenset(dimensions))
    return classes


@cache
def classes() -> dict[str, ObjectClass]:
    """Return every object class by its acronym."""
    return {each.acronym: each for each in reversed(classes_by_code().values())}


@cache
def attributes() -> dict[str, Attribute]:
    """Return every attribute by its acronym."""
    return {
        row["Acronym"]: Attribute(int(row["Code"]), row["Attributetype"], row["Class"] == "N")
        for row in reversed(_rows("s57attributes.csv"))
    }


def base_class(acronym: str) -> str:
    """Return the class of the main catalogue that an extension's class stands for, or else the class.

    Examples
    --------
    >>> base_class("depare"), base_class("notmrk")
    ('DEPARE', 'notmrk')
    """
    main = classes().get(acronym.upper())
    return main.acronym if main and main.code < _FIRST_EXTENSION_CODE else acronym


def attribute_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Return a layer's S-57 attributes that have any value, with codes and counts as whole numbers."""
    known = attributes()
    columns = {}
    for name in frame.columns:
        if (name in known or name in (*IDENTITY, UNKNOWN)) and frame[name].notna().any():
            values = frame[name].infer_objects()
            is_whole = name in known and known[name].form in "EI" and values.dtype.kind == "f"
            columns[name] = values.round().astype("Int64") if is_whole else values
    return columns
