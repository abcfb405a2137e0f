"""Generalise the coast. Land only grows, and never parts waters that the source joins."""

from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.outlines import outline
from layermill.chart.source.geometry import (
    as_complex,
    as_xy,
    buffer_union,
    dissolve,
    inner_points,
    linework,
    make_valid,
    map_shapes,
    parts_of,
    polygon_at,
    union,
)
from layermill.gis.parallel.pool import meanwhile

#: The water that may be given up to save one vertex of the coast. A contour's is far more.
VERTEX_MM2 = 0.005

_MAGNIFICATION = 2.0  # the coast is traced this much finer than a contour
_MOST_KEPT = 0.8  # a ring that would keep a larger share of its vertices stays as it is
_SMALLEST_WATER_MM2 = 1.0
_SLIVER_MM2 = 1e-3
_HAIR_MM = 0.004
_STRAIGHT_MM = 1e-5
_MOUTHS_MM = (0.4, 1.0, 2.5, 6.0)  # how far from a parted water the way out is sought


def grow_land(land: Any, water: Any) -> tuple[Any, Any]:
    """Simplify the coast toward the water.

    Parameters
    ----------
    land, water : geometry
        The source's, in millimetres on the sheet.

    Returns
    -------
    land, water : geometry
        Together they cover the same ground as before.
    """
    if land.is_empty:
        return land, water
    covered = meanwhile(dissolve, [land, water])
    grown = union(simplified_outward(parts_of(land)))
    for reach_mm in _MOUTHS_MM:
        waters = parts_of(water - grown)
        mouths = _closed_mouths(waters, parts_of(water), reach_mm)
        if not len(mouths):
            break
        grown = union(grown - (union(mouths) - land))
    else:
        waters = parts_of(water - grown)
    # A pool that growing has cut off, and that is too small to see, is filled.
    is_pool = shapely.area(waters) < _SMALLEST_WATER_MM2
    is_pool[is_pool] = shapely.covers(
        buffer_union(grown, _HAIR_MM, quad_segs=1), shapely.boundary(waters[is_pool])
    )
    if is_pool.all():
        return land, water
    grown = union([grown, *shapely.buffer(waters[is_pool], _HAIR_MM, quad_segs=1)])
    beyond = parts_of(grown.envelope.buffer(1) - covered())
    within = parts_of(grown - union(beyond[shapely.area(beyond) > _SLIVER_MM2]))
    return union(make_valid(shapely.simplify(within, _STRAIGHT_MM))), union(waters[~is_pool])


def simplified_outward(polygons: np.ndarray) -> np.ndarray:
    """Return for each polygon a shape that takes it in whole, with fewer vertices if that is possible."""
    return map_shapes(
        lambda batch: [_simplified(polygon) for polygon in batch], shapely.orient_polygons(polygons)
    )


def _simplified(polygon: Any) -> Any:
    shell, *holes = (_simplified_ring(ring) for ring in shapely.get_rings(polygon))
    simplified = union(make_valid([shapely.Polygon(shell, holes)]))
    if simplified.covers(polygon):
        return simplified
    uncovered = parts_of(polygon - simplified)
    patches = shapely.buffer(uncovered, _HAIR_MM, quad_segs=1, join_style="mitre", mitre_limit=1.5)
    return union([simplified, *patches])


def _simplified_ring(ring: Any) -> np.ndarray:
    xy = shapely.get_coordinates(ring)[:-1]
    if len(xy) < 6:
        return xy
    cost_mm2 = VERTEX_MM2 * _MAGNIFICATION**2
    traced = outline(as_complex(xy) * _MAGNIFICATION, cost_mm2, cost_mm2 / 4) / _MAGNIFICATION
    return as_xy(traced) if 3 <= len(traced) <= _MOST_KEPT * len(xy) else xy


def _closed_mouths(waters: np.ndarray, source_waters: np.ndarray, reach_mm: float) -> np.ndarray:
    """Return discs over the places where two parts of one source water lie within reach of each other."""
    waters = waters[shapely.area(waters) >= _SMALLEST_WATER_MM2]
    waters = waters[np.argsort(-shapely.area(waters))]
    source = polygon_at(source_waters, inner_points(waters))
    pieces = []
    for at, parted in enumerate(waters):
        larger = waters[:at][source[:at] == source[at]]
        if len(larger):
            shore = shapely.points(shapely.get_coordinates(shapely.segmentize(parted, reach_mm)))
            pieces.append(shore[shapely.dwithin(linework(larger), shore, 2 * reach_mm)])
            pieces.append(shapely.get_point(shapely.shortest_line(parted, linework(larger)), [0]))
    return shapely.buffer(np.concatenate([np.empty(0, object), *pieces]), 2 * reach_mm, quad_segs=2)
