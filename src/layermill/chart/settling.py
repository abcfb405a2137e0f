"""Bring any choice of soundings into line with the vetoes."""

import numpy as np
import shapely

from layermill.chart import labels
from layermill.chart.selection import (
    LABEL_GAP_MM,
    SOUNDING_DISTANCE_MM,
    Selection,
    Setting,
    Soundings,
    legible,
)


def settle(soundings: Soundings, setting: Setting, required: np.ndarray, optional: np.ndarray) -> Selection:
    """A selection that passes every test. Optional soundings give way first; then legibility does."""
    optional = np.setdiff1d(optional, required)
    optional = optional[legible(soundings, setting, optional)]
    while True:
        optional = _uncrowded(soundings, required, optional)
        selection = Selection(soundings, setting, np.concatenate([required, optional]))
        if not len(failing := selection.failing):
            return selection
        corners = selection.vertex_point[selection.mesh.corners[selection.points.triangle[failing]]]
        if np.isin(corners, optional).any():
            optional = np.setdiff1d(optional, corners)
            continue
        forced = _forced(selection)
        if not len(np.setdiff1d(forced, required)):
            return selection  # the audit has the last word
        required = np.union1d(required, forced)


def _uncrowded(soundings: Soundings, required: np.ndarray, optional: np.ndarray) -> np.ndarray:
    """The optional soundings whose labels keep clear of required ones and of shoaler ones."""
    both = np.concatenate([required, optional[np.argsort(soundings.depth[optional], kind="stable")]])
    inks = labels.ink(soundings.xy[both], soundings.depth[both])
    one, other = shapely.STRtree(inks).query(inks, "dwithin", LABEL_GAP_MM / 2)
    return np.setdiff1d(optional, both[one[one > other]])


def _forced(selection: Selection) -> np.ndarray:
    """Soundings that mend failures: legible ones if any do, or else the shoalest failure in each triangle."""
    before, soundings = len(selection.chosen), selection.soundings
    points, _ = selection.candidates
    tree = shapely.STRtree(shapely.points(soundings.xy[points]))
    failing = selection.failing
    failing = failing[np.sort(np.unique(selection.points.triangle[failing], return_index=True)[1])]
    for point, clear in zip(failing, legible(soundings, selection.setting, failing), strict=True):
        near = points[tree.query(shapely.Point(soundings.xy[point]), "dwithin", SOUNDING_DISTANCE_MM)]
        near = near[soundings.depth[near] <= soundings.depth[point]]
        near = near[np.argsort(np.hypot(*(soundings.xy[near] - soundings.xy[point]).T))][:3]
        for helper in [point] * bool(clear) + list(near):
            if selection.points.failing[point]:
                selection.offer(np.array([helper]), least_reward=-1e30)
        if selection.points.failing[point] and selection.setting.agrees[point]:
            selection.offer(np.array([point]), least_reward=-1e30, spacing_mm=-2)
    added = selection.chosen[before:]
    if len(added):
        return added
    # One that is too deep for its area cannot be shown, but the nearest shoaler sounding can.
    spare = selection.setting.agrees.copy()
    spare[selection.chosen] = False
    helpers: list[int] = []
    for point in failing:
        others = np.flatnonzero(spare & (soundings.depth <= soundings.depth[point]))
        helpers.extend(
            others[np.argsort(abs(selection.points.place[others] - selection.points.place[point]))[:1]]
        )
    return np.array(helpers, int)
