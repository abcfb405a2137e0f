"""Several sheets or scenes in one run, past any bad file, on this machine or a sheet to each worker."""

import errno
import logging
import os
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

from layermill.errors import InputError, LayermillError, OptionError, listing
from layermill.gis.files import PathLike, Provenance, check_output, existing, writing
from layermill.gis.parallel.remote import PROCESS
from layermill.gis.parallel.runner import Runner, attempt
from layermill.gis.raster.folders import natural_order
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.resuming import fingerprint
from layermill.gis.vector.geopackage import Layer, Parts, write_layers, written_layers
from layermill.gis.vector.tables import write_table

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".j2k", ".img", ".vrt", ".bmp", ".webp")
SUMMARY_FILE = "summary.csv"
_UNLIKE = (
    "only some of the inputs have a CRS, so it cannot share one file with the first. "
    "Give a folder as the output, or georeference them all."
)


class Result(Protocol):
    """What a batch needs of each image's result."""

    @property
    def doubt(self) -> float:
        """From 0 to 1: how much this result needs a look."""

    def summary(self) -> Mapping[str, Any]: ...

    def save(self, path: PathLike, *, overwrite: bool = False) -> None: ...


Each = TypeVar("Each", bound=Result)


def is_batch(source: object) -> bool:
    """Whether a source is a folder or a list of several images."""
    if isinstance(source, list | tuple):
        return len(source) != 1 or is_batch(source[0])
    return isinstance(source, str | Path) and Path(source).is_dir()


def image_files(sources: PathLike | Sequence[PathLike]) -> list[Path]:
    """The named files and the images in the named folders, each once."""
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    files: list[Path] = []
    for path in map(Path, named):
        inside = sorted(path.iterdir(), key=natural_order) if path.is_dir() else None
        images = [f for f in inside or () if f.suffix.lower() in IMAGE_SUFFIXES and f.name[0] != "."]
        files += [path] if inside is None else images
    if not files:
        raise InputError(
            f"{listing(named)}: holds no image. Name files such as {listing(IMAGE_SUFFIXES[:6])}."
        )
    return list({file.resolve(): file for file in files}.values())


def distinct_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, with its extension and then its position added where stems clash."""
    names = [file.stem for file in files]
    for addition in ([file.suffix[1:] for file in files], range(1, len(files) + 1)):
        uses = Counter(name.casefold() for name in names)
        names = [
            name if uses[name.casefold()] == 1 else f"{name}_{added}"
            for name, added in zip(names, addition, strict=True)
        ]
    return names


class _Image(NamedTuple):
    """`stamps` tell a resumed run that the file, or one that it draws on, has changed."""

    file: Path
    stamps: list[tuple[str, int, int]]


class _Finished(NamedTuple):
    """What is kept of one image's result. `files` holds bytes by suffix; `process` logged the `warnings`."""

    row: dict[str, Any]
    files: dict[str, np.ndarray]
    thumbnail: np.ndarray | None
    warnings: list[str]
    process: str


