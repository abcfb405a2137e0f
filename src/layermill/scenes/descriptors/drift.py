"""Each site's photos in time order, and how far their look has moved from the first."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from layermill.scenes.model import Model

if TYPE_CHECKING:
    from layermill.scenes.results import Found


def time_series(model: Model, found: "Found | None" = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each class with photos of two times or more, their `file`, `time`, `is_new`, `row` and `drift`.

    Drift is the cosine distance in appearance from the earliest. With `found`, only classes that got a
    dated new photo are given. `row` is a position among the references, or for a new photo in its table.
    """
    photos, appearance = model.references.photos.assign(is_new=False), model.appearance
    if found is not None:
        new = found.readable.assign(is_new=True)
        new["label"] = new["label"].where(new["known"].fillna(True) & ~new["gps_conflict"].fillna(False))
        photos, appearance = pd.concat([photos, new]), np.vstack([appearance, found.appearance])
    photos = photos[["file", "label", "time", "is_new"]].reset_index(names="row").dropna()
    for label, series in photos.sort_values("time", kind="stable").groupby("label"):
        if series["time"].nunique() > 1 and (found is None or series["is_new"].any()):
            looks = appearance[series.index]
            yield label, series.assign(drift=np.maximum(1 - looks @ looks[0], 0))
