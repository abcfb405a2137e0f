"""Filling polygons by scan lines, with the even-odd rule.

`rasterio.features.rasterize` turns every vertex into Python objects, again for each window, which makes
scoring a large vector map several times slower. benchmarks/gis/libraries.py measures this.
"""

import math
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.kernels import in_place, inline
from layermill.gis.ops.rings import Rings
from layermill.gis.tiles import Window


class Areas(NamedTuple):
    """The shells and holes of some shapes in pixel coordinates, ready to be filled."""

    points: np.ndarray  # [point]: x and y
    first_point: np.ndarray  # [ring], and then the number of points
    first_ring: np.ndarray  # [shape], and then the number of rings
    bounds: np.ndarray  # [shape]: left, top, right and bottom
    ring_bounds: np.ndarray  # [ring]: the same

    @classmethod
    def of(cls, shapes: np.ndarray) -> "Areas":
        """Take polygons and multipolygons apart."""
        rings = Rings.of(shapes)
        rings = rings.only(rings.sizes > 0)
        first_ring = np.searchsorted(rings.shape_of_ring, np.arange(len(shapes) + 1))
        corners = [extreme.reduceat(rings.xy, rings.offsets[:-1]) for extreme in (np.minimum, np.maximum)]
        return cls(rings.xy, rings.offsets, first_ring, shapely.bounds(shapes), np.hstack(corners))

    def filled(self, chosen: np.ndarray, window: Window) -> np.ndarray:
        """Give each pixel 1 + the index of the last of the `chosen` shapes that holds its centre, or 0."""
        numbers = np.zeros(window.shape, np.int32)
        crossings = np.zeros(window.shape, np.uint8)
        _fill(self, chosen, window.top, window.left, numbers, crossings)
        return numbers


@inline
def _columns_up_to(x: float, left: int, width: int) -> int:
    """Count the window's columns whose centre lies at or left of `x`."""
    return math.floor(min(max(x + 0.5, left), left + width)) - left


@inline
def _rows_above(y: float, top: int, height: int) -> int:
    """Count the window's rows whose centre lies above `y`."""
    return math.ceil(min(max(y - 0.5, top), top + height)) - top


@inline
def _reaches(bounds: np.ndarray, top: int, left: int, height: int, width: int) -> bool:
    min_x, min_y, max_x, max_y = bounds
    return (max_x >= left) & (min_x <= left + width) & (max_y >= top) & (min_y <= top + height)


@inline
def _mark_crossings(ring: np.ndarray, top: int, left: int, crossings: np.ndarray) -> None:
    """Flip the first pixel right of each place where a ring crosses a row of pixel centres."""
    height, width = crossings.shape
    for edge in range(len(ring) - 1):
        # Always from the top, so that two shapes cut a shared edge at the same pixels.
        upper, lower = (edge, edge + 1) if ring[edge, 1] < ring[edge + 1, 1] else (edge + 1, edge)
        upper_x, upper_y = ring[upper, 0], ring[upper, 1]
        lower_x, lower_y = ring[lower, 0], ring[lower, 1]
        for row in range(_rows_above(upper_y, top, height), _rows_above(lower_y, top, height)):
            x = upper_x + (top + row + 0.5 - upper_y) * (lower_x - upper_x) / (lower_y - upper_y)
            column = _columns_up_to(x, left, width)
            if column < width:
                crossings[row, column] ^= 1


@in_place
def _fill(
    areas: Areas, chosen: np.ndarray, top: int, left: int, numbers: np.ndarray, crossings: np.ndarray
) -> None:
    """Draw the chosen shapes into `numbers`. `crossings` is scratch space, all 0 before and after."""
    height, width = numbers.shape
    for shape in chosen:
        for ring in range(areas.first_ring[shape], areas.first_ring[shape + 1]):
            # A sprawling polygon reaches many windows, and each holds few of its holes.
            if _reaches(areas.ring_bounds[ring], top, left, height, width):
                points = areas.points[areas.first_point[ring] : areas.first_point[ring + 1]]
                _mark_crossings(points, top, left, crossings)
        min_x, min_y, max_x, max_y = areas.bounds[shape]
        # The margins take in crossings that rounding has put just outside the bounds.
        start = _columns_up_to(min_x - 1, left, width)
        stop = _columns_up_to(max_x + 2, left, width)
        for row in range(_rows_above(min_y, top, height), _rows_above(max_y, top, height)):
            inside = 0
            for column in range(start, stop):
                inside ^= crossings[row, column]
                crossings[row, column] = 0
                if inside:
                    numbers[row, column] = shape + 1
