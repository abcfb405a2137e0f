"""The networks that the paper compares against: a U-Net, and stock SAM."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional
from transformers import SamModel

from layermill.nets.devices import Device
from layermill.nets.encoders import standardised
from layermill.nets.hub import WEIGHTS_FILE, pretrained_folder
from layermill.nets.losses import binary_cross_entropy, dice
from layermill.nets.torch_ops import TorchOps
from layermill.nets.training import Recipe, train
from layermill.water.sam.inputs import Example
from layermill.water.training import SamOptions

_CROPS, _CROP = 4, 96


def _double(inputs: int, outputs: int) -> nn.Module:
    steps = [
        (nn.Conv2d(n, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()) for n in (inputs, outputs)
    ]
    return nn.Sequential(*steps[0], *steps[1])


class UNet(nn.Module):
    """Ronneberger et al. (2015), a quarter as wide, so that it trains on a laptop."""

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_double, (3, *widths), widths))
        self.up = nn.ModuleList(_double(3 * width, width) for width in widths[-2::-1])
        self.last = nn.Conv2d(widths[0], 1, 1)

    def forward(self, rgb: Tensor) -> Tensor:
        skips = [self.down[0](standardised(TorchOps(self, rgb.device), rgb.float()))]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        return self.last(x)


def trained_unet(examples: Sequence[Example], steps: int, device: Device) -> UNet:
    def batch(step: int) -> list[np.ndarray]:
        random, crops = np.random.default_rng(step), []
        for at in random.integers(len(examples), size=_CROPS):
            example = examples[at]
            places = np.argwhere(example.water if example.water.any() and len(crops) else example.valid)
            top, left = (random.choice(places) - _CROP // 2).clip(0, np.subtract(example.water.shape, _CROP))
            planes = np.concatenate([example.channels[:3], [example.water, example.valid]])
            crops.append(np.rot90(planes[:, top : top + _CROP, left : left + _CROP], step, (1, 2)))
        return np.split(np.stack(crops), [3, 4], axis=1)

    def loss(network: UNet, rgb: Tensor, water: Tensor, valid: Tensor) -> Tensor:
        logits = network(rgb)
        return binary_cross_entropy(logits, water, valid) + dice(logits, water, valid)

    torch.manual_seed(0)
    network = UNet()
    train(network, batch, loss, Recipe(steps, learning_rate=3e-3), device=device)
    return network


def stock_sam() -> SamModel:
    return SamModel.from_pretrained(
        pretrained_folder(SamOptions().weights, (WEIGHTS_FILE, "config.json"))
    ).eval()


def stock_mask(sam: SamModel, rgb: np.ndarray, prompt: np.ndarray, device: Device) -> np.ndarray:
    """SAM's masks for a square picture enlarged to 1024 px, given a box round each piece of the prompt."""
    pieces = ndimage.find_objects(ndimage.label(prompt)[0])
    if not pieces:
        return prompt
    boxes = torch.tensor([[[x.start, y.start, x.stop, y.stop] for y, x in pieces]]) * (1024 / len(rgb))
    large = torch.tensor(np.array(Image.fromarray(rgb).resize((1024, 1024), Image.Resampling.BILINEAR)))
    with torch.inference_mode(), device.autocast():
        pixels = standardised(TorchOps(sam, large.device), large.permute(2, 0, 1)[None].float())
        logits = sam(pixel_values=pixels, input_boxes=boxes, multimask_output=False).pred_masks[0]
    return (functional.interpolate(logits.float(), prompt.shape, mode="bilinear") > 0).any(0)[0].numpy()
