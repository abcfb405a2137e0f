"""The verbs: `run`, `train`, `score` and `change`."""

import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import shapely

from layermill.buildings.change import TOLERANCE_M, Change, read_date
from layermill.buildings.imagery.bands import are_band_files, in_given_order, warn_of_band_files
from layermill.buildings.imagery.pansharpen import open_image
from layermill.buildings.imagery.view import View, ground_pixel_m, view_of
from layermill.buildings.model import Model, ModelLike, open_model
from layermill.buildings.polygons.dates import align_dates
from layermill.buildings.polygons.differences import changed_features
from layermill.buildings.polygons.footprints import read_footprint_pair
from layermill.buildings.polygons.instances import separate
from layermill.buildings.polygons.neighbours import largest_parts
from layermill.buildings.polygons.regularisation import regularise
from layermill.buildings.results import MIN_CONFIDENCE, Buildings, check_confidence
from layermill.buildings.scoring import Score, score_footprints, score_spacenet_tables
from layermill.buildings.training.dataset import Lessons, split
from layermill.buildings.training.examples import Example, find_examples
from layermill.buildings.training.scenes import frame_of
from layermill.errors import OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths, paths_in
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.folders import image_files, is_batch
from layermill.gis.raster.reader import RasterLike, ReadOptions, inspect_raster
from layermill.gis.vector.reader import VectorLike
from layermill.gis.vector.tables import is_table
from layermill.gis.verbs import verb
from layermill.report.batches import Batch

log = logging.getLogger(__name__)

#: The size of the wobbles that are straightened out, in the model's pixels.
TOLERANCE_PIXELS = 2.8


