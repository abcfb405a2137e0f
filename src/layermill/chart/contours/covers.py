"""Generalise each band's outline toward deeper water, from the shoalest band down.

A band's `cover` takes in all the source's water of that band. It may spill over land and over shoaler
bands, which win there, so only its deep edge becomes a contour.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.generalisation import (
    ROUGH_MM,
    SMALLEST_SHOAL_MM,
    Pen,
    closed,
    grown,
    outlined,
    shrunk,
)
from layermill.chart.contours.label_room import LabelRoom
from layermill.chart.source.depths import band_of_area, band_of_sounding
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    NOTHING,
    buffered,
    chained,
    dissolved,
    distances,
    holds,
    linework,
    parts_of,
    segments_of,
    shoalest_per_cell,
    united,
)
from layermill.chart.source.seabed import Seabed
from layermill.chart.source.threads import shared
from layermill.gis.parallel.runner import Runner

MARGIN_MM = 0.025  # how far a contour keeps outside the source's
CONTOUR_GAP_MM = 0.17  # contours stay this far apart, except where the source has a cliff

_HAIR_MM = 0.002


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
    areas, xy = seabed.features.areas, seabed.features.xy
    area_band = band_of_area(areas["min_depth"].to_numpy(), seabed.levels)
    sounding_band = band_of_sounding(seabed.depth, seabed.levels)
    covers, shoaler, room = Covers(), NOTHING, LabelRoom(seabed, pen)
    deepest = max(area_band.max(initial=0), sounding_band.max(initial=0))

    def begun(band: int) -> tuple[Any, np.ndarray]:
        """What needs no shoaler band: the source's water as one shape, and grown."""
        own = shapes_of(areas)[area_band == band]
        return dissolved(own), grown([*shapely.simplify(own, ROUGH_MM), *_enlarged(own)], pen)

    for band, (source, widened) in enumerate(shared(begun, range(min(deepest, len(seabed.levels))))):
        runner.report("Drawing contours", band / deepest)
        cover = shrunk([*widened, *grown(_strips(shoaler, source, covers, seabed), pen)], pen, MARGIN_MM)
        points = xy[sounding_band == band]
        strays = _discs(points[~holds(cover, points)], seabed.water)
        if len(strays):
            cover = closed([cover, *strays], pen)
        if seabed.levels[band] > 0:
            cover = room.made_in(cover, shoaler, seabed.levels[band])
        covers.must.append(united([source, *strays]) if len(strays) else source)
        covers.drawn.append(_covering(outlined(cover, pen), covers.must[-1], points, seabed.water))
        shoaler = united([shoaler, covers.drawn[-1]])
    return covers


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
