"""Moving labels onto the ink. Labels traced from another scan or edition often lie a few pixels beside it."""

import math

import numpy as np
from scipy import ndimage

from layermill.water.sheet.morphology import dilated

_REACH_PX = 6
# One shift is chosen for each cell, from the overlap in a Gaussian neighbourhood about 120 px across.
_CELL_PX = 8
_NEIGHBOURHOOD_SIGMA_CELLS = 121 / 3 / _CELL_PX
# A shift must raise the overlap by this share for each pixel of its length.
_GAIN_PER_PX = 0.015


def snapped(labels: np.ndarray, ink: np.ndarray, codes: np.ndarray | None = None) -> np.ndarray:
    """Warp a mask, or its `codes`, by the smooth field of small shifts that lays it best on the ink."""
    height, width = labels.shape
    shifts = np.indices((2 * _REACH_PX + 1,) * 2).reshape(2, -1).T - _REACH_PX
    penalties = 1 + _GAIN_PER_PX * np.hypot(*shifts.T)
    scores = (_overlaps(labels, ink, shifts) + 1e-3) / penalties[:, None, None]
    by_cell = ndimage.gaussian_filter(shifts[scores.argmax(axis=0)].astype(np.float32), (1, 1, 0))
    by_pixel = np.rint(by_cell).astype(np.intp).repeat(_CELL_PX, axis=0).repeat(_CELL_PX, axis=1)
    down, across = by_pixel[:height, :width].transpose(2, 0, 1)
    rows, columns = np.indices(labels.shape)
    moved = labels if codes is None else codes
    return moved[(rows - down).clip(0, height - 1), (columns - across).clip(0, width - 1)]


def beside_centrelines(labels: np.ndarray) -> np.ndarray:
    """Return the pixels beside labels one pixel wide, which do not say that the rest of the ink is land."""
    # Dilating by a pixel triples such a line, and only doubles one that is two pixels wide.
    are_centrelines = np.count_nonzero(dilated(labels, 1)) > 2.2 * np.count_nonzero(labels)
    return ~labels & dilated(labels, 4) & are_centrelines


def _overlaps(labels: np.ndarray, ink: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """[shift, cell row, cell column]: the ink under the labels' rims near each cell, once shifted."""
    rim = labels & ~ndimage.binary_erosion(labels, iterations=3, border_value=1)
    rows, columns = np.nonzero(rim)
    cells = (rows // _CELL_PX, columns // _CELL_PX)
    padded = np.pad(ink.astype(np.float32), _REACH_PX, "edge")
    overlaps = np.zeros((len(shifts), *(math.ceil(side / _CELL_PX) for side in labels.shape)), np.float32)
    for overlap, (down, across) in zip(overlaps, shifts + _REACH_PX, strict=True):
        np.add.at(overlap, cells, padded[rows + down, columns + across])
    return ndimage.gaussian_filter(overlaps, (0, _NEIGHBOURHOOD_SIGMA_CELLS, _NEIGHBOURHOOD_SIGMA_CELLS))
