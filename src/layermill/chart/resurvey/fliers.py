"""Fliers: lone soundings that stand far off all their neighbours, as a fish or a false echo does."""

import numpy as np
from scipy.spatial import cKDTree

from layermill.chart.source.threads import parallel_map
from layermill.gis.tiles import spans

NEIGHBOURS = 8
LEAST_SPIKE_M = 1.0

_TIMES_TOLERANCE = 3
_TIMES_RELIEF = 2
_BLOCK = 200_000


def spike_heights(xy: np.ndarray, depth: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Measure how far each flier stands off the nearest in depth of its neighbours.

    A flier stands off by more than 1 m, three times its tolerance, and twice the neighbours' own range.

    Parameters
    ----------
    xy, depth : ndarray
        A survey's soundings.
    tolerance : ndarray
        The uncertainty of each, in metres.

    Returns
    -------
    ndarray
        Metres: positive for a shoal spike, negative for a deep one, and 0 for any other sounding.

    Examples
    --------
    >>> xy = np.mgrid[:5, :5].reshape(2, -1).T
    >>> depth = np.where((xy == 2).all(axis=1), 4.0, 10.0)
    >>> spike_heights(xy, depth, np.full(25, 0.3))[11:14].tolist()
    [0.0, 6.0, 0.0]
    """
    heights = np.zeros(len(depth))
    if len(depth) <= NEIGHBOURS:
        return heights
    tree = cKDTree(xy, balanced_tree=False, compact_nodes=False)

    def measure(block: slice) -> None:
        _, nearest = tree.query(xy[block], NEIGHBOURS + 1)
        is_itself = nearest == np.arange(len(depth))[block, None]
        around = np.where(is_itself, np.nan, depth[nearest])
        shoalest = np.nanmin(around, axis=1)
        deepest = np.nanmax(around, axis=1)
        height = np.clip(depth[block], shoalest, deepest) - depth[block]
        least = np.maximum(_TIMES_TOLERANCE * tolerance[block], _TIMES_RELIEF * (deepest - shoalest))
        heights[block] = np.where(np.abs(height) > np.maximum(least, LEAST_SPIKE_M), height, 0)

    list(parallel_map(measure, spans(len(depth), _BLOCK)))
    return heights
