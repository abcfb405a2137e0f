"""The classifiers of `auto`, which err in different ways, and the weight that each has.

Nothing here is chosen by validation. A few polygons cannot rank such choices, and holding one out takes
away just the class that is then tested, which speaks for the wrong class priors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from layermill.landuse.classify.classifiers import (
    Classifier,
    Forest,
    KernelLogistic,
    Logistic,
    TrainingSet,
    packed,
    unpacked,
)
from layermill.landuse.classify.samples import Samples
from layermill.landuse.features.pixels import PixelFeatures
from layermill.learn.modelfile import Arrays, part, prefixed

# These settings were chosen on validation folds of the benchmark scenes (docs/figures.md).
_MEMBER_TYPES = {
    "colour": Forest,
    "texture": Forest,
    "context": Forest,
    "denoised": Logistic,
    "spectrum": KernelLogistic,
    "regions": Forest,
    "region_kernel": KernelLogistic,
}
_TREES = 16
_REGION_TREES = 24
_LOGISTIC_C = 0.2
_KERNEL_C = 30
_REGION_KERNEL_C = 10
_REGION_WEIGHTS = (0.3, 0.1)
_MAX_SAMPLES = 2500
_MIN_PER_CLASS = 20
# Drawn polygons say little of how common a class is, so it weighs only this power of its labelled area.
_AREA_POWER = 0.25
# Polygons are drawn well inside their class, so trees would take any edge for the roughest class. This
# share of the samples is therefore shown in another sample's surroundings.
_AUGMENTED_SHARE = 0.2


class Features(NamedTuple):
    """What the ensemble sees of some pixels: their own features, and those of the regions around them."""

    pixels: PixelFeatures
    regions: np.ndarray

    def take(self, indices: np.ndarray) -> "Features":
        """Return a copy of the features of some of the pixels."""
        return Features(self.pixels.take(indices), self.regions[indices])

    def tables(self) -> list[np.ndarray]:
        """Return the table of each member."""
        with_regions = [np.hstack([own, self.regions]) for own in (self.pixels.context, self.pixels.texture)]
        return [*self.pixels, *with_regions]


@dataclass(frozen=True)
class Ensemble:
    """One classifier for each table of `Features`, and their weights, which add up to 1.

    A model file of format 1 has only the first five, which see no regions.
    """

    members: Sequence[Classifier]
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        features: Features,
        samples: Samples,
        train: np.ndarray,
        bands: int,
        seed: int,
        size: int = _MAX_SAMPLES,
    ) -> "Ensemble":
        """Learn from about `size` of the samples numbered in `train`, in an image of so many `bands`."""
        rng = np.random.default_rng(seed)
        classes = samples.class_indices[train]
        class_weights = np.bincount(classes, samples.weights[train]) ** _AREA_POWER
        quotas = np.maximum(size * class_weights / class_weights.sum(), _MIN_PER_CLASS)
        drawn = rng.random(len(train)) * np.bincount(classes)[classes] < quotas[classes]
        classes = classes[drawn]
        chosen = features.take(train[drawn])
        weights = class_weights[classes] / np.bincount(classes)[classes]
        weights /= weights.mean()
        *for_trees, denoised, spectrum, regions, region_kernel = (
            TrainingSet(table, classes, weights, len(samples.classes)) for table in chosen.tables()
        )
        targets, sources = rng.integers(len(classes), size=(2, int(_AUGMENTED_SHARE * len(classes))))
        chosen.pixels.swap_surroundings(targets, sources)  # in place, so in `for_trees` alone
        members: list[Classifier] = [
            *(Forest.fit(each, _TREES, seed, extra_random=True) for each in for_trees),
            Logistic.fit(denoised, _LOGISTIC_C),
            KernelLogistic.fit(spectrum, _KERNEL_C, seed),
            Forest.fit(regions, _REGION_TREES, seed, extra_random=True),
            KernelLogistic.fit(region_kernel, _REGION_KERNEL_C, seed),
        ]
        return cls(members, _member_weights(bands))

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(cast(KernelLogistic, self.members[-1]).intercepts)

    @property
    def sees_regions(self) -> bool:
        """Whether any member looks at `Features.regions`."""
        return len(self.members) > len(PixelFeatures._fields)

    def predict_proba(self, features: Features) -> np.ndarray:
        """Return the (pixels, classes) weighted mean of the members' probabilities."""
        parts = zip(self.members, self.weights, features.tables()[: len(self.members)], strict=True)
        return cast(np.ndarray, sum(weight * member.predict_proba(table) for member, weight, table in parts))

    def pack(self) -> Arrays:
        """Return the arrays for a model file, which calls the weights "says"."""
        arrays = {"says": self.weights}
        for name, member in zip(_MEMBER_TYPES, self.members, strict=False):
            arrays |= prefixed(name, packed(member))
        return arrays

    @classmethod
    def unpack(cls, arrays: Arrays) -> "Ensemble":
        """Rebuild an ensemble from what `pack` returned."""
        named = list(_MEMBER_TYPES.items())[: len(arrays["says"])]
        return cls([unpacked(member_type, part(name, arrays)) for name, member_type in named], arrays["says"])


def _member_weights(bands: int) -> np.ndarray:
    """Favour the trees on a few bands. Many hold faint differences that only sums over them bring out."""
    regressions = np.interp(bands, [30, 100], [0.15, 0.8])
    forest = (1 - regressions) / 3
    of_pixels = np.array([forest, forest, forest, 0.6 * regressions, 0.4 * regressions])
    return np.append((1 - sum(_REGION_WEIGHTS)) * of_pixels, _REGION_WEIGHTS).astype(np.float32)
