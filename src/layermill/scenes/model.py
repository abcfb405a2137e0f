"""A trained model: its reference photos, matcher, calibration and places."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from layermill.errors import OptionError, listing
from layermill.gis.files import Provenance
from layermill.gis.parallel.blas import one_blas_thread
from layermill.gis.parallel.runner import Runner
from layermill.learn.modelfile import Arrays, Header, StoredModel, part, prefixed
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.scenes import figures
from layermill.scenes.descriptors.drift import time_series
from layermill.scenes.descriptors.duplicates import duplicate_pairs
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.matching.calibration import Calibration, fading, novelty_neighbours, novelty_of
from layermill.scenes.matching.matcher import Matcher
from layermill.scenes.matching.methods import HabitatMethod, Method, unpack_method
from layermill.scenes.matching.references import References
from layermill.scenes.matching.selection import siglip_helps
from layermill.scenes.matching.validation import OutOfFold, Validation, cross_validate
from layermill.scenes.naming.answers import Answers
from layermill.scenes.photos.inventory import Source, is_photo_table
from layermill.scenes.photos.labels import shareable_name
from layermill.scenes.photos.places import KINDS, compare_with_gps, find_places
from layermill.scenes.photos.reading import PHOTO_SUFFIXES
from layermill.scenes.photos.visits import NO_GROUP, group_photos

MAX_TOP = 100
_MIN_PHOTOS_TO_CALIBRATE = 20
#: From this share of the limit on novelty, a foreign subject needs less of a lead to have a photo refused.
_SUSPECT_NOVELTY = 0.6


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `train` that a model keeps, with their defaults."""

    kind: str = "auto"
    folds: int = 5
    top: int = 5
    seed: int = 0
    field: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise OptionError(f"`kind` must be {' or '.join(KINDS)}, not {self.kind}.")
        if not 1 <= self.top <= MAX_TOP:
            raise OptionError(f"`top` must be from 1 to {MAX_TOP}, not {self.top}.")
        if self.folds < 2:
            raise OptionError(f"`folds` must be 2 or more, not {self.folds}.")
        if self.seed < 0:
            raise OptionError(f"`seed` must be 0 or more, not {self.seed}.")

    def updated(self, **given: Any) -> Self:
        """Return a copy in which each option that is not None takes the given value."""
        return replace(self, **{name: value for name, value in given.items() if value is not None})

    def settings(self) -> dict[str, Any]:
        """Return the options that have a value, as the model file holds them."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def columns_for(
        self, sources: list[Source], field: str | None, group: str | None
    ) -> tuple[str | None, str | None]:
        """Return the `field` and `group` to read `sources` with, given those that the caller named.

        A model's own are inherited only where they apply: columns for tables, and ``'folder'`` for folders.
        """
        groups_are_folders = self.group == "folder"
        if all(map(is_photo_table, sources)):
            return self.field, group if groups_are_folders else self.group
        return field, "folder" if groups_are_folders else group


@dataclass(frozen=True)
class Diagnostics:
    """What training found out about the reference photos.

    Attributes
    ----------
    kind : {'sites', 'habitats', 'unknown'}
        What the classes are.
    held_out : {'groups', 'sites', 'visits', 'photos'}
        What cross-validation held out together.
    caveat : str or None
        Why the validation score is optimistic, if it is.
    unknown_auroc : float or None
        How well novelty tells a photo whose class is taken out of the references.
    unreadable : list of dict
        The ``file`` and ``error`` of each photo that was left out.
    """

    kind: str
    held_out: str
    caveat: str | None
    unknown_auroc: float | None
    unreadable: list[dict[str, str]]

    def __post_init__(self) -> None:
        for photo in self.unreadable:  # a model is shared, and the trainer's folders are not
            photo["file"] = shareable_name(photo["file"])
            photo["error"] = re.sub(r": '.*'", "", photo["error"])


@dataclass(frozen=True, repr=False)
class Model(StoredModel, Result):
    """What `train` returns: reference photos, and all that is needed to match new photos with them.

    Write it with `save`, and open it with `Model.load`.

    Attributes
    ----------
    method : AutoMethod, HabitatMethod or GistMethod
        How a photo is described.
    references : References
        The labelled photos, with their descriptors and thumbnails.
    matcher : Matcher
        Scores the classes for a descriptor.
    calibration : Calibration
        Turns those scores into a confidence, and novelty into ``known``.
    places : ndarray of shape (classes, 3)
        Each class's longitude, latitude and radius in metres, or NaN if it is not a place.
    validation : Validation
        How each reference fared when it was held out.
    diagnostics : Diagnostics
        What was held out, and what was wrong with the photos.
    options : TrainingOptions
        The options that training on more photos inherits.
    provenance : Provenance
        The inputs and options that made the model.
    """

    method: Method
    references: References
    matcher: Matcher
    calibration: Calibration
    places: np.ndarray
    validation: Validation
    diagnostics: Diagnostics
    options: TrainingOptions
    provenance: Provenance

    workflow = "scenes"
    title = "Scene model"

    @classmethod
    @one_blas_thread(with_scipy=True)
    def fit(
        cls,
        references: References,
        method: Method,
        options: TrainingOptions,
        unreadable: list[dict[str, str]],
        provenance: Provenance,
        runner: Runner,
    ) -> Self:
        """Cross-validate `method`, and fit it to all references. SigLIP is dropped if it does not help."""
        photos = references.photos
        classes = references.classes
        kind, places = find_places(photos, classes, options.kind)
        duplicates = duplicate_pairs(
            photos, method.appearance(references.descriptors), method.duplicate_distance
        )
        grouping = group_photos(photos, classes, kind, duplicates)

        def validate(method: Method, references: References) -> OutOfFold:
            return cross_validate(
                method,
                references,
                grouping.groups,
                folds=options.folds,
                top=options.top,
                seed=options.seed,
                runner=runner,
            )

        fit: Callable[..., Matcher] = method.fit
        fitted = runner.meanwhile(partial(fit, references.descriptors, classes, options.seed))
        held_out = validate(method, references)
        matcher: Matcher = fitted()
        if isinstance(method, HabitatMethod):
            plain = replace(references, descriptors=method.dino_part(references.descriptors))
            without = validate(method.dino, plain)
            if kind == "sites" or not siglip_helps(held_out, without, float(vars(matcher)["trust"])):
                method = method.dino
                references = plain
                held_out = without
                matcher = method.fit(references.descriptors, classes, options.seed)
        calibration = held_out.calibrate(method.matcher.prior_inverse_temperature)
        conflicts = duplicates[classes[duplicates[:, 0]] != classes[duplicates[:, 1]]]
        validation = Validation(
            grouping.groups, held_out.predicted, held_out.confidence(calibration), conflicts
        )
        diagnostics = Diagnostics(
            kind, grouping.held_out, grouping.caveat, held_out.unknown_auroc, unreadable
        )
        return cls(
            method, references, matcher, calibration, places, validation, diagnostics, options, provenance
        )

    def with_network(self, weights: dict[str, str], device: str) -> Self:
        """Return this model with its networks loaded, from `weights` if they have moved since training."""
        return replace(self, method=self.method.with_weights(weights).loaded(device))

    @property
    def labels(self) -> list[str]:
        """The names of the classes."""
        return self.references.labels

    def predict(self, descriptors: np.ndarray, top: int) -> Answers:
        """Match described photos with the references.

        Parameters
        ----------
        descriptors : ndarray of shape (photos, values)
            What the model's method gave for each photo.
        top : int
            How many nearest references to list.

        Returns
        -------
        Answers
            What each photo gets on its own.
        """
        references = self.references
        descriptors = descriptors.reshape(-1, references.descriptors.shape[1])  # also when there are none
        appearance = self.method.appearance(descriptors)
        matches = self.matcher.match(self.matcher.embed(descriptors), self.embedded, references.classes, top)
        similarities = appearance @ self.appearance.T
        novelty = novelty_of(similarities, novelty_neighbours(references.classes)).astype(float)
        confidence = self.calibration.confidence(matches.class_scores, matches.predicted, novelty)
        columns = {
            "label": np.array(references.labels, object)[matches.predicted],
            "confidence": confidence.astype(float).round(6),
            "known": self.calibration.known(novelty),
            "novelty": novelty.round(5),
        }
        logits = np.empty((len(descriptors), 0))
        if isinstance(self.method, HabitatMethod):
            logits = self.calibration.inverse_temperature * matches.class_scores
            vectors = self.method.siglip_part(descriptors)
            strangeness = self.method.names.strangeness(vectors, self._usual_subjects)
            if limit := self.calibration.novelty_limit:
                strangeness *= np.maximum(novelty / (_SUSPECT_NOVELTY * limit), 1)
            columns["known"] = pd.array(columns["known"].fillna(True) & (strangeness <= 1), "boolean")
            columns["confidence"] = (confidence * fading(strangeness)).astype(float).round(6)
            columns["looks_like"] = self.method.names.best_subject(vectors)
        likeness = np.take_along_axis(similarities, matches.nearest, axis=1).astype(float).clip(0, 1)
        for rank in range(matches.nearest.shape[1]):
            name = f"match_{rank + 1}"
            rows = matches.nearest[:, rank]
            columns[name] = references.photos["file"].iloc[rows].to_numpy()
            columns[f"{name}_label"] = references.photos["label"].iloc[rows].to_numpy()
            columns[f"{name}_likeness"] = likeness[:, rank].round(4)
            columns[f"{name}_distance"] = matches.distances[:, rank].astype(float).round(4)
        return Answers(pd.DataFrame(columns), matches.nearest, appearance, logits)

    def finish(self, answers: Answers) -> pd.DataFrame:
        """Return a whole run's table."""
        return answers.adapted(self.labels, self.appearance, self.references.classes)

    @cached_property
    def _usual_subjects(self) -> np.ndarray:
        assert isinstance(self.method, HabitatMethod)
        return self.method.names.usual_subjects(
            self.method.siglip_part(self.references.descriptors), self.references.classes
        )

    def locate(self, photos: pd.DataFrame) -> pd.DataFrame:
        """Return the position that each photo's label implies, and whether its GPS position disagrees."""
        places = pd.DataFrame(self.places, self.references.labels, ["lon", "lat", "radius_m"])
        labels = photos["label"].where(photos["known"].fillna(True))
        sites = places.reindex(labels).set_axis(photos.index)
        inferred = sites.round({"lon": 7, "lat": 7, "radius_m": 0}).add_prefix("inferred_")
        return inferred.join(compare_with_gps(photos, sites))

    @cached_property
    def appearance(self) -> np.ndarray:
        """The references as unit vectors that owe nothing to their labels."""
        return self.method.appearance(self.references.descriptors)

    @cached_property
    def embedded(self) -> np.ndarray:
        """The references in the space where the matcher compares photos."""
        return self.matcher.embed(self.references.descriptors)

    @cached_property
    def accuracy(self) -> Accuracy:
        """The references' scores when they were held out."""
        return self.validation.accuracy(self.references)

    def conflicts(self) -> list[dict[str, str]]:
        """List the duplicates that are filed under two labels."""
        photos = self.references.photos[["file", "label"]].to_numpy()
        names = ("file", "label", "other_file", "other_label")
        return [dict(zip(names, photos[pair].ravel(), strict=True)) for pair in self.validation.conflicts]

    def warnings(self) -> list[str]:
        """List what a user should know before trusting this model."""
        notes = []
        scored = len(self.accuracy.truth)
        caveat = self.diagnostics.caveat
        if caveat and scored:
            notes.append(f"{caveat}, so the score and the confidence are optimistic for a new visit.")
        if scored < _MIN_PHOTOS_TO_CALIBRATE:
            notes.append(f"Only {scored} photos could be held out, so confidence is barely calibrated.")
        if unscored := [row["class"] for row in self.accuracy.per_class() if not row["scored"]]:
            notes.append(
                f"These classes have too few photos, sites or visits to be scored: {listing(unscored)}."
            )
        if count := int((self.validation.group == NO_GROUP).sum()):
            notes.append(f"Photos of no known site or visit, which are learnt but not validated: {count}.")
        if count := len(self.validation.conflicts):
            notes.append(f"Duplicates filed under two labels: {count}. Correct them and train again.")
        if count := len(self.diagnostics.unreadable):
            notes.append(f"Unreadable photos left out: {count}.")
        return notes

    def headline(self) -> dict[str, Any]:
        """Return the model's size, its validation scores, and the photos that need attention."""
        return {
            "method": self.method.name,
            "encoders": self.method.encoders,
            "photos": len(self.references.photos),
            "classes": len(self.references.labels),
            "kind": self.diagnostics.kind,
            "places": int(np.isfinite(self.places[:, 0]).sum()),
            "per_class": self.accuracy.per_class(),
            "validation": self._scores(),
            "conflicting_duplicates": self.conflicts(),
            "unreadable": self.diagnostics.unreadable,
        }

    def _scores(self) -> dict[str, Any]:
        return {
            "held_out": self.diagnostics.held_out,
            **self.accuracy.overall(),
            "optimistic": self.diagnostics.caveat is not None,
            "unknown_auroc": self.diagnostics.unknown_auroc,
            "can_tell_unknown": self._can_tell_unknown,
        }

    @property
    def _can_tell_unknown(self) -> bool:
        return self.calibration.can_tell or isinstance(self.method, HabitatMethod)

    def picture(self) -> np.ndarray:
        """Return a contact sheet with a row of reference photos for each of the first classes."""
        references = self.references
        members = (np.flatnonzero(references.classes == code).tolist() for code in range(len(self.places)))
        return figures.contact_sheet(map(references.thumbnail, rows) for rows in members)

    def describe(self, page: Page) -> Page:
        """Add the validation, the photos that need attention and each site's drift to a page."""
        references = self.references
        page.facts(
            {
                "reference photos": len(references.photos),
                "classes": len(references.labels),
                "method": self.method.name,
            }
        )
        self.describe_validation(page)
        figures.add_mistakes(page, references, self.validation)
        figures.add_conflicts(page, references, self.validation.conflicts)
        figures.add_unreadable(page, self.diagnostics.unreadable)
        series = time_series(references.photos.assign(is_new=False), self.appearance)
        figures.add_drift(page, series, lambda photo: references.thumbnail(photo.row))
        return page

    def describe_validation(self, page: Page) -> None:
        """Add the held-out scores, and the warnings that go with them, to a page."""
        page.heading(f"The model on held-out {self.diagnostics.held_out}")
        for warning in self.warnings():
            page.text(warning, warning=True)
        if not self._can_tell_unknown:
            page.text(
                "Validation did not show that a new class can be told from these. So no photo is called "
                "known, and confidence assumes that a photo is of one of the classes."
            )
        figures.add_accuracy(page, self.accuracy)

    def write(self, path: Path, overwrite: bool) -> None:
        """Write the model file, but never under a photo's name."""
        if path.name.lower().endswith(PHOTO_SUFFIXES):
            raise OptionError(f"{path}: is the name of a photo. Give the model a name such as sites.model.")
        super().write(path, overwrite)

    def pack(self) -> tuple[Header, Arrays]:
        """Return what the model file holds. docs/papers/scenes.md lists its keys."""
        method_settings, method_arrays = self.method.pack()
        settings = {
            "method": method_settings,
            "calibration": self.calibration.settings(),
            "findings": asdict(self.diagnostics),
            "options": self.options.settings(),
        }
        header = Header(
            self.workflow,
            self.method.name,
            classes=self.references.labels,
            scores=self._scores(),
            settings=settings,
        )
        arrays = {
            "places": self.places,
            **prefixed("names", method_arrays),
            **prefixed("references", self.references.arrays()),
            **prefixed("matcher", vars(self.matcher)),
            **prefixed("validated", vars(self.validation)),
        }
        return header, arrays

    @classmethod
    def unpack(cls, header: Header, arrays: dict[str, np.ndarray], provenance: Provenance) -> Self:
        """Rebuild a model from what `pack` returned."""
        settings = header.settings
        method = unpack_method(header.method, settings["method"], part("names", arrays))
        return cls(
            method=method,
            references=References.from_arrays(part("references", arrays)),
            matcher=method.matcher(**part("matcher", arrays)),
            calibration=Calibration.from_settings(settings["calibration"]),
            places=arrays["places"],
            validation=Validation(**part("validated", arrays)),
            diagnostics=Diagnostics(**settings["findings"]),
            options=TrainingOptions(**settings["options"]),
            provenance=provenance,
        )
