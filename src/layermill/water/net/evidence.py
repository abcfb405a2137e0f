"""What the network and the colours say of each pixel, packed into one byte."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.planes import Computed, Plane
from layermill.water.net import unet
from layermill.water.sheet.ink import InkLevel

#: The flags of `Evidence`. The bits below them hold the `InkLevel`.
DASHED, AREA, MARSH, BLUE, BARE = (np.uint8(1 << bit) for bit in range(3, 8))
_LEVEL = np.uint8(7)

#: The probabilities of water, out of 255, above which a pixel reaches each level.
FAINT = 30
LIKELY = 127
SURE = 215
# Where the logit of `OTHER` leads all the rest by this much, their probabilities round to 0.
_CERTAIN_LEAD = 7.5

_CLASSES = len(unet.CLASSES)
_OTHER, _STREAM, _DASHED, _AREA, _MARSH = unet.OTHER, unet.STREAM, unet.DASHED, unet.AREA, unet.MARSH


@dataclass(frozen=True)
class Evidence:
    """The uint8 plane `bits`, with each pixel's level and flags.

    `DASHED` and `AREA` say what kind of water the pixel is, if it is water. `MARSH` marks wetland, `BLUE`
    ink that is bluer than the sheet's land, and `BARE` unprinted paper.
    """

    bits: Plane

    @property
    def levels(self) -> Plane:
        """How surely each pixel is water, as an `InkLevel`."""
        return Computed(self.bits.shape, lambda window: levels_of(self.bits[window.slices]))

    def flagged(self, flag: np.uint8) -> Plane:
        """Return the boolean plane of one flag."""
        return Computed(self.bits.shape, lambda window: (self.bits[window.slices] & flag) > 0)


def levels_of(bits: np.ndarray) -> np.ndarray:
    """Unpack the `InkLevel` from some of `Evidence.bits`."""
    return bits & _LEVEL


def with_levels(flags: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Raise the level in some bits to that of the `chance` of water, out of 255."""
    above_faint = (chance > LIKELY).view(np.uint8) + (chance > SURE).view(np.uint8)
    wet_levels = (above_faint + np.uint8(InkLevel.FAINT)) * (chance > FAINT)
    return flags & ~_LEVEL | np.maximum(levels_of(flags), wet_levels)


def decoded(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn what `unet.packed_logits` returns for one image into the chance of water and the class flags.

    Most of a map is plainly dry, and skipping it here takes a tenth of the time of a softmax.
    """
    _, rows, columns = logits.shape
    chance, flags = np.zeros((2, 2 * rows, 2 * columns), np.uint8)
    _decode(np.ascontiguousarray(logits).reshape(_CLASSES, 2, 2, rows, columns), chance, flags)
    return chance, flags


@in_place
def _decode(logits: np.ndarray, chance: np.ndarray, flags: np.ndarray) -> None:
    for down in range(2):
        for across in range(2):
            for row in range(logits.shape[3]):
                for column in range(logits.shape[4]):
                    wet, flag = _decode_pixel(
                        logits[_OTHER, down, across, row, column],
                        logits[_STREAM, down, across, row, column],
                        logits[_DASHED, down, across, row, column],
                        logits[_AREA, down, across, row, column],
                        logits[_MARSH, down, across, row, column],
                    )
                    chance[2 * row + down, 2 * column + across] = wet
                    flags[2 * row + down, 2 * column + across] = flag


@inline
def _decode_pixel(other: float, stream: float, dashed: float, area: float, marsh: float) -> tuple[int, int]:
    rival = max(max(stream, dashed), max(area, marsh))
    if other - rival > _CERTAIN_LEAD:
        return 0, 0
    top = max(other, rival)
    wet = np.exp(stream - top) + np.exp(dashed - top) + np.exp(area - top)
    marshy = np.exp(marsh - top)
    total = wet + marshy + np.exp(other - top)
    kind = AREA if area > max(stream, dashed) else DASHED * (dashed > stream)
    return int(255 * wet / total + 0.5), int(kind + MARSH * (marshy > total / 2))
