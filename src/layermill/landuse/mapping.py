"""The verbs that learn and map: `train` and `run`."""

from concurrent.futures import Executor
from dataclasses import fields
from typing import Any

import numpy as np

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike, Provenance, name_of
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import Raster, RasterLike
from layermill.landuse.inputs import SegmentsLike, open_image, read_hierarchy
from layermill.landuse.maps import LandUse
from layermill.landuse.model import Model
from layermill.landuse.segmentation import Hierarchy, segment_levels
from layermill.landuse.training import Training
from layermill.learn.labels import LabelsLike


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


def classified(
    model: Model, raster: Raster, hierarchy: Hierarchy, provenance: Provenance, runner: Runner
) -> LandUse:
    level, chances = model.learner.classify(raster, hierarchy, runner)
    ranks = np.insert(chances[1:].argmax(axis=1) + 1, 0, 0).astype(np.int32)
    return LandUse(raster, model, hierarchy.ids(level), chances, ranks, provenance, runner)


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
