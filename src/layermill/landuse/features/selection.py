"""Feature-space optimisation: which features keep the two closest classes furthest apart?

With features standardised, two classes are as far apart as the mean distance from their samples to the
nearest sample of the other. The separation of a feature set is that distance for the closest pair, over
√size: without the root it could only rise. Features join one at a time, the best first.
"""

from dataclasses import dataclass

import numpy as np

from layermill.gis.kernels import kernel, vectorised

_MOST_SAMPLES = 240
_MOST_FEATURES = 100


@dataclass(frozen=True)
class Selection:
    """The features in the order in which they joined; after each, the separation and held-out accuracy."""

    order: np.ndarray
    separation: np.ndarray
    accuracy: np.ndarray

    @property
    def size(self) -> int:
        """Where the accuracy, smoothed over five sizes, is highest; of equals, the best separated."""
        smooth = np.convolve(np.pad(self.accuracy, 2, "edge"), np.ones(5) / 5, "valid")
        return int(np.lexsort((self.separation, smooth.round(9)))[-1]) + 1

    @property
    def chosen(self) -> np.ndarray:
        """In their first order, which keeps neighbouring bands together for a convolution."""
        return np.sort(self.order[: self.size])


@vectorised
def _lower(nearest: np.ndarray, squared: np.ndarray, values: np.ndarray, value: float) -> None:
    for at in range(len(nearest)):
        nearest[at] = min(nearest[at], squared[at] + (values[at] - value) ** 2)


@kernel
def _separations(
    squared: np.ndarray, candidates: np.ndarray, kinds: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The distance of the closest pair of classes, if each candidate were added to `squared` distances."""
    found, count = np.full(len(candidates), np.inf), len(sizes)
    for candidate in range(len(candidates)):
        values, sums = candidates[candidate], np.zeros((count, count))
        nearest = np.full((count, len(kinds)), np.inf, np.float32)
        for sample in range(len(kinds)):
            _lower(nearest[kinds[sample]], squared[sample], values, values[sample])
        for kind in range(count):
            for sample in range(len(kinds)):
                sums[kind, kinds[sample]] += np.sqrt(nearest[kind, sample])
        for kind in range(count):
            for other in range(kind):
                distance = (sums[kind, other] + sums[other, kind]) / (sizes[kind] + sizes[other])
                found[candidate] = min(found[candidate], distance)
    return found


def select_features(
    standardised: np.ndarray, classes: np.ndarray, groups: np.ndarray, seed: int = 0
) -> Selection:
    """Search (samples, features). Accuracy is that of the nearest sample from another group."""
    kinds = np.unique(classes, return_inverse=True)[1]
    shuffled, share = np.random.default_rng(seed).permutation(len(kinds)), _MOST_SAMPLES // (kinds.max() + 1)
    taken = np.concatenate(
        [shuffled[kinds[shuffled] == kind][: max(share, 3)] for kind in range(kinds.max() + 1)]
    )
    values, kinds, groups = standardised[taken].T.astype(np.float32), kinds[taken], groups[taken]
    squared, barred = np.zeros((len(kinds),) * 2, np.float32), np.where(groups[:, None] == groups, np.inf, 0)
    left, steps = list(range(len(values))), []
    for size in range(1, min(len(values), _MOST_FEATURES) + 1):
        distances = _separations(squared, np.ascontiguousarray(values[left]), kinds, np.bincount(kinds))
        best = left.pop(int(distances.argmax()))
        squared += (values[best][:, None] - values[best]) ** 2
        steps.append(
            (
                best,
                distances.max() / np.sqrt(size),
                np.mean(kinds[(squared + barred).argmin(axis=1)] == kinds),
            )
        )
    return Selection(*map(np.array, zip(*steps, strict=True)))
