"""Ragged polygons to outlines that a mapper would draw."""

from collections.abc import Callable

import numpy as np
import shapely

from layermill.buildings.polygons.metrics import corners_of
from layermill.buildings.polygons.neighbours import aligned, largest_parts, without_overlaps
from layermill.buildings.polygons.walls import fit_walls, main_directions
from layermill.errors import OptionError
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import spans

_MOST_AREA_CHANGE = 0.25
_NEEDLE_TURN_DEG = 145
_MOST_STRAY = 6.0  # in tolerances
_SMALLEST_COURTYARD = 16.0  # in squared tolerances
_AT_ONCE = 512  # polygons, since fitting makes several copies of their ragged rings


def regularise(
    polygons: np.ndarray, tolerance: float, directions: np.ndarray | None = None, runner: Runner | None = None
) -> np.ndarray:
    """Straighten valid single polygons: right angles where they have them, and no overlaps.

    Other angles, circles and courtyards are kept. Coordinates must have one unit on both axes, which
    is that of `tolerance`, the size of the wobbles to remove. `directions`, in radians, say about how
    each building lies, where that is known from more than its outline.

    >>> ragged = shapely.Polygon([(0, 0), (5, 0.2), (10, 0), (10.1, 6), (5, 5.8), (0, 6)])
    >>> len(regularise(np.array([ragged]), 0.5)[0].exterior.coords) - 1
    4
    """
    polygons = np.asarray(polygons, object)
    if not tolerance > 0 or not (shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON).all():
        raise OptionError("regularise takes single polygons, and a tolerance above 0.")
    if not len(polygons):
        return polygons
    hints = np.full(len(polygons), np.nan) if directions is None else np.asarray(directions, float)
    parts = spans(len(polygons), _AT_ONCE)

    def by_parts(
        step: Callable[[np.ndarray, np.ndarray, float], np.ndarray], angles: np.ndarray
    ) -> np.ndarray:
        done = (runner or Runner()).local.map(
            lambda part: step(polygons[part], angles[part], tolerance), parts, "Straightening outlines"
        )
        return np.concatenate(list(done))

    fitted = by_parts(_fitted, aligned(polygons, by_parts(_directions, hints), tolerance))
    return _blunted(without_overlaps(fitted, tolerance), may_grow=False)


def _directions(polygons: np.ndarray, hints: np.ndarray, tolerance: float) -> np.ndarray:
    shells, origins = shapely.get_exterior_ring(polygons), shapely.bounds(polygons)[:, :2]
    return main_directions(*_ragged(shells, origins, tolerance), hints)


def _fitted(polygons: np.ndarray, directions: np.ndarray, tolerance: float) -> np.ndarray:
    """Each polygon with straight walls, whatever its neighbours do."""
    rings, owner = shapely.get_rings(polygons, return_index=True)
    is_shell = np.diff(owner, prepend=-1) > 0
    kept = is_shell | (shapely.area(shapely.polygons(rings)) > _SMALLEST_COURTYARD * tolerance**2)
    rings, owner = rings[kept], owner[kept]
    origins = shapely.bounds(polygons)[owner, :2]
    corners, starts = fit_walls(*_ragged(rings, origins, tolerance), directions[owner])
    ring = np.repeat(np.arange(len(rings)), np.diff(starts))
    fitted = shapely.polygons(
        shapely.linearrings(corners * tolerance + origins[ring], indices=ring), indices=owner
    )
    return _blunted(_believed(fitted, polygons, tolerance), may_grow=True)


def _blunted(polygons: np.ndarray, *, may_grow: bool) -> np.ndarray:
    """Without the needles and hairline notches that no mapper draws. Filling a notch may cause an overlap."""
    xy, owner, turns = corners_of(polygons)
    for at, needle in zip(owner[turns > _NEEDLE_TURN_DEG], xy[turns > _NEEDLE_TURN_DEG], strict=True):
        polygon, shell = polygons[at], shapely.get_coordinates(polygons[at].exterior)[:-1]
        if len(rest := shell[(shell != needle).any(axis=1)]) >= 4:
            blunt = shapely.Polygon(rest, polygon.interiors)
            growth = blunt.area / polygon.area - 1
            if blunt.is_valid and -0.1 < growth < 0.1 * may_grow and (may_grow or polygon.covers(blunt)):
                polygons[at] = blunt
    return polygons


def _ragged(rings: np.ndarray, origins: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    return (xy - origins[ring]) / tolerance, np.searchsorted(ring, np.arange(len(rings) + 1))


def _believed(fitted: np.ndarray, sources: np.ndarray, tolerance: float) -> np.ndarray:
    """The fitted outlines, repaired. Where one strays from its source, the source is merely simplified."""
    fitted = largest_parts(shapely.simplify(largest_parts(fitted), tolerance / 20))
    alike = np.abs(shapely.area(fitted) / shapely.area(sources) - 1) < _MOST_AREA_CHANGE
    near = (np.abs(shapely.bounds(fitted) - shapely.bounds(sources)) < _MOST_STRAY * tolerance).all(axis=1)
    strays = ~(alike & near)
    fitted[strays] = shapely.simplify(sources[strays], tolerance / 2)
    return fitted
