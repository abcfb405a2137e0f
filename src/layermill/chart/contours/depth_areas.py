"""The chart's depth areas: faces that tile the water, and the contours between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from layermill.chart.contours.envelopes import Envelopes
from layermill.chart.source.depths import DECIMETRE, band_of_area, band_of_sounding, round_shoal
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    as_complex,
    connected_groups,
    dissolve,
    inner_points,
    inner_vertices,
    linework,
    merge_segments,
    parts_of,
    polygon_at,
    segments_of,
    turning_angles,
)
from layermill.chart.source.seabed import Seabed

_LARGEST_SPILL_MM2 = 4.0
_GRID_MM = 1e-7  # far above rounding errors, and below every tolerance
_TOUCHING_MM = 1e-6
_STRAIGHT_RADIANS = 1e-7


class Borders(NamedTuple):
    """The (n, 2, 2) segments that two faces share. Of faces in order of depth, `shoal` is on the left."""

    segments: np.ndarray
    shoal: np.ndarray
    deep: np.ndarray


class ContourLines(NamedTuple):
    """Lines with the shoal side on their left, and the depth of each."""

    lines: np.ndarray
    depth: np.ndarray


@dataclass(frozen=True)
class DepthAreas:
    """Polygons that share their edges vertex for vertex, shoalest first.

    Attributes
    ----------
    faces : ndarray
        The polygons.
    band : ndarray
        The band of each.
    min_depth, max_depth : ndarray
        The limits of each, in metres.
    ashore : ndarray
        Whether each touches land or the limit of the water.
    """

    faces: np.ndarray
    band: np.ndarray
    min_depth: np.ndarray
    max_depth: np.ndarray
    ashore: np.ndarray

    @cached_property
    def borders(self) -> Borders:
        """The segments between two faces."""
        return _borders(self.faces)

    @cached_property
    def contours(self) -> ContourLines:
        """The borders as lines. On a cliff, only the shoalest level is drawn."""
        segments, shoal, deep = self.borders
        depth = np.minimum(self.max_depth[shoal], self.min_depth[deep])
        lines: list[Any] = []
        depths: list[float] = []
        for level in np.unique(depth):
            merged = merge_segments(segments[depth == level], directed=True)
            lines.extend(merged)
            depths.extend([level] * len(merged))
        return ContourLines(np.array(lines, object), np.array(depths, float))

    def without_vertices(self, xy: np.ndarray) -> "DepthAreas":
        """Take vertices out of every ring that has them, except those of a ring that would collapse."""
        if not len(xy):
            return self
        rings, face = shapely.get_rings(self.faces, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        positions = as_complex(points)
        is_closing = np.diff(ring, append=-1) != 0  # a ring's last point repeats its first
        removed = np.isin(positions, as_complex(xy))
        vertices_left = np.bincount(ring, ~is_closing & ~removed)
        removed &= ~np.isin(positions, positions[vertices_left[ring] < 3])
        kept = ~is_closing & ~removed
        new_rings = shapely.linearrings(points[kept], indices=ring[kept])
        return replace(self, faces=shapely.polygons(new_rings, indices=face))

    def closed_shoals(self, band: int) -> np.ndarray:
        """Number the shoals that the contour of `band` rings, and return each face's shoal, or -1."""
        segments, shoal, deep = self.borders
        is_within = self.band[deep] <= band
        group = connected_groups(len(self.faces), shoal[is_within], deep[is_within])
        on_contour = ~is_within & (self.band[shoal] <= band)
        contoured = group[shoal[on_contour]]
        starts, ends = as_complex(segments[on_contour]).T
        is_loose_end = ~np.isin(ends, starts)
        unclosed = np.append(group[self.ashore], contoured[is_loose_end])
        return np.where(np.isin(group, contoured) & ~np.isin(group, unclosed), group, -1)


def build_depth_areas(
    seabed: Seabed,
    envelopes: Envelopes,
    protected: np.ndarray,
    smallest_deep_mm2: float,
    *,
    snapped: bool = False,
) -> DepthAreas:
    """Cut the water along all envelopes, and give each face the shoalest band that covers it.

    Parameters
    ----------
    seabed : Seabed
        The source.
    envelopes : Envelopes
        The generalised bands.
    protected : ndarray
        Geometries. A deep that one of them touches is never filled.
    smallest_deep_mm2 : float
        Smaller deeps are too small to read, and are filled.
    snapped : bool
        Snap the lines to a fine grid, which removes slivers.

    Returns
    -------
    DepthAreas
    """
    faces, band = _dissolve_bands(*_polygonize(seabed.water, envelopes, snapped))
    faces, band = _dissolve_bands(faces, _without_spills(faces, band, envelopes, seabed))
    for _ in envelopes.generalised:  # filling a deep may leave another around it
        filled = _without_small_deeps(faces, band, protected, smallest_deep_mm2)
        if (filled == band).all():
            break
        faces, band = _dissolve_bands(faces, filled)
    min_depth, max_depth = _depth_ranges(faces, band, seabed)
    ashore = shapely.dwithin(seabed.shores, faces, _TOUCHING_MM)
    areas = DepthAreas(faces, band, min_depth, max_depth, ashore)
    return areas.without_vertices(_collinear_vertices(areas))


