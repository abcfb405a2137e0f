"""The default method: classify pixels in the light of the objects around them, then let objects vote."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from layermill.gis.execution import Runner
from layermill.gis.planes import Plane, values_at
from layermill.gis.raster import Raster
from layermill.gis.tiles import Window, by_tile, tiles
from layermill.landuse.assessment import Assessment
from layermill.landuse.classifiers import fitting
from layermill.landuse.evidence import Context, Evidence, Panel
from layermill.landuse.samples import Fold, Samples
from layermill.landuse.segmentation import Hierarchy
from layermill.landuse.spectra import Spectra
from layermill.landuse.voting import Vote, best_vote, calibrated, holder_means, votes_to_try
from layermill.landuse.zonal import localise, sum_rows
from layermill.learn.modelfile import Arrays, part, prefixed

_OBJECT_PX = (3, 12, 48, 192, 768)
_MOST_OBJECTS = 1_200_000
_MOST_TRAINING, _MOST_IN_A_FOLD, _MOST_BYSTANDERS = 3000, 1500, 30_000
_VOTERS_AN_OBJECT = 4
_FOLDS = 5


def object_sizes(pixels: int) -> list[int]:
    """The mean object size of each level. A large image goes without the finest, to bound its memory."""
    return [size for size in _OBJECT_PX if pixels / size <= _MOST_OBJECTS or size >= _OBJECT_PX[-3]]


@dataclass(frozen=True)
class Auto:
    spectra: Spectra
    context_levels: tuple[int, ...]
    panel: Panel
    vote: Vote
    priors: np.ndarray

    def classify(self, raster: Raster, hierarchy: Hierarchy, runner: Runner) -> tuple[int, np.ndarray]:
        """The level that is mapped, and the (ids, classes) probabilities of its objects."""
        level, windows = self.vote.levels[0], tiles(raster.shape)
        count = hierarchy.count(level)
        stride = max(round(np.sqrt(np.prod(raster.shape) / count / _VOTERS_AN_OBJECT)), 1)
        sums, voters = np.zeros((count + 1, len(self.priors)), np.float32), np.zeros(count + 1)
        with threadpool_limits(1):
            context = Context.of(raster, hierarchy, self.context_levels, self.spectra, runner)
            parents = hierarchy.parents(level)
            voting = partial(_voters, hierarchy.ids(), parents, context, stride)
            tasks = Runner(runner.jobs).map(voting, windows, "Choosing voters")
            for present, tally, number in runner.map(
                partial(self._poll, raster), tasks, "Classifying", len(windows)
            ):
                sums[present] += tally
                voters[present] += number
        means = [holder_means(sums, voters, hierarchy.parents(above, level)) for above in self.vote.levels]
        return level, self.vote.conclude(means, self.priors)

    def _poll(
        self, raster: Raster, task: tuple[Window, np.ndarray, np.ndarray, Context]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        window, picks, objects, around = task
        pixels = raster.read(window).pixels.reshape(len(raster.bands), -1).take(picks, axis=1)
        blended = self.vote.blend(self.panel.opinions(Evidence.of(self.spectra, pixels, around)))
        present, local, number = np.unique(objects, return_inverse=True, return_counts=True)
        return present, sum_rows(blended, local, len(present)), number

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {"priors": self.priors, **prefixed("spectra", vars(self.spectra))}
        for name, member in self.panel._asdict().items():
            arrays |= prefixed(name, vars(member))
        return {"context_levels": self.context_levels, "vote": asdict(self.vote)}, arrays

    @classmethod
    def unpack(cls, settings: dict[str, Any], arrays: Arrays) -> "Auto":
        panel = Panel(*(kind(**part(name, arrays)) for name, kind in Panel.__annotations__.items()))
        vote = Vote(**settings["vote"])
        return cls(
            Spectra(**part("spectra", arrays)),
            tuple(settings["context_levels"]),
            panel,
            vote,
            arrays["priors"],
        )


def _voters(
    ids: Plane, parents: np.ndarray, context: Context, stride: int, window: Window
) -> tuple[Window, np.ndarray, np.ndarray, Context]:
    """The pixels of a tile that vote: a lattice, and one of each object that the lattice misses."""
    finest = ids[window.slices]
    objects = parents.take(finest)
    local, present, firsts = localise(objects)
    lattice = np.arange(objects.size).reshape(objects.shape)[::stride, ::stride].ravel()
    picks = np.concatenate([lattice, firsts[np.bincount(local.take(lattice), minlength=len(present)) == 0]])
    picks = picks[objects.take(picks) > 0]
    return window, picks, objects.take(picks), context.around(finest.take(picks))


@dataclass(frozen=True)
class _Ground:
    """The labelled samples, then bystanders: other pixels of their objects, which also vote in validation."""

    samples: Samples
    evidence: Evidence
    holders: list[np.ndarray]  # at each level, each pixel's object
    seed: int

    @classmethod
    def of(
        cls,
        raster: Raster,
        hierarchy: Hierarchy,
        samples: Samples,
        spectra: Spectra,
        context: Context,
        seed: int,
    ) -> "_Ground":
        rows, columns = np.hstack([[samples.rows, samples.columns], _bystanders(hierarchy, samples, seed)])
        pixels = np.empty((len(raster.bands), len(rows)), raster.dtype)
        for tile, inside in by_tile(raster.shape, rows, columns):
            pixels[:, inside] = raster.read(tile).pixels[
                :, rows[inside] - tile.top, columns[inside] - tile.left
            ]
        finest = values_at(hierarchy.ids(), rows, columns)
        holders = [hierarchy.parents(level)[finest] for level in range(len(hierarchy.tables))]
        return cls(samples, Evidence.of(spectra, pixels, context.around(finest)), holders, seed)

    @property
    def priors(self) -> np.ndarray:
        """The root of each class's share of the labels. Training weighs classes so; once more undoes it."""
        return np.sqrt(np.bincount(self.samples.kinds, self.samples.weights) / self.samples.weights.sum())

    def fit(self, rows: np.ndarray, most: int) -> Panel:
        """A panel trained on at most about so many of `rows`."""
        kinds, priors = self.samples.kinds[rows], self.priors
        quota = np.maximum(most * priors / priors.sum(), 20)[kinds] / np.bincount(kinds)[kinds]
        rows = rows[np.random.default_rng(self.seed).random(len(rows)) < quota]
        kinds = self.samples.kinds[rows]
        weights = priors[kinds] / np.bincount(kinds)[kinds]
        return Panel.fit(self.evidence.take(rows), kinds, weights, len(priors), self.seed)

    def predict(self, votes: list[Vote], fold: Fold) -> np.ndarray:
        """(votes, held-out samples, classes): what each vote makes of a panel that never saw them."""
        panel, priors = self.fit(fold.train, _MOST_IN_A_FOLD), self.priors
        near = np.flatnonzero(np.isin(self.holders[-1], self.holders[-1][fold.held_out]))
        opinions, held_out = panel.opinions(self.evidence.take(near)), np.searchsorted(near, fold.held_out)
        means = [
            np.stack(
                [holder_means(opinion, np.ones(len(near)), holders[near])[held_out] for opinion in opinions]
            )
            for holders in self.holders
        ]
        return np.stack(
            [vote.conclude([vote.blend(means[level]) for level in vote.levels], priors) for vote in votes]
        )


