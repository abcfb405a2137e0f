"""Keeping neighbouring outlines in line with each other, and out of each other."""

import numpy as np
import shapely

from layermill.buildings.net.targets import walls_of
from layermill.buildings.polygons.footprints import repaired

_ALIGNED_WITHIN = np.radians(7)
_ROUNDS = 4


def largest_parts(shapes: np.ndarray) -> np.ndarray:
    """The largest valid polygon in each shape, or an empty one."""
    shapes = repaired(shapes)
    for at in np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON):
        parts = [part for part in shapely.get_parts(shapely.get_parts(shapes[at])) if part.area]
        shapes[at] = max(parts, key=shapely.area, default=shapely.Polygon())
    return shapes


def aligned(polygons: np.ndarray, directions: np.ndarray, tolerance: float) -> np.ndarray:
    """Directions averaged among touching buildings that lie almost alike, so that a row stays a row."""
    one, other = shapely.STRtree(polygons).query(polygons, "dwithin", tolerance / 2)
    turns, weights = np.exp(4j * directions), shapely.area(polygons)
    alike = np.abs(np.angle(turns[one] / turns[other])) < 4 * _ALIGNED_WITHIN
    pooled = np.zeros_like(turns)
    np.add.at(pooled, one[alike], (turns * weights)[other[alike]])
    return np.angle(pooled) / 4


def without_overlaps(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Walls that poke into a neighbour step back, which adds no corner. What still overlaps is cut away."""
    polygons = shapely.orient_polygons(polygons)
    areas = shapely.area(polygons)
    one, other = shapely.STRtree(polygons).query(polygons)
    one, other = one[one != other], other[one != other]
    for _ in range(_ROUNDS):
        clashing = shapely.intersects(polygons[one], polygons[other])
        one, other = one[clashing], other[clashing]
        involved, pairs = np.unique(np.stack([one, other]), return_inverse=True)
        if len(involved):
            moved = _stepped_back(polygons[involved], pairs.reshape(2, -1), tolerance)
            sound = shapely.is_valid(moved) & (shapely.area(moved) > 0.8 * areas[involved])
            polygons[involved[sound]] = moved[sound]
    for pair in zip(*shapely.STRtree(polygons).query(polygons, "intersects"), strict=True):
        if pair[0] < pair[1]:
            small, large = sorted(pair, key=areas.__getitem__)
            # The hair's gap survives the rounding of a later change of coordinates.
            taken = polygons[small].buffer(tolerance / 1000, join_style="mitre")
            polygons[large] = largest_parts(np.array([polygons[large].difference(taken)]))[0]
    return polygons


def _spans(starts: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every wall of each of `owners`, and the position in `owners` that it stands for."""
    counts = np.diff(starts)[owners]
    row = np.repeat(np.arange(len(owners)), counts)
    return np.arange(len(row)) + (starts[owners] - np.cumsum(counts) + counts)[row], row


def _stepped_back(polygons: np.ndarray, pairs: np.ndarray, tolerance: float) -> np.ndarray:
    """One round: where a corner of `one` lies in `other`, the two walls concerned each give way by half."""
    polygons, (one, other) = shapely.remove_repeated_points(polygons), pairs
    walls, starts = walls_of(polygons)
    rings, owner = shapely.get_rings(polygons, return_index=True)
    sizes = shapely.get_num_coordinates(rings) - 1
    before = np.arange(len(walls)) - 1
    before[np.cumsum(sizes) - sizes] += sizes
    corners, runs = walls[:, :2], walls[:, 2:] - walls[:, :2]
    lengths = np.hypot(*runs.T)
    along = runs / lengths[:, None]
    inward = along[:, ::-1] * (-1, 1)

    corner, pair = _spans(starts, one)
    inside = shapely.intersects_xy(polygons[other[pair]], corners[corner])
    corner, host = corner[inside], other[pair[inside]]
    wall, row = _spans(starts, host)
    offsets = corners[corner[row]] - corners[wall]
    reach = np.clip((offsets * along[wall]).sum(axis=1), 0, lengths[wall])
    depths = np.hypot(*(offsets - reach[:, None] * along[wall]).T)
    nearest = np.lexsort((depths, row))[np.searchsorted(row, np.arange(len(corner)))]
    wall, depth = wall[nearest], depths[nearest]

    facing_after, facing_before = (
        -(inward[own] * inward[wall]).sum(axis=1) for own in (corner, before[corner])
    )
    steps = np.zeros(len(walls))
    for yielding in (wall, np.where(facing_after > facing_before, corner, before[corner])):
        np.maximum.at(steps, yielding, np.minimum(0.51 * depth + tolerance / 200, tolerance))

    # A corner slides to where its two shifted walls meet; between near-parallel walls it just moves in.
    sine = (along[before] * inward).sum(axis=1)
    sharp = np.abs(sine) > 0.2
    slides = (steps[:, None] * along[before] - steps[before, None] * along) / np.where(sharp, sine, 1)[
        :, None
    ]
    moves = np.where(sharp[:, None], slides, np.maximum(steps, steps[before])[:, None] * inward)
    moved = shapely.linearrings(corners + moves, indices=np.repeat(np.arange(len(rings)), sizes))
    return shapely.polygons(moved, indices=owner)
