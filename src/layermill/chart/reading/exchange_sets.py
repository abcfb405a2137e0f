"""Finding S-57 cells and their updates in a file, a folder or a zip."""

import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath

import pyogrio

from layermill.errors import InputError, one_line
from layermill.gis.notes import pass_over

MAX_CELL_BYTES = 1 << 30

# The catalogue, notes, pictures and signatures that come with cells.
_COMPANION = re.compile(
    r"[A-Z]{2}[A-Z0-9_]{6,}\.(TXT|TIF|JPG|PDF)|CATALOG\.\d+|(?i:readme\..*|.*\.(xml|crt|ini|db))"
)


@dataclass(frozen=True)
class Cell:
    """A base file, or a zip and its `member`. `last_update` is the highest number found under its name."""

    file: Path
    member: str | None
    last_update: int

    @property
    def paths(self) -> list[Path]:
        """Its files. GDAL looks for updates beside the base file, or in folders named by number."""
        if self.member:
            return [self.file]
        beside = [self.file.with_suffix(f".{number:03d}") for number in range(self.last_update + 1)]
        apart = [file.parent.parent / str(number) / file.name for number, file in enumerate(beside)]
        return [file for file in dict.fromkeys(beside + apart) if file.exists()]

    @property
    def name(self) -> str:
        """What to call the cell in a message."""
        return f"{self.file}/{self.member}" if self.member else str(self.file)

    @property
    def address(self) -> str:
        """As GDAL knows it."""
        return f"/vsizip/{self.name}" if self.member else self.name

    def content(self) -> bytes:
        """Read the cell's bytes, from its file or its zip."""
        if self.member:
            with _opened(self.file) as archive:
                return archive.read(self.member)
        try:
            return self.file.read_bytes()
        except OSError as error:
            raise InputError(f"{self.file}: cannot be read ({error.strerror}). Copy it again.") from error

    def update(self, number: int) -> bytes | None:
        """Return the content of an update, or None if it is not there."""
        name = f"{PurePath(self.name).stem}.{number:03d}"
        if not self.member:
            return next((file.read_bytes() for file in self.paths if file.name == name), None)
        with _opened(self.file) as archive:
            members = (member for member in archive.namelist() if PurePosixPath(member).name == name)
            return next(map(archive.read, members), None)


@contextmanager
def updated(cell: Cell) -> Iterator[str]:
    """Yield an address at which GDAL applies a cell's updates.

    A re-issued base already holds its first updates, but GDAL always starts at `.001`. So it gets a copy,
    in which the later updates are numbered from there.
    """
    included = 0
    if cell.last_update:
        header = pyogrio.read_dataframe(cell.address, layer="DSID", read_geometry=False, UPDATES="IGNORE")
        included = int(header["DSID_UPDN"].iloc[0] or 0)
    if not included:
        yield cell.address
        return
    with tempfile.TemporaryDirectory(prefix="layermill-") as folder:
        base = Path(folder, "CELL.000")
        base.write_bytes(cell.content())
        for number in range(included + 1, cell.last_update + 1):
            if (content := cell.update(number)) is not None:
                base.with_suffix(f".{number - included:03d}").write_bytes(content)
        yield str(base)


@dataclass(frozen=True)
class Unusable:
    """What may have been a cell, such as a broken zip. It is listed with them, so as not to be missed."""

    file: Path
    fault: str


def find_cells(path: Path) -> list[Cell | Unusable]:
    """The cells in a folder or zip, or the one that a base or update file belongs to."""
    if path.suffix.lower() == ".zip" and not path.is_dir():
        return _zipped_cells(path)
    if not path.is_dir():
        files = (
            [file for file in path.parent.iterdir() if file.stem == path.stem] if _is_cell_file(path) else []
        )
        return _grouped(files)
    files = _files_under(path)
    zipped = [cell for file in files if file.suffix.lower() == ".zip" for cell in _zipped_cells(file)]
    return [*_grouped(files), *zipped]


def pass_over_others(path: Path, used: Collection[Path]) -> None:
    """Name the files of a folder or zip of cells that are no cells, nor among the files `used`."""
    if path.is_dir():
        files: list[PurePath] = [file for file in _files_under(path) if file not in used]
    elif path.suffix.lower() == ".zip":
        with _opened(path) as archive:
            files = [PurePosixPath(member.filename) for member in archive.infolist() if not member.is_dir()]
    else:
        return
    names = [file.name for file in files if not _is_cell_file(file) and not file.name.startswith(".")]
    companions = [name for name in names if _COMPANION.fullmatch(name)]
    what = f"files of {path.name}"
    pass_over(what, companions, "notes that come with cells", warn=False)
    pass_over(what, [name for name in names if name not in companions], "not cells; name a survey by itself")


def _files_under(folder: Path) -> list[Path]:
    """Links are followed, once. A folder that cannot be opened may hold a cell, so it is refused."""

    def refuse(error: OSError) -> None:
        raise InputError(
            f"{error.filename}: cannot be opened ({error.strerror}). Mend or move it."
        ) from error

    files = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
        else:
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def _is_cell_file(path: PurePath) -> bool:
    numbered = len(path.suffix) == 4 and path.suffix[1:].isdigit()
    return numbered and path.stem.upper() != "CATALOG" and not path.name.startswith(".")


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError) as error:
        raise InputError(f"{path}: cannot be unpacked ({one_line(error)}). Download it again.") from error


def _zipped_cells(path: Path) -> list[Cell | Unusable]:
    try:
        with _opened(path) as archive:
            sizes = {PurePosixPath(member.filename): member.file_size for member in archive.infolist()}
    except InputError as error:
        return [Unusable(path, str(error))]
    if any(_is_cell_file(name) and size > MAX_CELL_BYTES for name, size in sizes.items()):
        return [Unusable(path, f"{path}: a cell in it unpacks to over 1 GB, which no chart does.")]
    return _grouped(sizes, path)


def _grouped(files: Iterable[PurePath], archive: Path | None = None) -> list[Cell | Unusable]:
    """Each base file with the updates of its name, wherever they lie; and updates that have no base."""
    files = sorted(filter(_is_cell_file, files), key=lambda file: (file.suffix, file))
    last = {file.stem: file for file in files}
    bases = [file for file in files if file.suffix == ".000"]
    found: list[Cell | Unusable] = [
        Cell(archive or Path(base), str(base) if archive else None, int(last[base.stem].suffix[1:]))
        for base in bases
    ]
    for stem in sorted(last.keys() - {base.stem for base in bases}):
        file = archive or Path(last[stem])
        found.append(
            Unusable(file, f"{file}: has updates of {stem} but not its base file. Add the .000 file.")
        )
    return found
