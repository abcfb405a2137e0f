"""Keeping neighbouring outlines in line with each other, and out of each other."""

from dataclasses import dataclass

import numpy as np
import shapely

from layermill.gis.ops.common_ground import repaired
from layermill.gis.ops.components import connected_components
from layermill.gis.ops.rings import Rings, previous_in_ring

#: Touching buildings whose directions differ by less are taken to be one row.
_ALIGNED_WITHIN = np.radians(7)
_RETREAT_ROUNDS = 4
_LEAST_AREA_KEPT = 0.8  # by a polygon whose walls retreat
#: Each of two walls retreats by just over half their overlap, so that they end up apart.
_RETREAT_SHARE = 0.51
#: Walls that meet at a smaller sine, about 12°, are taken as parallel.
_LEAST_CORNER_SINE = 0.2
#: A polygon whose walls retreat may stray this far outside itself, in tolerances.
_PLAY = 0.01


def largest_parts(shapes: np.ndarray) -> np.ndarray:
    """Return the largest valid polygon within each geometry, or an empty one if it has none."""
    shapes = repaired(shapes)
    for index in np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON):
        parts = shapely.get_parts(shapely.get_parts(shapes[index]))
        polygons = [part for part in parts if part.area]
        shapes[index] = max(polygons, key=shapely.area, default=shapely.Polygon())
    return shapes


def align_directions(polygons: np.ndarray, directions: np.ndarray, tolerance: float) -> np.ndarray:
    """Average directions, by area, among touching buildings that lie almost alike, so a row stays a row."""
    # With angles taken four times, directions that differ by a quarter turn are equal.
    phases = np.exp(4j * directions)
    pairs = _close_bounds(polygons, tolerance / 2)
    pairs = pairs[:, np.abs(np.angle(phases[pairs[0]] / phases[pairs[1]])) < 4 * _ALIGNED_WITHIN]
    prepared = shapely.force_2d(polygons[pairs[0]])  # copies, as other threads may use these polygons too
    shapely.prepare(prepared)
    pairs = pairs[:, shapely.dwithin(prepared, polygons[pairs[1]], tolerance / 2)]
    weighted = phases * shapely.area(polygons)
    sums = weighted.copy()
    np.add.at(sums, pairs.ravel(), weighted[pairs[::-1].ravel()])
    return np.angle(sums) / 4


