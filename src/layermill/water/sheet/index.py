"""A sheet index: each sheet's corner coordinates, which place the frame found on its scan."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.georef.placement import ControlPoints
from layermill.gis.vector.tables import read_table
from layermill.water.sheet.measurement import Sheet

#: Each column, and the other names that it goes by.
_COLUMNS = {
    "file": ("sheet", "name", "filename", "scan", "source", "image"),
    "west": ("left", "xmin", "minx", "lonmin", "minlon"),
    "south": ("bottom", "ymin", "miny", "latmin", "minlat"),
    "east": ("right", "xmax", "maxx", "lonmax", "maxlon"),
    "north": ("top", "ymax", "maxy", "latmax", "maxlat"),
}
_SIDES = ["west", "south", "east", "north"]


@dataclass(frozen=True)
class SheetIndex:
    """A table with one row for each sheet. A row's CRS is its own `crs`, else this `crs`, else degrees."""

    path: Path
    table: pd.DataFrame
    crs: Any

    @classmethod
    def read(cls, path: PathLike, crs: Any = None, encoding: str | None = None) -> "SheetIndex":
        """Read a table with the columns file, west, south, east and north."""
        optional = {"crs": ("epsg", "srs")}
        table = read_table(path, _COLUMNS, optional=optional, numbers=_SIDES, encoding=encoding)
        return cls(Path(path), table, crs)

    def place(self, sheet: Sheet) -> Sheet:
        """Georeference a sheet, with its frame's four corners as control points."""
        row = self._row_of(sheet)
        if sheet.frame is None:
            raise InputError(
                f"{sheet.name}: has no map frame that `sheets` could place. Place it with `gcps` instead."
            )
        where = f"{self.path}, line {row.name}"
        west, south, east, north = row[_SIDES]
        if west >= east or south >= north:
            raise InputError(f"{where}: west must be less than east, and south less than north. Swap them.")
        crs = parse_crs(_stated_crs(row) or self.crs or 4326)
        if crs is not None and crs.is_geographic and (max(-south, north) > 90 or max(-west, east) > 360):
            raise InputError(
                f"{where}: these are not degrees. Name their CRS in a column 'crs', or give `crs`."
            )
        corners = np.array([(west, north), (east, north), (east, south), (west, south)], float)
        grid = Grid(sheet.grid.shape, crs=crs, placement=ControlPoints(sheet.frame, corners))
        return replace(sheet, grid=grid)

    def _row_of(self, sheet: Sheet) -> pd.Series:
        names = [str(name).casefold() for name in self.table["file"]]
        rows = self.table[[sheet.stem.casefold() in (name, Path(name).stem) for name in names]]
        if len(rows) != 1:
            raise InputError(
                f"{self.path}: has {len(rows)} rows for {sheet.stem}. Give each scan exactly one."
            )
        return rows.iloc[0]


def _stated_crs(row: pd.Series) -> str | None:
    if pd.isna(row.get("crs")):
        return None
    return f"EPSG:{row['crs']}" if row["crs"].isdigit() else row["crs"]
