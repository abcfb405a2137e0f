"""Accuracy, calibration and "none of these" on the three test sets. Arguments: the methods to run."""

import logging
import sys

import numpy as np
import pandas as pd

from benchmarks.measuring import data, scratch, target
from layermill import scenes
from layermill.learn.scores import auroc
from layermill.scenes.matching.accuracy import calibration_error

# Name, table, label column, split column, its training and test values, and the target.
TASKS = (
    ("outdoor", "outdoor", "label", "split", "train", "test", 96),
    ("stream region", "streams", "region", "region_split", "train", "test", 93),
    ("stream site", "streams", "site", "site_split", "gallery", "query", 56),
)


def measure(method: str) -> None:
    def goal(bound: float) -> float | None:
        return bound if method == "auto" else None

    confidences, rights = [], []
    for name, folder, field, split, training, test, least in TASKS:
        table, title = data("scenes", folder, "labels.csv"), f"{method}, {name}"
        model = scenes.train(table, field=field, where=f"{split}={training}", method=method)
        model.save(scratch(f"scenes-{method}-{field}.model"), overwrite=True)
        found = scenes.run(table, model=model, where=f"{split}={test}")
        accuracy = scenes.score(found, truth=table, field=field).accuracy
        scores = accuracy.overall()
        target(f"{title}: validation, % right", 100 * model.accuracy.confusion.accuracy)
        target(
            f"{title}: test, % right of {scores['scored']}", 100 * scores["accuracy"], at_least=goal(least)
        )
        target(f"{title}: calibration error", scores["calibration_error"])
        target(f"{title}: AUROC of confidence", scores["confidence_auroc"])
        confidences.append(accuracy.confidence)
        rights.append(accuracy.correct)
        strangers = scenes.run(table, model=model, where=f"{split}=unknown").table
        report_unknown(
            f"{title}, unseen class", found.table, strangers, goal(0.98) if folder == "outdoor" else None
        )
        if field == "site":
            roads = scenes.run(data("scenes", "outdoor", "unknown"), model=model).table
            report_unknown(f"{title}, highways", found.table, roads, goal(0.98))
    confidence, right = np.concatenate(confidences), np.concatenate(rights)
    target(f"{method}, pooled: calibration error", calibration_error(confidence, right), at_most=goal(0.07))
    target(
        f"{method}, pooled: AUROC of confidence",
        auroc(confidence[~right], confidence[right]),
        at_least=goal(0.8),
    )


def report_unknown(title: str, known: pd.DataFrame, strangers: pd.DataFrame, least: float | None) -> None:
    separation = auroc(known["novelty"].to_numpy(), strangers["novelty"].to_numpy())
    target(f"{title}: AUROC of novelty", separation, at_least=least)
    for kind, photos in (("strangers", strangers), ("test photos", known)):
        print(f"    known, of {len(photos)} {kind}: {photos['known'].value_counts(dropna=False).to_dict()}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for chosen in sys.argv[1:] or ("auto", "gist"):
        measure(chosen)
