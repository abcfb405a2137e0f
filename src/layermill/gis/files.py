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
from layermill.gis.addresses import Url
from layermill.gis.notes import current_notes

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
    """The call behind a result, which each output records.

    Parameters
    ----------
    verb : str
        Such as ``'water run'``.
    inputs : tuple of Path
        The files and folders that were read. No output may replace them.
    options : mapping
        The options, by name.
    notes : mapping
        What the readers have told of the inputs; see `layermill.gis.notes`.
    """

    verb: str
    inputs: tuple[Path, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, verb: str, *sources: object, **options: Any) -> "Provenance":
        """Record a call.

        Parameters
        ----------
        verb : str
            Such as ``'water run'``.
        *sources
            The call's inputs. Those that are not files, such as arrays, are left out.
        **options
            The call's options. Those that are None are left out, and those that name files count as inputs
            too.

        Returns
        -------
        Provenance
        """
        given = {name: value for name, value in options.items() if value is not None}
        option_files = filter(_is_file, given.values())
        return cls(verb, tuple(paths_in([*sources, *option_files])), given, current_notes())

    def tags(self) -> dict[str, str]:
        """Return an output's metadata. Files go by name alone: their folders are the user's business."""
        options = {name: _without_folders(value) for name, value in self.options.items()}
        return {
            "LAYERMILL_VERSION": __version__,
            VERB_TAG: self.verb,
            "LAYERMILL_INPUTS": to_json([path.name for path in self.inputs]),
            OPTIONS_TAG: to_json(options),
        }


def _without_folders(option: Any) -> Any:
    if isinstance(option, list | tuple):
        return [_without_folders(part) for part in option]
    is_path = isinstance(option, str) and (_is_file(option) or os.path.isabs(option))  # noqa: PTH117
    return Path(option).name if is_path else option


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)  # noqa: PTH113 (never raises)


def paths_in(source: object) -> list[Path]:
    """List the files behind a path, an object with `paths`, or a list of those."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    if isinstance(source, list | tuple):
        return [path for part in source for path in paths_in(part)]
    paths = getattr(source, "paths", ())
    return list(paths) if isinstance(paths, list | tuple) else []


def absolute_paths(options: Options) -> Options:
    """Make the paths among a verb's options absolute, so that a worker in another folder finds them."""

    def absolute(name: str, value: Any) -> Any:
        if name not in _FILE_OPTIONS or not isinstance(value, str | os.PathLike):
            return value
        return value.absolute() if hasattr(value, "absolute") else Path(value).absolute()

    return cast(Options, {name: absolute(name, value) for name, value in options.items()})


def name_of(source: object, otherwise: str = "the data") -> str:
    """Name a source in a message: by its files, or as `otherwise` if it has none."""
    paths = paths_in(source)
    return listing(paths, most=2) if paths else otherwise


def existing(path: PathLike) -> Path:
    """Return the path of a file or folder, and refuse one that is not there."""
    if isinstance(path, Url):
        raise InputError(f"{path}: only an image can be read from a web address. Download it first.")
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"A {type(path).__name__} cannot be read. Give a path, a NumPy array or a GeoDataFrame."
        )
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return Path(path)


def for_gdal(path: PathLike, *, vector: bool = False) -> Path:
    """Refuse a path that GDAL would misread.

    Parameters
    ----------
    path : path
        A file to read or write.
    vector : bool
        It goes through pyogrio, which takes a path with ``!`` or ``;`` apart as a URL.

    Returns
    -------
    Path
        The same path.
    """
    text = os.fspath(path)
    shown = text.encode(errors="replace").decode()
    if shown != text:  # as a zip from another system may unpack
        raise InputError(f"{shown}: its name is not UTF-8. Rename the file or its folder.")
    if vector and not Path(path).drive and re.search(r"!|;[^/]*(\?|$)", text):
        raise InputError(f"{path}: a layer's path cannot hold ! or ;. Rename the file or its folder.")
    return Path(path)


