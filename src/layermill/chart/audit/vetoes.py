"""The vetoes, checked on a finished chart against its source. Each check returns its faults as findings.

They run side by side, so a check tests against a `prepared_copy` of a shape that it shares with others.
"""

from collections.abc import Iterator
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.spatial import cKDTree

from layermill.chart.audit.comparison import TOLERANCE_MM, Comparison, findings, solid
from layermill.chart.audit.objects import lost_danger, lost_object, lost_structure
from layermill.chart.source.depths import TOLERANCE_M, round_shoal
from layermill.chart.source.features import concat_layers, shapes_of
from layermill.chart.source.geometry import (
    LINES,
    buffer_union,
    connected_groups,
    first_of_each,
    inner_points,
    linework,
    parts_of,
    polygon_at,
    prepared_copy,
    segments_of,
    shoalest_per_cell,
    union,
)
from layermill.gis.parallel.pool import parallel_calls, parallel_map

UNSURVEYED_TOLERANCE_MM = 0.05

# One sounding stands for all in its cell. The slack allows for that, and for a thinned survey's rim.
_SUPPORT_CELL_MM = 0.5
_SUPPORT_SLACK_MM = 1.5


def deepened_area(comparison: Comparison) -> gpd.GeoDataFrame:
    """Water that is charted in a deeper area than the source states, or over its land."""
    pieces, was, now = comparison.deepened
    source = ["land" if np.isinf(depth) else f"{depth:g} m" for depth in was]
    areas = findings(pieces, "charted as at least {:g} m where the source has {}", now, source)
    return concat_layers([areas, *_overrun_contours(comparison)])


def _overrun_contours(comparison: Comparison) -> Iterator[gpd.GeoDataFrame]:
    """Where a source has contours but no areas: those whose shoal side is charted as deep as they are."""
    contours = comparison.seabed.loose_contours
    least = comparison.chart.areas["min_depth"].to_numpy()
    for depth in np.unique(contours["depth"]):
        deeper = buffer_union(
            union(comparison.faces[least > depth - TOLERANCE_M]), -TOLERANCE_MM, quad_segs=1
        )
        lines = parts_of(linework(shapes_of(contours[contours["depth"] == depth])) & deeper, LINES)
        yield findings(lines, f"the shoal side of the source's {depth:g} m contour is charted as deeper")


def unsupported_depth(comparison: Comparison) -> gpd.GeoDataFrame:
    """Surveyed water that is charted deeper than any depth within the widest gap bridged.

    No interpolation could give that. This looks at the raw depths, not at the surface that was made of them.
    """
    seabed = comparison.seabed
    least = comparison.chart.areas["min_depth"].to_numpy()
    if seabed.max_gap_m is None:
        return findings([], "")
    reach_mm = seabed.max_gap_m * seabed.sheet.mm_per_m + _SUPPORT_SLACK_MM
    source = seabed.unclipped
    lines, line = shapely.get_coordinates(
        shapely.segmentize(shapes_of(source.contours), 0.5), return_index=True
    )
    xy = np.vstack([source.xy, lines])
    depth = np.append(source.depth, source.contours["depth"].to_numpy()[line])
    deepest = shoalest_per_cell(xy, -depth, _SUPPORT_CELL_MM)
    places, face = shapely.get_coordinates(shapely.segmentize(comparison.faces, 1.0), return_index=True)

    def distances_to_support(level: float) -> np.ndarray:
        support = xy[deepest[depth[deepest] > level - TOLERANCE_M]]
        tree = cKDTree(support, 64, balanced_tree=False, compact_nodes=False)
        return tree.query(places[least[face] == level], distance_upper_bound=reach_mm)[0]

    lacking = np.zeros(len(places), bool)
    levels = np.unique(least[least >= 0])
    for level, distance_mm in zip(levels, parallel_map(distances_to_support, levels), strict=True):
        lacking[least[face] == level] = np.isinf(distance_mm)
    wrong = np.flatnonzero(lacking)
    wrong = wrong[shapely.dwithin(prepared_copy(seabed.water), shapely.points(places[wrong]), TOLERANCE_MM)]
    wrong = wrong[
        polygon_at(shapes_of(seabed.stated_areas), places[wrong], TOLERANCE_MM) < 0
    ]  # see `deepened_area`
    wrong = wrong[first_of_each(face[wrong])]
    detail = "charted as at least {:g} m, but no depth surveyed near here is that great"
    return findings(shapely.points(places[wrong]), detail, least[face[wrong]])


def unsafe_sounding(comparison: Comparison) -> gpd.GeoDataFrame:
    """A source sounding shoaler than its depth area. One that is so in the source must be shown."""
    source = comparison.seabed.features
    floor = comparison.limit("min_depth", comparison.source_face)
    unsafe = source.depth < floor - 1e-3
    silted = comparison.seabed.silted
    shown = (
        cKDTree(comparison.chart.xy).query_ball_point(source.xy[silted], TOLERANCE_MM) if len(silted) else []
    )
    unsafe[silted] = [
        not (comparison.chart.depth[near] < source.depth[at] + TOLERANCE_M).any()
        for at, near in zip(silted, shown, strict=True)
    ]
    detail = "a source sounding of {:g} m is shoaler than its depth area, and is not shown"
    return findings(shapely.points(source.xy[unsafe]), detail, source.depth[unsafe])


