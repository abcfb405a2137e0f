import numpy as np
import pytest

from layermill import Cancelled
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import DiskPlane, overview, values_at
from layermill.gis.tiles import Window, sample_tiles, tiles


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_each_pixel_once(seed):
    rng = np.random.default_rng(seed)
    shape, size = tuple(rng.integers(1, 90, 2)), rng.integers(1, 40)
    covered = np.zeros(shape, int)
    for tile in tiles(shape, size):
        covered[tile.slices] += 1
    assert (covered == 1).all()
    assert len(set(sample_tiles(shape, size, 5))) == min(5, len(tiles(shape, size)))


def test_a_plane_on_disk_behaves_as_an_array():
    rng, shape = np.random.default_rng(0), (1100, 700)
    plane, twin = DiskPlane(shape, np.int32), np.zeros(shape, np.int32)
    for _ in range(20):
        (top, bottom), (left, right) = np.sort(rng.integers(0, shape, (2, 2)), axis=0).T
        window = Window(top, left, bottom, right)
        assert np.array_equal(plane[window.slices], twin[window.slices])
        plane[window.slices] = twin[window.slices] = rng.integers(0, 99, window.shape)
    rows, columns = rng.integers(0, shape, (50, 2)).T
    assert np.array_equal(values_at(plane, rows, columns), twin[rows, columns])
    assert np.array_equal(overview(plane, (220, 140)), twin[2::5, 2::5])


def test_tasks_come_back_in_order_and_progress_can_cancel():
    assert list(Runner(3).map(abs, range(-20, 0), "Testing")) == list(range(20, 0, -1))
    started = []
    with pytest.raises(Cancelled):
        list(Runner(2, progress=lambda stage, done: done < 0.02).map(started.append, range(500), "Testing"))
    assert 10 <= len(started) < 20
