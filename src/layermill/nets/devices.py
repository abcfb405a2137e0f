"""Where a network runs, and in which precision."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from layermill.errors import InputError, OptionError
from layermill.nets.ops import DEVICE_VARIABLE, PRECISION_VARIABLE

Network = TypeVar("Network", bound=torch.nn.Module)

_GPU_LOCK = threading.RLock()


@dataclass(frozen=True)
class Device:
    """A torch device. With `bf16`, networks run in mixed precision and hold images channels last."""

    name: str = "cpu"
    bf16: bool = False

    @property
    def kind(self) -> str:
        """The name without its number: `cpu`, `cuda` or `mps`."""
        return self.name.partition(":")[0]

    def autocast(self) -> AbstractContextManager[Any]:
        """Return the context in which networks run in this device's precision."""
        return torch.autocast(self.kind, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def inferring(self) -> Iterator[None]:
        """Wrap a network's call with its transfers, from any thread.

        Threads take turns on a GPU: its memory then holds one call, and MPS is not safe between threads.
        """
        with nullcontext() if self.kind == "cpu" else _GPU_LOCK, torch.inference_mode(), self.autocast():
            yield

    def place(self, network: Network) -> Network:
        """Move a network here, in place."""
        network.to(self.name)
        for parameter in network.parameters():
            parameter.data = self.tensor(parameter.data)
        return network

    def tensor(self, values: Any) -> torch.Tensor:
        """Move an array or a tensor here."""
        tensor = torch.as_tensor(values, device=self.name)
        channels_last = self.bf16 and tensor.ndim == 4
        return tensor.contiguous(memory_format=torch.channels_last) if channels_last else tensor


def choose_device(name: str = "auto") -> Device:
    """Find a device, and the precision that suits it.

    Parameters
    ----------
    name : str
        ``'cpu'``, ``'cuda'``, ``'cuda:N'``, ``'mps'``, or ``'auto'`` for a GPU if there is one.

    Returns
    -------
    Device
        It uses bf16 only where the hardware has it.
    """
    if name == "auto":
        name = os.environ.get(DEVICE_VARIABLE) or _best_available()
    kind, _, number = name.partition(":")
    if name not in ("cpu", "mps", "cuda") and not (kind == "cuda" and number.isdigit()):
        raise OptionError(f"`device='{name}'` is not known. Use auto, cpu, cuda, cuda:N or mps.")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if int(number or 0) >= counts[kind]:
        raise InputError(
            f"`device='{name}'`: there is no such GPU. Use `device='cpu'`, or install torch's GPU build."
        )
    return Device(name, os.environ.get(PRECISION_VARIABLE) != "fp32" and _has_bf16(kind))


def _best_available() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _has_bf16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN also emulates bf16 on plain AVX-512, which is slower than fp32.
    return kind == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit the threads of each torch operation."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
