"""A trained model: its file, and its network, which each process builds once."""

import threading
import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.errors import require_extra
from layermill.gis.files import PathLike, Provenance, existing
from layermill.learn.modelfile import Header, load_model, rebuilding, save_model
from layermill.report.figures import curves, encode
from layermill.report.page import Page

if TYPE_CHECKING:
    from layermill.buildings.net.deeplab import Network
    from layermill.nets.devices import Device

SHIPPED = Path(__file__).with_name("shipped.safetensors")

_building = threading.Lock()


@dataclass(frozen=True, repr=False)
class Model:
    """`header.method` is the pyramid. `header.settings` holds the `encoder` and the `coarsest_m` it knows."""

    header: Header = field(compare=False)
    arrays: dict[str, np.ndarray] = field(compare=False, repr=False)
    provenance: Provenance = field(default=Provenance("buildings train"), compare=False)
    path: Path | None = field(default=None, compare=False)
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker opens the file itself, once, so that tasks stay small.
        if self.path is not None:
            # The identity is what tells a resumed run that the file has changed.
            return _reopened, (None if self.path == SHIPPED else self.path, self.identity)
        return Model, (self.header, self.arrays, self.provenance, None, self.identity)

    @property
    def paths(self) -> list[Path]:
        return [self.path] if self.path else []

    @property
    def pixel_m(self) -> float:
        return float(self.header.resolution_m or "nan")

    @property
    def coarsest_m(self) -> float:
        return float(self.header.settings["coarsest_m"])

    def network(self) -> "Network":
        """A fresh copy of the network, which may be trained further."""
        require_extra("torch", "deep", "layermill buildings")
        from layermill.buildings.net.deeplab import Network
        from layermill.nets.weights import load_arrays

        with rebuilding(self.path or "the model"):
            network = Network(self.header.settings["encoder"], self.header.method)
            load_arrays(network, self.arrays)
        return network.eval()

    def predictor(self, device: "Device") -> "Network":
        """The network made ready for inference, shared by all threads."""
        with _building:
            return _predictor(self, device)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        save_model(path, self.header, self.arrays, self.provenance, overwrite=overwrite)

    def summary(self) -> dict[str, Any]:
        facts = {name: value for name, value in self.header.settings.items() if name != "history"}
        return {"pyramid": self.header.method, "resolution_m": self.pixel_m, **facts, **self.header.scores}

    def _curve(self) -> Any:
        steps, scores = self.header.settings.get("history", ([], []))
        return curves(steps, {"validation": scores}, "step", "mean of building and outline IoU")

    def report(self) -> Page:
        summary = self.summary()
        page = Page("Building model", self.provenance)
        page.facts({name.replace("_", " "): v for name, v in summary.items() if not isinstance(v, dict)})
        for name, table in summary.items():
            if isinstance(table, dict):
                page.table(
                    [key.replace("_", " ") for key in table], [list(table.values())], name.replace("_", " ")
                )
        return page.figure(self._curve(), "Scores on ground that was held out of training.")

    def _repr_png_(self) -> bytes:
        return encode(self._curve())


ModelLike = PathLike | Model | None


def open_model(model: ModelLike = None) -> Model:
    """A model from its file; by default the one that comes with layermill."""
    if isinstance(model, Model):
        return model
    path = SHIPPED if model is None else existing(model).resolve()
    return _opened(path, f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}")


def _reopened(path: Path | None, identity: str) -> Model:
    return open_model(path)


@lru_cache(2)
def _opened(path: Path, identity: str) -> Model:
    model = Model(*load_model(path, "buildings"), Provenance.of("buildings train", path), path, identity)
    with rebuilding(path):
        if not (model.pixel_m > 0.005 and model.coarsest_m > 0):
            raise ValueError("its resolution is not a size")
    return model


@lru_cache(2)
def _predictor(model: Model, device: "Device") -> "Network":
    return device.place(model.network().fold())
