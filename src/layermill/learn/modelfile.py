"""A model is one safetensors file with a JSON header. Nothing in it can run code."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from layermill.errors import InputError, LayermillError, one_line
from layermill.gis.files import PathLike, Provenance, existing, to_json, writing

FORMAT_VERSION = 1

Arrays = Mapping[str, np.ndarray]

_PACKAGE = Path(__file__).resolve().parents[1]
_DATA_SUFFIXES = (
    *(".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".img", ".hdr", ".vrt", ".heic", ".000", ".bag"),
    *(".gpkg", ".shp", ".geojson", ".json", ".kml", ".csv", ".html"),
)


@dataclass(frozen=True)
class Header:
    """What a model is for, as its file states in JSON.

    Attributes
    ----------
    workflow, method : str
        What made the model.
    bands : list
        The bands that it needs.
    resolution_m : float, optional
        The pixel size that it was trained at, in metres.
    classes : list
        What it tells apart.
    scores : dict
        Its validation scores.
    settings : dict
        Whatever else its workflow needs to rebuild it.
    """

    workflow: str
    method: str
    bands: list[Any] = field(default_factory=list)
    resolution_m: float | None = None
    classes: list[Any] = field(default_factory=list)
    scores: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def _checksum(header: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode(), checksum)
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"


def check_model_name(path: PathLike) -> None:
    """A model never replaces a picture or a layer, which may well be one that a table or folder supplies."""
    if Path(path).suffix.lower() in _DATA_SUFFIXES and Path(path).exists() and not is_model(Path(path)):
        raise InputError(f"{path}: this may be an input, so no model replaces it. Choose another name.")


def save_model(
    path: PathLike, header: Header, arrays: Arrays, provenance: Provenance, *, overwrite: bool
) -> None:
    """Write a model file, with a checksum of its header and arrays."""
    check_model_name(path)
    text = to_json({"format_version": FORMAT_VERSION, **asdict(header)})
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"layermill": text, "checksum": _checksum(text, packed), **provenance.tags()}
    with writing(path, provenance, overwrite=overwrite) as draft:
        draft.write_bytes(save(packed, metadata))


def load_model(path: PathLike, workflow: str | None = None) -> tuple[Header, dict[str, np.ndarray]]:
    """Read a model, refusing one that is damaged, too new, or made for another workflow."""
    with rebuilding(existing(path)), safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "layermill" not in metadata:
            raise InputError(f"{path}: is not a layermill model. Make one with a workflow's train command.")
        fields = json.loads(metadata["layermill"])
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"{path}: has model format {version}, from a later layermill. Upgrade layermill."
            )
        header = Header(**fields)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["checksum"] != _checksum(metadata["layermill"], arrays):
            raise ValueError("its checksum is wrong")
    if workflow not in (None, header.workflow):
        raise InputError(f"{path}: is a {header.workflow} model. Make one with: layermill {workflow} train.")
    return header, arrays


@contextmanager
def rebuilding(path: PathLike) -> Iterator[None]:
    """Around code that turns a file's contents into a model: contents that do not fit mean damage."""
    try:
        yield
    except LayermillError:
        raise
    except (
        SafetensorError,
        OSError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{Path(path)}: is damaged or not a model file ({one_line(error)}). Copy it or train it again."
        ) from error


def prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Name one part's arrays so that several parts share a file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Return the arrays that `prefixed` named, under their own names."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def is_model(path: Path) -> bool:
    """Whether a file starts as safetensors does, whatever it is called."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(10)
    # The header's length comes first, in eight bytes of which the top three are zero. Then its JSON opens.
    return start[5:] == b'\0\0\0{"'


class StoredModel:
    """The base of every workflow's `Model`: how it is opened, written and sent to a worker.

    A subclass names its `workflow`, and defines `pack` and its reverse, `unpack`.
    """

    workflow: ClassVar[str]

    provenance: Provenance
    #: The file that this model was loaded from. A changed copy of the model has none.
    path: Path | None = None
    _stamp: tuple[int, int] | None = None

    def pack(self) -> tuple[Header, Arrays]:
        """Return what the model file holds."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, header: Header, arrays: dict[str, np.ndarray], provenance: Provenance) -> Self:
        """Rebuild a model from what `pack` returned."""
        raise NotImplementedError

    @classmethod
    def load(cls, model: "PathLike | Self") -> Self:
        """Open a model file.

        Parameters
        ----------
        model : path or Model
            A file that `train` wrote. A model that is already open is returned as it is.

        Returns
        -------
        Model
            The model. Treat it as read-only: it is shared until its file changes.
        """
        if isinstance(model, cls):
            return model
        path = existing(cast(PathLike, model))
        status = path.stat()
        stamp = status.st_size, status.st_mtime_ns
        return cast(Self, _loaded(cast(Any, cls), path, path.resolve(), stamp))

    @property
    def paths(self) -> list[Path]:
        """The model's file, if it has one, for the record of a run."""
        return [self.path] if self.path else []

    def write(self, path: Path, overwrite: bool) -> None:
        """Write the model file."""
        save_model(path, *self.pack(), self.provenance, overwrite=overwrite)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None:
            return self.unpack, (*self.pack(), self.provenance)
        # A worker opens the file itself, so tasks stay small. The stamp tells a resumed run of a new file.
        shipped = self.path.is_relative_to(_PACKAGE)
        return _reopened, (type(self), self.path.relative_to(_PACKAGE) if shipped else self.path, self._stamp)


@lru_cache(4)
def _loaded(kind: type[StoredModel], path: Path, real_path: Path, stamp: tuple[int, int]) -> StoredModel:
    header, arrays = load_model(path, kind.workflow)
    with rebuilding(path):
        model = kind.unpack(header, arrays, Provenance(f"{kind.workflow} train", (path,)))
    vars(model).update(path=real_path, _stamp=stamp)
    return model


def _reopened(kind: type[StoredModel], path: Path, stamp: tuple[int, int]) -> StoredModel:
    """A shipped model's path is relative to the package, which a worker may have installed elsewhere."""
    return kind.load(_PACKAGE / path)
