"""Cut the buildings sample from HOT's training data for Banepa, which the package fair-py-ops holds.

pip download --no-deps --ignore-requires-python fair-py-ops==0.3.19
python -m docs.make_samples.buildings fair_py_ops-0.3.19-py3-none-any.whl
"""

import sys
import zipfile

import geopandas as gpd
import numpy as np
from affine import Affine
from PIL import Image
from rasterio.transform import array_bounds

from docs.make_samples import SAMPLES, write_jpeg_tiff

FOLDER = "fair/infra/data/sample/train"
ZOOM = 18
COLUMNS = range(193353, 193356)
ROWS = range(110126, 110128)
HALF_WORLD_M = 20037508.342789244


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as files:
        names = [[f"{FOLDER}/oam/OAM-{x}-{y}-{ZOOM}.tif" for x in COLUMNS] for y in ROWS]
        pixels = np.vstack([np.hstack([Image.open(files.open(name)) for name in row]) for row in names])
        outlines = gpd.read_file(files.open(f"{FOLDER}/osm/labels.geojson"))
    tile_m = 2 * HALF_WORLD_M / 2**ZOOM
    west = COLUMNS[0] * tile_m - HALF_WORLD_M
    north = HALF_WORLD_M - ROWS[0] * tile_m
    transform = Affine(tile_m / 256, 0, west, 0, -tile_m / 256, north)
    write_jpeg_tiff(SAMPLES / "buildings/town.tif", pixels, "EPSG:3857", transform, quality=90)

    west, south, east, north = array_bounds(*pixels.shape[:2], transform)
    inside = outlines.to_crs(3857).cx[west:east, south:north].index
    register = outlines.loc[inside, ["osm_id", "geometry"]]
    register.to_file(SAMPLES / "buildings/register.geojson", COORDINATE_PRECISION=7)


if __name__ == "__main__":
    main(sys.argv[1])
