"""A chart as the objects of one S-57 cell, on the cell's grid of whole numbers."""

from dataclasses import replace
from functools import partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.s57.catalogue import FLOATING, base_class, classes
from layermill.chart.s57.skin import SNAP, build_skin
from layermill.chart.source.features import Features, concat_layers, layer, shapes_of, with_geometry
from layermill.chart.source.geometry import (
    LINES,
    POINTS,
    POLYGONS,
    dissolve,
    make_valid,
    map_shapes,
    parts_of,
    union,
)
from layermill.chart.source.overlay import explode
from layermill.chart.source.sheet import reproject
from layermill.errors import OptionError
from layermill.gis.parallel.pool import meanwhile

#: Coordinates are stored in units of one degree over this, and depths of one metre over that.
COORDINATE_FACTOR = 10_000_000
DEPTH_FACTOR = 10

_METRES_PER_UNIT = 111_320 / COORDINATE_FACTOR
_CRACK_MM = 0.02
_MARGIN_MM = 2.0
_SOUNDINGS_PER_OBJECT = 2000
_OWN_CLASSES = ("M_COVR", "M_CSCL", "DRGARE")  # written anew, or as part of the skin
_UNASSESSED = 6  # the zone of confidence U


def cell_objects(chart: Features) -> gpd.GeoDataFrame:
    """Lay a chart out as S-57 objects.

    Parameters
    ----------
    chart : Features
        The chart in its own CRS. Its dredged areas, among `others`, take the place of its depth areas.

    Returns
    -------
    GeoDataFrame
        Objects with their `s57_class` and attributes. Soundings are groups of points with the depth as Z.
    """
    assert chart.scale is not None
    gridded = chart.map_coordinates(partial(_to_grid, crs=chart.crs))
    units_per_mm = chart.scale / 1000 / _METRES_PER_UNIT
    structures = gridded.structures
    is_floating = structures["s57_class"].map(base_class).isin(FLOATING) & _is_polygon(structures)
    others = gridded.others[~gridded.others["s57_class"].isin(_OWN_CLASSES)]
    areas = _areas(gridded, structures[is_floating])
    margin = _MARGIN_MM * units_per_mm
    covered = meanwhile(_covered, areas, margin / 100)
    objects = _rounded(concat_layers([_dangers(gridded.dangers), structures[~is_floating], others]))
    beyond = _beyond(covered(), [*shapes_of(objects), *shapely.points(gridded.xy)], margin)
    skin = build_skin(concat_layers([areas, beyond]), gridded.contours, max(SNAP, _CRACK_MM * units_per_mm))
    coverage = meanwhile(_coverage, skin.cover)
    unassessed = _unassessed(skin.areas, objects, _CRACK_MM * units_per_mm)
    made = concat_layers(
        [
            coverage(),
            unassessed,
            skin.areas,
            skin.contours,
            skin.coast,
            _soundings(replace(gridded, xy=np.rint(gridded.xy))),
            objects,
        ]
    )
    if "SCAMIN" in made:  # set for the source's scale, it would hide the object at this one
        made["SCAMIN"] = made["SCAMIN"].where(made["SCAMIN"] > chart.scale)
    return made


def _to_grid(xy: np.ndarray, crs: Any) -> np.ndarray:
    degrees = reproject(xy, crs, 4326)
    if len(degrees) and (np.abs(degrees[:, 0]).max() > 180 + 1e-7 or np.ptp(degrees[:, 0]) > 180):
        raise OptionError("An S-57 cell cannot cross the 180th meridian. Chart each side apart, with `area`.")
    return degrees * COORDINATE_FACTOR


def _is_polygon(objects: gpd.GeoDataFrame) -> np.ndarray:
    return shapely.get_dimensions(shapes_of(objects)) == POLYGONS


