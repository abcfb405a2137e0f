"""How well a map agrees with labels that it did not learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from layermill.errors import InputError
from layermill.gis.planes import Plane
from layermill.gis.tiles import tiles
from layermill.landuse.classify.samples import Samples
from layermill.learn.scores import Confusion, accuracy_interval

_BLOCKS_ACROSS = 8


@dataclass(frozen=True)
class Assessment:
    """A confusion matrix in labelled pixels, and a 95% interval from the spread between `groups`."""

    confusion: Confusion
    interval: tuple[float, float]
    groups: int
    unit: str  # what a group is

    @classmethod
    def of_samples(cls, samples: Samples, held_out: np.ndarray, predicted: np.ndarray) -> "Assessment":
        truth, weights, groups = samples.kinds[held_out], samples.weights[held_out], samples.groups[held_out]
        confusion = Confusion.of(truth, predicted, [kind.name for kind in samples.classes], weights)
        interval = accuracy_interval(truth == predicted, groups, weights)
        return cls(
            confusion, interval, len(np.unique(groups)), "polygons" if samples.by_polygon else "blocks"
        )

    @classmethod
    def of_planes(cls, truth: Plane, mapped: Plane, names: list[str], source: str) -> "Assessment":
        """Compare planes of ranks from 1, wherever both have one."""
        blocks = []
        for block in tiles(truth.shape, max(int(np.sqrt(np.prod(truth.shape))) // _BLOCKS_ACROSS, 8)):
            counts = np.zeros((len(names) + 1,) * 2, np.int64)
            for tile in block.split():
                if (expected := truth[tile.slices]).any():
                    counts += Confusion.of(expected, mapped[tile.slices], ["", *names]).counts
            if counts[1:, 1:].any():
                blocks.append(counts[1:, 1:])
        if not blocks:
            raise InputError(f"{source}: no label lies on a mapped pixel. Check the file and its CRS.")
        sizes = np.sum(blocks, axis=(1, 2))
        shares = np.trace(blocks, axis1=1, axis2=2) / sizes
        interval = accuracy_interval(shares, np.arange(len(blocks)), sizes, samples=int(sizes.sum()))
        return cls(Confusion(np.sum(blocks, axis=0), tuple(names)), interval, len(blocks), "blocks")

    @classmethod
    def from_summary(cls, summary: dict[str, Any]) -> "Assessment":
        confusion = Confusion(
            np.array(summary["confusion"]), tuple(row["class"] for row in summary["classes"])
        )
        low, high = summary["interval_95"]
        return cls(confusion, (low, high), summary["groups"], summary["group_unit"])

    @property
    def untested(self) -> list[str]:
        """The classes that no held-out label has."""
        rows = zip(self.confusion.classes, self.confusion.counts, strict=True)
        return [str(name) for name, row in rows if not row.any()]

    def summary(self) -> dict[str, Any]:
        confusion = self.confusion
        rows = zip(
            confusion.classes,
            confusion.counts.sum(axis=1),
            confusion.recall,
            confusion.precision,
            strict=True,
        )
        return {
            "overall_accuracy": confusion.accuracy,
            "interval_95": list(self.interval),
            "kappa": confusion.kappa,
            "groups": self.groups,
            "group_unit": self.unit,
            "classes": [
                {
                    "class": name,
                    "pixels": round(pixels),
                    "producers_accuracy": recall,
                    "users_accuracy": precision,
                }
                for name, pixels, recall, precision in rows
            ],
            "confusion": confusion.counts.round().astype(int).tolist(),
        }
