"""The rings of polygons as flat arrays."""

from typing import NamedTuple

import numpy as np
import shapely


class Rings(NamedTuple):
    """Closed rings, each exterior before its holes. Ring ``i`` has the points from ``offsets[i]`` on."""

    xy: np.ndarray
    offsets: np.ndarray
    shape_of_ring: np.ndarray

    @classmethod
    def of(cls, shapes: np.ndarray) -> "Rings":
        """Take polygons and multipolygons apart. Other shapes have no rings."""
        polygons, shape_of_polygon = _polygons_in(shapes)
        hole_counts = shapely.get_num_interior_rings(polygons)
        point_counts = shapely.get_num_coordinates(polygons)
        polygon_of_ring = np.repeat(np.arange(len(polygons)), hole_counts + (point_counts > 0))
        sizes = point_counts[polygon_of_ring]
        if hole_counts.any():  # shapely's ring objects are slow to make, and hold the GIL
            rings_with_holes = shapely.get_rings(polygons[hole_counts > 0])
            sizes[hole_counts[polygon_of_ring] > 0] = shapely.get_num_coordinates(rings_with_holes)
        return cls(shapely.get_coordinates(polygons), _offsets(sizes), shape_of_polygon[polygon_of_ring])

    @property
    def sizes(self) -> np.ndarray:
        """Each ring's number of points."""
        return np.diff(self.offsets)

    @property
    def ring_of_point(self) -> np.ndarray:
        """The ring that each point belongs to."""
        return np.repeat(np.arange(len(self.shape_of_ring)), self.sizes)

    @property
    def is_first(self) -> np.ndarray:
        """Which rings are their shape's first. Of a single polygon, that is the exterior."""
        return np.diff(self.shape_of_ring, prepend=-1) > 0

    def only(self, chosen: np.ndarray) -> "Rings":
        """Keep the rings for which `chosen` is true."""
        if chosen.all():
            return self
        xy = self.xy.compress(np.repeat(chosen, self.sizes), axis=0)
        return Rings(xy, _offsets(self.sizes[chosen]), self.shape_of_ring[chosen])

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the start, the end and the ring of each edge that has any length."""
        x, y = self.xy.T
        is_edge = (x[1:] != x[:-1]) | (y[1:] != y[:-1])
        is_edge[self.offsets[1:-1] - 1] = False
        starts = np.flatnonzero(is_edge)
        return self.xy.take(starts, axis=0), self.xy.take(starts + 1, axis=0), self.ring_of_point.take(starts)


def previous_in_ring(ring_of_item: np.ndarray) -> np.ndarray:
    """For edges or corners that are listed ring by ring, give the position of the one before each."""
    firsts = np.flatnonzero(np.diff(ring_of_item, prepend=-1))
    previous = np.arange(-1, len(ring_of_item) - 1)
    previous[firsts] += np.diff(firsts, append=len(ring_of_item))
    return previous


def _polygons_in(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON).all():
        return shapes, np.arange(len(shapes))
    parts, shape_of_part = shapely.get_parts(shapes, return_index=True)
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    return parts[is_polygon], shape_of_part[is_polygon]


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
