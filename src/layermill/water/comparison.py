"""`water change`: what persisted, vanished, appeared or shifted between two dates."""

from functools import partial
from typing import Any

import numpy as np

from layermill.errors import InputError, OptionError
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window, tiles
from layermill.water.changes import APPEARED, PERSISTED, SHIFTED_FROM, SHIFTED_TO, VANISHED, WaterChange
from layermill.water.dates import Pair, paired, read_dates
from layermill.water.masks import WATER
from layermill.water.morphology import dilated, opened
from layermill.water.planes import by_tiles

# Water that has gone counts as shifted if new water lies within this many tolerances.
_SHIFT_REACH = 5
_MAX_TOLERANCE_PX = 100


def change(
    before: Any, after: Any, *, tolerance: float | None = None, align: bool = True, **options: Any
) -> WaterChange:
    """Compare two dates, each a scan, a mask, a vector layer or a result. Scans take `run`'s options.

    `after` is registered to `before`, unless `align` is false. Shifts up to `tolerance` are ignored: by
    default twice the registration's residual plus a line's width. It is in metres; without a CRS, pixels.
    """
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise OptionError(f"`tolerance` must be a distance of 0 or more, not {tolerance}.")
    runner = Runner(options.get("jobs"), None, options.get("progress"))
    pair = paired(*read_dates((before, after), options, runner), runner, align=align)
    if not any(pair.known(tile).any() for tile in tiles(pair.grid.shape)):
        raise InputError("The two dates cover no common ground. Check their CRS.")
    reach = _tolerance_px(pair, tolerance)
    codes = by_tiles(partial(_changes, pair, reach), pair.grid.shape, runner, "Comparing")
    kept = {name: value for name, value in options.items() if name not in ("jobs", "executor", "progress")}
    made = Provenance.of("water change", before, after, tolerance=tolerance, align=align, **kept)
    return WaterChange(pair, codes, reach, made, runner)


def _tolerance_px(pair: Pair, tolerance: float | None) -> int:
    if tolerance is None:
        residual = pair.registration.residual_px if pair.registration else 0
        return int(np.ceil(2 * residual + pair.line_width))
    if (pixels := round(tolerance / pair.grid.resolution_m)) > _MAX_TOLERANCE_PX:
        raise OptionError(
            f"`tolerance` {tolerance} is {pixels} pixels. Give at most {_MAX_TOLERANCE_PX} pixels' worth."
        )
    return pixels


def _changes(pair: Pair, tolerance: int, tile: Window) -> np.ndarray:
    far = _SHIFT_REACH * max(tolerance, 3)
    window = tile.grown(far + tolerance + 3, pair.grid.shape)
    old, new = pair.before[window.slices] == WATER, pair.after[window.slices] == WATER
    if not (old.any() or new.any()):
        return np.zeros(tile.shape, np.uint8)
    known = pair.known(window)
    gone, come = _only_in(old, new, tolerance) & known, _only_in(new, old, tolerance) & known
    codes = (old & known).view(np.uint8) * np.uint8(PERSISTED)
    for here, other, shifted, alone in (
        (gone, come, SHIFTED_FROM, VANISHED),
        (come, gone, SHIFTED_TO, APPEARED),
    ):
        if here.any():
            codes[here] = np.where(dilated(other, far)[here], shifted, alone)
    return codes[tile.within(window)]


def _only_in(water: np.ndarray, other: np.ndarray, tolerance: int) -> np.ndarray:
    """Slivers of a pixel or two are the rim of the tolerance, not change."""
    return opened(dilated(water, 1) & ~dilated(other, tolerance + 1), 1) & water
