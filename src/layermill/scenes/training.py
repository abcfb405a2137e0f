"""From labelled photos to a model."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from layermill.errors import InputError, listing
from layermill.gis.files import Provenance, name_of
from layermill.gis.parallel.runner import Runner
from layermill.scenes.descriptors.duplicates import close_pairs, copies
from layermill.scenes.descriptors.extraction import describe_photos
from layermill.scenes.matching.methods import Method
from layermill.scenes.matching.references import References
from layermill.scenes.matching.validation import validate
from layermill.scenes.model import Findings, Model
from layermill.scenes.photos.places import find_places
from layermill.scenes.photos.reading import digest
from layermill.scenes.photos.visits import VISIT_GAP, group_photos

log = logging.getLogger(__name__)

MOST_REFERENCES = 50_000
MOST_CLASSES = 5_000
_FEWEST_TO_CALIBRATE = 20


def new_photos(photos: pd.DataFrame, earlier: References | None, runner: Runner) -> pd.DataFrame:
    """Those not among the earlier references, each with its `digest`. A file that has gone goes by name."""
    photos = photos.assign(digest=list(runner.local.map(digest, list(photos["source"]), "Listing photos")))
    if earlier is None:
        return photos
    same_content, same_name = (
        pd.MultiIndex.from_frame(photos[keys]).isin(pd.MultiIndex.from_frame(earlier.photos[keys]))
        for keys in (["digest", "label"], ["file", "label"])
    )
    is_old = same_content | (same_name & (photos["digest"] == ""))
    log.info("Adding %d photos; %d are in the model already.", (~is_old).sum(), is_old.sum())
    return photos[~is_old]


def gather_references(
    photos: pd.DataFrame, earlier: References | None, method: Method, device: str, runner: Runner
) -> tuple[References | None, list[dict[str, str]]]:
    """The earlier references joined by the readable `photos`; and the unreadable ones."""
    parts, unreadable = [earlier] if earlier else [], []
    for described in describe_photos(photos, method, device, runner, as_references=True):
        failed = described.photos["error"].notna()
        unreadable += described.photos.loc[failed, ["file", "error"]].to_dict("records")
        if not failed.all():
            parts.append(References(described.photos[~failed], described.descriptors))
    return References.joined(parts) if parts else None, unreadable


def check_size(labels: list[str], source: object) -> None:
    """Refuse references that are too few or too many to learn from."""
    classes = sorted(set(labels))
    if len(classes) < 2:
        raise InputError(
            f"{name_of(source)}: has readable photos of fewer than two classes ({listing(classes)}). "
            "Add another class."
        )
    if len(labels) > MOST_REFERENCES or len(classes) > MOST_CLASSES:
        raise InputError(
            f"{name_of(source)}: has {len(labels):,} photos of {len(classes):,} classes, and a model holds "
            f"at most {MOST_REFERENCES:,} of {MOST_CLASSES:,}. Check `field`, or train on a part."
        )


def learn(
    references: References,
    method: Method,
    options: dict[str, Any],
    unreadable: list[dict[str, str]],
    provenance: Provenance,
    runner: Runner,
) -> Model:
    photos, descriptors, classes = references.photos, references.descriptors, references.classes
    kind, places = find_places(photos, classes, options["kind"])
    twins = _twins(references, method)
    grouping = group_photos(photos, classes, kind, twins)
    settings = {name: options[name] for name in ("folds", "top", "seed")}
    validation = validate(method, descriptors, classes, grouping.groups, runner=runner, **settings)
    validated = {
        "group": grouping.groups,
        "predicted": validation.predicted,
        "confidence": validation.confidence,
        "conflicts": twins[classes[twins[:, 0]] != classes[twins[:, 1]]],
    }
    findings = Findings(kind, grouping.held_out, grouping.caveat, validation.separation, unreadable)
    matcher = method.fit(descriptors, classes, options["seed"])
    return Model(
        method, references, matcher, validation.calibration, places, validated, findings, options, provenance
    )


def _twins(references: References, method: Method) -> np.ndarray:
    """Pairs of copies and near-duplicates. A view that was taken again on another visit is neither."""
    alike = close_pairs(method.appearance(references.descriptors), method.duplicate_distance)
    times = references.photos["time"].to_numpy()
    alike = alike[~(np.abs(times[alike[:, 0]] - times[alike[:, 1]]) > VISIT_GAP)]
    return np.unique(np.vstack([alike, copies(np.stack(references.photos["fingerprint"]))]), axis=0)


def warnings_about(model: Model) -> list[str]:
    """What a user should know before trusting a model."""
    notes, accuracy = [], model.accuracy
    if model.findings.caveat and len(accuracy.truth):
        notes.append(
            f"{model.findings.caveat}, so the score and the confidence are optimistic for a new visit."
        )
    if len(accuracy.truth) < _FEWEST_TO_CALIBRATE:
        notes.append(
            f"Only {len(accuracy.truth)} photos could be held out, so confidence is barely calibrated."
        )
    if unscored := [row["class"] for row in accuracy.per_class() if not row["scored"]]:
        notes.append(f"These classes have too few photos, sites or visits to be scored: {listing(unscored)}.")
    if count := int((model.validated["group"] < 0).sum()):
        notes.append(f"Photos of no known site or visit, which are learnt but not validated: {count}.")
    labels = pd.Series(model.references.labels)
    if len(alike := labels[labels.str.casefold().duplicated(keep=False)]):
        notes.append(f"These labels differ only in case, and count as separate classes: {listing(alike)}.")
    if count := len(model.validated["conflicts"]):
        notes.append(f"Duplicates filed under two labels: {count}. Correct them and train again.")
    if count := len(model.findings.unreadable):
        notes.append(f"Unreadable photos left out: {count}.")
    return notes
