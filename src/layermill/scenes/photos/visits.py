"""Which photos must stay on one side of a validation split."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from layermill.scenes.photos.places import on_sphere_m

#: A longer pause between photos of a class starts a new visit.
VISIT_GAP = np.timedelta64(6, "h")
_SAME_SITE_M = 200


@dataclass(frozen=True)
class Grouping:
    """Each photo's group, what the groups are, and why a score on them is optimistic, if it is.

    Group −1 holds photos that may belong with any other, and so must be on neither side.
    """

    groups: np.ndarray
    held_out: str
    caveat: str | None


def group_photos(photos: pd.DataFrame, classes: np.ndarray, kind: str, twins: np.ndarray) -> Grouping:
    """Group by `group` where given, else by site and visit, and always keep `twins` together."""
    named, located, timed = (photos[column].notna().to_numpy() for column in ("group", "lon", "time"))
    by_site = ~named & located & (kind != "sites")
    by_visit = ~named & ~by_site & timed
    points_m = on_sphere_m(photos)
    # A photo that lacks the group or the GPS fix of its companions still stays with them.
    visits = _same_visit(np.flatnonzero(timed), classes, photos["time"].to_numpy())
    links = [
        _chain(np.flatnonzero(named), pd.factorize(photos["group"])[0]),
        _same_site(np.flatnonzero(by_site), points_m),
        _nearest_on_site(np.flatnonzero(by_site), np.flatnonzero(named & located), points_m),
        visits[~named[visits].all(axis=1) & ~by_site[visits].all(axis=1)],
        twins,
    ]
    groups = _components(len(photos), np.vstack(links))
    counts = {"groups": named.sum(), "sites": by_site.sum(), "visits": by_visit.sum()}
    held_out = max(counts, key=lambda name: counts[name])
    if sum(counts.values()) < 0.9 * len(photos):
        lacking = "time" if kind == "sites" else "time or position"
        return Grouping(groups, "photos", f"Photos with no {lacking} or `group` may come from a single visit")
    groups[~np.isin(groups, groups[named | by_site | by_visit])] = -1
    lone = pd.Series(groups).where(groups >= 0).groupby(classes).nunique().to_numpy() <= 1
    if lone.mean() < 0.5:
        return Grouping(groups, held_out, None)
    # Too few classes would be left to score, so those that cannot be held out whole are split.
    kept = [pairs[~lone[classes[pairs]].any(axis=1)] for pairs in links[:-1]]
    caveat = f"{lone.sum()} of {len(lone)} classes come from a single {held_out.removesuffix('s')}"
    return Grouping(_components(len(photos), np.vstack([*kept, twins])), "photos", caveat)


def _components(count: int, pairs: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _chain(members: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Links that join, in their order, the members with equal keys."""
    order = members[np.argsort(keys[members], kind="stable")]
    return np.column_stack([order[:-1], order[1:]])[keys[order[:-1]] == keys[order[1:]]]


def _same_visit(members: np.ndarray, classes: np.ndarray, times: np.ndarray) -> np.ndarray:
    pairs = _chain(members[np.argsort(times[members], kind="stable")], classes)
    return pairs[times[pairs[:, 1]] - times[pairs[:, 0]] <= VISIT_GAP]


def _nearest_on_site(members: np.ndarray, others: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    distances, nearest = KDTree(points_m[others]).query(points_m[members])
    near = distances <= _SAME_SITE_M
    return np.column_stack([members[near], others[nearest[near]]])


def _same_site(members: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    # One photo stands for each 20 m cell, so that a fixed camera's thousands do not make millions of pairs.
    _, first, cell = np.unique(points_m[members] // 20, axis=0, return_index=True, return_inverse=True)
    near = KDTree(points_m[members[first]]).query_pairs(_SAME_SITE_M, output_type="ndarray")
    return np.vstack([np.column_stack([members, members[first[cell]]]), members[first[near]]])
