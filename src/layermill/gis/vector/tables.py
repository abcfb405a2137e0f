"""The one table reader and writer. A table is read as its author meant it, or refused with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from layermill.errors import InputError, OptionError, listing, one_line
from layermill.gis.files import PathLike, Provenance, existing, writing
from layermill.gis.limits import check_size, check_stream
from layermill.gis.vector.number_rows import append_rows, holds_plain_numbers
from layermill.gis.vector.workbooks import sheet_as_text, write_sheet

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz")

#: Each wanted column, with the other names that it goes by.
Columns = Mapping[str, Sequence[str]]

X_Y: Columns = {
    "x": ("lon", "long", "lng", "longitude", "easting", "east", "经度"),
    "y": ("lat", "latitude", "northing", "north", "纬度"),
}

_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
_SEPARATORS = ("\t", ";", "|", ",", " ")
_TITLE_LINES = 100
_LONGEST_HEADER = 100_000
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_PLAIN_DIGITS = str.maketrans(",−－＋．０１２３４５６７８９", ".--+.0123456789", "\xa0\u202f")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_BRACKETS = re.compile(r"[(\[（][^()\[\]（）\"]*[)\]）]")
# Words that introduce a header, as in `# Columns: x y z`, and are no column themselves.
_LABEL = re.compile(
    r"(?i)[^:,;|\t\"]{1,80}(:\s+|：|\s=\s+)(?!.*:\s)|[#%/][^:,;|\t\"]{1,80}[:=]"
    r"|[#%/\s]*(columns|fields|(?<=[#%/ ])format)( are)? +(?=\w)"
)
_FIRST_COLUMN = re.compile(r"(?i)id$|^(n|no|nr|num\w*|index|pt|point|name|line|ping|beam|date|time|track)$")


class _Header(NamedTuple):
    """How a table starts. `title` has one entry for each line before the rows, without the columns' names."""

    title: list[str]
    separator: str
    names: list[str]


def is_table(path: PathLike) -> bool:
    """Tell by its extension whether a file is a table, compressed or not."""
    name = Path(path).with_suffix("") if Path(path).suffix.lower() in _OPENERS else Path(path)
    return name.suffix.lower() in (*TABLE_SUFFIXES, *_WORKBOOK_SUFFIXES)


def column_key(name: str) -> str:
    """A column's name without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"[(\[（].*|[\W_]", "", str(name).casefold())


def in_degrees(table: pd.DataFrame) -> bool:
    """Whether the `X_Y` columns of a table were written as longitude and latitude."""
    return column_key(table.attrs["headers"]["y"]) in ("lat", "latitude", "纬度")


def read_table(
    path: PathLike,
    columns: Columns,
    *,
    optional: Columns | None = None,
    numbers: Collection[str] = (),
    headerless: bool = False,
    encoding: str | None = None,
    errors: str = "strict",
) -> pd.DataFrame:
    """Read a delimited text table or a workbook, finding its header and its separator.

    Parameters
    ----------
    path : path
        The file, which may be compressed.
    columns : mapping
        The columns needed, each with the other names that it goes by.
    optional : mapping, optional
        Likewise, columns that may be absent.
    numbers : collection of str, optional
        The columns to read as floats. Those that are needed must be filled in. All else stays text.
    headerless : bool
        Also take rows of bare numbers, one for each of `columns` in that order.
    encoding : str, optional
        The text encoding. The default is UTF-8.
    errors : str
        What to do with bytes that do not decode, as for `open`.

    Returns
    -------
    DataFrame
        Indexed by line number, with the wanted columns under their own names. ``attrs['headers']`` has
        those names as written, which may state a unit, and ``attrs['title']`` the other lines above the
        rows.
    """
    path = existing(path)
    try:
        with _opened(path, encoding or "utf-8-sig", errors) as text:
            table = _parse(text, path, columns, optional or {}, numbers, headerless)
    except UnicodeError as error:
        raise InputError(
            f"{path}: is not {encoding or 'UTF-8'} text. Name its encoding with `encoding` "
            "(such as gbk, cp1252 or utf-16), or save it as CSV UTF-8."
        ) from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({one_line(error)}). Copy or unpack it again.") from error
    except LookupError as error:
        raise OptionError(
            f"`encoding` must be a known one, such as utf-8 or gbk, not '{encoding}'."
        ) from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise InputError(
            f"{path}: its rows do not fit its header ({one_line(error)}). Give every row the same "
            "columns, and quote values that hold the separator."
        ) from error
    if table.empty:
        raise InputError(f"{path}: has a header but no rows. Check that it is the right file.")
    _convert_numbers(table, [name for name in numbers if name in table], columns, path)
    return table


def _opened(path: Path, encoding: str, errors: str) -> IO[str]:
    check_size(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return io.StringIO(sheet_as_text(path))
    if (opener := _OPENERS.get(path.suffix.lower(), open)) is not open:
        with opener(path) as packed:
            check_stream(path, packed)
    return opener(path, "rt", encoding=encoding, errors=errors)


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:  # `depth (m, MSL)` is one name
        line = _BRACKETS.sub(lambda found: found[0].replace(separator, "\N{NO-BREAK SPACE}"), line)
    if separator == " ":  # neither a comment mark nor a unit in brackets is a column
        line = re.sub(r" +(?=[(\[（])", "\N{NO-BREAK SPACE}", line.strip().lstrip("#%/ "))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _named(cells: list[str], columns: Columns, path: Path) -> dict[str, int]:
    """Where each wanted column is. Its own name beats its other names."""
    keys = [column_key(cell) for cell in cells]
    found = {}
    for name, others in columns.items():
        exact = [at for at, cell in enumerate(cells) if cell.casefold() == name.casefold()]
        own = exact or [at for at, key in enumerate(keys) if key == column_key(name)]
        matches = own or [at for at, key in enumerate(keys) if key in map(column_key, others)]
        if len(matches) > 1 and not any(_NUMBER.fullmatch(cell) for cell in cells):
            twins = listing(cells[at] for at in matches)
            raise InputError(f"{path}: several columns could be '{name}' ({twins}). Rename all but one.")
        if matches:
            found[name] = matches[0]
    return found


def _header_in(line: str, columns: Columns) -> tuple[str, str, list[str]] | None:
    """The label, separator and names of a line that names all `columns`."""
    labelled = _LABEL.match(line)
    for label in [labelled[0], ""] if labelled else [""]:
        names = line[len(label) :]
        plain = _BRACKETS.sub("", names)
        for separator in sorted(_SEPARATORS, key=lambda separator: separator not in plain):
            if separator == " " and (len(columns) == 1 or any(s in plain for s in _SEPARATORS[:-1])):
                continue
            cells = _cells(names, separator)
            keys = set(map(column_key, cells))
            if all(keys.intersection(map(column_key, (name, *others))) for name, others in columns.items()):
                return label, separator, cells
    return None


def _is_comment(line: str) -> bool:
    """Tell whether a line is blank or a comment. A spreadsheet's error, such as `#DIV/0!`, is neither."""
    return not line.strip(" \t\r\n,;") or bool(re.match(r"\s*(?!#[\w/]+[!?]|#N/A)[#%/]", line))


