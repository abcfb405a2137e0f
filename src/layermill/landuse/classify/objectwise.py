"""The paper's way: classify whole objects by their features, each class at its own level."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import Raster
from layermill.landuse.classify.assessment import Assessment
from layermill.landuse.classify.classifiers import (
    Classifier,
    Examples,
    Forest,
    Neighbours,
    packed,
    probabilities,
)
from layermill.landuse.classify.levels import class_levels, fuse, holders_at, majorities
from layermill.landuse.classify.samples import Fold, Samples
from layermill.landuse.features.objects import measure_levels
from layermill.landuse.features.selection import Selection, select_features
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.segmentation.multiresolution import Hierarchy
from layermill.learn.modelfile import Arrays, part, prefixed

NETWORKS = ("octc", "cnn")

_MOST_OBJECTS = 10_000
_TREES = 200
_MOST_DEVIATIONS = 6


@dataclass(frozen=True)
class Objects:
    """The features of a hierarchy's objects, as a float32 (objects, features) for each level."""

    hierarchy: Hierarchy
    grey: GreyScale
    names: list[str]
    tables: list[np.ndarray]

    @classmethod
    def of(cls, raster: Raster, hierarchy: Hierarchy, grey: GreyScale, runner: Runner) -> "Objects":
        levels = measure_levels(raster, hierarchy, grey, runner)
        return cls(
            hierarchy,
            grey,
            list(levels[0]),
            [np.stack([*each.values()], 1, dtype=np.float32) for each in levels],
        )


