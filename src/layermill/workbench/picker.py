"""The files that the user may pick on the first page, and the bench that is open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from layermill.errors import InputError
from layermill.gis.files import files_behind
from layermill.gis.raster.folders import IMAGE_SUFFIXES, holds_band_files, is_batch
from layermill.gis.raster.products.members import ARCHIVE_SUFFIXES
from layermill.gis.vector.reader import is_vector
from layermill.learn.modelfile import is_model
from layermill.workbench.bench import Bench
from layermill.workbench.opening import holds_cells
from layermill.workbench.words import say
from layermill.workbench.workspace import Options

_OTHER_SUFFIXES = (".hdr", ".bag", ".h5", ".nc", ".asc", ".pdf", ".heic", ".avif", ".points", ".model")
_SUFFIXES = (*IMAGE_SUFFIXES, *ARCHIVE_SUFFIXES, *_OTHER_SUFFIXES, ".safetensors")
_DEPTH_OPTIONS = ("field", "units", "positive", "datum_shift")


class Picker:
    """Given files are opened at once. With none, or with one folder, the user picks from a folder.

    Parameters
    ----------
    files : sequence of Path
        What `view` was given.
    options : Options
        Its options, to which the page may add.
    """

    def __init__(self, files: Sequence[Path], options: Options) -> None:
        self.bench: Bench | None = None
        self._given = list(files)
        if not files or (
            len(files) == 1 and not options.reading.get("mosaic") and _is_plain_folder(files[0])
        ):
            options = replace(options, root=files[0] if files else Path())
        self.options = options

    def start(self) -> None:
        """Open the files that were given, unless the user is to pick some."""
        if self.options.root is None:
            self._start(self._given, self.options, None)

    def entries(self, folder: Path | None) -> list[Path]:
        """List what can be picked in a folder, subfolders first. Without a root it is the given files."""
        if folder is None:
            return self._given
        visible = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
        usable = (entry for entry in visible if self.options.reaches(entry) and _can_be_picked(entry))
        return sorted(usable, key=lambda entry: (not entry.is_dir(), entry.name.casefold()))

    def open(self, picked: Sequence[Path], job: str | None, stated: dict[str, Any]) -> None:
        """Open files in place of those that are open.

        Parameters
        ----------
        picked : sequence of Path
            Of the `entries`. A model and a ``.points`` file among them serve the first image.
        job : str or None
            The workflow to take up.
        stated : dict
            The options that the user has filled in.
        """
        behind = (file for path in picked for file in _files_of(path))
        if outside := next((file for file in behind if not self.options.reaches(file)), None):
            raise InputError(say("{file}: leads outside the folder, so it is not opened.", file=outside.name))
        models = list(filter(is_model, picked))
        points = [path for path in picked if path.suffix.lower() == ".points"]
        files = [path for path in picked if path not in models + points]
        if not files:
            raise InputError(say("Tick at least one image, layer or folder."))
        reading: Any = {
            name: value for name, value in stated.items() if name not in (*_DEPTH_OPTIONS, "encoding")
        }
        options = replace(
            self.options,
            model=models[0] if models else self.options.model,
            encoding=stated.get("encoding", self.options.encoding),
            reading={**self.options.reading, **reading, **({"gcps": points[0]} if points else {})},
            depths={name: stated[name] for name in _DEPTH_OPTIONS if name in stated},
        )
        self._start(files, options, job)

    def _start(self, files: Sequence[Path], options: Options, job: str | None) -> None:
        for worker in self.bench.workers if self.bench else ():
            worker.cancel()
        self.bench = Bench(files, options, job)
        self.bench.worker.submit("Opening the files", self.bench.open)

    def tell(self, message: str) -> None:
        """Show one of the library's warnings on the open bench."""
        if self.bench is not None:
            self.bench.tell(message)


def _is_plain_folder(path: Path) -> bool:
    """A product, a folder of one image's band files and a folder of cells each open as they are."""
    return path.is_dir() and is_batch(path) and not holds_band_files(path) and not _is_exchange_set(path)


def _is_exchange_set(path: Path) -> bool:
    return any(any(path.glob(pattern)) for pattern in ("*.000", "CATALOG.031", "ENC_ROOT")) and holds_cells(
        path
    )


def _can_be_picked(entry: Path) -> bool:
    return entry.is_dir() or entry.name.lower().endswith(_SUFFIXES) or is_vector(entry)


def _files_of(path: Path) -> Iterator[Path]:
    """Yield all that opening a path may read: a folder's links, a VRT's members, a Shapefile's parts."""
    yield from files_behind([path, *(path.rglob("*") if path.is_dir() else ())])
