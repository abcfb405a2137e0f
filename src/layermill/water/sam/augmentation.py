"""What one training step is shown: crops for the head and, in some steps, a whole tile for the decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layermill.water.sam.inputs import PAPER_LEVEL, SIDE, Example, mirrored_out
from layermill.water.sheet.morphology import dilated, eroded

CROP = 64

_CROPS, _CROPS_OF_TILE = 8, 4
_POINTS = 3
_PROMPT_DROPPED, _CROP_PROMPT_DROPPED = 0.35, 0.2


@dataclass(frozen=True)
class Crops:
    """Crops of all the examples, most of them on a shore, where there is most to learn."""

    examples: Sequence[Example]

    @cached_property
    def _odds(self) -> np.ndarray:
        lengths = np.array([np.count_nonzero(_shore(example)) + 500 for example in self.examples])
        return lengths / lengths.sum()

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """(n, 8, CROP, CROP): each crop's `_planes`, turned, mirrored and inked in its own way."""
        crops = []
        for number, at in enumerate(random.choice(len(self.examples), _CROPS, p=self._odds)):
            top, left = _corner(example := self.examples[at], random, on_shore=number > 0)
            crop = np.concatenate(
                [part[..., top : top + CROP, left : left + CROP] for part in _planes(example)]
            )
            crop = np.rot90(mirrored_out(crop, CROP), int(random.integers(4)), (1, 2))[
                ..., :: random.choice((1, -1))
            ]
            crop = crop.copy()
            crop[5] *= random.random() > _CROP_PROMPT_DROPPED
            crops.append(_reinked(crop, random) if random.random() < 0.7 else crop)
        return np.stack(crops)


def _planes(example: Example) -> list[np.ndarray]:
    """The five layers, the prompt, the water and what counts."""
    return [example.layers, example.prompt[None], example.water[None], example.counted[None]]


def _shore(example: Example) -> np.ndarray:
    return example.water ^ eroded(example.water | (example.prompt > 0), 1)


def _corner(example: Example, random: np.random.Generator, *, on_shore: bool) -> np.ndarray:
    shape, shore = example.water.shape, np.flatnonzero(_shore(example))
    centre = random.integers(shape)
    if on_shore and len(shore):
        centre = np.unravel_index(random.choice(shore), shape) + random.integers(-CROP // 3, CROP // 3, 2)
    return np.minimum(centre - CROP // 2, np.subtract(shape, CROP)).clip(0)


def _reinked(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As if printed more or less strongly, with a greyer, greener or more violet blue."""
    planes = crop.astype(np.float32)
    strength, hue, saturation = random.uniform((0.7, -0.3, 0.45), (1.2, 0.6, 1.2))
    lead = np.maximum(planes[2] - planes[0], 0) * np.array([0, hue, 1 - saturation])[:, None, None]
    planes[:3] = PAPER_LEVEL - strength * (PAPER_LEVEL - planes[:3] + lead)
    planes[3:5] *= strength * saturation
    return planes.clip(0, 255).astype(np.uint8)


def whole_tile(example: Example, random: np.random.Generator) -> list[np.ndarray]:
    """Its `_planes` with a damaged prompt, the corners of some crops, and points, their labels and boxes."""
    planes = mirrored_out(np.concatenate(_planes(example)))
    sparse = _sparse_prompts(planes[5] > 0, random)
    planes[5] = _damaged(planes[5], random)
    corners = [_corner(example, random, on_shore=number > 0) for number in range(_CROPS_OF_TILE)]
    return [planes[None], np.array(corners), *sparse]


def _damaged(prompt: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The mask prompt dropped, or with gaps and specks, so that the network cannot just copy it."""
    chance = random.random()
    if chance < _PROMPT_DROPPED:
        return np.zeros_like(prompt)
    if chance > 0.65:
        return prompt
    gaps, specks = (
        dilated(random.random(prompt.shape, np.float32) < odds, r) for odds, r in ((2e-4, 10), (1e-4, 3))
    )
    return np.maximum(prompt * ~gaps, specks)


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
