"""What a method's matcher must do: rank the reference photos for a new one, and weigh up the classes."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np


@dataclass(frozen=True)
class Matches:
    """One row a photo: the class chosen, the evidence for each class, and the references, nearest first."""

    chosen: np.ndarray
    evidence: np.ndarray
    nearest: np.ndarray
    distances: np.ndarray


class Matcher(Protocol):
    """A dataclass of arrays, which are what the model file keeps of it."""

    #: The usual factor from evidence to log odds, for when there is little to calibrate on.
    usual_sharpness: ClassVar[float]

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """Descriptors in the space where photos are compared."""

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        """Compare embedded photos with embedded references, whose `classes` run from 0 without gaps."""


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. Rows of zeros stay so."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def class_maxima(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each row's largest value among the columns of each class."""
    order = np.argsort(classes, kind="stable")
    return np.maximum.reduceat(values[:, order], np.unique(classes[order], return_index=True)[1], axis=1)
