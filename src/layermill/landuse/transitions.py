"""The one comparison of two dates on one grid: what each pixel was, and what it became."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.learn.scores import Confusion

_AREA_CELL = 64  # pixels this near each other have one ground area


@dataclass(frozen=True)
class Transitions:
    """`codes` is `1 + before * len(classes) + after`, or 0 where a date is missing. Tables are [from, to]."""

    codes: Plane
    pixels: Confusion
    areas_m2: Confusion


def tally(
    codes: Plane, count: int, grid: Grid, runner: Runner | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The number of pixels and the ground area of each code below `count`."""
    pixels, areas = np.zeros(count, np.int64), np.zeros(count)

    whole = Window.whole(codes.shape)
    edges = [np.append(np.arange(0, side, _AREA_CELL), side) for side in whole.shape[::-1]]
    centres = np.dstack(np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges)))
    pixel_areas = np.nan_to_num(grid.pixel_areas_m2(centres.reshape(-1, 2))).reshape(centres.shape[:2])

    def measure(tile: Window) -> tuple[np.ndarray, np.ndarray]:
        values, cells = codes[tile.slices], tile.split(_AREA_CELL)
        counts = np.array([np.bincount(values[cell.within(tile)].ravel(), minlength=count) for cell in cells])
        each = np.array([pixel_areas[cell.top // _AREA_CELL, cell.left // _AREA_CELL] for cell in cells])
        return counts.sum(axis=0), np.einsum("c,ck->k", each, counts)

    for counted, measured in (runner or Runner()).local.map(measure, whole.split(), "Measuring areas"):
        pixels += counted
        areas += measured
    return pixels, areas


def compare(
    before: Plane, after: Plane, classes: Sequence[Any], grid: Grid, runner: Runner | None = None
) -> Transitions:
    """Compare two planes that hold 1 for `classes[0]`, 2 for `classes[1]`, ... and 0 for missing."""
    size = len(classes)

    def code(window: Window) -> np.ndarray:
        old, new = before[window.slices].astype(np.int32), after[window.slices]
        return np.where((old > 0) & (new > 0), (old - 1) * size + new, 0).astype(np.int32)

    codes = Computed(before.shape, code)
    tables = tally(codes, size * size + 1, grid, runner)
    return Transitions(codes, *(Confusion(table[1:].reshape(size, size), tuple(classes)) for table in tables))
