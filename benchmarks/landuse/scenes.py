"""The real scenes as arrays, and copies of them as another date might look."""

import numpy as np

from benchmarks.measuring import data
from layermill import open_raster

_FILES = {
    "chesapeake_naip": ("train_image.tif", "train_reference.tif"),
    "nc_landsat": ("landsat_multiband.tif", "labels.tif"),
}
SCENES = (
    *("amazon_sentinel2", "para_landsat5", "chiapas_landsat7", "nc_landsat", "indian_pines"),
    *("enmap_potsdam", "chesapeake_naip", "loveda_rural_rgb"),
)


def read_scene(scene: str) -> tuple[np.ndarray, np.ndarray]:
    """A scene's pixels, with NaN for nodata, and its labels. A megapixel is thinned to a quarter."""
    image_file, labels_file = _FILES.get(scene, ("image.tif", "labels.tif"))
    image = open_raster(data("landuse", scene, image_file)).read()
    labels = open_raster(data("landuse", scene, labels_file)).read().pixels[0]
    step = 2 if image.valid.size > 10**6 else 1
    pixels = np.where(image.valid, image.pixels, np.nan).astype(np.float32)
    return pixels[:, ::step, ::step], labels[::step, ::step]


def hazed(pixels: np.ndarray, depth: float | np.ndarray = 1.0) -> np.ndarray:
    """See an image through bright air, which takes 20% of the first band and 5% of the last at `depth` 1."""
    air = np.nanpercentile(pixels, 99, axis=(1, 2), keepdims=True)
    opacity = np.linspace(0.2, 0.05, len(pixels))[:, None, None] * depth
    return (pixels * (1 - opacity) + air * opacity).astype(np.float32)
