"""From a matcher's evidence to a confidence, and from a photo's novelty to `known`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

#: With fewer held-out photos than this, their spread says too little about what is unusual.
_FEWEST_FOR_KNOWN = 10
#: The AUROC against a class left out of training, from which a photo may be called known.
_TELLING_AUROC = 0.85
_NOVELTY_NEIGHBOURS = 3


@dataclass(frozen=True)
class Calibration:
    """Confidence is the softmax of `sharpness` times the evidence, and fades past `novelty_limit`.

    A photo past the limit is of none of the classes. One within it is known only if `can_tell`.
    """

    sharpness: float
    novelty_limit: float | None = None
    can_tell: bool = False

    @classmethod
    def fit(
        cls,
        evidence: np.ndarray,
        truth: np.ndarray,
        novelty: np.ndarray,
        as_stranger: np.ndarray,
        usual: float,
    ) -> Self:
        """Fit to held-out photos. `as_stranger` is their novelty without their own class's references."""
        sharpness = _likeliest_sharpness(evidence, truth, usual)
        if len(novelty) < _FEWEST_FOR_KNOWN:
            return cls(sharpness)
        low, high, rare, very_rare = np.quantile(novelty, [0.25, 0.75, 0.95, 0.99], method="higher")
        if auroc(novelty, as_stranger) < _TELLING_AUROC:
            # New classes look like known ones, so only a far outlier is called unknown.
            return cls(sharpness, float(max(very_rare, high + 2 * (high - low), 1e-3)))
        # Where a gap lies between known photos and strangers, half of it is left for new seasons and views.
        midway = (rare + np.quantile(as_stranger, 0.05)) / 2
        return cls(sharpness, float(max(rare, high + (high - low), midway, 1e-3)), can_tell=True)

    def confidence(self, evidence: np.ndarray, chosen: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        chance = np.exp(_log_softmax(self.sharpness * evidence)[np.arange(len(chosen)), chosen])
        if self.novelty_limit is None:
            return chance
        return chance * np.exp(-5 * np.maximum(novelty / self.novelty_limit - 1, 0))

    def known(self, novelty: np.ndarray) -> pd.arrays.BooleanArray:
        within = novelty <= (np.inf if self.novelty_limit is None else self.novelty_limit)
        return pd.arrays.BooleanArray(within, mask=within & (not self.can_tell))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _likeliest_sharpness(evidence: np.ndarray, truth: np.ndarray, usual: float) -> float:
    """Temperature scaling, with a prior that keeps it finite when every held-out photo is right."""
    from scipy.optimize import minimize_scalar

    def surprise(log_factor: float) -> float:
        chances = _log_softmax(usual * np.exp(log_factor) * evidence)
        return log_factor**2 - chances[np.arange(len(truth)), truth].sum()

    return float(usual * np.exp(minimize_scalar(surprise, bounds=(-6, 3), method="bounded").x))


def novelty_neighbours(classes: np.ndarray) -> int:
    """How many references a photo is measured against: no more than the smallest class has."""
    return int(min(_NOVELTY_NEIGHBOURS, np.bincount(classes).min()))


def novelty_of(similarities: np.ndarray, neighbours: int) -> np.ndarray:
    """The geometric mean of the cosine distances to the nearest references. A copy of one has 0."""
    count = min(neighbours, similarities.shape[1])
    distances = np.partition(1 - similarities, count - 1, axis=1)[:, :count]
    return distances.clip(0).prod(axis=1) ** (1 / count)


def auroc(lower: np.ndarray, higher: np.ndarray) -> float:
    """The chance that a value of `higher` exceeds one of `lower`, with ties counting half."""
    if not (len(lower) and len(higher)):
        return np.nan
    ordered = np.sort(lower)
    beaten = [ordered.searchsorted(higher, "left"), ordered.searchsorted(higher, "right")]
    return float(np.mean(beaten) / len(lower))


def reliability(confidence: np.ndarray, right: np.ndarray, bins: int = 5) -> np.ndarray:
    """(mean confidence, share right, photos) of bins that hold equally many photos."""
    parts = np.array_split(np.argsort(confidence, kind="stable"), bins)
    return np.array([(confidence[p].mean(), right[p].mean(), len(p)) for p in parts if len(p)]).reshape(-1, 3)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """How far, on average, a bin's confidence is from its share of right answers."""
    stated, observed, sizes = reliability(confidence, right).T
    return float(np.average(np.abs(stated - observed), weights=sizes)) if len(sizes) else np.nan
