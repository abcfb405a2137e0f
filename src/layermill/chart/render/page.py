"""The chart on paper, true to scale, with a graduated border and a title."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyproj
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from layermill.chart.render.drawing import draw_features, extent
from layermill.chart.render.palette import INK, MAGENTA, NOTICE
from layermill.chart.render.pens import fill, stroke
from layermill.chart.source.features import Features
from layermill.chart.source.sheet import Sheet, reproject
from layermill.gis.georef.ground import is_on_earth

MARGIN_MM = 14.0
FOOT_MM = 20.0

_GRADUATION_SPACING_MM = 28
_STEPS_MINUTES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800)


def draw_sheet(chart: Features, sheet: Sheet, title: str) -> Figure:
    """A page on which a millimetre is a millimetre of the chart."""
    left, bottom, right, top = extent(chart)
    width = max(right - left, 130) + 2 * MARGIN_MM
    height = top - bottom + 2 * MARGIN_MM + FOOT_MM
    figure = Figure(figsize=(width / 25.4, height / 25.4))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    middle = (left + right) / 2
    axes.set(xlim=(middle - width / 2, middle + width / 2), ylim=(top + MARGIN_MM - height, top + MARGIN_MM))
    draw_features(axes, chart)
    _border(axes, sheet, (left, bottom, right, top))
    _foot(axes, chart, sheet, title, middle, bottom - MARGIN_MM)
    return figure


def _write(axes: Axes, x: float, y: float, text: str, size_pt: float, **style: Any) -> None:
    axes.text(
        x, y, text, size=size_pt, parse_math=False, **{"ha": "center", "va": "center", "color": INK, **style}
    )


def _border(axes: Axes, sheet: Sheet, bounds: tuple[float, ...]) -> None:
    """A neat line, graduated in latitude and longitude."""
    frame = shapely.box(*bounds)
    stroke(axes, [frame.exterior, frame.buffer(1.2, join_style="mitre").exterior], INK, 0.15)
    stroke(axes, frame.buffer(7, join_style="mitre").exterior, INK, 0.6)
    corners = shapely.get_coordinates(frame.exterior)
    if is_on_earth(sheet.crs):
        for start, end in pairwise(corners):
            _graduate(axes, sheet, start, end)


def _graduate(axes: Axes, sheet: Sheet, start: np.ndarray, end: np.ndarray) -> None:
    """Label one side of the border at round intervals, and dash every other fifth of an interval."""
    is_meridian = bool(start[0] == end[0])
    length_mm = np.hypot(*(end - start))
    outward = (end - start)[::-1] * [1, -1] / length_mm
    xy = np.linspace(start, end, 50)
    longitude, latitude = reproject(sheet.to_ground(xy), sheet.crs, pyproj.CRS(4326)).T
    minutes = 60 * np.unwrap(latitude if is_meridian else longitude, period=360)
    least_step = _GRADUATION_SPACING_MM * np.ptp(minutes) / length_mm
    step = next((step for step in _STEPS_MINUTES if step > least_step), _STEPS_MINUTES[-1])
    fifths = np.arange(np.floor(5 * minutes.min() / step), np.ceil(5 * minutes.max() / step) + 1)
    order = np.argsort(minutes)
    marks = np.column_stack([np.interp(fifths * step / 5, minutes[order], axis[order]) for axis in xy.T])
    dashes = np.stack([marks[:-1], marks[1:]], 1)[fifths[:-1] % 2 == 0] + 0.6 * outward
    stroke(axes, shapely.linestrings(dashes), INK, 0.35)
    for fifth, mark in zip(fifths[1:-1], marks[1:-1], strict=True):
        if fifth % 5 == 0:
            stroke(axes, shapely.LineString([mark - 1.5 * outward, mark + 2.2 * outward]), INK, 0.15)
            x, y = mark + 4.2 * outward
            text = _angle(fifth * step / 5, "NS" if is_meridian else "EW")
            _write(axes, x, y, text, 6.5, rotation=90 * is_meridian)


def _angle(minutes: float, sides: str) -> str:
    """Write an angle as degrees and minutes. `sides` has the letters for positive and for negative."""
    minutes = round((minutes + 10_800) % 21_600 - 10_800, 2)
    degrees, rest = divmod(abs(minutes), 60)
    written = f"{rest:05.2f}".rstrip("0").rstrip(".") + "′" if rest else ""
    return f"{degrees:.0f}°{written}{sides[int(minutes < 0)]}"


def _foot(axes: Axes, chart: Features, sheet: Sheet, title: str, x: float, y: float) -> None:
    """Write the title, the scale, the datum, a scale bar and the notice under the chart."""
    _write(axes, x, y + 2, title, 10, family="DejaVu Serif")
    datum = f"below {chart.datum}" if chart.datum else "(the source states no datum)"
    _write(axes, x, y - 2.6, f"Scale 1:{sheet.scale:,.0f}  ·  Depths in metres {datum}", 6.5)
    _write(axes, x, y - 16, NOTICE, 7, color=MAGENTA, weight="bold")
    power = 10 ** np.floor(np.log10(60 / sheet.mm_per_m))
    length_m = max(step * power for step in (1, 2, 5) if step * power * sheet.mm_per_m <= 60.001)
    ends = x + length_m * sheet.mm_per_m * np.linspace(-0.5, 0.5, 6)
    blocks = shapely.box(ends[:-1], y - 8, ends[1:], y - 7)
    fill(axes, blocks[::2], INK, INK, 0.12)
    fill(axes, blocks[1::2], "white", INK, 0.12)
    _write(axes, ends[0], y - 10.3, "0", 6)
    _write(axes, ends[-1], y - 10.3, f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m", 6)
