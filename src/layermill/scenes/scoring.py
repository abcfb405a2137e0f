"""The verb `score`: a result against the true labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, existing, name_of
from layermill.gis.vector.tables import read_table
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.matching.confidence import auroc
from layermill.scenes.photos.inventory import Sources, list_photos
from layermill.scenes.photos.pairing import pair_photos
from layermill.scenes.results import LAYERS, Found

if TYPE_CHECKING:
    from layermill.report.page import Page


@dataclass(frozen=True, repr=False)
class Score:
    """`unknown` covers photos whose true class the model lacks; `left_out` counts those not scored."""

    accuracy: Accuracy
    unknown: dict[str, Any]
    left_out: dict[str, int]
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        unknown = {"unknown": self.unknown} if self.unknown else {}
        return {"per_class": self.accuracy.per_class(), **self.accuracy.overall(), **self.left_out, **unknown}

    def report(self) -> "Page":
        from layermill.scenes.reports import score_report

        return score_report(self)

    def _repr_png_(self) -> bytes:
        from layermill.report.figures import encode
        from layermill.scenes.figures import reliability_figure

        return encode(reliability_figure(self.accuracy))


def score(
    result: PathLike | Found,
    *,
    truth: Sources,
    field: str | None = None,
    group: str | None = None,
    where: str | None = None,
    model: PathLike | None = None,
    encoding: str | None = None,
) -> Score:
    """Compare a result of `run` with true labels, given as for `train`.

    Photos of classes that the model lacks are scored apart, on whether they were called unknown. A saved
    result needs `model` for that; without it they count as wrong.
    """
    found = (
        result.table.assign(path=list(map(str, result.sources)))
        if isinstance(result, Found)
        else _read(result)
    )
    true = list_photos(truth, labelled=True, field=field, group=group, where=where, encoding=encoding)
    paired = pd.Series(pair_photos(found, true), found.index)
    if (paired < 0).all():
        raise InputError(
            f"{name_of(truth)}: names none of the photos in {name_of(result, 'the result')}. "
            "Check that they belong together."
        )
    readable = found["label"].notna()
    left_out = {"unreadable": int((~readable).sum()), "not_in_truth": int((readable & (paired < 0)).sum())}
    found, true = found[readable & (paired >= 0)], true.iloc[paired[readable & (paired >= 0)]]
    # A spreadsheet-safe CSV marks labels such as "-A" with an apostrophe.
    said = found["label"].where(
        found["label"].isin(true["label"]), found["label"].str.replace(r"^'(?=[=+@-])", "", regex=True)
    )
    learnt = _learnt_labels(result, model)
    inside = true["label"].isin(learnt).to_numpy() if learnt else np.ones(len(true), bool)
    labels = pd.Index(sorted({*true["label"][inside], *said[inside]}))
    groups = pd.factorize(true["group"].astype(object).fillna(true["file"]))[0]
    codes = labels.get_indexer(true["label"][inside]), labels.get_indexer(said[inside])
    accuracy = Accuracy(list(labels), *codes, found["confidence"].to_numpy(float)[inside], groups[inside])
    provenance = Provenance.of("scenes score", result, truth, model, field=field, group=group, where=where)
    return Score(accuracy, _unknown_scores(found, inside), left_out, provenance)


def _learnt_labels(result: PathLike | Found, model: PathLike | None) -> list[str]:
    from layermill.learn.modelfile import load_model

    if isinstance(result, Found):
        return result.model.references.labels
    return load_model(model, "scenes")[0].classes if model else []


def _unknown_scores(found: pd.DataFrame, inside: np.ndarray) -> dict[str, Any]:
    if inside.all():
        return {}
    novelty = found["novelty"].to_numpy(float)
    refused = found["known"].astype("string").str.lower().isin(["false", "0", "0.0"]).to_numpy()
    return {
        "photos": int((~inside).sum()),
        "called_unknown": int(refused[~inside].sum()),
        "known_called_unknown": int(refused[inside].sum()),
        "novelty_auroc": auroc(novelty[inside], novelty[~inside]),
    }


def _read(path: PathLike) -> pd.DataFrame:
    needed, others = ["file", "label", "confidence"], ["path", "digest", "known", "novelty"]
    if existing(path).suffix.lower() == ".gpkg":
        import pyogrio

        from layermill.gis.vector.reader import layer_names

        if not set(LAYERS) <= set(layer_names(path)):
            raise InputError(f"{path}: is not a result of scenes run. Give the file that it wrote.")
        table = pd.concat(
            [pyogrio.read_dataframe(path, layer=name, read_geometry=False) for name in LAYERS],
            ignore_index=True,
        )
    else:
        optional = dict.fromkeys(["confidence", *others], ())
        table = read_table(
            path, {"file": (), "label": ()}, optional=optional, numbers=("confidence", "novelty")
        )
    return table.reindex(columns=needed + others).astype(dict.fromkeys(["path", "digest", "label"], "string"))
