"""Decisions about the mask's connected components: which to link, which to drop and which holes to fill.

The sizes and shares here are set by hand, not fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.ops.components import Components, connected_components, label_components
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.tiles import Window, tiles
from layermill.water.mask.holes import holes_to_fill
from layermill.water.mask.links import find_links
from layermill.water.prompts.prompt import Prompt, collection_of
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.planes import TILE

# Lengths in line widths, and areas in their squares.
_SPECK_AREA = 4
_SURE_AREA = 3
_POND_AREA = 14
_SHORTEST_LINE = 16

# The share of its pixels that must be `SURE`, for a group of components, a blot, a pond, and cut-off water.
_SURE_IN_GROUP = 0.08
_SURE_IN_BLOT = 0.02
_SURE_IN_POND = 0.25
_SURE_AT_EDGE = 0.4
# 4π area / perimeter², which is 1 for a disc.
_POND_COMPACTNESS = 0.45


class WaterMask(NamedTuple):
    """The boolean `plane` of water, and polygons of the insides of the lakes that are drawn as rings."""

    plane: Plane
    ring_lakes: np.ndarray = np.empty(0, object)


@dataclass(frozen=True)
class _Features:
    """For each component, in pixels: its size, its `SURE` area, and if a prompt or the edge touches it."""

    area: np.ndarray
    perimeter: np.ndarray
    diagonal: np.ndarray
    sure: np.ndarray
    prompted: np.ndarray
    at_edge: np.ndarray


def clean_components(
    mask: Plane, levels: Plane, line_width: float, prompts: Sequence[Prompt], runner: Runner
) -> WaterMask:
    """Link the components of a first mask, drop those that are not water, and fill holes.

    Parameters
    ----------
    mask : Plane
        The likely water, from `close_gaps`.
    levels : Plane
        Each pixel's `InkLevel`.
    line_width : float
        The sheet's line width in pixels.
    prompts : sequence of Prompt
        Points and boxes marked water keep the components that they touch.
    runner : Runner
        Threads and progress.

    Returns
    -------
    WaterMask
        The water.
    """
    components = label_components(mask, runner)
    large = np.flatnonzero(components.sizes[1:] >= _SPECK_AREA * line_width**2) + 1
    new_label = np.zeros(len(components.sizes), np.int32)
    new_label[large] = np.arange(1, len(large) + 1)
    if not len(large):
        return WaterMask(looked_up(components.ids, new_label > 0))
    labels = looked_up(components.ids, new_label)
    polygons = polygonize(labels, runner=runner)
    links = find_links(polygons, labels, levels, line_width, runner)

    sure = _count_sure(components, levels, runner)[large]
    marks = collection_of(prompts, ("point", "box"), water=True)
    features = _features(polygons, sure, shapely.dwithin(polygons, marks, line_width), mask.shape)
    kept = _is_water(features, links.pairs, line_width)

    holes = holes_to_fill(polygons[kept], levels, prompts, line_width, runner)
    kept_links = links.strips[kept[links.pairs].all(axis=1)]
    added = shape_mask(np.concatenate([kept_links, *holes]), (mask.shape[0], mask.shape[1]))
    water = looked_up(components.ids, np.insert(kept, 0, False)[new_label])
    plane = Computed(mask.shape, lambda window: water[window.slices] | added[window.slices])
    return WaterMask(plane, holes.ring_lakes)


def _count_sure(components: Components, levels: Plane, runner: Runner) -> np.ndarray:
    def count(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        sure = levels[tile.slices] == np.uint8(InkLevel.SURE)
        ids = components.ids[tile.slices][sure] if sure.any() else np.empty(0, int)
        return np.unique(ids, return_counts=True)

    totals = np.zeros(len(components.sizes), np.int64)
    for ids, counts in runner.local.map(count, tiles(levels.shape, TILE), "Measuring components"):
        totals[ids] += counts
    return totals


def _features(
    polygons: np.ndarray, sure: np.ndarray, prompted: np.ndarray, shape: tuple[int, ...]
) -> _Features:
    left, top, right, bottom = shapely.bounds(polygons).T
    height, width = shape
    return _Features(
        area=shapely.area(polygons),
        perimeter=shapely.length(polygons),
        diagonal=np.hypot(right - left, bottom - top),
        sure=sure,
        prompted=prompted,
        at_edge=(left < 1) | (top < 1) | (right > width - 1) | (bottom > height - 1),
    )


def _is_water(each: _Features, pairs: np.ndarray, line_width: float) -> np.ndarray:
    """Which components belong to a linked group that is blue enough, and is a line or a pond.

    The others are specks, stains, wells and blue letters.
    """
    remaining = _without_loose_blots(each, pairs, line_width)
    group = connected_components(len(remaining), pairs[remaining[pairs].all(axis=1)])

    def group_sum(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values)[group]

    area = group_sum(each.area)
    length = group_sum(each.diagonal) / (_SHORTEST_LINE * line_width)
    # Chance seldom draws a long line, so a long one may be fainter. A broad stain may not.
    is_thin = area < 2 * line_width * group_sum(each.perimeter)
    allowance = np.where(is_thin, np.clip(length / 2, 1, 8), 1)
    least_sure = np.maximum(_SURE_AREA * line_width**2, _SURE_IN_GROUP / allowance * area)
    is_blue = group_sum(each.sure) >= least_sure

    is_compact = 4 * np.pi * each.area > _POND_COMPACTNESS * each.perimeter**2
    is_pond = is_compact & (each.area >= _POND_AREA * line_width**2) & (each.sure > _SURE_IN_POND * each.area)
    is_cut_off = each.at_edge & (each.sure > _SURE_AT_EDGE * each.area)
    has_water_shape = (length >= 1) | (group_sum(is_pond | is_cut_off) > 0)
    return remaining & ((is_blue & has_water_shape) | (group_sum(each.prompted) > 0))


def _without_loose_blots(each: _Features, pairs: np.ndarray, line_width: float) -> np.ndarray:
    """Which components remain. A doubtful blot serves as a stepping stone, but not as the end of a line."""
    is_line = (each.perimeter > _SHORTEST_LINE * line_width) & (each.area < line_width * each.perimeter)
    doubtful = (each.sure < _SURE_IN_BLOT * each.area) & ~each.prompted & ~is_line
    remaining = np.ones(len(doubtful), bool)
    for _ in range(3):
        links = pairs[remaining[pairs].all(axis=1)]
        is_stepping_stone = np.bincount(links.ravel(), minlength=len(remaining)) > 1
        remaining &= ~doubtful | is_stepping_stone
    return remaining
