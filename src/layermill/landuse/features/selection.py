"""Feature-space optimisation: which features keep the two closest classes furthest apart?

With features standardised, two classes are as far apart as the mean distance from their samples to the
nearest sample of the other. The separation of a feature set is that distance for the closest pair, over
√size: without the root it could only rise. Features join one at a time, the best first.
"""

from dataclasses import dataclass

import numpy as np

from layermill.gis.kernels import kernel, vectorised

# The search takes a time of features² x samples², so both are limited.
_MAX_SAMPLES = 240
_MAX_FEATURES = 100
_MIN_SAMPLES_PER_CLASS = 3
_SMOOTHING_STEPS = 5


@dataclass(frozen=True)
class Selection:
    """The course of a forward search.

    Attributes
    ----------
    order : ndarray
        The features' columns, in the order in which they joined.
    separation : ndarray
        The separation after each had joined.
    accuracy : ndarray
        The accuracy after each had joined, of taking the class of the nearest sample from another group.
    """

    order: np.ndarray
    separation: np.ndarray
    accuracy: np.ndarray

    @property
    def size(self) -> int:
        """The number to keep: where the smoothed accuracy is highest; of equals, the best separated."""
        padded = np.pad(self.accuracy, _SMOOTHING_STEPS // 2, "edge")
        smoothed = np.convolve(padded, np.ones(_SMOOTHING_STEPS) / _SMOOTHING_STEPS, "valid")
        worst_to_best = np.lexsort((self.separation, smoothed.round(9)))
        return int(worst_to_best[-1]) + 1

    @property
    def chosen(self) -> np.ndarray:
        """The columns that are kept, in rising order, so that a convolution sees neighbouring bands."""
        return np.sort(self.order[: self.size])


def select_features(table: np.ndarray, classes: np.ndarray, groups: np.ndarray, seed: int = 0) -> Selection:
    """Rank features by forward selection.

    Parameters
    ----------
    table : ndarray of shape (samples, features)
        Standardised features.
    classes : ndarray
        Each sample's class.
    groups : ndarray
        Each sample's polygon or block. Accuracy never counts on a neighbour from the same one.
    seed : int
        It picks the samples, if there are too many.

    Returns
    -------
    Selection
    """
    _, classes = np.unique(classes, return_inverse=True)
    taken = _balanced_sample(classes, seed)
    columns = table[taken].T.astype(np.float32)
    classes = classes[taken]
    groups = groups[taken]
    same_group_penalty = np.where(groups[:, None] == groups, np.inf, 0)
    squared_distances = np.zeros((len(taken), len(taken)), np.float32)
    remaining = list(range(len(columns)))
    order: list[int] = []
    separation = []
    accuracy = []
    while remaining and len(order) < _MAX_FEATURES:
        candidates = np.ascontiguousarray(columns[remaining])
        distances = _closest_pair_distances(squared_distances, candidates, classes, np.bincount(classes))
        best = remaining.pop(int(distances.argmax()))
        squared_distances += (columns[best][:, None] - columns[best]) ** 2
        nearest = (squared_distances + same_group_penalty).argmin(axis=1)
        order.append(best)
        separation.append(distances.max() / np.sqrt(len(order)))
        accuracy.append(np.mean(classes[nearest] == classes))
    return Selection(np.array(order), np.array(separation), np.array(accuracy))


def _balanced_sample(classes: np.ndarray, seed: int) -> np.ndarray:
    """Return the indices of random samples, as many of each class as far as they go."""
    class_count = classes.max() + 1
    quota = max(_MAX_SAMPLES // class_count, _MIN_SAMPLES_PER_CLASS)
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    return np.concatenate([shuffled[classes[shuffled] == index][:quota] for index in range(class_count)])


@kernel
def _closest_pair_distances(
    squared_distances: np.ndarray, candidates: np.ndarray, classes: np.ndarray, class_sizes: np.ndarray
) -> np.ndarray:
    """For each candidate feature, find how far apart the closest two classes would be if it joined."""
    closest = np.full(len(candidates), np.inf)
    for candidate in range(len(candidates)):
        sums = _distance_sums(squared_distances, candidates[candidate], classes, len(class_sizes))
        for one in range(len(class_sizes)):
            for other in range(one):
                distance = (sums[one, other] + sums[other, one]) / (class_sizes[one] + class_sizes[other])
                closest[candidate] = min(closest[candidate], distance)
    return closest


@kernel
def _distance_sums(
    squared_distances: np.ndarray, feature: np.ndarray, classes: np.ndarray, class_count: int
) -> np.ndarray:
    """Return `sums[a, b]`: the summed distances from the samples of class b to their nearest of class a."""
    nearest = np.full((class_count, len(classes)), np.inf, np.float32)
    for sample in range(len(classes)):
        _keep_nearer(nearest[classes[sample]], squared_distances[sample], feature, feature[sample])
    sums = np.zeros((class_count, class_count))
    for target in range(class_count):
        for sample in range(len(classes)):
            sums[target, classes[sample]] += np.sqrt(nearest[target, sample])
    return sums


@vectorised
def _keep_nearer(
    nearest: np.ndarray, squared_distances: np.ndarray, feature: np.ndarray, value: float
) -> None:
    """Lower `nearest` to the squared distances from one sample, whose new feature has this value."""
    for other in range(len(nearest)):
        nearest[other] = min(nearest[other], squared_distances[other] + (feature[other] - value) ** 2)
