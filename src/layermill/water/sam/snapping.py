"""Moving labels onto the ink. Labels traced from another scan or edition often lie a few pixels beside it."""

import numpy as np
from scipy import ndimage

_REACH_PX = 6
_NEIGHBOURHOOD_PX = 121
# A move must raise the overlap by this share for each pixel of its length.
_GAIN_PER_PX = 0.015


def snapped(labels: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """A mask of labels, each part shifted to where its neighbourhood overlaps a picture of the ink most."""
    edge = labels & ~ndimage.binary_erosion(labels, iterations=3, border_value=1)
    padded, (height, width) = np.pad(ink.astype(np.float32), _REACH_PX, "edge"), labels.shape
    shifts = np.indices((2 * _REACH_PX + 1,) * 2).reshape(2, -1).T - _REACH_PX
    down, across = np.nonzero(edge)
    cell, cells = (down // 8, across // 8), (-(-height // 8), -(-width // 8))
    overlaps = np.zeros((len(shifts), *cells), np.float32)
    for overlap, (dy, dx) in zip(overlaps, shifts, strict=True):
        np.add.at(overlap, cell, padded[down + dy + _REACH_PX, across + dx + _REACH_PX])
    overlaps = ndimage.gaussian_filter(overlaps, (0, _NEIGHBOURHOOD_PX / 24, _NEIGHBOURHOOD_PX / 24))
    worth = (overlaps + 1e-3) / (1 + _GAIN_PER_PX * np.hypot(*shifts.T))[:, None, None]
    field = ndimage.gaussian_filter(shifts[worth.argmax(axis=0)].astype(np.float32), (1, 1, 0))
    dy, dx = np.rint(field).astype(np.intp).repeat(8, 0).repeat(8, 1)[:height, :width].transpose(2, 0, 1)
    rows, columns = np.indices(labels.shape)
    return labels[(rows - dy).clip(0, height - 1), (columns - dx).clip(0, width - 1)]
