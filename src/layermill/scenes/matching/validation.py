"""Cross-validation on the reference photos, and the calibration that it gives."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.learn.splits import group_folds
from layermill.scenes.matching.confidence import Calibration, auroc, novelty_neighbours, novelty_of
from layermill.scenes.matching.lmnn import row_blocks
from layermill.scenes.matching.methods import Method


@dataclass(frozen=True)
class Validation:
    """Each photo's class when held out (−1 if no other fold has its class), and the confidence in it.

    `separation` is the AUROC with which novelty tells a photo whose class is taken out of the references.
    """

    predicted: np.ndarray
    confidence: np.ndarray
    calibration: Calibration
    separation: float


def validate(
    method: Method,
    descriptors: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray,
    *,
    folds: int,
    top: int,
    seed: int,
    runner: Runner,
) -> Validation:
    fold, grouped = np.full(len(classes), -1), groups >= 0
    fold[grouped] = group_folds(classes[grouped], groups[grouped], folds, seed)
    appearance, neighbours = method.appearance(descriptors), novelty_neighbours(classes)
    predicted, confidence = np.full(len(classes), -1), np.full(len(classes), np.nan, np.float32)
    evidence = np.full((len(classes), classes.max() + 1), -np.inf, np.float32)
    novelty, as_stranger = np.zeros((2, len(classes)))
    for number in range(fold.max() + 1):
        runner.report("Validating", number / (fold.max() + 1))
        kept = np.flatnonzero(grouped & (fold != number))
        present, codes = np.unique(classes[kept], return_inverse=True)
        held = np.flatnonzero((fold == number) & np.isin(classes, present))
        if len(present) < 2 or not len(held):
            continue
        matcher = method.fit(descriptors[kept], codes, seed)
        references = matcher.embed(descriptors[kept])
        for photos in (held[block] for block in row_blocks(len(held), len(kept))):
            matches = matcher.match(matcher.embed(descriptors[photos]), references, codes, top)
            predicted[photos], evidence[np.ix_(photos, present)] = present[matches.chosen], matches.evidence
            similar = appearance[photos] @ appearance[kept].T
            novelty[photos] = novelty_of(similar, neighbours)
            as_stranger[photos] = novelty_of(
                np.where(classes[photos, None] == classes[kept], -1, similar), neighbours
            )
    scored = predicted >= 0
    evidence, novelty, as_stranger = evidence[scored], novelty[scored], as_stranger[scored]
    usual = method.matcher.usual_sharpness
    calibration = Calibration.fit(evidence, classes[scored], novelty, as_stranger, usual)
    confidence[scored] = calibration.confidence(evidence, predicted[scored], novelty)
    return Validation(predicted, confidence, calibration, auroc(novelty, as_stranger))
