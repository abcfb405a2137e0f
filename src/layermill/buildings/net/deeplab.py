"""The network: an encoder, a pyramid and the DeepLabV3+ decoder. Its maps are half the size."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from layermill.buildings.net.pyramids import PYRAMIDS, unit
from layermill.buildings.net.targets import BODY, DEPTH, DIRECTION, MAPS, OUTLINE, WEIGHT
from layermill.errors import OptionError, listing
from layermill.nets.encoders import new_encoder, standardised
from layermill.nets.losses import binary_cross_entropy, dice, weighted_mean

STRIDE = 16


def _enlarged(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="bilinear")


class Network(nn.Module):
    """RGB from 0 to 255 in; logits of the maps in `targets` out."""

    def __init__(self, encoder: str, pyramid: str) -> None:
        super().__init__()
        if pyramid not in PYRAMIDS:
            raise OptionError(f"`pyramid` {pyramid} is not known. Choose one of: {listing(PYRAMIDS)}.")
        self.encoder = new_encoder(encoder)
        fine, *middle, coarse = self.encoder.channels
        width = min(max(coarse // 4, 16), 256)
        self.pyramid = PYRAMIDS[pyramid](coarse, width)
        self.middle = nn.ModuleList(unit(channels + width, width, 3) for channels in middle)
        self.detail = unit(fine, 48)
        self.decoder = nn.Sequential(unit(width + 48, width, 3), unit(width, width, 3))
        self.head = nn.Conv2d(width, 4 * MAPS, 1)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.decode(*self.encoder(standardised(rgb)))

    def decode(self, fine: Tensor, *coarser: Tensor) -> Tensor:
        x = self.pyramid(coarser[-1])
        for join, features in zip(self.middle, coarser[:-1], strict=True):
            x = join(torch.cat([_enlarged(x, features), features], 1))
        x = self.decoder(torch.cat([_enlarged(x, fine), self.detail(fine)], 1))
        return functional.pixel_shuffle(self.head(x), 2)

    def fold(self) -> "Network":
        """Merge each batch norm into the convolution that feeds it. This ends the network's training."""
        for module in list(self.eval().requires_grad_(False).modules()):
            for (first, before), (second, after) in pairwise(list(module.named_children())):
                if isinstance(before, nn.Conv2d) and isinstance(after, nn.BatchNorm2d):
                    setattr(module, first, fuse_conv_bn_eval(before, after))
                    setattr(module, second, nn.Identity())
        return self


def loss_of(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross entropy on all maps, with Dice on body and outline. Direction counts only near walls."""
    logits, targets = logits.float().contiguous(), targets.contiguous()
    weight, body, outline = targets[:, WEIGHT], targets[:, BODY], targets[:, OUTLINE]
    turned = (logits[:, DIRECTION].sigmoid() - targets[:, DIRECTION]).square().sum(1)
    return (
        binary_cross_entropy(logits[:, BODY], body, weight)
        + 0.5 * dice(logits[:, BODY], body, weight)
        + 2 * binary_cross_entropy(logits[:, OUTLINE], outline, weight * (1 + body))
        + dice(logits[:, OUTLINE], outline, weight)
        + 2 * binary_cross_entropy(logits[:, DEPTH], targets[:, DEPTH], weight)
        + weighted_mean(turned, weight * torch.maximum(body, outline))
    )
