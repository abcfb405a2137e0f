"""The steps of fine-tuning slim SAM on cached tokens, and the controls that show what it learned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from layermill.gis.files import PathLike
from layermill.gis.parallel.runner import Runner
from layermill.learn.scores import Confusion
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device
from layermill.nets.losses import binary_cross_entropy, binary_focal, dice
from layermill.nets.training import History, Recipe, train
from layermill.water.sam.augmentation import CROP, Crops, whole_tile
from layermill.water.sam.inputs import Example, blank_like
from layermill.water.sam.predictor import Predictor
from layermill.water.sam.slim_sam import COARSER, Top, enlarged, slimmed
from layermill.water.sam.thresholds import Thresholds, best_thresholds

# A step of the decoder costs as much as six of the head.
_DECODER_EVERY = 3
# Encoding a tile costs as much as six steps of the decoder, so each is used about as often.
_USES_OF_TILE = 6
_COARSE_WEIGHT = 10
_MOST_JUDGED = 16


@dataclass(frozen=True)
class Fit:
    """A network and its examples. What the frozen blocks make of an example is kept once it is needed."""

    predictor: Predictor
    examples: Sequence[Example]
    runner: Runner
    seed: int
    _tokens: dict[int, Tensor] = field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        weights: PathLike,
        examples: Sequence[Example],
        blocks: int,
        device: Device,
        runner: Runner,
        seed: int,
    ) -> "Fit":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = slimmed(weights)
        shuffled = [examples[at] for at in np.random.default_rng(seed).permutation(len(examples))]
        return cls(Predictor.of(network, device, min(blocks, network.blocks)), shuffled, runner, seed)

    def run(
        self,
        alpha: float,
        gamma: float,
        steps: int | None,
        minutes: float | None,
        checkpoint: Checkpoint | None = None,
    ) -> History:
        slower = {"blocks": 0.01, "neck": 0.1, "decoder": 0.04, "prompt_encoder": 0.1}
        recipe = Recipe(steps, minutes, learning_rate=3e-3, rate_factors=slower, seed=self.seed)
        batch = partial(self._batch, Crops(self.examples), self._tiles_for(steps))
        loss, device = partial(self._loss, alpha=alpha, gamma=gamma), self.predictor.device
        return train(
            self.predictor.top,
            batch,
            loss,
            recipe,
            device=device,
            checkpoint=checkpoint,
            progress=self.runner.progress,
        )

    @cached_property
    def _decoder_every(self) -> int:
        """Where colour misses most of the water, the head has little to correct, and SAM must find it."""
        return _DECODER_EVERY if _iou(self.examples, (e.prompt > 0 for e in self.examples)) > 0.4 else 1

    def _tiles_for(self, steps: int | None) -> int:
        """How many of the examples the decoder sees."""
        count = len(self.examples)
        return min(count, steps // (_USES_OF_TILE * self._decoder_every) + 1) if steps else count

    def _batch(self, crops: Crops, tiles: int, step: int) -> list[np.ndarray]:
        random = np.random.default_rng([self.seed, step])
        if step % self._decoder_every:
            return [crops.draw(random)]
        at = int(random.integers(tiles))
        return [crops.draw(random), np.array(at), *whole_tile(self.examples[at], random)]

    def _encoded(self, at: int) -> Tensor:
        if at not in self._tokens:
            self._tokens[at] = self.predictor.tokens(self.examples[at].layers).half().cpu()
        return self._tokens[at]

    def _loss(self, top: Top, crops: Tensor, *tile: Tensor, alpha: float, gamma: float) -> Tensor:
        """Most crops lack the decoder's opinion, or the head would trust what that has learned by heart."""
        opinions = torch.zeros_like(crops[:, :1], dtype=torch.float32)
        if not tile:
            return _head_loss(top, crops, opinions)
        at, planes, corners, *sparse = tile
        coarse = top(self.predictor.device.tensor(self._encoded(int(at))), planes[:, 5:6], *sparse)
        wet, known = functional.avg_pool2d(planes[:, 6:].float(), COARSER).split(1, 1)
        crops = torch.cat([crops, _crops(planes, corners)])
        opinions = torch.cat([opinions, _crops(enlarged(coarse.detach()), corners)])
        focal = binary_focal(coarse, wet > 0.3, known, alpha=alpha, gamma=gamma)
        return _head_loss(top, crops, opinions) + _COARSE_WEIGHT * focal

    def judged(self, held_out: Sequence[Example], steps: int) -> tuple[Thresholds, dict[str, float]]:
        """The thresholds, and with them the held-out IoU of the model and of the three controls."""
        predictor, seen = self.predictor, self.examples[: min(self._tiles_for(steps), _MOST_JUDGED)]
        learned = [predictor.logits(e.layers, e.prompt, self._encoded(at)) for at, e in enumerate(seen)]
        answers = control_logits(predictor, held_out, self.runner)
        thresholds = best_thresholds(
            zip(seen, learned, strict=True), zip(held_out, answers["model"], strict=True)
        )
        masks = {"prompt_alone": [example.prompt > 0 for example in held_out]}
        for name, logits in answers.items():
            prompts = (example.prompt * (name != "no_prompt") for example in held_out)
            masks[name] = list(map(thresholds.water, logits, prompts))
        return thresholds, {name: _iou(held_out, found) for name, found in masks.items()}


def control_logits(
    predictor: Predictor, examples: Sequence[Example], runner: Runner
) -> dict[str, list[np.ndarray]]:
    """A model that only copies its prompt scores as well on a blank image, and fails without the prompt."""
    blank = predictor.tokens(blank_like(examples[0].layers))
    answers: dict[str, list[np.ndarray]] = {"model": [], "blank_image": [], "no_prompt": []}
    for done, example in enumerate(examples):
        runner.report("Scoring", done / len(examples))
        layers, prompt, tokens = example.layers, example.prompt, predictor.tokens(example.layers)
        answers["model"].append(predictor.logits(layers, prompt, tokens))
        answers["blank_image"].append(predictor.logits(blank_like(layers), prompt, blank))
        answers["no_prompt"].append(predictor.logits(layers, np.zeros_like(prompt), tokens))
    return answers


def _iou(examples: Sequence[Example], masks: Iterable[np.ndarray]) -> float:
    true = np.concatenate([example.water[example.counted] for example in examples])
    found = np.concatenate([mask[e.counted] for e, mask in zip(examples, masks, strict=True)])
    return round(float(Confusion.of_masks(true, found).iou[1]), 4)


def _crops(values: Tensor, corners: Tensor) -> Tensor:
    return torch.stack([values[0, :, top : top + CROP, left : left + CROP] for top, left in corners.tolist()])


def _head_loss(top: Top, crops: Tensor, opinions: Tensor) -> Tensor:
    layers, prompt, water, counted = crops.split([5, 1, 1, 1], 1)
    logits = top.head(layers, prompt, opinions)
    return binary_cross_entropy(logits, water, counted) + dice(logits, water, counted)
