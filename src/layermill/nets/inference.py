"""Running a network over an image of any size, tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from layermill.gis.tiles import Window
from layermill.nets.devices import Device


@dataclass(frozen=True)
class Tiling:
    """Tiles of at most `size`, each seen with a `margin` that is then thrown away.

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
        return Window.whole(shape).split(self.size)

    def seen(self, tile: Window, shape: tuple[int, ...]) -> Window:
        return tile.grown(self.margin, shape)


def predict(
    network: Callable[[Tensor], Tensor], pixels: np.ndarray, device: Device, stride: int = 16
) -> np.ndarray:
    """The network's output (channels, rows, columns) for one image (bands, rows, columns) of any shape.

    The image is mirrored out to a multiple of `stride`, and the output cut back in proportion.
    """
    rows, columns = pixels.shape[1:]
    if rows % stride or columns % stride:
        pixels = np.pad(pixels, ((0, 0), (0, -rows % stride), (0, -columns % stride)), mode="symmetric")
    with device.inferring():
        output = network(device.tensor(pixels[None]))[0]
        step = pixels.shape[1] // output.shape[1]
        output = output[:, : -(-rows // step), : -(-columns // step)]
        return (output.float() if output.is_floating_point() else output).cpu().numpy()
