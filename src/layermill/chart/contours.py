"""Generalise each band's outline toward deeper water, from the shoalest band down.

A band's `cover` takes in all the source's water of that band. It may spill over land and over shoaler
bands, which win there, so only its deep edge becomes a contour.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from layermill.chart import labels
from layermill.chart.depths import SAME_M, band_of_area, band_of_sounding
from layermill.chart.features import shapes_of
from layermill.chart.outlines import outline
from layermill.chart.seabed import Seabed
from layermill.chart.shapes import (
    NOTHING,
    buffered,
    buffers,
    chained,
    containing,
    dissolved,
    distances,
    holds,
    keys_of,
    linework,
    mended,
    parts_of,
    segments_of,
    shoalest_per_cell,
    united,
)
from layermill.chart.threads import dealt, shared
from layermill.gis.execution import Runner

MARGIN_MM = 0.025  # how far a contour keeps outside the source's
CONTOUR_GAP_MM = 0.17  # contours stay this far apart, except where the source has a cliff
SMALLEST_SHOAL_MM = 0.8
LABEL_ROOM_MM = 0.03

_ROUGH_MM = 0.008
_HAIR_MM = 0.002


@dataclass(frozen=True)
class Pen:
    """How much water a plainer line is worth, in mm² of the sheet."""

    vertex_mm2: float = 0.27
    kink_mm2: float = 0.8
    smallest_deep_mm2: float = 4.0  # the paper's bend area
    closing_mm: float = 0.35  # deep inlets narrower than twice this are filled

    def coarser(self, steps: float = 1) -> "Pen":
        return Pen(
            self.vertex_mm2 * 1.7**steps,
            self.kink_mm2 * 1.4**steps,
            self.smallest_deep_mm2 * 1.2**steps,
            self.closing_mm,
        )


@dataclass
class Covers:
    """For each band but the deepest: its generalised `drawn` cover, and what that `must` take in."""

    drawn: list[Any] = field(default_factory=list)
    must: list[Any] = field(default_factory=list)

    def clear(self, zone: Any, band: int) -> None:
        """Take `zone` out of all bands shoaler than `band`, as far as is safe."""
        for shoaler in range(min(band, len(self.drawn))):
            if self.drawn[shoaler].intersects(zone):
                near = self.must[shoaler] & buffered(shapely.envelope(parts_of(zone)), 1.0, quad_segs=1)
                kept = buffered(near, _HAIR_MM, join_style="mitre", mitre_limit=1.5)
                # Deeper bands are cut back a hair further. Lines that coincide would leave slivers.
                wider = buffered(zone, shoaler * _HAIR_MM / 20, join_style="mitre")
                self.drawn[shoaler] = united(self.drawn[shoaler] - (wider - kept))


def draw_covers(seabed: Seabed, pen: Pen, runner: Runner) -> Covers:
    """On the way, a closed shoal grows to hold its least depth's label, or joins a shoaler neighbour."""
    areas, xy = seabed.features.areas, seabed.features.xy
    area_band = band_of_area(areas["min_depth"].to_numpy(), seabed.levels)
    sounding_band = band_of_sounding(seabed.depth, seabed.levels)
    covers, shoaler, room = Covers(), NOTHING, _Room(seabed, pen)
    deepest = max(area_band.max(initial=0), sounding_band.max(initial=0))

    def begun(band: int) -> tuple[Any, np.ndarray]:
        """What needs no shoaler band: the source's water as one shape, and grown."""
        own = shapes_of(areas)[area_band == band]
        return dissolved(own), _grown([*shapely.simplify(own, _ROUGH_MM), *_enlarged(own)], pen)

    for band, (source, grown) in enumerate(shared(begun, range(min(deepest, len(seabed.levels))))):
        runner.report("Drawing contours", band / deepest)
        cover = _shrunk([*grown, *_grown(_strips(shoaler, source, covers, seabed), pen)], pen, MARGIN_MM)
        points = xy[sounding_band == band]
        strays = _discs(points[~holds(cover, points)], seabed.water)
        if len(strays):
            cover = _closed([cover, *strays], pen)
        if seabed.levels[band] > 0:
            cover = room.made_in(cover, shoaler, seabed.levels[band])
        covers.must.append(united([source, *strays]) if len(strays) else source)
        covers.drawn.append(_covering(_drawn(cover, pen), covers.must[-1], points, seabed.water))
        shoaler = united([shoaler, covers.drawn[-1]])
    return covers


