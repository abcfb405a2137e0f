"""How sure a model must be to overrule the colour mask."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from layermill.water.sam.inputs import CORE, Example

_NEVER = 1e6
_LEVELS = np.array([-_NEVER, *np.arange(-10, 10.5, 0.5), _NEVER])


class Thresholds(NamedTuple):
    """The logits above which a pixel outside the colour mask is added, and one inside it is kept."""

    add: float
    keep: float

    def water(self, logits: np.ndarray, prompt: np.ndarray) -> np.ndarray:
        """The mask's core always stays: a network that learned from streams leaves holes in wide rivers."""
        return (logits > np.where(prompt > 0, np.float32(self.keep), np.float32(self.add))) | (prompt == CORE)


Answers = Iterable[tuple[Example, np.ndarray]]


def best_thresholds(learned: Answers, held_out: Answers) -> Thresholds:
    """Those with the best mean of the two sets' IoU, but no worse than colour alone on the held-out set."""
    known, unseen = _ious(learned), _ious(held_out)
    # Of equally good thresholds, the least extreme.
    nearness = 1e-5 * np.minimum(np.abs(_LEVELS), 11)
    worth = np.where(unseen >= unseen[-1, 0], known + unseen - nearness - nearness[:, None], -1)
    add, keep = np.unravel_index(worth.argmax(), worth.shape)
    return Thresholds(float(_LEVELS[add]), float(_LEVELS[keep]))


def _ious(answers: Answers) -> np.ndarray:
    """[add, keep]: the pooled IoU at each pair of levels."""
    counts = np.zeros((CORE + 1, 2, len(_LEVELS)), np.int64)  # [prompt, truth, highest level passed]
    for example, logits in answers:
        counted = example.counted
        passed = np.searchsorted(_LEVELS, logits[counted]) - 1
        cells = np.ravel_multi_index((example.prompt[counted], example.water[counted], passed), counts.shape)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    added, kept, core = counts[..., ::-1].cumsum(axis=2)[..., ::-1]
    false, true = added[:, :, None] + kept[:, None] + core[:, :1, None]
    return true / np.maximum(counts[:, 1].sum() + false, 1)
