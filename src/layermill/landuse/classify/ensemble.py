"""The classifiers of `auto`, which err in different ways, and the say that each has.

Nothing here is chosen by validation. A few polygons cannot rank such choices, and holding one out takes
away just the class that is then tested, which speaks for the wrong class priors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from layermill.landuse.classify.classifiers import (
    Classifier,
    Examples,
    Forest,
    Linear,
    Radial,
    packed,
    probabilities,
)
from layermill.landuse.classify.samples import Samples
from layermill.landuse.features.pixels import Evidence
from layermill.learn.modelfile import Arrays, part, prefixed

_KINDS = (Forest, Forest, Forest, Linear, Radial)
_TREES = 16
_MOST_SAMPLES, _LEAST_PER_CLASS = 2500, 20
# Polygons are drawn well inside their class, so trees would take any edge for the roughest class.
_TRANSPLANTED = 0.2


def _says(bands: int) -> np.ndarray:
    """Trees do best on a few bands. Many bands hold faint differences that only sums over them bring out."""
    regressions = np.interp(bands, [30, 100], [0.15, 0.8])
    return np.array([(1 - regressions) / 3] * 3 + [0.6 * regressions, 0.4 * regressions], np.float32)


@dataclass(frozen=True)
class Panel:
    """A member for each view of the `Evidence`."""

    members: Sequence[Classifier]
    says: np.ndarray

    @classmethod
    def fit(cls, evidence: Evidence, samples: Samples, rows: np.ndarray, bands: int, seed: int) -> "Panel":
        """Learn from some of `rows`. A class weighs the root of its labelled area, since drawn polygons say
        little of how common it is."""
        kinds, count = samples.kinds[rows], len(samples.classes)
        shares = np.sqrt(np.bincount(kinds, samples.weights[rows]))
        quotas = np.maximum(_MOST_SAMPLES * shares / shares.sum(), _LEAST_PER_CLASS)
        rng = np.random.default_rng(seed)
        rows = rows[rng.random(len(rows)) * np.bincount(kinds)[kinds] < quotas[kinds]]
        kinds, shown = samples.kinds[rows], evidence.take(rows)
        shown.transplant(*rng.integers(len(rows), size=(2, int(_TRANSPLANTED * len(rows)))))
        weights = shares[kinds] / np.bincount(kinds)[kinds]
        *for_trees, denoised, spectrum = (
            Examples(view, kinds, weights / weights.mean(), count) for view in shown
        )
        forests = [Forest.fit(examples, _TREES, seed, extra_random=True) for examples in for_trees]
        return cls([*forests, Linear.fit(denoised, 0.2), Radial.fit(spectrum, 30, seed)], _says(bands))

    @property
    def class_count(self) -> int:
        return len(cast(Radial, self.members[-1]).intercepts)

    def opinion(self, evidence: Evidence) -> np.ndarray:
        """The (pixels, classes) probabilities."""
        shown = zip(self.members, self.says, evidence, strict=True)
        return cast(np.ndarray, sum(say * probabilities(member, view) for member, say, view in shown))

    def pack(self) -> Arrays:
        arrays = {"says": self.says}
        for name, member in zip(Evidence._fields, self.members, strict=True):
            arrays |= prefixed(name, packed(member))
        return arrays

    @classmethod
    def unpack(cls, arrays: Arrays) -> "Panel":
        members = [kind(**part(name, arrays)) for name, kind in zip(Evidence._fields, _KINDS, strict=True)]
        return cls(members, arrays["says"])
