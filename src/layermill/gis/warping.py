"""A plane of codes as seen from another grid."""

import numpy as np

from layermill.errors import InputError
from layermill.gis.grid import Grid
from layermill.gis.ground import conversion
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window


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
    dtype = plane[:1, :1].dtype

    def warp(window: Window) -> np.ndarray:
        rows, columns = np.mgrid[window.slices] + 0.5
        xy = target.to_world(np.column_stack([columns.ravel(), rows.ravel()]))
        if source.crs and target.crs and source.crs != target.crs:
            xy = np.column_stack(conversion(target.crs, source.crs)(*xy.T))
        pixels = source.to_pixels(np.nan_to_num(xy, nan=1e30, posinf=1e30, neginf=1e30))
        inside = ((pixels >= 0) & (pixels < source.shape[::-1])).all(axis=1)
        codes = np.zeros(len(pixels), dtype)
        if inside.any():
            across, down = pixels[inside].astype(np.intp).T
            top, left = down.min(), across.min()
            codes[inside] = plane[top : down.max() + 1, left : across.max() + 1][down - top, across - left]
        return codes.reshape(window.shape)

    return Computed(target.shape, warp)
