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

_STEM_STRIDE = 4
_STRIP_ROWS = 128
#: The rows that the stem reads beyond a strip, rounded up to its stride.
_ROWS_ABOVE = 8
_ROWS_BELOW = 4
_IMAGENET_MEAN = (123.7, 116.3, 103.5)
_IMAGENET_STD = (58.4, 57.1, 57.4)


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, rate: int = 1, groups: int = 1
) -> nn.Conv2d:
    """Make a convolution without bias, dilated by `rate` and padded so that only `stride` shrinks it."""
    padding = rate * (size // 2)
    return nn.Conv2d(inputs, outputs, size, stride, padding, rate, groups, bias=False)


def _max_pool(x: Tensor) -> Tensor:
    """Take 3 x 3 maxima at stride 2. Torch's own also notes where each lay, which only training needs."""
    if x.requires_grad or not x.is_cpu:
        return functional.max_pool2d(x, 3, 2, 1)
    # Each even row takes the maximum with the odd rows below and above it. Then the columns do the same.
    for _ in range(2):
        pooled = x[:, :, ::2].clone()
        odd = x[:, :, 1::2]
        pooled[:, :, : odd.shape[2]].clamp_(min=odd)
        pooled[:, :, 1:].clamp_(min=odd[:, :, : pooled.shape[2] - 1])
        x = pooled.transpose(2, 3)
    return x


class Encoder(nn.Module):
    """Turns images into a list of feature maps, from fine to coarse, whose widths are `channels`."""

    channels: tuple[int, ...]


class _Residual(nn.Module):
    """ResNet's basic block: two 3 x 3 convolutions beside a shortcut."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = convolution(inputs, width, 3, stride)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = convolution(width, width, 3)
        self.bn2 = nn.BatchNorm2d(width)
        projection = [convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn1(self.conv1(x)).relu_()
        residual = self.bn2(self.conv2(residual))
        return residual.add_(self.downsample(x)).relu_()


def _residual_stage(inputs: int, width: int, depth: int, stride: int) -> nn.Sequential:
    first = _Residual(inputs, width, stride)
    return nn.Sequential(first, *(_Residual(width, width, 1) for _ in range(depth - 1)))


class ResNet(Encoder):
    """The first three stages of ResNet-18 or -34. The fourth would hold most of the weights."""

    def __init__(self, depths: Sequence[int], stem: int = 64) -> None:
        super().__init__()
        self.channels = stem, 2 * stem, 4 * stem
        self.conv1 = convolution(3, stem, 7, 2)
        self.bn1 = nn.BatchNorm2d(stem)
        self.layer1 = _residual_stage(stem, stem, depths[0], stride=1)
        self.layer2 = _residual_stage(stem, 2 * stem, depths[1], stride=2)
        self.layer3 = _residual_stage(2 * stem, 4 * stem, depths[2], stride=2)

    def forward(self, x: Tensor) -> list[Tensor]:
        inferring = not (self.training or torch.is_grad_enabled())
        in_strips = inferring and x.is_cpu and x.shape[2] > 4 * _STRIP_ROWS
        fine = self.layer1(self._stem_by_strips(x) if in_strips else self._stem(x))
        middle = self.layer2(fine)
        return [fine, middle, self.layer3(middle)]

    def _stem(self, x: Tensor) -> Tensor:
        return _max_pool(self.bn1(self.conv1(x))).relu_()

    def _stem_by_strips(self, x: Tensor) -> Tensor:
        """Run the stem on strips of rows, since its whole output would not fit the CPU's cache."""
        strips = []
        for top in range(0, x.shape[2], _STRIP_ROWS):
            start = max(top - _ROWS_ABOVE, 0)
            strip = self._stem(x[:, :, start : top + _STRIP_ROWS + _ROWS_BELOW])
            skipped = (top - start) // _STEM_STRIDE
            strips.append(strip[:, :, skipped : skipped + _STRIP_ROWS // _STEM_STRIDE])
        return torch.cat(strips, 2)


class _PreActivatedBottleneck(nn.Module):
    """A bottleneck that normalises and activates before each convolution."""

    def __init__(self, inputs: int, outputs: int, stride: int, rate: int) -> None:
        super().__init__()
        width = outputs // 4
        self.norm1 = nn.BatchNorm2d(inputs)
        self.conv1 = convolution(inputs, width, 1)
        self.norm2 = nn.BatchNorm2d(width)
        self.conv2 = convolution(width, width, 3, stride, rate)
        self.norm3 = nn.BatchNorm2d(width)
        self.conv3 = convolution(width, outputs, 1)
        projection = {"conv": convolution(inputs, outputs, 1, stride)} if inputs != outputs else {}
        self.downsample = nn.ModuleDict(projection)

    def forward(self, x: Tensor) -> Tensor:
        activated = self.norm1(x).relu_()
        residual = self.conv1(activated)
        residual = self.conv2(self.norm2(residual).relu_())
        residual = self.conv3(self.norm3(residual).relu_())
        return residual + (self.downsample["conv"](activated) if self.downsample else x)


class ResNetV2(Encoder):
    """The whole pre-activation ResNet, its last stage dilated so that it stays at stride 16."""

    channels = (256, 2048)
    #: Each stage's output channels, stride and dilation rate.
    _STAGES = ((256, 1, 1), (512, 2, 1), (1024, 2, 1), (2048, 1, 2))

    def __init__(self, depths: Sequence[int]) -> None:
        super().__init__()
        self.stem = nn.ModuleDict({"conv": convolution(3, 64, 7, 2)})
        self.stages = nn.ModuleList()
        inputs = 64
        for depth, (outputs, stride, rate) in zip(depths, self._STAGES, strict=True):
            first = _PreActivatedBottleneck(inputs, outputs, stride, 1)
            rest = (_PreActivatedBottleneck(outputs, outputs, 1, rate) for _ in range(depth - 1))
            self.stages.append(nn.Sequential(OrderedDict(blocks=nn.Sequential(first, *rest))))
            inputs = outputs
        self.norm = nn.BatchNorm2d(inputs)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = functional.max_pool2d(self.stem["conv"](x), 3, 2, 1)
        fine = x = self.stages[0](x)
        for stage in self.stages[1:]:
            x = stage(x)
        return [fine, self.norm(x).relu_()]


@dataclass(frozen=True)
class Architecture:
    """How to build an encoder, and the Hugging Face name of its ImageNet weights."""

    build: Callable[[], Encoder]
    weights: str | None


ENCODERS = {
    "mini": Architecture(partial(ResNet, (1, 1, 1), 8), None),
    "resnet18": Architecture(partial(ResNet, (2, 2, 2)), "timm/resnet18.a1_in1k"),
    "resnet34": Architecture(partial(ResNet, (3, 4, 6)), "timm/resnet34.a1_in1k"),
    "resnetv2_101": Architecture(partial(ResNetV2, (3, 4, 23, 3)), "timm/resnetv2_101.a1h_in1k"),
}


def new_encoder(name: str) -> Encoder:
    """Build one of the `ENCODERS`, with random weights."""
    if name not in ENCODERS:
        raise OptionError(f"`encoder='{name}'` is not known. Choose one of: {listing(ENCODERS)}.")
    return ENCODERS[name].build()


def load_pretrained(encoder: Encoder, name: str, weights: PathLike | None = None) -> None:
    """Fill the encoder called `name` from a hub name or a folder, by default with its ImageNet weights."""
    source = weights or ENCODERS[name].weights
    if source is None:
        return
    tensors = pretrained_tensors(source)
    wanted = encoder.state_dict()
    for key, tensor in wanted.items():
        if tensor.ndim and (key not in tensors or tensors[key].shape != tensor.shape):
            raise InputError(
                f"{source}: these are not weights of {name} ({key} is missing or of another shape). "
                "Give timm's weights of that network."
            )
    encoder.load_state_dict({key: tensors.get(key, tensor) for key, tensor in wanted.items()})


def standardised(rgb: Tensor) -> Tensor:
    """Scale images (n, 3, rows, columns) from 0 to 255 as the ImageNet weights expect."""
    mean = torch.tensor(_IMAGENET_MEAN, device=rgb.device).view(3, 1, 1)
    std = torch.tensor(_IMAGENET_STD, device=rgb.device).view(3, 1, 1)
    return (rgb - mean).div_(std)
