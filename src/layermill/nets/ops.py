"""The operations in which a network is defined, once for training and for running.

A definition is a plain function ``define(ops, *inputs)`` that returns a tensor or a tuple of them. Given
`TorchOps` it computes, and given `OnnxOps` it writes the graph that onnxruntime runs. Tensors of both kinds
support ``+ - * / @``. A layer's `name` is the prefix of its weights in a model file, as torch spells them.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from numpy.typing import ArrayLike

#: A torch tensor, or a value in an ONNX graph. Images are (n, channels, rows, columns).
Tensor = Any
#: ``define(ops, *inputs)``. To be sent to a worker, it is a module-level function or a partial of one.
Definition = Callable[..., Any]

BATCH_NORM_EPSILON = 1e-5
#: Set this environment variable to `fp32` to turn 8-bit integers and mixed precision off everywhere.
PRECISION_VARIABLE = "LAYERMILL_PRECISION"
#: Set this one to the device that `auto` is to take.
DEVICE_VARIABLE = "LAYERMILL_DEVICE"


class Ops(Protocol):
    """What a definition may do to its tensors."""

    def conv(
        self,
        x: Tensor,
        name: str,
        outputs: int,
        size: int = 1,
        *,
        stride: int = 1,
        rate: int = 1,
        padding: Literal["zeros", "replicate"] = "zeros",
        norm: str | None = None,
        bias: bool = False,
    ) -> Tensor:
        """Convolve to `outputs` channels, dilated by `rate` and padded so that only `stride` shrinks it.

        `norm` names the batch norm that follows, if one does.
        """

    def stem(self, x: Tensor, name: str, outputs: int, *, norm: str | None = None) -> Tensor:
        """Apply a 7 x 7 `conv` of stride 2 to images whose sides are even."""

    def batch_norm(self, x: Tensor, name: str) -> Tensor:
        """Normalise each channel."""

    def linear(self, x: Tensor, name: str, outputs: int) -> Tensor:
        """Apply a dense layer with a bias to the last axis."""

    def coarse_linear(self, x: Tensor, name: str, outputs: int) -> Tensor:
        """Apply `linear`, which a CPU does twice as fast in 8-bit integers, to about a hundredth."""

    def layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor:
        """Normalise along the last axis."""

    def constant(self, values: ArrayLike) -> Tensor:
        """Make a float32 tensor that is not learned."""

    def to_float(self, x: Tensor) -> Tensor:
        """Convert to float32."""

    def to_bytes(self, x: Tensor) -> Tensor:
        """Round values from 0 to 255 to uint8."""

    def relu(self, x: Tensor) -> Tensor:
        """Set negative values to zero. `x` itself may be changed."""

    def gelu(self, x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
        """Apply the Gaussian error linear unit."""

    def sigmoid(self, x: Tensor) -> Tensor:
        """Turn logits into probabilities, each on its own."""

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        """Turn logits into probabilities that sum to one along an axis."""

    def mean(self, x: Tensor, axis: int) -> Tensor:
        """Average along an axis, which stays with length one."""

    def concat(self, parts: Sequence[Tensor], axis: int = 1) -> Tensor:
        """Join tensors, by default along their channels."""

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        """Cut the last axis into equal parts."""

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """Give another shape, in which 0 keeps an axis's length and -1 takes what is left."""

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """Reorder the axes."""

    def max_pool(self, x: Tensor) -> Tensor:
        """Take 3 x 3 maxima at stride 2."""

    def mean_pool(self, x: Tensor, window: tuple[int, int]) -> Tensor:
        """Average over the part of a moving window (odd rows, odd columns) that lies in the image."""

    def upsample(self, x: Tensor, factor: int, mode: Literal["nearest", "bilinear"]) -> Tensor:
        """Enlarge an image by a whole factor."""

    def pixel_shuffle(self, x: Tensor, factor: int) -> Tensor:
        """Spread each group of ``factor**2`` channels over a square of pixels."""

    def pixel_unshuffle(self, x: Tensor, factor: int, channels: int) -> Tensor:
        """Undo `pixel_shuffle`, for an image that has so many `channels`."""
