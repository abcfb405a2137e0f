"""One training run: where it starts, its recipe, and the model that comes of it."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from layermill.buildings.learning import Batches, chip_scores, fit, validation_chips
from layermill.buildings.lessons import Split
from layermill.buildings.model import Model, ModelLike, open_model
from layermill.buildings.network import Network
from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, to_json
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import fingerprint
from layermill.learn.modelfile import Header
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device, torch_threads
from layermill.nets.encoders import load_pretrained
from layermill.nets.training import Recipe
from layermill.nets.weights import to_arrays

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
