"""The figures and sections of the reports. Labels stay out of figures, as matplotlib lacks many scripts."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image

from layermill.report.figures import new_figure
from layermill.report.page import Card, Page, percent
from layermill.scenes.matching.accuracy import Accuracy, reliability_bins
from layermill.scenes.matching.references import References
from layermill.scenes.matching.validation import Validation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHEET_CELL_PX = 164
_SHEET_CELLS = 6  # across and down

# How much a report shows, so that it stays small enough to open and to send.
_MAX_PHOTOS = 300
_MAX_MATCHES = 5
_MAX_MISTAKES = 12
_MAX_SITES = 50
_MAX_PHOTOS_OF_A_SITE = 18
_MAX_NAMED_CLASSES = 20
_MAX_PHOTOS_OF_A_CLASS = 18

_COLOURS = ("#1f6fb4", "#f28e2b", "#2ca02c", "#d1242f", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf")
_GREY = "#8c8c8c"


def contact_sheet(rows: Iterable[Iterable[np.ndarray]]) -> np.ndarray:
    """Lay out the first few thumbnails of the first few rows as one RGB picture."""
    shown = [list(islice(row, _SHEET_CELLS)) for row in islice(rows, _SHEET_CELLS)]
    width = _SHEET_CELL_PX * max(map(len, shown), default=1)
    height = _SHEET_CELL_PX * max(len(shown), 1)
    sheet = Image.new("RGB", (width, height), "white")
    for row, thumbnails in enumerate(shown):
        for column, thumbnail in enumerate(thumbnails):
            sheet.paste(Image.fromarray(thumbnail), (column * _SHEET_CELL_PX, row * _SHEET_CELL_PX))
    return np.asarray(sheet)


def reliability_figure(accuracy: Accuracy) -> "Figure":
    """Plot the share of right labels against the confidence that was stated for them."""
    stated, observed, _ = reliability_bins(accuracy.confidence, accuracy.correct).T
    figure = new_figure(3.6, 3.4)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    axes.plot(stated, observed, marker="o")
    axes.set(xlabel="Confidence", ylabel="Share right", aspect=1)
    return figure


def confusion_figure(counts: np.ndarray) -> "Figure":
    """Draw a confusion matrix that has too many classes to name."""
    figure = new_figure(6.4, 5.4)
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edge = len(counts) + 0.5
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=(0.5, edge, edge, 0.5))
    axes.set(xlabel="Predicted class, in the table's order", ylabel="True class")
    figure.colorbar(image, label="Share of the true class")
    return figure


def drift_figure(series: pd.DataFrame) -> "Figure":
    """Plot one site's drift over time, with its new photos set off from its references."""
    figure = new_figure(9, 2)
    axes = figure.subplots()
    axes.plot(series["time"], series["drift"], color="0.75")
    for name, photos in series.groupby(np.where(series["is_new"], "new", "reference")):
        colour = "C1" if name == "new" else "C0"
        axes.plot(photos["time"], photos["drift"], "o", markersize=4, label=name, color=colour)
    axes.set(ylabel="Drift", ylim=(-0.02, max(0.2, 1.1 * series["drift"].max())))
    if series["is_new"].any():
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def add_accuracy(page: Page, accuracy: Accuracy) -> None:
    """Add the overall scores, the confusion matrix, the reliability diagram and each class's scores."""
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
    if len(accuracy.labels) <= _MAX_NAMED_CLASSES:
        page.confusion(accuracy.confusion.counts, accuracy.labels, "Confusion matrix, in photos.")
    else:
        page.figure(confusion_figure(accuracy.confusion.counts), "Confusion matrix.")
    caption = "Five bins of equally many photos. On the dotted line, confidence is exact."
    page.figure(reliability_figure(accuracy), caption)
    _add_class_table(page, accuracy)


def _add_class_table(page: Page, accuracy: Accuracy) -> None:
    off_diagonal = ~np.eye(len(accuracy.labels), dtype=bool)
    rows = []
    for row, mistakes in zip(accuracy.per_class(), accuracy.confusion.counts * off_diagonal, strict=True):
        taken_for = accuracy.labels[mistakes.argmax()] if mistakes.any() else None
        rows.append(
            (row["class"], row["scored"], percent(row["accuracy"]), percent(row["precision"]), taken_for)
        )
    page.table(("Class", "Photos scored", "Accuracy", "Precision", "Most often taken for"), rows)


