"""Generalise dangers. A crowd becomes its controlling dangers, within a danger line round the rest."""

from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.hazards.coast import simplified_outward
from layermill.chart.render import labels
from layermill.chart.source.depths import TOLERANCE_M, round_shoal
from layermill.chart.source.features import concat_layers, layer, shapes_of, with_geometry
from layermill.chart.source.geometry import POINTS, POLYGONS, connected_groups, inner_points, parts_of, union

#: Dangers whose symbols or depths come nearer to each other than this are a crowd.
CROWD_GAP_MM = 0.8

_LINE_OFFSET_MM = 1.2  # how far a danger line keeps from the dangers within it
_FOUL_AREA = 6  # S-57's CATOBS

# S-57's water levels (WATLEV), from the highest, with the depth by which each ranks if it states none.
_RANKING_DEPTH_M = {2: -3.0, 1: -2.0, 7: -1.5, 4: -1.0, 5: 0.0, 3: 0.05}
_SUBMERGED = 3


def generalise_dangers(dangers: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Thin crowds of dangers, so that every one lies in or under something at least as shoal.

    Parameters
    ----------
    dangers : GeoDataFrame
        The source's, on the sheet.

    Returns
    -------
    GeoDataFrame
        The dangers to show, with depths rounded toward shoal, followed by the new danger lines.
    """
    dangers = dangers.assign(depth=round_shoal(dangers["depth"])).reset_index(drop=True)
    if dangers.empty:
        return dangers
    shapes = shapes_of(dangers)
    controller = _controllers(dangers)
    is_shown = controller == np.arange(len(dangers))
    hidden = np.flatnonzero(~is_shown)
    unguarded = hidden[~_guarded(dangers.iloc[hidden], dangers[is_shown])]
    lines = _danger_lines(dangers, unguarded, controller[unguarded])
    is_area = is_shown & (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON)
    shapes[is_area] = [_one_polygon(shape) for shape in simplified_outward(shapes[is_area])]
    return concat_layers([with_geometry(dangers, shapes)[is_shown], lines])


def _one_polygon(shape: Any) -> Any:
    parts = parts_of(shape)
    return parts[0] if len(parts) == 1 else shape


def _water_levels(dangers: gpd.GeoDataFrame) -> np.ndarray:
    return dangers.reindex(columns=["WATLEV"])["WATLEV"].to_numpy(float, na_value=np.nan)


def _ranking_depths(dangers: gpd.GeoDataFrame) -> np.ndarray:
    """Return each danger's depth, or else one that its water level suggests. An islet is shoalest."""
    unknown_m = _RANKING_DEPTH_M[_SUBMERGED]
    suggested = np.array([_RANKING_DEPTH_M.get(level, unknown_m) for level in _water_levels(dangers)])
    depth = dangers["depth"].to_numpy(float)
    return np.where(dangers["kind"] == "islet", -np.inf, np.where(np.isnan(depth), suggested, depth))


def _controllers(dangers: gpd.GeoDataFrame) -> np.ndarray:
    """Return for each danger the shoalest one whose symbol is in its way, which may be itself.

    Islets and dangers larger than a symbol are always shown.
    """
    shapes = shapes_of(dangers)
    left, bottom, right, top = shapely.bounds(shapes).T
    is_spot = np.hypot(right - left, top - bottom) < 2 * labels.SYMBOL_RADIUS_MM
    is_islet = (dangers["kind"] == "islet").to_numpy()
    spots = np.flatnonzero(is_spot)
    spots = spots[np.argsort(_ranking_depths(dangers)[spots], kind="stable")]
    inks = labels.danger_inks(inner_points(shapes[spots]), dangers["depth"].to_numpy(float)[spots])
    tree = shapely.STRtree(inks)
    controller = np.arange(len(dangers))
    is_free = ~is_islet[spots]
    for at, spot in enumerate(spots):
        if is_free[at]:  # an islet controls nothing: it would not warn of the water around it
            near = tree.query(inks[at], "dwithin", CROWD_GAP_MM)
            near = near[is_free[near]]
            controller[spots[near]] = spot
            is_free[near] = False
    return controller


def _guarded(hidden: gpd.GeoDataFrame, shown: gpd.GeoDataFrame) -> np.ndarray:
    """Tell which hidden dangers lie in a shown danger area that claims no more depth than they have."""
    areas = shown[shapely.get_dimensions(shapes_of(shown)) == POLYGONS]
    danger, area = shapely.STRtree(shapes_of(areas)).query(shapes_of(hidden), "covered_by")
    claimed = areas["depth"].to_numpy(float)[area]
    is_safe = np.isnan(claimed) | (claimed < hidden["depth"].to_numpy(float)[danger] + TOLERANCE_M)
    return np.isin(np.arange(len(hidden)), danger[is_safe])


def _danger_lines(dangers: gpd.GeoDataFrame, hidden: np.ndarray, controller: np.ndarray) -> gpd.GeoDataFrame:
    """Draw a line round each controlling danger and those that it hides. Lines that touch become one."""
    shapes = shapes_of(dangers)
    crowds = [np.append(hidden[controller == one], one) for one in np.unique(controller)]
    hulls = shapely.convex_hull([shapely.geometrycollections(shapes[crowd]) for crowd in crowds])
    rings = shapely.simplify(shapely.buffer(hulls, _LINE_OFFSET_MM, quad_segs=3), 0.02)
    group = connected_groups(len(rings), *shapely.STRtree(rings).query(rings, "intersects"))
    depth = dangers["depth"].to_numpy(float)
    water_level = _water_levels(dangers)
    outlines = []
    least = []
    highest = []
    for number in np.unique(group):
        members = np.concatenate([crowds[at] for at in np.flatnonzero(group == number)])
        outlines.append(_one_polygon(union(rings[group == number])))
        least.append(depth[members].min())  # unknown, if any is
        highest.append(next((level for level in _RANKING_DEPTH_M if level in water_level[members]), np.nan))
    return layer(
        outlines,
        kind="obstruction",
        depth=np.array(least, float),
        s57_class="OBSTRN",
        CATOBS=float(_FOUL_AREA),
        WATLEV=np.array(highest, float),
    )


def giving_way(dangers: gpd.GeoDataFrame, outlines: np.ndarray) -> gpd.GeoDataFrame:
    """Turn each point danger whose depth would overprint one of these labels into a small danger area."""
    shapes = shapes_of(dangers)
    depth = dangers["depth"].to_numpy(float)
    spots = np.flatnonzero((shapely.get_dimensions(shapes) == POINTS) & ~np.isnan(depth))
    inks = labels.outlines_of(inner_points(shapes[spots]), depth[spots])
    crowded = spots[np.unique(shapely.STRtree(outlines).query(inks, "intersects")[0])]
    if not len(crowded):
        return dangers
    shapes[crowded] = shapely.buffer(shapes[crowded], _LINE_OFFSET_MM, quad_segs=3)
    classes = dangers.reindex(columns=["s57_class"])["s57_class"].to_numpy(object).copy()
    classes[crowded[dangers["kind"].to_numpy()[crowded] == "rock"]] = "OBSTRN"  # S-57 has no area of rock
    return with_geometry(dangers, shapes).assign(s57_class=classes)
