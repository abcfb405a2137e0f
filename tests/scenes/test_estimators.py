import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from layermill.scenes import LMNN, Gist, SampleWeightedLMNN
from layermill.scenes.matching import estimators
from layermill.scenes.matching.knn import majority_vote
from layermill.scenes.matching.lmnn import margin_gradient, target_neighbours
from layermill.scenes.matching.voting import principal_axes


@parametrize_with_checks([LMNN(max_iter=3), LMNN(kernel="rbf", max_iter=3), SampleWeightedLMNN(), Gist()])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    # The checks describe thousands of rows, and test the wrapper rather than the filters.
    monkeypatch.setattr(estimators, "gist", lambda pixels, *_, **__: np.resize(pixels, 512).astype("f4"))
    check(estimator)


def test_the_gradient_is_that_of_the_published_loss():
    rng = np.random.default_rng(0)
    points, classes = rng.normal(size=(14, 3)), np.array([0] * 6 + [1] * 5 + [2] * 2 + [3])
    targets = target_neighbours(points, classes, 3)

    def loss(z):
        d = ((z[:, None] - z) ** 2).sum(axis=2)
        pairs = [(i, j) for i in range(14) for j in targets[i] if j != i]
        pushes = sum(np.maximum(1 + d[i, j] - d[i, classes != classes[i]], 0).sum() for i, j in pairs)
        return 0.7 * sum(d[i, j] for i, j in pairs) + 0.3 * pushes

    nudges = 1e-6 * np.eye(42).reshape(42, 14, 3)
    expected = [(loss(points + nudge) - loss(points - nudge)) / 2e-6 for nudge in nudges]
    assert margin_gradient(points, classes, targets, np.arange(14), 0.3).ravel() == pytest.approx(
        expected, abs=1e-5
    )


def test_targets_are_the_nearest_of_the_same_class():
    points, classes = np.array([[0.0], [1], [5], [1.1], [7]]), np.array([0, 0, 0, 1, 0])
    assert target_neighbours(points, classes, 2).tolist() == [[1, 2], [0, 2], [4, 1], [3, 3], [2, 1]]


def held_out(model, points, classes):
    return model.fit(points[::2], classes[::2]).score(points[1::2], classes[1::2])


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_lmnn_finds_the_telling_direction_in_any_units(unit):
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=400)
    points = unit * np.column_stack([classes + rng.normal(0, 0.1, 400), rng.normal(0, 2, (400, 12))])
    assert held_out(KNeighborsClassifier(), points, classes) < 0.7
    assert held_out(make_pipeline(LMNN(), KNeighborsClassifier()), points, classes) > 0.95


def test_the_kernel_form_makes_rings_separable_by_their_means():
    from sklearn.neighbors import NearestCentroid

    points, classes = make_circles(300, noise=0.05, factor=0.4, random_state=0)
    assert held_out(make_pipeline(LMNN(), NearestCentroid()), points, classes) < 0.7
    assert held_out(make_pipeline(LMNN(kernel="rbf", gamma=3), NearestCentroid()), points, classes) > 0.95


def test_sample_weights_push_mislabelled_samples_away():
    classes = np.arange(300) % 2
    points = np.random.default_rng(0).normal(size=(300, 4)) + 3 * classes[:, None]
    classes[:20] ^= 1
    weights = SampleWeightedLMNN().fit(points, classes).weights_
    assert np.median(weights[:20]) > np.quantile(weights[20:], 0.9)


def test_gist_takes_pictures_of_any_size_or_flattened(stripes):
    picture = stripes(30, 0)
    listed = Gist().fit_transform([picture, picture[:50, :, 0]])
    assert listed.shape == (2, 512)
    assert (Gist(image_shape=picture.shape).fit_transform(picture.reshape(1, -1))[0] == listed[0]).all()


def test_pca_keeps_what_scikit_learn_keeps():
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 20)) @ rng.normal(size=(20, 20)) * np.arange(1, 21)
    mean, axes = principal_axes(values)
    expected = make_pipeline(StandardScaler(), PCA(0.95)).fit_transform(values)
    assert np.abs((values - mean) @ axes) == pytest.approx(np.abs(expected))


def test_a_tied_vote_goes_to_the_nearest():
    assert majority_vote(np.array([[4, 1, 1, 2, 3], [7, 2, 2, 7, 0]])).tolist() == [1, 7]
