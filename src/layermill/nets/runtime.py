"""Running a trained network on arrays: through onnxruntime on a CPU, and through torch on a GPU."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata

import numpy as np

from layermill.errors import require_extra
from layermill.nets.ops import Definition

#: Takes the network's inputs and returns the list of its outputs. Any number of threads may call it at once.
Predictor = Callable[..., list[np.ndarray]]


def load_predictor(
    define: Definition, arrays: Mapping[str, np.ndarray], example: Sequence[np.ndarray], device: str = "auto"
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

    Returns
    -------
    callable
        Takes arrays like those of `example`, of any size, and returns a list of arrays.
    """
    if uses_gpu(device):
        return _on_gpu(define, arrays, example, device)
    return _on_cpu(define, arrays, example)


def uses_gpu(device: str) -> bool:
    """Say whether a device's name leads to a GPU. Torch takes seconds to import, so it is asked last."""
    if device == "cpu" or (device == "auto" and not _torch_may_have_gpu()):
        return False
    require_extra("torch", "deep", f"`device='{device}'`")
    from layermill.nets.devices import choose_device

    return choose_device(device).kind != "cpu"


def _torch_may_have_gpu() -> bool:
    if sys.modules.get("torch"):
        return True
    try:
        return not metadata.version("torch").endswith("+cpu")
    except metadata.PackageNotFoundError:
        return False


def _on_cpu(define: Definition, arrays: Mapping[str, np.ndarray], example: Sequence[np.ndarray]) -> Predictor:
    import onnxruntime

    from layermill.nets.onnx_ops import OnnxOps

    graph = OnnxOps(arrays).serialise(define, [each.dtype for each in example])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def predict(*inputs: np.ndarray) -> list[np.ndarray]:
        return session.run(None, {f"input{at}": np.ascontiguousarray(each) for at, each in enumerate(inputs)})

    return predict


def _on_gpu(
    define: Definition, arrays: Mapping[str, np.ndarray], example: Sequence[np.ndarray], device_name: str
) -> Predictor:
    from layermill.nets.devices import choose_device
    from layermill.nets.torch_ops import Network

    device = choose_device(device_name)
    network = device.place(Network(define, example, arrays))

    def predict(*inputs: np.ndarray) -> list[np.ndarray]:
        with device.inferring():
            returned = network(*map(device.tensor, inputs))
            outputs = returned if isinstance(returned, tuple | list) else [returned]
            return [(each.float() if each.is_floating_point() else each).cpu().numpy() for each in outputs]

    return predict
