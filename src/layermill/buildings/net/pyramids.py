"""The three pyramids of dilated convolutions that the paper compares. Each keeps its input's size."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from layermill.nets.encoders import convolution

DENTATE_RATES = ((18, 12, 6), (17, 11, 4))
DENSE_RATES = ((3, 6, 12, 18, 24),)
AUGMENTED_RATES = ((1, 2, 3, 6), (2, 4, 8, 12), (3, 6, 12, 18))
POOLED_CELLS = 15


def unit(inputs: int, outputs: int, size: int = 1) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, size), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def dilated(inputs: int, width: int, rate: int) -> nn.Sequential:
    """A 1 x 1 narrowing, then a dilated 3 x 3.

    On a training chip most taps of a high rate fall outside. Were they to read zeros there, they would
    meet real features for the first time on a whole scene. So the edge is repeated instead.
    """
    spread = nn.Conv2d(width, width, 3, padding=rate, dilation=rate, padding_mode="replicate", bias=False)
    # Far context starts silent, and gains only the weight that it earns.
    spread.weight.data *= functional.pad(torch.full((1, 1), 3.0), (1, 1, 1, 1))
    return nn.Sequential(*unit(inputs, width), spread, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


class Chain(nn.Module):
    """Dilated layers in series. If `dense`, each reads the input and all before it, and all come out."""

    def __init__(self, inputs: int, width: int, rates: Sequence[int], *, dense: bool) -> None:
        super().__init__()
        reads = [inputs + at * width if dense or not at else width for at in range(len(rates))]
        self.layers = nn.ModuleList(map(dilated, reads, [width] * len(rates), rates))
        self.dense, self.channels = dense, width * len(rates) if dense else width

    def forward(self, x: Tensor) -> Tensor:
        outputs = [x]
        for layer in self.layers:
            outputs.append(layer(torch.cat(outputs, 1) if self.dense else outputs[-1]))
        return torch.cat(outputs[1:], 1) if self.dense else outputs[-1]


class Pooling(nn.Module):
    """The image-level branch, as the mean over a moving window about the size of a training chip.

    A mean over the whole input would make each pixel depend on the tile that it falls in.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.narrow, self.norm = convolution(inputs, width, 1), nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        x, reach = self.narrow(x), POOLED_CELLS // 2
        x = functional.avg_pool2d(x, (POOLED_CELLS, 1), 1, (reach, 0), count_include_pad=False)
        x = functional.avg_pool2d(x, (1, POOLED_CELLS), 1, (0, reach), count_include_pad=False)
        return self.norm(x).relu_()


class Pyramid(nn.Module):
    """Chains beside a 1 x 1 branch and perhaps a pooling branch, joined and projected to `width`."""

    def __init__(
        self, inputs: int, width: int, *, rates: Sequence[Sequence[int]], dense: bool, pooling: bool
    ) -> None:
        super().__init__()
        chains = [Chain(inputs, width, chain, dense=dense) for chain in rates]
        # DenseASPP has neither extra branch, and passes its input on instead.
        plain = [unit(inputs, width), Pooling(inputs, width)] if pooling else [nn.Identity()]
        self.branches = nn.ModuleList([*chains, *plain])
        self.project = unit(
            sum(chain.channels for chain in chains) + (2 * width if pooling else inputs), width
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.project(torch.cat([branch(x) for branch in self.branches], 1))


PYRAMIDS: dict[str, Callable[[int, int], Pyramid]] = {
    "dentate": partial(Pyramid, rates=DENTATE_RATES, dense=True, pooling=True),
    "dense": partial(Pyramid, rates=DENSE_RATES, dense=True, pooling=False),
    "augmented": partial(Pyramid, rates=AUGMENTED_RATES, dense=False, pooling=True),
}
