"""Contours give way: a closed shoal grows to hold its least depth's label, or joins a shoaler neighbour."""

from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.generalisation import SMALLEST_SHOAL_MM, Generalisation, closing
from layermill.chart.render import labels
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    inner_points,
    linework,
    parts_of,
    polygon_at,
    shoalest_per_cell,
    touching_groups,
    union,
)
from layermill.chart.source.seabed import Seabed

LABEL_ROOM_MM = 0.02

_CELL_MM = 0.5  # only the shoalest sounding in such a cell can be a least depth
_LABEL_GAP_MM = 0.1
_ROUNDS = 5  # joining two shoals may make another sounding the least depth


class LabelRoom:
    """Makes room for the least depth of each closed shoal. Call `enlarge` level by level, shoalest first.

    Parameters
    ----------
    seabed : Seabed
        The source.
    parameters : Generalisation
        For closing an enlarged envelope.
    """

    def __init__(self, seabed: Seabed, parameters: Generalisation) -> None:
        self.seabed = seabed
        self.parameters = parameters
        self.water_limits = linework(seabed.water)
        dangers = seabed.features.dangers.dropna(subset="depth")
        soundings = shoalest_per_cell(seabed.features.xy, seabed.depth, _CELL_MM)
        xy = np.vstack([inner_points(shapes_of(dangers)), seabed.features.xy[soundings]])
        depth = np.concatenate([dangers["depth"], seabed.depth[soundings]])
        # Points are kept shoalest first, so the lower of two indices is the shoaler.
        order = np.argsort(depth, kind="stable")
        self.xy = xy[order]
        self.depth = depth[order]
        self.is_sounding = order >= len(dangers)
        self.shown = np.empty(0, int)  # the least depths of the levels done so far

    def enlarge(self, envelope: Any, shoaler: Any, level: float) -> Any:
        """Return the envelope of `level` with room for its labels. `shoaler` holds all shoaler envelopes."""
        obstacles = linework([shoaler, self.seabed.land])
        enlarged = envelope
        handled: set[tuple[int, int]] = set()
        least = self._least_depths(enlarged, shoaler, level)
        for _ in range(_ROUNDS):
            additions = self._additions(least, obstacles, handled)
            if not additions:
                break
            enlarged = union([enlarged, *additions])
            least = self._least_depths(enlarged, shoaler, level)
        self.shown = np.union1d(self.shown, least)
        return envelope if enlarged is envelope else closing(enlarged, self.parameters)

    def _least_depths(self, envelope: Any, shoaler: Any, level: float) -> np.ndarray:
        """Return the shoalest point of each closed shoal, unless that is a danger, which needs no label."""
        parts = parts_of([envelope, shoaler])
        group = touching_groups(parts)
        is_ashore = np.isin(group, group[shapely.intersects(self.seabed.shores, parts)])
        shoals = parts_of(union(parts[~is_ashore]))
        shoals = shoals[~shapely.intersects(self.water_limits, shapely.get_exterior_ring(shoals))]
        shoal_of_point = polygon_at(shoals, self.xy[self.depth <= level + TOLERANCE_M])
        shoal, shoalest = np.unique(shoal_of_point, return_index=True)
        least = np.sort(shoalest[shoal >= 0])
        return least[self.is_sounding[least]]

    def _additions(self, least: np.ndarray, obstacles: Any, handled: set[tuple[int, int]]) -> list[Any]:
        """Return a shape for each new label: a bridge to the label or contour in its way, or else room.

        Each pair of a label and its rival is added to `handled`, and is not bridged again.
        """
        points = np.union1d(self.shown, least)
        outlines = labels.outlines_of(self.xy[points], self.depth[points])
        ovals = labels.ovals_of(self.xy[points], self.depth[points])
        positions = shapely.points(self.xy[points])
        tree = shapely.STRtree(outlines)
        is_placed = np.isin(points, self.shown)
        additions = []
        for at in np.flatnonzero(~is_placed):
            near = tree.query(outlines[at], "dwithin", _LABEL_GAP_MM)
            rival = min(near[is_placed[near]], default=at)
            is_placed[at] = rival == at
            pair = (points[at], points[rival])
            if pair in handled:
                continue
            handled.add(pair)
            if rival != at:
                additions.append(_bridge(positions[at], positions[rival]))
            elif obstacles.intersects(outlines[at]):
                additions.append(_bridge(positions[at], obstacles & outlines[at]))
            else:
                additions.append(ovals[at].buffer(LABEL_ROOM_MM, join_style="mitre"))
        return additions


def _bridge(position: Any, neighbour: Any) -> Any:
    return shapely.buffer(shapely.shortest_line(position, neighbour), SMALLEST_SHOAL_MM / 2, quad_segs=3)
