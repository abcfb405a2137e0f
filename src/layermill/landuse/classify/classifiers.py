"""Classifiers that are nothing but arrays once fitted, so that they are saved without pickling.

Classes are 0 to `count - 1`, and a class without samples gets no probability. These fits make a whole run
faster than scikit-learn's do (benchmarks/landuse/classifiers.py), and the tests hold them to its results.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from layermill.gis.tiles import spans
from layermill.landuse.classify.trees import Nodes, grow, vote
from layermill.learn.distances import squared_distances
from layermill.learn.lbfgs import minimise

_NEIGHBOURS = 5
_LANDMARKS = 200
_KERNEL_BATCH = 4096
_BATCH = 512
# A sample's typical p(1 - p) near the optimum. It sets only how fast the search ends.
_CURVATURE = 0.02
# The fields that a model file knows by another name.
_STORED_NAMES = {"gamma": "sharpness"}


class Classifier(Protocol):
    """Anything that turns (n, features) samples into (n, classes) probabilities."""

    def predict_proba(self, samples: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class TrainingSet:
    """Training samples as float32 (n, features), their classes below `count`, and their weights."""

    samples: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    count: int

    @classmethod
    def half_balanced(cls, samples: np.ndarray, classes: np.ndarray, count: int) -> "TrainingSet":
        """Each class weighs the root of its number of samples."""
        return cls(samples, classes, np.bincount(classes)[classes] ** -0.5, count)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis. The floor keeps denormal numbers, which are slow, away."""
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -40))
    return odds / odds.sum(axis=0)


@dataclass(frozen=True)
class Logistic:
    """Multinomial logistic regression."""

    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, examples: TrainingSet, C: float) -> "Logistic":
        """Minimise `C` times the weighted log loss, plus half the sum of the squared slopes."""
        weights = examples.weights.astype(np.float32)
        seen, targets = np.unique(examples.classes, return_inverse=True)
        centre = np.average(examples.samples, 0, weights)
        centred = examples.samples - centre
        one_hot = np.eye(len(seen), dtype=np.float32)[targets].T.copy()
        # On axes along which the loss curves about equally, the search needs a tenth of the steps.
        scatter, axes = np.linalg.eigh((centred.T * weights) @ centred)
        axis_scales = (_CURVATURE * scatter.clip(0) + 1 / C) ** -0.5
        intercept_scale = np.float32((_CURVATURE * weights.sum()) ** -0.5)
        inputs = np.vstack([(axes * axis_scales).T @ centred.T, np.full(len(targets), intercept_scale)])
        penalty = np.append(axis_scales**2 / C, 0)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            trial = flat.reshape(len(seen), -1)
            predicted = _softmax(trial.astype(np.float32) @ inputs)
            misfit = -weights @ np.log((predicted * one_hot).sum(axis=0))
            gradient = ((predicted - one_hot) * weights) @ inputs.T + penalty * trial
            return misfit + np.sum(penalty * trial**2) / 2, gradient.ravel()

        start = np.zeros(len(seen) * len(inputs))
        solution = minimise(loss, start, tolerance=1e-4, most_steps=100)
        best = solution.reshape(len(seen), -1).T
        slopes = np.zeros((len(centre), examples.count), np.float32)
        intercepts = np.full(examples.count, -1e30, np.float32)
        slopes[:, seen] = (axes * axis_scales) @ best[:-1]
        intercepts[seen] = intercept_scale * best[-1] - centre @ slopes[:, seen]
        return cls(slopes, intercepts)

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability of each class, as (samples, classes)."""
        return _softmax(self.slopes.T @ samples.T + self.intercepts[:, None]).T


def _kernel_sums(
    samples: np.ndarray, landmarks: np.ndarray, gamma: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the (sums, samples) sums of a Gaussian kernel over the landmarks, by (landmarks, sums) weights.

    With two more columns on each side, one product gives the exponents −γ·|sample − landmark|².
    """

    def squared_lengths(points: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", points, points)

    factors = gamma * np.column_stack(
        [2 * landmarks, -squared_lengths(landmarks), -np.ones_like(landmarks[:, 0])]
    )
    terms = np.vstack([samples.T, np.ones_like(samples[:, 0]), squared_lengths(samples)])
    sums = np.empty((weights.shape[1], len(samples)), np.float32)
    for span in spans(len(samples), _KERNEL_BATCH):
        exponents = factors @ terms[:, span]
        values = np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)
        np.matmul(weights.T, values, out=sums[:, span])
    return sums