def class_colours(labels: pd.Series) -> dict[str, str]:
    """Give the commonest labels a colour each, and the rest grey."""
    commonest_first = labels.value_counts().index
    return {
        label: _COLOURS[rank] if rank < len(_COLOURS) else _GREY for rank, label in enumerate(commonest_first)
    }


def add_map(page: Page, photos: pd.DataFrame, labels: pd.Series, inferred: pd.Series | None = None) -> None:
    """Add the photos that have a ``lon`` and ``lat``, coloured by label. `inferred` ones are diamonds."""
    placed = photos[photos["lon"].notna()]
    if placed.empty:
        return
    colours = class_colours(labels[placed.index])
    fills = np.array([colours.get(label, _GREY) for label in labels[placed.index].fillna("")])
    is_inferred = np.zeros(len(placed), bool) if inferred is None else inferred[placed.index].to_numpy()
    lon = placed["lon"] % 360 if np.ptp(placed["lon"] % 360) + 1 < np.ptp(placed["lon"]) else placed["lon"]
    figure = new_figure(8, 5)
    axes = figure.subplots()
    for marker, chosen in (("o", ~is_inferred), ("D", is_inferred)):
        axes.scatter(
            lon[chosen], placed["lat"][chosen], 40, list(fills[chosen]), marker=marker, edgecolors="white"
        )
    axes.set_aspect(1 / max(np.cos(np.radians(placed["lat"].mean())), 0.05), adjustable="datalim")
    axes.ticklabel_format(useOffset=False)
    axes.set(xlabel="Longitude", ylabel="Latitude")
    axes.grid(alpha=0.3)
    diamonds = " A diamond has no GPS position, and lies at its matched site." if is_inferred.any() else ""
    page.heading("Map").figure(
        figure, f"{len(placed):,} of {len(photos):,} photos have a position.{diamonds}"
    )
    named = {label: colour for label, colour in colours.items() if colour != _GREY}
    page.legend(named | ({"others": _GREY} if _GREY in fills else {}))


def add_classes(
    page: Page, photos: pd.DataFrame, labels: pd.Series, thumbnail: Callable[[int], np.ndarray]
) -> None:
    """Add photos of each class from a run on names alone, from the surest to the least sure."""
    page.text(
        "These labels come from the class names alone, so nothing has measured how often they are right.",
        warning=True,
    )
    for label, members in photos.sort_values("confidence", ascending=False).groupby(labels):
        evenly_spaced = np.linspace(0, len(members) - 1, _MAX_PHOTOS_OF_A_CLASS).round().astype(int)
        page.heading(label).text(f"{len(members):,} photos, shown from the surest to the least sure.")
        cards = []
        for photo in members.iloc[np.unique(evenly_spaced)].itertuples():
            remark = f"confidence {photo.confidence:.0%}" if photo.known else f"looks like {photo.looks_like}"
            cards.append(Card(thumbnail(photo.Index), f"{short_name(photo.file)}, {remark}"))
        page.gallery(cards)


def add_matches(
    page: Page,
    photos: pd.DataFrame,
    nearest: np.ndarray,
    references: References,
    thumbnail: Callable[[int], np.ndarray],
) -> None:
    """Add each photo beside its `nearest` references. `thumbnail` reads a photo, given its index."""
    flagged = photos["gps_conflict"].fillna(False) | ~photos["known"].fillna(True)
    photos = photos.assign(flagged=flagged, position=range(len(photos)))
    shown = photos.sort_values(["flagged", "confidence"], ascending=[False, True]).head(_MAX_PHOTOS)
    page.heading("Each photo beside its nearest references")
    cut = f" These are the first {len(shown)} of {len(photos):,}." if len(shown) < len(photos) else ""
    page.text(f"Flagged photos come first, then the least sure. A likeness of 1 is a copy.{cut}")
    for index, photo in shown.iterrows():
        page.text(_answer_in_words(photo), warning=photo["flagged"])
        cards = [Card(thumbnail(index), "This photo", photo["flagged"])]
        rows = nearest[photo["position"], :_MAX_MATCHES]
        likenesses = [photo[f"match_{rank}_likeness"] for rank in range(1, len(rows) + 1)]
        for likeness, row in sorted(zip(likenesses, rows, strict=True), reverse=True):
            cards.append(_reference_card(references, row, f", likeness {likeness:.2f}"))
        page.gallery(cards)


