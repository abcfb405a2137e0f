"""Land use: choose a scale, name classes, click objects."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from layermill.landuse.figures import colours_for
from layermill.landuse.labelling import METHOD, Doubt, Labelling, Mark, changes, uncovered
from layermill.workbench.folder import Click
from layermill.workbench.layers.looks import Look, Pen
from layermill.workbench.layers.rasters import Classes, Outlines
from layermill.workbench.layers.sampling import Sampler
from layermill.workbench.layers.shapes import Features, Shapes
from layermill.workbench.tasks.task import ImageTask
from layermill.workbench.words import say
from layermill.workbench.workspace import Workspace

if TYPE_CHECKING:
    from layermill.landuse.accuracy.validation import Validation
    from layermill.landuse.results import LandUse


class LandUseTask(ImageTask):
    """A click is `{"add": name}`, `{"rename": name, "to": name}` or `{"label": name, "shape": WKT}`.

    A name of None removes the class, or erases the labels under the shape.
    """

    name = "landuse"
    clicks_file = "labels.gpkg"
    layer_opacities = (("Land use", 0.55), ("Objects", 0.5), ("Labels", 1.0))

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.session: Labelling | None = None
        self.colours: dict[str, str] = {}
        self.marks: list[Mark] = []
        self.labelled: list[Mark] = []
        self.mapped: LandUse | None = None
        self.accuracy: Validation | None = None
        self.doubts: list[Doubt] = []
        self._outlines: list[Outlines] = []
        self._map_colours: dict[str, str] = {}
        self._mapped_marks: list[Mark] | None = None
        self._validated_marks: list[Mark] | None = None

    @property
    def chosen(self) -> str | None:
        """The class that a click gives. None erases, and an empty name means that none is chosen."""
        chosen = self.journal.settings.get("class", "")
        return chosen if chosen is None or chosen in self.colours else ""

    @property
    def level(self) -> int:
        assert self.session is not None
        if "scale" not in self.journal.settings:
            return self.session.estimated_level
        return int(np.abs(np.subtract(self.session.scales, self.journal.settings["scale"])).argmin())

    @property
    def validated(self) -> bool:
        """Whether `accuracy` is that of the present labels."""
        return self._validated_marks == self.marks

    @property
    def highlights(self) -> list[Any]:
        return [doubt.shape for doubt in self.doubts]

    def set_level(self, level: int) -> None:
        assert self.session is not None
        self.set(scale=self.session.scales[level])
        self.show("Objects", self._outlines[level])
        self.catch_up()

    def choose(self, name: str | None) -> None:
        """Make clicks give this class, or with None erase."""
        self.journal.set(**{"class": name})
        self.workspace.changed()

    def _as_listed(self, name: str) -> str:
        """Classes match in any letter case, so the list must not hold two that the map would join."""
        return next((listed for listed in self.colours if listed.casefold() == name.casefold()), name)

    def add_class(self, name: str) -> None:
        """Add a class, or choose it if it is there."""
        if name := self._as_listed(name.strip()):
            self.choose(name)
            if name not in self.colours:
                self.record(add=name)

    def rename(self, name: str, to: str) -> None:
        """Rename a class. A name that is taken joins the two classes, and an empty one changes nothing."""
        to = to.strip()
        to = to if to.casefold() == name.casefold() else self._as_listed(to)
        if to and to != name:
            chosen = self.chosen
            self.record(rename=name, to=to)
            self.choose(to if chosen == name else chosen)

    def remove(self, name: str) -> None:
        """Remove a class with its labels."""
        self.choose(self.chosen)
        self.record(rename=name, to=None)

    def click(self, x: float, y: float, reach: float) -> None:
        if self.session is None:
            self.note = say("The objects are not ready yet.")
        elif self.chosen == "":
            self.note = say("Choose a class first.") if self.colours else say("Name a class first.")
        elif outline := self.session.outline(self.level, x, y):
            self.record(label=self.chosen, shape=outline.wkt)

    def edits(self, before: Path, after: Path) -> list[Click]:
        if self.session is None:
            return []
        marks = changes(self.session.read_marks(before), self.session.read_marks(after))
        return [{"label": name, "shape": shape.wkt} for shape, name in marks]

    def draw_clicks(self) -> None:
        names: list[Any] = []
        marks: list[Mark] = []
        for click in self.clicks:
            if "add" in click:
                names.append(click["add"])
            elif "rename" in click:
                renamed = {click["rename"]: click["to"]}
                names = [renamed.get(name, name) for name in names]
                marks = [Mark(shape, renamed.get(name, name)) for shape, name in marks]
            else:
                marks.append(Mark(shapely.from_wkt(click["shape"]), click["label"]))
        spellings: dict[str, str] = {}
        for name in filter(None, [*names, *(mark.name for mark in marks)]):
            spellings.setdefault(name.casefold(), name)
        names = list(spellings.values())
        marks = [Mark(shape, name and spellings[name.casefold()]) for shape, name in marks]
        self.colours, self.marks, self.labelled = colours_for(names), marks, uncovered(marks)
        pens = {name: Pen(colour, 0.9, "#ffffff", 1.3) for name, colour in self.colours.items()}
        look = Look(pens, np.array([names.index(mark.name) for mark in self.labelled], int))
        shapes = Shapes(np.array([mark.shape for mark in self.labelled], object))
        self.show("Labels", Features(shapes, look) if self.labelled else None)

    def clicks_writer(self) -> Callable[[Path], object] | None:
        if self.session is None:
            return None
        return partial(
            self.session.save_labels,
            labels=self.session.labels(self.marks),
            colours=self.colours,
            overwrite=True,
        )

    def update(self) -> None:
        session = (self.session or self._segment()).measured()
        marks = self.marks
        labels = session.labels(marks)
        if labels["class"].nunique() < 2:
            self.mapped, self.accuracy, self.doubts, self._mapped_marks = None, None, [], None
            self._validated_marks = None
            self.show("Land use", None)
            return
        if self.mapped is None or marks != self._mapped_marks:
            self.mapped, self._mapped_marks = session.classify(labels), marks
            self._draw_map(self.mapped)
        elif self.colours != self._map_colours:
            self._draw_map(self.mapped)

    def follow_up(self) -> None:
        session, marks = self.session, self._mapped_marks
        if session and self.mapped and marks:
            self.doubts = session.least_certain(self.mapped, marks, self.level)
            self.worker.progress("Checking the accuracy", 0)
            if marks != self._validated_marks:
                self.accuracy, self._validated_marks = session.validation(session.labels(marks)), marks

    def _segment(self) -> Labelling:
        scale = self.workspace.options.scale
        session = Labelling(self.image, scale=scale, progress=self.worker.progress, **self.reading)
        self._pieces = Sampler.of_plane(session.hierarchy.pieces, self.grid, self.grid)
        self._outlines = [Outlines(self._pieces, table) for table in session.hierarchy.tables]
        # Load the tracer now, so that the first click need not.
        session.outline(0, self.grid.shape[1] / 2, self.grid.shape[0] / 2)
        self.session = session
        self.take_edits()
        self.show("Objects", self._outlines[self.level])
        self.save_clicks()
        return session

    def _draw_map(self, mapped: "LandUse") -> None:
        assert self.session is not None
        names, self._map_colours = [kind.name for kind in mapped.model.classes], self.colours
        legend = {name: self.colours.get(name, own) for name, own in zip(names, mapped.colours, strict=True)}
        level = self.session.scales.index(min(mapped.model.class_scales.values()))
        self.show(
            "Land use", Classes(self._pieces, legend, mapped.ranks[self.session.hierarchy.tables[level]])
        )

    def save_result(self) -> None:
        self.export("landuse.gpkg", self._in_the_colours_shown)

    def _in_the_colours_shown(self) -> "LandUse | None":
        if self.mapped is None:
            return None
        model = self.mapped.model
        classes = tuple(replace(each, colour=self.colours.get(each.name)) for each in model.classes)
        return replace(self.mapped, model=replace(model, classes=classes))

    def commands(self) -> list[str]:
        if self.session is None:
            return []
        scales = [f"{scale:.12g}" for scale in self.session.scales]
        if self.mapped is None:
            return [self.command("segment", scale=scales, output="objects.gpkg")]
        return [
            self.command("run", labels=self.clicks_path, method=METHOD, scale=scales, output="landuse.gpkg")
        ]


TASK = LandUseTask
