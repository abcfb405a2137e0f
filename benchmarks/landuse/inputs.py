"""Large land-use inputs, made by mirroring real ones."""

from pathlib import Path

import numpy as np

from benchmarks.measuring import data, mirrored
from layermill import open_raster

NAIP = ("landuse", "chesapeake_naip", "train_image.tif")


def four_bands(side: int) -> Path:
    return mirrored(
        open_raster(data(*NAIP)).read().pixels, (side, side), f"naip_{side}.tif", alpha="unspecified"
    )


def thirty_two_bands(side: int) -> Path:
    """The Indian Pines bands from 466 to 940 nm, as many as Zhuhai-1 has.

    Blocks are smaller than the mirrored pattern, so that it compresses no better than real ground.
    """
    scene = open_raster(data("landuse", "indian_pines", "image.tif"))
    pixels = scene.select(np.linspace(7, 58, 32).round().astype(int).tolist()).read().pixels
    return mirrored(pixels, (side, side), f"pines_{side}.tif", blockxsize=128, blockysize=128)


def labels_for(*parts: str) -> Path:
    """A scene's labels, placed on the first copy of it in a mirrored image."""
    codes = open_raster(data(*parts)).read().pixels
    return mirrored(codes, codes.shape[1:], f"labels_{parts[1]}.tif")
