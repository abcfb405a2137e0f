"""Draw a chart's layers: tints, land, contours with their depths, objects and soundings."""

from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D

from layermill.chart.render import labels
from layermill.chart.render.objects import draw_objects
from layermill.chart.render.palette import CONTOUR, INK, LAND, UNSURVEYED, tints
from layermill.chart.render.pens import depth_figures, fill, glyph, ink, placed, stroke
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import (
    linework,
    union,
)

_LEVEL_FIGURE_MM = 1.5
_LEVEL_SPACING_MM = 70.0


def extent(chart: Features) -> np.ndarray:
    """The bounds of the water and of every label, with a little room."""
    shapes = [*shapes_of(chart.areas), *shapes_of(chart.land), *shapes_of(chart.dangers)]
    points = np.vstack(
        [shapely.total_bounds(shapes).reshape(2, 2), labels.bounds_of(chart.xy, chart.depth).reshape(-1, 2)]
    )
    return np.concatenate([points.min(axis=0) - 0.5, points.max(axis=0) + 0.5])


def draw_features(axes: Axes, chart: Features, figure_size: float = 1.0) -> None:
    """Draw on axes in millimetres. `figure_size` shrinks the figures of a reduced source."""
    # Bare paper would look like the deepest water, so all is unsurveyed until something covers it.
    fill(axes, shapely.box(*extent(chart)), UNSURVEYED, "none", 0)
    least = chart.areas["min_depth"].to_numpy()
    for depth, colour in reversed(tints(least).items()):
        fill(axes, shapes_of(chart.areas)[least == depth], colour, colour, 0.03)
    fill(axes, shapes_of(chart.unsurveyed), UNSURVEYED, "none", 0)
    fill(axes, union(shapes_of(chart.land)), LAND, INK, 0.18 * figure_size**0.5)
    taken = draw_objects(axes, chart, figure_size)
    lines = shapes_of(chart.contours)
    level_figures: list[Outline] = []
    if figure_size == 1:
        lines, level_figures = _labelled_contours(chart, taken)
    stroke(axes, lines, CONTOUR, 0.13 * figure_size**0.5)
    ink(axes, level_figures, CONTOUR)
    ink(axes, depth_figures(chart.xy, chart.depth, figure_size), INK)


def _labelled_contours(chart: Features, inks: list[Any]) -> tuple[np.ndarray, list[Outline]]:
    """The contours with a gap for each figure of their depth, and those figures, wherever there is room."""
    lines = shapes_of(chart.contours)
    paths = []
    tree = shapely.STRtree([*lines, *inks, linework(shapes_of(chart.land))])
    taken: list[Any] = []
    for number in np.flatnonzero(shapely.length(lines) > 20):
        line = lines[number]
        text = f"{chart.contours['depth'].iloc[number]:g}"
        last = -np.inf
        half = 0.33 * len(text) * _LEVEL_FIGURE_MM + 0.35
        for distance in np.arange(6, line.length - 6, 3.0):
            if distance - last < _LEVEL_SPACING_MM:
                continue
            start, middle, end = shapely.get_coordinates(
                line.interpolate([distance - half, distance, distance + half])
            )
            box = shapely.LineString([start, end]).buffer(0.6 * _LEVEL_FIGURE_MM, cap_style="flat")
            straight = np.hypot(*(start + end - 2 * middle)) < 0.35 and (line & box).length < 2.1 * half
            if (
                straight
                and set(tree.query(box, "intersects")) == {number}
                and not shapely.intersects(box, taken).any()
            ):
                slope = (np.arctan2(*(end - start)[::-1]) + np.pi / 2) % np.pi - np.pi / 2
                upright = placed(glyph(text, slanted=False), 0, 0, _LEVEL_FIGURE_MM)
                paths.append(upright.transformed(Affine2D().rotate(slope).translate(*(start + end) / 2)))
                lines[number] = lines[number] - box
                last = distance
                taken.append(box)
    return lines, paths
