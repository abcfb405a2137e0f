"""The rings of single polygons as flat arrays."""

from typing import NamedTuple

import numpy as np
import shapely


class Rings(NamedTuple):
    """Closed rings, each exterior before its holes. Ring ``i`` has the points from ``offsets[i]`` on."""

    xy: np.ndarray
    offsets: np.ndarray
    polygon_of_ring: np.ndarray

    @classmethod
    def of(cls, polygons: np.ndarray) -> "Rings":
        """Take polygons apart. Only those with holes need shapely's ring objects, which hold the GIL."""
        hole_counts = shapely.get_num_interior_rings(polygons)
        point_counts = shapely.get_num_coordinates(polygons)
        polygon_of_ring = np.repeat(np.arange(len(polygons)), hole_counts + (point_counts > 0))
        sizes = point_counts[polygon_of_ring]
        rings_with_holes = shapely.get_rings(polygons[hole_counts > 0])
        sizes[hole_counts[polygon_of_ring] > 0] = shapely.get_num_coordinates(rings_with_holes)
        return cls(shapely.get_coordinates(polygons), _offsets(sizes), polygon_of_ring)

    @property
    def sizes(self) -> np.ndarray:
        """Each ring's number of points."""
        return np.diff(self.offsets)

    @property
    def ring_of_point(self) -> np.ndarray:
        """The ring that each point belongs to."""
        return np.repeat(np.arange(len(self.polygon_of_ring)), self.sizes)

    @property
    def is_exterior(self) -> np.ndarray:
        """Which rings are not holes."""
        return np.diff(self.polygon_of_ring, prepend=-1) > 0

    def only(self, chosen: np.ndarray) -> "Rings":
        """Keep the rings for which `chosen` is true."""
        xy = self.xy.compress(np.repeat(chosen, self.sizes), axis=0)
        return Rings(xy, _offsets(self.sizes[chosen]), self.polygon_of_ring[chosen])

    def normalised(self, origins: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Return the points in each polygon's own unit, from its own origin."""
        polygon_of_point = np.repeat(self.polygon_of_ring, self.sizes)
        return (self.xy - origins.take(polygon_of_point, axis=0)) / units.take(polygon_of_point)[:, None]


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
