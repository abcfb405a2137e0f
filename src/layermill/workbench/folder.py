"""An image's work folder: the journals of its clicks, and the files that are made from them."""

import hashlib
import json
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from layermill.errors import InputError

log = logging.getLogger(__name__)

Click = dict[str, Any]

_SAMPLE_BYTES = 2**18
_WORK = Path("layermill-work")


def default_work() -> Path:
    """In the current folder or, where that is read-only, in the user's home."""
    return _WORK if os.access(_WORK if _WORK.exists() else ".", os.W_OK) else Path.home() / _WORK


def folder_for(files: Sequence[Path], name: str, work: Path) -> Path:
    """Named by the image's content too, as `image.tif` is a common name and an image may be moved."""
    digest = hashlib.sha256()
    for file in files:
        if file.is_dir():  # photos come and go, so a folder is known by where it lies
            place, project = file.resolve(), work.resolve().parent
            digest.update(bytes(place.relative_to(project) if place.is_relative_to(project) else place))
            continue
        with file.open("rb") as stream:
            for start in (0, file.stat().st_size // 2):
                stream.seek(start)
                digest.update(stream.read(_SAMPLE_BYTES))
    return work / f"{name}-{digest.hexdigest()[:6]}"


def earlier_folder(folder: Path) -> Path | None:
    """For an image with no folder yet, the one it may have had before it was renamed or rewritten."""
    if os.path.exists(folder) or not os.path.isdir(folder.parent):  # noqa: PTH110, PTH112 (never raise)
        return None
    name, _, digest = folder.name.rpartition("-")
    others = (other for other in sorted(folder.parent.glob("*-*")) if other.is_dir())
    return next((o for o in others if o.name.rpartition("-")[0] == name or o.name.endswith(digest)), None)


class Journal:
    """Clicks and settings, one JSON line each. Lines are only ever added, so a crash loses none.

    A line is `{"click": {...}}`, `{"undo": true}`, `{"redo": true}` or `{"set": {name: value}}`. Each write
    also takes in the lines that a second workbench on the same image has added.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.clicks: tuple[Click, ...] = ()
        self.settings: dict[str, Any] = {}
        self.undone: tuple[Click, ...] = ()
        self._content = b""
        self._lock = threading.Lock()
        if path.exists():
            self._read_on()

    @property
    def version(self) -> int:
        """A number that grows with every line."""
        return len(self._content)

    def add(self, **click: Any) -> None:
        self._write({"click": click})

    def undo(self) -> None:
        self._write({"undo": True})

    def redo(self) -> None:
        self._write({"redo": True})

    def set(self, **settings: Any) -> None:
        self._write({"set": settings})

    def _write(self, entry: dict[str, Any]) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self._content and not (self.path.exists() and self.path.stat().st_size >= self.version):
                self.path.write_bytes(self._content)  # its folder was moved or deleted meanwhile
            with self.path.open("a", encoding="ascii") as stream:
                # The break comes first, so that a line never joins one that was cut short.
                stream.write("\n" + json.dumps(entry))
                stream.flush()
                if "set" not in entry:
                    os.fsync(stream.fileno())
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror}), so that click was not kept. "
                "Check the folder and its space, or start again with another `work` folder."
            ) from error
        self._read_on()

    def _read_on(self) -> None:
        with self._lock, self.path.open("rb") as stream:
            stream.seek(self.version)
            added = stream.read()
            for line in added.splitlines():
                with suppress(ValueError):  # blank, or cut short by a crash
                    self._apply(json.loads(line))
            self._content += added

    def _apply(self, entry: dict[str, Any]) -> None:
        if "click" in entry:
            self.clicks = (*self.clicks, entry["click"])
            self.undone = ()
        elif "undo" in entry:
            self.undone = (*self.undone, *self.clicks[-1:])
            self.clicks = self.clicks[:-1]
        elif "redo" in entry:
            self.clicks = (*self.clicks, *self.undone[-1:])
            self.undone = self.undone[:-1]
        self.settings |= entry.get("set", {})


def unused(path: Path) -> Path:
    """This name or, if it is taken, the first free one with a number."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in chain([path], numbered) if not name.exists())


def replace_own(path: Path, write: Callable[[Path], object]) -> None:
    """Write over the workbench's own file. One that was edited since, say in QGIS, is set aside first."""
    if was_edited(path):
        aside = unused(path.with_stem(f"{path.stem}-edited"))
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        log.warning("%s was changed outside the workbench, so that version is kept as %s.", path, aside.name)
    write(path)
    _record(path).write_text(_checksum(path))


def was_edited(path: Path) -> bool:
    """Whether a file differs from what `replace_own` last wrote there."""
    return path.exists() and not (_record(path).exists() and _record(path).read_text() == _checksum(path))


def _record(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _checksum(path: Path) -> str:
    """Of the file and its write-ahead log, where an open QGIS keeps the latest edits."""
    parts = (part for part in (path, Path(f"{path}-wal")) if part.exists())
    return hashlib.sha256(b"".join(part.read_bytes() for part in parts)).hexdigest()
