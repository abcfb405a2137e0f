"""How far to trust a mask: where the network is unsure, and where it disagrees with colour.

The sheet is cut into cells a few line widths wide, so that a stream counts as much as a lake's shore.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window, tiles
from layermill.water.net.evidence import AREA, BLUE, MARSH, Evidence, levels_of
from layermill.water.prompts.edits import Edited
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.morphology import dilated, eroded

#: Why a cell is doubtful, and how much each reason counts.
REASONS = {
    "the network is unsure of this water": 1.0,
    "water may be missing": 1.0,
    "this water is not blue": 0.5,
    "this blue is not taken as water": 0.5,
}

_CELL_LINE_WIDTHS = 8
_PLACE_CELLS = 12
_PLACES_PER_TILE = 6
_MOST_PLACES = 30
# A place is listed if this many of its cells are doubtful.
_LEAST_CELLS = 4
# A cell holds something if that covers this many squares of the line width.
_PRESENT_AREA = 2


class Doubt(NamedTuple):
    """The doubtful `share` of the cells that matter, and the `places` to check, worst first.

    `places` has boxes in pixels in the column `shape`, with their main `reason` and their own `doubt`.
    """

    share: float
    places: pd.DataFrame


def assess(edited: Edited, evidence: Evidence, runner: Runner, *, black: bool) -> Doubt:
    """Weigh the water against the evidence, but not where prompts decided. `black` water need not be blue."""
    water = edited.water
    line_width = edited.sheet.line_width
    cell_px = round(_CELL_LINE_WIDTHS * line_width)
    place_px = _PLACE_CELLS * cell_px
    windows = tiles(water.shape, _PLACES_PER_TILE * place_px)
    task = partial(_places_in, edited, evidence, cell_px, black)
    by_tile = list(runner.local.map(task, windows, "Checking"))
    places = pd.DataFrame({name: np.concatenate([counts[name] for counts in by_tile]) for name in by_tile[0]})
    if not places["found"].any():
        share = 1.0
    else:  # water that fills the whole scan has no shore
        share = round(float(places["doubtful"].sum() / max(places["cells"].sum(), 1)), 3)
    worst = places[places["doubtful"] >= _LEAST_CELLS].nlargest(_MOST_PLACES, "doubtful")
    height, width = water.shape
    right = np.minimum(worst["left"] + place_px, width)
    bottom = np.minimum(worst["top"] + place_px, height)
    listed = {
        "shape": np.asarray(shapely.box(worst["left"], worst["top"], right, bottom), object),
        "reason": np.array(list(REASONS), object)[worst["reason"]],
        "doubt": (worst["doubtful"] / worst["cells"]).round(3).to_numpy(),
    }
    return Doubt(share, pd.DataFrame(listed))


def _places_in(
    edited: Edited, evidence: Evidence, cell_px: int, black: bool, tile: Window
) -> dict[str, np.ndarray]:
    """Columns with a row for each place in a tile: where it is, and its counts of cells."""
    line_width = edited.sheet.line_width
    bits = evidence.bits[tile.slices]
    levels = levels_of(bits)

    def present(mask: np.ndarray) -> np.ndarray:
        return _block_sums(mask.view(np.uint8), cell_px) >= _PRESENT_AREA * line_width**2

    found = present(edited.water[tile.slices])
    likely = present(levels >= np.uint8(InkLevel.LIKELY))
    sure = dilated(present(levels == np.uint8(InkLevel.SURE)), 1)
    blue = present(bits & BLUE > 0)
    explained = dilated(found | present(bits & MARSH > 0), 1)
    doubts = np.stack(
        [
            found & ~sure,
            (likely | present((levels == np.uint8(InkLevel.FAINT)) & (bits & AREA > 0))) & ~explained,
            found & sure & ~dilated(blue, 1) & (not black),
            blue & ~likely & ~explained,
        ]
    )
    doubts &= ~present(edited.touched[tile.slices])
    shore = found & ~eroded(found, 1)
    weighted = _block_sums(doubts.view(np.uint8), _PLACE_CELLS) * np.array([*REASONS.values()])[:, None, None]
    rows, columns = np.indices(weighted.shape[1:]) * _PLACE_CELLS * cell_px
    counts = {
        "top": rows + tile.top,
        "left": columns + tile.left,
        "found": _block_sums(found.view(np.uint8), _PLACE_CELLS),
        "cells": _block_sums((shore | doubts.any(axis=0)).view(np.uint8), _PLACE_CELLS),
        "doubtful": weighted.sum(axis=0),
        "reason": weighted.argmax(axis=0),
    }
    return {name: values.ravel() for name, values in counts.items()}


def _block_sums(values: np.ndarray, side: int) -> np.ndarray:
    """Sum 0s and 1s over squares, on the last two axes. `side` is under 256, so a column's sum is a byte."""
    *others, height, width = values.shape
    rows = math.ceil(height / side)
    columns = math.ceil(width / side)
    padded = np.zeros((*others, rows * side, columns * side), np.uint8)
    padded[..., :height, :width] = values
    by_column = padded.reshape(*others, rows, side, -1).sum(axis=-2, dtype=np.uint8)
    return by_column.reshape(*others, rows, columns, side).sum(axis=-1, dtype=np.int32)
