"""Adjoining and overlapping sources as one: each object once, and no cracks between their depth areas."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import cKDTree

from layermill.chart.source.features import concat_layers, shapes_of, with_geometry
from layermill.chart.source.geometry import (
    LINES,
    POINTS,
    connected_groups,
    first_of_each,
    make_valid,
    parts_of,
    union,
)

#: Two sources' positions of one thing differ by less than this on the sheet.
SEAM_MM = 0.04

_MITRED: dict[str, Any] = {"join_style": "mitre", "mitre_limit": 2}


def without_duplicates(objects: gpd.GeoDataFrame, source: np.ndarray) -> tuple[gpd.GeoDataFrame, np.ndarray]:
    """Keep one of the objects that several sources have in the same place: the shoalest, or the first.

    Parameters
    ----------
    objects : GeoDataFrame
        Objects on the sheet, with their `s57_class`.
    source : ndarray
        A number for each one's source. One source may well have two objects in a place, such as lights.

    Returns
    -------
    objects, source
        Those that are kept.
    """
    shapes = shapes_of(objects)
    name = pd.factorize(objects["s57_class"])[0]
    outlines = np.column_stack([shapely.bounds(shapes), shapely.length(shapes) / 4, name])
    one, other = cKDTree(outlines).query_pairs(SEAM_MM, np.inf, output_type="ndarray").T
    apart = source[one] != source[other]
    group = connected_groups(len(objects), one[apart], other[apart])
    depth = np.nan_to_num(objects["depth"].to_numpy(float), nan=-np.inf) if "depth" in objects else name
    order = np.lexsort([source, depth])
    best = order[first_of_each(group[order])]
    kept = source == source[best][np.unique(group, return_inverse=True)[1]]
    return objects[kept].reset_index(drop=True), source[kept]


def joined_across_seams(dangers: gpd.GeoDataFrame, source: np.ndarray) -> gpd.GeoDataFrame:
    """Join the pieces of each line or area danger that the edge of a cell has cut."""
    shapes = shapes_of(dangers)
    dimension = shapely.get_dimensions(shapes)
    likeness = pd.DataFrame(dangers.filter(["s57_class", "depth", "WATLEV"])).assign(dimension=dimension)
    sort = likeness.groupby(list(likeness), dropna=False).ngroup().to_numpy()
    one, other = shapely.STRtree(shapes).query(shapes, "dwithin", SEAM_MM)
    is_cut = (source[one] != source[other]) & (sort[one] == sort[other]) & (dimension[one] != POINTS)
    group = connected_groups(len(shapes), one[is_cut], other[is_cut])
    for number in np.unique(group[one[is_cut]]):
        pieces = np.flatnonzero(group == number)
        if dimension[pieces[0]] == LINES:
            shapes[pieces[0]] = shapely.line_merge(shapely.union_all(shapes[pieces]))
        else:
            own = union(make_valid(shapes[pieces]))
            closed = own.buffer(SEAM_MM, **_MITRED).buffer(-SEAM_MM, **_MITRED)
            shapes[pieces[0]] = shapely.union(own, closed)
    return with_geometry(dangers, shapes).iloc[np.sort(first_of_each(group))].reset_index(drop=True)


def cracks_between(covers: list[Any]) -> np.ndarray:
    """Return the hairlines between the sources' covers, where each has rounded their common edge."""
    outlines = [union(shapely.polygons(shapely.get_exterior_ring(parts_of(cover)))) for cover in covers]
    one, other = shapely.STRtree(outlines).query(outlines, "dwithin", SEAM_MM)
    one, other = one[one < other], other[one < other]
    if not len(one):
        return np.empty(0, object)
    grown = shapely.buffer(outlines, SEAM_MM, **_MITRED)
    closed = shapely.buffer(union(grown), -SEAM_MM, **_MITRED)
    return parts_of((union(grown[one] & grown[other]) & closed) - union(outlines))


def filling(cracks: np.ndarray, areas: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Give each part of the cracks the depths of the shoalest area beside it."""
    shapes = shapes_of(areas)
    _, beside = shapely.STRtree(shapes).query(cracks, "dwithin", SEAM_MM)
    rest = union(cracks)
    pieces = [areas[:0]]
    for at in sorted(set(beside), key=lambda at: areas["min_depth"].iloc[at]):
        near = shapely.buffer(shapes[at], 2 * SEAM_MM, quad_segs=1)
        own = parts_of(rest & near)
        pieces.append(with_geometry(areas.iloc[[at] * len(own)], own))
        rest = union(rest - near)
    return concat_layers(pieces)
