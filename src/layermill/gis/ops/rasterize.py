"""Shapes to pixels, window by window."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from layermill.gis.georef.grid import Grid, allowing_no_georeferencing
from layermill.gis.planes import Slices
from layermill.gis.tiles import Shape, Window
from layermill.gis.vector.reader import VectorLike, read_area, shapes_on_grid

if TYPE_CHECKING:
    from layermill.gis.ops.filling import Areas

_AREAS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True, eq=False)
class Rasterized:
    """A plane that holds each shape's value at the pixel centres inside it, and 0 elsewhere.

    Parameters
    ----------
    shape : tuple of int
        Rows and columns.
    shapes : ndarray of shapely geometries
        In pixel coordinates. Lines and points take the pixels that they pass. Where shapes overlap, the
        later one shows.
    values : ndarray
        One value for each shape. The plane has their type.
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
    def _areas(self) -> "Areas":
        from layermill.gis.ops.filling import Areas

        return Areas.of(np.where(self._is_area, self.shapes, shapely.Polygon()))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.insert(self.values, 0, 0)

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        near = np.sort(self._index.query(shapely.box(window.left, window.top, window.right, window.bottom)))
        if not len(near) or 0 in window.shape:
            return np.zeros(window.shape, self.values.dtype)
        is_area = self._is_area[near]
        numbers = self._areas.filled(near[is_area], window) if is_area.any() else np.int32(0)
        if not is_area.all():
            numbers = np.maximum(numbers, self._drawn_by_gdal(near[~is_area], window))
        return self._table.take(numbers)

    def _drawn_by_gdal(self, chosen: np.ndarray, window: Window) -> np.ndarray:
        """Give each pixel 1 + the index of the last of the `chosen` shapes on it, or 0."""
        numbered = zip(self.shapes[chosen], chosen + 1, strict=True)
        corner = Affine.translation(window.left, window.top)
        with allowing_no_georeferencing():
            return rasterize(numbered, window.shape, transform=corner, dtype="int32")


def shape_mask(shapes: Any, shape: Shape) -> Rasterized:
    """Make a boolean plane of `shape` that is true inside any of the shapes, given in pixel coordinates."""
    return Rasterized(shape, np.asarray(shapes, object), np.ones(len(shapes), bool))


def area_mask(area: VectorLike, grid: Grid, crs: Any = None) -> Rasterized:
    """Rasterize the `area` option.

    Parameters
    ----------
    area : path, GeoDataFrame or geometry
        Polygons.
    grid : Grid
        The image's grid.
    crs : str or CRS, optional
        The CRS of polygons that state none. The default is the grid's.

    Returns
    -------
    Rasterized
        True inside the polygons.
    """
    shapes = shapes_on_grid(read_area(area, crs=crs), grid)
    return shape_mask(shapes[shapely.area(shapes) > 0], grid.shape)
