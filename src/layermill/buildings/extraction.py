"""`run`: an image in, footprints out."""

import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import shapely

from layermill.buildings.colours import are_band_files, in_given_order, warn_of_band_files
from layermill.buildings.imagery import View, ground_pixel_m, view_of
from layermill.buildings.instances import separate
from layermill.buildings.model import Model, ModelLike, open_model
from layermill.buildings.neighbours import largest_parts
from layermill.buildings.outlines import regularise
from layermill.buildings.result import MIN_CONFIDENCE, Buildings, check_confidence
from layermill.buildings.scenes import frame_of
from layermill.buildings.sharpening import open_image
from layermill.errors import OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths
from layermill.gis.parallel.batches import Batch, image_files, is_batch
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import RasterLike, ReadOptions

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
    from layermill.buildings.maps import blank_maps, draw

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
