"""Slim SAM on a device: arrays in, arrays out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
import torch
from torch import Tensor

from layermill.nets.devices import Device
from layermill.water.mask.prompts import Prompt, shapes_of
from layermill.water.sam.inputs import SIDE, mirrored_out
from layermill.water.sam.slim_sam import COARSER, SlimSam, Top, enlarged


@dataclass(frozen=True)
class Predictor:
    """A network, parted into its frozen blocks and the `top` that can be trained."""

    network: SlimSam
    top: Top
    device: Device

    @classmethod
    def of(cls, network: SlimSam, device: Device, tuned_blocks: int = 0) -> "Predictor":
        device.place(network.eval())
        frozen = network.sam.vision_encoder.layers[: network.blocks - tuned_blocks]
        for module in frozen.modules():
            # Mixed precision would convert the weights for every tile.
            if device.bf16 and isinstance(module, torch.nn.Linear):
                module.bfloat16()
        return cls(network, network.top(tuned_blocks).eval(), device)

    def tokens(self, layers: np.ndarray) -> Tensor:
        """What the frozen blocks make of a tile of at most 512 px."""
        with self.device.inferring():
            return self.network.tokens(
                self.device.tensor(mirrored_out(layers[:3])[None]), len(self.top.blocks)
            )

    def coarse(self, tokens: Tensor, prompt: np.ndarray, prompts: Sequence[Prompt] = ()) -> np.ndarray:
        """The decoder's logits for a tile, with `prompts` in its own pixels."""
        marks = [
            (*xy, p.water) for p in prompts if p.kind == "point" for xy in shapely.get_coordinates(p.shape)
        ]
        points = np.array([marks[:64] or [(0, 0, -1)]], np.float32)
        boxes = shapely.bounds(shapes_of(prompts, ("box",), water=True)[:16]).reshape(1, -1, 4).clip(0, SIDE)
        given = (
            mirrored_out(prompt)[None, None],
            points[..., :2],
            points[..., 2].astype(int),
            boxes.astype(np.float32),
        )
        with self.device.inferring():
            logits = self.top(*map(self.device.tensor, (tokens, *given)))[0, 0].float().cpu().numpy()
        return logits[: -(-prompt.shape[0] // COARSER), : -(-prompt.shape[1] // COARSER)]

    def fine(self, layers: np.ndarray, prompt: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        """Logits for every pixel of a window of any size."""
        parts = (layers[None], prompt[None, None], coarse[None, None])
        with self.device.inferring():
            layers_in, prompt_in, coarse_in = (
                self.device.tensor(np.ascontiguousarray(part)) for part in parts
            )
            up = enlarged(coarse_in)[..., : prompt.shape[0], : prompt.shape[1]]
            return self.network.head(layers_in, prompt_in, up)[0, 0].float().cpu().numpy()

    def logits(self, layers: np.ndarray, prompt: np.ndarray, tokens: Tensor | None = None) -> np.ndarray:
        """Logits for every pixel of a tile, whose `tokens` may be known."""
        return self.fine(
            layers, prompt, self.coarse(self.tokens(layers) if tokens is None else tokens, prompt)
        )
