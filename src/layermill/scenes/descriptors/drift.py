"""Each site's photos in time order, and how far their look has moved from the first."""

from collections.abc import Iterator

import numpy as np
import pandas as pd


def time_series(photos: pd.DataFrame, appearance: np.ndarray) -> Iterator[tuple[str, pd.DataFrame]]:
    """Measure the drift of each class that has photos of two times or more.

    Parameters
    ----------
    photos : DataFrame
        The ``file``, ``label``, ``time`` and ``is_new`` of each photo. Incomplete rows are left out.
    appearance : ndarray of shape (photos, values)
        A unit vector for each photo.

    Yields
    ------
    label : str
        The class.
    series : DataFrame
        Its photos in time order. ``row`` is a photo's index in `photos`, and ``drift`` is its cosine
        distance from the earliest.
    """
    dated = photos[["file", "label", "time", "is_new"]].reset_index(names="row").dropna()
    for label, series in dated.sort_values("time", kind="stable").groupby("label"):
        if series["time"].nunique() > 1:
            vectors = appearance[series.index]
            yield label, series.assign(drift=np.maximum(1 - vectors @ vectors[0], 0))
