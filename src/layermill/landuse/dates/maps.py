"""Two maps that lie a little apart, which would otherwise show change along every edge."""

from dataclasses import replace

import numpy as np
from affine import Affine

from layermill.gis.notes import note
from layermill.gis.ops.common_ground import CommonGround
from layermill.gis.ops.registration import OVERVIEW, NotAligned, register
from layermill.gis.ops.warp import warp
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import load, overview
from layermill.gis.tiles import overview_shape
from layermill.landuse.dates.pair import LEAST_SHARPNESS, moves_px

# The second map is moved only if that leaves less than this share of the disagreement.
_CLEARLY_BETTER = 0.8
_NO_WORSE = 1.01  # maps that are far apart disagree about as much at every step


def aligned_maps(ground: CommonGround, runner: Runner) -> CommonGround:
    """Lay the second map on the first, if their edges show that it is misplaced. The summary tells of it."""
    shape = ground.grid.shape
    small = overview_shape(shape, OVERVIEW)
    first, second = (overview(plane, small).astype(np.int32) for plane in (ground.first, ground.second))
    if not _may_be_misplaced(first, second):
        return ground
    try:
        found = register(first, second, Affine.identity(), runner)
    except NotAligned:
        return ground
    moved = load(warp(second, found.transform, small))
    shared = (first > 0) & (second > 0) & (moved > 0)
    is_better = np.sum((first != moved)[shared]) < _CLEARLY_BETTER * np.sum((first != second)[shared])
    if found.sharpness < LEAST_SHARPNESS or not is_better:
        return ground
    shift = found.enlarged((small, shape), (small, shape)).transform
    note("second_date", **moves_px(shift, shape))
    return replace(ground, second=warp(ground.second, shift, shape))


def _may_be_misplaced(first: np.ndarray, second: np.ndarray) -> bool:
    """Maps that are in place agree less after a step in any direction, which is quick to try."""

    def disagreement(down: int, across: int) -> float:
        moved = np.roll(second, (down, across), axis=(0, 1))
        shared = (first > 0) & (moved > 0)
        return np.count_nonzero((first != moved) & shared) / max(np.count_nonzero(shared), 1)

    in_place = disagreement(0, 0)
    stepped = min(disagreement(*step) for step in ((0, 1), (0, -1), (1, 0), (-1, 0)))
    return stepped < _NO_WORSE * in_place
