"""S-57 cells with their updates, from a file, a folder or a zip."""

import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from layermill.chart.features import DANGER_QUALITY, QUALITY, Features, layer, shapes_of, stacked
from layermill.chart.reading.conventions import Stated, interpreted
from layermill.chart.reading.datums import datum_of_code
from layermill.errors import InputError, one_line

MAX_CELL_BYTES = 1 << 30

DANGER_KINDS = {"UWTROC": "rock", "WRECKS": "wreck", "OBSTRN": "obstruction"}
_SOLID = ("LNDARE", "PONTON", "HULKES", "FLODOC")  # a ship can enter none of these
_UNITS = {1: "m", 3: "ft", 4: "fathom"}
_OPTIONS = {"SPLIT_MULTIPOINT": "ON", "ADD_SOUNDG_DEPTH": "ON", "UPDATES": "APPLY", "LIST_AS_STRING": "ON"}


@dataclass(frozen=True)
class Cell:
    """A base file as GDAL addresses it, its first bytes, and the numbers of the updates beside it."""

    address: str
    name: str
    leader: bytes
    updates: tuple[int, ...]


def is_cell_file(path: Path | PurePosixPath) -> bool:
    return len(path.suffix) == 4 and path.suffix[1:].isdigit() and path.stem.upper() != "CATALOG"


def find_cells(path: Path) -> list[Cell]:
    """The cells in a folder or zip, or the one that a base or update file belongs to."""
    if path.suffix.lower() == ".zip":
        return _zipped_cells(path)
    if path.is_dir():
        files = list(path.rglob("*"))
    else:
        files = [file for file in path.parent.iterdir() if file.stem == path.stem and is_cell_file(path)]
    cells = []
    for base, updates in _grouped(files, path):
        with base.open("rb") as file:
            cells.append(Cell(str(base), str(base), file.read(24), updates))
    return cells


def _zipped_cells(path: Path) -> list[Cell]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member.filename): member for member in archive.infolist()}
            if any(is_cell_file(name) and m.file_size > MAX_CELL_BYTES for name, m in members.items()):
                raise InputError(f"{path}: a cell in it unpacks to over 1 GB, which no chart does.")
            return [
                Cell(
                    f"/vsizip/{path}/{base}", f"{path}/{base}", archive.open(members[base]).read(24), updates
                )
                for base, updates in _grouped(list(members), path)
            ]
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{path}: cannot be unpacked ({one_line(error)}). Download it again.") from error


def _grouped(files: list[Any], source: Path) -> list[tuple[Any, tuple[int, ...]]]:
    """Each base file, with the numbers of the updates of that name wherever they lie."""
    files = sorted(file for file in files if is_cell_file(file) and not file.name.startswith("."))
    bases = [file for file in files if file.suffix == ".000"]
    if orphans := {file.stem for file in files} - {base.stem for base in bases}:
        raise InputError(f"{source}: has updates of {min(orphans)} but not its base file. Add the .000 file.")
    return [(base, tuple(int(f.suffix[1:]) for f in files if f.stem == base.stem)) for base in bases]


def read_cell(cell: Cell) -> Features:
    if cell.leader[5:7] != b"3L":  # every ISO 8211 file starts so
        raise InputError(
            f"{cell.name}: is encrypted (S-63) or is no S-57 cell. Decrypt it with its permit first."
        )
    try:
        with warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always", RuntimeWarning)
            header = pyogrio.read_dataframe(cell.address, layer="DSID", read_geometry=False, **_OPTIONS).iloc[
                0
            ]
            _check_edition(cell, header)
            raw = _features(cell, header)
    except (DataSourceError, DataLayerError, FeatureError, IndexError) as error:
        raise InputError(f"{cell.name}: is damaged ({one_line(error)}). Download it again.") from error
    for complaint in complaints:
        if "geometry" in str(complaint.message) or "update" in str(complaint.message).lower():
            raise InputError(f"{cell.name}: is damaged ({one_line(complaint.message)}). Download it again.")  # type: ignore[arg-type]
    return interpreted(raw, Stated(), positive="down", unit=_UNITS.get(header["DSPM_DUNI"], "other"))


def _check_edition(cell: Cell, header: pd.Series) -> None:
    if str(header["DSID_EDTN"]).strip() == "0":
        raise InputError(f"{cell.name}: has been cancelled by its producer. Get the cell that replaces it.")
    applied = int(header["DSID_UPDN"] or 0)
    if max(cell.updates) > applied:
        cause = "could not be applied" if applied + 1 in cell.updates else "is missing"
        raise InputError(
            f"{cell.name}: update .{applied + 1:03d} {cause}, so the updates up to .{max(cell.updates):03d} "
            "would be skipped. Put every update of this edition beside the base file."
        )


def _features(cell: Cell, header: pd.Series) -> Features:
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
    areas = stacked([read(name, "DRVAL1", "DRVAL2") for name in ("DEPARE", "DRGARE")])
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
        dangers=stacked([*dangers, layer(islets, kind="islet", VALSOU=np.nan)]).rename(
            columns={"VALSOU": "depth"}
        ),
        unsurveyed=layer(np.concatenate([shapes_of(read("UNSARE")), shapes_of(areas[~known])])),
        other_datums=zones[zones["datum"] != datum],
        datum=datum,
        scale=float(header["DSPM_CSCL"]) if header["DSPM_CSCL"] > 0 else None,
    )
