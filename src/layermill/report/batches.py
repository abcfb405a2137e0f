"""Several sheets or scenes as one result. A bad file is listed, and the others are finished."""

import errno
import io
import logging
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from layermill.errors import InputError, LayermillError, OptionError
from layermill.gis.files import PathLike, Provenance, check_output, existing, writing
from layermill.gis.notes import collecting_notes
from layermill.gis.parallel.remote import PROCESS
from layermill.gis.parallel.runner import Runner, attempt
from layermill.gis.raster.folders import IMAGE_SUFFIXES
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.resuming import FileStamp, fingerprint
from layermill.gis.vector.geopackage import Layer, Parts, place_written, write_layers, written_layers
from layermill.gis.vector.tables import write_table
from layermill.report.page import Card, Page
from layermill.report.result import Result

log = logging.getLogger(__name__)

SUMMARY_FILE = "summary.csv"

_SINGLE_FILE_SUFFIXES = (*IMAGE_SUFFIXES, ".shp", ".csv", ".parquet")
_THUMBNAIL_PX = (480, 480)
_FLAGGED_ABOVE_DOUBT = 0.5
_DRAFT_STEM = "result"
_MIXED_CRS = (
    "only some of the inputs have a CRS, so it cannot share one file with the first. "
    "Give a folder as the output, or georeference them all."
)


class ImageResult(Protocol):
    """What a batch needs of each image's result."""

    @property
    def doubt(self) -> float:
        """How much this result needs a look, from 0 to 1."""

    def summary(self) -> Mapping[str, Any]: ...

    def save(self, path: PathLike, *, overwrite: bool = False) -> None: ...

    def _repr_png_(self) -> bytes | None: ...


Each = TypeVar("Each", bound=ImageResult)


class _Image(NamedTuple):
    """One input. Its `stamps` tell a resumed run that the file, or one that it draws on, has changed."""

    file: Path
    stamps: list[FileStamp]


class _Finished(NamedTuple):
    """What comes back of one image's result, from this process or a worker's."""

    row: dict[str, Any]
    contents: dict[str, np.ndarray]  # the bytes of the output and its sidecars, by suffix
    thumbnail: np.ndarray | None
    warnings: list[str]
    process: str  # the one that has logged the warnings already


