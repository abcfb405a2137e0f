"""Which photos there are, and what folders and tables say about them."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike, existing, name_of
from layermill.gis.vector.tables import column_key, is_table, read_table
from layermill.scenes.photos.reading import PHOTO_SUFFIXES

log = logging.getLogger(__name__)

Source: TypeAlias = PathLike | pd.DataFrame | np.ndarray
Sources: TypeAlias = Source | Iterable[Source]

FILE_COLUMN = {"file": ("filename", "path", "filepath", "photo", "image", "picture", "文件", "照片")}
_FACTS = {
    "lon": ("long", "lng", "longitude", "经度"),
    "lat": ("latitude", "纬度"),
    "time": ("datetime", "timestamp", "时间"),
    "date": ("日期",),
}
_LABEL_NAMES = ("class", "habitat", "类别")
_COLUMNS = ["file", "source", "label", "group", "time", "lon", "lat"]
# Folders of thumbnails and of deleted files, which archivers and file servers leave among photos.
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle")


def list_photos(
    sources: Sources,
    *,
    labelled: bool = False,
    field: str | None = None,
    group: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A row a photo: `file` as shown, `source` to read, and any `label`, `group`, `time`, `lon` and `lat`."""
    parts = []
    sources = several(sources)
    # A pattern such as trip/* brings notes and tables along with the photos.
    one_by_one = any(map(_is_photo, sources))
    for number, source in enumerate(sources, 1):
        if is_photo_list(source) and one_by_one:
            log.warning("%s: passed over, as it is among photos.", name_of(source, "A table"))
        elif is_photo_list(source):
            wanted = {"label": field or "label"} if labelled else {}
            parts.append(_from_table(source, wanted | ({"group": group} if group else {}), where, encoding))
        elif where or field:
            raise OptionError(f"{name_of(source)}: `field` and `where` name columns, so they need a table.")
        elif not isinstance(source, np.ndarray) and existing(source).is_dir():
            parts.append(_from_folder(Path(source), labelled, group))
        elif labelled:
            raise InputError(f"{name_of(source)}: has no label. Give a folder of class folders, or a table.")
        else:
            parts.append(_from_one(source, number))
    if not any(map(len, parts)):
        raise InputError(f"{name_of(sources)}: holds no photos ({listing(PHOTO_SUFFIXES)}). Check the path.")
    photos = pd.concat(parts, ignore_index=True).reindex(columns=_COLUMNS)
    photos["file"] = photos["file"].map(printable)
    for name in ("label", "group"):  # macOS spells an accent in a folder's name as two characters
        photos[name] = photos[name].map(partial(unicodedata.normalize, "NFC"), na_action="ignore")
    return photos.astype({"time": "datetime64[s]", "lon": float, "lat": float})


def several(sources: Sources) -> list[Any]:
    return [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame | np.ndarray) else list(sources)


def printable(name: object) -> str:
    """A file name as valid text. Archives from other systems may leave bytes that are not."""
    return str(name).encode(errors="backslashreplace").decode()


def is_photo_list(source: Any) -> bool:
    return isinstance(source, pd.DataFrame) or (isinstance(source, str | os.PathLike) and is_table(source))


def _is_photo(source: Any) -> bool:
    return _suffix(source) in PHOTO_SUFFIXES


def _suffix(source: Any) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def _from_one(source: Any, number: int) -> pd.DataFrame:
    if isinstance(source, np.ndarray):
        return pd.DataFrame([{"file": f"array {number}", "source": source}])
    is_photo = _is_photo(source)
    if not is_photo:
        log.info("%s: passed over, as it is not a photo.", source)
    return _files([Path(source)] if is_photo else [])


