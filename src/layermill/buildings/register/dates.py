"""The two dates of a change: their footprints in one frame, without the shift between them."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from layermill.buildings.imagery.view import View
from layermill.buildings.polygons.footprints import Footprints
from layermill.buildings.polygons.metrics import matches
from layermill.errors import InputError
from layermill.gis.ops.common_ground import LocalFrame, check_overlap
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window

log = logging.getLogger(__name__)

#: How far the later date is searched for.
LARGEST_SHIFT_M = 30.0
#: How far a roof may then still lie from its footprint.
LOCAL_OFFSET_M = 3.0

_UNSTATED_PIXEL_M = 0.25
_MIN_COVERED_SHARE = 0.8
# Pairs of buildings of like area vote for the shift.
_MAX_LOG_AREA_RATIO = 0.25
_VOTE_RADIUS_M = 1.0
_MOST_VOTERS = 2000
_MIN_VOTES = 3
_MIN_VOTE_SHARE = 0.15
#: Like houses in rows also agree at the rows' spacing, so a vote counts for less the further it moves them.
_HALF_WEIGHT_M = 60.0
#: Dates with so many buildings each are out of register if a smaller share of them coincide.
_FEWEST_TO_JUDGE = 12
_LEAST_MATCHED_SHARE = 0.2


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

    @cached_property
    def index(self) -> shapely.STRtree:
        """The spatial index of `shapes`."""
        return shapely.STRtree(self.shapes)

    def _into_frame(self, shapes: np.ndarray) -> np.ndarray:
        return shapely.transform(self.frame.into(shapes, self.source.crs), lambda xy: xy + self.shift_m)

    def in_view(self, shapes: Any, view: View) -> Any:
        """Convert shapes from the frame to the pixels of this date's view."""
        unshifted = shapely.transform(shapes, lambda xy: xy - self.shift_m)
        world = self.frame.out_of(unshifted, self.source.crs)
        return view.from_image(view.grid.shapes_to_pixels(world))


def window_around(bounds: tuple[float, ...], limit: tuple[int, ...]) -> Window:
    """Return the window that holds some bounds with a small margin, within an image of the shape `limit`."""
    left, top, right, bottom = map(int, bounds)
    return Window(top, left, bottom, right).grown(2, limit)


def align_dates(
    before: Footprints, after: Footprints, *, area: Any, resolution: float | None, align: bool, runner: Runner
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
    align : bool
        Whether to look for a shift, and to refuse dates that still do not match.
    runner : Runner
        Gives the threads.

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
    for result, register in ((before, after), (after, before)):
        if result.detected and result.view is None and not register.detected:
            log.info("%s: what it lacks can only be uncertain. Give its image to tell more.", result.name)
    check_overlap(earlier.placed, later.placed)
    if not align:
        return earlier, later
    if shift_m := _voted_shift_m(earlier.shapes, later.shapes):
        later = replace(later, shift_m=shift_m)
    _check_match(earlier, later, runner)
    return earlier, later


def _check_match(earlier: Date, later: Date, runner: Runner) -> None:
    before = earlier.shapes[later.covers(earlier.shapes)]
    after = later.shapes[earlier.covers(later.shapes)]
    fewer = min(len(before), len(after))
    if (
        fewer >= _FEWEST_TO_JUDGE
        and (matched := len(matches(before, after, runner)[0])) < _LEAST_MATCHED_SHARE * fewer
    ):
        raise InputError(
            f"{later.source.name}: only {matched} of {fewer} buildings coincide with those of "
            f"{earlier.source.name} at the best shift up to {LARGEST_SHIFT_M:.0f} m. Check their "
            "georeferencing, or use `align=False` if nearly all have changed."
        )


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
    peak = offsets[np.argmax(votes / (1 + np.hypot(*offsets.T) / _HALF_WEIGHT_M))]
    agreeing = offsets[np.hypot(*(offsets - peak).T) <= 1.5 * _VOTE_RADIUS_M]
    # A far shift has more places to fit by chance, so it needs more votes.
    least_votes = max(_MIN_VOTES, _MIN_VOTE_SHARE * min(len(set(voter)), len(set(partner))))
    if len(agreeing) < least_votes * max(np.hypot(*peak) / 10, 1):
        return None
    east_m, north_m = np.median(agreeing, axis=0).tolist()
    return east_m, north_m
