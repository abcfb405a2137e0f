"""Stored outlines as a mask, for which only those near the latest windows are held."""

from functools import lru_cache

import numpy as np

from layermill.buildings.imagery.view import View
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.gis.vector.stored_shapes import StoredShapes

_PARTS_HELD = 16  # a part is at most about two thousand neighbours, and few reach any one window


def mask_of(outlines: StoredShapes, kept: np.ndarray, view: View) -> Plane:
    """Make the plane on the image's grid that is true within the `kept` outlines, which are the view's."""
    lefts, tops, rights, bottoms = (outlines.part_bounds * np.tile(view.scale, 2)).T

    @lru_cache(_PARTS_HELD)
    def mask_of_part(part: int) -> Plane:
        ids, shapes = outlines.part(part)
        return shape_mask(view.to_image(shapes[kept[ids]]), view.grid.shape)

    def filled(window: Window) -> np.ndarray:
        is_level = (tops < window.bottom) & (bottoms > window.top)
        is_near = is_level & (lefts < window.right) & (rights > window.left)
        mask = np.zeros(window.shape, bool)
        for part in np.flatnonzero(is_near):
            mask |= mask_of_part(part)[window.slices]
        return mask

    return Computed(view.grid.shape, filled)
