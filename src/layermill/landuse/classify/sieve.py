"""Patches of one class, and merging those that are too small to map."""

import numpy as np

from layermill.gis.ops.components import connected_components


def class_patches(ranks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each object's patch: the objects of its class that it is joined to. Id 0 stays patch 0."""
    return connected_components(len(ranks), pairs[ranks[pairs[:, 0]] == ranks[pairs[:, 1]]])


def without_slivers(
    ranks: np.ndarray, areas: np.ndarray, pairs: np.ndarray, lengths: np.ndarray, min_area: float
) -> np.ndarray:
    """The objects' classes, once each patch under `min_area` has joined the neighbour that it borders most.

    A patch waits for its smaller neighbours to go first. One that nodata cuts off stays.
    """
    ranks = ranks.copy()
    while True:
        patch = class_patches(ranks, pairs)
        area, kind = np.bincount(patch, areas), np.zeros(patch.max() + 1, ranks.dtype)
        kind[patch] = ranks
        own, other = patch[np.vstack([pairs, pairs[:, ::-1]])].T
        wanted = (own != other) & (area[own] < min_area)
        if not wanted.any():
            return ranks
        own, other, length = own[wanted], other[wanted], np.tile(lengths, 2)[wanted]
        place = np.empty(len(area), np.intp)
        place[np.argsort(area, kind="stable")] = np.arange(len(area))
        ready = ~np.isin(own, own[place[other] < place[own]])
        keys, inverse = np.unique(own[ready].astype(np.int64) << 32 | other[ready], return_inverse=True)
        longest_last = keys[np.argsort(np.bincount(inverse, length[ready]), kind="stable")]
        kind[longest_last >> 32] = kind[longest_last & 0xFFFFFFFF]
        ranks = kind[patch]
