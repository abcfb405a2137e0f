"""A trained land-use model, and its file."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.raster.bands import Band
from layermill.landuse import figures
from layermill.landuse.accuracy.footprint import Footprint
from layermill.landuse.accuracy.validation import Validation
from layermill.landuse.classify.auto import AutoLearner
from layermill.landuse.classify.imagery import Imagery
from layermill.landuse.classify.objectwise import NETWORKS, ObjectLearner
from layermill.landuse.rules.parsing import Rule, read_rules
from layermill.landuse.segmentation.criterion import Criterion
from layermill.landuse.segmentation.esp import ScaleCurve
from layermill.landuse.transfer.reference import Reference
from layermill.learn.classes import LabelClass
from layermill.learn.modelfile import (
    Arrays,
    Header,
    StoredModel,
    part,
    prefixed,
)
from layermill.report.page import Page
from layermill.report.result import Result

_ELSEWHERE = (
    "A model's validation holds only for the image that it learned from. "
    "Measure this map with `landuse sample` and `landuse score`."
)
_NOT_VALIDATED = "The model was not validated on this image."


@dataclass(frozen=True, repr=False)
class Model(StoredModel, Result):
    """How to segment an image and classify its objects. `train` makes one, and `Model.load` opens one.

    Attributes
    ----------
    method : str
        The method that trained it.
    classes : tuple of LabelClass
        The classes, with their names and codes.
    imagery : Imagery
        The bands, values and pixel size of the training image.
    criterion, scales
        How an image is segmented.
    learner : AutoLearner or ObjectLearner
        What classifies the objects.
    validation : Validation or None
        The accuracy on held-out labels, if that could be measured.
    labels : dict
        How many labelled pixels were usable, and how many were left out for each reason.
    curve : ScaleCurve or None
        The ESP curve of the training image, unless the scales were given.
    rules : tuple of Rule
        What reclassifies the objects afterwards.
    footprint : dict or None
        Where the labels lay, by which `score` knows them.
    """

    workflow = "landuse"
    title = "Land-use model"

    method: str
    classes: tuple[LabelClass, ...]
    imagery: Imagery
    criterion: Criterion
    scales: tuple[float, ...]
    learner: AutoLearner | ObjectLearner
    validation: Validation | None
    labels: dict[str, int]
    curve: ScaleCurve | None
    provenance: Provenance
    footprint: Footprint | None = None
    rules: tuple[Rule, ...] = ()

    def pack(self) -> tuple[Header, Arrays]:
        """Return what the model file holds."""
        learner_settings, learner_arrays = self.learner.pack()
        header = Header(
            self.workflow,
            self.method,
            bands=[asdict(band) for band in self.imagery.bands],
            resolution_m=self.imagery.resolution_m,
            classes=[asdict(each) for each in self.classes],
            scores=self.validation.summary() if self.validation else {},
            settings={
                "shape": self.criterion.shape,
                "compactness": self.criterion.compactness,
                "scales": self.scales,
                "learner": learner_settings,
                "labels": self.labels,
                "rules": [rule.text for rule in self.rules],
                "footprint": self.footprint,
                "dropped_bands": self.imagery.dropped,
            },
        )
        arrays = {"mixing": self.criterion.mixing, "percentiles": self.imagery.percentiles}
        arrays |= prefixed("learner", learner_arrays)
        if self.imagery.reference:
            arrays |= prefixed("reference", asdict(self.imagery.reference))
        if self.curve:
            arrays |= prefixed("curve", vars(self.curve))
        return header, arrays

    @classmethod
    def unpack(cls, header: Header, arrays: dict[str, np.ndarray], provenance: Provenance) -> Self:
        """Rebuild a model from what `pack` returned."""
        settings = header.settings
        bands = tuple(Band(**band) for band in header.bands)
        learner_type = AutoLearner if header.method == "auto" else ObjectLearner
        learner = learner_type.unpack(settings["learner"], part("learner", arrays))
        if isinstance(learner, AutoLearner):
            learner.check_shapes(len(bands), len(header.classes))
        curve = part("curve", arrays)
        kept = part("reference", arrays)
        reference = Reference(**kept) if kept else None
        return cls(
            method=header.method,
            classes=tuple(LabelClass(**each) for each in header.classes),
            imagery=Imagery(
                bands, arrays["percentiles"], header.resolution_m, settings["dropped_bands"], reference
            ),
            criterion=Criterion(arrays["mixing"], settings["shape"], settings["compactness"]),
            scales=tuple(settings["scales"]),
            learner=learner,
            validation=Validation.from_summary(header.scores) if header.scores else None,
            labels=settings["labels"],
            curve=ScaleCurve(**curve) if curve else None,
            provenance=provenance,
            rules=read_rules(settings.get("rules") or None),
            footprint=settings.get("footprint"),
        )

    def on_device(self, device: str) -> "Model":
        """Return a model whose network, if it has one, runs on this device."""
        if isinstance(self.learner, AutoLearner) or self.learner.method not in NETWORKS:
            return self
        network = self.learner.classifier.on_device(device)
        return replace(self, learner=replace(self.learner, classifier=network))

    def elsewhere(self) -> "Model":
        """Return the model as a run on another image tells of it: with no accuracy."""
        return replace(self, validation=Validation.missing(self.classes, _ELSEWHERE))

    @property
    def class_scales(self) -> dict[str, float]:
        """The scale of the objects that each class is mapped by."""
        learner = self.learner
        levels = [0] * len(self.classes) if isinstance(learner, AutoLearner) else learner.levels
        return {each.name: self.scales[level] for each, level in zip(self.classes, levels, strict=True)}

    @property
    def _validation(self) -> Validation:
        return self.validation or Validation.missing(self.classes, _NOT_VALIDATED)

    def headline(self) -> dict[str, Any]:
        """Return the method, the scales, the counts of labels and the accuracy."""
        facts: dict[str, Any] = {"method": self.method, "scales": sorted(set(self.class_scales.values()))}
        if isinstance(self.learner, ObjectLearner):
            facts["features"] = f"{len(self.learner.columns)} of {len(self.learner.features)}"
        if self.rules:
            facts["rules"] = [{"rule": rule.text} for rule in self.rules]
        return facts | {
            "labels": self.labels,
            "validation": self._validation.summary(),
        }

    def describe(self, page: Page) -> Page:
        """Add the accuracy tables and the curves to a report."""
        figures.add_validation(page.heading("Accuracy"), self._validation)
        page.table(
            ["Labels", "Count"], [(what.replace("_", " "), count) for what, count in self.labels.items()]
        )
        page.heading("Scales")
        if self.curve:
            figures.add_scale_curve(page, self.curve, sorted(set(self.class_scales.values())))
        page.table(["Class", "Mapped at scale"], self.class_scales.items())
        if isinstance(self.learner, ObjectLearner) and self.learner.selection:
            figures.add_selection(page.heading("Features"), self.learner.selection, self.learner.features)
        return page
