"""Which pixels of water persisted, shifted, vanished or appeared between two aligned dates."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from layermill.errors import OptionError
from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.water.dates.alignment import EARLIER, LATER, Pair
from layermill.water.dates.other_ink import ToSheet, Verdict, pieces_of, stations_on, verdicts_along
from layermill.water.mask.reading import WATER
from layermill.water.sheet.morphology import dilated, eroded, opened
from layermill.water.sheet.planes import by_tiles, mask_by_tiles, values_under

PERSISTED, SHIFTED_FROM, SHIFTED_TO, VANISHED, APPEARED = range(1, 6)
#: Water that only one date has, where the other cannot tell.
UNKNOWN_BEFORE, UNKNOWN_AFTER = 6, 7
#: Water that only the later date has, along a line that the earlier one prints in another ink.
PERSISTED_AFTER = 8

# Water that has gone counts as shifted if new water lies within this many tolerances.
_SHIFT_REACH = 5
_SMALLEST_SHIFT_UNIT_PX = 3
_MAX_TOLERANCE_PX = 100
# Water up to this many line widths wide may be a single line in another edition.
_WIDEST_LINE = 6
_RIM = 3
# The outline of water is looked for too, if it is up to this many line widths long.
_LONGEST_SHORE = 600


class _Unmatched(NamedTuple):
    """One date's `water` that lies far from the other's, and the `Verdict` on it, or else 0."""

    water: Plane
    verdicts: Plane


def tolerance_in_pixels(pair: Pair, tolerance: float | None) -> int:
    """Convert a tolerance in metres. By default it is twice the registration's residual plus a line width."""
    if tolerance is None:
        residual_px = pair.registration.residual_px if pair.registration else 0
        return int(np.ceil(2 * residual_px + pair.line_width_px))
    pixels = round(tolerance / pair.ground.grid.resolution_m)
    if pixels > _MAX_TOLERANCE_PX:
        raise OptionError(
            f"`tolerance` {tolerance} is {pixels} pixels. Give at most {_MAX_TOLERANCE_PX} pixels' worth."
        )
    return pixels


def change_codes(pair: Pair, tolerance_px: int, runner: Runner) -> Plane:
    """Classify the water of two dates.

    Parameters
    ----------
    pair : Pair
        The earlier and the later date.
    tolerance_px : int
        How far water may move and still have persisted.
    runner : Runner
        Gives the threads and reports progress.

    Returns
    -------
    Plane
        One of this module's codes on water, and otherwise 0.
    """
    ground = pair.ground
    lost = _unmatched(pair, ground.first, ground.second, tolerance_px, runner)
    gained = _unmatched(pair, ground.second, ground.first, tolerance_px, runner)
    sides = (
        _Unmatched(lost, _verdicts(pair, EARLIER, lost, tolerance_px, runner)),
        _Unmatched(gained, _verdicts(pair, LATER, gained, tolerance_px, runner)),
    )
    return by_tiles(partial(_tile_codes, pair, sides, tolerance_px), ground.grid.shape, runner, "Comparing")


def _unmatched(pair: Pair, own: Plane, other: Plane, tolerance_px: int, runner: Runner) -> Plane:
    def in_tile(tile: Window) -> np.ndarray:
        window = tile.grown(tolerance_px + 3, own.shape)  # `_only_in` looks 3 further
        water = own[window.slices] == WATER
        if water.any():
            water = _only_in(water, other[window.slices] == WATER, tolerance_px) & pair.ground.covered(window)
        return water[tile.within(window)]

    return mask_by_tiles(in_tile, own.shape, runner, "Comparing")


