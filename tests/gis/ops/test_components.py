import numpy as np
import pytest
from scipy import ndimage, sparse
from skimage.measure import label

from layermill.gis.ops.components import connected_components, label_array, label_components, spanning_forest
from layermill.gis.planes import load, looked_up


def random_classes(seed, shape=None):
    rng = np.random.default_rng(seed)
    shape = shape or tuple(rng.integers(1, 50, 2))
    noise = rng.normal(size=(rng.integers(2, 5), *shape))
    return ndimage.gaussian_filter(noise, (0, *[rng.choice([0, 0.7, 2, 4])] * 2)).argmax(axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_components_match_scikit_image_across_tiles(seed):
    classes = random_classes(seed, (600, 1100))
    found, truth = label_components(classes), label(classes, connectivity=1)
    ids = load(found.ids)
    assert found.count == truth.max() == len(np.unique((ids * 2.0**32 + truth)[truth > 0]))
    assert np.array_equal(found.values[ids], classes)
    assert np.array_equal(found.sizes[1:], np.bincount(ids.ravel())[1:])


def test_groups_are_numbered_in_the_order_of_their_first_node():
    pairs = np.array([[5, 1], [4, 0], [3, 5], [3, 5]])
    assert connected_components(7, pairs).tolist() == [0, 1, 2, 1, 0, 1, 3]
    assert connected_components(3, pairs[:0]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(30))
def test_an_array_is_labelled_as_by_scikit_image(seed):
    classes = random_classes(seed)
    found, truth = label_array(classes), label(classes, connectivity=1)
    assert np.array_equal(found.ids, truth)
    assert np.array_equal(np.append(0, found.values)[truth], classes)
    assert np.array_equal(found.sizes, np.bincount(truth.ravel())[1:])


def test_groups_match_scipy_and_a_stray_node_is_refused():
    pairs = np.random.default_rng(0).integers(2000, size=(1100, 2))
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(2000, 2000))
    assert np.array_equal(
        connected_components(2000, pairs), sparse.csgraph.connected_components(graph, False)[1]
    )
    with pytest.raises(ValueError, match="not among"):
        connected_components(1000, pairs)


def test_the_spanning_forest_weighs_what_scipys_does():
    rng = np.random.default_rng(0)
    pairs = np.unique(np.sort(rng.integers(300, size=(500, 2))), axis=0)
    pairs = rng.permutation(pairs[pairs[:, 0] != pairs[:, 1]])
    weights = np.arange(1, len(pairs) + 1)
    truth = sparse.csgraph.minimum_spanning_tree(sparse.coo_array((weights, pairs.T), shape=(300, 300)))
    assert weights[spanning_forest(300, pairs)].tolist() == sorted(truth.data)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_any_table_is_looked_up_in_any_window(dtype):
    classes = np.random.default_rng(0).integers(3, size=(20, 22)).repeat(30, axis=0).repeat(50, axis=1)
    found = label_components(classes)
    table = np.array([0, 2**40, 2.5]).clip(0, 200 if dtype == np.uint8 else None).astype(dtype)
    values = looked_up(found.ids, table[found.values])[37:590, 301:1050]
    assert values.dtype == dtype
    assert np.array_equal(values, table[classes[37:590, 301:1050]])
