"""Filling polygons by scan lines. rasterio would turn every vertex into Python objects, for every window."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.kernels import inline, kernel
from layermill.gis.tiles import Window


class Rings(NamedTuple):
    """Ring `r` has the points from `starts[r]` up to `starts[r + 1]`, and `firsts` parts rings by shape."""

    points: np.ndarray
    starts: np.ndarray
    firsts: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, areas: np.ndarray) -> "Rings":
        """The rings of polygons and multipolygons."""
        parts, owners = shapely.get_parts(areas, return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        starts = np.concatenate([[0], np.cumsum(shapely.get_num_coordinates(rings), dtype=np.int64)])
        firsts = np.searchsorted(owners[part], np.arange(len(areas) + 1))
        return cls(shapely.get_coordinates(rings), starts, firsts, shapely.bounds(areas))

    def filled(self, chosen: np.ndarray, window: Window) -> np.ndarray:
        """At each pixel centre, 1 + the index of the last of the `chosen` shapes that holds it, or 0."""
        numbers, crossings = np.zeros(window.shape, np.int32), np.zeros(window.shape, np.uint8)
        _fill(*self, chosen, window.top, window.left, numbers, crossings)
        return numbers


@inline
def _pixel(position: float, first: int, count: int) -> int:
    """Of `count` pixels from `first`, how many have their centre at or before `position`."""
    return math.floor(min(max(position + 0.5, first), first + count)) - first


@inline
def _cross(ring: np.ndarray, top: int, left: int, crossings: np.ndarray) -> None:
    """Flip the first pixel right of each place where the ring crosses a row of centres."""
    height, width = crossings.shape
    for at in range(len(ring) - 1):
        # Always from the top, so that two shapes cut a shared edge at the same pixels.
        upper, lower = (at, at + 1) if ring[at, 1] < ring[at + 1, 1] else (at + 1, at)
        x, y, run, fall = ring[upper, 0], ring[upper, 1], ring[lower, 0] - ring[upper, 0], ring[lower, 1]
        for row in range(_row(y, top, height), _row(fall, top, height)):
            column = _pixel(x + (top + row + 0.5 - y) * run / (fall - y), left, width)
            if column < width:
                crossings[row, column] ^= 1


@inline
def _row(y: float, top: int, height: int) -> int:
    """How many rows have their centre above `y`."""
    return math.ceil(min(max(y - 0.5, top), top + height)) - top


@kernel
def _fill(
    points: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    bounds: np.ndarray,
    chosen: np.ndarray,
    top: int,
    left: int,
    numbers: np.ndarray,
    crossings: np.ndarray,
) -> None:
    height, width = numbers.shape
    for shape in chosen:
        for ring in range(firsts[shape], firsts[shape + 1]):
            _cross(points[starts[ring] : starts[ring + 1]], top, left, crossings)
        start, stop = _pixel(bounds[shape, 0] - 1, left, width), _pixel(bounds[shape, 2] + 2, left, width)
        for row in range(_row(bounds[shape, 1], top, height), _row(bounds[shape, 3], top, height)):
            inside = 0
            for column in range(start, stop):
                inside ^= crossings[row, column]
                crossings[row, column] = 0
                if inside:
                    numbers[row, column] = shape + 1
