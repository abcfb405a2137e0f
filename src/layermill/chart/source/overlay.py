"""Cutting layers: by each other, where the shoalest wins, and by the area to be charted."""

from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.source.features import OBJECT_LAYERS, Features, concat_layers, shapes_of, with_geometry
from layermill.chart.source.geometry import (
    LINES,
    POLYGONS,
    make_valid,
    map_shapes,
    parts_of,
    prepared_copy,
    union,
)


def explode(frame: gpd.GeoDataFrame, shapes: np.ndarray, dimension: int) -> gpd.GeoDataFrame:
    """Give each row its new shape, and return one row for each part that has this dimension."""
    parts, row = shapely.get_parts(shapes, return_index=True)
    kept = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    return with_geometry(frame.iloc[row[kept]].reset_index(drop=True), parts[kept])


def shoalest_wins(areas: gpd.GeoDataFrame, land: Any, owner: np.ndarray) -> gpd.GeoDataFrame:
    """Cut the land, and the shoaler areas of other sources, out of each depth area.

    Parameters
    ----------
    areas : GeoDataFrame
        The depth areas of all sources.
    land : geometry
        All the land.
    owner : ndarray
        A number for each area's source. Areas of one source are taken not to overlap.

    Returns
    -------
    GeoDataFrame
        Depth areas that do not overlap, shoalest first.
    """
    order = np.lexsort([areas["max_depth"], areas["min_depth"]])
    areas = areas.iloc[order]
    shapes = shapes_of(areas)
    islands = parts_of(land)
    by_priority = np.concatenate([islands, shapes])
    owner = np.append(np.full(len(islands), -1), owner[order])
    area, rival = shapely.STRtree(by_priority).query(shapes)
    priority = area + len(islands)
    loses = (rival < priority) & (owner[rival] != owner[priority])
    loser = area[loses]
    winner = rival[loses]

    def remainder(at: int) -> Any:
        pairs = slice(np.searchsorted(loser, at), np.searchsorted(loser, at, "right"))
        shape = prepared_copy(shapes[at])
        winners = by_priority[winner[pairs]]
        winners = winners[shapely.intersects(shape, winners)]
        if not len(winners):
            return shape
        return shape - union(shapely.intersection(winners, shape.envelope.buffer(1, quad_segs=1)))

    losers = np.unique(loser)
    vertices = shapely.get_num_coordinates(shapes[losers])
    shapes[losers] = map_shapes(lambda batch: [remainder(at) for at in batch], losers, vertices)
    return explode(areas, shapes, POLYGONS)


def clip_layer(frame: gpd.GeoDataFrame, within: Any, dimension: int) -> gpd.GeoDataFrame:
    """Clip a layer to a polygon, keeping the parts that have this dimension."""
    return explode(frame, shapely.intersection(shapes_of(frame), within), dimension)


def clip_features(features: Features, within: Any) -> Features:
    """Clip all but the soundings to a polygon. A danger or structure that reaches into it is kept whole."""
    polygons: dict[str, Any] = {
        name: clip_layer(getattr(features, name), within, POLYGONS)
        for name in ("areas", "land", "unsurveyed", "other_datums")
    }
    contours = clip_layer(features.contours, within, LINES)
    objects: dict[str, Any] = {}
    for name in OBJECT_LAYERS:
        frame = getattr(features, name)
        objects[name] = frame[shapely.intersects(within, shapes_of(frame))].reset_index(drop=True)
    others = objects["others"]  # limits and zones may reach far beyond the area
    inside = shapely.intersection(make_valid(shapes_of(others)), within)
    dimension = shapely.get_dimensions(shapes_of(others))
    is_cut = (dimension > 0) & ~shapely.covers(within, shapes_of(others))
    cut = [
        explode(others[is_cut & (dimension == each)], inside[is_cut & (dimension == each)], each)
        for each in (LINES, POLYGONS)
    ]
    objects["others"] = concat_layers([others[~is_cut], *cut])
    return replace(features, contours=contours, **objects, **polygons)
