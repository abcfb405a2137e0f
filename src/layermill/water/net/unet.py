"""A U-Net of 1.7 million weights that labels each pixel of a scanned map."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from layermill.learn.modelfile import Header
from layermill.nets.ops import Ops, Tensor

METHOD = "unet"
CLASSES = ("other", "stream", "dashed stream", "water area", "marsh")
OTHER, STREAM, DASHED, AREA, MARSH = range(len(CLASSES))
#: The channels at each level, from half the scan's size down to a thirty-second.
WIDTHS = (24, 48, 80, 128, 160)
#: An image's rows and columns must be multiples of this.
STRIDE = 2 ** len(WIDTHS)
#: The smallest inputs that `define` takes.
EXAMPLE = (
    np.zeros((1, 3, STRIDE, STRIDE), np.float32),
    np.ones((1, 3, 1, 1), np.float32),
    np.zeros((1, 1, 1, 1), np.float32),
)

_FEATURES = 7


def define(ops: Ops, rgb: Tensor, paper: Tensor, black: Tensor) -> Tensor:
    """Return the logits of the `CLASSES`, as (n, 5, rows, columns).

    Parameters
    ----------
    ops : Ops
        See `layermill.nets.ops`.
    rgb : tensor of (n, 3, rows, columns)
        The scan, from 0 to 1.
    paper : tensor of (n, 3, 1, 1)
        The paper's colour, from 0 to 1.
    black : tensor of (n, 1, 1, 1)
        1 where the sheet prints its streams in black, else 0.
    """
    packed = ops.pixel_unshuffle(_features(ops, rgb, paper, black), 2, _FEATURES)
    return ops.pixel_shuffle(_encoder_decoder(ops, packed), 2)


def packed_logits(ops: Ops, rgb: Tensor, paper: Tensor, black: Tensor) -> Tensor:
    """Return `define`'s logits at half size, with each square of four pixels as channels."""
    # onnxruntime packs three colours sooner than seven features. Meanwhile a square's pixels are rows.
    colours = ops.reshape(ops.pixel_unshuffle(rgb, 2, 3), (0, 3, -1, 0))
    packed = ops.reshape(_features(ops, colours, paper, black), (0, 4 * _FEATURES, -1, 0))
    return _encoder_decoder(ops, packed)


def header(scores: Mapping[str, Any]) -> Header:
    """Return the header of a model file that holds this network's weights."""
    bands = ["red", "green", "blue"]
    return Header("water", METHOD, bands, classes=list(CLASSES), scores=dict(scores))


def _encoder_decoder(ops: Ops, x: Tensor) -> Tensor:
    skips = [_units(ops, x, "stem", WIDTHS[0], count=2)]
    for level, width in enumerate(WIDTHS[1:]):
        skips.append(_units(ops, skips[-1], f"down.{level}", width, count=3 if level else 2, stride=2))
    x = skips.pop()
    for level in reversed(range(len(skips))):
        x = _unit(ops, x, f"narrow.{level}", WIDTHS[level], size=1)
        x = ops.upsample(x, 2, "nearest") + skips[level]
        x = _units(ops, x, f"up.{level}", WIDTHS[level], count=2 if level else 1)
    return ops.conv(x, "head", 4 * len(CLASSES), 3, bias=True)


def _features(ops: Ops, rgb: Tensor, paper: Tensor, black: Tensor) -> Tensor:
    """The colour as scanned, the colour against the paper with its hue stretched, and the flag."""
    ratio = (rgb + 0.1) / (paper + 0.1)
    grey = ops.mean(ratio, 1)
    return ops.concat([rgb * 2 - 1.4, (ratio - grey) * 6 + (grey - 1), grey * 0 + black])


def _units(ops: Ops, x: Tensor, name: str, width: int, count: int, stride: int = 1) -> Tensor:
    for at in range(count):
        x = _unit(ops, x, f"{name}.{at}", width, stride=1 if at else stride)
    return x


def _unit(ops: Ops, x: Tensor, name: str, width: int, size: int = 3, stride: int = 1) -> Tensor:
    return ops.relu(ops.conv(x, f"{name}.0", width, size, stride=stride, norm=f"{name}.1"))