def overlapping_groups(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Number the groups of polygons that `remove_overlaps` can part without regard to any other."""
    reach = 2 * _PLAY * tolerance
    pairs = _close_bounds(polygons, reach)
    return connected_components(len(polygons), pairs.T[shapely.dwithin(*polygons[pairs], reach)])


def surroundings(polygons: np.ndarray, distance: float) -> np.ndarray:
    """Return each polygon's bounding box, grown by a distance."""
    left, top, right, bottom = shapely.bounds(polygons).T
    return shapely.box(left - distance, top - distance, right + distance, bottom + distance)


def _close_bounds(polygons: np.ndarray, distance: float) -> np.ndarray:
    """Return (2, pairs): each pair of polygons whose bounds lie within a distance, once and in order."""
    pairs = shapely.STRtree(polygons).query(surroundings(polygons, distance))
    pairs = pairs[:, pairs[0] < pairs[1]]
    return pairs[:, np.lexsort(pairs[::-1])]


def _intersecting(polygons: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return pairs[:, shapely.intersects(*polygons[pairs])]


def remove_overlaps(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Part overlapping polygons.

    Walls that reach into a neighbour retreat, by at most `tolerance` a round, which adds no corner.
    What still overlaps after a few rounds is cut out of the larger polygon.
    """
    polygons = shapely.orient_polygons(polygons)
    areas = shapely.area(polygons)
    close = _close_bounds(polygons, 2 * _PLAY * tolerance)
    pairs = _intersecting(polygons, close)
    room = polygons.copy()
    crowded = np.unique(pairs)
    room[crowded] = shapely.buffer(polygons[crowded], _PLAY * tolerance, join_style="bevel")
    for _ in range(_RETREAT_ROUNDS):
        if not pairs.size:
            break
        involved, pairs_among_involved = np.unique(pairs, return_inverse=True)
        moved = _retreat(polygons[involved], pairs_among_involved.reshape(2, -1), tolerance)
        sound = shapely.is_valid(moved) & (shapely.area(moved) > _LEAST_AREA_KEPT * areas[involved])
        sound[sound] = shapely.covers(room[involved[sound]], moved[sound])
        polygons[involved[sound]] = moved[sound]
        pairs = _intersecting(polygons, pairs)
    any_may_have_moved = np.isin(close, crowded).any(axis=0)
    _cut_overlaps(polygons, _intersecting(polygons, close[:, any_may_have_moved]), areas, tolerance)
    return polygons


def _cut_overlaps(polygons: np.ndarray, pairs: np.ndarray, areas: np.ndarray, tolerance: float) -> None:
    """Cut each overlap out of the larger polygon, in place. A round makes one cut in each that needs any."""
    smaller, larger = np.where(areas[pairs[0]] <= areas[pairs[1]], pairs, pairs[::-1])
    while len(larger):
        cut, now = np.unique(larger, return_index=True)
        # The slight gap survives the rounding of a later change of coordinates.
        taken = shapely.buffer(polygons[smaller[now]], tolerance / 1000, join_style="mitre")
        polygons[cut] = largest_parts(shapely.difference(polygons[cut], taken))
        smaller = np.delete(smaller, now)
        larger = np.delete(larger, now)


@dataclass(frozen=True)
class _Walls:
    """The walls of anticlockwise polygons, one a row. Corner ``i`` is where wall ``i`` starts."""

    corners: np.ndarray
    lengths: np.ndarray
    tangents: np.ndarray  # unit vectors along the wall
    normals: np.ndarray  # unit vectors into the polygon
    previous: np.ndarray  # the wall that ends at this one's corner
    offsets: np.ndarray  # where each polygon's walls start
    ring_of_wall: np.ndarray
    polygon_of_ring: np.ndarray

    @classmethod
    def of(cls, polygons: np.ndarray) -> "_Walls":
        """Take single polygons apart."""
        rings = Rings.of(polygons)
        corners, ends, ring_of_wall = rings.edges()
        lengths = np.hypot(*(ends - corners).T)
        tangents = (ends - corners) / lengths[:, None]
        normals = tangents[:, ::-1] * (-1, 1)
        previous = previous_in_ring(ring_of_wall)
        offsets = np.searchsorted(rings.shape_of_ring[ring_of_wall], np.arange(len(polygons) + 1))
        return cls(corners, lengths, tangents, normals, previous, offsets, ring_of_wall, rings.shape_of_ring)

    def belonging_to(self, polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List all walls of some polygons, given by index, and for each wall its position in that list."""
        counts = np.diff(self.offsets)[polygons]
        position = np.repeat(np.arange(len(polygons)), counts)
        rank_in_polygon = np.arange(len(position)) - (np.cumsum(counts) - counts)[position]
        return self.offsets[polygons][position] + rank_in_polygon, position

    def nearest(self, points: np.ndarray, polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each point, find the nearest wall of the polygon that goes with it, and its distance."""
        wall, point = self.belonging_to(polygons)
        from_corner = points[point] - self.corners[wall]
        along = np.clip((from_corner * self.tangents[wall]).sum(axis=1), 0, self.lengths[wall])
        distances = np.hypot(*(from_corner - along[:, None] * self.tangents[wall]).T)
        by_distance = np.lexsort((distances, point))
        closest = by_distance[np.searchsorted(point, np.arange(len(points)))]
        return wall[closest], distances[closest]

    def facing(self, corners: np.ndarray, opposite: np.ndarray) -> np.ndarray:
        """Of the two walls at each corner, pick the one that more squarely faces an `opposite` wall."""
        earlier = self.previous[corners]
        later_cosine = (self.normals[corners] * self.normals[opposite]).sum(axis=1)
        earlier_cosine = (self.normals[earlier] * self.normals[opposite]).sum(axis=1)
        return np.where(later_cosine < earlier_cosine, corners, earlier)

    def inset(self, distances: np.ndarray) -> np.ndarray:
        """Return the polygons with each wall moved inwards by its own distance."""
        earlier_tangents = self.tangents[self.previous]
        earlier_distances = distances[self.previous]
        sines = (earlier_tangents * self.normals).sum(axis=1)
        is_corner = np.abs(sines) > _LEAST_CORNER_SINE
        # A corner slides to where its two moved walls meet. Between parallel walls it just moves inwards.
        slides = distances[:, None] * earlier_tangents - earlier_distances[:, None] * self.tangents
        slides /= np.where(is_corner, sines, 1)[:, None]
        inwards = np.maximum(distances, earlier_distances)[:, None] * self.normals
        corners = self.corners + np.where(is_corner[:, None], slides, inwards)
        rings = shapely.linearrings(corners, indices=self.ring_of_wall)
        return shapely.polygons(rings, indices=self.polygon_of_ring)


def _retreat(polygons: np.ndarray, pairs: np.ndarray, tolerance: float) -> np.ndarray:
    """Where a corner of one polygon of a pair lies in the other, move a wall of each back by half."""
    walls = _Walls.of(polygons)
    intruders, hosts = pairs.ravel(), pairs[::-1].ravel()

    corners, pair = walls.belonging_to(intruders)
    intrudes = shapely.intersects_xy(polygons[hosts[pair]], walls.corners[corners])
    corners = corners[intrudes]
    host_walls, depths = walls.nearest(walls.corners[corners], hosts[pair[intrudes]])

    # The small addition also parts walls that only touch.
    retreats = np.minimum(_RETREAT_SHARE * depths + tolerance / 200, tolerance)
    distances = np.zeros(len(walls.corners))
    np.maximum.at(distances, host_walls, retreats)
    np.maximum.at(distances, walls.facing(corners, host_walls), retreats)
    return walls.inset(distances)
