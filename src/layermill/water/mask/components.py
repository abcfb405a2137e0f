"""A mask's connected components: linking them, dropping those that are not water, and filling their holes.

The sizes and shares here are set by hand, not fitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import shapely

from layermill.gis.ops.components import connected_components, label_components
from layermill.gis.ops.polygonize import polygonize_batches
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector.stored_shapes import StoredShapes
from layermill.water.mask.holes import holes_to_fill
from layermill.water.mask.links import Ends, Links, find_links, line_ends, stacked
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.planes import TILE
from layermill.water.vector.medial_axis import batches

# Lengths in line widths, and areas in their squares.
_SPECK_AREA = 3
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


class _Measures(NamedTuple):
    """Some components' indices, and the measures of their polygons."""

    components: np.ndarray
    area: np.ndarray
    perimeter: np.ndarray
    bounds: np.ndarray


class _Holed(NamedTuple):
    """The polygons that have holes, and the component that each outlines."""

    polygons: StoredShapes
    components: np.ndarray


@dataclass(frozen=True)
class Pieces:
    """The components of a first mask that are more than specks. Each measure is an array, in pixels.

    Attributes
    ----------
    labels : Plane
        Each pixel's component plus 1, or 0.
    area, perimeter, bounds : array
        Those of each one's polygon. Only the polygons with holes are kept, in `holed`.
    links : Links
        The paths that join their ends.
    sure : array
        How many pixels of each are `SURE`.
    line_width : float
        The sheet's line width in pixels.
    """

    labels: Plane
    area: np.ndarray
    perimeter: np.ndarray
    bounds: np.ndarray
    holed: _Holed
    links: Links
    sure: np.ndarray
    line_width: float

    @classmethod
    def of(cls, mask: Plane, levels: Plane, line_width: float, runner: Runner) -> Self | None:
        """Find and link the components of a mask, if it has any, given each pixel's `InkLevel`."""
        components = label_components(mask, runner)
        is_large = components.sizes >= _SPECK_AREA * line_width**2
        labels = looked_up(components.ids, (np.cumsum(is_large) * is_large).astype(np.int32))
        if not is_large.any():
            return None
        measures, ends, holed = _outlined(labels, line_width, runner)
        order = np.argsort(measures.components)
        is_sure = Computed(levels.shape, lambda window: levels[window.slices] == np.uint8(InkLevel.SURE))
        return cls(
            labels=labels,
            area=measures.area[order],
            perimeter=measures.perimeter[order],
            bounds=measures.bounds[order],
            holed=holed,
            links=find_links(ends, labels, levels, line_width, runner),
            sure=_count_under(labels, len(order), is_sure, runner),
            line_width=line_width,
        )

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.area)

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The diagonal of each one's bounding box."""
        left, top, right, bottom = self.bounds.T
        return np.hypot(right - left, bottom - top)

    @cached_property
    def at_edge(self) -> np.ndarray:
        """Which touch the scan's edge."""
        left, top, right, bottom = self.bounds.T
        height, width = self.labels.shape
        return (left < 1) | (top < 1) | (right > width - 1) | (bottom > height - 1)

    @cached_property
    def attached(self) -> np.ndarray:
        """Which may be water. A doubtful blot serves as a stepping stone, but not as the end of a line."""
        is_long = self.perimeter > _SHORTEST_LINE * self.line_width
        is_line = is_long & (self.area < self.line_width * self.perimeter)
        doubtful = (self.sure < _SURE_IN_BLOT * self.area) & ~is_line
        remaining = np.ones(self.count, bool)
        for _ in range(3):
            pairs = self.links.pairs[remaining[self.links.pairs].all(axis=1)]
            is_stepping_stone = np.bincount(pairs.ravel(), minlength=self.count) > 1
            remaining &= ~doubtful | is_stepping_stone
        return remaining

    @cached_property
    def _groups(self) -> np.ndarray:
        pairs = self.links.pairs
        return connected_components(self.count, pairs[self.attached[pairs].all(axis=1)])

    def group_sum(self, values: np.ndarray) -> np.ndarray:
        """Return, for each component, the sum of the values over all that are linked with it."""
        return np.bincount(self._groups, values)[self._groups]

    def pixels_in(self, mask: Plane, runner: Runner) -> np.ndarray:
        """Count each component's pixels in another mask."""
        return _count_under(self.labels, self.count, mask, runner)

    def mask(self, is_water: np.ndarray, printed: Plane, cover: Plane, runner: Runner) -> Plane:
        """Return the components that are water, with their links and with their gaps filled.

        `printed` is above 0 where there is ink, and `cover` where that may be lettering on water.
        """
        kept = is_water & self.attached
        holes = [
            holes_to_fill(
                polygons[kept[self.holed.components[rows]]], printed, cover, self.line_width, runner
            )
            for rows, polygons in self.holed.polygons.batches()
        ]
        strips = self.links.strips[kept[self.links.pairs].all(axis=1)]
        height, width = self.labels.shape
        added = shape_mask(np.concatenate([strips, *holes]), (height, width))
        water = looked_up(self.labels, np.insert(kept, 0, False))
        return Computed(water.shape, lambda window: water[window.slices] | added[window.slices])


