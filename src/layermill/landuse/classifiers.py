"""Classifiers that are nothing but arrays once fitted, so that they are saved without pickling.

scikit-learn fits them and is not needed to apply them. Classes are 0 to `count - 1`, and a class
without samples gets no probability.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from layermill.gis.kernels import kernel

_NEIGHBOURS = 5
_LOG_ODDS_AT_MARGIN = 2.5


@contextmanager
def fitting() -> Iterator[None]:
    """Around all the threads that fit: one BLAS thread each, so that sums do not depend on their number."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


class Classifier(Protocol):
    def predict_proba(self, samples: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Examples:
    """Training samples as float32 (n, features), their classes below `count`, and their weights."""

    samples: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    count: int

    @classmethod
    def half_even(cls, samples: np.ndarray, classes: np.ndarray, count: int) -> "Examples":
        """Each class weighs the root of its number of samples."""
        return cls(samples, classes, np.bincount(classes)[classes] ** -0.5, count)


@dataclass(frozen=True)
class Linear:
    """Multinomial logistic regression."""

    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, examples: Examples, firmness: float) -> "Linear":
        """`firmness` weighs the samples against the penalty. Versions of scikit-learn differ on its name."""
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(max_iter=2000, tol=1e-3)
        fitted.fit(examples.samples, examples.classes, firmness * examples.weights)
        slopes = np.zeros((examples.samples.shape[1], examples.count), np.float32)
        intercepts, seen = np.full(examples.count, -1e30, np.float32), fitted.classes_
        intercepts[seen] = 0
        own = seen[-len(fitted.coef_) :]  # of two classes, only the second has coefficients
        slopes[:, own], intercepts[own] = fitted.coef_.T, fitted.intercept_
        return cls(slopes, intercepts)

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        logits = self.slopes.T @ samples.T + self.intercepts[:, None]
        odds = np.exp(np.maximum(logits - logits.max(axis=0), -80))
        return (odds / odds.sum(axis=0)).T


def _squared_distances(samples: np.ndarray, others: np.ndarray) -> np.ndarray:
    squared = samples @ (-2 * others.T)
    squared += np.einsum("ij,ij->i", samples, samples)[:, None]
    squared += np.einsum("ij,ij->i", others, others)
    return squared


@dataclass(frozen=True)
class SupportVectors:
    """A Gaussian-kernel machine for each pair of classes. A class's odds are 1 / Σ the odds against it."""

    vectors: np.ndarray
    sharpness: np.ndarray
    slopes: np.ndarray  # (vectors, pairs); positive speaks for the pair's first class
    intercepts: np.ndarray
    sides: np.ndarray  # (2, pairs, classes): each pair's first and second class

    @classmethod
    def fit(cls, examples: Examples, firmness: float) -> "SupportVectors":
        from sklearn.svm import SVC

        sharpness = 0.3 / max(float(examples.samples.var(axis=0).sum()), 1e-9)
        fitted = SVC(C=firmness, gamma=sharpness).fit(examples.samples, examples.classes, examples.weights)
        owner = np.repeat(np.arange(len(fitted.classes_)), fitted.n_support_)
        first, second = np.triu_indices(len(fitted.classes_), 1)
        duals = fitted.dual_coef_.T
        slopes = (owner[:, None] == first) * duals[:, second - 1] + (owner[:, None] == second) * duals[
            :, first
        ]
        sign = -1 if len(first) == 1 else 1  # scikit-learn turns a lone pair round
        sides = np.eye(examples.count)[fitted.classes_[np.stack([first, second])]]
        parts = fitted.support_vectors_, sharpness, sign * slopes, sign * fitted.intercept_, sides
        return cls(*(np.asarray(part, np.float32) for part in parts))

    def margins(self, samples: np.ndarray) -> np.ndarray:
        exponents = _squared_distances(samples, self.vectors)
        exponents *= -self.sharpness
        return (
            np.exp(np.maximum(exponents, -60, out=exponents), out=exponents) @ self.slopes + self.intercepts
        )

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        odds = np.exp(np.clip(_LOG_ODDS_AT_MARGIN * self.margins(samples), -20, 20))
        shares = self.sides.any(axis=(0, 1)) / (1 + (1 / odds) @ self.sides[0] + odds @ self.sides[1])
        return shares / shares.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Neighbours:
    """The vote of the five nearest training samples, or of as many as a typical class has."""

    samples: np.ndarray
    votes: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> "Neighbours":
        return cls(examples.samples, np.eye(examples.count, dtype=np.float32)[examples.classes])

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        sizes = self.votes.sum(axis=0)
        count = min(_NEIGHBOURS, int(np.median(sizes[sizes > 0])))
        nearest = np.argpartition(_squared_distances(samples, self.samples), count - 1, axis=1)[:, :count]
        return self.votes[nearest].mean(axis=1)


