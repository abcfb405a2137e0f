"""Slim SAM on a device: arrays in, arrays out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
import torch
from torch import Tensor

from layermill.nets.devices import Device
from layermill.water.mask.training_tiles import TILE_SIDE
from layermill.water.prompts.prompt import Prompt, shapes_of
from layermill.water.sam.augmentation import SparsePrompts
from layermill.water.sam.inputs import RGB, padded_to_square
from layermill.water.sam.slim_sam import DECODER_STRIDE, SlimSam, TrainableLayers, upsampled

_MOST_POINTS = 64
_MOST_BOXES = 16


@dataclass(frozen=True)
class Predictor:
    """A network on a device, split into its frozen blocks and its `trainable` layers."""

    network: SlimSam
    trainable: TrainableLayers
    device: Device

    @classmethod
    def of(cls, network: SlimSam, device: Device, tuned_blocks: int = 0) -> "Predictor":
        """Move a network to a device, and freeze its encoder but for the last `tuned_blocks`."""
        device.place(network.eval())
        frozen = network.sam.vision_encoder.layers[: network.blocks - tuned_blocks]
        for module in frozen.modules():
            # Mixed precision would convert the weights for every tile.
            if device.bf16 and isinstance(module, torch.nn.Linear):
                module.bfloat16()
        return cls(network, TrainableLayers(network.sam, network.head, tuned_blocks).eval(), device)

    def encode(self, channels: np.ndarray) -> Tensor:
        """Return the frozen blocks' tokens for a tile of at most 512 px."""
        with self.device.inferring():
            rgb = self.device.tensor(padded_to_square(channels[RGB])[None])
            return self.network.tokens(rgb, len(self.trainable.blocks))

    def decode(self, tokens: Tensor, prompt: np.ndarray, marks: Sequence[Prompt] = ()) -> np.ndarray:
        """Return the decoder's coarse logits for a tile. The user's `marks` are in the tile's pixels."""
        inputs = (tokens, padded_to_square(prompt)[None, None], *_sparse_prompts(marks))
        with self.device.inferring():
            logits = self.trainable(*map(self.device.tensor, inputs))[0, 0].float().cpu().numpy()
        rows, columns = (math.ceil(side / DECODER_STRIDE) for side in prompt.shape)
        return logits[:rows, :columns]

    def refine(self, channels: np.ndarray, prompt: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        """Return the detail head's logits for every pixel of a window of any size."""
        rows, columns = prompt.shape
        with self.device.inferring():
            decoded = upsampled(self._batch_of_one(coarse[None]))[..., :rows, :columns]
            logits = self.network.head(
                self._batch_of_one(channels), self._batch_of_one(prompt[None]), decoded
            )
            return logits[0, 0].float().cpu().numpy()

    def logits(self, channels: np.ndarray, prompt: np.ndarray, tokens: Tensor | None = None) -> np.ndarray:
        """Encode, decode and refine one tile. Encoding is skipped if its `tokens` are given."""
        tokens = self.encode(channels) if tokens is None else tokens
        return self.refine(channels, prompt, self.decode(tokens, prompt))

    def _batch_of_one(self, planes: np.ndarray) -> Tensor:
        return self.device.tensor(np.ascontiguousarray(planes[None]))


def _sparse_prompts(marks: Sequence[Prompt]) -> SparsePrompts:
    labelled = [
        (x, y, int(mark.water))
        for mark in marks
        if mark.kind == "point"
        for x, y in shapely.get_coordinates(mark.shape)
    ]
    no_point = (0, 0, -1)
    points = np.array([labelled[:_MOST_POINTS] or [no_point]], np.float32)
    boxes = shapely.bounds(shapes_of(marks, ("box",), water=True)[:_MOST_BOXES])
    return SparsePrompts(
        points=points[..., :2],
        labels=points[..., 2].astype(int),
        boxes=boxes.reshape(1, -1, 4).clip(0, TILE_SIDE).astype(np.float32),
    )
