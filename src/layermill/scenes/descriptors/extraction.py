"""Read and describe many photos, on threads or on a cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import fingerprint as file_stamps
from layermill.report.figures import encode
from layermill.scenes.descriptors.duplicates import fingerprint
from layermill.scenes.matching.methods import Method
from layermill.scenes.photos.reading import PhotoLike, digest, read_photo

_PHOTOS_PER_TASK = 8
_PHOTOS_PER_PART = 512


@dataclass(frozen=True)
class Described:
    """Rows of an inventory with their `error` or EXIF facts, and the descriptors of those without error."""

    photos: pd.DataFrame
    descriptors: np.ndarray


def describe_photos(
    photos: pd.DataFrame, method: Method, device: str, runner: Runner, *, as_references: bool = False
) -> Iterator[Described]:
    """Yield a few hundred at a time. References get a `thumbnail` and a `fingerprint`, others a `digest`."""
    starts = range(0, len(photos), _PHOTOS_PER_TASK)
    tasks = (_stamped(photos["source"].iloc[start : start + _PHOTOS_PER_TASK]) for start in starts)
    describe = partial(_describe, method, device, as_references)
    waiting: list[dict[str, Any]] = []
    done = 0
    with method.one_thread_a_task():
        for rows in runner.map(describe, tasks, "Describing photos", len(starts)):
            waiting += rows
            if len(waiting) >= _PHOTOS_PER_PART or done + len(waiting) == len(photos):
                yield _joined(photos.iloc[done : done + len(waiting)], waiting)
                done, waiting = done + len(waiting), []


def _stamped(sources: Iterable[PhotoLike]) -> list[tuple[PhotoLike, object]]:
    """Each photo with its file's size and time, so that a resumed run describes a changed file again."""
    return [(source, isinstance(source, Path) and file_stamps([source])) for source in sources]


def _describe(
    method: Method, device: str, as_references: bool, stamped: list[tuple[PhotoLike, object]]
) -> list[dict[str, Any]]:
    """A row a photo, of plain values and arrays only, which can be kept on disk for resuming."""
    rows: list[dict[str, Any]] = []
    images = []
    for source, _ in stamped:
        try:
            photo = read_photo(source)
        except InputError as error:
            rows.append({"error": str(error)})
            continue
        images.append(photo.image)
        time = photo.time.isoformat() if photo.time else None
        rows.append({"error": None, "time": time, "lon": photo.lon, "lat": photo.lat})
        if not as_references:
            rows[-1]["digest"] = digest(source) if isinstance(source, Path) else None
        else:
            jpeg = np.frombuffer(encode(photo.thumbnail(), "jpeg"), np.uint8)
            rows[-1] |= {"thumbnail": jpeg, "fingerprint": fingerprint(photo.image)}
    readable = [row for row in rows if row["error"] is None]
    for row, descriptor in zip(readable, method.describe(images, device) if images else (), strict=True):
        row["descriptor"] = descriptor
    return rows


def _joined(photos: pd.DataFrame, rows: list[dict[str, Any]]) -> Described:
    """What a table states about a photo's time or position comes before its EXIF."""
    descriptors = np.array([row.pop("descriptor") for row in rows if "descriptor" in row])
    read = pd.DataFrame(rows, index=photos.index)
    stated = photos[["time", "lon", "lat"]]
    facts = stated.fillna(read.reindex(columns=stated.columns).astype(stated.dtypes))
    return Described(photos.assign(**{**read, **facts}), descriptors)