@dataclass(frozen=True)
class KernelLogistic:
    """Logistic regression with a Gaussian kernel, on a fixed number of landmarks (Nyström's method)."""

    landmarks: np.ndarray
    gamma: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, examples: TrainingSet, C: float, seed: int) -> "KernelLogistic":
        """Fit a `Logistic` with this `C` to the kernel's values at random samples."""
        samples = examples.samples
        landmarks = samples[np.random.default_rng(seed).permutation(len(samples))[:_LANDMARKS]]
        # Half of what scikit-learn calls gamma="scale".
        gamma = np.array(0.5 / max(samples.var(axis=0).sum(), 1e-3), np.float32)
        eigenvalues, axes = np.linalg.eigh(np.exp(-gamma * squared_distances(landmarks, landmarks)))
        stable = eigenvalues > 1e-3
        basis = axes[:, stable] / np.sqrt(eigenvalues[stable])
        linear = Logistic.fit(replace(examples, samples=_kernel_sums(samples, landmarks, gamma, basis).T), C)
        return cls(landmarks, gamma, basis @ linear.slopes, linear.intercepts)

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability of each class, as (samples, classes)."""
        logits = _kernel_sums(samples, self.landmarks, self.gamma, self.slopes)
        return _softmax(logits + self.intercepts[:, None]).T


@dataclass(frozen=True)
class NearestNeighbours:
    """The vote of the five nearest training samples, or of as many as a typical class has."""

    samples: np.ndarray
    votes: np.ndarray

    @classmethod
    def fit(cls, examples: TrainingSet) -> "NearestNeighbours":
        """Keep the examples and their classes."""
        return cls(examples.samples, np.eye(examples.count, dtype=np.float32)[examples.classes])

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability of each class, as (samples, classes)."""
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
    def fit(cls, examples: TrainingSet, trees: int, seed: int, *, extra_random: bool = False) -> "Forest":
        """A random forest or, with `extra_random`, extremely randomised trees with fuller leaves."""
        columns = np.ascontiguousarray(examples.samples.T, np.float32)
        classes = examples.classes.astype(np.int64)
        size = len(classes)
        min_split = int(np.clip(size // 100, 2, 8)) if extra_random else 2
        rng = np.random.default_rng(seed)
        grown = []
        for _ in range(trees):
            bootstrap = 1.0 if extra_random else np.bincount(rng.integers(size, size=size), minlength=size)
            weights = (examples.weights * bootstrap).astype(np.float64)
            nodes = Nodes.blank(2 * size, examples.count)
            tree_seed = int(rng.integers(2**31))
            used = grow(
                columns,
                classes,
                weights,
                np.flatnonzero(weights),
                nodes,
                min_split,
                tree_seed,
                not extra_random,
            )
            grown.append([array[:used].copy() for array in nodes])
        features, thresholds, children, shares = map(np.concatenate, zip(*grown, strict=True))
        sizes = [len(tree[0]) for tree in grown]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
        return cls(roots, features, thresholds, children + np.repeat(roots, sizes)[:, None], shares)

    @cached_property
    def _width(self) -> int:
        return int(self.features.max()) + 1

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability of each class, as (samples, classes)."""
        if samples.shape[1] < self._width:
            raise ValueError("the trees ask for more features than there are")
        nodes = Nodes(self.features, self.thresholds, self.children, self.shares)
        return vote(samples, self.roots, nodes) / len(self.roots)


def packed(classifier: Any) -> dict[str, np.ndarray]:
    """The arrays that a classifier of this module is made from."""
    return {
        _STORED_NAMES.get(field.name, field.name): getattr(classifier, field.name)
        for field in fields(classifier)
    }


def unpacked(classifier_type: Any, arrays: Mapping[str, np.ndarray]) -> Classifier:
    """Rebuild a classifier from what `packed` returned."""
    return classifier_type(
        *(arrays[_STORED_NAMES.get(field.name, field.name)] for field in fields(classifier_type))
    )


def probabilities(classifier: Classifier, samples: np.ndarray) -> np.ndarray:
    """`predict_proba` in batches that fit the processor's cache. A forest makes its own, larger ones."""
    if isinstance(classifier, Forest):
        return classifier.predict_proba(samples)
    starts = range(0, max(len(samples), 1), _BATCH)
    return np.concatenate([classifier.predict_proba(samples[start : start + _BATCH]) for start in starts])
