"""Pale hairlines. In a compressed scan only lightness keeps their shape, and their blue is smeared."""

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.water.sheet.ink import SMEAR_PX, Evidence, Inks
from layermill.water.sheet.morphology import dilated

# The share of the light that a blue hairline takes. Black ones take more.
_PALEST, _DARKEST = 0.08, 0.45
_WAYS = ((0, 4), (2, 4), (3, 3), (4, 2), (4, 0), (4, -2), (3, -3), (2, -4))
_GREY, _BLUE = 1, 2


def hairlines(inks: Inks, radius: int) -> np.ndarray:
    """As `Evidence`: the blue ones are likely water, and the grey ones faint."""
    taken, hues = inks.without_lines - inks.rgb, np.zeros(inks.tint.shape, np.uint8)
    _judge(taken, inks.without_lines, dilated(taken[1], radius), SMEAR_PX, hues)
    return (hues + np.uint8(Evidence.FAINT - _GREY)) * (hues > 0)


@inline
def _share(taken: np.ndarray, ground: np.ndarray, row: int, column: int, reach: int) -> float:
    """The mean share of the ground's light that is taken within `reach` of a pixel."""
    total = 0
    for down in range(row - reach, row + reach + 1):
        for across in range(column - reach, column + reach + 1):
            total += taken[down, across]
    return total / (2 * reach + 1) ** 2 / (ground[row, column] + 0.5)


@inline
def _runs_on(taken: np.ndarray, row: int, column: int) -> bool:
    """A stroke goes on both ways, unlike a dot."""
    for down, across in _WAYS:
        if (
            min(taken[row + down, column + across], taken[row - down, column - across])
            > 0.6 * taken[row, column]
        ):
            return True
    return False


@kernel
def _judge(taken: np.ndarray, ground: np.ndarray, peaks: np.ndarray, smear: int, hues: np.ndarray) -> None:
    """`taken` is the light that lines take from their `ground`, and `peaks` the most green taken nearby."""
    reds, greens, blues, margin = taken[0], taken[1], taken[2], max(smear, 4)
    red_ground, green_ground, blue_ground = ground[0], ground[1], ground[2]
    for row in range(margin, hues.shape[0] - margin):
        for column in range(margin, hues.shape[1] - margin):
            own, peak, light = greens[row, column], peaks[row, column], green_ground[row, column] + 0.5
            if own < _PALEST * light or peak > _DARKEST * light or own < 0.7 * peak:
                continue
            red_over_green = _share(reds, red_ground, row, column, 0) * light / own
            if red_over_green < 0.9 or not _runs_on(greens, row, column):
                continue
            red = _share(reds, red_ground, row, column, smear)
            green = _share(greens, green_ground, row, column, smear)
            blue = _share(blues, blue_ground, row, column, smear)
            stands_alone = green < 0.45 * peak / light
            if stands_alone and red_over_green > 1 and red > 1.1 * green and red > blue + 0.05 * green:
                hues[row, column] = _BLUE
            elif red > 0.97 * green and red > 0.85 * blue:
                hues[row, column] = _GREY