@dataclass(repr=False)
class Batch(Generic[Each]):
    """Images that are worked through when the batch is saved, summarised or iterated.

    If `thumbnail` is set, it is called with each result, and `thumbnails` has its pictures by name.
    """

    files: Sequence[Path]
    run_one: Callable[[Path, Runner], Each]
    provenance: Provenance
    runner: Runner
    thumbnail: Callable[[Each], np.ndarray] | None = None
    thumbnails: dict[str, np.ndarray] = field(default_factory=dict)
    _rows: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[tuple[str, Each]]:
        """Each good image's name and result. A bad one is logged, and listed in `failures`."""
        for number, (name, file) in enumerate(zip(distinct_names(self.files), self.files, strict=True), 1):
            log.info("%s (%d of %d)", file.name, number, len(self.files))
            result = attempt(lambda file: self.run_one(existing(file), self.runner), file)
            if isinstance(result, Exception):
                self._fail(name, file, result)
                continue
            self._rows[name] = {"source": name, **_row(result)}
            yield name, result

    def _fail(self, name: str, file: Path, error: Exception) -> None:
        text = str(error) if isinstance(error, LayermillError) else f"{type(error).__name__}: {error}"
        text = text if file.name in text else f"{file}: {text}"
        log.error("%s", text)
        log.debug("%s", "".join(traceback.format_exception(error)))
        self._rows[name] = {"source": name, "doubt": None, "error": text}

    @cached_property
    def _images(self) -> list[_Image]:
        shared = Provenance.of("", **self.provenance.options).inputs
        return [
            _Image(
                file.absolute() if self.runner.is_remote else file, fingerprint([*_drawn_on(file), *shared])
            )
            for file in self.files
        ]

    def _finished(self, form: str | None) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        """Each good image's name, and its files in the given form."""
        job = partial(_finish, self.run_one, form, self.thumbnail)
        outcomes = self.runner.map_jobs(job, self._images, "Files")
        names = distinct_names(self.files)
        for number, (name, file, outcome) in enumerate(zip(names, self.files, outcomes, strict=True), 1):
            if isinstance(outcome, Exception):
                self._fail(name, file, outcome)
                continue
            for warning in outcome.warnings if outcome.process != PROCESS or not log.hasHandlers() else ():
                log.warning("%s", warning)
            log.info("%s is done (%d of %d).", name, number, len(self.files))
            self._rows[name] = {"source": name, **outcome.row}
            if outcome.thumbnail is not None:
                self.thumbnails[name] = outcome.thumbnail
            yield name, outcome.files

    def rows(self) -> list[dict[str, Any]]:
        """One row for each image, with the same keys: failures first, then the most doubtful."""
        if len(self._rows) < len(self.files):
            for _ in self._finished(None):
                pass
        keys = dict.fromkeys(key for row in self._rows.values() for key in row if key != "error")
        ranked = sorted(self._rows.values(), key=lambda row: (not row["error"], -(row["doubt"] or 0)))
        return [{key: row.get(key) for key in (*keys, "error")} for row in ranked]

    @property
    def failures(self) -> dict[str, str]:
        return {row["source"]: row["error"] for row in self.rows() if row["error"]}

    def summary(self) -> dict[str, Any]:
        return {"images": len(self.files), "failed": len(self.failures), "results": self.rows()}

    def save(self, path: PathLike, *, overwrite: bool = False, form: str = ".gpkg") -> None:
        """Write one joint `.gpkg` whose features carry `source`, or a folder.

        A folder gets one file of the given `form` for each image, and `summary.csv`.
        """
        path = Path(path)
        if path.suffix.lower() == ".gpkg":
            self._checked(path, overwrite)
            parts = iter(self._joint_parts())
            if first := next(parts, None):
                write_layers(path, chain([first], parts), self.provenance, overwrite=overwrite)
        elif path.is_file() or (
            path.suffix.lower() in (*IMAGE_SUFFIXES, ".shp", ".csv") and not path.is_dir()
        ):
            raise OptionError(f"{path}: several results go to a folder or to one .gpkg. Name one of those.")
        else:
            self._save_each(path, "." + form.lstrip("."), overwrite)
        self.runner.forget()  # all is done, even if the run ends by reporting bad files

    @cached_property
    def _inputs(self) -> dict[object, Path]:
        """By identity, so that checking many outputs against many inputs stays quick."""
        read = [Path(name) for image in self._images for name, _, _ in image.stamps]
        return {_identity(path): path for path in [*read, *self.provenance.inputs]}

    def _checked(self, path: Path, overwrite: bool) -> Path:
        same = self._inputs.get(_identity(path))
        return check_output(path, overwrite=overwrite, inputs=[same] if same else [])

    def _save_each(self, folder: Path, form: str, overwrite: bool) -> None:
        self._checked(folder / SUMMARY_FILE, overwrite)
        for name in distinct_names(self.files):
            self._checked(folder / (name + form), overwrite or self.runner.resumes)
        for name, files in self._finished(form):
            path = folder / (name + form)
            is_written = path.is_file() and path.read_bytes() == files[form].data  # by an interrupted run
            with writing(path, Provenance(self.provenance.verb), overwrite=overwrite or is_written) as draft:
                for suffix, content in files.items():
                    draft.with_name(name + suffix).write_bytes(content.data)
        write_table(folder / SUMMARY_FILE, pd.DataFrame(self.rows()), self.provenance, overwrite=overwrite)

    def _joint_parts(self) -> Parts:
        """Every image's layers, each in the CRS of the first of its name."""
        crs: dict[str, Any] = {}
        empty: dict[str, Layer] = {}
        filled = set()
        for name, files in self._finished(".gpkg"):
            for title, layer in written_layers(files[".gpkg"].tobytes()).items():
                features = layer.features.assign(source=name)
                if (features.crs is None) != (crs.setdefault(title, features.crs) is None):
                    self._fail(name, self.files[distinct_names(self.files).index(name)], InputError(_UNLIKE))
                    break
                layer = replace(layer, features=features.to_crs(crs[title]) if crs[title] else features)
                # An empty layer's fields may have the wrong types, so it is only a last resort.
                if len(features):
                    filled.add(title)
                    yield title, layer
                else:
                    empty[title] = layer
        yield from ((title, layer) for title, layer in empty.items() if title not in filled)


def _row(result: Result) -> dict[str, Any]:
    plain = {k: v for k, v in result.summary().items() if not isinstance(v, Mapping | list | tuple)}
    return {"doubt": result.doubt, **plain, "error": None}


def _drawn_on(file: Path) -> Sequence[Path]:
    with suppress(InputError):
        return inspect_raster(file).paths
    return [file]


def _identity(path: Path) -> tuple[int, int] | None:
    return (stat.st_dev, stat.st_ino) if path.exists() and (stat := path.stat()) else None


def _finish(
    run_one: Callable[[Path, Runner], Each],
    form: str | None,
    thumbnail: Callable[[Each], np.ndarray] | None,
    image: _Image,
    runner: Runner,
) -> _Finished:
    with _warnings_heard() as warnings, tempfile.TemporaryDirectory(prefix="layermill-") as folder:
        result = run_one(existing(image.file), runner)
        try:
            if form is not None:
                result.save(Path(folder, "result" + form))
        except InputError as error:
            if isinstance(error.__cause__, OSError):
                raise OSError(errno.EIO, "cannot be written. Make room, or set TMPDIR", folder) from error
            raise
        files = {f.name.removeprefix("result"): np.fromfile(f, np.uint8) for f in Path(folder).iterdir()}
        return _Finished(_row(result), files, thumbnail and thumbnail(result), warnings, PROCESS)


@contextmanager
def _warnings_heard() -> Iterator[list[str]]:
    """This thread's warnings, which on a worker would never reach the user."""
    heard: list[str] = []
    thread, handler = threading.get_ident(), logging.Handler(logging.WARNING)
    handler.addFilter(lambda record: record.thread == thread)
    handler.emit = lambda record: heard.append(record.getMessage())  # type: ignore[method-assign]
    logging.getLogger("layermill").addHandler(handler)
    try:
        yield heard
    finally:
        logging.getLogger("layermill").removeHandler(handler)
