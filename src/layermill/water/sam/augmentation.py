"""Augmentation: tiles aged as old scans are, and the crops and damaged prompts of each training step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from layermill.water.mask.training_tiles import TILE_SIDE
from layermill.water.sam.inputs import BLUENESS, CHANNELS, PAPER_LEVEL, RGB, Example, padded_to_square
from layermill.water.sheet.morphology import dilated, eroded

CROP_SIDE = 64
#: How many variants of a tile `aged` makes.
VARIANTS = 8
#: An example is stacked as its input channels, followed by these planes.
PROMPT, WATER, VALID = range(CHANNELS, CHANNELS + 3)

_CROPS_PER_STEP = 8
_CROPS_PER_TILE = 4
_WATER_POINTS = 2

# How often each change is made.
_RECOLOUR_CROP = 0.7
_DROP_CROP_PROMPT = 0.2
_DROP_TILE_PROMPT = 0.35
_DAMAGE_TILE_PROMPT = 0.3
_ADD_SPARSE_PROMPTS = 0.3

# The share of red, green and blue light that a brown stain absorbs.
_STAIN = np.array([0.06, 0.11, 0.2])
_LUMA = [0.3, 0.59, 0.11]


def aged(rgb: np.ndarray, variant: int, rng: np.random.Generator) -> np.ndarray:
    """Return a (rows, columns, 3) picture as it is (variant 0), or blurred, faded, stained or grey."""
    picture: np.ndarray = rgb.astype(np.float32)
    if variant in (1, 5):
        sigma = rng.uniform(0.4, 0.9)
        picture = ndimage.gaussian_filter(picture, (sigma, sigma, 0))
    if variant in (2, 3, 6, 7):
        paper = np.percentile(picture, 90, axis=(0, 1))
        ink_left = 0.6 + 0.4 * _smooth_noise(rgb.shape, rng)
        picture = paper + (picture - paper) * ink_left
    if variant in (3, 7):
        stain_depth = (0.3 + _smooth_noise(rgb.shape, rng)) * rng.uniform(0.3, 1)
        picture *= 1 - stain_depth * _STAIN
    if variant == 6:
        picture = (picture @ _LUMA)[..., None].repeat(3, axis=2)
    return picture.clip(0, 255).astype(np.uint8)


def _smooth_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A smooth random field from about 0 to 1, as (rows, columns, 1)."""
    coarse = Image.fromarray(rng.random((4, 4), np.float32))
    return np.asarray(coarse.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))[..., None]


@dataclass(frozen=True)
class CropSampler:
    """Draws crops for the detail head from all the examples, mostly on shores, where the errors are."""

    examples: Sequence[Example]

    @cached_property
    def _odds(self) -> np.ndarray:
        """By the length of shore, with a little for tiles that have none."""
        lengths = np.array([np.count_nonzero(_shore(example)) + 500 for example in self.examples])
        return lengths / lengths.sum()

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return a batch of stacked crops, each turned, mirrored and recoloured in its own way."""
        chosen = rng.choice(len(self.examples), _CROPS_PER_STEP, p=self._odds)
        crops = [_crop(self.examples[index], rng, on_shore=number > 0) for number, index in enumerate(chosen)]
        return np.stack(crops)


def _crop(example: Example, rng: np.random.Generator, *, on_shore: bool) -> np.ndarray:
    top, left = _crop_corner(example, rng, on_shore=on_shore)
    crop = _stacked(example, np.s_[..., top : top + CROP_SIDE, left : left + CROP_SIDE])
    crop = np.rot90(padded_to_square(crop, CROP_SIDE), int(rng.integers(4)), axes=(1, 2))
    flip = rng.choice((1, -1))
    crop = crop[..., ::flip].copy()
    if rng.random() <= _DROP_CROP_PROMPT:
        crop[PROMPT] = 0
    return _recoloured(crop, rng) if rng.random() < _RECOLOUR_CROP else crop


def _stacked(example: Example, part: tuple = (...,)) -> np.ndarray:
    planes = example.channels, example.prompt[None], example.water[None], example.valid[None]
    return np.concatenate([plane[part] for plane in planes])


def _shore(example: Example) -> np.ndarray:
    """The label's outline, and wherever the colour mask has water that the label lacks."""
    return example.water ^ eroded(example.water | (example.prompt > 0), 1)


