"""The skin of the earth: the areas that tile a cell, with the contours and the coast along their edges.

Coordinates are whole numbers of the cell's resolution.
"""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.source.features import concat_layers, layer, shapes_of, with_geometry
from layermill.chart.source.geometry import (
    LINES,
    as_complex,
    dissolve,
    inner_points,
    linework,
    make_valid,
    merge_segments,
    parts_of,
    polygon_at,
    segments_of,
)
from layermill.gis.parallel.pool import meanwhile

#: Rounding moves a line by less than this.
SNAP = 2.0

_WATER = ("DEPARE", "DRGARE", "UNSARE")


@dataclass(frozen=True)
class Skin:
    """Objects that share their vertices wherever they meet.

    Attributes
    ----------
    areas, contours, coast : GeoDataFrame
        Single polygons and lines, with their `s57_class` and attributes.
    cover : geometry
        The union of the areas.
    """

    areas: gpd.GeoDataFrame
    contours: gpd.GeoDataFrame
    coast: gpd.GeoDataFrame
    cover: Any


def build_skin(areas: gpd.GeoDataFrame, contours: gpd.GeoDataFrame, crack: float) -> Skin:
    """Round and node areas and contours together, so that the areas neither overlap nor leave cracks.

    Parameters
    ----------
    areas : GeoDataFrame
        Polygons with their `s57_class` and attributes. Where they overlap, the first one counts.
    contours : GeoDataFrame
        Lines with their `depth`, and the shoal side on their left.
    crack : float
        A gap narrower than this joins an area beside it.
    """
    shapes = make_valid(shapes_of(areas))
    lines = parts_of(linework([*shapes, *shapes_of(contours)]), LINES)
    noded = parts_of(shapely.union_all(lines, grid_size=1), LINES)
    followed = meanwhile(_contours, noded, contours)
    faces = parts_of(shapely.polygonize(noded))
    places = inner_points(faces)
    owner = polygon_at(shapes, places)
    is_crack = (owner < 0) & (shapely.area(faces) < crack * shapely.length(faces) / 2)
    owner[is_crack] = polygon_at(shapes, places[is_crack], 4 * crack)
    cover = meanwhile(dissolve, faces[owner >= 0])
    rows = []
    merged = []
    for row, own in pd.Series(faces[owner >= 0]).groupby(owner[owner >= 0]):
        parts = parts_of(dissolve(own.to_numpy()))
        rows += [row] * len(parts)
        merged += list(parts)
    tiles = with_geometry(areas.iloc[rows].reset_index(drop=True), np.array(merged, object))
    return Skin(tiles, followed(), _coast(tiles), cover())


def _contours(noded: np.ndarray, contours: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Follow each contour along the noded lines. On a cliff, where several coincide, the shoalest counts."""
    segments, _ = segments_of(noded)
    originals, line = segments_of(shapely.get_parts(shapes_of(contours)))
    line = shapely.get_parts(shapes_of(contours), return_index=True)[1][line]
    tree = shapely.STRtree(shapely.linestrings(originals))
    near, original = tree.query_nearest(shapely.points(segments.mean(axis=1)), SNAP, all_matches=False)
    whole = linework(shapes_of(contours))
    is_along = shapely.dwithin(whole, shapely.points(segments[near]), SNAP).all(axis=1)
    found = segments[near[is_along]]
    original = original[is_along]
    runs_back = (np.diff(found, axis=1) * np.diff(originals[original], axis=1)).sum(axis=(1, 2)) < 0
    found[runs_back] = found[runs_back, ::-1]
    depth = contours["depth"].to_numpy(float)[line[original]]
    pieces = [layer(s57_class=[], VALDCO=[])]
    for level in np.unique(depth):
        pieces.append(
            layer(merge_segments(found[depth == level], directed=True), s57_class="DEPCNT", VALDCO=level)
        )
    return concat_layers(pieces)


def _coast(tiles: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return the lines where land meets water."""

    def sides(is_chosen: Any) -> np.ndarray:
        return segments_of(shapely.get_rings(shapely.orient_polygons(shapes_of(tiles[is_chosen]))))[0]

    ashore = sides(tiles["s57_class"] == "LNDARE")
    afloat = sides(tiles["s57_class"].isin(_WATER))
    is_coast = np.isin(as_complex(ashore.sum(axis=1)), as_complex(afloat.sum(axis=1)))  # in either direction
    return layer(merge_segments(ashore[is_coast], directed=True), s57_class="COALNE")
