"""A trained network and its file: the U-Net, or slim SAM. Only slim SAM needs torch to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.learn.modelfile import Arrays, Header, StoredModel, rebuilding
from layermill.nets.runtime import load_predictor
from layermill.report.figures import curves
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water.net import inference, unet
from layermill.water.net.calibration import calibration_inputs
from layermill.water.prompts.prompt import Prompt
from layermill.water.sam.thresholds import Thresholds
from layermill.water.sheet.measurement import Sheet

if TYPE_CHECKING:
    from layermill.nets.training import History
    from layermill.water.sam.predictor import Predictor
    from layermill.water.sam.slim_sam import SlimSam

_SHIPPED = Path(__file__).with_name("shipped.safetensors")
_SAM = "slim-sam"
_LOSS_CURVE_POINTS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Model(StoredModel, Result):
    """A fine-tuned U-Net or slim SAM, which `train` returns and ``run(model=...)`` takes.

    Write it with `save`, and open it with `Model.load`.

    Attributes
    ----------
    header : Header
        Which network it is, its settings, and its scores on the held-out tiles.
    arrays : mapping of str to array
        All its weights, so that running it needs no download.
    provenance : Provenance
        What it was made from.
    """

    workflow = "water"
    title = "A model for water"

    header: Header
    arrays: Mapping[str, np.ndarray]
    provenance: Provenance

    @classmethod
    def shipped(cls) -> Self:
        """Open the U-Net that comes with layermill, which has seen only made-up maps."""
        return cls.load(_SHIPPED)

    @classmethod
    def of_unet(
        cls, arrays: Arrays, black: bool, history: "History", scores: dict[str, Any], provenance: Provenance
    ) -> Self:
        """Store a fine-tuned U-Net, and whether the streams that it learned are `black`."""
        header = replace(unet.header(scores | _record(history)), settings={"black": black})
        return cls(header, arrays, provenance)

    @classmethod
    def of_sam(
        cls,
        network: "SlimSam",
        thresholds: Thresholds,
        history: "History",
        scores: dict[str, Any],
        provenance: Provenance,
    ) -> Self:
        """Store a trained slim SAM, with the record of its training among its `scores`."""
        from layermill.nets.weights import to_arrays

        header = Header(
            cls.workflow,
            method=_SAM,
            bands=["red", "green", "blue"],
            classes=["other", "water"],
            scores=scores | _record(history),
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
    def is_sam(self) -> bool:
        """Whether this is a slim SAM, which corrects a colour mask, and not a U-Net."""
        return self.header.method == _SAM

    @property
    def black(self) -> bool | None:
        """Whether the streams that it learned are black, or None if it does not say."""
        return self.header.settings.get("black")

    @property
    def thresholds(self) -> Thresholds:
        """How sure slim SAM must be to overrule the colour mask."""
        with rebuilding(self.path or "The model"):
            stored = self.header.settings["thresholds"]
            return Thresholds(add=float(stored["add"]), keep=float(stored["keep"]))

    @cached_property
    def _predictors(self) -> dict[str, Any]:
        return {}

    def predictor(self, device: str = "auto") -> Any:
        """Return the network, ready to run on a device. It is built once for each."""
        predictor = self._predictors.get(device)
        if predictor is None:
            with rebuilding(self.path or "The model"):
                predictor = self._sam(device) if self.is_sam else self._unet(device)
            self._predictors[device] = predictor
        return predictor

    def release(self) -> None:
        """Free the memory that the network has worked in. The next `predictor` is built anew."""
        self._predictors.clear()

    def _unet(self, device: str) -> Any:
        return load_predictor(inference.define, self.arrays, calibration_inputs(), device, int8=True)

    def _sam(self, device: str) -> "Predictor":
        from layermill.nets.devices import choose_device
        from layermill.nets.weights import load_arrays
        from layermill.water.sam.predictor import Predictor
        from layermill.water.sam.slim_sam import SlimSam

        network = SlimSam(self.header.settings["sam"])
        load_arrays(network, self.arrays)
        return Predictor.of(network, choose_device(device))

    def predict(
        self, sheet: Sheet, colour_mask: Plane, prompts: Sequence[Prompt], device: str, runner: Runner
    ) -> Plane:
        """Return slim SAM's water on a whole sheet, given the colour method's mask of it."""
        from layermill.water.sam.inference import predict_sheet

        get_predictor = partial(self.predictor, device)
        return predict_sheet(get_predictor, self.thresholds, sheet, colour_mask, prompts, runner)

    def headline(self) -> dict[str, Any]:
        """Return the training's size, and the held-out `iou` of the model and of its controls."""
        scores = {name: value for name, value in self.header.scores.items() if name != "losses"}
        return {"method": self.header.method, **scores}

    def picture(self) -> Any:
        """Draw the loss curve."""
        losses = self.header.scores.get("losses")
        if losses is None:
            return None
        steps = np.linspace(0, self.header.scores["steps"], len(losses))
        return curves(steps, {"loss": losses}, "step", "loss")

    def describe(self, page: Page) -> Page:
        """Add the summary, the loss curve and the controls to a page."""
        scores = self.header.scores
        rows = [(name.replace("_", " "), iou) for name, iou in scores.get("iou", {}).items()]
        tiles = "held-out tiles" if scores.get("held_out_tiles") else "training tiles"
        caption = "The prompt alone is the colour method. With a blank image a model can only copy it."
        return super().describe(page).table([tiles, "IoU"], rows, caption if self.is_sam else "")


def _record(history: "History") -> dict[str, Any]:
    stretches = np.array_split(history.losses, min(history.steps, _LOSS_CURVE_POINTS))
    losses = [float(stretch.mean()) for stretch in stretches]
    return {"steps": history.steps, "seconds": round(history.seconds), "losses": losses}
