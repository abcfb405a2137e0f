"""The two large-margin optimisers: a linear map (Weinberger and Saul) and sample weights (Hu and others)."""

import numpy as np
from scipy.special import expit

from layermill.gis.tiles import spans
from layermill.learn.distances import squared_distances

_ANCHORS_PER_STEP = 256
#: The mean squared distance to a target at the start, in margins.
_STARTING_REACH = 4
_CELLS_PER_BLOCK = 4_000_000


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Slices of rows, each few enough that its table against all columns stays small."""
    return spans(rows, max(1, _CELLS_PER_BLOCK // max(columns, 1)))


def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's smallest values, in order."""
    count = min(count, values.shape[1])
    columns = np.sort(np.argpartition(values, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def target_neighbours(points: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Each point's nearest others of its class. Where the class has too few, the point itself fills up."""
    targets = np.repeat(np.arange(len(points))[:, None], count, axis=1)
    for members in (np.flatnonzero(classes == code) for code in np.unique(classes)):
        found, own = min(count, len(members) - 1), points[members]
        for block in row_blocks(len(members) if found else 0, len(members)):
            distances = squared_distances(own[block], own)
            np.fill_diagonal(distances[:, block], np.inf)
            targets[members[block], :found] = members[smallest(distances, found)]
    return targets


def margin_gradient(
    mapped: np.ndarray, classes: np.ndarray, targets: np.ndarray, anchors: np.ndarray, push: float
) -> np.ndarray:
    """The gradient, by the mapped points, of the terms of the LMNN loss whose i is among `anchors`.

    loss = (1 − push) Σ D(i, j) + push Σ max(0, 1 + D(i, j) − D(i, l)), over targets j and other-class l.
    """
    distances, rows = squared_distances(mapped[anchors], mapped), np.arange(len(anchors))
    reaches = 1 + distances[rows[:, None], targets[anchors]]
    reaches[targets[anchors] == anchors[:, None]] = 0
    distances[classes[anchors, None] == classes] = np.inf
    # The active terms are a weighted sum of squared distances: targets count for, impostors against.
    violations = [distances < reach[:, None] for reach in reaches.T]
    weights = np.sum(violations, axis=0, dtype=np.int16) * mapped.dtype.type(-push)
    for target, violated in zip(targets[anchors].T, violations, strict=True):
        weights[rows, target] += 1 - push + push * np.count_nonzero(violated, axis=1)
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
    rate: float,
    random: np.random.RandomState,
) -> np.ndarray:
    """The matrix L of LMNN, by descent from a scaled identity on a few anchors at a time.

    A step stretches the mapped space, by at most `rate` at first and by nothing at the end. So the
    data's units do not matter, and L stays near enough to its start not to overfit.
    """
    points = (points - points.mean(axis=0)).astype(np.float32)
    targets = target_neighbours(points, classes, neighbours)
    reach = np.mean([np.sum((points - points[target]) ** 2, axis=1).mean() for target in targets.T])
    matrix = np.eye(points.shape[1], dtype=np.float32) * np.float32(
        np.sqrt(_STARTING_REACH / reach) if reach else 1
    )
    velocity = np.zeros_like(matrix)
    for step in range(steps):
        anchors = random.permutation(len(points))[:_ANCHORS_PER_STEP]
        mapped = points @ matrix.T
        gradient = margin_gradient(mapped, classes, targets, anchors, push).T @ mapped
        velocity = 0.7 * velocity + 0.3 * gradient / (np.linalg.norm(gradient) or 1)
        matrix -= rate * (1 - step / steps) * velocity @ matrix
    return matrix


def learn_sample_weights(points: np.ndarray, classes: np.ndarray, *, steps: int, rate: float) -> np.ndarray:
    """A factor on the distance to each sample, by descent on the logistic loss of the 1-NN margin.

    A sample's margin is its weighted distance to the nearest of another class, less that to the nearest
    of its own, as a share of their sum. Samples that mislead others end up far from everything.
    """
    points = (points - points.mean(axis=0)).astype(np.float32)
    (hits, hit_distances), (misses, miss_distances) = _nearest_hits_and_misses(points, classes)
    logs = np.zeros(len(points))
    rows = np.flatnonzero(np.isfinite(hit_distances[:, 0] + miss_distances[:, 0]))
    for _ in range(steps):
        to_hits, to_misses = (hit_distances * np.exp(logs[hits])), (miss_distances * np.exp(logs[misses]))
        hit, miss = to_hits[rows].argmin(axis=1), to_misses[rows].argmin(axis=1)
        near, far = to_hits[rows, hit], to_misses[rows, miss]
        margin = (far - near) / np.maximum(far + near, 1e-12)
        slope = expit(-20 * margin) * (1 - margin**2)
        logs -= rate * np.bincount(hits[rows, hit], slope, len(logs))
        logs += rate * np.bincount(misses[rows, miss], slope, len(logs))
    return np.exp(logs)


def _nearest_hits_and_misses(points: np.ndarray, classes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The 30 nearest of each point's own class and of other classes, with their distances."""
    found: tuple[list[tuple[np.ndarray, np.ndarray]], ...] = [], []
    for block in row_blocks(len(points), len(points)):
        distances = np.sqrt(squared_distances(points[block], points))
        np.fill_diagonal(distances[:, block], np.inf)
        same = classes[block, None] == classes
        for parts, wanted in zip(found, (same, ~same), strict=True):
            allowed = np.where(wanted, distances, np.inf)
            nearest = smallest(allowed, 30)
            parts.append((nearest, np.take_along_axis(allowed, nearest, axis=1)))
    return [
        (np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])) for parts in found
    ]
