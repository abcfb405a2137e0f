"""Which row of the truth speaks of which photo of a result. Cameras reuse names, so a name is not enough."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from layermill.scenes.photos.reading import digest

Parts = tuple[str, ...]


def pair_photos(found: pd.DataFrame, true: pd.DataFrame) -> np.ndarray:
    """For each row of `found`, the position of its photo in `true`, or −1.

    A photo is known by its place, or once moved by its name and content. Only where content cannot be
    compared, and no photo was known otherwise, is it enough that one path ends with the other.
    """
    places = [_parts(path) for path in found["path"].fillna(found["file"])]
    true_places = [_parts(path) for path in true["source"]]
    at_place = _positions(true_places)
    content_of = cache(lambda row: digest(true["source"].iloc[row]))
    paired = np.array([_only(at_place.get(place, ())) for place in places], int)
    if not len(moved := np.flatnonzero(paired < 0)):
        return paired
    names = {places[row][-1:] for row in moved}
    alike = _positions(
        [place[-1:] in names and (place[-1:], content_of(at)) for at, place in enumerate(true_places)]
    )
    contents = found["digest"].fillna("").tolist()
    for row in moved:
        copies = alike.get((places[row][-1:], contents[row]), []) if contents[row] else []
        paired[row] = copies[0] if true["label"].iloc[copies].nunique() == 1 else -1
    if (paired >= 0).any():
        return paired
    by_name = _by_ending(places, true_places, [_parts(file) for file in true["file"]])
    return np.array(
        [-1 if at < 0 or (contents[row] and content_of(at)) else at for row, at in enumerate(by_name)]
    )


def _by_ending(places: list[Parts], true_places: list[Parts], written: list[Parts]) -> list[int]:
    """Pairs in which one path is the end of the other. A photo or a row that fits twice is not paired."""
    whole, ending = _positions(written), defaultdict(list)
    for at, place in enumerate(true_places):
        for end in _endings(place):
            ending[end].append(at)
    claims = [
        _only({*ending.get(place, ()), *next((whole[end] for end in _endings(place) if end in whole), ())})
        for place in places
    ]
    uses = Counter(claims)
    return [claim if uses[claim] == 1 else -1 for claim in claims]


def _parts(path: object) -> Parts:
    return PurePosixPath(posixpath.normpath(str(path).replace("\\", "/"))).parts


def _endings(parts: Parts) -> list[Parts]:
    return [parts[start:] for start in range(len(parts))]


def _positions(keys: Iterable[Any]) -> Mapping[Any, list[int]]:
    positions = defaultdict(list)
    for at, key in enumerate(keys):
        positions[key].append(at)
    return positions


def _only(positions: Any) -> int:
    return next(iter(positions)) if len(positions) == 1 else -1
