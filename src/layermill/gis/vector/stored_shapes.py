"""Geometries that are too many to hold at once."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

_IN_MEMORY_BYTES = 16 * 2**20
#: About how much well-known binary `batches` reads at once, unless it is told.
_BATCH_BYTES = 8 * 2**20


class StoredShapes:
    """A list of geometries that is packed as it grows, and moves to a temporary file when it is large.

    Parameters
    ----------
    parts : iterable of ndarray
        The first geometries, in any number of arrays.
    """

    def __init__(self, parts: Iterable[np.ndarray] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, prefix="layermill-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._offsets = [0]  # where each part starts in the file, and then the file's end
        self._counts = [0]  # the geometries before each part, and then all
        self._bounds: list[np.ndarray] = []  # of each part
        for shapes in parts:
            self.extend(shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredShapes, ([shapes for _, shapes in self.batches()],)

    def extend(self, shapes: np.ndarray) -> None:
        """Add an array of geometries at the end."""
        if len(shapes):
            collection = shapely.geometrycollections(shapes)
            packed = shapely.to_wkb(collection)
            with self._lock:
                self._file.seek(self._offsets[-1])
                self._offsets.append(self._offsets[-1] + self._file.write(packed))
                self._counts.append(self._counts[-1] + len(shapes))
                self._bounds.append(shapely.bounds(collection))

    @property
    def part_bounds(self) -> np.ndarray:
        """The bounds of each array that was added, but for empty ones, as (parts, 4)."""
        return np.reshape(self._bounds, (-1, 4))

    def part(self, number: int) -> tuple[slice, np.ndarray]:
        """Read the array that has this row of `part_bounds`, with its geometries' positions."""
        shapes = shapely.get_parts(shapely.from_wkb(self._packed(number)))
        return slice(*self._counts[number : number + 2]), shapes

    def batches(self, batch_bytes: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the geometries in order, a batch at a time, with their positions. There is always a batch."""
        offsets = np.array(self._offsets)
        starts_batch = np.flatnonzero(np.diff(offsets[:-1] // (batch_bytes or _BATCH_BYTES))) + 1
        count = 0
        for parts in np.split(np.arange(len(offsets) - 1), starts_batch):
            packed = np.array([self._packed(part) for part in parts], object)
            shapes = shapely.get_parts(shapely.from_wkb(packed))
            yield slice(count, count + len(shapes)), shapes
            count += len(shapes)

    def load(self) -> np.ndarray:
        """Read all the geometries into one array."""
        return np.concatenate([shapes for _, shapes in self.batches()])

    def _packed(self, part: int) -> bytes:
        start, stop = self._offsets[part : part + 2]
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)


class StoredFeatures:
    """A table whose geometries are `StoredShapes`. Only its other fields stay in memory.

    Parameters
    ----------
    tables : iterable of DataFrame
        The first rows. Before it is read, the table must have been given at least an empty one.
    crs : CRS, optional
        The geometries' CRS.
    column : str
        The name of their column.
    """

    def __init__(
        self, tables: Iterable[pd.DataFrame] = (), crs: Any = None, column: str = "geometry"
    ) -> None:
        self._crs = crs
        self._column = column
        self._shapes = StoredShapes()
        self._fields: list[pd.DataFrame] = []
        for table in tables:
            self.extend(table)

    @property
    def fields(self) -> pd.DataFrame:
        """All the rows, numbered from 0, without their geometries."""
        self._fields = [pd.concat(self._fields, ignore_index=True)]
        return self._fields[0]

    def extend(self, table: pd.DataFrame) -> None:
        """Add rows at the end."""
        self._shapes.extend(table[self._column].to_numpy())
        self._fields.append(table.drop(columns=self._column))

    def batches(self, batch_bytes: int | None = None) -> Iterator[gpd.GeoDataFrame]:
        """Yield the rows in order, a batch at a time. There is always a batch."""
        fields = self.fields
        return (self._table(fields.iloc[rows], shapes) for rows, shapes in self._shapes.batches(batch_bytes))

    def load(self) -> gpd.GeoDataFrame:
        """Read all the rows into one table."""
        return self._table(self.fields, self._shapes.load())

    def _table(self, fields: pd.DataFrame, shapes: np.ndarray) -> gpd.GeoDataFrame:
        return gpd.GeoDataFrame(fields.assign(**{self._column: shapes}), geometry=self._column, crs=self._crs)
