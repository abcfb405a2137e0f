"""Resuming a run that was cut short: an executor that keeps finished tasks' outcomes on disk.

An outcome is filed under a hash of its task and its item. Rasters hash with their files' sizes and times,
so a changed input or option never meets an old outcome. Nothing is unpickled: an outcome is stored as
arrays, with a JSON plan of how they fit together.
"""

import dataclasses
import hashlib
import json
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib.format import header_data_from_array_1_0, write_array_header_1_0

from layermill import __version__
from layermill.gis.files import PathLike, files_behind

# A short run is cheaper to repeat than to record, and so is a task that is slower to write than to do.
_AFTER_SECONDS = 10.0
_BYTES_A_SECOND = 200e6  # a laptop's disk, which all tasks share

_DIGEST_LENGTH = 32
_KEPT_FILES = "[0-9a-f]" * _DIGEST_LENGTH + ".*"
_UNREADABLE = (OSError, ValueError, KeyError, EOFError, BadZipFile)
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}


class FileStamp(NamedTuple):
    """What shows that a file has changed, without reading it."""

    path: str
    size: int
    modified_ns: int


def fingerprint(paths: Iterable[Path], output: Path | None = None) -> list[FileStamp]:
    """Stamp every file behind some inputs.

    Parameters
    ----------
    paths : iterable of Path
        Files and folders. Hidden files in the folders are left out.
    output : Path, optional
        The run's output, which is left out if it lies in one of the folders.

    Returns
    -------
    list of FileStamp
        In the order of the files' real paths.
    """
    named = (file for path in paths for file in (_walk(path, output) if path.is_dir() else [path]))
    stamps = []
    for file in sorted(filter(Path.is_file, files_behind(named))):
        status = file.stat()
        stamps.append(FileStamp(str(file.resolve()), status.st_size, status.st_mtime_ns))
    return stamps


def _walk(folder: Path, output: Path | None) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or (output and entry.resolve() == output.resolve()):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _walk(entry, output)
        else:
            yield entry


class Resuming(Executor):
    """Keep the outcomes of a verb's tasks on disk, until the ``with`` block succeeds.

    Give it to a verb as `executor`. If the call is cut short, the same call goes on from where it stopped.

    Parameters
    ----------
    folder : path
        Where outcomes are kept. It is made when it is first needed, and removed on success.
    key : object, optional
        Whatever else the outcomes of tiles depend on, such as files that they open by name.
        Its `repr` is compared.
    executor : concurrent.futures.Executor, optional
        Where tasks run. The default is the verb's own threads.

    Attributes
    ----------
    resumes : bool
        Whether an earlier run has left outcomes in the folder.
    reused : int
        How many of those have been used so far.
    """

    def __init__(self, folder: PathLike, key: object = "", *, executor: Executor | None = None) -> None:
        self.folder = Path(folder)
        self.remote = executor
        self.resumes = any(self.folder.glob(_KEPT_FILES))
        self.reused = 0
        self._key = repr(key)
        self._started = time.monotonic()
        self._tile_files: list[Path] = []

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.forget()

    def forget(self) -> None:
        """Delete the kept outcomes, and their folder if it holds nothing else."""
        for file in self.folder.glob(_KEPT_FILES):
            file.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def remembering(
        self, task: object, call: Callable[[list[Any]], list[Any]], width: int, *, whole_jobs: bool = False
    ) -> Callable[[list[Any]], list[Any]]:
        """Wrap a function so that its outcomes are kept and reused.

        Parameters
        ----------
        task : object
            What the outcomes are filed under, together with each item. If it does not pickle, none is kept.
        call : callable
            Works out the outcomes of a list of items, here or on a worker.
        width : int
            How many such calls run at once.
        whole_jobs : bool
            The items are whole sheets. Their outcomes are always kept, and replace those of the tiles that
            led to them. `key` is ignored, so that a change to one sheet costs no other its outcome: the
            task and the item must stamp all their own files.

        Returns
        -------
        callable
            A stand-in for `call`.
        """
        task_digest = _digest((__version__, None if whole_jobs else self._key, task))
        if task_digest is None:
            return call

        def remembered(items: list[Any]) -> list[Any]:
            if not (whole_jobs or self.resumes or time.monotonic() - self._started > _AFTER_SECONDS):
                return call(items)
            digests = [_digest((task_digest, item)) for item in items]
            files = {at: self.folder / f"{digest}.npz" for at, digest in enumerate(digests) if digest}
            if not whole_jobs:
                self._tile_files += files.values()
            outcomes = self._recall(files)
            if missing := [at for at in range(len(items)) if at not in outcomes]:
                started = time.monotonic()
                outcomes |= zip(missing, call([items[at] for at in missing]), strict=True)
                seconds = np.inf if whole_jobs else (time.monotonic() - started) / len(missing)
                for at in files.keys() & missing:
                    self._keep(files[at], outcomes[at], most_bytes=seconds * _BYTES_A_SECOND / width)
                while whole_jobs and self._tile_files:
                    self._tile_files.pop().unlink(missing_ok=True)
            return [outcomes[at] for at in range(len(items))]

        return remembered

    def _recall(self, files: dict[int, Path]) -> dict[int, Any]:
        """Read the outcomes in those of the files that exist and are whole."""
        outcomes = {}
        for at, file in files.items():
            with suppress(*_UNREADABLE), np.load(file) as arrays:
                outcomes[at] = _decode(json.loads(arrays["plan"].item()), arrays)
                self.reused += 1
        return outcomes

    def _keep(self, file: Path, outcome: Any, most_bytes: float) -> None:
        arrays: dict[str, Any] = {}
        draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        try:
            plan = json.dumps(_encode(outcome, arrays))
            if sum(array.nbytes for array in arrays.values()) < most_bytes:
                self.folder.mkdir(parents=True, exist_ok=True)
                _save_arrays(draft, {"plan": np.array(plan), **arrays})
                draft.replace(file)
        except (TypeError, OSError):  # an outcome that cannot be kept is just worked out again
            draft.unlink(missing_ok=True)