def standardised(table: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Ratios run wild where their divisor nears zero, so values are clipped; a missing one is typical."""
    return (
        np.nan_to_num((table - centre) / spread).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).astype(np.float32)
    )


def centre_and_spread(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sample = np.nan_to_num(table[:: len(table) // 20_000 + 1].astype(np.float64), posinf=0, neginf=0)
    sample = sample.clip(*np.percentile(sample, [0.5, 99.5], axis=0))
    spread = sample.std(axis=0)
    return sample.mean(axis=0).astype(np.float32), np.where(spread > 1e-12, spread, 1).astype(np.float32)


@dataclass(frozen=True)
class Objectwise:
    kind: str  # of classifier
    classifier: Any
    grey: GreyScale
    features: list[str]
    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    levels: np.ndarray  # of each class
    selection: Selection | None = None
    measured: Objects | None = field(default=None, compare=False)  # spares measuring the training image again

    def chances(self, objects: Objects, holders: list[np.ndarray]) -> np.ndarray:
        """Fused probabilities of the things whose object at each level `holders` gives."""
        used, found = np.unique(self.levels), []
        for level in used:
            present, place = np.unique(holders[level], return_inverse=True)
            table = standardised(
                objects.tables[level][present - 1][:, self.columns], self.centre, self.spread
            )
            found.append(probabilities(self.classifier, table)[place])
        return fuse(found, np.searchsorted(used, self.levels))

    def classify(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """The level that is mapped, and the (ids, classes) probabilities of its objects."""
        known = self.measured if self.measured and self.measured.hierarchy is hierarchy else None
        objects, finest = known or Objects.of(raster, hierarchy, self.grey, runner), int(self.levels.min())
        holders = [hierarchy.parents(max(level, finest), finest) for level in range(len(hierarchy.tables))]
        return finest, self.chances(objects, holders)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        fitted = self.classifier.arrays() if self.kind in NETWORKS else packed(self.classifier)
        arrays = {
            "columns": self.columns,
            "centre": self.centre,
            "spread": self.spread,
            "levels": self.levels,
        }
        arrays |= prefixed("classifier", fitted) | prefixed(
            "selection", vars(self.selection) if self.selection else {}
        )
        return {"classifier": self.kind, "grey": asdict(self.grey), "features": self.features}, arrays

    @classmethod
    def unpack(cls, settings: dict[str, Any], arrays: Arrays, device: str) -> "Objectwise":
        kind, fitted, searched = settings["classifier"], part("classifier", arrays), part("selection", arrays)
        classifier: Classifier
        if kind in NETWORKS:
            sizes = len(arrays["columns"]), len(arrays["levels"])
            classifier = _network(kind).restore(fitted, *sizes, kind == "octc", device)
        else:
            classifier = Forest(**fitted) if kind == "forest" else Neighbours(**fitted)
        columns, centre, spread, levels = (arrays[name] for name in ("columns", "centre", "spread", "levels"))
        grey, selection = GreyScale(**settings["grey"]), Selection(**searched) if searched else None
        return cls(kind, classifier, grey, settings["features"], columns, centre, spread, levels, selection)


def _network(kind: str) -> Any:
    require_extra("torch", "deep", f"The {kind} classifier")
    from layermill.landuse.classify.octc import Network

    return Network


def fit_classifier(kind: str, examples: Examples, seed: int, device: str) -> Classifier:
    if kind in NETWORKS:
        return _network(kind).fit(examples, kind == "octc", seed, device)
    if kind not in ("forest", "knn"):
        raise OptionError(f"The classifier {kind} is not known. Use octc, cnn, forest or knn.")
    return Forest.fit(examples, _TREES, seed) if kind == "forest" else Neighbours.fit(examples)


@dataclass(frozen=True)
class ObjectTraining:
    """One image's objects and labels, ready to train classifiers of one `kind`."""

    objects: Objects
    samples: Samples
    kind: str
    selects: bool = False
    device: str = "auto"
    seed: int = 0

    def run(self, runner: Runner) -> tuple[Objectwise, Assessment | None]:
        hierarchy, samples = self.objects.hierarchy, self.samples
        holders = holders_at(hierarchy, samples.rows, samples.columns)
        folds = samples.folds(3 if self.kind in NETWORKS else 5, self.seed)
        # Torch's random state is shared, so networks train one at a time.
        trainer = Runner(1, progress=runner.progress) if self.kind in NETWORKS else runner.local
        with nullcontext() if self.kind in NETWORKS else threadpool_limits(1):
            learner, *others = trainer.map(
                partial(self._fit, holders), [samples.everything, *folds], "Training and validating"
            )
        if learner is None:
            raise InputError(
                "The labelled objects are all of one class. Use a smaller `scale` or `object_size`."
            )
        scored = [(fold.held_out, other) for fold, other in zip(folds, others, strict=True) if other]
        if not scored:
            return learner, None
        predicted = [
            other.chances(self.objects, [each[rows] for each in holders]).argmax(axis=1)
            for rows, other in scored
        ]
        held_out = np.concatenate([rows for rows, _ in scored])
        return learner, Assessment.of_samples(samples, held_out, np.concatenate(predicted))

    def _fit(self, holders: list[np.ndarray], fold: Fold) -> Objectwise | None:
        """Choose levels and features and fit, all without the fold's held-out samples and their objects."""
        tables, samples = self.objects.tables, self.samples
        sizes = [np.insert(table[:, self.objects.names.index("pixels")], 0, 0) for table in tables]
        levels = class_levels(samples, fold.train, holders, sizes)
        found = []
        for level in np.unique(levels):
            rows = fold.train[~np.isin(holders[level][fold.train], holders[level][fold.held_out])]
            if len(rows):
                present, kinds, place = majorities(
                    holders[level][rows], samples.kinds[rows], samples.weights[rows]
                )
                groups = np.empty(len(present), np.int64)
                groups[place] = samples.groups[rows]
                found.append((tables[level][present - 1], kinds, groups))
        if len({kind for _, kinds, _ in found for kind in kinds}) < 2:
            return None
        table, kinds, groups = map(np.concatenate, zip(*found, strict=True))
        taken = np.random.default_rng(self.seed).permutation(len(kinds))[:_MOST_OBJECTS]
        centre, spread = centre_and_spread(tables[levels.min()])
        table, kinds, groups = standardised(table[taken], centre, spread), kinds[taken], groups[taken]
        selection = select_features(table, kinds, groups, self.seed) if self.selects else None
        columns = selection.chosen if selection else np.arange(table.shape[1])
        examples = Examples.half_even(table[:, columns], kinds, len(samples.classes))
        scaling = columns, centre[columns], spread[columns]
        classifier = fit_classifier(self.kind, examples, self.seed, self.device)
        return Objectwise(
            self.kind,
            classifier,
            self.objects.grey,
            self.objects.names,
            *scaling,
            levels,
            selection,
            self.objects,
        )
