import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from layermill import landuse
from layermill.landuse.classifiers import Examples, Forest, Linear, Neighbours, SupportVectors
from layermill.landuse.levels import fuse
from layermill.landuse.slivers import without_slivers
from layermill.landuse.voting import best_vote


@pytest.mark.parametrize("present", [[0, 3], [0, 1, 3, 4]])
def test_stored_arrays_predict_what_scikit_learn_does(present):
    rng = np.random.default_rng(0)
    classes = rng.choice(present, 200)
    samples, unseen = (rng.normal(size=(2, 200, 5)) + np.eye(5)[classes] * 2).astype(np.float32)
    examples = Examples(samples, classes, np.ones(200), 5)
    twins = [
        (Linear.fit(examples, 0.1), LogisticRegression(C=0.1, tol=1e-3)),
        (Forest.fit(examples, 10, 0), RandomForestClassifier(10, random_state=0)),
        (Neighbours.fit(examples), KNeighborsClassifier()),
    ]
    for own, theirs in twins:
        expected = theirs.fit(
            samples, classes, *([examples.weights] * isinstance(own, Forest))
        ).predict_proba(unseen)
        assert own.predict_proba(unseen)[:, present] == pytest.approx(expected, abs=1e-3)
    machine = SupportVectors.fit(examples, 10)
    theirs = SVC(C=10, gamma=float(machine.sharpness), decision_function_shape="ovo").fit(samples, classes)
    assert abs(machine.margins(unseen)) == pytest.approx(
        abs(theirs.decision_function(unseen)).reshape(200, -1), abs=1e-2
    )
    assert np.mean(machine.predict_proba(unseen).argmax(axis=1) == theirs.predict(unseen)) > 0.97


def test_a_coarse_object_settles_only_the_classes_of_its_level():
    fine, coarse = np.eye(3)[[0, 0, 2]], np.eye(3)[[1, 2, 2]]
    assert fuse([fine, coarse], np.array([0, 1, 0])).argmax(axis=1).tolist() == [1, 0, 2]


def test_a_sliver_joins_the_neighbour_that_it_borders_most():
    ranks, areas = np.array([0, 1, 2, 3, 4]), np.array([0, 100, 3, 100, 1.0])
    pairs, lengths = np.array([[1, 2], [2, 3], [2, 4]]), np.array([2, 5, 9])
    assert without_slivers(ranks, areas, pairs, lengths, 10).tolist() == [0, 1, 3, 3, 3]
    assert without_slivers(ranks, areas, pairs, lengths, 4).tolist() == [0, 1, 2, 3, 2]


def test_the_usual_vote_gives_way_only_to_a_steady_gain():
    groups, weights = np.repeat(np.arange(10), 10), np.ones(100)
    usual = np.arange(100) % 10 < 6
    lucky, steady = usual | (groups == 0), np.arange(100) % 10 < 7
    assert best_vote(np.array([usual, lucky]), groups, weights) == 0
    assert best_vote(np.array([usual, lucky, steady]), groups, weights) == 2


def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(landuse.ObjectClassifier("knn"), on_skip=None)


def test_one_sample_a_class_still_tells_classes_apart():
    fitted = landuse.ObjectClassifier("knn").fit([[0], [5], [10]], ["a", "b", "c"])
    assert fitted.predict([[9], [4], [1]]).tolist() == ["c", "b", "a"]
