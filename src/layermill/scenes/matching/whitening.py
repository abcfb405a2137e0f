"""The default matcher: cosine similarity after whitening the variation within classes.

A few photos say little about their own class, but together all classes show what changes with the
view and not with the place. Support vector machines then decide among classes of many photos.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from layermill.scenes.descriptors.layout import BLOCK_WEIGHTS, COLOUR_BINS, COLOUR_WEIGHT, network_blocks
from layermill.scenes.descriptors.neighbours import nearest_columns
from layermill.scenes.matching.matcher import Matches

_MAX_NUISANCE_DIRECTIONS = 512
_MAX_PHOTOS_FITTED = 3000
#: Keeps photos of nearly one colour from having their colour noise magnified.
_MIN_COLOUR_VARIANCE = 0.01

# The settings below were chosen by cross-validation on the training photos of benchmarks/scenes/accuracy.py.
#: Added to the diagonal of the within-class scatter before it is inverted.
_RIDGE = 0.15
#: A value's variance is shrunk towards its block's, as if by this many more photos.
_SHRINKAGE_PHOTOS = 10
#: The share of a class's score that comes from its nearest photo. The rest comes from its centre.
_NEAREST_WEIGHT = 0.3
#: A class's hubness is its mean similarity to this many nearest photos of other classes.
_HUBNESS_PHOTOS = 10
_HUBNESS_PENALTY = 0.6
_MIN_PHOTOS_FOR_SVM = 20
_SVM_GAMMA = 0.2
_SVM_C = 10
#: Brings an SVM's decision values to the scale of the cosines.
_SVM_SCALE = 0.12


@dataclass(frozen=True)
class WhiteningMatcher:
    """Compares standardised descriptors x and y as x·y − (Nx)·(Ny). An embedded photo is x, then Nx.

    Attributes
    ----------
    mean, scale : ndarray
        They standardise a descriptor.
    nuisance : ndarray of shape (directions, values)
        N: the directions in which photos of one class differ.
    centres : ndarray
        Each class's mean embedded photo.
    bias : ndarray
        Added to each class's score, to mark down those that resemble everything.
    large : ndarray
        The classes that have an SVM.
    support : ndarray of shape (references, large classes)
        Each SVM's dual coefficients.
    intercepts : ndarray
        Each SVM's intercept.
    """

    mean: np.ndarray
    scale: np.ndarray
    nuisance: np.ndarray
    centres: np.ndarray
    bias: np.ndarray
    large: np.ndarray
    support: np.ndarray
    intercepts: np.ndarray

    prior_inverse_temperature: ClassVar[float] = 15.0

    @classmethod
    def fit(cls, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> Self:
        """Fit to the references. Of very many, the directions and the SVMs see a balanced sample."""
        mean = descriptors.mean(axis=0)
        scale = feature_scales(descriptors)
        sample = balanced_sample(classes, seed)
        points = (descriptors[sample] - mean) * scale
        gram = points @ points.T
        nuisance = _nuisance_directions(points, gram, classes[sample])
        large, support, intercepts = _fit_svms(gram, sample, classes)

        # The centres and the bias are measured in the space that the rest defines.
        unset = np.empty(0)
        matcher = cls(mean, scale, nuisance, unset, unset, large, support, intercepts)
        embedded = matcher.embed(descriptors)
        embedded /= matcher._norms(embedded)[:, None]
        centres = class_means(embedded, classes)
        _, to_centres = matcher._similarities(embedded[sample], centres)
        return replace(
            matcher, centres=centres, bias=-_HUBNESS_PENALTY * _hubness(to_centres, classes[sample])
        )

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """Map descriptors to the space where photos are compared."""
        points = (descriptors - self.mean) * self.scale
        return np.hstack([points, points @ self.nuisance.T])

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        """Score each class by an embedded photo's cosines to its centre and to its nearest reference."""
        products, cosines = self._similarities(photos, references)
        _, to_centres = self._similarities(photos, self.centres)
        scores = (1 - _NEAREST_WEIGHT) * to_centres + self.bias
        scores += _NEAREST_WEIGHT * _class_maxima(cosines, classes)
        if len(self.large):
            # SVMs favour large classes, so they only reorder those, and the best of them keeps its score.
            decisions = self._svm_decisions(photos, references, products)
            offset = scores[:, self.large].max(axis=1) - decisions.max(axis=1)
            scores[:, self.large] = decisions + offset[:, None]
        predicted = scores.argmax(axis=1)
        nearest = nearest_including_class(cosines, classes == predicted[:, None], top)
        distances = np.maximum(1 - np.take_along_axis(cosines, nearest, axis=1), 0)
        return Matches(predicted, scores, nearest, distances)

    def _svm_decisions(self, photos: np.ndarray, references: np.ndarray, products: np.ndarray) -> np.ndarray:
        size = len(self.mean)
        kernel = _rbf_kernel(products, _squared_norms(photos[:, :size]), _squared_norms(references[:, :size]))
        return _SVM_SCALE * (kernel @ self.support + self.intercepts)

    def _similarities(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the plain dot products of embedded photos, and their cosines after whitening."""
        size = len(self.mean)
        products = rows[:, :size] @ columns[:, :size].T
        whitened = products - rows[:, size:] @ columns[:, size:].T
        return products, whitened / self._norms(rows)[:, None] / self._norms(columns)

    def _norms(self, embedded: np.ndarray) -> np.ndarray:
        """Return the lengths of embedded photos after whitening."""
        size = len(self.mean)
        squared = _squared_norms(embedded[:, :size]) - _squared_norms(embedded[:, size:])
        return np.sqrt(np.maximum(squared, 1e-12))


def nearest_including_class(cosines: np.ndarray, in_class: np.ndarray, top: int) -> np.ndarray:
    """Return the nearest references. If none is `in_class`, the last gives way to the nearest that is."""
    nearest = nearest_columns(-cosines, top)
    lacking = ~np.take_along_axis(in_class, nearest, axis=1).any(axis=1)
    nearest[lacking, -1] = np.where(in_class[lacking], cosines[lacking], -np.inf).argmax(axis=1)
    return nearest


def _hubness(to_centres: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return how well each class's centre suits the nearest photos of other classes."""
    to_others = to_centres.copy()
    to_others[np.arange(len(classes)), classes] = np.nan
    best_first = -np.sort(-to_others, axis=0)  # NaN sorts last
    hubness = np.nanmean(best_first[:_HUBNESS_PHOTOS], axis=0)
    # A class that is unlike all the rest must not gain so much that it collects every poor match.
    return np.maximum(hubness, np.quantile(hubness, 0.1))


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _rbf_kernel(products: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
    """Return the SVMs' kernel from dot products that are at hand, and the squared lengths of both sides."""
    return np.exp(-_SVM_GAMMA * (row_squares[:, None] + column_squares - 2 * products))


def class_means(points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the mean point of each class, for classes numbered from 0."""
    return np.stack([points[classes == code].mean(axis=0) for code in range(classes.max() + 1)])


def _centre_by_class(points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return points - class_means(points, classes)[classes]


def _class_maxima(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each row's largest value among the columns of each class."""
    order = np.argsort(classes, kind="stable")
    _, class_starts = np.unique(classes[order], return_index=True)
    return np.maximum.reduceat(values[:, order], class_starts, axis=1)


def feature_scales(descriptors: np.ndarray) -> np.ndarray:
    """Return factors that even out the network's values, and give each block its share of the variance."""
    variances = descriptors.var(axis=0) + 1e-12
    blocks = network_blocks(variances)
    # With few photos a value's own variance is mostly chance, so its block's is mixed in.
    precisions = 1 / (blocks + blocks.mean(axis=1, keepdims=True) * _SHRINKAGE_PHOTOS / len(descriptors))
    block_variances = (precisions * blocks).sum(axis=1)
    network = precisions * (BLOCK_WEIGHTS / block_variances)[:, None]
    colour_variance = max(variances[-COLOUR_BINS:].sum(), _MIN_COLOUR_VARIANCE)
    colour = np.full(COLOUR_BINS, COLOUR_WEIGHT / colour_variance)
    total_weight = BLOCK_WEIGHTS.sum() + COLOUR_WEIGHT
    return np.sqrt(np.append(network, colour) / total_weight).astype(np.float32)


def balanced_sample(classes: np.ndarray, seed: int) -> np.ndarray:
    """Return all rows or, if they are too many for a dense kernel, equally many of each class."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    rank_in_class = np.arange(len(by_class)) - np.searchsorted(classes[by_class], classes[by_class])
    count = max(_MAX_PHOTOS_FITTED, classes.max() + 1)
    return np.sort(by_class[np.argsort(rank_in_class, kind="stable")[:count]])


def _nuisance_directions(points: np.ndarray, gram: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return N, for which I − NᵀN is proportional to the inverse of the within-class scatter plus a ridge.

    Photos are fewer than values, so the eigenvectors come from `gram`, the points' dot products.
    """
    from scipy.linalg import eigh

    within_class_gram = _centre_by_class(_centre_by_class(gram, classes).T, classes)
    eigenvalues, eigenvectors = eigh(within_class_gram, driver="evd")
    # The directions that are left out all count as the strongest of them.
    too_many = len(eigenvalues) > _MAX_NUISANCE_DIRECTIONS
    floor = eigenvalues[-_MAX_NUISANCE_DIRECTIONS - 1].clip(0) if too_many else 0
    kept = np.flatnonzero(eigenvalues > floor + 1e-4)
    scatter = eigenvalues[kept]
    gains = np.sqrt((scatter - floor) / (scatter + _RIDGE) / scatter)
    return ((eigenvectors[:, kept] * gains).T @ _centre_by_class(points, classes)).astype(np.float32)


def _fit_svms(gram: np.ndarray, sample: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the large classes, and the coefficients and intercept of each one's SVM against the rest."""
    large = np.flatnonzero(np.bincount(classes[sample]) >= _MIN_PHOTOS_FOR_SVM)
    if len(large) < 2:  # there is nothing to reorder
        return large[:0], np.zeros((len(classes), 0), np.float32), np.zeros(0, np.float32)
    from sklearn.svm import SVC

    support = np.zeros((len(classes), len(large)), np.float32)
    intercepts = np.zeros(len(large), np.float32)
    kernel = _rbf_kernel(gram, gram.diagonal(), gram.diagonal()).astype(np.float64)
    for column, code in enumerate(large):
        svm = SVC(kernel="precomputed", C=_SVM_C).fit(kernel, classes[sample] == code)
        support[sample[svm.support_], column] = svm.dual_coef_[0]
        intercepts[column] = svm.intercept_[0]
    return large, support, intercepts
