"""A table of photos: their files and any labels, groups, times and positions."""

import os
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import PathLike, existing, name_of
from layermill.gis.notes import pass_over
from layermill.gis.vector.tables import column_key, read_table

Table: TypeAlias = PathLike | pd.DataFrame

# The other headings that each column goes by.
_FILE_SYNONYMS = ("filename", "path", "filepath", "photo", "image", "picture", "文件", "照片")
_LABEL_SYNONYMS = ("class", "habitat", "类别")
_OPTIONAL_COLUMNS = {
    "lon": ("long", "lng", "longitude", "经度"),
    "lat": ("latitude", "纬度"),
    "time": ("datetime", "timestamp", "时间"),
    "date": ("日期",),
    "relative_path": (),
    "path": (),
}
#: Where a table that `run` or `group` wrote says that its photos are.
_PATHS = ("relative_path", "path")

_CLOCK_TIME = r"\d\d?:\d\d|\d{4}$|\d{6}$"  # 9:05, 1530 or 153000
_DATE_WITHOUT_HYPHENS = r"^(\d{4})[:/.](\d\d?)[:/.]"  # 2021/7/4, 2021.07.04 or EXIF's 2021:07:04
_YEAR_FIRST = r"\d{4}-\d\d?-\d|(19|20)\d{6}"  # 2021-07-04 or 20210704, but not 1530
_TIME_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d:?\d\d)$"


def read_photo_table(
    source: Table, columns: dict[str, str], where: str | None, encoding: str | None
) -> pd.DataFrame:
    """Read the photos that a table lists.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file's photos are relative to its folder.
    columns : dict
        The headings of the ``label`` and the ``group``, for each of those that is wanted.
    where : str or None
        Keep only the rows that have this value, such as ``'split=train'``.
    encoding : str or None
        The file's text encoding.

    Returns
    -------
    DataFrame
        Each photo's ``file``, ``source``, ``time``, ``lon`` and ``lat``, and the wanted columns.
    """
    name = name_of(source, "the table")
    table = _read_rows(source, list(columns.values()), where, encoding)
    photos = table.reindex(columns=["file", *_OPTIONAL_COLUMNS])
    for role, heading in columns.items():
        photos[role] = table[heading.casefold()]
    without_file = photos.index[photos["file"].isna()]
    if len(without_file):
        raise InputError(f"{name}, line {without_file[0]}: names no file. Correct or remove the row.")
    if "label" in columns:
        photos = _drop_unlabelled(photos, columns["label"], name)
        if columns["label"].casefold() == "label" and {"known", "novelty"} <= set(table):
            photos = _drop_refused(photos, table["known"])
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    files = photos["file"].str.replace("\\", "/")
    return photos.assign(
        file=files,
        source=[
            _find(folder, *places) for places in zip(files, *(photos[name] for name in _PATHS), strict=True)
        ],
        time=_parse_times(photos["date"], photos["time"], name),
        **_positions(photos, name),
    )


def _find(folder: Path, file: str, relative_path: object, path: object) -> Path:
    """Return where a photo is. A result's ``file`` starts where the command ran, so its paths come first."""
    written = [relative_path, path] if isinstance(relative_path, str) else []
    places = (folder / place for place in written if isinstance(place, str))
    return next(filter(os.path.exists, places), folder / file).absolute()


def _drop_unlabelled(photos: pd.DataFrame, heading: str, name: str) -> pd.DataFrame:
    unlabelled = photos["label"].isna()
    if not unlabelled.any():
        return photos
    if unlabelled.all():
        raise InputError(f"{name}: column '{heading}' is empty. Name the column of labels with `field`.")
    pass_over("rows", (Path(file).name for file in photos["file"][unlabelled]), "no label")
    return photos[~unlabelled]


def _drop_refused(photos: pd.DataFrame, known: pd.Series) -> pd.DataFrame:
    """Where `run` found none of the classes, its label is no label."""
    refused = is_false(known[photos.index])
    names = (Path(file).name for file in photos["file"][refused])
    pass_over("rows", names, "'known' is false; clear it where the label is right")
    return photos[~refused]


def is_false(flags: pd.Series) -> pd.Series:
    """Tell which flags are false, as a table, a workbook or a GeoPackage holds them."""
    return flags.astype("string").str.lower().isin(["false", "0", "0.0"])


