"""Where a netCDF grid's nodes lie. GDAL takes its axes as evenly spaced, and its last one as x."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from layermill.gis.georef.grid import Grid, allowing_no_georeferencing
from layermill.gis.raster.sources import gdal_address

#: For each axis, the CF attributes that mark its variable, and the names that it has without them.
_AXES = (
    (r"axis=X|units=degrees?_?E(ast)?|standard_name=(longitude|projection_x_\w+)", ("x", "lon", "longitude")),
    (r"axis=Y|units=degrees?_?N(orth)?|standard_name=(latitude|projection_y_\w+)", ("y", "lat", "latitude")),
)


def on_own_axes(xy: np.ndarray, path: Path, grid: Grid, tags: Mapping[str, str]) -> np.ndarray:
    """Move nodes from where GDAL puts them to where the file's coordinate variables do.

    Parameters
    ----------
    xy : ndarray
        Centres of the cells of `grid`.
    path : Path
        The netCDF file.
    grid : Grid
        Its georeferencing, as GDAL gives it.
    tags : mapping
        Its variables' attributes, as ``variable#attribute``.
    """
    x, y = (_axis(path, tags, marks, names) for marks, names in _AXES)
    if x is None or y is None or grid.shape not in ((len(y), len(x)), (len(x), len(y))):
        return xy
    ends = np.sort(grid.to_world(np.array([(0.5, 0.5), np.subtract(grid.shape[::-1], 0.5)])), axis=0)
    straight = np.column_stack([x[[0, -1]], y[[0, -1]]])
    is_transposed = grid.shape != (len(y), len(x)) or (
        np.allclose(ends, straight[:, ::-1]) and not np.allclose(ends, straight)
    )
    placed = []
    for values, own, (low, high) in zip(xy.T, (y, x) if is_transposed else (x, y), ends.T, strict=True):
        # GDAL's ends stand, since it converts kilometres, and longitudes beyond 180 degrees.
        uneven = np.interp(own, own[[0, -1]], (low, high))
        placed.append(np.interp(values, np.linspace(low, high, len(own)), uneven))
    return np.column_stack(placed[::-1] if is_transposed else placed)


def _axis(path: Path, tags: Mapping[str, str], marks: str, names: tuple[str, ...]) -> np.ndarray | None:
    """Return a coordinate variable's values in rising order, or None if the file has no such variable."""
    found = (re.fullmatch(rf"(?i)(.+)#(?:{marks})", f"{key}={value}") for key, value in tags.items())
    for name in (*(each[1] for each in found if each), *names):
        address = f'NETCDF:"{gdal_address(path)}":{name}'
        with suppress(RasterioError), allowing_no_georeferencing(), rasterio.open(address) as variable:
            if variable.height == 1:
                return np.sort(variable.read(1)[0].astype(float))
    return None
