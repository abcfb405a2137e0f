"""An image's work folder: the journals of its clicks, and the files that are made from them."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

Click = dict[str, Any]

_SAMPLE_BYTES = 2**18


def folder_for(files: Sequence[Path], name: str, work: Path) -> Path:
    """Named by the image's content too, as `image.tif` is a common name and an image may be moved."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            for start in (0, file.stat().st_size // 2):
                stream.seek(start)
                digest.update(stream.read(_SAMPLE_BYTES))
    return work / f"{name}-{digest.hexdigest()[:6]}"


class Journal:
    """Clicks and settings, one JSON line each. Lines are only ever added, so a crash loses none.

    A line is `{"click": {...}}`, `{"undo": true}` or `{"set": {name: value}}`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.clicks: tuple[Click, ...] = ()
        self.settings: dict[str, Any] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # blank, or cut short by a crash
                self._apply(json.loads(line))

    def add(self, **click: Any) -> None:
        self._write({"click": click})

    def undo(self) -> None:
        self._write({"undo": True})

    def set(self, **settings: Any) -> None:
        self._write({"set": settings})

    def _write(self, entry: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="ascii") as stream:
            # The break comes first, so that a line never joins one that was cut short.
            stream.write("\n" + json.dumps(entry))
            stream.flush()
            if "set" not in entry:
                os.fsync(stream.fileno())
        self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        if "click" in entry:
            self.clicks = (*self.clicks, entry["click"])
        elif "undo" in entry:
            self.clicks = self.clicks[:-1]
        self.settings |= entry.get("set", {})


def unused(path: Path) -> Path:
    """This name or, if it is taken, the first free one with a number."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in chain([path], numbered) if not name.exists())


def replace_own(path: Path, write: Callable[[Path], object]) -> None:
    """Write over the workbench's own file. One that was edited since, say in QGIS, is set aside first."""
    record = path.with_name(f".{path.name}.sha256")
    if path.exists() and not (record.exists() and record.read_text() == _checksum(path)):
        aside = unused(path.with_stem(f"{path.stem}-edited"))
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        log.warning("%s was changed outside the workbench, so that version is kept as %s.", path, aside.name)
    write(path)
    record.write_text(_checksum(path))


def _checksum(path: Path) -> str:
    """Of the file and its write-ahead log, where an open QGIS keeps the latest edits."""
    parts = (part for part in (path, Path(f"{path}-wal")) if part.exists())
    return hashlib.sha256(b"".join(part.read_bytes() for part in parts)).hexdigest()
