"""Growing decision trees and letting them vote.

scikit-learn spends about a millisecond of Python on each tree, holding the interpreter's lock. With the few
samples that clicks and polygons give, that is nearly all of a forest's time.
"""

# ruff: noqa: NPY002 (in a kernel, np.random is numba's own generator, one for each thread)

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel

_ABREAST = 16


class Nodes(NamedTuple):
    """Values above a node's threshold go to its second child. A leaf is its own child on both sides."""

    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    shares: np.ndarray

    @classmethod
    def blank(cls, count: int, classes: int) -> "Nodes":
        features, thresholds = np.zeros(count, np.uint32), np.zeros(count, np.float32)
        return cls(
            features, thresholds, np.empty((count, 2), np.uint32), np.empty((count, classes), np.float32)
        )


@inline
def _purity(left: np.ndarray, whole: np.ndarray) -> float:
    """The greater, the lower the Gini impurity of a split's two sides."""
    left_weight = right_weight = left_squares = right_squares = 0.0
    for kind in range(len(whole)):
        right = whole[kind] - left[kind]
        left_weight, left_squares = left_weight + left[kind], left_squares + left[kind] ** 2
        right_weight, right_squares = right_weight + right, right_squares + right**2
    return left_squares / max(left_weight, 1e-30) + right_squares / max(right_weight, 1e-30)


@inline
def _between(low: np.float32, high: np.float32, share: float) -> np.float32:
    """A threshold that still parts the two once it is rounded."""
    threshold = np.float32(low + share * (high - low))
    return threshold if threshold < high else low


@inline
def _random_cut(
    values: np.ndarray, kinds: np.ndarray, weights: np.ndarray, whole: np.ndarray, left: np.ndarray
) -> tuple[float, np.float32]:
    """The purity and threshold of a cut anywhere between the values. Purity 0 means that all are equal."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    threshold = _between(low, high, np.random.random())
    for at in range(len(values)):
        left[kinds[at]] += weights[at] * (values[at] <= threshold)
    return _purity(left, whole) * (low < high), threshold


@inline
def _rising_order(values: np.ndarray) -> np.ndarray:
    """Shell's sort. numba takes seconds to compile `np.argsort`."""
    order, gap = np.empty(len(values), np.int64), len(values)
    for at in range(len(order)):
        order[at] = at
    while gap > 1:
        gap = (gap + 1) // 3 | 1
        for at in range(gap, len(order)):
            moving, place = order[at], at
            while place >= gap and values[order[place - gap]] > values[moving]:
                order[place], place = order[place - gap], place - gap
            order[place] = moving
    return order


@inline
def _best_cut(
    values: np.ndarray, kinds: np.ndarray, weights: np.ndarray, whole: np.ndarray, left: np.ndarray
) -> tuple[float, np.float32]:
    order, best, threshold = _rising_order(values), 0.0, values[0]
    for place in range(len(order) - 1):
        at, above = order[place], values[order[place + 1]]
        left[kinds[at]] += weights[at]
        purity = _purity(left, whole)
        if values[at] < above and purity > best:
            best, threshold = purity, _between(values[at], above, 0.5)
    return best, threshold


@kernel
def grow(
    columns: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    nodes: Nodes,
    least: int,
    seed: int,
    searches: bool | None,
) -> int:
    """Grow a tree on `rows` of (features, n) `columns` into `nodes`, and say how many it took.

    Each node of `least` samples or more takes the purest cut on √features features: the best cut of
    each if `searches` (Breiman's forest) or, with None, a random one (extremely randomised trees).
    """
    np.random.seed(seed)
    spans, order = np.empty((2 * len(rows), 2), np.int64), np.empty(len(columns), np.int64)
    values, kinds, own = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64), np.empty(len(rows))
    whole, left = np.empty(nodes.shares.shape[1]), np.empty(nodes.shares.shape[1])
    for feature in range(len(order)):
        order[feature] = feature
    spans[0, 0], spans[0, 1], node, free = 0, len(rows), 0, 1
    while node < free:
        start, stop = spans[node, 0], spans[node, 1]
        size, total, mixed = stop - start, 0.0, False
        whole[:] = 0
        for at in range(size):
            kinds[at], own[at] = classes[rows[start + at]], weights[rows[start + at]]
            whole[kinds[at]] += own[at]
            total, mixed = total + own[at], mixed or kinds[at] != kinds[0]
        for kind in range(len(whole)):
            nodes.shares[node, kind] = whole[kind] / total
        best, tried = 0.0, 0
        for place in range(len(order) if mixed and size >= least else 0):
            other = place + int(np.random.random() * (len(order) - place))
            order[place], order[other] = order[other], order[place]
            for at in range(size):
                values[at] = columns[order[place], rows[start + at]]
            left[:] = 0
            if searches is None:
                purity, threshold = _random_cut(values[:size], kinds, own, whole, left)
            else:
                purity, threshold = _best_cut(values[:size], kinds, own, whole, left)
            if purity > best:
                best, nodes.features[node], nodes.thresholds[node] = purity, order[place], threshold
            tried += purity > 0
            if (tried + 1) ** 2 > len(order):
                break
        nodes.children[node, 0] = nodes.children[node, 1] = node
        if best > 0:
            middle = start
            for at in range(start, stop):
                if columns[nodes.features[node], rows[at]] <= nodes.thresholds[node]:
                    rows[at], rows[middle] = rows[middle], rows[at]
                    middle += 1
            nodes.children[node, 0], nodes.children[node, 1] = free, free + 1
            spans[free, 0], spans[free, 1] = start, middle
            spans[free + 1, 0], spans[free + 1, 1] = middle, stop
            free += 2
        node += 1
    return free


@kernel
def vote(samples: np.ndarray, roots: np.ndarray, nodes: Nodes) -> np.ndarray:
    """Several samples descend a tree abreast, so that the processor need not wait for each step."""
    features, thresholds, children, shares = nodes
    votes, reached = np.zeros((len(samples), shares.shape[1]), np.float32), np.empty(_ABREAST, np.uint32)
    for root in roots:
        for start in range(0, len(samples), _ABREAST):
            group, tally = samples[start : start + _ABREAST], votes[start : start + _ABREAST]
            reached[:], moving = root, True
            while moving:
                moving = False
                for at in range(len(group)):
                    node = reached[at]
                    reached[at] = children[node, np.uint8(group[at, features[node]] > thresholds[node])]
                    moving |= reached[at] != node
            for at in range(len(group)):
                for kind in range(shares.shape[1]):
                    tally[at, kind] += shares[reached[at], kind]
    return votes
