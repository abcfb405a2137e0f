"""Two dates: find what changed between the first two files."""

from pathlib import Path
from typing import Any

import layermill
from layermill.workbench.layers.vector_files import VectorLayer
from layermill.workbench.tasks.task import Task, command_line
from layermill.workbench.workspace import Workspace

THEMES = {"buildings": "Buildings", "water": "Water", "landuse": "Land use"}


class CompareTask(Task):
    """Its settings are the `theme`, and the names of the files `before` and `after`, and of any `labels`."""

    name = "compare"
    clicks_file = "change.gpkg"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        rasters = (file.paths[0] for file in workspace.images + workspace.class_rasters)
        self.files = {str(path): path for path in [*rasters, *(layer.path for layer in workspace.vectors)]}
        self.change: Any = None
        self._compared: dict[str, Any] | None = None

    @property
    def choices(self) -> dict[str, Any]:
        """The settings, with the first two files as the dates until others are chosen."""
        before, after, *_ = self.files
        settings = {
            key: value for key, value in self.journal.settings.items() if value in {*self.files, *THEMES}
        }
        return {"theme": None, "before": before, "after": after, "labels": None} | settings

    def choose(self, **choices: str | None) -> None:
        """Compare the dates with these settings."""
        self.set(**choices)
        self.catch_up()

    def _arguments(self) -> tuple[list[Path], dict[str, Any]]:
        choices = self.choices
        options = self.workspace.options
        given: dict[str, Any] = {**options.reading, "encoding": options.encoding}
        if choices["theme"] == "landuse":
            given["labels"] = self.files.get(choices["labels"])
        else:
            given["model"] = options.model
        dates = [self.files[choices["before"]], self.files[choices["after"]]]
        return dates, {name: value for name, value in given.items() if value is not None}

    def update(self) -> None:
        choices = self.choices
        if choices["theme"] is None or choices == self._compared:
            return
        dates, options = self._arguments()
        self.change = None
        self._compared = None
        self.result_layers = self.workspace.replace_made(self.name, [], "")
        change = getattr(layermill, choices["theme"]).change(*dates, progress=self.worker.progress, **options)
        found = VectorLayer.of_result(change, self.clicks_path)
        self.result_layers = self.workspace.replace_made(self.name, found, choices["theme"])
        self.change = change
        self._compared = choices

    def save_result(self) -> None:
        """Save the changes."""
        self.export(self.clicks_file, lambda: self.change)

    def commands(self) -> list[str]:
        if self.choices["theme"] is None:
            return []
        dates, options = self._arguments()
        return [command_line([self.choices["theme"], "change"], dates, {**options, "output": "change.gpkg"})]


TASK = CompareTask
