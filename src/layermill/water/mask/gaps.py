"""Closing short gaps in the water: between parallel lines, and under grids and lettering."""

from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.morphology import blurred, closed, count_3x3, dilated, opened, soft_opening
from layermill.water.sheet.planes import mask_by_tiles

# Lengths in line widths.
_CLOSING = 1.25
_LONGEST_OVERPRINT = 16
_BARE_GAP = 1
_SUPPORT = 3

_DIRECTIONS = 12
_BARE, _HIDDEN, _WATER = range(3)


class Bridge(NamedTuple):
    """Which gaps to bridge, in pixels.

    A gap of up to `longest` is filled if all but `bare` of it is overprinted, and water runs on in the same
    direction at both ends: for the gap's length, but from `support` to 3 x `support`.
    """

    longest: int
    bare: int
    support: int

    @property
    def reach(self) -> int:
        """How far from a gap's start a pixel can matter."""
        return self.longest + 3 * self.support + 1


def close_gaps(levels: Plane, line_width: float, runner: Runner) -> Plane:
    """Make a first mask from a plane of `InkLevel`: the likely water, with its short gaps closed."""
    task = partial(_closed_tile, levels, line_width)
    return mask_by_tiles(task, levels.shape, runner.local, "Closing gaps")


def _closed_tile(plane: Plane, line_width: float, tile: Window) -> np.ndarray:
    radius = round(_CLOSING * line_width)
    bridge = Bridge(
        longest=round(_LONGEST_OVERPRINT * line_width),
        bare=round(_BARE_GAP * line_width),
        support=round(_SUPPORT * line_width),
    )
    window = tile.grown(4 * radius + bridge.reach + 3, plane.shape)
    levels = plane[window.slices]
    water = levels >= np.uint8(InkLevel.LIKELY)
    if not water.any():
        return np.zeros(tile.shape, bool)
    water = soft_opening(water, 1)  # single pixels of noise would be closed into blots
    water = closed(water, radius)
    water = bridged(water, levels > 0, bridge)
    water = closed(water, round(line_width))
    return _smoothed(water)[tile.within(window)]


def _smoothed(water: np.ndarray) -> np.ndarray:
    """Round the shores by a majority filter, but keep the thin lines that it would erase."""
    majority = blurred(water.view(np.uint8) * np.uint8(255), 1) > 127
    thin = water & ~dilated(opened(water, 1), 1)
    return majority | thin


def bridged(water: np.ndarray, overprinted: np.ndarray, bridge: Bridge) -> np.ndarray:
    """Carry a water mask straight on under whatever is printed over it, by rays cast from its shores."""
    margin = bridge.reach
    surface = np.pad(np.where(water, np.uint8(_WATER), overprinted.view(np.uint8)), margin)
    shores = np.flatnonzero(np.pad(water & (count_3x3(water) < 9), margin))
    angles = np.arange(_DIRECTIONS)[:, None] * np.pi / _DIRECTIONS
    down = np.rint(np.sin(angles) * np.arange(margin)).astype(np.int64)
    across = np.rint(np.cos(angles) * np.arange(margin)).astype(np.int64)
    result = np.pad(water, margin)
    _cast_rays(surface.ravel(), shores, down * surface.shape[1] + across, bridge, result.ravel())
    return result[margin:-margin, margin:-margin]


@in_place
def _cast_rays(
    surface: np.ndarray, shores: np.ndarray, rays: np.ndarray, bridge: Bridge, water: np.ndarray
) -> None:
    """Fill the gaps in `water`. Pictures are flat, and a ray is the offset of each step along it."""
    for start in shores:
        for direction in range(len(rays)):
            ray = rays[direction]
            gap = _steps_to_water(surface, start, ray, bridge)
            if gap > 1 and _is_supported(surface, start, ray, gap, bridge.support):
                for step in range(gap):
                    water[start + ray[step]] = True


@inline
def _steps_to_water(surface: np.ndarray, start: int, ray: np.ndarray, bridge: Bridge) -> int:
    """The step at which the ray meets water again, or 0 if it is too far or crosses too much bare paper."""
    bare = 0
    for step in range(1, bridge.longest + 1):
        if surface[start + ray[step]] == _WATER:
            return step
        bare += surface[start + ray[step]] == _BARE
        if bare > bridge.bare:
            break
    return 0


@inline
def _is_supported(surface: np.ndarray, start: int, ray: np.ndarray, gap: int, support: int) -> bool:
    for step in range(min(max(gap, support), 3 * support)):
        if surface[start - ray[step]] != _WATER or surface[start + ray[gap + step]] != _WATER:
            return False
    return True
