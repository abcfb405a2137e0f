"""Copies and near-duplicates among photos."""

import numpy as np
from PIL import Image

from layermill.scenes.matching.lmnn import row_blocks, smallest
from layermill.scenes.matching.matcher import unit

#: Fingerprints of resized and re-saved copies correlate at 0.98; those of different photos below 0.7.
_COPY_CORRELATION = 0.9
#: Linking each photo to a few twins joins any cluster of them, without listing all its pairs.
_MOST_TWINS = 8


def fingerprint(image: Image.Image) -> np.ndarray:
    """The brightness steps between the cells of a coarse grid, which survive resizing and re-saving."""
    cells = np.asarray(image.convert("L").resize((17, 17), Image.Resampling.BOX), np.float32)
    steps = np.append(np.diff(cells, axis=0), np.diff(cells, axis=1))
    return np.round(np.sign(steps) * np.sqrt(np.abs(steps)) * 7).astype(np.int8)


def copies(fingerprints: np.ndarray) -> np.ndarray:
    """Pairs of photos that are one picture."""
    return close_pairs(unit(fingerprints.astype(np.float32)), 1 - _COPY_CORRELATION)


def close_pairs(vectors: np.ndarray, distance: float) -> np.ndarray:
    """Pairs (earlier, later) of unit vectors whose cosine is within `distance` of 1."""
    pairs = [np.empty((0, 2), np.intp)]
    for block in row_blocks(len(vectors), len(vectors)):
        apart = 1 - vectors[block] @ vectors.T
        np.fill_diagonal(apart[:, block], np.inf)
        twinned = np.flatnonzero(apart.min(axis=1) < distance)
        twins = smallest(apart[twinned], _MOST_TWINS)
        row, rank = np.nonzero(np.take_along_axis(apart[twinned], twins, axis=1) < distance)
        pairs.append(np.column_stack([twinned[row] + block.start, twins[row, rank]]))
    return np.unique(np.sort(np.vstack(pairs), axis=1), axis=0)
