"""The vetoes that guard dangers and structures, and the audit's own list of a cell's objects.

The list shares no logic with the reader, whose omissions it is there to find.
"""

from collections.abc import Callable, Sequence
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from scipy.spatial import cKDTree

from layermill.chart.audit.comparison import TOLERANCE_MM, Comparison, findings
from layermill.chart.reading.conventions import METRES_PER
from layermill.chart.reading.exchange_sets import updated
from layermill.chart.s57.catalogue import DANGER_KINDS, STRUCTURE_KINDS, base_class, classes, classes_by_code
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.features import Features, concat_layers, layer, shapes_of, with_geometry
from layermill.chart.source.geometry import (
    POLYGONS,
    first_of_each,
    make_valid,
    parts_of,
    polygon_at,
    prepared_copy,
    union,
)
from layermill.chart.source.seabed import Seabed

#: How far an object may lie from what stands for it, on the sheet.
REACH_MM = 10 * TOLERANCE_MM

_CELL_CRS = 4326
_SKIN = ("DEPARE", "DRGARE", "UNSARE", "LNDARE")
# Depths and the coast have vetoes of their own, and a chart states its own coverage and scale.
_NOT_LISTED = ("DSID", "SOUNDG", "DEPCNT", "COALNE", "M_COVR", "M_CSCL", "C_AGGR", "C_ASSO", "C_STAC")
_OUT_OF_THE_WAY = (2, 3, 6)  # values of WATLEV: always dry, always submerged, subject to flooding


def list_objects(sources: Sequence[Features]) -> gpd.GeoDataFrame:
    """List the objects of those sources that are S-57 cells, straight from their files.

    Returns
    -------
    GeoDataFrame
        Shapes in degrees, with their `s57_class`, `depth` and `water_level`.
    """
    listed = [layer(s57_class=[], depth=[], water_level=[])]
    for source in (source for source in sources if source.reading.cell):
        with updated(source.reading.cell) as address:
            names = [name for name, _ in pyogrio.list_layers(address) if name not in _NOT_LISTED]
            if not names:
                continue
            found = pyogrio.read_dataframe(
                address, sql=" UNION ALL ".join(map(_query, names)), on_invalid="fix"
            )
        found = found[found.geometry.notna()].reindex(columns=["OBJL", "VALSOU", "WATLEV", "geometry"])
        depth = found["VALSOU"].astype(float) * METRES_PER[source.reading.unit] + source.reading.shift_m
        names = [classes_by_code()[code].acronym for code in found["OBJL"]]
        water_level = found["WATLEV"].astype(float)
        listed.append(layer(shapes_of(found), s57_class=names, depth=depth, water_level=water_level))
    return concat_layers(listed)


def inventory_of(listed: gpd.GeoDataFrame, seabed: Seabed) -> gpd.GeoDataFrame:
    """Put the outcome of `list_objects` on the sheet, and keep what lies in the area to be charted."""
    shapes = shapely.transform(shapes_of(listed), partial(seabed.sheet.from_ground, crs=_CELL_CRS))
    objects = with_geometry(listed, shapes)
    if seabed.frame is None:
        return objects
    return objects[shapely.intersects(seabed.frame, shapely.point_on_surface(shapes))]


def _query(name: str) -> str:
    known = classes()[name].attributes if name in classes() else frozenset()
    return f'SELECT {", ".join(["OBJL", *sorted(known & {"VALSOU", "WATLEV"})])} FROM "{name}"'


def lost_danger(comparison: Comparison) -> gpd.GeoDataFrame:
    """Each danger lies within land, or within a danger no deeper. One of unknown depth gains no depth."""
    source = comparison.seabed.features.dangers
    lost = source[~_is_guarded(comparison, source)]
    return findings(shapes_of(lost), "this {} is missing from the chart, or is shown deeper", lost["kind"])


def lost_structure(comparison: Comparison) -> gpd.GeoDataFrame:
    """Whatever stands in the water, or covers and uncovers, is shown whole or lies within land."""
    source = comparison.seabed.features.structures
    lost = source[~_is_shown(comparison, source, comparison.chart.structures)]
    return findings(shapes_of(lost), "this {} is missing from the chart", lost["kind"].str.replace("_", " "))


def lost_object(comparison: Comparison) -> gpd.GeoDataFrame:
    """A cell's file holds a danger, a structure, land or water that was never read, or was misread."""
    seabed = comparison.seabed
    objects = seabed.inventory
    is_skin, is_danger, is_structure = _roles(objects)
    # The other vetoes hold the chart to what was read, so it is enough to hold that to the file.
    read = Comparison(seabed.unclipped, seabed)
    lost = np.zeros(len(objects), bool)
    lost[is_danger] = ~_is_guarded(read, objects[is_danger])
    lost[is_structure] = ~_is_shown(read, objects[is_structure], seabed.unclipped.structures)
    places = shapely.point_on_surface(make_valid(shapes_of(objects)[is_skin]))
    lost[is_skin] = ~shapely.dwithin(prepared_copy(comparison.extent), places, REACH_MM) & ~shapely.is_empty(
        places
    )
    detail = "the cell holds this {}, which the chart does not account for"
    return findings(shapes_of(objects)[lost], detail, objects["s57_class"][lost])


