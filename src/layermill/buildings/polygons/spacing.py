"""Evenly spaced points round rings, from which their directions and walls are worked out.

Points are complex numbers, x + iy. Lengths are in units of the regularisation's tolerance.
"""

import math
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.ops.rings import Rings

_POINT_SPACING = 0.6
_FEWEST_POINTS = 16
MOST_POINTS = 600  # the time of a fit may grow with the square of this
_X, _Y = range(2)


class Spaced(NamedTuple):
    """Ring ``i`` has the `points` from ``offsets[i]`` on, ``spacings[i]`` apart. It starts at a corner."""

    points: np.ndarray
    offsets: np.ndarray
    spacings: np.ndarray

    @classmethod
    def of(cls, rings: Rings, origins: np.ndarray, tolerances: np.ndarray) -> "Spaced":
        """Space points round rings, measuring each from its own (x, y) origin and in its own tolerance."""
        sizes = rings.sizes
        xy = (rings.xy - origins.repeat(sizes, axis=0)) / tolerances.repeat(sizes)[:, None]
        points = np.empty((len(sizes) * MOST_POINTS, 2))  # the pages that stay untouched cost no memory
        offsets = np.zeros(len(sizes) + 1, np.int64)
        spacings = np.empty(len(sizes))
        _fill_points(xy, rings.offsets, points, offsets, spacings)
        return cls(points[: offsets[-1]].view(complex).ravel(), offsets, spacings)

    @property
    def counts(self) -> np.ndarray:
        """Each ring's number of points."""
        return self.offsets[1:] - self.offsets[:-1]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up a value of each point, ring by ring."""
        return np.add.reduceat(values, self.offsets[:-1])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give each point a value of its ring."""
        return values.repeat(self.counts)

    def behind(self, steps: np.ndarray) -> np.ndarray:
        """Return the point that lies some steps behind each, given each ring's number of steps."""
        positions = np.arange(len(self.points)) - self.spread(steps)
        wraps = np.flatnonzero(positions < self.spread(self.offsets[:-1]))
        positions[wraps] += self.counts.repeat(steps)
        return self.points.take(positions)


@inline
def _edge_length(xy: np.ndarray, edge: int) -> float:
    dx, dy = xy[edge + 1, _X] - xy[edge, _X], xy[edge + 1, _Y] - xy[edge, _Y]
    return math.sqrt(dx * dx + dy * dy)


@inline
def _furthest_vertex(xy: np.ndarray, start: int, stop: int) -> int:
    """Find the vertex that lies furthest from the mean of all, which is surely a corner."""
    total_x = total_y = 0.0
    for vertex in range(start, stop):
        total_x += xy[vertex, _X]
        total_y += xy[vertex, _Y]
    furthest = start
    greatest = 0.0
    for vertex in range(start, stop):
        dx, dy = xy[vertex, _X] - total_x / (stop - start), xy[vertex, _Y] - total_y / (stop - start)
        distance = math.hypot(dx, dy)
        if distance > greatest:
            furthest = vertex
            greatest = distance
    return furthest


@in_place
def _fill_points(
    xy: np.ndarray, ring_offsets: np.ndarray, points: np.ndarray, offsets: np.ndarray, spacings: np.ndarray
) -> None:
    for ring in range(len(spacings)):
        first, closing = ring_offsets[ring], ring_offsets[ring + 1] - 1
        perimeter = 0.0
        for edge in range(first, closing):
            perimeter += _edge_length(xy, edge)
        count = min(max(int(perimeter / _POINT_SPACING), _FEWEST_POINTS), MOST_POINTS)
        offsets[ring + 1] = offsets[ring] + count
        spacings[ring] = perimeter / count

        edge = _furthest_vertex(xy, first, closing)
        length = _edge_length(xy, edge)
        along = spacings[ring] / 2
        for point in range(offsets[ring], offsets[ring + 1]):
            while along > length:
                along -= length
                edge = edge + 1 if edge + 1 < closing else first
                length = _edge_length(xy, edge)
            for axis in range(2):
                points[point, axis] = xy[edge, axis] + (xy[edge + 1, axis] - xy[edge, axis]) * along / length
            along += spacings[ring]
