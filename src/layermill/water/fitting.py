"""The steps of fine-tuning slim SAM on cached tokens, and the controls that show what it learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from layermill.gis.execution import Runner
from layermill.gis.files import PathLike
from layermill.learn.scores import Confusion
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import Device
from layermill.nets.losses import binary_focal
from layermill.nets.training import History, Recipe, train
from layermill.water.examples import Example, blank_like, mirrored_out
from layermill.water.model import Predictor
from layermill.water.morphology import dilated, eroded
from layermill.water.sam import COARSER, SIDE, SlimSam, Top, enlarged, slimmed

_CROPS, _CROP = 4, 112
_POINTS = 3
_PROMPT_DROPPED = 0.35
_COARSE_WEIGHT = 0.5
# Beyond this a chance rounds to 1, where the focal loss has no finite slope if gamma is below 1.
_SUREST_LOGIT = 15


@dataclass(frozen=True)
class Fit:
    """A network, its examples, and what its frozen blocks make of each."""

    network: SlimSam
    examples: Sequence[Example]
    tokens: list[Tensor]
    blocks: int
    device: Device
    runner: Runner
    seed: int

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
            network = device.place(slimmed(weights))
        blocks = min(blocks, network.blocks)
        tokens: list[Tensor] = []
        with torch.no_grad(), device.autocast():
            for example in examples:
                runner.report("Encoding tiles", len(tokens) / len(examples))
                rgb = device.tensor(mirrored_out(example.layers[:3])[None])
                tokens.append(network.tokens(rgb, blocks).half().cpu())
        return cls(network, examples, tokens, blocks, device, runner, seed)

    def run(
        self,
        alpha: float,
        gamma: float,
        steps: int | None,
        minutes: float | None,
        checkpoint: Checkpoint | None = None,
    ) -> History:
        slower = {"blocks": 0.01, "neck": 0.1, "decoder": 0.04, "prompt_encoder": 0.1}
        recipe = Recipe(steps, minutes, learning_rate=4e-3, rate_factors=slower, seed=self.seed)
        loss, top = partial(_loss, alpha=alpha, gamma=gamma), self.network.top(self.blocks)
        progress = self.runner.progress
        return train(
            top, self._batch, loss, recipe, device=self.device, checkpoint=checkpoint, progress=progress
        )

    def _batch(self, step: int) -> list[np.ndarray | Tensor]:
        """One tile for the decoder, and the corners of a few crops of it for the head."""
        random = np.random.default_rng([self.seed, step])
        at = int(random.integers(len(self.examples)))
        example = self.examples[at]
        layers, prompt, water, counted = map(
            mirrored_out, (example.layers, example.prompt, example.water, example.counted)
        )
        shore = np.argwhere(example.water ^ eroded(example.water | example.prompt, 1))
        centres = random.integers(example.water.shape, size=(_CROPS, 2))
        if len(shore):
            centres[1:] = random.choice(shore, _CROPS - 1) + random.integers(-30, 30, (_CROPS - 1, 2))
        corners = np.column_stack(
            [(centres - _CROP // 2).clip(0, SIDE - _CROP), random.integers(8, size=_CROPS)]
        )
        masks = np.stack([damaged(prompt, random), water, counted])[None]
        return [self.tokens[at], layers[None], masks, *_sparse_prompts(prompt, random), corners]

    def best_threshold(self) -> float:
        """The logit that gives the best IoU on the training tiles. Focal loss leaves it away from 0."""
        top, levels = self.network.top(self.blocks).eval(), np.linspace(-1.5, 1.5, 31)
        both, either = np.zeros((2, len(levels)))
        none = torch.zeros(1, 1, 2, device=self.device.name), torch.full((1, 1), -1, device=self.device.name)
        for at in range(0, len(self.examples), 1 + 2 * (len(self.examples) // 48)):
            example, (height, width) = self.examples[at], self.examples[at].water.shape
            layers, prompt = (
                self.device.tensor(mirrored_out(part)[None])
                for part in (example.layers, example.prompt[None])
            )
            with torch.no_grad(), self.device.autocast():
                coarse = top(self.device.tensor(self.tokens[at]), prompt, *none)
                logits = (
                    top.head(layers, prompt, enlarged(coarse))[0, 0, :height, :width].float().cpu().numpy()
                )
            found, truth = logits[example.counted] > levels[:, None], example.water[example.counted]
            both, either = both + (found & truth).sum(axis=1), either + (found | truth).sum(axis=1)
        return round(float(levels[np.argmax(both / np.maximum(either, 1))]), 2)

    def controls(self, examples: Sequence[Example], threshold: float) -> dict[str, float]:
        """Pooled IoU of the model and of the three controls. After this the network cannot be trained."""
        scores = controls(Predictor.of(self.network, self.device), examples, threshold)
        return {name: round(float(confusion.iou[1]), 4) for name, confusion in scores.items()}


def controls(predictor: Predictor, examples: Sequence[Example], threshold: float) -> dict[str, Confusion]:
    """A model that only copies its prompt scores as well on a blank image, and fails without the prompt."""
    answers = {
        "model": lambda e: predictor.logits(e.layers, e.prompt) > threshold,
        "prompt_alone": lambda e: e.prompt,
        "blank_image": lambda e: predictor.logits(blank_like(e.layers), e.prompt) > threshold,
        "no_prompt": lambda e: predictor.logits(e.layers, np.zeros_like(e.prompt)) > threshold,
    }
    return {
        name: Confusion.of_masks(
            np.concatenate([e.water[e.counted] for e in examples]),
            np.concatenate([answer(e)[e.counted] for e in examples]),
        )
        for name, answer in answers.items()
    }


def damaged(prompt: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The mask prompt dropped, or with gaps and specks, so that the network cannot just copy it."""
    chance = random.random()
    if chance < _PROMPT_DROPPED:
        return np.zeros_like(prompt)
    if chance > 0.65:
        return prompt
    gaps, specks = (
        dilated(random.random(prompt.shape, np.float32) < odds, r) for odds, r in ((2e-4, 10), (1e-4, 3))
    )
    return np.roll(prompt, random.integers(-1, 2, 2), (0, 1)) & ~gaps | specks


