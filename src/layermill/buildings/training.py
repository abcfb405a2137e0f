"""`train`: a model for a new city, from the shipped one or from an ImageNet encoder."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from layermill.buildings.colours import are_band_files
from layermill.buildings.datasets import Example, find_examples
from layermill.buildings.extraction import extract
from layermill.buildings.imagery import View, ground_pixel_m
from layermill.buildings.lessons import Lessons, split
from layermill.buildings.model import Model, ModelLike, open_model
from layermill.buildings.result import MIN_CONFIDENCE
from layermill.errors import require_extra
from layermill.gis.files import PathLike, Provenance, paths_in
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import ReadOptions, inspect_raster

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
    from layermill.buildings.teaching import Start, teach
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
