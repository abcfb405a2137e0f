"""Round the corners of contours for drawing. This too moves them only toward deeper water."""

from dataclasses import replace

import numpy as np
import shapely

from layermill.chart.source.features import Features, concat_layers, layer, shapes_of
from layermill.chart.source.geometry import (
    as_complex,
    as_xy,
    polygon_at,
)

_HALVINGS = 3
_GREATEST_MOVE_MM = 0.3
_SHORTEST_SIDE_MM = 1e-6


def smooth_contours(chart: Features) -> Features:
    """The chart with smooth contours, and each shoal side's tint spread to meet them.

    A line whose shoal side is not on its left, as in other programs' charts, stays as it is.
    """
    lines = shapes_of(chart.contours)
    runs = [_distinct(as_complex(shapely.get_coordinates(line))) for line in lines]
    if not runs or (shapely.get_type_id(lines) != shapely.GeometryType.LINESTRING).any():
        return chart
    start, end = np.array([run[[len(run) // 2 - 1, len(run) // 2]] for run in runs]).T
    beside = (start + end) / 2 + np.outer([1e-3j, -1e-3j], np.exp(1j * np.angle(end - start)))
    left, right = polygon_at(shapes_of(chart.areas), as_xy(beside)).reshape(2, -1)
    least = np.append(chart.areas["min_depth"], np.nan)
    oriented = np.flatnonzero((least[left] < least[right]) & (start != end))
    strips = []
    for at in oriented:
        curve = _curve(runs[at])
        lines[at] = shapely.LineString(as_xy(curve))
        strips.append(shapely.Polygon(as_xy(np.concatenate([curve, runs[at][::-1]]))))
    tint = layer(strips, min_depth=least[left[oriented]])
    return replace(
        chart, contours=layer(lines, depth=chart.contours["depth"]), areas=concat_layers([chart.areas, tint])
    )


def _distinct(run: np.ndarray) -> np.ndarray:
    """A line without the sides that are too short to have a direction. It ends where it did."""
    kept = run[np.append(True, np.abs(np.diff(run)) > _SHORTEST_SIDE_MM)[: len(run)]]
    kept[-1:] = run[-1:]
    return kept


def _curve(run: np.ndarray) -> np.ndarray:
    """Halve the sides again and again. Convex stretches bulge, and concave corners are cut."""
    closed = run[0] == run[-1]
    for halving in range(_HALVINGS):
        sides = np.diff(run)
        turns = np.angle(sides * np.roll(sides, 1).conj())
        turns = np.append(turns, turns[0]) if closed else np.concatenate([[0], turns[1:], [0]])
        lengths = np.abs(sides)
        before = np.append(lengths[-1], lengths)
        after = np.append(lengths, lengths[0])
        # A corner's turn is shared between its sides by their lengths, as on a circle.
        share = np.maximum(turns, 0) / (before + after)
        bulge = np.minimum(lengths**2 * (share[:-1] + share[1:]) / 8, _GREATEST_MOVE_MM / 3**halving)
        middles = (run[:-1] + run[1:]) / 2 - 1j * bulge * sides / lengths
        to_before = np.append(middles[-1], middles) - run
        to_after = np.append(middles, middles[0]) - run
        reach = np.minimum(np.abs(to_before), np.abs(to_after)) / 4
        inward = reach * (to_before / np.abs(to_before) + to_after / np.abs(to_after))
        concave = (turns < 0) & ((to_before.conj() * to_after).imag > 0)
        corners = run + concave * inward * np.minimum(1, _GREATEST_MOVE_MM / (np.abs(inward) + 1e-12))
        run = np.append(np.column_stack([corners[:-1], middles]).ravel(), corners[-1])
    return run
