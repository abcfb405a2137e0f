"""Distances between samples."""

import numpy as np


def squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distance from each row of `rows` to each row of `columns`."""
    distances = (-2 * rows) @ columns.T
    distances += np.einsum("ij,ij->i", columns, columns)
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    return np.maximum(distances, 0, out=distances)
