"""Finding the networks' weights, loading each once, and what this computer keeps for next time."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.nets.weights import pretrained_arrays
from layermill.scenes.encoders import dino, siglip

_loading = threading.Lock()


def sort_weights(weights: PathLike | Sequence[PathLike] | None) -> dict[str, str]:
    """Tell by their contents which of the given weights are ``'dino'`` and which ``'siglip'``."""
    found = {}
    for source in [weights] if isinstance(weights, str | os.PathLike) else weights or ():
        arrays = pretrained_arrays(source)
        if not (dino.is_dino(arrays) or siglip.is_siglip(arrays)):
            raise InputError(
                f"{source}: is neither DINOv2 (small or base) nor SigLIP with 16-pixel patches. "
                f"Use {dino.DEFAULT_WEIGHTS} or {siglip.DEFAULT_WEIGHTS}."
            )
        name = "dino" if dino.is_dino(arrays) else "siglip"
        found[name] = str(Path(source).absolute() if Path(source).exists() else source)
    return found


@lru_cache(3)
def _cached(kind: type, source: str, device: str, int8: bool) -> Any:
    return kind(source, device, int8)


def load_network(kind: type, source: str, checksum: str | None, device: str, int8: bool = True) -> Any:
    """Load a network once in each process, and refuse other weights than a model's."""
    with _loading:
        network = _cached(kind, source, device, int8)
    if checksum not in (None, network.checksum):
        raise InputError(f"{source}: are not the weights that trained the model. Point `weights` at those.")
    return network


def _cache_file(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "layermill", name)


def _keep(name: str, contents: bytes) -> None:
    with suppress(OSError):  # without a cache, the work is only done again
        path = _cache_file(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(contents)
        draft.replace(path)


def _is_folder_name(source: str) -> bool:
    return bool(PureWindowsPath(source).root)  # which a POSIX path has too


def remember_folder(source: str, checksum: str) -> None:
    """Note on this computer where weights lie, since a model must not say."""
    if _is_folder_name(source):
        _keep(f"weights-{checksum}", os.fsencode(source))


def shareable(source: str, default: str) -> str:
    """Return what a model may say of its weights: a published name, and never a folder."""
    return default if _is_folder_name(source) else source


def find_weights(source: str, checksum: str | None, default: str) -> str:
    """Return where a model's weights are: where this computer last saw them, or as published."""
    with suppress(OSError):
        folder = os.fsdecode(_cache_file(f"weights-{checksum}").read_bytes())
        if Path(folder).exists():
            return folder
    return source if os.path.exists(source) else shareable(source, default)  # noqa: PTH110 (never raises)


def text_vectors(source: str, texts: Sequence[str]) -> np.ndarray:
    """Return SigLIP's unit vector of each text. The text tower is loaded only for texts that are new."""
    checksum = siglip.checksum(pretrained_arrays(source))
    names = {text: f"texts/{checksum}-{hashlib.sha256(text.encode()).hexdigest()[:24]}" for text in texts}
    vectors = {}
    for text, name in names.items():
        with suppress(OSError):
            vectors[text] = np.fromfile(_cache_file(name), "<f4")
    if new := [text for text in names if text not in vectors]:
        for text, vector in zip(new, siglip.describe_texts(source, new), strict=True):
            vectors[text] = vector.astype("<f4")
            _keep(names[text], vectors[text].tobytes())
    return np.stack([vectors[text] for text in texts])
