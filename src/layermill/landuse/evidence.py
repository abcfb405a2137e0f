"""What `auto` knows of a pixel, its own spectrum and the objects around it, and what it concludes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from layermill.gis.execution import Runner
from layermill.gis.raster import Image, Raster
from layermill.landuse.classifiers import Classifier, Examples, Forest, Linear, SupportVectors, probabilities
from layermill.landuse.segmentation import Hierarchy
from layermill.landuse.spectra import Spectra, apply
from layermill.landuse.zonal import object_moments

_PRINCIPAL_MEANS, _SMOOTH_MEANS, _DEVIATIONS, _GRAINS = 10, 24, 4, 3
_TREES = 60


class Surroundings(NamedTuple):
    """For each object: its principal means and grain, its smooth ones' means, and its roughness."""

    principal: np.ndarray
    smooth: np.ndarray
    roughness: np.ndarray


class Context(NamedTuple):
    """For each of some levels: a table that describes its objects, and each thing's row in it."""

    tables: list[Surroundings]
    rows: list[np.ndarray]

    @classmethod
    def of(
        cls, raster: Raster, hierarchy: Hierarchy, levels: Sequence[int], spectra: Spectra, runner: Runner
    ) -> "Context":
        """The things are the objects of the hierarchy's finest level."""
        principal, tables = spectra.principal[:_PRINCIPAL_MEANS], []
        affine, split = np.vstack([principal, spectra.smooth[:_SMOOTH_MEANS]]), len(principal)
        ids, count = hierarchy.ids(levels[0]), hierarchy.count(levels[0])
        finest = object_moments(
            raster, ids, count, partial(_channels, affine), runner, min(_DEVIATIONS, split)
        )
        for level in levels:
            moments = finest if level == levels[0] else finest.pooled(hierarchy.parents(level, levels[0]))
            means, smooth, grain = np.hsplit(moments.means.astype(np.float32), [split, len(affine)])
            # Logarithms, at about the size of the components beside them.
            grain, roughness = 1.5 * np.log(grain + 0.02) + 2, np.log(moments.deviations + 0.05) + 1
            tables.append(
                Surroundings(np.hstack([means, grain]), smooth.copy(), roughness.astype(np.float32))
            )
        return cls(tables, [hierarchy.parents(level) for level in levels])

    def around(self, things: np.ndarray) -> "Context":
        """The context of some of the things alone, small enough to send to a worker."""
        kept = [np.unique(rows[things], return_inverse=True) for rows in self.rows]
        tables = [
            Surroundings(*(part[used] for part in table))
            for table, (used, _) in zip(self.tables, kept, strict=True)
        ]
        return Context(tables, [rows.astype(np.int32) for _, rows in kept])


def _channels(affine: np.ndarray, image: Image) -> np.ndarray:
    """The components, then the grain of the first few: how much a pixel differs from its neighbours.

    Of two opposite neighbours the more alike counts, so that the edge of a field is not grain.
    """
    pixels = image.pixels.reshape(len(image.pixels), -1).astype(np.float32)
    components = apply(affine, pixels).reshape(-1, *image.valid.shape)
    framed = np.pad(components[:_GRAINS], ((0, 0), (1, 1), (1, 1)), "reflect")
    down, across = np.abs(np.diff(framed[:, :, 1:-1], axis=1)), np.abs(np.diff(framed[:, 1:-1], axis=2))
    grain = np.minimum(down[:, 1:], down[:, :-1]) + np.minimum(across[..., 1:], across[..., :-1])
    return np.concatenate([components, grain])


class Evidence(NamedTuple):
    """The (n, features) that each member of a `Panel` is shown."""

    plain: np.ndarray
    pixel: np.ndarray
    smooth: np.ndarray
    context: np.ndarray
    near: np.ndarray

    @classmethod
    def of(cls, spectra: Spectra, pixels: np.ndarray, context: Context) -> "Evidence":
        plain, principal, smooth, shape = spectra.views(pixels)
        levels = [[part[rows] for part in table] for table, rows in zip(*context, strict=True)]
        means, smooth_means, roughness = zip(*levels, strict=True)
        roughness = roughness[-2:]  # that of small objects is mostly chance
        return cls(
            plain,
            np.hstack([principal, shape]),
            np.hstack([smooth, shape, *smooth_means, *roughness]),
            np.hstack([principal, shape, *means, *roughness]),
            np.hstack([principal, shape, means[0], roughness[0]]),
        )

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(view[rows] for view in self))


class Panel(NamedTuple):
    """Five classifiers that err in different ways, in the order of their `Evidence`."""

    plain: SupportVectors
    pixel: Linear
    smooth: Linear
    context: SupportVectors
    near: Forest

    @classmethod
    def fit(
        cls, evidence: Evidence, kinds: np.ndarray, weights: np.ndarray, count: int, seed: int
    ) -> "Panel":
        weights = weights / weights.mean()
        plain, pixel, smooth, context, near = (Examples(view, kinds, weights, count) for view in evidence)
        return cls(
            SupportVectors.fit(plain, 100),
            Linear.fit(pixel, 0.1),
            Linear.fit(smooth, 1),
            SupportVectors.fit(context, 10),
            Forest.fit(near, _TREES, seed, extra_random=True),
        )

    def opinions(self, evidence: Evidence) -> np.ndarray:
        """Each member's probabilities, as (members, n, classes)."""
        members = cast(Sequence[Classifier], self)
        return np.stack([probabilities(*shown) for shown in zip(members, evidence, strict=True)])
