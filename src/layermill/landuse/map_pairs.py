"""Two land-use maps on one grid with one list of classes, for `score` and `change`."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import shapely
from affine import Affine

from layermill.errors import InputError
from layermill.gis.files import name_of
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.ops.common_ground import (
    CommonGround,
    ForEach,
    RasterInput,
    VectorInput,
    common_grid,
    on_common_grid,
    read_pair,
)
from layermill.gis.planes import looked_up
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster, open_raster
from layermill.landuse.results import LandUse
from layermill.learn.classes import LabelClass, Labels
from layermill.learn.labels import (
    LabelsLike,
    joint_classes,
    rasterize_labels,
    read_labels,
)

MapLike: TypeAlias = LandUse | LabelsLike

_PLACING = ("gcps", "height", "dem")
# Two vector layers are compared on cells a quarter of their usual edge long, within these numbers of cells.
_CELLS_AN_EDGE = 4
_FEWEST_CELLS = 4e6
_MOST_CELLS = 4e8


@dataclass(frozen=True)
class ClassRaster(RasterInput):
    """A map whose codes are 1 for `classes[0]`, 2 for `classes[1]` and so on."""

    classes: tuple[LabelClass, ...]


def read_maps(
    first: MapLike,
    second: MapLike | VectorInput,
    reading: ReadOptions,
    *,
    fields: ForEach,
    layers: ForEach,
    encodings: ForEach,
) -> tuple[CommonGround, list[LabelClass]]:
    """Put two maps on one grid, with one list of classes.

    Parameters
    ----------
    first, second : LandUse, path, array or GeoDataFrame
        Rasters of class codes, or features with a class field.
    reading : ReadOptions
        How to read rasters, and the `area` to keep to.
    fields, layers, encodings : tuple of str or None
        For each map that is a vector file, its class field, its layer and the encoding of its text.

    Returns
    -------
    ground : CommonGround
        Planes that hold 1 for ``classes[0]``, 2 for ``classes[1]`` and so on.
    classes : list of LabelClass
        The classes of either map.
    """
    crs = reading.get("crs")
    placing = {name: value for name, value in reading.items() if name in _PLACING}
    for_both = {name: value for name, value in reading.items() if name not in (*_PLACING, "area")}

    def read_raster(source: Any, **placed: Any) -> Any:
        return source if isinstance(source, VectorInput) else read_class_raster(source, **for_both, **placed)

    one, other = read_pair(
        first,
        second,
        read_raster,
        prefer="landuse",
        layers=layers,
        encodings=encodings,
        crs=crs,
        placing=placing,
    )
    grid = common_grid(one, other, fine_grid)
    labels = [as_labels(side, grid, field) for side, field in zip((one, other), fields, strict=True)]
    classes, *to_joint = joint_classes(*labels)
    one, other = (
        _with_codes(side, looked_up(own.plane, table), grid)
        for side, own, table in zip((one, other), labels, to_joint, strict=True)
    )
    return on_common_grid(one, other.on(grid).within(reading.get("area"), crs), grid), classes


def read_class_raster(source: Any, **reading: Any) -> ClassRaster:
    """Open a map that is a result, an array or a raster file."""
    if isinstance(source, LandUse):
        ranks = looked_up(source.objects, source.ranks)
        return ClassRaster(ranks, source.raster.grid, "the map", source.classes)
    grid = open_raster(source, **reading).grid
    labels = read_labels(inspect_raster(source, expand_palette=False, **reading), grid)
    return ClassRaster(labels.plane, grid, name_of(source, "the raster"), labels.classes)


def as_labels(side: ClassRaster | VectorInput, grid: Grid, field: str | None) -> Labels:
    """Return a map's classes and its plane of them. A layer is rasterized on `grid`."""
    if isinstance(side, VectorInput):
        return rasterize_labels(side.features, grid, side.name, field)
    return Labels(side.codes, side.classes, side.name)


def _with_codes(side: RasterInput | VectorInput, codes: Any, grid: Grid) -> RasterInput:
    return side.as_raster(codes, grid) if isinstance(side, VectorInput) else replace(side, codes=codes)


def fine_grid(first: VectorInput, _second: VectorInput) -> Grid:
    """Return a grid over the first layer, fine enough for its polygons."""
    shapes = first.shapes
    if not (shapely.area(shapes) > 0).any():
        raise InputError(f"{first.name}: holds no polygons. Give a land-use map.")
    left, bottom, right, top = shapely.total_bounds(shapes)
    extent = (right - left) * (top - bottom)
    usual_edge = np.median(shapely.length(shapes) / shapely.get_num_coordinates(shapes))
    cell = np.clip(
        usual_edge / _CELLS_AN_EDGE, np.sqrt(extent / _MOST_CELLS), np.sqrt(extent / _FEWEST_CELLS)
    )
    rows = int(np.ceil((top - bottom) / cell))
    columns = int(np.ceil((right - left) / cell))
    return Grid((rows, columns), Affine(cell, 0, left, 0, -cell, top), parse_crs(first.crs))
