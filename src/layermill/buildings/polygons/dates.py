"""The two dates of a change: their footprints in one frame, without the shift between them."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from layermill.buildings.imagery.view import View
from layermill.buildings.net.targets import CELL_PIXELS
from layermill.buildings.polygons.footprints import Footprints
from layermill.errors import InputError
from layermill.gis.ops.common_ground import LocalFrame, check_overlap
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.tiles import Window

log = logging.getLogger(__name__)

#: How far the later date is searched for.
LARGEST_SHIFT_M = 10.0

_UNSTATED_PIXEL_M = 0.25
_MIN_COVERED_SHARE = 0.8
_EDGE_SIGMA_PX = 1.5
# Pairs of buildings of like area vote for the shift.
_MAX_LOG_AREA_RATIO = 0.25
_VOTE_RADIUS_M = 0.75
_MOST_VOTERS = 2000
_MIN_VOTES = 3
_MIN_VOTE_SHARE = 0.08
# Images are correlated on a lattice around a shape, at shifts of a few steps.
_SURROUND_M = 3
_FINEST_STEP_M = 0.5
_MOST_STEPS = 100
_SLACK_STEPS = 2


@dataclass(frozen=True)
class Date:
    """One date's footprints, and what else is known of its ground.

    Attributes
    ----------
    source : Footprints
        In their own CRS.
    frame : LocalFrame
        The frame that both dates share. Methods take and give shapes in it.
    shift_m : tuple of float
        How far east and north the footprints are moved in the frame.
    """

    source: Footprints
    frame: LocalFrame
    shift_m: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def placed(self) -> Footprints:
        """The footprints and their coverage in the frame, shifted."""
        return self.source.transformed(self._into_frame)

    @property
    def shapes(self) -> np.ndarray:
        """The polygons of `placed`."""
        return self.placed.shapes

    def covers(self, shapes: np.ndarray) -> np.ndarray:
        """Return whether nearly all of each shape lies on ground that this date covers."""
        coverage = self.placed.coverage
        if coverage is None:
            return np.ones(len(shapes), bool)
        shapely.prepare(coverage)
        inside = shapely.contains(coverage, shapes)
        crossing = shapes[~inside]
        covered_m2 = shapely.area(shapely.intersection(crossing, coverage))
        inside[~inside] = covered_m2 >= _MIN_COVERED_SHARE * shapely.area(crossing)
        return inside

    def probability(self, shapes: np.ndarray, *, listed: bool) -> np.ndarray:
        """Return how probable a building is in each shape. A layer is taken at its word, `listed`."""
        view, body = self.source.view, self.source.body
        if view is None or body is None:
            return np.full(len(shapes), float(listed))
        means = []
        for shape in shapely.transform(self._in_view(shapes, view), lambda xy: xy / CELL_PIXELS):
            cells = _around(shape.bounds, body.shape).slices
            inside = shape_mask([shape], (body.shape[0], body.shape[1]))[cells]
            values = body[cells][inside]
            means.append(values[values > 0].mean() / 255 if values.any() else 0.5)
        return np.array(means)

    def edges_at(self, points: np.ndarray, view: View) -> np.ndarray:
        """Return the image's edge strength at (rows, columns, 2) points, and NaN near missing data."""
        xy = shapely.get_coordinates(self._in_view(shapely.multipoints(points.reshape(-1, 2)), view))
        window = _around((*xy.min(axis=0), *xy.max(axis=0)), view.shape)
        if 0 in window.shape:
            return np.full(points.shape[:2], np.nan)
        rgb, valid = view.read(window)
        grey = np.where(valid, rgb.mean(axis=2), np.nan)
        edges = np.sqrt(ndimage.gaussian_gradient_magnitude(grey, _EDGE_SIGMA_PX))
        columns, rows = (xy - (window.left + 0.5, window.top + 0.5)).T
        return ndimage.map_coordinates(edges, [rows, columns], order=1, cval=np.nan).reshape(points.shape[:2])

    def _into_frame(self, shapes: np.ndarray) -> np.ndarray:
        return shapely.transform(self.frame.into(shapes, self.source.crs), lambda xy: xy + self.shift_m)

    def _in_view(self, shapes: Any, view: View) -> Any:
        unshifted = shapely.transform(shapes, lambda xy: xy - self.shift_m)
        world = self.frame.out_of(unshifted, self.source.crs)
        return view.from_image(view.grid.shapes_to_pixels(world))


