"""The warper beside GDAL's, on a large plane read by tiles: python -m benchmarks.warping

Both are checked against the exact position of every pixel centre in one tile.
"""

from functools import partial

import numpy as np
from affine import Affine
from pyproj import Transformer
from rasterio.crs import CRS
from rasterio.warp import reproject

from benchmarks.measuring import best_seconds, target
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.warp import on_grid
from layermill.gis.tiles import tiles

SIDE = 3072
TILE = 1024
SOURCE = Grid((SIDE, SIDE), Affine(30, 0, 500_000, 0, -30, 5_000_000), CRS.from_epsg(32632))
TARGETS = {
    "shifted": Grid(SOURCE.shape, SOURCE.transform @ Affine.translation(3.3, 7.7), SOURCE.crs),
    "rotated": Grid(SOURCE.shape, SOURCE.transform @ Affine.rotation(1.5), SOURCE.crs),
    "in degrees": Grid(SOURCE.shape, Affine(3.5e-4, 0, 9.02, 0, -2.5e-4, 45.13), CRS.from_epsg(4326)),
}


def ours(plane, grid, tile):
    return on_grid(plane, SOURCE, grid, "plane")[tile.slices]


def gdal(plane, grid, tile):
    warped = np.zeros(tile.shape, plane.dtype)
    reproject(
        plane,
        warped,
        src_transform=SOURCE.transform,
        src_crs=SOURCE.crs,
        dst_transform=grid.transform @ Affine.translation(tile.left, tile.top),
        dst_crs=grid.crs,
    )
    return warped


def exact(plane, grid, tile):
    rows, columns = np.mgrid[tile.slices] + 0.5
    convert = Transformer.from_crs(grid.crs, SOURCE.crs, always_xy=True).transform
    columns, rows = ~SOURCE.transform @ convert(*(grid.transform @ (columns, rows)))
    return plane[rows.astype(int), columns.astype(int)]


def every_tile(warper, plane, grid):
    for tile in tiles(grid.shape, TILE):
        warper(plane, grid, tile)


def main():
    plane = np.random.default_rng(0).integers(1, 256, SOURCE.shape, np.uint8)
    middle = tiles(SOURCE.shape, TILE)[4]
    for case, grid in TARGETS.items():
        truth = exact(plane, grid, middle)
        for name, warper in (("layermill", ours), ("GDAL", gdal)):
            target(f"{case}: {name}, s", best_seconds(partial(every_tile, warper, plane, grid)))
            wrong = np.mean(warper(plane, grid, middle) != truth)
            target(f"{case}: {name}, % of pixels taken from a neighbour", 100 * wrong)


if __name__ == "__main__":
    main()
