"""Traced polygons as features on the map."""

from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.gis.components import label_components
from layermill.gis.execution import Runner
from layermill.gis.grid import Grid
from layermill.gis.ground import areas_m2
from layermill.gis.planes import Plane
from layermill.gis.tracing import trace


def polygon_frame(shapes: np.ndarray, grid: Grid, columns: Mapping[str, Any]) -> gpd.GeoDataFrame:
    """Shapes in pixel coordinates, placed on the map, with `area_m2` unless `columns` has it."""
    placed = grid.shapes_to_world(shapes)
    areas = {} if "area_m2" in columns else {"area_m2": areas_m2(placed, grid.crs)}
    return gpd.GeoDataFrame({**columns, **areas}, geometry=placed, crs=grid.crs)


def trace_values(plane: Plane, runner: Runner) -> np.ndarray:
    """One shape for each value from 1 up: polygons or, if any value has several patches, multipolygons."""
    patches = label_components(plane, runner)
    order = np.argsort(patches.values[1:], kind="stable")
    polygons, values = trace(patches.ids, runner=runner)[order], patches.values[1:][order]
    return polygons if len(values) == values[-1] else shapely.multipolygons(polygons, indices=values - 1)