def _bystanders(hierarchy: Hierarchy, samples: Samples, seed: int) -> np.ndarray:
    """(2, n) rows and columns of unlabelled pixels in the largest objects that hold a sample."""
    largest, rng, found = hierarchy.ids(-1), np.random.default_rng(seed), []
    wanted = np.zeros(hierarchy.count(-1) + 1, bool)
    wanted[values_at(largest, samples.rows, samples.columns)] = True
    rate = _MOST_BYSTANDERS / (wanted.mean() * np.prod(largest.shape))
    for tile, inside in by_tile(largest.shape, samples.rows, samples.columns):
        near = wanted[largest[tile.slices]]
        near[samples.rows[inside] - tile.top, samples.columns[inside] - tile.left] = False
        pixels = np.array(np.nonzero(near))
        found.append(pixels[:, rng.random(pixels.shape[1]) < rate] + [[tile.top], [tile.left]])
    return np.hstack(found)


def train_auto(
    raster: Raster,
    hierarchy: Hierarchy,
    samples: Samples,
    spectra: Spectra,
    runner: Runner,
    *,
    fixed: bool,
    seed: int,
) -> tuple[Auto, Assessment | None]:
    """Fit and validate. With `fixed`, the finest level is the one to map, as the user chose it."""
    level_count = len(hierarchy.tables)
    first = int(not fixed and level_count == len(_OBJECT_PX))
    usual = tuple(range(first, min(first + 3, level_count)))
    votes, folds = votes_to_try(usual, level_count, fixed, len(raster.bands)), samples.folds(_FOLDS, seed)
    with fitting():
        ground = _Ground.of(
            raster, hierarchy, samples, spectra, Context.of(raster, hierarchy, usual, spectra, runner), seed
        )
        jobs: list[Any] = [partial(ground.fit, np.arange(len(samples.kinds)), _MOST_TRAINING)]
        jobs += [partial(ground.predict, votes, fold) for fold in folds]
        panel, *held_out = runner.local.map(lambda job: job(), jobs, "Training and validating")
    vote, assessment = _choose(votes, folds, held_out, samples) if folds else (votes[0], None)
    return Auto(spectra, usual, panel, vote, ground.priors), assessment


def _choose(
    votes: list[Vote], folds: list[Fold], held_out: list[Any], samples: Samples
) -> tuple[Vote, Assessment]:
    """The vote to use, and an assessment in which no fold had a say in the vote that it is scored by."""
    rows, chances = np.concatenate([fold.held_out for fold in folds]), np.concatenate(held_out, axis=1)
    number = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
    truth, groups, weights = samples.kinds[rows], samples.groups[rows], samples.weights[rows]
    predicted = chances.argmax(axis=2)
    right = predicted == truth
    others = [number != fold for fold in range(len(folds))]
    unbiased = np.array([best_vote(right[:, rest], groups[rest], weights[rest]) for rest in others])
    assessment = Assessment.of_samples(samples, rows, predicted[unbiased[number], np.arange(len(rows))])
    best = best_vote(right, groups, weights)
    return calibrated(votes[best], chances[best], truth, weights), assessment
