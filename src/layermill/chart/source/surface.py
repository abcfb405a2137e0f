"""Depth areas for a source that has none, cut from the triangulated surface of its soundings and contours.

Here the first level is the height at which land starts, so band 0 is land.
"""

from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.source.depths import DECIMETRE, band_of_sounding, round_shoal
from layermill.chart.source.features import Features, concat_layers, layer, shapes_of
from layermill.chart.source.geometry import (
    as_complex,
    buffer_union,
    dissolve,
    linework,
    make_valid,
    merge_segments,
    parts_of,
    repeat_with_rank,
    segments_of,
    shoalest_per_cell,
    union,
)
from layermill.chart.source.triangulation import Triangulation, triangulate
from layermill.gis.parallel.pool import parallel_map
from layermill.gis.tiles import spans

#: Soundings closer than this add nothing to a contour. Those left out are still checked one by one.
DETAIL_MM = 0.25

#: A survey's outermost soundings lie on its outline, and must come out inside it.
RIM_MM = 0.004

_LAND = 0
_OUTSIDE = -1
# Charted depths are whole decimetres, so a line at this much over a level meets no vertex.
_HALF_STEP_M = DECIMETRE / 2
_PATCH_MM = 1.0
_SLIVER_HEIGHT_MM = 1e-6
_TRIANGLES_PER_TASK = 50_000


class Gaps(NamedTuple):
    """How wide a gap between soundings is bridged."""

    mm_per_m: float
    widest_mm: float | None  # None takes it from the spacing of the soundings
    is_limited: bool  # whether the scale and the depth must justify it too

    def justified_mm(self, depth: np.ndarray) -> np.ndarray:
        """Return the widest gap that may be bridged at each depth, however sparse the survey is.

        On the sheet it is about the widest spacing of a chart's soundings: 25 mm in shallow water, and
        50 mm from 100 m down. On the ground it is 1 km and 50 times the depth.
        """
        under_water = np.maximum(depth, 0)
        return np.minimum(
            np.interp(under_water, [0, 100], [25, 50]), (1000 + 50 * under_water) * self.mm_per_m
        )


class SurveyBands(NamedTuple):
    """A survey's surface, cut at the levels."""

    faces: gpd.GeoDataFrame  # polygons with their `band`
    max_gap_mm: float  # the widest gap that was bridged
    water: Any  # all the surveyed water


class _Boundaries(NamedTuple):
    """(n, 2, 2) segments, with the band on either side."""

    segments: np.ndarray
    left: np.ndarray
    right: np.ndarray


def survey_bands(source: Features, levels: np.ndarray, land: Any, gaps: Gaps) -> SurveyBands:
    """Triangulate a survey, and cut the surface into bands.

    Parameters
    ----------
    source : Features
        Soundings and contours on the sheet.
    levels : ndarray
        The depths to cut at, in metres.
    land : geometry
        No triangle that spans it is used.
    gaps : Gaps
        No triangle with a longer side than they allow is used.

    Returns
    -------
    SurveyBands
    """
    max_gap_mm = gaps.widest_mm
    xy, depth, rim_mm = _thin(source, max_gap_mm)
    breaklines, line = segments_of(shapes_of(source.contours))
    if len(xy) + len(breaklines) < 3:
        return SurveyBands(layer(band=np.empty(0, int)), max_gap_mm or 0.0, shapely.Polygon())
    surface = triangulate(xy, depth, breaklines, round_shoal(source.contours["depth"])[line])
    longest, height = _triangle_sizes(surface)
    if max_gap_mm is None:
        max_gap_mm = _usual_gap(_sounding_spacings(surface, longest, len(xy)) if len(breaklines) else longest)
    usable = (longest <= max_gap_mm) & (height > _SLIVER_HEIGHT_MM)
    if not land.is_empty:
        usable &= ~_crosses_land(surface, land)
    band = band_of_sounding(surface.depth, levels).astype(np.int16)
    stranded = np.empty(0, int)
    if gaps.is_limited:
        wide = np.flatnonzero(usable & (longest > gaps.justified_mm(np.zeros(1))))
        justified_mm = gaps.justified_mm(surface.depth[surface.corners[wide]].min(axis=1))
        too_wide = wide[longest[wide] > justified_mm]
        usable[too_wide] = False
        if len(too_wide):
            stranded = np.setdiff1d(surface.corners[too_wide], surface.corners[usable])
            max_gap_mm = float(longest[usable].max(initial=_PATCH_MM))
    outline = _outline(surface, usable, band, levels)
    faces = _polygonize(_isolines(surface, usable, band, levels), outline)
    wet = dissolve(shapes_of(faces)[faces["band"] > _LAND])
    water = buffer_union(wet, rim_mm + RIM_MM, join_style="mitre", mitre_limit=1.5)
    if rim_mm and not water.is_empty:
        rim = water - wet - union(shapes_of(faces)[faces["band"] == _LAND])
        faces = concat_layers([faces, *_banded_rim(rim, outline, 2 * (rim_mm + RIM_MM))])
    if len(stranded):
        patches = _patches(surface.xy[stranded], band[stranded], union([land, *shapes_of(faces)]))
        faces = concat_layers([faces, patches])
        water = union([water, *shapes_of(patches)[patches["band"] > _LAND]])
    faces = concat_layers([faces, _stray_contours(source.contours, wet, levels)])
    return SurveyBands(faces, max_gap_mm, water)


