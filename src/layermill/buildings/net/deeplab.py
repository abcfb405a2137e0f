"""The network and its loss: an encoder, a pyramid and the DeepLabV3+ decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from layermill.buildings.net.pyramids import PYRAMIDS, conv_bn_relu
from layermill.buildings.net.targets import BODY, DIRECTION, DISTANCE, MAP_COUNT, OUTLINE, WEIGHT
from layermill.errors import OptionError, listing
from layermill.nets.encoders import new_encoder, standardised
from layermill.nets.losses import binary_cross_entropy, dice, weighted_mean

#: The input pixels in one of the coarsest features.
STRIDE = 16
_DETAIL_CHANNELS = 48  # as in DeepLabV3+
_HEAD_UPSAMPLING = 2  # from the decoder's stride of 4 to the maps' stride of 2


def _upsampled(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="bilinear")


class DeepLab(nn.Module):
    """DeepLabV3+ with a choice of pyramids, with random weights.

    It takes RGB images from 0 to 255, (n, 3, rows, columns), and returns the logits of the maps that
    `targets` describes, (n, 5, rows / 2, columns / 2).

    Parameters
    ----------
    encoder : str
        A key of `layermill.nets.encoders.ENCODERS`.
    pyramid : {'dentate', 'dense', 'augmented'}
        The pyramid between encoder and decoder.
    """

    def __init__(self, encoder: str, pyramid: str) -> None:
        super().__init__()
        if pyramid not in PYRAMIDS:
            raise OptionError(f"`pyramid='{pyramid}'` is not known. Choose one of: {listing(PYRAMIDS)}.")
        self.encoder = new_encoder(encoder)
        fine, *middle, coarse = self.encoder.channels
        width = min(max(coarse // 4, 16), 256)
        self.pyramid = PYRAMIDS[pyramid](coarse, width)
        self.middle = nn.ModuleList(conv_bn_relu(channels + width, width, 3) for channels in middle)
        self.detail = conv_bn_relu(fine, _DETAIL_CHANNELS)
        self.decoder = nn.Sequential(
            conv_bn_relu(width + _DETAIL_CHANNELS, width, 3),
            conv_bn_relu(width, width, 3),
        )
        self.head = nn.Conv2d(width, _HEAD_UPSAMPLING**2 * MAP_COUNT, 1)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.decode(*self.encoder(standardised(rgb)))

    def decode(self, fine: Tensor, *coarser: Tensor) -> Tensor:
        """Turn the encoder's features, from the finest to the coarsest, into logits."""
        *middle, coarse = coarser
        x = self.pyramid(coarse)
        for fuse, features in zip(self.middle, middle, strict=True):
            x = fuse(torch.cat([_upsampled(x, features), features], 1))
        x = self.decoder(torch.cat([_upsampled(x, fine), self.detail(fine)], 1))
        return functional.pixel_shuffle(self.head(x), _HEAD_UPSAMPLING)

    def fold_batch_norms(self) -> "DeepLab":
        """Merge each batch norm into the convolution that feeds it, in place. Training is then impossible."""
        self.eval().requires_grad_(False)
        for module in list(self.modules()):
            for (name, layer), (next_name, next_layer) in pairwise(list(module.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                    setattr(module, name, fuse_conv_bn_eval(layer, next_layer))
                    setattr(module, next_name, nn.Identity())
        return self


def multitask_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Sum the losses of all maps, given the network's output and what `rasterize_targets` made.

    Body, outline and distance have a cross entropy, and the first two also a Dice loss. Outlines count
    double inside buildings, where they part neighbours. Direction has a squared error, on buildings only.
    The factors are those with which the shipped model was trained.
    """
    logits = logits.float().contiguous()
    targets = targets.contiguous()
    weight = targets[:, WEIGHT]
    body = targets[:, BODY]
    outline = targets[:, OUTLINE]
    direction_error = (logits[:, DIRECTION].sigmoid() - targets[:, DIRECTION]).square().sum(1)
    return (
        binary_cross_entropy(logits[:, BODY], body, weight)
        + 0.5 * dice(logits[:, BODY], body, weight)
        + 2 * binary_cross_entropy(logits[:, OUTLINE], outline, weight * (1 + body))
        + dice(logits[:, OUTLINE], outline, weight)
        + 2 * binary_cross_entropy(logits[:, DISTANCE], targets[:, DISTANCE], weight)
        + weighted_mean(direction_error, weight * torch.maximum(body, outline))
    )
