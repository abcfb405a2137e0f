"""The default method: classify pixels in the light of their surroundings, then let objects vote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from layermill.gis.parallel.blas import one_blas_thread
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import values_at
from layermill.gis.raster.image import Raster
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window, by_tile, spans, tiles
from layermill.landuse.classify.ensemble import Ensemble, Features
from layermill.landuse.classify.folds import Fold, Trials, make_folds, survey_pixels
from layermill.landuse.classify.regions import Lattice, Regions, stride_for
from layermill.landuse.classify.samples import Samples
from layermill.landuse.features.components import Components
from layermill.landuse.features.pixels import PixelFeatures
from layermill.landuse.features.zonal import add_rows, sum_rows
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
_OBJECTS_AT_ONCE = 2**16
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
        The training image, its objects and its regions, which spare measuring it again.
    """

    components: Components
    ensemble: Ensemble
    exponent: float = 1.0
    selectivity: float = _SELECTIVITY
    measured: tuple[Raster, Hierarchy, Regions] | None = field(default=None, compare=False)

    def predict_objects(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """Return the level that is mapped, the finest, and (ids, classes) probabilities of its objects."""
        regions = None
        if self.measured and self.measured[0] is raster and self.measured[1] is hierarchy:
            regions = self.measured[2]
        elif self.ensemble.sees_regions:
            regions = Regions.measure(raster, hierarchy, self.components, runner)
        sums = self._summed_probabilities(raster, hierarchy, regions, runner)
        parents = list(runner.pipeline(hierarchy.parents, hierarchy.levels[1:]))
        return 0, _vote(sums, [None, *parents], self.selectivity, self.exponent, runner)

    def _summed_probabilities(
        self, raster: Raster, hierarchy: Hierarchy, regions: Regions | None, runner: Runner
    ) -> np.ndarray:
        """Return a row for each of the finest objects: its pixels, then their summed probabilities."""
        stride = stride_for(hierarchy, 0, _VOTERS_PER_OBJECT, _MAX_STRIDE_PX if regions else np.inf)
        sums = np.zeros((hierarchy.count() + 1, 1 + self.ensemble.class_count), np.float32)
        windows = tiles(raster.shape)

        def task(window: Window) -> tuple[Lattice, Regions | None]:
            lattice = Lattice.over(hierarchy.ids(), stride, window)
            return lattice, regions and regions.of_objects(lattice.ids)

        with one_blas_thread():
            predict_tile = partial(replace(self, measured=None)._predict_tile, raster)
            found = runner.map(predict_tile, runner.pipeline(task, windows), "Classifying", len(windows))
            for ids, tile_sums in found:
                add_rows(sums, tile_sums, ids)
        return sums

    def _predict_tile(
        self, raster: Raster, task: tuple[Lattice, Regions | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a tile's objects, and their rows of `_summed_probabilities`."""
        lattice, regions = task
        found = np.zeros((0, self.ensemble.class_count), np.float32)
        if len(lattice.rows):
            own = PixelFeatures.in_tile(raster, self.components, lattice.rows, lattice.columns)
            around = regions.around(lattice.objects) if regions else own.colour[:, :0]
            found = self.ensemble.predict_proba(Features(own, around))
        return lattice.ids, lattice.sums(found)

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
        sums = np.column_stack([np.ones(len(voters)), probabilities])
        return _vote(sums, local_ids, _SELECTIVITY, 1, Runner(1))[np.searchsorted(voters, wanted)]

    def fit(fold: Fold) -> Ensemble | np.ndarray:
        if not len(fold.held_out):
            return Ensemble.fit(features, samples, fold.train, components.band_count, seed)
        trial = Ensemble.fit(features, samples, fold.train, components.band_count, seed, _SAMPLES_PER_FOLD)
        return votes_for(trial, fold.held_out)

    with one_blas_thread():
        regions = Regions.measure(raster, hierarchy, components, runner)
        own = PixelFeatures.anywhere(raster, components, rows, columns, runner)
        features = Features(own, regions.around(object_ids[0]))
        fits = runner.local.map(fit, [Fold.everything(samples), *folds], "Training and validating")
        ensemble, *fold_votes = cast(Iterator[Any], fits)
        learner = AutoLearner(components, ensemble, measured=(raster, hierarchy, regions))
        if not samples.validates:
            return learner, None
        trials = Trials.of(list(zip(folds, fold_votes, strict=True)), survey, votes_for(ensemble, surveyed))
    if not folds:
        return learner, trials
    truth = samples.class_indices[trials.held_out]
    exponent = _best_exponent(trials.probabilities, truth, samples.weights[trials.held_out])
    return replace(learner, exponent=exponent), trials


def _vote(
    sums: np.ndarray,
    object_ids: Sequence[np.ndarray | None],
    selectivity: float,
    exponent: float,
    runner: Runner,
) -> np.ndarray:
    """Turn rows of pixels and summed probabilities into the calibrated votes of the objects that hold them.

    `object_ids` has each row's object at each level, finest first, or None where the rows are the objects.
    A level counts by a power of its likeness to the finest (Bhattacharyya's coefficient). So a doubtful
    speck follows the field around it, and a plain river does not follow the forest.
    """
    votes = np.empty((len(sums), sums.shape[1] - 1), np.float32)

    def means(rows: np.ndarray) -> np.ndarray:
        """As (classes, rows), since NumPy is slow along a short axis."""
        totals = rows.T.astype(np.float32, order="C")
        return totals[1:] / totals[0].clip(1e-9)

    def level_means(ids: np.ndarray | None) -> np.ndarray | None:
        return None if ids is None else means(sum_rows(sums, ids, ids.max() + 1))

    def vote_within(span: slice) -> None:
        own, *coarser = (
            means(sums[span]) if ids is None or table is None else table.take(ids[span], axis=1)
            for ids, table in zip(object_ids, tables, strict=True)
        )
        total = own.copy()
        for around in coarser:
            total += around * np.sqrt(own * around).sum(axis=0) ** selectivity
        votes[span] = _calibrated(total.T, exponent)

    tables = list(runner.pipeline(level_means, object_ids))
    list(runner.pipeline(vote_within, spans(len(sums), _OBJECTS_AT_ONCE)))
    return votes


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
