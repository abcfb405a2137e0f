"""The three pyramids of dilated convolutions that the paper compares. Each keeps its input's size.

The names of the modules' attributes are the keys of the weights in model files, so they cannot change.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from layermill.nets.encoders import convolution

#: The dilation rates of each chain of DentateASPP, DenseASPP and AASPP.
DENTATE_RATES = ((18, 12, 6), (17, 11, 4))
DENSE_RATES = ((3, 6, 12, 18, 24),)
AUGMENTED_RATES = ((1, 2, 3, 6), (2, 4, 8, 12), (3, 6, 12, 18))
#: The side of the pooling window, in features of stride 16. A training chip has 12.
POOLING_WINDOW = 15


def conv_bn_relu(inputs: int, outputs: int, size: int = 1) -> nn.Sequential:
    """Make a convolution from `inputs` to `outputs` channels, with batch norm and ReLU."""
    return nn.Sequential(convolution(inputs, outputs, size), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def dilated_layer(inputs: int, width: int, rate: int) -> nn.Sequential:
    """Make a 1 x 1 convolution down to `width` channels, followed by a 3 x 3 one dilated by `rate`.

    On a training chip most taps of a high rate fall outside. Were they to read zeros there, they would
    meet real features for the first time on a whole scene. So the edge is repeated instead.
    """
    dilated = nn.Conv2d(width, width, 3, padding=rate, dilation=rate, padding_mode="replicate", bias=False)
    # The eight outer taps start at zero. Tripling the centre keeps the variance that nine taps would give.
    centre_only = torch.zeros(3, 3)
    centre_only[1, 1] = 3.0
    dilated.weight.data *= centre_only
    return nn.Sequential(*conv_bn_relu(inputs, width), dilated, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


class DilatedChain(nn.Module):
    """Dilated layers in series.

    Parameters
    ----------
    inputs, width : int
        The channels of the input, and of each layer's output.
    rates : sequence of int
        Each layer's dilation rate.
    dense : bool
        Each layer reads the input and all earlier layers, and the chain returns all layers' outputs.
    """

    def __init__(self, inputs: int, width: int, rates: Sequence[int], *, dense: bool) -> None:
        super().__init__()
        self.dense = dense
        self.channels = width * len(rates) if dense else width
        self.layers = nn.ModuleList()
        for rate in rates:
            self.layers.append(dilated_layer(inputs, width, rate))
            inputs = inputs + width if dense else width

    def forward(self, x: Tensor) -> Tensor:
        outputs = [x]
        for layer in self.layers:
            outputs.append(layer(torch.cat(outputs, 1) if self.dense else outputs[-1]))
        return torch.cat(outputs[1:], 1) if self.dense else outputs[-1]


class WindowPooling(nn.Module):
    """ASPP's image-level branch, as the mean over a moving window about the size of a training chip.

    A mean over the whole input would make each pixel depend on the tile that it falls in.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.narrow = convolution(inputs, width, 1)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        padding = POOLING_WINDOW // 2
        x = self.narrow(x)
        x = functional.avg_pool2d(x, (POOLING_WINDOW, 1), 1, (padding, 0), count_include_pad=False)
        x = functional.avg_pool2d(x, (1, POOLING_WINDOW), 1, (0, padding), count_include_pad=False)
        return self.norm(x).relu_()


class Pyramid(nn.Module):
    """Parallel branches whose outputs are concatenated and projected to `width` channels.

    Parameters
    ----------
    inputs, width : int
        The channels of the input and of the output.
    rates : sequence of sequence of int
        The dilation rates of each `DilatedChain`.
    dense : bool
        Whether the chains are densely connected.
    pooling : bool
        Add a 1 x 1 branch and a pooling branch. Otherwise the input itself is a branch, as in DenseASPP.
    """

    def __init__(
        self, inputs: int, width: int, *, rates: Sequence[Sequence[int]], dense: bool, pooling: bool
    ) -> None:
        super().__init__()
        chains = [DilatedChain(inputs, width, chain_rates, dense=dense) for chain_rates in rates]
        channels = sum(chain.channels for chain in chains)
        self.branches = nn.ModuleList(chains)
        if pooling:
            self.branches.extend([conv_bn_relu(inputs, width), WindowPooling(inputs, width)])
            channels += 2 * width
        else:
            self.branches.append(nn.Identity())
            channels += inputs
        self.project = conv_bn_relu(channels, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.project(torch.cat([branch(x) for branch in self.branches], 1))


PYRAMIDS: dict[str, Callable[[int, int], Pyramid]] = {
    "dentate": partial(Pyramid, rates=DENTATE_RATES, dense=True, pooling=True),
    "dense": partial(Pyramid, rates=DENSE_RATES, dense=True, pooling=False),
    "augmented": partial(Pyramid, rates=AUGMENTED_RATES, dense=False, pooling=True),
}
