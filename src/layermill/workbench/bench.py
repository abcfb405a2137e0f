"""All that one run of the workbench holds: the files as layers, the workflow in hand, and messages."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from layermill.gis.georef.grid import Grid
from layermill.gis.vector.reader import is_vector
from layermill.gis.vector.tables import TABLE_SUFFIXES
from layermill.workbench.folder import earlier_folder, folder_for
from layermill.workbench.layers.painter import Bounds, Finding, Layer, Painter
from layermill.workbench.layers.raster_files import RasterFile
from layermill.workbench.layers.rasters import Picture, Tones
from layermill.workbench.worker import Worker, reported
from layermill.workbench.workspace import Options, Workspace

if TYPE_CHECKING:
    from layermill.workbench.tasks.task import Task

WORKFLOWS = {"landuse": "Land use", "water": "Water", "buildings": "Buildings"}


class Bench(Workspace):
    """The first picture is the `image`. Its grid is the `frame` in whose pixels everything is drawn."""

    def __init__(self, files: Sequence[Path], options: Options) -> None:
        super().__init__(options)
        self.files = files
        self.frame: Grid | None = None
        self.home: Bounds | None = None  # the first view
        self.workflow: str | None = None
        self.tasks: dict[str, Task] = {}
        self.worker = Worker(self.changed)
        self._file_layers: list[Layer] = []

    @property
    def task(self) -> "Task | None":
        """None while the chosen workflow is loading too, so that no click goes to the one before."""
        return self.tasks.get(self.workflow or "")

    @property
    def layers(self) -> list[Layer]:
        """From the bottom up."""
        return [*self._file_layers, *(task.layers if (task := self.task) else ())]

    @property
    def workers(self) -> list[Worker]:
        return [self.worker, *(task.worker for task in self.tasks.values())]

    def painter(self, number: int) -> Painter | None:
        """What now draws the layer of this number."""
        return next((layer.painter for layer in self.layers if layer.number == number), None)

    def open(self) -> None:
        """Read the files, then take up the workflow that was last used on this image."""
        vectors = [path for path in self.files if _holds_features(path)]
        self._open_rasters([path for path in self.files if path not in vectors])
        for path in vectors:
            if self.worker.progress(f"Opening {path.name}", 0):
                with reported(f"Opening {path}", self.tell):
                    self._open_vector(path)
        journals = {name: self.folder / f"{name}.jsonl" for name in WORKFLOWS if self.image}
        if (used := [name for name, path in journals.items() if path.exists()]) and not self.workflow:
            self.choose(max(used, key=lambda name: journals[name].stat().st_mtime))
        if self.image and (earlier := earlier_folder(self.folder)):
            self.tell(
                f"{earlier} holds clicks on an image of the same name or content. If it is this one, "
                f"rename that folder to {self.folder.name} and start again."
            )

    def _open_rasters(self, paths: list[Path]) -> None:
        opened, reading = [], self.options.reading.copy()
        for group in [paths] if paths and reading.get("mosaic") else [[path] for path in paths]:
            with reported(f"Opening {group[0]}", self.tell):
                opened.append(RasterFile.open(group, reading))
                if opened[-1].is_picture:  # control points are those of one image
                    reading.pop("gcps", None)
        for file in sorted(opened, key=lambda file: not file.is_picture):
            with reported(f"Opening {file.paths[0]}", self.tell):
                layers = file.layers(self.frame or file.raster.grid)
                if self.frame is None and file.is_picture:
                    main = [source.paths[0] for source in file.raster.sources]
                    self.image, self.folder = file, folder_for(main, file.paths[0].stem, self.options.work)
                self.frame = self.frame or file.raster.grid
                self._add(layers)
                if isinstance(layers[0].painter, Picture):  # while the browser is still starting
                    layers[0].painter.sampler.preview()

    def _open_vector(self, path: Path) -> None:
        from layermill.workbench.layers.vector_files import read_layers

        layers: list[Layer] = []
        for found in read_layers(path, self.options.reading.get("crs"), self.options.encoding):
            with reported(f"Opening {path}", self.tell):
                self.frame, number = self.frame or found.frame(), len(self._file_layers) + len(layers)
                layers.append(found.layer(self.frame, number, over_image=self.image is not None))
        self._add(layers)

    def _add(self, layers: list[Layer]) -> None:
        if layers and self.home is None:
            left, top, right, bottom = zip(*(layer.painter.bounds for layer in layers), strict=True)
            self.home = min(left), min(top), max(right), max(bottom)
        self._file_layers += layers
        self.changed()

    def choose(self, workflow: str | None) -> None:
        """Take up one of `WORKFLOWS`, or none. The first time, its work starts."""
        self.workflow = workflow
        if workflow is not None and workflow not in self.tasks:
            self.worker.submit("Loading", partial(self._load, workflow))
        self.changed()

    def _load(self, workflow: str) -> None:
        if workflow not in self.tasks:
            task = import_module(f"layermill.workbench.tasks.{workflow}").TASK(self)
            self.tasks[workflow] = task
            task.refresh()

    def tone(self, layer: Layer, tones: Tones) -> None:
        self.worker.submit("Stretching", partial(_tone, layer, tones))

    def identify(self, x: float, y: float, reach: float) -> list[tuple[str, Finding]]:
        """What each visible layer has under a click, from the top down."""
        found = [(layer.name, layer.painter.identify(x, y, reach)) for layer in self.layers if layer.visible]
        return [(name, finding) for name, finding in reversed(found) if finding]


def _tone(layer: Layer, tones: Tones) -> None:
    if isinstance(layer.painter, Picture):
        layer.painter = layer.painter.toned(tones)


def _holds_features(path: Path) -> bool:
    """Also a chart cell, and a packed table such as survey.csv.xz."""
    return is_vector(path) or path.suffix == ".000" or Path(path.stem).suffix.lower() in TABLE_SUFFIXES
