"""What a method's matcher must do: score the classes for a new photo, and rank the reference photos."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np


@dataclass(frozen=True)
class Matches:
    """A matcher's answer, with a row for each photo.

    Attributes
    ----------
    predicted : ndarray of shape (photos,)
        The class that was chosen.
    class_scores : ndarray of shape (photos, classes)
        Uncalibrated scores. Higher is likelier.
    nearest, distances : ndarray of shape (photos, top)
        The nearest references, as their rows, and the distances to them.
    """

    predicted: np.ndarray
    class_scores: np.ndarray
    nearest: np.ndarray
    distances: np.ndarray


class Matcher(Protocol):
    """A fitted classifier. It is a dataclass of arrays, which the model file keeps under their names."""

    #: The usual factor from class scores to logits, for when there is little to calibrate on.
    prior_inverse_temperature: ClassVar[float]

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """Map descriptors to the space where photos are compared."""

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        """Compare embedded photos with embedded references, whose `classes` run from 0 without gaps."""
