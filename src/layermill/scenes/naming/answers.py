"""What a classifier says of each photo, before the run's photos are weighed together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from layermill.scenes.descriptors.neighbours import softmax
from layermill.scenes.naming.adaptation import adapt


@dataclass(frozen=True)
class Answers:
    """A row for each photo.

    Attributes
    ----------
    table : DataFrame
        The ``label``, ``confidence``, ``known`` and ``novelty``, and any ``match_*`` columns.
    nearest : ndarray of shape (photos, top)
        The matches, as rows of the references.
    appearance : ndarray of shape (photos, values)
        Unit vectors that owe nothing to any labels.
    logits : ndarray of shape (photos, classes)
        Kept only where names take part, and otherwise without columns.
    """

    table: pd.DataFrame
    nearest: np.ndarray
    appearance: np.ndarray
    logits: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the answers to several batches."""
        arrays = (
            np.vstack([getattr(part, name) for part in parts]) for name in ("nearest", "appearance", "logits")
        )
        return cls(pd.concat([part.table for part in parts], ignore_index=True), *arrays)

    def adapted(self, labels: Sequence[str], references: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
        """Return the table after the known photos have corrected each other; see `adapt`."""
        if not self.logits.size:
            return self.table
        known = self.table["known"].fillna(True).to_numpy(bool)
        probabilities = softmax(adapt(self.logits[known], self.appearance[known], references, classes))
        table = self.table.copy()
        table.loc[known, "label"] = np.array(labels, object)[probabilities.argmax(axis=1)]
        table.loc[known, "confidence"] = probabilities.max(axis=1).astype(float).round(6)
        return table
