"""Spreadsheet workbooks, for the table reader and writer."""

from datetime import datetime, time
from pathlib import Path

import pandas as pd

from layermill.errors import InputError, one_line
from layermill.gis.files import Provenance, to_json
from layermill.gis.notes import pass_over

_MAX_ROWS = 1_048_575  # below the header


def sheet_as_text(path: Path) -> str:
    """Return a workbook's first sheet as tab-separated text, with a line for each row."""
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, engine="calamine") as workbook:
            cells = pd.read_excel(workbook, header=None, dtype=object, na_filter=False)
            pass_over(f"sheets of {path.name}", workbook.sheet_names[1:], "only the first is read")
    except (CalamineError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read as a workbook ({one_line(error)}). Save it again, without a password."
        ) from error
    texts = cells.map(_as_typed, na_action="ignore")
    return texts.to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _as_typed(cell: object) -> str:
    """A cell that holds only a date arrives as its midnight."""
    is_date = isinstance(cell, datetime) and cell.time() == time()
    return f"{cell:%Y-%m-%d}" if is_date else str(cell)


def write_sheet(path: Path, table: pd.DataFrame, provenance: Provenance) -> None:
    """Write a table as a workbook, in which no text becomes a formula, a link or a number."""
    if len(table) > _MAX_ROWS:
        raise InputError(f"{path.name}: a workbook holds {_MAX_ROWS:,} rows, not {len(table):,}. Use .csv.")
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        writer.book.set_properties({"comments": to_json(provenance.tags())})
        sheet = writer.book.add_worksheet("layermill")
        # For an empty cell this returns None, which leaves it to the usual handler.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell) if cell[2] else None)
        table.to_excel(writer, sheet_name=sheet.name, index=False, freeze_panes=(1, 0))
        sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
        sheet.autofit()