@dataclass(repr=False)
class Batch(Result, Generic[Each]):
    """The results of several images, worked out when the batch is saved, summarised or iterated.

    No image's result is held in memory. Iterating yields each good image's name and result in turn.

    Parameters
    ----------
    files : sequence of Path
        The images.
    run_one : callable
        Makes one image's result from its path and a `Runner`. It must pickle to run on a cluster.
    provenance : Provenance
        The call that made the batch.
    runner : Runner
        Where the images are worked on.
    form : str
        The extension of each image's output in a folder, unless `save` is given another.
    spell_options : callable
        Respells the option names in the summary's messages. The command line turns them into its flags.
    """

    files: Sequence[Path]
    run_one: Callable[[Path, Runner], Each]
    provenance: Provenance
    runner: Runner
    form: str = ".gpkg"
    spell_options: Callable[[str], str] = str
    _rows: dict[str, dict[str, Any]] = field(default_factory=dict, init=False)
    _thumbnails: dict[str, np.ndarray] = field(default_factory=dict, init=False)
    _wants_thumbnails: bool = field(default=False, init=False)

    def __iter__(self) -> Iterator[tuple[str, Each]]:
        for number, (name, file) in enumerate(self._named_files, 1):
            log.info("%s (%d of %d)", file.name, number, len(self.files))
            result = attempt(lambda file: self.run_one(existing(file), self.runner), file)
            if isinstance(result, Exception):
                self._record_failure(name, file, result)
                continue
            self._record(name, _summary_row(result))
            yield name, result

    def rows(self) -> list[dict[str, Any]]:
        """Summarise each image.

        Returns
        -------
        list of dict
            One row for each image, all with the same keys: `source`, `doubt`, the result's own figures
            and `error`. Failures come first, then the most doubtful.
        """
        if len(self._rows) < len(self.files):
            self._run_unsaved()
        keys = dict.fromkeys(key for row in self._rows.values() for key in row if key != "error")
        ranked = sorted(self._rows.values(), key=lambda row: (not row["error"], -(row["doubt"] or 0)))
        return [{key: row.get(key) for key in (*keys, "error")} for row in ranked]

    @property
    def failures(self) -> dict[str, str]:
        """The error message of each image that failed, by its name."""
        return {row["source"]: row["error"] for row in self.rows() if row["error"]}

    def headline(self) -> dict[str, Any]:
        """Return the numbers of images and of failures, and the `rows`."""
        return {"images": len(self.files), "failed": len(self.failures), "results": self.rows()}

    def to_table(self) -> pd.DataFrame:
        """Return the `rows` as a table."""
        return pd.DataFrame(self.rows())

    def save(self, path: PathLike, *, overwrite: bool = False, form: str | None = None) -> None:
        """Write the results to one GeoPackage or to a folder.

        Parameters
        ----------
        path : path
            A ``.gpkg``, whose features then carry `source`. Any other name is a folder, which gets one
            file for each image and ``summary.csv``.
        overwrite : bool
            Replace files that exist. An input is never replaced.
        form : str, optional
            The extension of the files in a folder, such as ``'tif'``. The default is a GeoPackage.
        """
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix == ".gpkg":
            self._save_joint(path, overwrite)
        elif path.is_file() or (suffix in _SINGLE_FILE_SUFFIXES and not path.is_dir()):
            raise OptionError(f"{path}: several results go to a folder or to one .gpkg. Name one of those.")
        else:
            self._save_each(path, "." + (form or self.form).lstrip("."), overwrite)
        self.runner.forget()  # all is done, even if the run ends by reporting bad files

    def report(self) -> Page:
        """Make the report: the `rows`, and a small picture of each result.

        Returns
        -------
        Page
            A page that is filled in when it is saved. Ask for it before saving the batch, and each image
            is worked out once for both.
        """
        self._wants_thumbnails = True
        title = f"{self.provenance.verb.capitalize()}: {len(self.files)} images"
        return Page(title, self.provenance).later(self.describe)

    def describe(self, page: Page) -> Page:
        """Add the table and the gallery to a page, and return the page."""
        self._wants_thumbnails = True
        rows = self.rows()
        if not self._thumbnails and not all(row["error"] for row in rows):
            as_saved = dict(self._rows)  # only saving finds the images that cannot share a file
            self._run_unsaved()
            self._rows = as_saved
        page.table([key.replace("_", " ") for key in rows[0]], (list(row.values()) for row in rows))
        return page.gallery(
            Card(self._thumbnails[row["source"]], row["source"], flagged=row["doubt"] > _FLAGGED_ABOVE_DOUBT)
            for row in rows
            if not row["error"] and row["source"] in self._thumbnails
        )

    @cached_property
    def _named_files(self) -> list[tuple[str, Path]]:
        return list(zip(distinct_names(self.files), self.files, strict=True))

    @cached_property
    def _images(self) -> list[_Image]:
        option_files = Provenance.of("", **self.provenance.options).inputs
        images = []
        for file in self.files:
            stamps = fingerprint([*self._files_of(file), *option_files])
            images.append(_Image(file.absolute() if self.runner.is_remote else file, stamps))
        return images

    def _files_of(self, file: Path) -> Sequence[Path]:
        """List an image's file with its sidecars and, for a VRT, its members."""
        with suppress(InputError):
            return inspect_raster(file).paths
        return [file]

    def _record(self, name: str, row: Mapping[str, Any]) -> None:
        messages = {key: self.spell_options(value) for key, value in row.items() if isinstance(value, str)}
        self._rows[name] = {"source": name, **row, **messages}

    def _record_failure(self, name: str, file: Path, error: Exception) -> None:
        message = str(error) if isinstance(error, LayermillError) else f"{type(error).__name__}: {error}"
        if file.name not in message:
            message = f"{file}: {message}"
        log.error("%s", message)
        log.debug("%s", "".join(traceback.format_exception(error)))
        self._record(name, {"doubt": None, "error": message})

    def _run_unsaved(self) -> None:
        for _ in self._run(form=None):
            pass

    def _run(self, form: str | None) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        """Work through the images. Yield each good one's name, and the bytes of its files by suffix."""
        job = partial(_finish, self.run_one, form, self._wants_thumbnails)
        outcomes = self.runner.map_jobs(job, self._images, "Files")
        for number, ((name, file), outcome) in enumerate(zip(self._named_files, outcomes, strict=True), 1):
            if isinstance(outcome, Exception):
                self._record_failure(name, file, outcome)
                continue
            if outcome.process != PROCESS or not log.hasHandlers():
                for warning in outcome.warnings:
                    log.warning("%s", warning)
            log.info("%s is done (%d of %d).", name, number, len(self.files))
            self._record(name, outcome.row)
            if outcome.thumbnail is not None:
                self._thumbnails[name] = outcome.thumbnail
            yield name, outcome.contents

    @cached_property
    def _inputs_by_identity(self) -> dict[object, Path]:
        """Every file that is read, indexed so that checking many outputs against them stays quick."""
        read = [Path(stamp.path) for image in self._images for stamp in image.stamps]
        return {_file_identity(path): path for path in [*read, *self.provenance.inputs]}

    def _check_output(self, path: Path, overwrite: bool) -> None:
        same_file = self._inputs_by_identity.get(_file_identity(path))
        check_output(path, overwrite=overwrite, inputs=[same_file] if same_file else [])

    def _save_each(self, folder: Path, form: str, overwrite: bool) -> None:
        self._check_output(folder / SUMMARY_FILE, overwrite)
        for name, _ in self._named_files:
            self._check_output(folder / (name + form), overwrite or self.runner.resumes)
        for name, contents in self._run(form):
            path = folder / (name + form)
            is_written = path.is_file() and path.read_bytes() == contents[form].data  # by an interrupted run
            with writing(path, Provenance(self.provenance.verb), overwrite=overwrite or is_written) as draft:
                for suffix, content in contents.items():
                    if suffix == ".gpkg":
                        place_written(content.tobytes(), path, draft)
                    else:
                        draft.with_name(name + suffix).write_bytes(content.data)
        write_table(folder / SUMMARY_FILE, self.to_table(), self.provenance, overwrite=overwrite)

    def _save_joint(self, path: Path, overwrite: bool) -> None:
        self._check_output(path, overwrite)
        parts = iter(self.layers())
        if first := next(parts, None):
            write_layers(path, chain([first], parts), self.provenance, overwrite=overwrite)

    def layers(self) -> Parts:
        """Yield every image's layers by name, each in the CRS of the first layer of that name."""
        crs_of: dict[str, Any] = {}
        empty: dict[str, Layer] = {}
        filled = set()
        for source, contents in self._run(".gpkg"):
            for name, layer in written_layers(contents[".gpkg"].tobytes()).items():
                features = layer.features.assign(source=source)
                crs = crs_of.setdefault(name, features.crs)
                if (features.crs is None) != (crs is None):
                    self._record_failure(source, dict(self._named_files)[source], InputError(_MIXED_CRS))
                    break
                layer = replace(layer, features=features.to_crs(crs) if crs else features)
                # An empty layer's fields may have the wrong types, so it is only a last resort.
                if len(features):
                    filled.add(name)
                    yield name, layer
                else:
                    empty[name] = layer
        yield from ((name, layer) for name, layer in empty.items() if name not in filled)


