"""Image encoders. Their parameters bear the names of timm's weights, so those load as they are.

Each yields its features from stride 4 down to stride 16, and lists their widths in `channels`.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike
from layermill.nets.weights import pretrained_tensors

_STRIP = 128


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, rate: int = 1, groups: int = 1
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, rate * (size // 2), rate, groups, bias=False)


def _pooled(x: Tensor) -> Tensor:
    """A 3 x 3 maximum at stride 2. Torch's own also notes where each lay, which only training needs."""
    if x.requires_grad or not x.is_cpu:
        return functional.max_pool2d(x, 3, 2, 1)
    for _ in range(2):
        pooled, odd = x[:, :, ::2].clone(), x[:, :, 1::2]
        pooled[:, :, : odd.shape[2]].clamp_(min=odd)
        pooled[:, :, 1:].clamp_(min=odd[:, :, : pooled.shape[2] - 1])
        x = pooled.transpose(2, 3)
    return x


class Encoder(nn.Module):
    channels: tuple[int, ...]


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3), nn.BatchNorm2d(width)
        projection = [convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).add_(self.downsample(x)).relu_()


class ResNet(Encoder):
    """The first three stages of ResNet-18 or -34. The fourth would hold most of the weights."""

    def __init__(self, depths: Sequence[int], stem: int = 64) -> None:
        super().__init__()
        self.channels = stem, 2 * stem, 4 * stem
        self.conv1, self.bn1 = convolution(3, stem, 7, 2), nn.BatchNorm2d(stem)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(
                _Residual(inputs, width, width // inputs),
                *(_Residual(width, width, 1) for _ in range(depth - 1)),
            )
            for inputs, width, depth in zip((stem, stem, 2 * stem), self.channels, depths, strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        in_strips = not (self.training or torch.is_grad_enabled()) and x.is_cpu and x.shape[2] > 4 * _STRIP
        fine = self.layer1(self._stem_by_strips(x) if in_strips else self._stem(x))
        middle = self.layer2(fine)
        return [fine, middle, self.layer3(middle)]

    def _stem(self, x: Tensor) -> Tensor:
        return _pooled(self.bn1(self.conv1(x))).relu_()

    def _stem_by_strips(self, x: Tensor) -> Tensor:
        """The same, without ever holding the network's largest map, which would not fit the CPU's cache."""
        strips = []
        for top in range(0, x.shape[2], _STRIP):
            start = max(top - 8, 0)
            strip = self._stem(x[:, :, start : top + _STRIP + 4])
            strips.append(strip[:, :, (top - start) // 4 :][:, :, : _STRIP // 4])
        return torch.cat(strips, 2)


class _PreActivated(nn.Module):
    """A bottleneck that normalises and activates before each convolution."""

    def __init__(self, inputs: int, outputs: int, stride: int, rate: int) -> None:
        super().__init__()
        width = outputs // 4
        self.norm1, self.conv1 = nn.BatchNorm2d(inputs), convolution(inputs, width, 1)
        self.norm2, self.conv2 = nn.BatchNorm2d(width), convolution(width, width, 3, stride, rate)
        self.norm3, self.conv3 = nn.BatchNorm2d(width), convolution(width, outputs, 1)
        projection = {"conv": convolution(inputs, outputs, 1, stride)} if inputs != outputs else {}
        self.downsample = nn.ModuleDict(projection)

    def forward(self, x: Tensor) -> Tensor:
        activated = self.norm1(x).relu_()
        residual = self.conv3(self.norm3(self.conv2(self.norm2(self.conv1(activated)).relu_())).relu_())
        return residual + (self.downsample["conv"](activated) if self.downsample else x)


class ResNetV2(Encoder):
    """The whole pre-activation ResNet, its last stage dilated so that it stays at stride 16."""

    channels = (256, 2048)

    def __init__(self, depths: Sequence[int]) -> None:
        super().__init__()
        self.stem = nn.ModuleDict({"conv": convolution(3, 64, 7, 2)})
        self.stages = nn.ModuleList()
        widths = (64, 256, 512, 1024, 2048)
        for at, (depth, stride, rate) in enumerate(zip(depths, (1, 2, 2, 1), (1, 1, 1, 2), strict=True)):
            rest = (_PreActivated(widths[at + 1], widths[at + 1], 1, rate) for _ in range(depth - 1))
            blocks = nn.Sequential(_PreActivated(widths[at], widths[at + 1], stride, 1), *rest)
            self.stages.append(nn.Sequential(OrderedDict(blocks=blocks)))
        self.norm = nn.BatchNorm2d(widths[-1])

    def forward(self, x: Tensor) -> list[Tensor]:
        fine = x = self.stages[0](functional.max_pool2d(self.stem["conv"](x), 3, 2, 1))
        for stage in self.stages[1:]:
            x = stage(x)
        return [fine, self.norm(x).relu_()]


@dataclass(frozen=True)
class Design:
    build: Callable[[], Encoder]
    weights: str | None  # its ImageNet weights on Hugging Face


ENCODERS = {
    "mini": Design(partial(ResNet, (1, 1, 1), 8), None),
    "resnet18": Design(partial(ResNet, (2, 2, 2)), "timm/resnet18.a1_in1k"),
    "resnet34": Design(partial(ResNet, (3, 4, 6)), "timm/resnet34.a1_in1k"),
    "resnetv2_101": Design(partial(ResNetV2, (3, 4, 23, 3)), "timm/resnetv2_101.a1h_in1k"),
}


def new_encoder(name: str) -> Encoder:
    """An encoder with random weights."""
    if name not in ENCODERS:
        raise OptionError(f"`encoder` {name} is not known. Choose one of: {listing(ENCODERS)}.")
    return ENCODERS[name].build()


def load_pretrained(encoder: Encoder, name: str, weights: PathLike | None = None) -> None:
    """Fill the encoder called `name` from a hub name or a folder, by default with its ImageNet weights."""
    source = weights or ENCODERS[name].weights
    if source is None:
        return
    tensors, wanted = pretrained_tensors(source), encoder.state_dict()
    for key, tensor in wanted.items():
        if tensor.ndim and (key not in tensors or tensors[key].shape != tensor.shape):
            raise InputError(
                f"{source}: these are not weights of {name} ({key} is missing or of another shape). "
                "Give timm's weights of that network."
            )
    encoder.load_state_dict({key: tensors.get(key, tensor) for key, tensor in wanted.items()})


def standardised(rgb: Tensor) -> Tensor:
    """Images (n, 3, rows, columns) from 0 to 255, scaled as the ImageNet weights expect."""
    mean, spread = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=rgb.device)[
        ..., None, None
    ]
    return (rgb - mean).div_(spread)
