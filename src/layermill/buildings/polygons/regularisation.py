"""Polygons traced from pixels, turned into outlines that a mapper would draw."""

import numpy as np
import shapely

from layermill.buildings.polygons.corners import fit_corners
from layermill.buildings.polygons.directions import main_directions
from layermill.buildings.polygons.metrics import corners_of
from layermill.buildings.polygons.neighbours import (
    align_directions,
    largest_parts,
    remove_overlaps,
    surroundings,
)
from layermill.buildings.polygons.spacing import Spaced
from layermill.errors import OptionError, listing
from layermill.gis.ops.rings import Rings
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import spans

#: A fit is rejected if it changes a polygon's area by this share, or moves its bounds by so many tolerances.
_MOST_AREA_CHANGE = 0.25
MOST_BOUNDS_CHANGE = 6.0
#: A vertex at which the outline turns by more is a spike. It goes if that changes the area by little.
_SPIKE_TURN_DEG = 145
_MOST_SPIKE_SHARE = 0.1
_SMALLEST_COURTYARD = 16.0  # in squared tolerances
_STAGE = "Straightening outlines"
BATCH_POLYGONS = 2048  # fitting makes several copies of the rings, so memory follows this


def regularise(
    polygons: np.ndarray,
    tolerance: float,
    directions: np.ndarray | None = None,
    runner: Runner | None = None,
    *,
    vagueness: np.ndarray | None = None,
) -> np.ndarray:
    """Straighten building outlines, with right angles where they have them, and without overlaps.

    Other angles, circles and courtyards are kept.

    Parameters
    ----------
    polygons : array_like of Polygon
        Valid single polygons, with one unit on both axes.
    tolerance : float
        The size of the wobbles to remove, in the unit of the coordinates.
    directions : array_like of float, optional
        About how each building's walls run, in radians, if that is known from more than its outline.
    runner : Runner, optional
        Gives the number of threads, and reports progress. The default uses all cores.
    vagueness : ndarray, optional
        For each polygon, the factor by which its wobbles exceed `tolerance`. A vague outline has to show
        more evidence for each corner, so it tends to a rectangle, an L or a T.

    Returns
    -------
    ndarray of Polygon
        One outline for each polygon, in the same order.

    Examples
    --------
    >>> traced = shapely.Polygon([(0, 0), (5, 0.2), (10, 0), (10.1, 6), (5, 5.8), (0, 6)])
    >>> (outline,) = regularise([traced], tolerance=0.5)
    >>> len(outline.exterior.coords) - 1
    4
    """
    polygons = np.asarray(polygons, object)
    if not tolerance > 0 or not (shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON).all():
        raise OptionError("regularise takes single polygons, and a tolerance above 0.")
    if len(flat := np.flatnonzero(~(shapely.area(polygons) > 0))):
        raise OptionError(f"regularise takes polygons with an area. Leave out those at {listing(flat)}.")
    if not len(polygons):
        return polygons
    hints = np.full(len(polygons), np.nan) if directions is None else np.asarray(directions, float)
    factors = np.ones(len(polygons)) if vagueness is None else np.asarray(vagueness, float)
    index = shapely.STRtree(polygons)

    def with_neighbours(batch: slice) -> np.ndarray:
        own = np.arange(len(polygons))[batch]
        near = np.union1d(own, index.query(surroundings(polygons[own], tolerance))[1])
        return straightened(polygons[near], hints[near], tolerance, factors[near], np.isin(near, own))

    fitted = (runner or Runner()).local.map(with_neighbours, spans(len(polygons), BATCH_POLYGONS), _STAGE)
    return parted(np.concatenate(list(fitted)), tolerance)


