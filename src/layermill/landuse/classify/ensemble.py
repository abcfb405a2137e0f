"""The classifiers of `auto`, which err in different ways, and the weight that each has.

Nothing here is chosen by validation. A few polygons cannot rank such choices, and holding one out takes
away just the class that is then tested, which speaks for the wrong class priors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from layermill.landuse.classify.classifiers import (
    Classifier,
    Forest,
    KernelLogistic,
    Logistic,
    TrainingSet,
    packed,
    probabilities,
    unpacked,
)
from layermill.landuse.classify.samples import Samples
from layermill.landuse.features.pixels import PixelFeatures
from layermill.learn.modelfile import Arrays, part, prefixed

# These settings were chosen on validation folds of the benchmark scenes (docs/figures.md).
_MEMBER_TYPES = (Forest, Forest, Forest, Logistic, KernelLogistic)
_TREES = 16
_LOGISTIC_C = 0.2
_KERNEL_C = 30
_MAX_SAMPLES = 2500
_MIN_PER_CLASS = 20
# Polygons are drawn well inside their class, so trees would take any edge for the roughest class. This
# share of the samples is therefore shown in another sample's surroundings.
_AUGMENTED_SHARE = 0.2


@dataclass(frozen=True)
class Ensemble:
    """One classifier for each table of `PixelFeatures`, and their weights, which add up to 1."""

    members: Sequence[Classifier]
    weights: np.ndarray

    @classmethod
    def fit(
        cls, features: PixelFeatures, samples: Samples, train: np.ndarray, bands: int, seed: int
    ) -> "Ensemble":
        """Learn from the samples whose indices are `train`, in an image of so many `bands`.

        A class weighs the root of its labelled area, since drawn polygons say little of how common it is.
        """
        rng = np.random.default_rng(seed)
        classes = samples.class_indices[train]
        class_weights = np.sqrt(np.bincount(classes, samples.weights[train]))
        quotas = np.maximum(_MAX_SAMPLES * class_weights / class_weights.sum(), _MIN_PER_CLASS)
        drawn = rng.random(len(train)) * np.bincount(classes)[classes] < quotas[classes]
        classes = classes[drawn]
        tables = features.take(train[drawn])
        targets, sources = rng.integers(len(classes), size=(2, int(_AUGMENTED_SHARE * len(classes))))
        tables.swap_surroundings(targets, sources)
        weights = class_weights[classes] / np.bincount(classes)[classes]
        weights /= weights.mean()
        *for_trees, denoised, spectrum = (
            TrainingSet(table, classes, weights, len(samples.classes)) for table in tables
        )
        members: list[Classifier] = [Forest.fit(each, _TREES, seed, extra_random=True) for each in for_trees]
        members.append(Logistic.fit(denoised, _LOGISTIC_C))
        members.append(KernelLogistic.fit(spectrum, _KERNEL_C, seed))
        return cls(members, _member_weights(bands))

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(cast(KernelLogistic, self.members[-1]).intercepts)

    def predict_proba(self, features: PixelFeatures) -> np.ndarray:
        """Return the (pixels, classes) weighted mean of the members' probabilities."""
        parts = zip(self.members, self.weights, features, strict=True)
        return cast(np.ndarray, sum(weight * probabilities(member, table) for member, weight, table in parts))

    def pack(self) -> Arrays:
        """Return the arrays for a model file, which calls the weights "says"."""
        arrays = {"says": self.weights}
        for name, member in zip(PixelFeatures._fields, self.members, strict=True):
            arrays |= prefixed(name, packed(member))
        return arrays

    @classmethod
    def unpack(cls, arrays: Arrays) -> "Ensemble":
        """Rebuild an ensemble from what `pack` returned."""
        named = zip(PixelFeatures._fields, _MEMBER_TYPES, strict=True)
        return cls([unpacked(member_type, part(name, arrays)) for name, member_type in named], arrays["says"])


def _member_weights(bands: int) -> np.ndarray:
    """Favour the trees on a few bands. Many hold faint differences that only sums over them bring out."""
    regressions = np.interp(bands, [30, 100], [0.15, 0.8])
    forest = (1 - regressions) / 3
    return np.array([forest, forest, forest, 0.6 * regressions, 0.4 * regressions], np.float32)
