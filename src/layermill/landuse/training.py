"""From an image and its labels to a model, by each method."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from layermill.errors import InputError, OptionError, listing, require_extra
from layermill.gis.execution import Runner
from layermill.gis.files import Provenance, name_of, paths_in
from layermill.gis.raster import Raster
from layermill.landuse.auto import Auto, object_sizes, train_auto
from layermill.landuse.esp import ScaleCurve, read_history
from layermill.landuse.indices import missing_indices
from layermill.landuse.inputs import SegmentsLike, read_hierarchy
from layermill.landuse.matching import Imagery
from layermill.landuse.model import Model
from layermill.landuse.objectwise import NETWORKS, Objects, ObjectTraining, Objectwise
from layermill.landuse.samples import draw_samples
from layermill.landuse.segmentation import Criterion, Hierarchy, segment_levels
from layermill.landuse.segmenting import Numbers, choose_scales
from layermill.landuse.spectra import Spectra
from layermill.landuse.texture import GreyScale
from layermill.learn.labels import LabelsLike, read_labels

log = logging.getLogger(__name__)

METHODS = ("auto", "paper", "octc", "cnn", "forest", "knn")

_SHAPE_AND_COMPACTNESS = {"auto": (0.3, 0.5), "paper": (0.5, 0.3)}
# ESP's peaks can all be coarser than a small class, so objects of this size are always on offer.
_FINEST_PX = 16
_MOST_OBJECTS = 300_000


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
            raise OptionError(f"--method {self.method} is not known. Use one of: {listing(METHODS)}.")
        if sum(given is not None for given in (self.scale, self.object_size, self.segments)) > 1:
            raise OptionError("Give only one of --scale, --object-size and --segments.")
        if self.select_features and self.method == "auto":
            raise OptionError("--select-features is for the methods that classify objects by their features.")
        if self.method in ("paper", *NETWORKS):
            require_extra("torch", "deep", f"--method {self.method}")

    @property
    def chooses_objects(self) -> bool:
        return self.scale is None and self.object_size is None and self.segments is None

    def fit(self, raster: Raster, runner: Runner, reading: dict[str, Any]) -> tuple[Model, Raster, Hierarchy]:
        """The model, and the image and objects that it learned from."""
        provenance = Provenance.of("landuse train", raster, **vars(self), **reading)
        choice = {
            "field": self.field,
            "layer": self.layer,
            "encoding": self.encoding,
            "crs": reading.get("crs"),
        }
        if any(path.resolve() in map(Path.resolve, raster.paths) for path in paths_in(self.labels)):
            raise InputError(
                f"{name_of(self.labels)}: is also among the image's bands. Move it out of their folder."
            )
        labels, given = read_labels(self.labels, raster.grid, **choice), None
        if self.segments is not None:
            raster, given = read_hierarchy(self.segments, raster, runner)
        samples = replace(draw_samples(labels, raster, runner, self.seed), validates=not self.skip_validation)
        spectra = Spectra.of(raster) if self.method == "auto" else None
        criterion = self._criterion(raster, spectra)
        scales, curve = self._scales(raster, criterion, given, runner)
        hierarchy = (
            replace(given, scales=tuple(scales))
            if given
            else segment_levels(raster, criterion, scales, runner)
        )
        learner: Auto | Objectwise
        if spectra:
            fixed = not self.chooses_objects
            learner, validation = train_auto(
                raster, hierarchy, samples, spectra, runner, fixed=fixed, seed=self.seed
            )
        else:
            if missing := missing_indices(raster.bands):
                log.info("Indices left out for want of their bands: %s.", listing(missing))
            grey, paper = GreyScale.of(raster), self.method == "paper"
            objects, kind = Objects.of(raster, hierarchy, grey, runner), "octc" if paper else self.method
            selects = paper or self.select_features
            learner, validation = ObjectTraining(
                objects, samples, grey, kind, selects, self.device, self.seed
            ).run(runner)
        if validation and validation.untested:
            log.warning(
                "Not validated, for want of labels in a second place: %s.", listing(validation.untested)
            )
        segmenting = Imagery.of(raster), criterion, hierarchy.scales
        model = Model(
            self.method, samples.classes, *segmenting, learner, validation, samples.counts, curve, provenance
        )
        return model, raster, hierarchy

    def _criterion(self, raster: Raster, spectra: Spectra | None) -> Criterion:
        """A scale or weights that the user gives mean what they do for `segment`."""
        own_bands = spectra is None or self.scale is not None or self.band_weights is not None
        usual = (0.1, 0.5) if spectra and own_bands else _SHAPE_AND_COMPACTNESS.get(self.method, (0.1, 0.5))
        shape = usual[0] if self.shape is None else self.shape
        compactness = usual[1] if self.compactness is None else self.compactness
        if spectra is None or own_bands:
            return Criterion.of(raster, shape, compactness, self.band_weights)
        return spectra.criterion(raster, shape, compactness)

    def _scales(
        self, raster: Raster, criterion: Criterion, given: Hierarchy | None, runner: Runner
    ) -> tuple[list[float], ScaleCurve | None]:
        if given:  # scales that give such objects on another image
            sizes = [given.pixels / given.count(level) for level in range(len(given.tables))]
            scales, curve = choose_scales(raster, criterion, None, sizes, runner)
            return (scales + 1e-6 * np.arange(len(scales))).tolist(), curve
        if self.chooses_objects and self.method != "auto":
            curve = (history := read_history(raster, criterion, runner)).curve()
            finest = history.scale_for(max(_FINEST_PX, np.prod(raster.shape) / _MOST_OBJECTS))
            return [finest, *(scale for scale in curve.candidates if scale > finest)], curve
        if self.chooses_objects:
            return choose_scales(raster, criterion, None, object_sizes(int(np.prod(raster.shape))), runner)
        scales, curve = choose_scales(raster, criterion, self.scale, self.object_size, runner)
        while self.method == "auto" and len(scales) < 3:  # coarser levels, for context
            scales.append(2 * max(scales))
        return scales, curve
