"""Looking in one edition for a line that only the other shows as water. It may be printed in any ink.

Lengths are in line widths. They and the shares are set by hand, not fitted.
"""

import itertools
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.water.prompts.patch import Patch
from layermill.water.prompts.tracing import across
from layermill.water.sheet.measurement import Sheet

_PIECE_LENGTH = 50
_STATION_SPACING = 1.0
# Two drawings of one stream may part by this much more than the tolerance.
_SLACK = 2
# A pixel is inked if it absorbs this share of the light.
_INKED = 0.1
# A line runs along a piece if ink lies under this share of its stations. It surely does not below the next.
_PRINTED = 0.8
_ABSENT = 0.65
# Where this share of the ground is inked, some line would be found along any course.
_CROWDED = 0.6
# A sidestep of one pixel costs this share of an inked station.
_SIDESTEP = 0.25

#: Takes (n, 2) pixel coordinates on the common grid to those on a scan.
ToSheet = Callable[[np.ndarray], np.ndarray]


class Verdict(IntEnum):
    """What another edition prints along a line of water."""

    ABSENT = 1
    UNCLEAR = 2
    PRINTED = 3


class _View(NamedTuple):
    """The `patch` around the stations `xy` on a scan, and how many line widths to `reach` across them."""

    patch: Patch
    xy: np.ndarray
    reach: float


def pieces_of(lines: np.ndarray, line_width: float) -> tuple[list[np.ndarray], np.ndarray]:
    """Cut lines into pieces, as (n, 2) evenly spaced stations. Also return the line that each is from."""
    pieces = []
    owners = []
    for at, line in enumerate(lines):
        stations = stations_on(line, line_width)
        count = len(stations) - 1
        cuts = np.linspace(0, count, max(round(line.length / (_PIECE_LENGTH * line_width)), 1) + 1).astype(
            int
        )
        pieces += [stations[first : last + 1] for first, last in itertools.pairwise(cuts)]
        owners += [at] * (len(cuts) - 1)
    return pieces, np.array(owners, np.intp)


def stations_on(line: shapely.Geometry, line_width: float) -> np.ndarray:
    """Return (n, 2) evenly spaced places along a line or a ring, with both its ends."""
    count = max(round(line.length / (_STATION_SPACING * line_width)), 2)
    places = shapely.line_interpolate_point(line, np.linspace(0, 1, count + 1), normalized=True)
    return shapely.get_coordinates(places)


def verdicts_along(
    courses: Sequence[np.ndarray], sheet: Sheet, to_sheet: ToSheet, tolerance_px: float, runner: Runner
) -> np.ndarray:
    """Return the `Verdict` on each course of (n, 2) stations, by what a scan prints there."""
    placed = [to_sheet(stations) for stations in courses]
    # A JPEG or a PNG is decoded from its top again whenever an earlier row is asked for.
    top_down = np.argsort([xy[:, 1].min() for xy in placed])
    views = (_view(sheet, courses[at], placed[at], tolerance_px) for at in top_down)
    verdicts = np.empty(len(courses), np.uint8)
    verdicts[top_down] = list(runner.local.map(_verdict, views, "Looking for other inks", len(courses)))
    return verdicts


def _view(sheet: Sheet, stations: np.ndarray, xy: np.ndarray, tolerance_px: float) -> _View | None:
    line = shapely.linestrings(xy)
    if not sheet.extent.intersects(line):
        return None
    scale = line.length / max(shapely.linestrings(stations).length, 1e-9)
    reach = tolerance_px * scale / sheet.line_width + _SLACK
    return _View(Patch.around(sheet, line, reach + 6), xy, reach)


def _verdict(view: _View | None) -> Verdict:
    if view is None:
        return Verdict.UNCLEAR
    patch, xy, reach = view
    inked = patch.strength[patch.cell(across(patch.from_sheet(xy), round(reach * patch.line_width)))] > _INKED
    share = _best_course(inked) / len(inked)
    if share < _ABSENT:
        return Verdict.ABSENT
    return Verdict.PRINTED if share >= _PRINTED and inked.mean() < _CROWDED else Verdict.UNCLEAR


def _best_course(inked: np.ndarray) -> float:
    """The most ink on a course through [station, offset], less its sidesteps, by dynamic programming."""
    offsets = np.arange(inked.shape[1])
    sidesteps = _SIDESTEP * np.abs(offsets[:, None] - offsets) ** 2
    best = np.zeros(len(offsets))
    for station in inked:
        best = (best - sidesteps).max(axis=1) + station
    return float(best.max())
