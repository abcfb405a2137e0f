"""A trained slim SAM: its file, and its use on whole sheets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import torch

from layermill.gis.components import label_components
from layermill.gis.execution import Runner
from layermill.gis.files import PathLike, Provenance
from layermill.gis.planes import Plane, looked_up, new_plane
from layermill.gis.tiles import Window
from layermill.learn.modelfile import Header, load_model, rebuilding, save_model
from layermill.nets.devices import Device, choose_device, torch_threads
from layermill.nets.weights import load_arrays
from layermill.report.figures import curves
from layermill.report.page import Page
from layermill.water.examples import layers_of, mirrored_out
from layermill.water.morphology import opened
from layermill.water.planes import by_tiles
from layermill.water.prompts import Prompt, shapes_of
from layermill.water.sam import COARSER, HEAD_REACH, SIDE, SlimSam, Top, enlarged
from layermill.water.sheet import Sheet

_OVERLAP = 64
_UNPRINTED = 190
_BROAD_RADIUS = 3  # in line widths
_SPECK_AREA = 5  # in squares of the line width


@dataclass(frozen=True)
class Predictor:
    """A network made ready on a device. Arrays in, arrays out."""

    network: SlimSam
    top: Top
    device: Device

    @classmethod
    def of(cls, network: SlimSam, device: Device) -> "Predictor":
        device.place(network.eval().requires_grad_(False))
        if device.bf16:  # or mixed precision would convert the weights for every tile
            for module in network.sam.vision_encoder.layers.modules():
                if isinstance(module, torch.nn.Linear):
                    module.bfloat16()
        return cls(network, network.top().eval(), device)

    def coarse(self, layers: np.ndarray, prompt: np.ndarray, prompts: Sequence[Prompt] = ()) -> np.ndarray:
        """The decoder's logits for a tile of at most 512 px, with `prompts` in its own pixels."""
        marks = [
            (*xy, p.water) for p in prompts if p.kind == "point" for xy in shapely.get_coordinates(p.shape)
        ]
        points = np.array([marks[:64] or [(0, 0, -1)]], np.float32)
        boxes = shapely.bounds(shapes_of(prompts, ("box",), water=True)[:16]).reshape(1, -1, 4).clip(0, SIDE)
        given = (
            mirrored_out(prompt)[None, None],
            points[..., :2],
            points[..., 2].astype(int),
            boxes.astype(np.float32),
        )
        with torch.inference_mode(), self.device.autocast():
            tokens = self.network.tokens(self.device.tensor(mirrored_out(layers[:3])[None]))
            logits = self.top(tokens, *map(self.device.tensor, given))[0, 0].float().cpu().numpy()
        return logits[: -(-prompt.shape[0] // COARSER), : -(-prompt.shape[1] // COARSER)]

    def fine(self, layers: np.ndarray, prompt: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        """Logits for every pixel of a window of any size."""
        parts = (layers[None], prompt[None, None], coarse[None, None])
        with torch.inference_mode(), self.device.autocast():
            layers_in, prompt_in, coarse_in = (
                self.device.tensor(np.ascontiguousarray(part)) for part in parts
            )
            up = enlarged(coarse_in)[..., : prompt.shape[0], : prompt.shape[1]]
            return self.network.head(layers_in, prompt_in, up)[0, 0].float().cpu().numpy()

    def logits(self, layers: np.ndarray, prompt: np.ndarray) -> np.ndarray:
        return self.fine(layers, prompt, self.coarse(layers, prompt))


@dataclass(frozen=True)
class WaterModel:
    """What `train` returns and `run(model=...)` takes."""

    header: Header
    arrays: Mapping[str, np.ndarray] = field(repr=False)
    provenance: Provenance = field(default_factory=lambda: Provenance("water train"))
    device: str = "auto"
    path: Path | None = None

    @classmethod
    def load(cls, path: PathLike, device: str = "auto") -> "WaterModel":
        return cls(*load_model(path, "water"), device=device, path=Path(path).resolve())

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers read a saved model from shared storage, once each."""
        if self.path is None:
            return WaterModel, (self.header, self.arrays, self.provenance, self.device)
        return _loaded_once, (self.path, self.path.stat().st_mtime_ns, self.device)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        save_model(path, self.header, self.arrays, self.provenance, overwrite=overwrite)

    @cached_property
    def predictor(self) -> Predictor:
        with rebuilding(self.path or "The model"):
            network = SlimSam(self.header.settings["sam"])
            load_arrays(network, self.arrays)
        return Predictor.of(network, choose_device(self.device))

    def predict(self, sheet: Sheet, prompt: Plane, prompts: Sequence[Prompt], runner: Runner) -> Plane:
        """The water on a whole sheet. `prompt` is the colour method's mask."""
        predictor, threshold = self.predictor, self.header.settings["threshold"]

        def refine(tile: Window) -> np.ndarray:
            seen = tile.grown(HEAD_REACH, prompt.shape)
            logits = predictor.fine(
                layers_of(sheet, seen), prompt[seen.slices], coarse[_coarser(seen).slices]
            )
            return (logits[tile.within(seen)] > threshold) | _broad(prompt, tile, sheet.line_width)

        # Several tiles keep the cores busier than several threads on one tile.
        with torch_threads(1 if min(prompt.shape) > SIDE else runner.threads):
            coarse = self._blended(sheet, prompt, prompts, runner)
            mask = by_tiles(refine, sheet.grid.shape, bool, runner.local, "Restoring thin lines")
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
        caption = (
            "Use the model only if it beats the prompt alone. With a blank image it can only copy the prompt."
        )
        page.table(
            ["held-out tiles", "IoU"], ((k.replace("_", " "), v) for k, v in scores["iou"].items()), caption
        )
        steps = np.linspace(0, scores["steps"], len(scores["losses"]))
        return page.figure(curves(steps, {"loss": scores["losses"]}, "step", "focal loss"))


@lru_cache(maxsize=1)
def _loaded_once(path: Path, modified_ns: int, device: str) -> WaterModel:
    return WaterModel.load(path, device)


def _broad(mask: Plane, tile: Window, line_width: float) -> np.ndarray:
    """The broad water that colour found. A network that learned mostly from streams leaves holes in it."""
    radius = round(_BROAD_RADIUS * line_width)
    window = tile.grown(2 * radius, mask.shape)
    return opened(mask[window.slices], radius)[tile.within(window)]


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
    model: WaterModel, sheet: Sheet, prompts: Sequence[Prompt], item: tuple[Window, np.ndarray]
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
    return model.predictor.coarse(layers, prompt, here)
