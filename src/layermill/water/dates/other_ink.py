"""Looking in one edition for a line that only the other shows as water. It may be printed in any ink.

Lengths are in line widths. They and the shares are set by hand, not fitted.
"""

import itertools
from collections.abc import Callable
from enum import IntEnum
from functools import partial

import numpy as np
import shapely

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


def looking_in(sheet: Sheet, to_sheet: ToSheet, tolerance_px: float) -> Callable[[np.ndarray], Verdict]:
    """Return the function that judges a piece's stations by what a scan prints there."""
    return partial(_verdict, sheet, to_sheet, tolerance_px)


def _verdict(sheet: Sheet, to_sheet: ToSheet, tolerance_px: float, stations: np.ndarray) -> Verdict:
    xy = to_sheet(stations)
    line = shapely.linestrings(xy)
    if not sheet.extent.intersects(line):
        return Verdict.UNCLEAR
    scale = line.length / max(shapely.linestrings(stations).length, 1e-9)
    reach = tolerance_px * scale / sheet.line_width + _SLACK
    patch = Patch.around(sheet, line, reach + 6)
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
