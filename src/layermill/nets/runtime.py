"""Running a trained network on arrays: through onnxruntime on a CPU, and through torch on a GPU."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata

import numpy as np

from layermill.errors import require_extra
from layermill.nets.int8 import quantised, rounded_tensors
from layermill.nets.onnx_graph import Graph, Node
from layermill.nets.onnx_ops import OnnxOps
from layermill.nets.ops import DEVICE_VARIABLE, PRECISION_VARIABLE, Definition

#: Takes the network's inputs and returns the list of its outputs. Any number of threads may call it at once.
Predictor = Callable[..., list[np.ndarray]]


def load_predictor(
    define: Definition,
    arrays: Mapping[str, np.ndarray],
    example: Sequence[np.ndarray],
    device: str = "auto",
    *,
    int8: bool = False,
    headroom: float = 1.3,
) -> Predictor:
    """Make a network ready to run.

    On a CPU each call uses one thread, so that its result cannot depend on the number of jobs. Run several
    tiles at once to use more.

    Parameters
    ----------
    define : callable
        The network's definition; see `layermill.nets.ops`.
    arrays : mapping of str to ndarray
        Its weights.
    example : sequence of ndarray
        Small inputs of the types that it will be given.
    device : str
        ``'cpu'``, ``'cuda'``, ``'cuda:N'``, ``'mps'``, or ``'auto'`` for a GPU if torch has one.
    int8 : bool
        Convolve in 8-bit integers on CPUs that do it well. `example` must then be like real inputs, since
        values beyond the ranges that it brings about are clipped.
    headroom : float
        The factor by which those ranges are widened, as real inputs may reach further than `example`.

    Returns
    -------
    callable
        Takes arrays like those of `example`, of any size, and returns a list of arrays.
    """
    if uses_gpu(device):
        return _on_gpu(define, arrays, example, device)
    graph = OnnxOps(arrays).graph(define, example)
    if int8 and os.environ.get(PRECISION_VARIABLE) != "fp32" and _has_int8():
        graph = _in_int8(graph, example, headroom)
    return _on_cpu(graph)


def uses_gpu(device: str) -> bool:
    """Say whether a device's name leads to a GPU. Torch takes seconds to import, so it is asked last."""
    if device == "auto":
        device = os.environ.get(DEVICE_VARIABLE) or device
    if device == "cpu" or (device == "auto" and not _torch_may_have_gpu()):
        return False
    require_extra("torch", "deep", f"`device='{device}'`")
    from layermill.nets.devices import choose_device

    return choose_device(device).kind != "cpu"


def batch_size(device: str) -> int:
    """Say how many tiles of a megapixel a predictor on this device should be given at once."""
    if not uses_gpu(device):
        return 1
    from layermill.nets.devices import choose_device
    from layermill.nets.gpu import tiles_in_batch

    return tiles_in_batch(choose_device(device))


def _torch_may_have_gpu() -> bool:
    return bool(sys.modules.get("torch")) or _is_gpu_build_installed()


@cache
def _is_gpu_build_installed() -> bool:
    try:
        return not metadata.version("torch").endswith("+cpu")
    except metadata.PackageNotFoundError:
        return False


def _on_cpu(graph: Graph, *, optimised: bool = True) -> Predictor:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it doubles the memory when tiles differ in size
    options.log_severity_level = 3  # errors only
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph.encoded(), options, providers=["CPUExecutionProvider"])
    names = list(graph.inputs)

    def predict(*inputs: np.ndarray) -> list[np.ndarray]:
        return session.run(None, dict(zip(names, map(np.ascontiguousarray, inputs), strict=True)))

    return predict


def _in_int8(graph: Graph, samples: Sequence[np.ndarray], headroom: float) -> Graph:
    names = rounded_tensors(graph)
    tensors = _on_cpu(replace(graph, outputs=names), optimised=False)(*samples)
    ranges = [(headroom * float(tensor.min()), headroom * float(tensor.max())) for tensor in tensors]
    return quantised(graph, dict(zip(names, ranges, strict=True)))


@cache
def _has_int8() -> bool:
    """Say whether this CPU multiplies bytes exactly.

    Those with VNNI or ARM's dot products do. Others add pairs of products in 16 bits, which overflow.
    """
    levels = np.full((16, 64), 255, np.uint8)
    weights = np.full((64, 16), 127, np.int8)
    product = Node("MatMulInteger", ["levels", "weights"], ["sums"])
    graph = Graph({"levels": levels}, ["sums"], [product], {"weights": weights})
    return bool((_on_cpu(graph)(levels)[0] == 64 * 255 * 127).all())


def _on_gpu(
    define: Definition, arrays: Mapping[str, np.ndarray], example: Sequence[np.ndarray], device_name: str
) -> Predictor:
    from layermill.nets.devices import choose_device
    from layermill.nets.gpu import predictor_on
    from layermill.nets.torch_ops import Network

    return predictor_on(choose_device(device_name), Network(define, example, arrays))