def missing_objects(comparison: Comparison) -> gpd.GeoDataFrame:
    """Aids, limits, names and the like of a cell, where the chart has no object of that class. No veto."""
    objects = comparison.seabed.inventory
    objects = objects[~np.any(_roles(objects), axis=0) & (objects["s57_class"].map(base_class) != "DEPARE")]
    chart = comparison.chart
    shown = concat_layers([each[["s57_class", "geometry"]] for each in (chart.others, chart.structures)])
    places = shapely.point_on_surface(shapes_of(objects))
    other, one = shapely.STRtree(places).query(shapes_of(shown), "dwithin", REACH_MM)
    found = one[objects["s57_class"].to_numpy()[one] == shown["s57_class"].to_numpy()[other]]
    lost = np.setdiff1d(np.arange(len(objects)), found)
    lost = lost[objects["s57_class"].to_numpy()[lost] != "M_QUAL"]  # a new survey replaces it
    return findings(
        places[lost], "this {} of the source is not on the chart", objects["s57_class"].iloc[lost]
    )


def silted_dredged_areas(comparison: Comparison) -> gpd.GeoDataFrame:
    """The least depth in each dredged area that a source shows to be shoaler than it states. No veto."""
    others = comparison.chart.others
    dredged = others[others["s57_class"] == "DRGARE"].reindex(columns=["DRVAL1", "geometry"])
    if dredged.empty:
        return findings([], "")
    source = comparison.seabed.features
    area = polygon_at(make_valid(shapes_of(dredged)), source.xy)
    stated = np.append(dredged["DRVAL1"].to_numpy(float), np.nan)[area]
    silted = np.flatnonzero(source.depth < stated - TOLERANCE_M)
    silted = silted[np.argsort(source.depth[silted])]
    least = silted[first_of_each(area[silted])]
    detail = "there is {:g} m in an area dredged to {:g} m"
    return findings(shapely.points(source.xy[least]), detail, source.depth[least], stated[least])


def _roles(objects: gpd.GeoDataFrame) -> np.ndarray:
    """Tell which listed objects tile the cell, which are dangers, and which are structures."""
    name = objects["s57_class"].map(base_class)
    is_skin = name.isin(_SKIN) & (shapely.get_dimensions(shapes_of(objects)) == POLYGONS)
    is_danger = ~is_skin & (name.isin(list(DANGER_KINDS)) | objects["depth"].notna())
    is_awash = objects["water_level"].notna() & ~objects["water_level"].isin(_OUT_OF_THE_WAY)
    return np.array([is_skin, is_danger, ~is_danger & (name.isin(list(STRUCTURE_KINDS)) | is_awash)], bool)


def _is_guarded(comparison: Comparison, dangers: gpd.GeoDataFrame) -> np.ndarray:
    shown = comparison.chart.dangers
    was = dangers["depth"].to_numpy(float)
    now = shown["depth"].to_numpy(float)

    def fits(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.isnan(now[other]) | (now[other] < was[one] + TOLERANCE_M)

    return _is_covered(comparison, shapes_of(dangers), shapes_of(shown), fits)


def _is_shown(comparison: Comparison, objects: gpd.GeoDataFrame, shown: gpd.GeoDataFrame) -> np.ndarray:
    was = objects["s57_class"].to_numpy()
    now = shown["s57_class"].to_numpy()
    return _is_covered(
        comparison, shapes_of(objects), shapes_of(shown), lambda one, other: was[one] == now[other]
    )


def _is_covered(
    comparison: Comparison,
    shapes: np.ndarray,
    shown: np.ndarray,
    fits: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Tell which shapes lie within the chart's land and those of the shapes `shown` that fit them."""
    covered = np.zeros(len(shapes), bool)
    if len(shapes) and len(shown):  # most are shown as they are, which is quick to tell
        twins = cKDTree(_outlines(shapes)).sparse_distance_matrix(
            cKDTree(_outlines(shown)), REACH_MM / 2, np.inf, output_type="ndarray"
        )
        covered[twins["i"][fits(twins["i"], twins["j"])]] = True
    rest = np.flatnonzero(~covered)
    if not len(rest):
        return covered
    covers = np.concatenate([shown, parts_of(shapes_of(comparison.chart.land))])
    one, other = shapely.STRtree(covers).query(shapes[rest], "dwithin", REACH_MM)
    one = rest[one]
    is_fit = other >= len(shown)
    is_fit[~is_fit] = fits(one[~is_fit], other[~is_fit])
    one = one[is_fit]
    used, other = np.unique(other[is_fit], return_inverse=True)
    reach = shapely.buffer(covers[used], REACH_MM, quad_segs=2)
    shapely.prepare(reach)
    covered[one[shapely.covers(reach[other], shapes[one])]] = True
    for at, pairs in pd.Series(other).groupby(one):  # such as a pier, half of which is now land
        if not covered[at] and len(pairs) > 1:
            covered[at] = union(reach[pairs.to_numpy()]).covers(shapes[at])
    return covered


def _outlines(shapes: np.ndarray) -> np.ndarray:
    """Return the bounds, the centre and the length of each shape, which only its twin shares."""
    centres = shapely.bounds(shapely.centroid(shapes))[:, :2]
    return np.nan_to_num(np.column_stack([shapely.bounds(shapes), centres, shapely.length(shapes)]))
