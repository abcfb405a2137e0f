"""A trained model, and the point from which training a new one starts."""

import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import shapely

from layermill.buildings.imagery.bands import RGB
from layermill.buildings.imagery.resampling import resampling_first
from layermill.buildings.imagery.view import View
from layermill.buildings.net.calibration import calibration_images
from layermill.buildings.net.deeplab import DeepLab
from layermill.buildings.polygons.extraction import extract
from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Runner
from layermill.learn.modelfile import Arrays, Header, StoredModel, rebuilding
from layermill.nets.runtime import Predictor, load_predictor, uses_gpu
from layermill.report.figures import curves
from layermill.report.page import Page
from layermill.report.result import Result

# Only training needs torch, so what does is imported where it is used.
if TYPE_CHECKING:
    from layermill.buildings.training.fitting import Fitted
    from layermill.nets.torch_ops import Network

SHIPPED = Path(__file__).with_name("shipped.safetensors")
#: The default threshold. It gives the best mean F1 on the validation scenes, at pixels of 0.13 to 1 m.
MIN_CONFIDENCE = 0.7
#: The pixel size of a new model, in metres, unless its examples are much coarser.
PIXEL_M = 0.25

_NETWORK_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False, repr=False)
class Model(StoredModel, Result):
    """A network that finds buildings. `train` makes one, and `Model.load` opens one.

    Attributes
    ----------
    header : Header
        Its `method` is the pyramid. Its `settings` hold the `encoder`, `coarsest_m` and training's record.
    arrays : dict of ndarray
        The network's weights.
    provenance : Provenance
        The inputs and options that made it.
    """

    workflow = "buildings"
    title = "Building model"

    header: Header
    arrays: dict[str, np.ndarray]
    provenance: Provenance
    _predictors: dict[str, Predictor] = field(default_factory=dict, init=False)

    @classmethod
    def load(cls, model: "PathLike | Self | None" = None) -> Self:
        """Open a model file.

        Parameters
        ----------
        model : path or Model, optional
            A file that `train` wrote, or an open model. The default is the one that comes with layermill.

        Returns
        -------
        Model
            The model. Treat it as read-only: it is shared until its file changes.
        """
        return super().load(SHIPPED if model is None else model)

    def pack(self) -> tuple[Header, Arrays]:
        """Return what the model file holds."""
        return self.header, self.arrays

    @classmethod
    def unpack(cls, header: Header, arrays: dict[str, np.ndarray], provenance: Provenance) -> Self:
        """Rebuild a model from what `pack` returned."""
        model = cls(header, arrays, provenance)
        if not (model.pixel_m > 0.005 and model.coarsest_m > 0):
            raise ValueError("its resolution is not a size")
        return model

    @property
    def pixel_m(self) -> float:
        """The pixel size to which images are resampled, in metres."""
        return float(self.header.resolution_m or "nan")

    @property
    def coarsest_m(self) -> float:
        """The coarsest pixel size that the model was trained for, in metres."""
        return float(self.header.settings["coarsest_m"])

    @property
    def definition(self) -> DeepLab:
        """The network that the weights belong to."""
        return DeepLab(self.header.settings["encoder"], self.header.method)

    def predictor(self, device: str) -> Predictor:
        """Return the function from images to maps in bytes. It is built once, and shared by all threads."""
        device = device if uses_gpu(device) else "cpu"  # what `auto` means may change between calls
        with _NETWORK_LOCK, rebuilding(self.path or "the model"):
            if device not in self._predictors:
                define = partial(resampling_first, self.definition.as_bytes)
                self._predictors[device] = load_predictor(
                    define, self.arrays, [calibration_images()], device, int8=True, headroom=1.0
                )
            return self._predictors[device]

    def detect(self, view: View, near: shapely.Geometry, *, device: str, runner: Runner) -> np.ndarray:
        """Outline the buildings near a geometry, in the pixels of a view that may have any pixel size."""
        own_view = view.at_pixel_size(self.pixel_m)
        found = extract(own_view, self, device, runner, own_view.from_image(view.to_image(near)))
        outlines = found.outlines.load()[found.confidence >= MIN_CONFIDENCE]
        return view.from_image(own_view.to_image(outlines))

    def headline(self) -> dict[str, Any]:
        """Return the network's build, what became of the labels, and the validation scores."""
        facts = {name: value for name, value in self.header.settings.items() if name != "history"}
        return {"pyramid": self.header.method, "resolution_m": self.pixel_m, **facts, **self.header.scores}

    def picture(self) -> Any:
        """Plot the validation score against the training step."""
        steps, scores = self.header.settings.get("history", ([], []))
        return curves(steps, {"validation": scores}, "step", "mean of building and outline IoU")

    def describe(self, page: Page) -> Page:
        """Add the summary and the validation curve to a page."""
        summary = {name.replace("_", " "): value for name, value in self.headline().items()}
        tables = {name: value for name, value in summary.items() if isinstance(value, dict)}
        page.facts({name: value for name, value in summary.items() if name not in tables})
        for caption, table in tables.items():
            page.table([name.replace("_", " ") for name in table], [list(table.values())], caption)
        return page.figure(self.picture(), "Scores on ground that was held out of training.")


