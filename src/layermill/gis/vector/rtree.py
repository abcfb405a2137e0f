"""Filling an SQLite R-tree all at once, by sort-tile-recursive packing (Leutenegger and others, 1997).

The layout of the three tables behind the tree is described at the top of SQLite's rtree.c.
"""

import math
import sqlite3
from typing import NamedTuple

import numpy as np

from layermill.gis.vector.sql import insert_rows, quoted

_ROOT = 1
_NODE_HEADER = np.dtype([("depth", ">u2"), ("count", ">u2")])
#: A row or a child node, with its least and greatest x and then y.
_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])


class _Level(NamedTuple):
    """The nodes at one depth, and the node that holds each of the ids below them."""

    numbers: np.ndarray
    contents: np.ndarray
    boxes: np.ndarray
    holders: np.ndarray


def fill_rtree(database: sqlite3.Connection, table: str, ids: np.ndarray, bounds: np.ndarray) -> None:
    """Index rows in an empty R-tree.

    Parameters
    ----------
    database : sqlite3.Connection
    table : str
        The tree's virtual table.
    ids : ndarray
        The rows' ids, rising. There is at least one.
    bounds : ndarray of shape (rows, 4)
        As `shapely.bounds` gives them.
    """
    boxes = _rounded_outwards(bounds)
    nodes, holders_of_rows, holders_of_nodes = (
        quoted(f"{table}_{end}") for end in ("node", "rowid", "parent")
    )
    (node_bytes,) = database.execute(f"SELECT length(data) FROM {nodes}").fetchone()
    try:
        database.execute(f"DELETE FROM {nodes}")
    except sqlite3.OperationalError:  # Apple's SQLite guards these tables, and leaves the slow way
        rows = zip(ids.tolist(), *boxes.T.tolist(), strict=True)
        database.executemany(f"INSERT INTO {quoted(table)} VALUES (?, ?, ?, ?, ?)", rows)
        return
    depth = 0
    first_number = _ROOT + 1
    while True:
        level = _pack(ids, boxes, node_bytes, first_number, depth)
        numbered = zip(level.numbers.tolist(), map(bytes, level.contents), strict=True)
        database.executemany(f"INSERT INTO {nodes} VALUES (?, ?)", numbered)
        insert_rows(
            database, holders_of_nodes if depth else holders_of_rows, np.column_stack([ids, level.holders])
        )
        if len(level.numbers) == 1:
            return
        ids, boxes = level.numbers, level.boxes
        first_number += len(ids)
        depth += 1


def _rounded_outwards(bounds: np.ndarray) -> np.ndarray:
    """Return float32 boxes, in the order of `_CELL`, that hold the bounds."""
    exact = bounds[:, [0, 2, 1, 3]]
    outwards = np.array([-1, 1, -1, 1], np.float32)
    boxes = exact.astype(np.float32)
    return np.where((boxes - exact) * outwards < 0, np.nextafter(boxes, outwards * np.inf), boxes)


def _pack(ids: np.ndarray, boxes: np.ndarray, node_bytes: int, first_number: int, depth: int) -> _Level:
    """Put boxes that lie near each other into full nodes. A single node is the root."""
    capacity = (node_bytes - _NODE_HEADER.itemsize) // _CELL.itemsize
    order = _in_strips(boxes, capacity)
    firsts = np.arange(0, len(ids), capacity)
    is_root = len(firsts) == 1
    numbers = np.arange(len(firsts)) + (_ROOT if is_root else first_number)

    sorted_boxes = boxes.take(order, axis=0)
    cells = np.zeros(len(firsts) * capacity, _CELL)
    cells["id"][: len(ids)] = ids[order]
    cells["box"][: len(ids)] = sorted_boxes
    node = {
        "names": ["header", "cells"],
        "formats": [_NODE_HEADER, (_CELL, capacity)],
        "itemsize": node_bytes,
    }
    contents: np.ndarray = np.zeros(len(firsts), np.dtype(node))  # type: ignore[call-overload]
    contents["header"]["depth"] = depth if is_root else 0
    contents["header"]["count"] = np.diff(firsts, append=len(ids))
    contents["cells"] = cells.reshape(-1, capacity)

    around = np.maximum.reduceat(sorted_boxes, firsts)
    around[:, ::2] = np.minimum.reduceat(sorted_boxes[:, ::2], firsts)
    holders = np.empty(len(ids), np.int64)
    holders[order] = numbers.repeat(capacity)[: len(ids)]
    return _Level(numbers, contents.view(np.uint8).reshape(-1, node_bytes), around, holders)


def _in_strips(boxes: np.ndarray, capacity: int) -> np.ndarray:
    """Order boxes in upright strips from west to east, and within each from south to north."""
    strip_size = capacity * math.ceil(math.sqrt(len(boxes) / capacity))
    eastwards = np.argsort(boxes[:, 0] + boxes[:, 1])
    northings = boxes[:, 2] + boxes[:, 3]
    strips = np.split(eastwards, range(strip_size, len(boxes), strip_size))
    return np.concatenate([strip[np.argsort(northings[strip])] for strip in strips])
