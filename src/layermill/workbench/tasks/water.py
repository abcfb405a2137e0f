"""Water: trace lines, fill outlines, erase pieces, and switch inks on for the whole sheet."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from layermill.workbench.tasks.task import ImageTask
from layermill.workbench.words import say
from layermill.workbench.workspace import Workspace

if TYPE_CHECKING:
    from layermill.water.results import Water
    from layermill.water.sheet.palette import Cluster

# Stronger than any printed blue, so that found water stands out from missed water.
FOUND = "#0038ff"
WETLAND = "#00a86b"
PENS = {"water": Pen("#00c2ff", 0.1, "#00c2ff", 2, 13), "not water": Pen("#e11d48", 0.1, "#e11d48", 2, 13)}


class WaterTask(ImageTask):
    """A click holds the fields of a `Prompt`, with its shape as WKT. `{"remove": click}` withdraws one."""

    name = "water"
    clicks_file = "prompts.gpkg"
    takes_boxes = True
    layer_opacities = (("Wetlands", 0.35), ("Water", 0.7), ("Prompts", 1.0))

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.found: Water | None = None
        self.prompts: tuple[Prompt, ...] = ()
        self.tool = "fill"
        self._found_without_black = False
        self._ticks: list[Cluster] = []
        self._ticked_for: tuple[Prompt, ...] | None = None
        self._vertices: list[tuple[float, float]] = []
        self._traced: list[shapely.LineString] = []
        self._preview: shapely.LineString | None = None

    @property
    def clusters(self) -> "list[Cluster]":
        """The sheet's colours, ticked as the clicks have them, even before the result has followed."""
        if self.found is None:
            return []
        if self._ticked_for != self.prompts:
            self._ticks = replace(self.found, prompts=self.prompts).clusters
            self._ticked_for = self.prompts
        return self._ticks

    @property
    def follows_pointer(self) -> bool:  # type: ignore[override]
        """Whether a trace is under way."""
        return self.tool == "trace" and bool(self._vertices)

    @property
    def highlights(self) -> list[Any]:
        if not self.follows_pointer:
            return []
        return [shapely.Point(self._vertices[-1]), *self._traced, *filter(None, [self._preview])]

    @property
    def without_black(self) -> bool:
        """Whether to leave out the streams that would be found in black, so that they can be traced."""
        return bool(self.journal.settings.get("without_black"))

    def leave_out_black(self, without_black: bool) -> None:
        """Find the water anew, without or with the streams in black."""
        self.set(without_black=without_black)
        self.catch_up()

    def set_tool(self, tool: str) -> None:
        """Take up another tool, and finish a trace that is under way."""
        self.key("Enter")
        self.tool = tool

    def click(self, x: float, y: float, reach: float) -> None:
        if not self._is_on_sheet(shapely.Point(x, y)):
            return
        if self.tool == "trace":
            self._add_vertex(x, y)
        elif self.tool == "remove":
            self._remove_at(shapely.Point(x, y), reach)
        elif self.tool == "ink":
            self._record(Prompt.colour_at(x, y))
        else:
            self._record(Prompt.point(x, y, water=self.tool == "fill"))

    def box(self, bounds: Bounds) -> None:
        if self.tool in ("fill", "erase") and self._is_on_sheet(shapely.box(*bounds)):
            self._record(Prompt.box(*bounds, water=self.tool == "fill"))

    def hover(self, x: float, y: float) -> None:
        vertices = self._vertices[-1:]
        if self.found and vertices and self._is_on_sheet(shapely.Point(x, y)) and vertices != [(x, y)]:
            self._preview = self.found.traced([*vertices, (x, y)])

    def key(self, name: str) -> None:
        if name not in ("Enter", "Escape"):
            return
        vertices = self._vertices
        self._vertices = []
        self._traced = []
        self._preview = None
        if name == "Enter" and len(vertices) > 1:
            self._record(Prompt.line(vertices))

    def _add_vertex(self, x: float, y: float) -> None:
        if self._vertices[-1:] == [(x, y)]:
            return
        if self._vertices and self.found:
            self._traced = [*self._traced, self.found.traced([self._vertices[-1], (x, y)])]
        self._vertices.append((x, y))
        self._preview = None

    def _remove_at(self, place: shapely.Point, reach: float) -> None:
        """Take back the nearest mark. Within a box, a point or a line comes before the box."""
        placed = [prompt for prompt in self.prompts if prompt.kind != "cluster"]
        if near := [prompt for prompt in placed if prompt.shape.distance(place) <= 1.5 * reach]:
            nearest = min(near, key=lambda prompt: (prompt.shape.area, prompt.shape.distance(place)))
            self.record(remove=_as_click(nearest))

    def _is_on_sheet(self, shape: shapely.Geometry) -> bool:
        return shape.intersects(shapely.box(0, 0, *self.grid.shape[::-1]))

    def switch(self, number: int) -> None:
        """Switch one of `clusters` on if it is off, and off if it is on."""
        assert self.found is not None
        is_water = next(cluster.water for cluster in self.clusters if cluster.number == number)
        self._record(switch(self.found.sheet, number - 1, water=not is_water))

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
        without_black = self.without_black
        if is_first := self.found is None or without_black != self._found_without_black:
            options = {
                "black": False if without_black else None,
                "model": self.workspace.options.model,
                "progress": self.worker.progress,
                **self.reading,
            }
            self.found = water.run(self.one_image, prompts=self.prompts, **options)
            self._found_without_black = without_black
            self._ticked_for = None
            self.take_edits()
            self.save_clicks()
        assert self.found is not None
        if self.found.prompts != self.prompts:
            self.found = self.found.corrected(self.prompts)
        elif not is_first:
            return
        self.show("Wetlands", Mask(self.found.wetland_plane, self.grid, "wetland", WETLAND))
        self.show("Water", Mask(self.found.plane, self.grid, "water", FOUND))

    def save(self, stage: str, write: Callable[[], str]) -> None:
        """A trace that is under way is on the screen, so it is finished and saved too."""
        self.key("Enter")
        super().save(stage, write)

    def save_result(self) -> None:
        self.export("water.gpkg", lambda: self.found)

    def save_tiles(self) -> None:
        self.save("Saving training tiles", self._write_tiles)

    def _write_tiles(self) -> str:
        assert self.found is not None
        # Earlier tiles may have been corrected by hand, so each set has a new folder.
        folder = unused(self.workspace.folder / "tiles")
        return say(
            "Saved {count} training tiles in {folder}", count=self.found.save_tiles(folder), folder=folder
        )

    def commands(self) -> list[str]:
        options = {
            "prompts": self.clicks_path if self.prompts else None,
            "model": self.workspace.options.model,
            "no_black": self.without_black or None,
        }
        return [self.command("run", **options, output="water.gpkg")]


def _as_click(prompt: Prompt) -> Click:
    return {"shape": prompt.shape.wkt, "label": prompt.label, "kind": prompt.kind, "colour": prompt.colour}


TASK = WaterTask
