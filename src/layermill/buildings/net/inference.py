"""The network's maps of a whole scene, predicted tile by tile and stored as bytes."""

import math
from collections.abc import Generator
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
import shapely

from layermill.buildings.imagery.view import View, box_of
from layermill.buildings.net.deeplab import STRIDE
from layermill.buildings.net.targets import BODY, CELL_PIXELS, MAP_COUNT, Maps
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import IN_MEMORY_BYTES, DiskPlane
from layermill.gis.tiles import Window
from layermill.nets.inference import Tiling, predict
from layermill.nets.runtime import Predictor

TILING = Tiling(size=896, margin=64, stride=STRIDE)


class Detector(Protocol):
    """What inference needs of a model. To run on a cluster, it must also pickle."""

    def predictor(self, device: str) -> Predictor:
        """Return the function from images to maps in bytes, ready on a device."""


def empty_maps(view: View) -> Maps:
    """Allocate the maps of a view, on disk if together they would not fit the allowance of memory."""
    rows, columns = _in_cells(Window.whole(view.shape)).shape
    allocate: Any = np.zeros if MAP_COUNT * rows * columns <= IN_MEMORY_BYTES else DiskPlane
    return Maps(*(allocate((rows, columns), np.uint8) for _ in range(MAP_COUNT)))


def predict_maps(
    maps: Maps,
    view: View,
    model: Detector,
    device: str,
    runner: Runner,
    near: shapely.Geometry | None = None,
) -> Generator[Window, None, None]:
    """Fill the maps tile by tile, row by row, as the generator is consumed.

    Parameters
    ----------
    maps : Maps
        What `empty_maps` returned for this view.
    view : View
        The image, at the model's pixel size.
    model : Detector
        The model.
    device : str
        The name of the device on which it runs.
    runner : Runner
        Shares out the tiles.
    near : Geometry, optional
        In the view's pixels. Tiles that it does not touch stay empty.

    Yields
    ------
    Window
        The cells of each tile, once they are filled.
    """
    if not runner.is_remote:
        model.predictor(device)  # a bad model or device fails before any reading
    tiles = TILING.tiles(view.shape)
    if near is not None:
        tiles = [tile for tile in tiles if near.intersects(box_of(tile))]
    predictions = runner.map(partial(_predict_tile, view, model, device), tiles, "Finding buildings")
    for tile, prediction in zip(tiles, predictions, strict=True):
        cells = _in_cells(tile)
        if prediction is not None:
            for plane, values in zip(cast("list[DiskPlane]", maps), prediction, strict=True):
                plane[cells.slices] = values
        yield cells


def _in_cells(pixels: Window) -> Window:
    return Window(*(math.ceil(edge / CELL_PIXELS) for edge in pixels))


def _predict_tile(view: View, model: Detector, device: str, tile: Window) -> np.ndarray | None:
    """Return one tile's maps as bytes, (5, rows, columns), or None if the tile holds no data."""
    context = TILING.with_margin(tile, view.shape)
    rgb, valid = view.read(context)
    valid_cells = valid[tile.within(context)][::CELL_PIXELS, ::CELL_PIXELS]
    if not valid_cells.any():
        return None
    maps = predict(model.predictor(device), rgb.transpose(2, 0, 1), stride=STRIDE)
    rows, columns = _in_cells(tile).within(_in_cells(context))
    maps = np.ascontiguousarray(maps[:, rows, columns])
    maps[BODY] = np.maximum(maps[BODY], 1)  # 0 is kept for missing data
    return maps * valid_cells
