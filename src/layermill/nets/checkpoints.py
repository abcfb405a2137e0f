"""The state of an unfinished training run, as one safetensors file."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from layermill.gis.files import Provenance, writing

log = logging.getLogger(__name__)

Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Checkpoint:
    """Where a training run keeps its state.

    Attributes
    ----------
    path : Path
        The file.
    key : str
        Stands for the run's data and options. A file that was written under another key is ignored.
    every_s : float
        The seconds between writes.
    """

    path: Path
    key: str = ""
    every_s: float = 30.0

    def write(self, parts: Mapping[str, Tensors], facts: Mapping[str, Any]) -> None:
        """Store named groups of tensors, and `facts` that JSON can hold."""
        tensors = {
            f"{part}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for part, named in parts.items()
            for name, tensor in named.items()
        }
        with writing(self.path, Provenance("checkpoint"), overwrite=True) as draft:
            draft.write_bytes(save(tensors, {"key": self.key, "facts": json.dumps(facts)}))

    def read(self) -> tuple[dict[str, dict[str, torch.Tensor]], dict[str, Any]] | None:
        """Return the parts and facts that were written under this key, if any."""
        if not self.path.exists():
            return None
        parts: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("key") != self.key:
                    log.info("%s is from other data or options, so training starts anew.", self.path)
                    return None
                for stored in file.keys():  # noqa: SIM118
                    part, _, name = stored.partition("/")
                    parts.setdefault(part, {})[name] = file.get_tensor(stored).clone()
        except SafetensorError:
            log.warning("%s is damaged, so training starts anew.", self.path)
            return None
        return parts, json.loads(metadata["facts"])
