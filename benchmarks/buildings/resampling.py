"""Pillow's resize against GDAL's warper in `run`: python -m benchmarks.buildings.resampling"""

import time
from unittest.mock import patch

import numpy as np
from affine import Affine
from PIL import Image
from rasterio.warp import Resampling, reproject

from benchmarks.measuring import data, target
from layermill import buildings


def resized_by_gdal(pixels, corners, shape, method):
    (left, top), (right, bottom) = corners
    rows, columns = shape
    resized = np.zeros(shape, np.uint8)
    north_up = Affine.scale(2, -2)  # GDAL takes an identity for no georeferencing
    reproject(
        pixels.view(np.uint8),
        resized,
        src_transform=north_up,
        dst_transform=north_up @ Affine((right - left) / columns, 0, left, 0, (bottom - top) / rows, top),
        src_crs="EPSG:3857",
        dst_crs="EPSG:3857",
        resampling=Resampling.cubic if method == Image.Resampling.BICUBIC else Resampling.nearest,
    )
    return resized.astype(pixels.dtype, copy=False)


def cost(image):
    """The least CPU seconds of two runs, and the number of buildings."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        found = buildings.run(image, jobs=1)
        seconds.append(time.process_time() - start)
    return min(seconds), len(found)


if __name__ == "__main__":
    scene = data("buildings", "oam", "val", "banepa_northeast.tif")
    pillow_s, pillow_count = cost(scene)
    with patch("layermill.buildings.imagery.view._resized", resized_by_gdal):
        gdal_s, gdal_count = cost(scene)
    print(f"Pillow: {pillow_s:.2f} s, {pillow_count} buildings. GDAL: {gdal_s:.2f} s, {gdal_count}.")
    target("CPU time of run with GDAL's warper against Pillow's resize", gdal_s / pillow_s, at_least=1.2)
