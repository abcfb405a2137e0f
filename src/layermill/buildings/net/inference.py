"""The network's maps of a whole scene, predicted tile by tile and stored as bytes."""

import math
from collections.abc import Generator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Protocol, cast

import numpy as np
import shapely

from layermill.buildings.imagery.view import View, box_of
from layermill.buildings.net.deeplab import STRIDE
from layermill.buildings.net.targets import BODY, CELL_PIXELS, MAP_COUNT, Maps
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import IN_MEMORY_BYTES, DiskPlane
from layermill.gis.tiles import Window, spans
from layermill.nets.inference import Tiling, padded
from layermill.nets.runtime import Predictor, batch_size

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
    together = 1
    if not runner.is_remote:
        model.predictor(device)  # a bad model or device fails before any reading
        together = batch_size(device)
    tiles = TILING.tiles(view.shape)
    if near is not None:
        tiles = [tile for tile in tiles if near.intersects(box_of(tile))]
    # A batch needs tiles of one shape, and a GPU has to plan its work anew for each other one.
    with_margin = TILING.with_full_margin if together > 1 else TILING.with_margin
    framed = [(tile, with_margin(tile, view.shape)) for tile in tiles]
    batches = [framed[span] for span in spans(len(tiles), together)]
    predictions = runner.map(partial(_predict_tiles, view, model, device), batches, "Finding buildings")
    for tile, prediction in zip(tiles, chain.from_iterable(predictions), strict=True):
        cells = _in_cells(tile)
        if prediction is not None:
            for plane, values in zip(cast("list[DiskPlane]", maps), prediction, strict=True):
                plane[cells.slices] = values
        yield cells


def _in_cells(pixels: Window) -> Window:
    return Window(*(math.ceil(edge / CELL_PIXELS) for edge in pixels))


def _predict_tiles(
    view: View, model: Detector, device: str, framed: Sequence[tuple[Window, Window]]
) -> list[np.ndarray | None]:
    """Given tiles with their contexts, return each one's maps, (5, rows, columns), or None without data."""
    images = []
    valid_cells = []
    for tile, context in framed:
        rgb, valid = view.read(context)
        images.append(padded(rgb.transpose(2, 0, 1), STRIDE))
        valid_cells.append(valid[tile.within(context)][::CELL_PIXELS, ::CELL_PIXELS])
    predictions: list[np.ndarray | None] = [None] * len(framed)
    if with_data := [at for at, valid in enumerate(valid_cells) if valid.any()]:
        (batch,) = model.predictor(device)(np.stack([images[at] for at in with_data]))
        for at, maps in zip(with_data, batch, strict=True):
            predictions[at] = _own_cells(maps, *framed[at]) * valid_cells[at]
    return predictions


def _own_cells(maps: np.ndarray, tile: Window, context: Window) -> np.ndarray:
    rows, columns = _in_cells(tile).within(_in_cells(context))
    own = maps[:, rows, columns]
    np.maximum(own[BODY], 1, out=own[BODY])  # 0 is kept for missing data
    return own