def to_json(value: Any, indent: int | None = None, *, ascii_only: bool = False) -> str:
    """Write a value as strict JSON.

    Parameters
    ----------
    value : object
        Plain or NumPy values. NaN and infinity become null, a path becomes its name, and any other
        object the name of its type.
    indent : int, optional
        Spaces for each level. The default is one line.
    ascii_only : bool
        Escape all other characters.

    Returns
    -------
    str
    """
    with_nan = json.dumps(value, default=_json_value)
    with_null = json.loads(with_nan, parse_constant=lambda _: None)
    return json.dumps(with_null, ensure_ascii=ascii_only, indent=indent)


def _json_value(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return Path(value).name
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def files_behind(sources: Iterable[Path]) -> set[Path]:
    """Find the sources' real paths, with Shapefiles' other parts and VRTs' members however deep."""
    seen: set[Path] = set()
    for source in sources:
        _add_files(source, seen)
    return seen


def _add_files(source: Path, seen: set[Path]) -> None:
    real = source.resolve()
    if real in seen:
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


def _is_earlier_result(path: Path) -> bool:
    """Tell whether layermill wrote a file, by the name of the tag that it leaves in each."""
    with (
        suppress(ValueError),  # an empty file cannot be mapped
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
    ):
        return contents.find(VERB_TAG.encode()) >= 0
    return False


def _is_input(path: Path, inputs: Iterable[Path]) -> bool:
    """Tell whether a path is an input, or a raster or GeoPackage of the user's in an input folder."""
    read = files_behind(inputs)
    if any(source.exists() and path.samefile(source) for source in read):
        return True
    in_folder = not read.isdisjoint([path.parent.resolve(), *path.resolve().parents])
    return in_folder and path.suffix.lower() in _GDAL_OUTPUTS and not _is_earlier_result(path)


def check_output(
    path: PathLike, suffixes: Collection[str] = (), *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Path:
    """Refuse an output that cannot or must not be written, before any work is done.

    Parameters
    ----------
    path : path
        The file to write.
    suffixes : collection of str, optional
        The extensions allowed, in lower case. GeoParquet goes with ``.gpkg``. The default allows any.
    overwrite : bool
        Whether an existing file may be replaced.
    inputs : iterable of Path, optional
        Files and folders that are never replaced, under any of their names.

    Returns
    -------
    Path
        The same path.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if ".gpkg" in suffixes:
        suffixes = [*suffixes, ".parquet"]
    if suffixes and suffix not in suffixes:
        raise OptionError(f"{path}: the extension picks the output's form. Use {' or '.join(suffixes)}.")
    if suffix in _GDAL_OUTPUTS:
        for_gdal(path, vector=suffix == ".gpkg")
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
    """Write a file so that it appears whole or not at all.

    Parameters
    ----------
    path : path
        The file to write. Missing folders are made.
    provenance : Provenance
        Its inputs are never replaced.
    overwrite : bool
        Whether an existing file may be replaced.

    Yields
    ------
    Path
        A draft to write to, in a hidden folder beside `path`. If the block succeeds, it takes the place
        of `path`, together with any sidecars written beside it.
    """
    path = check_output(path, overwrite=overwrite, inputs=provenance.inputs)
    # Not tempfile's: on Windows, what is made in its folders stays private when it is moved out.
    name_hash = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]
    drafts = path.parent / f".layermill-{name_hash}"
    folder = drafts / secrets.token_hex(2)
    draft = folder / path.name
    try:
        shutil.rmtree(drafts, ignore_errors=True)  # what a killed run left, or what a rival is writing
        folder.mkdir(parents=True)
        yield draft
        if not overwrite:
            _claim(path)
        # Windows refuses this while the old file is open elsewhere, and then its sidecars must stay.
        draft.replace(path)
        for stale in _SIDECARS:
            path.with_name(path.name + stale).unlink(missing_ok=True)
        for sidecar in list(folder.iterdir()):
            sidecar.replace(path.with_name(sidecar.name))
    except OSError as error:
        if drafts.exists() and not folder.exists():
            raise InputError(f"{path}: another run is writing it. Choose another name.") from error
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Check the folder and its space, "
            "and that no other program has the file open."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            drafts.rmdir()


def _claim(path: Path) -> None:
    """Take a new name in one step, so that of two runs that both found it free, one fails."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError as error:
        raise InputError(f"{path}: another run has just written it. Choose another name.") from error
