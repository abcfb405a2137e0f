"""The corners that replace a traced ring: those of its walls, or else of a circle or a rectangle.

Points are complex numbers, x + iy. Lengths are in units of the regularisation's tolerance.
"""

from typing import NamedTuple

import numpy as np

from layermill.buildings.polygons.spacing import Spaced
from layermill.buildings.polygons.tables import joined, rows_of
from layermill.buildings.polygons.walls import OBLIQUE, cheapest_walls
from layermill.gis.ops.rings import previous_in_ring

#: Walls that meet at a smaller sine, about 3°, are parallel.
_PARALLEL_SINE = 0.05
#: Two walls form a corner if they cross this near the outline. A right angle earns the second distance more.
_CORNER_REACH = 1.5
_RIGHT_ANGLE_REACH = 4

_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)
_SMALLEST_CIRCLE_RADIUS = 3.5  # smaller squares are blurred until they look round
_MOST_RADIUS_SPREAD = 0.035  # the standard deviation over the mean; a square has about 0.1
_LEAST_AREA_KEPT = 0.7  # by a fit of up to four corners; one that keeps less becomes a rectangle


class Corners(NamedTuple):
    """Some `points`, ring by ring, and the `ring` of each. A ring does not repeat its first point."""

    points: np.ndarray
    ring: np.ndarray


def fit_corners(rings: Spaced, directions: np.ndarray) -> Corners:
    """Replace each ring by straight walls or by a circle, given its main direction in radians."""
    turns = np.exp(1j * directions)
    upright = rings._replace(points=rings.points * rings.spread(turns.conj()))
    areas = np.abs(upright.sums(_cross(upright.behind(np.ones(len(turns), int)), upright.points))) / 2
    walled = _crossings(upright)
    circles, is_round = _circles(upright)
    is_small = _is_collapsed(walled, areas) & ~is_round
    has_walls = ~(is_round | is_small)
    rectangles = _rectangles(upright, areas, np.flatnonzero(is_small))
    corners = joined([rows_of(walled, has_walls[walled.ring]), circles, rectangles])
    points, ring = rows_of(corners, np.argsort(corners.ring, kind="stable"))
    return Corners(points * turns[ring], ring)


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).imag


def _lines(points: np.ndarray, starts: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each wall's mean point and unit heading. An oblique one follows its points' principal axis."""
    counts = np.diff(starts, append=len(points))
    means = np.add.reduceat(points, starts) / counts
    # A square has twice the angle, so that points on opposite sides of the mean add up.
    scatter = np.add.reduceat(np.square(points), starts) - counts * np.square(means)
    angles = np.where(kinds == OBLIQUE, np.angle(scatter) / 2, kinds * (np.pi / 2))
    return means, np.exp(1j * angles)


def _projections(points: np.ndarray, means: np.ndarray, headings: np.ndarray) -> np.ndarray:
    return means + headings * ((points - means) * headings.conj()).real


def _crossings(rings: Spaced) -> Corners:
    """Find where each wall crosses the one before. If that is far from the outline, a step joins them."""
    starts, kinds = cheapest_walls(rings)
    means, headings = _lines(rings.points, starts, kinds)
    ring = np.searchsorted(rings.offsets, starts, side="right") - 1
    earlier = previous_in_ring(ring)
    earlier_means, earlier_headings = means[earlier], headings[earlier]
    last_points = np.append(starts[1:], len(rings.points)) - 1
    joints = (rings.points[last_points[earlier]] + rings.points[starts]) / 2

    sines = _cross(earlier_headings, headings)
    do_cross = np.abs(sines) > _PARALLEL_SINE
    to_crossings = _cross(means - earlier_means, headings) / np.where(do_cross, sines, 1)
    crossings = earlier_means + to_crossings * earlier_headings
    is_corner = do_cross & (np.abs(crossings - joints) < _CORNER_REACH + _RIGHT_ANGLE_REACH * np.abs(sines))

    ends = np.where(is_corner, crossings, _projections(joints, earlier_means, earlier_headings))
    points = np.column_stack([ends, _projections(joints, means, headings)])
    is_used = np.column_stack([np.ones_like(is_corner), ~is_corner])
    return Corners(points[is_used], ring.repeat(2 - is_corner))


def _is_collapsed(corners: Corners, traced_areas: np.ndarray) -> np.ndarray:
    """Tell which rings were too small to pay for enough walls."""
    points, ring = corners
    counts = np.bincount(ring)
    areas = np.abs(np.bincount(ring, _cross(points[previous_in_ring(ring)], points))) / 2
    return (counts < 3) | ((counts <= 4) & (areas < _LEAST_AREA_KEPT * traced_areas))


def _circles(rings: Spaced) -> tuple[Corners, np.ndarray]:
    """Return regular polygons for the rings whose points lie on a circle, and tell which those are."""
    centres = rings.sums(rings.points) / rings.counts
    distances = np.abs(rings.points - rings.spread(centres))
    radii = rings.sums(distances) / rings.counts
    variances = rings.sums(np.square(distances)) / rings.counts - radii**2
    is_round = (radii >= _SMALLEST_CIRCLE_RADIUS) & (variances <= (_MOST_RADIUS_SPREAD * radii) ** 2)
    points = centres[is_round, None] + radii[is_round, None] * _UNIT_CIRCLE
    return Corners(points.ravel(), np.flatnonzero(is_round).repeat(len(_UNIT_CIRCLE))), is_round


def _rectangles(rings: Spaced, areas: np.ndarray, chosen: np.ndarray) -> Corners:
    """Return a rectangle of the proportions and the area of each `chosen` ring."""
    xy = rings.points.real, rings.points.imag
    left, top = (np.minimum.reduceat(values, rings.offsets[:-1])[chosen, None] for values in xy)
    right, bottom = (np.maximum.reduceat(values, rings.offsets[:-1])[chosen, None] for values in xy)
    shrink = np.sqrt(areas[chosen, None] / ((right - left) * (bottom - top)))
    x = (left + right + shrink * (right - left) * (-1, 1, 1, -1)) / 2
    y = (top + bottom + shrink * (bottom - top) * (-1, -1, 1, 1)) / 2
    return Corners((x + 1j * y).ravel(), chosen.repeat(4))
