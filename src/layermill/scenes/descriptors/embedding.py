"""The layout of the default method's descriptor: blocks of DINOv2 statistics, then a colour histogram."""

import numpy as np
from PIL import Image

#: How much each block of `Dino.describe` counts in a comparison, and then how much colour does.
BLOCK_SHARES = np.array([1, 1, 1, 1, 1, 2, 1, 1 / 3, 1 / 3, 1 / 3])
COLOUR_SHARE = 1.5
#: The tenth layer's mean patch, and the class token.
TEXTURE_BLOCK, SUBJECT_BLOCK = 3, 6

_LEVELS, _HUES, _HUE_STEP = 6, 14, 5
COLOUR_BINS = _LEVELS * _HUES**2


def colour_histogram(pixels: np.ndarray) -> np.ndarray:
    """Cube roots of the shares of YCbCr bins. The bins are narrow around grey, where nature's colours lie."""
    luma, *chroma = (np.asarray(band, np.int16) for band in Image.fromarray(pixels).convert("YCbCr").split())
    blue, red = (
        np.clip((band - 128 + _HUE_STEP // 2) // _HUE_STEP + _HUES // 2, 0, _HUES - 1) for band in chroma
    )
    bins = (luma * _LEVELS // 256 * _HUES + blue) * _HUES + red
    return np.cbrt(np.bincount(bins.ravel(), minlength=COLOUR_BINS) / bins.size)


def blocks_of(descriptors: np.ndarray) -> np.ndarray:
    """The network's part of descriptors, as (..., block, width)."""
    width = (descriptors.shape[-1] - COLOUR_BINS) // len(BLOCK_SHARES)
    return descriptors[..., :-COLOUR_BINS].reshape(*descriptors.shape[:-1], len(BLOCK_SHARES), width)
