"""Morphology on the last two axes of masks and uint8 pictures. What lies beyond an array is ignored.

A disc costs time in proportion to its radius here, and to its area in `scipy.ndimage`.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from PIL import Image

from layermill.gis.kernels import in_place, inline

#: How often the paper applies its opening.
PAPER_ITERATIONS = 20

# So many pixels stay in the processor's nearest cache.
_BLOCK_PX = 8192


def dilated(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the greatest value within `radius` pixels of each pixel."""
    return _disc_maximum(values, radius, flipped_bits=0)


def eroded(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the least value within `radius` pixels of each pixel."""
    return _disc_maximum(values, radius, flipped_bits=255)


def closed(values: np.ndarray, radius: int) -> np.ndarray:
    """Fill the gaps, or dark lines, into which a disc of `radius` pixels does not fit."""
    return eroded(dilated(values, radius), radius)


def opened(values: np.ndarray, radius: int) -> np.ndarray:
    """Remove the parts, or light lines, into which a disc of `radius` pixels does not fit."""
    return dilated(eroded(values, radius), radius)


def _disc_maximum(values: np.ndarray, radius: int, flipped_bits: int) -> np.ndarray:
    """The greatest value in each disc. With all bits flipped before and after, that is the least."""
    *bands, height, width = values.shape
    padded_width = width + radius
    padded, greatest = np.zeros((2, *bands, height + 2 * radius + 2, padded_width), np.uint8)
    inner = np.s_[..., radius + 1 : radius + 1 + height, :width]
    np.bitwise_xor(values.view(np.uint8), flipped_bits, out=padded[inner])
    half_chords = [math.isqrt(radius * radius + radius // 2 - down * down) for down in range(radius + 1)]
    _dilate_flat(
        padded.ravel(), padded_width, np.array(half_chords), greatest.ravel(), np.empty(_BLOCK_PX, np.uint8)
    )
    return (greatest[inner] ^ np.uint8(flipped_bits)).view(values.dtype)


@in_place
def _dilate_flat(
    values: np.ndarray, width: int, half_chords: np.ndarray, greatest: np.ndarray, block: np.ndarray
) -> None:
    """Dilate a padded picture whose rows lie end to end, so that each row of the disc is one long shift.

    `half_chords[down]` is how far the disc reaches sideways, `down` rows from its centre.
    """
    radius = len(half_chords) - 1
    margin = radius * width + radius
    for start in range(margin, len(values) - margin, _BLOCK_PX):
        count = min(_BLOCK_PX, len(values) - margin - start)
        widened = block[:count]
        for pixel in range(count):
            widened[pixel] = 0
        widened_by = -1
        for down in range(radius, -1, -1):
            while widened_by < half_chords[down]:
                widened_by += 1
                _raise_to(widened, values[start - widened_by :])
                _raise_to(widened, values[start + widened_by :])
            for first in (start - down * width, start + down * width):
                _raise_to(greatest[first : first + count], widened)


@inline
def _raise_to(target: np.ndarray, values: np.ndarray) -> None:
    for pixel in range(len(target)):
        target[pixel] = max(target[pixel], values[pixel])


def blurred(values: np.ndarray, passes: int) -> np.ndarray:
    """Smooth uint8 values with a 3 x 3 binomial kernel, `passes` times: a variance of `passes / 2`."""
    for _ in range(passes):
        pictures = np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])
        values = np.empty(values.shape, np.uint8)
        _blur(pictures, np.empty(pictures.shape[2] + 2, np.uint16), values.reshape(pictures.shape))
    return values


@in_place
def _blur(pictures: np.ndarray, sums: np.ndarray, smooth: np.ndarray) -> None:
    """`sums` holds one row's sums down the columns, with the first and the last repeated."""
    count, height, width = pictures.shape
    for band in range(count):
        for row in range(height):
            above = pictures[band, max(row - 1, 0)]
            below = pictures[band, min(row + 1, height - 1)]
            for column in range(width):
                sums[column + 1] = above[column] + 2 * pictures[band, row, column] + below[column]
            sums[0] = sums[1]
            sums[width + 1] = sums[width]
            for column in range(width):
                total = sums[column] + 2 * sums[column + 1] + sums[column + 2]
                smooth[band, row, column] = (total + 8) >> 4  # the weights add up to 16


def resized(values: np.ndarray, shape: tuple[int, int], *, nearest: bool = False) -> np.ndarray:
    """Resample uint8 or boolean values to another shape: smoothly, or by the `nearest` pixel."""
    if values.shape[-2:] == shape:
        return values
    if values.ndim > 2:
        return np.stack([resized(band, shape, nearest=nearest) for band in values])
    smooth = Image.Resampling.HAMMING if shape[0] < len(values) else Image.Resampling.BILINEAR
    picture = Image.fromarray(np.ascontiguousarray(values).view(np.uint8))
    return np.array(picture.resize(shape[::-1], Image.Resampling.NEAREST if nearest else smooth)).view(
        values.dtype
    )


def running(
    combine: np.ufunc, values: np.ndarray, size: int, axis: int, edge: Any = "symmetric"
) -> np.ndarray:
    """Combine an odd `size` of values around each along one axis. `edge` is a mode of `numpy.pad`."""
    border = [(size // 2 * (each == axis),) * 2 for each in range(values.ndim)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, border, edge), size, axis)
    return reduce(combine, np.moveaxis(windows, -1, 0))


def _square_sums(values: np.ndarray, side: int) -> np.ndarray:
    return running(np.add, running(np.add, values, side, 0, "edge"), side, 1, "edge")


def box_mean(values: np.ndarray, radius: int) -> np.ndarray:
    """Average uint8 (rows, columns) values over squares. `radius` is at most 7, so sums fit 16 bits."""
    side = 2 * radius + 1
    return (_square_sums(values.astype(np.uint16), side) // side**2).astype(np.uint8)


def count_3x3(mask: np.ndarray) -> np.ndarray:
    """Count the set pixels in the 3 x 3 window around each pixel."""
    return _square_sums(mask.view(np.uint8), 3)


def soft_opening(mask: np.ndarray, iterations: int = PAPER_ITERATIONS) -> np.ndarray:
    """Apply the paper's mean-kernel opening: keep pixels in or beside a core whose 3 x 3 mean reaches 4/9."""
    for _ in range(iterations):
        core = mask & (count_3x3(mask) >= 4)
        kept = mask & (count_3x3(core) > 0)
        if np.array_equal(kept, mask):
            break
        mask = kept
    return mask
