"""Exact nearest-neighbour search, a block of rows at a time so that memory stays bounded."""

import numpy as np

from layermill.gis.tiles import spans

_CELLS_PER_BLOCK = 4_000_000


def normalise(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays as it is."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Cut the rows of a distance matrix into slices that each fit in memory."""
    return spans(rows, max(1, _CELLS_PER_BLOCK // max(columns, 1)))


def nearest_columns(distances: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of each row's `count` smallest distances, nearest first."""
    count = min(count, distances.shape[1])
    unordered = np.argpartition(distances, count - 1, axis=1)[:, :count]
    columns = np.sort(unordered, axis=1)  # so that a tie goes to the earlier column
    order = np.argsort(np.take_along_axis(distances, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Turn each row of logits into log probabilities. SciPy's would add a fifth to a short run's time."""
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn each row of logits into probabilities."""
    return np.exp(log_softmax(logits))