ModelLike = PathLike | Model | None


@dataclass(frozen=True)
class StartingPoint:
    """A `model` to fine-tune or, without one, a new network on an encoder's pretrained `weights`."""

    model: Model | None
    encoder: str
    pyramid: str
    weights: PathLike | None = None

    @classmethod
    def of(cls, model: ModelLike, encoder: str | None, pyramid: str | None, weights: PathLike | None) -> Self:
        """Choose the starting point that the options of `train` ask for."""
        if encoder is None and pyramid is None and weights is None:
            trained = Model.load(model)
            return cls(trained, trained.header.settings["encoder"], trained.header.method)
        if model is not None:
            raise OptionError("`model` keeps its own network. Leave out `encoder`, `pyramid` and `weights`.")
        return cls(None, encoder or "resnet18", pyramid or "dentate", weights)

    @property
    def augmentation_strength(self) -> float:
        """From 0 to 1. Fine-tuning serves one sensor, so it alters chips less."""
        return 0.4 if self.model else 0.7

    def pixel_m(self, examples_m: float | None) -> float:
        """Return the pixel size to train at, given that of the examples if it is known."""
        if self.model:
            return self.model.pixel_m
        # Enlarging the examples more than twice would only cost time.
        return max(PIXEL_M, round((examples_m or PIXEL_M) / 2, 3))

    def network(self, seed: int) -> "Network":
        """Build the network with its starting weights."""
        from layermill.buildings.training.network import pretrained_network, trained_network

        if self.model is None:
            return pretrained_network(DeepLab(self.encoder, self.pyramid), self.weights, seed)
        with rebuilding(self.model.path or "the model"):
            return trained_network(self.model.definition, self.model.arrays)

    def trained_model(
        self, fitted: "Fitted", examples_m: float | None, label_counts: dict[str, int], provenance: Provenance
    ) -> Model:
        """Make the model that came of training from here, on examples with pixels of `examples_m`."""
        pixel_m = self.pixel_m(examples_m)
        # A model is trusted on pixels half as large again as its examples', and on all that it knew before.
        coarsest_m = max(1.5 * (examples_m or pixel_m), self.model.coarsest_m if self.model else 0)
        header = Header(
            workflow=Model.workflow,
            method=self.pyramid,
            bands=list(RGB),
            resolution_m=pixel_m,
            classes=["building"],
            scores=fitted.scores,
            settings={
                "encoder": self.encoder,
                "steps": fitted.history.steps,
                "history": [fitted.history.scored_steps, fitted.history.scores],
                "coarsest_m": round(coarsest_m, 2),
                "labels": label_counts,
            },
        )
        return Model(header, fitted.arrays, provenance)
