"""From a mask to lakes, rivers and channels, and the connected centrelines that run through them."""

from collections.abc import Iterator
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
from layermill.water.vector.medial_axis import Axis, Chains, batches, medial_axis, spacing

KINDS = np.array(["channel", "river", "lake"], object)
_CHANNEL, _RIVER, _LAKE = range(3)

# Lengths in line widths.
_RIVER_WIDTH = 2.8
_SHORTEST_STRETCH = 14
# A lake's area is at most this many squares of its greatest width.
_LAKE_ELONGATION = 4.5


class Network(NamedTuple):
    """Polygons with `kind`, and lines with `kind` and `width`, in pixel coordinates."""

    bodies: pd.DataFrame
    waterways: pd.DataFrame

    def placed(self, grid: Grid, rings: np.ndarray) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
        """The layers `water_bodies` and `waterways`. `rings` are the insides of ring-drawn lakes."""
        shapes, lines = self.bodies["shape"].to_numpy(), self.waterways["shape"].to_numpy()
        kinds, symbols = self.bodies["kind"], np.full(len(shapes), "filled")
        symbols[shapely.STRtree(shapely.point_on_surface(rings)).query(shapes, "contains")[0]] = "ring"
        world, ways = _to_world(shapes, grid), _to_world(lines, grid)
        pixel_m = np.sqrt(grid.pixel_areas_m2(shapely.get_coordinates(shapely.centroid(lines))))
        bodies = {
            "kind": kinds.astype("string"),
            "symbol": pd.Series(symbols, dtype="string").where(kinds == "lake"),
        }
        waterways = {
            "kind": self.waterways["kind"].astype("string"),
            "width_m": self.waterways["width"] * pixel_m,
        }
        return (
            gpd.GeoDataFrame(bodies | {"area_m2": areas_m2(world, grid.crs)}, geometry=world, crs=grid.crs),
            gpd.GeoDataFrame(
                waterways | {"length_m": lengths_m(ways, grid.crs).astype(float)}, geometry=ways, crs=grid.crs
            ),
        )


def _to_world(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """Shapes on the map. A spline may bend one outline across another, which is then repaired."""
    placed = grid.shapes_to_world(shapes)
    broken = ~shapely.is_valid(placed)
    placed[broken] = shapely.make_valid(placed[broken], method="structure")
    return placed


def build_network(mask: Plane, extent: shapely.Polygon, line_width: float, runner: Runner) -> Network:
    parts = network_parts(mask, extent, line_width, runner)
    return Network(*(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)))


def network_parts(
    mask: Plane, extent: shapely.Polygon, line_width: float, runner: Runner
) -> Iterator[Network]:
    """The network, a few whole pieces of water at a time. The first part is empty."""
    nothing = pd.DataFrame({"shape": np.empty(0, object), "kind": np.empty(0, object)})
    yield Network(nothing, nothing.assign(width=np.empty(0)))
    traced = polygonize_batches(label_components(mask, runner).ids, runner=runner)
    parts = (polygons[batch] for _, polygons in traced for batch in batches(polygons, line_width))
    draw = partial(_network_of, extent=extent, line_width=line_width)
    # Tracing reports the progress of both.
    yield from Runner(runner.jobs).map(draw, parts, "Drawing waterways")


def _network_of(polygons: np.ndarray, extent: shapely.Polygon, line_width: float) -> Network:
    axis, owner = medial_axis(polygons, line_width, extent)
    kinds = _kinds(axis, line_width)
    shapes, shape_kinds = _split(polygons, axis, owner, kinds)
    # A line crosses a lake only to connect what flows in and out.
    flowing = axis.without_ends_in(kinds == _LAKE) & (np.bincount(owner, kinds != _LAKE) > 0)[owner]
    chains = axis.chains(flowing, kinds)
    lines, widths = _lines(axis, chains, line_width)
    first, second = (kinds[chains.nodes[chains.starts[:-1] + step]] for step in (0, 1))
    waterways = pd.DataFrame({"shape": lines, "kind": KINDS[np.maximum(first, second)], "width": widths})
    return Network(
        pd.DataFrame({"shape": shapes, "kind": KINDS[shape_kinds]}), waterways[shapely.length(lines) > 0]
    )


