"""A trained land-use model, and its file."""

from dataclasses import asdict, dataclass
from typing import Any

from layermill.gis.files import PathLike, Provenance
from layermill.gis.raster.bands import Band
from layermill.landuse import figures
from layermill.landuse.classify.assessment import Assessment
from layermill.landuse.classify.auto import Auto
from layermill.landuse.classify.imagery import Imagery
from layermill.landuse.classify.objectwise import Objectwise
from layermill.landuse.segmentation.esp import ScaleCurve
from layermill.landuse.segmentation.multiresolution import Criterion
from layermill.learn.labels import LabelClass
from layermill.learn.modelfile import Header, load_model, part, prefixed, rebuilding, save_model
from layermill.report.page import Page

_NOT_VALIDATED = "skipped, or not possible: it needs a class labelled in two separate places"


@dataclass(frozen=True, repr=False)
class Model:
    """How to segment an image like `imagery`, how to classify its objects, and how well that validated."""

    method: str
    classes: tuple[LabelClass, ...]
    imagery: Imagery
    criterion: Criterion
    scales: tuple[float, ...]
    learner: Auto | Objectwise
    validation: Assessment | None
    labels: dict[str, int]
    curve: ScaleCurve | None
    provenance: Provenance

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        learned, arrays = self.learner.pack()
        segmenting = {
            "shape": self.criterion.shape,
            "compactness": self.criterion.compactness,
            "scales": self.scales,
        }
        header = Header(
            "landuse",
            self.method,
            bands=[asdict(band) for band in self.imagery.bands],
            resolution_m=self.imagery.resolution_m,
            classes=[asdict(kind) for kind in self.classes],
            scores=self.validation.summary() if self.validation else {},
            settings={
                **segmenting,
                "learner": learned,
                "labels": self.labels,
                "dropped_bands": self.imagery.dropped,
            },
        )
        own = {"mixing": self.criterion.mixing, "percentiles": self.imagery.percentiles}
        own |= prefixed("learner", arrays) | prefixed("curve", vars(self.curve) if self.curve else {})
        save_model(path, header, own, self.provenance, overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike, device: str = "auto") -> "Model":
        header, arrays = load_model(path, "landuse")
        with rebuilding(path):
            settings, bands = header.settings, tuple(Band(**band) for band in header.bands)
            learned, curve = (settings["learner"], part("learner", arrays)), part("curve", arrays)
            model = cls(
                header.method,
                tuple(LabelClass(**kind) for kind in header.classes),
                Imagery(bands, arrays["percentiles"], header.resolution_m, settings["dropped_bands"]),
                Criterion(arrays["mixing"], settings["shape"], settings["compactness"]),
                tuple(settings["scales"]),
                Auto.unpack(*learned) if header.method == "auto" else Objectwise.unpack(*learned, device),
                Assessment.from_summary(header.scores) if header.scores else None,
                settings["labels"],
                ScaleCurve(**curve) if curve else None,
                Provenance.of("landuse train", path),
            )
            if isinstance(model.learner, Auto):
                model.learner.rehearse(len(bands), len(model.classes))
        return model

    @property
    def class_scales(self) -> dict[str, float]:
        """The scale of the objects that each class is mapped by."""
        learner = self.learner
        levels = [0] * len(self.classes) if isinstance(learner, Auto) else learner.levels
        return {kind.name: self.scales[level] for kind, level in zip(self.classes, levels, strict=True)}

    def summary(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"method": self.method, "scales": sorted(set(self.class_scales.values()))}
        if isinstance(self.learner, Objectwise):
            facts["features"] = f"{len(self.learner.columns)} of {len(self.learner.features)}"
        return facts | {
            "labels": self.labels,
            "validation": self.validation.summary() if self.validation else _NOT_VALIDATED,
        }

    def describe(self, page: Page) -> Page:
        """Add the accuracy tables and the curves to a report."""
        page.heading("Accuracy on held-out labels")
        if self.validation:
            figures.add_assessment(page, self.validation)
            page.text(
                f"Whole {self.validation.unit} were held out in turn, with the training pixels beside them. "
                "The figures hold for ground like that of the labels. Labels drawn only where a class is "
                "plain to see will flatter the map."
            )
        else:
            page.text(f"Validation was {_NOT_VALIDATED}.", warning=True)
        page.table(
            ["Labels", "Count"], [(what.replace("_", " "), count) for what, count in self.labels.items()]
        )
        page.heading("Scales")
        if self.curve:
            figures.add_scale_curve(page, self.curve, sorted(set(self.class_scales.values())))
        page.table(["Class", "Mapped at scale"], self.class_scales.items())
        if isinstance(self.learner, Objectwise) and self.learner.selection:
            figures.add_selection(page.heading("Features"), self.learner.selection, self.learner.features)
        return page

    def report(self) -> Page:
        return self.describe(Page("Land-use model", self.provenance))