def _answer_in_words(photo: pd.Series) -> str:
    name = short_name(photo["file"])
    if pd.notna(photo["known"]) and not photo["known"]:
        return f"{name}: none of the classes. The best guess would be {photo['label']}."
    answer = f"{name}: {photo['label']}, confidence {percent(photo['confidence'])}."
    if photo["flagged"]:
        answer += f" But its GPS position is {photo['gps_distance_m'] / 1000:,.1f} km from there."
    return answer


def add_mistakes(page: Page, references: References, validation: Validation) -> None:
    """Add the references that were most confidently taken for another class when held out."""
    wrong = np.flatnonzero(validation.scored & (validation.predicted != references.classes))
    if not len(wrong):
        return
    most_confident_first = wrong[np.argsort(-validation.confidence[wrong])]
    cards = []
    for row in most_confident_first[:_MAX_MISTAKES]:
        taken_for = references.labels[validation.predicted[row]]
        note = f", taken for {taken_for} ({validation.confidence[row]:.0%})"
        cards.append(_reference_card(references, row, note))
    page.heading("The most confident mistakes").text("Check whether these photos are filed rightly.")
    page.gallery(cards)


def add_conflicts(page: Page, references: References, pairs: np.ndarray) -> None:
    """Add the `pairs` of references that are duplicates with different labels."""
    if not len(pairs):
        return
    photos = references.photos[["file", "label"]].to_numpy()
    page.heading("Duplicates filed under two labels")
    page.table(("File", "Label", "Other file", "Other label"), [photos[pair].ravel() for pair in pairs])
    page.gallery(_reference_card(references, row) for row in pairs[:_MAX_MISTAKES].ravel())


def add_unreadable(page: Page, photos: list[dict[str, Any]]) -> None:
    """Add a table of the photos that could not be read, if there are any."""
    if photos:
        rows = [(photo["file"], photo["error"]) for photo in photos]
        page.heading("Unreadable photos").table(("File", "Reason"), rows)


def add_drift(
    page: Page, time_series: Iterable[tuple[str, pd.DataFrame]], thumbnail: Callable[[Any], np.ndarray]
) -> None:
    """Add each site's photos in time order. `thumbnail` reads a photo, given its row of a series."""
    page.heading("Photos in time order")
    sites = dict(time_series)
    if not sites:
        page.text("No class has photos of two different times to compare.")
        return
    cut = f" These are the first {_MAX_SITES} of {len(sites)}." if len(sites) > _MAX_SITES else ""
    page.text(
        "Drift is how far a photo's look is from the earliest one's. Season, light and view move it too. "
        f"Classes whose latest photo has drifted most come first.{cut}"
    )
    most_drifted_first = sorted(sites, key=lambda label: -sites[label]["drift"].iloc[-1])
    for label in most_drifted_first[:_MAX_SITES]:
        series = sites[label]
        page.text(f"{label}: {len(series)} dated photos.").figure(drift_figure(series))
        evenly_spaced = np.linspace(0, len(series) - 1, _MAX_PHOTOS_OF_A_SITE).round().astype(int)
        shown = series.iloc[np.unique(evenly_spaced)]
        page.gallery(Card(thumbnail(photo), _drift_caption(photo)) for photo in shown.itertuples())


def _drift_caption(photo: Any) -> str:
    mark = " (new)" if photo.is_new else ""
    return f"{photo.time:%Y-%m-%d %H:%M}{mark}, drift {photo.drift:.3f}"


def _reference_card(references: References, row: int, note: str = "") -> Card:
    photo = references.photos.iloc[row]
    return Card(references.thumbnail(row), f"{photo['label']}{note}: {short_name(photo['file'])}")


def short_name(file: str) -> str:
    """Keep a file's name and its folder's: enough to find it, and short enough for a caption."""
    return "/".join(file.split("/")[-2:])
