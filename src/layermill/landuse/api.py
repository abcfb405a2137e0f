"""The verbs that need no labels: `segment`, `scales` and `features`."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike, Provenance, name_of
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import Raster, RasterLike
from layermill.landuse.inputs import ImageOptions, SegmentsLike, open_image, read_hierarchy, read_objects
from layermill.landuse.model import Model
from layermill.landuse.results import LandUse, ObjectFeatures, Scales, Segments, classified
from layermill.landuse.segmentation.esp import Numbers, choose_scales, read_history
from layermill.landuse.segmentation.multiresolution import Criterion, Hierarchy, segment_levels
from layermill.landuse.training import Training
from layermill.learn.labels import LabelsLike

log = logging.getLogger(__name__)


def segment(
    image: RasterLike,
    *,
    scale: Numbers | None = None,
    object_size: Numbers | None = None,
    shape: float = 0.1,
    compactness: float = 0.5,
    band_weights: Sequence[float] | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> Segments:
    """Cut an image into objects. Several scales or sizes (mean pixels an object) give nested levels.

    With neither, the scale is estimated.

    >>> segment(np.array([[10, 20]]), scale=2.26, shape=0.5, compactness=0.3).ids.tolist()
    [[1, 1]]
    """
    raster, runner = open_image(image, **reading), Runner(jobs, executor, progress)
    criterion = Criterion.of(raster, shape, compactness, band_weights)
    chosen, curve = choose_scales(raster, criterion, scale, object_size, runner)
    options = {"scale": chosen, "shape": shape, "compactness": compactness, "band_weights": band_weights}
    provenance = Provenance.of("landuse segment", raster, object_size=object_size, **options, **reading)
    return Segments(raster, segment_levels(raster, criterion, chosen, runner), provenance, runner, curve)


def scales(
    image: RasterLike,
    *,
    steps: int = 100,
    step: float | None = None,
    shape: float = 0.1,
    compactness: float = 0.5,
    band_weights: Sequence[float] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> Scales:
    """Local variance and its rate of change over `steps` scales, `step` apart, and the candidate peaks."""
    raster = open_image(image, **reading)
    history = read_history(
        raster, Criterion.of(raster, shape, compactness, band_weights), Runner(jobs, None, progress)
    )
    options = {"shape": shape, "compactness": compactness, "band_weights": band_weights}
    return Scales(history.curve(steps, step), Provenance.of("landuse scales", raster, **options, **reading))


def features(
    image: RasterLike,
    *,
    segments: SegmentsLike,
    level: int = 1,
    texture_band: int | str | None = None,
    grey_levels: int = 32,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> ObjectFeatures:
    """Each object's band means and deviations, indices, textures and geometry. `level` counts from 1."""
    from pandas import DataFrame

    from layermill.landuse.features.indices import missing_indices
    from layermill.landuse.features.objects import measure_levels
    from layermill.landuse.features.texture import GreyScale

    raster, runner = open_image(image, **reading), Runner(jobs, executor, progress)
    ranks, ids = read_objects(segments, raster, level - 1)
    objects = Hierarchy(ranks, (np.arange(len(ids) + 1, dtype=np.int32),), (), 0)
    measured = measure_levels(raster, objects, GreyScale.of(raster, texture_band, grey_levels), runner)[0]
    if missing := missing_indices(raster.bands):
        log.info(
            "Indices left out for want of their bands: %s. `sensor` or `bands` can name bands.",
            listing(missing),
        )
    options = {"level": level, "texture_band": texture_band, "grey_levels": grey_levels}
    provenance = Provenance.of("landuse features", raster, segments, **options, **reading)
    return ObjectFeatures(raster, ranks, DataFrame({"id": ids, **measured}), missing, provenance, runner)


if TYPE_CHECKING:
    from layermill.landuse.change import Change
    from layermill.landuse.scoring import MapLike, Score


