"""Following printed lines: between two vertices by the least-cost path, and from one point by looking ahead.

Lengths are in line widths. They and the costs are set by hand, not fitted.
"""

from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.planes import Plane
from layermill.water.prompts.patch import Patch
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import blurred, closed

#: How far beside a line a mark may lie.
SNAP = 2.5
_LEAST_SNAP_PX = 5

# A pixel costs 1 on the line's ink and this much more on bare ground.
_BARE_COST = 24
# What is left of that cost at each `InkLevel`: the network knows streams from roads and lettering.
_DISCOUNTS = np.array([1, 1, 0.45, 0.25, 0.15], np.float32)
# A path may stray from its vertices by this share of their distance, within these bounds.
_DETOUR = 0.5
_DETOUR_RANGE = (15, 80)
_LONGEST_SEARCH = 600
_WIDEST_CHANNEL = 4
# A vertex is between banks, and a pixel is clearly so, at these values of `_between_banks`.
_BETWEEN_BANKS = 0.4
_CLEAR_CHANNEL = 0.75
# In a double line, a bank counts for this share of a match.
_BANK = 0.7
# So does what the network takes for water, with or without ink.
_SEEN = 0.7
# The middle of that water saves this share of the cost, so that a path does not cut across bends.
_MIDSTREAM = 0.8

_ON_INK = 0.5
_LOOK_AHEAD = 3.5
_STEP_PX = 2
# What a pixel counts for, whatever its ink, at each `InkLevel`.
_NETWORK_MATCH = np.array([0, 0, 0.4, 0.7, 0.9], np.float32)
_TURNS = np.radians(np.linspace(-80, 80, 17))
_TURN_COST = 0.15  # of a full match, for a turn of one radian
# A line that seems to turn further than this from its recent course has ended at another.
_SHARPEST_BEND = np.radians(75)
_LONGEST_GAP = 14
_GAP_TURNS = np.radians(np.linspace(-35, 35, 15))
_BEYOND_GAP = 5
_DASHED_SHARE = 0.2


class Trace(NamedTuple):
    """A line on a sheet: its (n, 2) vertices `xy`, its `width`, and the `bare` share that has no ink."""

    xy: np.ndarray
    width: float
    bare: float

    @property
    def is_dashed(self) -> bool:
        """Whether so much of it is bare that it is printed in dashes."""
        return self.bare > _DASHED_SHARE

    @property
    def outline(self) -> shapely.Geometry:
        """The line as a polygon, wide enough to be unbroken in pixels."""
        radius = max(self.width / 2, 1) if self.width else 0
        return shapely.linestrings(self.xy).simplify(0.3).buffer(radius, quad_segs=2)


def snap_px(patch: Patch) -> float:
    """Return how far beside a line a mark may lie, in a patch's pixels."""
    return max(SNAP * patch.line_width, _LEAST_SNAP_PX)


def trace_line(sheet: Sheet, levels: Plane, vertices: np.ndarray) -> list[Trace]:
    """Trace the ink from each of (n, 2) vertices to the next, given the network's `levels`."""
    if not np.ptp(vertices, axis=0).any():  # a double click
        return [Trace(vertices, 0.0, 0.0)]
    line = shapely.segmentize(shapely.linestrings(vertices), _LONGEST_SEARCH * sheet.line_width)
    xy = shapely.get_coordinates(line).clip(0, sheet.grid.shape[::-1])
    return [_trace_between(sheet, levels, xy[at : at + 2]) for at in range(len(xy) - 1)]


