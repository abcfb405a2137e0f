"""The layout of the default method's descriptor: blocks of DINOv2 statistics, then a colour histogram."""

import numpy as np
from PIL import Image

#: How much each block of `Dino.describe` counts when photos are compared. These and `COLOUR_WEIGHT` were
#: chosen by cross-validation on the training photos of benchmarks/scenes/accuracy.py.
BLOCK_WEIGHTS = np.array([1, 1, 1, 1, 1, 2, 1, 1 / 3, 1 / 3, 1 / 3])
COLOUR_WEIGHT = 1.5
#: The block that holds the tenth layer's mean patch.
TEXTURE_BLOCK = 3
#: The block that holds the last layer's mean patch.
MEAN_BLOCK = 5
#: The block that holds the class token.
SUBJECT_BLOCK = 6

_LUMA_BINS = 6
_CHROMA_BINS = 14
_CHROMA_BIN_WIDTH = 5
_NEUTRAL_CHROMA = 128
COLOUR_BINS = _LUMA_BINS * _CHROMA_BINS**2


def colour_histogram(pixels: np.ndarray) -> np.ndarray:
    """Return the cube root of the share of an RGB picture that falls in each YCbCr bin."""
    luma, blue, red = (
        np.asarray(band, np.int16) for band in Image.fromarray(pixels).convert("YCbCr").split()
    )
    luma_bin = luma * _LUMA_BINS // 256
    bins = (luma_bin * _CHROMA_BINS + _chroma_bin(blue)) * _CHROMA_BINS + _chroma_bin(red)
    return np.cbrt(np.bincount(bins.ravel(), minlength=COLOUR_BINS) / bins.size)


def _chroma_bin(chroma: np.ndarray) -> np.ndarray:
    """Bin narrowly around grey, where nature's colours lie. The outer bins take all vivid colours."""
    bins_from_grey = (chroma - _NEUTRAL_CHROMA + _CHROMA_BIN_WIDTH // 2) // _CHROMA_BIN_WIDTH
    return np.clip(bins_from_grey + _CHROMA_BINS // 2, 0, _CHROMA_BINS - 1)


def network_blocks(descriptors: np.ndarray) -> np.ndarray:
    """Return the network's part of each descriptor, with shape (..., block, width)."""
    width = (descriptors.shape[-1] - COLOUR_BINS) // len(BLOCK_WEIGHTS)
    return descriptors[..., :-COLOUR_BINS].reshape(*descriptors.shape[:-1], len(BLOCK_WEIGHTS), width)
