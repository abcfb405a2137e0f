"""Which pixels of water persisted, shifted, vanished or appeared between two aligned dates."""

from functools import partial

import numpy as np

from layermill.errors import OptionError
from layermill.gis.ops.common_ground import CommonGround
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.dates.alignment import Pair
from layermill.water.mask.reading import WATER
from layermill.water.sheet.morphology import dilated, opened
from layermill.water.sheet.planes import by_tiles

PERSISTED, SHIFTED_FROM, SHIFTED_TO, VANISHED, APPEARED = range(1, 6)

# Water that has gone counts as shifted if new water lies within this many tolerances.
_SHIFT_REACH = 5
_SMALLEST_SHIFT_UNIT_PX = 3
_MAX_TOLERANCE_PX = 100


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


def change_codes(ground: CommonGround, tolerance_px: int, runner: Runner) -> Plane:
    """Classify the water of two dates.

    Parameters
    ----------
    ground : CommonGround
        The earlier and the later date.
    tolerance_px : int
        How far water may move and still have persisted.
    runner : Runner
        Gives the threads and reports progress.

    Returns
    -------
    Plane
        `PERSISTED`, `SHIFTED_FROM`, `SHIFTED_TO`, `VANISHED` or `APPEARED`, and otherwise 0.
    """
    return by_tiles(partial(_tile_codes, ground, tolerance_px), ground.grid.shape, runner, "Comparing")


def _tile_codes(ground: CommonGround, tolerance_px: int, tile: Window) -> np.ndarray:
    reach_px = _SHIFT_REACH * max(tolerance_px, _SMALLEST_SHIFT_UNIT_PX)
    window = tile.grown(reach_px + tolerance_px + 3, ground.grid.shape)  # `_only_in` looks 3 further
    before = ground.first[window.slices] == WATER
    after = ground.second[window.slices] == WATER
    if not (before.any() or after.any()):
        return np.zeros(tile.shape, np.uint8)
    covered = ground.covered(window)
    lost = _only_in(before, after, tolerance_px) & covered
    gained = _only_in(after, before, tolerance_px) & covered
    codes = (before & covered).view(np.uint8) * np.uint8(PERSISTED)
    if lost.any():
        codes[lost] = np.where(dilated(gained, reach_px)[lost], SHIFTED_FROM, VANISHED)
    if gained.any():
        codes[gained] = np.where(dilated(lost, reach_px)[gained], SHIFTED_TO, APPEARED)
    return codes[tile.within(window)]


def _only_in(water: np.ndarray, other: np.ndarray, tolerance_px: int) -> np.ndarray:
    """Return the water that lies beyond the tolerance of the other date's."""
    beyond = dilated(water, 1) & ~dilated(other, tolerance_px + 1)
    return opened(beyond, 1) & water  # a strip of a pixel or two is the rim of the tolerance, not change