def _sparse_prompts(
    prompt: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In some steps, points and a box drawn from the colour mask. They never come from the truth."""
    inside = np.argwhere(prompt)[:, ::-1]
    if not len(inside) or random.random() > 0.3:
        return np.zeros((1, 1, 2), np.float32), np.full((1, 1), -1), np.zeros((1, 0, 4), np.float32)
    points = np.vstack([random.choice(inside, _POINTS - 1), random.integers(SIDE, size=(1, 2))])
    boxes = np.concatenate([points[0] - random.integers(8, 80, 2), points[0] + random.integers(8, 80, 2)])
    labels = prompt[points[:, 1], points[:, 0]].astype(int)
    return (
        points[None].astype(np.float32),
        labels[None],
        boxes.clip(0, SIDE)[None, None][:, : random.integers(2)].astype(np.float32),
    )


def _crops(values: Tensor, corners: Tensor) -> Tensor:
    """Crops of one tile, each turned or mirrored in its own way."""
    crops = [
        (values[0, :, top : top + _CROP, left : left + _CROP], way) for top, left, way in corners.tolist()
    ]
    return torch.stack([(crop.flip(2) if way >= 4 else crop).rot90(way % 4, (1, 2)) for crop, way in crops])


def _loss(
    top: Top,
    tokens: Tensor,
    layers: Tensor,
    masks: Tensor,
    points: Tensor,
    labels: Tensor,
    boxes: Tensor,
    corners: Tensor,
    *,
    alpha: float,
    gamma: float,
) -> Tensor:
    coarse = top(tokens, masks[:, :1], points, labels, boxes)
    _, wet, known = functional.avg_pool2d(masks.float(), COARSER).split(1, 1)
    prompt, water, counted = _crops(masks, corners).split(1, 1)
    fine = top.head(_crops(layers, corners), prompt, _crops(enlarged(coarse), corners))
    fine, coarse = (logits.clamp(-_SUREST_LOGIT, _SUREST_LOGIT) for logits in (fine, coarse))
    focal = partial(binary_focal, alpha=alpha, gamma=gamma)
    return focal(fine, water, counted) + _COARSE_WEIGHT * focal(coarse, wet > 0.3, known)