def straightened(
    polygons: np.ndarray, hints: np.ndarray, tolerance: float, vagueness: np.ndarray, is_wanted: np.ndarray
) -> np.ndarray:
    """Give the wanted polygons straight walls, in line with their neighbours', which must all be given too.

    `hints` are the directions of `regularise`, or NaN. Small holes are filled. The outlines may overlap.
    """
    if not is_wanted.any():
        return polygons[:0]
    rings = Rings.of(polygons)
    origins = shapely.bounds(polygons)[:, :2]
    exteriors = Spaced.of(rings.only(rings.is_first), origins, np.full(len(polygons), tolerance))
    directions = align_directions(polygons, main_directions(exteriors, hints), tolerance)

    tolerances = tolerance * vagueness
    rings = rings.only(is_wanted[rings.shape_of_ring] & ~_is_small_hole(rings, tolerances))
    fitted = _replace_bad_fits(
        _fitted(rings, origins, directions, tolerances), polygons[is_wanted], tolerances[is_wanted]
    )
    return _remove_spikes(fitted, fill_notches=True)


def parted(outlines: np.ndarray, tolerance: float) -> np.ndarray:
    """Remove the overlaps among fitted outlines, and the spikes that this leaves."""
    return _remove_spikes(remove_overlaps(outlines, tolerance), fill_notches=False)


def _is_small_hole(rings: Rings, tolerances: np.ndarray) -> np.ndarray:
    is_hole = ~rings.is_first
    is_small = np.zeros_like(is_hole)
    if is_hole.any():
        holes = rings.only(is_hole)
        areas = shapely.area(shapely.polygons(shapely.linearrings(holes.xy, indices=holes.ring_of_point)))
        is_small[is_hole] = areas <= _SMALLEST_COURTYARD * tolerances[holes.shape_of_ring] ** 2
    return is_small


def _fitted(rings: Rings, origins: np.ndarray, directions: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Return a polygon for each shape that has rings. The other arguments have an entry for every shape."""
    origins, directions, tolerances = (
        each[rings.shape_of_ring] for each in (origins, directions, tolerances)
    )
    points, ring = fit_corners(Spaced.of(rings, origins, tolerances), directions)
    corners = np.column_stack([points.real, points.imag]) * tolerances[ring, None] + origins[ring]
    return shapely.polygons(shapely.linearrings(corners, indices=ring), indices=np.cumsum(rings.is_first) - 1)


def _replace_bad_fits(fitted: np.ndarray, traced: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Repair fitted outlines. One that strays from its traced polygon gives way to that, simplified."""
    # The slight simplification drops corners that lie on a straight line.
    fitted = largest_parts(shapely.simplify(largest_parts(fitted), tolerances / 20))
    area_change = np.abs(shapely.area(fitted) / shapely.area(traced) - 1)
    bounds_change = np.abs(shapely.bounds(fitted) - shapely.bounds(traced)).max(axis=1)
    good = (area_change < _MOST_AREA_CHANGE) & (bounds_change < MOST_BOUNDS_CHANGE * tolerances)
    fitted[~good] = shapely.simplify(traced[~good], tolerances[~good] / 2)
    return fitted


def _remove_spikes(polygons: np.ndarray, *, fill_notches: bool) -> np.ndarray:
    """Drop the tips of spikes, in place. Filling notches, which point inwards, may cause overlaps."""
    xy, polygon_of_corner, turns_deg = corners_of(polygons)
    is_spike = turns_deg > _SPIKE_TURN_DEG
    for index, tip in zip(polygon_of_corner[is_spike], xy[is_spike], strict=True):
        polygons[index] = _without_vertex(polygons[index], tip, may_grow=fill_notches)
    return polygons


def _without_vertex(polygon: shapely.Polygon, vertex: np.ndarray, *, may_grow: bool) -> shapely.Polygon:
    """Drop a vertex of the exterior, unless that leaves a triangle or changes the polygon much."""
    exterior = shapely.get_coordinates(polygon.exterior)[:-1]
    others = exterior[(exterior != vertex).any(axis=1)]
    if len(others) < 4:
        return polygon
    simpler = shapely.Polygon(others, polygon.interiors)
    growth = simpler.area / polygon.area - 1
    if not (simpler.is_valid and abs(growth) < _MOST_SPIKE_SHARE):
        return polygon
    return simpler if may_grow or (growth < 0 and polygon.covers(simpler)) else polygon