def _find_header(lines: list[str], columns: Columns, headerless: bool, path: Path) -> _Header:
    """Find the header among a file's first lines, or else, if `headerless` allows, rows of bare numbers."""
    numeric = (number for number, line in enumerate(lines) if _NUMBER.match(line.strip(' \t"')))
    first_row = next(numeric, len(lines))
    header = _named_header(lines, first_row, columns, headerless, path)
    if header is None and headerless:
        header = _implied_header(lines, first_row, columns)
    if header is None:
        wanted = "; ".join(" or ".join([name, *others][:4]) for name, others in columns.items())
        start = next((line.strip()[:80] for line in lines if line.strip()), "")
        raise InputError(f"{path}: no header row names the columns needed ({wanted}). It starts: '{start}'.")
    return header


def _named_header(
    lines: list[str], first_row: int, columns: Columns, headerless: bool, path: Path
) -> _Header | None:
    """Find the line that names all `columns`. `first_row` is the first line that starts with a number."""
    for number, line in enumerate(lines):
        if not (found := _header_in(line, columns)):
            continue
        label, separator, cells = found
        below = lines[number + 1 : first_row]
        is_remark = bool(label) or _is_comment(line)
        if is_remark and any(_header_in(other, columns) for other in below if not _is_comment(other)):
            continue  # a real header follows
        is_prose = headerless and separator == " " and _is_comment(line)
        if is_prose and not (_named(cells[:1], columns, path) or _FIRST_COLUMN.search(cells[0])):
            raise InputError(
                f"{path}, line {number + 1}: '{cells[0]}' may be a column or just a word. "
                "Remove the word or, if it is a column, the comment mark."
            )
        title = [*lines[:number], label]
        if headerless and number < first_row < len(lines) and all(map(_is_comment, below)):
            title += below
            if is_remark:  # it may list the columns with other separators than the rows have
                row = lines[first_row]
                fitting = (mark for mark in (separator, *_SEPARATORS) if len(_cells(row, mark)) == len(cells))
                separator = next(fitting, separator)
        return _Header(title, separator, cells)
    return None


def _implied_header(lines: list[str], first_row: int, columns: Columns) -> _Header | None:
    """Take rows of one number for each of `columns` to be in that order."""
    # An unknown header may put the columns in any order, so only comments may stand above bare numbers.
    if first_row == len(lines) or not all(map(_is_comment, lines[:first_row])):
        return None
    for separator in _SEPARATORS:
        cells = _cells(lines[first_row], separator)
        numbers = cells[: len(columns)]
        rest = cells[len(columns) :]
        if len(numbers) == len(columns) and all(map(_NUMBER.fullmatch, numbers)) and not any(rest):
            return _Header(lines[:first_row], separator, [*columns, *rest])
    return None


