"""Accuracy and error-adjusted areas from a stratified random sample.

The estimators are those of Stehman (2014), which hold for any strata. Where the strata are the map's classes
they equal those of Olofsson and others (2014), equations 1 to 11.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from layermill.learn.scores import Confusion, ratio, wilson_interval

_Z_95 = 1.96
#: A chance over this many in n would have shown at least once among n points, 95 times in 100.
_RULE_OF_THREE = 3


@dataclass(frozen=True)
class Estimates:
    """A judged sample, and what it says of the whole map.

    Attributes
    ----------
    strata : ndarray
        Each point's stratum, from 0.
    weights_m2 : ndarray
        The ground that each point stands for.
    mapped, truth : ndarray
        Each point's class on the map and on the ground, as positions in `classes`.
    classes : tuple of str
        The classes' names.
    mapped_m2 : ndarray
        Each class's area on the map.
    units : str
        What lengths are measured in.
    """

    strata: np.ndarray
    weights_m2: np.ndarray
    mapped: np.ndarray
    truth: np.ndarray
    classes: tuple[str, ...]
    mapped_m2: np.ndarray
    units: str

    @cached_property
    def confusion(self) -> Confusion:
        """The estimated area of each pair of a true and a mapped class."""
        return Confusion.of(self.truth, self.mapped, self.classes, self.weights_m2)

    @cached_property
    def points(self) -> Confusion:
        """The number of points of each pair of a true and a mapped class."""
        return Confusion.of(self.truth, self.mapped, self.classes)

    @property
    def interval(self) -> list[float] | None:
        """The 95% interval of the overall accuracy."""
        return self._share_interval(self.truth == self.mapped, np.ones(len(self.truth), bool))

    @property
    def areas(self) -> list[dict[str, Any]]:
        """One row for each class: `area_m2` as mapped, `adjusted_m2` and the `interval_95` of that."""
        adjusted = self.confusion.counts.sum(axis=1)
        return [
            {
                "class": name,
                "area_m2": float(self.mapped_m2[index]),
                "adjusted_m2": float(adjusted[index]),
                "interval_95": self._area_interval(self.truth == index),
            }
            for index, name in enumerate(self.classes)
        ]

    def summary(self) -> dict[str, Any]:
        """Return the accuracies and the areas with their intervals, and the confusion matrix in points."""
        return {
            "overall_accuracy": self.confusion.accuracy,
            "interval_95": self.interval,
            "kappa": self.confusion.kappa,
            "points": len(self.truth),
            "units": self.units,
            "classes": [self._class_row(index) for index in range(len(self.classes))],
            "confusion": self.points.counts.tolist(),
            "areas": self.areas,
        }

    def _class_row(self, index: int) -> dict[str, Any]:
        is_true = self.truth == index
        is_mapped = self.mapped == index
        return {
            "class": self.classes[index],
            "points": int(is_true.sum()),
            "producers_accuracy": self.confusion.recall[index],
            "producers_interval_95": self._share_interval(is_mapped, is_true),
            "users_accuracy": self.confusion.precision[index],
            "users_interval_95": self._share_interval(is_true, is_mapped),
        }

    def _standard_error(self, values: np.ndarray) -> float:
        """Return the standard error of the weighted sum of a value that each point has."""
        counts = np.bincount(self.strata)[self.strata]
        sums = np.bincount(self.strata, self.weights_m2 * values)
        means = ratio(sums, np.bincount(self.strata, self.weights_m2))
        deviations = self.weights_m2 * (values - means[self.strata])
        return float(np.sqrt(np.sum(counts / np.maximum(counts - 1, 1) * deviations**2)))

    def _share_interval(self, counted: np.ndarray, among: np.ndarray) -> list[float] | None:
        """Return the interval of the share of the ground `among` that is `counted`, if it has any point."""
        if not among.any():
            return None
        whole = self.weights_m2 @ among
        share = self.weights_m2 @ (counted & among) / whole
        margin = _Z_95 * self._standard_error(among * (counted - share)) / whole
        if margin < 1e-9:  # points that all agree do not prove that all ground does
            return list(wilson_interval(share, among.sum(), _Z_95))
        return [max(share - margin, 0.0), min(share + margin, 1.0)]

    def _area_interval(self, is_class: np.ndarray) -> list[float]:
        total = self.weights_m2.sum()
        area = self.weights_m2 @ is_class
        below = above = _Z_95 * self._standard_error(is_class)
        if below < 1e-9 * total:
            below = _RULE_OF_THREE * area / max(is_class.sum(), 1)
            above = _RULE_OF_THREE * (total - area) / max(np.sum(~is_class), 1)
        return [float(max(area - below, 0)), float(min(area + above, total))]
