"""Writing a table of numbers as CSV. pandas takes 25 times as long as orjson to find the same digits."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from layermill.gis.tiles import spans

_VALUES_AT_ONCE = 200_000
_LINE_END = os.linesep.encode()  # as pandas ends the header


def holds_plain_numbers(table: pd.DataFrame) -> bool:
    """Tell whether `append_rows` can write a table. JSON has no infinity, and a lone gap is a blank line."""
    return len(table.columns) > 1 and all(
        values.dtype in (np.int32, np.int64, np.float32, np.float64) and not np.isinf(values).any()
        for _, values in table.items()
    )


def append_rows(path: Path, table: pd.DataFrame) -> None:
    """Add a table's rows to a CSV file. Each number reads back exactly, and NaN is an empty cell."""
    columns = [values.to_numpy() for _, values in table.items()]
    with path.open("ab") as stream:
        for span in spans(len(table), max(_VALUES_AT_ONCE // len(columns), 1)):
            stream.writelines(_lines([column[span] for column in columns]))


def _lines(columns: list[np.ndarray]) -> Iterator[bytes]:
    of_one_type = (np.column_stack(list(run)) for _, run in groupby(columns, lambda column: column.dtype))
    for parts in zip(*map(_joined_cells, of_one_type), strict=True):
        yield b",".join(parts) + _LINE_END


def _joined_cells(rows: np.ndarray) -> list[bytes]:
    nested = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)
    return nested[2:-2].replace(b"null", b"").split(b"],[")
