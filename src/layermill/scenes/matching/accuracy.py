"""How often labels are right and how well confidence says so, for validation and for `score`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from layermill.learn.scores import Confusion, accuracy_interval
from layermill.scenes.matching.confidence import auroc, calibration_error


@dataclass(frozen=True)
class Accuracy:
    """One value a photo. `truth` and `predicted` are positions in `labels`. A group errs together."""

    labels: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    groups: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return self.truth == self.predicted

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion.of(self.truth, self.predicted, self.labels)

    def overall(self) -> dict[str, Any]:
        if not len(self.truth):
            return {"scored": 0, "accuracy": None}
        return {
            "scored": len(self.truth),
            "accuracy": self.confusion.accuracy,
            "accuracy_interval": accuracy_interval(self.right, self.groups),
            "calibration_error": calibration_error(self.confidence, self.right),
            "confidence_auroc": auroc(self.confidence[~self.right], self.confidence[self.right]),
        }

    def per_class(self) -> list[dict[str, Any]]:
        columns = (
            self.labels,
            self.confusion.counts.sum(axis=1),
            self.confusion.recall,
            self.confusion.precision,
        )
        return [
            dict(zip(("class", "scored", "accuracy", "precision"), row, strict=True))
            for row in zip(*columns, strict=True)
        ]
