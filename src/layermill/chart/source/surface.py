"""Depth areas for a source that has none, cut from the triangulated surface of its soundings and contours."""

from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.source.depths import band_of_sounding, charted
from layermill.chart.source.features import Features, layer, shapes_of, stacked
from layermill.chart.source.geometry import (
    buffered,
    chained,
    dissolved,
    keys_of,
    linework,
    mended,
    parts_of,
    segments_of,
    shoalest_per_cell,
    united,
)
from layermill.chart.source.threads import shared
from layermill.chart.source.triangulation import Triangulation, triangulate
from layermill.gis.tiles import spans

#: Soundings closer than this add nothing to a contour. Those left out are still checked one by one.
DETAIL_MM = 0.25

#: A survey's outermost soundings lie on its outline, and must come out inside it.
RIM_MM = 0.004

# Charted depths are whole decimetres, so a line at this much over a level meets no vertex.
_HALF_STEP_M = 0.05
_BLOCK = 50_000


def surface_areas(
    source: Features, levels: np.ndarray, land: Any, max_gap_mm: float | None
) -> tuple[gpd.GeoDataFrame, float, Any]:
    """Polygons with their `band` (0 is land), the widest gap bridged, and all the surveyed water."""
    xy, depth, rim_mm = source.xy, charted(source.depth), 0.0
    cell_mm = min(DETAIL_MM, (max_gap_mm or np.inf) / 3)
    if len(kept := shoalest_per_cell(xy, depth, cell_mm)) < len(xy) / 2:
        xy, depth, rim_mm = xy[kept], depth[kept], 1.5 * cell_mm
    walls, line = segments_of(shapes_of(source.contours))
    if len(xy) + len(walls) < 3:
        return layer(band=np.empty(0, int)), max_gap_mm or 0.0, shapely.Polygon()
    surface = triangulate(xy, depth, walls, charted(source.contours["depth"])[line])
    longest, height = _triangle_sizes(surface)
    if max_gap_mm is None:
        spaced = (
            longest[(surface.origin[surface.corners] < len(xy)).sum(axis=1) > 1] if len(walls) else longest
        )
        max_gap_mm = _usual_gap(spaced if len(spaced) else longest)
    usable = (longest <= max_gap_mm) & (height > 1e-6)
    if not land.is_empty:
        usable &= ~_crosses_land(surface, land)
    band = band_of_sounding(surface.depth, levels).astype(np.int16)
    outline = _outline(surface, usable, band, levels)
    faces = _faces(_level_lines(surface, usable, band, levels), outline)
    wet = dissolved(shapes_of(faces)[faces["band"] > 0])
    water = buffered(wet, rim_mm + RIM_MM, join_style="mitre", mitre_limit=1.5)
    if rim_mm and not water.is_empty:
        rim = water - wet - united(shapes_of(faces)[faces["band"] == 0])
        faces = stacked([faces, *_banded_rim(rim, *outline[:2], 2 * (rim_mm + RIM_MM))])
    return stacked([faces, _stray_contours(source.contours, wet, levels)]), max_gap_mm, water


def _stray_contours(contours: gpd.GeoDataFrame, wet: Any, levels: np.ndarray) -> gpd.GeoDataFrame:
    """A hairline of its band on each contour in a gap, since another source may cover that place."""
    contours = contours[~shapely.covers(wet, shapes_of(contours))]
    lines, owner = shapely.get_parts(shapely.difference(shapes_of(contours), wet), return_index=True)
    band = band_of_sounding(charted(contours["depth"]), levels)[owner]
    long = shapely.length(lines) > RIM_MM
    return layer(shapely.buffer(lines[long], RIM_MM, quad_segs=1), band=band[long])


def _banded_rim(rim: Any, edges: np.ndarray, band: np.ndarray, reach_mm: float) -> list[gpd.GeoDataFrame]:
    """Thinning leaves a rim of water outside the surface. It takes the shoalest band of the edge near it."""
    pieces, band = [], np.maximum(band, 1)
    for number in np.unique(band):
        near = united(shapely.buffer(chained(edges[band == number]), reach_mm, quad_segs=2))
        pieces.append(layer(parts_of(rim & near), band=number))
        rim -= near
    return [*pieces, layer(parts_of(rim), band=band.min())]


def _usual_gap(spacings: np.ndarray) -> float:
    """Four times the median spacing, or twice the 90th percentile where survey lines are unevenly spread."""
    return float((np.percentile(spacings, [50, 90]) * [4, 2]).max()) if len(spacings) else 0.0


