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
from layermill.landuse.accuracy.assessment import Assessment
from layermill.landuse.classify.ensemble import Ensemble
from layermill.landuse.classify.samples import Fold, Samples
from layermill.landuse.features.components import Components
from layermill.landuse.features.pixels import PixelFeatures
from layermill.landuse.features.zonal import renumber, sum_rows, tiles_with_ids
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.learn.modelfile import Arrays

# How many pixels of a finest object vote, on average.
_VOTERS_PER_OBJECT = 1.5
_MAX_UNLABELLED_VOTERS = 20_000
_FOLDS = 5
# A model file's names for the fields of `Components`.
_STORED_COMPONENTS = {
    "principal": "spectra.principal",
    "mnf": "spectra.smooth",
    "normalised": "spectra.shape",
}


@dataclass(frozen=True)
class AutoLearner:
    """What `auto` learns.

    Attributes
    ----------
    components : Components
        The transforms of the bands.
    ensemble : Ensemble
        The classifiers of pixels.
    exponent : float
        The power of the votes that calibrates them, so that probabilities match how often they are right.
    """

    components: Components
    ensemble: Ensemble
    exponent: float = 1.0

    def predict_objects(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """Return the level that is mapped, the finest, and (ids, classes) probabilities of its objects."""
        count = hierarchy.count()
        stride = max(round(np.sqrt(hierarchy.pixels / count / _VOTERS_PER_OBJECT)), 1)
        sums = np.zeros((count + 1, self.ensemble.class_count), np.float32)
        pixels = np.zeros(count + 1)
        windows = tiles(raster.shape)
        tasks = tiles_with_ids(hierarchy.ids(), windows)
        predict_tile = partial(self._predict_tile, raster, stride)
        with threadpool_limits(1):
            for present, means, sizes in runner.map(predict_tile, tasks, "Classifying", len(windows)):
                sums[present] += means * sizes[:, None]
                pixels[present] += sizes
        parents = [hierarchy.parents(level) for level in hierarchy.levels]
        return 0, _calibrated(_vote(sums, pixels, parents), self.exponent)

    def _predict_tile(
        self, raster: Raster, stride: int, task: tuple[Window, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a tile's objects, their mean probabilities and their sizes.

        A lattice of pixels votes, and one pixel of each object that the lattice misses.
        """
        window, ids = task
        local_ids, present, first_pixels = renumber(ids)
        lattice = np.arange(ids.size).reshape(ids.shape)[::stride, ::stride].ravel()
        missed = np.bincount(local_ids.take(lattice), minlength=len(present)) == 0
        voters = np.append(lattice, first_pixels[missed])
        voters = np.sort(voters[ids.take(voters) > 0])
        sums = np.zeros((len(present), self.ensemble.class_count), np.float32)
        if len(voters):
            rows, columns = np.divmod(voters, ids.shape[1])
            features = PixelFeatures.in_tile(
                raster, self.components, rows + window.top, columns + window.left
            )
            sums = sum_rows(self.ensemble.predict_proba(features), local_ids.take(voters), len(present))
        means = sums / sums.sum(axis=1, keepdims=True).clip(1e-9)
        return present, means, np.bincount(local_ids.ravel())

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings and arrays for a model file."""
        arrays = {stored: getattr(self.components, name) for name, stored in _STORED_COMPONENTS.items()}
        return {"sharpness": self.exponent}, {**arrays, **self.ensemble.pack()}

    @classmethod
    def unpack(cls, settings: dict[str, Any], arrays: Arrays) -> "AutoLearner":
        """Rebuild a learner from what `pack` returned."""
        components = Components(**{name: arrays[stored] for name, stored in _STORED_COMPONENTS.items()})
        return cls(components, Ensemble.unpack(arrays), settings["sharpness"])

    def check_shapes(self, bands: int, classes: int) -> None:
        """Classify one made-up pixel, which raises an error if the arrays of a file do not fit together."""
        pixel = open_raster(np.ones((bands, 1, 1), np.float32))
        origin = np.zeros(1, np.intp)
        features = PixelFeatures.in_tile(pixel, self.components, origin, origin)
        self.ensemble.predict_proba(features).reshape(classes)


def train_auto(
    raster: Raster, hierarchy: Hierarchy, samples: Samples, components: Components, runner: Runner, seed: int
) -> tuple[AutoLearner, Assessment | None]:
    """Fit the ensemble, and cross-validate it. Validation calibrates the confidence, and changes no class.

    Parameters
    ----------
    raster, hierarchy, samples, components
        The image, its objects, its labelled pixels and the transforms of its bands.
    runner : Runner
        Its threads share the folds.
    seed : int
        The seed of all random choices.

    Returns
    -------
    learner : AutoLearner
    validation : Assessment or None
        None if no label could be held out.
    """
    folds = samples.folds(_FOLDS, seed)
    pixels = np.stack([samples.rows, samples.columns])
    if folds:
        pixels = np.hstack([pixels, _unlabelled_voters(hierarchy, samples, seed)])
    rows, columns = pixels
    object_ids = hierarchy.ids_at(rows, columns)

    def fit_and_predict(fold: Fold) -> tuple[Ensemble, np.ndarray]:
        ensemble = Ensemble.fit(features, samples, fold.train, components.band_count, seed)
        coarsest = object_ids[-1]
        voters = np.flatnonzero(np.isin(coarsest, coarsest[fold.held_out]))
        probabilities = ensemble.predict_proba(features.take(voters))
        votes = _vote(probabilities, np.ones(len(voters)), [ids[voters] for ids in object_ids])
        return ensemble, votes[np.searchsorted(voters, fold.held_out)]

    with threadpool_limits(1):
        features = PixelFeatures.anywhere(raster, components, rows, columns, runner)
        fits = runner.local.map(fit_and_predict, [samples.everything, *folds], "Training and validating")
        (ensemble, _), *validations = fits
    if not folds:
        return AutoLearner(components, ensemble), None
    held_out = np.concatenate([fold.held_out for fold in folds])
    votes = np.vstack([fold_votes for _, fold_votes in validations])
    exponent = _best_exponent(votes, samples.class_indices[held_out], samples.weights[held_out])
    validation = Assessment.of_samples(samples, held_out, votes.argmax(axis=1))
    return AutoLearner(components, ensemble, exponent), validation


def _vote(sums: np.ndarray, pixels: np.ndarray, object_ids: Sequence[np.ndarray]) -> np.ndarray:
    """Give each row of summed probabilities the mean of its object, added up over the levels."""
    total = np.zeros_like(sums)
    for ids in object_ids:
        sizes = np.bincount(ids, pixels).clip(1e-9).astype(np.float32)
        means = sum_rows(sums, ids, len(sizes)) / sizes[:, None]
        total += means[ids]
    return total


def _calibrated(votes: np.ndarray, exponent: float) -> np.ndarray:
    odds = (votes + 1e-6) ** exponent
    return odds / odds.sum(axis=1, keepdims=True)


def _best_exponent(votes: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    one_hot = np.eye(votes.shape[1], dtype=np.float32)[truth]

    def brier_score(exponent: float) -> float:
        return weights @ np.sum((_calibrated(votes, exponent) - one_hot) ** 2, axis=1)

    return min(np.geomspace(0.5, 3, 12).tolist(), key=brier_score)


def _unlabelled_voters(hierarchy: Hierarchy, samples: Samples, seed: int) -> np.ndarray:
    """Draw the (2, n) rows and columns of other pixels in the samples' objects, which vote on the map too."""
    coarsest = hierarchy.ids(-1)
    holds_sample = np.zeros(hierarchy.count(-1) + 1, bool)
    holds_sample[values_at(coarsest, samples.rows, samples.columns)] = True
    rate = _MAX_UNLABELLED_VOTERS / (holds_sample.mean() * hierarchy.pixels)
    rng = np.random.default_rng(seed)
    drawn = []
    for tile, inside in by_tile(coarsest.shape, samples.rows, samples.columns):
        eligible = holds_sample[coarsest[tile.slices]]
        eligible[samples.rows[inside] - tile.top, samples.columns[inside] - tile.left] = False
        pixels = np.argwhere(eligible) + np.array([tile.top, tile.left])
        drawn.append(pixels[rng.random(len(pixels)) < rate])
    return np.vstack(drawn).T
