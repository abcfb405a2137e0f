"""Which photos there are, and what folders and tables say about them."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike, existing, name_of
from layermill.gis.notes import pass_over
from layermill.gis.vector.tables import is_table
from layermill.scenes.photos.copies import SET_ASIDE
from layermill.scenes.photos.reading import PHOTO_SUFFIXES
from layermill.scenes.photos.tables import read_photo_table

Source: TypeAlias = PathLike | pd.DataFrame | np.ndarray
Sources: TypeAlias = Source | Iterable[Source]

_NOT_A_PHOTO = "not JPEG, PNG, TIFF, WebP, AVIF, BMP or HEIC"
_COLUMNS = ["file", "source", "label", "group", "time", "lon", "lat"]
# Folders of thumbnails and of deleted files, which archivers and file servers leave among photos.
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "Thumbs.db", "desktop.ini")


def list_photos(
    sources: Sources,
    *,
    labelled: bool = False,
    field: str | None = None,
    group: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Make an inventory of photos, without opening them.

    Parameters
    ----------
    sources : path, DataFrame, array or sequence of these
        Photos, folders of photos, and tables that list photos.
    labelled : bool
        Each photo needs a label, from its class's folder or from a table.
    field : str, optional
        The tables' column of labels.
    group : str, optional
        The tables' column of sites or visits, or ``'folder'`` for the folders inside a class's folder.
    where : str, optional
        Keep only the rows of a table that have this value, such as ``'split=train'``.
    encoding : str, optional
        The tables' text encoding.

    Returns
    -------
    DataFrame
        A row for each photo: the ``file`` to show, the ``source`` to read, and its ``label``, ``group``,
        ``time``, ``lon`` and ``lat`` where a folder or a table gives them.
    """
    sources = as_list(sources)
    columns = {"label": field or "label"} if labelled else {}
    if group:
        columns["group"] = group
    # A pattern such as trip/* brings notes and tables along with the photos.
    among_photos = any(map(_is_photo_file, sources))
    parts = []
    for number, source in enumerate(sources, 1):
        if is_photo_table(source) and among_photos:
            pass_over("tables", [Path(name_of(source, "A table")).name], "among photos")
        elif is_photo_table(source):
            parts.append(read_photo_table(source, columns, where, encoding))
        elif where or field:
            raise OptionError(f"{name_of(source)}: `field` and `where` name columns, so they need a table.")
        elif not isinstance(source, np.ndarray) and existing(source).is_dir():
            folder = Path(source)
            parts.append(
                _list_class_folders(folder, group) if labelled else _list_files(_photos_under(folder))
            )
        elif labelled:
            raise InputError(f"{name_of(source)}: has no label. Give a folder of class folders, or a table.")
        else:
            parts.append(_list_one(source, number))
    if not any(map(len, parts)):
        raise InputError(f"{name_of(sources)}: holds no photos ({listing(PHOTO_SUFFIXES)}). Check the path.")
    return _tidy(pd.concat(parts, ignore_index=True))


def as_list(sources: Sources) -> list[Any]:
    """Return one source or several as a list."""
    is_single = isinstance(sources, str | os.PathLike | pd.DataFrame | np.ndarray)
    return [sources] if is_single else list(cast(Iterable[Source], sources))


def printable(name: object) -> str:
    """Return a file name as valid text. Archives from other systems may leave bytes that are not."""
    return str(name).encode(errors="backslashreplace").decode()


def is_photo_table(source: Source) -> bool:
    """Tell whether a source is a table that lists photos."""
    if isinstance(source, str | os.PathLike):
        return is_table(source) or Path(source).suffix.lower() == ".gpkg"
    return isinstance(source, pd.DataFrame)


def _is_photo_file(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in PHOTO_SUFFIXES


def _tidy(photos: pd.DataFrame) -> pd.DataFrame:
    """Give an inventory the same columns, types and spellings, whatever its sources were."""
    photos = photos.reindex(columns=_COLUMNS)
    photos["file"] = photos["file"].map(printable)
    for name in ("label", "group"):  # macOS spells an accent in a folder's name as two characters
        photos[name] = photos[name].map(partial(unicodedata.normalize, "NFC"), na_action="ignore")
    return photos.astype({"time": "datetime64[s]", "lon": float, "lat": float})


def _list_one(source: PathLike | np.ndarray, number: int) -> pd.DataFrame:
    if isinstance(source, np.ndarray):
        return pd.DataFrame([{"file": f"array {number}", "source": source}])
    if _is_photo_file(source):
        return _list_files([Path(source)])
    pass_over("files", [printable(Path(source).name)], _NOT_A_PHOTO)
    return _list_files([])


def _list_files(paths: list[Path]) -> pd.DataFrame:
    files = [printable(path.as_posix()) for path in paths]
    return pd.DataFrame({"file": files, "source": [path.absolute() for path in paths]})


def _photos_under(folder: Path) -> list[Path]:
    files = list(_walk(folder))
    others = [printable(path.relative_to(folder).as_posix()) for path in files if not _is_photo_file(path)]
    pass_over("files", others, _NOT_A_PHOTO)
    return list(filter(_is_photo_file, files))


def _walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files under a folder, in order of name. Links are followed, but not in circles."""
    if folder.resolve() in ancestors:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        pass_over("folders", [printable(folder.name)], f"cannot be opened: {error.strerror}")
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(Path(entry), ancestors | {folder.resolve()})
        else:
            yield Path(entry)


def _list_class_folders(folder: Path, group: str | None) -> pd.DataFrame:
    """Label each photo by the first folder on its way from `folder`, and group it by the first two."""
    if group and group != "folder":
        raise OptionError(f"{folder}: has no column '{group}'. Give a table, or use `group='folder'`.")
    paths = _photos_under(folder)
    set_aside = {path for path in paths if path.relative_to(folder).parts[0] in SET_ASIDE}
    pass_over("photos", sorted(printable(path.name) for path in set_aside), "set aside", warn=False)
    paths = [path for path in paths if path not in set_aside]
    loose = [printable(path.name) for path in paths if path.parent == folder]
    if loose and len(loose) == len(paths):
        raise InputError(f"{folder}: its photos have no labels. Put each class in a folder of its own.")
    pass_over("photos", loose, "in no class's folder")
    paths = [path for path in paths if path.parent != folder]
    folder_names = [list(map(printable, path.parent.relative_to(folder).parts)) for path in paths]
    labels = [names[0] for names in folder_names]
    groups = ["/".join(names[:2]) if group else None for names in folder_names]
    return _list_files(paths).assign(label=labels, group=groups)