def _parted(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that were given: those for training, and those for reading the image."""
    names = {field.name for field in fields(Training)}
    given = {name: value for name, value in options.items() if value is not None}
    return {n: v for n, v in given.items() if n in names}, {n: v for n, v in given.items() if n not in names}


def train(
    image: RasterLike,
    *,
    labels: LabelsLike,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learn from labelled polygons, points or pixels, and validate on ground that was held out.

    `options` are the fields of `Training` (`field`, `method`, `scale`, ...) and of `ImageOptions`.
    """
    training, reading = _parted(options)
    return Training(labels, **training).fit(
        open_image(image, **reading), Runner(jobs, executor, progress), reading
    )[0]


def run(
    image: RasterLike,
    *,
    labels: LabelsLike | None = None,
    model: Model | PathLike | None = None,
    match: bool = False,
    min_area: float | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> LandUse:
    """Map land use, learning from `labels` (with the options of `train`) or applying a `model`.

    `match` fits the image's bands and tonal range to the model's. Patches under `min_area` square
    metres join their neighbours.
    """
    (training, reading), runner = _parted(options), Runner(jobs, executor, progress)
    if labels is not None and model is None:
        trained, raster, hierarchy = Training(labels, **training).fit(
            open_image(image, **reading), runner, reading
        )
    elif model is not None and labels is None:
        if unused := [
            f"--{name.replace('_', '-')}" for name in training if name not in ("segments", "device", "seed")
        ]:
            raise OptionError(f"A model is already trained, so leave out {listing(unused)}.")
        trained = model if isinstance(model, Model) else Model.load(model, training.get("device", "auto"))
        raster = trained.imagery.conform(open_image(image, **reading), match)
        raster, hierarchy = _objects_for(trained, raster, training.get("segments"), runner)
    else:
        raise OptionError("Give either `labels` to learn from, or a `model` to apply.")
    how = {"labels": labels, "model": model, "match": match or None, "min_area": min_area}
    provenance = Provenance.of("landuse run", raster, **how, **training, **reading)
    mapped = classified(trained, raster, hierarchy, provenance, runner)
    return mapped.without_slivers(min_area) if min_area else mapped


def _objects_for(
    model: Model, raster: Raster, segments: SegmentsLike | None, runner: Runner
) -> tuple[Raster, Hierarchy]:
    if segments is None:
        return raster, segment_levels(raster, model.criterion, model.scales, runner)
    raster, hierarchy = read_hierarchy(segments, raster, runner)
    if model.method != "auto" and len(hierarchy.tables) != len(model.scales):
        raise InputError(
            f"{name_of(segments, 'The segments')}: has {len(hierarchy.tables)} levels, and the model uses "
            f"{len(model.scales)}. Leave out `segments`."
        )
    return raster, hierarchy


def score(
    result: "MapLike",
    *,
    truth: "LabelsLike",
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    **reading: Any,
) -> "Score":
    """Score a map against labels that it did not learn from. Classes are matched by name, or else by code."""
    from layermill.landuse.classify.assessment import Assessment
    from layermill.landuse.scoring import Score, aligned, as_labels, common_grid
    from layermill.learn.labels import read_labels

    grid = common_grid(result, truth, reading)
    expected = read_labels(truth, grid, field=field, layer=layer, encoding=encoding, crs=reading.get("crs"))
    classes, mapped, true = aligned(as_labels(result, grid), expected)
    assessment = Assessment.of_planes(true, mapped, [kind.name for kind in classes], expected.name)
    return Score(assessment, Provenance.of("landuse score", result, truth, field=field, layer=layer))


def change(
    before: "MapLike",
    after: "MapLike",
    *,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> "Change":
    """Compare the land-use maps of two dates, as rasters or polygons in any CRS."""
    from layermill.landuse.change import Change, compare
    from layermill.landuse.scoring import aligned, as_labels, common_grid

    grid, runner = common_grid(before, after, reading, layer), Runner(jobs, progress=progress)
    options = {"field": field, "layer": layer, "encoding": encoding, "crs": reading.get("crs")}
    earlier, later = (as_labels(source, grid, **options) for source in (before, after))
    classes, old, new = aligned(earlier, later)
    transitions = compare(old, new, [kind.name for kind in classes], grid, runner)
    if not transitions.pixels.counts.any():
        raise InputError(
            f"{later.name}: shares no ground with {earlier.name}. Check the files and their CRS."
        )
    return Change(
        transitions, classes, grid, Provenance.of("landuse change", before, after, **options), runner
    )
