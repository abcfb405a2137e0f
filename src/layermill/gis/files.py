"""Safe writing: an output appears whole or not at all, and records what made it."""

import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from layermill import __version__
from layermill.errors import InputError, OptionError, listing

PathLike = str | os.PathLike[str]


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
            "LAYERMILL_VERB": self.verb,
            "LAYERMILL_INPUTS": to_json([path.name for path in self.inputs]),
            "LAYERMILL_OPTIONS": to_json(options),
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


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON for plain and NumPy values; NaN becomes null."""
    loose = json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)
    return json.dumps(loose, ensure_ascii=False, indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return Path(value).name
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def _shapefile_parts(path: Path) -> list[Path]:
    return [
        path.with_suffix(part) for part in (".dbf", ".shx", ".prj", ".cpg") if path.suffix.lower() == ".shp"
    ]


def check_output(
    path: PathLike, suffixes: Collection[str] = (), *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Path:
    """Refuse an output of the wrong form, one that names an input, or one that would replace a file."""
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise OptionError(f"{path}: the extension picks the output's form. Use {' or '.join(suffixes)}.")
    if not path.exists():
        return path
    read = [file for source in inputs for file in (source, *_shapefile_parts(source))]
    if any(source.exists() and path.samefile(source) for source in read):
        raise InputError(f"{path}: this is an input, so it is never replaced. Choose another output name.")
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give a file name for the output.")
    if not overwrite:
        raise InputError(f"{path}: the file exists. Choose another name, or add --overwrite.")
    return path


@contextmanager
def writing(path: PathLike, provenance: Provenance, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary name to write to; it becomes `path` only if the block succeeds."""
    path = check_output(path, overwrite=overwrite, inputs=provenance.inputs)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".layermill-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            yield draft
            # A sidecar of the file being replaced would describe the wrong data.
            for stale in (".aux.xml", ".ovr", "-wal", "-shm"):
                path.with_name(path.name + stale).unlink(missing_ok=True)
            for written in list(Path(folder).iterdir()):
                written.replace(path.with_name(written.name))
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: cannot be written ({cause}). Check the folder and its space.") from error
