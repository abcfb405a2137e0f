"""The network's maps of a whole scene, drawn tile by tile and stored as bytes."""

from collections.abc import Generator
from functools import partial
from typing import Any, cast

import numpy as np
import shapely

from layermill.buildings.imagery.view import View
from layermill.buildings.model import Model
from layermill.buildings.net.deeplab import STRIDE
from layermill.buildings.net.targets import BODY, CELL_PIXELS, MAPS, Maps
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import IN_MEMORY_BYTES, DiskPlane
from layermill.gis.tiles import Window
from layermill.nets.devices import choose_device, torch_threads
from layermill.nets.inference import Tiling, predict

TILING = Tiling(1280, 64, STRIDE)


def blank_maps(view: View) -> Maps:
    rows, columns = _in_cells(Window.whole(view.shape)).shape
    # The maps share one allowance of memory.
    blank: Any = np.zeros if MAPS * rows * columns <= IN_MEMORY_BYTES else DiskPlane
    return Maps(*(blank((rows, columns), np.uint8) for _ in range(MAPS)))


def draw(
    maps: Maps, view: View, model: Model, device: str, runner: Runner, near: Any = None
) -> Generator[Window, None, None]:
    """Fill the maps row by row, yielding each tile's cells. Tiles away from a geometry `near` stay blank."""
    if not runner.is_remote:
        model.predictor(choose_device(device))  # a bad model or device fails before any reading
    windows, planes = TILING.tiles(view.shape), cast("list[DiskPlane]", maps)
    if near is not None:
        windows = [w for w in windows if near.intersects(shapely.box(w.left, w.top, w.right, w.bottom))]
    drawn = runner.map(partial(_draw_tile, view, model, device), windows, "Finding buildings")
    # A tile to each thread scales better than threads within a tile, and gives one answer for any `jobs`.
    with torch_threads(1):
        for window, tile_maps in zip(windows, drawn, strict=True):
            for plane, values in zip(planes, tile_maps, strict=False):
                plane[_in_cells(window).slices] = values
            yield _in_cells(window)


def _in_cells(window: Window) -> Window:
    return Window(*(-(-edge // CELL_PIXELS) for edge in window))


def _draw_tile(view: View, model: Model, device_name: str, tile: Window) -> np.ndarray:
    """One tile's maps, or none if it holds no data."""
    seen = TILING.seen(tile, view.shape)
    rgb, valid = view.read(seen)
    valid = valid[tile.within(seen)][::CELL_PIXELS, ::CELL_PIXELS]
    if not valid.any():
        return np.zeros((0, *valid.shape), np.uint8)
    device = choose_device(device_name)
    network = model.predictor(device)
    maps = predict(
        lambda x: network(x).float().sigmoid_().mul_(255).round_().byte(),
        rgb.transpose(2, 0, 1),
        device,
        STRIDE,
    )
    maps = np.ascontiguousarray(maps[:, *_in_cells(tile).within(_in_cells(seen))])
    maps[BODY] = np.maximum(maps[BODY], 1)
    return maps * valid
