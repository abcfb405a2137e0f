"""The vetoes, checked on a finished chart against its source. Each check returns its faults as findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from layermill.chart.depths import SAME_M, charted
from layermill.chart.features import Features, layer, shapes_of, stacked
from layermill.chart.seabed import Seabed
from layermill.chart.shapes import buffered, containing, linework, parts_of, segments_of, united
from layermill.chart.surface_tests import SurfaceTests, surface_tests

#: Lines closer than this on the sheet are in the same place.
TOLERANCE_MM = 0.01
UNSURVEYED_TOLERANCE_MM = 0.05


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


@dataclass(frozen=True)
class Comparison:
    """A chart and its source on one sheet, with what several checks need. Its areas run shoalest first."""

    chart: Features
    seabed: Seabed

    @cached_property
    def faces(self) -> np.ndarray:
        return shapes_of(self.chart.areas)

    @cached_property
    def water(self) -> Any:
        return united(self.faces)

    @cached_property
    def source_face(self) -> np.ndarray:
        """The chart's area at each source sounding, or -1."""
        return containing(self.faces, self.seabed.features.xy, TOLERANCE_MM / 10)

    @cached_property
    def shown_face(self) -> np.ndarray:
        return containing(self.faces, self.chart.xy, TOLERANCE_MM / 10)

    def limit(self, name: str, face: np.ndarray) -> np.ndarray:
        return np.append(self.chart.areas[name].to_numpy(float), np.nan)[face]

    @cached_property
    def tests(self) -> SurfaceTests:
        floor = self.limit("min_depth", self.source_face)
        return surface_tests(self.chart, self.seabed.features.xy, self.seabed.depth, floor)

    @cached_property
    def shown_source(self) -> np.ndarray:
        """The source sounding that each shown one stands for, or -1: in its place, and at most rounded."""
        source, found = self.seabed.features, np.full(len(self.chart.xy), -1)
        if not len(found) or not len(source.xy):
            return found
        near = cKDTree(source.xy, 64, balanced_tree=False, compact_nodes=False).query_ball_point(
            self.chart.xy, TOLERANCE_MM
        )
        for shown, (depth, others) in enumerate(zip(self.chart.depth, near, strict=True)):
            step = 0.1 if depth < 21 else 0.5 if depth < 31 else 1.0
            cut = source.depth[others] - depth
            if (fits := (cut > -1e-3) & (cut < step)).any():
                found[shown] = others[fits.argmax()]
        return found

    @cached_property
    def surveyed(self) -> np.ndarray:
        """Which shown soundings lie where the source can speak for them."""
        return (self.shown_source >= 0) | shapely.intersects_xy(self.extent, *self.chart.xy.T)

    @cached_property
    def blank(self) -> Any:
        return united(shapes_of(self.seabed.features.unsurveyed))

    @cached_property
    def extent(self) -> Any:
        return united([self.seabed.water, self.seabed.land, self.blank])

    @cached_property
    def deepened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where the chart promises more water than a source's area or land: the polygons and both depths."""
        stated, land = self.seabed.stated, parts_of(self.seabed.land)
        shapes = np.concatenate([shapes_of(stated), land])
        was, now = (
            np.append(stated["min_depth"], [-np.inf] * len(land)),
            self.chart.areas["min_depth"].to_numpy(),
        )
        pieces, depths = [np.empty(0, object)], [np.empty((0, 2))]
        for depth in np.unique(now):
            deeper, shoaler = united(self.faces[now == depth]), np.flatnonzero(was < depth - SAME_M)
            shoaler = shoaler[shapely.intersects(deeper, shapes[shoaler])]
            found, _ = solid(deeper & united(shapes[shoaler]))
            places = shapely.get_coordinates(shapely.point_on_surface(found))
            pieces.append(found)
            depths.append(
                np.column_stack([was[shoaler][containing(shapes[shoaler], places)], [depth] * len(found)])
            )
        return np.concatenate(pieces), np.vstack(depths)[:, 0], np.vstack(depths)[:, 1]


