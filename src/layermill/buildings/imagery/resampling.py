"""Bicubic resampling on a GPU, with the filter that Pillow applies on a CPU.

The CPU only works out the taps: for each row and column of the result, which ones of the source it mixes.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from layermill.nets.ops import Definition, Ops, Tensor

#: How far the filter reaches, in pixels of the coarser side.
BICUBIC_RADIUS = 2


class Taps(NamedTuple):
    """Along one axis, the `positions` in the source and their `weights`, each as (result's pixels, taps)."""

    positions: np.ndarray
    weights: np.ndarray


@lru_cache(256)  # the tiles of a column share their taps across, and those of a row their taps down
def bicubic_taps(start: float, stop: float, length: int, count: int, stride: int = 1) -> Taps:
    """Work out how to resample one axis.

    Parameters
    ----------
    start, stop : float
        The part of the axis that is wanted. They may lie between pixels.
    length : int
        The source's pixels along the axis.
    count : int
        The result's.
    stride : int
        The result is mirrored out to a multiple of this, as by `layermill.nets.inference.padded`.

    Returns
    -------
    Taps
        They are shared between calls, so must not be changed.
    """
    step = (stop - start) / count
    widening = max(step, 1)  # so that shrinking averages, and does not alias
    reach = BICUBIC_RADIUS * widening
    pixels = np.pad(np.arange(count), (0, -count % stride), mode="symmetric")
    centres = start + (pixels[:, None] + 0.5) * step
    positions = np.floor(centres - reach + 0.5).astype(np.int64) + np.arange(math.ceil(2 * reach))
    weights = _cubic(np.abs(positions + 0.5 - centres) / widening) * ((positions >= 0) & (positions < length))
    weights /= weights.sum(axis=1, keepdims=True)
    return Taps(positions.clip(0, length - 1), weights.astype(np.float32))


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Keys's kernel, with a = -0.5."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return np.where(distance < 1, near, far) * (distance < BICUBIC_RADIUS)


def resampling_first(define: Definition, ops: Ops, images: Tensor, *taps: Tensor) -> Tensor:
    """Run the definition of a network of 8-bit images, after resampling those if taps are given.

    Only torch takes `taps`. They are a batch's positions and weights across, and then those down, each as
    (images, result's pixels, taps).
    """
    if taps:
        columns, column_weights, rows, row_weights = taps
        images = _filtered(images, columns[:, None, None], column_weights[:, None, None], axis=3)
        images = _filtered(images, rows[:, None, :, None], row_weights[:, None, :, None], axis=2)
    return define(ops, images)


def _filtered(images: Tensor, positions: Tensor, weights: Tensor, axis: int) -> Tensor:
    """Resample along one axis, a tap at a time so that memory follows the result."""
    shape = list(images.shape)
    shape[axis] = positions.shape[axis]
    sums = weights.new_full(shape, 0.5)  # the half rounds
    for position, weight in zip(positions.unbind(-1), weights.unbind(-1), strict=True):
        sums.addcmul_(images.gather(axis, position.expand(shape)).float(), weight)
    return sums.clamp_(0, 255).byte()
