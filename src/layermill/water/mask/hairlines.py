"""Pale hairlines, whose blue is lost to a single pixel's colour.

JPEG keeps lightness at full resolution but smears colour over `SMEAR_PX` pixels. So a hairline is found by
its lightness, and its colour is read from the light that is absorbed over the whole smear.

Black ink absorbs red, green and blue alike. Blue ink absorbs most red, and brown and red inks least. The
ratios below are therefore all near 1. Their margins are set by hand, not fitted.
"""

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.water.sheet.ink import SMEAR_PX, InkLevel, Inks
from layermill.water.sheet.morphology import dilated

# The share of the green light that a blue hairline absorbs. Black ones absorb more.
_PALEST = 0.08
_DARKEST = 0.45
# A pixel is on a stroke's ridge if it absorbs this share of the most that any pixel near it does.
_RIDGE = 0.7
# A stroke stays this dark at both ends of one of these (rows, columns) steps. A dot does not.
_CONTINUITY = 0.6
_STEP_PX = 4
_STEPS = ((0, 4), (2, 4), (3, 3), (4, 2), (4, 0), (4, -2), (3, -3), (2, -4))
# A lone stroke darkens its smear by less than this share of its peak. Lettering and hatching darken it more.
_CROWDED = 0.45

# Absorbed red over absorbed green, at the pixel itself. Less than this is a contour or a road.
_NOT_BROWN = 0.9
# Over the smear, blue ink absorbs this much more red than green, and more red than blue by this much green.
_BLUE_RED_OVER_GREEN = 1.1
_BLUE_RED_LEAD = 0.05
# Grey ink, which may be faded blue, absorbs nearly as much red as green and as blue.
_GREY_RED_OVER_GREEN = 0.97
_GREY_RED_OVER_BLUE = 0.85

_BARE = np.uint8(InkLevel.BARE)
_FAINT = np.uint8(InkLevel.FAINT)
_LIKELY = np.uint8(InkLevel.LIKELY)


def hairlines(inks: Inks, radius: int) -> np.ndarray:
    """Return each pixel's `InkLevel`: `LIKELY` on blue hairlines and `FAINT` on grey ones.

    `radius` is the line width in whole pixels.
    """
    absorbed = inks.without_lines - inks.rgb
    levels = np.zeros(inks.tint.shape, np.uint8)
    _mark_hairlines(absorbed, inks.without_lines, dilated(absorbed[1], radius), SMEAR_PX, levels)
    return levels


@kernel
def _mark_hairlines(
    absorbed: np.ndarray, background: np.ndarray, peaks: np.ndarray, smear: int, levels: np.ndarray
) -> None:
    """`absorbed` is the light that lines take from the `background`, and `peaks` the most green nearby."""
    absorbed_green = absorbed[1]
    margin = max(smear, _STEP_PX)
    for row in range(margin, levels.shape[0] - margin):
        for column in range(margin, levels.shape[1] - margin):
            green = absorbed_green[row, column]
            peak = peaks[row, column]
            light = background[1, row, column] + 0.5
            if green < _PALEST * light or peak > _DARKEST * light or green < _RIDGE * peak:
                continue
            red_over_green = _absorbed_share(absorbed, background, 0, row, column, 0) * light / green
            if red_over_green >= _NOT_BROWN and _continues_both_ways(absorbed_green, row, column):
                levels[row, column] = _level_by_colour(
                    _absorbed_share(absorbed, background, 0, row, column, smear),
                    _absorbed_share(absorbed, background, 1, row, column, smear),
                    _absorbed_share(absorbed, background, 2, row, column, smear),
                    _CROWDED * peak / light,
                    red_over_green,
                )


@inline
def _level_by_colour(
    red: float, green: float, blue: float, crowded: float, red_over_green: float
) -> np.uint8:
    """Grade a stroke by the shares of light absorbed over its smear, and by `red_over_green` at its pixel."""
    is_blue = red > _BLUE_RED_OVER_GREEN * green and red > blue + _BLUE_RED_LEAD * green
    if is_blue and red_over_green > 1 and green < crowded:
        return _LIKELY
    if red > _GREY_RED_OVER_GREEN * green and red > _GREY_RED_OVER_BLUE * blue:
        return _FAINT
    return _BARE


@inline
def _absorbed_share(
    absorbed: np.ndarray, background: np.ndarray, channel: int, row: int, column: int, reach: int
) -> float:
    """The mean share of one channel's light that is absorbed within `reach` of a pixel."""
    total = 0
    for down in range(row - reach, row + reach + 1):
        for across in range(column - reach, column + reach + 1):
            total += absorbed[channel, down, across]
    return total / (2 * reach + 1) ** 2 / (background[channel, row, column] + 0.5)


@inline
def _continues_both_ways(absorbed: np.ndarray, row: int, column: int) -> bool:
    for down, across in _STEPS:
        ahead = absorbed[row + down, column + across]
        behind = absorbed[row - down, column - across]
        if min(ahead, behind) > _CONTINUITY * absorbed[row, column]:
            return True
    return False
