"""The matcher for habitats: a Gaussian process whose prior mean is what the class names say.

With no references it would answer as the names do. Each reference corrects the answers for photos like it.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from layermill.scenes.descriptors.neighbours import softmax
from layermill.scenes.matching.knn import gaussian_kernel
from layermill.scenes.matching.matcher import Matches
from layermill.scenes.matching.whitening import (
    balanced_sample,
    class_means,
    feature_scales,
    nearest_including_class,
)
from layermill.scenes.naming.vectors import LOGIT_SCALE

# These were chosen by cross-validation on the training photos of benchmarks/scenes/accuracy.py.
#: SigLIP's share of the distance between two photos. The rest is DINOv2's.
_SIGLIP_SHARE = 0.4
_GAMMA = 0.4
_NOISE = 0.08
#: Brings the names' logits to the scale of the targets, which are 0 and 1.
_NAME_WEIGHT = 0.1
_MIN_VARIANCE = 0.01


@dataclass(frozen=True)
class RegressionMatcher:
    """Kernel ridge regression on what the names leave unexplained.

    Attributes
    ----------
    mean, scale : ndarray
        They standardise a descriptor, which ends with SigLIP's vector.
    names : ndarray of shape (classes, width)
        They turn the end of a standardised descriptor into the prior scores.
    trust : ndarray
        The probability that the names describe the classes, by which `names` are already multiplied.
    coefficients : ndarray of shape (references, classes)
        Each reference's weight in each class's score.
    intercepts : ndarray
        Added to each class's score.
    """

    mean: np.ndarray
    scale: np.ndarray
    names: np.ndarray
    trust: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    prior_inverse_temperature: ClassVar[float] = 8.0

    @classmethod
    def fit(cls, descriptors: np.ndarray, classes: np.ndarray, texts: np.ndarray, seed: int) -> Self:
        """Fit to the references and each class's vector in `texts`. Of very many, a sample is used."""
        count, width = texts.shape
        mean = class_means(descriptors, classes).mean(axis=0)
        siglip_scale = (_SIGLIP_SHARE / max(descriptors[:, -width:].var(axis=0).sum(), _MIN_VARIANCE)) ** 0.5
        dino_scales = (1 - _SIGLIP_SHARE) ** 0.5 * feature_scales(descriptors[:, :-width])
        scale = np.append(dino_scales, np.full(width, siglip_scale)).astype(np.float32)
        sample = balanced_sample(classes, seed)
        points = (descriptors[sample] - mean) * scale

        to_logits = LOGIT_SCALE * (texts - texts.mean(axis=0)) / siglip_scale
        logits = points[:, -width:] @ to_logits.T
        trust = _trust_in_names(logits, classes[sample])
        residuals = np.eye(count)[classes[sample]] - 1 / count - trust * _NAME_WEIGHT * logits

        kernel = gaussian_kernel(points, points, _GAMMA).astype(np.float64)
        typical = kernel.mean(axis=0)
        centred = kernel - typical - typical[:, None] + typical.mean()
        weights = np.linalg.solve(centred + _NOISE * np.eye(len(sample)), residuals - residuals.mean(axis=0))
        coefficients = np.zeros((len(classes), count))
        coefficients[sample] = weights
        arrays = mean, scale, trust * _NAME_WEIGHT * to_logits, trust, coefficients, -typical @ weights
        return cls(*(np.asarray(array, np.float32) for array in arrays))

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """Map descriptors to the space where photos are compared."""
        return (descriptors - self.mean) * self.scale

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        """Score each class by its name and by an embedded photo's likeness to the references."""
        kernel = gaussian_kernel(photos, references, _GAMMA)
        prior = photos[:, -self.names.shape[1] :] @ self.names.T
        scores = prior + kernel @ self.coefficients + self.intercepts
        predicted = scores.argmax(axis=1)
        nearest = nearest_including_class(kernel, classes == predicted[:, None], top)
        return Matches(predicted, scores, nearest, 1 - np.take_along_axis(kernel, nearest, axis=1))


def _trust_in_names(logits: np.ndarray, classes: np.ndarray) -> float:
    """Weigh two explanations of the labels, from even odds: that the names foretell them, or chance does."""
    count = logits.shape[1]
    # Even good names are too sure of themselves, and miss some photos altogether.
    foretold = 0.8 * softmax(logits / 2)[np.arange(len(classes)), classes] + 0.2 / count
    log_odds = np.log(foretold * count).sum()
    return float(np.exp(-np.logaddexp(0, -log_odds)))
