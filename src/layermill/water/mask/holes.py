"""Which holes in the water are water too: gaps in the ink, and lakes drawn as rings. The rest are land."""

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.water.sheet.planes import share_inside

# Lengths in line widths, set by hand. A hole's width is twice its area over its outline: a disc's radius.
_NARROW_HOLE = 2.5
_WIDEST_OVERPRINT = 20
_SMALLEST_RING = 3
_LARGEST_TANK = 10
_WIDEST_OUTFLOW = 3.5


def holes_to_fill(polygons: np.ndarray, ink: Plane, line_width: float, runner: Runner) -> np.ndarray:
    """Return the holes of water polygons that are water too, by their width, shape and print."""
    rings, owner = shapely.get_rings(polygons, return_index=True)
    is_interior = np.diff(owner, prepend=-1) == 0
    holes = shapely.polygons(rings[is_interior])
    around = polygons[owner[is_interior]]
    widths = 2 * shapely.area(holes) / shapely.length(holes) / line_width
    printed = share_inside(holes, ink, lambda values: values > 0)

    # The wider a hole, the more of it must be printed for it to be lettering on water.
    is_overprint = (widths < _WIDEST_OVERPRINT) & (printed > np.minimum(0.07 * widths, 0.7))
    is_gap = (widths < _NARROW_HOLE) | is_overprint

    is_lake = np.zeros(len(holes), bool)
    blank = np.flatnonzero(~is_gap & (widths > _SMALLEST_RING) & (printed < 0.25))

    def is_ring_lake(hole: np.integer) -> bool:
        return _is_ring_lake(holes[hole], around[hole], line_width)

    is_lake[blank] = list(runner.local.map(is_ring_lake, blank, "Finding lakes"))
    return holes[is_gap | is_lake]


def _is_ring_lake(hole: shapely.Polygon, water: shapely.Polygon, line_width: float) -> bool:
    """Whether a loop is a lake's shore: a small lone tank, or rounded with at most two lines leaving it.

    A field between ditches has corners and more lines leaving it, and an island has wide water around it.
    """
    radius = 2 * hole.area / hole.length
    outline = hole.simplify(line_width / 2)
    circuit = outline.buffer(max(radius / 2, 3 * line_width), quad_segs=3).exterior
    nearby_water = shapely.clip_by_rect(water, *circuit.buffer(2).bounds)
    crossings = shapely.get_parts(shapely.line_merge(shapely.intersection(circuit, nearby_water)))
    outflow_widths = shapely.length(crossings)
    if not outflow_widths.any() and radius < _LARGEST_TANK * line_width:
        return True
    without_corners = outline.buffer(-0.7 * radius).buffer(0.7 * radius)
    is_rounded = without_corners.area > 0.96 * outline.area
    only_lines_leave = outflow_widths.max(initial=0) < _WIDEST_OUTFLOW * line_width
    return bool(is_rounded and len(outflow_widths) <= 2 and only_lines_leave)
