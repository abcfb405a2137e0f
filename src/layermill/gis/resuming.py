"""Resuming a run that was cut short: an executor that keeps finished tasks' outcomes on disk.

An outcome is filed under a hash of its task and its item. Rasters hash with their files' sizes and times,
so a changed input or option never meets an old outcome. Nothing is unpickled.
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
from typing import Any
from zipfile import BadZipFile

import numpy as np

from layermill import __version__
from layermill.gis.files import PathLike, files_behind

# A short run is cheaper to repeat than to record, and so is a task that is slower to write than to do.
_AFTER_SECONDS = 2.0
_BYTES_A_SECOND = 200e6
_KEPT_FILES = "[0-9a-f]" * 32 + ".*"


def fingerprint(paths: Iterable[Path], output: Path | None = None) -> list[tuple[str, int, int]]:
    """The name, size and time of some files, and of those in some folders that are not hidden or `output`."""
    named = (file for path in paths for file in (_inside(path, output) if path.is_dir() else [path]))
    files = sorted(files_behind(named))
    return [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]


def _inside(folder: Path, output: Path | None) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name[0] != "." and not (output and entry.resolve() == output.resolve()):
            yield from _inside(entry, output) if entry.is_dir() and not entry.is_symlink() else [entry]


class Resuming(Executor):
    """Remembers the outcomes of a verb's tasks in `folder`, until the `with` block succeeds.

    Tasks run on `executor`, or else on the verb's threads. `key` describes whatever else the outcomes of
    tiles depend on, such as files that they open by name.
    """

    def __init__(self, folder: PathLike, key: object = "", *, executor: Executor | None = None) -> None:
        self.folder, self.remote, self._key = Path(folder), executor, repr(key)
        self._started = time.monotonic()
        self.resumes = any(self.folder.glob(_KEPT_FILES))
        self.reused = 0
        self._tiles: list[Path] = []

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.forget()

    def forget(self) -> None:
        for file in self.folder.glob(_KEPT_FILES):
            file.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def remembering(
        self, task: object, call: Callable[[Any], Any], *, whole_jobs: bool = False
    ) -> Callable[[Any], Any]:
        """`call`, with its outcomes filed under `task` and the item.

        The outcomes of `whole_jobs` are always kept, and replace those of the tiles that led to them. Their
        task and item must stamp all their files, so that a change to one sheet costs no other its outcome.
        """
        if (name := _hashed((__version__, None if whole_jobs else self._key, task))) is None:
            return call

        def remembered(item: Any) -> Any:
            started = time.monotonic()
            wanted = whole_jobs or self.resumes or started - self._started > _AFTER_SECONDS
            if not wanted or (digest := _hashed((name, item))) is None:
                return call(item)
            file = self.folder / f"{digest}.npz"
            if not whole_jobs:
                self._tiles.append(file)
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as arrays:
                outcome = _rebuilt(json.loads(arrays["plan"].item()), arrays)
                self.reused += 1
                return outcome
            outcome = call(item)
            self._keep(file, outcome, np.inf if whole_jobs else time.monotonic() - started)
            while whole_jobs and self._tiles:
                self._tiles.pop().unlink(missing_ok=True)
            return outcome

        return remembered

    def _keep(self, file: Path, outcome: Any, seconds: float) -> None:
        arrays: dict[str, Any] = {}
        draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        try:
            plan = json.dumps(_planned(outcome, arrays))
            if sum(array.nbytes for array in arrays.values()) < seconds * _BYTES_A_SECOND:
                self.folder.mkdir(parents=True, exist_ok=True)
                with draft.open("wb") as stream:
                    np.savez(stream, plan=plan, **arrays)
                draft.replace(file)
        except (TypeError, OSError):  # an outcome that cannot be kept is just worked out again
            draft.unlink(missing_ok=True)


def _hashed(value: object) -> str | None:
    digest = _Digest()
    pickler = pickle.Pickler(digest, protocol=5)
    pickler.fast = True  # equal values hash alike, whether or not they are one object
    try:
        pickler.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return None
    return digest.hash.hexdigest()[:32]


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


def _planned(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A value as JSON, with its arrays set aside."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays[name := f"array{len(arrays)}"] = np.asarray(value)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if value is None or type(value) in (bool, int, float, str):
        return ["plain", value]
    kind = type(value)
    if kind in (list, tuple, dict):
        return [
            kind.__name__,
            [_planned(part, arrays) for part in (value.items() if kind is dict else value)],
        ]
    if kind.__module__.startswith("layermill.") and (
        dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    ):
        parts = (
            value if isinstance(value, tuple) else [getattr(value, f.name) for f in dataclasses.fields(value)]
        )
        return [f"{kind.__module__}:{kind.__name__}", [_planned(part, arrays) for part in parts]]
    raise TypeError(kind)


def _rebuilt(plan: Any, arrays: Any) -> Any:
    form, content = plan
    if form in ("plain", "array", "scalar"):
        return content if form == "plain" else arrays[content] if form == "array" else arrays[content][()]
    parts = [_rebuilt(part, arrays) for part in content]
    if form in ("list", "tuple", "dict"):
        return {"list": list, "tuple": tuple, "dict": dict}[form](parts)
    module, _, name = form.partition(":")
    kind = getattr(import_module(module), name, None) if module.startswith("layermill.") else None
    if not (isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))):
        raise ValueError(form)
    return kind(*parts)
