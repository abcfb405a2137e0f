"""How much each pixel looks like water ink. Inks multiply the paper's colour, so colours are ratios to it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.water.sheet.morphology import blurred, box_mean, closed, dilated

#: Blueness is stored as uint8, in steps of 1 / BLUE_STEPS.
BLUE_STEPS = 400

# Black ink scans as a neutral grey up to this light, which is bluer than yellowed paper.
# Paper that scans blue shows a cast, which tinges black ink about as much.
_BLACK_LEVEL = 110
# JPEG keeps colour more coarsely than lightness, and smears it this many pixels.
SMEAR_PX = 4


class Evidence(IntEnum):
    """What a pixel shows. From `LIKELY` up it is water, if its piece holds enough that is `SURE`."""

    BARE = 0
    OVERPRINT = 1
    FAINT = 2
    LIKELY = 3
    SURE = 4


@inline
def _blueness(red: np.float32, green: np.float32, blue: np.float32, black: np.float32) -> np.float32:
    """Of shares of the ground's light. `black` is the lead of blue over red in opaque black ink."""
    lead = blue - red
    not_black = lead - black * max(np.float32(0.9) - blue, np.float32(0))
    not_black -= np.float32(0.3) * max(np.float32(0.5) - blue, np.float32(0))
    not_purple = np.float32(3) * (green - red) + np.float32(0.5) * lead
    not_green = lead + blue - green
    not_white = np.float32(2) * (np.float32(1) - red)
    return min(min(not_black, not_purple), min(not_green, not_white))


@kernel
def _against(rgb: np.ndarray, ground: np.ndarray, result: np.ndarray) -> None:
    half, one, steps = np.float32(0.5), np.float32(1), np.float32(BLUE_STEPS)
    for at in range(len(result)):
        per_red, per_blue = one / (np.float32(ground[0, at]) + half), one / (np.float32(ground[2, at]) + half)
        blue = _blueness(
            (np.float32(rgb[0, at]) + half) * per_red,
            (np.float32(rgb[1, at]) + half) / (np.float32(ground[1, at]) + half),
            (np.float32(rgb[2, at]) + half) * per_blue,
            np.float32(_BLACK_LEVEL) * abs(per_blue - per_red),
        )
        result[at] = np.int32(min(max(blue * steps, np.float32(0)), np.float32(255)))


def blueness(rgb: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """How much more of the ground's red than of its blue each colour in uint8 (3, ...) takes away.

    It is 0 for black, purple, green and white. `ground` is one colour, or one for each pixel.
    """
    flat, result = np.ascontiguousarray(rgb.reshape(3, -1)), np.empty(rgb.shape[1:], np.uint8)
    under = (
        ground.reshape(3, -1) if ground.size == flat.size else np.repeat(ground[:, None], flat.shape[1], 1)
    )
    _against(flat, np.ascontiguousarray(under), result.ravel())
    return result


@dataclass(frozen=True)
class Inks:
    """A window without its halftone and noise, and its blueness as a `tint` and as a `line`.

    A tint is judged against the paper. A line is judged against what lies beside it, because a blue
    line over a yellow or green tint is not blue. Both discount what compression makes up; a `hint` does not.
    `without_lines` is the window with its lines closed over.
    """

    rgb: np.ndarray
    tint: np.ndarray
    line: np.ndarray
    hint: np.ndarray
    without_lines: np.ndarray

    @classmethod
    def of(cls, rgb: np.ndarray, paper: np.ndarray, line_width: float) -> "Inks":
        smooth = descreened(rgb, line_width)
        without_lines = closed(smooth, _beside(line_width))
        beside, dimmed = _ground(without_lines, paper), _dimmed(smooth)
        ringing = _ringing(smooth, beside)
        grounds = np.full(rgb.shape, paper[:, None, None]), beside
        tint, line = (np.maximum(blueness(dimmed, ground), ringing) - ringing for ground in grounds)
        hint = np.maximum(*(blueness(smooth, ground) for ground in grounds))
        return cls(smooth, tint, line, hint, without_lines)

    @staticmethod
    def reach(line_width: float) -> int:
        """How far a pixel's result depends on others."""
        return _passes(line_width) + 2 * _beside(line_width) + SMEAR_PX


def _ground(without_lines: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """The colour that lies beside each line. In broad black letters and on pale creases it is the paper's."""
    beside = np.minimum(without_lines, np.minimum(paper * 1.04, 255).astype(np.uint8)[:, None, None])
    np.copyto(beside, paper[:, None, None], where=beside[1] < paper[1] // 2)
    return beside


def _dimmed(rgb: np.ndarray) -> np.ndarray:
    """No pixel lighter than its surroundings: between letters, smeared black would pass for pale blue."""
    around = box_mean(rgb[1], SMEAR_PX)
    excess = np.maximum(rgb[1], around) - around
    return np.maximum(rgb, excess) - excess


def _ringing(rgb: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """The blueness that compression and sharpening leave along red lines."""
    red, green = beside[:2] - rgb[:2]
    return dilated(np.maximum(green, red) - red, SMEAR_PX) // 3


def descreened(rgb: np.ndarray, line_width: float) -> np.ndarray:
    return blurred(rgb, _passes(line_width))


def _passes(line_width: float) -> int:
    return max(round(0.18 * line_width**2), 1)


def _beside(line_width: float) -> int:
    return round(2 * line_width) + 1
