"""The U-Net on a whole sheet, scaled so that its lines are as wide as those that it learned from."""

from collections.abc import Callable
from functools import partial

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed
from layermill.gis.tiles import Window
from layermill.nets.inference import predict
from layermill.nets.ops import Ops, Tensor
from layermill.nets.runtime import Predictor
from layermill.water.net import unet
from layermill.water.net.colour_check import Blue, checked_by_colour
from layermill.water.net.evidence import BARE, Evidence, decoded, with_levels
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import blurred, resized
from layermill.water.sheet.palette import paper_colour
from layermill.water.sheet.planes import by_tiles

#: A scan whose lines are wider than this many pixels is shrunk to it. Black streams are known by their
#: shape alone, so for them a scan with thinner lines is enlarged to it.
WORKING_LINE_WIDTH = 3.0

_MARGIN_PX = 32
# Each thread holds the activations of one strip of a tile.
_STRIP_PX = 512
# A tile's lightest colour is its paper if it keeps this share of the sheet's, and is hardly bluer or greener.
_DARKEST_PAPER = 0.8
_PAPER_CAST = 0.03

#: Returns the predictor. Unlike a predictor, it is small enough to send to a worker.
PredictorSource = Callable[[], Predictor]


def define(ops: Ops, rgb: Tensor, paper: Tensor, black: Tensor) -> Tensor:
    """Define the network as a run uses it: from a uint8 scan to `unet.packed_logits`."""
    return unet.packed_logits(ops, ops.to_float(rgb) * (1 / 255), paper, black)


def working_zoom(line_width: float, black: bool) -> float:
    """Return the factor by which a scan is scaled for the network, given whether its streams are `black`."""
    zoom = WORKING_LINE_WIDTH / line_width
    return zoom if black else min(zoom, 1.0)


def read_evidence(get_predictor: PredictorSource, sheet: Sheet, runner: Runner, *, black: bool) -> Evidence:
    """Run the network over the map.

    Parameters
    ----------
    get_predictor : callable
        Returns the network of `define`.
    sheet : Sheet
        The scan.
    runner : Runner
        Where the tiles are run.
    black : bool
        Whether black lines may be streams.

    Returns
    -------
    Evidence
        At the scan's full size.
    """
    if not runner.is_remote:
        get_predictor()  # so that the threads do not each build it
    task = partial(_tile_evidence, get_predictor, sheet, black)
    return Evidence(by_tiles(task, sheet.grid.shape, runner, "Finding water"))


def evidence_on_demand(get_predictor: PredictorSource, sheet: Sheet, *, black: bool) -> Evidence:
    """Return evidence for which the network is run on each window as it is read."""
    return Evidence(Computed(sheet.grid.shape, partial(_tile_evidence, get_predictor, sheet, black)))


def _tile_evidence(get_predictor: PredictorSource, sheet: Sheet, black: bool, tile: Window) -> np.ndarray:
    bits = np.zeros(tile.shape, np.uint8)
    rows = _STRIP_PX // round(max(working_zoom(sheet.line_width, black), 1))
    for top in range(tile.top, tile.bottom, rows):
        strip = tile._replace(top=top, bottom=min(top + rows, tile.bottom)).overlap(sheet.bounds)
        if 0 not in strip.shape:
            bits[strip.within(tile)] = _strip_evidence(get_predictor(), sheet, black, strip)
    return bits


def _strip_evidence(predictor: Predictor, sheet: Sheet, black: bool, strip: Window) -> np.ndarray:
    zoom = working_zoom(sheet.line_width, black)
    window = strip.grown(round(_MARGIN_PX / zoom), sheet.grid.shape).overlap(sheet.bounds)
    rgb, valid = sheet.read(window)
    if not valid.any():
        return np.zeros(strip.shape, np.uint8)
    rows, columns = (max(round(side * zoom), 1) for side in window.shape)
    chance, flags = _judged(predictor, resized(rgb, (rows, columns)), sheet, zoom, black)
    bits = with_levels(resized(flags, window.shape, nearest=True), resized(chance, window.shape))
    return (bits * valid)[strip.within(window)]


def _judged(
    predictor: Predictor, rgb: np.ndarray, sheet: Sheet, zoom: float, black: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The chance of water and the flags of a window at its working size."""
    _, rows, columns = rgb.shape
    palette = sheet.palette
    paper = _local_paper(rgb, palette.paper)
    smooth = blurred(rgb, 1)
    # Whatever is printed has at least the level `OVERPRINT`, which is 1.
    printed = palette.pixels_in((~palette.background).view(np.uint8) | palette.bare * BARE, smooth)
    blue = Blue.of(smooth, paper, sheet, sheet.line_width * zoom)

    def opinion(in_black: bool) -> tuple[np.ndarray, np.ndarray]:
        conditions = (
            (paper / np.float32(255)).reshape(1, 3, 1, 1),
            np.full((1, 1, 1, 1), in_black, np.float32),
        )
        logits = predict(predictor, rgb, *conditions, stride=unet.STRIDE)
        chance, flags = (part[:rows, :columns] for part in decoded(logits))
        return checked_by_colour(chance, flags | printed, blue, in_black)

    chance, flags = opinion(black)
    if black and sheet.shows_blue:  # black streams add to the blue water, and never take from it
        blue_chance, blue_flags = opinion(False)
        return np.maximum(chance, blue_chance), np.where(blue_chance > chance, blue_flags, flags)
    return chance, flags


def _local_paper(rgb: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """The paper's colour here, as light and age are uneven. In a lake or a wood it is the sheet's."""
    local = paper_colour(rgb[:, ::8, ::8].reshape(3, -1))
    red, green, blue = local / paper
    is_paper = min(red, green, blue) > _DARKEST_PAPER and max(green, blue) - red < _PAPER_CAST
    return local if is_paper else paper
