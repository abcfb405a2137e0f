"""Bring any choice of soundings into line with the vetoes."""

import itertools

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.render import labels
from layermill.chart.soundings.candidates import Constraints, Soundings
from layermill.chart.soundings.selection import ANY_REWARD, LABEL_GAP_MM, SOUNDING_DISTANCE_MM, Selection
from layermill.chart.source.geometry import as_complex, first_of_each

_REPAIRS = 8  # rounds in which failing soundings are simply shown
_DROPS = 4  # rounds in which the deeper neighbours of any failing sounding are dropped
_HEAP = 3  # overprinting labels
_CLEARINGS_MM = (6.0, 12.0)  # how far around a heap the soundings are chosen afresh
_OVERLAP_ALLOWED = -2  # a spacing below the -1 that marks an overlap


def repair(
    constraints: Constraints, required: np.ndarray, optional: np.ndarray, *, thorough: bool = True
) -> Selection:
    """Return a selection that has all `required` soundings, and that passes every test.

    Failing soundings are shown where they are legible, in place of deeper neighbours if need be. Then
    optional soundings are dropped, and only last does legibility give way. Unless `thorough`, only the
    probes are tested.
    """
    optional = optional[constraints.legible(optional)]
    soundings = constraints.soundings
    if thorough and soundings.probes < len(soundings.depth):  # most failures show on the probes, cheaply
        rough, required = _repaired(constraints, required, optional, thorough=False)
        optional = rough.chosen
    return _repaired(constraints, required, optional, thorough=thorough)[0]


def without_heaps(selection: Selection, required: np.ndarray) -> Selection:
    """Return a selection with fewer overprinting labels, or else this one.

    On an even slope, each sounding that a test forces in can call for the next. With the deeper
    soundings around them gone, few are needed.
    """
    constraints = selection.constraints
    soundings = constraints.soundings
    for clearing_mm in _CLEARINGS_MM:
        if len(heaped := _overprinting(soundings, np.setdiff1d(selection.chosen, required))) < _HEAP:
            break
        apart_mm, _ = cKDTree(soundings.xy[heaped]).query(soundings.xy[selection.chosen])
        kept = selection.chosen[apart_mm > clearing_mm]
        cleared = repair(constraints, np.union1d(required, kept[~constraints.legible(kept)]), kept)
        left = _overprinting(soundings, np.setdiff1d(cleared.chosen, required))
        if len(left) < len(heaped) and len(cleared.failing) <= len(selection.failing):
            selection = cleared
    return selection


def _overprinting(soundings: Soundings, shown: np.ndarray) -> np.ndarray:
    inks = labels.outlines_of(soundings.xy[shown], soundings.depth[shown])
    one, other = shapely.STRtree(inks).query(inks, "intersects")
    return shown[np.unique(one[one != other])]


def _repaired(
    constraints: Constraints, required: np.ndarray, optional: np.ndarray, *, thorough: bool
) -> tuple[Selection, np.ndarray]:
    """The selection, and the soundings in it that cannot be done without."""
    soundings = constraints.soundings
    given = required
    tried = optional[:0]
    released = optional[:0]
    drops = 0
    for attempt in itertools.count():
        optional = _uncrowded(soundings, required, np.setdiff1d(optional, required))
        selection = Selection(constraints, np.concatenate([required, optional]), thorough=thorough)
        if not len(failing := selection.failing):
            break
        worst = failing[np.sort(first_of_each(selection.standings["triangle"][failing]))]  # one a triangle
        in_open_water = worst[constraints.legible(worst)]
        # Beside a line, dropping more neighbours only widens the blank. In open water, forcing makes a heap.
        by_dropping = worst if drops < _DROPS else in_open_water
        if attempt < _REPAIRS and len(fresh := np.setdiff1d(in_open_water, tried)):
            optional = np.union1d(optional, fresh)
            tried = np.union1d(tried, fresh)
        elif len(blamed := _deepest_corners(selection, by_dropping, optional)):
            drops += 1
            optional = np.setdiff1d(optional, blamed)
        elif len(forced := np.setdiff1d(_forced(selection, worst), required)):
            # One that was forced in earlier may be needless beside a shoaler one. If not, it returns.
            earlier = np.setdiff1d(required, np.union1d(given, released))
            covered = np.setdiff1d(earlier, _uncrowded(soundings, forced, earlier))
            required = np.union1d(np.setdiff1d(required, covered), forced)
            released = np.union1d(released, covered)
        else:
            break  # the audit has the last word
    return selection, required


def _deepest_corners(selection: Selection, failing: np.ndarray, optional: np.ndarray) -> np.ndarray:
    """The deepest optional sounding at the corners of each failing point's triangle."""
    triangle = selection.standings["triangle"][failing]
    corners = selection.vertex_point[selection.mesh.triangles["corners"][triangle]]
    depth = np.where(np.isin(corners, optional), selection.soundings.depth[corners], -np.inf)
    return np.intersect1d(corners[np.arange(len(corners)), depth.argmax(axis=1)], optional)


def _uncrowded(soundings: Soundings, required: np.ndarray, optional: np.ndarray) -> np.ndarray:
    """The optional soundings whose labels keep clear of required ones and of shoaler ones."""
    both = np.concatenate([required, optional[np.argsort(soundings.depth[optional], kind="stable")]])
    inks = labels.outlines_of(soundings.xy[both], soundings.depth[both])
    one, other = shapely.STRtree(inks).query(inks, "dwithin", LABEL_GAP_MM / 2)
    return np.setdiff1d(optional, both[one[one > other]])


def _forced(selection: Selection, failing: np.ndarray) -> np.ndarray:
    """Soundings that mend failures: legible ones if any do, or else the shoalest failure in each triangle."""
    before = len(selection.chosen)
    soundings = selection.soundings
    points, _ = selection.candidates
    tree = selection.constraints.candidate_tree
    for point, clear in zip(failing, selection.constraints.legible(failing), strict=True):
        near = points[tree.query_ball_point(soundings.xy[point], SOUNDING_DISTANCE_MM, return_sorted=True)]
        near = near[soundings.depth[near] <= soundings.depth[point]]
        near = near[np.argsort(np.hypot(*(soundings.xy[near] - soundings.xy[point]).T))][:3]
        for helper in [point] * bool(clear) + list(near):
            if selection.standings["failing"][point]:
                selection.offer(np.array([helper]), least_reward=ANY_REWARD)
        if selection.standings["failing"][point] and selection.constraints.agrees[point]:
            selection.offer(np.array([point]), least_reward=ANY_REWARD, spacing_mm=_OVERLAP_ALLOWED)
    added = selection.chosen[before:]
    if len(added):
        return added
    # One that is too deep for its area cannot be shown, but the nearest shoaler sounding can.
    spare = selection.constraints.agrees.copy()
    spare[selection.chosen] = False
    place = as_complex(soundings.xy)
    helpers: list[int] = []
    for point in failing:
        others = np.flatnonzero(spare & (soundings.depth <= soundings.depth[point]))
        helpers.extend(others[np.argsort(abs(place[others] - place[point]))[:1]])
    return np.array(helpers, int)
