"""Objects at several scales, each level nested exactly inside the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layermill.gis.planes import Plane, looked_up, values_at


@dataclass(frozen=True)
class Hierarchy:
    """Nested levels of objects, counted from 0, the finest. Object ids start at 1, and 0 is nodata.

    Only one raster is stored, however many levels there are.

    Attributes
    ----------
    pieces : Plane
        Each pixel's piece: a group of pixels that lies in one object at every level.
    tables : sequence of ndarray
        For each level, the id of the object that holds each piece.
    scales : tuple of float
        The scale parameter of each level. It is empty for objects that were read from a file.
    pixels : int
        The number of pixels that are in some object.
    """

    pieces: Plane
    tables: Sequence[np.ndarray]
    scales: tuple[float, ...] = ()
    pixels: int = 0

    @classmethod
    def of_one_level(cls, ids: Plane, count: int) -> "Hierarchy":
        """Wrap a plane of objects that are numbered from 1 to `count`."""
        return cls(ids, [np.arange(count + 1, dtype=np.int32)])

    @property
    def levels(self) -> range:
        """The numbers of the levels."""
        return range(len(self.tables))

    def ids(self, level: int = 0) -> Plane:
        """Return each pixel's object id at a level."""
        return looked_up(self.pieces, self.tables[level])

    def ids_at(self, rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
        """Return, for each level, the ids of the objects that hold some pixels."""
        pieces = values_at(self.pieces, rows, columns)
        return [table[pieces] for table in self.tables]

    def count(self, level: int = 0) -> int:
        """Return the number of objects at a level."""
        return int(self.tables[level].max())

    def parents(self, level: int, finer: int = 0) -> np.ndarray:
        """Return, for each id of the level `finer`, the id of the object at `level` that holds it."""
        parents = np.zeros(self.count(finer) + 1, np.int32)
        parents[self.tables[finer]] = self.tables[level]
        return parents
