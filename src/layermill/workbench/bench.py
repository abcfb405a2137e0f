"""One set of opened files, and the workflow in hand."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from layermill.workbench.folder import earlier_folder
from layermill.workbench.layers.painter import Finding, Layer, Painter
from layermill.workbench.layers.rasters import Picture, Tones
from layermill.workbench.opening import open_files
from layermill.workbench.words import say
from layermill.workbench.worker import Worker
from layermill.workbench.workspace import Options, Workspace

if TYPE_CHECKING:
    from layermill.workbench.tasks.task import Task

#: Each has a module of its name in `tasks` and in `page`.
WORKFLOWS = {
    "landuse": "Land use",
    "water": "Water",
    "buildings": "Buildings",
    "chart": "Chart",
    "photos": "Photos",
    "compare": "Two dates",
    "review": "Review",
}


class Bench(Workspace):
    """A workspace with its workflows' tasks.

    Parameters
    ----------
    files : sequence of Path
        What to open.
    options : Options
        How to read them.
    job : str, optional
        The workflow to take up. The default is the one last used on these files.
    """

    def __init__(self, files: Sequence[Path], options: Options, job: str | None = None) -> None:
        super().__init__(files, options)
        self.workflow: str | None = None
        self.tasks: dict[str, Task] = {}
        self.worker = Worker(self.changed)
        self._job = job
        self._shown_workflow: str | None = None

    @property
    def task(self) -> "Task | None":
        """None while the chosen workflow is loading too, so that no click goes to the one before."""
        return self.tasks.get(self.workflow or "")

    @property
    def offered(self) -> list[str]:
        """The workflows that these files can be used for."""
        dated = {
            *(file.paths[0] for file in self.images + self.class_rasters),
            *(v.path for v in self.vectors),
        }
        is_possible = {
            **dict.fromkeys(("landuse", "water", "buildings"), self.images),
            "chart": self.depth_sources,
            "photos": self.photo_sources,
            "compare": len(dated) > 1 and not self.depth_sources,
            "review": any(layer.queue for layer in self.vectors),
        }
        return [name for name in WORKFLOWS if is_possible[name]]

    @property
    def layers(self) -> list[Layer]:
        """From the bottom up. The last workflow's layers stay on the Inspect tab, to be queried."""
        task = self.tasks.get(self._shown_workflow or "")
        return task.stacked_on(self.file_layers) if task else list(self.file_layers)

    @property
    def workers(self) -> list[Worker]:
        """All that may be at work."""
        return [self.worker, *(task.worker for task in self.tasks.values())]

    def painter(self, number: int) -> Painter | None:
        """What now draws the layer of this number."""
        return next((layer.painter for layer in self.layers if layer.number == number), None)

    def open(self) -> None:
        """Read the files, then take up the job, or the workflow that was last used on them."""
        open_files(self, self.files, self.worker, as_photos=self._job == "photos")
        if not self.workflow:
            self.choose(self._first_workflow())
        if self.folder != self.options.work and (earlier := earlier_folder(self.folder)):
            message = (
                "{earlier} holds clicks on a file of the same name or content. If it is this one, "
                "rename that folder to {name} and start again."
            )
            self.tell(say(message, earlier=earlier, name=self.folder.name))

    def _first_workflow(self) -> str | None:
        offered = self.offered
        if self._job in offered:
            return self._job
        if self._job:
            self.tell(say("These files do not suit the job “{job}”.", job=say(WORKFLOWS[self._job])))
        journals = {name: self.folder / f"{name}.jsonl" for name in offered}
        if used := [name for name, path in journals.items() if path.exists()]:
            return max(used, key=lambda name: journals[name].stat().st_mtime)
        return "photos" if "photos" in offered and not self.file_layers else None

    def choose(self, workflow: str | None) -> None:
        """Take up one of `WORKFLOWS`, or none. The first time, its work starts."""
        self.workflow = workflow
        self._shown_workflow = workflow or self._shown_workflow
        if workflow is not None and workflow not in self.tasks:
            self.worker.submit("Loading", partial(self._load, workflow))
        self.changed()

    def _load(self, workflow: str) -> None:
        if workflow not in self.tasks:
            task = import_module(f"layermill.workbench.tasks.{workflow}").TASK(self)
            self.tasks[workflow] = task
            task.take_edits()
            task.refresh()

    def tone(self, layer: Layer, tones: Tones) -> None:
        """Show an image with other bands or another stretch."""
        self.worker.submit("Stretching", partial(_tone, layer, tones))

    def identify(self, x: float, y: float, reach: float) -> list[tuple[str, Finding]]:
        """What each visible layer has under a click, from the top down."""
        visible = (layer for layer in reversed(self.layers) if layer.visible)
        return [(layer.name, finding) for layer in visible for finding in layer.painter.identify(x, y, reach)]


def _tone(layer: Layer, tones: Tones) -> None:
    if isinstance(layer.painter, Picture):
        layer.painter = layer.painter.toned(tones)
