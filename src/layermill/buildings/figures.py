"""Pictures of footprints. Each takes shapes by their `#rrggbb` colour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from layermill.buildings.imagery.view import View
from layermill.gis.tiles import Window, overview_shape
from layermill.report.figures import new_figure

FOUND, DOUBTFUL, TRUE = "#ffb000", "#e0218a", "#1a85ff"

Coloured = Mapping[str, np.ndarray]


def _rings(shapes: np.ndarray) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shapes))]


def _drawn(rgb: np.ndarray, shapes: Coloured, window: Window) -> np.ndarray:
    picture = Image.fromarray(rgb)
    pen, zoom = ImageDraw.Draw(picture), np.divide(picture.size, window.shape[::-1])
    frame = shapely.box(window.left, window.top, window.right, window.bottom)
    for colour, group in shapes.items():
        for ring in _rings(group[shapely.intersects(frame, group)]):
            pen.line(
                ((ring - (window.left, window.top)) * zoom).ravel().tolist(), colour, 1 + int(zoom[0] > 1.5)
            )
    return np.asarray(picture)


def overview(view: View, shapes: Coloured, longest: int = 1600) -> np.ndarray:
    """The whole scene with outlines, which are in the view's pixels."""
    rgb, valid = view.picture.read(shape=overview_shape(view.shape, longest))
    rgb[~valid] = 255
    return _drawn(rgb, shapes, Window.whole(view.shape))


def close_up(view: View, shapes: Coloured, window: Window, zoom: int = 2) -> np.ndarray:
    rgb = Image.fromarray(view.read(window)[0])
    return _drawn(np.asarray(rgb.resize((zoom * rgb.width, zoom * rgb.height))), shapes, window)


def plan_figure(shapes: Coloured, *, north_up: bool) -> Any:
    """Outlines on white."""
    from matplotlib.collections import LineCollection

    figure = new_figure(9, 9)
    axes = figure.subplots()
    for colour, group in shapes.items():
        axes.add_collection(LineCollection(_rings(group), colors=colour, linewidths=0.8))
    axes.autoscale()
    axes.set(aspect="equal", xticks=[], yticks=[])
    axes.yaxis.set_inverted(not north_up)
    return figure
