"""Pair each photo of a result with its row of the truth. Cameras reuse names, so a name is not enough."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cache
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from layermill.scenes.photos.reading import digest

UNPAIRED = -1

#: A path as its folders and its file name.
Parts = tuple[str, ...]


def pair_photos(predicted: pd.DataFrame, true: pd.DataFrame) -> np.ndarray:
    """Find each predicted photo among the true ones.

    A photo is known by its path or, once moved, by its name and content. Only if no photo is known in
    those ways, and contents cannot be compared, is it enough that one path ends with the other.

    Parameters
    ----------
    predicted : DataFrame
        The ``file``, ``path`` and ``digest`` of each photo of a result.
    true : DataFrame
        A labelled inventory from `list_photos`.

    Returns
    -------
    ndarray
        For each predicted photo, its position in `true`, or `UNPAIRED`.
    """
    paths = [_parts(path) for path in predicted["path"].fillna(predicted["file"])]
    true_paths = [_parts(path) for path in true["source"]]
    digests = predicted["digest"].fillna("").tolist()
    true_digest = cache(lambda row: digest(true["source"].iloc[row]))

    rows_at_path = _rows_by_key(true_paths)
    paired = np.array([_only(rows_at_path[path]) for path in paths], int)

    moved = [row for row in np.flatnonzero(paired == UNPAIRED).tolist() if digests[row]]
    copies_of = _rows_by_name_and_content(true_paths, true_digest, {paths[row][-1:] for row in moved})
    for row in moved:
        copies = copies_of[paths[row][-1:], digests[row]]
        if true["label"].iloc[copies].nunique() == 1:
            paired[row] = copies[0]
    if (paired != UNPAIRED).any():
        return paired

    for row, true_row in enumerate(_pair_by_ending(paths, true_paths, list(map(_parts, true["file"])))):
        contents_differ = true_row != UNPAIRED and digests[row] and true_digest(true_row)
        if not contents_differ:
            paired[row] = true_row
    return paired


def _rows_by_name_and_content(
    true_paths: list[Parts], true_digest: Callable[[int], str], names: set[Parts]
) -> defaultdict[Hashable, list[int]]:
    """Index the true photos by file name and digest. Only files that have one of `names` are read."""
    return _rows_by_key(
        (path[-1:], true_digest(row)) if path[-1:] in names else None for row, path in enumerate(true_paths)
    )


def _pair_by_ending(paths: list[Parts], true_paths: list[Parts], true_as_written: list[Parts]) -> list[int]:
    """Pair photos where one path is the end of the other. A photo or a row that fits twice is not paired."""
    rows_written_as = _rows_by_key(true_as_written)
    rows_ending_in = defaultdict(list)
    for row, path in enumerate(true_paths):
        for ending in _endings(path):
            rows_ending_in[ending].append(row)
    candidates = []
    for path in paths:
        longest_written = next((rows for ending in _endings(path) if (rows := rows_written_as[ending])), [])
        candidates.append(_only({*rows_ending_in[path], *longest_written}))
    uses = Counter(candidates)
    return [row if uses[row] == 1 else UNPAIRED for row in candidates]


def _parts(path: object) -> Parts:
    return PurePosixPath(posixpath.normpath(str(path).replace("\\", "/"))).parts


def _endings(parts: Parts) -> list[Parts]:
    """List the whole path, then ever shorter ends of it, down to the file name."""
    return [parts[start:] for start in range(len(parts))]


def _rows_by_key(keys: Iterable[Hashable]) -> defaultdict[Hashable, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows


def _only(rows: Collection[int]) -> int:
    return next(iter(rows)) if len(rows) == 1 else UNPAIRED
