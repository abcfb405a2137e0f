"""The network's maps of a whole scene, predicted tile by tile."""

from collections.abc import Generator, Sequence
from functools import partial
from itertools import chain
from typing import Protocol

import numpy as np
import shapely

from layermill.buildings.imagery.resampling import bicubic_taps
from layermill.buildings.imagery.view import View, box_of
from layermill.buildings.net.deeplab import STRIDE
from layermill.buildings.net.targets import BODY, CELL_PIXELS, MapTile, in_cells
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window, spans
from layermill.nets.inference import Tiling, padded, stacked
from layermill.nets.runtime import Predictor, batch_size, uses_gpu

TILING = Tiling(size=896, margin=64, stride=STRIDE)


class Detector(Protocol):
    """What inference needs of a model. To run on a cluster, it must also pickle."""

    def predictor(self, device: str) -> Predictor:
        """Return the function from images to maps in bytes, ready on a device. See `resampling_first`."""


def predict_maps(
    view: View, model: Detector, device: str, runner: Runner, near: shapely.Geometry | None = None
) -> Generator[MapTile, None, None]:
    """Predict the maps tile by tile, row by row, as the generator is consumed.

    Parameters
    ----------
    view : View
        The image, at the model's pixel size.
    model : Detector
        The model.
    device : str
        The name of the device on which it runs.
    runner : Runner
        Shares out the tiles.
    near : Geometry, optional
        In the view's pixels. Tiles that it does not touch are left out.

    Yields
    ------
    MapTile
        Each tile that holds any data.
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
    yield from chain.from_iterable(predictions)


def _predict_tiles(
    view: View, model: Detector, device: str, framed: Sequence[tuple[Window, Window]]
) -> list[MapTile]:
    """Given tiles with their contexts, return the maps of those that hold any data."""
    read = _read_unresampled if view.is_resampled and uses_gpu(device) else _read
    inputs = []
    with_data = []
    for tile, context in framed:
        arrays, valid = read(view, context)
        valid_cells = valid[tile.within(context)][::CELL_PIXELS, ::CELL_PIXELS]
        if valid_cells.any():
            inputs.append(arrays)
            with_data.append((in_cells(tile), in_cells(context), valid_cells))
    if not inputs:
        return []
    (batch,) = model.predictor(device)(*map(stacked, zip(*inputs, strict=True)))
    return [
        MapTile(cells, _masked(maps[:, *cells.within(context)], valid_cells))
        for maps, (cells, context, valid_cells) in zip(batch, with_data, strict=True)
    ]


def _read(view: View, window: Window) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the network's inputs for a window, and where it has data."""
    planes, valid = view.planes(window)
    return [padded(planes, STRIDE)], valid


def _read_unresampled(view: View, window: Window) -> tuple[list[np.ndarray], np.ndarray]:
    """Do as `_read`, but leave the resampling and the padding to the GPU."""
    planes, ((left, top), (right, bottom)), valid = view.unresampled(window)
    rows, columns = window.shape
    across = bicubic_taps(left, right, planes.shape[2], columns, STRIDE)
    down = bicubic_taps(top, bottom, planes.shape[1], rows, STRIDE)
    return [planes, *across, *down], valid


def _masked(maps: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return a copy of some maps that is 0 without data, and whose `BODY` is 0 nowhere else."""
    maps = maps.copy()
    np.maximum(maps[BODY], 1, out=maps[BODY])
    if not valid.all():
        maps *= valid
    return maps
