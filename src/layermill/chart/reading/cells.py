"""One S-57 cell with its updates applied. GDAL reads past most damage, so that is looked for here."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from layermill.chart.reading.conventions import Stated, interpreted
from layermill.chart.reading.datums import datum_of_code
from layermill.chart.reading.exchange_sets import Cell
from layermill.chart.source.features import DANGER_QUALITY, QUALITY, Features, concat_layers, layer, shapes_of
from layermill.errors import InputError, LayermillError, one_line

DANGER_KINDS = {"UWTROC": "rock", "WRECKS": "wreck", "OBSTRN": "obstruction"}
_SOLID = ("LNDARE", "PONTON", "HULKES", "FLODOC")  # a ship can enter none of these
_UNITS = {1: "m", 3: "ft", 4: "fathom"}
_OPTIONS = {"SPLIT_MULTIPOINT": "ON", "ADD_SOUNDG_DEPTH": "ON", "UPDATES": "APPLY", "LIST_AS_STRING": "ON"}
_RECORD_COUNTS = "^DSSI_NO"  # of each kind of feature and vector record

_listening = threading.Lock()


def read_cell(cell: Cell) -> Features:
    """Read a cell with its updates. One that is encrypted, cancelled or damaged is refused."""
    content = cell.content()
    if content[5:7] != b"3L":  # every ISO 8211 file starts so
        raise InputError(
            f"{cell.name}: is encrypted (S-63) or is no S-57 cell. Decrypt it with its permit first."
        )
    try:
        with _complaints() as complaints:
            headers = pyogrio.read_dataframe(cell.address, layer="DSID", read_geometry=False, **_OPTIONS)
            _check_edition(cell, header := headers.iloc[0])
            raw = _features(cell, header)
    except (DataSourceError, DataLayerError, FeatureError, IndexError) as error:
        raise _damaged(cell, one_line(error)) from error
    for text in (" ".join(str(complaint.message).split()) for complaint in complaints):
        if "geometry" in text.lower() or "update" in text.lower():
            raise _damaged(cell, text.rstrip("."))
    # Three records describe the file, the data set and its parameters.
    if (missing := 3 + header.filter(regex=_RECORD_COUNTS).sum() - _record_count(content)) > 0:
        raise _damaged(cell, f"{missing:,} of the records that it declares are missing")
    return interpreted(raw, Stated(), positive="down", unit=_UNITS.get(header["DSPM_DUNI"], "other"))


def _damaged(cell: Cell, cause: str) -> InputError:
    return InputError(f"{cell.name}: is damaged ({cause}). Download it again.")


@contextmanager
def _complaints() -> Iterator[list[warnings.WarningMessage]]:
    """GDAL's warnings. pyogrio hears them only on the thread that imported it, unless it is asked again."""
    try:  # it has no public way to ask, and other sources must not depend on this one
        from pyogrio._err import _register_error_handler
    except ImportError as error:
        raise LayermillError(
            f"With pyogrio {pyogrio.__version__}, damage in an S-57 cell would go unnoticed. "
            "Install an earlier version."
        ) from error
    with _listening, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", RuntimeWarning)
        _register_error_handler()
        yield heard


def _record_count(content: bytes) -> float:
    """Each record starts with its length in five digits. A longer one has none, and ends the count."""
    count = start = 0
    while (digits := content[start : start + 5]).isdigit():
        if not int(digits):
            return np.inf
        count = count + 1
        start = start + int(digits)
    return count


def _check_edition(cell: Cell, header: pd.Series) -> None:
    """Refuse a cancelled cell, and one whose updates were not all applied."""
    if str(header["DSID_EDTN"]).strip() == "0":
        raise InputError(f"{cell.name}: has been cancelled by its producer. Get the cell that replaces it.")
    applied = int(header["DSID_UPDN"] or 0)
    if cell.last_update > applied:
        raise InputError(
            f"{cell.name}: update .{applied + 1:03d} is missing or could not be applied, so those up to "
            f".{cell.last_update:03d} would be skipped. Put every update of this edition beside the base."
        )


def _features(cell: Cell, header: pd.Series) -> Features:
    """Gather the S-57 object classes that a chart needs, with their depths as stored."""
    present = {name for name, _ in pyogrio.list_layers(cell.address)}

    def read(name: str, *columns: str) -> gpd.GeoDataFrame:
        if name not in present:
            return layer(**{column: [] for column in columns})
        found = pyogrio.read_dataframe(
            cell.address, layer=name, columns=columns, on_invalid="fix", **_OPTIONS
        )
        found = found[found.geometry.notna()].reindex(columns=[*columns, "geometry"])
        return layer(shapes_of(found), **{column: found[column] for column in columns})

    datum = datum_of_code(header["DSPM_SDAT"])
    zones = read("M_SDAT", "VERDAT")
    zones = layer(shapes_of(zones), datum=[datum_of_code(code) or datum for code in zones["VERDAT"]])
    soundings = read("SOUNDG", *QUALITY)
    points = shapely.get_coordinates(shapes_of(soundings), include_z=True)
    solid = {name: shapes_of(read(name)) for name in _SOLID}
    islets = solid["LNDARE"][shapely.get_dimensions(solid["LNDARE"]) < 2]
    dangers = [read(name, "VALSOU", *DANGER_QUALITY).assign(kind=kind) for name, kind in DANGER_KINDS.items()]
    areas = concat_layers([read(name, "DRVAL1", "DRVAL2") for name in ("DEPARE", "DRGARE")])
    areas = areas[shapely.get_dimensions(shapes_of(areas)) == 2]
    known = areas["DRVAL1"].notna()
    land = np.concatenate(list(solid.values()))
    return Features(
        cell.name,
        4326,
        points[:, :2],
        points[:, 2],
        pd.DataFrame(soundings[list(QUALITY)]),
        contours=read("DEPCNT", "VALDCO").rename(columns={"VALDCO": "depth"}).dropna(subset="depth"),
        areas=areas[known].rename(columns={"DRVAL1": "min_depth", "DRVAL2": "max_depth"}),
        land=layer(land[shapely.get_dimensions(land) == 2]),
        dangers=concat_layers([*dangers, layer(islets, kind="islet", VALSOU=np.nan)]).rename(
            columns={"VALSOU": "depth"}
        ),
        unsurveyed=layer(np.concatenate([shapes_of(read("UNSARE")), shapes_of(areas[~known])])),
        other_datums=zones[zones["datum"] != datum],
        datum=datum,
        scale=float(header["DSPM_CSCL"]) if header["DSPM_CSCL"] > 0 else None,
    )
