"""The verbs: `run`, `train`, `score` and `change`."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from layermill.buildings.change import TOLERANCE_M, Change, paired_files
from layermill.buildings.imagery.bands import (
    are_band_files,
    are_separate_images,
    warn_of_band_files,
)
from layermill.buildings.jobs import ChangeJob, RunJob, are_folders_of_pairs, change_of_pair
from layermill.buildings.model import MIN_CONFIDENCE, Model, ModelLike, StartingPoint
from layermill.buildings.polygons.footprints import read_footprint_pair
from layermill.buildings.register.parcels import Parcels
from layermill.buildings.results import Buildings, check_confidence
from layermill.buildings.scoring import Score, score_footprints, score_spacenet_tables
from layermill.buildings.training.dataset import Dataset, split, typical_pixel_m
from layermill.buildings.training.examples import files_of, training_and_validation
from layermill.errors import OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths, paths_in
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.folders import image_files
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import RasterLike, inspect_raster
from layermill.gis.vector.reader import VectorLike
from layermill.gis.vector.tables import is_table
from layermill.gis.verbs import verb
from layermill.report.batches import Batch

STEPS = 1000


@verb
def run(
    image: RasterLike,
    *,
    model: ModelLike = None,
    min_confidence: float = MIN_CONFIDENCE,
    resolution: float | None = None,
    pan: PathLike | None = None,
    parcels: VectorLike | None = None,
    parcel_field: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Buildings | Batch[Buildings]:
    """Find the buildings in imagery of 1 m or finer, as one squared footprint each.

    Parameters
    ----------
    image : path, list of paths or ndarray
        A colour or grey image. A folder or a list holds separate images, unless they are the tiles of a
        `mosaic` or the bands of one image.
    model : path or Model, optional
        What `train` made. The default is the model that comes with layermill.
    min_confidence : float
        Leave out candidates whose `confidence`, from 0 to 1, is lower.
    resolution : float, optional
        A pixel's size in metres, for an image that does not state it. The default is the model's own.
    pan : path, optional
        A finer panchromatic image with which the colour image is sharpened first.
    parcels : path or GeoDataFrame, optional
        Polygons that give each feature the `parcel_id` of the one that holds most of it.
    parcel_field : str, optional
        The field of the parcels' ids. The default is a usual name such as ``parcel_id``, or the only field.

    Returns
    -------
    Buildings or Batch
        The footprints. Separate images give a `Batch`, which runs as it is saved or iterated.

    Examples
    --------
    A blue roof of 10 by 8 m on grass, with its shadow:

    >>> import numpy as np
    >>> image = np.full((128, 128, 3), (70, 110, 60), np.uint8)
    >>> image[44:84, 52:84] = 30
    >>> image[40:80, 48:80] = (70, 130, 210)
    >>> found = layermill.buildings.run(image, resolution=0.25)
    >>> len(found.buildings)
    1
    >>> found.save("buildings.gpkg")
    """
    check_confidence(min_confidence)
    cadastre = Parcels.read(parcels, parcel_field, reading.get("crs"))
    job = RunJob(
        Model.load(model), min_confidence, resolution, pan, device, reading, cadastre, paths_in(parcels)
    )
    runner = Runner(jobs, executor, progress)
    if not are_separate_images(image, reading):
        return job(image, runner)
    if pan is not None:
        raise OptionError("`pan` belongs to one image. Run the pairs one at a time.")
    warn_of_band_files(image)
    files = image_files(paths_in(image))
    return Batch(files, replace(job, reading=absolute_paths(reading)), job.provenance(files), runner)


@verb
def train(
    images: RasterLike,
    *,
    labels: VectorLike | RasterLike | None = None,
    validation: PathLike | None = None,
    complete: bool = False,
    model: ModelLike = None,
    encoder: str | None = None,
    pyramid: str | None = None,
    weights: PathLike | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    checkpoint: PathLike | None = None,
    resolution: float | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    device: str = "auto",
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Model:
    """Fine-tune a model on labelled buildings, or train a new one.

    With `encoder`, `pyramid` or `weights`, a new network starts from ImageNet weights, which takes several
    thousand steps.

    Parameters
    ----------
    images : path, list of paths or ndarray
        Images, or folders that hold their labels too: ``NAME.tif`` beside ``NAME.geojson``, or ``images/``
        beside ``masks/`` or a COCO file. A folder may hold one such set in ``train/`` and one in ``val/``.
    labels : path, GeoDataFrame or ndarray, optional
        Footprints, a mask, a COCO file, or a folder of one file for each image. A footprint whose `status`
        is ``'rejected'`` marks ground that has no building.
    validation : path, optional
        A folder of examples to validate on. By default a sixth of the labels is held out.
    complete : bool
        Every building in the images is labelled. Otherwise vector labels count inside `area`, or without
        that only within 12 m of a label.
    model : path or Model, optional
        The model to fine-tune. The default is the one that comes with layermill.
    encoder : {'mini', 'resnet18', 'resnet34', 'resnetv2_101'}, optional
        The encoder of a new network, by default ``'resnet18'``.
    pyramid : {'dentate', 'dense', 'augmented'}, optional
        The pyramid of a new network, by default ``'dentate'``.
    weights : path or str, optional
        A new encoder's weights, as a folder or a Hugging Face name.
    steps : int, optional
        Stop after so many batches of eight chips. The default is 1,000, or no limit with `minutes`.
    minutes : float, optional
        Stop after so many minutes.
    checkpoint : path, optional
        A file that keeps the state of the run, so that the same call resumes it after an interruption.
    resolution : float, optional
        A pixel's size in metres, for images that do not state it.

    Returns
    -------
    Model
        The weights that scored best on the held-out ground, with those scores.

    Examples
    --------
    >>> import numpy as np
    >>> roofs = np.zeros((128, 128), np.uint8)
    >>> roofs[40:80, 48:80] = 1
    >>> image = 90 + 110 * roofs
    >>> model = layermill.buildings.train(image, labels=roofs, encoder="mini", steps=2)
    >>> model.summary()["labels"]["used"]
    1
    >>> model.save("city.safetensors")
    """
    require_extra("torch", "deep", "layermill buildings train")
    from layermill.buildings.training.fitting import Trainer, training_recipe
    from layermill.nets.devices import choose_device

    runner = Runner(jobs, None, progress)
    start = StartingPoint.of(model, encoder, pyramid, weights)
    most_steps = STEPS if steps is None and minutes is None else steps
    recipe = training_recipe(most_steps, minutes, seed, fine_tuning=start.model is not None)
    trainer = Trainer(recipe, start.augmentation_strength, choose_device(device), runner, checkpoint)

    if reading.pop("mosaic", None):
        images = inspect_raster(images, mosaic=True)
    elif labels is not None and are_band_files(images, reading.get("bands")):
        images = inspect_raster(images)
    examples, held_out = training_and_validation(
        images, labels, validation, layer=layer, encoding=encoding, crs=reading.get("crs")
    )
    examples_m = typical_pixel_m(examples, resolution, reading)
    pixel_m = start.pixel_m(examples_m)

    detect = partial(Model.load(start.model).detect, device=device, runner=runner)
    dataset = Dataset(examples, pixel_m, resolution, complete, reading, detect)
    dataset.check_labels()
    parts = split(dataset, replace(dataset, examples=held_out) if held_out else None, seed)

    provenance = Provenance.of(
        "buildings train",
        files_of([*examples, *held_out]),
        start.model,
        encoder=encoder,
        pyramid=pyramid,
        weights=weights,
        steps=steps,
        minutes=minutes,
        complete=complete,
        resolution=resolution,
        layer=layer,
        seed=seed,
        **reading,
    )
    fitted = trainer.fit(start.network(seed), parts, pixel_m, provenance)
    return start.trained_model(fitted, examples_m, dataset.label_counts(), provenance)


@verb
def score(
    result: Buildings | RasterLike | VectorLike,
    truth: RasterLike | VectorLike,
    *,
    area: VectorLike | None = None,
    layer: str | None = None,
    crs: Any = None,
    encoding: str | None = None,
    gcps: PathLike | None = None,
    height: float | None = None,
    dem: PathLike | None = None,
    jobs: int | None = None,
) -> Score:
    """Score found footprints against true ones, by building, by area and by outline.

    Both sides are cut to the ground that both cover, where that is known. `gcps`, `height` and `dem` place
    the first input that is a mask.

    Parameters
    ----------
    result : Buildings, path, array or GeoDataFrame
        A result, a layer of polygons, a mask or a SpaceNet table.
    truth : path, array or GeoDataFrame
        The true polygons or mask in any CRS, or a SpaceNet table if `result` is one.

    Returns
    -------
    Score
        F1 of the buildings that match at an IoU above 0.5, IoU by area, boundary IoU, and PoLiS in metres.

    Examples
    --------
    >>> from geopandas import GeoSeries
    >>> from shapely import box
    >>> truth = GeoSeries([box(0, 0, 10, 10), box(20, 0, 30, 10)], crs=3857)
    >>> found = GeoSeries([box(1, 0, 11, 10), box(50, 0, 60, 10)], crs=3857)
    >>> layermill.buildings.score(found, truth).summary()["f1"]
    0.5
    """
    runner = Runner(jobs)
    placing = {"gcps": gcps, "height": height, "dem": dem}
    provenance = Provenance.of("buildings score", result, truth, area=area, layer=layer, **placing)
    tables = [path for path in paths_in([result, truth]) if is_table(path)]
    if tables:
        if len(tables) != 2 or area is not None:
            raise OptionError("A SpaceNet table is scored against another such table, and without `area`.")
        return score_spacenet_tables(tables[0], tables[1], encoding, provenance)
    found, true = read_footprint_pair(result, truth, layer=layer, crs=crs, encoding=encoding, placing=placing)
    return score_footprints(found, true, area, crs, provenance, runner)


@verb
def change(
    before: Buildings | RasterLike | VectorLike,
    after: Buildings | RasterLike | VectorLike,
    *,
    model: ModelLike = None,
    tolerance: float = TOLERANCE_M,
    align: bool = True,
    parcels: VectorLike | None = None,
    parcel_field: str | None = None,
    resolution: float | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Change | Batch[Change]:
    """Find the buildings that are new, demolished or altered between two dates.

    One shift of up to 30 m between the dates is found and removed. A building on ground that the other date
    does not cover is ``unobserved``, and a change that the evidence does not bear out is ``uncertain``.

    Parameters
    ----------
    before, after : Buildings, path, array or GeoDataFrame
        Each is an image, a layer of footprints, a mask or a result. Two folders hold pairs of files that
        have the same name.
    model : path or Model, optional
        The model that finds buildings in an image. The default comes with layermill.
    tolerance : float
        How far outlines may differ without counting as altered, in metres.
    align : bool
        Remove the shift between the dates, and refuse them if few buildings then coincide.
    parcels : path or GeoDataFrame, optional
        Polygons that give each feature the `parcel_id` of the one that holds most of it.
    parcel_field : str, optional
        The field of the parcels' ids. The default is a usual name such as ``parcel_id``, or the only field.
    resolution : float, optional
        The size of a pixel in metres, for an image that does not state it.

    Returns
    -------
    Change or Batch
        One feature for each building, in the CRS of `before`, with its `change` and `confidence`. Two
        folders give a `Batch`.

    Examples
    --------
    >>> from geopandas import GeoSeries
    >>> from shapely import box
    >>> before = GeoSeries([box(0, 0, 10, 10), box(20, 0, 30, 10)], crs=3857)
    >>> after = GeoSeries([box(0, 0, 10, 10), box(50, 0, 60, 10)], crs=3857)
    >>> found = layermill.buildings.change(before, after)
    >>> found.features["change"].tolist()
    ['unchanged', 'demolished', 'new']
    >>> found.save("change.gpkg")
    """
    if not 0 <= tolerance < np.inf:
        raise OptionError(f"`tolerance` is a distance in metres, not {tolerance}.")
    cadastre = Parcels.read(parcels, parcel_field, reading.get("crs"))
    finder = RunJob(Model.load(model), MIN_CONFIDENCE, resolution, None, device, reading, None, [])
    options = {
        "model": model,
        "tolerance": tolerance,
        "align": align,
        "parcels": next(iter(paths_in(parcels)), None),
    }
    job = ChangeJob(finder, tolerance, align, cadastre, layer, encoding, options)
    runner = Runner(jobs, executor, progress)
    if not are_folders_of_pairs(before, after, reading):
        return job(before, after, runner)
    pairs = paired_files(*paths_in([before, after]))
    job = replace(job, finder=replace(finder, reading=absolute_paths(reading)))
    earlier_files = {file.name: earlier.absolute() for file, earlier in pairs.items()}
    return Batch(
        list(pairs),
        partial(change_of_pair, job, earlier_files),
        job.provenance(*pairs.values(), *pairs),
        runner,
    )