def _closed(polygons: Any, pen: Pen) -> Any:
    """Double buffering: out by the radius, and nearly all the way back."""
    return _shrunk(_grown(polygons, pen), pen)


def _grown(polygons: Any, pen: Pen) -> np.ndarray:
    return buffers(polygons, pen.closing_mm, quad_segs=6)


def _shrunk(grown: Any, pen: Pen, margin_mm: float = 0.0) -> Any:
    def shrink(parts: np.ndarray) -> np.ndarray:
        rough = shapely.simplify(parts, _ROUGH_MM / 3, preserve_topology=False)
        return shapely.buffer(rough, margin_mm - 0.99 * pen.closing_mm, quad_segs=4)

    return united(dealt(shrink, parts_of(united(grown))))


def _enlarged(polygons: np.ndarray) -> np.ndarray:
    """A disc on each shoal that would be too small to see."""
    left, bottom, right, top = shapely.bounds(polygons).T
    tiny = np.hypot(right - left, top - bottom) < SMALLEST_SHOAL_MM
    return shapely.buffer(shapely.centroid(polygons[tiny]), SMALLEST_SHOAL_MM / 2 - MARGIN_MM, quad_segs=3)


def _discs(xy: np.ndarray, water: Any) -> np.ndarray:
    """Small discs that together take in the points that lie in the water."""
    xy = xy[shapely.intersects_xy(water, *xy.T)]
    return shapely.buffer(shapely.points(xy[shoalest_per_cell(xy, np.zeros(len(xy)), 0.1)]), 0.2, quad_segs=3)


def _strips(shoaler: Any, source: Any, covers: Covers, seabed: Seabed) -> np.ndarray:
    """A strip along the shoaler contour, wherever this band lay beside it in the source."""
    segments, _ = segments_of(shapely.segmentize(shapely.get_parts(linework(shoaler)), 1.0))
    segments = segments[shapely.intersects_xy(seabed.water, *segments.mean(axis=1).T)]
    if source.is_empty or not len(segments):
        return np.empty(0, object)
    middles = shapely.points(segments.mean(axis=1))
    beside = shapely.dwithin(source, middles, 0.4)
    # Elsewhere the contour has moved, and the band counts unless shoaler water was clearly nearer.
    far = np.flatnonzero(~beside)
    reach = distances(source, middles[far]) - 0.2
    for must in reversed(covers.must):
        nearest = ~shapely.dwithin(must, middles[far], reach)
        far, reach = far[nearest], reach[nearest]
    beside[far] = True
    return shapely.buffer(chained(segments[beside]), CONTOUR_GAP_MM - MARGIN_MM, quad_segs=2)


def _drawn(cover: Any, pen: Pen) -> Any:
    def redrawn(ring: Any) -> Any:
        points = keys_of(shapely.get_coordinates(ring)[:-1])
        return shapely.LinearRing(outline(points, pen.vertex_mm2, pen.kink_mm2).view(float).reshape(-1, 2))

    rings, part = shapely.get_rings(shapely.orient_polygons(parts_of(cover)), return_index=True)
    kept = (np.diff(part, prepend=-1) > 0) | (
        shapely.area(shapely.polygons(rings)) > pen.smallest_deep_mm2 / 2
    )
    drawn = dealt(lambda some: [redrawn(ring) for ring in some], rings[kept])
    return united(mended(shapely.polygons(drawn, indices=part[kept]))) if len(drawn) else NOTHING


def _covering(drawn: Any, must: Any, points: np.ndarray, water: Any) -> Any:
    """`drawn`, patched wherever smoothing has uncovered anything. Safety rests on this step alone."""
    parts = parts_of(must)
    lost = parts_of(shapely.difference(parts[~shapely.covers(drawn, parts)], drawn))
    inner = buffered(drawn, -MARGIN_MM / 4, join_style="mitre")
    close = shapely.points(points[~holds(inner, points)])
    close = close[shapely.dwithin(water, close, MARGIN_MM)]
    if not len(lost) + len(close):
        return drawn
    return united(
        [drawn, *shapely.buffer([*lost, *close], MARGIN_MM, quad_segs=1, join_style="mitre", mitre_limit=1)]
    )


class _Room:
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
        return cover if grown is cover else _closed(grown, self.pen)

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
