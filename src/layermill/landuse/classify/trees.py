"""Growing decision trees and letting them vote.

scikit-learn spends about a millisecond of Python on each tree, holding the interpreter's lock. With the few
samples that clicks and polygons give, that is nearly all of a forest's time.
"""

# ruff: noqa: NPY002 (in a kernel, np.random is numba's own generator, one for each thread)

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel

_BATCH = 16


class Nodes(NamedTuple):
    """Values above a node's threshold go to its second child. A leaf is its own child on both sides."""

    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    shares: np.ndarray

    @classmethod
    def blank(cls, count: int, classes: int) -> "Nodes":
        """Make room for `count` nodes."""
        features = np.zeros(count, np.uint32)
        thresholds = np.zeros(count, np.float32)
        return cls(
            features, thresholds, np.empty((count, 2), np.uint32), np.empty((count, classes), np.float32)
        )


@inline
def _purity(left: np.ndarray, totals: np.ndarray) -> float:
    """The greater, the lower the Gini impurity of a split's two sides."""
    left_weight = right_weight = left_squares = right_squares = 0.0
    for target in range(len(totals)):
        right = totals[target] - left[target]
        left_weight = left_weight + left[target]
        left_squares = left_squares + left[target] ** 2
        right_weight = right_weight + right
        right_squares = right_squares + right**2
    return left_squares / max(left_weight, 1e-30) + right_squares / max(right_weight, 1e-30)


@inline
def _between(low: np.float32, high: np.float32, share: float) -> np.float32:
    """A threshold that still parts the two once it is rounded."""
    threshold = np.float32(low + share * (high - low))
    return threshold if threshold < high else low


@inline
def _random_split(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, totals: np.ndarray, left: np.ndarray
) -> tuple[float, np.float32]:
    """The purity and threshold of a split anywhere between the values. Purity 0 means that all are equal."""
    low = high = values[0]
    for value in values:
        low = min(low, value)
        high = max(high, value)
    threshold = _between(low, high, np.random.random())
    for index in range(len(values)):
        left[targets[index]] += weights[index] * (values[index] <= threshold)
    return _purity(left, totals) * (low < high), threshold


@inline
def _rising_order(values: np.ndarray) -> np.ndarray:
    """Shell's sort. numba takes seconds to compile `np.argsort`."""
    order = np.empty(len(values), np.int64)
    gap = len(values)
    for index in range(len(order)):
        order[index] = index
    while gap > 1:
        gap = (gap + 1) // 3 | 1
        for index in range(gap, len(order)):
            moving = order[index]
            position = index
            while position >= gap and values[order[position - gap]] > values[moving]:
                order[position] = order[position - gap]
                position = position - gap
            order[position] = moving
    return order


@inline
def _best_split(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, totals: np.ndarray, left: np.ndarray
) -> tuple[float, np.float32]:
    order = _rising_order(values)
    best = 0.0
    threshold = values[0]
    for position in range(len(order) - 1):
        index = order[position]
        above = values[order[position + 1]]
        left[targets[index]] += weights[index]
        purity = _purity(left, totals)
        if values[index] < above and purity > best:
            best = purity
            threshold = _between(values[index], above, 0.5)
    return best, threshold


@kernel
def grow(
    columns: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    nodes: Nodes,
    min_split: int,
    seed: int,
    best_split: bool | None,
) -> int:
    """Grow a tree on `rows` of (features, n) `columns` into `nodes`, and say how many it took.

    Each node of `min_split` samples or more takes the purest split on √features features: the best split of
    each if `best_split` (Breiman's forest) or, with None, a random one (extremely randomised trees).
    """
    np.random.seed(seed)
    spans = np.empty((2 * len(rows), 2), np.int64)
    order = np.empty(len(columns), np.int64)
    values = np.empty(len(rows), np.float32)
    targets = np.empty(len(rows), np.int64)
    node_weights = np.empty(len(rows))
    totals = np.empty(nodes.shares.shape[1])
    left = np.empty(nodes.shares.shape[1])
    for feature in range(len(order)):
        order[feature] = feature
    spans[0, 0] = 0
    spans[0, 1] = len(rows)
    node = 0
    free = 1
    while node < free:
        start = spans[node, 0]
        stop = spans[node, 1]
        size = stop - start
        total = 0.0
        mixed = False
        totals[:] = 0
        for index in range(size):
            targets[index] = classes[rows[start + index]]
            node_weights[index] = weights[rows[start + index]]
            totals[targets[index]] += node_weights[index]
            total = total + node_weights[index]
            mixed = mixed or targets[index] != targets[0]
        for target in range(len(totals)):
            nodes.shares[node, target] = totals[target] / total
        best = 0.0
        tried = 0
        for position in range(len(order) if mixed and size >= min_split else 0):
            other = position + int(np.random.random() * (len(order) - position))
            order[position], order[other] = order[other], order[position]
            for index in range(size):
                values[index] = columns[order[position], rows[start + index]]
            left[:] = 0
            if best_split is None:
                purity, threshold = _random_split(values[:size], targets, node_weights, totals, left)
            else:
                purity, threshold = _best_split(values[:size], targets, node_weights, totals, left)
            if purity > best:
                best = purity
                nodes.features[node] = order[position]
                nodes.thresholds[node] = threshold
            tried += purity > 0
            if (tried + 1) ** 2 > len(order):
                break
        nodes.children[node, 0] = nodes.children[node, 1] = node
        if best > 0:
            middle = start
            for index in range(start, stop):
                if columns[nodes.features[node], rows[index]] <= nodes.thresholds[node]:
                    rows[index], rows[middle] = rows[middle], rows[index]
                    middle += 1
            nodes.children[node, 0] = free
            nodes.children[node, 1] = free + 1
            spans[free, 0] = start
            spans[free, 1] = middle
            spans[free + 1, 0] = middle
            spans[free + 1, 1] = stop
            free += 2
        node += 1
    return free


@kernel
def vote(samples: np.ndarray, roots: np.ndarray, nodes: Nodes) -> np.ndarray:
    """Several samples descend a tree abreast, so that the processor need not wait for each step."""
    features, thresholds, children, shares = nodes
    votes = np.zeros((len(samples), shares.shape[1]), np.float32)
    reached = np.empty(_BATCH, np.uint32)
    for root in roots:
        for start in range(0, len(samples), _BATCH):
            group = samples[start : start + _BATCH]
            tally = votes[start : start + _BATCH]
            reached[:] = root
            moving = True
            while moving:
                moving = False
                for index in range(len(group)):
                    node = reached[index]
                    reached[index] = children[node, np.uint8(group[index, features[node]] > thresholds[node])]
                    moving |= reached[index] != node
            for index in range(len(group)):
                for target in range(shares.shape[1]):
                    tally[index, target] += shares[reached[index], target]
    return votes
