"""Training either network from a folder of tiles. A bad folder is refused before torch's slow import."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layermill.errors import OptionError, require_extra
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Runner
from layermill.water.model import Model
from layermill.water.sam.dataset import Dataset
from layermill.water.tuning.examples import Examples

if TYPE_CHECKING:
    from layermill.nets.checkpoints import Checkpoint

log = logging.getLogger(__name__)

UNET_STEPS = 300
SAM_STEPS = 900


@dataclass(frozen=True)
class Budget:
    """How long and where to train, as `train` takes it."""

    steps: int | None
    minutes: float | None
    seed: int
    checkpoint: PathLike | None
    device: str
    runner: Runner

    def limits(self, default_steps: int) -> dict[str, Any]:
        """Return the `steps`, `minutes` and `seed` of the run."""
        steps = self.steps or (None if self.minutes else default_steps)
        return {"steps": steps, "minutes": self.minutes, "seed": self.seed}

    def resumable(self, *identity: object) -> "Checkpoint | None":
        """Return the checkpoint, which only a run of the same `identity` resumes."""
        from layermill.nets.checkpoints import Checkpoint

        return None if self.checkpoint is None else Checkpoint(Path(self.checkpoint), repr(identity))


@dataclass(frozen=True)
class SamOptions:
    """Slim SAM's own options, as `train` takes them."""

    weights: PathLike = "facebook/sam-vit-base"
    tune_blocks: int = 0
    alpha: float = 0.25
    gamma: float = 2.0

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise OptionError(f"`alpha` must lie between 0 and 1, not {self.alpha}.")
        if not 0 <= self.gamma <= 5:
            raise OptionError(f"`gamma` must be from 0 to 5, not {self.gamma}.")
        if not 0 <= self.tune_blocks <= 8:
            raise OptionError(f"`tune_blocks` must be from 0 to 8, not {self.tune_blocks}.")


def train_unet(folder: PathLike, budget: Budget, *, snap: bool) -> Model:
    """Fine-tune the shipped U-Net."""
    require_extra("torch", "deep", "Training")
    limits = budget.limits(UNET_STEPS)
    examples = Examples.read(folder, budget.runner, seed=budget.seed, snap=snap)

    from layermill.nets.devices import choose_device, torch_threads
    from layermill.nets.training import Recipe
    from layermill.water.tuning.training import fine_tune

    saved = budget.resumable(examples.checksum, limits)
    with torch_threads(budget.runner.threads):
        device = choose_device(budget.device)
        start = Model.shipped().arrays
        arrays, history, iou = fine_tune(
            start, examples, Recipe(**limits), device, saved, budget.runner.progress
        )
    if iou["model"] <= iou["shipped"]:
        log.warning("Training did not improve on the shipped network, which is kept. Correct or add tiles.")
    provenance = Provenance.of("water train", folder, snap=snap, **limits)
    # A score on tiles that it was trained on must not pass for a held-out one.
    scores = examples.facts | {"scored_on": "held-out tiles" if examples.validation else "training tiles"}
    return Model.of_unet(arrays, examples.black, history, scores | {"iou": iou}, provenance)


def train_sam(folder: PathLike, options: SamOptions, budget: Budget, *, snap: bool) -> Model:
    """Train slim SAM to correct the colour method."""
    require_extra("transformers", "deep", "Training")
    limits = budget.limits(SAM_STEPS)
    runner = budget.runner
    dataset = Dataset.read(folder, runner, seed=budget.seed, snap=snap, steps=limits["steps"])

    from layermill.nets.devices import choose_device, torch_threads
    from layermill.water.sam.training import Trainer

    saved = budget.resumable(dataset.checksum, options, limits)
    with torch_threads(runner.threads):
        device = choose_device(budget.device)
        trainer = Trainer.prepare(
            options.weights, dataset.training, options.tune_blocks, device, runner, budget.seed
        )
        history = trainer.fit(options.alpha, options.gamma, limits["steps"], budget.minutes, saved)
        thresholds, iou = trainer.validate(dataset.validation, history.steps)
    if iou["model"] <= iou["prompt_alone"]:
        log.warning("The model does no better than colour alone on the held-out tiles. Correct or add tiles.")
    provenance = Provenance.of("water train", folder, method="paper", **asdict(options), snap=snap, **limits)
    return Model.of_sam(
        trainer.predictor.network, thresholds, history, dataset.facts | {"iou": iou}, provenance
    )
