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

_FIRST_RATE_SHARE = 0.05
_LAST_RATE_SHARE = 0.01
_LARGEST_GRADIENT_NORM = 5.0
_STEPS_PER_SEED = 1_000_003  # keeps the random numbers of runs with different seeds apart


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes
    ----------
    steps, minutes : int and float, optional
        The run ends, with its learning rate decayed, at whichever comes first. Give at least one.
    learning_rate, weight_decay : float
        Those of AdamW. The rate is the peak.
    warm_up : float
        The share of the run over which the rate rises.
    rate_factors : mapping
        Factors on the rate, for parameters whose names start with these keys.
    average_steps : int
        Above 0, the result is a moving average of the weights over about so many steps.
    validations : int
        How often the network is scored, besides once at the start.
    seed : int
        The seed of torch's random numbers.
    """

    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    warm_up: float = 0.05
    rate_factors: Mapping[str, float] = field(default_factory=dict)
    average_steps: int = 0
    validations: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.steps, self.minutes) if budget is not None]
        if not budgets or not all(0 < budget < math.inf for budget in budgets):
            raise OptionError("Training needs `steps` or `minutes` above 0.")

    def share_done(self, steps: int, seconds: float) -> float:
        """Return how far the run is, from 0 to 1."""
        by_steps = steps / (self.steps or math.inf)
        by_time = seconds / 60 / (self.minutes or math.inf)
        return min(max(by_steps, by_time), 1.0)

    def rate(self, done: float) -> float:
        """Return the learning rate when a share of the run is done."""
        warming = min(_FIRST_RATE_SHARE + done / self.warm_up, 1.0) if self.warm_up else 1.0
        decay = _LAST_RATE_SHARE + (1 - _LAST_RATE_SHARE) * math.cos(done * math.pi / 2) ** 2
        return self.learning_rate * warming * decay


@dataclass
class History:
    """Each step's loss, and each validation's score with the number of steps before it."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    scored_steps: list[int] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return len(self.losses)

    @property
    def best_score(self) -> float | None:
        """The highest validation score, if there is one."""
        return max((score for score in self.scores if not math.isnan(score)), default=None)


