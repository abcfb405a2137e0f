"""Features whose geometries are already encoded, and adding them to a GeoPackage's table in bulk.

GDAL would decode and encode each geometry again, index it on its own, and hold the GIL throughout.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pandas.api.types import is_numeric_dtype, is_string_dtype

from layermill.gis.vector.rtree import fill_rtree
from layermill.gis.vector.sql import insert_rows, quoted

# A GeoPackage's geometry is this header and then well-known binary: the magic, a version, flags and a CRS.
_HEADER = struct.Struct("<2sBBi")
_LITTLE_ENDIAN_FLAG = 0b1
_EMPTY_FLAG = 0b10000

# The counts are GDAL's own addition, which a user's file from another program lacks.
_HAS_COUNTS = "SELECT 1 FROM sqlite_master WHERE name = 'gpkg_ogr_contents'"
_SET_COUNT = "UPDATE gpkg_ogr_contents SET feature_count = ? WHERE table_name = ?"
_SET_EXTENT = "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ? WHERE table_name = ?"


@dataclass(frozen=True)
class PackedFeatures:
    """A batch of features in two dimensions, whose fields are numbers or text.

    Attributes
    ----------
    fields : DataFrame
    wkb : ndarray of bytes
        Each geometry as well-known binary, or None.
    bounds : ndarray of shape (features, 4)
        As `shapely.bounds` gives them.
    crs : CRS or None
    """

    fields: pd.DataFrame
    wkb: np.ndarray
    bounds: np.ndarray
    crs: Any

    @classmethod
    def of(cls, frame: gpd.GeoDataFrame) -> "PackedFeatures":
        """Encode a frame's geometries. Fields of other types, such as a database's UUIDs, become text."""
        shapes = frame.geometry.to_numpy()
        fields = pd.DataFrame(frame.drop(columns=frame.geometry.name))
        others = [
            name for name, each in fields.items() if not (is_numeric_dtype(each) or is_string_dtype(each))
        ]
        fields = fields.astype(dict.fromkeys(others, "string"))
        return cls(fields, shapely.to_wkb(shapes, output_dimension=2), shapely.bounds(shapes), frame.crs)

    def in_order(self) -> "PackedFeatures":
        """Sort the features by the index of their fields."""
        order = self.fields.index.argsort()
        return PackedFeatures(self.fields.take(order), self.wkb[order], self.bounds[order], self.crs)

    def frame(self, rows: slice = slice(None)) -> gpd.GeoDataFrame:
        """Decode all the features, or some."""
        return gpd.GeoDataFrame(
            self.fields.iloc[rows], geometry=shapely.from_wkb(self.wkb[rows]), crs=self.crs
        )


class BulkTable:
    """A layer that GDAL has just made, empty and with a spatial index. `finish` makes the file whole again.

    The file is open only during each call, so GDAL may write other layers in between.

    Parameters
    ----------
    path : Path
        A draft of a GeoPackage. After an error it is of no use.
    layer : str
        The layer's name.
    """

    def __init__(self, path: Path, layer: str) -> None:
        self._path = path
        self._layer = layer
        self._bounds: list[np.ndarray] = []
        with self._opened() as database:
            query = "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ?"
            self._column, self._srs_id = database.execute(query, [layer]).fetchone()
            # These index and count each new row, with functions that only GDAL has.
            query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
            self._triggers = dict(database.execute(query, [layer]))
            for name in self._triggers:
                database.execute(f"DROP TRIGGER {quoted(name)}")

    def extend(self, features: PackedFeatures) -> None:
        """Add features at the end."""
        fields = [values.to_numpy(object, na_value=None) for _, values in features.fields.items()]
        rows = np.column_stack([self._geometries(features), *fields])
        names = ", ".join(map(quoted, [self._column, *features.fields]))
        with self._opened() as database:
            insert_rows(database, f"{quoted(self._layer)} ({names})", rows)
        self._bounds.append(features.bounds)

    def finish(self) -> None:
        """Record the layer's number of features and its extent, and build its index."""
        bounds = np.concatenate(self._bounds)
        placed = np.flatnonzero(~np.isnan(bounds[:, 0]))
        with self._opened() as database:
            if database.execute(_HAS_COUNTS).fetchone():
                database.execute(_SET_COUNT, [len(bounds), self._layer])
            if len(placed):
                extent = [*np.nanmin(bounds[:, :2], axis=0), *np.nanmax(bounds[:, 2:], axis=0)]
                database.execute(_SET_EXTENT, [*extent, self._layer])
                fill_rtree(database, f"rtree_{self._layer}_{self._column}", placed + 1, bounds[placed])
            for trigger in self._triggers.values():
                database.execute(trigger)

    def _geometries(self, features: PackedFeatures) -> np.ndarray:
        flags = _LITTLE_ENDIAN_FLAG, _LITTLE_ENDIAN_FLAG | _EMPTY_FLAG
        headers = np.array([_HEADER.pack(b"GP", 0, each, self._srs_id) for each in flags], object)
        is_empty = np.isnan(features.bounds[:, 0])
        missing = np.full(len(is_empty), None, object)
        return np.add(headers.take(is_empty), features.wkb, out=missing, where=pd.notna(features.wkb))

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
                yield database
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from error