def _greatest(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each triangle, the greatest value in its group."""
    greatest = np.zeros(group.max() + 1)
    np.maximum.at(greatest, group, values)
    return greatest[group]


def _kinds(axis: Axis, line_width: float) -> np.ndarray:
    """Each triangle's kind, by the width and shape of the stretch of axis that it hangs from."""
    widths = 2 * axis.radii[axis.anchor]
    river_width, shortest = _RIVER_WIDTH * line_width, _SHORTEST_STRETCH * line_width
    wide = widths > river_width

    def stretch(group: np.ndarray) -> np.ndarray:
        return np.bincount(group, axis.areas / np.maximum(widths, 1))[group]

    # Blots and junctions are not rivers, and a river is not a channel where it pinches.
    piece = axis.groups(np.zeros(len(wide), bool))
    group = axis.groups(wide)
    part_of_more = np.bincount(group)[group] < np.bincount(piece)[piece]
    wide |= part_of_more & (stretch(group) < shortest / 3)
    group = axis.groups(wide)
    alone = np.bincount(group)[group] == np.bincount(piece)[piece]
    wide &= alone | (stretch(group) > shortest) | (_greatest(widths, group) > 2 * river_width)
    group = axis.groups(wide)
    wide |= (_greatest(wide, piece) > 0) & (stretch(group) < shortest)
    kinds = np.where(wide, _RIVER, _CHANNEL)
    # A lake on a wide river shows as a compact stretch several times wider than what joins it.
    for level in (0, 3, 9, 27):
        within = wide & (widths > level * river_width)
        group = axis.groups(within)
        widest = _greatest(widths, group)
        compact = np.bincount(group, axis.areas)[group] < _LAKE_ELONGATION * widest**2
        distinct = alone | (widest > 2.5 * river_width)
        kinds[within & compact & distinct & (widest > 5 * level * river_width)] = _LAKE
    return kinds


def _split(
    polygons: np.ndarray, axis: Axis, owner: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The polygons cut along triangles' edges where their kind changes, and each part's kind."""
    region = axis.groups(kinds)
    member = np.unique(region, return_index=True)[1]
    shapes = polygons[owner[member]]
    mixed = (np.bincount(owner[member]) > 1)[owner[member]]
    node, side = np.nonzero(
        mixed[region, None] & ((axis.neighbours < 0) | (region[axis.neighbours] != region[:, None]))
    )
    order = np.argsort(region[node], kind="stable")
    node, side = node[order], side[order]
    edges = shapely.linestrings(
        np.stack([axis.corners[node, side], axis.corners[node, (side + 1) % 3]], axis=1)
    )
    if mixed.any():
        borders = shapely.multilinestrings(edges, indices=np.unique(region[node], return_inverse=True)[1])
        shapes[mixed] = shapely.simplify(shapely.build_area(borders), 1e-6, preserve_topology=False)
    parts, whole = shapely.get_parts(shapes, return_index=True)
    solid = shapely.area(parts) > 0
    return parts[solid], kinds[member][whole[solid]]


def _lines(axis: Axis, chains: Chains, line_width: float) -> tuple[np.ndarray, np.ndarray]:
    """Smooth lines whose ends stay exactly where chains meet, and their mean widths."""
    nodes, starts = chains
    chain = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    xy, inner = axis.centres[nodes], np.ones(len(nodes), bool)
    inner[starts[:-1]] = inner[starts[1:] - 1] = False
    for _ in range(6):
        xy[1:-1] = np.where(inner[1:-1, None], (xy[:-2] + 2 * xy[1:-1] + xy[2:]) / 4, xy[1:-1])
    steps = np.hypot(*np.diff(xy, axis=0, prepend=xy[:1]).T) * (np.diff(chain, prepend=-1) == 0) + 1e-9
    # A triangle's longest side slants across the channel by most of a step along the outline.
    across = np.sqrt(np.maximum(4 * axis.radii[nodes] ** 2 - (0.7 * spacing(line_width)) ** 2, 1))
    widths = np.bincount(chain, across * steps) / np.bincount(chain, steps)
    if not len(nodes):
        return np.empty(0, object), widths
    return shapely.simplify(shapely.linestrings(xy, indices=chain), line_width / 8), widths