def _save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Do as `np.savez`, which holds the GIL while it copies every array."""
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            in_order = np.asarray(array, order="C")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array_header_1_0(member, header_data_from_array_1_0(in_order))
                member.write(in_order.reshape(-1).view(np.uint8).data)


def _digest(value: object) -> str | None:
    """Hash a value by its pickle, or give None if it has none."""
    try:
        return _Hasher(value, {}).digest()
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return None


class _Hasher(pickle.Pickler):
    """Hashes one value. `known` holds the objects that are hashed already, and their digests, by identity."""

    def __init__(self, value: object, known: dict[int, tuple[object, str]]) -> None:
        self._sink = _HashingSink()
        super().__init__(self._sink, protocol=5)
        self.fast = True  # equal values hash alike, whether or not they are one object
        self._value = value
        self._known = known

    def digest(self) -> str:
        self.dump(self._value)
        return self._sink.hash.hexdigest()[:_DIGEST_LENGTH]

    def persistent_id(self, part: Any) -> Any:
        # A set's order differs between runs, and CPython's fast pickler fails after fifty frozensets.
        if isinstance(part, set | frozenset):
            return sorted(_Hasher(member, self._known).digest() for member in part)
        if part is self._value or not type(part).__module__.startswith("layermill."):
            return None
        # Each band refers to its file, which lists all bands, so repeating it would take quadratic time.
        if id(part) not in self._known:
            self._known[id(part)] = part, _Hasher(part, self._known).digest()
        return self._known[id(part)][1]


class _HashingSink:
    """A file to pickle into, which keeps only the hash of what it is given."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


def _is_record(kind: object) -> bool:
    """Tell whether a type is a dataclass or a named tuple."""
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> list[Any]:
    """Turn a value into a ``[form, content]`` plan for JSON, and add the arrays that it names to `arrays`."""
    kind: Any = type(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        name = f"array{len(arrays)}"
        arrays[name] = np.asarray(value)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if value is None or kind in (bool, int, float, str):
        return ["plain", value]
    if kind in _CONTAINERS.values():
        form = kind.__name__
        parts = value.items() if kind is dict else value
    elif kind.__module__.startswith("layermill.") and _is_record(kind):
        form = f"{kind.__module__}:{kind.__name__}"
        names = (
            kind._fields if isinstance(value, tuple) else [field.name for field in dataclasses.fields(value)]
        )
        parts = [getattr(value, name) for name in names]
    else:
        raise TypeError(kind)
    return [form, [_encode(part, arrays) for part in parts]]


def _decode(plan: list[Any], arrays: Any) -> Any:
    """Rebuild what `_encode` took apart. The only classes that it makes are layermill's own records."""
    form, content = plan
    if form == "plain":
        return content
    if form == "array":
        return arrays[content]
    if form == "scalar":
        return arrays[content][()]
    parts = [_decode(part, arrays) for part in content]
    if form in _CONTAINERS:
        return _CONTAINERS[form](parts)
    module, _, name = form.partition(":")
    kind: Any = getattr(import_module(module), name, None) if module.startswith("layermill.") else None
    if not _is_record(kind):
        raise ValueError(form)
    return kind(*parts)
