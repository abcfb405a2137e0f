"""Growing decision trees and letting them vote.

scikit-learn spends about a millisecond of Python on each tree, holding the interpreter's lock. With the few
samples that clicks and polygons give, that is nearly all of a forest's time.
"""

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline

_BATCH = 2**16  # as many as two bytes can number
# Knuth's 64-bit linear congruential generator. numba's own takes longer to compile than all the rest.
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)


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


class _Scratch(NamedTuple):
    """The working space for growing one tree."""

    state: np.ndarray  # of the random generator
    spans: np.ndarray  # [node]: where its samples start and stop in the list of rows
    order: np.ndarray  # the features, shuffled as they are tried
    values: np.ndarray  # [sample of the node], as are the next three
    targets: np.ndarray
    weights: np.ndarray
    ranking: np.ndarray
    totals: np.ndarray  # [class]: the node's weight
    left: np.ndarray  # [class]: the weight up to a threshold


@inline
def _random(state: np.ndarray) -> float:
    """Draw a number from 0 up to 1, from the high bits of the generator's next state."""
    state[0] = state[0] * _MULTIPLIER + _INCREMENT
    return (state[0] >> np.uint64(11)) / 2.0**53


@inline
def _purity(left: np.ndarray, totals: np.ndarray) -> float:
    """The greater, the lower the Gini impurity of a split's two sides."""
    left_weight = right_weight = left_squares = right_squares = 0.0
    for target in range(len(totals)):
        right = totals[target] - left[target]
        left_weight = left_weight + left[target]
        left_squares = left_squares + left[target] * left[target]
        right_weight = right_weight + right
        right_squares = right_squares + right * right
    return left_squares / max(left_weight, 1e-30) + right_squares / max(right_weight, 1e-30)


@inline
def _between(low: np.float32, high: np.float32, share: float) -> np.float32:
    """A threshold that still parts the two once it is rounded."""
    threshold = np.float32(low + share * (high - low))
    return threshold if threshold < high else low


@inline
def _random_split(
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    left: np.ndarray,
    share: float,
) -> tuple[float, np.float32]:
    """The purity and threshold of a split at a share of the values' range. Purity 0: all are equal."""
    low = high = values[0]
    for value in values:
        low = min(low, value)
        high = max(high, value)
    threshold = _between(low, high, share)
    for index in range(len(values)):
        left[targets[index]] += weights[index] * (values[index] <= threshold)
    return _purity(left, totals) * (low < high), threshold


