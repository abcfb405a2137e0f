"""Blueness: how much each pixel looks like water ink.

Inks multiply the colour that they are printed on, so every colour is taken as a ratio to its background.
The weights here are set by hand, not fitted. Saved models take blueness as an input, so they depend on them.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.water.sheet.morphology import blurred, box_mean, closed, dilated

#: Blueness is stored as uint8, in steps of 1 / BLUE_STEPS.
BLUE_STEPS = 400
#: JPEG keeps colour more coarsely than lightness, and smears it this many pixels.
SMEAR_PX = 4

# Black ink scans as a neutral grey up to this light, which is bluer than yellowed paper.
# Paper that scans blue shows a cast, which tinges black ink about as much.
_BLACK_LEVEL = 110


class InkLevel(IntEnum):
    """How surely a pixel shows water ink, for hysteresis thresholding.

    `LIKELY` pixels are water if their connected component holds enough that are `SURE`. `FAINT` ones may
    link two components, and an `OVERPRINT` is some other ink, which may hide water.
    """

    BARE = 0
    OVERPRINT = 1
    FAINT = 2
    LIKELY = 3
    SURE = 4


def blueness(rgb: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Measure how much more of the background's red than of its blue each colour absorbs.

    Parameters
    ----------
    rgb : (3, ...) uint8 array
        The colours.
    background : (3,) or (3, ...) uint8 array
        What they are printed on: one colour, or one for each pixel.

    Returns
    -------
    uint8 array
        Blueness in steps of 1 / `BLUE_STEPS`. It is 0 for black, purple, green and white.
    """
    colours = np.ascontiguousarray(rgb.reshape(3, -1))
    if background.size != colours.size:
        background = np.repeat(background[:, None], colours.shape[1], axis=1)
    result = np.empty(rgb.shape[1:], np.uint8)
    _fill_blueness(colours, np.ascontiguousarray(background.reshape(3, -1)), result.ravel())
    return result


@in_place
def _fill_blueness(rgb: np.ndarray, background: np.ndarray, result: np.ndarray) -> None:
    half = np.float32(0.5)
    for pixel in range(len(result)):
        per_red = np.float32(1) / (np.float32(background[0, pixel]) + half)
        per_blue = np.float32(1) / (np.float32(background[2, pixel]) + half)
        red = (np.float32(rgb[0, pixel]) + half) * per_red
        green = (np.float32(rgb[1, pixel]) + half) / (np.float32(background[1, pixel]) + half)
        blue = (np.float32(rgb[2, pixel]) + half) * per_blue
        lead_in_black = np.float32(_BLACK_LEVEL) * abs(per_blue - per_red)
        steps = _blueness(red, green, blue, lead_in_black) * np.float32(BLUE_STEPS)
        result[pixel] = np.int32(min(max(steps, np.float32(0)), np.float32(255)))


@inline
def _blueness(red: np.float32, green: np.float32, blue: np.float32, lead_in_black: np.float32) -> np.float32:
    """The lead of blue over red, capped by how far the colour is from each other ink that has such a lead.

    The channels are shares of the background's light. `lead_in_black` is the lead in opaque black ink.
    """
    lead = blue - red
    not_black = lead - lead_in_black * max(np.float32(0.9) - blue, np.float32(0))
    not_black -= np.float32(0.3) * max(np.float32(0.5) - blue, np.float32(0))
    not_purple = np.float32(3) * (green - red) + np.float32(0.5) * lead
    not_green = lead + blue - green
    not_white = np.float32(2) * (np.float32(1) - red)
    return min(min(not_black, not_purple), min(not_green, not_white))


@dataclass(frozen=True)
class Inks:
    """The blueness of one window of a scan.

    Attributes
    ----------
    rgb : (3, rows, columns) uint8 array
        The window without its halftone screen and noise.
    tint : uint8 array
        Blueness against the paper, less what compression makes up.
    line : uint8 array
        The same against the local background, because a blue line over a yellow or green tint is not blue.
    raw : uint8 array
        The greater of the two, with no allowance for compression.
    without_lines : (3, rows, columns) uint8 array
        The window with its lines removed by a grey closing.
    """

    rgb: np.ndarray
    tint: np.ndarray
    line: np.ndarray
    raw: np.ndarray
    without_lines: np.ndarray

    @classmethod
    def of(cls, rgb: np.ndarray, paper: np.ndarray, line_width: float) -> "Inks":
        """Measure a (3, rows, columns) window, given the sheet's paper colour and line width in pixels."""
        smooth = descreened(rgb, line_width)
        without_lines = closed(smooth, _closing_radius(line_width))
        blank = np.full(rgb.shape, paper[:, None, None])
        local = _local_background(without_lines, paper)
        dimmed = _dimmed(smooth)
        ringing = _ringing(smooth, local)
        tint = _subtract(blueness(dimmed, blank), ringing)
        line = _subtract(blueness(dimmed, local), ringing)
        raw = np.maximum(blueness(smooth, blank), blueness(smooth, local))
        return cls(smooth, tint, line, raw, without_lines)

    @staticmethod
    def reach(line_width: float) -> int:
        """Return the margin, in pixels, that a window needs for its inside to be exact."""
        return _blur_passes(line_width) + 2 * _closing_radius(line_width) + SMEAR_PX


def descreened(rgb: np.ndarray, line_width: float) -> np.ndarray:
    """Blur away the halftone screen and noise, with a standard deviation of 0.3 line widths."""
    return blurred(rgb, _blur_passes(line_width))


def _blur_passes(line_width: float) -> int:
    """Each pass adds a variance of 1/2, so a deviation of 0.3 widths takes 2 x 0.3² = 0.18 widths²."""
    return max(round(0.18 * line_width**2), 1)


def _closing_radius(line_width: float) -> int:
    return round(2 * line_width) + 1


def _subtract(values: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Subtract unsigned values, stopping at 0."""
    return np.maximum(values, amount) - amount


def _local_background(without_lines: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """The colour that lies beside each line. In broad black letters and on pale creases it is the paper's."""
    lightest = np.minimum(paper * 1.04, 255).astype(np.uint8)
    background = np.minimum(without_lines, lightest[:, None, None])
    np.copyto(background, paper[:, None, None], where=background[1] < paper[1] // 2)
    return background


def _dimmed(rgb: np.ndarray) -> np.ndarray:
    """Darken pixels to their surroundings. Between letters, smeared black would pass for pale blue."""
    green = rgb[1]
    return _subtract(rgb, _subtract(green, box_mean(green, SMEAR_PX)))


def _ringing(rgb: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The false blueness that compression and sharpening leave along red lines."""
    red_absorbed, green_absorbed = background[:2] - rgb[:2]
    redness = _subtract(green_absorbed, red_absorbed)
    return dilated(redness, SMEAR_PX) // 3