class _Run:
    """All that changes during training, and so all that a checkpoint holds."""

    def __init__(self, network: nn.Module, recipe: Recipe, device: Device) -> None:
        self.network = device.place(network)
        self.recipe = recipe
        self.device = device
        self.averaged = copy.deepcopy(network) if recipe.average_steps else network
        self.optimiser = torch.optim.AdamW(_parameter_groups(network, recipe), fused=True)
        self.best: dict[str, Tensor] = {}
        self.history = History()

    def step(self, loss: Loss, batch: Sequence[Any], done: float) -> None:
        torch.manual_seed(self.recipe.seed * _STEPS_PER_SEED + self.history.steps)
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate(done) * group["factor"]
        self.network.train()
        with self.device.autocast():
            value = loss(self.network, *map(self.device.tensor, batch))
        if not math.isfinite(value.item()):
            raise LayermillError("Training diverged: the loss is not finite. Check the data for NaN.")
        self.optimiser.zero_grad()
        value.backward()
        all_at_once = self.device.kind != "mps"  # MPS raises on foreach
        nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT_NORM, foreach=all_at_once)
        self.optimiser.step()
        self.history.losses.append(value.item())
        if self.averaged is not self.network:
            self._average()

    def _average(self) -> None:
        # Early on the span is short, or the starting weights would linger.
        share = 1 / min(self.recipe.average_steps, 1 + self.history.steps / 10)
        states = self.averaged.state_dict().values(), self.network.state_dict().values()
        for mean, latest in zip(*states, strict=True):
            if mean.is_floating_point():
                mean.lerp_(latest, share)
            else:
                mean.copy_(latest)

    def validate(self, validate: Validate) -> None:
        with torch.no_grad(), self.device.autocast():
            score = float(validate(self.averaged.eval()))
        self.history.scores.append(score)
        self.history.scored_steps.append(self.history.steps)
        log.debug("Step %d: validation score %.4f.", self.history.steps, score)
        if score == self.history.best_score:
            self.best = copy.deepcopy(self.averaged.state_dict())

    def save(self, checkpoint: Checkpoint) -> None:
        parts = {"network": self.network.state_dict(), "best": self.best}
        if self.recipe.average_steps:
            parts["averaged"] = self.averaged.state_dict()
        for index, moments in self.optimiser.state_dict()["state"].items():
            parts[str(index)] = moments
        checkpoint.write(parts, asdict(self.history))

    def resume(self, checkpoint: Checkpoint) -> None:
        if (stored := checkpoint.read()) is None:
            return
        parts, facts = stored
        self.network.load_state_dict(parts["network"])
        self.averaged.load_state_dict(parts.get("averaged", parts["network"]))
        # The fused optimiser needs each moment laid out in memory as its parameter is.
        moments = {
            int(index): {name: self.device.tensor(moment) for name, moment in state.items()}
            for index, state in parts.items()
            if index.isdigit()
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.best = parts.get("best", {})
        self.history = History(**facts)
        log.info("Resuming from step %d of %s.", self.history.steps, checkpoint.path)


def _parameter_groups(network: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """Group the trainable parameters by rate factor and weight decay. Biases and norms do not decay."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            factors = (factor for prefix, factor in recipe.rate_factors.items() if name.startswith(prefix))
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((next(factors, 1.0), decay), []).append(parameter)
    return [
        {"params": parameters, "factor": factor, "weight_decay": decay}
        for (factor, decay), parameters in groups.items()
    ]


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

    Parameters
    ----------
    network : torch.nn.Module
        The network, which is moved to `device`.
    batches : callable
        Returns the arrays of a step, given its number.
    loss : callable
        Called as ``loss(network, *batch)``.
    recipe : Recipe
        The budget and the optimiser's settings.
    validate : callable, optional
        Scores the network. The run then ends with the best weights, which may be those it started with.
    device : Device, optional
        Where to train. The default is a GPU if there is one.
    checkpoint : Checkpoint, optional
        It is resumed if it exists, kept up to date, and removed when the run is complete.
    progress : callable, optional
        Called with a stage's name and the share of it that is done. Returning False cancels.

    Returns
    -------
    History
        The losses and the validation scores.
    """
    run = _Run(network, recipe, device or choose_device())
    if checkpoint:
        run.resume(checkpoint)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            _run_steps(run, batches, loss, validate, checkpoint, Runner(progress=progress))
    except (Cancelled, KeyboardInterrupt):
        if checkpoint:
            run.save(checkpoint)
        raise
    network.load_state_dict(run.best or run.averaged.state_dict())
    network.eval().zero_grad()
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)
    return run.history


def _run_steps(
    run: _Run,
    batches: Batches,
    loss: Loss,
    validate: Validate | None,
    checkpoint: Checkpoint | None,
    runner: Runner,
) -> None:
    """Step until the budget is spent, validating and writing the checkpoint on the way."""
    recipe = run.recipe
    history = run.history
    started = monotonic() - history.seconds
    saved = monotonic()
    if validate and not history.scores:
        run.validate(validate)
    done = recipe.share_done(history.steps, history.seconds)
    # A GPU leaves the cores free to prepare the next batches meanwhile.
    loader = Runner(1 if run.device.kind == "cpu" else None)
    upcoming = loader.map(batches, itertools.count(history.steps), "Reading")
    while done < 1:
        run.step(loss, next(upcoming), done)
        history.seconds = monotonic() - started
        validations_due_before = int(done * recipe.validations)
        done = recipe.share_done(history.steps, history.seconds)
        if validate and int(done * recipe.validations) > validations_due_before:
            run.validate(validate)
        if checkpoint and monotonic() - saved > checkpoint.every_s:
            run.save(checkpoint)
            saved = monotonic()
        runner.report("Training", done)
