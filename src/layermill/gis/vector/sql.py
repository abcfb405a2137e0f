"""The few pieces of SQL that the writers of a GeoPackage share."""

import sqlite3

import numpy as np

from layermill.gis.tiles import spans

_VALUES_A_STEP = 999  # what any SQLite takes


def quoted(name: str) -> str:
    """Make any text the name of a table or column."""
    return '"' + name.replace('"', '""') + '"'


def insert_rows(database: sqlite3.Connection, target: str, rows: np.ndarray) -> None:
    """Insert a two-dimensional array into `target`: a quoted table, perhaps with a list of columns.

    SQLite takes hundreds of rows in each step, without the GIL. `executemany` would take it for each row.
    """
    one_row = f"({','.join('?' * rows.shape[1])})"
    for span in spans(len(rows), max(_VALUES_A_STEP // rows.shape[1], 1)):
        blanks = ",".join([one_row] * len(rows[span]))
        database.execute(f"INSERT INTO {target} VALUES {blanks}", rows[span].ravel().tolist())
