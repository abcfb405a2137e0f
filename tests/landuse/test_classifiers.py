import numpy as np
import pytest
from scipy import ndimage
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from layermill import landuse, open_raster
from layermill.landuse.classify.classifiers import (
    Forest,
    KernelLogistic,
    Logistic,
    NearestNeighbours,
    TrainingSet,
)
from layermill.landuse.classify.levels import fuse
from layermill.landuse.classify.sieve import sieve
from layermill.landuse.classify.trees import Nodes, grow, vote
from layermill.landuse.features.components import Components
from layermill.landuse.features.pixels import PixelFeatures
from layermill.landuse.features.zonal import Borders
from layermill.landuse.figures import class_colours
from layermill.learn.classes import LabelClass


@pytest.mark.parametrize("present", [[0, 3], [0, 1, 3, 4]])
def test_the_classifiers_predict_what_scikit_learn_does(present):
    rng = np.random.default_rng(0)
    classes, weights = rng.choice(present, 200), rng.uniform(0.5, 1.5, 200)
    samples, unseen = (rng.normal(size=(2, 200, 5)) + np.eye(5)[classes] * 2).astype(np.float32)
    examples = TrainingSet(samples, classes, weights, 5)
    gain = 2 if len(present) == 2 else 1  # scikit-learn gives two classes one set of slopes, not two
    radial = KernelLogistic.fit(examples, 3, 0)
    kernel = Nystroem(gamma=float(radial.gamma), n_components=200).fit(samples)
    logistic = LogisticRegression(C=3 * gain, tol=1e-8).fit(kernel.transform(samples), classes, weights)
    twins = [
        (
            Logistic.fit(examples, 0.1),
            LogisticRegression(C=0.1 * gain, tol=1e-8).fit(samples, classes, weights),
        ),
        (radial, make_pipeline(kernel, logistic)),
        (NearestNeighbours.fit(examples), KNeighborsClassifier().fit(samples, classes)),
    ]
    for own, theirs in twins:
        assert own.predict_proba(unseen)[:, present] == pytest.approx(theirs.predict_proba(unseen), abs=0.02)
    for extra, theirs in ((False, RandomForestClassifier(200)), (True, ExtraTreesClassifier(200))):
        expected = theirs.set_params(random_state=0).fit(samples, classes, weights).predict_proba(unseen)
        found = Forest.fit(examples, 600, 0, extra_random=extra).predict_proba(unseen)
        assert abs(found[:, present] - expected).mean() < 0.025


def test_a_tree_on_one_feature_is_scikit_learns():
    rng = np.random.default_rng(0)
    values, weights = rng.integers(0, 60, 400).astype(np.float32)[:, None], rng.uniform(0.1, 3, 400)
    classes, nodes = (values[:, 0] // 20 + rng.integers(0, 2, 400)).astype(np.int64), Nodes.blank(800, 4)
    used = grow(values.T.copy(), classes, weights, np.arange(400), nodes, 30, 0, True)
    theirs = DecisionTreeClassifier(min_samples_split=30).fit(values, classes, weights)
    assert used == theirs.tree_.node_count
    assert vote(values, np.zeros(1, np.uint32), nodes) == pytest.approx(
        theirs.predict_proba(values), abs=1e-6
    )


def test_surroundings_are_weighted_means_of_valid_pixels_whatever_else_is_asked_for():
    image = np.random.default_rng(0).uniform(1, 9, (3, 40, 50)).astype(np.float32)
    image[:, 10:20, 10:20] = np.nan
    raster, valid = open_raster(image), np.isfinite(image[0])
    spectra, (rows, columns) = Components.fit(raster), np.nonzero(valid)
    everywhere = PixelFeatures.in_tile(raster, spectra, rows, columns)
    smooth = spectra.transform(np.nan_to_num(image).reshape(3, -1))[1][-1].reshape(40, 50) * valid
    sums, weights = (
        ndimage.gaussian_filter(p, 1.5, mode="constant", radius=2) for p in (smooth, valid * 1.0)
    )
    assert everywhere.denoised[:, -1] == pytest.approx(sums[valid] / weights[valid], abs=1e-4)
    alone = PixelFeatures.in_tile(raster, spectra, rows[[900]], columns[[900]])
    assert alone.context[0] == pytest.approx(everywhere.context[900], abs=1e-3)


def test_a_class_without_a_customary_colour_does_not_look_like_water():
    unnamed, water = class_colours([LabelClass(1, "dryout"), LabelClass(2, "water")])
    (red, _, blue), (water_red, _, water_blue) = bytes.fromhex(unnamed[1:]), bytes.fromhex(water[1:])
    assert red > blue and water_blue > water_red


def test_a_coarse_object_settles_only_the_classes_of_its_level():
    fine, coarse = np.eye(3)[[0, 0, 2]], np.eye(3)[[1, 2, 2]]
    assert fuse([fine, coarse], np.array([0, 1, 0])).argmax(axis=1).tolist() == [1, 0, 2]


def test_the_sieve_joins_a_small_patch_to_its_longest_border():
    ranks, areas = np.array([0, 1, 2, 3, 4]), np.array([0, 100, 3, 100, 1.0])
    borders = Borders(np.array([[1, 2], [2, 3], [2, 4]]), np.array([2, 5, 9]))
    assert sieve(ranks, areas, borders, 10).tolist() == [0, 1, 3, 3, 3]
    assert sieve(ranks, areas, borders, 4).tolist() == [0, 1, 2, 3, 2]


def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(landuse.ObjectClassifier("knn"), on_skip=None)


def test_one_sample_a_class_still_tells_classes_apart():
    fitted = landuse.ObjectClassifier("knn").fit([[0], [5], [10]], ["a", "b", "c"])
    assert fitted.predict([[9], [4], [1]]).tolist() == ["c", "b", "a"]
