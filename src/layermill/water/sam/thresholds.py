"""How sure a model must be to overrule the colour mask."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from layermill.water.sam.inputs import CORE, Example

_NEVER = 1e6
_CANDIDATES = np.array([-_NEVER, *np.arange(-10, 10.5, 0.5), _NEVER])

#: Examples, each with a model's logits for it.
Predictions = Iterable[tuple[Example, np.ndarray]]


class Thresholds(NamedTuple):
    """The logits above which a pixel outside the colour mask is added, and one inside it is kept."""

    add: float
    keep: float

    def water(self, logits: np.ndarray, prompt: np.ndarray) -> np.ndarray:
        """Threshold logits. The prompt's core stays: a network trained on streams leaves holes in rivers."""
        threshold = np.where(prompt > 0, np.float32(self.keep), np.float32(self.add))
        return (logits > threshold) | (prompt == CORE)


def best_thresholds(training: Predictions, validation: Predictions) -> Thresholds:
    """Maximise the mean of the two sets' IoU, but never do worse than colour alone on the validation set."""
    training_iou = _iou_grid(training)
    validation_iou = _iou_grid(validation)
    colour_alone = validation_iou[-1, 0]  # add nothing, and keep everything
    # Of equally good thresholds, the least extreme.
    tie_break = 1e-5 * np.minimum(np.abs(_CANDIDATES), 11)
    scores = training_iou + validation_iou - tie_break - tie_break[:, None]
    scores[validation_iou < colour_alone] = -1
    add, keep = np.unravel_index(scores.argmax(), scores.shape)
    return Thresholds(float(_CANDIDATES[add]), float(_CANDIDATES[keep]))


def _iou_grid(predictions: Predictions) -> np.ndarray:
    """[add, keep]: the pooled IoU for each pair of candidate thresholds."""
    counts = np.zeros((CORE + 1, 2, len(_CANDIDATES)), np.int64)  # [prompt, label, highest candidate passed]
    for example, logits in predictions:
        valid = example.valid
        passed = np.searchsorted(_CANDIDATES, logits[valid]) - 1
        cells = np.ravel_multi_index((example.prompt[valid], example.water[valid], passed), counts.shape)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    # Each of these is [label, candidate]: the pixels that pass it.
    added, kept, core = counts[..., ::-1].cumsum(axis=2)[..., ::-1]
    false_positives, true_positives = added[:, :, None] + kept[:, None] + core[:, :1, None]
    labelled_water = counts[:, 1].sum()
    return true_positives / np.maximum(labelled_water + false_positives, 1)
