"""Validation folds that keep whole groups (polygons, blocks, sites) on one side."""

import numpy as np


def group_folds(classes: np.ndarray, groups: np.ndarray, count: int = 5, seed: int = 0) -> np.ndarray:
    """Assign samples to stratified folds of whole groups.

    Unlike scikit-learn's StratifiedGroupKFold, it takes classes that are all smaller than the number of
    folds, as sites of three photos are. benchmarks/scenes/libraries.py times the two.

    Parameters
    ----------
    classes, groups : ndarray
        Each sample's class and group.
    count : int
        The number of folds. There are no more folds than groups.
    seed : int
        Decides the order of groups that are otherwise alike.

    Returns
    -------
    ndarray
        Each sample's fold, from 0. Every class is spread over as many folds as its groups allow.
    """
    group_names, group_codes = np.unique(groups, return_inverse=True)
    class_names, class_codes = np.unique(classes, return_inverse=True)
    samples = np.zeros((len(group_names), len(class_names)))
    np.add.at(samples, (group_codes, class_codes), 1)
    group_shares = samples / samples.sum(axis=0)
    fold_shares = np.zeros((min(count, len(group_names)), len(class_names)))
    fold_of_group = np.empty(len(group_names), np.intp)
    shuffled = np.random.default_rng(seed).permutation(len(group_names))
    # Groups that hold much of a class go first, each to the fold that has least of their classes.
    for group in shuffled[np.argsort(-group_shares.max(axis=1)[shuffled], kind="stable")]:
        tie_break = 1e-9 * fold_shares.sum(axis=1)  # the emptiest fold
        fold = np.argmin(fold_shares @ group_shares[group] + tie_break)
        fold_of_group[group] = fold
        fold_shares[fold] += group_shares[group]
    return fold_of_group[group_codes]
