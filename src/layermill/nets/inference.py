"""Running a network over an image of any size, tile by tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layermill.gis.tiles import Window
from layermill.nets.runtime import Predictor


@dataclass(frozen=True)
class Tiling:
    """Tiles of at most `size`, each read with a `margin` that is then thrown away.

    All start at multiples of `stride`, the network's coarsest step, so that a pixel meets the same
    weights in every tile. If the margin covers the network's reach, the tiling leaves no trace.
    """

    size: int = 1024
    margin: int = 64
    stride: int = 16

    def __post_init__(self) -> None:
        if self.size % self.stride or self.margin % self.stride:
            raise ValueError("A tile's size and margin must be multiples of the network's stride.")

    def tiles(self, shape: tuple[int, ...]) -> list[Window]:
        """Cut an image of this shape into tiles, row by row."""
        return Window.whole(shape).split(self.size)

    def with_margin(self, tile: Window, shape: tuple[int, ...]) -> Window:
        """Return the window that the network sees for a tile of an image of this shape."""
        return tile.grown(self.margin, shape)

    def with_full_margin(self, tile: Window, shape: tuple[int, ...]) -> Window:
        """Like `with_margin`, but reach further inwards at the edges, so that all pad to one shape."""
        side = self.size + 2 * self.margin
        top, left = (
            max(min(start - self.margin, length + -length % self.stride - side), 0)
            for start, length in zip((tile.top, tile.left), shape, strict=True)
        )
        return Window(top, left, top + side, left + side).overlap(Window.whole(shape))


def padded(pixels: np.ndarray, stride: int) -> np.ndarray:
    """Mirror an image of (bands, rows, columns) out to a multiple of `stride`, at the bottom and right."""
    rows, columns = pixels.shape[1:]
    if rows % stride or columns % stride:
        return np.pad(pixels, ((0, 0), (0, -rows % stride), (0, -columns % stride)), mode="symmetric")
    return pixels


def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Make a batch of arrays. Any that is smaller than the others is filled out with zeros."""
    if len(arrays) == 1:
        return arrays[0][None]
    largest = np.max([array.shape for array in arrays], axis=0)
    batch = np.zeros((len(arrays), *largest), arrays[0].dtype)
    for slot, array in zip(batch, arrays, strict=True):
        slot[*map(slice, array.shape)] = array
    return batch


def predict(predictor: Predictor, pixels: np.ndarray, *extra: np.ndarray, stride: int = 16) -> np.ndarray:
    """Run a network on one image of any shape.

    Parameters
    ----------
    predictor : callable
        What `load_predictor` returned. Its first output is smaller than its input by a whole factor, or
        as large.
    pixels : ndarray, (bands, rows, columns)
        The image.
    *extra : ndarray
        The network's further inputs, which are passed on as they are.
    stride : int
        The image is mirrored out to a multiple of this, and the output cut back in proportion.

    Returns
    -------
    ndarray, (channels, rows, columns)
        The first output.
    """
    rows, columns = pixels.shape[1:]
    pixels = padded(pixels, stride)
    output = predictor(pixels[None], *extra)[0][0]
    downscale = pixels.shape[1] // output.shape[1]
    return output[:, : math.ceil(rows / downscale), : math.ceil(columns / downscale)]
