"""Running a network on a GPU for any number of calling threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import get_ident

import numpy as np
import torch

from layermill.nets.devices import Device

#: While one lane computes, the other copies and launches.
_LANES = 2
_BYTES_FOR_A_TILE = 2**31
#: A call takes the GIL back after each of some 400 operations, however many tiles it has.
_MOST_TILES_IN_BATCH = 8


def tiles_in_batch(device: Device) -> int:
    """Say how many tiles of a megapixel to send at once, so that each launch does enough work."""
    if device.kind != "cuda":
        return 1
    fitting = torch.cuda.get_device_properties(device.name).total_memory // _BYTES_FOR_A_TILE
    return min(max(fitting, 1), _MOST_TILES_IN_BATCH)


def predictor_on(device: Device, network: torch.nn.Module) -> Callable[..., list[np.ndarray]]:
    """Move a network to a device, and return the function from its input arrays to its output arrays."""
    # Autocast keeps casts of trainable weights in one cache, which the lanes' streams must not share.
    device.place(network.requires_grad_(False))
    if device.kind == "mps":
        return partial(_in_turn, device, network)
    # The lanes' streams do not wait for the one that moved the weights.
    torch.get_device_module(device.kind).synchronize(device.name)
    return partial(_in_a_lane, _lanes(device.name), device, network)


def _in_turn(device: Device, network: torch.nn.Module, *inputs: np.ndarray) -> list[np.ndarray]:
    with device.inferring():
        return _outputs(network, map(device.tensor, inputs))


def _in_a_lane(
    lanes: ThreadPoolExecutor, device: Device, network: torch.nn.Module, *inputs: np.ndarray
) -> list[np.ndarray]:
    """Stage the inputs on the calling thread, and wait for a lane to run them."""
    staged = [_staged(device, values) for values in inputs]
    return lanes.submit(_on_own_stream, device, network, staged).result()


def _staged(device: Device, values: np.ndarray) -> torch.Tensor:
    """Copy an array to memory from which a card can fetch it while it computes."""
    dtype = getattr(torch, values.dtype.name)
    staged = torch.empty(values.shape, dtype=dtype, pin_memory=device.kind == "cuda")
    staged.numpy()[...] = values  # torch's own copy would give each calling thread a thread for every core
    return staged


@cache
def _lanes(device_name: str) -> ThreadPoolExecutor:
    """The only threads that launch on a device. They last, as cuDNN plans each shape anew on each thread."""
    return ThreadPoolExecutor(_LANES, f"layermill-{device_name}")


@cache
def _stream(device: Device, thread: int) -> torch.Stream:
    """The stream of the lane on this thread."""
    return torch.get_device_module(device.kind).Stream(device.name)


def _on_own_stream(
    device: Device, network: torch.nn.Module, staged: Sequence[torch.Tensor]
) -> list[np.ndarray]:
    own_stream = torch.get_device_module(device.kind).stream(_stream(device, get_ident()))
    with own_stream, torch.inference_mode(), device.autocast():
        return _outputs(network, (device.tensor(each.to(device.name, non_blocking=True)) for each in staged))


def _outputs(network: torch.nn.Module, inputs: Iterable[torch.Tensor]) -> list[np.ndarray]:
    returned = network(*inputs)
    outputs = returned if isinstance(returned, tuple | list) else [returned]
    return [
        (each.float() if each.is_floating_point() else each).contiguous().cpu().numpy() for each in outputs
    ]
