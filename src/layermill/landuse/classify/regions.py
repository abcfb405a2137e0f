"""The context of a pixel at several scales: the colour and contrast of the large objects that hold it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, tiles
from layermill.landuse.features.components import Components
from layermill.landuse.features.zonal import renumber, sum_rows, tiles_with_ids
from layermill.landuse.segmentation.hierarchy import Hierarchy

# These were chosen on validation folds of the benchmark scenes (docs/figures.md).
_LEVELS = 3
_PRINCIPAL = 6
_NORMALISED = 3
_CONTRASTED = 3
_DEVIATION_FLOOR = 0.05
_MEASURED_PER_OBJECT = 24
_MAX_STRIDE_PX = 6


class Lattice(NamedTuple):
    """The pixels that stand for a tile's objects: a lattice, and one pixel of each object that it misses.

    Attributes
    ----------
    rows, columns : ndarray
        The pixels, on the whole image.
    objects : ndarray
        Each pixel's object, as a position in `ids`.
    ids, sizes : ndarray
        The tile's objects, and how many pixels each has in the tile.
    """

    rows: np.ndarray
    columns: np.ndarray
    objects: np.ndarray
    ids: np.ndarray
    sizes: np.ndarray

    @classmethod
    def over(cls, window: Window, ids: np.ndarray, stride: int) -> "Lattice":
        """Take every `stride`-th row and column of a window's object ids."""
        local_ids, present, first_pixels = renumber(ids)
        lattice = np.arange(ids.size).reshape(ids.shape)[::stride, ::stride].ravel()
        missed = np.bincount(local_ids.take(lattice), minlength=len(present)) == 0
        pixels = np.append(lattice, first_pixels[missed])
        pixels = np.sort(pixels[ids.take(pixels) > 0])
        rows, columns = np.divmod(pixels, ids.shape[1])
        sizes = np.bincount(local_ids.ravel())
        return cls(rows + window.top, columns + window.left, local_ids.take(pixels), present, sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Estimate the sums over each object of the (pixels, columns) values that the lattice has."""
        measured = np.bincount(self.objects, minlength=len(self.ids)).clip(1)
        return sum_rows(values, self.objects, len(self.ids)) * (self.sizes / measured)[:, None]


def stride_for(
    hierarchy: Hierarchy, level: int, pixels_per_object: float, most: float = _MAX_STRIDE_PX
) -> int:
    """Return the step of a lattice that has so many pixels in a level's average object."""
    stride = round(np.sqrt(hierarchy.pixels / hierarchy.count(level) / pixels_per_object))
    return int(np.clip(stride, 1, most))


@dataclass(frozen=True)
class Regions:
    """The mean components and their deviations in the objects of the three coarsest levels.

    Attributes
    ----------
    table : ndarray
        One row for each object of the finest of those levels, with its own features and its parents'.
    rows : ndarray
        The row of each object of the hierarchy's finest level.
    """

    table: np.ndarray
    rows: np.ndarray

    @classmethod
    def measure(
        cls, raster: Raster, hierarchy: Hierarchy, components: Components, runner: Runner
    ) -> "Regions":
        """Read the image once. A hierarchy of fewer than three levels repeats its finest."""
        levels = [max(len(hierarchy.levels) - back, 0) for back in range(_LEVELS, 0, -1)]
        finest = levels[0]
        needed = components.first(_PRINCIPAL, 0, _NORMALISED)
        means_width = len(needed.principal) + len(needed.normalised)
        contrasted = min(len(needed.principal), _CONTRASTED)
        sums = np.zeros((hierarchy.count(finest) + 1, 1 + means_width + contrasted))
        windows = tiles(raster.shape)
        sum_tile = partial(_sum_tile, raster, needed, stride_for(hierarchy, finest, _MEASURED_PER_OBJECT))
        tasks = tiles_with_ids(hierarchy.ids(finest), windows)
        for ids, tile_sums in runner.map(sum_tile, tasks, "Measuring objects", len(windows)):
            sums[ids] += tile_sums
        columns = []
        for level in levels:
            parents = hierarchy.parents(level, finest)
            totals = sum_rows(sums, parents, parents.max() + 1)
            means, squares = np.hsplit(totals[:, 1:] / totals[:, :1].clip(1), [means_width])
            deviations = np.sqrt(np.maximum(squares - means[:, :contrasted] ** 2, 0))
            columns.append(
                np.hstack([means, np.log(deviations + _DEVIATION_FLOOR)], dtype=np.float32)[parents]
            )
        return cls(np.hstack(columns), hierarchy.parents(finest))

    def around(self, ids: np.ndarray) -> np.ndarray:
        """Return the features of the regions that hold some of the finest objects."""
        return self.table[self.rows[ids]]


def _sum_tile(
    raster: Raster, components: Components, stride: int, task: tuple[Window, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a tile's objects and, for each, the sums of 1, of the components and of some squares."""
    window, ids = task
    lattice = Lattice.over(window, ids, stride)
    pixels = raster.read(window).pixels[:, lattice.rows - window.top, lattice.columns - window.left]
    principal, _, normalised = components.transform(pixels)
    values = np.vstack([np.ones(pixels.shape[1]), principal, normalised, principal[:_CONTRASTED] ** 2])
    return lattice.ids, lattice.sums(values.T)
