"""One training run: where it starts, its recipe, and the model that comes of it."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from layermill.buildings.model import Model, ModelLike, open_model
from layermill.buildings.net.deeplab import Network, loss_of
from layermill.buildings.net.targets import BODY, OUTLINE, WEIGHT
from layermill.buildings.training.augmentation import CHIP, Chip, inside, plain_chip, random_chip
from layermill.buildings.training.dataset import Split
from layermill.buildings.training.scenes import Scene
from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, to_json
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import fingerprint
from layermill.learn.modelfile import Header
from layermill.learn.scores import Confusion
from layermill.nets import training
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device, torch_threads
from layermill.nets.encoders import load_pretrained
from layermill.nets.training import Recipe
from layermill.nets.weights import to_arrays

BATCH = 8
MOST_VALIDATION_CHIPS = 96


def stacked(chips: Sequence[Chip]) -> Chip:
    pixels, targets = zip(*chips, strict=True)
    return np.stack(pixels), np.stack(targets)


@dataclass(frozen=True)
class Batches:
    """Random chips by step. `scene(i)` gives a scene, and `shares` how often each is drawn."""

    scene: Callable[[int], Scene]
    shares: np.ndarray
    pixel_m: float
    strength: float = 1.0
    seed: int = 0
    size: int = BATCH

    def __call__(self, step: int) -> Chip:
        random = np.random.default_rng([self.seed, step])
        picks = random.choice(len(self.shares), self.size, p=self.shares / self.shares.sum())
        return stacked(
            [random_chip(self.scene(int(at)), self.pixel_m, random, self.strength) for at in picks]
        )


def validation_chips(scenes: Sequence[Scene], pixel_m: float) -> list[Chip]:
    """Plain chips that tile the scenes' ground, thinned evenly if there are many."""
    places = []
    for scene in scenes:
        side = round(CHIP * pixel_m / scene.view.pixel_m)
        cells = {(int(x // side), int(y // side)) for x, y in np.vstack(scene.anchors)}
        places += [(scene, inside(scene, (np.array(cell) + 0.5) * side, side / 2)) for cell in sorted(cells)]
    step = -(-len(places) // MOST_VALIDATION_CHIPS) or 1
    return [plain_chip(scene, centre, pixel_m) for scene, centre in places[::step]]


def chip_scores(network: Callable[[Any], Any], chips: Sequence[Chip], device: Device) -> dict[str, float]:
    """Pixel precision, recall and IoU of the buildings, and the IoU of their outlines."""
    counts = np.zeros((2, 2, 2))
    for start in range(0, len(chips), BATCH):
        pixels, targets = stacked(chips[start : start + BATCH])
        with torch.no_grad(), device.autocast():
            found = (network(device.tensor(pixels)) > 0).cpu().numpy()
        known = targets[:, WEIGHT] > 0
        counts += [
            Confusion.of_masks(targets[:, at][known] > 0.5, found[:, at][known]).counts
            for at in (BODY, OUTLINE)
        ]
    body, outline = (Confusion(pairs, ("other", "found")) for pairs in counts)
    scores = {"precision": body.precision, "recall": body.recall, "iou": body.iou, "outline_iou": outline.iou}
    return {name: float(both[1]) for name, both in scores.items()}


def fit(
    network: Network,
    batches: Batches,
    held_out: Sequence[Chip],
    recipe: training.Recipe,
    device: Device,
    **options: Any,
) -> training.History:
    """Train in place, keeping the weights whose building and outline IoU are best on `held_out`."""

    def validate(candidate: Network) -> float:
        scores = chip_scores(candidate, held_out, device)
        return (scores["iou"] + scores["outline_iou"]) / 2

    return training.train(
        network,
        batches,
        lambda net, pixels, targets: loss_of(net(pixels), targets),
        recipe,
        validate=validate if held_out else None,
        device=device,
        **options,
    )


log = logging.getLogger(__name__)

PIXEL_M = 0.25
_FEWEST_JUDGES = 10


@dataclass(frozen=True)
class Start:
    """A `model` to fine-tune or, without one, a new network on an encoder's pretrained `weights`."""

    model: Model | None
    encoder: str
    pyramid: str
    weights: PathLike | None = None

    @classmethod
    def of(
        cls, model: ModelLike, encoder: str | None, pyramid: str | None, weights: PathLike | None
    ) -> "Start":
        if encoder is None and pyramid is None and weights is None:
            trained = open_model(model)
            return cls(trained, trained.header.settings["encoder"], trained.header.method)
        if model is not None:
            raise OptionError("`model` keeps its own build. Leave out `encoder`, `pyramid` and `weights`.")
        return cls(None, encoder or "resnet18", pyramid or "dentate", weights)

    @property
    def pixel_m(self) -> float:
        return self.model.pixel_m if self.model else PIXEL_M

    @property
    def strength(self) -> float:
        """Of the augmentation. Fine-tuning serves one sensor, so it alters chips less."""
        return 0.4 if self.model else 0.7

    def recipe(self, steps: int | None, minutes: float | None, seed: int) -> Recipe:
        rate, factors = 1e-3 if self.model else 2e-3, {"encoder": 0.4}
        return Recipe(
            steps, minutes, rate, 0.05, rate_factors=factors, average_steps=100, validations=6, seed=seed
        )

    def network(self, seed: int) -> Network:
        if self.model:
            return self.model.network()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = Network(self.encoder, self.pyramid)
        load_pretrained(network.encoder, self.encoder, self.weights)
        return network.eval()


def teach(
    start: Start,
    parts: Split,
    pixel_m: float,
    recipe: Recipe,
    device: Device,
    runner: Runner,
    provenance: Provenance,
    checkpoint: PathLike | None,
) -> Model:
    """Train, and score on the held-out ground before and after."""
    network, held_out = device.place(start.network(recipe.seed)), validation_chips(parts.held_out, pixel_m)
    if not held_out:
        log.warning("There are too few labels to hold any out, so this model's quality is not measured.")
    # A handful of buildings can report on a model, but would pick among its versions by chance.
    judges = sum(scene.building_count for scene in parts.held_out) >= _FEWEST_JUDGES
    batches = Batches(parts.scene, parts.shares, pixel_m, start.strength, recipe.seed)
    state = Checkpoint(Path(checkpoint), _checkpoint_key(provenance, batches(0))) if checkpoint else None
    with torch_threads(runner.threads):
        before = chip_scores(network, held_out, device)
        history = fit(
            network,
            batches,
            held_out if judges else [],
            recipe,
            device,
            checkpoint=state,
            progress=runner.progress,
        )
        scores = {"validation_before": before, "validation": chip_scores(network, held_out, device)}
    if history.scores and history.best_score == history.scores[0]:
        log.warning("Training gained nothing on the held-out ground, so the starting weights are kept.")
    settings = {
        "encoder": start.encoder,
        "steps": history.steps,
        "history": [history.scored_steps, history.scores],
    }
    header = Header(
        "buildings",
        start.pyramid,
        ["red", "green", "blue"],
        pixel_m,
        ["building"],
        scores if held_out else {},
        settings,
    )
    return Model(header, to_arrays(network, half=True), provenance)


def _checkpoint_key(provenance: Provenance, first_batch: tuple[np.ndarray, ...]) -> str:
    """What a checkpoint must match. The first batch stands in for inputs that are not files."""
    digest = hashlib.sha256(to_json([fingerprint(provenance.inputs), provenance.options]).encode())
    for array in first_batch:
        digest.update(array.tobytes())
    return digest.hexdigest()
