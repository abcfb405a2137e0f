"""Depths are metres, positive down. They round toward shoal, and a level belongs to its shoal side."""

from collections.abc import Iterable
from typing import Any

import numpy as np

METRIC_LEVELS = (0, 2, 5, 10, 20, 30, 50, 100, 200, 300, 400, 500, *range(1000, 12_000, 1000))

#: Two depths closer than this are the same.
SAME_M = 0.01


def charted(depth: Any) -> np.ndarray:
    """Depths cut to decimetres, toward shoal. Millimetres come first: float32 stores 7.4 as 7.3999996."""
    return np.floor(np.rint(np.asarray(depth, float) * 1000) / 100) / 10 + 0.0


def ladder(levels: Iterable[float]) -> np.ndarray:
    """Contour levels in order. Zero is always one, or all shallow water would count as drying."""
    return np.unique(charted([0, *levels]))


def band_of_sounding(depth: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Band k holds the charted depths in (levels[k - 1], levels[k]]."""
    return np.searchsorted(levels, depth - SAME_M)


def band_of_area(min_depth: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The deepest band that promises no more water than `min_depth`."""
    return np.searchsorted(levels, min_depth + SAME_M)
