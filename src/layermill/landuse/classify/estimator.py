"""The classifiers of objects as a scikit-learn estimator, for tables of your own."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from layermill.landuse.classify.classifiers import TrainingSet, probabilities
from layermill.landuse.classify.objectwise import centre_and_spread, fit_classifier, standardised


class ObjectClassifier(ClassifierMixin, BaseEstimator):
    """Classify the rows of a feature table. Features are standardised, and classes evened out half way.

    Parameters
    ----------
    method : str
        "forest", "knn", "cnn" or "octc". The networks need the extra "deep".
    device : str
        Where networks run: "auto", "cpu", "cuda" or "mps".
    seed : int
        The seed of all random choices.
    """

    def __init__(self, method: str = "forest", *, device: str = "auto", seed: int = 0) -> None:
        self.method = method
        self.device = device
        self.seed = seed

    def fit(self, X: Any, y: Any) -> "ObjectClassifier":
        """Learn from features `X`, of shape (objects, features), and classes `y`. Return this classifier."""
        table, classes = validate_data(self, X, y)
        check_classification_targets(classes)
        self.classes_, class_indices = np.unique(classes, return_inverse=True)
        self.scaling_ = centre_and_spread(table)
        examples = TrainingSet.half_balanced(
            standardised(table, *self.scaling_), class_indices, len(self.classes_)
        )
        self.classifier_ = fit_classifier(self.method, examples, self.seed, self.device)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each object's probability of each of `classes_`."""
        check_is_fitted(self)
        return probabilities(
            self.classifier_, standardised(validate_data(self, X, reset=False), *self.scaling_)
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return each object's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
