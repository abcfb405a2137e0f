"""The network's maps of a whole scene, predicted tile by tile."""

from collections.abc import Generator, Sequence
from functools import partial
from itertools import chain
from typing import Protocol

import numpy as np
import shapely

from layermill.buildings.imagery.view import View, box_of
from layermill.buildings.net.deeplab import STRIDE
from layermill.buildings.net.targets import BODY, CELL_PIXELS, MapTile, in_cells
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window, spans
from layermill.nets.inference import Tiling, padded
from layermill.nets.runtime import Predictor, batch_size

TILING = Tiling(size=896, margin=64, stride=STRIDE)


class Detector(Protocol):
    """What inference needs of a model. To run on a cluster, it must also pickle."""

    def predictor(self, device: str) -> Predictor:
        """Return the function from images to maps in bytes, ready on a device."""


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
    images = []
    with_data = []
    for tile, context in framed:
        rgb, valid = view.read(context)
        valid_cells = valid[tile.within(context)][::CELL_PIXELS, ::CELL_PIXELS]
        if valid_cells.any():
            images.append(padded(rgb.transpose(2, 0, 1), STRIDE))
            with_data.append((in_cells(tile), in_cells(context), valid_cells))
    if not images:
        return []
    (batch,) = model.predictor(device)(np.stack(images))
    np.maximum(batch[:, BODY], 1, out=batch[:, BODY])  # 0 is kept for missing data
    return [
        MapTile(cells, maps[:, *cells.within(context)] * valid_cells)
        for maps, (cells, context, valid_cells) in zip(batch, with_data, strict=True)
    ]