def _polygonize(water: Any, envelopes: Envelopes, snapped: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the faces into which the envelopes' outlines cut the water, and the band of each."""
    outlines = [linework(shape) for shape in [water, *envelopes.generalised]]
    noded = shapely.union_all(outlines, grid_size=_GRID_MM if snapped else None)
    faces = parts_of(shapely.polygonize(shapely.get_parts(noded)))
    inside = inner_points(faces)
    is_wet = shapely.intersects_xy(water, *inside.T)
    band = polygon_at(np.array(envelopes.generalised, object), inside[is_wet])
    deepest_band = len(envelopes.generalised)
    return faces[is_wet], np.where(band < 0, deepest_band, band)


def _borders(faces: np.ndarray) -> Borders:
    rings, face_of_ring = shapely.get_rings(shapely.orient_polygons(faces), return_index=True)
    segments, ring = segments_of(rings)
    face = face_of_ring[ring]
    keys = as_complex(segments.sum(axis=1))  # the same in both directions
    order = np.argsort(keys, kind="stable")
    pairs = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    left = order[pairs]
    right = order[pairs + 1]
    between = face[left] != face[right]
    return Borders(segments[left[between]], face[left[between]], face[right[between]])


def _collinear_vertices(areas: DepthAreas) -> np.ndarray:
    """Find the vertices on a straight stretch of contour, left there by lines that are now hidden."""
    xy, line = shapely.get_coordinates(areas.contours.lines, return_index=True)
    positions = as_complex(xy)
    inner = inner_vertices(line)
    straight = inner[np.abs(turning_angles(positions)[inner - 1]) < _STRAIGHT_RADIANS]
    ends = np.sort(as_complex(areas.borders.segments).ravel())
    degree = np.searchsorted(ends, positions[straight], "right") - np.searchsorted(ends, positions[straight])
    return xy[straight[degree == 2]]  # where a third border ends, the vertex is needed


def _dissolve_bands(faces: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge neighbouring faces of one band. Returns the faces, shoalest first, and their bands."""
    _, one, other = _borders(faces)
    same = band[one] == band[other]
    group = connected_groups(len(faces), one[same], other[same])
    order = np.lexsort([group, band])
    merged: list[Any] = []
    bands: list[int] = []
    for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        parts = faces[members] if len(members) == 1 else parts_of(dissolve(faces[members]))
        merged.extend(parts)
        bands.extend([band[members[0]]] * len(parts))
    return np.array(merged, object), np.array(bands)


def _without_spills(faces: np.ndarray, band: np.ndarray, envelopes: Envelopes, seabed: Seabed) -> np.ndarray:
    """Return bands in which a sliver that an envelope left beyond a pier or spit joins the deeper water."""
    _, shoal, deep = _borders(faces)
    next_deeper = np.full(len(faces), len(envelopes.generalised))
    np.minimum.at(next_deeper, shoal, band[deep])
    is_spill = (shapely.area(faces) < _LARGEST_SPILL_MM2) & np.isin(np.arange(len(faces)), shoal)
    is_spill &= shapely.dwithin(seabed.land, faces, _TOUCHING_MM)
    is_spill[deep] = False
    # A face is a true shoal if the source has a shoaler area or sounding in it.
    for source_band, source in enumerate(envelopes.source):
        suspects = np.flatnonzero(is_spill & (next_deeper > source_band))
        is_spill[suspects] = ~shapely.intersects(source, faces[suspects])
    if is_spill.any():
        spills = np.flatnonzero(is_spill)
        spill = polygon_at(faces[spills], seabed.features.xy, reach_mm=0.01)
        is_shoaler = band_of_sounding(seabed.depth, seabed.levels) < next_deeper[spills][spill]
        is_spill[spills[spill[(spill >= 0) & is_shoaler]]] = False
    return np.where(is_spill, next_deeper, band)


def _without_small_deeps(
    faces: np.ndarray, band: np.ndarray, protected: np.ndarray, smallest_mm2: float
) -> np.ndarray:
    """Return bands in which a small face with only shoaler neighbours joins the deepest of them."""
    _, shoal, deep = _borders(faces)
    next_shoaler = np.full(len(faces), -1)
    np.maximum.at(next_shoaler, deep, band[shoal])
    filled = (shapely.area(faces) < smallest_mm2) & (next_shoaler >= 0)
    filled[shoal] = False
    _, touched = shapely.STRtree(faces).query(protected, "dwithin", 0.02)
    filled[touched] = False
    return np.where(filled, next_shoaler, band)


def _depth_ranges(faces: np.ndarray, band: np.ndarray, seabed: Seabed) -> tuple[np.ndarray, np.ndarray]:
    """Return each face's least and greatest depth. They span a level if all the source's areas in it do."""
    source = seabed.features.areas
    levels = seabed.levels
    least = source["min_depth"].to_numpy()
    most = source["max_depth"].to_numpy()
    source_deepest_band = np.maximum(
        band_of_sounding(round_shoal(np.nan_to_num(most)), levels), band_of_area(least, levels)
    )
    face = polygon_at(faces, inner_points(shapes_of(source)))
    unset = len(levels) + 1
    deepest_band = np.full(len(faces), unset)
    np.minimum.at(deepest_band, face[face >= 0], source_deepest_band[face >= 0])
    deepest_band = np.where(deepest_band == unset, band, np.maximum(deepest_band, band))
    limits = _band_limits(seabed)
    return limits[band], limits[deepest_band + 1]


def _band_limits(seabed: Seabed) -> np.ndarray:
    """Return the levels, between a depth above all the seabed and one below it."""
    areas = seabed.features.areas
    levels = seabed.levels
    least_sounding = seabed.depth.min(initial=np.inf)
    driest = min(areas["min_depth"].to_numpy().min(), least_sounding - DECIMETRE, levels[0] - DECIMETRE)
    driest = np.floor(driest * 10 + 1e-6) / 10
    deepest_area = np.nanmax([*areas["max_depth"], levels[-1] + 1])
    deepest = max(deepest_area, np.ceil(seabed.depth.max(initial=0)))
    return np.round(np.concatenate([[driest], levels, [deepest]]), 3)
