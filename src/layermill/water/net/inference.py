"""The U-Net on a whole sheet, shrunk until its lines are as wide as those that the network learned from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.nets.inference import predict
from layermill.nets.ops import Ops, Tensor
from layermill.nets.runtime import Predictor
from layermill.water.net import unet
from layermill.water.sheet.ink import InkLevel, blueness
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import blurred, resized
from layermill.water.sheet.planes import by_tiles

#: A scan whose lines are wider than this many pixels is shrunk to it.
WORKING_LINE_WIDTH = 2.0

#: The flags of `Evidence`. The bits below them hold the `InkLevel`.
DASHED, AREA, MARSH, BLUE, BARE = (np.uint8(1 << bit) for bit in range(3, 8))
_LEVEL = np.uint8(7)

# The probabilities of water, out of 255, above which a pixel reaches each level.
_FAINT = 30
_LIKELY = 127
_SURE = 215
_MARGIN_PX = 32

#: Returns the predictor. Unlike a predictor, it is small enough to send to a worker.
PredictorSource = Callable[[], Predictor]


@dataclass(frozen=True)
class Evidence:
    """What the network and the colours say of each pixel, packed into the uint8 plane `bits`.

    `DASHED` and `AREA` say what kind of water the pixel is, if it is water. `MARSH` marks wetland, `BLUE`
    ink that is bluer than the sheet's land, and `BARE` unprinted paper.
    """

    bits: Plane

    @property
    def levels(self) -> Plane:
        """How surely each pixel is water, as an `InkLevel`."""
        return Computed(self.bits.shape, lambda window: levels_of(self.bits[window.slices]))

    def flagged(self, flag: np.uint8) -> Plane:
        """Return the boolean plane of one flag."""
        return Computed(self.bits.shape, lambda window: (self.bits[window.slices] & flag) > 0)


def levels_of(bits: np.ndarray) -> np.ndarray:
    """Unpack the `InkLevel` from some of `Evidence.bits`."""
    return bits & _LEVEL


def probabilities(ops: Ops, rgb: Tensor, paper: Tensor, black: Tensor) -> Tensor:
    """Define the network from a uint8 scan to its classes' probabilities, out of 255."""
    logits = unet.define(ops, ops.to_float(rgb) * (1 / 255), paper, black)
    return ops.to_bytes(ops.softmax(logits, 1) * 255)


#: The smallest inputs that `probabilities` takes.
EXAMPLE = (unet.EXAMPLE[0].astype(np.uint8), *unet.EXAMPLE[1:])


def working_zoom(line_width: float) -> float:
    """Return the factor, at most 1, by which a scan is scaled for the network."""
    return min(WORKING_LINE_WIDTH / line_width, 1.0)


def read_evidence(get_predictor: PredictorSource, sheet: Sheet, runner: Runner, *, black: bool) -> Evidence:
    """Run the network over the map.

    Parameters
    ----------
    get_predictor : callable
        Returns the network that `probabilities` defines.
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


def _tile_evidence(get_predictor: PredictorSource, sheet: Sheet, black: bool, tile: Window) -> np.ndarray:
    bits = np.zeros(tile.shape, np.uint8)
    mapped = tile.overlap(sheet.bounds)
    if 0 in mapped.shape:
        return bits
    zoom = working_zoom(sheet.line_width)
    window = mapped.grown(round(_MARGIN_PX / zoom), sheet.grid.shape).overlap(sheet.bounds)
    rgb, valid = sheet.read(window)
    if not valid.any():
        return bits
    small = resized(rgb, (max(round(window.shape[0] * zoom), 1), max(round(window.shape[1] * zoom), 1)))
    paper = (sheet.palette.paper / np.float32(255)).reshape(1, 3, 1, 1)
    found = predict(
        get_predictor(), small, paper, np.full((1, 1, 1, 1), black, np.float32), stride=unet.STRIDE
    )
    wet = found[[unet.STREAM, unet.DASHED, unet.AREA]].sum(axis=0, dtype=np.uint16)
    water = resized(np.minimum(wet, 255).astype(np.uint8), window.shape)
    flags = resized(_class_flags(found) | _colour_flags(small, sheet), window.shape, nearest=True)
    bits[mapped.within(tile)] = (_with_levels(flags, water) * valid)[mapped.within(window)]
    return bits


def _class_flags(found: np.ndarray) -> np.ndarray:
    solid = found[unet.STREAM]
    dashed = found[unet.DASHED]
    is_area = found[unet.AREA] > np.maximum(solid, dashed)
    return is_area * AREA | ((dashed > solid) & ~is_area) * DASHED | (found[unet.MARSH] > _LIKELY) * MARSH


def _colour_flags(rgb: np.ndarray, sheet: Sheet) -> np.ndarray:
    """`BLUE`, `BARE`, and the level `OVERPRINT` where anything is printed."""
    palette = sheet.palette
    smooth = blurred(rgb, 1)
    is_blue = blueness(smooth, palette.paper) > sheet.noise.tint
    flags_of_cluster = (~palette.background).view(np.uint8) | palette.bare * BARE
    return palette.pixels_in(flags_of_cluster, smooth) | is_blue * BLUE


def _with_levels(flags: np.ndarray, water: np.ndarray) -> np.ndarray:
    above_faint = (water > _LIKELY).view(np.uint8) + (water > _SURE).view(np.uint8)
    wet_levels = (above_faint + np.uint8(InkLevel.FAINT)) * (water > _FAINT)
    return flags & ~_LEVEL | np.maximum(levels_of(flags), wet_levels)
