"""What the workflows have in common: a journal of clicks, work in the background, layers and commands."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from layermill.errors import InputError
from layermill.gis.raster.folders import is_batch
from layermill.gis.vector.reader import OneLayer
from layermill.workbench.folder import Click, Journal, replace_own, was_edited
from layermill.workbench.layers.painter import Bounds, Layer, Painter
from layermill.workbench.words import say
from layermill.workbench.worker import Worker, reported
from layermill.workbench.workspace import Workspace


class Task:
    """The journal is the truth. `update` works out the result from it, and `save_clicks` the file of clicks.

    Positions are in the pixels of the workspace's frame.
    """

    name: str
    #: The file that the workflow's command reads the clicks from.
    clicks_file: str
    #: From the bottom up, each with its opacity at first.
    layer_opacities: tuple[tuple[str, float], ...] = ()
    takes_boxes = False
    #: Whether `hover` wants to hear of the pointer.
    follows_pointer = False

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.journal = Journal(workspace.folder / f"{self.name}.jsonl")
        self.clicks_path = workspace.folder / self.clicks_file
        # Saving has a thread of its own, so that it neither waits for long work nor is cancelled with it.
        self.worker = Worker(workspace.changed)
        self.saver = Worker(workspace.changed)
        self.note = ""
        #: A result's own layers, which lie under those of `show`.
        self.result_layers: list[Layer] = []
        self._layers: dict[str, Layer] = {}
        self._as_written = self.clicks_path.with_name(f".{self.clicks_file}")
        self._taken: list[Click] = []

    def update(self) -> None:
        """Bring the result up to date with the clicks."""

    def follow_up(self) -> None:
        """Do the work that comes after the result is shown, and that the next click cuts short."""

    def clicks_writer(self) -> Callable[[Path], object] | None:
        """Return what writes the present clicks to a file, once there is enough to do so."""
        return None

    def edits(self, before: Path, after: Path) -> list[Click]:
        """Return the clicks that turn one version of the file of clicks into another."""
        return []

    def draw_clicks(self) -> None:
        """Show the journal's clicks at once, before the result follows."""

    def click(self, x: float, y: float, reach: float) -> None:
        """Act on a click, which may miss what it means by `reach`."""

    def box(self, bounds: Bounds) -> None:
        """Act on a box."""

    def hover(self, x: float, y: float) -> None:
        """Preview what a click here would do."""

    def key(self, name: str) -> None:
        """Act on a key. A double click counts as Enter."""

    def commands(self) -> list[str]:
        """Return the command lines that repeat the result."""
        return []

    @property
    def highlights(self) -> list[Any]:
        """Shapes to draw the eye to."""
        return []

    def stacked_on(self, file_layers: list[Layer]) -> list[Layer]:
        """Return all that the map shows while this task is in hand, from the bottom up."""
        own = [self._layers[name] for name, _ in self.layer_opacities if name in self._layers]
        return [*file_layers, *self.result_layers, *own]

    def show(self, name: str, painter: Painter | None) -> None:
        """Draw one of `layer_opacities` anew, or take it off the map."""
        if painter is None:
            self._layers.pop(name, None)
        else:
            opacity = dict(self.layer_opacities)[name]
            self._layers.setdefault(name, Layer(name, painter, opacity)).painter = painter
        self.workspace.changed()

    def record(self, **click: Any) -> None:
        """Keep a click, and bring everything up to date. One that repeats the last changes nothing."""
        self.take_edits()
        if self.journal.clicks[-1:] != (click,):
            self.journal.add(**click)
        self.refresh()

    def set(self, **settings: Any) -> None:
        """Keep a setting, after which what was saved is no longer what is shown."""
        self.journal.set(**settings)
        self.note = ""

    def take_edits(self) -> bool:
        """Add what was changed in the file of clicks, say in QGIS, as one step. Tell whether anything was."""
        if self.saver.stage or not (self._as_written.exists() and was_edited(self.clicks_path)):
            return False
        with reported(f"Reading {self.clicks_path}", self.workspace.tell):
            edits = self.edits(self._as_written, self.clicks_path)
            if edits and edits != self._taken:  # a file that QGIS has locked is not yet rewritten
                self.journal.add(edits=edits)
                self._taken = edits
                self.draw_clicks()
                self.workspace.tell(
                    say("Your edits to {file} were taken up.", file=self.clicks_path), good=True
                )
                return True
        return False

    @property
    def clicks(self) -> list[Click]:
        """The journal's clicks, with each set of edits spelled out."""
        return [part for click in self.journal.clicks for part in click.get("edits", [click])]

    def undo(self) -> None:
        """Take back the last click. Edits that were not yet taken up come first, and stay."""
        if self.journal.clicks and not self.take_edits():
            self.journal.undo()
        self.refresh()

    def redo(self) -> None:
        """Bring back the click that was last undone."""
        if self.journal.undone and not self.take_edits():
            self.journal.redo()
        self.refresh()

    def refresh(self) -> None:
        """Show the clicks, and start on their result and their file."""
        self.note = ""
        self.draw_clicks()
        self.catch_up()
        self.save_clicks()

    def catch_up(self) -> None:
        """Start on the result."""
        self.worker.submit("Updating", self._update_fully)

    def _update_fully(self) -> None:
        self.update()
        with self.worker.giving_way():
            self.follow_up()

    def save_clicks(self) -> None:
        """Start on the file of clicks."""
        self.saver.submit("Saving", self._write_clicks)

    def _write_clicks(self) -> None:
        if (self.journal.clicks or self.clicks_path.exists()) and (write := self.clicks_writer()):
            replace_own(self.clicks_path, write)
            shutil.copyfile(self.clicks_path, self._as_written)
            self._taken = []

    def save(self, stage: str, write: Callable[[], str]) -> None:
        """Call `write` once the result is up to date with every click and edit, and show what it says."""

        def job() -> None:
            state = self.journal.version
            self.update()
            note = write()
            self.note = note if self.journal.version == state else ""
            with self.worker.giving_way():
                self.follow_up()

        if self.take_edits():
            self.refresh()
        self.worker.submit(stage, job)

    def export(self, name: str, result: Callable[[], Any]) -> None:
        """Save a result in the work folder."""

        def write() -> str:
            path = self.workspace.folder / name
            if (made := result()) is None:
                raise InputError(say("There is nothing to save yet."))
            replace_own(path, partial(made.save, overwrite=True))
            return say("Saved {file}", file=path)

        self.save(say("Saving {file}", file=name), write)


