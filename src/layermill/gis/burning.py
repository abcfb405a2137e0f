"""Shapes to pixels, window by window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from layermill.errors import InputError
from layermill.gis.files import name_of, paths_in
from layermill.gis.grid import Grid
from layermill.gis.planes import Slices
from layermill.gis.sources import off_the_map
from layermill.gis.tiles import Shape, Window
from layermill.gis.vectors import ANY_ENCODING, VectorLike, layer_names, read_vector, shapes_on_grid


@dataclass(frozen=True, eq=False)
class Burned:
    """A plane that holds each shape's value at the pixel centres inside it, and 0 elsewhere.

    Shapes are in pixel coordinates. Where they overlap, the later one shows.
    """

    shape: Shape
    shapes: np.ndarray
    values: np.ndarray

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        near = np.sort(self._index.query(shapely.box(window.left, window.top, window.right, window.bottom)))
        if not len(near) or 0 in window.shape:
            return np.zeros(window.shape, self.values.dtype)
        numbered = zip(self.shapes[near], range(1, len(near) + 1), strict=True)
        with off_the_map():
            burned = rasterize(
                numbered, window.shape, transform=Affine.translation(window.left, window.top), dtype="int32"
            )
        return np.insert(self.values[near], 0, 0)[burned]


def covered(shapes: Any, shape: Shape) -> Burned:
    """A boolean plane that is true inside any of the shapes."""
    return Burned(shape, np.asarray(shapes, object), np.ones(len(shapes), bool))


def area_plane(area: VectorLike, grid: Grid) -> Burned:
    """True inside the polygons of `area`."""
    if paths_in(area) and len(names := layer_names(paths_in(area)[0])) > 1:
        raise InputError(f"{area}: has {len(names)} layers. Save the one that is meant as a file of its own.")
    shapes = shapes_on_grid(read_vector(area, encoding=ANY_ENCODING), grid)
    if not (shapely.area(shapes) > 0).any():
        raise InputError(f"{name_of(area, 'The area')}: holds no polygon. Draw the area as polygons.")
    return covered(shapes[shapely.area(shapes) > 0], grid.shape)
