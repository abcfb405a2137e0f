"""The nine scenes with their fixed splits, in which whole fields or tiles are trained on or tested."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measuring import data
from layermill import open_raster

SCENES = (
    *("indian_pines", "nc_landsat", "enmap_potsdam", "chesapeake_naip", "amazon_sentinel2"),
    *("para_landsat5", "chiapas_landsat7", "matogrosso_modis_series", "loveda_rural_rgb"),
)


class Split(NamedTuple):
    """An image with the labels to learn from, and an image with those to test on. 0 is unlabelled."""

    image: Path
    train: np.ndarray
    test_image: Path
    test: np.ndarray


def read_classes(path: Path, band: int = 0) -> np.ndarray:
    """One band of a raster of codes, with 0 for nodata."""
    codes = open_raster(path).read()
    return np.where(codes.valid, codes.pixels[band], 0).astype(np.uint8)


def read_split(scene: str, repeat: int) -> Split:
    """Chesapeake trains on one tile and is tested on another, whatever the repeat."""
    folder = data("landuse", scene)
    if scene == "chesapeake_naip":
        train, test = (read_classes(folder / f"{side}_reference.tif") for side in ("train", "test"))
        return Split(folder / "train_image.tif", train, folder / "test_image.tif", test)
    labels = read_classes(folder / "labels.tif")
    side = open_raster(folder / "split_disjoint.tif").read().pixels[repeat]
    image = folder / ("landsat_multiband.tif" if scene == "nc_landsat" else "image.tif")
    return Split(image, labels * (side == 1), image, labels * (side == 2))
