"""The scripts that made the samples. Run one from the repository's root: python -m docs.make_samples.water"""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

SAMPLES = Path(__file__).parents[2] / "src/layermill/samples"


def write_jpeg_tiff(path: Path, pixels: np.ndarray, crs: str, transform: Affine, quality: int) -> None:
    """Write (rows, columns, 3) as a small GeoTIFF."""
    height, width, count = pixels.shape
    shape = {"width": width, "height": height, "count": count, "dtype": "uint8"}
    packing = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": quality, "tiled": True}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **shape, **packing) as file:
        file.write(pixels.transpose(2, 0, 1))
