"""How well a map agrees with labels that it did not learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from layermill.landuse.classify.samples import Samples
from layermill.learn.scores import Confusion, accuracy_interval


@dataclass(frozen=True)
class Assessment:
    """A confusion matrix in labelled pixels, and a 95% interval from the spread between `groups`."""

    confusion: Confusion
    interval: tuple[float, float]
    groups: int
    unit: str  # what a group is

    @classmethod
    def of_samples(cls, samples: Samples, held_out: np.ndarray, predicted: np.ndarray) -> "Assessment":
        """Compare the classes predicted for the samples whose indices are `held_out` with their labels."""
        truth = samples.class_indices[held_out]
        weights = samples.weights[held_out]
        groups = samples.groups[held_out]
        confusion = Confusion.of(truth, predicted, [each.name for each in samples.classes], weights)
        interval = accuracy_interval(truth == predicted, groups, weights)
        return cls(
            confusion, interval, len(np.unique(groups)), "polygons" if samples.by_polygon else "blocks"
        )

    @classmethod
    def from_summary(cls, summary: dict[str, Any]) -> "Assessment":
        """Rebuild an assessment from its `summary`."""
        confusion = Confusion(
            np.array(summary["confusion"]), tuple(row["class"] for row in summary["classes"])
        )
        low, high = summary["interval_95"]
        return cls(confusion, (low, high), summary["groups"], summary["group_unit"])

    @property
    def untested(self) -> list[str]:
        """The classes that no held-out label has."""
        rows = zip(self.confusion.classes, self.confusion.counts, strict=True)
        return [str(name) for name, row in rows if not row.any()]

    def summary(self) -> dict[str, Any]:
        """Return the accuracy overall and by class, and the confusion matrix."""
        confusion = self.confusion
        rows = zip(
            confusion.classes,
            confusion.counts.sum(axis=1),
            confusion.recall,
            confusion.precision,
            strict=True,
        )
        return {
            "overall_accuracy": confusion.accuracy,
            "interval_95": list(self.interval),
            "kappa": confusion.kappa,
            "groups": self.groups,
            "group_unit": self.unit,
            "classes": [
                {
                    "class": name,
                    "pixels": round(pixels),
                    "producers_accuracy": recall,
                    "users_accuracy": precision,
                }
                for name, pixels, recall, precision in rows
            ],
            "confusion": confusion.counts.round().astype(int).tolist(),
        }
