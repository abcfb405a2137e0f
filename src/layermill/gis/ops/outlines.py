"""Polygons as flat arrays, which are measured and encoded without a Python object for each."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

# Well-known binary is built from 4-byte words. A polygon's first byte, which gives the byte order, is the
# last byte of a word, so that all else is aligned.
_WORD = np.dtype("<u4")
_LITTLE_ENDIAN = 1 << 24
_POLYGON = 3
_HEADER_WORDS = 3
_POINT_WORDS = 4


class Outlines(NamedTuple):
    """Polygons, each a closed shell followed by its holes, which run the other way round.

    Attributes
    ----------
    xy : ndarray of shape (points, 2)
    ring_starts : ndarray
        Each ring's first point, and then the number of points.
    shells : ndarray
        Each polygon's first ring, and then the number of rings.
    """

    xy: np.ndarray
    ring_starts: np.ndarray
    shells: np.ndarray

    def shapes(self) -> np.ndarray:
        """Make a shapely polygon of each."""
        offsets = self.ring_starts, self.shells
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, self.xy, offsets)

    def bounds(self) -> np.ndarray:
        """Return each polygon's least x and y, then its greatest."""
        extremes = (np.minimum, np.maximum)
        return np.column_stack([each.reduceat(axis, self._starts) for each in extremes for axis in self.xy.T])

    def areas_and_centroids(self) -> tuple[np.ndarray, np.ndarray]:
        """Measure the polygons by the shoelace formula, which loses precision far from the origin."""
        x, y = self.xy.T
        cross = x[:-1] * y[1:] - x[1:] * y[:-1]
        cross[self.ring_starts[1:-1] - 1] = 0  # the step from one ring to the next is no side
        twice_areas = np.add.reduceat(cross, self._starts)
        moments = [np.add.reduceat((axis[:-1] + axis[1:]) * cross, self._starts) for axis in (x, y)]
        return abs(twice_areas) / 2, np.column_stack(moments) / (3 * twice_areas[:, None])

    def to_wkb(self) -> np.ndarray:
        """Encode each polygon as well-known binary."""
        ring_counts = np.diff(self.shells)
        polygon_count = len(ring_counts)
        headers_before = np.append(np.repeat(np.arange(polygon_count), ring_counts), polygon_count) + 1
        ring_words = _HEADER_WORDS * headers_before + _POINT_WORDS * self.ring_starts
        ring_words += np.arange(len(ring_words))
        polygon_words = ring_words[self.shells] - _HEADER_WORDS
        header_words = polygon_words[:-1, None] + np.arange(_HEADER_WORDS)

        words = np.empty(polygon_words[-1], _WORD)
        words[header_words[:, :2]] = _LITTLE_ENDIAN, _POLYGON
        words[header_words[:, 2]] = ring_counts
        words[ring_words[:-1]] = np.diff(self.ring_starts)
        is_point = np.ones(len(words), bool)
        is_point[header_words] = is_point[ring_words[:-1]] = False
        words[is_point] = np.ascontiguousarray(self.xy, "<f8").view(_WORD).ravel()

        content = words.view(np.uint8).data
        offsets = (polygon_words * _WORD.itemsize).tolist()
        padding = _WORD.itemsize - 1
        encoded = [content[start + padding : stop].tobytes() for start, stop in pairwise(offsets)]
        return np.array(encoded, object)

    @property
    def _starts(self) -> np.ndarray:
        """Each polygon's first point."""
        return self.ring_starts[self.shells[:-1]]
