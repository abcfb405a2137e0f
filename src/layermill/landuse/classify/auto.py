"""The default method: classify pixels in the light of their surroundings, then let objects vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import values_at
from layermill.gis.raster.reader import Raster, open_raster
from layermill.gis.tiles import Window, by_tile, tiles
from layermill.landuse.classify.assessment import Assessment
from layermill.landuse.classify.ensemble import Panel
from layermill.landuse.classify.levels import holders_at
from layermill.landuse.classify.samples import Fold, Samples
from layermill.landuse.features.components import Spectra
from layermill.landuse.features.pixels import Evidence
from layermill.landuse.features.zonal import localise, sum_rows, with_ids
from layermill.landuse.segmentation.multiresolution import Hierarchy
from layermill.learn.modelfile import Arrays, part, prefixed

_VOTERS_AN_OBJECT = 1.5
_MOST_BYSTANDERS = 20_000
_FOLDS = 5


@dataclass(frozen=True)
class Auto:
    """`sharpness` is the power that makes probabilities match how often they are right."""

    spectra: Spectra
    panel: Panel
    sharpness: float = 1.0

    def classify(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """The level that is mapped (the finest), and the (ids, classes) probabilities of its objects."""
        count, windows = hierarchy.count(), tiles(raster.shape)
        stride = max(round(np.sqrt(hierarchy.pixels / count / _VOTERS_AN_OBJECT)), 1)
        sums, pixels = np.zeros((count + 1, self.panel.class_count), np.float32), np.zeros(count + 1)
        polling, tasks = partial(self._poll, raster, stride), with_ids(hierarchy.ids(), windows)
        with threadpool_limits(1):
            for present, means, sizes in runner.map(polling, tasks, "Classifying", len(windows)):
                sums[present] += means * sizes[:, None]
                pixels[present] += sizes
        holders = [hierarchy.parents(level) for level in range(len(hierarchy.tables))]
        return 0, _sharpened(_voted(sums, pixels, holders), self.sharpness)

    def _poll(
        self, raster: Raster, stride: int, task: tuple[Window, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A tile's objects, their mean probabilities and their sizes.

        A lattice of pixels votes, and one pixel of each object that the lattice misses.
        """
        window, (local, present, firsts) = task[0], localise(task[1])
        lattice = np.arange(local.size).reshape(local.shape)[::stride, ::stride].ravel()
        picks = np.append(lattice, firsts[np.bincount(local.take(lattice), minlength=len(present)) == 0])
        picks = np.sort(picks[present[local.take(picks)] > 0])
        sums = np.zeros((len(present), self.panel.class_count), np.float32)
        if len(picks):
            rows, columns = np.divmod(picks, local.shape[1])
            evidence = Evidence.of(raster, self.spectra, rows + window.top, columns + window.left)
            sums = sum_rows(self.panel.opinion(evidence), local.take(picks), len(present))
        means = sums / sums.sum(axis=1, keepdims=True).clip(1e-9)
        return present, means, np.bincount(local.ravel())

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        return {"sharpness": self.sharpness}, prefixed("spectra", vars(self.spectra)) | dict(
            self.panel.pack()
        )

    @classmethod
    def unpack(cls, settings: dict[str, Any], arrays: Arrays) -> "Auto":
        return cls(Spectra(**part("spectra", arrays)), Panel.unpack(arrays), settings["sharpness"])

    def rehearse(self, bands: int, classes: int) -> None:
        """Classify one made-up pixel, which raises an error if the arrays of a file do not fit together."""
        pixel, origin = open_raster(np.ones((bands, 1, 1), np.float32)), np.zeros(1, np.intp)
        self.panel.opinion(Evidence.of(pixel, self.spectra, origin, origin)).reshape(classes)


def _voted(sums: np.ndarray, counts: np.ndarray, holders: Sequence[np.ndarray]) -> np.ndarray:
    """For each row, the mean probability in the object that holds it, added up over the levels."""
    total = np.zeros_like(sums)
    for holder in holders:
        sizes = np.bincount(holder, counts).clip(1e-9).astype(np.float32)
        total += (sum_rows(sums, holder, len(sizes)) / sizes[:, None])[holder]
    return total


def _sharpened(odds: np.ndarray, power: float) -> np.ndarray:
    odds = (odds + 1e-6) ** power
    return odds / odds.sum(axis=1, keepdims=True)


def train_auto(
    raster: Raster, hierarchy: Hierarchy, samples: Samples, spectra: Spectra, runner: Runner, seed: int
) -> tuple[Auto, Assessment | None]:
    """Fit, and validate. Validation sets the confidence, and changes no class."""
    folds, (rows, columns) = samples.folds(_FOLDS, seed), (samples.rows, samples.columns)
    if folds:
        rows, columns = np.hstack([[rows, columns], _bystanders(hierarchy, samples, seed)])
    holders = holders_at(hierarchy, rows, columns)

    def attempt(fold: Fold) -> tuple[Panel, np.ndarray]:
        panel = Panel.fit(evidence, samples, fold.train, spectra.band_count, seed)
        near = np.flatnonzero(np.isin(holders[-1], holders[-1][fold.held_out]))
        voted = _voted(
            panel.opinion(evidence.take(near)), np.ones(len(near)), [each[near] for each in holders]
        )
        return panel, voted[np.searchsorted(near, fold.held_out)]

    with threadpool_limits(1):
        evidence = Evidence.anywhere(raster, spectra, rows, columns, runner)
        (panel, _), *tried = runner.local.map(
            attempt, [samples.everything, *folds], "Training and validating"
        )
    if not folds:
        return Auto(spectra, panel), None
    held_out, odds = np.concatenate([fold.held_out for fold in folds]), np.vstack([odds for _, odds in tried])
    sharpness = _best_sharpness(odds, samples.kinds[held_out], samples.weights[held_out])
    return Auto(spectra, panel, sharpness), Assessment.of_samples(samples, held_out, odds.argmax(axis=1))


def _bystanders(hierarchy: Hierarchy, samples: Samples, seed: int) -> np.ndarray:
    """(2, n) rows and columns of other pixels in the largest objects that hold a sample. They vote too."""
    largest, rng, found = hierarchy.ids(-1), np.random.default_rng(seed), []
    wanted = np.zeros(hierarchy.count(-1) + 1, bool)
    wanted[values_at(largest, samples.rows, samples.columns)] = True
    rate = _MOST_BYSTANDERS / (wanted.mean() * hierarchy.pixels)
    for tile, inside in by_tile(largest.shape, samples.rows, samples.columns):
        near = wanted[largest[tile.slices]]
        near[samples.rows[inside] - tile.top, samples.columns[inside] - tile.left] = False
        pixels = np.array(np.nonzero(near))
        found.append(pixels[:, rng.random(pixels.shape[1]) < rate] + [[tile.top], [tile.left]])
    return np.hstack(found)


def _best_sharpness(odds: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The one at which held-out probabilities have the least Brier score."""
    powers, wanted = np.geomspace(0.5, 3, 12).tolist(), np.eye(odds.shape[1], dtype=np.float32)[truth]
    return min(powers, key=lambda power: weights @ np.sum((_sharpened(odds, power) - wanted) ** 2, axis=1))
