"""A chart laid over its source, with what the audit's vetoes and measures have in common."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.audit.surface_tests import SurfaceTests, surface_tests
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.features import Features, layer, shapes_of
from layermill.chart.source.geometry import (
    dissolve,
    inner_points,
    parts_of,
    polygon_at,
    prepared_copy,
    union,
)
from layermill.chart.source.seabed import Seabed
from layermill.gis.parallel.pool import parallel_map

#: Lines closer than this on the sheet are in the same place.
TOLERANCE_MM = 0.01


def findings(shapes: Any, detail: str, *values: Any) -> gpd.GeoDataFrame:
    """One row for each shape, with `detail` filled in from that row of `values`."""
    details = [detail.format(*row) for row in zip(*values, strict=True)] if values else [detail] * len(shapes)
    return layer(shapes, detail=np.array(details, object))


def solid(shapes: Any, width_mm: float = TOLERANCE_MM) -> tuple[np.ndarray, np.ndarray]:
    """The polygons in `shapes` that are wider than a sliver, and the shape that each came from."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    wide = shapely.area(parts) > width_mm**2 / 2
    doubtful = wide & (shapely.area(parts) < width_mm * shapely.length(parts))
    wide[doubtful] = ~shapely.is_empty(shapely.buffer(parts[doubtful], -width_mm / 2, quad_segs=1))
    return parts[wide], owner[wide]


class Deepened(NamedTuple):
    """Polygons, with their least depth in the source (-inf on land) and on the chart."""

    polygons: np.ndarray
    source_depth: np.ndarray
    chart_depth: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """A chart and its source on one sheet, with what several checks need. Its areas run shoalest first."""

    chart: Features
    seabed: Seabed

    def work_out(self) -> None:
        """Compute side by side what several checks need, so that they can then run side by side too."""
        costly = ("deepened", "tests", "extent", "water", "shown_source", "shown_face")
        list(parallel_map(partial(getattr, self), costly))

    @cached_property
    def faces(self) -> np.ndarray:
        """The polygons of the chart's depth areas."""
        return shapes_of(self.chart.areas)

    @cached_property
    def water(self) -> Any:
        """All of the chart's depth areas as one shape."""
        return dissolve(self.faces)

    @cached_property
    def source_face(self) -> np.ndarray:
        """The chart's area at each source sounding, or -1."""
        return polygon_at(self.faces, self.seabed.features.xy, TOLERANCE_MM / 10)

    @cached_property
    def shown_face(self) -> np.ndarray:
        """The chart's area at each of its own soundings, or -1."""
        return polygon_at(self.faces, self.chart.xy, TOLERANCE_MM / 10)

    def limit(self, name: str, face: np.ndarray) -> np.ndarray:
        """Return the `min_depth` or `max_depth` of each face, and NaN for -1."""
        return np.append(self.chart.areas[name].to_numpy(float), np.nan)[face]

    @cached_property
    def tests(self) -> SurfaceTests:
        """The tests of the source's soundings against the chart's surface."""
        floor = self.limit("min_depth", self.source_face)
        return surface_tests(self.chart, self.seabed.features.xy, self.seabed.depth, floor)

    @cached_property
    def shown_source(self) -> np.ndarray:
        """The source sounding that each shown one stands for, or -1: in its place, and at most rounded."""
        source = self.seabed.features
        found = np.full(len(self.chart.xy), -1)
        if not len(found) or not len(source.xy):
            return found
        near = cKDTree(source.xy, 64, balanced_tree=False, compact_nodes=False).query_ball_point(
            self.chart.xy, TOLERANCE_MM
        )
        for shown, (depth, others) in enumerate(zip(self.chart.depth, near, strict=True)):
            step = 0.1 if depth < 21 else 0.5 if depth < 31 else 1.0  # how charts round, by IHO S-4
            cut = source.depth[others] - depth
            if (fits := (cut > -1e-3) & (cut < step)).any():
                found[shown] = others[fits.argmax()]
        return found

    @cached_property
    def surveyed(self) -> np.ndarray:
        """Which shown soundings lie where the source can speak for them."""
        return (self.shown_source >= 0) | shapely.intersects_xy(prepared_copy(self.extent), *self.chart.xy.T)

    @cached_property
    def blank(self) -> Any:
        """What the source has as unsurveyed."""
        return union(shapes_of(self.seabed.features.unsurveyed))

    @cached_property
    def extent(self) -> Any:
        """All that the source covers: water, land and unsurveyed areas."""
        return dissolve([self.seabed.water, self.seabed.land, self.blank])

    @cached_property
    def deepened(self) -> Deepened:
        """Where the chart promises more water than a source's depth area or land."""
        land = parts_of(self.seabed.land)
        shapes = np.concatenate([shapes_of(self.seabed.stated_areas), land])
        stated = np.append(self.seabed.stated_areas["min_depth"], [-np.inf] * len(land))
        charted = self.chart.areas["min_depth"].to_numpy()
        faces = self.faces

        def overlap(depth: float) -> tuple[np.ndarray, np.ndarray]:
            deeper = dissolve(faces[charted == depth])
            shoaler = np.flatnonzero(stated < depth - TOLERANCE_M)
            shoaler = shoaler[shapely.intersects(deeper, shapes[shoaler])]
            polygons, _ = solid(deeper & dissolve(shapes[shoaler]))
            return polygons, shoaler

        levels = np.unique(charted)
        found = [Deepened(np.empty(0, object), np.empty(0), np.empty(0))]
        for depth, (polygons, shoaler) in zip(levels, list(parallel_map(overlap, levels)), strict=True):
            beneath = shoaler[polygon_at(shapes[shoaler], inner_points(polygons))]
            found.append(Deepened(polygons, stated[beneath], np.full(len(polygons), depth)))
        return Deepened._make(map(np.concatenate, zip(*found, strict=True)))
