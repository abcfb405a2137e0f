"""Contours give way: a closed shoal grows to hold its least depth's label, or joins a shoaler neighbour."""

from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.generalisation import SMALLEST_SHOAL_MM, Pen, closed
from layermill.chart.render import labels
from layermill.chart.source.depths import SAME_M
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import containing, linework, parts_of, shoalest_per_cell, united
from layermill.chart.source.seabed import Seabed

LABEL_ROOM_MM = 0.03


class LabelRoom:
    """Makes room for the least depth of each closed shoal, level by level."""

    def __init__(self, seabed: Seabed, pen: Pen) -> None:
        dangers = seabed.features.dangers.dropna(subset="depth")
        places = shapely.get_coordinates(shapely.point_on_surface(shapes_of(dangers)))
        probes = shoalest_per_cell(seabed.features.xy, seabed.depth, 0.5)
        depth = np.concatenate([dangers["depth"], seabed.depth[probes]])
        order = np.argsort(depth, kind="stable")
        self.xy, self.depth = np.vstack([places, seabed.features.xy[probes]])[order], depth[order]
        self.is_sounding = order >= len(dangers)
        self.seabed, self.pen, self.limits, self.shown = seabed, pen, linework(seabed.water), np.empty(0, int)

    def made_in(self, cover: Any, shoaler: Any, level: float) -> Any:
        obstacles, grown = linework([shoaler, self.seabed.land]), cover
        served: set[tuple[int, int]] = set()
        least = self._least_depths(grown, shoaler, level)
        for _ in range(5):  # joining two shoals may give another sounding the lead
            if not (additions := self._additions(least, obstacles, served)):
                break
            grown = united([grown, *additions])
            least = self._least_depths(grown, shoaler, level)
        self.shown = np.union1d(self.shown, least)
        return cover if grown is cover else closed(grown, self.pen)

    def _least_depths(self, cover: Any, shoaler: Any, level: float) -> np.ndarray:
        shoals = parts_of(united([cover, shoaler]))
        shoals = shoals[~shapely.intersects(self.seabed.shores, shoals)]
        shoals = shoals[~shapely.intersects(self.limits, shapely.get_exterior_ring(shoals))]
        shoal = containing(shoals, self.xy[self.depth <= level + SAME_M])
        found, least = np.unique(shoal, return_index=True)
        least = np.sort(least[found >= 0])
        return least[self.is_sounding[least]]

    def _additions(self, least: np.ndarray, obstacles: Any, served: set[tuple[int, int]]) -> list[Any]:
        """For each new label: a bridge to the shoaler label or contour in its way, or else room."""
        shown = np.union1d(self.shown, least)
        inks, places = labels.ink(self.xy[shown], self.depth[shown]), shapely.points(self.xy[shown])
        tree, additions, standing = shapely.STRtree(inks), [], np.isin(shown, self.shown)
        for at in np.flatnonzero(~standing):
            rival = min(
                (other for other in tree.query(inks[at], "dwithin", 0.1) if standing[other]), default=at
            )
            standing[at] = rival == at
            if (shown[at], shown[rival]) in served:
                continue
            served.add((shown[at], shown[rival]))
            if rival != at:
                additions.append(_bridge(places[at], places[rival]))
            elif obstacles.intersects(inks[at]):
                additions.append(_bridge(places[at], obstacles & inks[at]))
            else:
                additions.append(inks[at].convex_hull.buffer(LABEL_ROOM_MM, quad_segs=1))
        return additions


def _bridge(place: Any, neighbour: Any) -> Any:
    return shapely.buffer(shapely.shortest_line(place, neighbour), SMALLEST_SHOAL_MM / 2, quad_segs=3)
