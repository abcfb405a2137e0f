"""The best level of objects for each class, judged by the labels, and the levels fused into one map."""

from collections.abc import Sequence

import numpy as np

from layermill.landuse.samples import Samples
from layermill.landuse.zonal import sum_rows

# A level is too coarse for a class once it costs this much more of its pixels than the finest does.
_PURITY_LOSS = 0.02


def majorities(
    objects: np.ndarray, kinds: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The objects that hold samples, the commonest class in each, and each sample's place among them."""
    present, place = np.unique(objects, return_inverse=True)
    votes = np.eye(kinds.max() + 1)[kinds] * weights[:, None]
    return present, sum_rows(votes, place, len(present)).argmax(axis=1), place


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
