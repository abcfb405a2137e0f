"""Whether tile edges leave a trace: python -m benchmarks.buildings.seams"""

import numpy as np
import shapely

from benchmarks.measuring import data, target
from layermill import buildings, open_raster
from layermill.buildings.net.inference import TILING
from layermill.buildings.polygons.metrics import matches


def on_lines(outlines, shape, offset):
    """Strips two pixels wide, at `offset` from the tile edges; and the length of outline in them."""
    rows, columns = (np.arange(TILING.size, side, TILING.size) + offset for side in shape)
    strips = shapely.union_all(
        [*shapely.box(0, rows - 1, shape[1], rows + 1), *shapely.box(columns - 1, 0, columns + 1, shape[0])]
    )
    near = outlines[shapely.intersects(outlines, strips)]
    return near, shapely.length(shapely.intersection(shapely.boundary(near), strips)).sum()


if __name__ == "__main__":
    pixels = open_raster(data("buildings", "banepa_town", "banepa_town.tif")).read().pixels
    found, cut = buildings.run(pixels), TILING.size // 32 * 16
    outlines, shape = found.outlines[found.kept], found.view.shape
    crossing, length = on_lines(outlines, shape, 0)
    elsewhere = np.mean([on_lines(outlines, shape, offset)[1] for offset in (-48, -32, -16, 16, 32, 48)])
    target("outline density on tile edges against that nearby", length / elsewhere, at_least=0.9, at_most=1.1)
    # Cropping moves the tile edges, so what lay on one now lies in the middle of a tile.
    moved = buildings.run(pixels[:, cut:, cut:])
    others = shapely.transform(moved.outlines[moved.kept], lambda xy: xy + cut)
    crossing = crossing[(shapely.bounds(crossing)[:, :2] > cut + 64).all(axis=1)]
    target(
        f"of {len(crossing)} buildings on a tile edge, found alike mid-tile, %",
        100 * len(matches(crossing, others)[0]) / len(crossing),
    )
