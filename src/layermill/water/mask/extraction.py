"""Each method's mask of a sheet, before any correction."""

from functools import partial

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.mask.components import clean_components
from layermill.water.mask.gaps import close_gaps
from layermill.water.mask.thresholding import ink_levels
from layermill.water.sheet.ink import Inks, descreened
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import PAPER_ITERATIONS, soft_opening
from layermill.water.sheet.planes import mask_by_tiles


def colour_mask(sheet: Sheet, water_clusters: np.ndarray, runner: Runner) -> Plane:
    """Find water by colour: threshold blueness, close gaps, then link and clean components."""
    levels = ink_levels(sheet, water_clusters, runner)
    return clean_components(close_gaps(levels, sheet.line_width, runner), levels, sheet.line_width, runner)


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


def stored_mask(mask: Plane, sheet: Sheet, runner: Runner) -> Plane:
    """Work a mask out once, with nothing outside the map."""
    mapped = sheet.picture.raster.valid

    def inside(tile: Window) -> np.ndarray:
        water = mask[tile.slices]
        return water & mapped[tile.slices] if water.any() else water

    return mask_by_tiles(inside, sheet.grid.shape, runner.local, "Finishing")
