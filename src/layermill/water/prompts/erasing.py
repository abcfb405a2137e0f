"""What a point marked not water removes: one branch between its junctions, one lake, or one wetland."""

import numpy as np
import shapely

from layermill.gis.ops.components import label_array
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.net.unet import MARSH
from layermill.water.prompts.patch import window_around
from layermill.water.sheet.measurement import Sheet
from layermill.water.vector.kinds import LAKE, classify
from layermill.water.vector.medial_axis import MedialAxis, medial_axis

# In line widths.
_FIRST_REACH = 120
_SNAP = 3
# A point in a junction means the nearest branch, if one is this near.
_JUNCTION = 6


def feature_at(point: shapely.Point, classes: Plane, sheet: Sheet) -> shapely.Geometry | None:
    """Return the outline of the feature at or beside a point, given each pixel's class, or None."""
    reach_px = _FIRST_REACH * sheet.line_width
    while True:
        window = window_around(point, reach_px, sheet.grid.shape)
        feature = _feature_in(window, point, classes[window.slices], sheet)
        if feature is None or window == Window.whole(sheet.grid.shape):
            return feature
        # Near the window's side, the medial axis is that of the cut and not of the water.
        if np.abs(np.subtract(feature.bounds, point.bounds)).max() < 0.8 * reach_px:
            return feature
        reach_px *= 2.5


def _feature_in(
    window: Window, point: shapely.Point, classes: np.ndarray, sheet: Sheet
) -> shapely.Geometry | None:
    origin = np.array([window.left, window.top])
    xy = shapely.get_coordinates(point)[0] - origin
    cell = _nearest_set(classes, xy, max(round(_SNAP * sheet.line_width), 5))
    if cell is None:
        return None
    is_marsh = classes == MARSH
    ids = label_array(is_marsh if is_marsh[cell] else (classes > 0) & ~is_marsh).ids
    polygons = polygonize((ids == ids[cell]).view(np.uint8), runner=Runner(1))
    polygons = shapely.transform(polygons, lambda places: places + origin)
    if is_marsh[cell]:
        return polygons[0]
    axis, _ = medial_axis(polygons, sheet.line_width, sheet.extent)
    chosen = _branch(axis, origin + cell[::-1] + 0.5, sheet.line_width)
    # The slight margin takes in pixel centres that lie exactly on a triangle's side.
    return shapely.coverage_union_all(shapely.polygons(axis.corners[chosen])).buffer(0.05, quad_segs=1)


def _nearest_set(values: np.ndarray, xy: np.ndarray, reach_px: int) -> tuple[int, int] | None:
    """The row and column of the nearest pixel that is not 0."""
    near = window_around(shapely.Point(xy), reach_px, values.shape)
    rows, columns = np.nonzero(values[near.slices])
    if not len(rows):
        return None
    best = np.hypot(columns + near.left + 0.5 - xy[0], rows + near.top + 0.5 - xy[1]).argmin()
    return int(rows[best]) + near.top, int(columns[best]) + near.left


def _branch(axis: MedialAxis, xy: np.ndarray, line_width: float) -> np.ndarray:
    """Which triangles make up the branch or the lake at a place."""
    sides = np.roll(axis.corners, -1, axis=1) - axis.corners
    to_place = xy - axis.corners
    turns = sides[..., 0] * to_place[..., 1] - sides[..., 1] * to_place[..., 0]
    clicked = turns.min(axis=1).argmax()  # the triangles are anticlockwise, so inside one all turns are left
    kinds = classify(axis, line_width)
    is_lake = kinds == LAKE
    anchor = axis.anchor[clicked]

    # A spur that is too short to have a centreline hangs from the water that it leaves.
    to_anchor = np.linalg.norm(axis.corners.mean(axis=1) - axis.centres[anchor], axis=1)
    in_spur = (axis.anchor == anchor) & ~axis.kept
    is_end = axis.degrees[anchor] < 2
    if in_spur[clicked] and to_anchor[clicked] > axis.radii[anchor] and not (is_lake[clicked] or is_end):
        parts = axis.regions(in_spur)
        return parts == parts[clicked]

    at_junction = (axis.degrees[axis.anchor] == 3) & ~is_lake
    if at_junction[clicked] and not at_junction.all():
        distances = np.where(at_junction, np.inf, np.linalg.norm(axis.corners.mean(axis=1) - xy, axis=1))
        if distances.min() < _JUNCTION * line_width:
            clicked = distances.argmin()
    parts = axis.regions(2 * kinds + at_junction)
    return parts == parts[clicked]
