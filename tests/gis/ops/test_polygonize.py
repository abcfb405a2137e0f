import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from scipy import ndimage
from skimage.measure import label

from layermill.gis.ops.polygonize import polygonize, polygonize_batches, trace_batches
from layermill.gis.parallel.runner import Runner


def random_classes(seed, shape=None):
    rng = np.random.default_rng(seed)
    shape = shape or tuple(rng.integers(1, 50, 2))
    noise = rng.normal(size=(rng.integers(2, 5), *shape))
    return ndimage.gaussian_filter(noise, (0, *[rng.choice([0, 0.7, 2, 4])] * 2)).argmax(axis=0)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_polygons_are_a_valid_coverage_that_rasterises_back(seed, smooth):
    ids = label(random_classes(seed) + seed % 2, connectivity=1)
    polygons = polygonize(ids, smooth=smooth)
    assert len(polygons) == ids.max()
    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    if ids.any():
        assert np.array_equal(rasterize(zip(polygons, range(1, ids.max() + 1), strict=True), ids.shape), ids)
    if ids.all() or not smooth:
        assert shapely.area(polygons).sum() == pytest.approx(np.count_nonzero(ids))


def test_shapes_cross_tile_edges_whole_and_smooth():
    rows, columns = np.mgrid[:700, :700] + 0.5
    ids = (np.hypot(rows - 500, columns - 500) < 100).astype(int)
    ids[20:600, 30:60] = 2
    disc, rectangle = polygonize(ids)
    assert rectangle.normalize().equals_exact(shapely.box(30, 20, 60, 600).normalize(), 0)
    assert disc.length == pytest.approx(200 * np.pi, rel=0.01)  # the staircase is 27% longer
    assert disc.area == pytest.approx(10_000 * np.pi, rel=0.01)
    assert len(disc.exterior.coords) < len(polygonize(ids, smooth=False)[0].exterior.coords) / 4


@pytest.mark.parametrize("seed", range(12))
def test_batches_hold_the_polygons_of_one_pass(seed, monkeypatch):
    ids = label(random_classes(seed, (1600, 30 + 500 * (seed % 6 == 0))) + seed % 2, connectivity=1)
    ((numbers, whole),) = polygonize_batches(ids)
    monkeypatch.setattr("layermill.gis.ops.polygonize._BATCH_CORNERS", 1)
    batches = [numbers for numbers, _ in polygonize_batches(ids)]
    assert len(batches) > 2
    assert np.array_equal(np.sort(np.concatenate(batches)), numbers)
    assert shapely.equals_exact(polygonize(ids), whole, 0).all()


def test_an_empty_plane_has_no_polygons():
    assert len(polygonize(np.zeros((600, 5), int))) == 0


def test_an_id_in_two_patches_is_refused():
    with pytest.raises(ValueError, match="separate patches"):
        polygonize(np.array([[1, 0, 1]]))


@pytest.mark.parametrize("seed", range(20))
def test_flat_outlines_are_measured_and_encoded_as_geos_does(seed):
    ids = label(random_classes(seed) * (seed > 0), connectivity=1)
    (outlines,) = trace_batches(ids, lambda _, outlines: outlines, True, Runner())
    shapes = outlines.shapes()
    areas, centroids = outlines.areas_and_centroids()
    assert outlines.to_wkb().tolist() == shapely.to_wkb(shapes, byte_order=1).tolist()
    assert np.array_equal(outlines.bounds(), shapely.bounds(shapes))
    assert areas == pytest.approx(shapely.area(shapes))
    assert centroids == pytest.approx(shapely.get_coordinates(shapely.centroid(shapes)))
