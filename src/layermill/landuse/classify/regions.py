"""The context of a pixel at several scales: the colour and contrast of the large objects that hold it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, tiles
from layermill.landuse.features.components import Components
from layermill.landuse.features.zonal import add_rows, renumber, sum_rows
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
    def over(cls, objects: Plane, stride: int, window: Window) -> "Lattice":
        """Take every `stride`-th row and column of a window of object ids."""
        ids = objects[window.slices]
        local_ids, present, first_pixels, sizes = renumber(ids)
        is_missed = np.ones(len(present), bool)
        is_missed[local_ids[::stride, ::stride]] = False
        taken = np.zeros(ids.shape, bool)
        taken[::stride, ::stride] = True
        taken.put(first_pixels[is_missed], True)
        pixels = np.flatnonzero(taken & (ids > 0)).astype(np.int32)
        rows, columns = np.divmod(pixels, ids.shape[1])
        return cls(rows + window.top, columns + window.left, local_ids.take(pixels), present, sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Estimate each object's pixels, and the sums over it of the lattice's (pixels, columns) values."""
        ones = np.ones(len(values), np.float32)
        sums = sum_rows(np.column_stack([ones, values]), self.objects, len(self.ids))
        return sums * (self.sizes.astype(np.float32) / sums[:, 0].clip(1))[:, None]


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
        stride = stride_for(hierarchy, finest, _MEASURED_PER_OBJECT)
        lattices = runner.pipeline(partial(Lattice.over, hierarchy.ids(finest), stride), windows)
        sum_tile = partial(_sum_tile, raster, needed)
        for ids, tile_sums in runner.map(sum_tile, lattices, "Measuring objects", len(windows)):
            add_rows(sums, tile_sums, ids)

        def features(level: int) -> np.ndarray:
            parents = hierarchy.parents(level, finest)
            totals = sum_rows(sums, parents, parents.max() + 1)
            means, squares = np.hsplit(totals[:, 1:] / totals[:, :1].clip(1), [means_width])
            deviations = np.sqrt(np.maximum(squares - means[:, :contrasted] ** 2, 0))
            return np.hstack([means, np.log(deviations + _DEVIATION_FLOOR)], dtype=np.float32)[parents]

        return cls(np.hstack(list(runner.pipeline(features, levels))), hierarchy.parents(finest))

    def of_objects(self, ids: np.ndarray) -> "Regions":
        """Keep the regions of some of the finest objects, which are then numbered by their place in `ids`."""
        rows, kept, _, _ = renumber(self.rows.take(ids))
        return Regions(self.table.take(kept, axis=0), rows)

    def around(self, ids: np.ndarray) -> np.ndarray:
        """Return the features of the regions that hold some of the finest objects, in Fortran order."""
        return self.table.T.take(self.rows.take(ids), axis=1).T


def _sum_tile(raster: Raster, components: Components, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Return a tile's objects and, for each, the sums of 1, of the components and of some squares."""
    pixels = np.empty((len(raster.bands), 0))
    if len(lattice.rows):
        image = raster.read(Window.around(lattice.rows, lattice.columns))
        pixels = image.pixels[:, lattice.rows - image.window.top, lattice.columns - image.window.left]
    principal, _, normalised = components.transform(pixels)
    return lattice.ids, lattice.sums(np.vstack([principal, normalised, principal[:_CONTRASTED] ** 2]).T)