def _parse(
    text: IO[str], path: Path, columns: Columns, optional: Columns, numbers: Collection[str], headerless: bool
) -> pd.DataFrame:
    # A file that is no table may have no line ends.
    start = [line for _ in range(_TITLE_LINES) if (line := text.readline(_LONGEST_HEADER))]
    title, separator, cells = _find_header(start, columns, headerless, path)
    places = _named(cells, {**columns, **optional}, path)
    names = {at: cell for at, cell in enumerate(cells) if cell and cell not in places}
    names |= {at: name for name, at in places.items()}
    text.seek(0)
    for _ in title:
        text.readline(_LONGEST_HEADER)
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        table = pd.read_csv(
            text,
            sep=r"\s+" if separator == " " else separator,
            names=range(len(cells)),
            dtype={at: str for at in range(len(cells)) if names.get(at) not in numbers},
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
        )
    table.index += len(title) + 1
    for at in table.select_dtypes(exclude="number"):
        table[at] = table[at].astype("string").str.strip().replace("", None)
    table = table.dropna(how="all")
    # Only counting tells which column a value is in, so a gap or a name of two words shifts the rest.
    if separator == " " and (short := table.iloc[:, -1].isna()).any():
        raise InputError(
            f"{path}, line {short.idxmax()}: has fewer values than the {len(cells)} columns "
            f"({listing(cells)}). Fill it in, name each column in one word, or put commas between columns."
        )
    table = table[sorted(names)].rename(columns=names)
    table = table.loc[:, ~table.columns.duplicated()].copy()
    table.attrs["title"] = [line.strip() for line in title if line.strip()]
    table.attrs["headers"] = {name: cells[at] for name, at in places.items()}
    return table


def _convert_numbers(table: pd.DataFrame, names: list[str], required: Collection[str], path: Path) -> None:
    """Turn the named columns into floats, in place. Refuse a cell that is no number, by its line."""
    texts = {name: table[name] for name in names if not pd.api.types.is_numeric_dtype(table[name])}
    commas = {name: text[text.str.contains(",", na=False)] for name, text in texts.items()}
    if any(len(values) for values in commas.values()):
        _check_decimal_commas(table, names, commas, path)
    for name in names:
        written = table[name]
        if name in texts:
            plain = written.str.translate(_PLAIN_DIGITS)
            table[name] = pd.to_numeric(plain, errors="coerce")
        table[name] = table[name].astype(float)
        wrong = ~np.isfinite(table[name]) & (written.notna() | (name in required))
        if wrong.any():
            line = wrong.idxmax()
            value = "is empty" if pd.isna(written[line]) else f"holds '{written[line]}', not a number"
            column = table.attrs["headers"][name]
            raise InputError(f"{path}, line {line}: column '{column}' {value}. Correct or remove the row.")


def _check_decimal_commas(
    table: pd.DataFrame, names: list[str], commas: dict[str, pd.Series], path: Path
) -> None:
    """A comma is a decimal mark only if some value shows it, and no value in the table says otherwise."""
    values = next(values for values in commas.values() if len(values))
    proven = any((~v.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")).any() for v in commas.values())
    dotted = any(
        table[other].str.contains(".", regex=False, na=False).any()
        if other in commas
        else (table[other] % 1 > 0).any()
        for other in names
    )
    if dotted or not proven:
        raise InputError(
            f"{path}, line {values.index[0]}: the comma in '{values.iloc[0]}' could mark "
            "decimals or thousands. Save the numbers with one decimal mark and no thousands separator."
        )


def _as_text(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula; an apostrophe keeps it text."""
    risky = isinstance(value, str) and value.startswith(tuple("=+-@＝＋－＠\t\r\n"))
    return f"'{value}" if risky and not _NUMBER.fullmatch(value) else value


def write_table(path: PathLike, table: pd.DataFrame, provenance: Provenance, *, overwrite: bool) -> None:
    """Write a workbook, or CSV that spreadsheets open as it is meant: marked UTF-8, with no formulas.

    Parameters
    ----------
    path : path
        The file to write.
    table : DataFrame
        The rows. The index is left out.
    provenance : Provenance
        Its inputs are never replaced.
    overwrite : bool
        Whether an existing file may be replaced.
    """
    if Path(path).suffix.lower() == ".xlsx":
        with writing(path, provenance, overwrite=overwrite) as draft:
            write_sheet(draft, table, provenance)
        return
    table = pd.DataFrame(table).rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype(object).map(_as_text)
    is_ascii = all(str(name).isascii() for name in table) and all(
        str(value).isascii() for name in table.select_dtypes(exclude="number") for value in table[name]
    )
    with writing(path, provenance, overwrite=overwrite) as draft:
        encoding = "utf-8" if is_ascii else "utf-8-sig"
        if holds_plain_numbers(table):
            table.head(0).to_csv(draft, index=False, encoding=encoding)
            append_rows(draft, table)
        else:
            table.to_csv(draft, index=False, encoding=encoding)
