"""Read and describe many photos, on threads or on a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from PIL import Image

from layermill.errors import InputError
from layermill.gis.parallel.blas import one_blas_thread
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import fingerprint as file_stamps
from layermill.report.figures import encode
from layermill.scenes.descriptors.duplicates import fingerprint
from layermill.scenes.descriptors.flaws import flaw_of
from layermill.scenes.photos.reading import Photo, PhotoLike, digest, read_photo

_PHOTOS_PER_TASK = 8
_PHOTOS_PER_BATCH = 512

#: What was read of one photo. It holds plain values and arrays only, so that it can be kept for resuming.
Record = dict[str, Any]


class Extractor(Protocol):
    """Turns pictures into descriptors."""

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        """Return a descriptor for each picture, as rows."""


@dataclass(frozen=True)
class Batch:
    """Some described photos.

    Attributes
    ----------
    photos : DataFrame
        Their rows of the inventory, with what was read from each file, or its ``error``.
    descriptors : ndarray
        A row for each readable photo.
    """

    photos: pd.DataFrame
    descriptors: np.ndarray

    @property
    def readable(self) -> pd.DataFrame:
        """The photos that have a descriptor."""
        return self.photos[self.photos["error"].isna()]

    @property
    def unreadable(self) -> pd.DataFrame:
        """The ``file`` and ``error`` of the other photos."""
        return self.photos.loc[self.photos["error"].notna(), ["file", "error"]]


def describe_photos(
    photos: pd.DataFrame, extractor: Extractor, device: str, runner: Runner, *, as_references: bool = False
) -> Iterator[Batch]:
    """Read each photo and compute its descriptor.

    Parameters
    ----------
    photos : DataFrame
        An inventory from `list_photos`.
    extractor : Extractor
        The method that describes a picture.
    device : str
        Where its network runs.
    runner : Runner
        Shares out the tasks and reports progress.
    as_references : bool
        Keep each photo's ``thumbnail``, its ``fingerprint`` and why it is ``unusable``, if it is.

    Yields
    ------
    Batch
        A few hundred photos at a time, in order.
    """
    starts = range(0, len(photos), _PHOTOS_PER_TASK)
    tasks = (_with_stamps(photos["source"].iloc[start : start + _PHOTOS_PER_TASK]) for start in starts)
    describe = partial(_describe_task, extractor, device, as_references)
    pending: list[Record] = []
    start = 0
    with one_blas_thread():  # the photos are shared out among threads
        for records in runner.map(describe, tasks, "Describing photos", len(starts)):
            pending += records
            stop = start + len(pending)
            if len(pending) >= _PHOTOS_PER_BATCH or stop == len(photos):
                yield _batch(photos.iloc[start:stop], pending)
                start = stop
                pending = []


def _with_stamps(sources: Iterable[PhotoLike]) -> list[tuple[PhotoLike, object]]:
    """Pair each photo with its file's size and time, so that a resumed run reads a changed file again."""
    return [(source, file_stamps([source]) if isinstance(source, Path) else None) for source in sources]


def _describe_task(
    extractor: Extractor, device: str, as_references: bool, stamped: list[tuple[PhotoLike, object]]
) -> list[Record]:
    """Return a record for each photo: its facts and `descriptor`, or the `error` that it raised."""
    records: list[Record] = []
    images = []
    for source, _ in stamped:
        try:
            photo = read_photo(source)
        except InputError as error:
            records.append({"error": str(error)})
        else:
            records.append(_record(photo, source, as_references))
            images.append(photo.image)
    if images:
        readable = [record for record in records if record["error"] is None]
        for record, descriptor in zip(readable, extractor.describe(images, device), strict=True):
            record["descriptor"] = descriptor
    return records


def _record(photo: Photo, source: PhotoLike, as_reference: bool) -> Record:
    time = photo.time.isoformat() if photo.time else None
    record: Record = {"error": None, "time": time, "lon": photo.lon, "lat": photo.lat}
    if as_reference:
        record["thumbnail"] = np.frombuffer(encode(photo.thumbnail(), "jpeg"), np.uint8)
        record["fingerprint"] = fingerprint(photo.image)
        record["unusable"] = flaw_of(photo.image)
    record["digest"] = digest(source) if isinstance(source, Path) else None
    return record


def _batch(photos: pd.DataFrame, records: list[Record]) -> Batch:
    """Join the records to the inventory. A time or position that a table states comes before EXIF's."""
    descriptors = np.array([record.pop("descriptor") for record in records if "descriptor" in record])
    from_files = pd.DataFrame(records, index=photos.index)
    stated = photos[["time", "lon", "lat"]]
    from_exif = from_files.reindex(columns=stated.columns).astype(stated.dtypes)
    return Batch(photos.assign(**from_files).assign(**stated.fillna(from_exif)), descriptors)
