"""A make-believe GPU. It checks where tensors are put, not a real GPU's kernels or speed."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = "mps"
# These take tensors from both sides on a real GPU too.
CROSSING = {"to", "copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}


def names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith(GPU)


class MakeBelieveGpu(TorchFunctionMode):
    """Computes on the CPU, notes which memory would be on the GPU, and refuses what a GPU would."""

    calls = 0

    @staticmethod
    def holds(tensor):
        return getattr(tensor.untyped_storage(), "on_gpu", False)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, given = function.__name__, tree_leaves((args, kwargs))
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs or {})
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        uses_gpu = any(map(self.holds, tensors))
        if uses_gpu and function == torch.Tensor.device.__get__:
            return torch.device(GPU)
        if function == torch.Tensor.is_cpu.__get__:
            return not uses_gpu
        if uses_gpu and name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU cannot become an array.")
        if uses_gpu and name == "_foreach_norm":
            raise RuntimeError("MPS cannot clip gradients with foreach=True.")
        if uses_gpu and name not in CROSSING and any(t.ndim and not self.holds(t) for t in tensors):
            raise RuntimeError(f"{name} mixes tensors of the CPU and the GPU.")
        comes = any(map(names_gpu, given))
        goes = name == "cpu" or (name == "to" and any(str(v) == "cpu" for v in given if v is not args[0]))
        on_gpu = comes or (uses_gpu and not goes and (name != "copy_" or self.holds(args[0])))
        args, kwargs = tree_map(lambda value: "cpu" if names_gpu(value) else value, (args, kwargs or {}))
        outcome = function(*args, **kwargs)
        if isinstance(outcome, torch.Tensor) and (comes or goes) and self.holds(outcome) != on_gpu:
            outcome = outcome.clone()
        for tensor in tree_leaves(outcome):
            if on_gpu and isinstance(tensor, torch.Tensor):
                tensor.untyped_storage().on_gpu = True
                self.calls += 1
                if tensor.dtype == torch.float64:
                    raise TypeError("MPS has no float64.")
        return outcome
