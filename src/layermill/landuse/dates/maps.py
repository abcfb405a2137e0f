"""Two maps that lie apart, which would otherwise show change along every edge."""

from dataclasses import replace

import numpy as np
from affine import Affine
from scipy import ndimage
from scipy.special import rel_entr

from layermill.gis.notes import note
from layermill.gis.ops.common_ground import CommonGround
from layermill.gis.ops.registration import OVERVIEW, NotAligned, Registration, register
from layermill.gis.ops.warp import warp
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import load, overview
from layermill.gis.tiles import overview_shape
from layermill.landuse.dates.pair import LEAST_SHARPNESS, moves_px

# The second map is moved only if that leaves less than this share of the disagreement.
_CLEARLY_BETTER = 0.8
_NO_WORSE = 1.01  # maps that are far apart disagree about as much at every step
_FEWEST_PATCHES = 6  # among fewer, a misplaced map cannot be told from a changed one
_FAR_STEP = 1 / 8  # of the side of the common ground
_LEAST_INFORMATION = 0.04  # as a share of what identical maps have


def aligned_maps(ground: CommonGround, names: tuple[str, str], runner: Runner) -> CommonGround:
    """Lay the second map on the first, if their edges show that it is misplaced. The summary tells of it.

    Parameters
    ----------
    ground : CommonGround
        The maps, where their coordinates put them.
    names : tuple of str
        What to call them in an error.
    runner : Runner
        Gives the threads and reports progress.

    Returns
    -------
    CommonGround

    Raises
    ------
    NotAligned
        If no shift is found, and the maps match no better where they lie than elsewhere.
    """
    shape = ground.grid.shape
    small = overview_shape(shape, OVERVIEW)
    first, second = (overview(plane, small).astype(np.int32) for plane in (ground.first, ground.second))
    if not _may_be_misplaced(first, second):
        return ground
    if found := _better_place(first, second, runner):
        shift = found.enlarged((small, shape), (small, shape)).transform
        note("second_date", **moves_px(shift, shape))
        return replace(ground, second=warp(ground.second, shift, shape))
    if _are_unrelated(first, second):
        raise NotAligned(
            f"{names[0]} and {names[1]} cannot be aligned: their patches match no better than by chance. "
            "Check that they show one place, and georeference the second to the first. "
            "If the ground has really changed throughout, give `align=False`."
        )
    return ground


def _better_place(first: np.ndarray, second: np.ndarray, runner: Runner) -> Registration | None:
    try:
        found = register(first, second, Affine.identity(), runner)
    except NotAligned:
        return None
    moved = load(warp(second, found.transform, first.shape))
    shared = (first > 0) & (second > 0) & (moved > 0)
    is_better = np.sum((first != moved)[shared]) < _CLEARLY_BETTER * np.sum((first != second)[shared])
    return found if is_better and found.sharpness >= LEAST_SHARPNESS else None


def _are_unrelated(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether maps of many patches say no more about each other in place than when moved well apart."""
    shared = (first > 0) & (second > 0)
    first, second = first * shared, second * shared
    if min(_patch_count(first), _patch_count(second)) < _FEWEST_PATCHES:
        return False
    step_px = max(round(_FAR_STEP * np.sqrt(shared.sum())), 1)
    steps = [(down, across) for down in (-step_px, 0, step_px) for across in (-step_px, 0, step_px)]
    apart = [_information(first, np.roll(second, step, axis=(0, 1))) for step in steps if any(step)]
    most = min(_information(first, first), _information(second, second))
    return bool(_information(first, second) < np.median(apart) + _LEAST_INFORMATION * most)


def _patch_count(classes: np.ndarray) -> int:
    """Count the patches that are more than specks."""
    is_inner = (ndimage.minimum_filter(classes, 3) == ndimage.maximum_filter(classes, 3)) & (classes > 0)
    return int(ndimage.label(is_inner)[1])


def _information(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mutual information of two maps, which holds even if their classes are named differently."""
    count = max(first.max(), second.max()) + 1
    joint = np.bincount((first * count + second).ravel(), minlength=count**2).reshape(count, count)[1:, 1:]
    joint = joint / max(joint.sum(), 1)
    return float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())


def _may_be_misplaced(first: np.ndarray, second: np.ndarray) -> bool:
    """Maps that are in place agree less after a step in any direction, which is quick to try."""

    def disagreement(down: int, across: int) -> float:
        moved = np.roll(second, (down, across), axis=(0, 1))
        shared = (first > 0) & (moved > 0)
        return np.count_nonzero((first != moved) & shared) / max(int(np.count_nonzero(shared)), 1)

    in_place = disagreement(0, 0)
    stepped = min(disagreement(*step) for step in ((0, 1), (0, -1), (1, 0), (-1, 0)))
    return stepped < _NO_WORSE * in_place