def run(
    image: RasterLike,
    *,
    model: ModelLike = None,
    min_confidence: float = MIN_CONFIDENCE,
    resolution: float | None = None,
    pan: PathLike | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Any:
    """Find the buildings in an image, as `Buildings`. A folder or a list of images gives a `Batch`.

    `resolution` is the size of a pixel in metres, for an image that does not state it. `pan` is a
    panchromatic image with which the colour image is sharpened first.
    """
    require_extra("torch", "deep", "layermill buildings")
    check_confidence(min_confidence)
    trained, runner = open_model(model), Runner(jobs, executor, progress)
    options = {"model": trained.path, "min_confidence": min_confidence, "resolution": resolution, "pan": pan}
    if not is_several(image, reading):
        return _run_one(trained, device, options, reading, image, runner)
    if pan is not None:
        raise OptionError("`pan` belongs to one image. Run the pairs one at a time.")
    warn_of_band_files(image)
    files = image_files(image)  # type: ignore[arg-type]
    run_one = partial(_run_one, trained, device, options, absolute_paths(reading))
    return Batch(files, run_one, Provenance.of("buildings run", files, **options, **reading), runner)


def _run_one(
    model: Model, device: str, options: Mapping[str, Any], reading: ReadOptions, image: Any, runner: Runner
) -> Buildings:
    raster = in_given_order(open_image(image, options["pan"], **reading), reading.get("bands"))
    sides_m = ground_pixel_m(raster, options["resolution"])
    warnings = _warnings(raster.name, sides_m, model)
    found = extract(view_of(raster, model.pixel_m, sides_m), model, device, runner)
    provenance = Provenance.of("buildings run", image, raster, **options, **reading)
    return replace(found.select(options["min_confidence"]), provenance=provenance, warnings=warnings)


def is_several(image: Any, reading: Mapping[str, Any]) -> bool:
    """Whether a source holds separate images, and not the tiles or the bands of one."""
    return is_batch(image) and not reading.get("mosaic") and not are_band_files(image, reading.get("bands"))


def _warnings(name: str, sides_m: tuple[float, float] | None, model: Model) -> list[str]:
    if sides_m is None:
        log.info(
            "%s: its pixels are taken to be %.2g m. Give `resolution` if they are not.", name, model.pixel_m
        )
    if sides_m is None or max(sides_m) <= 1.05 * model.coarsest_m:
        return []
    warning = (
        f"{name}: its {max(sides_m):.2g} m pixels are too coarse for this model, which knows up to "
        f"{model.coarsest_m:.2g} m. Expect houses to be missed and merged."
    )
    log.warning("%s", warning)
    return [warning]


def extract(view: View, model: Model, device: str, runner: Runner, near: Any = None) -> Buildings:
    """All candidates in a view that has the model's pixel size; with `near`, those around that geometry."""
    from layermill.buildings.net.inference import blank_maps, draw

    maps, frame = blank_maps(view), frame_of(view)
    with closing(draw(maps, view, model, device, runner, near)) as drawing:
        found = separate(maps, view.shape, runner, drawing)
    outlines = regularise(found.polygons, TOLERANCE_PIXELS, found.directions, runner)
    shapely.prepare(frame)
    beyond = ~shapely.covers(frame, outlines)
    outlines[beyond] = largest_parts(shapely.intersection(outlines[beyond], frame))
    solid = shapely.area(outlines) > 0
    confidence = found.confidence[solid].round(3)
    return Buildings(
        view,
        outlines[solid],
        confidence,
        np.ones(len(confidence), bool),
        maps.body,
        Provenance("buildings run"),
    )


STEPS = 1000


def train(
    images: Any,
    *,
    labels: Any = None,
    validation: Any = None,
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
    """Train on images with `labels`, or on folders of images with labels, COCO annotations or masks.

    It fine-tunes `model`, by default the shipped one. With another `encoder`, `pyramid` or `weights`, it
    starts from ImageNet weights. Vector labels count inside `area`, or everywhere if `complete`, or else
    only near them. A run that is cut short resumes from the file `checkpoint`.
    """
    require_extra("torch", "deep", "layermill buildings")
    from layermill.buildings.training.fitting import Start, teach
    from layermill.nets.devices import choose_device

    runner, chosen = Runner(jobs, None, progress), choose_device(device)
    start = Start.of(model, encoder, pyramid, weights)
    recipe = start.recipe(STEPS if steps is None and minutes is None else steps, minutes, seed)
    find = partial(find_examples, layer=layer, encoding=encoding, crs=reading.get("crs"))
    if reading.pop("mosaic", None):
        images = inspect_raster(images, mosaic=True)
    elif labels is not None and are_band_files(images, reading.get("bands")):
        images = inspect_raster(images)
    examples, checks = _examples(images, labels, validation, find)

    native_m = _native_m(examples, resolution, reading) or start.pixel_m
    # A trained model keeps its scale. For a new one, enlarging more than twice would only cost time.
    pixel_m = start.pixel_m if start.model else max(start.pixel_m, round(native_m / 2, 3))
    suspects = partial(_suspects, start.model, device, runner)
    lessons_of = partial(
        Lessons,
        pixel_m=pixel_m,
        resolution=resolution,
        complete=complete,
        reading=dict(reading),
        suspects=suspects,
    )
    (lessons := lessons_of(examples)).check()
    parts = split(lessons, lessons_of(checks) if checks else None, seed)

    options: dict[str, Any] = {
        "encoder": encoder,
        "pyramid": pyramid,
        "weights": weights,
        "steps": steps,
        "minutes": minutes,
    }
    options |= {"complete": complete, "resolution": resolution, "layer": layer, "seed": seed, **reading}
    sources = list(dict.fromkeys(paths_in([[each.image, each.labels] for each in (*examples, *checks)])))
    provenance = Provenance.of("buildings train", sources, start.model, **options)
    trained = teach(start, parts, pixel_m, recipe, chosen, runner, provenance, checkpoint)
    coarsest_m = round(max(1.5 * native_m, start.model.coarsest_m if start.model else 0), 2)
    trained.header.settings.update(coarsest_m=coarsest_m, labels=lessons.counts())
    return trained


def _examples(images: Any, labels: Any, validation: Any, find: Any) -> tuple[list[Example], list[Example]]:
    """Examples to train on, and those given for validation. A folder may hold both, as `train` and `val`."""
    if len(paths := paths_in(images)) == 1 and labels is None and (paths[0] / "train").is_dir():
        images, beside = paths[0] / "train", paths[0] / "val"
        validation = validation or (beside if beside.is_dir() else None)
    return find(images, labels), [] if validation is None else find(validation)


def _native_m(examples: list[Example], resolution: float | None, reading: ReadOptions) -> float | None:
    """The usual size of the examples' pixels, if it is known."""
    rasters = (inspect_raster(each.image, **reading) for each in examples[:: -(-len(examples) // 8)])
    sizes = [max(sides) for raster in rasters if (sides := ground_pixel_m(raster, resolution))]
    return float(np.median(sizes)) if sizes else None


def _suspects(start: Model | None, device: str, runner: Runner, view: View, near: Any) -> np.ndarray:
    model = open_model(start)
    zoom = view.pixel_m / model.pixel_m
    own = replace(
        view, shape=(round(view.shape[0] * zoom), round(view.shape[1] * zoom)), pixel_m=model.pixel_m
    )
    found = extract(own, model, device, runner, own.from_image(view.to_image(near)))
    return view.from_image(own.to_image(found.outlines[found.confidence >= MIN_CONFIDENCE]))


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
    placing = {"gcps": gcps, "height": height, "dem": dem}
    provenance = Provenance.of("buildings score", result, truth, area=area, layer=layer, **placing)
    tables = [path for path in paths_in([result, truth]) if is_table(path)]
    if tables:
        if len(tables) != 2 or area is not None:
            raise OptionError("A SpaceNet table is scored against another such table, and without `area`.")
        return score_spacenet_tables(tables[0], tables[1], encoding, provenance)
    found, true = read_footprint_pair(result, truth, layer=layer, crs=crs, encoding=encoding, placing=placing)
    return score_footprints(found, true, area, crs, provenance)


@verb
def change(
    before: Buildings | RasterLike | VectorLike,
    after: Buildings | RasterLike | VectorLike,
    *,
    model: ModelLike = None,
    tolerance: float = TOLERANCE_M,
    resolution: float | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Change:
    """Find the buildings that are new, demolished or altered between two dates.

    One shift of up to 10 m between the dates is found and removed. A building on ground that the other date
    does not cover is ``unobserved``.

    Parameters
    ----------
    before, after : Buildings, path, array or GeoDataFrame
        Each is an image, a layer of footprints, a mask or a result.
    model : path or Model, optional
        The model that finds buildings in an image. The default comes with layermill.
    tolerance : float
        How far outlines may differ without counting as altered, in metres.
    resolution : float, optional
        The size of a pixel in metres, for an image that does not state it.

    Returns
    -------
    Change
        One feature for each building, in the CRS of `before`, with its `change` and `confidence`.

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
    find_buildings = partial(
        run,
        model=model,
        resolution=resolution,
        device=device,
        jobs=jobs,
        executor=executor,
        progress=progress,
    )
    read_raster = partial(read_date, run=find_buildings, reading=reading)
    footprints = read_footprint_pair(
        before, after, layer=layer, crs=reading.get("crs"), encoding=encoding, read_raster=read_raster
    )
    earlier, later = align_dates(*footprints, area=reading.get("area"), resolution=resolution)
    provenance = Provenance.of(
        "buildings change", before, after, model=model, tolerance=tolerance, resolution=resolution, **reading
    )
    return Change(changed_features(earlier, later, tolerance), later.shift_m, provenance)
