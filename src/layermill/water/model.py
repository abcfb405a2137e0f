"""A trained slim SAM and its file. torch is imported only when the model runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.learn.modelfile import Arrays, Header, StoredModel, rebuilding
from layermill.report.figures import curves
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water.prompts.prompt import Prompt
from layermill.water.sam.thresholds import Thresholds
from layermill.water.sheet.measurement import Sheet

if TYPE_CHECKING:
    from layermill.nets.devices import Device
    from layermill.nets.training import History
    from layermill.water.sam.predictor import Predictor
    from layermill.water.sam.slim_sam import SlimSam

_LOSS_CURVE_POINTS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Model(StoredModel, Result):
    """A fine-tuned slim SAM, which `train` returns and ``run(model=...)`` takes.

    Write it with `save`, and open it with `Model.load`.

    Attributes
    ----------
    header : Header
        The network's sizes, its thresholds and its scores on the held-out tiles.
    arrays : mapping of str to array
        All its weights, so that running it needs no download.
    provenance : Provenance
        What it was made from.
    """

    workflow = "water"
    title = "Slim SAM for water"

    header: Header
    arrays: Mapping[str, np.ndarray]
    provenance: Provenance

    @classmethod
    def of(
        cls,
        network: "SlimSam",
        thresholds: Thresholds,
        history: "History",
        scores: dict[str, Any],
        provenance: Provenance,
    ) -> Self:
        """Store a trained network, with the record of its training among its `scores`."""
        from layermill.nets.weights import to_arrays

        stretches = np.array_split(history.losses, min(history.steps, _LOSS_CURVE_POINTS))
        record = {
            "steps": history.steps,
            "seconds": round(history.seconds),
            "losses": [float(stretch.mean()) for stretch in stretches],
        }
        header = Header(
            cls.workflow,
            method="slim-sam",
            bands=["red", "green", "blue"],
            classes=["other", "water"],
            scores=scores | record,
            settings={"sam": network.settings, "thresholds": thresholds._asdict()},
        )
        return cls(header, to_arrays(network, half=True), provenance)

    def pack(self) -> tuple[Header, Arrays]:
        """Return what the model file holds."""
        return self.header, self.arrays

    @classmethod
    def unpack(cls, header: Header, arrays: dict[str, np.ndarray], provenance: Provenance) -> Self:
        """Rebuild a model from what `pack` returned."""
        return cls(header, arrays, provenance)

    @property
    def thresholds(self) -> Thresholds:
        """How sure the network must be to overrule the colour mask."""
        with rebuilding(self.path or "The model"):
            stored = self.header.settings["thresholds"]
            return Thresholds(add=float(stored["add"]), keep=float(stored["keep"]))

    @cached_property
    def _predictors(self) -> "dict[Device, Predictor]":
        return {}

    def predictor(self, device: str = "auto") -> "Predictor":
        """Return the network on a device. It is built once for each."""
        from layermill.nets.devices import choose_device
        from layermill.nets.weights import load_arrays
        from layermill.water.sam.predictor import Predictor
        from layermill.water.sam.slim_sam import SlimSam

        chosen = choose_device(device)
        if chosen not in self._predictors:
            with rebuilding(self.path or "The model"):
                network = SlimSam(self.header.settings["sam"])
                load_arrays(network, self.arrays)
            self._predictors[chosen] = Predictor.of(network, chosen)
        return self._predictors[chosen]

    def predict(
        self, sheet: Sheet, colour_mask: Plane, prompts: Sequence[Prompt], device: str, runner: Runner
    ) -> Plane:
        """Return the water on a whole sheet, given the colour method's mask of it."""
        from layermill.water.sam.inference import predict_sheet

        get_predictor = partial(self.predictor, device)
        return predict_sheet(get_predictor, self.thresholds, sheet, colour_mask, prompts, runner)

    def headline(self) -> dict[str, Any]:
        """Return the training's size, and the held-out `iou` of the model and of its three controls."""
        scores = {name: value for name, value in self.header.scores.items() if name != "losses"}
        return {"method": self.header.method, **scores}

    def picture(self) -> Any:
        """Draw the loss curve."""
        losses = self.header.scores["losses"]
        steps = np.linspace(0, self.header.scores["steps"], len(losses))
        return curves(steps, {"loss": losses}, "step", "loss")

    def describe(self, page: Page) -> Page:
        """Add the summary, the loss curve and the controls to a page."""
        rows = [(name.replace("_", " "), iou) for name, iou in self.header.scores["iou"].items()]
        caption = "The prompt alone is the colour method. With a blank image a model can only copy it."
        return super().describe(page).table(["held-out tiles", "IoU"], rows, caption)