def deepened_area(case: Comparison) -> gpd.GeoDataFrame:
    pieces, was, now = case.deepened
    source = ["land" if np.isinf(depth) else f"{depth:g} m" for depth in was]
    areas = findings(pieces, "charted as at least {:g} m where the source has {}", now, source)
    return stacked([areas, *_overrun_contours(case)])


def _overrun_contours(case: Comparison) -> Iterator[gpd.GeoDataFrame]:
    """Where a source has contours but no areas: those whose shoal side is charted as deep as they are."""
    contours, least = case.seabed.loose_contours, case.chart.areas["min_depth"].to_numpy()
    for depth in np.unique(contours["depth"]):
        deeper = buffered(united(case.faces[least > depth - SAME_M]), -TOLERANCE_MM, quad_segs=1)
        lines = parts_of(linework(shapes_of(contours[contours["depth"] == depth])) & deeper, 1)
        yield findings(lines, f"the shoal side of the source's {depth:g} m contour is charted as deeper")


def unsafe_sounding(case: Comparison) -> gpd.GeoDataFrame:
    """A source sounding shoaler than its depth area. One that is so in the source must be shown."""
    source, floor = case.seabed.features, case.limit("min_depth", case.source_face)
    unsafe = source.depth < floor - 1e-3
    silted = case.seabed.silted
    shown = cKDTree(case.chart.xy).query_ball_point(source.xy[silted], TOLERANCE_MM) if len(silted) else []
    unsafe[silted] = [
        not (case.chart.depth[near] < source.depth[at] + SAME_M).any()
        for at, near in zip(silted, shown, strict=True)
    ]
    detail = "a source sounding of {:g} m is shoaler than its depth area, and is not shown"
    return findings(shapely.points(source.xy[unsafe]), detail, source.depth[unsafe])


def _failures(case: Comparison, failing: np.ndarray, where: str) -> gpd.GeoDataFrame:
    detail = "a source sounding of {:g} m is shoaler than " + where
    return findings(shapely.points(case.seabed.features.xy[failing]), detail, case.seabed.depth[failing])


def triangle_test(case: Comparison) -> gpd.GeoDataFrame:
    return _failures(case, case.tests.fails_triangle, "all three charted depths around it")


def edge_test(case: Comparison) -> gpd.GeoDataFrame:
    return _failures(case, case.tests.fails_edge, "the two soundings that it lies between")


def contradiction(case: Comparison) -> gpd.GeoDataFrame:
    """A shown sounding outside its area's range, unless it is so in the source, on the same side."""
    depth, stated = case.chart.depth, case.seabed.stated.sort_values("min_depth")
    least, most = (case.limit(name, case.shown_face) for name in ("min_depth", "max_depth"))
    area = containing(shapes_of(stated), case.chart.xy)
    was_least, was_most = (
        np.append(stated[name].to_numpy(float), np.nan)[area] for name in ("min_depth", "max_depth")
    )
    # A dredged area has no greatest depth, and a sounding may equal its least.
    too_shoal = (depth < least + np.where(np.isnan(most), -SAME_M, SAME_M)) & ~(depth < was_least + SAME_M)
    too_deep = (depth > most + SAME_M) & ~(depth > was_most + SAME_M)
    wrong = (too_shoal | too_deep) & case.surveyed
    detail = "a sounding of {:g} m stands in the area from {:g} to {:g} m"
    return findings(shapely.points(case.chart.xy[wrong]), detail, depth[wrong], least[wrong], most[wrong])


def invented_depth(case: Comparison) -> gpd.GeoDataFrame:
    wrong = case.surveyed & (case.shown_source < 0)
    detail = "the source has no sounding here that rounds, toward shoal, to {:g} m"
    return findings(shapely.points(case.chart.xy[wrong]), detail, case.chart.depth[wrong])


