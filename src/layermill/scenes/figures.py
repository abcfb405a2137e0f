"""Pictures for the reports. Users' names stay out of them, as matplotlib lacks many scripts."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

from layermill.report.figures import encode, new_figure
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.matching.confidence import reliability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELL = 164
_SHEET_CELLS = 6


def contact_sheet(rows: Iterable[Iterable[np.ndarray]]) -> bytes:
    """A PNG of the first few thumbnails of the first few rows."""
    shown = [list(islice(row, _SHEET_CELLS)) for row in islice(rows, _SHEET_CELLS)]
    sheet = Image.new("RGB", (_CELL * max(map(len, shown), default=1), _CELL * max(len(shown), 1)), "white")
    for row, thumbnails in enumerate(shown):
        for column, thumbnail in enumerate(thumbnails):
            sheet.paste(Image.fromarray(thumbnail), (column * _CELL, row * _CELL))
    return encode(np.asarray(sheet))


def reliability_figure(accuracy: Accuracy) -> "Figure":
    stated, observed, _ = reliability(accuracy.confidence, accuracy.right).T
    figure = new_figure(3.6, 3.4)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    axes.plot(stated, observed, marker="o")
    axes.set(xlabel="Confidence", ylabel="Share right", aspect=1)
    return figure


def confusion_figure(counts: np.ndarray) -> "Figure":
    """A confusion matrix of too many classes to name."""
    figure = new_figure(6.4, 5.4)
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edge = len(counts) + 0.5
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=(0.5, edge, edge, 0.5))
    axes.set(xlabel="Predicted class, in the table's order", ylabel="True class")
    figure.colorbar(image, label="Share of the true class")
    return figure


def drift_figure(series: pd.DataFrame) -> "Figure":
    figure = new_figure(9, 2)
    axes = figure.subplots()
    axes.plot(series["time"], series["drift"], color="0.75")
    for name, photos in series.groupby(np.where(series["is_new"], "new", "reference")):
        axes.plot(
            photos["time"],
            photos["drift"],
            "o",
            markersize=4,
            label=name,
            color="C1" if name == "new" else "C0",
        )
    axes.set(ylabel="Drift", ylim=(-0.02, max(0.2, 1.1 * series["drift"].max())))
    if series["is_new"].any():
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
