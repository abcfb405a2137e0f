"""Predicted labels against the true ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, existing
from layermill.gis.vector.tables import read_table
from layermill.learn.scores import auroc
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.scenes import figures
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.model import Model
from layermill.scenes.photos.labels import one_spelling
from layermill.scenes.photos.pairing import UNPAIRED
from layermill.scenes.photos.tables import is_false
from layermill.scenes.results import LAYERS, Predictions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REQUIRED_COLUMNS = ["file", "label"]
_OPTIONAL_COLUMNS = ["confidence", "path", "digest", "known", "novelty"]
#: The apostrophe with which a saved CSV keeps a spreadsheet from taking a label such as "-A" for a formula.
_FORMULA_GUARD = r"^'(?=[=+@-])"


@dataclass(frozen=True, repr=False)
class Score(Result):
    """What `score` returns: how often the labels are right, and how well confidence says so.

    It saves as figures (``.json``) or as a reliability diagram (``.png``).

    Attributes
    ----------
    accuracy : Accuracy
        The scores of the photos whose true class the model has.
    unknown : dict
        How many of the other photos were called unknown. It is empty if there are none.
    left_out : dict
        How many photos were not scored, because they are ``unreadable`` or ``not_in_truth``.
    provenance : Provenance
        The inputs and options of the comparison.
    """

    accuracy: Accuracy
    unknown: dict[str, Any]
    left_out: dict[str, int]
    provenance: Provenance

    title = "Scene labels against the truth"
    forms = (".json", ".png")

    @classmethod
    def of(
        cls,
        predicted: pd.DataFrame,
        true: pd.DataFrame,
        true_rows: np.ndarray,
        trained_labels: list[str] | None,
        provenance: Provenance,
    ) -> Self:
        """Score each row of `predicted` against the row of `true` that `true_rows` pairs it with."""
        readable = predicted["label"].notna().to_numpy()
        paired = true_rows != UNPAIRED
        left_out = {"unreadable": int((~readable).sum()), "not_in_truth": int((readable & ~paired).sum())}
        predicted = predicted[readable & paired]
        true = true.iloc[true_rows[readable & paired]]
        true = true.assign(label=one_spelling(true["label"], trained_labels or ()))
        in_model = true["label"].isin(trained_labels or true["label"]).to_numpy()
        accuracy = _accuracy(predicted[in_model], true[in_model])
        return cls(accuracy, _unknown_scores(predicted, in_model), left_out, provenance)

    def headline(self) -> dict[str, Any]:
        """Return each class's scores, the overall ones, and the counts of photos that were left out."""
        unknown = {"unknown": self.unknown} if self.unknown else {}
        return {"per_class": self.accuracy.per_class(), **self.accuracy.overall(), **self.left_out, **unknown}

    def picture(self) -> "Figure":
        """Return the reliability diagram."""
        return figures.reliability_figure(self.accuracy)

    def describe(self, page: Page) -> Page:
        """Add the scores, the confusion matrix and the reliability diagram to a page."""
        figures.add_accuracy(page, self.accuracy)
        for heading, counts in (("Photos of other classes", self.unknown), ("Not scored", self.left_out)):
            if any(counts.values()):
                page.heading(heading).facts({name.replace("_", " "): count for name, count in counts.items()})
        return page


def prediction_table(result: PathLike | Predictions) -> pd.DataFrame:
    """Return the rows of a result of `run`, whether it is in memory, a table or a GeoPackage."""
    if isinstance(result, Predictions):
        return result.table.assign(path=list(map(str, result.sources)))
    if existing(result).suffix.lower() == ".gpkg":
        table = _read_layers(result)
    else:
        table = read_table(
            result,
            dict.fromkeys(_REQUIRED_COLUMNS, ()),
            optional=dict.fromkeys(_OPTIONAL_COLUMNS, ()),
            numbers=("confidence", "novelty"),
        )
    table = table.reindex(columns=_REQUIRED_COLUMNS + _OPTIONAL_COLUMNS)
    return table.astype({"path": "string", "digest": "string", "label": "string"})


def model_labels(result: PathLike | Predictions, model: PathLike | Model | None) -> list[str] | None:
    """Return the classes of the model behind a result, or None if the model is not at hand."""
    if isinstance(result, Predictions):
        return result.model.labels
    return None if model is None else Model.load(model).labels


def _read_layers(path: PathLike) -> pd.DataFrame:
    import pyogrio

    from layermill.gis.vector.reader import layer_names

    if not set(LAYERS) <= set(layer_names(path)):
        raise InputError(f"{path}: is not a result of scenes run. Give the file that it wrote.")
    layers = [pyogrio.read_dataframe(path, layer=name, read_geometry=False) for name in LAYERS]
    return pd.concat(layers, ignore_index=True)


def _accuracy(predicted: pd.DataFrame, true: pd.DataFrame) -> Accuracy:
    """Compare two tables row by row. A photo that has no group is a group of its own."""
    unguarded = predicted["label"].str.replace(_FORMULA_GUARD, "", regex=True)
    true_labels = true["label"].unique()
    as_written = one_spelling(predicted["label"], true_labels)
    predicted_labels = as_written.where(as_written.isin(true_labels), one_spelling(unguarded, true_labels))
    labels = pd.Index(sorted({*true["label"], *predicted_labels}))
    groups, _ = pd.factorize(true["group"].astype(object).fillna(true["file"]))
    return Accuracy(
        labels=list(labels),
        truth=labels.get_indexer(true["label"]),
        predicted=labels.get_indexer(predicted_labels),
        confidence=predicted["confidence"].to_numpy(float),
        groups=groups,
    )


def _unknown_scores(predicted: pd.DataFrame, in_model: np.ndarray) -> dict[str, Any]:
    """Score how well photos of classes that the model lacks were told from the rest."""
    if in_model.all():
        return {}
    novelty = predicted["novelty"].to_numpy(float)
    called_unknown = is_false(predicted["known"]).to_numpy()
    return {
        "photos": int((~in_model).sum()),
        "called_unknown": int(called_unknown[~in_model].sum()),
        "known_called_unknown": int(called_unknown[in_model].sum()),
        "novelty_auroc": auroc(novelty[in_model], novelty[~in_model]),
    }
