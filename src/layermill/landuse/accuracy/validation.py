"""What the training labels say of a map's accuracy, or why they cannot say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from layermill.errors import listing
from layermill.gis.georef.grid import Grid
from layermill.landuse.accuracy.claim import claim_accuracy, recall_matrix
from layermill.landuse.classify.folds import Trials
from layermill.landuse.classify.samples import Samples
from layermill.learn.classes import LabelClass
from layermill.learn.scores import Confusion

#: A class with so many places is tested well enough for a figure.
ENOUGH_PLACES = 3
# With fewer places, a class may cover this much of the map. One with two places counts half.
_MAX_UNTESTED_SHARE = 0.15
_CLASS_KEYS = ("class", "places", "pixels", "mapped_share", "producers_accuracy", "users_accuracy")


@dataclass(frozen=True)
class Validation:
    """A map's accuracy by cross-validation. Whatever could not be measured is None.

    Attributes
    ----------
    classes : list of dict
        For each `class`: the `places` in which it is labelled, its held-out `pixels`, its `mapped_share`,
        and its `producers_accuracy` and `users_accuracy`.
    overall_accuracy, interval, kappa
        The estimated accuracy of the whole map, its 95% interval, and Cohen's kappa for that accuracy.
    groups, unit
        How many places were tested, and whether they are "polygons" or "blocks".
    confusion : Confusion
        The held-out labelled pixels.
    reason : str
        Why there is no overall accuracy.
    needs_labels : list of dict
        For each `class` with too few places: how many `more_places` it needs, and the `x` and `y` of ground
        that is mapped as it, far from its labels.
    """

    classes: list[dict[str, Any]]
    overall_accuracy: float | None = None
    interval: tuple[float, float] | None = None
    kappa: float | None = None
    groups: int | None = None
    unit: str | None = None
    confusion: Confusion | None = None
    reason: str | None = None
    needs_labels: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def missing(cls, classes: Sequence[LabelClass], reason: str) -> "Validation":
        """Make a validation with no figure at all."""
        return cls([dict.fromkeys(_CLASS_KEYS) | {"class": each.name} for each in classes], reason=reason)

    @classmethod
    def from_summary(cls, summary: dict[str, Any]) -> "Validation":
        """Rebuild a validation from its `summary`. A model file of format 1 lacks some of the keys."""
        rows = [dict.fromkeys(_CLASS_KEYS) | row for row in summary["classes"]]
        names = tuple(row["class"] for row in rows)
        return cls(
            classes=rows,
            overall_accuracy=summary["overall_accuracy"],
            interval=summary["interval_95"] and tuple(summary["interval_95"]),
            kappa=summary["kappa"],
            groups=summary["groups"],
            unit=summary["group_unit"],
            confusion=Confusion(np.array(summary["confusion"]), names) if summary["confusion"] else None,
            reason=summary.get("reason"),
            needs_labels=summary.get("needs_labels", []),
        )

    def summary(self) -> dict[str, Any]:
        """Return the figures, always under the same keys."""
        return {
            "overall_accuracy": self.overall_accuracy,
            "interval_95": self.interval and list(self.interval),
            "kappa": self.kappa,
            "reason": self.reason,
            "groups": self.groups,
            "group_unit": self.unit,
            "classes": self.classes,
            "confusion": self.confusion and self.confusion.counts.round().astype(int).tolist(),
            "needs_labels": self.needs_labels,
        }


def validate(samples: Samples, trials: Trials | None, grid: Grid) -> Validation:
    """Judge a map by what cross-validation found.

    Parameters
    ----------
    samples : Samples
        The labelled pixels.
    trials : Trials or None
        The results on held-out samples and on a survey of the map. None if validation was skipped.
    grid : Grid
        The image's grid, on which places to label are named.

    Returns
    -------
    Validation
        It has no overall accuracy while classes that cover much of the map are untested.
    """
    if trials is None:
        return Validation.missing(samples.classes, "Validation was skipped.")
    names = tuple(each.name for each in samples.classes)
    mapped = trials.survey_probabilities.argmax(axis=1)
    shares = np.bincount(mapped, minlength=len(names)) / len(mapped)
    recalls = recall_matrix(samples, trials)
    is_tested = recalls.sum(axis=1) > 0
    labelled_px = np.bincount(samples.class_indices, samples.weights)
    confusion = Confusion(recalls * labelled_px[:, None], names)
    by_area = Confusion(recalls * shares.clip(1e-6)[:, None], names)
    columns = (
        names,
        samples.places_of_class.tolist(),
        np.rint(labelled_px * is_tested).astype(int).tolist(),
        shares.tolist(),
        _figures(by_area.recall, is_tested),
        _figures(by_area.precision, is_tested),
    )
    missing_places = (ENOUGH_PLACES - samples.places_of_class).clip(0)
    needs_labels = [
        {"class": names[index], "more_places": int(missing_places[index])}
        | _where_to_label(samples, trials, index, grid)
        for index in np.argsort(-shares, kind="stable")
        if missing_places[index]
    ]
    found: dict[str, Any] = {
        "classes": [dict(zip(_CLASS_KEYS, row, strict=True)) for row in zip(*columns, strict=True)],
        "groups": len(np.unique(samples.places[trials.held_out])),
        "unit": "polygons" if samples.by_polygon else "blocks",
        "confusion": confusion if is_tested.any() else None,
        "needs_labels": needs_labels,
    }
    untested_share = shares @ np.where(is_tested, missing_places / 2, 1)
    if untested_share <= _MAX_UNTESTED_SHARE:
        accuracy, interval = claim_accuracy(samples, trials, int(np.prod(grid.shape)))
        by_chance = float(shares @ trials.survey_probabilities.mean(axis=0))
        kappa = (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else None
        return Validation(**found, overall_accuracy=accuracy, interval=interval, kappa=kappa)
    is_short = (missing_places > 0) | ~is_tested
    reason = (
        f"{shares @ is_short:.0%} of the map is in classes with too few labels to test: "
        f"{listing(np.array(names)[is_short])}. Label each in {ENOUGH_PLACES} places that lie well apart."
    )
    return Validation(**found, reason=reason)


def _figures(values: np.ndarray, known: np.ndarray) -> list[float | None]:
    usable = known & np.isfinite(values)
    return [value if use else None for value, use in zip(values.tolist(), usable, strict=True)]


def _where_to_label(samples: Samples, trials: Trials, index: int, grid: Grid) -> dict[str, float]:
    """Find the surveyed pixel likeliest to be of a class, among those away from its labels."""
    from scipy.spatial import KDTree

    own = samples.class_indices == index
    pixels = trials.survey_pixels[::-1].T
    distances, _ = KDTree(np.column_stack([samples.columns[own], samples.rows[own]])).query(pixels)
    promise = trials.survey_probabilities[:, index] * np.minimum(distances, np.median(distances) / 2)
    ((x, y),) = grid.to_world(pixels[[promise.argmax()]] + 0.5).round(6).tolist()
    return {"x": x, "y": y}
