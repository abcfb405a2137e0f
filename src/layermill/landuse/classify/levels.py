"""Which levels of objects to make, the best of them for each class, and the levels fused into one map."""

from collections.abc import Sequence

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import values_at
from layermill.gis.raster.image import Raster
from layermill.landuse.classify.samples import Samples
from layermill.landuse.segmentation.criterion import Criterion
from layermill.landuse.segmentation.esp import MergeHistory
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.segmentation.multiresolution import segment_levels

# A level is too coarse for a class once it costs this much more of its pixels than the finest does.
_PURITY_LOSS = 0.02
# ESP's peaks can all be coarser than a small class, so objects of this size are always on offer.
_FINEST_CANDIDATE_PX = 16
# Memory follows the number of objects, so the finest level has at most so many.
_MAX_MEASURED_OBJECTS = 300_000
_MAX_VOTING_OBJECTS = 1_200_000
# The mean object sizes of `auto`'s levels, chosen on validation folds (docs/figures.md). The fine ones
# serve when less than `_MIN_PURITY` of the labels agree with their object.
_VOTING_PX = (3, 12, 48, 192, 768, 3072)
_FINE_VOTING_PX = (3, 12)
# The finest level keeps things a pixel wide, but takes too long on more pixels than this.
_MAX_PIXELS_FOR_FINEST = 100_000
_COARSEST_MAPPED_PX = 48
_FEWEST_OBJECTS = 6
_MIN_PURITY = 0.8


def candidate_levels(
    raster: Raster, criterion: Criterion, history: MergeHistory, runner: Runner
) -> Hierarchy:
    """The paper's levels: those at the peaks of the ESP curve."""
    finest = history.scale_for(max(_FINEST_CANDIDATE_PX, np.prod(raster.shape) / _MAX_MEASURED_OBJECTS))
    coarser = [scale for scale in history.curve().candidates if scale > finest]
    return segment_levels(raster, criterion, [finest, *coarser], runner)


def voting_levels(
    raster: Raster, criterion: Criterion, history: MergeHistory, samples: Samples, runner: Runner
) -> Hierarchy:
    """The levels of `auto`. They are finer if the labels change from pixel to pixel, and coarser on a
    large image, to bound its memory."""

    def segmented(sizes_px: Sequence[int]) -> Hierarchy:
        return segment_levels(raster, criterion, [history.scale_for(size) for size in sizes_px], runner)

    pixels = np.prod(raster.shape)
    least_px = pixels / _MAX_VOTING_OBJECTS
    offered = _VOTING_PX if pixels <= _MAX_PIXELS_FOR_FINEST else _VOTING_PX[1:]
    most_px = max(pixels / _FEWEST_OBJECTS, _FINE_VOTING_PX[-1])
    sizes_px = [size for size in offered if min(least_px, _COARSEST_MAPPED_PX) <= size <= most_px]
    usual = segmented(sizes_px)
    tested_level = min(int(np.searchsorted(sizes_px, _FINE_VOTING_PX[-1])), usual.levels[-1])
    objects = values_at(usual.ids(tested_level), samples.rows, samples.columns)
    _, majority, object_index = majorities(objects, samples.class_indices, samples.weights)
    mixed = np.average(majority[object_index] == samples.class_indices, weights=samples.weights) < _MIN_PURITY
    return segmented(_FINE_VOTING_PX) if mixed and least_px <= _FINE_VOTING_PX[0] else usual


def majorities(
    objects: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the objects that hold samples, the commonest class in each, and which holds each sample."""
    present, object_index = np.unique(objects, return_inverse=True)
    count = int(classes.max(initial=0)) + 1
    votes = np.bincount(object_index * count + classes, weights, len(present) * count)
    return present, votes.reshape(-1, count).argmax(axis=1), object_index


def class_levels(
    samples: Samples, rows: np.ndarray, object_ids: Sequence[np.ndarray], sizes: Sequence[np.ndarray]
) -> np.ndarray:
    """For each class, the level whose objects best match its labelled patches, by intersection over union.

    `object_ids` gives each sample's object at each level, and `sizes` each object's number of pixels.
    """
    classes = samples.class_indices[rows]
    weights = samples.weights[rows]
    count = len(samples.classes)
    purity = []
    match = []
    for objects, size in zip(object_ids, sizes, strict=True):
        _, majority, object_index = majorities(objects[rows], classes, weights)
        pair = np.unique(samples.patches[rows].astype(np.int64) << 32 | objects[rows], return_inverse=True)[1]
        patch_px = samples.patch_sizes[rows]
        object_px = size[objects[rows]]
        shared = np.minimum(np.bincount(pair, weights)[pair], np.minimum(patch_px, object_px))
        purity.append(np.bincount(classes, weights * (majority[object_index] == classes), count))
        match.append(np.bincount(classes, weights * shared / (patch_px + object_px - shared), count))
    pure = np.array(purity) >= purity[0] - _PURITY_LOSS * np.bincount(classes, weights, count)
    return np.where(pure, match, -1).argmax(axis=0)


def fuse(probabilities: Sequence[np.ndarray], levels: np.ndarray) -> np.ndarray:
    """Probabilities for the finest objects, from those of their parents at each level, finest first.

    From the coarsest level down, an object is settled when its class belongs to that level or a coarser one.
    """
    fused = probabilities[0].copy()
    for level, coarser in enumerate(probabilities[1:], 1):
        settled = levels[coarser.argmax(axis=1)] >= level
        fused[settled] = coarser[settled]
    return fused
