"""A plane of codes as seen from another grid."""

from functools import partial

import numpy as np

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import conversion
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window

_STEP = 16
_TOLERANCE_PX = 0.01
_TIE = 1e-6  # a centre on the edge between two pixels takes the later, whatever the rounding


def on_grid(plane: Plane, source: Grid, target: Grid, name: str) -> Plane:
    """The code under each pixel centre of `target`, and 0 outside. `name` is for messages."""
    if source.georeferenced and target.georeferenced:
        if source.matches(target):
            return plane
    elif source.shape == target.shape:
        return plane
    else:
        raise InputError(
            f"{name}: is {source.shape[1]} x {source.shape[0]} pixels, not {target.shape[1]} x "
            f"{target.shape[0]}, and one side has no georeferencing. Georeference both, or match the sizes."
        )
    return Computed(target.shape, partial(_warped, plane, source, target))


def _warped(plane: Plane, source: Grid, target: Grid, window: Window) -> np.ndarray:
    columns, rows = _source_pixels(source, target, window) + _TIE
    inside = (columns >= 0) & (columns < source.shape[1]) & (rows >= 0) & (rows < source.shape[0])
    if not inside.any():
        return np.zeros(window.shape, plane[:1, :1].dtype)
    across, down = columns[inside].astype(np.intp), rows[inside].astype(np.intp)
    top, left = down.min(), across.min()
    found = plane[top : down.max() + 1, left : across.max() + 1][down - top, across - left]
    codes = np.zeros(window.shape, found.dtype)
    codes[inside] = found
    return codes


def _source_pixels(source: Grid, target: Grid, window: Window) -> np.ndarray:
    """(2, rows, columns): where a window's pixel centres lie. A lattice serves wherever it is near enough."""
    differ = source.crs and target.crs and source.crs != target.crs
    convert = conversion(target.crs, source.crs) if differ else None

    def exact(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        xy = target.to_world(np.dstack(np.meshgrid(columns + 0.5, rows + 0.5)).reshape(-1, 2))
        xy = xy if convert is None else np.column_stack(convert(*xy.T))
        pixels = source.to_pixels(np.nan_to_num(xy, nan=1e30, posinf=1e30, neginf=1e30))
        return np.nan_to_num(pixels, nan=1e30, posinf=1e30, neginf=1e30).T.reshape(2, len(rows), len(columns))

    rows, columns = (np.arange(part.start, part.stop) for part in window.slices)
    # The knots do not depend on the window, so that neighbouring windows agree.
    knot_rows, knot_columns = (
        np.arange(part.start // _STEP, part.stop // _STEP + 2) * _STEP for part in window.slices
    )
    lattice = exact(knot_rows, knot_columns)

    def interpolated(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _between(_between(lattice, columns - knot_columns[0], 2), rows - knot_rows[0], 1)

    middles = knot_rows[:-1] + _STEP // 2, knot_columns[:-1] + _STEP // 2
    if np.abs(interpolated(*middles) - exact(*middles)).max() < _TOLERANCE_PX:
        return interpolated(rows, columns)
    return exact(rows, columns)


def _between(knots: np.ndarray, offsets: np.ndarray, axis: int) -> np.ndarray:
    before, rest = np.divmod(offsets, _STEP)
    shares = (rest / _STEP).reshape(-1, *[1] * (knots.ndim - 1 - axis))
    return knots.take(before, axis) + np.diff(knots, axis=axis).take(before, axis) * shares
