"""Folders of copies, sorted by class. The originals are only read."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from layermill.errors import InputError
from layermill.scenes.photos.reading import PhotoLike

#: The folders for photos that belong to no class, which `train` passes over.
SET_ASIDE = NONE_OF_THESE, DUPLICATES, UNUSABLE = "_none_of_these", "_duplicates", "_unusable"

_NOT_IN_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)


def is_folder_name(output: Path) -> bool:
    """Tell whether an output is a folder of copies, and not a file."""
    return not output.suffix or output.is_dir()


def check_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that holds anything, as it may hold corrections, or that lies among the originals."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists, and sorted copies never replace anything. Choose a new folder.")
    for source in inputs:
        if folder.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{folder}: is inside {source}, among the originals. Choose a folder outside.")


def write_copies(folder: Path, sources: Sequence[PhotoLike], labels: Sequence[str]) -> None:
    """Copy each photo to the folder of its label. The new `folder` appears whole or not at all."""
    taken: set[str] = set()
    names = {
        label: _free_name(Path(_NOT_IN_A_NAME.sub("_", label)[:80]), taken) for label in dict.fromkeys(labels)
    }
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".layermill-", dir=folder.parent) as drafts:
            draft = Path(drafts, "sorted")
            draft.mkdir()
            for source, label in zip(sources, labels, strict=True):
                (draft / names[label]).mkdir(exist_ok=True)
                if isinstance(source, Path):
                    shutil.copy2(source, draft / _free_name(names[label] / source.name, taken))
                else:
                    Image.fromarray(source).save(draft / _free_name(names[label] / "array.tif", taken))
            if folder.exists():
                folder.rmdir()
            draft.rename(folder)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written ({error}). Check the photos, the folder and its space."
        ) from error


def _free_name(path: Path, taken: set[str]) -> Path:
    """Number a name that is taken in any letter case, as cameras reuse names. The name is then taken."""
    free = path
    number = 1
    while str(free).casefold() in taken:
        number += 1
        free = path.with_stem(f"{path.stem}_{number}")
    taken.add(str(free).casefold())
    return free