def _verdicts(pair: Pair, date: int, unmatched: Plane, tolerance_px: int, runner: Runner) -> Plane:
    """What the other date's scan prints along those of a date's narrow waterways and shores that it lacks."""
    rows, columns = pair.ground.grid.shape
    other = pair.after if date == EARLIER else pair.before
    to_other: ToSheet = pair.to_after if date == EARLIER else np.asarray
    if other.sheet is None:
        return Computed((rows, columns), lambda window: np.zeros(window.shape, np.uint8))
    line_width = pair.line_width_px
    network = pair.network(date).load()
    strips, pieces = _lacking_lines(network.waterways, unmatched, line_width)
    bodies, shores = _lacking_bodies(network.bodies, unmatched, line_width)
    verdicts = verdicts_along([*pieces, *shores], other.sheet, to_other, tolerance_px, runner)
    # An outline without its blue may be a dry tank, or a plate that was left out.
    verdicts[len(pieces) :] = np.minimum(verdicts[len(pieces) :], Verdict.UNCLEAR)
    order = np.argsort(verdicts, kind="stable")  # where two meet, the later shows
    return Rasterized((rows, columns), np.concatenate([strips, bodies])[order], verdicts[order])


def _lacking_lines(
    waterways: pd.DataFrame, unmatched: Plane, line_width: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The strips and the stations of those pieces of narrow waterways that touch `unmatched` water."""
    narrow = waterways[waterways["width"] < _WIDEST_LINE * line_width]
    pieces, line = pieces_of(narrow["shape"].to_numpy(), line_width)
    piece_of_station = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    is_unmatched = values_under(unmatched, np.concatenate([np.empty((0, 2)), *pieces]))
    lacking = np.unique(piece_of_station[is_unmatched])
    lines = np.array([shapely.linestrings(pieces[at]) for at in lacking], object)
    strips = shapely.buffer(lines, narrow["width"].to_numpy()[line[lacking]] + line_width, quad_segs=2)
    return strips, [pieces[at] for at in lacking]


def _lacking_bodies(
    bodies: pd.DataFrame, unmatched: Plane, line_width: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The shapes and the shores' stations of the small lakes and rivers whose middle is `unmatched`."""
    wide = bodies["shape"][bodies["kind"] != "channel"].to_numpy()
    small = wide[shapely.length(wide) < _LONGEST_SHORE * line_width]
    lacking = small[values_under(unmatched, shapely.get_coordinates(shapely.point_on_surface(small)))]
    shores = [stations_on(body.exterior, line_width) for body in lacking]
    return shapely.buffer(lacking, 1, quad_segs=1), shores


def _tile_codes(
    pair: Pair, sides: tuple[_Unmatched, _Unmatched], tolerance_px: int, tile: Window
) -> np.ndarray:
    ground = pair.ground
    reliable = pair.before.reliable and pair.after.reliable
    rim_px = round(_RIM * pair.line_width_px)
    reach_px = _SHIFT_REACH * max(tolerance_px, _SMALLEST_SHIFT_UNIT_PX)
    window = tile.grown(reach_px + 3 * rim_px, ground.grid.shape)
    covered = ground.covered(window)
    inner = eroded(covered, rim_px)
    before = (ground.first[window.slices] == WATER) & covered
    codes = before.view(np.uint8) * np.uint8(PERSISTED)
    changed = []
    for side, printed, unknown in zip(
        sides, (PERSISTED, PERSISTED_AFTER), (UNKNOWN_BEFORE, UNKNOWN_AFTER), strict=True
    ):
        water = side.water[window.slices]
        if water.any():
            # Water that the map's edge cuts lengthways is easily missed.
            only_on_rim = ~dilated(water & inner, 2 * rim_px)
            verdicts = side.verdicts[window.slices][water]
            is_unknown = (verdicts == Verdict.UNCLEAR) | only_on_rim[water] | (not reliable)
            codes[water] = np.select([verdicts == Verdict.PRINTED, is_unknown], [printed, unknown], 0)
        changed.append(water & (codes == 0))
    lost, gained = changed
    if lost.any():
        codes[lost] = np.where(dilated(gained, reach_px)[lost], SHIFTED_FROM, VANISHED)
    if gained.any():
        codes[gained] = np.where(dilated(lost, reach_px)[gained], SHIFTED_TO, APPEARED)
    return codes[tile.within(window)]


def _only_in(water: np.ndarray, other: np.ndarray, tolerance_px: int) -> np.ndarray:
    """Return the water that lies beyond the tolerance of the other date's."""
    beyond = dilated(water, 1) & ~dilated(other, tolerance_px + 1)
    return opened(beyond, 1) & water  # a strip of a pixel or two is the rim of the tolerance, not change
