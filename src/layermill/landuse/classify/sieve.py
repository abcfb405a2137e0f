"""Patches of one class, and merging those that are too small to map."""

import numpy as np

from layermill.gis.ops.components import connected_components
from layermill.landuse.features.zonal import Borders, key_pairs, pair_keys


def class_patches(ranks: np.ndarray, borders: Borders) -> tuple[np.ndarray, np.ndarray]:
    """Join touching objects of one class. Return each object's patch and each patch's class; 0 stays 0."""
    first, second = borders.pairs.T
    patch_of_object = connected_components(len(ranks), borders.pairs[ranks[first] == ranks[second]])
    patch_ranks = np.zeros(patch_of_object.max() + 1, ranks.dtype)
    patch_ranks[patch_of_object] = ranks
    return patch_of_object, patch_ranks


def sieve(ranks: np.ndarray, areas: np.ndarray, borders: Borders, min_area: float) -> np.ndarray:
    """Merge each small patch into the neighbour that it borders most. One that nodata cuts off stays.

    Parameters
    ----------
    ranks, areas : ndarray
        Each object's class and area.
    borders : Borders
        Which objects touch.
    min_area : float
        The area of the smallest patch to keep.

    Returns
    -------
    ndarray
        Each object's new class.
    """
    both_ways = np.vstack([borders.pairs, borders.pairs[:, ::-1]])
    lengths = np.tile(borders.lengths, 2)
    while True:
        patch_of_object, patch_ranks = class_patches(ranks, borders)
        patch_areas = np.bincount(patch_of_object, areas)
        patch, neighbour = patch_of_object[both_ways].T
        too_small = np.flatnonzero((patch != neighbour) & (patch_areas[patch] < min_area))
        if not len(too_small):
            return ranks
        ready = too_small[_smaller_than_neighbours(patch[too_small], neighbour[too_small], patch_areas)]
        keys, pair_index = np.unique(pair_keys(patch[ready], neighbour[ready]), return_inverse=True)
        shared_lengths = np.bincount(pair_index, lengths[ready])
        # The last of a patch's assignments wins, and that is its longest border.
        absorbed, absorbing = key_pairs(keys[np.argsort(shared_lengths, kind="stable")])
        patch_ranks[absorbed] = patch_ranks[absorbing]
        ranks = patch_ranks[patch_of_object]


def _smaller_than_neighbours(patch: np.ndarray, neighbour: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Mark the borders of the patches that have no smaller neighbour, for which they would have to wait."""
    size_order = np.empty(len(areas), np.intp)
    size_order[np.argsort(areas, kind="stable")] = np.arange(len(areas))
    waiting = patch[size_order[neighbour] < size_order[patch]]
    return ~np.isin(patch, waiting)