def _thin(source: Features, max_gap_mm: float | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Keep each cell's shoalest sounding, if that halves them. Also returns how far the rest may lie off."""
    depth = round_shoal(source.depth)
    cell_mm = min(DETAIL_MM, (max_gap_mm or np.inf) / 3)
    kept = shoalest_per_cell(source.xy, depth, cell_mm)
    if len(kept) >= len(depth) / 2:
        return source.xy, depth, 0.0
    return source.xy[kept], depth[kept], 1.5 * cell_mm  # a little over a cell's diagonal


def _patches(xy: np.ndarray, band: np.ndarray, taken: Any) -> gpd.GeoDataFrame:
    """Give soundings that no triangle may join, such as a lone line of them, the water right around them."""
    pieces = []
    for number in np.unique(band):
        near = union(shapely.buffer(shapely.points(xy[band == number]), _PATCH_MM, quad_segs=2))
        near = shapely.simplify(near, _PATCH_MM / 10)
        pieces.append(layer(parts_of(near - taken), band=number))
        taken = union([taken, near])
    return concat_layers(pieces)


def _stray_contours(contours: gpd.GeoDataFrame, wet: Any, levels: np.ndarray) -> gpd.GeoDataFrame:
    """Lay a hairline of its band on each contour in a gap, since another source may cover that place."""
    contours = contours[~shapely.covers(wet, shapes_of(contours))]
    lines, contour = shapely.get_parts(shapely.difference(shapes_of(contours), wet), return_index=True)
    band = band_of_sounding(round_shoal(contours["depth"]), levels)[contour]
    long = shapely.length(lines) > RIM_MM
    return layer(shapely.buffer(lines[long], RIM_MM, quad_segs=1), band=band[long])


def _banded_rim(rim: Any, outline: _Boundaries, reach_mm: float) -> list[gpd.GeoDataFrame]:
    """Thinning leaves a rim of water outside the surface. Give it the shoalest band of the edge near it."""
    band = np.maximum(outline.left, _LAND + 1)
    pieces = []
    for number in np.unique(band):
        edge = merge_segments(outline.segments[band == number])
        near = union(shapely.buffer(edge, reach_mm, quad_segs=2))
        pieces.append(layer(parts_of(rim & near), band=number))
        rim -= near
    return [*pieces, layer(parts_of(rim), band=band.min())]


def _sounding_spacings(surface: Triangulation, longest: np.ndarray, sounding_count: int) -> np.ndarray:
    """Keep the sizes of triangles with two or three soundings, if any: contour vertices lie much closer."""
    soundings_in = (surface.origin[surface.corners] < sounding_count).sum(axis=1)
    spacings = longest[soundings_in > 1]
    return spacings if len(spacings) else longest


def _usual_gap(spacings: np.ndarray) -> float:
    """Four times the median spacing, or twice the 90th percentile where survey lines are unevenly spread."""
    if not len(spacings):
        return 0.0
    median, wide = np.percentile(spacings, [50, 90])
    return float(max(4 * median, 2 * wide))


def _triangle_sizes(surface: Triangulation) -> tuple[np.ndarray, np.ndarray]:
    """Return each triangle's longest side, and its height over that side."""
    positions = as_complex(surface.xy)

    def measure(block: slice) -> np.ndarray:
        a, b, c = positions[surface.corners[block].T]
        longest = np.maximum(np.maximum(abs(b - a), abs(c - b)), abs(a - c))
        twice_area = ((b - a).conj() * (c - a)).imag
        return np.array([longest, twice_area / longest], np.float32)

    blocks = parallel_map(measure, spans(len(surface.corners), _TRIANGLES_PER_TASK))
    longest, height = np.hstack([np.empty((2, 0), np.float32), *blocks])
    return longest, height


def _crosses_land(surface: Triangulation, land: Any) -> np.ndarray:
    """Tell which triangles have a side that enters land and comes out again."""
    crosses = np.zeros(len(surface.corners), bool)
    coast = linework(land)
    ashore = shapely.intersects_xy(land, *surface.xy.T)
    for block in spans(len(crosses), _TRIANGLES_PER_TASK):
        corners = surface.corners[block]
        near = np.flatnonzero(shapely.intersects(coast, shapely.linearrings(surface.xy[corners])))
        for side in range(3):
            ends = corners[near][:, [side, side - 1]]
            both_wet = ~ashore[ends].any(axis=1)
            meets_coast = shapely.intersects(coast, shapely.linestrings(surface.xy[ends]))
            crosses[block.start + near] |= both_wet & meets_coast
    return crosses


def _polygonize(*boundaries: _Boundaries) -> gpd.GeoDataFrame:
    """Return the polygons that the boundaries enclose, each with its `band`."""
    segments, left, right = (np.concatenate(column) for column in zip(*boundaries, strict=True))
    if not len(segments):
        return layer(band=np.empty(0, int))
    # Each level's isolines and each band's outline are merged apart, so that lines end where they meet.
    group = 2 * left + (right == _OUTSIDE)
    lines = list(parallel_map(lambda number: merge_segments(segments[group == number]), np.unique(group)))
    faces = shapely.orient_polygons(parts_of(shapely.polygonize(np.concatenate(lines))))
    # A face lies to the left of its own first side, so that side names its band.
    rings = shapely.get_exterior_ring(faces)
    start = shapely.get_coordinates(shapely.get_point(rings, 0))
    end = shapely.get_coordinates(shapely.get_point(rings, 1))
    keys = as_complex(segments.sum(axis=1))  # the same in both directions
    order = np.argsort(keys)
    side = order[np.searchsorted(keys, as_complex(start + end), sorter=order)]
    runs_forward = (segments[side, 0] == start).all(axis=1)
    band = np.where(runs_forward, left[side], right[side])
    inside = band != _OUTSIDE
    return layer(make_valid(faces[inside]), band=band[inside])


def _crossing(surface: Triangulation, one: np.ndarray, other: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Find where a level's line crosses each edge. Both triangles of an edge get the very same point."""
    swapped = surface.depth[one] > surface.depth[other]
    shoal = np.where(swapped, other, one)
    deep = np.where(swapped, one, other)
    share = (level + _HALF_STEP_M - surface.depth[shoal]) / (surface.depth[deep] - surface.depth[shoal])
    edge = surface.xy[deep] - surface.xy[shoal]
    # Between soundings too close to tell apart on the sheet, the line hugs the shoaler one.
    share *= np.where(np.hypot(*edge.T) < 4 * DETAIL_MM, 0.02, 1)
    return surface.xy[shoal] + share[:, None] * edge


def _isolines(
    surface: Triangulation, usable: np.ndarray, band: np.ndarray, levels: np.ndarray
) -> _Boundaries:
    """Return a segment for each level that crosses each usable triangle, with the shoal side on its left."""
    first, second, third = band[surface.corners.T]
    corners = surface.corners[usable & ((first != second) | (second != third))]
    triangle, rank = repeat_with_rank(np.ptp(band[corners], axis=1))
    corners = corners[triangle]
    level = band[corners].min(axis=1) + rank
    is_shoal = band[corners] <= level[:, None]
    next_is_shoal = np.roll(is_shoal, -1, 1)
    rows = np.arange(len(corners))

    def crossing_on(is_side: np.ndarray) -> np.ndarray:
        side = is_side.argmax(axis=1)
        return _crossing(surface, corners[rows, side], corners[rows, (side + 1) % 3], levels[level])

    starts = crossing_on(is_shoal & ~next_is_shoal)
    ends = crossing_on(~is_shoal & next_is_shoal)
    return _Boundaries(np.stack([starts, ends], 1), level, level + 1)


def _outline(surface: Triangulation, usable: np.ndarray, band: np.ndarray, levels: np.ndarray) -> _Boundaries:
    """Return the edge of the usable triangles, cut at each level, with the outside on its right."""
    neighbour_is_usable = np.append(usable, False)[surface.neighbours]
    triangle, side = np.nonzero(usable[:, None] & ~neighbour_is_usable)
    start = surface.corners[triangle, side]
    end = surface.corners[triangle, (side + 1) % 3]
    edge, rank = repeat_with_rank(np.abs(band[end] - band[start]) + 1)
    start = start[edge]
    end = end[edge]
    left = band[start] + rank * np.sign(band[end] - band[start])
    segments = surface.xy[np.column_stack([start, end])]
    later = np.flatnonzero(rank > 0)  # pieces that start where a level cuts their edge
    level = levels[np.minimum(left[later], left[later - 1])]
    cuts = _crossing(surface, start[later], end[later], level)
    segments[later, 0] = cuts
    segments[later - 1, 1] = cuts
    return _Boundaries(segments, left, np.full(len(left), _OUTSIDE))
