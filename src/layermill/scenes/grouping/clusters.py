"""Sort a pile of photos into look-alikes, sites and visits."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from layermill.gis.parallel.blas import one_blas_thread
from layermill.scenes.descriptors.duplicates import duplicate_pairs
from layermill.scenes.descriptors.neighbours import normalise
from layermill.scenes.photos.visits import connected_components, sites_and_visits

_MAX_GROUPS = 30
_MIN_AXES = 4
_TYPICAL_PHOTOS = 3


def sort_pile(
    photos: pd.DataFrame, appearance: np.ndarray, duplicate_distance: float, groups: int | None, seed: int
) -> pd.DataFrame:
    """Group readable photos.

    Parameters
    ----------
    photos : DataFrame
        Each photo's ``file``, ``time``, ``lon``, ``lat``, ``fingerprint`` and ``unusable``.
    appearance : ndarray of shape (photos, values)
        A unit vector for each photo.
    duplicate_distance : float
        Photos of one visit that are nearer than this are duplicates.
    groups : int or None
        How many groups of look-alikes to make. By default it grows with the root of the number of photos.
    seed : int
        The seed of the clustering.

    Returns
    -------
    DataFrame
        Each photo's ``group``, ``site``, ``visit``, ``typical_of`` and ``duplicate_of``.
    """
    usable = np.flatnonzero(photos["unusable"].isna())
    original = np.arange(len(photos))
    looks = np.full(len(photos), -1)
    if len(usable):
        pairs = duplicate_pairs(photos.iloc[usable], appearance[usable], duplicate_distance)
        copies = connected_components(len(usable), pairs)
        original[usable] = usable[np.unique(copies, return_index=True)[1][copies]]
    is_duplicate = original != np.arange(len(photos))
    kept = usable[~is_duplicate[usable]]
    looks[kept] = _look_alikes(appearance[kept], groups, seed)
    sites, visits = sites_and_visits(photos)

    table = pd.DataFrame(index=photos.index)
    typical_of: list[list[str]] = [[] for _ in range(len(photos))]
    for kind, codes in {"group": looks[original], "site": sites, "visit": visits}.items():
        digits = len(str(codes.max(initial=0) + 1))
        table[kind] = pd.array(
            [f"{kind}_{code + 1:0{digits}}" if code >= 0 else None for code in codes], "string"
        )
        for row in _typical(appearance, codes, kept, _TYPICAL_PHOTOS if kind == "group" else 1):
            typical_of[row].append(kind)
    table["typical_of"] = pd.array([", ".join(kinds) or None for kinds in typical_of], "string")
    table["duplicate_of"] = photos["file"].iloc[original].set_axis(photos.index).where(is_duplicate)
    return table


def _look_alikes(appearance: np.ndarray, groups: int | None, seed: int) -> np.ndarray:
    """Cluster by k-means, the largest group first. Too many groups are easier to mend than too few."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    count = min(groups or min(round((len(appearance) / 2.5) ** 0.5), _MAX_GROUPS), len(appearance))
    if count < 2:
        return np.zeros(len(appearance), int)
    points = normalise(appearance - appearance.mean(axis=0))
    # Few axes can separate so few groups, and the rest only add noise.
    axes = min(max(count - 2, _MIN_AXES), *points.shape)
    # These libraries' threads spin while they wait, which on busy cores takes far longer.
    with one_blas_thread(), threadpool_limits(1, "openmp"):
        points = normalise(PCA(axes, random_state=seed).fit_transform(points))
        codes = KMeans(count, n_init=10, random_state=seed).fit_predict(points)
    largest_first = np.argsort(-np.bincount(codes), kind="stable")
    return np.argsort(largest_first)[codes]


def _typical(appearance: np.ndarray, codes: np.ndarray, rows: np.ndarray, count: int) -> list[int]:
    """Return for each code the `count` photos among `rows` that are most like the rest."""
    typical = []
    for code, members in pd.Series(rows).groupby(codes[rows]):
        if code >= 0:
            vectors = appearance[members]
            typical += members.iloc[np.argsort(-vectors @ vectors.mean(axis=0))[:count]].tolist()
    return typical
