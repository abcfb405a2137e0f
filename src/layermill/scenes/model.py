"""A trained model: its references, matcher, calibration and places, and its file."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance
from layermill.learn.modelfile import Header, load_model, part, prefixed, rebuilding, save_model
from layermill.scenes.matching.accuracy import Accuracy
from layermill.scenes.matching.confidence import Calibration
from layermill.scenes.matching.matcher import Matcher
from layermill.scenes.matching.methods import METHODS, AutoMethod, Method
from layermill.scenes.matching.references import References
from layermill.scenes.photos.reading import PHOTO_SUFFIXES

if TYPE_CHECKING:
    from layermill.report.page import Page


@dataclass(frozen=True)
class Findings:
    """What training found out. `caveat` says why the score is optimistic, if it is."""

    kind: str
    held_out: str
    caveat: str | None
    unknown_auroc: float | None
    unreadable: list[dict[str, str]]


@dataclass(frozen=True, repr=False)
class Model:
    """`places` is each class's (lon, lat, radius_m), NaN unless it is a place.

    `validated` holds each reference's `group`, and its `predicted` class and `confidence` when held out;
    its `conflicts` are pairs of near-duplicates with different labels.
    """

    method: Method
    references: References
    matcher: Matcher
    calibration: Calibration
    places: np.ndarray
    validated: dict[str, np.ndarray]
    findings: Findings
    options: dict[str, Any]
    provenance: Provenance

    @classmethod
    def open(cls, path: PathLike) -> Self:
        header, arrays = load_model(path, "scenes")
        with rebuilding(path):
            method = METHODS[header.method](**header.settings["method"])
            return cls(
                method,
                References.from_arrays(part("references", arrays)),
                method.matcher(**part("matcher", arrays)),
                Calibration(**header.settings["calibration"]),
                arrays["places"],
                part("validated", arrays),
                Findings(**header.settings["findings"]),
                header.settings["options"],
                Provenance.of("scenes train", path),
            )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        if str(path).lower().endswith(PHOTO_SUFFIXES):
            raise OptionError(f"{path}: is the name of a photo. Give the model a name such as sites.model.")
        parts: dict[str, Any] = {
            "method": self.method,
            "calibration": self.calibration,
            "findings": self.findings,
        }
        settings = {name: asdict(value) for name, value in parts.items()} | {"options": self.options}
        header = Header(
            "scenes",
            self.method.name,
            classes=self.references.labels,
            scores=self._scores(),
            settings=settings,
        )
        arrays = {
            "places": self.places,
            **prefixed("references", self.references.arrays()),
            **prefixed("matcher", vars(self.matcher)),
            **prefixed("validated", self.validated),
        }
        save_model(path, header, arrays, self.provenance, overwrite=overwrite)

    def using(self, weights: PathLike | None, device: str) -> Self:
        """This model with its network loaded, from `weights` if they lie elsewhere than in training."""
        method = self.method
        if weights is not None and isinstance(method, AutoMethod):
            method = method.loading(weights)
        return replace(self, method=method.ready(device))

    @cached_property
    def appearance(self) -> np.ndarray:
        return self.method.appearance(self.references.descriptors)

    @cached_property
    def embedded(self) -> np.ndarray:
        return self.matcher.embed(self.references.descriptors)

    @cached_property
    def accuracy(self) -> Accuracy:
        """The references' scores when held out."""
        scored = self.validated["predicted"] >= 0
        columns = (self.validated[name][scored] for name in ("predicted", "confidence", "group"))
        return Accuracy(self.references.labels, self.references.classes[scored], *columns)

    def conflicts(self) -> list[dict[str, str]]:
        """Duplicates that are filed under two labels."""
        photos = self.references.photos[["file", "label"]].to_numpy()
        names = ("file", "label", "other_file", "other_label")
        return [dict(zip(names, photos[pair].ravel(), strict=True)) for pair in self.validated["conflicts"]]

    def _scores(self) -> dict[str, Any]:
        return {
            "held_out": self.findings.held_out,
            **self.accuracy.overall(),
            "optimistic": self.findings.caveat is not None,
            "unknown_auroc": self.findings.unknown_auroc,
            "can_tell_unknown": self.calibration.can_tell,
        }

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method.name,
            "photos": len(self.references.photos),
            "classes": len(self.references.labels),
            "kind": self.findings.kind,
            "places": int(np.isfinite(self.places[:, 0]).sum()),
            "per_class": self.accuracy.per_class(),
            "validation": self._scores(),
            "conflicting_duplicates": self.conflicts(),
            "unreadable": self.findings.unreadable,
        }

    def report(self) -> "Page":
        from layermill.scenes.reports import model_report

        return model_report(self)

    def _repr_png_(self) -> bytes:
        from layermill.scenes.figures import contact_sheet

        members = (
            np.flatnonzero(self.references.classes == code).tolist() for code in range(len(self.places))
        )
        return contact_sheet(map(self.references.thumbnail, photos) for photos in members)
