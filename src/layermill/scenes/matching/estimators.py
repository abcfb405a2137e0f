"""GIST and large-margin nearest neighbour as scikit-learn estimators."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from layermill.scenes.descriptors.gabor import BANKS
from layermill.scenes.descriptors.gist import gist
from layermill.scenes.matching.lmnn import learn_map, learn_sample_weights, row_blocks
from layermill.scenes.matching.voting import gaussian_kernel, vote, weighted_nearest

_MOST_LANDMARKS = 1000
_MOST_KERNEL_AXES = 256


class Gist(TransformerMixin, BaseEstimator):
    """Pictures to 512 GIST values each. Nothing is learnt.

    X is a sequence of grey or RGB arrays of any sizes. A two-dimensional X holds one flattened picture a
    row, of `image_shape`, or else a single line of pixels. `bank` is `half-peak` or `classic`. `exact`
    filters at full resolution, which is slower and changes the values by under 1%.
    """

    def __init__(
        self, bank: str = "half-peak", *, exact: bool = False, image_shape: tuple[int, ...] | None = None
    ) -> None:
        self.bank = bank
        self.exact = exact
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        self._pictures(X, reset=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.array(
            [gist(pixels, self.bank, exact=self.exact) for pixels in self._pictures(X, reset=False)]
        )

    def _pictures(self, X: Any, *, reset: bool) -> list[np.ndarray]:
        if self.bank not in BANKS:
            raise ValueError(f"bank must be {' or '.join(BANKS)}, not {self.bank!r}.")
        if getattr(X, "ndim", 2) > 2 or (isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1):
            return [np.asarray(pixels) for pixels in X]
        return [row.reshape(self.image_shape or (1, -1)) for row in validate_data(self, X, reset=reset)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class LMNN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Large-margin nearest neighbour: a map after which a sample's neighbours share its class.

    `n_neighbors` same-class targets are pulled in, and other classes are pushed a margin beyond them;
    `push` is the share of the loss that pushing gets. With `kernel="rbf"` the map acts on the kernel's
    principal axes, and `gamma` defaults to one over the mean squared distance between samples.
    Descent takes `max_iter` steps, and none stretches a direction by more than `learning_rate`. By
    default both grow with the number of samples, because a long descent overfits few.
    Classes of any size are allowed.

    After fitting, `components_` is the map. It applies to the samples, or with a kernel to their
    kernel values against `landmarks_`.
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        push: float = 0.15,
        kernel: str = "linear",
        gamma: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.push = push
        self.kernel = kernel
        self.gamma = gamma
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        check_scalar(self.push, "push", Real, min_val=0, max_val=1)
        if self.kernel not in ("linear", "rbf"):
            raise ValueError(f"kernel must be linear or rbf, not {self.kernel!r}.")
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=2)
        check_classification_targets(y)
        random = check_random_state(self.random_state)
        axes = self._fit_kernel(X, random) if self.kernel == "rbf" else np.eye(X.shape[1])
        self.n_iter_ = self.max_iter or int(np.clip(len(X) // 24, 60, 300))
        matrix = learn_map(
            self._lifted(X) @ axes,
            np.unique(y, return_inverse=True)[1],
            neighbours=self.n_neighbors,
            push=self.push,
            steps=self.n_iter_,
            rate=self.learning_rate or float(np.clip(len(X) / 2250, 0.15, 0.8)),
            random=random,
        )
        self.components_ = matrix @ axes.T
        self._n_features_out = len(matrix)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._lifted(validate_data(self, X, reset=False, dtype=np.float64)) @ self.components_.T

    def _lifted(self, X: np.ndarray) -> np.ndarray:
        return gaussian_kernel(X, self.landmarks_, self.gamma_) if self.kernel == "rbf" else X

    def _fit_kernel(self, X: np.ndarray, random: np.random.RandomState) -> np.ndarray:
        """Choose landmarks, and return what turns kernel values into principal coordinates (Nyström)."""
        self.landmarks_ = X[np.sort(random.permutation(len(X))[:_MOST_LANDMARKS])].astype(np.float64)
        self.gamma_ = self.gamma or 1 / (2 * float(X.var(axis=0).sum()) or 1)
        values, vectors = np.linalg.eigh(self._lifted(self.landmarks_))
        kept = np.flatnonzero(values > 1e-8 * values[-1])[-_MOST_KERNEL_AXES:]
        return vectors[:, kept] / np.sqrt(values[kept])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class SampleWeightedLMNN(ClassifierMixin, BaseEstimator):
    """Nearest neighbours with a learnt factor, `weights_`, on the distance to each training sample."""

    def __init__(self, n_neighbors: int = 5, *, max_iter: int = 30, learning_rate: float = 0.005) -> None:
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.learning_rate = learning_rate

    def fit(self, X: Any, y: Any) -> Self:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        self.samples_, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, self.codes_ = np.unique(y, return_inverse=True)
        self.weights_ = learn_sample_weights(
            self.samples_, self.codes_, steps=self.max_iter, rate=self.learning_rate
        )
        self.n_iter_ = self.max_iter
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        nearest = [
            weighted_nearest(X[block], self.samples_, self.weights_, self.n_neighbors)[0]
            for block in row_blocks(len(X), len(self.samples_))
        ]
        return self.classes_[vote(self.codes_[np.vstack(nearest)])]
