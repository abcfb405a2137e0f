"""Pretrained weights by hub name or folder, and a network's weights as plain arrays."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.learn.modelfile import rebuilding

WEIGHTS_FILE = "model.safetensors"


def pretrained_folder(source: PathLike, files: Sequence[str] = (WEIGHTS_FILE,)) -> Path:
    """Return a folder that holds `files`: `source` itself, or the local copy of that Hugging Face model."""
    if Path(source).is_dir():
        if missing := [name for name in files if not Path(source, name).is_file()]:
            raise InputError(f"{source}: has no {missing[0]}. Give the folder that holds the model's files.")
        return Path(source)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # A model that is already here is used without asking the network.
        cached = [try_to_load_from_cache(str(source), name) for name in files]
        paths = [
            path if isinstance(path, str) else hf_hub_download(str(source), name)
            for path, name in zip(cached, files, strict=True)
        ]
    except (OSError, ValueError) as error:
        raise InputError(
            f"{source}: is not a folder, and could not be downloaded from Hugging Face. Check the name and "
            f"the network, or fetch {' and '.join(files)} of that model elsewhere and give their folder "
            "with `weights`."
        ) from error
    return Path(paths[0]).parent


def pretrained_tensors(source: PathLike) -> dict[str, torch.Tensor]:
    """Read the tensors of a hub model, a folder or a safetensors file."""
    path = Path(source) if Path(source).is_file() else pretrained_folder(source) / WEIGHTS_FILE
    with rebuilding(path):
        return load_file(path)


def to_arrays(network: torch.nn.Module, *, half: bool = False) -> dict[str, np.ndarray]:
    """Copy a network's state to NumPy. With `half`, matrices and kernels are stored as float16."""
    arrays = {}
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor = tensor.half() if half and tensor.ndim > 1 else tensor.float()
        arrays[name] = np.array(tensor.cpu().numpy(), order="C")
    return arrays


def load_arrays(network: torch.nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Fill a network with what `to_arrays` returned. Arrays that do not fit raise RuntimeError."""
    network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