def no_water(shape: tuple[int, ...]) -> Plane:
    """Return a mask that is false everywhere."""
    return Computed(shape, lambda window: np.zeros(window.shape, bool))


def _outlined(labels: Plane, line_width: float, runner: Runner) -> tuple[_Measures, Ends, _Holed]:
    """Trace and measure the components from the top down, holding only a few polygons at once."""
    holed_polygons = StoredShapes()
    holed_components = []

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for ids, polygons in polygonize_batches(labels, runner=runner):
            has_holes = shapely.get_num_interior_rings(polygons) > 0
            holed_polygons.extend(polygons[has_holes])
            holed_components.append(ids[has_holes] - 1)
            for batch in batches(polygons, line_width):
                yield polygons[batch], ids[batch] - 1

    measures, ends = zip(*runner.pipeline(partial(_measured, line_width), parts()), strict=True)
    return stacked(measures), stacked(ends), _Holed(holed_polygons, np.concatenate(holed_components))


def _measured(line_width: float, part: tuple[np.ndarray, np.ndarray]) -> tuple[_Measures, Ends]:
    polygons, components = part
    measures = _Measures(
        components, shapely.area(polygons), shapely.length(polygons), shapely.bounds(polygons)
    )
    return measures, line_ends(polygons, components, line_width)


def _count_under(labels: Plane, count: int, mask: Plane, runner: Runner) -> np.ndarray:
    def tally(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        chosen = mask[tile.slices]
        ids = labels[tile.slices][chosen] if chosen.any() else np.empty(0, int)
        counts = np.bincount(ids)
        return np.flatnonzero(counts), counts[counts > 0]

    totals = np.zeros(count + 1, np.int64)
    for ids, counts in runner.local.map(tally, tiles(labels.shape, TILE), "Measuring components"):
        totals[ids] += counts
    return totals[1:]


def clean_components(mask: Plane, levels: Plane, line_width: float, runner: Runner) -> Plane:
    """Keep the linked groups of a colour mask that are blue enough, and are lines or ponds.

    Parameters
    ----------
    mask : Plane
        The likely water, from `close_gaps`.
    levels : Plane
        Each pixel's `InkLevel`.
    line_width : float
        The sheet's line width in pixels.
    runner : Runner
        Threads and progress.

    Returns
    -------
    Plane
        True on water.
    """
    each = Pieces.of(mask, levels, line_width, runner)
    if each is None:
        return no_water(mask.shape)
    area = each.group_sum(each.area)
    length = each.group_sum(each.diagonal) / (_SHORTEST_LINE * line_width)
    # Chance seldom draws a long line, so a long one may be fainter. A broad stain may not.
    is_thin = area < 2 * line_width * each.group_sum(each.perimeter)
    allowance = np.where(is_thin, np.clip(length / 2, 1, 8), 1)
    least_sure = np.maximum(_SURE_AREA * line_width**2, _SURE_IN_GROUP / allowance * area)
    is_blue = each.group_sum(each.sure) >= least_sure

    is_compact = 4 * np.pi * each.area > _POND_COMPACTNESS * each.perimeter**2
    is_pond = is_compact & (each.area >= _POND_AREA * line_width**2) & (each.sure > _SURE_IN_POND * each.area)
    is_cut_off = each.at_edge & (each.sure > _SURE_AT_EDGE * each.area)
    has_water_shape = (length >= 1) | (each.group_sum(is_pond | is_cut_off) > 0)
    return each.mask(is_blue & has_water_shape, levels, levels, runner)
