"""What the page and the workflows share: the image, the work folder and the messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from layermill.gis.raster.reader import ReadOptions
from layermill.workbench.layers.raster_files import RasterFile

_MOST_MESSAGES = 6


@dataclass(frozen=True)
class Options:
    """Those of `view` that concern the files and the workflows."""

    work: Path
    model: Path | None = None
    scale: Sequence[float] | None = None
    encoding: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)


class Workspace:
    """The `image` that clicks work on, the `folder` that keeps them, and the `messages` for the user."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.image: RasterFile | None = None
        self.folder = options.work
        self.messages: tuple[str, ...] = ()
        self.listeners: list[Callable[[], None]] = []

    def changed(self) -> None:
        """Tell the listeners to redraw. Any thread may call this."""
        for listener in tuple(self.listeners):
            listener()

    def tell(self, message: str) -> None:
        """Show a message, unless it is already shown."""
        if message not in self.messages:
            self.messages = (*self.messages, message)[-_MOST_MESSAGES:]
            self.changed()

    def dismiss(self, message: str) -> None:
        """Take a message away."""
        self.messages = tuple(other for other in self.messages if other != message)
        self.changed()
