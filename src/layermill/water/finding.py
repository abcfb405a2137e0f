"""From a measured sheet to each pixel's class, by any method. Costly steps are kept for the next prompt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.water.mask.cleaning import network_mask, wetland_mask, without_inks
from layermill.water.mask.extraction import cluster_mask, colour_mask, stored_mask
from layermill.water.model import Model
from layermill.water.net import unet
from layermill.water.net.evidence import AREA, DASHED, Evidence
from layermill.water.net.inference import PredictorSource, evidence_on_demand, read_evidence
from layermill.water.prompts.colours import OFF, ON, UNSAID, switches
from layermill.water.prompts.edits import Edited
from layermill.water.prompts.prompt import Prompt
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.planes import by_tiles

# The paper keeps two clusters: water and faded water.
_PAPER_CLUSTERS = 2
# On a larger scan, the rivers' outlines need the memory that the network and GDAL's cache would keep.
_LARGE_SCAN_PX = 85_000_000


def unet_of(model: Model | None) -> Model:
    """Return the U-Net that a run with this `model` uses."""
    return model if model and not model.is_sam else Model.shipped()


@dataclass(frozen=True, eq=False)
class Finder:
    """Finds the water on one sheet.

    Attributes
    ----------
    sheet : Sheet
        The scan.
    method : {'auto', 'colour', 'paper'}
        The network, blueness, or the paper's clusters.
    model : Model or None
        A U-Net to use in place of the shipped one, or a slim SAM that corrects the method's mask.
    black : bool
        Whether black lines may be streams.
    device : str
        Where networks run.
    runner : Runner
        Threads and progress.
    """

    sheet: Sheet
    method: str
    model: Model | None
    black: bool
    device: str
    runner: Runner
    _last: dict[object, Edited] = field(default_factory=dict)

    @property
    def sam(self) -> Model | None:
        """The model, if it is a slim SAM."""
        return self.model if self.model and self.model.is_sam else None

    @property
    def _get_predictor(self) -> PredictorSource:
        return partial(unet_of(self.model).predictor, self.device)

    @cached_property
    def evidence(self) -> Evidence:
        """What the U-Net says of each pixel. Under the other methods, it is a second opinion."""
        evidence = read_evidence(self._get_predictor, self.sheet, self.runner, black=self.black)
        if math.prod(self.sheet.grid.shape) > _LARGE_SCAN_PX:
            unet_of(self.model).release()
            for source in self.sheet.whole.raster.sources:
                source.close()
        return evidence

    @property
    def tracing_levels(self) -> Plane:
        """How surely each pixel is water if it may be in any ink, as it may where the user draws a stream."""
        if self.black:
            return self.evidence.levels
        return evidence_on_demand(self._get_predictor, self.sheet, black=True).levels

    @cached_property
    def _wetland(self) -> Plane:
        return wetland_mask(self.evidence, self.sheet.line_width, self.runner)

    @cached_property
    def _with_every_ink(self) -> Plane:
        """The network's own water, which is kept since switching a colour on leaves it as it is."""
        water = network_mask(self.evidence.levels, self.evidence, self.sheet.line_width, self.runner)
        return stored_mask(water, self.sheet, self.runner)

    def water_clusters(self, said: np.ndarray) -> np.ndarray:
        """Return which clusters are water, given what `switches` says of each."""
        automatic = self.sheet.palette.blue.copy()
        if self.method == "paper":
            automatic[_PAPER_CLUSTERS:] = False
        return np.where(said == UNSAID, automatic, said == ON)

    def edited(self, prompts: Sequence[Prompt]) -> Edited:
        """Find the water with the colours that the prompts switch, then make their local edits in order."""
        said = switches(prompts, self.sheet)
        local = tuple(prompt for prompt in prompts if prompt.is_local)
        key = said.tobytes(), local if self.sam else ()  # SAM takes points and boxes as its own prompts
        last = self._last.get(key) or Edited(
            self.sheet, self._classes(said, local), self.evidence.levels, self.tracing_levels
        )
        edited = last.following(local)
        self._last.clear()
        self._last[key] = edited
        return edited

    def _classes(self, said: np.ndarray, marks: Sequence[Prompt]) -> Plane:
        classify = partial(_classes_in, self._water(said, marks), self._wetland, self.evidence, self.sheet)
        return by_tiles(classify, self.sheet.grid.shape, self.runner.local, "Finishing")

    def _water(self, said: np.ndarray, marks: Sequence[Prompt]) -> Plane:
        sheet = self.sheet
        if self.method == "auto" and not self.sam:
            return self._by_network(said)
        if self.method == "paper":
            water = cluster_mask(sheet, self.water_clusters(said), self.runner, descreen=False)
        else:
            water = colour_mask(sheet, self.water_clusters(said), self.runner)
        if self.sam:
            return self.sam.predict(
                sheet, stored_mask(water, sheet, self.runner), marks, self.device, self.runner
            )
        return water

    def _by_network(self, said: np.ndarray) -> Plane:
        """The network's water, less the inks that are switched off, and with all of those switched on."""
        sheet = self.sheet
        rejected = (said == OFF) & ~sheet.palette.background
        if rejected.any():
            pixels = cluster_mask(sheet, rejected, self.runner, descreen=True)
            levels = without_inks(self.evidence.levels, pixels, sheet.line_width, self.runner)
            water = network_mask(levels, self.evidence, sheet.line_width, self.runner)
        else:
            water = self._with_every_ink
        if not (said == ON).any():
            return water
        chosen = colour_mask(sheet, said == ON, self.runner)
        return Computed(water.shape, lambda window: water[window.slices] | chosen[window.slices])


def _classes_in(water: Plane, wetland: Plane, evidence: Evidence, sheet: Sheet, tile: Window) -> np.ndarray:
    classes = wetland[tile.slices] * np.uint8(unet.MARSH)
    wet = water[tile.slices]
    bits = evidence.bits[tile.slices][wet]
    classes[wet] = np.select([bits & AREA > 0, bits & DASHED > 0], [unet.AREA, unet.DASHED], unet.STREAM)
    return classes * sheet.picture.raster.valid[tile.slices] if classes.any() else classes
