"""From an image and its labels to a model, by each method."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.errors import InputError, OptionError, listing, require_extra
from layermill.gis.files import Provenance, name_of, paths_in
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.image import Raster
from layermill.landuse.accuracy.footprint import footprint_of
from layermill.landuse.accuracy.validation import validate
from layermill.landuse.classify.auto import AutoLearner, train_auto
from layermill.landuse.classify.folds import Trials
from layermill.landuse.classify.imagery import Imagery
from layermill.landuse.classify.levels import candidate_levels, voting_levels
from layermill.landuse.classify.objectwise import NETWORKS, ObjectLearner, ObjectTraining
from layermill.landuse.classify.samples import Samples, draw_samples
from layermill.landuse.features.components import Components
from layermill.landuse.features.indices import missing_indices
from layermill.landuse.features.objects import FeatureTables
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.inputs import SegmentsLike, read_hierarchy
from layermill.landuse.model import Model
from layermill.landuse.segmentation.criterion import DEFAULT_COMPACTNESS, DEFAULT_SHAPE, Criterion
from layermill.landuse.segmentation.esp import Numbers, ScaleCurve, choose_scales, merge_history
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.segmentation.multiresolution import segment_levels
from layermill.learn.classes import Labels

if TYPE_CHECKING:
    from layermill.learn.labels import LabelsLike

log = logging.getLogger(__name__)

METHODS = ("auto", "paper", "octc", "cnn", "forest", "knn")

# `auto`'s weight of shape was chosen on validation folds (docs/figures.md). The others are the paper's.
_AUTO_SHAPE = 0.3
_PAPER_SHAPE = 0.5
_PAPER_COMPACTNESS = 0.3


@dataclass(frozen=True)
class Training:
    """The options of `train`, which describes them, and the steps that they steer."""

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
            raise OptionError(f"`method='{self.method}'` is not known. Use one of: {listing(METHODS)}.")
        if sum(given is not None for given in (self.scale, self.object_size, self.segments)) > 1:
            raise OptionError("Give only one of `scale`, `object_size` and `segments`.")
        if self.select_features and self.method == "auto":
            raise OptionError("`select_features` is for the methods that classify objects by their features.")
        if self.method in ("paper", *NETWORKS):
            require_extra("torch", "deep", f"`method='{self.method}'`")

    def check_unused(self) -> None:
        """Refuse the options that mean nothing to a model that is already trained."""
        unused = [
            f"`{option.name}`"
            for option in fields(self)
            if option.name not in ("segments", "device", "seed")
            and not np.array_equal(getattr(self, option.name), option.default)  # type: ignore[arg-type]
        ]
        if unused:
            raise OptionError(f"A model is already trained, so leave out {listing(unused)}.")

    def fit(
        self, raster: Raster, labels: "LabelsLike", runner: Runner, reading: dict[str, Any]
    ) -> tuple[Model, Raster, Hierarchy]:
        """Sample the labels, segment the image, and train and validate a model.

        Parameters
        ----------
        raster : Raster
            The image.
        labels : path, GeoDataFrame or ndarray
            The labels.
        runner : Runner
            Where the work runs.
        reading : dict
            The options that the image was opened with.

        Returns
        -------
        model : Model
        raster : Raster
            The image, less any pixels that `segments` leaves out.
        hierarchy : Hierarchy
            The objects that the model learned from.
        """
        provenance = Provenance.of("landuse train", raster, labels=labels, **vars(self), **reading)
        on_grid = self._read_labels(labels, raster, reading.get("crs"))
        given = None
        if self.segments is not None:
            raster, given = read_hierarchy(self.segments, raster, runner)
        samples = replace(
            draw_samples(on_grid, raster, runner, self.seed), validates=not self.skip_validation
        )
        components = Components.fit(raster) if self.method == "auto" else None
        criterion = self._criterion(raster, components)
        hierarchy, curve = self._segment(raster, criterion, given, samples, runner)
        learner: AutoLearner | ObjectLearner
        if components:
            learner, trials = train_auto(raster, hierarchy, samples, components, runner, self.seed)
        else:
            learner, trials = self._train_on_objects(raster, hierarchy, samples, runner)
        validation = validate(samples, trials, raster.grid)
        if trials and validation.reason:
            log.warning("No accuracy can be given. %s", validation.reason)
        model = Model(
            method=self.method,
            classes=samples.classes,
            imagery=Imagery.of(raster, samples),
            criterion=criterion,
            scales=hierarchy.scales,
            learner=learner,
            validation=validation,
            labels=samples.counts,
            curve=curve,
            provenance=provenance,
            footprint=footprint_of(samples, raster.grid),
        )
        return model, raster, hierarchy

    def _read_labels(self, labels: "LabelsLike", raster: Raster, crs: Any) -> Labels:
        from layermill.learn.labels import read_labels

        band_files = {path.resolve() for path in raster.paths}
        if any(path.resolve() in band_files for path in paths_in(labels)):
            raise InputError(
                f"{name_of(labels)}: is also among the image's bands. Move it out of their folder."
            )
        return read_labels(
            labels, raster.grid, field=self.field, layer=self.layer, encoding=self.encoding, crs=crs
        )

    def _criterion(self, raster: Raster, components: Components | None) -> Criterion:
        """Segment components, unless a scale or weights are given, which apply to the bands."""
        if components and self.scale is None and self.band_weights is None:
            return components.criterion(raster, *self._shape_weights(_AUTO_SHAPE, DEFAULT_COMPACTNESS))
        if self.method == "paper":
            shape, compactness = self._shape_weights(_PAPER_SHAPE, _PAPER_COMPACTNESS)
        else:
            shape, compactness = self._shape_weights(DEFAULT_SHAPE, DEFAULT_COMPACTNESS)
        return Criterion.of(raster, shape, compactness, self.band_weights)

    def _shape_weights(self, default_shape: float, default_compactness: float) -> tuple[float, float]:
        shape = default_shape if self.shape is None else self.shape
        compactness = default_compactness if self.compactness is None else self.compactness
        return shape, compactness

    def _segment(
        self, raster: Raster, criterion: Criterion, given: Hierarchy | None, samples: Samples, runner: Runner
    ) -> tuple[Hierarchy, ScaleCurve | None]:
        if given:
            # The model needs the scales that give such objects on another image, and no two may be equal.
            sizes = [given.pixels / given.count(level) for level in given.levels]
            scales, curve = choose_scales(raster, criterion, None, sizes, runner)
            distinct = tuple(scale + 1e-6 * level for level, scale in enumerate(scales))
            return replace(given, scales=distinct), curve
        if self.scale is not None or self.object_size is not None:
            scales, curve = choose_scales(raster, criterion, self.scale, self.object_size, runner)
            return segment_levels(raster, criterion, scales, runner), curve
        history = merge_history(raster, criterion, runner)
        if self.method == "auto":
            return voting_levels(raster, criterion, history, samples, runner), history.curve()
        return candidate_levels(raster, criterion, history, runner), history.curve()

    def _train_on_objects(
        self, raster: Raster, hierarchy: Hierarchy, samples: Samples, runner: Runner
    ) -> tuple[ObjectLearner, Trials | None]:
        if missing := missing_indices(raster.bands):
            log.info("Indices left out for want of their bands: %s.", listing(missing))
        objects = FeatureTables.of(raster, hierarchy, GreyScale.of(raster), runner)
        is_paper = self.method == "paper"
        method = "octc" if is_paper else self.method
        selects_features = is_paper or self.select_features
        return ObjectTraining(objects, samples, method, selects_features, self.device, self.seed).run(runner)


def prepare_for_model(
    model: Model, raster: Raster, segments: SegmentsLike | None, runner: Runner
) -> tuple[Raster, Hierarchy]:
    """Segment an image as a model's own was, or read `segments`. Return the image they cover, and them."""
    if segments is None:
        return raster, segment_levels(raster, model.criterion, model.scales, runner)
    raster, hierarchy = read_hierarchy(segments, raster, runner)
    if model.method != "auto" and len(hierarchy.levels) != len(model.scales):
        raise InputError(
            f"{name_of(segments, 'The segments')}: has {len(hierarchy.levels)} levels, and the model uses "
            f"{len(model.scales)}. Leave out `segments`."
        )
    return raster, hierarchy
