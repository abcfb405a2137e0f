"""How often labels are right and how well confidence says so, for validation and for `score`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from layermill.learn.scores import Confusion, accuracy_interval, auroc


@dataclass(frozen=True)
class Accuracy:
    """Predicted and true classes of some photos, and the scores that follow.

    Attributes
    ----------
    labels : list of str
        The names of the classes.
    truth, predicted : ndarray
        Each photo's class, as a position in `labels`.
    confidence : ndarray
        The confidence that was stated for each prediction.
    groups : ndarray
        Each photo's site or visit. Photos of one group tend to be wrong together.
    """

    labels: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    groups: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        """Whether each prediction is right."""
        return self.truth == self.predicted

    @cached_property
    def confusion(self) -> Confusion:
        """The confusion matrix, in photos."""
        return Confusion.of(self.truth, self.predicted, self.labels)

    def overall(self) -> dict[str, Any]:
        """Return the accuracy with its 95% interval, and two scores of the confidence."""
        if not len(self.truth):
            return {"scored": 0, "accuracy": None}
        return {
            "scored": len(self.truth),
            "accuracy": self.confusion.accuracy,
            "accuracy_interval": accuracy_interval(self.correct, self.groups),
            "calibration_error": calibration_error(self.confidence, self.correct),
            "confidence_auroc": auroc(self.confidence[~self.correct], self.confidence[self.correct]),
        }

    def per_class(self) -> list[dict[str, Any]]:
        """Return each class's number of photos, recall (as ``accuracy``) and precision."""
        confusion = self.confusion
        rows = zip(
            self.labels, confusion.counts.sum(axis=1), confusion.recall, confusion.precision, strict=True
        )
        return [
            {"class": label, "scored": scored, "accuracy": recall, "precision": precision}
            for label, scored, recall, precision in rows
        ]


def reliability_bins(confidence: np.ndarray, correct: np.ndarray, count: int = 5) -> np.ndarray:
    """Return a row of mean confidence, accuracy and size for each of `count` equally full bins."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), count)
    rows = [
        (confidence[photos].mean(), correct[photos].mean(), len(photos)) for photos in bins if len(photos)
    ]
    return np.array(rows).reshape(-1, 3)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Return the expected calibration error: the mean gap between a bin's confidence and its accuracy."""
    stated, observed, sizes = reliability_bins(confidence, correct).T
    return float(np.average(np.abs(stated - observed), weights=sizes)) if len(sizes) else np.nan
