"""A network's definition as a torch module, for training and for GPUs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from layermill.nets.ops import BATCH_NORM_EPSILON, Definition


class Network(nn.Module):
    """The layers that a definition names, with random weights or with given ones.

    Parameters
    ----------
    define : callable
        The definition; see `layermill.nets.ops`.
    example : sequence of ndarray
        Small inputs. The definition is run on them once, which makes each layer as it is first named.
    arrays : mapping of str to ndarray, optional
        The weights. Any that the definition does not name are passed over.
    """

    def __init__(
        self,
        define: Definition,
        example: Sequence[np.ndarray],
        arrays: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        super().__init__()
        self.define = define
        with torch.no_grad():
            self.eval()(*map(torch.tensor, example))
        if arrays is not None:
            # Batch norms also count their batches, which published weights may leave out.
            learned = (name for name, tensor in self.state_dict().items() if tensor.is_floating_point())
            self.load_state_dict({name: torch.tensor(arrays[name]) for name in learned}, strict=False)

    def forward(self, *inputs: Tensor) -> Any:
        """Run the definition."""
        return self.define(TorchOps(self, inputs[0].device), *inputs)


class TorchOps:
    """`Ops` that compute with the layers of a module, adding those that it lacks."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self._module = module
        self._device = device

    def _layer(self, name: str, make: Callable[[], nn.Module]) -> nn.Module:
        *parents, last = name.split(".")
        holder = self._module
        for parent in parents:
            holder = self._child(holder, parent, nn.Module)
        return self._child(holder, last, make)

    def _child(self, holder: nn.Module, name: str, make: Callable[[], nn.Module]) -> nn.Module:
        if not hasattr(holder, name):
            holder.add_module(name, make().train(self._module.training))
        return getattr(holder, name)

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
        def make() -> nn.Conv2d:
            reach = rate * (size // 2)
            return nn.Conv2d(x.shape[1], outputs, size, stride, reach, rate, bias=bias, padding_mode=padding)

        convolved = self._layer(name, make)(x)
        return self.batch_norm(convolved, norm) if norm else convolved

    def stem(self, x: Tensor, name: str, outputs: int, *, norm: str | None = None) -> Tensor:
        return self.conv(x, name, outputs, 7, stride=2, norm=norm)

    def batch_norm(self, x: Tensor, name: str) -> Tensor:
        return self._layer(name, lambda: nn.BatchNorm2d(x.shape[1], BATCH_NORM_EPSILON))(x)

    def linear(self, x: Tensor, name: str, outputs: int) -> Tensor:
        return self._layer(name, lambda: nn.Linear(x.shape[-1], outputs))(x)

    coarse_linear = linear

    def layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor:
        return self._layer(name, lambda: nn.LayerNorm(x.shape[-1], epsilon))(x)

    def constant(self, values: ArrayLike) -> Tensor:
        return torch.tensor(np.asarray(values, np.float32), device=self._device)

    def to_float(self, x: Tensor) -> Tensor:
        return x.float()

    def to_bytes(self, x: Tensor) -> Tensor:
        return x.round().byte()

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def gelu(self, x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
        return functional.gelu(x, approximate=approximate)

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.float().sigmoid()

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        return x.float().softmax(axis)

    def mean(self, x: Tensor, axis: int) -> Tensor:
        return x.mean(axis, keepdim=True)

    def concat(self, parts: Sequence[Tensor], axis: int = 1) -> Tensor:
        return torch.cat(list(parts), axis)

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        return x.chunk(parts, -1)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape([length or x.shape[axis] for axis, length in enumerate(shape)])

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.permute(*axes)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean_pool(self, x: Tensor, window: tuple[int, int]) -> Tensor:
        rows, columns = window
        return functional.avg_pool2d(x, window, 1, (rows // 2, columns // 2), count_include_pad=False)

    def upsample(self, x: Tensor, factor: int, mode: Literal["nearest", "bilinear"]) -> Tensor:
        return functional.interpolate(x, scale_factor=float(factor), mode=mode)

    def pixel_shuffle(self, x: Tensor, factor: int) -> Tensor:
        return functional.pixel_shuffle(x, factor)

    def pixel_unshuffle(self, x: Tensor, factor: int, channels: int) -> Tensor:
        return functional.pixel_unshuffle(x, factor).contiguous(memory_format=torch.channels_last)
