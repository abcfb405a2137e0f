"""Classes that have names and no labelled photos."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from layermill.errors import OptionError, listing
from layermill.scenes.descriptors.neighbours import softmax
from layermill.scenes.matching.calibration import fading
from layermill.scenes.matching.methods import HabitatMethod
from layermill.scenes.naming.answers import Answers
from layermill.scenes.naming.classes import is_words


@dataclass(frozen=True)
class NamedClasses:
    """Stands in for a model in a run from names alone.

    Attributes
    ----------
    method : HabitatMethod
        Describes a photo, and holds the names' vectors.
    """

    method: HabitatMethod

    @classmethod
    def of(cls, described: dict[str, list[str]], weights: dict[str, str], device: str) -> Self:
        """Read the classes' names and descriptions, and load the networks."""
        if len(described) < 2:
            raise OptionError("`classes` needs two names or more, with commas between them.")
        if codes := [name for name, texts in described.items() if not (texts or is_words(name))]:
            raise OptionError(
                f"`classes` has codes that say nothing of a photo: {listing(codes)}. "
                "Give a table with the columns class and description."
            )
        return cls(HabitatMethod.of(described, weights).loaded(device))

    @property
    def labels(self) -> list[str]:
        """The names of the classes."""
        return list(self.method.descriptions)

    def predict(self, descriptors: np.ndarray, top: int) -> Answers:
        """Label described photos by the name that suits each best. There are no references to list."""
        names = self.method.names
        vectors = self.method.siglip_part(descriptors)
        logits = names.logits(vectors)
        strangeness = names.strangeness(vectors, names.usual_subjects(vectors[:0], np.empty(0, int))).astype(
            float
        )
        columns = {
            "label": np.array(self.labels, object)[logits.argmax(axis=1)],
            "confidence": (softmax(logits).max(axis=1) * fading(strangeness)).round(6),
            "known": pd.array(strangeness <= 1, "boolean"),
            "novelty": strangeness.round(5),
            "looks_like": names.best_subject(vectors),
        }
        nearest = np.empty((len(vectors), 0), int)
        return Answers(pd.DataFrame(columns), nearest, self.method.appearance(descriptors), logits)

    def finish(self, answers: Answers) -> pd.DataFrame:
        """Return a whole run's table."""
        return answers.adapted(self.labels, answers.appearance[:0], np.empty(0, int))
