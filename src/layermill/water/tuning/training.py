"""Fine-tuning the U-Net on a few corrected tiles."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layermill.gis.parallel.runner import Progress
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device
from layermill.nets.inference import predict
from layermill.nets.losses import dice, weighted_mean
from layermill.nets.torch_ops import Network
from layermill.nets.training import History, Recipe, train
from layermill.nets.weights import to_arrays
from layermill.water.mask.codes import CODES, is_water
from layermill.water.net import unet
from layermill.water.tuning.examples import Example, Examples, random_batch

_CROPS = 6
_CROP_PX = 160
_LEARNING_RATE = 3e-3
_AVERAGE_STEPS = 40
_VALIDATIONS = 4
_MOST_SCORED_TILES = 12
_WATER_WEIGHT = 2.0
_WET = [unet.STREAM, unet.DASHED, unet.AREA]
_DRY = [unet.OTHER, unet.MARSH]


def fine_tune(
    arrays: Mapping[str, np.ndarray],
    examples: Examples,
    budget: Recipe,
    device: Device,
    checkpoint: Checkpoint | None,
    progress: Progress | None,
) -> tuple[dict[str, np.ndarray], History, dict[str, float]]:
    """Train on from some weights, and keep those that score best, which may be the first.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        The weights to start from.
    examples : Examples
        The tiles. If none is held out, the training tiles are scored.
    budget : Recipe
        Gives the steps, the minutes and the seed.
    device : Device
        Where to train.
    checkpoint : Checkpoint or None
        Keeps the progress.
    progress : callable or None
        Called with a stage's name and the share of it that is done.

    Returns
    -------
    arrays : dict of str to ndarray
        The new weights.
    history : History
        The losses.
    iou : dict
        The water's IoU on the scored tiles, for the `model` and for the `shipped` network.
    """
    recipe = Recipe(
        budget.steps,
        budget.minutes,
        learning_rate=_LEARNING_RATE,
        average_steps=_AVERAGE_STEPS,
        validations=_VALIDATIONS,
        seed=budget.seed,
    )
    allowed = examples.allowed
    black = np.full((_CROPS, 1, 1, 1), examples.black, np.float32)

    def batch(step: int) -> list[np.ndarray]:
        rng = np.random.default_rng([recipe.seed, step])
        rgb, paper, codes = random_batch(examples.training, _CROPS, _CROP_PX, rng)
        return [
            rgb,
            paper,
            black,
            np.moveaxis(allowed[codes], -1, 1),
            is_water(codes),
            codes != CODES["ignored"],
        ]

    scored = (examples.validation or examples.training)[:_MOST_SCORED_TILES]
    validate = partial(_iou, scored, examples.black, device)
    network = Network(unet.define, unet.EXAMPLE, arrays)
    history = train(
        network,
        batch,
        _loss,
        recipe,
        validate=validate,
        device=device,
        checkpoint=checkpoint,
        progress=progress,
    )
    return (
        to_arrays(network, half=True),
        history,
        {"model": max(history.scores), "shipped": history.scores[0]},
    )


def _loss(
    network: Network,
    rgb: Tensor,
    paper: Tensor,
    black: Tensor,
    allowed: Tensor,
    water: Tensor,
    counted: Tensor,
) -> Tensor:
    """Cross-entropy on the summed probability of the classes that a label permits, plus Dice on water."""
    # A few tiles would skew the batch norms' statistics, so those stay as they are.
    logs = network.eval()(rgb, paper, black).float().log_softmax(1)
    surprise = -logs.masked_fill(~allowed, -torch.inf).logsumexp(1)
    water_logits = logs[:, _WET].logsumexp(1) - logs[:, _DRY].logsumexp(1)
    weights = counted * (1 + (_WATER_WEIGHT - 1) * water)
    return 2 * weighted_mean(surprise, weights) + dice(water_logits, water, counted.float())


def _iou(examples: Sequence[Example], black: bool, device: Device, network: Any) -> float:
    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        return [network(*map(device.tensor, inputs)).float().softmax(1).cpu().numpy()]

    both = 0
    either = 0
    flag = np.full((1, 1, 1, 1), black, np.float32)
    for rgb, codes, paper in examples:
        scaled = (values / np.float32(255) for values in (rgb, paper.reshape(1, 3, 1, 1)))
        found = predict(run, *scaled, flag, stride=unet.STRIDE)[_WET].sum(axis=0) > 0.5
        found &= codes != CODES["ignored"]
        both += int(np.sum(found & is_water(codes)))
        either += int(np.sum(found | is_water(codes)))
    return both / max(either, 1)
