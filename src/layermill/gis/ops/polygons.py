"""Traced polygons as features on the map."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import areas_m2
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygonize import polygonize_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane

_Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def polygon_frame(shapes: np.ndarray, grid: Grid, columns: Mapping[str, Any]) -> gpd.GeoDataFrame:
    """Shapes in pixel coordinates, placed on the map, with `area_m2` unless `columns` has it."""
    placed = grid.shapes_to_world(shapes)
    areas = {} if "area_m2" in columns else {"area_m2": areas_m2(placed, grid.crs)}
    return gpd.GeoDataFrame({**columns, **areas}, geometry=placed, crs=grid.crs)


def polygon_batches(
    ids: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> Iterator[gpd.GeoDataFrame]:
    """Each id's polygon with its row of `columns`, a batch at a time. Rows count from id 1."""
    return _framed(polygonize_batches(ids, runner=runner), grid, columns)


def value_batches(
    plane: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> Iterator[gpd.GeoDataFrame]:
    """`polygon_batches` for values from 1 up. If any has several patches, all become multipolygons."""
    patches = label_components(plane, runner)
    batches = (
        (patches.values[ids], shapes) for ids, shapes in polygonize_batches(patches.ids, runner=runner)
    )
    counts = np.bincount(patches.values[1:], minlength=1)
    return _framed(_gathered(batches, counts) if counts.max() > 1 else batches, grid, columns)


def _gathered(batches: _Batches, counts: np.ndarray) -> _Batches:
    """Hold a value's patches back until all of them have come."""
    values, shapes = np.empty(0, np.intp), np.empty(0, object)
    for more_values, more_shapes in batches:
        values, shapes = np.append(values, more_values), np.append(shapes, more_shapes)
        whole = (np.bincount(values, minlength=len(counts)) == counts)[values]
        order = np.argsort(values[whole], kind="stable")
        ready, owners = np.unique(values[whole][order], return_inverse=True)
        if len(ready):
            yield ready, shapely.multipolygons(shapes[whole][order], indices=owners)
        values, shapes = values[~whole], shapes[~whole]


def _framed(batches: _Batches, grid: Grid, columns: Mapping[str, np.ndarray]) -> Iterator[gpd.GeoDataFrame]:
    for ids, shapes in batches:
        order = np.argsort(ids, kind="stable")
        rows = ids[order] - 1
        frame = polygon_frame(shapes[order], grid, {name: values[rows] for name, values in columns.items()})
        yield frame.set_axis(rows)


def concat_batches(batches: Iterable[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """All the batches at once, in the order of their ids."""
    return pd.concat(batches).sort_index().reset_index(drop=True)
