"""The rules of IHO S-58 that bear on what layermill writes, checked on a cell as GDAL reads it back."""

from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.s57.catalogue import attribute_columns, classes, classes_by_code
from layermill.chart.s57.contents import COORDINATE_FACTOR, DEPTH_FACTOR
from layermill.chart.s57.encoding import SKIN_CLASSES
from layermill.chart.s57.gdal import read_objects
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import LINES, POLYGONS, segments_of


def broken_rules(path: Path, objects: gpd.GeoDataFrame) -> list[str]:
    """Check a cell that was written from `objects`, and say in words what is wrong with it."""
    read = read_objects(str(path)).sort_values("RCID", ignore_index=True)
    read["s57_class"] = [classes_by_code()[code].acronym for code in read["OBJL"]]
    if read["s57_class"].tolist() != objects["s57_class"].tolist():
        return ["it does not read back with the objects that were written"]
    factors = [COORDINATE_FACTOR, COORDINATE_FACTOR, DEPTH_FACTOR]
    shapes = shapely.transform(
        shapes_of(read), lambda xyz: np.rint(xyz * factors[: xyz.shape[1]]), include_z=None
    )
    return [
        *_read_back(read, shapes, objects),
        *_geometry(read, shapes),
        *_tiling(read, shapes),
        *_values(read),
    ]


def _counted(wrong: np.ndarray | pd.Series, read: pd.DataFrame, fault: str) -> Iterator[str]:
    if wrong.any():
        yield f"{fault} ({wrong.sum()}, such as a {read['s57_class'][np.asarray(wrong)].iloc[0]})"


def _read_back(read: pd.DataFrame, shapes: np.ndarray, objects: gpd.GeoDataFrame) -> Iterator[str]:
    """Every shape, depth and attribute reads back as it was meant."""
    meant = shapes_of(objects)
    differs = ~shapely.equals_identical(shapely.normalize(shapes), shapely.normalize(meant))
    differs &= ~shapely.is_missing(meant)
    unsure = differs & ~shapely.has_z(meant)  # a line may start elsewhere, or run the other way
    differs[unsure] = ~shapely.equals(shapes[unsure], meant[unsure])
    yield from _counted(differs, read, "shapes or depths read back changed")
    absent = pd.Series(np.nan, read.index)
    for name, values in attribute_columns(objects).items():
        having = [acronym for acronym, each in classes().items() if name in each.attributes]
        is_meant = objects["s57_class"].isin(having) & values.notna() & (values != "")
        got = read.get(name, absent)
        is_lost = got.isna()
        if values.dtype.kind in "fi":
            is_lost |= ~np.isclose(pd.to_numeric(got, errors="coerce").astype(float), values.astype(float))
        yield from _counted(is_meant & is_lost, read, f"{name} reads back changed")


def _geometry(read: pd.DataFrame, shapes: np.ndarray) -> Iterator[str]:
    dimension = shapely.get_dimensions(shapes)
    is_allowed = [
        own < 0 or own in classes()[name].dimensions
        for name, own in zip(read["s57_class"], dimension, strict=True)
    ]
    yield from _counted(~np.array(is_allowed), read, "objects have a kind of shape that their class forbids")
    is_polygon = dimension == POLYGONS
    yield from _counted(
        is_polygon & ~shapely.is_valid(shapes), read, "areas are not closed or cross themselves"
    )
    yield from _counted(read["LNAM"].duplicated(), read, "objects share an identifier")


def _tiling(read: pd.DataFrame, shapes: np.ndarray) -> Iterator[str]:
    """Each side of a skin area is the reversed side of one other, or a side of the cell's coverage."""

    def sides(is_chosen: pd.Series) -> list[bytes]:
        rings = shapely.get_rings(shapely.orient_polygons(shapes[is_chosen.to_numpy()]))
        return [side.tobytes() for side in segments_of(rings)[0] + 0.0]

    def reversed_side(side: bytes) -> bytes:
        half = len(side) // 2
        return side[half:] + side[:half]

    dimension = shapely.get_dimensions(shapes)
    is_skin = read["s57_class"].isin(SKIN_CLASSES) & (dimension == POLYGONS)
    inner = sides(is_skin)
    distinct = set(inner)
    unshared = {side for side in distinct if reversed_side(side) not in distinct}
    limit = set(sides((read["s57_class"] == "M_COVR") & (read["CATCOV"] == 1)))
    if len(distinct) < len(inner) or unshared != limit:
        yield "the areas of group 1 do not tile the cell's coverage"
    yield from _counted(is_skin != (read["GRUP"] == 1), read, "objects are in the wrong group")
    is_coast = (read["s57_class"] == "COALNE") & (dimension == LINES)
    if any(side.tobytes() not in distinct for side in segments_of(shapes[is_coast.to_numpy()])[0] + 0.0):
        yield "the coastline leaves the edge of the land"


def _values(read: pd.DataFrame) -> Iterator[str]:
    least, most, level = (read.reindex(columns=[name])[name] for name in ("DRVAL1", "DRVAL2", "VALDCO"))
    is_area = read["s57_class"] == "DEPARE"
    yield from _counted(
        is_area & (least.isna() | (least > most)), read, "depth ranges are missing or reversed"
    )
    yield from _counted((read["s57_class"] == "DEPCNT") & level.isna(), read, "contours have no depth")
    known = set(read["LNAM"])
    pointers = read.reindex(columns=["LNAM_REFS"])["LNAM_REFS"].dropna()
    if any(name not in known for names in pointers for name in names):
        yield "objects point to others that are not in the cell"
