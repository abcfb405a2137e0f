"""Control points as the QGIS georeferencer saves them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
from rasterio.crs import CRS

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, existing
from layermill.gis.grid import parse_crs
from layermill.gis.tables import read_table

_COLUMNS = {
    "map_x": ("mapx",),
    "map_y": ("mapy",),
    "source_x": ("sourcex", "pixelx"),
    "source_y": ("sourcey", "pixely"),
}


@dataclass(frozen=True)
class PointsFile:
    source: np.ndarray
    world: np.ndarray
    crs: CRS

    def world_in(self, crs: Any) -> np.ndarray:
        return np.column_stack(
            pyproj.Transformer.from_crs(self.crs, crs, always_xy=True).transform(*self.world.T)
        )


def read_points_file(path: PathLike, crs: Any = None) -> PointsFile:
    """The enabled points. `crs` serves when the file has no `#CRS:` line."""
    table = read_table(path, _COLUMNS, optional={"enable": ()}, numbers=[*_COLUMNS, "enable"])
    if "enable" in table:
        table = table[table["enable"] != 0]
    lines = existing(path).read_text("utf-8-sig").splitlines()
    stated = next((line[5:].strip() for line in lines if line.startswith("#CRS:")), "")
    try:
        known = parse_crs(stated or crs)
    except OptionError as error:
        raise InputError(f"{path}: its #CRS line is not a known CRS. Save it again from QGIS.") from error
    if known is None:
        raise InputError(f"{path}: does not state the CRS of its map coordinates. Give it with --crs.")
    if table.empty:
        raise InputError(f"{path}: has no enabled point. Enable some in the georeferencer.")
    return PointsFile(table[["source_x", "source_y"]].to_numpy(), table[["map_x", "map_y"]].to_numpy(), known)
