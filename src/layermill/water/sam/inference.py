"""Slim SAM on a whole sheet: the decoder's overlapping tiles are blended, then refined by the head."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, looked_up, new_plane
from layermill.gis.tiles import Window
from layermill.nets.devices import torch_threads
from layermill.water.mask.training_tiles import TILE_SIDE
from layermill.water.prompts.prompt import Prompt
from layermill.water.sam.inputs import RGB, input_channels, mask_prompt
from layermill.water.sam.predictor import Predictor
from layermill.water.sam.slim_sam import DECODER_STRIDE, HEAD_REACH
from layermill.water.sam.thresholds import Thresholds
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.planes import mask_by_tiles

_OVERLAP_PX = 64
# A tile with no pixel darker than this is blank, and gets this logit without being encoded.
_UNPRINTED = 190
_BLANK_LOGIT = -4
_SPECK_AREA = 5  # in squares of the line width

#: Returns the predictor. Unlike a predictor, it is small enough to send to a worker.
PredictorSource = Callable[[], Predictor]


def predict_sheet(
    get_predictor: PredictorSource,
    thresholds: Thresholds,
    sheet: Sheet,
    colour_mask: Plane,
    marks: Sequence[Prompt],
    runner: Runner,
) -> Plane:
    """Correct the colour method's mask of a sheet, given the user's `marks`."""
    predictor = get_predictor()
    prompt_plane = mask_prompt(colour_mask, sheet)
    if sheet.grey:  # there is no colour to defer to
        thresholds = thresholds._replace(add=min(thresholds.add, 0))

    def refine(tile: Window) -> np.ndarray:
        window = tile.grown(HEAD_REACH, sheet.grid.shape)
        prompt = prompt_plane[window.slices]
        logits = predictor.refine(input_channels(sheet, window), prompt, coarse[_coarse(window).slices])
        return thresholds.water(logits, prompt)[tile.within(window)]

    # Several tiles keep the cores busier than several threads on one tile.
    with torch_threads(1 if min(sheet.grid.shape) > TILE_SIDE else runner.threads):
        coarse = _blended_logits(get_predictor, sheet, prompt_plane, marks, runner)
        mask = mask_by_tiles(refine, sheet.grid.shape, runner.local, "Restoring thin lines")
    components = label_components(mask, runner)
    kept = components.sizes >= _SPECK_AREA * sheet.line_width**2
    kept[0] = False
    return looked_up(components.ids, kept)


def _blended_logits(
    get_predictor: PredictorSource, sheet: Sheet, prompt: Plane, marks: Sequence[Prompt], runner: Runner
) -> Plane:
    whole = Window.whole(sheet.grid.shape)
    windows = _overlapping_tiles(whole)
    decode = partial(_decode_tile, get_predictor, sheet, tuple(marks))
    prompted = ((window, prompt[window.slices]) for window in windows)
    blended = new_plane(_coarse(whole).shape, np.float32)
    for window, logits in zip(
        windows, runner.map(decode, prompted, "Running SAM", len(windows)), strict=True
    ):
        rows, columns = logits.shape
        down = _feather(rows, fades_in=window.top > 0, fades_out=window.bottom < whole.bottom)
        across = _feather(columns, fades_in=window.left > 0, fades_out=window.right < whole.right)
        blended[_coarse(window).slices] += logits * np.outer(down, across)
    return blended


def _overlapping_tiles(whole: Window) -> list[Window]:
    stride = TILE_SIDE - _OVERLAP_PX
    return [
        Window(top, left, top + TILE_SIDE, left + TILE_SIDE).overlap(whole)
        for top in range(0, max(whole.bottom - _OVERLAP_PX, 1), stride)
        for left in range(0, max(whole.right - _OVERLAP_PX, 1), stride)
    ]


def _coarse(window: Window) -> Window:
    """The decoder's logits that cover a window of pixels."""
    return Window(
        window.top // DECODER_STRIDE,
        window.left // DECODER_STRIDE,
        math.ceil(window.bottom / DECODER_STRIDE),
        math.ceil(window.right / DECODER_STRIDE),
    )


def _feather(length: int, *, fades_in: bool, fades_out: bool) -> np.ndarray:
    """Weights along one side of a tile. Those of two tiles that overlap add up to 1."""
    steps = _OVERLAP_PX // DECODER_STRIDE
    ramp = (np.arange(steps) + 0.5) / steps
    weights = np.ones(length, np.float32)
    if fades_in:
        weights[:steps] = ramp
    if fades_out:
        weights[-steps:] = ramp[::-1]
    return weights


def _decode_tile(
    get_predictor: PredictorSource, sheet: Sheet, marks: Sequence[Prompt], prompted: tuple[Window, np.ndarray]
) -> np.ndarray:
    window, prompt = prompted
    channels = input_channels(sheet, window)
    if not prompt.any() and channels[RGB].min() > _UNPRINTED:
        return np.full(_coarse(window).shape, _BLANK_LOGIT, np.float32)
    bounds = shapely.box(window.left, window.top, window.right, window.bottom)
    marks_in_tile = [
        replace(mark, shape=shapely.transform(mark.shape, lambda xy: xy - (window.left, window.top)))
        for mark in marks
        if mark.shape.intersects(bounds)
    ]
    predictor = get_predictor()
    return predictor.decode(predictor.encode(channels), prompt, marks_in_tile)