def _crop_corner(example: Example, rng: np.random.Generator, *, on_shore: bool) -> np.ndarray:
    shape = example.water.shape
    shore = np.flatnonzero(_shore(example))
    centre = rng.integers(shape)
    if on_shore and len(shore):
        pixel = np.unravel_index(rng.choice(shore), shape)
        centre = pixel + rng.integers(-CROP_SIDE // 3, CROP_SIDE // 3, 2)
    return np.minimum(centre - CROP_SIDE // 2, np.subtract(shape, CROP_SIDE)).clip(0)


def _recoloured(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A crop as if printed more or less strongly, with a greyer, greener or more violet blue."""
    strength = rng.uniform(0.7, 1.2)
    hue = rng.uniform(-0.3, 0.6)
    saturation = rng.uniform(0.45, 1.2)
    planes = crop.astype(np.float32)
    red, _, blue = planes[RGB]
    shift = np.maximum(blue - red, 0) * np.array([0, hue, 1 - saturation])[:, None, None]
    planes[RGB] = PAPER_LEVEL - np.float64(strength) * (PAPER_LEVEL - planes[RGB] + shift)
    planes[BLUENESS] *= np.float64(strength * saturation)
    return planes.clip(0, 255).astype(np.uint8)


class SparsePrompts(NamedTuple):
    """SAM's (1, n, 2) `points`, their `labels` (1 water, 0 not, -1 no point), and (1, m, 4) `boxes`."""

    points: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray


def decoder_batch(example: Example, rng: np.random.Generator) -> list[np.ndarray]:
    """Return a whole stacked tile with a damaged prompt, the corners of some crops, and `SparsePrompts`."""
    planes = padded_to_square(_stacked(example))
    sparse = _sparse_prompts(planes[PROMPT] > 0, rng)
    planes[PROMPT] = _damaged(planes[PROMPT], rng)
    corners = [_crop_corner(example, rng, on_shore=number > 0) for number in range(_CROPS_PER_TILE)]
    return [planes[None], np.array(corners), *sparse]


def _damaged(prompt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask prompt, at times dropped or given gaps and specks, so that the network cannot just copy it."""
    chance = rng.random()
    if chance < _DROP_TILE_PROMPT:
        return np.zeros_like(prompt)
    if chance > _DROP_TILE_PROMPT + _DAMAGE_TILE_PROMPT:
        return prompt
    gaps = dilated(rng.random(prompt.shape, np.float32) < 2e-4, radius=10)
    specks = dilated(rng.random(prompt.shape, np.float32) < 1e-4, radius=3)
    return np.maximum(prompt * ~gaps, specks)


def _sparse_prompts(mask: np.ndarray, rng: np.random.Generator) -> SparsePrompts:
    """In some steps, points and perhaps a box drawn from the colour mask. They never come from the label."""
    water_xy = np.argwhere(mask)[:, ::-1]
    no_boxes = np.zeros((1, 0, 4), np.float32)
    if not len(water_xy) or rng.random() > _ADD_SPARSE_PROMPTS:
        return SparsePrompts(np.zeros((1, 1, 2), np.float32), np.full((1, 1), -1), no_boxes)
    points = np.vstack([rng.choice(water_xy, _WATER_POINTS), rng.integers(TILE_SIDE, size=(1, 2))])
    labels = mask[points[:, 1], points[:, 0]].astype(int)
    top_left = points[0] - rng.integers(8, 80, 2)
    bottom_right = points[0] + rng.integers(8, 80, 2)
    box = np.concatenate([top_left, bottom_right]).clip(0, TILE_SIDE).astype(np.float32)
    boxes = box[None, None] if rng.integers(2) else no_boxes
    return SparsePrompts(points[None].astype(np.float32), labels[None], boxes)
