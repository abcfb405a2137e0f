"""Cutting layers: by each other, where the shoalest wins, and by the area to be charted."""

from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.features import Features, shapes_of
from layermill.chart.shapes import parts_of, united


def with_shapes(frame: gpd.GeoDataFrame, shapes: np.ndarray, dimension: int) -> gpd.GeoDataFrame:
    """One row for each part of `shapes` that has this dimension."""
    parts, row = shapely.get_parts(shapes, return_index=True)
    kept = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    return frame.iloc[row[kept]].reset_index(drop=True).assign(geometry=gpd.array.from_shapely(parts[kept]))


def shoalest_wins(areas: gpd.GeoDataFrame, land: Any) -> gpd.GeoDataFrame:
    areas = areas.sort_values(["min_depth", "max_depth"], kind="stable")
    rivals = np.concatenate([parts_of(land), shapes_of(areas)])
    shapes, shore = shapes_of(areas), len(rivals) - len(areas)
    loser, winner = shapely.STRtree(rivals).query(shapes, "intersects")
    loser, winner = loser[winner < loser + shore], winner[winner < loser + shore]
    for at in np.unique(loser):
        near = shapely.intersection(rivals[winner[loser == at]], shapely.envelope(shapes[at]).buffer(1, 1))
        shapes[at] = shapes[at] - united(near)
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
