"""Fliers: lone soundings that stand far off all their neighbours, as a fish or a false echo does."""

import numpy as np
from scipy.spatial import cKDTree

from layermill.gis.parallel.pool import parallel_map
from layermill.gis.tiles import spans

NEIGHBOURS = 8
LEAST_SPIKE_M = 1.0

_TIMES_TOLERANCE = 3
_TIMES_RELIEF = 2
_BLOCK = 50_000


def spike_heights(tree: cKDTree, depth: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Measure how far each flier stands off the nearest in depth of its neighbours.

    A flier stands off by more than 1 m, three times its tolerance, and twice the neighbours' own range.

    Parameters
    ----------
    tree : cKDTree
        The positions of a survey's soundings.
    depth : ndarray
        Their depths.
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
    >>> spike_heights(cKDTree(xy), depth, np.full(25, 0.3))[11:14].tolist()
    [0.0, 6.0, 0.0]
    """
    heights = np.zeros(len(depth))
    if len(depth) <= NEIGHBOURS:
        return heights
    least = np.maximum(_TIMES_TOLERANCE * tolerance, LEAST_SPIKE_M)

    def depths_around(points: np.ndarray, count: int) -> np.ndarray:
        """Return a row for each of the `count` nearest soundings, and one more. A point itself is NaN."""
        nearest = tree.query(tree.data[points], count + 1)[1].T
        return np.where(nearest == points, np.nan, depth[nearest])

    def measure(points: np.ndarray) -> None:
        # Nearly all agree with their nearest neighbour, which is quicker to find than all eight.
        agrees = np.abs(depths_around(points, 1) - depth[points]) <= least[points]
        points = points[~np.logical_or(*agrees)]
        around = depths_around(points, NEIGHBOURS)
        shoalest = np.nanmin(around, axis=0)
        deepest = np.nanmax(around, axis=0)
        height = np.clip(depth[points], shoalest, deepest) - depth[points]
        is_spike = np.abs(height) > np.maximum(least[points], _TIMES_RELIEF * (deepest - shoalest))
        heights[points[is_spike]] = height[is_spike]

    # In the tree's own order, one search finds in the cache what the last has read.
    list(parallel_map(measure, [tree.indices[span] for span in spans(len(depth), _BLOCK)]))
    return heights
