"""Control points as the QGIS georeferencer saves them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.crs import CRS

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, existing
from layermill.gis.georef.grid import parse_crs
from layermill.gis.georef.ground import conversion
from layermill.gis.vector.tables import read_table

_COLUMNS = {
    "map_x": ("mapx",),
    "map_y": ("mapy",),
    "source_x": ("sourcex", "pixelx"),
    "source_y": ("sourcey", "pixely"),
}


@dataclass(frozen=True)
class PointsFile:
    """The enabled control points of a ``.points`` file.

    Parameters
    ----------
    source : ndarray of shape (n, 2)
        Their places on the image, in the frame in which QGIS showed it.
    world : ndarray of shape (n, 2)
        Their map positions.
    crs : CRS
        The CRS of `world`.
    numbers : ndarray of shape (n,)
        Their places among all the file's points, from 1.
    """

    source: np.ndarray
    world: np.ndarray
    crs: CRS
    numbers: np.ndarray

    def world_in(self, crs: Any) -> np.ndarray:
        """Convert the map positions to another CRS."""
        return np.column_stack(conversion(self.crs, crs)(*self.world.T))


def _stated_crs(text: str) -> str:
    """Find what follows `#CRS:`, also if a spreadsheet has quoted the line or padded it with separators."""
    line = re.search(r'^(?P<quote>"?)#CRS:(?P<crs>.*?)(?P=quote)[,;\s]*$', text, re.MULTILINE | re.IGNORECASE)
    if line is None:
        return ""
    crs = line["crs"].strip()
    return crs.replace('""', '"') if line["quote"] else crs


def read_points_file(path: PathLike, crs: Any = None) -> PointsFile:
    """Read control points as the QGIS georeferencer saves them.

    Parameters
    ----------
    path : path
        A ``.points`` file.
    crs : str or CRS, optional
        The CRS of the map positions, if the file has no ``#CRS:`` line.

    Returns
    -------
    PointsFile
    """
    # QGIS writes the CRS, degree signs and all, in the system's encoding. Only its ASCII matters.
    numbers = [*_COLUMNS, "enable"]
    table = read_table(path, _COLUMNS, optional={"enable": ()}, numbers=numbers, errors="replace")
    table = table.assign(number=np.arange(len(table)) + 1)
    if "enable" in table:
        table = table[table["enable"] != 0]
    stated = _stated_crs(existing(path).read_text("utf-8-sig", "replace"))
    try:
        known = parse_crs(stated or crs)
    except OptionError as error:
        raise InputError(f"{path}: its #CRS line is not a known CRS. Save it again from QGIS.") from error
    if known is None:
        raise InputError(f"{path}: does not state the CRS of its map coordinates. Give it with `crs`.")
    if table.empty:
        raise InputError(f"{path}: has no enabled point. Enable some in the georeferencer.")
    source = table[["source_x", "source_y"]].to_numpy()
    return PointsFile(source, table[["map_x", "map_y"]].to_numpy(), known, table["number"].to_numpy())
