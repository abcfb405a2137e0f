"""From pixels' probabilities to objects' classes, and which way of voting the labels speak for."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from layermill.landuse.zonal import sum_rows

_BALANCED = (0.25, 0.2, 0, 0.3, 0.25)
_SPECTRAL = (0.2, 0.6, 0, 0.1, 0.1)
_DENOISED = (0.25, 0.05, 0.6, 0.1, 0)
# Narrow bands are noisy, and only with many of them can the noise be told from the ground.
_HYPERSPECTRAL_BANDS = 50


@dataclass(frozen=True)
class Vote:
    """Objects of the first of `levels` are mapped, by the mean probability over those that hold them.

    `says` weighs the members of the panel. Training evens out the classes half way, since
    drawn polygons say little of how common a class is; `as_labelled` undoes that. `sharpness` is the
    power that makes probabilities match how often they are right.
    """

    levels: tuple[int, ...]
    says: tuple[float, ...]
    as_labelled: bool = True
    sharpness: float = 1.0

    def blend(self, opinions: np.ndarray) -> np.ndarray:
        return np.tensordot(np.array(self.says, np.float32), opinions, 1)

    def conclude(self, means: Sequence[np.ndarray], priors: np.ndarray) -> np.ndarray:
        """Probabilities, from each level's mean of `blend`."""
        odds = np.mean(means, axis=0) * (priors.astype(np.float32) if self.as_labelled else 1)
        return _sharpened(odds, self.sharpness)


def _sharpened(odds: np.ndarray, power: float) -> np.ndarray:
    odds = (odds + 1e-6) ** power
    return odds / odds.sum(axis=1, keepdims=True)


def holder_means(sums: np.ndarray, counts: np.ndarray, holders: np.ndarray) -> np.ndarray:
    """For each row, the mean over all rows that have its holder."""
    size = int(holders.max()) + 1
    return (sum_rows(sums, holders, size) / np.bincount(holders, counts, size).clip(1e-9)[:, None]).astype(
        np.float32
    )[holders]


def votes_to_try(
    usual_levels: tuple[int, ...], level_count: int, level_is_fixed: bool, bands: int
) -> list[Vote]:
    """The usual vote first."""
    runs = [
        (0,),
        *(tuple(range(first, min(first + 3, level_count))) for first in range(max(level_count - 2, 1))),
    ]
    choices = dict.fromkeys([usual_levels, *(run for run in runs if run[0] == 0 or not level_is_fixed)])
    says = (_DENOISED, _BALANCED, _SPECTRAL) if bands >= _HYPERSPECTRAL_BANDS else (_BALANCED, _SPECTRAL)
    return [Vote(*choice) for choice in itertools.product(choices, says, (True, False))]


def best_vote(right: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> int:
    """Which row of (votes, samples) to trust: the first, unless another beats it beyond reasonable chance."""
    from scipy.special import stdtrit

    group = np.unique(groups, return_inverse=True)[1]
    count = group.max(initial=0) + 1
    if count < 3:
        return 0
    gains = np.array([np.bincount(group, weights * (row.astype(float) - right[0])) for row in right])
    return int(
        np.argmax(gains.mean(axis=1) - stdtrit(count - 1, 0.9) * gains.std(axis=1, ddof=1) / np.sqrt(count))
    )


def calibrated(vote: Vote, held_out: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Vote:
    """The vote with the sharpness at which its held-out probabilities have the least Brier score."""
    powers, wanted = np.geomspace(0.5, 2.5, 15), np.eye(held_out.shape[1])[truth]
    misses = [weights @ np.sum((_sharpened(held_out, power) - wanted) ** 2, axis=1) for power in powers]
    return replace(vote, sharpness=float(powers[np.argmin(misses)]))
