"""Drawing on axes in millimetres: fills, lines, glyphs, and figures with subscript decimetres."""

from functools import cache
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path as Outline
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from layermill.chart.render import labels
from layermill.chart.source.geometry import (
    LINES,
    parts_of,
)

POINTS_PER_MM = 72 / 25.4


def fill(axes: Axes, shapes: Any, colour: str, edge: str, width_mm: float, **style: Any) -> None:
    """Fill polygons, and outline them in the colour `edge`."""
    paths = [
        Outline.make_compound_path(
            *(Outline(shapely.get_coordinates(ring), closed=True) for ring in shapely.get_rings(part))
        )
        for part in shapely.orient_polygons(parts_of(shapes))
    ]
    width = width_mm * POINTS_PER_MM
    axes.add_collection(
        PathCollection(
            paths, facecolors=colour, edgecolors=edge, linewidths=width, joinstyle="round", **style
        ),
        autolim=False,
    )


def stroke(axes: Axes, lines: Any, colour: str, width_mm: float, **style: Any) -> None:
    """Draw lines."""
    runs = [shapely.get_coordinates(line) for line in parts_of(lines, LINES)]
    width = width_mm * POINTS_PER_MM
    axes.add_collection(
        LineCollection(runs, colors=colour, linewidths=width, capstyle="round", joinstyle="round", **style),
        autolim=False,
    )


def ink(axes: Axes, paths: list[Outline], colour: str) -> None:
    """Fill glyphs, above everything else."""
    axes.add_collection(PathCollection(paths, facecolors=colour, linewidths=0, zorder=4), autolim=False)


@cache
def glyph(text: str, slanted: bool = True) -> Outline:
    """Text centred on the origin, with digits one unit high."""
    font = FontProperties(family="DejaVu Sans", style="oblique" if slanted else "normal")
    path = TextPath((0, 0), text, size=1, prop=font)
    box = path.get_extents()
    return path.transformed(Affine2D().translate(-(box.x0 + box.x1) / 2, -0.365).scale(1 / 0.73))


def placed(path: Outline, x: float, y: float, height: float, narrowing: float = 0.8) -> Outline:
    """Scale a glyph to a height in millimetres, and centre it on a position."""
    return Outline(np.asarray(path.vertices) * [height * narrowing, height] + [x, y], path.codes)


def depth_figures(xy: np.ndarray, depth: np.ndarray, size: float = 1.0) -> list[Outline]:
    """Set each sounding's digits, all within the outline that the selection allowed for."""
    height = 2.15 * size
    pitch = 1.5 * size
    paths = []
    rows = zip(xy, *labels.figures(depth), *labels.digit_columns(depth), depth < 0, strict=True)
    for (x, y), whole, tenth, first, last, drying in rows:
        digits = str(whole)
        toward_subscript = 0.4 * len(digits) if tenth >= 0 else 0.0
        middle = x + size * ((first + last) / 2 + toward_subscript)
        start = middle - pitch * (len(digits) - 1) / 2
        paths += [placed(glyph(digit), start + pitch * at, y, height) for at, digit in enumerate(digits)]
        if tenth > 0:
            paths.append(placed(glyph(str(tenth)), x + 0.75 * size, y - 1.0 * size, 0.72 * height))
        if drying:
            right = start + pitch * (len(digits) - 0.6)
            paths.append(_underline(start - pitch / 2, right, y - 1.5 * size, 0.16 * size))
    return paths


def _underline(left: float, right: float, top: float, thickness: float) -> Outline:
    bottom = top - thickness
    return Outline([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], closed=True)
