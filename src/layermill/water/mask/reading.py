"""Water as an input to `score` and `change`: a mask, a vector layer or what was found on a sheet."""

from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine

from layermill.errors import InputError
from layermill.gis.files import name_of, paths_in
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.ops.common_ground import MAPPED_LAYER, RasterInput, VectorInput
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window
from layermill.gis.vector.reader import read_vector, shapes_on_grid
from layermill.water.mask.codes import CODES, code_plane, is_water
from layermill.water.sheet.measurement import Sheet

#: The codes of every input that this module gives.
UNKNOWN, LAND, WATER = range(3)
#: The layer that stands for the water in a GeoPackage that `run` wrote.
WATER_LAYER = "water_bodies"
#: The tag in which a mask that `run` wrote says, as ``true`` or ``false``, whether its water is reliable.
RELIABLE_TAG = "LAYERMILL_RELIABLE"

_VECTOR_GRID_SIDE_PX = 4000
_VECTOR_GRID_MARGIN_PX = 4
# A scan's channels are about this many pixels wide, so a finer grid would only compare the tracing.
_CHANNEL_PX = 4
# Coordinates without a CRS are taken for pixels if the largest could be the side of a scan.
_SMALLEST_SCAN_PX = 64
_LARGEST_SCAN_PX = 40_000


def wet(codes: Plane) -> Plane:
    """Return the boolean plane that is true where the codes say `WATER`."""
    return Computed(codes.shape, lambda window: codes[window.slices] == WATER)


def found_water(water: Plane, sheet: Sheet) -> RasterInput:
    """Return the boolean plane of water found on a sheet. It covers the map inside the frame."""
    mapped = sheet.picture.raster.valid
    codes = Computed(water.shape, lambda window: _codes(water[window.slices], mapped[window.slices]))
    return RasterInput(codes, sheet.grid, sheet.name)


def outlines_of(covered: Plane, runner: Runner) -> np.ndarray:
    """Return the polygons, in pixels, of the ground that a boolean plane covers."""
    return polygonize(label_components(covered, runner).ids, runner=runner)


def is_recorded_reliable(layer: VectorInput, source: Any) -> bool:
    """Return False for a layer of a file in which `run` recorded that its water is mostly wrong."""
    if layer.coverage is None:
        return True
    mapped = read_vector(paths_in(source)[0], layer=MAPPED_LAYER)
    return "reliable" not in mapped or bool(mapped["reliable"].all())


def is_tagged_reliable(mask: Raster) -> bool:
    """Return False for a mask in which `run` recorded that its water is mostly wrong."""
    parts = (part for source in mask.sources for part in getattr(source, "parts", [source]))  # of a mosaic
    return all(part.tags.get(RELIABLE_TAG) != "false" for part in parts)


def mask_water(mask: Raster, source: Any) -> RasterInput:
    """Return the water in a boolean array or an image of `codes.LEGEND`, named after `source`."""
    legend_codes = code_plane(mask)

    def read(window: Window) -> np.ndarray:
        shown = legend_codes[window.slices]
        return _codes(is_water(shown), shown != CODES["ignored"])

    return RasterInput(Computed(mask.shape, read), mask.grid, name_of(source, "the mask"))


def _codes(water: np.ndarray, known: np.ndarray) -> np.ndarray:
    return (water + np.uint8(LAND)) * known


def rasterize_water(layer: VectorInput, grid: Grid, line_width_px: float = 3.0) -> RasterInput:
    """Draw a layer's polygons and lines as water.

    Parameters
    ----------
    layer : VectorInput
        The water, in any CRS.
    grid : Grid
        Where to draw it.
    line_width_px : float
        How wide lines are drawn.

    Returns
    -------
    RasterInput
        `WATER` under the shapes, and `LAND` on the rest of the ground that the layer covers.
    """
    if len(layer.shapes) and (shapely.get_dimensions(layer.shapes) == 0).all():
        raise InputError(f"{layer.name}: holds only points. Give water as polygons or lines.")
    shapes = shapes_on_grid(layer.features, grid)
    rows, columns = grid.shape
    off_grid = len(shapes) and not shapely.intersects(shapes, shapely.box(0, 0, columns, rows)).any()
    if off_grid and bool(layer.crs) != bool(grid.crs):
        raise InputError(
            "The layers do not overlap, and only one has a CRS. Give both in pixels, or georeference both."
        )
    lines = shapely.get_dimensions(shapes) == 1
    shapes[lines] = shapely.buffer(shapes[lines], line_width_px / 2, quad_segs=2)
    water = shape_mask(shapes, grid.shape)
    return layer.as_raster(Computed(grid.shape, lambda window: water[window.slices] + np.uint8(LAND)), grid)


def _channel_width(features: gpd.GeoDataFrame) -> float:
    """The mean width of the channels in a layer that `run` wrote, in its own units, or else 0."""
    if "kind" not in features:
        return 0.0
    channels = features.geometry[features["kind"] == "channel"].to_numpy()
    return float(2 * shapely.area(channels).sum() / max(shapely.length(channels).sum(), 1e-12))


def grid_around(first: VectorInput, second: VectorInput) -> Grid:
    """Return a grid that holds two layers, in the first's CRS. Layers in pixels keep their pixels."""
    crs = first.crs
    frames = [layer.features for layer in (first, second) if len(layer.features)]
    boxes = [(frame.to_crs(crs) if crs and frame.crs else frame).total_bounds for frame in frames]
    left, bottom = np.min(boxes, axis=0)[:2] if boxes else (0, 0)
    right, top = np.max(boxes, axis=0)[2:] if boxes else (1, 1)
    if crs is None and min(left, bottom) >= -1 and _SMALLEST_SCAN_PX < max(right, top) < _LARGEST_SCAN_PX:
        return Grid((int(top) + 2, int(right) + 2))
    cell = max(right - left, top - bottom, 1e-9) / _VECTOR_GRID_SIDE_PX
    cell = max(cell, _channel_width(first.features) / _CHANNEL_PX)
    rows = int((top - bottom) / cell) + 1 + 2 * _VECTOR_GRID_MARGIN_PX
    columns = int((right - left) / cell) + 1 + 2 * _VECTOR_GRID_MARGIN_PX
    margin = _VECTOR_GRID_MARGIN_PX * cell
    return Grid((rows, columns), Affine(cell, 0, left - margin, 0, -cell, top + margin), parse_crs(crs))
