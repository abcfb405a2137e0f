"""The paper's way: classify whole objects by their features, each class at its own level."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.parallel.blas import one_blas_thread
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.image import Raster
from layermill.landuse.classify.classifiers import (
    Classifier,
    Forest,
    NearestNeighbours,
    TrainingSet,
    packed,
    probabilities,
)
from layermill.landuse.classify.folds import Fold, Trials, make_folds, survey_pixels
from layermill.landuse.classify.levels import class_levels, fuse, majorities
from layermill.landuse.classify.samples import Samples
from layermill.landuse.features.objects import FeatureTables
from layermill.landuse.features.selection import Selection, select_features
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.learn.modelfile import Arrays, part, prefixed

NETWORKS = ("octc", "cnn")

_MAX_OBJECTS = 10_000
_TREES = 200
_MAX_DEVIATIONS = 6


def standardised(table: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Ratios run wild where their divisor nears zero, so values are clipped; a missing one is typical."""
    return np.nan_to_num((table - centre) / spread).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS).astype(np.float32)


def centre_and_spread(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and deviation in a sample of the rows, with the extreme 0.5% clipped."""
    sample = np.nan_to_num(table[:: len(table) // 20_000 + 1].astype(np.float64), posinf=0, neginf=0)
    sample = sample.clip(*np.percentile(sample, [0.5, 99.5], axis=0))
    spread = sample.std(axis=0)
    return sample.mean(axis=0).astype(np.float32), np.where(spread > 1e-12, spread, 1).astype(np.float32)


@dataclass(frozen=True)
class ObjectLearner:
    """A classifier of objects, which sees the `columns` of their `features`, less `centre`, over `spread`."""

    method: str
    classifier: Any
    grey: GreyScale
    features: list[str]
    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    levels: np.ndarray  # of each class
    selection: Selection | None = None
    measured: FeatureTables | None = field(
        default=None, compare=False
    )  # spares measuring the training image again

    def predict_proba(self, objects: FeatureTables, object_ids: list[np.ndarray]) -> np.ndarray:
        """Fused probabilities of the things whose object at each level `object_ids` gives."""
        used = np.unique(self.levels)
        found = []
        for level in used:
            present, object_index = np.unique(object_ids[level], return_inverse=True)
            table = standardised(objects.rows(level, present)[:, self.columns], self.centre, self.spread)
            found.append(probabilities(self.classifier, table)[object_index])
        return fuse(found, np.searchsorted(used, self.levels))

    def predict_objects(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """The level that is mapped, and the (ids, classes) probabilities of its objects."""
        known = self.measured if self.measured and self.measured.hierarchy is hierarchy else None
        objects = known or FeatureTables.of(raster, hierarchy, self.grey, runner)
        finest = int(self.levels.min())
        object_ids = [hierarchy.parents(max(level, finest), finest) for level in range(len(hierarchy.tables))]
        return finest, self.predict_proba(objects, object_ids)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings and the arrays that a model file holds."""
        fitted = self.classifier.arrays() if self.method in NETWORKS else packed(self.classifier)
        arrays = {
            "columns": self.columns,
            "centre": self.centre,
            "spread": self.spread,
            "levels": self.levels,
        }
        arrays |= prefixed("classifier", fitted) | prefixed(
            "selection", vars(self.selection) if self.selection else {}
        )
        return {"classifier": self.method, "grey": asdict(self.grey), "features": self.features}, arrays

    @classmethod
    def unpack(cls, settings: dict[str, Any], arrays: Arrays) -> "ObjectLearner":
        """Rebuild a learner from what `pack` returned."""
        method = settings["classifier"]
        fitted = part("classifier", arrays)
        selected = part("selection", arrays)
        classifier: Classifier
        if method in NETWORKS:
            sizes = len(arrays["columns"]), len(arrays["levels"])
            classifier = _network(method).restore(fitted, *sizes, method == "octc")
        else:
            classifier = Forest(**fitted) if method == "forest" else NearestNeighbours(**fitted)
        columns, centre, spread, levels = (arrays[name] for name in ("columns", "centre", "spread", "levels"))
        grey = GreyScale(**settings["grey"])
        selection = Selection(**selected) if selected else None
        return cls(method, classifier, grey, settings["features"], columns, centre, spread, levels, selection)


def _network(method: str) -> Any:
    require_extra("torch", "deep", f"The {method} classifier")
    from layermill.landuse.classify.octc import Network

    return Network


def fit_classifier(method: str, examples: TrainingSet, seed: int, device: str) -> Classifier:
    """Fit the classifier that `method` names: octc, cnn, forest or knn."""
    if method in NETWORKS:
        return _network(method).fit(examples, method == "octc", seed, device)
    if method not in ("forest", "knn"):
        raise OptionError(f"`method='{method}'` is not known. Use octc, cnn, forest or knn.")
    return Forest.fit(examples, _TREES, seed) if method == "forest" else NearestNeighbours.fit(examples)


@dataclass(frozen=True)
class ObjectTraining:
    """One image's objects and labels, ready to train classifiers of one `method`."""

    objects: FeatureTables
    samples: Samples
    method: str
    selects_features: bool = False
    device: str = "auto"
    seed: int = 0

    def run(self, runner: Runner) -> tuple[ObjectLearner, Trials | None]:
        """Fit to all the samples, and cross-validate if they are to be validated."""
        hierarchy = self.objects.hierarchy
        samples = self.samples
        object_ids = hierarchy.ids_at(samples.rows, samples.columns)
        count, repeats = (3, 1) if self.method in NETWORKS else (4, 2)
        folds = make_folds(samples, count, repeats, self.seed) if samples.validates else []
        # Torch's random state is shared, so networks train one at a time.
        trainer = Runner(1, progress=runner.progress) if self.method in NETWORKS else runner.local
        with one_blas_thread():
            learner, *others = trainer.map(
                partial(self._fit, object_ids), [Fold.everything(samples), *folds], "Training and validating"
            )
        if learner is None:
            raise InputError(
                "The labelled objects are all of one class. Use a smaller `scale` or `object_size`."
            )
        if not samples.validates:
            return learner, None
        survey = survey_pixels(hierarchy, samples, self.seed)
        results = [
            (fold, other.predict_proba(self.objects, [ids[fold.held_out] for ids in object_ids]))
            for fold, other in zip(folds, others, strict=True)
            if other
        ]
        surveyed = learner.predict_proba(self.objects, hierarchy.ids_at(*survey))
        return learner, Trials.of(results, survey, surveyed)

    def _fit(self, object_ids: list[np.ndarray], fold: Fold) -> ObjectLearner | None:
        """Choose levels and features and fit, all without the fold's held-out samples and their objects."""
        objects = self.objects
        sizes = [objects.sizes(level) for level in objects.hierarchy.levels]
        levels = class_levels(self.samples, fold.train, object_ids, sizes)
        parts = [self._labelled_objects(level, object_ids[level], fold) for level in np.unique(levels)]
        table, classes, groups = map(np.concatenate, zip(*parts, strict=True))
        if len(np.unique(classes)) < 2:
            return None
        taken = np.random.default_rng(self.seed).permutation(len(classes))[:_MAX_OBJECTS]
        centre, spread = centre_and_spread(objects.tables[levels.min()])
        table = standardised(table[taken], centre, spread)
        classes = classes[taken]
        selection = (
            select_features(table, classes, groups[taken], self.seed) if self.selects_features else None
        )
        columns = selection.chosen if selection else np.arange(table.shape[1])
        examples = TrainingSet.half_balanced(table[:, columns], classes, len(self.samples.classes))
        return ObjectLearner(
            method=self.method,
            classifier=fit_classifier(self.method, examples, self.seed, self.device),
            grey=objects.grey,
            features=objects.names,
            columns=columns,
            centre=centre[columns],
            spread=spread[columns],
            levels=levels,
            selection=selection,
            measured=objects,
        )

    def _labelled_objects(self, level: int, ids: np.ndarray, fold: Fold) -> tuple[np.ndarray, ...]:
        """Return the features, classes and groups of a level's objects that hold only training samples."""
        samples = self.samples
        train = fold.train[~np.isin(ids[fold.train], ids[fold.held_out])]
        present, classes, object_index = majorities(
            ids[train], samples.class_indices[train], samples.weights[train]
        )
        groups = np.empty(len(present), np.int64)
        groups[object_index] = samples.places[train]
        return self.objects.rows(level, present), classes, groups
