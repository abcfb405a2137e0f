"""A trained slim SAM: its file, and its use on whole sheets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from layermill.gis.files import PathLike, Provenance
from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, looked_up, new_plane
from layermill.gis.tiles import Window
from layermill.learn.modelfile import Header, load_model, rebuilding, save_model
from layermill.nets.devices import choose_device, torch_threads
from layermill.nets.weights import load_arrays
from layermill.report.figures import curves
from layermill.report.page import Page
from layermill.water.mask.prompts import Prompt
from layermill.water.sam.inputs import SIDE, layers_of, prompt_of
from layermill.water.sam.predictor import Predictor
from layermill.water.sam.slim_sam import COARSER, HEAD_REACH, SlimSam
from layermill.water.sam.thresholds import Thresholds
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.planes import mask_by_tiles

_OVERLAP = 64
_UNPRINTED = 190
_SPECK_AREA = 5  # in squares of the line width


@dataclass(frozen=True, repr=False)
class Model:
    """What `train` returns and `run(model=...)` takes."""

    header: Header
    arrays: Mapping[str, np.ndarray]
    provenance: Provenance = field(default_factory=lambda: Provenance("water train"))
    device: str = "auto"
    path: Path | None = None

    @classmethod
    def load(cls, path: PathLike, device: str = "auto") -> "Model":
        return cls(*load_model(path, "water"), device=device, path=Path(path).resolve())

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers read a saved model from shared storage, once each."""
        if self.path is None:
            return Model, (self.header, self.arrays, self.provenance, self.device)
        return _loaded_once, (self.path, self.path.stat().st_mtime_ns, self.device)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        save_model(path, self.header, self.arrays, self.provenance, overwrite=overwrite)

    @cached_property
    def predictor(self) -> Predictor:
        with rebuilding(self.path or "The model"):
            network = SlimSam(self.header.settings["sam"])
            load_arrays(network, self.arrays)
        return Predictor.of(network, choose_device(self.device))

    @property
    def thresholds(self) -> Thresholds:
        with rebuilding(self.path or "The model"):
            return Thresholds(
                *(float(self.header.settings["thresholds"][name]) for name in Thresholds._fields)
            )

    def predict(self, sheet: Sheet, by_colour: Plane, prompts: Sequence[Prompt], runner: Runner) -> Plane:
        """The water on a whole sheet, given the colour method's mask."""
        predictor, thresholds, prompt = self.predictor, self.thresholds, prompt_of(by_colour, sheet)
        if sheet.grey:  # there is no colour to defer to
            thresholds = thresholds._replace(add=min(thresholds.add, 0))

        def refine(tile: Window) -> np.ndarray:
            seen = tile.grown(HEAD_REACH, prompt.shape)
            given = prompt[seen.slices]
            logits = predictor.fine(layers_of(sheet, seen), given, coarse[_coarser(seen).slices])
            return thresholds.water(logits, given)[tile.within(seen)]

        # Several tiles keep the cores busier than several threads on one tile.
        with torch_threads(1 if min(prompt.shape) > SIDE else runner.threads):
            coarse = self._blended(sheet, prompt, prompts, runner)
            mask = mask_by_tiles(refine, sheet.grid.shape, runner.local, "Restoring thin lines")
        pieces = label_components(mask, runner)
        kept = pieces.sizes >= _SPECK_AREA * sheet.line_width**2
        kept[0] = False
        return looked_up(pieces.ids, kept)

    def _blended(self, sheet: Sheet, prompt: Plane, prompts: Sequence[Prompt], runner: Runner) -> Plane:
        """The decoder's logits for overlapping tiles, each fading into the next."""
        whole = Window.whole(sheet.grid.shape)
        corners = Window(0, 0, max(whole.bottom - _OVERLAP, 1), max(whole.right - _OVERLAP, 1)).split(
            SIDE - _OVERLAP
        )
        windows = [Window(t.top, t.left, t.top + SIDE, t.left + SIDE).overlap(whole) for t in corners]
        items = ((window, prompt[window.slices]) for window in windows)
        blended = new_plane(_coarser(whole).shape, np.float32)
        outcomes = runner.map(
            partial(_coarse_tile, self, sheet, tuple(prompts)), items, "Running SAM", len(windows)
        )
        for window, logits in zip(windows, outcomes, strict=True):
            down = _fade(len(logits), window.top > 0, window.bottom < whole.bottom)
            across = _fade(logits.shape[1], window.left > 0, window.right < whole.right)
            blended[_coarser(window).slices] += logits * np.outer(down, across)
        return blended

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.header.method,
            **{k: v for k, v in self.header.scores.items() if k != "losses"},
        }

    def report(self) -> Page:
        scores, page = self.header.scores, Page("Slim SAM for water", self.provenance)
        page.facts({k.replace("_", " "): v for k, v in scores.items() if not isinstance(v, list | dict)})
        caption = "The prompt alone is the colour method. With a blank image a model can only copy it."
        page.table(
            ["held-out tiles", "IoU"], ((k.replace("_", " "), v) for k, v in scores["iou"].items()), caption
        )
        steps = np.linspace(0, scores["steps"], len(scores["losses"]))
        return page.figure(curves(steps, {"loss": scores["losses"]}, "step", "loss"))


@lru_cache(maxsize=1)
def _loaded_once(path: Path, modified_ns: int, device: str) -> Model:
    return Model.load(path, device)


def _coarser(window: Window) -> Window:
    return Window(
        window.top // COARSER,
        window.left // COARSER,
        -(-window.bottom // COARSER),
        -(-window.right // COARSER),
    )


def _fade(length: int, fades_in: bool, fades_out: bool) -> np.ndarray:
    """Weights along one side of a tile. Those of two tiles that overlap add up to 1."""
    steps, weights = _OVERLAP // COARSER, np.ones(length, np.float32)
    ramp = (np.arange(steps) + 0.5) / steps
    if fades_in:
        weights[:steps] = ramp
    if fades_out:
        weights[-steps:] = ramp[::-1]
    return weights


def _coarse_tile(
    model: Model, sheet: Sheet, prompts: Sequence[Prompt], item: tuple[Window, np.ndarray]
) -> np.ndarray:
    window, prompt = item
    layers = layers_of(sheet, window)
    if not prompt.any() and layers[:3].min() > _UNPRINTED:
        return np.full(_coarser(window).shape, -4, np.float32)
    box = shapely.box(window.left, window.top, window.right, window.bottom)
    here = [
        Prompt(shapely.transform(p.shape, lambda xy: xy - (window.left, window.top)), p.label, p.kind)
        for p in prompts
        if p.shape.intersects(box)
    ]
    return model.predictor.coarse(model.predictor.tokens(layers), prompt, here)
