"""Pictures of footprints. Each takes shapes by their `#rrggbb` colour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from layermill.buildings.imagery.view import View, box_of
from layermill.gis.tiles import Window, overview_shape
from layermill.report.figures import new_figure

FOUND = "#ffb000"
DOUBTFUL = "#e0218a"
TRUE = "#1a85ff"

ShapesByColour = Mapping[str, np.ndarray]


def _rings(shapes: np.ndarray) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shapes))]


def with_outlines(rgb: np.ndarray, shapes: ShapesByColour, window: Window) -> np.ndarray:
    """Draw outlines on a picture that shows a window of the view, at any zoom."""
    picture = Image.fromarray(rgb)
    canvas = ImageDraw.Draw(picture)
    zoom = np.divide(picture.size, window.shape[::-1])
    line_width = 2 if zoom[0] > 1.2 else 1
    for colour, group in shapes.items():
        for ring in _rings(group[shapely.intersects(box_of(window), group)]):
            xy = (ring - (window.left, window.top)) * zoom
            canvas.line(xy.ravel().tolist(), colour, line_width)
    return np.asarray(picture)


def overview(view: View, shapes: ShapesByColour, longest: int = 1600) -> np.ndarray:
    """Draw outlines, given in the view's pixels, on the whole image shrunk to `longest` pixels."""
    rgb, valid = view.picture.read(shape=overview_shape(view.shape, longest))
    rgb[~valid] = 255
    return with_outlines(rgb, shapes, Window.whole(view.shape))


def close_up(view: View, shapes: ShapesByColour, window: Window, zoom: int = 2) -> np.ndarray:
    """Draw outlines, given in the view's pixels, on a window that is enlarged `zoom` times."""
    rgb, _ = view.read(window)
    rows, columns = window.shape
    enlarged = Image.fromarray(rgb).resize((zoom * columns, zoom * rows))
    return with_outlines(np.asarray(enlarged), shapes, window)


def plan_figure(shapes: ShapesByColour, *, north_up: bool) -> Any:
    """Plot outlines on white. Unless `north_up`, y runs down, as the rows of an image do."""
    from matplotlib.collections import LineCollection

    figure = new_figure(9, 9)
    axes = figure.subplots()
    for colour, group in shapes.items():
        axes.add_collection(LineCollection(_rings(group), colors=colour, linewidths=0.8))
    axes.autoscale()
    axes.set(aspect="equal", xticks=[], yticks=[])
    axes.yaxis.set_inverted(not north_up)
    return figure
