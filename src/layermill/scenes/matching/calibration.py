"""From a matcher's class scores to a confidence, and from a photo's novelty to `known`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from layermill.learn.scores import auroc
from layermill.scenes.descriptors.neighbours import log_softmax

#: With fewer held-out photos than this, their spread says too little about what is unusual.
_MIN_PHOTOS_FOR_KNOWN = 10
#: The AUROC against a class left out of training, from which a photo may be called known.
_MIN_AUROC_FOR_KNOWN = 0.85
#: Keeps the limit above zero where the references are copies of each other.
_MIN_NOVELTY_LIMIT = 1e-3
#: Confidence falls as exp(−rate × excess novelty / limit), so to under 1% at twice the limit.
_FADE_RATE = 5
#: A photo that is refused has at most this confidence.
_REFUSED_CONFIDENCE = 0.25
#: Without validation, the limit is this times the novelty of the reference that is least like the others.
_UNVALIDATED_SLACK = 1.2
_NOVELTY_NEIGHBOURS = 3


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling for the confidence, and a limit on novelty for `known`.

    Attributes
    ----------
    inverse_temperature : float
        Confidence is the softmax of this times the class scores.
    novelty_limit : float or None
        A photo past this limit is of none of the classes, and its confidence fades.
    can_tell : bool
        Whether validation told unknown classes from known ones. If not, no photo is called known.
    """

    inverse_temperature: float
    novelty_limit: float | None = None
    can_tell: bool = False

    @classmethod
    def fit(
        cls,
        class_scores: np.ndarray,
        truth: np.ndarray,
        novelty: np.ndarray,
        novelty_if_unknown: np.ndarray,
        prior: float,
        loneliest: float | None = None,
    ) -> Self:
        """Calibrate on held-out photos.

        Parameters
        ----------
        class_scores : ndarray of shape (photos, classes)
            What the matcher gave them.
        truth : ndarray
            Their true classes.
        novelty, novelty_if_unknown : ndarray
            Their novelty with and without the references of their own class.
        prior : float
            The matcher's usual inverse temperature.
        loneliest : float, optional
            The highest novelty of a reference among the others, for when few photos were held out.
        """
        inverse_temperature = _fit_inverse_temperature(class_scores, truth, prior)
        if len(novelty) < _MIN_PHOTOS_FOR_KNOWN:
            return cls(inverse_temperature, loneliest and _UNVALIDATED_SLACK * loneliest)
        p25, p75, p95, p99 = np.quantile(novelty, [0.25, 0.75, 0.95, 0.99], method="higher")
        interquartile_range = p75 - p25
        if auroc(novelty, novelty_if_unknown) < _MIN_AUROC_FOR_KNOWN:
            # New classes look like known ones, so only a far outlier is called unknown.
            limit = max(p99, p75 + 2 * interquartile_range, _MIN_NOVELTY_LIMIT)
            return cls(inverse_temperature, float(limit))
        # Where a gap lies between known and unknown photos, half of it is left for new seasons and views.
        midway = (p95 + np.quantile(novelty_if_unknown, 0.05)) / 2
        limit = max(p95, p75 + interquartile_range, midway, _MIN_NOVELTY_LIMIT)
        return cls(inverse_temperature, float(limit), can_tell=True)

    def confidence(self, class_scores: np.ndarray, predicted: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Return the probability that each photo's `predicted` class is right."""
        probability = np.exp(_log_probability(self.inverse_temperature * class_scores, predicted))
        if self.novelty_limit is None:
            return probability
        return probability * fading(novelty / self.novelty_limit)

    def known(self, novelty: np.ndarray) -> pd.arrays.BooleanArray:
        """Return whether each photo is of one of the classes, or NA where that cannot be told."""
        within = novelty <= (np.inf if self.novelty_limit is None else self.novelty_limit)
        return pd.arrays.BooleanArray(within, mask=within & (not self.can_tell))

    def settings(self) -> dict[str, Any]:
        """Return the values under the keys that the model file gives them."""
        return {
            "sharpness": self.inverse_temperature,
            "novelty_limit": self.novelty_limit,
            "can_tell": self.can_tell,
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """Rebuild a calibration from what `settings` returned."""
        return cls(settings["sharpness"], settings["novelty_limit"], settings["can_tell"])


def fading(share_of_limit: np.ndarray) -> np.ndarray:
    """Return the factor on confidence for photos that have reached this share of the limit for `known`."""
    return np.where(share_of_limit > 1, _REFUSED_CONFIDENCE * np.exp(-_FADE_RATE * (share_of_limit - 1)), 1.0)


def _log_probability(logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the log softmax of each row at that row's class."""
    return log_softmax(logits)[np.arange(len(classes)), classes]


def _fit_inverse_temperature(class_scores: np.ndarray, truth: np.ndarray, prior: float) -> float:
    """Maximise the likelihood, with a log-normal prior that keeps it finite when every photo is right."""
    from scipy.optimize import minimize_scalar

    def negative_log_posterior(log_factor: float) -> float:
        logits = prior * np.exp(log_factor) * class_scores
        return log_factor**2 - _log_probability(logits, truth).sum()

    best = minimize_scalar(negative_log_posterior, bounds=(-6, 3), method="bounded")
    return float(prior * np.exp(best.x))


def novelty_neighbours(classes: np.ndarray) -> int:
    """Return how many references a photo is measured against: no more than the smallest class has."""
    return int(min(_NOVELTY_NEIGHBOURS, np.bincount(classes).min()))


def novelty_of(similarities: np.ndarray, neighbours: int) -> np.ndarray:
    """Return the geometric mean of the cosine distances to the nearest references. A copy of one has 0."""
    count = min(neighbours, similarities.shape[1])
    distances = np.partition(1 - similarities, count - 1, axis=1)[:, :count]
    return distances.clip(0).prod(axis=1) ** (1 / count)
