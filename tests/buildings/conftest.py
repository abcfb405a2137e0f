from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import affinity

from layermill.gis.ops.rasterize import Rasterized

CRS = "EPSG:32650"
TRANSFORM = Affine(0.25, 0, 500_000, 0, -0.25, 3_000_000)


def houses(size, seed):
    """Turned rectangles on a loose grid, in pixels. Every third is a pair that shares a wall."""
    random, shapes = np.random.default_rng(seed), []
    for number, (x, y) in enumerate(np.ndindex(size // 96, size // 96)):
        width, depth = random.uniform(24, 32), random.uniform(30, 44)
        parts = [(-width, 0), (0, width)] if number % 3 == 0 else [(-width / 2, width / 2)]
        centre, angle = (np.array([x, y]) + 0.5) * 96 + random.uniform(-6, 6, 2), random.uniform(0, 180)
        for left, right in parts:
            turned = affinity.rotate(shapely.box(left, -depth / 2, right, depth / 2), angle, (0, 0))
            shapes.append(affinity.translate(turned, *centre))
    return np.array(shapes)


@dataclass
class Village:
    """A made-up scene of pale roofs with dark eaves on grass."""

    shapes: np.ndarray
    size: int

    @property
    def pixels(self):
        random, count = np.random.default_rng(0), len(self.shapes)
        drawn = np.concatenate([self.shapes, shapely.buffer(self.shapes, -1.5)])
        codes = np.concatenate([np.ones(count, int), np.arange(count) % 3 + 2])
        colours = np.array([(70, 110, 60), (30, 30, 30), (200, 195, 190), (205, 130, 110), (150, 170, 215)])
        picture = colours[Rasterized((self.size,) * 2, drawn, codes)[:, :]] + random.normal(
            0, 5, (self.size, self.size, 1)
        )
        return picture.clip(1, 254).astype(np.uint8).transpose(2, 0, 1)

    @property
    def labels(self):
        return gpd.GeoDataFrame(
            geometry=gpd.GeoSeries(self.shapes).affine_transform(TRANSFORM.to_shapely()), crs=CRS
        )


@pytest.fixture
def village():
    return lambda size=384, seed=1: Village(houses(size, seed), size)


@pytest.fixture
def aerial(geotiff):
    """Write pixels as a GeoTIFF with the village's 0.25 m grid."""
    return lambda pixels, name="image.tif", **profile: geotiff(
        pixels, name, **{"crs": CRS, "transform": TRANSFORM, **profile}
    )


@pytest.fixture(scope="session")
def mini():
    """A model of villages in format 1. Every later version must still open and use it."""
    return Path(__file__).with_name("mini.safetensors")
