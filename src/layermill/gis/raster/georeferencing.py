"""The options that place an image on the map: a CRS, the ground's height, control points."""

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


def georeference(
    grid: Grid, name: str, *, crs: Any, gcps: PathLike | None, height: float | None, dem: PathLike | None
) -> Grid:
    """Apply what the user says of an image's place.

    Parameters
    ----------
    grid : Grid
        The image's grid, as its file states it.
    name : str
        The image's name, for messages.
    crs : str, CRS or None
        The CRS of a transform or of control points that state none.
    gcps : path or None
        A QGIS ``.points`` file that places the image or refines its RPCs.
    height : float or None
        The ground's height in metres, for RPCs. With `dem`, it fills the DEM's gaps.
    dem : path or None
        A raster of heights in metres, for RPCs.

    Returns
    -------
    Grid
        `grid` itself if nothing applies.
    """
    crs = parse_crs(crs)
    if height is not None or dem:
        grid = _with_ground(grid, name, height, dem)
    if gcps:
        return _with_control_points(grid, gcps, crs)
    if crs and not grid.crs and grid.georeferenced:
        return replace(grid, crs=crs)
    return grid


def _with_ground(grid: Grid, name: str, height: float | None, dem: PathLike | None) -> Grid:
    model = grid.placement
    if not isinstance(model, SensorModel):
        raise OptionError(f"{name}: is not placed by RPCs, so leave out `height` and `dem`.")
    if dem:
        median = _median_height_m(Path(dem), grid, name)
        model = replace(model, dem=str(Path(dem).resolve()), height_m=median)
    if height is not None:
        model = replace(model, height_m=height)
    return replace(grid, placement=model)


def _median_height_m(dem: Path, grid: Grid, name: str) -> float:
    """Find the DEM's median height under an image, which stands in where the DEM has a gap.

    This also refuses a DEM of other ground, which GDAL would accept in silence.
    """
    from layermill.gis.georef.ground import conversion

    terrain = FileSource(dem, expand_palette=False, alone=True)
    if terrain.grid.crs is None or terrain.grid.placement is not None:
        raise InputError(f"{dem}: has no CRS or map transform, so it cannot be a DEM. Give it both.")
    steps = np.linspace(0, 1, _PROBES_A_SIDE)
    probes = np.array([(across, down) for down in steps for across in steps]) * grid.shape[::-1]
    to_dem_crs = conversion(grid.crs, terrain.grid.crs)
    xy = np.column_stack(to_dem_crs(*grid.to_world(probes).T))
    xy = xy[np.isfinite(xy).all(axis=1)]
    cells = np.floor(terrain.grid.to_pixels(xy)).astype(np.intp)
    is_on_dem = ((cells >= 0) & (cells < terrain.grid.shape[::-1])).all(axis=1)
    heights = []
    for column, row in cells[is_on_dem].tolist():
        pixel, _ = terrain.read([0], Window(row, column, row + 1, column + 1), (1, 1), smooth=False)
        if not missing_values(pixel, terrain.nodata[0]):
            heights.append(pixel.item())
    if not heights:
        raise InputError(f"{dem}: has no height under {name}. Give a DEM of that ground, or `height`.")
    return float(np.median(heights))


def _with_control_points(grid: Grid, gcps: PathLike, crs: CRS | None) -> Grid:
    from layermill.gis.vector.points_file import read_points_file

    points = read_points_file(gcps, crs)
    # QGIS gives source positions in the image's own frame, which has rows negative if it has none.
    has_transform = grid.georeferenced and grid.placement is None
    pixels = grid.to_pixels(points.source) if has_transform else np.abs(points.source)
    size = np.array(grid.shape[::-1])
    is_far_off = (np.abs(pixels - size / 2) > size).any(axis=1)  # by over half the image's size
    if is_far_off.mean() > 0.5:
        raise InputError(f"{gcps}: its points lie far off the image. Give those that were set on this file.")
    if isinstance(grid.placement, SensorModel):
        return replace(grid, placement=grid.placement.refined(pixels, points.world_in(4326)))
    try:
        return Grid(grid.shape, crs=points.crs, placement=ControlPoints(pixels, points.world))
    except InputError as error:
        raise InputError(f"{gcps}: {error}") from error
