"""A product's files, whether they lie in a folder or in an archive."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from layermill.errors import InputError, one_line
from layermill.gis.limits import check_limit
from layermill.gis.raster.sources import FileSource

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")

_MAX_METADATA_BYTES = 50_000_000
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, ElementTree.ParseError)


@dataclass(frozen=True)
class Member:
    """A file. In an archive, `path` is the archive and `inner` the file's name within it."""

    path: Path
    inner: str | None = None

    @property
    def name(self) -> str:
        """The file's own name, without folders."""
        return PurePosixPath(self.inner).name if self.inner else self.path.name

    def open(self) -> FileSource:
        """Open the file as a raster."""
        return FileSource(self.path, expand_palette=False, alone=True, member=self.inner)

    def content(self) -> bytes:
        """Read a small file whole."""
        with _reading(self.path):
            if self.inner is None:
                return self.path.read_bytes()
            if self.path.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.path) as zipped:
                    check_limit(self.name, zipped.getinfo(self.inner).file_size, _MAX_METADATA_BYTES, "bytes")
                    return zipped.read(self.inner)
            with tarfile.open(self.path) as archive:
                entry = next(entry for entry in archive if entry.name.removeprefix("./") == self.inner)
                check_limit(self.name, entry.size, _MAX_METADATA_BYTES, "bytes")
                file = archive.extractfile(entry)
                return file.read() if file else b""

    def xml(self) -> ElementTree.Element:
        """Read an XML file."""
        with _reading(self.path):
            return ElementTree.fromstring(self.content())


def members_of(path: Path, depth: int = 0) -> list[Member]:
    """List the visible files of an archive, or of a folder down to `depth` levels of subfolders."""
    if path.is_dir():
        files = (file for level in range(depth + 1) for file in sorted(path.glob("*/" * level + "*")))
        members = [Member(file) for file in files if file.is_file()]
    else:
        status = path.stat()
        members = [
            Member(path, name) for name in _names_in(path.resolve(), status.st_size, status.st_mtime_ns)
        ]
    return [member for member in members if not member.name.startswith(".")]


@lru_cache(16)
def _names_in(archive: Path, size: int, modified_ns: int) -> list[str]:
    """Listing a .tar.gz unpacks all of it, so the list is kept until the file changes."""
    with _reading(archive):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                return sorted(entry.filename for entry in zipped.infolist() if not entry.is_dir())
        with tarfile.open(archive) as entries:
            return sorted(entry.name.removeprefix("./") for entry in entries if entry.isfile())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(
            f"{path}: is truncated or damaged ({one_line(error)}). Download it again."
        ) from error
