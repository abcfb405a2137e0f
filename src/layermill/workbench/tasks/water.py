"""Water: switch colours on and off, and mark what is water and what is not."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from layermill import water
from layermill.water.prompts.colours import switch
from layermill.water.prompts.files import prompts_on, read_prompts
from layermill.water.prompts.prompt import Prompt
from layermill.workbench.folder import Click, unused
from layermill.workbench.layers.looks import Look, Pen
from layermill.workbench.layers.painter import Bounds
from layermill.workbench.layers.rasters import Mask
from layermill.workbench.layers.shapes import Features, Shapes
from layermill.workbench.tasks.task import Task

if TYPE_CHECKING:
    from layermill.water.results import Water
    from layermill.water.sheet.palette import Cluster
    from layermill.workbench.workspace import Workspace

# Stronger than any printed blue, so that found water stands out from missed water.
FOUND = "#0038ff"
PENS = {"water": Pen("#00c2ff", 0.1, "#00c2ff", 2, 13), "not water": Pen("#e11d48", 0.1, "#e11d48", 2, 13)}


class WaterTask(Task):
    """A click holds the fields of a `Prompt`, with its shape as WKT. `{"remove": click}` withdraws one."""

    name, clicks_file, takes_boxes = "water", "prompts.gpkg", True
    layer_opacities = (("Water", 0.7), ("Prompts", 1.0))

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.found: Water | None = None
        self.clusters: list[Cluster] = []
        self.prompts: tuple[Prompt, ...] = ()
        self.tool = "water"

    def click(self, x: float, y: float, reach: float) -> None:
        self._mark(Prompt.point(x, y, water=self.tool == "water"))

    def box(self, bounds: Bounds) -> None:
        self._mark(Prompt.box(*bounds, water=self.tool == "water"))

    def _mark(self, prompt: Prompt) -> None:
        if prompt.shape.intersects(shapely.box(0, 0, *self.grid.shape[::-1])):
            self._record(prompt)

    def switch(self, cluster: "Cluster") -> None:
        assert self.found is not None
        self._record(switch(self.found.sheet, cluster.number - 1, water=not cluster.water))

    def _record(self, prompt: Prompt) -> None:
        self.record(**_as_click(prompt))

    def edits(self, before: Path, after: Path) -> list[Click]:
        if self.found is None:
            return []
        old, new = (prompts_on(read_prompts(path), self.found.sheet) for path in (before, after))
        gone = [prompt for prompt in old if prompt not in new]
        # A trip through map coordinates shifts a shape a little.
        removed = [
            own
            for own in self.prompts
            for prompt in gone
            if replace(own, shape=prompt.shape) == prompt and own.shape.hausdorff_distance(prompt.shape) < 0.5
        ]
        added = [_as_click(prompt) for prompt in new if prompt not in old]
        return [*({"remove": _as_click(prompt)} for prompt in removed), *added]

    def draw_clicks(self) -> None:
        kept: list[Click] = []
        for click in self.clicks:
            kept = (
                [other for other in kept if other != click["remove"]] if "remove" in click else [*kept, click]
            )
        self.prompts = tuple(Prompt(**{**click, "shape": shapely.from_wkt(click["shape"])}) for click in kept)
        placed = [prompt for prompt in self.prompts if prompt.kind != "cluster"]
        look = Look(PENS, np.array([not prompt.water for prompt in placed], int))
        shapes = Shapes(np.array([prompt.shape for prompt in placed], object))
        self.show("Prompts", Features(shapes, look) if placed else None)

    def clicks_writer(self) -> Callable[[Path], object] | None:
        if self.found is None:
            return None
        return partial(replace(self.found, prompts=self.prompts).save_prompts, overwrite=True)

    def update(self) -> None:
        if is_first := self.found is None:
            options = {
                "model": self.workspace.options.model,
                "progress": self.worker.progress,
                **self.reading,
            }
            self.found = water.run(self.one_image, prompts=self.prompts, **options)
            self.take_edits()
            self.save_clicks()
        assert self.found is not None
        if self.found.prompts != self.prompts:
            self.found = self.found.corrected(self.prompts)
        elif not is_first:
            return
        self.clusters = self.found.clusters
        self.show("Water", Mask(self.found.plane, self.grid, "water", FOUND))

    def save_result(self) -> None:
        self.export("water.gpkg", lambda: self.found)

    def save_tiles(self) -> None:
        self.worker.submit("Saving training tiles", self._write_tiles)

    def _write_tiles(self) -> None:
        self.update()
        assert self.found is not None
        # Earlier tiles may have been corrected by hand, so each set has a new folder.
        folder = unused(self.workspace.folder / "tiles")
        self.note = f"Saved {self.found.save_tiles(folder)} training tiles in {folder}"

    def commands(self) -> list[str]:
        options = {
            "prompts": self.clicks_path if self.prompts else None,
            "model": self.workspace.options.model,
        }
        return [self.command("run", **options, output="water.gpkg")]


def _as_click(prompt: Prompt) -> Click:
    return {"shape": prompt.shape.wkt, "label": prompt.label, "kind": prompt.kind, "colour": prompt.colour}


TASK = WaterTask
