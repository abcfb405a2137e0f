"""Copies and near-duplicates among photos."""

import numpy as np
import pandas as pd
from PIL import Image

from layermill.scenes.descriptors.neighbours import nearest_columns, normalise, row_blocks
from layermill.scenes.photos.visits import VISIT_GAP

#: Fingerprints of resized and re-saved copies correlate at 0.98; those of different photos below 0.7.
_COPY_CORRELATION = 0.9
#: Linking each photo to a few duplicates joins any cluster of them, without listing all its pairs.
_MAX_LINKS = 8
_FINGERPRINT_GRID = (17, 17)
#: The square root of the largest step, 255, times this still fits a signed byte.
_STEP_SCALE = 7


def fingerprint(image: Image.Image) -> np.ndarray:
    """Return the brightness steps between the cells of a coarse grid, which survive resizing and saving."""
    cells = np.asarray(image.convert("L").resize(_FINGERPRINT_GRID, Image.Resampling.BOX), np.float32)
    steps = np.append(np.diff(cells, axis=0), np.diff(cells, axis=1))
    compressed = np.sign(steps) * np.sqrt(np.abs(steps))
    return np.round(compressed * _STEP_SCALE).astype(np.int8)


def duplicate_pairs(photos: pd.DataFrame, appearance: np.ndarray, max_distance: float) -> np.ndarray:
    """Find the photos that are copies or near-duplicates of each other.

    A view that was taken again on another visit is not a duplicate, however alike it looks.

    Parameters
    ----------
    photos : DataFrame
        Each photo's ``time`` and ``fingerprint``.
    appearance : ndarray of shape (photos, values)
        A unit vector for each photo.
    max_distance : float
        The cosine distance in appearance below which two photos are near-duplicates.

    Returns
    -------
    ndarray of shape (pairs, 2)
        Rows of `photos`, the lower one first.
    """
    alike = _close_pairs(appearance, max_distance)
    times = photos["time"].to_numpy()
    on_other_visits = np.abs(times[alike[:, 0]] - times[alike[:, 1]]) > VISIT_GAP
    fingerprints = normalise(np.stack(photos["fingerprint"]).astype(np.float32))
    copies = _close_pairs(fingerprints, 1 - _COPY_CORRELATION)
    return np.unique(np.vstack([alike[~on_other_visits], copies]), axis=0)


def _close_pairs(vectors: np.ndarray, max_distance: float) -> np.ndarray:
    """Return the pairs of unit vectors whose cosine distance is below `max_distance`."""
    pairs = [np.empty((0, 2), np.intp)]
    for block in row_blocks(len(vectors), len(vectors)):
        distances = 1 - vectors[block] @ vectors.T
        np.fill_diagonal(distances[:, block], np.inf)
        with_duplicate = np.flatnonzero(distances.min(axis=1) < max_distance)
        distances = distances[with_duplicate]
        nearest = nearest_columns(distances, _MAX_LINKS)
        row, rank = np.nonzero(np.take_along_axis(distances, nearest, axis=1) < max_distance)
        pairs.append(np.column_stack([with_duplicate[row] + block.start, nearest[row, rank]]))
    return np.unique(np.sort(np.vstack(pairs), axis=1), axis=0)