def _dangers(dangers: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """A danger is an obstruction where its own class cannot have its shape, or its depth."""
    dimension = shapely.get_dimensions(shapes_of(dangers))
    fits = [
        name in classes()
        and own in classes()[name].dimensions
        and (np.isnan(depth) or "VALSOU" in classes()[name].attributes)
        for name, own, depth in zip(dangers["s57_class"], dimension, dangers["depth"], strict=True)
    ]
    name = np.where(fits, dangers["s57_class"], "OBSTRN")
    return dangers.assign(s57_class=name, VALSOU=dangers["depth"]).drop(columns="depth")


def _rounded(objects: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Round objects to the grid, one for each part. A collection stays one."""
    is_collection = objects["s57_class"].str.startswith("C_").to_numpy(bool)
    placed = objects[~is_collection]
    shapes = shapes_of(placed)
    dimension = shapely.get_dimensions(shapes)
    is_polygon = dimension == POLYGONS
    shapes[is_polygon] = map_shapes(
        lambda batch: shapely.set_precision(make_valid(batch), 1), shapes[is_polygon]
    )
    shapes[~is_polygon] = shapely.remove_repeated_points(shapely.transform(shapes[~is_polygon], np.rint))
    # What is too small to have a length or an area on the grid gets the least that there is.
    for at in np.flatnonzero((dimension > POINTS) & (shapely.length(shapes) == 0)):
        x, y = np.rint(shapely.get_coordinates(placed.geometry.iloc[at])[0])
        shapes[at] = (
            shapely.box(x, y, x + 1, y + 1) if is_polygon[at] else shapely.LineString([(x, y), (x + 1, y)])
        )
    parts = [
        explode(placed[dimension == each], shapes[dimension == each], each)
        for each in (POINTS, LINES, POLYGONS)
    ]
    single = concat_layers(parts)
    single = single[(shapely.get_dimensions(shapes_of(single)) == POINTS) | (single.length > 0)]
    collections = with_geometry(objects[is_collection], np.full(is_collection.sum(), None))
    return concat_layers([single, collections])


def _areas(chart: Features, floating: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return the areas of the skin, in the order in which they cover each other."""
    dredged = chart.others[(chart.others["s57_class"] == "DRGARE") & _is_polygon(chart.others)]
    water = chart.areas.sort_values("min_depth", kind="stable")
    return concat_layers(
        [
            floating,
            chart.land.assign(s57_class="LNDARE"),
            dredged.sort_values("DRVAL1") if len(dredged) else dredged,
            layer(shapes_of(water), s57_class="DEPARE", DRVAL1=water["min_depth"], DRVAL2=water["max_depth"]),
            chart.unsurveyed.assign(s57_class="UNSARE"),
        ]
    )


def _covered(areas: gpd.GeoDataFrame, reach: float) -> Any:
    return union(shapely.buffer(union(make_valid(shapes_of(areas))), reach, join_style="mitre"))


def _beyond(covered: Any, shapes: list[Any], margin: float) -> gpd.GeoDataFrame:
    """Return unsurveyed water around whatever lies outside the areas, since all must be within a cell."""
    placed = np.array([shape for shape in shapes if shape is not None], object)
    outside = shapely.difference(placed[~shapely.covers(covered, placed)], covered)
    return layer(parts_of(union(shapely.buffer(outside, margin, quad_segs=1))), s57_class="UNSARE")


def _coverage(cover: Any) -> gpd.GeoDataFrame:
    """Tile the cell's rectangle with areas that have data, and areas that have none."""
    blank = parts_of(shapely.difference(cover.envelope, cover, grid_size=1))
    own = parts_of(cover)
    return layer([*own, *blank], s57_class="M_COVR", CATCOV=np.repeat([1, 2], [len(own), len(blank)]))


def _unassessed(areas: gpd.GeoDataFrame, objects: gpd.GeoDataFrame, sliver: float) -> gpd.GeoDataFrame:
    """All depths need a zone of confidence. Where no source gives one, it is stated as not assessed."""
    water = dissolve(shapes_of(areas[areas["s57_class"].isin(["DEPARE", "DRGARE"])]))
    assessed = dissolve(shapes_of(objects[objects["s57_class"] == "M_QUAL"]))
    rest = parts_of(shapely.difference(water, assessed, grid_size=1))
    return layer(
        rest[shapely.area(rest) > sliver * shapely.length(rest)], s57_class="M_QUAL", CATZOC=_UNASSESSED
    )


def _soundings(chart: Features) -> gpd.GeoDataFrame:
    """Group the soundings that share all their attributes."""
    xyz = np.column_stack([chart.xy, np.rint(chart.depth * DEPTH_FACTOR)])
    quality = chart.quality.reindex(range(len(xyz))).assign(s57_class="SOUNDG")
    alike = quality.groupby(list(quality), dropna=False)
    batch = alike.cumcount() // _SOUNDINGS_PER_OBJECT
    groups = list(pd.Series(batch).groupby([alike.ngroup(), batch]).indices.values())
    shapes = [shapely.multipoints(xyz[members]) for members in groups]
    return layer(shapes, **quality.iloc[[members[0] for members in groups]])