def _files(paths: list[Path]) -> pd.DataFrame:
    return pd.DataFrame(
        {"file": [printable(p.as_posix()) for p in paths], "source": [p.absolute() for p in paths]}
    )


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The photos under a folder, in order of name. Links are followed, but not in circles."""
    if folder.resolve() in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        log.warning("%s: passed over, as it cannot be opened (%s).", printable(folder), error.strerror)
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(Path(entry), above | {folder.resolve()})
        elif entry.name.lower().endswith(PHOTO_SUFFIXES):
            yield Path(entry)


def _from_folder(folder: Path, labelled: bool, group: str | None) -> pd.DataFrame:
    paths = list(_walk(folder))
    if not labelled:
        return _files(paths)
    if group and group != "folder":
        raise OptionError(f"{folder}: has no column '{group}'. Give a table, or use `group='folder'`.")
    if loose := [path.name for path in paths if path.parent == folder]:
        if len(loose) == len(paths):
            raise InputError(f"{folder}: its photos have no labels. Put each class in a folder of its own.")
        log.warning("Photos in no class's folder are left out: %s.", listing(map(printable, loose), 5))
    paths = [path for path in paths if path.parent != folder]
    folders = [[printable(name) for name in path.relative_to(folder).parts[:-1]] for path in paths]
    groups = ["/".join(names[:2]) if group else None for names in folders]
    return _files(paths).assign(label=[names[0] for names in folders], group=groups)


def _from_table(source: Any, wanted: dict[str, str], where: str | None, encoding: str | None) -> pd.DataFrame:
    name = name_of(source, "the table")
    table = _rows_where(source, list(wanted.values()), where, encoding)
    photos = table.reindex(columns=["file", *_FACTS])
    for role, column in wanted.items():
        photos[role] = table[column.casefold()]
    if len(blank := photos.index[photos["file"].isna()]):
        raise InputError(f"{name}, line {blank[0]}: names no file. Correct or remove the row.")
    if "label" in wanted and (unlabelled := photos["label"].isna()).any():
        if unlabelled.all():
            raise InputError(f"{name}: column '{wanted['label']}' is empty. Name the labels with `field`.")
        log.warning("%s: %d rows have no label and are left out.", name, unlabelled.sum())
        photos = photos[~unlabelled]
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    files = photos["file"].str.replace("\\", "/")
    paths = [(folder / file).absolute() for file in files]
    return photos.assign(
        file=files,
        source=paths,
        time=_times(photos["date"], photos["time"], name),
        **_positions(photos, name),
    )


def _rows_where(source: Any, needed: list[str], where: str | None, encoding: str | None) -> pd.DataFrame:
    if not where:
        return _read(source, needed, encoding)
    column, equals, value = (part.strip() for part in where.partition("="))
    if not (column and equals):
        raise OptionError(f"`where` {where} is not of the form COLUMN=VALUE, such as split=train.")
    table = _read(source, [*needed, column], encoding)
    values = table[column.casefold()]
    if not (chosen := (values == value).fillna(False)).any():
        name, others = name_of(source, "the table"), listing(values.dropna().unique())
        raise InputError(f"{name}: no row has {where}. The values are: {others}.")
    return table[chosen]


def _positions(photos: pd.DataFrame, name: str) -> pd.DataFrame:
    """`lon` and `lat` where both are given. Two zeros stand for no position."""
    positions = photos[["lon", "lat"]].astype(float)
    if len(wrong := photos.index[(positions.abs() > [180, 90]).any(axis=1)]):
        raise InputError(f"{name}, line {wrong[0]}: lon and lat must be in degrees. Swap or convert them.")
    return positions.where(positions.abs().sum(axis=1, skipna=False) > 0, axis=0)


def _read(source: Any, needed: list[str], encoding: str | None) -> pd.DataFrame:
    """The table, with lower-case names for the columns asked for and text in all but lon and lat."""
    names = [name.casefold() for name in needed]
    columns = FILE_COLUMN | {
        name: _LABEL_NAMES if name == "label" else () for name in names if name != "file"
    }
    facts = {name: [other for other in others if other not in names] for name, others in _FACTS.items()}
    if not isinstance(source, pd.DataFrame):
        return read_table(source, columns, optional=facts, numbers=("lon", "lat"), encoding=encoding)
    table = pd.DataFrame(source).rename(columns=lambda name: str(name).casefold()).reset_index(drop=True)
    if getattr(source, "crs", None) is not None and "lon" not in table:
        points = source.geometry.representative_point().to_crs(4326)
        table["lon"], table["lat"] = points.x.to_numpy(), points.y.to_numpy()
    for name, others in {**columns, **facts}.items():
        if name not in table and (alike := [c for c in table if column_key(c) in (name, *others)]):
            table[name] = table[alike[0]]
    if missing := [name for name in columns if name not in table]:
        raise InputError(
            f"the table: has no column '{missing[0]}'. Its columns are: {listing(source.columns)}."
        )
    for name in columns:
        table[name] = table[name].astype("string").str.strip().replace("", None)
    return table


def _times(dates: pd.Series, times: pd.Series, name: str) -> pd.Series:
    """Local times from dates written year first. Other orders are ambiguous, so EXIF stands in for them."""
    dates, times = dates.astype("string"), times.astype("string")
    is_clock = times.str.match(r"\d\d?:\d\d|\d{4}$|\d{6}$", na=False)
    written = times.mask(is_clock & dates.notna(), dates + " " + times).fillna(dates)
    text = written.str.replace(r"^(\d{4})[:/.](\d\d?)[:/.]", r"\1-\2-", regex=True)
    text = text.where(text.str.match(r"\d{4}-\d\d?-\d|(19|20)\d{6}", na=False))  # 1530 is not a year
    text = text.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)
    times = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if len(unread := written[times.isna() & written.notna()]):
        log.warning(
            "%s, line %s: '%s' is not a time like 2021-07-04 15:30, so %d such times are not used.",
            name,
            unread.index[0],
            unread.iloc[0],
            len(unread),
        )
    return times
