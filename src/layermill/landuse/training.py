"""From an image and its labels to a model, by each method."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from layermill.errors import InputError, OptionError, listing, require_extra
from layermill.gis.files import Provenance, name_of, paths_in
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import Raster
from layermill.landuse.classify.assessment import Assessment
from layermill.landuse.classify.auto import train_auto
from layermill.landuse.classify.imagery import Imagery
from layermill.landuse.classify.levels import candidate_levels, voting_levels
from layermill.landuse.classify.objectwise import NETWORKS, Objects, ObjectTraining, Objectwise
from layermill.landuse.classify.samples import Samples, draw_samples
from layermill.landuse.features.components import Spectra
from layermill.landuse.features.indices import missing_indices
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.inputs import SegmentsLike, read_hierarchy
from layermill.landuse.model import Model
from layermill.landuse.segmentation.esp import Numbers, ScaleCurve, choose_scales, read_history
from layermill.landuse.segmentation.multiresolution import Criterion, Hierarchy, segment_levels
from layermill.learn.labels import Labels, LabelsLike, read_labels

log = logging.getLogger(__name__)

METHODS = ("auto", "paper", "octc", "cnn", "forest", "knn")


@dataclass(frozen=True)
class Training:
    """The options of `train`."""

    labels: LabelsLike
    field: str | None = None
    layer: str | None = None
    encoding: str | None = None
    method: str = "auto"
    scale: Numbers | None = None
    object_size: Numbers | None = None
    shape: float | None = None
    compactness: float | None = None
    band_weights: Sequence[float] | None = None
    segments: SegmentsLike | None = None
    select_features: bool = False
    skip_validation: bool = False
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise OptionError(f"`method` {self.method} is not known. Use one of: {listing(METHODS)}.")
        if sum(given is not None for given in (self.scale, self.object_size, self.segments)) > 1:
            raise OptionError("Give only one of `scale`, `object_size` and `segments`.")
        if self.select_features and self.method == "auto":
            raise OptionError("`select_features` is for the methods that classify objects by their features.")
        if self.method in ("paper", *NETWORKS):
            require_extra("torch", "deep", f"`method` {self.method}")

    def fit(self, raster: Raster, runner: Runner, reading: dict[str, Any]) -> tuple[Model, Raster, Hierarchy]:
        """The model, and the image and objects that it learned from."""
        provenance = Provenance.of("landuse train", raster, **vars(self), **reading)
        labels, given = self._read_labels(raster, reading.get("crs")), None
        if self.segments is not None:
            raster, given = read_hierarchy(self.segments, raster, runner)
        samples = replace(draw_samples(labels, raster, runner, self.seed), validates=not self.skip_validation)
        spectra = Spectra.of(raster) if self.method == "auto" else None
        criterion = self._criterion(raster, spectra)
        hierarchy, curve = self._objects(raster, criterion, given, samples, runner)
        learner, validation = (
            train_auto(raster, hierarchy, samples, spectra, runner, self.seed)
            if spectra
            else self._train_objectwise(raster, hierarchy, samples, runner)
        )
        if validation and (untested := validation.untested):
            log.warning("Not validated, for want of labels in a second place: %s.", listing(untested))
        segmenting = Imagery.of(raster), criterion, hierarchy.scales
        model = Model(
            self.method, samples.classes, *segmenting, learner, validation, samples.counts, curve, provenance
        )
        return model, raster, hierarchy

    def _read_labels(self, raster: Raster, crs: Any) -> Labels:
        if any(path.resolve() in map(Path.resolve, raster.paths) for path in paths_in(self.labels)):
            raise InputError(
                f"{name_of(self.labels)}: is also among the image's bands. Move it out of their folder."
            )
        choice = {"field": self.field, "layer": self.layer, "encoding": self.encoding, "crs": crs}
        return read_labels(self.labels, raster.grid, **choice)

    def _criterion(self, raster: Raster, spectra: Spectra | None) -> Criterion:
        """A scale or weights that the user gives mean what they do for `segment`."""
        components = spectra if self.scale is None and self.band_weights is None else None
        usual = (0.3, 0.5) if components else (0.5, 0.3) if self.method == "paper" else (0.1, 0.5)
        shape = usual[0] if self.shape is None else self.shape
        compactness = usual[1] if self.compactness is None else self.compactness
        if components:
            return components.criterion(raster, shape, compactness)
        return Criterion.of(raster, shape, compactness, self.band_weights)

    def _objects(
        self, raster: Raster, criterion: Criterion, given: Hierarchy | None, samples: Samples, runner: Runner
    ) -> tuple[Hierarchy, ScaleCurve | None]:
        if given:  # with the scales that give such objects on another image
            sizes = [given.pixels / given.count(level) for level in range(len(given.tables))]
            scales, curve = choose_scales(raster, criterion, None, sizes, runner)
            return replace(given, scales=tuple((scales + 1e-6 * np.arange(len(scales))).tolist())), curve
        if self.scale is not None or self.object_size is not None:
            scales, curve = choose_scales(raster, criterion, self.scale, self.object_size, runner)
            return segment_levels(raster, criterion, scales, runner), curve
        history = read_history(raster, criterion, runner)
        if self.method == "auto":
            return voting_levels(raster, criterion, history, samples, runner), history.curve()
        return candidate_levels(raster, criterion, history, runner), history.curve()

    def _train_objectwise(
        self, raster: Raster, hierarchy: Hierarchy, samples: Samples, runner: Runner
    ) -> tuple[Objectwise, Assessment | None]:
        if missing := missing_indices(raster.bands):
            log.info("Indices left out for want of their bands: %s.", listing(missing))
        objects, paper = Objects.of(raster, hierarchy, GreyScale.of(raster), runner), self.method == "paper"
        how = "octc" if paper else self.method, paper or self.select_features, self.device, self.seed
        return ObjectTraining(objects, samples, *how).run(runner)
