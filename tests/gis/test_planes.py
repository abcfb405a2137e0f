import numpy as np

from layermill.gis.planes import DiskPlane, overview, values_at
from layermill.gis.tiles import Window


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
