"""Depths are metres, positive down. They round toward shoal, and a level belongs to its shoal side.

A level is the depth of a contour. A band is the range of depths between two levels, numbered from the
shoalest: band k holds the depths in (levels[k - 1], levels[k]].
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

METRIC_LEVELS = (0, 2, 5, 10, 20, 30, 50, 100, 200, 300, 400, 500, *range(1000, 12_000, 1000))

#: Two depths closer than this are the same.
TOLERANCE_M = 0.01

#: Charted depths are whole multiples of this.
DECIMETRE = 0.1


def round_shoal(depth: Any) -> np.ndarray:
    """Cut depths to decimetres, toward shoal.

    Examples
    --------
    >>> round_shoal([7.49, -1.21]).tolist()
    [7.4, -1.3]
    """
    millimetres = np.rint(np.asarray(depth, float) * 1000)  # float32 stores 7.4 as 7.3999996
    return np.floor(millimetres / 100) / 10 + 0.0  # adding zero turns -0.0 into 0.0


def contour_levels(levels: Iterable[float]) -> np.ndarray:
    """Sort and round levels. Zero is always one, or all shallow water would count as drying."""
    return np.unique(round_shoal([0, *levels]))


def band_of_sounding(depth: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the band that holds each charted depth."""
    return np.searchsorted(levels, depth - TOLERANCE_M)


def band_of_area(min_depth: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the deepest band that promises no more water than each `min_depth`."""
    return np.searchsorted(levels, min_depth + TOLERANCE_M)
