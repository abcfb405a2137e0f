"""What the three workflows have in common: a journal of clicks, work in the background, layers, commands."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from layermill.errors import InputError
from layermill.gis.raster.folders import is_batch
from layermill.gis.vector.reader import OneLayer
from layermill.workbench.folder import Click, Journal, replace_own, was_edited
from layermill.workbench.layers.painter import Bounds, Layer, Painter
from layermill.workbench.worker import Worker, reported
from layermill.workbench.workspace import Workspace


class Task:
    """The journal is the truth. `update` works out the result from it, and `save_clicks` the file of clicks.

    Positions are in the image's pixels.
    """

    name: str
    #: The file that the workflow's command reads the clicks from.
    clicks_file: str
    #: From the bottom up, each with its opacity at first.
    layer_opacities: tuple[tuple[str, float], ...]
    takes_boxes = False

    def __init__(self, workspace: Workspace) -> None:
        assert workspace.image is not None
        self.workspace, self.image, self.reading = workspace, workspace.image.paths, workspace.options.reading
        self.grid = workspace.image.raster.grid
        self.journal = Journal(workspace.folder / f"{self.name}.jsonl")
        self.clicks_path = workspace.folder / self.clicks_file
        # Saving has a thread of its own, so that it neither waits for long work nor is cancelled with it.
        self.worker, self.saver = Worker(workspace.changed), Worker(workspace.changed)
        self.note = ""
        self._layers: dict[str, Layer] = {}
        self._as_written = self.clicks_path.with_name(f".{self.clicks_file}")
        self._taken: list[Click] = []

    def update(self) -> None:
        raise NotImplementedError

    def follow_up(self) -> None:
        """Work that comes after the result is shown, and that the next click cuts short."""

    def clicks_writer(self) -> Callable[[Path], object] | None:
        """What writes the present clicks to a file, once there is enough to do so."""
        raise NotImplementedError

    def edits(self, before: Path, after: Path) -> list[Click]:
        """The clicks that turn one version of the file of clicks into another."""
        raise NotImplementedError

    def draw_clicks(self) -> None:
        """Show the journal's clicks at once, before the result follows."""
        raise NotImplementedError

    def click(self, x: float, y: float, reach: float) -> None:
        raise NotImplementedError

    def box(self, bounds: Bounds) -> None:
        raise NotImplementedError

    def commands(self) -> list[str]:
        raise NotImplementedError

    @property
    def one_image(self) -> Any:
        """The image, for the workflows that would take several files as a batch."""
        if is_batch(self.image) and not self.reading.get("mosaic"):
            raise InputError(
                f"{self.image[0]}: is a folder. Open one image, or add `mosaic=True` for adjoining tiles."
            )
        return self.image

    @property
    def highlights(self) -> list[Any]:
        """Shapes to draw the eye to."""
        return []

    @property
    def layers(self) -> list[Layer]:
        return [self._layers[name] for name, _ in self.layer_opacities if name in self._layers]

    def show(self, name: str, painter: Painter | None) -> None:
        if painter is None:
            self._layers.pop(name, None)
        else:
            opacity = dict(self.layer_opacities)[name]
            self._layers.setdefault(name, Layer(name, painter, opacity)).painter = painter
        self.workspace.changed()

    def record(self, **click: Any) -> None:
        self.take_edits()
        self.journal.add(**click)
        self.refresh()

    def take_edits(self) -> None:
        """What was changed in the file of clicks, say in QGIS, joins the journal as `{"edits": [...]}`."""
        if self.saver.stage or not (self._as_written.exists() and was_edited(self.clicks_path)):
            return
        with reported(f"Reading {self.clicks_path}", self.workspace.tell):
            edits = self.edits(self._as_written, self.clicks_path)
            if edits and edits != self._taken:  # a file that QGIS has locked is not yet rewritten
                self.journal.add(edits=edits)
                self._taken = edits
                self.draw_clicks()
                self.workspace.tell(f"Your edits to {self.clicks_path} were taken up.")

    @property
    def clicks(self) -> list[Click]:
        """The journal's clicks, with each set of edits spelled out."""
        return [part for click in self.journal.clicks for part in click.get("edits", [click])]

    def undo(self) -> None:
        """Edits that were not yet taken up come first, and nothing is undone before they are seen."""
        if not (count := len(self.journal.clicks)):
            return
        self.take_edits()
        if len(self.journal.clicks) == count:
            self.journal.undo()
        self.refresh()

    def refresh(self) -> None:
        self.note = ""
        self.draw_clicks()
        self.catch_up()
        self.save_clicks()

    def catch_up(self) -> None:
        self.worker.submit("Updating", self._update_fully)

    def _update_fully(self) -> None:
        self.update()
        with self.worker.giving_way():
            self.follow_up()

    def save_clicks(self) -> None:
        self.saver.submit("Saving", self._write_clicks)

    def _write_clicks(self) -> None:
        if (self.journal.clicks or self.clicks_path.exists()) and (write := self.clicks_writer()):
            replace_own(self.clicks_path, lambda path: (write(path), shutil.copyfile(path, self._as_written)))
            self._taken = []

    def export(self, name: str, result: Callable[[], Any]) -> None:
        """Save a result in the work folder, once it is up to date with the clicks."""

        def save() -> None:
            self.update()
            replace_own(path := self.workspace.folder / name, partial(result().save, overwrite=True))
            self.note = f"Saved {path}"

        self.worker.submit(f"Saving {name}", save)

    def command(self, verb: str, **options: object) -> str:
        """The command line of a verb on the image. Options that are None are left out."""
        words = ["layermill", self.name, verb, *map(str, self.image)]
        layer = area.layer if isinstance(area := self.reading.get("area"), OneLayer) else None
        for name, value in {**self.reading, "layer": layer, **options}.items():
            if value is not None:
                flag = "-o" if name == "output" else f"--{name.replace('_', '-')}"
                listed = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
                words += [flag] if value is True else [flag, listed]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
