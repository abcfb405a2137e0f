"""Generalise each band's outline toward deeper water, from the shoalest band down.

A band's envelope takes in all the source's water of that band. It may spill over land and over shoaler
bands, which win there, so only its deep edge becomes a contour.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely

from layermill.chart.contours.generalisation import (
    DETAIL_MM,
    SMALLEST_SHOAL_MM,
    Generalisation,
    closing,
    dilate,
    erode,
    simplify_outward,
)
from layermill.chart.contours.label_room import LabelRoom
from layermill.chart.source.depths import band_of_area, band_of_sounding
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    EMPTY,
    buffer_union,
    covers_points,
    dissolve,
    distances,
    linework,
    merge_segments,
    parts_of,
    segments_of,
    shoalest_per_cell,
    union,
)
from layermill.chart.source.seabed import Seabed
from layermill.gis.parallel.pool import meanwhile, parallel_map
from layermill.gis.parallel.runner import Runner

MARGIN_MM = 0.009  # how far a contour keeps outside the source's
CONTOUR_GAP_MM = 0.16  # contours stay this far apart, except where the source has a cliff
HAIR_MM = 0.002  # too little to see, and enough to keep two lines from coinciding

_DISC_MM = 0.2  # the radius around a stray sounding
_BESIDE_MM = 0.4  # a band this near to a contour lies beside it


class Band(NamedTuple):
    """One band's two shapes in `Envelopes`."""

    generalised: Any
    source: Any


@dataclass
class Envelopes:
    """Two shapes for each band but the deepest.

    Attributes
    ----------
    generalised : list of geometry
        The band as it will be charted.
    source : list of geometry
        The source's water of that band, which the generalised envelope must take in.
    """

    generalised: list[Any] = field(default_factory=list)
    source: list[Any] = field(default_factory=list)

    def clear(self, zone: Any, band: int) -> None:
        """Take `zone` out of all bands shoaler than `band`, except where the source needs them."""
        for shoaler in range(min(band, len(self.generalised))):
            if self.generalised[shoaler].intersects(zone):
                surroundings = buffer_union(shapely.envelope(parts_of(zone)), 1.0, quad_segs=1)
                needed = self.source[shoaler] & surroundings
                needed = buffer_union(needed, HAIR_MM, join_style="mitre", mitre_limit=1.5)
                # Deeper bands are cut back a hair further. Lines that coincide would leave slivers.
                wider = buffer_union(zone, shoaler * HAIR_MM / 20, join_style="mitre")
                self.generalised[shoaler] = union(self.generalised[shoaler] - (wider - needed))


def generalise_bands(seabed: Seabed, parameters: Generalisation, runner: Runner) -> Iterator[Band]:
    """Close each band, make room in it for least depths, and simplify it outward.

    Parameters
    ----------
    seabed : Seabed
        The source.
    parameters : Generalisation
        How coarse the lines may be.
    runner : Runner
        Receives the progress.

    Yields
    ------
    Band
        Each but the deepest, shoalest first. It takes in all the depth areas and soundings of its band.
    """
    areas = seabed.features.areas
    area_band = band_of_area(areas["min_depth"].to_numpy(), seabed.levels)
    sounding_band = band_of_sounding(seabed.depth, seabed.levels)
    deepest = max(area_band.max(initial=0), sounding_band.max(initial=0))

    def prepare(band: int) -> tuple[Any, np.ndarray]:
        """Do the work that needs no shoaler band: dissolve the source's areas, and dilate them."""
        polygons = shapes_of(areas)[area_band == band]
        source = dissolve(polygons)
        return source, dilate([*shapely.simplify(polygons, DETAIL_MM), *_exaggerate(polygons)], parameters)

    prepared = parallel_map(prepare, range(min(deepest, len(seabed.levels))))
    sources: list[Any] = []
    label_room = LabelRoom(seabed, parameters)
    shoaler = envelope = EMPTY
    for band, (source, dilated) in enumerate(prepared):
        runner.report("Drawing contours", band / deepest)
        shoaler = union([shoaler, envelope])
        strips = _separating_strips(shoaler, source, sources, seabed)
        envelope = erode([*dilated, *dilate(strips, parameters)], parameters, MARGIN_MM)
        soundings = seabed.features.xy[sounding_band == band]
        strays = _discs(soundings[~covers_points(envelope, soundings)], seabed.water)
        if len(strays):
            envelope = closing([envelope, *strays], parameters)
            source = union([source, *strays])
        if seabed.levels[band] > 0:
            envelope = label_room.enlarge(envelope, shoaler, seabed.levels[band])
        envelope = _patch(simplify_outward(envelope, parameters), source, soundings, seabed.water)
        sources.append(source)
        yield Band(envelope, source)


def _exaggerate(polygons: np.ndarray) -> np.ndarray:
    """Return a disc on each shoal that would be too small to see."""
    left, bottom, right, top = shapely.bounds(polygons).T
    tiny = np.hypot(right - left, top - bottom) < SMALLEST_SHOAL_MM
    return shapely.buffer(shapely.centroid(polygons[tiny]), SMALLEST_SHOAL_MM / 2 - MARGIN_MM, quad_segs=3)


def _discs(xy: np.ndarray, water: Any) -> np.ndarray:
    """Return small discs that together take in those of the points that lie in the water."""
    xy = xy[shapely.intersects_xy(water, *xy.T)]
    centres = xy[shoalest_per_cell(xy, np.zeros(len(xy)), _DISC_MM / 2)]
    return shapely.buffer(shapely.points(centres), _DISC_MM, quad_segs=3)


def _separating_strips(shoaler: Any, source: Any, shoaler_sources: list[Any], seabed: Seabed) -> np.ndarray:
    """Return strips along the shoaler contour that keep this band visible where the source has it there."""
    segments, _ = segments_of(shapely.segmentize(shapely.get_parts(linework(shoaler)), 1.0))
    segments = segments[shapely.intersects_xy(seabed.water, *segments.mean(axis=1).T)]
    if source.is_empty or not len(segments):
        return np.empty(0, object)
    middles = shapely.points(segments.mean(axis=1))
    beside = shapely.dwithin(source, middles, _BESIDE_MM)
    # Elsewhere the contour has moved, and the band counts unless shoaler water was clearly nearer.
    moved = np.flatnonzero(~beside)
    clearly_nearer_mm = distances(source, middles[moved]) - _BESIDE_MM / 2
    for shoaler_source in reversed(shoaler_sources):
        counts = ~shapely.dwithin(shoaler_source, middles[moved], clearly_nearer_mm)
        moved = moved[counts]
        clearly_nearer_mm = clearly_nearer_mm[counts]
    beside[moved] = True
    return shapely.buffer(merge_segments(segments[beside]), CONTOUR_GAP_MM - MARGIN_MM, quad_segs=2)


def _patch(envelope: Any, source: Any, soundings: np.ndarray, water: Any) -> Any:
    """Patch an envelope wherever simplifying has uncovered the source. Safety rests on this step alone."""
    interior = meanwhile(partial(buffer_union, join_style="mitre"), envelope, -MARGIN_MM / 4)
    parts = parts_of(source)
    uncovered = parts_of(shapely.difference(parts[~shapely.covers(envelope, parts)], envelope))
    exposed = shapely.points(soundings[~covers_points(interior(), soundings)])
    exposed = exposed[shapely.dwithin(water, exposed, MARGIN_MM)]
    if not len(uncovered) + len(exposed):
        return envelope
    patches = shapely.buffer(
        [*uncovered, *exposed], MARGIN_MM, quad_segs=1, join_style="mitre", mitre_limit=1
    )
    return union([envelope, *patches])
