"""The one training loop: AdamW, a warm-up and a cosine decay, within a budget of steps or of time."""

import copy
import itertools
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from time import monotonic
from typing import Any

import torch
from torch import Tensor, nn

from layermill.errors import Cancelled, LayermillError, OptionError
from layermill.gis.parallel.runner import Progress, Runner
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device, choose_device

log = logging.getLogger(__name__)

#: The arrays or tensors of a step, by its number. Seed from the number, and a resumed run is the same run.
Batches = Callable[[int], Sequence[Any]]
#: Called as `loss(network, *batch)`, with the batch on the device and in mixed precision.
Loss = Callable[..., Tensor]
#: A score of the network, higher being better. It is called in evaluation mode, without gradients.
Validate = Callable[[Any], float]


@dataclass(frozen=True)
class Recipe:
    """How to train. The run ends, its rate decayed, at whichever of `steps` and `minutes` comes first."""

    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    warm_up: float = 0.05  # a share of the run
    #: Factors on the rate, for parameters whose names start with these keys.
    rate_factors: Mapping[str, float] = field(default_factory=dict)
    #: Above 0, the result is a moving average of the weights over about so many steps.
    average_steps: int = 0
    validations: int = 8  # after the one of the starting weights
    seed: int = 0

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.steps, self.minutes) if budget is not None]
        if not budgets or not all(0 < budget < math.inf for budget in budgets):
            raise OptionError("Training needs a number of steps or of minutes above 0.")

    def share_done(self, steps: int, seconds: float) -> float:
        return min(max(steps / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf)), 1.0)

    def rate(self, done: float) -> float:
        rising = min(0.05 + done / self.warm_up, 1.0) if self.warm_up else 1.0
        return self.learning_rate * rising * (0.01 + 0.99 * math.cos(done * math.pi / 2) ** 2)


@dataclass
class History:
    """Each step's loss, and each validation's score with the number of steps before it."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    scored_steps: list[int] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def steps(self) -> int:
        return len(self.losses)

    @property
    def best_score(self) -> float | None:
        return max((score for score in self.scores if not math.isnan(score)), default=None)


class _Run:
    """All that changes during training, and so all that a checkpoint holds."""

    def __init__(self, network: nn.Module, recipe: Recipe, device: Device) -> None:
        self.network, self.recipe, self.device = device.place(network), recipe, device
        self.averaged = copy.deepcopy(network) if recipe.average_steps else network
        self.optimiser = torch.optim.AdamW(_groups(network, recipe), fused=True)
        self.best: dict[str, Tensor] = {}
        self.history = History()

    def step(self, loss: Loss, batch: Sequence[Any], done: float) -> None:
        torch.manual_seed(self.recipe.seed * 1_000_003 + self.history.steps)
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate(done) * group["factor"]
        self.network.train()
        with self.device.autocast():
            value = loss(self.network, *map(self.device.tensor, batch))
        if not math.isfinite(value.item()):
            raise LayermillError("Training diverged: the loss is not finite. Check the data for NaN.")
        self.optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 5.0, foreach=True)
        self.optimiser.step()
        self.history.losses.append(value.item())
        if self.averaged is not self.network:
            self._average()

    def _average(self) -> None:
        # Early on the span is short, or the starting weights would linger.
        share = 1 / min(self.recipe.average_steps, 1 + self.history.steps / 10)
        states = self.averaged.state_dict().values(), self.network.state_dict().values()
        for mean, latest in zip(*states, strict=True):
            mean.lerp_(latest, share) if mean.is_floating_point() else mean.copy_(latest)

    def judge(self, validate: Validate) -> None:
        with torch.no_grad(), self.device.autocast():
            score = float(validate(self.averaged.eval()))
        self.history.scores.append(score)
        self.history.scored_steps.append(self.history.steps)
        log.debug("Step %d: validation score %.4f.", self.history.steps, score)
        if score == self.history.best_score:
            self.best = copy.deepcopy(self.averaged.state_dict())

    def save(self, checkpoint: Checkpoint) -> None:
        moments = self.optimiser.state_dict()["state"]
        parts = {"network": self.network.state_dict(), "best": self.best}
        parts |= {"averaged": self.averaged.state_dict()} if self.recipe.average_steps else {}
        checkpoint.write(parts | {str(at): state for at, state in moments.items()}, asdict(self.history))

    def resume(self, checkpoint: Checkpoint) -> None:
        if (stored := checkpoint.read()) is None:
            return
        parts, facts = stored
        self.network.load_state_dict(parts["network"])
        self.averaged.load_state_dict(parts.get("averaged", parts["network"]))
        # The fused optimiser needs each moment laid out in memory as its parameter is.
        moments = {
            int(at): {name: self.device.tensor(moment) for name, moment in state.items()}
            for at, state in parts.items()
            if at.isdigit()
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.best, self.history = parts.get("best", {}), History(**facts)
        log.info("Resuming from step %d of %s.", self.history.steps, checkpoint.path)


def _groups(network: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """Parameters by rate factor and decay. Biases and norms do not decay."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            factor = next((f for start, f in recipe.rate_factors.items() if name.startswith(start)), 1.0)
            groups.setdefault((factor, recipe.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    return [{"params": p, "factor": factor, "weight_decay": decay} for (factor, decay), p in groups.items()]


def train(
    network: nn.Module,
    batches: Batches,
    loss: Loss,
    recipe: Recipe,
    *,
    validate: Validate | None = None,
    device: Device | None = None,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
) -> History:
    """Train the parameters that require gradients, in place, and leave the network in evaluation mode.

    With `validate`, it ends with the weights that scored best, which may be those it started with.
    The `checkpoint` is resumed if it exists, kept up to date, and removed when the run is complete.
    """
    run = _Run(network, recipe, device or choose_device())
    if checkpoint:
        run.resume(checkpoint)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            _advance(run, batches, loss, validate, checkpoint, Runner(progress=progress))
    except (Cancelled, KeyboardInterrupt):
        if checkpoint:
            run.save(checkpoint)
        raise
    network.load_state_dict(run.best or run.averaged.state_dict())
    network.eval().zero_grad()
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)
    return run.history


def _advance(
    run: _Run,
    batches: Batches,
    loss: Loss,
    validate: Validate | None,
    checkpoint: Checkpoint | None,
    runner: Runner,
) -> None:
    recipe, history = run.recipe, run.history
    started, saved = monotonic() - history.seconds, monotonic()
    if validate and not history.scores:
        run.judge(validate)
    done = recipe.share_done(history.steps, history.seconds)
    # A GPU leaves the cores free to prepare the next batches meanwhile.
    loader = Runner(1 if run.device.kind == "cpu" else None)
    upcoming = loader.map(batches, itertools.count(history.steps), "Reading")
    while done < 1:
        run.step(loss, next(upcoming), done)
        history.seconds = monotonic() - started
        before, done = done, recipe.share_done(history.steps, history.seconds)
        if validate and int(done * recipe.validations) > int(before * recipe.validations):
            run.judge(validate)
        if checkpoint and monotonic() - saved > checkpoint.every_s:
            run.save(checkpoint)
            saved = monotonic()
        runner.report("Training", done)
