"""Fine-tuning slim SAM on cached tokens, and validating it against three controls."""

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
from layermill.water.sam.augmentation import CROP_SIDE, PROMPT, WATER, CropSampler, decoder_batch
from layermill.water.sam.inputs import CHANNELS, Example, blank_like
from layermill.water.sam.predictor import Predictor
from layermill.water.sam.slim_sam import DECODER_STRIDE, TrainableLayers, from_pretrained, upsampled
from layermill.water.sam.thresholds import Thresholds, best_thresholds

# The head's learning rate. The pretrained parts learn more slowly, by these factors.
_LEARNING_RATE = 3e-3
_RATE_FACTORS = {"blocks": 0.01, "neck": 0.1, "decoder": 0.04, "prompt_encoder": 0.1}
# A step of the decoder costs as much as six of the head.
_DECODER_EVERY = 3
# Encoding a tile costs as much as six steps of the decoder, so each is used about as often.
_USES_OF_TILE = 6
_DECODER_LOSS_WEIGHT = 10
# One of the decoder's cells is water if this share of its pixels is, so that thin lines count.
_WATER_CELL_SHARE = 0.3
_MOST_TILES_FOR_THRESHOLDS = 16


@dataclass(frozen=True)
class Trainer:
    """A network and its training examples. The frozen blocks encode each example once, when first needed."""

    predictor: Predictor
    examples: Sequence[Example]
    runner: Runner
    seed: int
    _token_cache: dict[int, Tensor] = field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        weights: PathLike,
        examples: Sequence[Example],
        tuned_blocks: int,
        device: Device,
        runner: Runner,
        seed: int,
    ) -> "Trainer":
        """Start from pretrained SAM weights, with the examples shuffled."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = from_pretrained(weights)
        predictor = Predictor.of(network, device, min(tuned_blocks, network.blocks))
        shuffled = [examples[index] for index in np.random.default_rng(seed).permutation(len(examples))]
        return cls(predictor, shuffled, runner, seed)

    def fit(
        self,
        alpha: float,
        gamma: float,
        steps: int | None,
        minutes: float | None,
        checkpoint: Checkpoint | None = None,
    ) -> History:
        """Train for so many `steps` or `minutes`. `alpha` and `gamma` set the decoder's focal loss."""
        return train(
            self.predictor.trainable,
            partial(self._batch, CropSampler(self.examples), self._decoder_tiles(steps)),
            partial(self._loss, alpha=alpha, gamma=gamma),
            Recipe(steps, minutes, learning_rate=_LEARNING_RATE, rate_factors=_RATE_FACTORS, seed=self.seed),
            device=self.predictor.device,
            checkpoint=checkpoint,
            progress=self.runner.progress,
        )

    def validate(self, validation: Sequence[Example], steps: int) -> tuple[Thresholds, dict[str, float]]:
        """Choose the thresholds. Return them, with the validation IoU of the model and of its controls."""
        training = self.examples[: min(self._decoder_tiles(steps), _MOST_TILES_FOR_THRESHOLDS)]
        on_training = [
            (example, self.predictor.logits(example.channels, example.prompt, self._tokens(index)))
            for index, example in enumerate(training)
        ]
        logits = _control_logits(self.predictor, validation, self.runner)
        thresholds = best_thresholds(on_training, zip(validation, logits["model"], strict=True))
        prompts = [example.prompt for example in validation]
        masks = {
            "prompt_alone": (prompt > 0 for prompt in prompts),
            "model": map(thresholds.water, logits["model"], prompts),
            "blank_image": map(thresholds.water, logits["blank_image"], prompts),
            "no_prompt": map(thresholds.water, logits["no_prompt"], map(np.zeros_like, prompts)),
        }
        return thresholds, {name: _iou(validation, predicted) for name, predicted in masks.items()}

    @cached_property
    def _decoder_every(self) -> int:
        """Where colour misses most of the water, the head has little to correct, and SAM must find it."""
        colour_iou = _iou(self.examples, (example.prompt > 0 for example in self.examples))
        return _DECODER_EVERY if colour_iou > 0.4 else 1

    def _decoder_tiles(self, steps: int | None) -> int:
        """How many of the examples the decoder sees."""
        if not steps:
            return len(self.examples)
        return min(len(self.examples), steps // (_USES_OF_TILE * self._decoder_every) + 1)

    def _batch(self, sampler: CropSampler, decoder_tiles: int, step: int) -> list[np.ndarray]:
        """Crops for the head and, in some steps, an example's index and its `decoder_batch`."""
        rng = np.random.default_rng([self.seed, step])
        if step % self._decoder_every:
            return [sampler.draw(rng)]
        index = int(rng.integers(decoder_tiles))
        return [sampler.draw(rng), np.array(index), *decoder_batch(self.examples[index], rng)]

    def _tokens(self, index: int) -> Tensor:
        if index not in self._token_cache:
            self._token_cache[index] = self.predictor.encode(self.examples[index].channels).half().cpu()
        return self._token_cache[index]

    def _loss(
        self, layers: TrainableLayers, crops: Tensor, *tile: Tensor, alpha: float, gamma: float
    ) -> Tensor:
        """Most crops come without the decoder's logits, or the head would trust what that has memorised."""
        decoded = torch.zeros_like(crops[:, :1], dtype=torch.float32)
        if not tile:
            return _head_loss(layers, crops, decoded)
        index, planes, corners, *sparse_prompts = tile
        tokens = self.predictor.device.tensor(self._tokens(int(index)))
        coarse = layers(tokens, planes[:, PROMPT : PROMPT + 1], *sparse_prompts)
        water_share, valid_share = functional.avg_pool2d(planes[:, WATER:].float(), DECODER_STRIDE).split(
            1, 1
        )
        crops = torch.cat([crops, _crops_at(planes, corners)])
        decoded = torch.cat([decoded, _crops_at(upsampled(coarse.detach()), corners)])
        focal = binary_focal(coarse, water_share > _WATER_CELL_SHARE, valid_share, alpha=alpha, gamma=gamma)
        return _head_loss(layers, crops, decoded) + _DECODER_LOSS_WEIGHT * focal


def _crops_at(tile: Tensor, corners: Tensor) -> Tensor:
    crops = [tile[0, :, top : top + CROP_SIDE, left : left + CROP_SIDE] for top, left in corners.tolist()]
    return torch.stack(crops)


def _head_loss(layers: TrainableLayers, crops: Tensor, decoded: Tensor) -> Tensor:
    channels, prompt, water, valid = crops.split([CHANNELS, 1, 1, 1], dim=1)
    logits = layers.head(channels, prompt, decoded)
    return binary_cross_entropy(logits, water, valid) + dice(logits, water, valid)


def _control_logits(
    predictor: Predictor, examples: Sequence[Example], runner: Runner
) -> dict[str, list[np.ndarray]]:
    """The logits for each example as it is, with a blank image, and without its prompt.

    A model that only copies its prompt scores as well on a blank image, and fails without the prompt.
    """
    blank_tokens = predictor.encode(blank_like(examples[0].channels))
    logits: dict[str, list[np.ndarray]] = {"model": [], "blank_image": [], "no_prompt": []}
    for done, example in enumerate(examples):
        runner.report("Scoring", done / len(examples))
        channels = example.channels
        tokens = predictor.encode(channels)
        logits["model"].append(predictor.logits(channels, example.prompt, tokens))
        logits["blank_image"].append(predictor.logits(blank_like(channels), example.prompt, blank_tokens))
        logits["no_prompt"].append(predictor.logits(channels, np.zeros_like(example.prompt), tokens))
    return logits


def _iou(examples: Sequence[Example], masks: Iterable[np.ndarray]) -> float:
    true = np.concatenate([example.water[example.valid] for example in examples])
    predicted = np.concatenate([mask[example.valid] for example, mask in zip(examples, masks, strict=True)])
    return round(float(Confusion.of_masks(true, predicted).iou[1]), 4)
