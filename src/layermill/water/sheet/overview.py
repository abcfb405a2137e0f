"""A whole scan at a glance."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import nearest_indices
from layermill.gis.raster.image import Raster
from layermill.gis.raster.pictures import Picture
from layermill.gis.tiles import Shape, Window, overview_shape, tiles
from layermill.water.sheet.planes import TILE

_LONGEST_PX = 1400
_SAMPLES_A_SIDE = 256
#: GDAL shrinks on one thread, and would decode a larger scan twice, as its cache cannot hold it.
_MOST_PIXELS_FOR_GDAL = 64_000_000
_WHITE = 255  # for missing pixels, as a dark edge would pass for a frame


class Overview(NamedTuple):
    """A shrunken scan.

    Attributes
    ----------
    rgb : (3, rows, columns) uint8 array
        The mean colour within each pixel, with white where there is no data.
    samples : (3, n) uint8 array
        The unmixed colours of valid pixels from all over the scan.
    scan_shape : tuple of int
        The rows and columns of the scan itself.
    """

    rgb: np.ndarray
    samples: np.ndarray
    scan_shape: Shape


def overview_of(picture: Picture, runner: Runner) -> Overview:
    """Shrink a scan. A large one is read once, by tiles on all threads."""
    scan_shape = picture.raster.shape
    shape = overview_shape(scan_shape, _LONGEST_PX)
    if math.prod(scan_shape) <= _MOST_PIXELS_FOR_GDAL:
        rgb, valid = picture.planes(shape=shape)
        np.copyto(rgb, _WHITE, where=~valid)
        picked, valid = picture.planes(shape=overview_shape(scan_shape, _SAMPLES_A_SIDE), smooth=False)
        return Overview(rgb, picked[:, valid], scan_shape)
    rgb = np.empty((3, *shape), np.uint8)
    samples = []
    parts = tiles(shape, max(TILE * max(shape) // max(scan_shape), 1))
    shrunken = runner.local.map(partial(_shrunken, picture, shape), parts, "Measuring the sheet")
    for part, (means, centres) in zip(parts, shrunken, strict=True):
        rgb[:, *part.slices] = means
        samples.append(centres)
    return Overview(rgb, np.hstack(samples), scan_shape)


def decode_rows(raster: Raster) -> None:
    """Bring a scan's rows into GDAL's cache, if it can hold them.

    A JPEG or a PNG is decoded from its top again whenever an earlier row is asked for. Reading a single
    column decodes each row once, and costs little in a tiled file.
    """
    rows, columns = raster.shape
    if rows * columns <= _MOST_PIXELS_FOR_GDAL:
        raster.read(Window(0, 0, rows, 1))


def _shrunken(picture: Picture, shape: Shape, part: Window) -> tuple[np.ndarray, np.ndarray]:
    """The mean colours in one part of an overview, and the valid colours at some of its pixels' centres."""
    height, width = picture.raster.shape
    row_edges = np.arange(part.top, part.bottom + 1) * height / shape[0]
    column_edges = np.arange(part.left, part.right + 1) * width / shape[1]
    window = Window(
        int(row_edges[0]), int(column_edges[0]), math.ceil(row_edges[-1]), math.ceil(column_edges[-1])
    )
    rgb, valid = picture.planes(window)
    if not valid.all():
        np.copyto(rgb, _WHITE, where=~valid)
    means = _row_means(_row_means(rgb, row_edges - window.top).swapaxes(1, 2), column_edges - window.left)

    step = _LONGEST_PX // _SAMPLES_A_SIDE
    rows = nearest_indices(height, shape[0])[part.top : part.bottom : step, None] - window.top
    columns = nearest_indices(width, shape[1])[part.left : part.right : step] - window.left
    return np.rint(means).astype(np.uint8).swapaxes(1, 2), rgb[:, rows, columns][:, valid[rows, columns]]


def _row_means(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Average (bands, rows, columns) between `edges`. A row that an edge cuts is shared by both sides."""
    means = np.zeros((len(values), len(edges) - 1, values.shape[2]), np.float32)
    _add_rows(np.ascontiguousarray(values), edges, means)
    return means


@in_place
def _add_rows(values: np.ndarray, edges: np.ndarray, means: np.ndarray) -> None:
    for band in range(len(values)):
        for span in range(len(edges) - 1):
            start = edges[span]
            stop = edges[span + 1]
            for row in range(int(start), math.ceil(stop)):
                weight = np.float32((min(stop, row + 1) - max(start, row)) / (stop - start))
                for column in range(values.shape[2]):
                    means[band, span, column] += weight * np.float32(values[band, row, column])
