"""Group photos by site or visit, so that cross-validation can keep each group on one side."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from layermill.scenes.photos.places import geocentric_m

#: A longer pause between photos of a class starts a new visit.
VISIT_GAP = np.timedelta64(6, "h")
#: The group of photos that may belong with any other, and so must be on neither side.
NO_GROUP = -1

_SAME_SITE_M = 200
_SAME_STOP = pd.Timedelta(minutes=10)
#: One photo stands for each cell of this size, so that a fixed camera does not make millions of pairs.
_CELL_M = 20
#: Unless this share of the photos has a group, a time or a position, single photos are held out.
_MIN_GROUPED_SHARE = 0.9


@dataclass(frozen=True)
class Grouping:
    """Which photos are held out together.

    Attributes
    ----------
    groups : ndarray
        Each photo's group from 0, or `NO_GROUP`.
    held_out : {'groups', 'sites', 'visits', 'photos'}
        What most groups are.
    caveat : str or None
        Why a score on these groups is optimistic, if it is.
    """

    groups: np.ndarray
    held_out: str
    caveat: str | None


def group_photos(photos: pd.DataFrame, classes: np.ndarray, kind: str, duplicates: np.ndarray) -> Grouping:
    """Group photos by the user's groups where there are any, and else by site or by visit.

    Parameters
    ----------
    photos : DataFrame
        Each photo's ``group``, ``time``, ``lon`` and ``lat``, any of which may be missing.
    classes : ndarray
        Each photo's class, from 0.
    kind : {'sites', 'habitats', 'unknown'}
        What the classes are. Sites cannot be held out whole, so their visits are.
    duplicates : ndarray of shape (pairs, 2)
        Photos that always stay together.

    Returns
    -------
    Grouping
        The groups. They are single photos if too little is known, or if most classes have one group.
    """
    named = photos["group"].notna().to_numpy()
    by_site = ~named & photos["lon"].notna().to_numpy() & (kind != "sites")
    by_visit = ~named & ~by_site & photos["time"].notna().to_numpy()
    links = _links(photos, classes, named, by_site)
    groups = connected_components(len(photos), np.vstack([links, duplicates]))

    counts = {"groups": named.sum(), "sites": by_site.sum(), "visits": by_visit.sum()}
    if sum(counts.values()) < _MIN_GROUPED_SHARE * len(photos):
        lacking = "no time" if kind == "sites" else "no time, no position"
        return Grouping(
            groups, "photos", f"Photos with {lacking} and no `group` may come from a single visit"
        )
    held_out = max(counts, key=lambda name: counts[name])

    groups[~np.isin(groups, groups[named | by_site | by_visit])] = NO_GROUP
    groups_per_class = pd.Series(groups).where(groups != NO_GROUP).groupby(classes).nunique().to_numpy()
    has_one_group = groups_per_class <= 1
    if has_one_group.mean() < 0.5:
        return Grouping(groups, held_out, None)

    # Too few classes would be left to score, so those that cannot be held out whole are split.
    links = links[~has_one_group[classes[links]].any(axis=1)]
    groups = connected_components(len(photos), np.vstack([links, duplicates]))
    unit = held_out.removesuffix("s")
    caveat = f"{has_one_group.sum()} of {len(has_one_group)} classes come from a single {unit}"
    return Grouping(groups, "photos", caveat)


def sites_and_visits(photos: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Number the sites and visits of unlabelled photos, with `NO_GROUP` where that cannot be told.

    A visit is a stay at one site. A photo without a GPS fix takes the site of one taken within minutes.
    """
    located = photos["lon"].notna().to_numpy()
    sites = np.full(len(photos), NO_GROUP)
    if located.any():
        links = _same_site(np.flatnonzero(located), geocentric_m(photos))
        sites[located], _ = pd.factorize(connected_components(len(photos), links)[located])
    dated = photos["time"].notna().to_numpy()
    by_time = pd.DataFrame({"time": photos["time"].to_numpy(), "site": sites})[dated].sort_values("time")
    nearest = pd.merge_asof(
        by_time[["time"]],
        by_time[by_time["site"] != NO_GROUP],
        on="time",
        direction="nearest",
        tolerance=_SAME_STOP,
    )
    sites[by_time.index] = np.where(located[by_time.index], by_time["site"], nearest["site"].fillna(NO_GROUP))
    visits = np.full(len(photos), NO_GROUP)
    stays = connected_components(len(photos), _same_visit(photos["time"], sites))
    visits[by_time.index], _ = pd.factorize(stays[by_time.index])
    return sites, visits


def _links(photos: pd.DataFrame, classes: np.ndarray, named: np.ndarray, by_site: np.ndarray) -> np.ndarray:
    """Return pairs of photos that belong together. The masks say which go by name and which by position."""
    points_m = geocentric_m(photos)
    located = photos["lon"].notna().to_numpy()
    names, _ = pd.factorize(photos["group"])
    # Time links a photo that lacks the group or the GPS fix of its companions, and never overrules those.
    visits = _same_visit(photos["time"], classes)
    already_decided = named[visits].all(axis=1) | by_site[visits].all(axis=1)
    return np.vstack(
        [
            _chain(np.flatnonzero(named), names),
            _same_site(np.flatnonzero(by_site), points_m),
            _nearest_on_site(np.flatnonzero(by_site), np.flatnonzero(named & located), points_m),
            visits[~already_decided],
        ]
    )


def connected_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the groups that (n, 2) `pairs` form among `count` items."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, components = connected_components(graph, directed=False)
    return components


def _chain(members: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Link each of `members` to the next one that has the same key."""
    ordered = members[np.argsort(keys[members], kind="stable")]
    pairs = np.column_stack([ordered[:-1], ordered[1:]])
    return pairs[keys[pairs[:, 0]] == keys[pairs[:, 1]]]


def _same_visit(time: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Link each dated photo to the next of its class, unless a long pause lies between them."""
    times = time.to_numpy()
    dated = np.flatnonzero(time.notna())
    pairs = _chain(dated[np.argsort(times[dated], kind="stable")], classes)
    return pairs[times[pairs[:, 1]] - times[pairs[:, 0]] <= VISIT_GAP]


def _nearest_on_site(members: np.ndarray, others: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Link each of `members` to the nearest of `others`, if that was taken at the same site."""
    from scipy.spatial import KDTree

    distances_m, nearest = KDTree(points_m[others]).query(points_m[members])
    near = distances_m <= _SAME_SITE_M
    return np.column_stack([members[near], others[nearest[near]]])


def _same_site(members: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Link the `members` that were taken near each other."""
    from scipy.spatial import KDTree

    _, first, cell = np.unique(points_m[members] // _CELL_M, axis=0, return_index=True, return_inverse=True)
    representatives = members[first]
    within_cells = np.column_stack([members, representatives[cell]])
    near = KDTree(points_m[representatives]).query_pairs(_SAME_SITE_M, output_type="ndarray")
    return np.vstack([within_cells, representatives[near]])