def _failures(comparison: Comparison, failing: np.ndarray, where: str) -> gpd.GeoDataFrame:
    detail = "a source sounding of {:g} m is shoaler than " + where
    return findings(
        shapely.points(comparison.seabed.features.xy[failing]), detail, comparison.seabed.depth[failing]
    )


def triangle_test(comparison: Comparison) -> gpd.GeoDataFrame:
    """A source sounding shoaler than all corners of the chart's triangle around it."""
    return _failures(comparison, comparison.tests.fails_triangle, "all three charted depths around it")


def edge_test(comparison: Comparison) -> gpd.GeoDataFrame:
    """A source sounding shoaler than both shown soundings that it lies between."""
    return _failures(comparison, comparison.tests.fails_edge, "the two soundings that it lies between")


def contradiction(comparison: Comparison) -> gpd.GeoDataFrame:
    """A shown sounding outside its area's range, unless it is so in the source, on the same side."""
    depth = comparison.chart.depth
    stated = comparison.seabed.stated_areas.sort_values("min_depth")
    least, most = (comparison.limit(name, comparison.shown_face) for name in ("min_depth", "max_depth"))
    area = polygon_at(shapes_of(stated), comparison.chart.xy)
    was_least, was_most = (
        np.append(stated[name].to_numpy(float), np.nan)[area] for name in ("min_depth", "max_depth")
    )
    # A dredged area has no greatest depth, and a sounding may equal its least.
    too_shoal = (depth < least + np.where(np.isnan(most), -TOLERANCE_M, TOLERANCE_M)) & ~(
        depth < was_least + TOLERANCE_M
    )
    too_deep = (depth > most + TOLERANCE_M) & ~(depth > was_most + TOLERANCE_M)
    wrong = (too_shoal | too_deep) & comparison.surveyed
    detail = "a sounding of {:g} m stands in the area from {:g} to {:g} m"
    return findings(
        shapely.points(comparison.chart.xy[wrong]), detail, depth[wrong], least[wrong], most[wrong]
    )


def invented_depth(comparison: Comparison) -> gpd.GeoDataFrame:
    """A shown sounding that is no source sounding, in its place and rounded toward shoal."""
    wrong = comparison.surveyed & (comparison.shown_source < 0)
    detail = "the source has no sounding here that rounds, toward shoal, to {:g} m"
    return findings(shapely.points(comparison.chart.xy[wrong]), detail, comparison.chart.depth[wrong])


def missing_least_depth(comparison: Comparison) -> gpd.GeoDataFrame:
    """A shoal that a contour rings, and that holds no land, shows its least depth or a shoaler area."""
    depth = comparison.seabed.depth
    in_source, on_chart = _least_depth_per_face(comparison)
    missing = set()
    for level, faces in _ringed_shoals(comparison):
        face = faces[in_source[faces].argmin()]
        least = in_source[face]
        is_unshown = least < min(level + TOLERANCE_M, on_chart[faces].min() - TOLERANCE_M)
        area_is_shoaler = least > np.nanmin([*comparison.limit("max_depth", faces), np.inf]) + TOLERANCE_M
        if is_unshown and not area_is_shoaler:
            missing.add(np.flatnonzero((comparison.source_face == face) & (depth == least))[0])
    return _failures(comparison, np.array(sorted(missing), int), "any depth shown on its shoal")


