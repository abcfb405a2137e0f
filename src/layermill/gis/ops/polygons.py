"""Polygonized planes as features on the map, in batches that bound memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import areas_m2, undistorted_m2
from layermill.gis.ops.components import label_components
from layermill.gis.ops.outlines import Outlines
from layermill.gis.ops.polygonize import polygonize_batches, trace_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.vector.packed import PackedFeatures

_Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def polygon_frame(shapes: np.ndarray, grid: Grid, columns: Mapping[str, Any]) -> gpd.GeoDataFrame:
    """Place shapes in pixel coordinates on the map, with their `columns` and, unless given, `area_m2`."""
    placed = grid.shapes_to_world(shapes)
    areas = {} if "area_m2" in columns else {"area_m2": areas_m2(placed, grid.crs)}
    return gpd.GeoDataFrame({**columns, **areas}, geometry=placed, crs=grid.crs)


def packed_polygons(
    ids: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> Iterator[PackedFeatures]:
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
    iterator of PackedFeatures
        Features with the fields and `area_m2`, indexed by their id less one.
    """
    return trace_batches(
        ids, lambda found, outlines: _packed(outlines, found - 1, grid, columns), True, runner
    )


def polygon_batches(
    ids: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> Iterator[gpd.GeoDataFrame]:
    """Do as `packed_polygons`, for features that are to be worked on."""
    return (batch.frame() for batch in packed_polygons(ids, grid, columns, runner))


def _packed(
    outlines: Outlines, rows: np.ndarray, grid: Grid, columns: Mapping[str, np.ndarray]
) -> PackedFeatures:
    """Place outlines in pixel coordinates on the map, each with its row of the `columns`."""
    if grid.placement is not None:  # sides may come to cross, and pixels differ in size
        return _packed_shapes(outlines.shapes(), rows, grid, columns)
    placed = outlines._replace(xy=grid.to_world(outlines.xy))
    wkb = placed.to_wkb()
    fields = {name: values[rows] for name, values in columns.items()}
    if "area_m2" not in fields:
        pixels, centroids = outlines.areas_and_centroids()
        on_map = pixels * abs(grid.transform.determinant), grid.to_world(centroids)
        fields["area_m2"] = undistorted_m2(*on_map, grid.crs, lambda index: shapely.from_wkb(wkb[index]))
    return PackedFeatures(pd.DataFrame(fields, rows), wkb, placed.bounds(), grid.crs)


def _packed_shapes(
    shapes: np.ndarray, rows: np.ndarray, grid: Grid, columns: Mapping[str, np.ndarray]
) -> PackedFeatures:
    frame = polygon_frame(shapes, grid, {name: values[rows] for name, values in columns.items()})
    return PackedFeatures.of(frame.set_axis(rows))


def value_batches(
    plane: Plane, grid: Grid, columns: Mapping[str, np.ndarray], runner: Runner
) -> tuple[str, Iterator[PackedFeatures]]:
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
    kind : str
        ``'Polygon'`` or ``'MultiPolygon'``.
    batches : iterator of PackedFeatures
        Features with the fields and `area_m2`, indexed by their value less one.
    """
    patches = label_components(plane, runner)
    counts = np.bincount(patches.values[1:], minlength=1)
    if counts.max() > 1:
        parts = (
            (patches.values[ids], shapes) for ids, shapes in polygonize_batches(patches.ids, runner=runner)
        )
        joined = _as_multipolygons(parts, counts)
        return "MultiPolygon", (
            _packed_shapes(shapes, values - 1, grid, columns) for values, shapes in joined
        )

    def pack(ids: np.ndarray, outlines: Outlines) -> PackedFeatures:
        return _packed(outlines, patches.values[ids] - 1, grid, columns).in_order()

    return "Polygon", trace_batches(patches.ids, pack, True, runner)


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


def concat_batches(batches: Iterable[gpd.GeoDataFrame | PackedFeatures]) -> gpd.GeoDataFrame:
    """Join batches of features into one frame, in the order of their ids."""
    frames = (batch.frame() if isinstance(batch, PackedFeatures) else batch for batch in batches)
    return pd.concat(frames).sort_index().reset_index(drop=True)
