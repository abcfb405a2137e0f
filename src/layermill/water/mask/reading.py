"""Water that is given rather than found: a mask file, a vector layer, an array or an earlier result."""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine

from layermill.errors import InputError
from layermill.gis.files import name_of
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.gis.vector.reader import read_vector, shapes_on_grid
from layermill.water.mask.codes import CODES, code_plane, is_water, open_mask
from layermill.water.results import Water

#: The values of a `Mask`'s plane.
UNKNOWN, LAND, WATER = range(3)

_VECTOR_GRID_SIDE = 4000


@dataclass(frozen=True)
class Mask:
    """`states` holds UNKNOWN, LAND or WATER."""

    states: Plane
    grid: Grid


def wet(states: Plane) -> Plane:
    return Computed(states.shape, lambda window: states[window.slices] == WATER)


def raster_mask(source: Any, crs: Any = None, **placing: Any) -> Mask:
    """A result, a boolean array, or an image of the codes in `codes.LEGEND`."""
    if isinstance(source, Water):
        water, mapped = source.plane, source.sheet.picture.raster.valid
        return Mask(Computed(water.shape, lambda w: _states(water[w.slices], mapped[w.slices])), source.grid)
    codes = code_plane(raster := open_mask(source, crs=crs, **placing))

    def read(window: Window) -> np.ndarray:
        shown = codes[window.slices]
        return _states(is_water(shown), shown != CODES["ignored"])

    return Mask(Computed(raster.shape, read), raster.grid)


def _states(water: np.ndarray, known: np.ndarray) -> np.ndarray:
    return (water + np.uint8(LAND)) * known


def read_shapes(source: Any, **reading: Any) -> gpd.GeoDataFrame:
    """The polygons and lines of a layer; of `water run`'s own output, its `water_bodies`."""
    shapes = read_vector(source, prefer="water_bodies", **reading)
    if len(shapes) and (shapely.get_dimensions(shapes.geometry.to_numpy()) == 0).all():
        raise InputError(
            f"{name_of(source, 'The layer')}: holds only points. Give water as polygons or lines."
        )
    return shapes


def vector_mask(frame: gpd.GeoDataFrame, grid: Grid, line_width: float = 3.0) -> Mask:
    """Shapes on a grid. Lines are drawn `line_width` pixels wide."""
    shapes = shapes_on_grid(frame, grid)
    apart = len(shapes) and not shapely.intersects(shapes, shapely.box(0, 0, *grid.shape[::-1])).any()
    if apart and bool(frame.crs) != bool(grid.crs):
        raise InputError(
            "The layers do not overlap, and only one has a CRS. Give both in pixels, or georeference both."
        )
    lines = shapely.get_dimensions(shapes) == 1
    shapes[lines] = shapely.buffer(shapes[lines], line_width / 2, quad_segs=2)
    water = shape_mask(shapes, grid.shape)
    return Mask(Computed(grid.shape, lambda window: water[window.slices] + np.uint8(LAND)), grid)


def grid_around(*frames: gpd.GeoDataFrame) -> Grid:
    """A grid that holds vector layers, in the first's CRS. Layers in pixels keep their pixels."""
    crs = frames[0].crs
    boxes = [
        (frame.to_crs(crs) if crs and frame.crs else frame).total_bounds for frame in frames if len(frame)
    ]
    (left, bottom), (right, top) = (np.min(boxes, 0)[:2], np.max(boxes, 0)[2:]) if boxes else ((0, 0), (1, 1))
    if crs is None and min(left, bottom) >= -1 and 64 < max(right, top) < 40_000:
        return Grid((int(top) + 2, int(right) + 2))
    step = max(right - left, top - bottom, 1e-9) / _VECTOR_GRID_SIDE
    shape = int((top - bottom) / step) + 9, int((right - left) / step) + 9
    return Grid(shape, Affine(step, 0, left - 4 * step, 0, -step, top + 4 * step), parse_crs(crs))
