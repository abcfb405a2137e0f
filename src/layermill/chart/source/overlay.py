"""Cutting layers: by each other, where the shoalest wins, and by the area to be charted."""

import copy
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import parts_of, united
from layermill.chart.source.threads import dealt


def with_shapes(frame: gpd.GeoDataFrame, shapes: np.ndarray, dimension: int) -> gpd.GeoDataFrame:
    """One row for each part of `shapes` that has this dimension."""
    parts, row = shapely.get_parts(shapes, return_index=True)
    kept = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    return frame.iloc[row[kept]].reset_index(drop=True).assign(geometry=gpd.array.from_shapely(parts[kept]))


def shoalest_wins(areas: gpd.GeoDataFrame, land: Any, owner: np.ndarray) -> gpd.GeoDataFrame:
    """Each area less the land, and less the shoaler areas of any other `owner`."""
    order = np.lexsort([areas["max_depth"], areas["min_depth"]])
    areas, shores = areas.iloc[order], parts_of(land)
    shapes, owner = shapes_of(areas), np.append(np.full(len(shores), -1), owner[order])
    rivals = np.concatenate([shores, shapes])
    loser, winner = shapely.STRtree(rivals).query(shapes)
    wins = (winner < loser + len(shores)) & (owner[winner] != owner[loser + len(shores)])
    loser, winner = loser[wins], winner[wins]

    def remainder(at: int) -> Any:
        near = rivals[winner[np.searchsorted(loser, at) : np.searchsorted(loser, at, "right")]]
        shapely.prepare(own := copy.copy(shapes[at]))
        near = near[shapely.intersects(own, near)]
        return own - united(shapely.intersection(near, own.envelope.buffer(1, 1))) if len(near) else own

    losers, vertices = np.unique(loser), shapely.get_num_coordinates(shapes)
    shapes[losers] = dealt(lambda some: [remainder(at) for at in some], losers, vertices[losers])
    return with_shapes(areas, shapes, 2)


def clipped_layer(frame: gpd.GeoDataFrame, within: Any, dimension: int) -> gpd.GeoDataFrame:
    return with_shapes(frame, shapely.intersection(shapes_of(frame), within), dimension)


def clipped(features: Features, frame: Any) -> Features:
    dimensions = {"contours": 1, "areas": 2, "land": 2, "unsurveyed": 2, "other_datums": 2}
    cut: dict[str, Any] = {
        name: clipped_layer(getattr(features, name), frame, d) for name, d in dimensions.items()
    }
    inside = shapely.intersects(frame, shapes_of(features.dangers))
    return replace(features, dangers=features.dangers[inside].reset_index(drop=True), **cut)
