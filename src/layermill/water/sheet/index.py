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

_COLUMNS = {
    "file": ("sheet", "name", "filename", "scan", "source", "image"),
    "west": ("left", "xmin", "minx", "lonmin", "minlon"),
    "south": ("bottom", "ymin", "miny", "latmin", "minlat"),
    "east": ("right", "xmax", "maxx", "lonmax", "maxlon"),
    "north": ("top", "ymax", "maxy", "latmax", "maxlat"),
}
_SIDES = list(_COLUMNS)[1:]


@dataclass(frozen=True)
class SheetIndex:
    path: Path
    table: pd.DataFrame
    crs: Any

    @classmethod
    def read(cls, path: PathLike, crs: Any = None, encoding: str | None = None) -> "SheetIndex":
        """The CRS is a row's `crs`, else `crs`, else longitude and latitude."""
        table = read_table(
            path, _COLUMNS, optional={"crs": ("epsg", "srs")}, numbers=_SIDES, encoding=encoding
        )
        return cls(Path(path), table, crs)

    def place(self, sheet: Sheet) -> Sheet:
        names = [str(name).casefold() for name in self.table["file"]]
        rows = self.table[[sheet.stem.casefold() in (name, Path(name).stem) for name in names]]
        if len(rows) != 1:
            raise InputError(
                f"{self.path}: has {len(rows)} rows for {sheet.stem}. Give each scan exactly one."
            )
        if sheet.frame is None:
            raise InputError(
                f"{sheet.name}: no map frame was found for `sheets` to place. Use `gcps` instead."
            )
        row, where = rows.iloc[0], f"{self.path}, line {rows.index[0]}"
        west, south, east, north = row[_SIDES]
        if west >= east or south >= north:
            raise InputError(f"{where}: west must be less than east, and south less than north. Swap them.")
        stated = (
            None if pd.isna(row.get("crs")) else f"EPSG:{row['crs']}" if row["crs"].isdigit() else row["crs"]
        )
        crs = parse_crs(stated or self.crs or 4326)
        if crs is not None and crs.is_geographic and (max(-south, north) > 90 or max(-west, east) > 360):
            raise InputError(
                f"{where}: these are not degrees. Name their CRS in a column 'crs' or with `crs`."
            )
        corners = np.array([(west, north), (east, north), (east, south), (west, south)], float)
        return replace(
            sheet, grid=Grid(sheet.grid.shape, crs=crs, placement=ControlPoints(sheet.frame, corners))
        )
