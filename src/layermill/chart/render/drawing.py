"""The chart on paper, true to scale: tints, contours, figures with subscript decimetres, and a border."""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyproj
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path as Outline
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from layermill.chart.render import labels
from layermill.chart.render.palette import CONTOUR, INK, LAND, NOTICE, UNSURVEYED, tints
from layermill.chart.render.smoothing import smooth_contours
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import (
    LINES,
    inner_points,
    linework,
    parts_of,
    union,
)
from layermill.chart.source.sheet import Sheet, reproject
from layermill.gis.georef.ground import is_on_earth

POINTS_PER_MM = 72 / 25.4
MARGIN_MM = 14.0
FOOT_MM = 20.0

_LEVEL_FIGURE_MM = 1.5
_LEVEL_SPACING_MM = 70.0
_GRADUATION_SPACING_MM = 28
_STEPS_MINUTES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800)
_DOTTED = (0, (0.1, 2.2))


def draw_sheet(chart: Features, sheet: Sheet, title: str) -> Figure:
    """A page on which a millimetre is a millimetre of the chart."""
    left, bottom, right, top = extent(chart)
    width = max(right - left, 130) + 2 * MARGIN_MM
    height = top - bottom + 2 * MARGIN_MM + FOOT_MM
    figure = Figure(figsize=(width / 25.4, height / 25.4))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    middle = (left + right) / 2
    axes.set(xlim=(middle - width / 2, middle + width / 2), ylim=(top + MARGIN_MM - height, top + MARGIN_MM))
    draw_features(axes, smooth_contours(chart))
    _border(axes, sheet, (left, bottom, right, top))
    _foot(axes, chart, sheet, title, middle, bottom - MARGIN_MM)
    return figure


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
    _fill(axes, shapely.box(*extent(chart)), UNSURVEYED, "none", 0)
    least = chart.areas["min_depth"].to_numpy()
    for depth, colour in reversed(tints(least).items()):
        _fill(axes, shapes_of(chart.areas)[least == depth], colour, colour, 0.03)
    _fill(axes, shapes_of(chart.unsurveyed), UNSURVEYED, "none", 0)
    _fill(axes, union(shapes_of(chart.land)), LAND, INK, 0.18 * figure_size**0.5)
    lines, level_figures = _labelled_contours(chart) if figure_size == 1 else (shapes_of(chart.contours), [])
    _stroke(axes, lines, CONTOUR, 0.13 * figure_size**0.5)
    _ink(axes, level_figures, CONTOUR)
    _dangers(axes, chart, figure_size)
    _ink(axes, _figures(chart.xy, chart.depth, figure_size), INK)


def _fill(axes: Axes, shapes: Any, colour: str, edge: str, width_mm: float, **style: Any) -> None:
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


def _stroke(axes: Axes, lines: Any, colour: str, width_mm: float, **style: Any) -> None:
    runs = [shapely.get_coordinates(line) for line in parts_of(lines, LINES)]
    width = width_mm * POINTS_PER_MM
    axes.add_collection(
        LineCollection(runs, colors=colour, linewidths=width, capstyle="round", joinstyle="round", **style),
        autolim=False,
    )


def _ink(axes: Axes, paths: list[Outline], colour: str) -> None:
    """Fill glyphs, above everything else."""
    axes.add_collection(PathCollection(paths, facecolors=colour, linewidths=0, zorder=3), autolim=False)


@cache
def _glyph(text: str, slanted: bool = True) -> Outline:
    """Text centred on the origin, with digits one unit high."""
    font = FontProperties(family="DejaVu Sans", style="oblique" if slanted else "normal")
    path = TextPath((0, 0), text, size=1, prop=font)
    box = path.get_extents()
    return path.transformed(Affine2D().translate(-(box.x0 + box.x1) / 2, -0.365).scale(1 / 0.73))


def _placed(path: Outline, x: float, y: float, height: float, narrowing: float = 0.8) -> Outline:
    """Scale a glyph to a height in millimetres, and centre it on a position."""
    return Outline(np.asarray(path.vertices) * [height * narrowing, height] + [x, y], path.codes)


def _figures(xy: np.ndarray, depth: np.ndarray, size: float = 1.0) -> list[Outline]:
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
        paths += [_placed(_glyph(digit), start + pitch * at, y, height) for at, digit in enumerate(digits)]
        if tenth > 0:
            paths.append(_placed(_glyph(str(tenth)), x + 0.75 * size, y - 1.0 * size, 0.72 * height))
        if drying:
            right = start + pitch * (len(digits) - 0.6)
            paths.append(_underline(start - pitch / 2, right, y - 1.5 * size, 0.16 * size))
    return paths


