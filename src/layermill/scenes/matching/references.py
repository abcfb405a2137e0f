"""The reference photos that a model keeps, so that it can show them and learn again without their files."""

import io
import json
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image

from layermill.errors import InputError, listing
from layermill.gis.files import to_json
from layermill.gis.parallel.runner import Runner
from layermill.learn.modelfile import Arrays
from layermill.scenes.descriptors.extraction import describe_photos
from layermill.scenes.matching.methods import Method
from layermill.scenes.photos.labels import one_spelling, shareable_name
from layermill.scenes.photos.reading import digest

log = logging.getLogger(__name__)

MAX_REFERENCES = 50_000
MAX_CLASSES = 5_000

_TEXTS = ["file", "label", "group", "digest"]
COLUMNS = [*_TEXTS, "time", "lon", "lat", "thumbnail", "fingerprint"]


@dataclass(frozen=True)
class References:
    """Labelled photos with their descriptors.

    Attributes
    ----------
    photos : DataFrame
        Each photo's `COLUMNS`. A ``thumbnail`` is the bytes of a JPEG.
    descriptors : ndarray
        A row for each photo.
    """

    photos: pd.DataFrame
    descriptors: np.ndarray

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join several sets of references, in order. Those just read keep their ``source`` until saved."""
        photos = pd.concat(
            [part.photos.reindex(columns=[*COLUMNS, "source"]) for part in parts], ignore_index=True
        )
        return cls(_without_folders(photos), np.vstack([part.descriptors for part in parts]))

    @cached_property
    def labels(self) -> list[str]:
        """The names of the classes, sorted."""
        return sorted(set(self.photos["label"]))

    @cached_property
    def classes(self) -> np.ndarray:
        """Each photo's position in `labels`."""
        return pd.Index(self.labels).get_indexer(self.photos["label"])

    def thumbnail(self, row: int) -> np.ndarray:
        """Return a reference as a small RGB picture."""
        jpeg = io.BytesIO(self.photos["thumbnail"].iloc[row])
        return np.asarray(Image.open(jpeg, formats=["JPEG"]))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the references as the model file holds them."""
        texts = {name: [None if pd.isna(text) else text for text in self.photos[name]] for name in _TEXTS}
        return {
            "descriptors": self.descriptors,
            "texts": np.frombuffer(to_json(texts).encode(), np.uint8),
            "seconds": self.photos["time"].to_numpy("datetime64[s]").view(np.int64),
            "positions": self.photos[["lon", "lat"]].to_numpy(float),
            "fingerprints": np.stack(self.photos["fingerprint"]),
            "thumbnails": np.concatenate(list(self.photos["thumbnail"])),
            "thumbnail_ends": np.cumsum([len(jpeg) for jpeg in self.photos["thumbnail"]], dtype=np.int64),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Rebuild the references from what `arrays` returned."""
        photos = pd.DataFrame(json.loads(arrays["texts"].tobytes())).assign(
            time=arrays["seconds"].view("datetime64[s]"),
            lon=arrays["positions"][:, 0],
            lat=arrays["positions"][:, 1],
            thumbnail=np.split(arrays["thumbnails"], arrays["thumbnail_ends"][:-1]),
            fingerprint=list(arrays["fingerprints"]),
        )
        return cls(_without_folders(photos[COLUMNS]), arrays["descriptors"])


def _without_folders(photos: pd.DataFrame) -> pd.DataFrame:
    """A model is shared, and the folders of whoever trained it are not."""
    return photos.assign(file=list(map(shareable_name, photos["file"], photos["label"])))


def gather_references(
    photos: pd.DataFrame, base: References | None, method: Method, device: str, runner: Runner, *, name: str
) -> tuple[References, Method, list[dict[str, str]]]:
    """Describe labelled photos, and add them to any references that there are already.

    Parameters
    ----------
    photos : DataFrame
        A labelled inventory from `list_photos`.
    base : References or None
        Earlier references. Photos that are among them are not described again.
    method : AutoMethod or GistMethod
        Describes a photo. Its network is loaded only after the number of photos has been checked.
    device : str
        Where the network runs.
    runner : Runner
        Shares out the tasks and reports progress.
    name : str
        What messages call the photos.

    Returns
    -------
    references : References
        The earlier references, and then the new photos that could be read.
    method : AutoMethod or GistMethod
        The method, tied to the weights that it used.
    unreadable : list of dict
        The ``file`` and ``error`` of each other photo.
    """
    photos = photos.assign(label=one_spelling(photos["label"], base.labels if base else ()))
    _check_size([*photos["label"], *(base.labels if base else ())], name)
    if base:
        photos["digest"] = list(runner.local.map(digest, list(photos["source"]), "Listing photos"))
        photos = _not_among(base, photos)
        _check_size([*photos["label"], *base.photos["label"]], name)

    method = method.loaded(device)
    parts = [base] if base else []
    unreadable = []
    for batch in describe_photos(photos, method, device, runner, as_references=True):
        unreadable += batch.unreadable.to_dict("records")
        if len(batch.readable):
            parts.append(References(batch.readable, batch.descriptors))
    if len(unreadable) > len(photos) / 2:
        raise InputError(
            f"{name}: {len(unreadable)} of {len(photos)} photos cannot be read, such as "
            f"{unreadable[0]['file']}: {unreadable[0]['error']}"
        )
    references = References.concatenate(parts)
    _check_size(list(references.photos["label"]), name)
    return references, method, unreadable


def _not_among(references: References, photos: pd.DataFrame) -> pd.DataFrame:
    """Drop the photos that are references already: by content or, if the file has gone, by name."""

    def same(*columns: str) -> np.ndarray:
        known = pd.MultiIndex.from_frame(references.photos[list(columns)])
        return pd.MultiIndex.from_frame(_without_folders(photos)[list(columns)]).isin(known)

    is_old = same("digest", "label") | (same("file", "label") & (photos["digest"] == ""))
    log.info("Adding %d photos; %d are in the model already.", (~is_old).sum(), is_old.sum())
    return photos[~is_old]


def _check_size(labels: list[str], name: str) -> None:
    """Refuse references that are too few or too many to learn from."""
    classes = sorted(set(labels))
    if len(classes) < 2:
        raise InputError(
            f"{name}: has readable photos of fewer than two classes ({listing(classes)}). Add another class."
        )
    if len(labels) > MAX_REFERENCES or len(classes) > MAX_CLASSES:
        raise InputError(
            f"{name}: has {len(labels):,} photos of {len(classes):,} classes, and a model holds "
            f"at most {MAX_REFERENCES:,} of {MAX_CLASSES:,}. Check `field`, or train on a part."
        )
