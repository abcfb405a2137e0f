"""A network's weights as plain arrays, from a published model or from a torch module."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import safe_open

from layermill.gis.files import PathLike
from layermill.learn.modelfile import rebuilding
from layermill.nets.hub import WEIGHTS_FILE, pretrained_folder

if TYPE_CHECKING:
    import torch


class StoredArrays(Mapping[str, np.ndarray]):
    """The arrays of a safetensors file, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with rebuilding(path):
            self._file: Any = safe_open(path, "numpy")
        self._names = dict.fromkeys(self._file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        with rebuilding(self.path):
            return self._file.get_tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def sliceable(self, name: str) -> Any:
        """Return an array that stays on disk. Slicing it reads just that part."""
        return self._file.get_slice(name)


def pretrained_arrays(source: PathLike) -> StoredArrays:
    """Open the weights of a Hugging Face model, a folder or a safetensors file."""
    return StoredArrays(_weights_file(source))


def pretrained_tensors(source: PathLike) -> "dict[str, torch.Tensor]":
    """Read what `pretrained_arrays` opens, as torch tensors."""
    from safetensors.torch import load_file

    path = _weights_file(source)
    with rebuilding(path):
        return load_file(path)


def _weights_file(source: PathLike) -> Path:
    return Path(source) if Path(source).is_file() else pretrained_folder(source) / WEIGHTS_FILE


def to_arrays(network: "torch.nn.Module", *, half: bool = False) -> dict[str, np.ndarray]:
    """Copy a network's state to NumPy. With `half`, matrices and kernels are stored as float16."""
    arrays = {}
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor = tensor.half() if half and tensor.ndim > 1 else tensor.float()
        arrays[name] = np.array(tensor.cpu().numpy(), order="C")
    return arrays


def load_arrays(network: "torch.nn.Module", arrays: Mapping[str, np.ndarray]) -> None:
    """Fill a network with what `to_arrays` returned. Arrays that do not fit raise RuntimeError."""
    import torch

    network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