def distinct_names(files: Sequence[Path]) -> list[str]:
    """Name each file's output.

    Parameters
    ----------
    files : sequence of Path
        The inputs.

    Returns
    -------
    list of str
        Each file's stem. Where stems clash in any letter case, the extension is added, and then the
        file's position.
    """
    names = [file.stem for file in files]
    extensions = [file.suffix[1:] for file in files]
    positions = range(1, len(files) + 1)
    for additions in (extensions, positions):
        uses = Counter(name.casefold() for name in names)
        names = [
            name if uses[name.casefold()] == 1 else f"{name}_{added}"
            for name, added in zip(names, additions, strict=True)
        ]
    return names


def _file_identity(path: Path) -> tuple[int, int] | None:
    """Give what all the names of one file have in common, or None if there is no such file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def _finish(
    run_one: Callable[[Path, Runner], Each], form: str | None, thumbnail: bool, image: _Image, runner: Runner
) -> _Finished:
    """Work out one image, and reduce its result to plain values that can travel and be kept for resuming."""
    with _recorded_warnings() as warnings, collecting_notes():
        result = run_one(existing(image.file), runner)
        contents = {} if form is None else _saved_bytes(result, form)
        picture = _thumbnail(result) if thumbnail else None
        return _Finished(_summary_row(result), contents, picture, warnings, PROCESS)


def _saved_bytes(result: ImageResult, form: str) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory(prefix="layermill-") as folder:
        try:
            result.save(Path(folder, _DRAFT_STEM + form))
        except InputError as error:
            if isinstance(error.__cause__, OSError):  # a full disk ends the batch, not just this image
                raise OSError(errno.EIO, "cannot be written. Make room, or set TMPDIR", folder) from error
            raise
        files = Path(folder).iterdir()
        return {file.name.removeprefix(_DRAFT_STEM): np.fromfile(file, np.uint8) for file in files}


def _summary_row(result: ImageResult) -> dict[str, Any]:
    summary = result.summary()
    scalars = {key: value for key, value in summary.items() if not isinstance(value, Mapping | list | tuple)}
    return {"doubt": result.doubt, **scalars, "error": None}


def _thumbnail(result: ImageResult) -> np.ndarray | None:
    from PIL import Image

    png = result._repr_png_()
    if png is None:
        return None
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.thumbnail(_THUMBNAIL_PX)
    return np.asarray(picture)


class _ThreadWarnings(logging.Handler):
    """Collects the warnings of the thread that made it."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.messages.append(record.getMessage())


@contextmanager
def _recorded_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings, which on a worker would never reach the user."""
    handler = _ThreadWarnings()
    logging.getLogger("layermill").addHandler(handler)
    try:
        yield handler.messages
    finally:
        logging.getLogger("layermill").removeHandler(handler)
