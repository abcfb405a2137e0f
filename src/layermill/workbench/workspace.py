"""What the page and the workflows share: the opened files, the work folder and the messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layermill.gis.georef.grid import Grid
from layermill.gis.raster.options import ReadOptions
from layermill.workbench.layers.painter import Bounds, Layer
from layermill.workbench.layers.raster_files import RasterFile

if TYPE_CHECKING:
    from layermill.workbench.layers.vector_files import VectorLayer

_MOST_MESSAGES = 6


@dataclass(frozen=True)
class Options:
    """Those of `view` that concern the files and the workflows.

    Attributes
    ----------
    depths : dict
        How to read depths: `field`, `units`, `positive` and `datum_shift`.
    root : Path, optional
        The folder outside which nothing is read.
    """

    work: Path
    model: Path | None = None
    scale: Sequence[float] | None = None
    encoding: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    depths: dict[str, Any] = field(default_factory=dict)
    root: Path | None = None

    def reaches(self, path: Path) -> bool:
        """Tell whether a file may be read, wherever its links lead."""
        return self.root is None or path.resolve().is_relative_to(self.root.resolve())

    @property
    def depth_reading(self) -> dict[str, Any]:
        """The options with which the chart verbs read their sources."""
        shared = {name: self.reading.get(name) for name in ("crs", "nodata")}
        given = {**shared, "encoding": self.encoding, **self.depths}
        return {name: value for name, value in given.items() if value is not None}


class Workspace:
    """The opened files by what they hold, the `folder` that keeps the clicks, and the `messages`.

    Everything is drawn in the pixels of `frame`, which is the first image's grid if there is an image.
    """

    def __init__(self, files: Sequence[Path], options: Options) -> None:
        self.files = files
        self.options = options
        self.frame: Grid | None = None
        self.home: Bounds | None = None  # the first view
        self.images: list[RasterFile] = []
        self.class_rasters: list[RasterFile] = []
        self.vectors: list[VectorLayer] = []
        self.depth_sources: list[Path] = []
        self.photo_sources: list[Path] = []
        self.file_layers: list[Layer] = []
        #: The layers of results that the workflows have made, by the workflow's name.
        self.made_layers: dict[str, list[Layer]] = {}
        self._made_vectors: dict[str, Sequence[VectorLayer]] = {}
        self.folder = options.work
        self.messages: tuple[str, ...] = ()
        self.good_news: set[str] = set()
        self.listeners: list[Callable[[], None]] = []

    @property
    def image(self) -> RasterFile | None:
        """The image that clicks work on."""
        return self.images[0] if self.images else None

    def changed(self) -> None:
        """Tell the listeners to redraw. Any thread may call this."""
        for listener in tuple(self.listeners):
            listener()

    def tell(self, message: str, *, good: bool = False) -> None:
        """Show a message, unless it is already shown. A `good` one does not look like an error."""
        if good:
            self.good_news.add(message)
        if message not in self.messages:
            self.messages = (*self.messages, message)[-_MOST_MESSAGES:]
            self.changed()

    def dismiss(self, message: str) -> None:
        """Take a message away."""
        self.messages = tuple(other for other in self.messages if other != message)
        self.changed()

    def as_layers(self, found: "Sequence[VectorLayer]", name: str) -> list[Layer]:
        """Draw a file's vector layers in the frame. The first file of all sets the frame."""
        layers: list[Layer] = []
        for each in found:
            self.frame = self.frame or each.frame()
            number = len(self.file_layers) + len(layers)
            layers.append(each.layer(self.frame, name, number, over_image=bool(self.images)))
        self.home_on(layers)
        return layers

    def replace_made(self, workflow: str, found: "Sequence[VectorLayer]", name: str) -> list[Layer]:
        """Put a workflow's result in place of its last, so that it can be reviewed. Return its layers."""
        self.made_layers[workflow] = self.as_layers(found, name)
        earlier = self._made_vectors.get(workflow, ())
        self.vectors = [*(layer for layer in self.vectors if layer not in earlier), *found]
        self._made_vectors[workflow] = found
        return self.made_layers[workflow]

    def home_on(self, layers: Sequence[Layer]) -> None:
        """Make the first layers that are shown the first view."""
        if layers and self.home is None:
            left, top, right, bottom = zip(*(layer.painter.bounds for layer in layers), strict=True)
            self.home = min(left), min(top), max(right), max(bottom)
