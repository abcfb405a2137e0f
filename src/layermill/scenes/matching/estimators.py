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
from layermill.scenes.descriptors.neighbours import row_blocks
from layermill.scenes.matching.knn import gaussian_kernel, majority_vote, weighted_nearest
from layermill.scenes.matching.lmnn import learn_map, learn_sample_weights

_MAX_LANDMARKS = 1000
_MAX_KERNEL_AXES = 256

# A long descent overfits few samples, so by default its steps grow in number and size with the samples.
# Both rules are empirical. benchmarks/scenes/paper.py and lmnn_speed.py measure them on 300 and 2,400.
_SAMPLES_PER_STEP = 24
_STEPS_RANGE = (60, 300)
_SAMPLES_PER_UNIT_RATE = 2250
_RATE_RANGE = (0.15, 0.8)


class Gist(TransformerMixin, BaseEstimator):
    """Describe each picture by 512 GIST values. Nothing is learnt.

    X is a sequence of grey or RGB arrays of any sizes, or a matrix with one flattened picture a row.

    Parameters
    ----------
    bank : {'half-peak', 'classic'}
        The Gabor filter bank: the paper's, or that of Oliva and Torralba.
    exact : bool
        Filter at full resolution, which is slower and changes a descriptor by under 1%.
    image_shape : tuple of int, optional
        The shape of a flattened picture. By default it is a single line of pixels.

    Examples
    --------
    >>> import numpy as np
    >>> Gist().fit_transform([np.eye(40), np.ones((30, 50, 3))]).shape
    (2, 512)
    """

    def __init__(
        self, bank: str = "half-peak", *, exact: bool = False, image_shape: tuple[int, ...] | None = None
    ) -> None:
        self.bank = bank
        self.exact = exact
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the pictures `X`, and return this estimator."""
        self._pictures(X, reset=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the descriptors of the pictures `X`, with shape (pictures, 512)."""
        pictures = self._pictures(X, reset=False)
        return np.array([gist(pixels, self.bank, exact=self.exact) for pixels in pictures])

    def _pictures(self, X: Any, *, reset: bool) -> list[np.ndarray]:
        if self.bank not in BANKS:
            raise ValueError(f"bank must be {' or '.join(BANKS)}, not {self.bank!r}.")
        is_stack = getattr(X, "ndim", 2) > 2
        is_list_of_pictures = isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) > 1
        if is_stack or is_list_of_pictures:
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

    Each sample's target neighbours are pulled in, and other classes are pushed a margin beyond them
    (Weinberger and Saul 2009). Classes may be of any size.

    Parameters
    ----------
    n_neighbors : int
        How many target neighbours of its own class each sample has.
    push : float
        The share of the loss that pushes other classes away, from 0 to 1.
    kernel : {'linear', 'rbf'}
        With ``'rbf'``, the map acts on the principal axes of a Gaussian kernel.
    gamma : float, optional
        The kernel's coefficient. The default is one over the mean squared distance between samples.
    max_iter : int, optional
        The number of descent steps. The default grows with the samples, from 60 to 300.
    learning_rate : float, optional
        The most by which a step stretches any direction. The default grows likewise, from 0.15 to 0.8.
    random_state : int, RandomState or None
        Draws the kernel's landmarks and each step's samples.

    Attributes
    ----------
    components_ : ndarray
        The map. It applies to the samples or, with a kernel, to their kernel values against `landmarks_`.
    landmarks_ : ndarray
        Up to 1,000 of the training samples, with a kernel.
    gamma_ : float
        The kernel's coefficient as it was used.
    n_iter_ : int
        The number of steps taken.

    Examples
    --------
    Only the first feature tells the classes apart, so the map stretches it more than the second.

    >>> import numpy as np
    >>> y = np.arange(60) % 2
    >>> X = np.column_stack([y, np.random.default_rng(0).normal(0, 20, 60)])
    >>> stretch = np.linalg.norm(LMNN().fit(X, y).components_, axis=0)
    >>> bool(stretch[0] > stretch[1])
    True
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
        """Learn the map from samples `X` and their classes `y`, and return this estimator."""
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        check_scalar(self.push, "push", Real, min_val=0, max_val=1)
        if self.kernel not in ("linear", "rbf"):
            raise ValueError(f"kernel must be linear or rbf, not {self.kernel!r}.")
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=2)
        check_classification_targets(y)
        rng = check_random_state(self.random_state)
        axes = self._fit_kernel(X, rng) if self.kernel == "rbf" else np.eye(X.shape[1])
        self.n_iter_ = self.max_iter or int(np.clip(len(X) // _SAMPLES_PER_STEP, *_STEPS_RANGE))
        learning_rate = self.learning_rate or float(np.clip(len(X) / _SAMPLES_PER_UNIT_RATE, *_RATE_RANGE))
        _, classes = np.unique(y, return_inverse=True)
        matrix = learn_map(
            self._features(X) @ axes,
            classes,
            neighbours=self.n_neighbors,
            push=self.push,
            steps=self.n_iter_,
            learning_rate=learning_rate,
            rng=rng,
        )
        self.components_ = matrix @ axes.T
        self._n_features_out = len(matrix)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the samples `X` after the map."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        return self._features(X) @ self.components_.T

    def _features(self, X: np.ndarray) -> np.ndarray:
        return gaussian_kernel(X, self.landmarks_, self.gamma_) if self.kernel == "rbf" else X

    def _fit_kernel(self, X: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Choose landmarks, and return what turns kernel values into principal coordinates (Nyström)."""
        self.landmarks_ = X[np.sort(rng.permutation(len(X))[:_MAX_LANDMARKS])].astype(np.float64)
        mean_squared_distance = 2 * float(X.var(axis=0).sum())
        self.gamma_ = self.gamma or 1 / (mean_squared_distance or 1)
        values, vectors = np.linalg.eigh(self._features(self.landmarks_))
        kept = np.flatnonzero(values > 1e-8 * values[-1])[-_MAX_KERNEL_AXES:]
        return vectors[:, kept] / np.sqrt(values[kept])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class SampleWeightedLMNN(ClassifierMixin, BaseEstimator):
    """Nearest neighbours with a learnt factor on the distance to each training sample.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours vote. A tie goes to the nearest.
    max_iter : int
        The number of descent steps.
    learning_rate : float
        The size of a step, in the logarithm of a factor.

    Attributes
    ----------
    weights_ : ndarray
        Each training sample's factor. It is large for a sample that misleads its neighbours.
    classes_ : ndarray
        The classes, sorted.

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [1.0], [1.1], [1.2]]
    >>> SampleWeightedLMNN(n_neighbors=3).fit(X, list("aaabbb")).predict([[0.9]]).tolist()
    ['b']
    """

    def __init__(self, n_neighbors: int = 5, *, max_iter: int = 30, learning_rate: float = 0.005) -> None:
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.learning_rate = learning_rate

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights from samples `X` and their classes `y`, and return this estimator."""
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        self.samples_, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, self.codes_ = np.unique(y, return_inverse=True)
        self.weights_ = learn_sample_weights(
            self.samples_, self.codes_, steps=self.max_iter, learning_rate=self.learning_rate
        )
        self.n_iter_ = self.max_iter
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each sample in `X`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        nearest = [
            weighted_nearest(X[block], self.samples_, self.weights_, self.n_neighbors)[0]
            for block in row_blocks(len(X), len(self.samples_))
        ]
        return self.classes_[majority_vote(self.codes_[np.vstack(nearest)])]
