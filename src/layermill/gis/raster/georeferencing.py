"""The options that place an image on the map: a CRS, the ground's height, control points."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.georef.placement import ControlPoints, SensorModel
from layermill.gis.georef.residuals import CLICK_PX, disagreeing, rms
from layermill.gis.notes import note
from layermill.gis.raster.sources import FileSource, missing_values
from layermill.gis.tiles import Window

_PROBES_A_SIDE = 5
#: Of the points' extent. A folded or shrunken sheet is out by well under this.
_MOST_MISS_SHARE = 0.02
#: An affine fit spreads one mistake over four points, and misses the corners of a 1° sheet by less than this.
_MOST_MISS_SHARE_OF_FOUR = 0.005
#: Relief that a flat height leaves out moves single points of a satellite image this far.
_RELIEF_PX = 30
_RPC_OUTLIER_RATIO = 8


def georeference(
    grid: Grid,
    name: str,
    *,
    crs: Any,
    gcps: PathLike | None,
    height: float | None,
    dem: PathLike | None,
    check: bool = True,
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
    check : bool
        Check and report the image's own control points. Those of `gcps` always are.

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
    if isinstance(grid.placement, ControlPoints) and check:
        _check_control_points(grid.placement, np.arange(len(grid.placement.pixels)) + 1, name)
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
    pixels = _source_pixels(grid, points.source)
    if _share_off_the_image(pixels, grid) > 0.5:
        raise InputError(f"{gcps}: its points lie far off the image. Give those that were set on this file.")
    if isinstance(grid.placement, SensorModel):
        degrees = points.world_in(4326)
        _check_shifts(grid.placement.to_pixels(degrees) - pixels, pixels, points.numbers, str(gcps))
        return replace(grid, placement=grid.placement.refined(pixels, degrees))
    try:
        placement = ControlPoints(pixels, points.world, grid.shape)
    except InputError as error:
        raise InputError(f"{gcps}: {error}") from error
    _check_control_points(placement, points.numbers, str(gcps))
    return Grid(grid.shape, crs=points.crs, placement=placement)


def _source_pixels(grid: Grid, source: np.ndarray) -> np.ndarray:
    """QGIS saves positions in map units if it can place the image, and otherwise with negative rows."""
    if grid.placement is None:
        return grid.to_pixels(source) if grid.georeferenced else np.abs(source)
    with np.errstate(invalid="ignore"):
        as_drawn = grid.placement.to_pixels_as_drawn(source)
    return as_drawn if _share_off_the_image(as_drawn, grid) <= 0.5 else np.abs(source)


def _share_off_the_image(pixels: np.ndarray, grid: Grid) -> float:
    """Return the share of positions that lie beyond the image by over half its size."""
    size = np.array(grid.shape[::-1])
    return float(1 - (np.abs(pixels - size / 2) <= size).all(axis=1).mean())


def _check_control_points(placement: ControlPoints, numbers: np.ndarray, file: str) -> None:
    """Refuse points that contradict each other, and otherwise report their residuals."""
    pixels = placement.pixels
    _refuse(disagreeing(pixels, placement.world), pixels, numbers, file)
    misses = placement.residuals_px()
    fitted = np.linalg.norm(placement.to_pixels(placement.world) - pixels, axis=1)
    share = _MOST_MISS_SHARE_OF_FOUR if len(pixels) == 4 else _MOST_MISS_SHARE
    most_px = max(share * np.hypot(*np.ptp(pixels, axis=0)), CLICK_PX)
    if rms(misses if placement.is_curved else fitted) > most_px:
        raise InputError(
            f"{file}: its {len(pixels)} control points contradict each other by {rms(misses):.0f} pixels, "
            f"and point {numbers[np.nanargmax(misses)]} most. Check each, or add more to single it out."
        )
    _report(placement.description, misses, numbers, file)


def _check_shifts(shifts_px: np.ndarray, pixels: np.ndarray, numbers: np.ndarray, file: str) -> None:
    """Points that refine RPCs must all ask for about the same shift."""
    misses = np.linalg.norm(shifts_px - np.median(shifts_px, axis=0), axis=1)
    usual_px = np.median(misses) if len(misses) > 2 else 0
    wrong = np.flatnonzero(misses > max(_RPC_OUTLIER_RATIO * usual_px, _RELIEF_PX))
    _refuse({int(at): float(misses[at]) for at in wrong}, pixels, numbers, file)
    count = len(misses)
    held_out = np.linalg.norm(shifts_px - shifts_px.mean(axis=0), axis=1) * count / ((count - 1) or np.nan)
    _report(f"{count} control points, shift of the RPCs", held_out, numbers, file)


def _refuse(misses_px: dict[int, float], pixels: np.ndarray, numbers: np.ndarray, file: str) -> None:
    named = [
        f"point {numbers[at]} (column {pixels[at, 0]:.0f}, row {pixels[at, 1]:.0f}) by {miss:,.0f} pixels"
        for at, miss in misses_px.items()
    ]
    if named:
        raise InputError(
            f"{file}: the other control points contradict {listing(named)}. "
            "Correct or disable it in the QGIS georeferencer, and give that file as `gcps`."
        )


def _report(fit: str, misses_px: np.ndarray, numbers: np.ndarray, file: str) -> None:
    """Three points fit exactly, and so have no residual."""
    known = not np.isnan(misses_px).all()
    note(
        "control_points",
        file=Path(file).name,
        fit=fit,
        residual_rms_px=round(rms(misses_px), 2) if known else None,
        worst_point=int(numbers[np.nanargmax(misses_px)]) if known else None,
        worst_residual_px=round(float(np.nanmax(misses_px)), 2) if known else None,
    )
