"""Polygonized planes as features on the map, in batches that bound memory."""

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
    """Place shapes in pixel coordinates on the map, with their `columns` and, unless given, `area_m2`."""
    placed = grid.shapes_to_world(shapes)
    areas = {} if "area_m2" in columns else {"area_m2": areas_m2(placed, grid.crs)}
    return gpd.GeoDataFrame({**columns, **areas}, geometry=placed, crs=grid.crs)


def polygon_batches(
    ids: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> Iterator[gpd.GeoDataFrame]:
    """Make a polygon feature of each id.

    Parameters
    ----------
    ids : Plane
        Ids from 1, each one 4-connected patch. 0 is background.
    grid : Grid
        Where the pixels lie.
    columns : mapping
        Each field's values, one for each id from 1.
    runner : Runner
        Where tiles are worked on.

    Returns
    -------
    iterator of GeoDataFrame
        Features with the fields and `area_m2`, indexed by their id less one.
    """
    return _as_features(polygonize_batches(ids, runner=runner), grid, columns)


def value_batches(
    plane: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> Iterator[gpd.GeoDataFrame]:
    """Make a feature of each value. If any value has several patches, all features are multipolygons.

    Parameters
    ----------
    plane : Plane
        Values from 1. 0 is background.
    grid : Grid
        Where the pixels lie.
    columns : mapping
        Each field's values, one for each value from 1.
    runner : Runner
        Where tiles are worked on.

    Returns
    -------
    iterator of GeoDataFrame
        Features with the fields and `area_m2`, indexed by their value less one.
    """
    patches = label_components(plane, runner)
    batches = (
        (patches.values[ids], shapes) for ids, shapes in polygonize_batches(patches.ids, runner=runner)
    )
    counts = np.bincount(patches.values[1:], minlength=1)
    return _as_features(_as_multipolygons(batches, counts) if counts.max() > 1 else batches, grid, columns)


def _as_multipolygons(batches: _Batches, counts: np.ndarray) -> _Batches:
    """Join each value's patches, holding them back until all `counts[value]` of them have come."""
    values, shapes = np.empty(0, np.intp), np.empty(0, object)
    for more_values, more_shapes in batches:
        values = np.append(values, more_values)
        shapes = np.append(shapes, more_shapes)
        whole = (np.bincount(values, minlength=len(counts)) == counts)[values]
        order = np.argsort(values[whole], kind="stable")
        ready, owners = np.unique(values[whole][order], return_inverse=True)
        if len(ready):
            yield ready, shapely.multipolygons(shapes[whole][order], indices=owners)
        values, shapes = values[~whole], shapes[~whole]


def _as_features(
    batches: _Batches, grid: Grid, columns: Mapping[str, np.ndarray]
) -> Iterator[gpd.GeoDataFrame]:
    for ids, shapes in batches:
        order = np.argsort(ids, kind="stable")
        rows = ids[order] - 1
        frame = polygon_frame(shapes[order], grid, {name: values[rows] for name, values in columns.items()})
        yield frame.set_axis(rows)


def concat_batches(batches: Iterable[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """Join batches of features into one frame, in the order of their ids."""
    return pd.concat(batches).sort_index().reset_index(drop=True)
