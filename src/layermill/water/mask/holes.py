"""Which holes in the water are water too: gaps in the ink, and lakes drawn as rings."""

from collections.abc import Sequence

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.water.mask.prompts import Prompt, shapes_of
from layermill.water.sheet.ink import Evidence
from layermill.water.sheet.planes import values_under

# In line widths.
_NARROW_HOLE = 2.5
_WIDEST_OVERPRINT = 20
_SMALLEST_RING = 6
_LARGEST_TANK = 10


def watery_holes(
    polygons: np.ndarray, evidence: Plane, prompts: Sequence[Prompt], line_width: float, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The holes that are gaps in the ink, and those that are lakes drawn as rings. The rest are land."""
    outlines, owner = shapely.get_rings(polygons, return_index=True)
    inner = np.diff(owner, prepend=-1) == 0
    holes, owner = shapely.polygons(outlines[inner]), owner[inner]
    widths = 2 * shapely.area(holes) / shapely.length(holes) / line_width
    printed = _printed_share(holes, evidence)
    gaps = (widths < _NARROW_HOLE) | (
        (widths < _WIDEST_OVERPRINT) & (printed > np.minimum(0.07 * widths, 0.7))
    )
    points = [
        shapely.geometrycollections(shapes_of(prompts, ("point",), water=w) or [shapely.Point()])
        for w in (True, False)
    ]
    rings = ~gaps & shapely.intersects(holes, points[0])
    blank = np.flatnonzero(~gaps & ~rings & (2 * widths > _SMALLEST_RING) & (printed < 0.25))
    rings[blank] = list(
        runner.local.map(
            lambda at: _is_shore(holes[at], polygons[owner[at]], line_width), blank, "Finding lakes"
        )
    )
    land = shapely.intersects(holes, points[1])
    return holes[gaps & ~land], holes[rings & ~land]


def _printed_share(holes: np.ndarray, evidence: Plane) -> np.ndarray:
    """By 144 points spread over each hole's bounding box."""
    bounds, steps = shapely.bounds(holes), (np.indices((12, 12)).reshape(2, -1).T + 0.5) / 12
    xy = bounds[:, None, :2] + steps * (bounds[:, None, 2:] - bounds[:, None, :2])
    shapely.prepare(holes)
    inside = shapely.contains_xy(holes[:, None], xy[..., 0], xy[..., 1])
    printed = values_under(evidence, xy.reshape(-1, 2)).reshape(inside.shape) > Evidence.BARE
    return (printed & inside).sum(axis=1) / np.maximum(inside.sum(axis=1), 1)


def _is_shore(hole: shapely.Polygon, water: shapely.Polygon, line_width: float) -> bool:
    """Whether a loop is a lake's outline: a small lone tank, or rounded with at most two lines leaving.

    A field between ditches has corners and more lines leaving it, and an island has wide water around it.
    """
    radius = 2 * hole.area / hole.length
    outline = hole.simplify(line_width / 2)
    around = outline.buffer(max(radius / 2, 3 * line_width), quad_segs=3).exterior
    leaving = shapely.intersection(around, shapely.clip_by_rect(water, *around.buffer(2).bounds))
    crossings = shapely.length(shapely.get_parts(shapely.line_merge(leaving)))
    if not crossings.any() and radius < _LARGEST_TANK * line_width:
        return True
    rounded = outline.buffer(-0.7 * radius).buffer(0.7 * radius).area > 0.96 * outline.area
    return bool(rounded and len(crossings) <= 2 and crossings.max(initial=0) < 3.5 * line_width)
