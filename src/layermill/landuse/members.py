"""Whole objects a tile's worth at a time, for the measures that need all of an object's pixels at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window, by_tile
from layermill.landuse.zonal import Extents


class Members(NamedTuple):
    """`ids` is a window with a frame of 0 around it. Object k has `pixels[starts[k]:starts[k + 1]]`.

    Pixels are (row, column) in `ids`.
    """

    ids: np.ndarray
    pixels: np.ndarray
    starts: np.ndarray


@kernel
def _sort_pixels(ids: np.ndarray, places: np.ndarray, lowest: int, starts: np.ndarray) -> np.ndarray:
    pixels, filled = np.empty((starts[-1], 2), np.int32), starts.copy()
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            offset = ids[row, column] - lowest
            if 0 <= offset < len(places) and places[offset] >= 0:
                at = filled[places[offset]]
                pixels[at, 0], pixels[at, 1] = row, column
                filled[places[offset]] += 1
    return pixels


def measure_objects(
    ids: Plane, extents: Extents, measure: Callable[[Members, Window], np.ndarray], runner: Runner
) -> np.ndarray:
    """The rows that `measure` gives for every object, in the order of their ids from 1."""
    boxes = extents.boxes[1:]
    groups = [group + 1 for _, group in by_tile(ids.shape, boxes[:, 0], boxes[:, 1])]

    def measure_group(group: np.ndarray) -> np.ndarray:
        around = extents.boxes[group]
        window = Window(*around[:, :2].min(axis=0).tolist(), *around[:, 2:].max(axis=0).tolist())
        framed = np.pad(ids[window.slices], 1)
        places = np.full(group[-1] - group[0] + 1, -1, np.int32)
        places[group - group[0]] = np.arange(len(group))
        starts = np.concatenate([[0], np.cumsum(extents.counts[group])])
        return measure(Members(framed, _sort_pixels(framed, places, int(group[0]), starts), starts), window)

    rows = np.concatenate(list(runner.local.map(measure_group, groups, "Measuring shapes and textures")))
    return rows[np.argsort(np.concatenate(groups))]
