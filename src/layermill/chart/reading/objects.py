"""Sort S-57 objects into a chart's layers. None is left out."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.s57.catalogue import (
    COMPILED,
    DANGER_KINDS,
    FLOATING,
    STRUCTURE_KINDS,
    base_class,
)
from layermill.chart.source.features import layer, shapes_of
from layermill.chart.source.geometry import LINES, POLYGONS

# Values of WATLEV: partly submerged at high water, covers and uncovers, awash, and floating.
_AT_THE_SURFACE = (1, 4, 5, 7)
# For these, DRVAL1 is the water over something laid on the bottom, not that of a route or an area.
_LAID = ("PIPSOL", "CBLSUB")


def sort_objects(objects: gpd.GeoDataFrame) -> dict[str, Any]:
    """Share out objects other than soundings among the layers of `Features`.

    Parameters
    ----------
    objects : GeoDataFrame
        Objects with their `s57_class` and attributes.

    Returns
    -------
    dict
        Layers by their names in `Features`.
    """
    blank = pd.Series(np.nan, objects.index)
    valsou, valdco, least, most, water_level = (
        pd.to_numeric(objects.get(name, blank)).astype(float)
        for name in ("VALSOU", "VALDCO", "DRVAL1", "DRVAL2", "WATLEV")
    )
    name = objects["s57_class"].map(base_class).astype(object)
    shapes = shapes_of(objects)
    dimension = shapely.get_dimensions(shapes)
    is_placed = dimension >= 0
    is_polygon = dimension == POLYGONS

    is_land = is_polygon & name.isin(["LNDARE", *FLOATING])
    is_water = is_polygon & name.isin(["DEPARE", "DRGARE"])
    is_area = is_water & least.notna()
    is_contour = (dimension == LINES) & (name == "DEPCNT") & valdco.notna()
    is_unsurveyed = (is_polygon & (name == "UNSARE")) | (is_water & ~is_area)
    is_danger = is_placed & ~is_land & (name.isin(list(DANGER_KINDS)) | valsou.notna())
    is_in_the_way = (water_level.isin(_AT_THE_SURFACE)) | (name.isin(_LAID) & least.notna())
    is_structure = is_placed & ~is_danger & (name.isin(list(STRUCTURE_KINDS)) | is_in_the_way)
    is_other = is_placed & ~is_danger & ~is_structure & ~name.isin(COMPILED)

    structure_kind = name.map(STRUCTURE_KINDS | dict.fromkeys(_LAID, "pipeline_or_cable")).fillna("drying")
    dangers = objects.assign(kind=name.map(DANGER_KINDS).fillna("obstruction"), depth=valsou)
    return {
        "contours": layer(shapes[is_contour], depth=valdco[is_contour]),
        "areas": layer(shapes[is_area], min_depth=least[is_area], max_depth=most[is_area]),
        "land": _rows(objects.filter(["OBJNAM", "NOBJNM", "geometry"]), is_land),
        "unsurveyed": layer(shapes[is_unsurveyed]),
        "dangers": _rows(dangers.drop(columns="VALSOU", errors="ignore"), is_danger),
        "structures": _rows(objects.assign(kind=structure_kind), is_structure),
        "others": _rows(objects, is_other),
    }


def _rows(objects: gpd.GeoDataFrame, chosen: Any) -> gpd.GeoDataFrame:
    """Return some objects, without the attributes that none of them has."""
    rows = objects[np.asarray(chosen)].reset_index(drop=True)
    needed = rows.columns.isin(["s57_class", "kind", "depth", "geometry"])
    return rows.loc[:, needed | rows.notna().any().to_numpy()]
