"""Bends of contours, and the two ways of simplifying one: taking out all of it, or one vertex."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from layermill.chart.source.geometry import as_complex, segments_of

BEND_AREA_MM2 = 4.0
BEND_HEIGHT_MM = 1.4  # the paper prints 14 mm, which cannot go with an area of 4 mm²
MAX_KINK = np.radians(45)

_CLEARANCE_MM = 0.1


@dataclass(frozen=True)
class Bend:
    """The vertices between two inflections. A `deep` bend holds deep water, so it may be cut off."""

    vertices: np.ndarray
    apex: int
    area_mm2: float
    height_mm: float
    deep: bool


class EditableContours:
    """Lines with the shoal side on their left, from which vertices can be taken."""

    def __init__(self, lines: np.ndarray, obstacles: Any) -> None:
        """Nothing changes near the prepared geometry `obstacles`."""
        self.xy, self.line = shapely.get_coordinates(lines, return_index=True)
        self.place, self.obstacles = as_complex(self.xy), obstacles
        self.alive = np.ones(len(self.xy), bool)

    def lines(self, without: Any = ()) -> np.ndarray:
        kept = self.alive.copy()
        kept[np.asarray(without, int)] = False
        return (
            shapely.linestrings(self.xy[kept], indices=self.line[kept]) if len(kept) else np.empty(0, object)
        )

    def bends(self) -> list[Bend]:
        """Each run of vertices that turn the same way."""
        inner = np.flatnonzero(self.line[:-2] == self.line[2:]) + 1
        turn = _turns(self.place)[inner - 1]
        breaks = np.flatnonzero((np.diff(inner) > 1) | (np.diff(turn < 0) != 0)) + 1
        found = []
        for run, turns in zip(np.split(inner, breaks), np.split(turn, breaks), strict=True):
            if len(run):
                ring = self.place[run[0] - 1 : run[-1] + 2] - self.place[run[0] - 1]
                heights = np.abs((ring * ring[-1].conjugate()).imag / abs(ring[-1]) if ring[-1] else ring)[
                    1:-1
                ]
                area = abs((ring[:-1].conj() * ring[1:]).imag.sum()) / 2
                found.append(Bend(run, run[heights.argmax()], area, heights.max(), turns[0] < 0))
        return found

    def whole(self, bend: Bend) -> np.ndarray:
        """The vertices to take out to remove a bend; none if it is too large or not deep."""
        small = bend.deep and bend.area_mm2 <= BEND_AREA_MM2 and bend.height_mm <= BEND_HEIGHT_MM
        return bend.vertices[self.alive[bend.vertices] & small]

    def one(self, bend: Bend) -> np.ndarray:
        """The vertex of a deep bend that is nearest to its apex."""
        left = bend.vertices[self.alive[bend.vertices] & bend.deep]
        return left[np.argsort(np.abs(left - bend.apex))[:1]]

    def patches(self, cuts: list[np.ndarray]) -> np.ndarray:
        """The water that each cut hands to the shoal side; None where it is unsafe or leaves a kink."""
        alive = np.flatnonzero(self.alive)
        patches, spans = np.full(len(cuts), None), np.zeros((len(cuts), 2), int)
        for at, cut in enumerate(cuts):
            if len(cut):
                first, last = spans[at] = np.searchsorted(alive, cut[[0, -1]]) + np.array([-1, 1])
                if self._is_fair(alive, first, last):
                    patches[at] = shapely.Polygon(self.xy[alive[first : last + 1]])
        patches[~shapely.is_valid(patches) | shapely.dwithin(self.obstacles, patches, _CLEARANCE_MM)] = None
        segments, line = segments_of(self.lines())
        start = np.arange(len(line)) + line  # each segment's first vertex, among those alive
        patch, near = shapely.STRtree(shapely.linestrings(segments)).query(patches, "dwithin", _CLEARANCE_MM)
        patches[patch[(start[near] < spans[patch, 0] - 1) | (start[near] > spans[patch, 1])]] = None
        return patches

    def _is_fair(self, alive: np.ndarray, first: int, last: int) -> bool:
        """Whether the chord runs on the deep side of all that it replaces, and joins on gently."""
        if first < 1 or last + 1 >= len(alive) or self.line[alive[first - 1]] != self.line[alive[last + 1]]:
            return False
        run = self.place[alive[first - 1 : last + 2]]
        shoal_side = ((run[2:-2] - run[1]) * (run[-2] - run[1]).conjugate()).imag > 0
        return bool(shoal_side.all() and (np.abs(_turns(run[[0, 1, -2, -1]])) < MAX_KINK).all())


def _turns(points: np.ndarray) -> np.ndarray:
    """The angle at each inner point, positive to the left."""
    sides = np.diff(points)
    return np.angle(sides[1:] * sides[:-1].conj())
