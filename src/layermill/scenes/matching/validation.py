"""Cross-validation on the reference photos."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.learn.scores import auroc
from layermill.learn.splits import group_folds
from layermill.scenes.descriptors.neighbours import row_blocks
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.matching.calibration import Calibration, novelty_neighbours, novelty_of
from layermill.scenes.matching.methods import Method
from layermill.scenes.matching.references import References
from layermill.scenes.photos.visits import NO_GROUP

#: The prediction for a photo that has no group, or whose class is in no other fold.
UNSCORED = -1

_MOST_FOLDS_AT_ONCE = 5  # each holds a copy of the descriptors


@dataclass(frozen=True)
class Validation:
    """What a model keeps of its cross-validation.

    Attributes
    ----------
    group : ndarray
        Each reference's site or visit, or `NO_GROUP`.
    predicted, confidence : ndarray
        Its class when it was held out, or `UNSCORED`, and the confidence in that.
    conflicts : ndarray of shape (pairs, 2)
        The references that are duplicates with different labels.
    """

    group: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    conflicts: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        """Whether each reference has a prediction."""
        return self.predicted != UNSCORED

    def accuracy(self, references: References) -> Accuracy:
        """Score the predictions against the references' labels."""
        scored = self.scored
        return Accuracy(
            labels=references.labels,
            truth=references.classes[scored],
            predicted=self.predicted[scored],
            confidence=self.confidence[scored],
            groups=self.group[scored],
        )


class OutOfFold:
    """Each reference's answer from a matcher that was fitted without its fold.

    Parameters
    ----------
    method : AutoMethod or GistMethod
        What is validated.
    references : References
        The labelled photos. All are `UNSCORED` until `add_fold` holds them out.
    """

    def __init__(self, method: Method, references: References) -> None:
        self._method = method
        self._descriptors = references.descriptors
        self._appearance = method.appearance(references.descriptors)
        self.truth = references.classes
        count = len(self.truth)
        self.predicted = np.full(count, UNSCORED)
        self.class_scores = np.full((count, len(references.labels)), -np.inf, np.float32)
        self.novelty = np.zeros(count)
        self.novelty_if_unknown = np.zeros(count)

    def add_fold(self, training: np.ndarray, held_out: np.ndarray, top: int, seed: int) -> None:
        """Fit to the `training` rows, and predict the `held_out` rows whose class is among them."""
        fold_classes, codes = np.unique(self.truth[training], return_inverse=True)
        held_out = held_out[np.isin(self.truth[held_out], fold_classes)]
        if len(fold_classes) < 2 or not len(held_out):
            return
        matcher = self._method.among(fold_classes).fit(self._descriptors[training], codes, seed)
        references = matcher.embed(self._descriptors[training])
        for block in row_blocks(len(held_out), len(training)):
            rows = held_out[block]
            matches = matcher.match(matcher.embed(self._descriptors[rows]), references, codes, top)
            self.predicted[rows] = fold_classes[matches.predicted]
            self.class_scores[np.ix_(rows, fold_classes)] = matches.class_scores
            self._add_novelty(rows, training)

    def _add_novelty(self, rows: np.ndarray, training: np.ndarray) -> None:
        """Measure novelty against all `training` rows, and again as if each photo's class were unknown."""
        neighbours = novelty_neighbours(self.truth)
        similarities = self._appearance[rows] @ self._appearance[training].T
        same_class = self.truth[rows, None] == self.truth[training]
        self.novelty[rows] = novelty_of(similarities, neighbours)
        self.novelty_if_unknown[rows] = novelty_of(np.where(same_class, -1, similarities), neighbours)

    @property
    def unknown_auroc(self) -> float:
        """How well novelty tells a photo whose class is taken out of the references."""
        scored = self.predicted != UNSCORED
        return auroc(self.novelty[scored], self.novelty_if_unknown[scored])

    def calibrate(self, prior: float) -> Calibration:
        """Fit a calibration to these answers, starting from a `prior` inverse temperature."""
        scored = self.predicted != UNSCORED
        return Calibration.fit(
            self.class_scores[scored],
            self.truth[scored],
            self.novelty[scored],
            self.novelty_if_unknown[scored],
            prior,
            self._loneliest(),
        )

    def _loneliest(self) -> float:
        """Return the highest novelty that one of the first references has among the rest."""
        similarities = self._appearance[:100] @ self._appearance.T
        np.fill_diagonal(similarities, -1)
        return float(novelty_of(similarities, novelty_neighbours(self.truth)).max())

    def confidence(self, calibration: Calibration) -> np.ndarray:
        """Return the confidence in each prediction, or NaN where there is none."""
        scored = self.predicted != UNSCORED
        confidence = np.full(len(scored), np.nan, np.float32)
        confidence[scored] = calibration.confidence(
            self.class_scores[scored], self.predicted[scored], self.novelty[scored]
        )
        return confidence


def cross_validate(
    method: Method,
    references: References,
    groups: np.ndarray,
    *,
    folds: int,
    top: int,
    seed: int,
    runner: Runner,
) -> OutOfFold:
    """Hold out each fold of whole `groups` in turn. A photo in `NO_GROUP` is on neither side."""
    grouped = np.flatnonzero(groups != NO_GROUP)
    fold_of = group_folds(references.classes[grouped], groups[grouped], folds, seed)
    answers = OutOfFold(method, references)

    def hold_out(fold: int) -> None:
        answers.add_fold(grouped[fold_of != fold], grouped[fold_of == fold], top, seed)

    few_threads = Runner(min(runner.threads, _MOST_FOLDS_AT_ONCE), progress=runner.progress)
    list(few_threads.map(hold_out, range(fold_of.max() + 1), "Validating"))
    return answers