def _read_rows(source: Table, headings: list[str], where: str | None, encoding: str | None) -> pd.DataFrame:
    """Read the rows that meet the condition `where`."""
    if not where:
        return _read_columns(source, headings, encoding)
    heading, equals, value = (part.strip() for part in where.partition("="))
    if not (heading and equals):
        raise OptionError(f"`where` must be of the form COLUMN=VALUE, such as split=train, not {where}.")
    table = _read_columns(source, [*headings, heading], encoding)
    values = table[heading.casefold()]
    chosen = (values == value).fillna(False)
    if not chosen.any():
        name = name_of(source, "the table")
        raise InputError(f"{name}: no row has {where}. The values are: {listing(values.dropna().unique())}.")
    return table[chosen]


def _read_columns(source: Table, headings: list[str], encoding: str | None) -> pd.DataFrame:
    """Read the files, the `headings` as text and any optional columns, all under lower-case names."""
    headings = [heading.casefold() for heading in headings]
    synonyms = {"file": _FILE_SYNONYMS, "label": _LABEL_SYNONYMS}
    required = {heading: synonyms.get(heading, ()) for heading in ["file", *headings]}
    optional = {
        heading: tuple(other for other in others if other not in headings)
        for heading, others in _OPTIONAL_COLUMNS.items()
    }
    if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() == ".gpkg":
        source = _read_layers(source)
    if isinstance(source, pd.DataFrame):
        return _frame_columns(source, required, optional)
    optional.pop("path")  # it is another name for the column of files
    return read_table(source, required, optional=optional, numbers=("lon", "lat"), encoding=encoding)


def _read_layers(path: PathLike) -> pd.DataFrame:
    """Read the layers of a GeoPackage that list photos."""
    import pyogrio

    from layermill.gis.vector.reader import layer_names

    layers = [pyogrio.read_dataframe(path, layer=name) for name in layer_names(existing(path))]
    listing_photos = [layer for layer in layers if "file" in layer]
    if not listing_photos:
        raise InputError(
            f"{path}: has no layer with a 'file' field. Give one that scenes group or run wrote."
        )
    return pd.concat(listing_photos, ignore_index=True)


def _frame_columns(
    frame: pd.DataFrame, required: dict[str, tuple[str, ...]], optional: dict[str, tuple[str, ...]]
) -> pd.DataFrame:
    """Find a DataFrame's columns as `read_table` finds a file's. A GeoDataFrame's shapes give positions."""
    table = pd.DataFrame(frame).rename(columns=lambda heading: str(heading).casefold()).reset_index(drop=True)
    if getattr(frame, "crs", None) is not None and "lon" not in table:
        points = frame.geometry.representative_point().to_crs(4326)
        table["lon"] = points.x.to_numpy()
        table["lat"] = points.y.to_numpy()
    for heading, synonyms in (required | optional).items():
        alike = [column for column in table if column_key(column) in (heading, *synonyms)]
        if heading not in table and alike:
            table[heading] = table[alike[0]]
    for heading in required:
        if heading not in table:
            raise InputError(
                f"the table: has no column '{heading}'. Its columns are: {listing(frame.columns)}."
            )
        table[heading] = table[heading].astype("string").str.strip().replace("", None)
    return table


def _positions(photos: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return ``lon`` and ``lat`` where both are given. Two zeros stand for no position."""
    positions = photos[["lon", "lat"]].astype(float)
    out_of_range = photos.index[(positions.abs() > [180, 90]).any(axis=1)]
    if len(out_of_range):
        raise InputError(
            f"{name}, line {out_of_range[0]}: lon and lat must be in degrees. Swap or convert them."
        )
    is_given = positions.abs().sum(axis=1, skipna=False) > 0
    return positions.where(is_given, axis=0)


def _parse_times(dates: pd.Series, times: pd.Series, name: str) -> pd.Series:
    """Read local times whose dates are year first. Other orders are ambiguous, so they are left to EXIF."""
    dates = dates.astype("string")
    times = times.astype("string")
    in_two_columns = times.str.match(_CLOCK_TIME, na=False) & dates.notna()
    written = times.mask(in_two_columns, dates + " " + times).fillna(dates)
    iso = written.str.replace(_DATE_WITHOUT_HYPHENS, r"\1-\2-", regex=True)
    iso = iso.where(iso.str.match(_YEAR_FIRST, na=False))
    iso = iso.str.replace(_TIME_ZONE, r"\1", regex=True)
    parsed = pd.to_datetime(iso, format="ISO8601", errors="coerce")
    unparsed = written[parsed.isna() & written.notna()]
    if len(unparsed):
        lines = (f"line {line}: '{text}'" for line, text in unparsed.items())
        pass_over(f"times of {Path(name).name}", lines, "not like 2021-07-04 15:30")
    return parsed