@inline
def _rising_order(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Fill `order` by Shell's sort. numba takes seconds to compile `np.argsort`."""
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
def _best_split(values: np.ndarray, scratch: _Scratch) -> tuple[float, np.float32]:
    left = scratch.left
    order = _rising_order(values, scratch.ranking[: len(values)])
    best = 0.0
    threshold = values[0]
    for position in range(len(order) - 1):
        index = order[position]
        above = values[order[position + 1]]
        left[scratch.targets[index]] += scratch.weights[index]
        purity = _purity(left, scratch.totals)
        if values[index] < above and purity > best:
            best = purity
            threshold = _between(values[index], above, 0.5)
    return best, threshold


def grow(
    columns: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    nodes: Nodes,
    min_split: int,
    seed: int,
    best_split: bool,
) -> int:
    """Grow a tree on `rows` of (features, n) `columns` into `nodes`, and say how many it took.

    Each node of `min_split` samples or more takes the purest split on √features features: the best split of
    each if `best_split` (Breiman's forest) or else a random one (extremely randomised trees).
    """
    scratch = _Scratch(
        state=np.array([seed], np.uint64),
        spans=np.empty((2 * len(rows), 2), np.int64),
        order=np.arange(len(columns)),
        values=np.empty(len(rows), np.float32),
        targets=np.empty(len(rows), np.int64),
        weights=np.empty(len(rows)),
        ranking=np.empty(len(rows), np.int64),
        totals=np.empty(nodes.shares.shape[1]),
        left=np.empty(nodes.shares.shape[1]),
    )
    # None lets numba leave the search for the best split uncompiled.
    return _grow(columns, classes, weights, rows, nodes, min_split, best_split or None, scratch)


@in_place
def _grow(
    columns: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    nodes: Nodes,
    min_split: int,
    best_split: bool | None,
    scratch: _Scratch,
) -> int:
    state, spans, order, values, targets, node_weights, _, totals, left = scratch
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
        for target in range(len(totals)):
            totals[target] = 0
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
            other = position + int(_random(state) * (len(order) - position))
            order[position], order[other] = order[other], order[position]
            for index in range(size):
                values[index] = columns[order[position], rows[start + index]]
            for target in range(len(left)):
                left[target] = 0
            if best_split is None:
                purity, threshold = _random_split(
                    values[:size], targets, node_weights, totals, left, _random(state)
                )
            else:
                purity, threshold = _best_split(values[:size], scratch)
            if purity > best:
                best = purity
                nodes.features[node] = order[position]
                nodes.thresholds[node] = threshold
            tried += purity > 0
            if (tried + 1) * (tried + 1) > len(order):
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


def vote(samples: np.ndarray, roots: np.ndarray, nodes: Nodes) -> np.ndarray:
    """Return the (samples, classes) sums of the trees' shares. Samples in Fortran order need no copy."""
    columns = np.ascontiguousarray(samples.T, np.float32)
    votes = np.zeros((nodes.shares.shape[1], len(samples)), np.float32)
    orders = np.empty((2, _BATCH), np.uint16)
    waiting = np.empty((_BATCH + 1, 4), np.int64)
    for first in range(0, len(samples), _BATCH):
        _add_votes(columns, first, min(_BATCH, len(samples) - first), roots, nodes, orders, waiting, votes)
    return votes.T


@in_place
def _add_votes(
    columns: np.ndarray,
    first: int,
    count: int,
    roots: np.ndarray,
    nodes: Nodes,
    orders: np.ndarray,
    waiting: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Send `count` samples from `first` down each tree together, parting them at each node as quicksort does.

    That is three times as fast as following one sample at a time, where each step waits for the last.
    A node's samples are a span of one row of `orders`, and its children's are that span of the other.
    `waiting` is a stack of (node, row, start, stop).
    """
    features, thresholds, children, shares = nodes
    for root in roots:
        for position in range(count):
            orders[0, position] = position
        depth = _push(waiting, 0, np.int64(root), 0, 0, count)
        while depth:
            depth -= 1
            node = waiting[depth, 0]
            row = waiting[depth, 1]
            start = waiting[depth, 2]
            stop = waiting[depth, 3]
            reached = orders[row][start:stop]
            if children[node, 0] == node or children[node, 1] == node:
                for target in range(len(votes)):
                    share = shares[node, target]
                    totals = votes[target, first:]
                    for position in range(len(reached) if share else 0):
                        totals[reached[position]] += share
                continue
            parted = orders[1 - row][start:stop]
            middle = start + _part(columns[features[node], first:], thresholds[node], reached, parted)
            depth = _push(waiting, depth, np.int64(children[node, 0]), 1 - row, start, middle)
            depth = _push(waiting, depth, np.int64(children[node, 1]), 1 - row, middle, stop)


@inline
def _push(waiting: np.ndarray, depth: int, node: np.int64, row: int, start: int, stop: int) -> int:
    """Put a node on the stack, unless no sample reaches it. Return the stack's new depth."""
    waiting[depth, 0] = node
    waiting[depth, 1] = row
    waiting[depth, 2] = start
    waiting[depth, 3] = stop
    return depth + (start < stop)


@inline
def _part(values: np.ndarray, threshold: np.float32, samples: np.ndarray, parted: np.ndarray) -> int:
    """Copy the samples up to a threshold to the front, and the others to the back. Count the former."""
    front = np.uint64(0)
    back = np.uint64(len(samples) - 1)
    for position in range(len(samples)):
        sample = samples[position]
        parted[front] = parted[back] = sample  # writing to both ends spares a branch
        is_above = np.uint64(values[sample] > threshold)
        front += np.uint64(1) - is_above
        back -= is_above
    return np.int64(front)  # type: ignore[return-value]
