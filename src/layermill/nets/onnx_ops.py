"""A network's definition as an ONNX graph, which runs without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from layermill.nets.onnx_graph import Graph, Node, element_type
from layermill.nets.ops import BATCH_NORM_EPSILON, Definition


@dataclass(frozen=True)
class Value:
    """A tensor in a graph that is being written."""

    ops: "OnnxOps"
    name: str

    def __add__(self, other: "Value | float") -> "Value":
        return self.ops.node("Add", self, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.ops.node("Sub", self, other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.ops.node("Mul", self, other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.ops.node("Div", self, other)

    def __matmul__(self, other: "Value") -> "Value":
        return self.ops.node("MatMul", self, other)


class OnnxOps:
    """`Ops` that write a graph around the given weights. A weight that is missing raises KeyError."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._graph = Graph()

    def graph(self, define: Definition, example: Sequence[np.ndarray]) -> Graph:
        """Write a definition's graph."""
        self._graph = Graph({f"input{at}": each for at, each in enumerate(example)})
        returned = define(self, *(Value(self, name) for name in self._graph.inputs))
        values = returned if isinstance(returned, tuple | list) else [returned]
        self._graph.outputs = [value.name for value in values]
        return self._graph

    def node(
        self, operator: str, *inputs: "Value | ArrayLike | None", domain: str = "", **attributes: Any
    ) -> Value:
        """Add an ONNX operator. A number is float32, an array keeps its type, and None skips an input."""
        names = [self._name_of(each) for each in inputs]
        output = Value(self, f"value{len(self._graph.nodes)}")
        self._graph.nodes.append(Node(operator, names, [output.name], attributes, domain))
        return output

    def _name_of(self, value: "Value | ArrayLike | None") -> str:
        if value is None:
            return ""
        if isinstance(value, Value):
            return value.name
        array = value if isinstance(value, np.ndarray) else np.asarray(value, np.float32)
        return self._graph.constant(array)

    def weights(self, name: str) -> np.ndarray:
        """Return the array of this name as float32."""
        return np.asarray(self._arrays[name], np.float32)

    def _norm_as_line(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the gain and offset of each channel, which is all that a trained batch norm applies."""
        deviation = np.sqrt(self.weights(f"{name}.running_var") + BATCH_NORM_EPSILON)
        gain = self.weights(f"{name}.weight") / deviation
        return gain, self.weights(f"{name}.bias") - gain * self.weights(f"{name}.running_mean")

    def conv(
        self,
        x: Value,
        name: str,
        outputs: int,
        size: int = 1,
        *,
        stride: int = 1,
        rate: int = 1,
        padding: Literal["zeros", "replicate"] = "zeros",
        norm: str | None = None,
        bias: bool = False,
    ) -> Value:
        kernel, offset = self._kernel_and_offset(name, outputs, size, norm, bias=bias)
        reach = rate * (size // 2)
        if padding == "replicate":
            x = self.node("Pad", x, _integers([0, 0, reach, reach] * 2), mode="edge")
            reach = 0
        return self.node(
            "Conv", x, kernel, offset, strides=[stride] * 2, dilations=[rate] * 2, pads=[reach] * 4
        )

    def stem(self, x: Value, name: str, outputs: int, *, norm: str | None = None) -> Value:
        # In integers, onnxruntime keeps a pointer for each tap of each output pixel: 100 MB a megapixel.
        # With each 2 x 2 square stacked as channels, the same sum takes 16 taps and not 49.
        kernel, offset = self._kernel_and_offset(name, outputs, 7, norm, bias=False)
        squares = np.pad(kernel, ((0, 0), (0, 0), (1, 0), (1, 0))).reshape(outputs, -1, 4, 2, 4, 2)
        kernel = squares.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, 4, 4)
        return self.node("Conv", self.node("SpaceToDepth", x, blocksize=2), kernel, offset, pads=[2, 2, 1, 1])

    def _kernel_and_offset(
        self, name: str, outputs: int, size: int, norm: str | None, *, bias: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a convolution's weights, with any batch norm that follows folded in."""
        kernel = self.weights(f"{name}.weight").reshape(outputs, -1, size, size)
        offset = self.weights(f"{name}.bias") if bias else np.zeros(outputs, np.float32)
        if norm:
            gain, norm_offset = self._norm_as_line(norm)
            kernel = kernel * gain[:, None, None, None]
            offset = offset * gain + norm_offset
        return kernel, offset

    def batch_norm(self, x: Value, name: str) -> Value:
        gain, offset = self._norm_as_line(name)
        return x * self.constant(gain[:, None, None]) + self.constant(offset[:, None, None])

    def linear(self, x: Value, name: str, outputs: int) -> Value:
        matrix = self.weights(f"{name}.weight").reshape(outputs, -1)
        return x @ self.constant(matrix.T) + self.constant(self.weights(f"{name}.bias"))

    def coarse_linear(self, x: Value, name: str, outputs: int) -> Value:
        matrix = self.weights(f"{name}.weight").reshape(outputs, -1)
        # Weights get 7 bits, as CPUs without VNNI add pairs of products in 16 bits and would overflow.
        steps = np.abs(matrix).max(axis=1) / 63 + 1e-12
        rounded = np.rint(matrix / steps[:, None]).astype(np.int8).T
        # Each row has its own range, because a few of a transformer's tokens are huge.
        peak = self.node("ReduceMax", self.node("Abs", x), _integers([-1])) + 1e-12
        zero = np.array(128, np.uint8)
        levels = self.node("QuantizeLinear", x / peak, 1 / 127, zero)
        product = self.node(
            "MatMulIntegerToFloat", levels, rounded, 1 / 127, steps, zero, domain="com.microsoft"
        )
        return product * peak + self.constant(self.weights(f"{name}.bias"))

    def layer_norm(self, x: Value, name: str, epsilon: float) -> Value:
        gain = self.weights(f"{name}.weight")
        return self.node("LayerNormalization", x, gain, self.weights(f"{name}.bias"), epsilon=float(epsilon))

    def constant(self, values: ArrayLike) -> Value:
        return Value(self, self._name_of(np.asarray(values, np.float32)))

    def to_float(self, x: Value) -> Value:
        return self.node("Cast", x, to=element_type(np.float32))

    def to_bytes(self, x: Value) -> Value:
        return self.node("QuantizeLinear", x, 1.0)

    def relu(self, x: Value) -> Value:
        return self.node("Relu", x)

    def gelu(self, x: Value, approximate: Literal["none", "tanh"] = "none") -> Value:
        return self.node("Gelu", x, approximate=approximate)

    def sigmoid(self, x: Value) -> Value:
        return self.node("Sigmoid", x)

    def softmax(self, x: Value, axis: int) -> Value:
        return self.node("Softmax", x, axis=axis)

    def mean(self, x: Value, axis: int) -> Value:
        return self.node("ReduceMean", x, _integers([axis]))

    def concat(self, parts: Sequence[Value], axis: int = 1) -> Value:
        return self.node("Concat", *parts, axis=axis)

    def split(self, x: Value, parts: int) -> Sequence[Value]:
        first = self.node("Split", x, axis=-1, num_outputs=parts)
        others = [Value(self, f"{first.name}.{number}") for number in range(1, parts)]
        self._graph.nodes[-1].outputs.extend(other.name for other in others)
        return [first, *others]

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.node("Reshape", x, _integers(shape))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return self.node("Transpose", x, perm=list(axes))

    def max_pool(self, x: Value) -> Value:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def mean_pool(self, x: Value, window: tuple[int, int]) -> Value:
        rows, columns = window
        return self.node("AveragePool", x, kernel_shape=[rows, columns], pads=[rows // 2, columns // 2] * 2)

    def upsample(self, x: Value, factor: int, mode: Literal["nearest", "bilinear"]) -> Value:
        factors = [1, 1, factor, factor]
        if mode == "bilinear":
            return self.node("Resize", x, None, factors, mode="linear")
        repeating = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, None, factors, mode="nearest", **repeating)

    def pixel_shuffle(self, x: Value, factor: int) -> Value:
        return self.node("DepthToSpace", x, blocksize=factor, mode="CRD")

    def pixel_unshuffle(self, x: Value, factor: int, channels: int) -> Value:
        # ONNX orders the new channels by position in the square, and torch by the old channel.
        torch_order = np.arange(factor**2 * channels).reshape(factor**2, channels).T.ravel()
        stacked = self.node("SpaceToDepth", x, blocksize=factor)
        return self.node("Gather", stacked, _integers(torch_order), axis=1)


def _integers(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, np.int64)
