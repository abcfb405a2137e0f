"""A grid with what the user says of its place applied: a CRS, the ground's height, control points."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.georef.placement import ControlPoints, SensorModel
from layermill.gis.raster.sources import FileSource, missing_values
from layermill.gis.tiles import Window

_PROBES_A_SIDE = 5


def placed(
    grid: Grid, name: str, *, crs: Any, gcps: PathLike | None, height: float | None, dem: PathLike | None
) -> Grid:
    """`grid` itself if nothing applies. `name` is for messages."""
    crs = parse_crs(crs)
    if height is not None or dem:
        if not isinstance(grid.placement, SensorModel):
            raise OptionError(f"{name}: is not placed by RPCs, so leave out `height` and `dem`.")
        model = grid.placement if height is None else replace(grid.placement, height_m=height)
        if dem:
            usual = _usual_height(Path(dem), grid, name)
            model = replace(model, dem=str(Path(dem).resolve()), height_m=usual if height is None else height)
        grid = replace(grid, placement=model)
    if gcps:
        return _controlled(grid, gcps, crs)
    return replace(grid, crs=crs) if crs and not grid.crs and grid.georeferenced else grid


def _usual_height(dem: Path, grid: Grid, name: str) -> float:
    """The median under the image, which stands in where the DEM has a gap. GDAL would accept any DEM."""
    from layermill.gis.georef.ground import conversion

    terrain = FileSource(dem, expand_palette=False, alone=True)
    if terrain.grid.crs is None or terrain.grid.placement is not None:
        raise InputError(f"{dem}: has no CRS or map transform, so it cannot be a DEM. Give it both.")
    steps = np.linspace(0, 1, _PROBES_A_SIDE)
    probes = np.dstack(np.meshgrid(steps * grid.shape[1], steps * grid.shape[0])).reshape(-1, 2)
    xy = np.column_stack(conversion(grid.crs, terrain.grid.crs)(*grid.to_world(probes).T))
    cells = np.floor(terrain.grid.to_pixels(xy[np.isfinite(xy).all(axis=1)])).astype(np.intp)
    heights = []
    for column, row in cells[((cells >= 0) & (cells < terrain.grid.shape[::-1])).all(axis=1)].tolist():
        value = terrain.read([0], Window(row, column, row + 1, column + 1), (1, 1), smooth=False)[0][0]
        if not missing_values(value, terrain.nodata[0]):
            heights.append(value.item())
    if not heights:
        raise InputError(f"{dem}: has no height under {name}. Give a DEM of that ground, or `height`.")
    return float(np.median(heights))


def _controlled(grid: Grid, gcps: PathLike, crs: CRS | None) -> Grid:
    from layermill.gis.vector.points_file import read_points_file

    points = read_points_file(gcps, crs)
    # QGIS gives source positions in the image's own frame, which has rows negative if it has none.
    framed = grid.georeferenced and grid.placement is None
    pixels = grid.to_pixels(points.source) if framed else np.abs(points.source)
    size = np.array(grid.shape[::-1])
    if (np.abs(pixels - size / 2) > size).any(axis=1).mean() > 0.5:
        raise InputError(f"{gcps}: its points lie far off the image. Give those that were set on this file.")
    if isinstance(grid.placement, SensorModel):
        return replace(grid, placement=grid.placement.refined(pixels, points.world_in(4326)))
    try:
        return Grid(grid.shape, crs=points.crs, placement=ControlPoints(pixels, points.world))
    except InputError as error:
        raise InputError(f"{gcps}: {error}") from error
