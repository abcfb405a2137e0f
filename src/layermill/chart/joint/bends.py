"""Bends of contours, and the two ways of simplifying one: taking out all of it, or one vertex."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from layermill.chart.source.geometry import (
    as_complex,
    inner_vertices,
    segments_of,
    turning_angles,
)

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
        self.place = as_complex(self.xy)
        self.obstacles = obstacles
        self.alive = np.ones(len(self.xy), bool)

    def lines(self, without: Any = ()) -> np.ndarray:
        """Return the lines as they now are, less the vertices `without`."""
        kept = self.alive.copy()
        kept[np.asarray(without, int)] = False
        return (
            shapely.linestrings(self.xy[kept], indices=self.line[kept]) if len(kept) else np.empty(0, object)
        )

    def bends(self) -> list[Bend]:
        """Each run of vertices that turn the same way."""
        inner = inner_vertices(self.line)
        turns_right = turning_angles(self.place)[inner - 1] < 0
        inflections = np.flatnonzero((np.diff(inner) > 1) | np.diff(turns_right)) + 1
        runs = zip(np.split(inner, inflections), np.split(turns_right, inflections), strict=True)
        return [self._bend(vertices, deep=right[0]) for vertices, right in runs if len(vertices)]

    def _bend(self, vertices: np.ndarray, deep: bool) -> Bend:
        """Measure a bend against the chord between the vertices before and after it."""
        before = vertices[0] - 1
        after = vertices[-1] + 1
        ring = self.place[before : after + 1] - self.place[before]
        chord = ring[-1]
        offsets = (ring * chord.conjugate()).imag / abs(chord) if chord else ring
        heights = np.abs(offsets[1:-1])
        area = abs((ring[:-1].conj() * ring[1:]).imag.sum()) / 2
        return Bend(vertices, vertices[heights.argmax()], area, heights.max(), deep)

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
        patches = np.full(len(cuts), None)
        spans = np.zeros((len(cuts), 2), int)
        for at, cut in enumerate(cuts):
            if len(cut):
                first, last = spans[at] = np.searchsorted(alive, cut[[0, -1]]) + np.array([-1, 1])
                if self._is_safe_and_smooth(alive, first, last):
                    patches[at] = shapely.Polygon(self.xy[alive[first : last + 1]])
        patches[~shapely.is_valid(patches) | shapely.dwithin(self.obstacles, patches, _CLEARANCE_MM)] = None
        segments, line = segments_of(self.lines())
        start = np.arange(len(line)) + line  # each segment's first vertex, among those alive
        patch, near = shapely.STRtree(shapely.linestrings(segments)).query(patches, "dwithin", _CLEARANCE_MM)
        patches[patch[(start[near] < spans[patch, 0] - 1) | (start[near] > spans[patch, 1])]] = None
        return patches

    def _is_safe_and_smooth(self, alive: np.ndarray, first: int, last: int) -> bool:
        """Whether the chord runs on the deep side of all that it replaces, and joins on gently."""
        if first < 1 or last + 1 >= len(alive) or self.line[alive[first - 1]] != self.line[alive[last + 1]]:
            return False
        run = self.place[alive[first - 1 : last + 2]]
        shoal_side = ((run[2:-2] - run[1]) * (run[-2] - run[1]).conjugate()).imag > 0
        return bool(shoal_side.all() and (np.abs(turning_angles(run[[0, 1, -2, -1]])) < MAX_KINK).all())
