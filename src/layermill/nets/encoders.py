"""Image encoders, defined in `layermill.nets.ops`.

Under the prefix ``encoder.`` their weights bear timm's names, so timm's files load as they are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from layermill.errors import OptionError, listing
from layermill.nets.ops import Ops, Tensor

_IMAGENET_MEAN = np.reshape([123.7, 116.3, 103.5], (3, 1, 1))
_IMAGENET_STD = np.reshape([58.4, 57.1, 57.4], (3, 1, 1))
#: The output channels, stride and dilation rate of each stage of the pre-activation ResNet.
_V2_STAGES = ((256, 1, 1), (512, 2, 1), (1024, 2, 1), (2048, 1, 2))


def standardised(ops: Ops, rgb: Tensor) -> Tensor:
    """Scale images (n, 3, rows, columns) from 0 to 255 as the ImageNet weights expect."""
    return (ops.to_float(rgb) - ops.constant(_IMAGENET_MEAN)) * ops.constant(1 / _IMAGENET_STD)


def resnet(ops: Ops, x: Tensor, *, depths: Sequence[int], stem: int = 64) -> list[Tensor]:
    """Run the first three stages of ResNet-18 or -34. The fourth would hold most of the weights."""
    x = ops.max_pool(ops.relu(ops.stem(x, "encoder.conv1", stem, norm="encoder.bn1")))
    features = []
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            x = residual_block(ops, x, f"encoder.layer{stage + 1}.{block}", stem * 2**stage, stride)
        features.append(x)
    return features


def residual_block(ops: Ops, x: Tensor, name: str, width: int, stride: int) -> Tensor:
    """Apply ResNet's basic block: two 3 x 3 convolutions beside a shortcut."""
    residual = ops.relu(ops.conv(x, f"{name}.conv1", width, 3, stride=stride, norm=f"{name}.bn1"))
    residual = ops.conv(residual, f"{name}.conv2", width, 3, norm=f"{name}.bn2")
    if stride > 1:
        x = ops.conv(x, f"{name}.downsample.0", width, stride=stride, norm=f"{name}.downsample.1")
    return ops.relu(residual + x)


def resnet_v2(ops: Ops, x: Tensor, *, depths: Sequence[int]) -> list[Tensor]:
    """Run the whole pre-activation ResNet, its last stage dilated so that it stays at stride 16."""
    x = ops.max_pool(ops.stem(x, "encoder.stem.conv", 64))
    features = []
    for stage, (outputs, stride, rate) in enumerate(_V2_STAGES):
        name = f"encoder.stages.{stage}.blocks"
        x = _bottleneck(ops, x, f"{name}.0", outputs, stride=stride, project=True)
        for block in range(1, depths[stage]):
            x = _bottleneck(ops, x, f"{name}.{block}", outputs, rate=rate)
        features.append(x)
    return [features[0], ops.relu(ops.batch_norm(x, "encoder.norm"))]


def _bottleneck(
    ops: Ops, x: Tensor, name: str, outputs: int, *, stride: int = 1, rate: int = 1, project: bool = False
) -> Tensor:
    """Apply a bottleneck that normalises and activates before each convolution."""
    width = outputs // 4
    activated = ops.relu(ops.batch_norm(x, f"{name}.norm1"))
    residual = ops.relu(ops.conv(activated, f"{name}.conv1", width, norm=f"{name}.norm2"))
    residual = ops.conv(residual, f"{name}.conv2", width, 3, stride=stride, rate=rate, norm=f"{name}.norm3")
    residual = ops.conv(ops.relu(residual), f"{name}.conv3", outputs)
    if project:
        x = ops.conv(activated, f"{name}.downsample.conv", outputs, stride=stride)
    return residual + x


@dataclass(frozen=True)
class Encoder:
    """An encoder's definition and what goes with it.

    Attributes
    ----------
    define : callable
        ``define(ops, x)`` turns `standardised` images into a list of features, from stride 4 to stride 16.
    channels : tuple of int
        The widths of those features.
    weights : str or None
        The Hugging Face name of its ImageNet weights.
    """

    define: Callable[[Ops, Tensor], list[Tensor]]
    channels: tuple[int, ...]
    weights: str | None


ENCODERS = {
    "mini": Encoder(partial(resnet, depths=(1, 1, 1), stem=8), (8, 16, 32), None),
    "resnet18": Encoder(partial(resnet, depths=(2, 2, 2)), (64, 128, 256), "timm/resnet18.a1_in1k"),
    "resnet34": Encoder(partial(resnet, depths=(3, 4, 6)), (64, 128, 256), "timm/resnet34.a1_in1k"),
    "resnetv2_101": Encoder(
        partial(resnet_v2, depths=(3, 4, 23, 3)), (256, 2048), "timm/resnetv2_101.a1h_in1k"
    ),
}


def encoder_named(name: str) -> Encoder:
    """Return one of the `ENCODERS`."""
    if name not in ENCODERS:
        raise OptionError(f"`encoder='{name}'` is not known. Choose one of: {listing(ENCODERS)}.")
    return ENCODERS[name]
