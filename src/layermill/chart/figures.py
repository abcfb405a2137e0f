"""Pictures for the report and for notebooks. They fit the screen, so they are not true to scale."""

import geopandas as gpd
import numpy as np
from matplotlib.figure import Figure

from layermill.chart.audit.comparison import Comparison
from layermill.chart.render.drawing import draw_features, extent
from layermill.chart.render.palette import FINDING, VETO
from layermill.chart.source.features import Features
from layermill.chart.source.geometry import shoalest_per_cell

_LONGEST_SIDE_PX = 1800
_MOST_FIGURES = 8000


def picture(
    chart: Features,
    findings: gpd.GeoDataFrame | None = None,
    bounds: np.ndarray | None = None,
    figure_size: float = 1.0,
) -> Figure:
    """Draw features on the sheet within `bounds`, with a ring at each finding."""
    left, bottom, right, top = extent(chart) if bounds is None else bounds
    size_in = np.array([right - left, top - bottom]) / 25.4
    figure = Figure(figsize=tuple(size_in), dpi=min(220, _LONGEST_SIDE_PX / size_in.max()))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
    draw_features(axes, chart, figure_size)
    if findings is not None and len(findings):
        colours = np.where(findings["veto"], VETO, FINDING).tolist()
        axes.scatter(
            findings.geometry.x, findings.geometry.y, 260, facecolors="none", edgecolors=colours, zorder=5
        )
    return figure


def before_and_after(comparison: Comparison, findings: gpd.GeoDataFrame) -> tuple[Figure, Figure]:
    """Draw the source, with its figures shrunk to fit, and the chart, within the same bounds."""
    source = comparison.seabed.features
    area = comparison.seabed.water.area
    if len(source.depth) > _MOST_FIGURES:
        source = source.take_soundings(
            shoalest_per_cell(source.xy, source.depth, np.sqrt(area / _MOST_FIGURES))
        )
    size = min(0.99, np.sqrt(area / max(len(source.depth), 1)) / 8)
    bounds = extent(source)
    return picture(source, None, bounds, size), picture(comparison.chart, findings, bounds)
