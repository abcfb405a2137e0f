"""The paper's matcher: standardise, PCA to 95%, large-margin nearest neighbour, and a vote."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from layermill.scenes.matching.knn import gaussian_kernel, majority_vote, weighted_nearest
from layermill.scenes.matching.matcher import Matches

LMNN_FORMS = ("linear", "kernel", "weighted")

_KEPT_VARIANCE = 0.95
_PUSH = 0.5  # Weinberger and Saul's balance
#: Class scores come from this many neighbours whatever `top` is, so one calibration serves any `top`.
_SCORING_NEIGHBOURS = 30
#: Every class starts with this many votes, so that none has a probability of zero.
_PSEUDO_VOTES = 0.05


@dataclass(frozen=True)
class VotingMatcher:
    """A vote among the nearest references, in a space that LMNN has learnt.

    Attributes
    ----------
    mean, axes : ndarray
        They standardise a descriptor and project it on the principal axes.
    landmarks, gamma : ndarray
        The Gaussian kernel of the kernel form. The other forms have no landmarks.
    components : ndarray
        The map that LMNN learnt. It is the identity in the weighted form.
    weights : ndarray
        The factor on the distance to each reference. It is 1 except in the weighted form.
    """

    mean: np.ndarray
    axes: np.ndarray
    landmarks: np.ndarray
    gamma: np.ndarray
    components: np.ndarray
    weights: np.ndarray

    prior_inverse_temperature: ClassVar[float] = 1.5

    @classmethod
    def fit(cls, descriptors: np.ndarray, classes: np.ndarray, form: str, seed: int) -> Self:
        """Fit PCA and one of the `LMNN_FORMS` to the references."""
        from layermill.scenes.matching.estimators import LMNN, SampleWeightedLMNN

        mean, axes = principal_axes(descriptors)
        points = (descriptors - mean) @ axes
        landmarks = points[:0]
        gamma = 0.0
        components = np.eye(axes.shape[1])
        weights = np.ones(len(points))
        if form == "weighted":
            weights = SampleWeightedLMNN().fit(points, classes).weights_
        elif form == "linear":
            components = LMNN(push=_PUSH, random_state=seed).fit(points, classes).components_
        else:
            lmnn = LMNN(push=_PUSH, kernel="rbf", random_state=seed).fit(points, classes)
            landmarks = lmnn.landmarks_
            gamma = lmnn.gamma_
            components = lmnn.components_
        arrays = mean, axes, landmarks, gamma, components, weights
        return cls(*(np.asarray(array, np.float32) for array in arrays))

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """Map descriptors to the space where photos are compared."""
        points = (descriptors - self.mean) @ self.axes
        if len(self.landmarks):
            points = gaussian_kernel(points, self.landmarks, float(self.gamma))
        return points @ self.components.T

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        """Let the `top` nearest references vote on each embedded photo's class."""
        nearest, distances = weighted_nearest(photos, references, self.weights, max(top, _SCORING_NEIGHBOURS))
        votes = _rank_weighted_votes(classes[nearest[:, :_SCORING_NEIGHBOURS]], classes.max() + 1)
        voters = classes[nearest[:, :top]]
        predicted = majority_vote(voters)
        # A class of a photo or two can never outvote others, so it wins when all of them head the list.
        first = voters[:, 0]
        leading_run = (voters == first[:, None]).cumprod(axis=1).sum(axis=1)
        overruled = np.flatnonzero((leading_run == np.bincount(classes)[first]) & (predicted != first))
        predicted[overruled] = first[overruled]
        votes[overruled, first[overruled]] = votes[overruled].max(axis=1)
        return Matches(predicted, np.log(votes), nearest[:, :top], distances[:, :top])


def _rank_weighted_votes(neighbour_classes: np.ndarray, class_count: int) -> np.ndarray:
    """Sum the votes for each class, where the nearest neighbour has 1/2, the next 1/3, and so on."""
    photos, neighbours = neighbour_classes.shape
    votes = np.full((photos, class_count), _PSEUDO_VOTES)
    np.add.at(votes, (np.arange(photos)[:, None], neighbour_classes), 1 / (2 + np.arange(neighbours)))
    return votes


def principal_axes(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, and one matrix that standardises the values and keeps 95% of their variance."""
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    standardised = scaler.fit_transform(descriptors.astype(np.float64))
    solver = "covariance_eigh" if len(descriptors) > descriptors.shape[1] else "full"
    with np.errstate(invalid="ignore"):  # identical photos have no variance to share out
        pca = PCA(_KEPT_VARIANCE, svd_solver=solver).fit(standardised)
    return scaler.mean_, pca.components_.T / scaler.scale_[:, None]
