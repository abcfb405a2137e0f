"""The one confusion matrix, and every score that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


def ratio(part: Any, whole: Any) -> Any:
    """Return `part / whole`, and NaN where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(whole) != 0, np.divide(part, whole), np.nan)[()]


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix. Matrices add, so tiles and sheets pool. Per-class scores are arrays.

    Attributes
    ----------
    counts : ndarray of shape (classes, classes)
        Samples or their weights, with true classes in rows and predicted ones in columns.
    classes : tuple
        The classes' names.
    """

    counts: np.ndarray
    classes: tuple[Any, ...]

    @classmethod
    def of(
        cls,
        truth: np.ndarray,
        predicted: np.ndarray,
        classes: Sequence[Any],
        weights: np.ndarray | None = None,
    ) -> "Confusion":
        """Count pairs of positions in `classes`."""
        size = len(classes)
        pairs = np.ravel(truth).astype(np.intp) * size + np.ravel(predicted)
        return cls(np.bincount(pairs, weights, size * size).reshape(size, size), tuple(classes))

    @classmethod
    def of_masks(cls, truth: np.ndarray, predicted: np.ndarray, name: str = "found") -> "Confusion":
        """Count two boolean arrays. Class 1 is the thing looked for."""
        return cls.of(truth, predicted, ("other", name))

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(self.counts + other.counts, self.classes)

    @property
    def accuracy(self) -> float:
        """Overall accuracy: the share of all samples that is right."""
        return float(ratio(self.counts.trace(), self.counts.sum()))

    @property
    def kappa(self) -> float:
        """Cohen's kappa: (accuracy − chance) / (1 − chance)."""
        shares = ratio(self.counts, self.counts.sum())
        chance = shares.sum(axis=0) @ shares.sum(axis=1)
        return float(ratio(self.accuracy - chance, 1 - chance))

    @property
    def recall(self) -> np.ndarray:
        """Producer's accuracy: the share of each true class that was found."""
        return ratio(self.counts.diagonal(), self.counts.sum(axis=1))

    @property
    def precision(self) -> np.ndarray:
        """User's accuracy: the share of each mapped class that is right."""
        return ratio(self.counts.diagonal(), self.counts.sum(axis=0))

    @property
    def f1(self) -> np.ndarray:
        """The harmonic mean of each class's precision and recall."""
        return ratio(2 * self.counts.diagonal(), self.counts.sum(axis=0) + self.counts.sum(axis=1))

    @property
    def iou(self) -> np.ndarray:
        """Each class's intersection over union."""
        return self.f1 / (2 - self.f1)


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """Compute the area under the ROC curve.

    It spares ``scenes score`` the import of scikit-learn. benchmarks/scenes/libraries.py measures the gain.

    Parameters
    ----------
    negatives, positives : ndarray
        The scores of the samples that should score low, and of those that should score high.

    Returns
    -------
    float
        The chance that a positive outscores a negative, with ties counting half. It is NaN without both.
    """
    if not (len(negatives) and len(positives)):
        return np.nan
    ordered = np.sort(negatives)
    below = ordered.searchsorted(positives, "left")
    below_or_tied = ordered.searchsorted(positives, "right")
    return float(np.mean([below, below_or_tied]) / len(negatives))


def accuracy_interval(
    right: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None, samples: int | None = None
) -> tuple[float, float]:
    """Compute a 95% interval for an accuracy, given that samples of one group err together.

    It is Wilson's interval at the effective sample size that the spread between groups implies
    (Korn and Graubard). With nothing wrong, each group counts as one sample.

    Parameters
    ----------
    right : ndarray
        Whether each sample is right, or the share of it that is.
    groups : ndarray
        Each sample's group.
    weights : ndarray, optional
        Each sample's weight.
    samples : int, optional
        If `right` holds shares, how many samples they sum up.

    Returns
    -------
    tuple of float
        The lower and the upper bound, from 0 to 1.
    """
    _, group = np.unique(groups, return_inverse=True)
    weights = np.ones(len(right)) if weights is None else weights
    sizes = np.bincount(group, weights)
    hits = np.bincount(group, weights * right)
    count = len(sizes)
    if count < 2:
        return 0.0, 1.0
    accuracy = hits.sum() / sizes.sum()
    variance = count / (count - 1) * np.sum((hits - accuracy * sizes) ** 2) / sizes.sum() ** 2
    effective_size = count
    if variance > 1e-15:
        effective_size = min(accuracy * (1 - accuracy) / variance, samples or len(right))
    return wilson_interval(accuracy, effective_size, t_quantile_95(count - 1))


def t_quantile_95(freedom: int) -> float:
    """Find the bound within which 95% of Student's t lies, for 1 or more degrees of freedom.

    With t = √ν·tan θ, the density of θ is cos θ to the power ν − 1. Summing it spares importing SciPy.
    """
    widest = min(np.pi / 2, 10 / np.sqrt(freedom))
    angles = np.linspace(0, widest, 4001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)
    shares = np.append(0, np.cumsum(density) / density.sum())
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95, shares, angles)))


def wilson_interval(share: float, size: float, quantile: float) -> tuple[float, float]:
    """Compute Wilson's interval for a share of `size` independent samples, at a normal or t quantile."""
    centre = share + quantile**2 / (2 * size)
    half_width = quantile * np.sqrt(share * (1 - share) / size + (quantile / (2 * size)) ** 2)
    bounds = np.array([centre - half_width, centre + half_width]) / (1 + quantile**2 / size)
    low, high = np.clip(bounds, 0, 1)
    return float(low), float(high)
