"""The reference photos that a model keeps, so that it can show them and learn again without their files."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from PIL import Image

from layermill.gis.files import to_json
from layermill.learn.modelfile import Arrays

_TEXTS = ["file", "label", "group", "digest"]
COLUMNS = [*_TEXTS, "time", "lon", "lat", "thumbnail", "fingerprint"]


@dataclass(frozen=True)
class References:
    """`photos` has `COLUMNS`, and a row for each row of `descriptors`."""

    photos: pd.DataFrame
    descriptors: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        photos = pd.concat([part.photos[COLUMNS] for part in parts], ignore_index=True)
        return cls(photos, np.vstack([part.descriptors for part in parts]))

    @cached_property
    def labels(self) -> list[str]:
        return sorted(set(self.photos["label"]))

    @cached_property
    def classes(self) -> np.ndarray:
        """Each photo's position in `labels`."""
        return pd.Index(self.labels).get_indexer(self.photos["label"])

    def thumbnail(self, index: int) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(self.photos["thumbnail"].iloc[index]), formats=["JPEG"]))

    def arrays(self) -> dict[str, np.ndarray]:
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
        photos = pd.DataFrame(json.loads(arrays["texts"].tobytes())).assign(
            time=arrays["seconds"].view("datetime64[s]"),
            lon=arrays["positions"][:, 0],
            lat=arrays["positions"][:, 1],
            thumbnail=np.split(arrays["thumbnails"], arrays["thumbnail_ends"][:-1]),
            fingerprint=list(arrays["fingerprints"]),
        )
        return cls(photos[COLUMNS], arrays["descriptors"])
