"""The default method: classify pixels in the light of their surroundings, then let objects vote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import values_at
from layermill.gis.raster.image import Raster
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import by_tile, tiles
from layermill.landuse.classify.ensemble import Ensemble, Features
from layermill.landuse.classify.folds import Fold, Trials, make_folds, survey_pixels
from layermill.landuse.classify.regions import Lattice, Regions, stride_for
from layermill.landuse.classify.samples import Samples
from layermill.landuse.features.components import Components
from layermill.landuse.features.pixels import PixelFeatures
from layermill.landuse.features.zonal import sum_rows, tiles_with_ids
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.learn.modelfile import Arrays

# How many pixels of a finest object vote, on average.
_VOTERS_PER_OBJECT = 1.5
_MAX_STRIDE_PX = 6
# Chosen on validation folds (docs/figures.md).
_SELECTIVITY = 8
_MAX_UNLABELLED_VOTERS = 3000
_FOLDS = 4
_REPEATS = 2
_SAMPLES_PER_FOLD = 1000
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
    selectivity : float
        How far an object disregards the vote of a larger one that is unlike it. With 0, all count equally.
    measured : tuple or None
        The training image's objects and regions, which spare measuring it again.
    """

    components: Components
    ensemble: Ensemble
    exponent: float = 1.0
    selectivity: float = _SELECTIVITY
    measured: tuple[Hierarchy, Regions] | None = field(default=None, compare=False)

    def predict_objects(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """Return the level that is mapped, the finest, and (ids, classes) probabilities of its objects."""
        regions = None
        if self.measured and self.measured[0] is hierarchy:
            regions = self.measured[1]
        elif self.ensemble.sees_regions:
            regions = Regions.measure(raster, hierarchy, self.components, runner)
        return 0, _calibrated(self._votes(raster, hierarchy, regions, runner), self.exponent)

    def _votes(
        self, raster: Raster, hierarchy: Hierarchy, regions: Regions | None, runner: Runner
    ) -> np.ndarray:
        """Return the (ids, classes) votes for the finest objects."""
        stride = stride_for(hierarchy, 0, _VOTERS_PER_OBJECT, _MAX_STRIDE_PX if regions else np.inf)
        sums = np.zeros((hierarchy.count() + 1, self.ensemble.class_count), np.float32)
        pixels = np.zeros(len(sums))
        windows = tiles(raster.shape)

        def tasks() -> Iterator[tuple[Lattice, np.ndarray]]:
            for window, ids in tiles_with_ids(hierarchy.ids(), windows):
                lattice = Lattice.over(window, ids, stride)
                yield lattice, regions.around(lattice.ids) if regions else np.empty((len(lattice.ids), 0))

        with threadpool_limits(1):
            predict_tile = partial(replace(self, measured=None)._predict_tile, raster)
            found = runner.map(predict_tile, tasks(), "Classifying", len(windows))
            for ids, tile_sums, sizes in found:
                sums[ids] += tile_sums
                pixels[ids] += sizes
        parents = [hierarchy.parents(level) for level in hierarchy.levels]
        return _vote(sums, pixels, parents, self.selectivity)

    def _predict_tile(
        self, raster: Raster, task: tuple[Lattice, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a tile's objects, the probabilities summed over each, and their sizes."""
        lattice, regions = task
        found = np.zeros((0, self.ensemble.class_count), np.float32)
        if len(lattice.rows):
            own = PixelFeatures.in_tile(raster, self.components, lattice.rows, lattice.columns)
            found = self.ensemble.predict_proba(Features(own, regions[lattice.objects]))
        return lattice.ids, lattice.sums(found), lattice.sizes

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings and arrays for a model file."""
        arrays = {stored: getattr(self.components, name) for name, stored in _STORED_COMPONENTS.items()}
        settings = {"sharpness": self.exponent, "selectivity": self.selectivity}
        return settings, {**arrays, **self.ensemble.pack()}

    @classmethod
    def unpack(cls, settings: dict[str, Any], arrays: Arrays) -> "AutoLearner":
        """Rebuild a learner from what `pack` returned."""
        components = Components(**{name: arrays[stored] for name, stored in _STORED_COMPONENTS.items()})
        return cls(components, Ensemble.unpack(arrays), settings["sharpness"], settings.get("selectivity", 0))

    def check_shapes(self, bands: int, classes: int) -> None:
        """Classify one made-up pixel, which raises an error if the arrays of a file do not fit together."""
        pixel = open_raster(np.ones((bands, 1, 1), np.float32))
        one_object = replace(Hierarchy.of_one_level(np.ones((1, 1), np.int32), 1), pixels=1)
        self.predict_objects(pixel, one_object, Runner(1))[1].reshape(2, classes)


def train_auto(
    raster: Raster, hierarchy: Hierarchy, samples: Samples, components: Components, runner: Runner, seed: int
) -> tuple[AutoLearner, Trials | None]:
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
    trials : Trials or None
        None if the samples are not to be validated.
    """
    folds = make_folds(samples, _FOLDS, _REPEATS, seed) if samples.validates else []
    survey = voters = np.empty((2, 0), np.intp)
    if samples.validates:
        survey = survey_pixels(hierarchy, samples, seed)
        voters = _unlabelled_voters(hierarchy, samples, seed)
    rows, columns = np.hstack([[samples.rows, samples.columns], survey, voters])
    surveyed = len(samples.rows) + np.arange(survey.shape[1])
    object_ids = hierarchy.ids_at(rows, columns)
    is_unlabelled = np.arange(len(rows)) >= len(samples.rows)

    def votes_for(ensemble: Ensemble, wanted: np.ndarray) -> np.ndarray:
        """Classify some pixels as the map would, with the unlabelled pixels of their objects."""
        coarsest = object_ids[-1]
        voters = np.union1d(wanted, np.flatnonzero(is_unlabelled & np.isin(coarsest, coarsest[wanted])))
        probabilities = ensemble.predict_proba(features.take(voters))
        local_ids = [np.unique(ids[voters], return_inverse=True)[1] for ids in object_ids]
        votes = _vote(probabilities, np.ones(len(voters)), local_ids, _SELECTIVITY)
        return _calibrated(votes[np.searchsorted(voters, wanted)], 1)

    def fit(fold: Fold) -> Ensemble | np.ndarray:
        if not len(fold.held_out):
            return Ensemble.fit(features, samples, fold.train, components.band_count, seed)
        trial = Ensemble.fit(features, samples, fold.train, components.band_count, seed, _SAMPLES_PER_FOLD)
        return votes_for(trial, fold.held_out)

    with threadpool_limits(1):
        regions = Regions.measure(raster, hierarchy, components, runner)
        own = PixelFeatures.anywhere(raster, components, rows, columns, runner)
        features = Features(own, regions.around(object_ids[0]))
        fits = runner.local.map(fit, [Fold.everything(samples), *folds], "Training and validating")
        ensemble, *fold_votes = cast(Iterator[Any], fits)
        learner = AutoLearner(components, ensemble, measured=(hierarchy, regions))
        if not samples.validates:
            return learner, None
        trials = Trials.of(list(zip(folds, fold_votes, strict=True)), survey, votes_for(ensemble, surveyed))
    if not folds:
        return learner, trials
    truth = samples.class_indices[trials.held_out]
    exponent = _best_exponent(trials.probabilities, truth, samples.weights[trials.held_out])
    return replace(learner, exponent=exponent), trials


def _vote(
    sums: np.ndarray, pixels: np.ndarray, object_ids: Sequence[np.ndarray], selectivity: float
) -> np.ndarray:
    """Give each row of summed probabilities the mean of its object, added up over the levels, finest first.

    A level counts by a power of its likeness to the finest (Bhattacharyya's coefficient). So a doubtful
    speck follows the field around it, and a plain river does not follow the forest.
    """

    def means(ids: np.ndarray) -> np.ndarray:
        sizes = np.bincount(ids, pixels).clip(1e-9).astype(np.float32)
        return (sum_rows(sums, ids, len(sizes)) / sizes[:, None])[ids]

    own = means(object_ids[0])
    total = own.copy()
    for ids in object_ids[1:]:
        around = means(ids)
        likeness = np.einsum("ij->i", np.sqrt(own * around))
        total += around * likeness[:, None] ** selectivity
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