@dataclass(frozen=True)
class Forest:
    """All trees' nodes in one list. A leaf is its own child on both sides."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    shares: np.ndarray

    def __post_init__(self) -> None:
        # The kernel trusts these indices, and they may come from a file.
        nodes = np.arange(len(self.features))[:, None]
        sound = self.children.shape == (len(nodes), 2) and len(self.thresholds) == len(self.shares) == len(
            nodes
        )
        if not (
            sound
            and (self.children >= nodes).all()
            and max(self.children.max(), self.roots.max()) < len(nodes)
        ):
            raise ValueError("a tree's nodes do not fit together")

    @classmethod
    def fit(cls, examples: Examples, trees: int, seed: int, *, extra_random: bool = False) -> "Forest":
        from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

        kind, leaf = (ExtraTreesClassifier, 2) if extra_random else (RandomForestClassifier, 1)
        fitted = kind(trees, min_samples_leaf=leaf, random_state=seed)
        fitted.fit(examples.samples, examples.classes, examples.weights)
        grown = [tree.tree_ for tree in fitted.estimators_]
        sizes = [tree.node_count for tree in grown]
        roots = np.cumsum([0, *sizes[:-1]])
        sides = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in grown])
        children = np.where(
            sides < 0, np.arange(len(sides))[:, None], sides + np.repeat(roots, sizes)[:, None]
        )
        shares = np.zeros((len(sides), examples.count), np.float32)
        shares[:, fitted.classes_] = np.concatenate([tree.value[:, 0] for tree in grown])
        features = np.concatenate([tree.feature for tree in grown]).clip(0)
        exact = np.concatenate([tree.threshold for tree in grown])
        rounded = exact.astype(np.float32)
        thresholds = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        return cls(
            roots.astype(np.uint32),
            features.astype(np.uint32),
            thresholds,
            children.astype(np.uint32),
            shares,
        )

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        if self.features.max() >= samples.shape[1]:
            raise ValueError("the trees ask for more features than there are")
        nodes = self.features, self.thresholds, self.children
        return _vote(np.ascontiguousarray(samples, np.float32), self.roots, *nodes, self.shares)


_ABREAST = 16


@kernel
def _vote(
    samples: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Several samples descend a tree abreast, so that the processor need not wait for each step."""
    votes, nodes = np.zeros((len(samples), shares.shape[1]), np.float32), np.empty(_ABREAST, np.uint32)
    for root in roots:
        for start in range(0, len(samples), _ABREAST):
            group, tally = samples[start : start + _ABREAST], votes[start : start + _ABREAST]
            nodes[:], moving = root, True
            while moving:
                moving = False
                for at in range(len(group)):
                    node = nodes[at]
                    nodes[at] = children[node, np.uint8(group[at, features[node]] > thresholds[node])]
                    moving |= nodes[at] != node
            for at in range(len(group)):
                for kind in range(shares.shape[1]):
                    tally[at, kind] += shares[nodes[at], kind] / len(roots)
    return votes


def probabilities(classifier: Classifier, samples: np.ndarray, batch: int = 512) -> np.ndarray:
    """`predict_proba` in batches that fit the processor's cache."""
    starts = range(0, max(len(samples), 1), batch)
    return np.concatenate([classifier.predict_proba(samples[start : start + batch]) for start in starts])
