"""The two colour methods from end to end, and the prompts' last word on their masks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely

from layermill.gis.ops.components import label_components
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, looked_up
from layermill.gis.tiles import Window
from layermill.water.mask.components import WaterMask, clean_components
from layermill.water.mask.gaps import close_gaps
from layermill.water.mask.thresholding import ink_levels
from layermill.water.prompts.prompt import Prompt, shapes_of
from layermill.water.sheet.ink import Inks, descreened
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import PAPER_ITERATIONS, soft_opening
from layermill.water.sheet.planes import mask_by_tiles, values_under

#: The first mask and the ink levels of one sheet, for the last choice of water clusters.
LevelCache = dict[bytes, tuple[Plane, Plane]]


def colour_mask(
    sheet: Sheet, water_clusters: np.ndarray, prompts: Sequence[Prompt], runner: Runner, cache: LevelCache
) -> WaterMask:
    """Find water by the default method: threshold blueness, close gaps, then link and clean components.

    Corrections that leave `water_clusters` alone skip the first two steps, by way of the `cache`.
    """
    key = water_clusters.tobytes()
    planes = cache.get(key)
    if planes is None:
        levels = ink_levels(sheet, water_clusters, runner)
        planes = close_gaps(levels, sheet.line_width, runner), levels
        cache.clear()
        cache[key] = planes
    return clean_components(*planes, sheet.line_width, prompts, runner)


def cluster_mask(sheet: Sheet, selected: np.ndarray, runner: Runner, *, descreen: bool) -> Plane:
    """Mask the pixels of the `selected` clusters, softly opened. The paper does not `descreen`."""
    task = partial(_cluster_tile, sheet, selected, descreen)
    return mask_by_tiles(task, sheet.grid.shape, runner, "Masking")


def _cluster_tile(sheet: Sheet, selected: np.ndarray, descreen: bool, tile: Window) -> np.ndarray:
    window = tile.grown(2 * PAPER_ITERATIONS + Inks.reach(sheet.line_width), sheet.grid.shape)
    rgb, valid = sheet.read(window)
    if descreen:
        rgb = descreened(rgb, sheet.line_width)
    return soft_opening(sheet.palette.pixels_in(selected, rgb) & valid)[tile.within(window)]


def finish_mask(mask: Plane, sheet: Sheet, prompts: Sequence[Prompt], runner: Runner) -> Plane:
    """Store a mask, with the places that the user drew or erased, and with nothing outside the map."""
    shape = sheet.grid.shape
    drawn = shape_mask(shapes_of(prompts, ("polygon",), water=True), shape)
    erased = shape_mask(shapes_of(prompts, ("box", "polygon"), water=False), shape)
    mapped = sheet.picture.raster.valid

    def finish(tile: Window) -> np.ndarray:
        water = (mask[tile.slices] | drawn[tile.slices]) & ~erased[tile.slices]
        return water & mapped[tile.slices] if water.any() else water

    stored = mask_by_tiles(finish, shape, runner.local, "Finishing")
    if shapes_of(prompts, ("point",), water=False):
        return _without_rejected_components(stored, prompts, sheet.line_width, runner)
    return stored


def _without_rejected_components(
    mask: Plane, prompts: Sequence[Prompt], line_width: float, runner: Runner
) -> Plane:
    """Drop the components at points marked not water. One that is marked both ways stays."""
    components = label_components(mask, runner)
    near_misses = (np.indices((3, 3)).reshape(2, -1).T - 1) * line_width / 2
    kept = np.ones(len(components.sizes), bool)
    for water in (False, True):
        xy = shapely.get_coordinates(shapes_of(prompts, ("point",), water=water))
        kept[values_under(components.ids, (xy[:, None] + near_misses).reshape(-1, 2))] = water
    kept[0] = False
    return looked_up(components.ids, kept)
