"""Pictures of a change, before and after."""

import numpy as np
import shapely
from PIL import Image

from layermill.buildings import figures
from layermill.buildings.imagery.view import NODATA_RGB
from layermill.buildings.register.dates import Date
from layermill.gis.tiles import Window

_SIDE_PIXELS = 256
_LEAST_SIDE_M = 40
_PAPER = 245
_OTHER_BUILDINGS = "#6ec6ff"


def before_and_after(earlier: Date, later: Date, shape: shapely.Geometry, colour: str) -> np.ndarray:
    """Show the ground around a shape, given in the dates' frame, at both dates side by side."""
    gap = np.full((_SIDE_PIXELS, 4, 3), 255, np.uint8)
    return np.hstack([_panel(earlier, later, shape, colour), gap, _panel(later, earlier, shape, colour)])


def _panel(date: Date, other: Date, shape: shapely.Geometry, colour: str) -> np.ndarray:
    """Draw a date's image or, for a layer, its plan. A plan lies as the other date's image does."""
    side_m = max(_LEAST_SIDE_M, 3 * shapely.minimum_bounding_radius(shape))
    nearby = date.shapes[date.index.query(shape.centroid.buffer(side_m))]
    shapes = np.append(nearby, shape)
    guide = date if date.source.view else other
    if view := guide.source.view:
        shapes = guide.in_view(shapes, view)
        half = round(side_m / view.pixel_m / 2)
    else:
        pixels_a_metre = _SIDE_PIXELS / side_m
        down = -1 if date.frame.crs else 1
        shapes = shapely.transform(shapes, lambda xy: xy * (pixels_a_metre, down * pixels_a_metre))
        half = _SIDE_PIXELS // 2
    x, y = map(round, shapes[-1].centroid.coords[0])
    window = Window(y - half, x - half, y + half, x + half)

    rgb = np.full((*window.shape, 3), _PAPER, np.uint8)
    if view and guide is date:
        rgb[:] = NODATA_RGB
        seen = window.overlap(Window.whole(view.shape))
        if min(seen.shape) > 0:
            rgb[seen.within(window)] = view.read(seen)[0]
    resized = np.asarray(Image.fromarray(rgb).resize((_SIDE_PIXELS, _SIDE_PIXELS)))
    return figures.with_outlines(resized, {_OTHER_BUILDINGS: shapes[:-1], colour: shapes[-1:]}, window)
