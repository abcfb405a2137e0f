"""The network: an encoder, a pyramid and the DeepLabV3+ decoder."""

from dataclasses import dataclass

import numpy as np

from layermill.buildings.net.pyramids import PYRAMIDS, conv_bn_relu
from layermill.buildings.net.targets import MAP_COUNT
from layermill.errors import OptionError, listing
from layermill.nets.encoders import encoder_named, standardised
from layermill.nets.ops import Ops, Tensor

#: The input pixels in one of the coarsest features.
STRIDE = 16
#: The least input that the network takes.
EXAMPLE = (np.zeros((1, 3, STRIDE, STRIDE), np.uint8),)
_DETAIL_CHANNELS = 48  # as in DeepLabV3+
_HEAD_UPSAMPLING = 2  # from the decoder's stride of 4 to the maps' stride of 2


@dataclass(frozen=True)
class DeepLab:
    """The definition of DeepLabV3+ with a choice of pyramids.

    It takes RGB images from 0 to 255, (n, 3, rows, columns), whose sides are multiples of `STRIDE`. It
    returns the logits of the maps that `targets` describes, (n, 5, rows / 2, columns / 2).

    Attributes
    ----------
    encoder : str
        A key of `layermill.nets.encoders.ENCODERS`.
    pyramid : {'dentate', 'dense', 'augmented'}
        The pyramid between encoder and decoder.
    """

    encoder: str
    pyramid: str

    def __post_init__(self) -> None:
        encoder_named(self.encoder)
        if self.pyramid not in PYRAMIDS:
            raise OptionError(f"`pyramid='{self.pyramid}'` is not known. Choose one of: {listing(PYRAMIDS)}.")

    def __call__(self, ops: Ops, rgb: Tensor) -> Tensor:
        return self.decode(ops, *encoder_named(self.encoder).define(ops, standardised(ops, rgb)))

    def decode(self, ops: Ops, fine: Tensor, *coarser: Tensor) -> Tensor:
        """Turn the encoder's features, from the finest to the coarsest, into logits."""
        *middle, coarse = coarser
        width = min(max(encoder_named(self.encoder).channels[-1] // 4, 16), 256)
        x = PYRAMIDS[self.pyramid](ops, coarse, width)
        for features in middle:
            x = ops.concat([ops.upsample(x, 2, "bilinear"), features])
            x = conv_bn_relu(ops, x, "middle.0", width, 3)
        detail = conv_bn_relu(ops, fine, "detail", _DETAIL_CHANNELS)
        x = ops.concat([ops.upsample(x, 2 if middle else 4, "bilinear"), detail])
        x = conv_bn_relu(ops, x, "decoder.0", width, 3)
        x = conv_bn_relu(ops, x, "decoder.1", width, 3)
        x = ops.conv(x, "head", _HEAD_UPSAMPLING**2 * MAP_COUNT, bias=True)
        return ops.pixel_shuffle(x, _HEAD_UPSAMPLING)

    def as_bytes(self, ops: Ops, rgb: Tensor) -> Tensor:
        """Return the maps themselves, from 0 to 255."""
        return ops.to_bytes(ops.sigmoid(self(ops, rgb)) * 255)
