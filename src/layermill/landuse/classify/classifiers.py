"""Classifiers that are nothing but arrays once fitted, so that they are saved without pickling.

Classes are 0 to `count - 1`, and a class without samples gets no probability. Importing scikit-learn would
take longer than fitting these does; the tests hold them to its results.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from layermill.landuse.classify.trees import Nodes, grow, vote
from layermill.learn.distances import squared_distances

_NEIGHBOURS = 5
_LANDMARKS = 200
# A sample's typical p(1 - p) near the optimum. It sets only how fast the search ends.
_CURVATURE = 0.02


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


def _softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis. The floor keeps denormal numbers, which are slow, away."""
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -40))
    return odds / odds.sum(axis=0)


@dataclass(frozen=True)
class Linear:
    """Multinomial logistic regression."""

    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, examples: Examples, firmness: float) -> "Linear":
        """Minimise `firmness` times the weighted log loss, plus half the sum of the squared slopes."""
        from scipy.optimize import minimize

        weights = examples.weights.astype(np.float32)
        seen, kinds = np.unique(examples.classes, return_inverse=True)
        centre = np.average(examples.samples, 0, weights)
        centred, wanted = examples.samples - centre, np.eye(len(seen), dtype=np.float32)[kinds].T.copy()
        # On axes along which the loss curves about equally, the search needs a tenth of the steps.
        scatter, axes = np.linalg.eigh((centred.T * weights) @ centred)
        reach = (_CURVATURE * scatter.clip(0) + 1 / firmness) ** -0.5
        level = np.float32((_CURVATURE * weights.sum()) ** -0.5)
        inputs = np.vstack([(axes * reach).T @ centred.T, np.full(len(kinds), level)])
        penalty = np.append(reach**2 / firmness, 0)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            trial = flat.reshape(len(seen), -1)
            chances = _softmax(trial.astype(np.float32) @ inputs)
            misfit = -weights @ np.log((chances * wanted).sum(axis=0))
            gradient = ((chances - wanted) * weights) @ inputs.T + penalty * trial
            return misfit + np.sum(penalty * trial**2) / 2, gradient.ravel()

        start = np.zeros(len(seen) * len(inputs))
        found = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-4, options={"maxiter": 100}).x
        best = found.reshape(len(seen), -1).T
        slopes = np.zeros((len(centre), examples.count), np.float32)
        intercepts = np.full(examples.count, -1e30, np.float32)
        slopes[:, seen] = (axes * reach) @ best[:-1]
        intercepts[seen] = level * best[-1] - centre @ slopes[:, seen]
        return cls(slopes, intercepts)

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        return _softmax(self.slopes.T @ samples.T + self.intercepts[:, None]).T


def _likeness(samples: np.ndarray, landmarks: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    exponents = squared_distances(samples, landmarks)
    exponents *= -sharpness
    return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)


@dataclass(frozen=True)
class Radial:
    """Logistic regression with a Gaussian kernel, on a fixed number of landmarks (Nyström's method)."""

    landmarks: np.ndarray
    sharpness: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, examples: Examples, firmness: float, seed: int) -> "Radial":
        samples = examples.samples
        landmarks = samples[np.random.default_rng(seed).permutation(len(samples))[:_LANDMARKS]]
        sharpness = np.array(0.5 / max(samples.var(axis=0).sum(), 1e-3), np.float32)
        strengths, axes = np.linalg.eigh(_likeness(landmarks, landmarks, sharpness))
        basis = axes[:, strengths > 1e-3] / np.sqrt(strengths[strengths > 1e-3])
        linear = Linear.fit(
            replace(examples, samples=_likeness(samples, landmarks, sharpness) @ basis), firmness
        )
        return cls(landmarks, sharpness, basis @ linear.slopes, linear.intercepts)

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        likeness = _likeness(samples, self.landmarks, self.sharpness)
        return Linear(self.slopes, self.intercepts).predict_proba(likeness)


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
        nearest = np.argpartition(squared_distances(samples, self.samples), count - 1, axis=1)[:, :count]
        return self.votes[nearest].mean(axis=1)


@dataclass(frozen=True)
class Forest:
    """All trees' `Nodes` in one list, and where each tree starts."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    shares: np.ndarray

    def __post_init__(self) -> None:
        # The kernel trusts these indices, and they may come from a file.
        count = len(self.features)
        if not (
            self.roots.dtype == self.features.dtype == self.children.dtype == np.uint32
            and (self.roots.ndim, self.features.ndim, self.thresholds.ndim, self.shares.ndim) == (1, 1, 1, 2)
            and self.children.shape == (count, 2)
            and len(self.thresholds) == len(self.shares) == count
            and (self.children >= np.arange(count)[:, None]).all()
            and max(self.children.max(), self.roots.max()) < count
        ):
            raise ValueError("a tree's nodes do not fit together")

    @classmethod
    def fit(cls, examples: Examples, trees: int, seed: int, *, extra_random: bool = False) -> "Forest":
        """A random forest or, with `extra_random`, extremely randomised trees with fuller leaves."""
        columns, size = np.ascontiguousarray(examples.samples.T, np.float32), len(examples.classes)
        classes, rng, grown = examples.classes.astype(np.int64), np.random.default_rng(seed), []
        least = int(np.clip(size // 100, 2, 8)) if extra_random else 2
        for _ in range(trees):
            drawn = 1.0 if extra_random else np.bincount(rng.integers(size, size=size), minlength=size)
            weights, nodes = (
                (examples.weights * drawn).astype(np.float64),
                Nodes.blank(2 * size, examples.count),
            )
            how = least, int(rng.integers(2**31)), None if extra_random else True
            used = grow(columns, classes, weights, np.flatnonzero(weights), nodes, *how)
            grown.append([part[:used].copy() for part in nodes])
        features, thresholds, children, shares = map(np.concatenate, zip(*grown, strict=True))
        sizes = [len(tree[0]) for tree in grown]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
        return cls(roots, features, thresholds, children + np.repeat(roots, sizes)[:, None], shares)

    @cached_property
    def _width(self) -> int:
        return int(self.features.max()) + 1

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        if samples.shape[1] < self._width:
            raise ValueError("the trees ask for more features than there are")
        nodes = Nodes(self.features, self.thresholds, self.children, self.shares)
        return vote(np.ascontiguousarray(samples, np.float32), self.roots, nodes) / len(self.roots)


def packed(classifier: Any) -> dict[str, np.ndarray]:
    """The arrays that a classifier of this module is made from."""
    return {field.name: getattr(classifier, field.name) for field in fields(classifier)}


def probabilities(classifier: Classifier, samples: np.ndarray, batch: int = 512) -> np.ndarray:
    """`predict_proba` in batches that fit the processor's cache."""
    starts = range(0, max(len(samples), 1), batch)
    return np.concatenate([classifier.predict_proba(samples[start : start + batch]) for start in starts])
