"""Validation folds that keep whole groups (polygons, blocks, sites) on one side."""

import numpy as np


def group_folds(classes: np.ndarray, groups: np.ndarray, count: int = 5, seed: int = 0) -> np.ndarray:
    """Each sample's fold, from 0. Every class is spread over as many folds as its groups allow."""
    _, group = np.unique(groups, return_inverse=True)
    _, kind = np.unique(classes, return_inverse=True)
    holds = np.zeros((group.max() + 1, kind.max() + 1))
    np.add.at(holds, (group, kind), 1)
    shares = holds / holds.sum(axis=0)
    filled = np.zeros((min(count, len(holds)), holds.shape[1]))
    fold = np.empty(len(holds), np.intp)
    shuffled = np.random.default_rng(seed).permutation(len(holds))
    # Groups that hold much of a class go first, each to the fold that has least of their classes.
    for index in shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]:
        fold[index] = np.argmin(filled @ shares[index] + 1e-9 * filled.sum(axis=1))
        filled[fold[index]] += shares[index]
    return fold[group]
