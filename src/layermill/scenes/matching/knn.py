"""The nearest-neighbour rule and the kernel, which a saved model applies without scikit-learn."""

import numpy as np

from layermill.learn.distances import squared_distances
from layermill.scenes.descriptors.neighbours import nearest_columns


def gaussian_kernel(points: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    """Return exp(−gamma d²) for the distance d from each point to each landmark."""
    return np.exp(-gamma * squared_distances(points, landmarks))


def weighted_nearest(
    points: np.ndarray, references: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest references and their distances, each multiplied by that reference's weight."""
    distances = np.sqrt(squared_distances(points, references)) * weights
    nearest = nearest_columns(distances, count)
    return nearest, np.take_along_axis(distances, nearest, axis=1)


def majority_vote(voters: np.ndarray) -> np.ndarray:
    """Return the commonest value in each row. A tie goes to the one that comes first."""
    agreeing = (voters[:, :, None] == voters[:, None, :]).sum(axis=2)
    return voters[np.arange(len(voters)), agreeing.argmax(axis=1)]