def _trace_between(sheet: Sheet, levels: Plane, ends: np.ndarray) -> Trace:
    from skimage.graph import route_through_array

    span = shapely.linestrings(ends)
    patch = Patch.around(sheet, span, np.clip(_DETOUR * span.length / sheet.line_width, *_DETOUR_RANGE))
    network = patch.read(levels)
    given = patch.from_sheet(ends)
    strokes = [patch.nearest_stroke(end, snap_px(patch), network >= InkLevel.FAINT) for end in given]
    matches = [patch.likeness(patch.ink_at(stroke)) for stroke in strokes if stroke is not None]
    if not matches:
        return Trace(ends, sheet.line_width, 0.0)
    likeness = np.max(matches, axis=0)
    start, goal = (end if stroke is None else stroke for end, stroke in zip(given, strokes, strict=True))
    drawn = likeness
    # Blurred, the network's water is strongest in midstream.
    seen = blurred((network >= InkLevel.LIKELY) * np.uint8(255), round(patch.line_width)) / np.float32(255)
    channel = _between_banks(likeness, patch.line_width)
    if (in_channel := channel[patch.cell(given)] > _BETWEEN_BANKS).any():
        # Vertices between two banks mean a river in double line, whose middle is wanted.
        drawn = likeness + channel
        likeness = np.maximum(np.minimum(channel / _CLEAR_CHANNEL, 1), _BANK * likeness)
        start, goal = np.where(in_channel[:, None], given, [start, goal])
    likeness = np.maximum(likeness, _SEEN * seen)
    costs = (1 + _BARE_COST * (1 - likeness) ** 2) * _DISCOUNTS[network] * (1 - _MIDSTREAM * seen)
    cells, _ = route_through_array(costs, patch.cell(start), patch.cell(goal))
    return _on_sheet(patch, drawn, _smoothed(np.array(cells)[:, ::-1] + 0.5), seen)


def _between_banks(likeness: np.ndarray, line_width: float) -> np.ndarray:
    """How surely each pixel is bare ground in a narrow strip between two lines of the ink."""
    ink = (likeness * 255).astype(np.uint8)
    return (closed(ink, round(_WIDEST_CHANNEL / 2 * line_width)) - ink) / np.float32(255)


def follow_line(patch: Patch, start: np.ndarray, levels: np.ndarray, water: np.ndarray) -> Trace:
    """Follow the line at a place both ways, until it ends, meets `water` or leaves the patch.

    It goes straight on where other lines cross. `levels` is the network's opinion of each pixel.
    """
    likeness = patch.likeness(patch.ink_at(start))
    likeness = np.maximum(likeness, _NETWORK_MATCH[levels])
    tracker = _Tracker(patch, likeness, water)
    angles = np.linspace(0, np.pi, 24, endpoint=False)
    reach = 1.5 * tracker.look_px
    heading = angles[tracker.means(start, angles, -reach, reach).argmax()]
    forwards = tracker.walk(start, heading)
    backwards = tracker.walk(start, heading + np.pi)
    return _on_sheet(patch, likeness, _smoothed(np.array([*backwards[::-1], start, *forwards])))