def _around(bounds: tuple[float, ...], limit: tuple[int, ...]) -> Window:
    left, top, right, bottom = map(int, bounds)
    return Window(top, left, bottom, right).grown(2, limit)


def align_dates(
    before: Footprints, after: Footprints, *, area: Any, resolution: float | None
) -> tuple[Date, Date]:
    """Put two dates in one frame, and remove the shift between them.

    Parameters
    ----------
    before, after : Footprints
        Each in its own CRS.
    area : path, GeoDataFrame or None
        Polygons outside which neither date counts as covering the ground.
    resolution : float or None
        The size of a pixel in metres, for rasters without georeferencing.

    Returns
    -------
    tuple of Date
        The earlier date as it is, and the later one shifted onto it.
    """
    frame = LocalFrame.shared_by(before, after, _metres_a_unit(before, after, resolution))
    earlier = Date(_within(before, area, frame), frame)
    later = Date(_within(after, area, frame), frame)
    if earlier.placed.coverage is None or later.placed.coverage is None:
        log.info(
            "A layer does not say which ground it covers, so it is taken to cover all. `area` limits that."
        )
    check_overlap(earlier.placed, later.placed)
    shift_m = _voted_shift_m(earlier.shapes, later.shapes)
    return earlier, later if shift_m is None else replace(later, shift_m=shift_m)


def _metres_a_unit(before: Footprints, after: Footprints, resolution: float | None) -> float:
    """Return the metres in one unit of coordinates that have no CRS."""
    shapes_px = {side.grid.shape for side in (before, after) if side.grid and not side.grid.georeferenced}
    if len(shapes_px) > 1:
        raise InputError(f"{after.name}: differs in size from {before.name}. Georeference both.")
    return (resolution or _UNSTATED_PIXEL_M) if shapes_px else 1.0


def _within(footprints: Footprints, area: Any, frame: LocalFrame) -> Footprints:
    if area is None:
        return footprints
    coverage = frame.out_of(frame.area(area), footprints.crs)
    if footprints.coverage is not None:
        coverage &= footprints.coverage
    return replace(footprints, coverage=coverage)


def _voted_shift_m(before: np.ndarray, after: np.ndarray) -> tuple[float, float] | None:
    """Return the offset on which most pairs of like buildings agree, if enough of them do."""
    from scipy.spatial import KDTree

    stride = len(before) // _MOST_VOTERS + 1
    voters = before[::stride]
    voter_centres = shapely.centroid(voters)
    later_centres = shapely.centroid(after)
    voter, partner = shapely.STRtree(later_centres).query(voter_centres, "dwithin", LARGEST_SHIFT_M)
    area_ratios = shapely.area(voters)[voter] / shapely.area(after)[partner]
    alike = np.abs(np.log(area_ratios)) < _MAX_LOG_AREA_RATIO
    offsets = shapely.get_coordinates(voter_centres[voter[alike]])
    offsets -= shapely.get_coordinates(later_centres[partner[alike]])
    if len(offsets) < _MIN_VOTES:
        return None
    votes = KDTree(offsets).query_ball_point(offsets, _VOTE_RADIUS_M, return_length=True)
    peak = offsets[votes.argmax()]
    agreeing = offsets[np.hypot(*(offsets - peak).T) <= 1.5 * _VOTE_RADIUS_M]
    if len(agreeing) < max(_MIN_VOTES, _MIN_VOTE_SHARE * len(offsets)):
        return None
    east_m, north_m = np.median(agreeing, axis=0).tolist()
    return east_m, north_m


def edge_correlation(one: Date, other: Date, shape: Any) -> float:
    """Return how well two images' edges correlate around a shape, at the best small shift; 0 without them."""
    if one.source.view is None or other.source.view is None:
        return 0.0
    from skimage.feature import match_template

    left, top, right, bottom = shape.buffer(_SURROUND_M).bounds
    step_m = max(_FINEST_STEP_M, (right - left) / _MOST_STEPS, (bottom - top) / _MOST_STEPS)
    points = np.dstack(np.meshgrid(np.arange(left, right, step_m), np.arange(top, bottom, step_m)))
    first = one.edges_at(points, one.source.view)
    second = other.edges_at(points, other.source.view)
    missing = np.isnan(first + second)
    if missing.all():
        return 0.0
    first, second = (np.where(missing, 0, edges - edges[~missing].mean()) for edges in (first, second))
    inner = slice(_SLACK_STEPS, -_SLACK_STEPS)
    return float(match_template(second, first[inner, inner]).max())
