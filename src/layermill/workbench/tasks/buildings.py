"""Buildings: set the confidence, and accept or reject footprints."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from layermill import buildings
from layermill.buildings.polygons.footprints import LAYER
from layermill.buildings.results import MIN_CONFIDENCE, Buildings
from layermill.gis.vector.reader import read_vector, shapes_on_grid
from layermill.gis.vector.stored_shapes import StoredShapes
from layermill.workbench.folder import Click
from layermill.workbench.layers.looks import Look, Pen
from layermill.workbench.layers.painter import Bounds
from layermill.workbench.layers.shapes import Features, Shapes
from layermill.workbench.tasks.task import ImageTask
from layermill.workbench.tasks.verdicts import Review
from layermill.workbench.workspace import Workspace

PENS = {
    "left out": Pen("#d8dee9", 0, "#d8dee9", 1),
    "found": Pen("#ffb000", 0.25, "#ffb000", 2),
    "accepted": Pen("#16c172", 0.4, "#16c172", 2),
    "rejected": Pen("#e11d48", 0.4, "#e11d48", 2),
}


class BuildingsTask(ImageTask):
    """A click is `{"verdict": "accepted", "rejected" or None, "shapes": [WKT, ...]}`.

    A footprint's shape, unlike its id, still names the same building under another model. With `"drawn"`,
    the shapes come from an edit to the file of clicks, and stand in for the candidates under them.
    """

    name = "buildings"
    clicks_file = "review.gpkg"
    takes_boxes = True
    layer_opacities = (("Buildings", 1.0),)
    # Set with `found`: its outlines in the image's pixels, and it with the user's own shapes.
    _candidates: Shapes
    _reviewed: Buildings

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.found: Buildings | None = None
        self.verdicts: dict[str, list[int]] = {"accept": [], "reject": []}
        self.tool = "accepted"

    @property
    def min_confidence(self) -> float:
        return float(self.journal.settings.get("min_confidence", MIN_CONFIDENCE))

    @property
    def selected(self) -> Buildings:
        return self._reviewed.select(self.min_confidence, **self.verdicts)

    def set_confidence(self, level: float) -> None:
        self.set(min_confidence=round(level, 2))
        self.draw_clicks()

    def set_tool(self, tool: str) -> None:
        """Choose the verdict that a click gives."""
        self.tool = tool

    def click(self, x: float, y: float, reach: float) -> None:
        if self.found is not None:
            self._judge(np.array(self._painter.nearest(x, y, reach)[:1], int))

    def box(self, bounds: Bounds) -> None:
        """Judge the footprints that lie mostly in the box, and not neighbours that it merely touches."""
        if self.found is not None:
            box = shapely.box(*bounds)
            rows = self._painter.shapes.touching(box)
            shapes = self._painter.shapes.geometries[rows]
            self._judge(rows[shapely.area(shapes & box) > shapely.area(shapes) / 2])

    def _judge(self, rows: np.ndarray) -> None:
        if len(rows):
            shapes = shapely.to_wkt(self._painter.shapes.geometries[rows], 3).tolist()
            self.record(verdict=self.tool if self.tool in PENS else None, shapes=shapes)

    def edits(self, before: Path, after: Path) -> list[Click]:
        if self.found is None:
            return []
        old, new = self._read_review(before), self._read_review(after)
        cleared = [{"verdict": None, "shapes": [shape]} for shape in old if shape not in new]
        changed = [(shape, verdict) for shape, verdict in new.items() if old.get(shape) != verdict]
        return cleared + [
            {"verdict": v, "shapes": [shape], "drawn": shape not in old} for shape, v in changed
        ]

    def _read_review(self, path: Path) -> dict[str, str]:
        """The verdict on each shape. As in `train`, what is not rejected is a building."""
        review = read_vector(path, prefer=LAYER)
        shapes, statuses = shapes_on_grid(review, self.grid), review.get("status", [None] * len(review))
        return {
            shapely.to_wkt(part, 3): "rejected" if str(status) == "rejected" else "accepted"
            for shape, status in zip(shapes, statuses, strict=True)
            for part in shapely.get_parts(shape)
            if part.area
        }

    def draw_clicks(self) -> None:
        if self.found is None:
            return
        review = Review(self._candidates)
        for click in self.clicks:
            apply = review.draw if click.get("drawn") else review.judge
            apply(shapely.from_wkt(click["shapes"]), click["verdict"])
        shown, own = review.standing(), np.array(list(review.own), object)
        verdicts = np.array([*map(review.verdicts.get, shown), *review.own.values()], object)
        accept, reject = (np.flatnonzero(verdicts == word).tolist() for word in ("accepted", "rejected"))
        outlines = [self.found.outlines[shown], self.found.view.from_image(own)]
        self._reviewed = replace(
            self.found,
            stored_outlines=StoredShapes(outlines),
            confidence=np.append(self.found.confidence[shown], np.ones(len(own))),
        )
        self.verdicts = {"accept": accept, "reject": reject}
        kinds = self.selected.kept.astype(int)
        kinds[accept], kinds[reject] = 2, 3
        shapes = Shapes(np.append(self._candidates.geometries[shown], own)) if len(own) else self._candidates
        self._painter = Features(shapes, Look(PENS, kinds))
        self.show("Buildings", self._painter)

    def clicks_writer(self) -> Callable[[Path], object] | None:
        if self.found is None:
            return None
        accept, reject = self.verdicts.values()
        return partial(self._reviewed.save_labels, accept=accept, reject=reject, overwrite=True)

    def update(self) -> None:
        if self.found is not None:
            return
        found = buildings.run(
            self.one_image, model=self.workspace.options.model, progress=self.worker.progress, **self.reading
        )
        self._reviewed, self._candidates = found, Shapes(found.view.to_image(found.outlines))
        self._painter = Features(self._candidates, Look(PENS, found.kept.astype(int)))
        self.found = found
        self.take_edits()
        self.draw_clicks()
        self.save_clicks()

    def save_result(self) -> None:
        self.export("buildings.gpkg", lambda: self.selected)

    def commands(self) -> list[str]:
        model = self.workspace.options.model
        commands = [
            self.command("run", model=model, min_confidence=self.min_confidence, output="buildings.gpkg")
        ]
        if any(self.verdicts.values()):
            commands.append(self.command("train", labels=self.clicks_path, model=model, output="tuned.model"))
        return commands


TASK = BuildingsTask
