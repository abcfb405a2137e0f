"""What slim SAM is given: five channels made from the scan, and the colour method's mask as a prompt.

Saved models depend on both.
"""

from dataclasses import dataclass

import numpy as np

from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.water.mask.training_tiles import TILE_SIDE
from layermill.water.sheet.ink import Inks
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import closed, eroded

#: The input's channels: red, green and blue, then blueness as a tint and as a line.
CHANNELS = 5
RGB = slice(0, 3)
BLUENESS = slice(3, CHANNELS)
#: Colours are scaled so that paper has this value.
PAPER_LEVEL = 235
#: A mask prompt is 0 on land, 1 on water, and this deep inside water.
CORE = 2

_CORE_DEPTH = 2  # in line widths
_GAP_RADIUS = 3  # in those depths


@dataclass(frozen=True)
class Example:
    """One training example.

    Attributes
    ----------
    channels : (5, rows, columns) uint8 array
        From `input_channels`.
    prompt : uint8 array
        From `mask_prompt`. It is made from the image alone, never from the label.
    water : bool array
        The label.
    valid : bool array
        The pixels that count in losses and scores.
    """

    channels: np.ndarray
    prompt: np.ndarray
    water: np.ndarray
    valid: np.ndarray


def input_channels(sheet: Sheet, window: Window) -> np.ndarray:
    """Read a window as uint8 (5, rows, columns): its colours as if on standard paper, and its blueness."""
    padded = window.grown(Inks.reach(sheet.line_width), sheet.grid.shape)
    rgb, _ = sheet.read(padded)
    inks = Inks.of(rgb, sheet.palette.paper, sheet.line_width)
    gains = PAPER_LEVEL / sheet.palette.paper.astype(np.float32)
    balanced = np.minimum(rgb * gains[:, None, None], 255).astype(np.uint8)
    return np.concatenate([balanced, inks.tint[None], inks.line[None]])[:, *window.within(padded)]


def mask_prompt(mask: Plane, sheet: Sheet) -> Plane:
    """Grade the colour method's mask into land, water and `CORE`."""
    depth = round(_CORE_DEPTH * sheet.line_width)

    def graded(window: Window) -> np.ndarray:
        padded = window.grown(2 * _GAP_RADIUS * depth + depth, mask.shape)
        water = mask[padded.slices]
        # The edge of a gap in a lake's hatching is no shore.
        core = water & closed(eroded(water, depth), _GAP_RADIUS * depth)
        return (water.view(np.uint8) + core)[window.within(padded)]

    return Computed(mask.shape, graded)


def blank_like(channels: np.ndarray) -> np.ndarray:
    """Return the channels of unprinted paper, in the same shape."""
    blank = np.zeros_like(channels)
    blank[RGB] = PAPER_LEVEL
    return blank


def padded_to_square(values: np.ndarray, side: int = TILE_SIDE) -> np.ndarray:
    """Pad the last two axes to `side` by reflection."""
    missing = [(0, side - length) for length in values.shape[-2:]]
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + missing, "symmetric")