class _Tracker:
    """Walks along a line in short steps, each towards the best match ahead."""

    def __init__(self, patch: Patch, likeness: np.ndarray, water: np.ndarray) -> None:
        self.patch = patch
        self.likeness = likeness
        self.water = water
        self.look_px = max(_LOOK_AHEAD * patch.line_width, 7)
        self.walked = np.zeros(patch.shape, bool)

    def samples(self, xy: np.ndarray, angles: np.ndarray, near: float, far: float) -> np.ndarray:
        """The likeness at each pixel's distance, from `near` to `far`, along a ray at each angle."""
        rays = _unit(angles)[:, None] * np.arange(near, far + 1)[:, None]
        return self.likeness[self.patch.cell(xy + rays)]

    def means(self, xy: np.ndarray, angles: np.ndarray, near: float, far: float) -> np.ndarray:
        return self.samples(xy, angles, near, far).mean(axis=1)

    def walk(self, xy: np.ndarray, heading: float) -> list[np.ndarray]:
        path: list[np.ndarray] = []
        course = heading
        has_left_water = not self.water[self.patch.cell(xy)]
        while (step := self._next(xy, heading, course)) is not None:
            angle, length = step
            if abs(angle - course) > _SHARPEST_BEND:
                break
            heading += 0.6 * (angle - heading)
            course += 0.2 * (angle - course)
            places = xy + _unit(np.array(angle)) * np.arange(1, length + 1)[:, None]
            xy = places[-1]
            path.append(xy)
            cells = self.patch.cell(places)
            in_water = self.water[cells].any()
            if (in_water and has_left_water) or self.walked[cells].any() or not self._is_inside(xy):
                break
            has_left_water |= not in_water
            if len(path) > 4:
                self._mark(path[-5])
        return path

    def _mark(self, xy: np.ndarray) -> None:
        """Note a place that has been passed, so that a ring is walked only once."""
        row, column = self.patch.cell(xy)
        self.walked[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True

    def _is_inside(self, xy: np.ndarray) -> bool:
        return bool(
            (xy > 0).all() and (xy < self.patch.shape[::-1]).all() and self.patch.valid[self.patch.cell(xy)]
        )

    def _next(self, xy: np.ndarray, heading: float, course: float) -> tuple[float, int] | None:
        """The angle and length of the next step: along the ink, or over a gap on the line's `course`."""
        scores = self.means(xy, heading + _TURNS, 1, self.look_px) - _TURN_COST * _TURNS**2
        if scores.max() > _ON_INK - 0.1:
            return heading + _TURNS[scores.argmax()], _STEP_PX
        beyond_px = round(_BEYOND_GAP * self.patch.line_width)
        along = self.samples(xy, course + _GAP_TURNS, 1, _LONGEST_GAP * self.patch.line_width + beyond_px)
        resumed = np.lib.stride_tricks.sliding_window_view(along, beyond_px, axis=1).mean(axis=2)
        gaps = np.flatnonzero(resumed.max(axis=0) > _ON_INK + 0.1)
        if not len(gaps):
            return None
        return course + _GAP_TURNS[resumed[:, gaps[0]].argmax()], gaps[0] + beyond_px // 2


def _unit(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def _smoothed(path: np.ndarray) -> np.ndarray:
    """A path of two or more evenly spaced places, without the pixels' staircase."""
    from scipy import ndimage

    xy = shapely.get_coordinates(shapely.linestrings([path[0] - 1e-3, *path]).segmentize(1.5))
    xy[1:-1] = ndimage.gaussian_filter1d(xy, 1.2, axis=0, mode="nearest")[1:-1]
    return xy


def across(xy: np.ndarray, reach_px: int) -> np.ndarray:
    """Return [station, offset, 2]: places a pixel apart, square across a path, out to `reach_px` each way."""
    from scipy import ndimage

    along = np.gradient(ndimage.gaussian_filter1d(xy, 2, axis=0, mode="nearest"), axis=0)
    normals = along[:, ::-1] * (1, -1) / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-6)
    return xy[:, None] + normals[:, None] * np.arange(-reach_px, reach_px + 1)[:, None]


def _on_sheet(patch: Patch, likeness: np.ndarray, xy: np.ndarray, seen: np.ndarray | None = None) -> Trace:
    """Measure the ink along a path in a patch. Where the network has `seen` water, that gives the width."""
    reach = round(_WIDEST_CHANNEL / 2 * patch.line_width) + 1
    sections = patch.cell(across(xy, reach))
    profiles = likeness[sections]
    widths = (profiles > _ON_INK).sum(axis=1)
    if seen is not None:
        seen_widths = (seen[sections] > _ON_INK).sum(axis=1)
        widths = np.where(seen_widths > 0, seen_widths, widths)
    width_px = max(np.percentile(widths, 40), 0.8 * patch.line_width)
    bare = np.mean(profiles[:, reach - 1 : reach + 2].max(axis=1) < _ON_INK / 2)
    return Trace(patch.to_sheet(xy), float(width_px * patch.window.shape[0] / patch.shape[0]), float(bare))
