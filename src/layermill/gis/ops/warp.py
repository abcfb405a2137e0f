"""The one warper: a plane as seen from another grid, read window by window.

GDAL's warper does not serve here. It cannot warp onto an image that is placed by control points or RPCs,
and between two CRSs it misses by up to an eighth of a pixel.
`benchmarks/warping.py` compares the two.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from affine import Affine
from PIL import Image

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import apply_affine
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Shape, Window

#: Takes (n, 2) pixel coordinates, as (column, row), on one grid to those on another.
PixelMapping = Callable[[np.ndarray], np.ndarray]

_KNOT_SPACING_PX = 16
_TOLERANCE_PX = 0.01
_TIE_PX = 1e-6  # a centre on the edge between two pixels takes the later, whatever the rounding
_FAR_AWAY = 1e30  # stands for a position that a projection cannot reach


def on_grid(plane: Plane, source: Grid, target: Grid, name: str) -> Plane:
    """Resample a plane onto another grid, by nearest neighbour.

    Parameters
    ----------
    plane : Plane
        The values on `source`.
    source, target : Grid
        If either has no georeferencing, both must have one shape.
    name : str
        What to call the plane in a message.

    Returns
    -------
    Plane
        The value under each pixel centre of `target`, and 0 beyond `source`.
    """
    if source.georeferenced and target.georeferenced:
        if source.matches(target):
            return plane
        return warp(plane, between_grids(target, source), target.shape)
    if source.shape != target.shape:
        raise InputError(
            f"{name}: is {source.shape[1]} x {source.shape[0]} pixels, not {target.shape[1]} x "
            f"{target.shape[0]}, and one side has no georeferencing. Georeference both, or match the sizes."
        )
    return plane


def between_grids(start: Grid, end: Grid) -> Affine | PixelMapping:
    """Find what takes the pixel coordinates of one grid to those of another.

    Parameters
    ----------
    start, end : Grid
        A grid without a CRS is taken to be in the other's.

    Returns
    -------
    Affine or callable
        A transform for a mere shift or change of scale, and otherwise a function of (n, 2) pixel coordinates.
    """
    reprojects = bool(start.crs and end.crs and start.crs != end.crs)
    middle = apply_affine(start.transform, np.array([start.shape[::-1]]) / 2)
    whole_turns = Affine.translation(*(end.unwrapped(middle) - middle)[0])
    transform = ~end.transform @ whole_turns @ start.transform
    # Pillow steps through a rotation in fixed point, so that its rounding would depend on the window.
    rotates = bool(transform.b or transform.d)
    if reprojects or rotates or start.placement or end.placement:
        return partial(_through_the_world, start, end, reprojects)
    return Affine.translation(_TIE_PX, _TIE_PX) @ transform


def warp(
    plane: Plane,
    to_source: Affine | PixelMapping,
    shape: Shape,
    *,
    bilinear: bool = False,
    fill: float = 0,
    tolerance_px: float = _TOLERANCE_PX,
) -> Plane:
    """Resample a plane through a transform. Nothing is read until a window is asked for.

    Parameters
    ----------
    plane : Plane
        Booleans, integers that fit 32 bits, or float32.
    to_source : Affine or callable
        Takes the output's pixel coordinates to the plane's.
    shape : tuple of int
        The output's rows and columns.
    bilinear : bool
        Interpolate instead of taking the nearest pixel. This needs an `Affine`.
    fill : float
        The value beyond the plane.
    tolerance_px : float
        How far an interpolated position may lie from the callable's, in the plane's pixels.

    Returns
    -------
    Plane
        The resampled values, of the same dtype.
    """
    if isinstance(to_source, Affine):
        return Computed(shape, partial(_affine_window, plane, to_source, bilinear, fill))
    if bilinear:
        raise ValueError("Only an affine transform is resampled bilinearly.")
    return Computed(shape, partial(_curved_window, plane, to_source, tolerance_px, fill))


def _through_the_world(start: Grid, end: Grid, reprojects: bool, pixels: np.ndarray) -> np.ndarray:
    xy = start.to_world(pixels)
    if reprojects:
        from layermill.gis.georef.ground import conversion  # every raster's reader would load pyproj

        xy = np.column_stack(conversion(start.crs, end.crs)(*xy.T))
    return _finite(end.to_pixels(_finite(end.unwrapped(xy)))) + _TIE_PX


def _finite(positions: np.ndarray) -> np.ndarray:
    return np.nan_to_num(positions, nan=_FAR_AWAY, posinf=_FAR_AWAY, neginf=_FAR_AWAY)


def _affine_window(
    plane: Plane, to_source: Affine, bilinear: bool, fill: float, window: Window
) -> np.ndarray:
    corners = np.array([(x, y) for x in (window.left, window.right) for y in (window.top, window.bottom)])
    reached = apply_affine(to_source, corners)
    left, top = reached.min(axis=0).astype(int)
    right, bottom = reached.max(axis=0).astype(int)
    source = Window(top, left, bottom, right).grown(2, plane.shape)
    if min(*source.shape, *window.shape) <= 0:
        return np.full(window.shape, fill, plane[:1, :1].dtype)
    values = plane[source.slices]
    pillow_takes_it = values.dtype in (np.uint8, np.float32)
    picture = Image.fromarray(values if pillow_takes_it else values.astype(np.int32, copy=False))
    into_source = Affine.translation(-source.left, -source.top)
    out_of_window = Affine.translation(window.left, window.top)
    local = into_source @ to_source @ out_of_window
    method = Image.Resampling.BILINEAR if bilinear else Image.Resampling.NEAREST
    warped = picture.transform(window.shape[::-1], Image.Transform.AFFINE, local[:6], method, fillcolor=fill)
    return np.array(warped).astype(values.dtype, copy=False)


def _curved_window(
    plane: Plane, to_source: PixelMapping, tolerance_px: float, fill: float, window: Window
) -> np.ndarray:
    columns, rows = source_positions(to_source, window, tolerance_px)
    inside = (columns >= 0) & (columns < plane.shape[1]) & (rows >= 0) & (rows < plane.shape[0])
    if not inside.any():
        return np.full(window.shape, fill, plane[:1, :1].dtype)
    columns = columns[inside].astype(np.intp)
    rows = rows[inside].astype(np.intp)
    source = Window(rows.min(), columns.min(), rows.max() + 1, columns.max() + 1)
    values = plane[source.slices]
    warped = np.full(window.shape, fill, values.dtype)
    warped[inside] = values[rows - source.top, columns - source.left]
    return warped


def source_positions(
    to_source: PixelMapping, window: Window, tolerance_px: float = _TOLERANCE_PX
) -> np.ndarray:
    """Return (2, rows, columns): where a window's pixel centres lie in the source.

    They are interpolated between a lattice of knots, unless that misses half-way between the knots.
    """

    def exact(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        centres = np.dstack(np.meshgrid(columns + 0.5, rows + 0.5)).reshape(-1, 2)
        return to_source(centres).T.reshape(2, len(rows), len(columns))

    knot_rows = _knots(window.top, window.bottom)
    knot_columns = _knots(window.left, window.right)
    lattice = exact(knot_rows, knot_columns)

    def interpolated(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        along_rows = _interpolate(lattice, columns - knot_columns[0], axis=2)
        return _interpolate(along_rows, rows - knot_rows[0], axis=1)

    half_way = knot_rows[:-1] + _KNOT_SPACING_PX // 2, knot_columns[:-1] + _KNOT_SPACING_PX // 2
    worst_miss = np.abs(interpolated(*half_way) - exact(*half_way)).max()
    positions = interpolated if worst_miss < tolerance_px else exact
    return positions(np.arange(window.top, window.bottom), np.arange(window.left, window.right))


def _knots(start: int, stop: int) -> np.ndarray:
    """Return the multiples of the spacing that enclose a range, so that neighbouring windows agree."""
    return np.arange(start // _KNOT_SPACING_PX, stop // _KNOT_SPACING_PX + 2) * _KNOT_SPACING_PX


def _interpolate(knots: np.ndarray, offsets_px: np.ndarray, axis: int) -> np.ndarray:
    previous, beyond_px = np.divmod(offsets_px, _KNOT_SPACING_PX)
    later_axes = tuple(range(1, knots.ndim - axis))
    shares = np.expand_dims(beyond_px / _KNOT_SPACING_PX, later_axes)
    return knots.take(previous, axis) + np.diff(knots, axis=axis).take(previous, axis) * shares
