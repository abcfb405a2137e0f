"""Buildings: set the confidence, and accept or reject footprints."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from layermill import buildings
from layermill.buildings.result import MIN_CONFIDENCE, Buildings
from layermill.workbench.layers.looks import Look, Pen
from layermill.workbench.layers.painter import Bounds
from layermill.workbench.layers.shapes import Features, Shapes
from layermill.workbench.tasks.task import Task

if TYPE_CHECKING:
    from layermill.workbench.bench import Bench

PENS = {
    "left out": Pen("#d8dee9", 0, "#d8dee9", 1),
    "found": Pen("#ffb000", 0.25, "#ffb000", 2),
    "accepted": Pen("#16c172", 0.4, "#16c172", 2),
    "rejected": Pen("#e11d48", 0.4, "#e11d48", 2),
}


class BuildingsTask(Task):
    """A click is `{"verdict": "accepted", "rejected" or None, "shapes": [WKT, ...]}`.

    A footprint's shape, unlike its id, still names the same building under another model. The verdict on
    one that the present model does not find stays among the labels.
    """

    name, clicks_file, takes_boxes = "buildings", "review.gpkg", True
    layer_opacities = (("Buildings", 1.0),)

    def __init__(self, bench: "Bench") -> None:
        super().__init__(bench)
        self.found: Buildings | None = None
        self.verdicts: dict[str, list[int]] = {"accept": [], "reject": []}
        self._unmatched: dict[str, str | None] = {}
        self.tool = "accepted"

    @property
    def min_confidence(self) -> float:
        return float(self.journal.settings.get("min_confidence", MIN_CONFIDENCE))

    @property
    def selected(self) -> Buildings:
        assert self.found is not None
        return self.found.select(self.min_confidence, **self.verdicts)

    def set_confidence(self, level: float) -> None:
        self.journal.set(min_confidence=round(level, 2))
        self.draw_clicks()

    def click(self, x: float, y: float, reach: float) -> None:
        if self.found is not None and (row := self._painter.nearest(x, y, reach)) is not None:
            self._judge(np.array([row]))

    def box(self, bounds: Bounds) -> None:
        """Accepting by the box passes over what is left out or rejected."""
        if self.found is not None:
            rows = self._shapes.owners[self._shapes.index.query(shapely.box(*bounds), "intersects")]
            self._judge(rows[self.selected.kept[rows]] if self.tool == "accepted" else rows)

    def _judge(self, rows: np.ndarray) -> None:
        if len(rows):
            shapes = shapely.to_wkt(self._shapes.geometries[rows], 3).tolist()
            self.record(verdict=self.tool if self.tool in PENS else None, shapes=shapes)

    def draw_clicks(self) -> None:
        if self.found is None:
            return
        latest: dict[int, str | None] = {}
        unmatched: dict[str, str | None] = {}
        for click in self.journal.clicks:
            inside = shapely.point_on_surface(shapely.from_wkt(click["shapes"]))
            matched, parts = self._shapes.index.query(inside, "intersects")
            latest |= dict.fromkeys(self._shapes.owners[parts].tolist(), click["verdict"])
            unmatched |= dict.fromkeys(np.delete(click["shapes"], matched).tolist(), click["verdict"])
        self._unmatched = unmatched
        accept, reject = ([row for row in latest if latest[row] == word] for word in ("accepted", "rejected"))
        self.verdicts = {"accept": accept, "reject": reject}
        kinds = self.selected.kept.astype(int)
        kinds[accept], kinds[reject] = 2, 3
        self._painter = Features(self._shapes, Look(PENS, kinds))
        self.show("Buildings", self._painter)

    def clicks_writer(self) -> Callable[[Path], object] | None:
        if self.found is None:
            return None
        (accept, reject), unmatched = self.verdicts.values(), self._unmatched
        shapes = self.found.view.from_image(shapely.from_wkt(np.array(list(unmatched), object)))
        outlines = np.concatenate([self.found.outlines, shapes])
        for row, verdict in enumerate(unmatched.values(), len(self.found.outlines)):
            accept = [*accept, row] if verdict == "accepted" else accept
            reject = [*reject, row] if verdict == "rejected" else reject
        reviewed = replace(self.found, outlines=outlines, confidence=np.ones(len(outlines)))
        return partial(reviewed.save_labels, accept=accept, reject=reject, overwrite=True)

    def update(self) -> None:
        if self.found is not None:
            return
        found = buildings.run(
            self.one_image, model=self.bench.options.model, progress=self.worker.progress, **self.reading
        )
        self._shapes = Shapes(found.view.to_image(found.outlines))
        self._painter = Features(self._shapes, Look(PENS, found.kept.astype(int)))
        self.found = found
        self.draw_clicks()
        self.save_clicks()

    def save_result(self) -> None:
        self.export("buildings.gpkg", lambda: self.selected)

    def commands(self) -> list[str]:
        model = self.bench.options.model
        commands = [
            self.command("run", model=model, min_confidence=self.min_confidence, output="buildings.gpkg")
        ]
        if any(self.verdicts.values()):
            commands.append(self.command("train", labels=self.clicks_path, model=model, output="tuned.model"))
        return commands


TASK = BuildingsTask
