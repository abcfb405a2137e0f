"""Fitting a network to labelled scenes, through the shared training loop."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from layermill.buildings.net.targets import BODY, OUTLINE, WEIGHT
from layermill.buildings.training.augmentation import (
    CHIP_PIXELS,
    Chip,
    augmented_chip,
    moved_inside,
    plain_chip,
)
from layermill.buildings.training.dataset import Split, thinned
from layermill.buildings.training.network import multitask_loss
from layermill.buildings.training.scenes import Scene
from layermill.gis.files import PathLike, Provenance, to_json
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.resuming import fingerprint
from layermill.gis.tiles import spans
from layermill.learn.scores import Confusion
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device, torch_threads
from layermill.nets.torch_ops import Network
from layermill.nets.training import History, Recipe, train
from layermill.nets.weights import to_arrays

log = logging.getLogger(__name__)

BATCH_SIZE = 8
_MOST_VALIDATION_CHIPS = 96
#: Fewer held-out buildings can report on a model, but would pick among its versions by chance.
_FEWEST_TO_SELECT = 10


@dataclass(frozen=True)
class Sampler:
    """Makes the batch of augmented chips for each step. The same step always gives the same batch."""

    #: Opens a scene by its index.
    scene: Callable[[int], Scene]
    #: How often each scene is sampled, in proportion.
    weights: np.ndarray
    pixel_m: float
    #: Of the augmentation, from 0 to 1.
    strength: float = 1.0
    seed: int = 0

    def __call__(self, step: int) -> Chip:
        rng = np.random.default_rng([self.seed, step])
        indices = rng.choice(len(self.weights), BATCH_SIZE, p=self.weights / self.weights.sum())
        scenes = map(self.scene, indices.tolist())
        return _as_batch([augmented_chip(scene, self.pixel_m, rng, self.strength) for scene in scenes])


def _as_batch(chips: Sequence[Chip]) -> Chip:
    pixels, targets = zip(*chips, strict=True)
    return Chip(np.stack(pixels), np.stack(targets))


def validation_chips(scenes: Sequence[Scene], pixel_m: float) -> list[Chip]:
    """Cut plain chips that tile the scenes' labelled ground, thinned evenly if there are many."""
    places = []
    for scene in scenes:
        side = round(CHIP_PIXELS * pixel_m / scene.view.pixel_m)
        squares = np.unique(np.vstack(scene.chip_centres) // side, axis=0)
        places += [(scene, moved_inside(scene, (square + 0.5) * side, side / 2)) for square in squares]
    return [plain_chip(scene, centre, pixel_m) for scene, centre in thinned(places, _MOST_VALIDATION_CHIPS)]


def chip_scores(network: Network, chips: Sequence[Chip], device: Device) -> dict[str, float]:
    """Measure the pixel precision, recall and IoU of the buildings, and the IoU of their outlines."""
    counts = {BODY: np.zeros((2, 2)), OUTLINE: np.zeros((2, 2))}
    for span in spans(len(chips), BATCH_SIZE):
        pixels, targets = _as_batch(chips[span])
        with torch.no_grad(), device.autocast():
            predicted = (network(device.tensor(pixels)) > 0).cpu().numpy()
        labelled = targets[:, WEIGHT] > 0
        for plane in counts:
            truth = targets[:, plane][labelled] > 0.5
            counts[plane] += Confusion.of_masks(truth, predicted[:, plane][labelled]).counts
    body = Confusion(counts[BODY], ("other", "building"))
    outline = Confusion(counts[OUTLINE], ("other", "outline"))
    return {
        "precision": float(body.precision[1]),
        "recall": float(body.recall[1]),
        "iou": float(body.iou[1]),
        "outline_iou": float(outline.iou[1]),
    }


def fit(
    network: Network,
    sampler: Sampler,
    held_out: Sequence[Chip],
    recipe: Recipe,
    device: Device,
    *,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
) -> History:
    """Train in place. With `held_out` chips, keep the weights with the best building and outline IoU."""

    def loss(current: Network, pixels: Tensor, targets: Tensor) -> Tensor:
        return multitask_loss(current(pixels), targets)

    def validate(current: Network) -> float:
        scores = chip_scores(current, held_out, device)
        return (scores["iou"] + scores["outline_iou"]) / 2

    return train(
        network,
        sampler,
        loss,
        recipe,
        validate=validate if held_out else None,
        device=device,
        checkpoint=checkpoint,
        progress=progress,
    )


class Fitted(NamedTuple):
    """The outcome of training. `scores` is empty if no ground was held out."""

    arrays: dict[str, np.ndarray]
    history: History
    scores: dict[str, Any]


@dataclass(frozen=True)
class Trainer:
    """How and where one run trains."""

    recipe: Recipe
    #: Of the augmentation, from 0 to 1.
    strength: float
    device: Device
    runner: Runner
    #: The file from which an interrupted run resumes.
    checkpoint: PathLike | None

    def fit(self, network: Network, parts: Split, pixel_m: float, provenance: Provenance) -> Fitted:
        """Train a network at a pixel size, and score it on the held-out ground before and after."""
        self.device.place(network)
        held_out = validation_chips(parts.held_out, pixel_m)
        if not held_out:
            log.warning("There are too few labels to hold any out, so this model's quality is not measured.")
        can_select = sum(scene.building_count for scene in parts.held_out) >= _FEWEST_TO_SELECT
        sampler = Sampler(parts.scene, parts.weights, pixel_m, self.strength, self.recipe.seed)
        checkpoint = self._checkpoint_for(provenance, sampler)
        with torch_threads(self.runner.threads):
            before = chip_scores(network, held_out, self.device)
            history = fit(
                network,
                sampler,
                held_out if can_select else [],
                self.recipe,
                self.device,
                checkpoint=checkpoint,
                progress=self.runner.progress,
            )
            after = chip_scores(network, held_out, self.device)
        if history.scores and history.best_score == history.scores[0]:
            log.warning("Training gained nothing on the held-out ground, so the starting weights are kept.")
        scores = {"validation_before": before, "validation": after} if held_out else {}
        return Fitted(to_arrays(network, half=True), history, scores)

    def _checkpoint_for(self, provenance: Provenance, sampler: Sampler) -> Checkpoint | None:
        """Key the checkpoint to the inputs and options. The first batch stands in for inputs in memory."""
        if not self.checkpoint:
            return None
        digest = hashlib.sha256(to_json([fingerprint(provenance.inputs), provenance.options]).encode())
        for array in sampler(0):
            digest.update(array.tobytes())
        return Checkpoint(Path(self.checkpoint), digest.hexdigest())


def training_recipe(steps: int | None, minutes: float | None, seed: int, *, fine_tuning: bool) -> Recipe:
    """Return the optimiser's settings. Weights that are trained already move more slowly."""
    return Recipe(
        steps,
        minutes,
        learning_rate=1e-3 if fine_tuning else 2e-3,
        weight_decay=0.05,
        rate_factors={"encoder": 0.4},
        average_steps=100,
        validations=6,
        seed=seed,
    )
