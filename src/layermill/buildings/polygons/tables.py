"""Named tuples of arrays as tables, in which each array is a column."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Table = TypeVar("Table", bound=tuple[np.ndarray, ...])


def rows_of(table: Table, chosen: np.ndarray) -> Table:
    """Return the rows that a mask or an array of positions picks."""
    return type(table)(*(column[chosen] for column in table))


def joined(tables: Sequence[Table]) -> Table:
    """Return the rows of one or more tables as one table."""
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))