def lost_danger(case: Comparison) -> gpd.GeoDataFrame:
    """Each danger must be shown whole and no deeper. One of unknown depth must not gain a depth."""
    source, shown = case.seabed.features.dangers, case.chart.dangers
    reach = shapely.buffer(shapes_of(shown), 10 * TOLERANCE_MM, quad_segs=2)
    danger, symbol = shapely.STRtree(reach).query(shapes_of(source), "covered_by")
    was, now = source["depth"].to_numpy(float)[danger], shown["depth"].to_numpy(float)[symbol]
    lost = source.iloc[np.setdiff1d(np.arange(len(source)), danger[np.isnan(now) | (now < was + SAME_M)])]
    return findings(shapes_of(lost), "this {} is missing from the chart, or is shown deeper", lost["kind"])


def missing_least_depth(case: Comparison) -> gpd.GeoDataFrame:
    """A shoal that a contour rings, and that holds no land, shows its least depth or a shoaler area."""
    least = case.chart.areas["min_depth"].to_numpy()
    (one, other), (ending, beyond) = _neighbours(case.faces, linework(case.water))
    shores = linework([*shapes_of(case.chart.land), *shapely.get_exterior_ring(parts_of(case.water))])
    ashore = shapely.dwithin(shores, case.faces, TOLERANCE_MM)
    dangers = case.chart.dangers.dropna(subset="depth")
    danger_face = containing(
        case.faces, shapely.get_coordinates(shapely.point_on_surface(shapes_of(dangers)))
    )
    in_source, on_chart = np.full((2, len(least) + 1), np.inf)
    np.minimum.at(in_source, case.source_face, case.seabed.depth)
    np.minimum.at(
        on_chart,
        np.append(case.shown_face, danger_face),
        np.append(case.chart.depth, charted(dangers["depth"])),
    )
    missing = set()
    for level in np.unique(least)[1:]:
        within = least < level
        joined = within[one] & within[other]
        links = coo_array((np.ones(joined.sum()), (one[joined], other[joined])), shape=(len(least),) * 2)
        shoal = connected_components(links, directed=False)[1]
        open_ = np.append(shoal[ashore], shoal[ending[within[ending] & ~within[beyond]]])
        for number in np.setdiff1d(shoal[one[within[one] & ~within[other]]], open_):
            members = np.flatnonzero(shoal == number)
            if in_source[members].min() < min(level + SAME_M, on_chart[members].min() - SAME_M):
                face = members[in_source[members].argmin()]
                if in_source[face] > case.limit("max_depth", face) + SAME_M:
                    continue
                missing.add(
                    np.flatnonzero((case.source_face == face) & (case.seabed.depth == in_source[face]))[0]
                )
    return _failures(case, np.array(sorted(missing), int), "any depth shown on its shoal")


def _neighbours(faces: np.ndarray, limit: Any) -> tuple[np.ndarray, np.ndarray]:
    """(2, n) pairs of faces, in both orders: those sharing two vertices, and those meeting on `limit`."""
    xy, face = shapely.get_coordinates(faces, return_index=True)
    _, first, vertex = np.unique(
        np.rint(xy * 1e6).view(complex).ravel(), return_index=True, return_inverse=True
    )
    holds = (
        coo_array((np.ones(len(face)), (face, vertex)), shape=(len(faces), len(first))).tocsc() > 0
    ).astype(float)
    shared = np.flatnonzero(holds.sum(axis=0) > 1)
    at_limit = holds[:, shared[shapely.dwithin(limit, shapely.points(xy[first[shared]]), 1e-5)]]
    return np.array((holds @ holds.T > 1).nonzero()), np.array((at_limit @ at_limit.T).nonzero())


def crossing_contours(case: Comparison) -> gpd.GeoDataFrame:
    """Contours may end on each other or touch, but not pass through each other or themselves."""
    lines = shapes_of(case.chart.contours)
    segments, _ = segments_of(lines)
    one, other = (
        shapely.STRtree(pieces := shapely.linestrings(segments)).query(pieces, "crosses")
        if len(lines)
        else np.empty((2, 0), int)
    )
    spots = shapely.intersection(
        shapely.linestrings(segments[one[one < other]]), shapely.linestrings(segments[other[one < other]])
    )
    spots = np.concatenate([spots, _crossings_at_vertices(lines)])
    ends = shapely.multipoints(shapely.get_coordinates(shapely.boundary(lines)))
    return findings(spots[~shapely.dwithin(ends, spots, TOLERANCE_MM)], "contours cross here")


