"""The three pyramids of dilated convolutions that the paper compares. Each keeps its input's size.

The layers' names are the keys of the weights in model files, so they cannot change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from layermill.nets.ops import Ops, Tensor

#: The side of the pooling window, in features of stride 16. A training chip has 12.
POOLING_WINDOW = 15


def conv_bn_relu(ops: Ops, x: Tensor, name: str, outputs: int, size: int = 1) -> Tensor:
    """Convolve to `outputs` channels, with batch norm and ReLU."""
    return ops.relu(ops.conv(x, f"{name}.0", outputs, size, norm=f"{name}.1"))


def dilated_layer(ops: Ops, x: Tensor, name: str, width: int, rate: int) -> Tensor:
    """Apply a 1 x 1 convolution down to `width` channels, and then a 3 x 3 one dilated by `rate`.

    On a training chip most taps of a high rate fall outside. Were they to read zeros there, they would
    meet real features for the first time on a whole scene. So the edge is repeated instead.
    """
    x = conv_bn_relu(ops, x, name, width)
    return ops.relu(ops.conv(x, f"{name}.3", width, 3, rate=rate, padding="replicate", norm=f"{name}.4"))


def dilated_chain(
    ops: Ops, x: Tensor, name: str, width: int, rates: Sequence[int], *, dense: bool
) -> list[Tensor]:
    """Apply dilated layers in series, and return the last one's output in a list.

    In a `dense` chain each layer reads the input and all earlier layers, and all their outputs are returned.
    """
    outputs = [x]
    for index, rate in enumerate(rates):
        inputs = ops.concat(outputs) if dense and index else outputs[-1]
        outputs.append(dilated_layer(ops, inputs, f"{name}.layers.{index}", width, rate))
    return outputs[1:] if dense else outputs[-1:]


def window_pooling(ops: Ops, x: Tensor, name: str, width: int) -> Tensor:
    """Apply ASPP's image-level branch, as the mean over a moving window about the size of a training chip.

    A mean over the whole input would make each pixel depend on the tile that it falls in.
    """
    x = ops.conv(x, f"{name}.narrow", width)
    x = ops.mean_pool(x, (POOLING_WINDOW, 1))
    x = ops.mean_pool(x, (1, POOLING_WINDOW))
    return ops.relu(ops.batch_norm(x, f"{name}.norm"))


@dataclass(frozen=True)
class Pyramid:
    """Parallel branches whose outputs are concatenated and projected.

    Attributes
    ----------
    rates : tuple of tuple of int
        The dilation rates of each `dilated_chain`.
    dense : bool
        Whether the chains are densely connected.
    pooling : bool
        Add a 1 x 1 branch and a pooling branch. Otherwise the input itself is a branch, as in DenseASPP.
    """

    rates: tuple[tuple[int, ...], ...]
    dense: bool
    pooling: bool

    def __call__(self, ops: Ops, x: Tensor, width: int) -> Tensor:
        branches = []
        for index, rates in enumerate(self.rates):
            branches += dilated_chain(ops, x, f"pyramid.branches.{index}", width, rates, dense=self.dense)
        if self.pooling:
            chains = len(self.rates)
            branches.append(conv_bn_relu(ops, x, f"pyramid.branches.{chains}", width))
            branches.append(window_pooling(ops, x, f"pyramid.branches.{chains + 1}", width))
        else:
            branches.append(x)
        return conv_bn_relu(ops, ops.concat(branches), "pyramid.project", width)


#: DentateASPP, DenseASPP and AASPP.
PYRAMIDS = {
    "dentate": Pyramid(((18, 12, 6), (17, 11, 4)), dense=True, pooling=True),
    "dense": Pyramid(((3, 6, 12, 18, 24),), dense=True, pooling=False),
    "augmented": Pyramid(((1, 2, 3, 6), (2, 4, 8, 12), (3, 6, 12, 18)), dense=False, pooling=True),
}
