"""Frames that show nothing of use: black, white, blank or blurred."""

import numpy as np
from PIL import Image

_BLACK = 32
_WHITE = 245
_MIN_CONTRAST = 12
_SIDE = 256
_TILES = 4  # across and down
_BLUR_WIDTH = 9
#: Below this, even the sharpest part of a photo is blurred.
_MIN_SHARPNESS = 0.4


def flaw_of(image: Image.Image) -> str | None:
    """Return why a photo is of no use, or None if it is of use."""
    grey = image.convert("L")
    darkest, brightest = np.quantile(np.asarray(grey), [0.02, 0.98])
    if brightest < _BLACK:
        return "black"
    if darkest > _WHITE:
        return "white"
    if brightest - darkest < _MIN_CONTRAST:
        return "blank"
    return "blurred" if sharpness(grey) < _MIN_SHARPNESS else None


def sharpness(grey: Image.Image) -> float:
    """Return the share of contrast that a further blur would take from the sharpest part of a photo.

    This is the measure of Crete and others (2007), by tiles, so that sky and still water do not count.
    It is the lower of two directions, since a shaken camera blurs only one.
    """
    size = min(_SIDE, *grey.size) // _TILES * _TILES
    if size < _TILES * _BLUR_WIDTH:
        return 1.0
    pixels = np.asarray(grey.resize((size, size), Image.Resampling.LANCZOS), np.float32)
    return min(_sharpness_down(pixels), _sharpness_down(pixels.T))


def _sharpness_down(pixels: np.ndarray) -> float:
    reach = _BLUR_WIDTH // 2
    padded = np.pad(pixels, ((reach + 1, reach), (0, 0)), "edge")
    steps = np.abs(np.diff(padded, axis=0))[reach:-reach]
    blurred_steps = np.abs(padded[_BLUR_WIDTH:] - padded[:-_BLUR_WIDTH]) / _BLUR_WIDTH
    tiles = (_TILES, len(pixels) // _TILES) * 2
    lost = np.maximum(steps - blurred_steps, 0).reshape(tiles).mean(axis=(1, 3))
    # The 1 keeps the noise in a flat tile from passing for detail.
    return float((lost / (steps.reshape(tiles).mean(axis=(1, 3)) + 1)).max())
