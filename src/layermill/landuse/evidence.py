"""What `auto` knows of a pixel, its own spectrum and the objects around it, and what it concludes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.execution import Runner
from layermill.gis.raster import Image, Raster
from layermill.landuse.classifiers import Classifier, Examples, Forest, Kernel, Linear, probabilities
from layermill.landuse.segmentation import Hierarchy
from layermill.landuse.spectra import Spectra, apply
from layermill.landuse.zonal import object_moments

_PRINCIPAL_MEANS, _SMOOTH_MEANS, _DEVIATIONS = 10, 16, 4
_TREES = 60


class Surroundings(NamedTuple):
    """For each row, over the objects that hold it: means of two views' components, and roughness."""

    principal: np.ndarray
    smooth: np.ndarray
    roughness: np.ndarray


class Context:
    """The objects at some levels of a hierarchy, described once."""

    def __init__(
        self, raster: Raster, hierarchy: Hierarchy, levels: Sequence[int], spectra: Spectra, runner: Runner
    ) -> None:
        principal = spectra.principal[:_PRINCIPAL_MEANS]
        channels = partial(_components, np.vstack([principal, spectra.smooth[:_SMOOTH_MEANS]]))
        ids, count = hierarchy.ids(levels[0]), hierarchy.count(levels[0])
        finest = object_moments(raster, ids, count, channels, runner, min(_DEVIATIONS, len(principal)))
        self._parents, self._tables = [hierarchy.parents(level) for level in levels], []
        for level in levels:
            moments = finest if level == levels[0] else finest.pooled(hierarchy.parents(level, levels[0]))
            means, roughness = moments.means.astype(np.float32), np.log(moments.deviations + 0.05) + 1
            self._tables.append(
                Surroundings(*np.hsplit(means, [len(principal)]), roughness.astype(np.float32))
            )

    def around(self, objects: np.ndarray) -> Surroundings:
        """The surroundings of objects of the hierarchy's finest level."""
        levels = list(zip(self._tables, (parents[objects] for parents in self._parents), strict=True))
        return Surroundings(
            np.hstack([table.principal[at] for table, at in levels]),
            np.hstack([table.smooth[at] for table, at in levels]),
            np.hstack([table.roughness[at] for table, at in levels[-2:]]),  # small objects' is mostly chance
        )


def _components(affine: np.ndarray, image: Image) -> np.ndarray:
    pixels = image.pixels.reshape(len(image.pixels), -1).astype(np.float32)
    return apply(affine, pixels).reshape(-1, *image.valid.shape)


class Evidence(NamedTuple):
    """The (n, features) that each member of a `Panel` is shown."""

    pixel: np.ndarray
    smooth: np.ndarray
    context: np.ndarray

    @classmethod
    def of(cls, spectra: Spectra, pixels: np.ndarray, around: Surroundings) -> "Evidence":
        principal, smooth, shape = spectra.views(pixels)
        return cls(
            np.hstack([principal, shape]),
            np.hstack([smooth, shape, around.smooth, around.roughness]),
            np.hstack([principal, shape, around.principal, around.roughness]),
        )

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(view[rows] for view in self))


@dataclass(frozen=True)
class Panel:
    """Four classifiers that err in different ways."""

    pixel: Linear
    smooth: Linear
    kernel: Kernel
    trees: Forest

    @classmethod
    def fit(
        cls, evidence: Evidence, kinds: np.ndarray, weights: np.ndarray, count: int, seed: int
    ) -> "Panel":
        pixel, smooth, context = (Examples(view, kinds, weights / weights.mean(), count) for view in evidence)
        return cls(
            Linear.fit(pixel, 0.1),
            Linear.fit(smooth, 0.03),
            Kernel.fit(context, 30, seed),
            Forest.fit(context, _TREES, seed, extra_random=True),
        )

    def opinions(self, evidence: Evidence) -> np.ndarray:
        """(2, n, classes): the probabilities from the pixel alone, and from the pixel in its surroundings."""
        members: list[tuple[Classifier, np.ndarray]] = [
            (self.smooth, evidence.smooth),
            (self.kernel, evidence.context),
            (self.trees, evidence.context),
        ]
        surrounded = np.mean([probabilities(member, shown) for member, shown in members], axis=0)
        return np.stack([probabilities(self.pixel, evidence.pixel), surrounded])
