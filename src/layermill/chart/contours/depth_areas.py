"""The chart's depth areas: faces that tile the water, and the contours between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.covers import Covers
from layermill.chart.source.depths import band_of_area, band_of_sounding, charted
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    chained,
    containing,
    dissolved,
    groups_of,
    keys_of,
    linework,
    parts_of,
    segments_of,
)
from layermill.chart.source.seabed import Seabed

_LARGEST_SPILL_MM2 = 4.0
_GRID_MM = 1e-7  # far above rounding errors, and below every tolerance


@dataclass(frozen=True)
class Areas:
    """Polygons that share their edges vertex for vertex, shoalest first."""

    faces: np.ndarray
    band: np.ndarray
    min_depth: np.ndarray
    max_depth: np.ndarray
    ashore: np.ndarray  # whether it touches land or the limit of the water

    @cached_property
    def borders(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Segments between two faces, the shoaler face on their left, and the deeper one."""
        return _borders(self.faces)

    @cached_property
    def contours(self) -> tuple[np.ndarray, np.ndarray]:
        """Lines with the shoal side on their left, and their depths. On a cliff, only the shoalest."""
        segments, shoal, deep = self.borders
        depth = np.minimum(self.max_depth[shoal], self.min_depth[deep])
        lines: list[Any] = []
        depths: list[float] = []
        for level in np.unique(depth):
            lines.extend(chained(segments[depth == level], directed=True))
            depths.extend([level] * (len(lines) - len(depths)))
        return np.array(lines, object), np.array(depths, float)

    def without_vertices(self, xy: np.ndarray) -> "Areas":
        """These faces with some vertices taken out of every ring that has them."""
        if not len(xy):
            return self
        rings, face = shapely.get_rings(self.faces, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        opened, going = np.diff(ring, append=-1) == 0, np.isin(keys_of(points), keys_of(xy))
        collapsing = np.bincount(ring, opened & ~going)[ring] < 3
        kept = opened & ~(going & ~np.isin(keys_of(points), keys_of(points[collapsing])))
        return replace(
            self, faces=shapely.polygons(shapely.linearrings(points[kept], indices=ring[kept]), indices=face)
        )

    def shoals(self, band: int) -> np.ndarray:
        """For each face, the shoal around it that the contour of `band` closes, or -1."""
        segments, shoal, deep = self.borders
        inside = self.band[deep] <= band
        group = groups_of(len(self.faces), shoal[inside], deep[inside])
        rim = ~inside & (self.band[shoal] <= band)
        starts, ends = keys_of(segments[rim]).T
        open_ = np.append(group[self.ashore], group[shoal[rim][~np.isin(ends, starts)]])
        return np.where(np.isin(group, group[shoal[rim]]) & ~np.isin(group, open_), group, -1)


def _borders(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rings, face = shapely.get_rings(shapely.orient_polygons(faces), return_index=True)
    segments, ring = segments_of(rings)
    middles = keys_of(segments.sum(axis=1))
    order = np.argsort(middles, kind="stable")
    twin = np.flatnonzero(middles[order[1:]] == middles[order[:-1]])
    left, right = order[twin], order[twin + 1]
    shared = face[ring[left]] != face[ring[right]]
    return segments[left[shared]], face[ring[left[shared]]], face[ring[right[shared]]]


def assemble(
    seabed: Seabed, covers: Covers, spared: np.ndarray, smallest_deep_mm2: float, *, snapped: bool = False
) -> Areas:
    """Cut the water along all covers. Deeps too small to read are filled, unless `spared` touches them."""
    outlines = [linework(shape) for shape in [seabed.water, *covers.drawn]]
    lines = shapely.union_all(outlines, grid_size=_GRID_MM if snapped else None)
    faces = parts_of(shapely.polygonize(shapely.get_parts(lines)))
    inner = shapely.get_coordinates(shapely.point_on_surface(faces))
    wet = shapely.intersects_xy(seabed.water, *inner.T)
    band = containing(np.array(covers.drawn, object), inner[wet])
    faces, band = _joined(faces[wet], np.where(band < 0, len(covers.drawn), band))
    faces, band = _joined(faces, _without_spills(faces, band, covers, seabed))
    for _ in covers.drawn:
        if ((filled := _without_small_deeps(faces, band, spared, smallest_deep_mm2)) == band).all():
            break
        faces, band = _joined(faces, filled)
    areas = Areas(
        faces, band, *_depth_ranges(faces, band, seabed), shapely.dwithin(seabed.shores, faces, 1e-6)
    )
    return areas.without_vertices(_idle_vertices(areas))


def _idle_vertices(areas: Areas) -> np.ndarray:
    """Vertices on a straight stretch of contour, left there by lines that have since been hidden."""
    xy, line = shapely.get_coordinates(areas.contours[0], return_index=True)
    place = keys_of(xy)
    sides = np.diff(place)
    idle = (
        np.flatnonzero((line[:-2] == line[2:]) & (np.abs(np.angle(sides[1:] * sides[:-1].conj())) < 1e-7)) + 1
    )
    borders = np.sort(keys_of(areas.borders[0]).ravel())
    alone = np.searchsorted(borders, place[idle], "right") - np.searchsorted(borders, place[idle]) == 2
    return xy[idle[alone]]


def _joined(faces: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces with neighbours of one band made one, shoalest first."""
    _, one, other = _borders(faces)
    same = band[one] == band[other]
    group = groups_of(len(faces), one[same], other[same])
    order = np.lexsort([group, band])
    merged: list[Any] = []
    bands: list[int] = []
    for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        merged.extend(faces[members] if len(members) == 1 else parts_of(dissolved(faces[members])))
        bands.extend([band[members[0]]] * (len(merged) - len(bands)))
    return np.array(merged, object), np.array(bands)


def _without_spills(faces: np.ndarray, band: np.ndarray, covers: Covers, seabed: Seabed) -> np.ndarray:
    """Undo the slivers that a cover leaves on the far side of a pier or spit."""
    _, shoal, deep = _borders(faces)
    beside = np.full(len(faces), len(covers.drawn))
    np.minimum.at(beside, shoal, band[deep])
    spilled = (shapely.area(faces) < _LARGEST_SPILL_MM2) & np.isin(np.arange(len(faces)), shoal)
    spilled &= shapely.dwithin(seabed.land, faces, 1e-6)
    spilled[deep] = False
    for number, must in enumerate(covers.must):
        suspects = np.flatnonzero(spilled & (beside > number))
        spilled[suspects] = ~shapely.intersects(must, faces[suspects])
    if spilled.any():
        face = containing(faces[spilled], seabed.features.xy, 0.01)
        needed = (face >= 0) & (band_of_sounding(seabed.depth, seabed.levels) < beside[spilled][face])
        spilled[np.flatnonzero(spilled)[face[needed]]] = False
    return np.where(spilled, beside, band)


def _without_small_deeps(
    faces: np.ndarray, band: np.ndarray, spared: np.ndarray, smallest_mm2: float
) -> np.ndarray:
    _, shoal, deep = _borders(faces)
    beside = np.full(len(faces), -1)
    np.maximum.at(beside, deep, band[shoal])
    small = (shapely.area(faces) < smallest_mm2) & (beside >= 0)
    small[shoal] = False
    small[shapely.STRtree(faces).query(spared, "dwithin", 0.02)[1]] = False
    return np.where(small, beside, band)


def _depth_ranges(faces: np.ndarray, band: np.ndarray, seabed: Seabed) -> tuple[np.ndarray, np.ndarray]:
    """Each face's limits. They skip levels where all the source's areas in it do."""
    source, levels = seabed.features.areas, seabed.levels
    least, most = source["min_depth"].to_numpy(), source["max_depth"].to_numpy()
    driest = min(least.min(), seabed.depth.min(initial=np.inf) - 0.1, levels[0] - 0.1)
    deepest = max(np.nanmax([*most, levels[-1] + 1]), np.ceil(seabed.depth.max(initial=0)))
    limits = np.round(np.concatenate([[np.floor(driest * 10 + 1e-6) / 10], levels, [deepest]]), 3)
    face = containing(faces, shapely.get_coordinates(shapely.point_on_surface(shapes_of(source))))
    reach = np.maximum(band_of_sounding(charted(np.nan_to_num(most)), levels), band_of_area(least, levels))
    top = np.full(len(faces), len(levels) + 1)
    np.minimum.at(top, face[face >= 0], reach[face >= 0])
    top = np.where(top > len(levels), band, np.maximum(top, band))
    return limits[band], limits[top + 1]
