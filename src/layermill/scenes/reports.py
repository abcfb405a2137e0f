"""The HTML reports of `train`, `run` and `score`."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from layermill.report.page import Card, Page, percent
from layermill.scenes.descriptors.drift import time_series
from layermill.scenes.figures import confusion_figure, drift_figure, reliability_figure
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.model import Model
from layermill.scenes.training import warnings_about

if TYPE_CHECKING:
    from layermill.scenes.results import Found
    from layermill.scenes.scoring import Score

_MOST_PHOTOS = 300
_MOST_SITES, _MOST_PHOTOS_OF_A_SITE = 50, 18
_MOST_NAMED_CLASSES = 20
_MOST_MISTAKES = 12
_MATCHES_SHOWN = 5


def model_report(model: Model) -> Page:
    page = Page("Scene model", model.provenance)
    page.facts(
        {
            "reference photos": len(model.references.photos),
            "classes": len(model.references.labels),
            "method": model.method.name,
        }
    )
    _add_validation(page, model)
    _add_mistakes(page, model)
    _add_conflicts(page, model)
    _add_unreadable(page, model.findings.unreadable)
    _add_drift(page, model)
    return page


def found_report(found: "Found") -> Page:
    summary = found.summary()
    page = Page("Where the photos are from", found.provenance)
    page.facts(
        {name.replace("_", " ").replace("gps", "GPS"): n for name, n in summary.items() if isinstance(n, int)}
    )
    _add_unreadable(page, summary["unreadable"])
    _add_matches(page, found)
    _add_drift(page, found.model, found)
    _add_validation(page, found.model)
    return page


def score_report(score: "Score") -> Page:
    page = Page("Scene labels against the truth", score.provenance)
    _add_accuracy(page, score.accuracy)
    for heading, counts in (("Photos of other classes", score.unknown), ("Not scored", score.left_out)):
        if any(counts.values()):
            page.heading(heading).facts({name.replace("_", " "): value for name, value in counts.items()})
    return page


def _add_validation(page: Page, model: Model) -> None:
    page.heading(f"The model on held-out {model.findings.held_out}")
    for warning in warnings_about(model):
        page.text(warning, warning=True)
    if not model.calibration.can_tell:
        page.text(
            "Validation did not show that a new class can be told from these. So no photo is called known, "
            "and confidence assumes that a photo is of one of the classes."
        )
    _add_accuracy(page, model.accuracy)


def _add_accuracy(page: Page, accuracy: Accuracy) -> None:
    scores = accuracy.overall()
    if not scores["scored"]:
        return
    low, high = map(percent, scores["accuracy_interval"])
    page.facts(
        {
            "photos scored": scores["scored"],
            f"right (95% interval {low} to {high})": percent(scores["accuracy"]),
            "calibration error": round(scores["calibration_error"], 3),
            "AUROC of confidence, right against wrong": round(scores["confidence_auroc"], 3),
        }
    )
    if len(accuracy.labels) <= _MOST_NAMED_CLASSES:
        page.confusion(accuracy.confusion.counts, accuracy.labels, "Confusion matrix, in photos.")
    else:
        page.figure(confusion_figure(accuracy.confusion.counts), "Confusion matrix.")
    page.figure(
        reliability_figure(accuracy),
        "Five bins of equally many photos. On the dotted line, confidence is exact.",
    )
    mistakes = accuracy.confusion.counts * ~np.eye(len(accuracy.labels), dtype=bool)
    rows = [
        (
            row["class"],
            row["scored"],
            percent(row["accuracy"]),
            percent(row["precision"]),
            accuracy.labels[wrong.argmax()] if wrong.any() else None,
        )
        for row, wrong in zip(accuracy.per_class(), mistakes, strict=True)
    ]
    page.table(("Class", "Photos scored", "Accuracy", "Precision", "Most often taken for"), rows)


def _name(file: str) -> str:
    """A file's name and its folder's: enough to find it, and short enough for a caption."""
    return "/".join(file.split("/")[-2:])


def _reference_card(model: Model, index: int, note: str = "") -> Card:
    photo = model.references.photos.iloc[index]
    return Card(model.references.thumbnail(index), f"{photo['label']}{note}: {_name(photo['file'])}")


def _add_matches(page: Page, found: "Found") -> None:
    photos = found.readable.assign(position=range(len(found.readable)))
    photos = photos.assign(flagged=photos["gps_conflict"].fillna(False) | ~photos["known"].fillna(True))
    shown = photos.sort_values(["flagged", "confidence"], ascending=[False, True]).head(_MOST_PHOTOS)
    page.heading("Each photo beside its nearest references")
    cut = f" These are the first {len(shown)} of {len(photos):,}." if len(shown) < len(photos) else ""
    page.text(f"Flagged photos come first, then the least sure.{cut}")
    for index, photo in shown.iterrows():
        page.text(_verdict(photo), warning=photo["flagged"])
        matches = [
            _reference_card(found.model, reference, f" at {photo[f'match_{rank}_distance']:.2f}")
            for rank, reference in enumerate(found.nearest[photo["position"], :_MATCHES_SHOWN], 1)
        ]
        page.gallery([Card(found.thumbnail(index), "This photo", photo["flagged"]), *matches])


def _verdict(photo: pd.Series) -> str:
    if pd.notna(photo["known"]) and not photo["known"]:
        return f"{_name(photo['file'])}: none of the classes. The best guess would be {photo['label']}."
    verdict = f"{_name(photo['file'])}: {photo['label']}, confidence {percent(photo['confidence'])}."
    if photo["flagged"]:
        verdict += f" But its GPS position is {photo['gps_distance_m'] / 1000:,.1f} km from there."
    return verdict


def _add_mistakes(page: Page, model: Model) -> None:
    predicted, confidence = model.validated["predicted"], model.validated["confidence"]
    wrong = np.flatnonzero((predicted >= 0) & (predicted != model.references.classes))
    if len(wrong):
        page.heading("The most confident mistakes").text("Check whether these photos are filed rightly.")
        page.gallery(
            _reference_card(
                model, at, f", taken for {model.references.labels[predicted[at]]} ({confidence[at]:.0%})"
            )
            for at in wrong[np.argsort(-confidence[wrong])[:_MOST_MISTAKES]]
        )


def _add_conflicts(page: Page, model: Model) -> None:
    if conflicts := model.conflicts():
        page.heading("Duplicates filed under two labels")
        page.table(("File", "Label", "Other file", "Other label"), [list(row.values()) for row in conflicts])
        page.gallery(
            _reference_card(model, at) for at in model.validated["conflicts"][:_MOST_MISTAKES].ravel()
        )


def _add_unreadable(page: Page, photos: list[dict[str, Any]]) -> None:
    if photos:
        page.heading("Unreadable photos").table(("File", "Reason"), [(p["file"], p["error"]) for p in photos])


def _add_drift(page: Page, model: Model, found: "Found | None" = None) -> None:
    page.heading("Photos in time order")
    sites = sorted(time_series(model, found), key=lambda site: -site[1]["drift"].iloc[-1])
    if not sites:
        page.text("No class has photos of two different times to compare.")
        return
    cut = f" These are the first {_MOST_SITES} of {len(sites)}." if len(sites) > _MOST_SITES else ""
    page.text(
        "Drift is how far a photo's look is from the earliest one's. Season, light and view move it too. "
        f"Classes whose latest photo has drifted most come first.{cut}"
    )
    for label, series in islice(sites, _MOST_SITES):
        page.text(f"{label}: {len(series)} dated photos.").figure(drift_figure(series))
        evenly = np.unique(np.linspace(0, len(series) - 1, _MOST_PHOTOS_OF_A_SITE).round().astype(int))
        page.gallery(
            Card(
                (found if found and photo.is_new else model.references).thumbnail(photo.row),
                f"{photo.time:%Y-%m-%d %H:%M}{' (new)' * photo.is_new}, drift {photo.drift:.3f}",
            )
            for photo in series.iloc[evenly].itertuples()
        )
