"""Safe writing: an output appears whole or not at all, and records what made it."""

import hashlib
import json
import mmap
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast
from xml.etree import ElementTree

from layermill import __version__
from layermill.errors import InputError, OptionError, listing

PathLike = str | os.PathLike[str]
Options = TypeVar("Options", bound=Mapping[str, Any])

VERB_TAG = "LAYERMILL_VERB"
OPTIONS_TAG = "LAYERMILL_OPTIONS"

_FILE_OPTIONS = ("area", "dem", "gcps", "model")
_GDAL_OUTPUTS = (".tif", ".tiff", ".gpkg")
_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")
_SIDECARS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm")


@dataclass(frozen=True)
class Provenance:
    """The verb, inputs and options behind a result."""

    verb: str
    inputs: tuple[Path, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, verb: str, *sources: object, **options: Any) -> "Provenance":
        """Record a call. Sources that are not files, and options that are None, are left out."""
        given = {name: value for name, value in options.items() if value is not None}
        return cls(verb, tuple(paths_in([*sources, *(v for v in given.values() if _is_file(v))])), given)

    def tags(self) -> dict[str, str]:
        """Metadata for an output. Files go by name alone: their folders are the user's business."""
        options = {name: Path(v).name if _is_file(v) else v for name, v in self.options.items()}
        return {
            "LAYERMILL_VERSION": __version__,
            VERB_TAG: self.verb,
            "LAYERMILL_INPUTS": to_json([path.name for path in self.inputs]),
            OPTIONS_TAG: to_json(options),
        }


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)  # noqa: PTH113 (never raises)


def paths_in(source: object) -> list[Path]:
    """The files behind a path, an object with `paths`, or a list of those."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    if isinstance(source, list | tuple):
        return [path for part in source for path in paths_in(part)]
    paths = getattr(source, "paths", ())
    return list(paths) if isinstance(paths, list | tuple) else []


def absolute_paths(options: Options) -> Options:
    """Options whose files a worker finds too, whatever folder it was started in."""

    def absolute(name: str, value: Any) -> Any:
        if name not in _FILE_OPTIONS or not isinstance(value, str | os.PathLike):
            return value
        return value.absolute() if hasattr(value, "absolute") else Path(value).absolute()

    return cast(Options, {name: absolute(name, value) for name, value in options.items()})


def name_of(source: object, otherwise: str = "the data") -> str:
    """What to call a source in a message."""
    return listing(paths_in(source), most=2) if paths_in(source) else otherwise


def existing(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"A {type(path).__name__} cannot be read. Give a path, a NumPy array or a GeoDataFrame."
        )
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return Path(path)


def for_gdal(path: PathLike, *, vector: bool = False) -> Path:
    """Refuse a path that GDAL cannot be given, or that pyogrio would take apart as a URL."""
    text = os.fspath(path)
    if (shown := text.encode(errors="replace").decode()) != text:  # as a zip from another system may unpack
        raise InputError(f"{shown}: its name is not UTF-8. Rename the file or its folder.")
    if vector and not Path(path).drive and re.search(r"!|;[^/]*(\?|$)", text):
        raise InputError(f"{path}: a layer's path cannot hold ! or ;. Rename the file or its folder.")
    return Path(path)


def to_json(value: Any, indent: int | None = None, *, ascii_only: bool = False) -> str:
    """Strict JSON for plain and NumPy values; NaN becomes null."""
    loose = json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)
    return json.dumps(loose, ensure_ascii=ascii_only, indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return Path(value).name
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def files_behind(sources: Iterable[Path]) -> set[Path]:
    """The sources by their real names, with Shapefiles' other parts and VRTs' members however deep."""
    seen: set[Path] = set()
    for source in sources:
        _add_files(source, seen)
    return seen


def _add_files(source: Path, seen: set[Path]) -> None:
    if (real := source.resolve()) in seen:
        return
    seen.add(real)
    if source.suffix.lower() == ".shp":
        seen.update(source.with_suffix(part) for part in _SHAPEFILE_PARTS)
    elif source.suffix.lower() == ".vrt":
        with suppress(OSError, ElementTree.ParseError):  # its reader will say what is wrong
            for member in ElementTree.parse(source).iter():
                if member.tag in ("SourceFilename", "SourceDataset") and member.text:
                    start = real.parent if member.get("relativeToVRT") == "1" else Path()
                    _add_files(start / member.text, seen)


def _is_ours(path: Path) -> bool:
    with (
        suppress(ValueError),  # an empty file cannot be mapped
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
    ):
        return contents.find(VERB_TAG.encode()) >= 0
    return False


def _is_input(path: Path, inputs: Iterable[Path]) -> bool:
    """Also any raster or GeoPackage in an input folder, unless it is an earlier result."""
    read = files_behind(inputs)
    if any(source.exists() and path.samefile(source) for source in read):
        return True
    in_folder = not read.isdisjoint([path.parent.resolve(), *path.resolve().parents])
    return in_folder and path.suffix.lower() in _GDAL_OUTPUTS and not _is_ours(path)


def check_output(
    path: PathLike, suffixes: Collection[str] = (), *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Path:
    """Refuse an output of the wrong form, one that names an input, or one that would replace a file."""
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise OptionError(f"{path}: the extension picks the output's form. Use {' or '.join(suffixes)}.")
    if path.suffix.lower() in _GDAL_OUTPUTS:
        for_gdal(path, vector=path.suffix.lower() == ".gpkg")
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give a file name for the output.")
    if path.exists() and _is_input(path, inputs):
        raise InputError(f"{path}: this is an input, so it is never replaced. Choose another output name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: the file exists. Choose another name, or add `overwrite=True`.")
    folder = next((above for above in path.absolute().parents if above.exists()), path)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot be written, as {folder} is no writable folder. Choose another.")
    return path


@contextmanager
def writing(path: PathLike, provenance: Provenance, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary name to write to; it becomes `path` only if the block succeeds."""
    path = check_output(path, overwrite=overwrite, inputs=provenance.inputs)
    # Not tempfile's: on Windows, what is made in its folders stays private when it is moved out.
    drafts = path.parent / f".layermill-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"
    folder = drafts / secrets.token_hex(2)
    try:
        shutil.rmtree(drafts, ignore_errors=True)  # what a killed run left
        folder.mkdir(parents=True)
        yield folder / path.name
        # Windows refuses this while the old file is open elsewhere, and then its sidecars must stay.
        (folder / path.name).replace(path)
        for stale in _SIDECARS:
            path.with_name(path.name + stale).unlink(missing_ok=True)
        for sidecar in list(folder.iterdir()):
            sidecar.replace(path.with_name(sidecar.name))
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Check the folder and its space, "
            "and that no other program has the file open."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            drafts.rmdir()
