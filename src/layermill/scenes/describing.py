"""Read and describe many photos, on threads or on a cluster."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.execution import Runner
from layermill.report.figures import encode
from layermill.scenes.duplicates import fingerprint
from layermill.scenes.methods import Method
from layermill.scenes.photos import PhotoLike, read_photo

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
    """Yield a few hundred photos at a time. References also get a `thumbnail` and a `fingerprint`."""
    sources = list(photos["source"])
    tasks = [sources[start : start + _PHOTOS_PER_TASK] for start in range(0, len(sources), _PHOTOS_PER_TASK)]
    waiting: list[dict[str, Any]] = []
    done = 0
    with method.one_thread_a_task():
        for rows in runner.map(partial(_describe, method, device, as_references), tasks, "Describing photos"):
            waiting += rows
            if len(waiting) >= _PHOTOS_PER_PART or done + len(waiting) == len(photos):
                yield _joined(photos.iloc[done : done + len(waiting)], waiting)
                done, waiting = done + len(waiting), []


def _describe(
    method: Method, device: str, as_references: bool, sources: Sequence[PhotoLike]
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    images = []
    for source in sources:
        try:
            photo = read_photo(source)
        except InputError as error:
            rows.append({"error": str(error)})
            continue
        images.append(photo.image)
        rows.append({"error": None, "time": photo.time, "lon": photo.lon, "lat": photo.lat})
        if as_references:
            rows[-1] |= {
                "thumbnail": encode(photo.thumbnail(), "jpeg"),
                "fingerprint": fingerprint(photo.image),
            }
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


def digest(path: Path) -> str:
    """What tells a file from all others, wherever it is moved. It is empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""
