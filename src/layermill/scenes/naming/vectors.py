"""Class names as SigLIP's vectors, beside a list of other subjects that a photo may show."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from layermill.scenes.descriptors.neighbours import normalise
from layermill.scenes.encoders.loading import text_vectors
from layermill.scenes.naming.classes import is_words

#: The factor from a cosine to a logit that SigLIP 2 learnt.
LOGIT_SCALE = 112

#: This suits black and white frames too.
EMPTY_FRAME = "a plain grey background"
DATA_SHEETS = ("a sheet of paper with writing", "a paper form filled in by hand", "a printed document")
_LANDSCAPES = (
    *("the sky", "a forest", "a mountain", "a desert", "farmland", "a grassland", "a beach", "the sea"),
    *("a lake", "a river", "a wetland", "snow and ice", "a garden", "a plant in close-up", "rocks", "soil"),
)
_OTHER_SUBJECTS = (
    *("a highway", "a road", "a city street", "buildings", "a house", "a room indoors", "a person"),
    *("a group of people", "a vehicle", "an animal", "a bird", "an insect", "food", "a machine", "a sign"),
    *("tools and equipment", "a computer screen", "a map", "a drawing", "a hand", "a bridge", "a boat"),
    *("a railway", "a sports ground", "a parking lot", "a factory", "an object", *DATA_SHEETS),
    EMPTY_FRAME,
)
_TEMPLATES = ("{}", "a landscape photo of {}.", "a photo of a {} scene.")
#: A photo is of another subject if that suits it this many logits better than any class does.
_MARGIN = 2.5
#: Landscapes shade into each other, so one of those needs more.
_LANDSCAPE_MARGIN = 5.5
#: A subject whose text is this near a class's text is that class in other words.
_SYNONYM_COSINE = 0.93
#: A subject belongs to the classes if it is the best for this share of the references.
_USUAL_SHARE = 0.03
_USUAL_SHARE_OF_A_CLASS = 0.35


@dataclass(frozen=True)
class Names:
    """What text says about the classes.

    Attributes
    ----------
    classes : ndarray of shape (classes, width)
        A unit vector for each class.
    subjects : ndarray of shape (subjects, width)
        A unit vector for each of `subject_names`.
    margins : ndarray of shape (subjects,)
        By how many logits a subject must beat the classes for a photo to be refused.
    subject_names : list of str
        What else a photo may show.
    """

    classes: np.ndarray
    subjects: np.ndarray
    margins: np.ndarray
    subject_names: list[str]

    @classmethod
    def of(cls, described: Mapping[str, list[str]], weights: str) -> Self:
        """Read each class's name and descriptions. A code that has a description is left out."""
        subject_names = [*_LANDSCAPES, *_OTHER_SUBJECTS]
        prompts = [[f"this is a photo of {subject}."] for subject in subject_names]
        for name, descriptions in described.items():
            wordings = [name.replace("_", " ")] if is_words(name) or not descriptions else []
            prompts.append([form.format(text) for text in wordings + descriptions for form in _TEMPLATES])
        vectors = text_vectors(weights, [text for texts in prompts for text in texts])
        starts = np.cumsum([0, *map(len, prompts[:-1])])
        subjects, classes = np.split(normalise(np.add.reduceat(vectors, starts)), [len(subject_names)])
        margins = np.where(np.isin(subject_names, _LANDSCAPES), _LANDSCAPE_MARGIN, _MARGIN)
        return cls(classes, subjects, margins, subject_names)

    def among(self, classes: np.ndarray) -> Self:
        """Return the names of some of the classes."""
        return replace(self, classes=self.classes[classes])

    def logits(self, photos: np.ndarray) -> np.ndarray:
        """Return how well each class's text suits each photo's SigLIP vector."""
        return LOGIT_SCALE * photos @ self.classes.T

    def best_subject(self, photos: np.ndarray) -> np.ndarray:
        """Return the name of the subject that suits each photo best."""
        return np.array(self.subject_names, object)[(photos @ self.subjects.T).argmax(axis=1)]

    def usual_subjects(self, references: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return whether each subject is one that the classes' names or their reference photos show.

        A road in a corner of one reference must not let highways in. So a subject other than a landscape
        counts only if it would have many references refused.
        """
        usual = (self.subjects @ self.classes.T).max(axis=1) >= _SYNONYM_COSINE
        if not len(references):
            return usual
        is_best = np.eye(len(self.subjects), dtype=bool)[(references @ self.subjects.T).argmax(axis=1)]
        usual |= (is_best.mean(axis=0) > _USUAL_SHARE) & np.isin(self.subject_names, _LANDSCAPES)
        refuses = is_best & (self.strangeness(references, usual) > 1)[:, None]
        by_class = np.array([refuses[classes == code].mean(axis=0) for code in np.unique(classes)])
        is_frequent = (refuses.mean(axis=0) > _USUAL_SHARE) & (refuses.sum(axis=0) > 1)
        return usual | is_frequent | (by_class.max(axis=0) > _USUAL_SHARE_OF_A_CLASS)

    def strangeness(self, photos: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Return the share of its margin by which an unusual subject leads. Above 1, a photo is refused."""
        subject_logits = LOGIT_SCALE * photos @ self.subjects.T
        expected = np.hstack([self.logits(photos), subject_logits[:, usual]]).max(axis=1, keepdims=True)
        return ((subject_logits - expected) / self.margins).max(axis=1).clip(0)
