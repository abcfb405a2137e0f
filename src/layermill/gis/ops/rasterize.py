"""Shapes to pixels, window by window."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Slices
from layermill.gis.raster.sources import off_the_map
from layermill.gis.tiles import Shape, Window
from layermill.gis.vector.reader import VectorLike, read_area, shapes_on_grid

if TYPE_CHECKING:
    from layermill.gis.ops.filling import Rings

_AREAS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True, eq=False)
class Rasterized:
    """A plane that holds each shape's value at the pixel centres inside it, and 0 elsewhere.

    Shapes are in pixel coordinates. Where they overlap, the later one shows.
    """

    shape: Shape
    shapes: np.ndarray
    values: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        return Rasterized, (self.shape, self.shapes, self.values)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @cached_property
    def _is_area(self) -> np.ndarray:
        return np.isin(shapely.get_type_id(self.shapes), _AREAS)

    @cached_property
    def _rings(self) -> "Rings":
        from layermill.gis.ops.filling import Rings

        return Rings.of(np.where(self._is_area, self.shapes, shapely.Polygon()))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.insert(self.values, 0, 0)

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        near = np.sort(self._index.query(shapely.box(window.left, window.top, window.right, window.bottom)))
        if not len(near) or 0 in window.shape:
            return np.zeros(window.shape, self.values.dtype)
        numbers = self._rings.filled(near[self._is_area[near]], window)
        if len(thin := near[~self._is_area[near]]):
            numbered = zip(self.shapes[thin], thin + 1, strict=True)
            corner = Affine.translation(window.left, window.top)
            with off_the_map():
                np.maximum(
                    numbers, rasterize(numbered, window.shape, transform=corner, dtype="int32"), out=numbers
                )
        return self._table.take(numbers)


def shape_mask(shapes: Any, shape: Shape) -> Rasterized:
    """A boolean plane that is true inside any of the shapes."""
    return Rasterized(shape, np.asarray(shapes, object), np.ones(len(shapes), bool))


def area_mask(area: VectorLike, grid: Grid, crs: Any = None) -> Rasterized:
    """True inside the polygons of `area`."""
    shapes = shapes_on_grid(read_area(area, crs=crs), grid)
    return shape_mask(shapes[shapely.area(shapes) > 0], grid.shape)
