"""Which holes in the water are water too: gaps in the ink, and lakes drawn as rings. The rest are land."""

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import spans
from layermill.water.sheet.planes import share_inside

# Lengths in line widths, set by hand. A hole's width is twice its area over its outline: a disc's radius.
_NARROW_HOLE = 2.5
_WIDEST_OVERPRINT = 20
_SMALLEST_RING = 3
_LARGEST_TANK = 10
_WIDEST_OUTFLOW = 3.5
_BATCH_HOLES = 32


def holes_to_fill(
    polygons: np.ndarray, ink: Plane, cover: Plane, line_width: float, runner: Runner
) -> np.ndarray:
    """Return the holes of water polygons that are water too, by their width, shape and print.

    `ink` is above 0 on whatever is printed, and `cover` on print that may lie over water.
    """
    rings, owner = shapely.get_rings(polygons, return_index=True)
    is_interior = np.diff(owner, prepend=-1) == 0
    holes = shapely.polygons(rings[is_interior])
    around = polygons[owner[is_interior]]
    widths = 2 * shapely.area(holes) / shapely.length(holes) / line_width
    is_narrow = widths < _NARROW_HOLE
    printed, covered = np.zeros((2, len(holes)))
    printed[~is_narrow] = share_inside(holes[~is_narrow], ink, runner)
    may_be_covered = ~is_narrow & (widths < _WIDEST_OVERPRINT)
    covered[may_be_covered] = share_inside(holes[may_be_covered], cover, runner)

    # The wider a hole, the more of it must be covered for it to be lettering on water.
    is_overprint = covered > np.minimum(0.07 * widths, 0.7)
    is_gap = is_narrow | is_overprint

    is_lake = np.zeros(len(holes), bool)
    blank = np.flatnonzero(~is_gap & (widths > _SMALLEST_RING) & (printed < 0.25))
    batches = [blank[span] for span in spans(len(blank), _BATCH_HOLES)]
    verdicts = runner.local.map(
        lambda at: _are_lakes(holes[at], around[at], line_width), batches, "Finding lakes"
    )
    for batch, are_lakes in zip(batches, verdicts, strict=True):
        is_lake[batch] = are_lakes
    return holes[is_gap | is_lake]


def _are_lakes(holes: np.ndarray, around: np.ndarray, line_width: float) -> np.ndarray:
    """Which loops are a lake's shore: a small lone tank, or rounded with at most two lines leaving it.

    A field between ditches has corners and more lines leaving it, and an island has wide water around it.
    """
    radii = 2 * shapely.area(holes) / shapely.length(holes)
    outlines = shapely.simplify(holes, line_width / 2)
    cores = shapely.buffer(outlines, -0.7 * radii, quad_segs=16)
    is_rounded = shapely.area(shapely.buffer(cores, 0.7 * radii, quad_segs=16)) > 0.96 * shapely.area(
        outlines
    )
    is_small = radii < _LARGEST_TANK * line_width
    is_lake = np.zeros(len(holes), bool)
    for hole in np.flatnonzero(is_rounded | is_small):
        circuit = outlines[hole].buffer(max(radii[hole] / 2, 3 * line_width), quad_segs=3).exterior
        widths = _outflow_widths(circuit, around[hole])
        only_lines_leave = len(widths) <= 2 and widths.max(initial=0) < _WIDEST_OUTFLOW * line_width
        is_lake[hole] = (is_small[hole] and not widths.any()) or (is_rounded[hole] and only_lines_leave)
    return is_lake


def _outflow_widths(circuit: shapely.LinearRing, water: shapely.Polygon) -> np.ndarray:
    nearby_water = shapely.clip_by_rect(water, *np.add(circuit.bounds, (-2, -2, 2, 2)))
    return shapely.length(shapely.get_parts(shapely.line_merge(shapely.intersection(circuit, nearby_water))))
