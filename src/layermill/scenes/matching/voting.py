"""The paper's matcher: normalise, centre, PCA to 95%, large-margin nearest neighbour, and a vote."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from layermill.learn.distances import squared_distances
from layermill.scenes.matching.lmnn import smallest
from layermill.scenes.matching.matcher import Matches

FORMS = ("linear", "kernel", "weighted")

_KEPT_VARIANCE = 0.95
_WITNESSES = 30
_PUSH = 0.5  # Weinberger and Saul's balance


def gaussian_kernel(points: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    return np.exp(-gamma * squared_distances(points, landmarks))


def weighted_nearest(
    points: np.ndarray, references: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest references and their distances, when the distance to each is multiplied by its weight."""
    distances = np.sqrt(squared_distances(points, references)) * weights
    nearest = smallest(distances, count)
    return nearest, np.take_along_axis(distances, nearest, axis=1)


def vote(ranked: np.ndarray) -> np.ndarray:
    """The commonest value in each row. Of several, the one that comes first wins."""
    votes = (ranked[:, :, None] == ranked[:, None, :]).sum(axis=2)
    return ranked[np.arange(len(ranked)), votes.argmax(axis=1)]


@dataclass(frozen=True)
class VotingMatcher:
    """`axes` normalise and project. `landmarks` serve the kernel form, and `weights` the weighted one."""

    mean: np.ndarray
    axes: np.ndarray
    landmarks: np.ndarray
    gamma: np.ndarray
    components: np.ndarray
    weights: np.ndarray

    usual_sharpness: ClassVar[float] = 1.5

    @classmethod
    def fit(cls, descriptors: np.ndarray, classes: np.ndarray, form: str, seed: int) -> Self:
        from layermill.scenes.matching.estimators import LMNN, SampleWeightedLMNN

        mean, axes = principal_axes(descriptors)
        points = (descriptors - mean) @ axes
        landmarks, gamma, components, weights = points[:0], 0.0, np.eye(axes.shape[1]), np.ones(len(points))
        if form == "weighted":
            weights = SampleWeightedLMNN().fit(points, classes).weights_
        elif form == "linear":
            components = LMNN(push=_PUSH, random_state=seed).fit(points, classes).components_
        else:
            learnt = LMNN(push=_PUSH, kernel="rbf", random_state=seed).fit(points, classes)
            landmarks, gamma, components = learnt.landmarks_, learnt.gamma_, learnt.components_
        return cls(*(np.asarray(a, np.float32) for a in (mean, axes, landmarks, gamma, components, weights)))

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        points = (descriptors - self.mean) @ self.axes
        if len(self.landmarks):
            points = gaussian_kernel(points, self.landmarks, float(self.gamma))
        return points @ self.components.T

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        nearest, distances = weighted_nearest(photos, references, self.weights, max(top, _WITNESSES))
        # The evidence does not depend on `top`, so one calibration serves any number of voters.
        witnesses = classes[nearest[:, :_WITNESSES]]
        support = np.full((len(photos), classes.max() + 1), 0.05)
        np.add.at(
            support, (np.arange(len(photos))[:, None], witnesses), 1 / (2 + np.arange(witnesses.shape[1]))
        )
        ranked, rows = classes[nearest[:, :top]], np.arange(len(photos))
        chosen, first = vote(ranked), ranked[:, 0]
        # A class of a photo or two can never outvote others, so it wins when all of them head the list.
        leads = (ranked == first[:, None]).cumprod(axis=1).sum(axis=1) == np.bincount(classes)[first]
        leads &= chosen != first
        chosen[leads], support[rows[leads], first[leads]] = first[leads], support[leads].max(axis=1)
        return Matches(chosen, np.log(support), nearest[:, :top], distances[:, :top])


def principal_axes(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the matrix that scales each value to unit variance and keeps 95% of the total."""
    mean, spread = descriptors.mean(axis=0, dtype=np.float64), descriptors.std(axis=0, dtype=np.float64)
    spread[spread < 1e-9] = 1
    standard = (descriptors - mean) / spread
    variances, vectors = np.linalg.eigh(standard.T @ standard)
    count = 1 + np.searchsorted(np.cumsum(variances[::-1].clip(0)), _KEPT_VARIANCE * variances.sum())
    return mean, vectors[:, ::-1][:, :count] / spread[:, None]
