"""How well a map agrees with labels that it did not learn from."""

from dataclasses import dataclass
from typing import Any

from layermill.learn.scores import Confusion


@dataclass(frozen=True)
class Assessment:
    """A confusion matrix in labelled pixels, and a 95% interval from the spread between `groups`."""

    confusion: Confusion
    interval: tuple[float, float]
    groups: int
    unit: str  # what a group is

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
