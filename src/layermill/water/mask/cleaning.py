"""From the network's evidence to water and wetland: lines are linked, and scraps dropped.

The sizes and shares here are set by hand, not fitted.
"""

from functools import partial

import numpy as np

from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.tiles import Window
from layermill.water.mask.components import Pieces, no_water
from layermill.water.mask.gaps import Bridge, bridged
from layermill.water.net.evidence import AREA, BARE, BLUE, MARSH, Evidence
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.morphology import closed, dilated, opened
from layermill.water.sheet.planes import by_tiles, mask_by_tiles

# Lengths in line widths, and areas in their squares. Water that is not blue has more look-alikes.
_SHORTEST_LINE = 22
_SHORTEST_BLACK_LINE = 60
_SMALLEST_POND = 6
_SMALLEST_BLACK_POND = 35
_SMALLEST_WETLAND = 120
_WETLAND_GAP = 3
_LONGEST_OVERPRINT = 8
_SUPPORT = 3

# The share of its pixels that must be `SURE`, for a line, a pond, and water that the scan's edge cuts off.
_SURE_IN_LINE = 0.2
_SURE_IN_POND = 0.15
_SURE_AT_EDGE = 0.5
# Water is blue if this share of it is.
_BLUE_SHARE = 0.05


def network_mask(levels: Plane, evidence: Evidence, line_width: float, runner: Runner) -> Plane:
    """Make the mask of water.

    Parameters
    ----------
    levels : Plane
        The evidence's levels, less any colour that the user has rejected.
    evidence : Evidence
        Tells ponds from lines.
    line_width : float
        The sheet's line width in pixels.
    runner : Runner
        Threads and progress.

    Returns
    -------
    Plane
        True on water.
    """
    likely = mask_by_tiles(
        partial(_likely, levels, evidence, line_width), levels.shape, runner.local, "Cleaning"
    )
    pieces = Pieces.of(likely, levels, line_width, runner)
    if pieces is None:
        return no_water(levels.shape)
    area = pieces.group_sum(pieces.area)
    sure_share = pieces.group_sum(pieces.sure) / area
    broad = pieces.group_sum(pieces.pixels_in(evidence.flagged(AREA), runner))
    is_blue = pieces.group_sum(pieces.pixels_in(evidence.flagged(BLUE), runner)) >= _BLUE_SHARE * area
    shortest = np.where(is_blue, _SHORTEST_LINE, _SHORTEST_BLACK_LINE) * line_width
    length = pieces.group_sum(pieces.diagonal) / shortest
    # Chance seldom draws a long line, so a long one may be less sure.
    is_line = (length >= 1) & (sure_share * np.clip(length / 2, 1, 3) >= _SURE_IN_LINE)
    smallest_pond = np.where(is_blue, _SMALLEST_POND, _SMALLEST_BLACK_POND) * line_width**2
    is_pond = (broad >= smallest_pond) & (sure_share >= _SURE_IN_POND)
    is_cut_off = (pieces.group_sum(pieces.at_edge) > 0) & (sure_share >= _SURE_AT_EDGE) & is_blue
    bare = evidence.flagged(BARE)
    printed = Computed(bare.shape, lambda window: (levels[window.slices] > 0) & ~bare[window.slices])
    # The network reads through lettering, so print in which it sees no water at all is an island's.
    cover = Computed(bare.shape, lambda window: levels[window.slices] >= np.uint8(InkLevel.FAINT))
    return pieces.mask(is_line | is_pond | is_cut_off, printed, cover, runner)


def _likely(levels: Plane, evidence: Evidence, line_width: float, tile: Window) -> np.ndarray:
    """The likely water, with rivers carried on under grids and bridges."""
    bridge = Bridge(round(_LONGEST_OVERPRINT * line_width), bare=1, support=round(_SUPPORT * line_width))
    window = tile.grown(bridge.reach + 1, levels.shape)
    graded = levels[window.slices]
    water = graded >= np.uint8(InkLevel.LIKELY)
    areas = water & evidence.flagged(AREA)[window.slices]
    if areas.any():
        water |= bridged(areas, graded > 0, bridge)
    # Pixels that touch only at a corner are joined, or a hairline would fall apart.
    falling = water[:-1, :-1] & water[1:, 1:] & ~water[1:, :-1]
    rising = water[1:, :-1] & water[:-1, 1:] & ~water[1:, 1:]
    water[:-1, 1:] |= falling
    water[:-1, :-1] |= rising
    return water[tile.within(window)]


def wetland_mask(evidence: Evidence, line_width: float, runner: Runner) -> Plane:
    """Make the mask of wetland: marsh signs with the gaps between them closed, without small patches."""
    marsh = evidence.flagged(MARSH)
    radius = round(_WETLAND_GAP * line_width)

    def rounded(tile: Window) -> np.ndarray:
        window = tile.grown(4 * radius, marsh.shape)
        signs = marsh[window.slices]
        return (opened(closed(signs, radius), radius) if signs.any() else signs)[tile.within(window)]

    patches = label_components(mask_by_tiles(rounded, marsh.shape, runner.local, "Finding wetland"), runner)
    return looked_up(patches.ids, patches.sizes >= _SMALLEST_WETLAND * line_width**2)


def without_inks(levels: Plane, rejected: Plane, line_width: float, runner: Runner) -> Plane:
    """Return levels in which the `rejected` pixels, with their blurred edges, are only an overprint."""
    radius = round(line_width)

    def lowered(tile: Window) -> np.ndarray:
        window = tile.grown(radius, levels.shape)
        near = dilated(rejected[window.slices], radius)[tile.within(window)]
        return np.where(near, np.uint8(InkLevel.OVERPRINT), levels[tile.slices])

    return by_tiles(lowered, levels.shape, runner.local, "Cleaning")
