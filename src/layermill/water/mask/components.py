"""Decisions about whole pieces of water: which to join and which to drop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.ops.components import Components, connected_components, label_components
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.tiles import Window, tiles
from layermill.water.mask.holes import watery_holes
from layermill.water.mask.links import find_links
from layermill.water.mask.prompts import Prompt, shapes_of
from layermill.water.sheet.ink import Evidence
from layermill.water.sheet.planes import TILE, mask_by_tiles, values_under

# Lengths in line widths, and areas in their squares.
_SPECK_AREA = 4
_SURE_AREA = 3
_POND_AREA = 14
_SHORTEST_LINE = 16

_SURE_SHARE = 0.08


class Cleaned(NamedTuple):
    """The water, and the insides of those lakes that are drawn as rings."""

    mask: Plane
    rings: np.ndarray = np.empty(0, object)


def cleaned(
    mask: Plane, evidence: Plane, line_width: float, prompts: Sequence[Prompt], runner: Runner
) -> Cleaned:
    pieces = label_components(mask, runner)
    large = pieces.sizes >= _SPECK_AREA * line_width**2
    ids = np.flatnonzero(large[1:]) + 1
    if not len(ids):
        return Cleaned(looked_up(pieces.ids, np.zeros(len(large), bool)))
    renumbered = np.zeros(len(large), np.int32)
    renumbered[ids] = np.arange(1, len(ids) + 1)
    numbers = looked_up(pieces.ids, renumbered)
    polygons = polygonize(numbers, runner=runner)
    links, pairs = find_links(polygons, numbers, evidence, line_width, runner)
    wanted = _touched(polygons, shapes_of(prompts, ("point", "box"), water=True), line_width)
    sure = _sure_pixels(pieces, evidence, runner)[ids]
    kept = _worth_keeping(polygons, sure, pairs, wanted, mask.shape, line_width)
    holes, rings = watery_holes(polygons[kept], evidence, prompts, line_width, runner)
    added = shape_mask(
        np.concatenate([links[kept[pairs].all(axis=1)], holes, rings]), (mask.shape[0], mask.shape[1])
    )
    found = looked_up(pieces.ids, np.insert(kept, 0, False)[renumbered])
    return Cleaned(Computed(mask.shape, lambda window: found[window.slices] | added[window.slices]), rings)


def _touched(polygons: np.ndarray, shapes: Sequence[shapely.Geometry], line_width: float) -> np.ndarray:
    return shapely.dwithin(polygons, shapely.geometrycollections(shapes or [shapely.Point()]), line_width)


def _sure_pixels(pieces: Components, evidence: Plane, runner: Runner) -> np.ndarray:
    def count(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        sure = evidence[tile.slices] == np.uint8(Evidence.SURE)
        return np.unique(
            pieces.ids[tile.slices][sure] if sure.any() else np.empty(0, int), return_counts=True
        )

    totals = np.zeros(len(pieces.sizes), np.int64)
    for ids, counts in runner.local.map(count, tiles(evidence.shape, TILE), "Weighing pieces"):
        totals[ids] += counts
    return totals


def _worth_keeping(
    polygons: np.ndarray,
    sure: np.ndarray,
    pairs: np.ndarray,
    wanted: np.ndarray,
    shape: tuple[int, ...],
    line_width: float,
) -> np.ndarray:
    """Pieces whose group is blue enough and is a line or a pond, not a speck, a well or a blue letter."""
    areas, outlines, bounds = shapely.area(polygons), shapely.length(polygons), shapely.bounds(polygons)
    is_line = (outlines > _SHORTEST_LINE * line_width) & (areas < line_width * outlines)
    # A doubtful blot serves as a stepping stone, but not as the end of a line.
    doubtful, alive = (sure < 0.02 * areas) & ~wanted & ~is_line, np.ones(len(areas), bool)
    for _ in range(3):
        joined = pairs[alive[pairs].all(axis=1)]
        alive &= ~doubtful | (np.bincount(joined.ravel(), minlength=len(alive)) > 1)
    group = connected_components(len(alive), pairs[alive[pairs].all(axis=1)])

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values)[group]

    lengths = total(np.hypot(*(bounds[:, 2:] - bounds[:, :2]).T)) / (_SHORTEST_LINE * line_width)
    # Chance seldom draws a long line, so a long one may be fainter. A broad stain may not.
    fainter = np.where(total(areas) < 2 * line_width * total(outlines), np.clip(lengths / 2, 1, 8), 1)
    blue = total(sure) >= np.maximum(_SURE_AREA * line_width**2, _SURE_SHARE / fainter * total(areas))
    pond = (
        (areas >= _POND_AREA * line_width**2)
        & (4 * np.pi * areas > 0.45 * outlines**2)
        & (sure > 0.25 * areas)
    )
    cut_off = ((bounds[:, :2] < 1) | (bounds[:, 2:] > np.subtract(shape[::-1], 1))).any(axis=1) & (
        sure > 0.4 * areas
    )
    return alive & ((blue & ((lengths >= 1) | (total(pond | cut_off) > 0))) | (total(wanted) > 0))


def as_prompted(
    mask: Plane, prompts: Sequence[Prompt], valid: Plane, line_width: float, runner: Runner
) -> Plane:
    """The finished mask, stored: with the places that the user marked, and nothing outside the map."""
    shape = mask.shape[0], mask.shape[1]
    drawn = shape_mask(shapes_of(prompts, ("polygon",), water=True), shape)
    erased = shape_mask(shapes_of(prompts, ("box", "polygon"), water=False), shape)

    def finish(tile: Window) -> np.ndarray:
        water = (mask[tile.slices] | drawn[tile.slices]) & ~erased[tile.slices]
        return water & valid[tile.slices] if water.any() else water

    stored = mask_by_tiles(finish, shape, runner.local, "Finishing")
    if not shapes_of(prompts, ("point",), water=False):
        return stored
    pieces = label_components(stored, runner)
    kept = np.arange(len(pieces.sizes)) > 0
    for water in (False, True):  # a piece marked both ways stays
        xy = shapely.get_coordinates(shapes_of(prompts, ("point",), water=water))
        near = xy[:, None] + (np.indices((3, 3)).reshape(2, -1).T - 1) * line_width / 2
        kept[values_under(pieces.ids, near.reshape(-1, 2))] = water
    kept[0] = False
    return looked_up(pieces.ids, kept)