def _triangle_sizes(surface: Triangulation) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's longest side, and its height over that side."""
    points = keys_of(surface.xy)

    def sizes(block: slice) -> np.ndarray:
        a, b, c = points[surface.corners[block].T]
        longest = np.maximum(np.maximum(abs(b - a), abs(c - b)), abs(a - c))
        return np.array([longest, ((b - a).conj() * (c - a)).imag / longest], np.float32)

    found = np.hstack([np.empty((2, 0), np.float32), *shared(sizes, spans(len(surface.corners), _BLOCK))])
    return found[0], found[1]


def _crosses_land(surface: Triangulation, land: Any) -> np.ndarray:
    """Triangles with a side that enters land and comes out again."""
    crossing, coast = np.zeros(len(surface.corners), bool), linework(land)
    ashore = shapely.intersects_xy(land, *surface.xy.T)
    for start in range(0, len(crossing), _BLOCK):
        corners = surface.corners[start : start + _BLOCK]
        near = np.flatnonzero(shapely.intersects(coast, shapely.linearrings(surface.xy[corners])))
        for side in range(3):
            ends = corners[near][:, [side, side - 1]]
            wet = ~ashore[ends].any(axis=1)
            crossing[start + near] |= wet & shapely.intersects(coast, shapely.linestrings(surface.xy[ends]))
    return crossing


def _faces(*pieces: tuple[np.ndarray, np.ndarray, np.ndarray]) -> gpd.GeoDataFrame:
    """The polygons between segments, which come with the bands to their left and right."""
    segments, left, right = (np.concatenate(part) for part in zip(*pieces, strict=True))
    if not len(segments):
        return layer(band=np.empty(0, int))
    kind = 2 * left + (right < 0)
    lines = list(shared(lambda one: chained(segments[kind == one]), np.unique(kind)))
    faces = shapely.orient_polygons(parts_of(shapely.polygonize(np.concatenate(lines))))
    # A face lies to the left of its own first side, so that side names its band.
    rings = shapely.get_exterior_ring(faces)
    start, end = (shapely.get_coordinates(shapely.get_point(rings, at)) for at in (0, 1))
    middles = keys_of(segments.sum(axis=1))
    order = np.argsort(middles)
    side = order[np.searchsorted(middles, keys_of(start + end), sorter=order)]
    face_band = np.where((segments[side, 0] == start).all(axis=1), left[side], right[side])
    return layer(mended(faces[face_band >= 0]), band=face_band[face_band >= 0])


def _crossing(surface: Triangulation, one: np.ndarray, other: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Where a level's line crosses each edge. Both triangles of an edge get the very same point."""
    swapped = surface.depth[one] > surface.depth[other]
    shoal, deep = np.where(swapped, other, one), np.where(swapped, one, other)
    share = (level + _HALF_STEP_M - surface.depth[shoal]) / (surface.depth[deep] - surface.depth[shoal])
    edge = surface.xy[deep] - surface.xy[shoal]
    # Between soundings too close to tell apart on the sheet, the line hugs the shoaler one.
    share *= np.where(np.hypot(*edge.T) < 4 * DETAIL_MM, 0.02, 1)
    return surface.xy[shoal] + share[:, None] * edge


def _counted(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each position repeated `counts` times, and 0, 1, 2... within each."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _level_lines(
    surface: Triangulation, usable: np.ndarray, band: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Contour segments with the shoal side on their left, and the bands to their left and right."""
    first, second, third = band[surface.corners.T]
    corners = surface.corners[usable & ((first != second) | (second != third))]
    triangle, step = _counted(np.ptp(band[corners], axis=1))
    corners = corners[triangle]
    level = band[corners].min(axis=1) + step
    shoal, rows = band[corners] <= level[:, None], np.arange(len(corners))
    ends = []
    for changes in (shoal & ~np.roll(shoal, -1, 1), ~shoal & np.roll(shoal, -1, 1)):
        side = changes.argmax(axis=1)
        ends.append(_crossing(surface, corners[rows, side], corners[rows, (side + 1) % 3], levels[level]))
    return np.stack(ends, 1), level, level + 1


def _outline(
    surface: Triangulation, usable: np.ndarray, band: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edge of the usable triangles, cut at each level, with its band on the left."""
    triangle, side = np.nonzero(usable[:, None] & ~np.append(usable, False)[surface.beside])
    start, end = surface.corners[triangle, side], surface.corners[triangle, (side + 1) % 3]
    edge, step = _counted(np.abs(band[end] - band[start]) + 1)
    start, end = start[edge], end[edge]
    left = band[start] + step * np.sign(band[end] - band[start])
    segments = surface.xy[np.column_stack([start, end])]
    cut = np.flatnonzero(step > 0)
    level = levels[np.minimum(left[cut], left[cut - 1])]
    segments[cut, 0] = segments[cut - 1, 1] = _crossing(surface, start[cut], end[cut], level)
    return segments, left, np.full(len(left), -1)
