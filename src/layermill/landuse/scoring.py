"""How well a land-use map agrees with the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.ops.common_ground import (
    CommonGround,
)
from layermill.gis.tiles import Window, tiles
from layermill.landuse import figures
from layermill.landuse.classify.assessment import Assessment
from layermill.learn.labels import (
    LabelClass,
)
from layermill.learn.scores import Confusion, accuracy_interval
from layermill.report.page import Page
from layermill.report.result import Result

_BLOCKS_ACROSS = 8
_SMALLEST_BLOCK_PX = 8


@dataclass(frozen=True, repr=False)
class Score(Result):
    """How well a land-use map agrees with the truth. It saves as JSON.

    Attributes
    ----------
    assessment : Assessment
        The confusion matrix in labelled pixels, and a 95% interval for the overall accuracy.
    """

    title = "Land-use accuracy"
    forms = (".json",)

    assessment: Assessment
    provenance: Provenance

    def headline(self) -> dict[str, Any]:
        """Return the overall accuracy, kappa, each class's accuracies and the confusion matrix."""
        return self.assessment.summary()

    def describe(self, page: Page) -> Page:
        """Add the accuracies and the confusion matrix to a page, and return the page."""
        return figures.add_assessment(page, self.assessment)


def assess(ground: CommonGround, classes: list[LabelClass]) -> Assessment:
    """Count how a map agrees with the truth. Neighbours err together, so the interval compares blocks.

    Parameters
    ----------
    ground : CommonGround
        The map and then the truth, as `read_maps` gives them.
    classes : list of LabelClass
        The classes that their codes stand for.

    Returns
    -------
    Assessment
        The confusion matrix and the interval.
    """
    names = tuple(kind.name for kind in classes)
    side_px = max(int(np.sqrt(np.prod(ground.grid.shape))) // _BLOCKS_ACROSS, _SMALLEST_BLOCK_PX)
    counted = (_confusion_counts(ground, block, names) for block in tiles(ground.grid.shape, side_px))
    blocks = np.array([counts for counts in counted if counts.any()])
    sizes = blocks.sum(axis=(1, 2))
    accuracies = np.trace(blocks, axis1=1, axis2=2) / sizes
    interval = accuracy_interval(accuracies, np.arange(len(blocks)), sizes, samples=int(sizes.sum()))
    return Assessment(Confusion(blocks.sum(axis=0), names), interval, len(blocks), "blocks")


def _confusion_counts(ground: CommonGround, block: Window, names: tuple[str, ...]) -> np.ndarray:
    with_missing = ("", *names)
    counts = np.zeros((len(with_missing), len(with_missing)), np.int64)
    for tile in block.split():
        truth = ground.second[tile.slices]
        if truth.any():
            counts += Confusion.of(truth, ground.first[tile.slices], with_missing).counts
    return counts[1:, 1:]
