"""Which levels of objects to make, the best of them for each class, and the levels fused into one map."""

from collections.abc import Sequence

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import values_at
from layermill.gis.raster.reader import Raster
from layermill.landuse.classify.samples import Samples
from layermill.landuse.segmentation.esp import History
from layermill.landuse.segmentation.multiresolution import Criterion, Hierarchy, segment_levels

# A level is too coarse for a class once it costs this much more of its pixels than the finest does.
_PURITY_LOSS = 0.02
# ESP's peaks can all be coarser than a small class, so objects of this size are always on offer.
_FINEST_CANDIDATE_PX, _MOST_MEASURED = 16, 300_000
_VOTING_PX, _FINE_VOTING_PX, _COARSE_VOTING_PX, _MOST_VOTING = (12, 48, 192), (3, 12), (48, 192), 1_200_000
_LEAST_PURITY = 0.8


def candidate_levels(raster: Raster, criterion: Criterion, history: History, runner: Runner) -> Hierarchy:
    """The paper's levels: those at the peaks of the ESP curve."""
    finest = history.scale_for(max(_FINEST_CANDIDATE_PX, np.prod(raster.shape) / _MOST_MEASURED))
    coarser = [scale for scale in history.curve().candidates if scale > finest]
    return segment_levels(raster, criterion, [finest, *coarser], runner)


def voting_levels(
    raster: Raster, criterion: Criterion, history: History, samples: Samples, runner: Runner
) -> Hierarchy:
    """The levels of `auto`. They are finer if the labels change from pixel to pixel, and coarser on a
    large image, to bound its memory."""

    def segmented(sizes_px: Sequence[int]) -> Hierarchy:
        return segment_levels(raster, criterion, [history.scale_for(size) for size in sizes_px], runner)

    least_px = np.prod(raster.shape) / _MOST_VOTING
    usual = segmented(_VOTING_PX if least_px <= _VOTING_PX[0] else _COARSE_VOTING_PX)
    objects = values_at(usual.ids(), samples.rows, samples.columns)
    _, majority, place = majorities(objects, samples.kinds, samples.weights)
    mixed = np.average(majority[place] == samples.kinds, weights=samples.weights) < _LEAST_PURITY
    return segmented(_FINE_VOTING_PX) if mixed and least_px <= _FINE_VOTING_PX[0] else usual


def holders_at(hierarchy: Hierarchy, rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """At each level, the object that holds each of some pixels."""
    pieces = values_at(hierarchy.pieces, rows, columns)
    return [table[pieces] for table in hierarchy.tables]


def majorities(
    objects: np.ndarray, kinds: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The objects that hold samples, the commonest class in each, and each sample's place among them."""
    present, place = np.unique(objects, return_inverse=True)
    count = int(kinds.max()) + 1
    votes = np.bincount(place * count + kinds, weights, len(present) * count)
    return present, votes.reshape(-1, count).argmax(axis=1), place


def class_levels(
    samples: Samples, rows: np.ndarray, holders: Sequence[np.ndarray], sizes: Sequence[np.ndarray]
) -> np.ndarray:
    """For each class, the level whose objects best match its labelled patches, by intersection over union.

    `holders` gives each sample's object at each level, and `sizes` each object's number of pixels.
    """
    kinds, weights, count = samples.kinds[rows], samples.weights[rows], len(samples.classes)
    purity, match = [], []
    for objects, size in zip(holders, sizes, strict=True):
        _, majority, place = majorities(objects[rows], kinds, weights)
        pair = np.unique(samples.patches[rows].astype(np.int64) << 32 | objects[rows], return_inverse=True)[1]
        patch_px, object_px = samples.patch_sizes[rows], size[objects[rows]]
        shared = np.minimum(np.bincount(pair, weights)[pair], np.minimum(patch_px, object_px))
        purity.append(np.bincount(kinds, weights * (majority[place] == kinds), count))
        match.append(np.bincount(kinds, weights * shared / (patch_px + object_px - shared), count))
    pure = np.array(purity) >= purity[0] - _PURITY_LOSS * np.bincount(kinds, weights, count)
    return np.where(pure, match, -1).argmax(axis=0)


def fuse(chances: Sequence[np.ndarray], levels: np.ndarray) -> np.ndarray:
    """Probabilities for the finest objects, from those of their holders at each level, finest first.

    From the coarsest level down, an object is settled when its class belongs to that level or a coarser one.
    """
    fused = chances[0].copy()
    for level, coarser in enumerate(chances[1:], 1):
        settled = levels[coarser.argmax(axis=1)] >= level
        fused[settled] = coarser[settled]
    return fused