def _underline(left: float, right: float, top: float, thickness: float) -> Outline:
    bottom = top - thickness
    return Outline([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], closed=True)


def _labelled_contours(chart: Features) -> tuple[np.ndarray, list[Outline]]:
    """The contours with a gap for each figure of their depth, and those figures, wherever there is room."""
    lines = shapes_of(chart.contours)
    paths = []
    others = [
        *labels.outlines_of(chart.xy, chart.depth),
        *shapely.buffer(shapes_of(chart.dangers), 1.2, quad_segs=2),
        linework(shapes_of(chart.land)),
    ]
    tree = shapely.STRtree([*lines, *others])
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
                upright = _placed(_glyph(text, slanted=False), 0, 0, _LEVEL_FIGURE_MM)
                paths.append(upright.transformed(Affine2D().rotate(slope).translate(*(start + end) / 2)))
                lines[number] = lines[number] - box
                last = distance
                taken.append(box)
    return lines, paths


def _dangers(axes: Axes, chart: Features, size: float) -> None:
    """A cross for a rock, a hull for a wreck, a dotted danger line for the rest; with the depth, if known."""
    shapes = shapes_of(chart.dangers)
    kind = chart.dangers["kind"].to_numpy()
    depth = chart.dangers["depth"].to_numpy(float)
    spot = shapely.get_dimensions(shapes) == 0
    known = ~np.isnan(depth)
    xy = inner_points(shapes)
    symbols = {
        "rock": [[(-0.7, 0), (0.7, 0)], [(0, -0.7), (0, 0.7)]],
        "wreck": [
            [(-1.1, 0), (1.1, 0)],
            [(0, -0.7), (0, 0.7)],
            [(-0.6, -0.4), (-0.6, 0.4)],
            [(0.6, -0.4), (0.6, 0.4)],
        ],
    }
    for name, strokes in symbols.items():
        lines = xy[(kind == name) & ~known, None, None] + size * np.array(strokes)
        _stroke(axes, shapely.linestrings(lines.reshape(-1, 2, 2)), INK, 0.16 * size, zorder=3)
    islet = kind == "islet"
    _fill(axes, shapely.buffer(shapes[islet], 0.22 * size), LAND, INK, 0.18 * size, zorder=3)
    ringed = spot & ~islet & (known | ~np.isin(kind, list(symbols)))
    rings = shapely.buffer(shapes[ringed], size * np.where(known[ringed], 1.3, 0.7))
    limits = linework([union([*rings, *shapes[~spot & ~islet]]), *parts_of(shapes[~islet], LINES)])
    _stroke(axes, limits, INK, 0.2 * size, linestyles=[_DOTTED], zorder=3)
    _ink(axes, _figures(xy[known] + [0, 0.15 * size], depth[known], 0.52 * size), INK)


def _write(axes: Axes, x: float, y: float, text: str, size_pt: float, **style: Any) -> None:
    axes.text(
        x, y, text, size=size_pt, parse_math=False, **{"ha": "center", "va": "center", "color": INK, **style}
    )


def _border(axes: Axes, sheet: Sheet, bounds: tuple[float, ...]) -> None:
    """A neat line, graduated in latitude and longitude."""
    frame = shapely.box(*bounds)
    _stroke(axes, [frame.exterior, frame.buffer(1.2, join_style="mitre").exterior], INK, 0.15)
    _stroke(axes, frame.buffer(7, join_style="mitre").exterior, INK, 0.6)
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
    _stroke(axes, shapely.linestrings(dashes), INK, 0.35)
    for fifth, mark in zip(fifths[1:-1], marks[1:-1], strict=True):
        if fifth % 5 == 0:
            _stroke(axes, shapely.LineString([mark - 1.5 * outward, mark + 2.2 * outward]), INK, 0.15)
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
    _write(axes, x, y - 16, NOTICE, 7, color="#b0247c", weight="bold")
    power = 10 ** np.floor(np.log10(60 / sheet.mm_per_m))
    length_m = max(step * power for step in (1, 2, 5) if step * power * sheet.mm_per_m <= 60.001)
    ends = x + length_m * sheet.mm_per_m * np.linspace(-0.5, 0.5, 6)
    blocks = shapely.box(ends[:-1], y - 8, ends[1:], y - 7)
    _fill(axes, blocks[::2], INK, INK, 0.12)
    _fill(axes, blocks[1::2], "white", INK, 0.12)
    _write(axes, ends[0], y - 10.3, "0", 6)
    _write(axes, ends[-1], y - 10.3, f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m", 6)