class ImageTask(Task):
    """A task on the workspace's first image."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        assert workspace.image is not None
        self.image = workspace.image.paths
        self.reading = workspace.options.reading
        self.grid = workspace.image.raster.grid

    @property
    def one_image(self) -> Any:
        """The image, for the workflows that would take several files as a batch."""
        if is_batch(self.image) and not self.reading.get("mosaic"):
            raise InputError(
                f"{self.image[0]}: is a folder. Open one image, or add `mosaic=True` for adjoining tiles."
            )
        return self.image

    def command(self, verb: str, **options: object) -> str:
        """Return the command line of a verb on the image."""
        area = self.reading.get("area")
        layer = area.layer if isinstance(area, OneLayer) else None
        return command_line([self.name, verb], self.image, {**self.reading, "layer": layer, **options})


def command_line(words: Sequence[str], files: Sequence[Path], options: Mapping[str, object]) -> str:
    """Spell out a command for this computer's shell. Options that are None are left out."""
    parts = ["layermill", *words, *map(str, files)]
    for name, value in options.items():
        if value is not None:
            flag = "-o" if name == "output" else f"--{name.replace('_', '-')}"
            listed = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            parts += [flag] if value is True else [flag, listed]
    return subprocess.list2cmdline(parts) if os.name == "nt" else shlex.join(parts)
