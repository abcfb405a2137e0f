"""`train`: a model for a new city, from the shipped one or from an ImageNet encoder."""

import hashlib
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from layermill.buildings.datasets import Example, find_examples
from layermill.buildings.extraction import extract
from layermill.buildings.imagery import View, ground_pixel_m
from layermill.buildings.lessons import Lessons, split
from layermill.buildings.model import Model, ModelLike, open_model
from layermill.buildings.result import MIN_CONFIDENCE
from layermill.errors import OptionError, require_extra
from layermill.gis.execution import Progress, Runner
from layermill.gis.files import PathLike, Provenance, paths_in, to_json
from layermill.gis.raster import ReadOptions, inspect_raster
from layermill.learn.modelfile import Header

if TYPE_CHECKING:
    from layermill.buildings.network import Network

log = logging.getLogger(__name__)

STEPS = 1000
PIXEL_M = 0.25
#: Learning rate and strength of augmentation. Fine-tuning serves one sensor, so it alters chips less.
_FINE_TUNING, _FROM_IMAGENET = (1e-3, 0.4), (2e-3, 0.7)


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
    from layermill.buildings import learning
    from layermill.nets.checkpoints import Checkpoint
    from layermill.nets.devices import choose_device, torch_threads
    from layermill.nets.training import Recipe
    from layermill.nets.weights import to_arrays

    runner, chosen = Runner(jobs, None, progress), choose_device(device)
    start = _starting_model(model, encoder, pyramid, weights)
    rate, strength = _FINE_TUNING if start else _FROM_IMAGENET
    steps = steps if steps is not None or minutes is not None else STEPS
    recipe = Recipe(
        steps, minutes, rate, 0.05, rate_factors={"encoder": 0.4}, average_steps=100, validations=6, seed=seed
    )
    find = partial(find_examples, layer=layer, encoding=encoding, crs=reading.get("crs"))
    examples, checks = _examples(images, labels, validation, find)
    native_m = _native_m(examples, resolution, reading)
    pixel_m = max(start.pixel_m if start else PIXEL_M, round((native_m or 0) / 2, 3))
    suspects = partial(_suspects, start, device, runner)
    lessons = Lessons(examples, pixel_m, resolution, complete, dict(reading), suspects)
    lessons.check()
    parts = split(lessons, replace(lessons, examples=checks, _counts={}) if checks else None, seed)
    held_out = learning.validation_chips(parts.held_out, pixel_m)
    if not held_out:
        log.warning("There are too few labels to hold any out, so this model's quality is not measured.")

    design = (
        (start.header.settings["encoder"], start.header.method)
        if start
        else (encoder or "resnet18", pyramid or "dentate")
    )
    network = chosen.place(start.network() if start else _fresh_network(design[0], design[1], weights, seed))
    options: dict[str, Any] = {
        "complete": complete,
        "encoder": encoder,
        "pyramid": pyramid,
        "weights": weights,
        "steps": steps,
    }
    options |= {"minutes": minutes, "resolution": resolution, "layer": layer, "seed": seed, **reading}
    sources = list(dict.fromkeys(paths_in([[each.image, each.labels] for each in (*examples, *checks)])))
    provenance = Provenance.of("buildings train", sources, start, **options)
    batches = learning.Batches(parts.scene, parts.shares, pixel_m, strength, seed)
    state = Checkpoint(Path(checkpoint), _fingerprint(provenance, batches(0))) if checkpoint else None
    with torch_threads(runner.threads):
        before = learning.chip_scores(network.eval(), held_out, chosen)
        history = learning.fit(
            network, batches, held_out, recipe, chosen, checkpoint=state, progress=progress
        )
        after = learning.chip_scores(network, held_out, chosen)
    if start and history.scores and history.best_score == history.scores[0]:
        log.warning("Training gained nothing on the held-out ground, so the starting weights are kept.")
    coarsest_m = round(max(1.5 * (native_m or pixel_m), start.coarsest_m if start else 0), 2)
    settings = {
        "encoder": design[0],
        "coarsest_m": coarsest_m,
        "steps": history.steps,
        "labels": lessons.counts(),
    }
    settings["history"] = [history.scored_steps, history.scores]
    scores = {"validation_before": before, "validation": after} if held_out else {}
    header = Header("buildings", design[1], ["red", "green", "blue"], pixel_m, ["building"], scores, settings)
    return Model(header, to_arrays(network, half=True), provenance)


def _starting_model(
    model: ModelLike, encoder: str | None, pyramid: str | None, weights: PathLike | None
) -> Model | None:
    if encoder is None and pyramid is None and weights is None:
        return open_model(model)
    if model is not None:
        raise OptionError(
            "--model is fine-tuned as it is built. Leave out --encoder, --pyramid and --weights."
        )
    return None


def _fresh_network(encoder: str, pyramid: str, weights: PathLike | None, seed: int) -> "Network":
    import torch

    from layermill.buildings.network import Network
    from layermill.nets.encoders import load_pretrained

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(encoder, pyramid)
    load_pretrained(network.encoder, encoder, weights)
    return network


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


def _fingerprint(provenance: Provenance, first_batch: tuple[np.ndarray, ...]) -> str:
    """What a checkpoint must match. The first batch stands in for inputs that are not files."""
    stamps = [
        (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in provenance.inputs
    ]
    digest = hashlib.sha256(to_json([stamps, provenance.options]).encode())
    for array in first_batch:
        digest.update(array.tobytes())
    return digest.hexdigest()
