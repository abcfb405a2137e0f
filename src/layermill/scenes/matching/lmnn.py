"""The two large-margin optimisers: a linear map (Weinberger and Saul) and sample weights (Hu and others)."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from layermill.learn.distances import squared_distances
from layermill.scenes.descriptors.neighbours import nearest_columns, row_blocks

_ANCHORS_PER_STEP = 256
_MOMENTUM = 0.7
#: The mean squared distance to a target neighbour at the start, in margins.
_INITIAL_TARGET_DISTANCE = 4
#: Sample weights stay near 1, so the weighted nearest is sought among this many unweighted nearest.
_CANDIDATES = 30
#: The logistic loss's steepness. A sample whose relative margin is past a few tenths hardly counts.
_LOSS_STEEPNESS = 20


def target_neighbours(points: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Return each point's `count` nearest of its own class. In a small class, the point itself fills up."""
    targets = np.repeat(np.arange(len(points))[:, None], count, axis=1)
    for code in np.unique(classes):
        members = np.flatnonzero(classes == code)
        available = min(count, len(members) - 1)
        if not available:
            continue
        class_points = points[members]
        for block in row_blocks(len(members), len(members)):
            distances = squared_distances(class_points[block], class_points)
            np.fill_diagonal(distances[:, block], np.inf)
            targets[members[block], :available] = members[nearest_columns(distances, available)]
    return targets


def margin_gradient(
    mapped: np.ndarray, classes: np.ndarray, targets: np.ndarray, anchors: np.ndarray, push: float
) -> np.ndarray:
    """Compute the gradient of the LMNN loss with respect to the mapped points.

    With D the squared distance, the loss sums over anchors i, their targets j and other-class points l::

        (1 − push) Σ D(i, j) + push Σ max(0, 1 + D(i, j) − D(i, l))

    Parameters
    ----------
    mapped : ndarray of shape (points, values)
        The points after the map.
    classes : ndarray
        Each point's class.
    targets : ndarray of shape (points, neighbours)
        From `target_neighbours`.
    anchors : ndarray
        The points i whose terms are summed.
    push : float
        The share of the loss that pushes other classes away.

    Returns
    -------
    ndarray of shape (points, values)
        The gradient.
    """
    rows = np.arange(len(anchors))
    distances = squared_distances(mapped[anchors], mapped)
    perimeters = 1 + distances[rows[:, None], targets[anchors]]
    perimeters[targets[anchors] == anchors[:, None]] = 0
    distances[classes[anchors, None] == classes] = np.inf
    # The active terms are a weighted sum of squared distances: targets count for, impostors against.
    impostors = [distances < perimeter[:, None] for perimeter in perimeters.T]
    weights = np.sum(impostors, axis=0, dtype=np.int16) * mapped.dtype.type(-push)
    for target, inside in zip(targets[anchors].T, impostors, strict=True):
        weights[rows, target] += 1 - push + push * np.count_nonzero(inside, axis=1)
    gradient = weights.sum(axis=0)[:, None] * mapped - weights.T @ mapped[anchors]
    gradient[anchors] += weights.sum(axis=1)[:, None] * mapped[anchors] - weights @ mapped
    return 2 * gradient


def learn_map(
    points: np.ndarray,
    classes: np.ndarray,
    *,
    neighbours: int,
    push: float,
    steps: int,
    learning_rate: float,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Learn the linear map of LMNN, by stochastic descent from a scaled identity.

    Each step multiplies the map, so the data's units do not matter. The steps shrink to nothing, so the
    map stays near enough to its start not to overfit.

    Parameters
    ----------
    points : ndarray of shape (points, values)
        The training samples.
    classes : ndarray
        Each one's class, from 0.
    neighbours : int
        How many target neighbours each sample has.
    push : float
        The share of the loss that pushes other classes away.
    steps : int
        The number of steps.
    learning_rate : float
        The most by which a step stretches any direction.
    rng : RandomState
        Draws each step's anchors.

    Returns
    -------
    ndarray of shape (values, values)
        The matrix L, which maps a sample x to Lx.
    """
    points = (points - points.mean(axis=0)).astype(np.float32)
    targets = target_neighbours(points, classes, neighbours)
    target_distance = np.mean([np.sum((points - points[target]) ** 2, axis=1).mean() for target in targets.T])
    scale = np.sqrt(_INITIAL_TARGET_DISTANCE / target_distance) if target_distance else 1
    matrix = np.eye(points.shape[1], dtype=np.float32) * np.float32(scale)
    velocity = np.zeros_like(matrix)
    for step in range(steps):
        anchors = rng.permutation(len(points))[:_ANCHORS_PER_STEP]
        mapped = points @ matrix.T
        gradient = margin_gradient(mapped, classes, targets, anchors, push).T @ mapped
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * gradient / (np.linalg.norm(gradient) or 1)
        matrix -= learning_rate * (1 - step / steps) * velocity @ matrix
    return matrix


def learn_sample_weights(
    points: np.ndarray, classes: np.ndarray, *, steps: int, learning_rate: float
) -> np.ndarray:
    """Learn a factor on the distance to each sample, by descent on the logistic loss of the 1-NN margin.

    A sample's margin is its weighted distance to the nearest of another class (the miss), less that to the
    nearest of its own (the hit), as a share of their sum.

    Parameters
    ----------
    points : ndarray of shape (points, values)
        The training samples.
    classes : ndarray
        Each one's class, from 0.
    steps : int
        The number of steps.
    learning_rate : float
        The size of a step, in the logarithm of a factor.

    Returns
    -------
    ndarray of shape (points,)
        The factors. Samples that mislead others get large ones.
    """
    points = (points - points.mean(axis=0)).astype(np.float32)
    hits = _find_candidates(points, classes, same_class=True)
    misses = _find_candidates(points, classes, same_class=False)
    has_both = np.flatnonzero(np.isfinite(hits.distances[:, 0] + misses.distances[:, 0]))
    log_weights = np.zeros(len(points))
    for _ in range(steps):
        hit, to_hit = hits.nearest(has_both, log_weights)
        miss, to_miss = misses.nearest(has_both, log_weights)
        margin = (to_miss - to_hit) / np.maximum(to_miss + to_hit, 1e-12)
        slope = expit(-_LOSS_STEEPNESS * margin) * (1 - margin**2)
        log_weights -= learning_rate * np.bincount(hit, slope, len(points))
        log_weights += learning_rate * np.bincount(miss, slope, len(points))
    return np.exp(log_weights)


class _Candidates(NamedTuple):
    """Each point's nearest samples, and its unweighted distances to them."""

    samples: np.ndarray
    distances: np.ndarray

    def nearest(self, rows: np.ndarray, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest sample to each of `rows` under the weights, and the weighted distance."""
        weighted = self.distances * np.exp(log_weights[self.samples])
        best = weighted[rows].argmin(axis=1)
        return self.samples[rows, best], weighted[rows, best]


def _find_candidates(points: np.ndarray, classes: np.ndarray, *, same_class: bool) -> _Candidates:
    """Find each point's nearest others in its own class, or in the other classes."""
    samples = []
    distances = []
    for block in row_blocks(len(points), len(points)):
        to_all = np.sqrt(squared_distances(points[block], points))
        np.fill_diagonal(to_all[:, block], np.inf)
        to_all[(classes[block, None] == classes) != same_class] = np.inf
        nearest = nearest_columns(to_all, _CANDIDATES)
        samples.append(nearest)
        distances.append(np.take_along_axis(to_all, nearest, axis=1))
    return _Candidates(np.vstack(samples), np.vstack(distances))
