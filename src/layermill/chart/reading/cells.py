"""One S-57 cell with its updates applied. GDAL reads past most damage, so that is looked for here."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from layermill.chart.reading.conventions import METRES_PER, Stated, interpreted
from layermill.chart.reading.datums import datum_of_code
from layermill.chart.reading.exchange_sets import Cell, updated
from layermill.chart.reading.objects import sort_objects
from layermill.chart.s57.catalogue import DATUM_COMMENT, LOCAL_DATUM, base_class, classes_by_code
from layermill.chart.s57.gdal import OPEN_OPTIONS, read_objects
from layermill.chart.source.features import QUALITY, Features, layer, shapes_of
from layermill.chart.source.geometry import inner_points
from layermill.errors import InputError, LayermillError, listing, one_line

_UNITS = {1: "m", 3: "ft", 4: "fathom"}
_FEET = 2
# Attributes in the cell's unit of heights and lengths. They are rounded down, as a clearance must be.
_CLEARANCES = ("VERCLR", "VERCCL", "VERCOP", "VERCSA", "HORCLR")
_LENGTHS = [*_CLEARANCES, "HEIGHT", "ELEVAT", "VERLEN", "HORLEN", "HORWID", "BURDEP"]
_RECORD_FIELDS = ("RCID", "PRIM", "GRUP", "OBJL", "RVER", "AGEN", "FIDN", "FIDS")
_NO_PRIMITIVE = 255
_WGS_84 = 2
_DEGREES = 1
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
        with _complaints() as complaints, updated(cell) as address:
            headers = pyogrio.read_dataframe(address, layer="DSID", read_geometry=False, **OPEN_OPTIONS)
            _check_edition(cell, header := headers.iloc[0])
            table = read_objects(address)
    except (DataSourceError, DataLayerError, FeatureError, IndexError) as error:
        raise _damaged(cell, one_line(error)) from error
    for text in (" ".join(str(complaint.message).split()) for complaint in complaints):
        if "geometry" in text.lower() or "update" in text.lower():
            raise _damaged(cell, text.rstrip("."))
    # Three records describe the file, the data set and its parameters.
    if (missing := 3 + header.filter(regex=_RECORD_COUNTS).sum() - _record_count(content)) > 0:
        raise _damaged(cell, f"{missing:,} of the records that it declares are missing")
    if header["DSPM_HDAT"] != _WGS_84 or header["DSPM_COUN"] != _DEGREES:
        raise InputError(f"{cell.name}: is not in degrees on WGS 84, as an ENC must be. Convert it first.")
    objects = _named(cell, table)
    if header["DSPM_HUNI"] == _FEET:
        for name in objects.columns.intersection(_LENGTHS):
            objects[name] = np.floor(objects[name].astype(float) * METRES_PER["ft"] * 10) / 10
    raw = _features(cell, header, objects)
    unit = _UNITS.get(header["DSPM_DUNI"], "other")
    read = interpreted(raw, Stated(), field="S-57", positive="down", unit=unit)
    return replace(read, reading=replace(read.reading, cell=cell))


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


def _features(cell: Cell, header: pd.Series, objects: gpd.GeoDataFrame) -> Features:
    """Gather every object of a cell, with its depths as stored."""
    is_sounding = (objects["s57_class"] == "SOUNDG").to_numpy()
    points, group = shapely.get_coordinates(
        shapes_of(objects)[is_sounding], include_z=True, return_index=True
    )
    quality = pd.DataFrame(objects[is_sounding].reindex(columns=list(QUALITY))).iloc[group]
    datum = datum_of_code(header["DSPM_SDAT"])
    if header["DSPM_SDAT"] == LOCAL_DATUM and str(header["DSPM_COMT"]).startswith(DATUM_COMMENT):
        datum = header["DSPM_COMT"].removeprefix(DATUM_COMMENT).strip() or None
    zones = objects[objects["s57_class"].map(base_class) == "M_SDAT"].reindex(columns=["VERDAT", "geometry"])
    zones = layer(shapes_of(zones), datum=[datum_of_code(code) or datum for code in zones["VERDAT"]])
    return Features(
        cell.name,
        4326,
        points[:, :2],
        points[:, 2],
        quality.reset_index(drop=True),
        **sort_objects(objects[~is_sounding]),
        other_datums=zones[zones["datum"] != datum],
        datum=datum,
        scale=float(header["DSPM_CSCL"]) if header["DSPM_CSCL"] > 0 else None,
        height_datum=int(header["DSPM_VDAT"]),
    )


def _named(cell: Cell, table: pd.DataFrame) -> gpd.GeoDataFrame:
    """Give each object its `s57_class`. One that has none, or no position, stops the run."""
    if table.empty:
        raise InputError(f"{cell.name}: holds no objects. Check that it is the right file.")
    acronyms = table["OBJL"].map({code: each.acronym for code, each in classes_by_code().items()})
    if acronyms.isna().any():
        codes = listing(np.unique(table["OBJL"][acronyms.isna()]))
        raise InputError(
            f"{cell.name}: holds objects of a class that is in no catalogue (code {codes}), and they may be "
            "dangers. Ask its producer for a cell that follows the ENC product specification."
        )
    shapes = shapes_of(table) if "geometry" in table else np.full(len(table), None)
    shapes[shapely.is_empty(shapes)] = None
    if (unplaced := shapely.is_missing(shapes) & (table["PRIM"] != _NO_PRIMITIVE)).any():
        raise _damaged(
            cell, f"{unplaced.sum()} objects have no position: {listing(acronyms[unplaced].unique())}"
        )
    for at in np.flatnonzero(shapely.is_missing(shapes)):  # a collection lies where its members do
        members = shapes[table["LNAM"].isin(np.ravel(table["LNAM_REFS"].iloc[at])).to_numpy()]
        places = inner_points(members)
        shapes[at] = shapely.multipoints(places) if len(places) else None
    columns = table.drop(columns=["geometry", *_RECORD_FIELDS], errors="ignore")
    for name in columns.columns.intersection(["LNAM_REFS", "FFPT_RIND"]):
        columns[name] = columns[name].map(lambda pointers: ",".join(map(str, pointers)), na_action="ignore")
    columns = pd.concat([acronyms.rename("s57_class"), columns], axis=1)
    return gpd.GeoDataFrame(columns, geometry=gpd.array.from_shapely(shapes))
