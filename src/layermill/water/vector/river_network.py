"""From a mask to lakes, rivers and channels, and the connected centrelines that run through them."""

from functools import partial
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import areas_m2, lengths_m
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygonize import polygonize_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.vector.stored_shapes import StoredFeatures
from layermill.water.sheet.planes import share_inside, values_under
from layermill.water.vector.chains import Chains, merged_borders
from layermill.water.vector.kinds import KINDS, LAKE, classify, region_sum
from layermill.water.vector.medial_axis import MedialAxis, batches, medial_axis, vertex_spacing

#: A task takes about this much of a stored table's shapes.
TASK_BYTES = 2**18

_SMOOTHING_PASSES = 6
# A lake is drawn as a ring if this share of its inside is bare paper.
_BARE_IN_RING = 0.7
# A channel is intermittent if this share of it is dashed. The links across its gaps may count as solid.
_DASHED_SHARE = 0.4


class Network(NamedTuple):
    """A sheet's water in pixel coordinates.

    Attributes
    ----------
    bodies : DataFrame
        Polygons in the column `shape`, with their `kind`.
    waterways : DataFrame
        Centrelines in the column `shape`, with their `kind` and mean `width`.
    """

    bodies: pd.DataFrame
    waterways: pd.DataFrame


class StoredNetwork(NamedTuple):
    """The tables of a `Network`, of any size."""

    bodies: StoredFeatures
    waterways: StoredFeatures

    @classmethod
    def of(cls, mask: Plane, extent: shapely.Polygon, line_width: float, runner: Runner) -> "StoredNetwork":
        """Vectorise a water mask, holding only a few of its connected components at once.

        Parameters
        ----------
        mask : Plane
            True on water.
        extent : shapely.Polygon
            The map's outline in pixels. Rivers run on to it.
        line_width : float
            The sheet's line width in pixels.
        runner : Runner
            Threads and progress.

        Returns
        -------
        StoredNetwork
            Polygons that cover the mask exactly, and centrelines that share their end points at junctions.
        """
        no_bodies = pd.DataFrame({"shape": np.empty(0, object), "kind": np.empty(0, object)})
        no_waterways = no_bodies.assign(width=np.empty(0))
        stored = cls(
            StoredFeatures([no_bodies], column="shape"), StoredFeatures([no_waterways], column="shape")
        )
        traced = polygonize_batches(label_components(mask, runner).ids, runner=runner)
        parts = (polygons[batch] for _, polygons in traced for batch in batches(polygons, line_width))
        for part in runner.pipeline(partial(_network_of, extent=extent, line_width=line_width), parts):
            stored.bodies.extend(part.bodies)
            stored.waterways.extend(part.waterways)
        return stored

    def load(self) -> Network:
        """Read both tables into memory."""
        return Network(self.bodies.load(), self.waterways.load())


def bodies_on(grid: Grid, bare: Plane, line_width: float, bodies: pd.DataFrame) -> gpd.GeoDataFrame:
    """Make features of the layer `water_bodies`. A lake is a ring if its inside is `bare` paper."""
    shapes = bodies["shape"].to_numpy()
    kinds = bodies["kind"]
    lakes = np.flatnonzero(kinds == "lake")
    # The shore's own line is no part of the inside.
    insides = shapely.buffer(shapely.simplify(shapes[lakes], line_width), -1.5 * line_width, quad_segs=1)
    has_inside = ~shapely.is_empty(insides)
    is_ring = share_inside(insides[has_inside], bare, Runner(jobs=1)) > _BARE_IN_RING
    symbols = np.full(len(shapes), "filled")
    symbols[lakes[has_inside][is_ring]] = "ring"
    placed = to_world(shapes, grid)
    fields = {
        "kind": kinds.astype("string"),
        "symbol": pd.Series(symbols, bodies.index, "string").where(kinds == "lake"),
        "area_m2": areas_m2(placed, grid.crs),
    }
    return gpd.GeoDataFrame(fields, geometry=placed, crs=grid.crs)


def waterways_on(grid: Grid, dashed: Plane, line_width: float, waterways: pd.DataFrame) -> gpd.GeoDataFrame:
    """Make features of the layer `waterways`. A channel is intermittent if much of it is `dashed`."""
    lines = waterways["shape"].to_numpy()
    xy, line = shapely.get_coordinates(shapely.segmentize(lines, 2 * line_width), return_index=True)
    dashed_share = np.bincount(line, values_under(dashed, xy)) / np.bincount(line)
    pixel_m = np.sqrt(grid.pixel_areas_m2(shapely.get_coordinates(shapely.centroid(lines))))
    placed = to_world(lines, grid)
    fields = {
        "kind": waterways["kind"].astype("string"),
        "intermittent": (waterways["kind"] == "channel") & (dashed_share > _DASHED_SHARE),
        "width_m": waterways["width"] * pixel_m,
        "length_m": lengths_m(placed, grid.crs).astype(float),
    }
    return gpd.GeoDataFrame(fields, geometry=placed, crs=grid.crs)