def _crossings_at_vertices(lines: np.ndarray) -> np.ndarray:
    """Shared vertices around which the arms of two passes alternate."""
    xy, line = shapely.get_coordinates(lines, return_index=True)
    place = xy[:, 0] + 1j * xy[:, 1]
    inner = np.flatnonzero(line[:-2] == line[2:]) + 1
    inner = inner[np.argsort(place[inner])]
    same = (place[inner[1:]] == place[inner[:-1]]) & (np.abs(np.diff(inner)) > 1)
    one, other = inner[:-1][same], inner[1:][same]
    arms = np.array([place[one + 1], place[other - 1], place[other + 1]]) - place[one]
    onward, *others = np.angle(arms * (place[one - 1] - place[one]).conj()) % (2 * np.pi)
    apart = np.abs(np.sin((np.array([*others, *(others - onward)])) / 2)).min(axis=0) > 1e-9
    return shapely.points(xy[one[apart & ((others[0] < onward) != (others[1] < onward))]])


def misplaced_contour(case: Comparison) -> gpd.GeoDataFrame:
    """No contour lies on the shoal side of where the chart's own areas put it.

    With the areas safe, this keeps the lines safe too.
    """
    segments, line = segments_of(shapely.segmentize(shapes_of(case.chart.contours), 1.0))
    middles, depth = segments.mean(axis=1), case.chart.contours["depth"].to_numpy()[line]
    along = segments[:, 1] - segments[:, 0]
    across = TOLERANCE_MM * along[:, ::-1] * [1, -1] / np.hypot(*along.T)[:, None]
    sides = containing(case.faces, np.vstack([middles + across, middles - across])).reshape(2, -1)
    least, most = case.limit("min_depth", sides), np.nan_to_num(case.limit("max_depth", sides), nan=np.inf)
    # A line may be no deeper than its deeper side promises, unless it runs within one area's range.
    within = (sides[0] == sides[1]) & (depth < most[0] - SAME_M)
    wrong = np.flatnonzero((depth > least.max(axis=0) + SAME_M) & ~within)
    if len(wrong):  # where areas meet in a point, look at all of them
        point, face = shapely.STRtree(case.faces).query(
            shapely.points(middles[wrong]), "dwithin", 2 * TOLERANCE_MM
        )
        wrong = np.delete(wrong, point[case.limit("min_depth", face) > depth[wrong[point]] - SAME_M])
    wrong = wrong[np.unique(line[wrong], return_index=True)[1]]
    return findings(
        shapely.points(middles[wrong]), "the {:g} m contour does not fit the depth areas here", depth[wrong]
    )


def gap_or_overlap(case: Comparison) -> gpd.GeoDataFrame:
    """Depth areas cover the source's water once, and land stays land. Charted land may cover water."""
    land = united(shapes_of(case.chart.land))
    gaps, _ = solid(case.seabed.water - case.water - land)
    lost, _ = solid(case.seabed.land - land - case.water)
    overlaps = np.empty(0, object)
    if shapely.area(case.faces).sum() > case.water.area + TOLERANCE_MM**2:
        one, other = shapely.STRtree(case.faces).query(case.faces, "intersects")
        overlaps, _ = solid(case.faces[one[one < other]] & case.faces[other[one < other]])
    return stacked(
        [
            findings(gaps, "no depth area covers this surveyed water"),
            findings(lost, "this land is missing from the chart"),
            findings(overlaps, "depth areas overlap here"),
        ]
    )


def charted_gap(case: Comparison) -> gpd.GeoDataFrame:
    spanned, _ = solid(case.water & case.blank, UNSURVEYED_TOLERANCE_MM)
    return findings(spanned, "a depth area spans water that the source has not surveyed")


VETOES = (
    deepened_area,
    unsafe_sounding,
    triangle_test,
    edge_test,
    contradiction,
    invented_depth,
    lost_danger,
    missing_least_depth,
    crossing_contours,
    misplaced_contour,
    gap_or_overlap,
    charted_gap,
)
