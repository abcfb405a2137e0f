import numpy as np
import pytest

from layermill.gis.tiles import sample_tiles, tiles


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_each_pixel_once(seed):
    rng = np.random.default_rng(seed)
    shape, size = tuple(rng.integers(1, 90, 2)), rng.integers(1, 40)
    covered = np.zeros(shape, int)
    for tile in tiles(shape, size):
        covered[tile.slices] += 1
    assert (covered == 1).all()
    assert len(set(sample_tiles(shape, size, 5))) == min(5, len(tiles(shape, size)))
