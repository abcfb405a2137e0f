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
from layermill.gis.raster.reader import Raster, RasterLike, ReadOptions
from layermill.gis.verbs import verb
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
    from layermill.landuse.map_pairs import MapLike
    from layermill.landuse.scoring import Score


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


@verb
def score(
    result: "MapLike",
    *,
    truth: "LabelsLike",
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    **reading: Unpack[ReadOptions],
) -> "Score":
    """Score a map against labels that it did not learn from.

    Only ground that both cover counts. Classes are matched by name in any letter case, or else by code.
    `gcps`, `height` and `dem` place the first input that is a raster.

    Parameters
    ----------
    result : LandUse, path, array or GeoDataFrame
        The map, as a raster of class codes or as polygons.
    truth : path, array or GeoDataFrame
        The true classes, as a raster, polygons or points, in any CRS.
    field : str, optional
        The truth's class field, if it has no usual name such as ``class``.
    layer : str, optional
        The truth's layer, in a file that has several.
    encoding : str, optional
        The encoding of the truth's text, such as ``'gbk'``.

    Returns
    -------
    Score
        The overall accuracy with its 95% interval, kappa, and the confusion matrix in pixels.

    Examples
    --------
    >>> import numpy as np
    >>> truth = np.ones((40, 40), "uint8")
    >>> truth[:, 20:] = 2
    >>> mapped = truth.copy()
    >>> mapped[:, 20:24] = 1
    >>> layermill.landuse.score(mapped, truth=truth).summary()["overall_accuracy"]
    0.9
    """
    from layermill.landuse.map_pairs import read_maps
    from layermill.landuse.scoring import Score, assess

    ground, classes = read_maps(
        result, truth, reading, fields=(None, field), layers=(None, layer), encodings=(None, encoding)
    )
    provenance = Provenance.of("landuse score", result, truth, field=field, layer=layer, **reading)
    return Score(assess(ground, classes), provenance)


@verb
def change(
    before: "MapLike",
    after: "MapLike",
    *,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> "Change":
    """Say what each class became, between the maps of two dates.

    Only ground that both cover counts. Classes are matched by name in any letter case, or else by code.
    `gcps`, `height` and `dem` place the first input that is a raster.

    Parameters
    ----------
    before, after : LandUse, path, array or GeoDataFrame
        The two maps, as rasters of class codes or as polygons, in any CRS.
    field : str, optional
        The polygons' class field, if it has no usual name such as ``class``.

    Returns
    -------
    Change
        The area of each transition in square metres (or pixels, if not placed), and the changed patches.

    Examples
    --------
    >>> import numpy as np
    >>> before = np.ones((40, 40), "uint8")
    >>> after = before.copy()
    >>> after[:10, :10] = 2
    >>> found = layermill.landuse.change(before, after)
    >>> found.table
      from_class to_class  area_m2
    0          1        1   1500.0
    1          1        2    100.0
    >>> found.save("from_to.csv")
    """
    from layermill.gis.ops.common_ground import shared_layer
    from layermill.landuse.change import Change, find_transitions
    from layermill.landuse.map_pairs import read_maps

    runner = Runner(jobs, progress=progress)
    layers = shared_layer(before, after, layer)
    ground, classes = read_maps(
        before, after, reading, fields=(field, field), layers=layers, encodings=(encoding, encoding)
    )
    transitions = find_transitions(ground, classes, runner)
    provenance = Provenance.of(
        "landuse change", before, after, field=field, layer=layer, encoding=encoding, **reading
    )
    return Change(transitions, classes, ground.grid, provenance, runner)