def _least_depth_per_face(comparison: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """Return the least source sounding in each face, and the least sounding or danger shown there."""
    dangers = comparison.chart.dangers.dropna(subset="depth")
    danger_face = polygon_at(comparison.faces, inner_points(shapes_of(dangers)))
    in_source, on_chart = np.full((2, len(comparison.faces) + 1), np.inf)  # the last takes the face -1
    np.minimum.at(in_source, comparison.source_face, comparison.seabed.depth)
    np.minimum.at(on_chart, comparison.shown_face, comparison.chart.depth)
    np.minimum.at(on_chart, danger_face, round_shoal(dangers["depth"]))
    return in_source, on_chart


def _ringed_shoals(comparison: Comparison) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the level and the faces of each shoal that deeper water surrounds."""
    least = comparison.chart.areas["min_depth"].to_numpy()
    (one, other), (at_limit, beyond) = _neighbours(comparison.faces, linework(comparison.water))
    outer_limits = shapely.get_exterior_ring(parts_of(comparison.water))
    shores = linework([*shapes_of(comparison.chart.land), *outer_limits])
    ashore = shapely.dwithin(shores, comparison.faces, TOLERANCE_MM)
    ashore[one[_is_dredged(comparison)[other]]] = True  # the edge of a dredged area is no contour
    for level in np.unique(least)[1:]:
        within = least < level
        joined = within[one] & within[other]
        shoal = connected_groups(len(least), one[joined], other[joined])
        contoured = shoal[one[within[one] & ~within[other]]]
        contour_ends = shoal[at_limit[within[at_limit] & ~within[beyond]]]
        for number in np.setdiff1d(contoured, np.append(shoal[ashore], contour_ends)):
            yield level, np.flatnonzero(shoal == number)


def _is_dredged(comparison: Comparison) -> np.ndarray:
    """Tell which faces are dredged areas: they are among the chart's other objects too."""
    others = comparison.chart.others
    dredged = shapes_of(others[others["s57_class"] == "DRGARE"])
    one, other = shapely.STRtree(dredged).query(comparison.faces)
    is_same = shapely.equals_exact(comparison.faces[one], dredged[other], TOLERANCE_MM)
    return np.isin(np.arange(len(comparison.faces)), one[is_same])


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


def crossing_contours(comparison: Comparison) -> gpd.GeoDataFrame:
    """Contours may end on each other or touch, but not pass through each other or themselves."""
    lines = shapes_of(comparison.chart.contours)
    segments, _ = segments_of(lines)
    pieces = shapely.linestrings(segments)
    one, other = shapely.STRtree(pieces).query(pieces, "crosses")
    spots = shapely.intersection(pieces[one[one < other]], pieces[other[one < other]])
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
    one = inner[:-1][same]
    other = inner[1:][same]
    arms = np.array([place[one + 1], place[other - 1], place[other + 1]]) - place[one]
    onward, *others = np.angle(arms * (place[one - 1] - place[one]).conj()) % (2 * np.pi)
    apart = np.abs(np.sin((np.array([*others, *(others - onward)])) / 2)).min(axis=0) > 1e-9
    return shapely.points(xy[one[apart & ((others[0] < onward) != (others[1] < onward))]])


def misplaced_contour(comparison: Comparison) -> gpd.GeoDataFrame:
    """No contour lies on the shoal side of where the chart's own areas put it.

    With the areas safe, this keeps the lines safe too.
    """
    segments, line = segments_of(shapely.segmentize(shapes_of(comparison.chart.contours), 1.0))
    middles = segments.mean(axis=1)
    depth = comparison.chart.contours["depth"].to_numpy()[line]
    along = segments[:, 1] - segments[:, 0]
    across = TOLERANCE_MM * along[:, ::-1] * [1, -1] / np.hypot(*along.T)[:, None]
    sides = polygon_at(comparison.faces, np.vstack([middles + across, middles - across])).reshape(2, -1)
    least = comparison.limit("min_depth", sides)
    most = np.nan_to_num(comparison.limit("max_depth", sides), nan=np.inf)
    # A line may be no deeper than its deeper side promises, unless it runs within one area's range.
    within = (sides[0] == sides[1]) & (depth < most[0] - TOLERANCE_M)
    wrong = np.flatnonzero((depth > least.max(axis=0) + TOLERANCE_M) & ~within)
    if len(wrong):  # where areas meet in a point, look at all of them
        point, face = shapely.STRtree(comparison.faces).query(
            shapely.points(middles[wrong]), "dwithin", 2 * TOLERANCE_MM
        )
        wrong = np.delete(
            wrong, point[comparison.limit("min_depth", face) > depth[wrong[point]] - TOLERANCE_M]
        )
    wrong = wrong[first_of_each(line[wrong])]
    return findings(
        shapely.points(middles[wrong]), "the {:g} m contour does not fit the depth areas here", depth[wrong]
    )


def gap_or_overlap(comparison: Comparison) -> gpd.GeoDataFrame:
    """Depth areas cover the source's water once, and land stays land. Charted land may cover water."""
    land = union(shapes_of(comparison.chart.land))
    water = comparison.water
    source_land = comparison.seabed.land
    gaps, lost = parallel_calls(
        lambda: solid(comparison.seabed.water - water - land)[0], lambda: solid(source_land - land - water)[0]
    )
    overlaps = np.empty(0, object)
    if shapely.area(comparison.faces).sum() > comparison.water.area + TOLERANCE_MM**2:
        one, other = shapely.STRtree(comparison.faces).query(comparison.faces, "intersects")
        overlaps, _ = solid(comparison.faces[one[one < other]] & comparison.faces[other[one < other]])
    return concat_layers(
        [
            findings(gaps, "no depth area covers this surveyed water"),
            findings(lost, "this land is missing from the chart"),
            findings(overlaps, "depth areas overlap here"),
        ]
    )


def charted_gap(comparison: Comparison) -> gpd.GeoDataFrame:
    """A depth area over water that the source has not surveyed."""
    spanned, _ = solid(comparison.water & comparison.blank, UNSURVEYED_TOLERANCE_MM)
    return findings(spanned, "a depth area spans water that the source has not surveyed")


VETOES = (
    deepened_area,
    unsupported_depth,
    unsafe_sounding,
    triangle_test,
    edge_test,
    contradiction,
    invented_depth,
    lost_danger,
    lost_structure,
    lost_object,
    missing_least_depth,
    crossing_contours,
    misplaced_contour,
    gap_or_overlap,
    charted_gap,
)
