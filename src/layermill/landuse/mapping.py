"""The steps of `train` and `run` around the classifier: another image, parcels and rules.

Parcels and rules are imported only if they are given, since they need geopandas.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from layermill.gis.files import Provenance
from layermill.gis.notes import note
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.image import Raster
from layermill.landuse.model import Model
from layermill.landuse.results import LandUse
from layermill.landuse.rules.parsing import Rule
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.training import Training, prepare_for_model

if TYPE_CHECKING:
    from layermill.landuse.features.parcels import Parcels
    from layermill.learn.labels import LabelsLike


@dataclass(frozen=True)
class Prepared:
    """A model, and an image that is ready for it.

    Attributes
    ----------
    model : Model
        With any rules that were given.
    raster, hierarchy
        The image and the objects that the model classifies.
    parcels : Parcels or None
        The polygons that are to be given those classes.
    """

    model: Model
    raster: Raster
    hierarchy: Hierarchy
    parcels: "Parcels | None"

    @classmethod
    def by_training(
        cls,
        training: Training,
        raster: Raster,
        labels: "LabelsLike",
        rules: tuple[Rule, ...],
        runner: Runner,
        reading: dict[str, Any],
    ) -> "Prepared":
        """Learn from an image's labels. The parameters are those of `Training.fit`, and the rules to keep."""
        parcels = _parcels(training, raster, reading)
        if parcels:
            # `auto` learns from pixels, also outside the parcels, and those vote within each parcel.
            training = replace(training, segments=None if training.method == "auto" else parcels)
        model, raster, hierarchy = training.fit(raster, labels, runner, reading)
        model = replace(model, rules=rules)
        _check_rules(model, raster, parcels)
        return cls(model, raster, hierarchy, parcels)

    @classmethod
    def for_model(
        cls,
        model: Model,
        training: Training,
        raster: Raster,
        match: bool,
        rules: tuple[Rule, ...],
        runner: Runner,
        reading: dict[str, Any],
    ) -> "Prepared":
        """Bring an image to a model. Only the segments of `training` count. `rules` follow its own."""
        parcels = _parcels(training, raster, reading)
        (replace(training, encoding=None) if parcels else training).check_unused()
        raster = model.imagery.conform(raster, match, [each.name for each in model.classes])
        if added := [rule for rule in rules if rule not in model.rules]:
            model = replace(model, rules=(*model.rules, *added))
        _check_rules(model, raster, parcels)
        segments = training.segments
        if parcels:
            segments = parcels if model.method != "auto" and len(model.scales) == 1 else None
        return cls(model, *prepare_for_model(model, raster, segments, runner), parcels)

    def mapped(self, provenance: Provenance, min_area: float | None, runner: Runner) -> LandUse:
        """Classify the objects, give parcels their classes, apply the rules, and merge small patches."""
        mapped = LandUse.classify(self.model, self.raster, self.hierarchy, provenance, runner)
        if (self.parcels or self.model.rules) and "model" not in provenance.options:
            note("validation_is_of", map="the classifier's own, before parcels and rules")
        if self.parcels:
            mapped = mapped.by_parcel(self.parcels)
        if self.model.rules:
            mapped = mapped.with_rules()
        return mapped.sieved(min_area) if min_area else mapped


def _check_rules(model: Model, raster: Raster, parcels: "Parcels | None") -> None:
    if model.rules:
        from layermill.landuse.rules.applying import check_rules

        check_rules(model.rules, model.classes, raster, parcels)


def _parcels(training: Training, raster: Raster, reading: dict[str, Any]) -> "Parcels | None":
    if training.segments is None:
        return None
    from layermill.gis.vector.reader import is_vector
    from layermill.landuse.features.parcels import Parcels

    if not is_vector(training.segments):
        return None
    return Parcels.read(training.segments, raster.grid, crs=reading.get("crs"), encoding=training.encoding)