def to_world(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """Place shapes on the map. A spline may bend one outline across another, which is then repaired."""
    placed = grid.shapes_to_world(shapes)
    broken = ~shapely.is_valid(placed)
    placed[broken] = shapely.make_valid(placed[broken], method="structure")
    return placed


def _network_of(polygons: np.ndarray, extent: shapely.Polygon, line_width: float) -> Network:
    axis, owner = medial_axis(polygons, line_width, extent)
    kinds = classify(axis, line_width)
    return Network(_bodies(polygons, axis, owner, kinds), _waterways(axis, owner, kinds, line_width))


def _bodies(polygons: np.ndarray, axis: MedialAxis, owner: np.ndarray, kinds: np.ndarray) -> pd.DataFrame:
    """The polygons, cut along the triangles' edges where their kind changes."""
    region = axis.regions(kinds)
    _, first_triangle = np.unique(region, return_index=True)
    polygon = owner[first_triangle]
    shapes = polygons[polygon]
    shares_polygon = (np.bincount(polygon) > 1)[polygon]
    if shares_polygon.any():
        shapes[shares_polygon] = _dissolved(axis, region, shares_polygon)
    parts, region_of_part = shapely.get_parts(shapes, return_index=True)
    solid = shapely.area(parts) > 0
    return pd.DataFrame({"shape": parts[solid], "kind": KINDS[kinds[first_triangle][region_of_part[solid]]]})


def _dissolved(axis: MedialAxis, region: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The union of the triangles of each `wanted` region, built from the edges on its border."""
    on_border = (axis.neighbours < 0) | (region[axis.neighbours] != region[:, None])
    sides = wanted[region, None] & on_border
    starts = axis.triangles[sides]
    ends = np.roll(axis.triangles, -1, axis=1)[sides]
    lines, line_region = merged_borders(axis.vertices, starts, ends, region.repeat(sides.sum(axis=1)))
    borders = shapely.multilinestrings(lines, indices=np.unique(line_region, return_inverse=True)[1])
    return shapely.simplify(shapely.build_area(borders), 1e-6, preserve_topology=False)


def _waterways(axis: MedialAxis, owner: np.ndarray, kinds: np.ndarray, line_width: float) -> pd.DataFrame:
    """The centrelines. One crosses a lake only to connect what flows in and out."""
    is_lake = kinds == LAKE
    flowing = axis.without_ends_in(is_lake) & (region_sum(~is_lake, owner) > 0)
    chains = axis.chains(flowing, kinds)
    lines, widths = _centrelines(axis, chains, line_width)
    # A chain's first triangle may belong to the narrower kind that it meets there.
    first = chains.starts[:-1]
    line_kinds = np.maximum(kinds[chains.nodes[first]], kinds[chains.nodes[first + 1]])
    waterways = pd.DataFrame({"shape": lines, "kind": KINDS[line_kinds], "width": widths})
    return waterways[shapely.length(lines) > 0]


def _centrelines(axis: MedialAxis, chains: Chains, line_width: float) -> tuple[np.ndarray, np.ndarray]:
    """Smooth lines whose ends stay exactly where chains meet, and their mean widths."""
    nodes, starts = chains
    if not len(nodes):
        return np.empty(0, object), np.empty(0)
    chain = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    is_end = np.zeros(len(nodes), bool)
    is_end[starts[:-1]] = True
    is_end[starts[1:] - 1] = True
    xy = axis.centres[nodes]
    for _ in range(_SMOOTHING_PASSES):
        smoothed = (xy[:-2] + 2 * xy[1:-1] + xy[2:]) / 4
        xy[1:-1] = np.where(is_end[1:-1, None], xy[1:-1], smoothed)
    in_same_chain = np.diff(chain, prepend=-1) == 0
    steps = np.hypot(*np.diff(xy, axis=0, prepend=xy[:1]).T) * in_same_chain + 1e-9
    # A triangle's longest side slants across the channel by most of a step along the outline.
    slant = 0.7 * vertex_spacing(line_width)
    across = np.sqrt(np.maximum(4 * axis.radii[nodes] ** 2 - slant**2, 1))
    widths = np.bincount(chain, across * steps) / np.bincount(chain, steps)
    lines = shapely.linestrings(xy, indices=chain)
    # So small a tolerance cannot move a centreline across land, and so not across itself.
    return shapely.simplify(lines, line_width / 8, preserve_topology=False), widths
