import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from layermill.learn.scores import Confusion, accuracy_interval, auroc, t_quantile_95
from layermill.learn.splits import group_folds


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(0, 4, 500), rng.random(500)
    predicted = np.where(rng.random(500) < 0.6, truth, rng.integers(0, 4, 500))
    found, pair = Confusion.of(truth, predicted, "abcd", weights), {"sample_weight": weights}
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted, **pair))
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(truth, predicted, **pair))
    for own, theirs in (("recall", "recall"), ("precision", "precision"), ("f1", "f1"), ("iou", "jaccard")):
        expected = getattr(metrics, f"{theirs}_score")(truth, predicted, average=None, **pair)
        assert getattr(found, own) == pytest.approx(expected)


def test_auroc_matches_scikit_learn_with_ties():
    values, flags = np.random.default_rng(0).integers(6, size=(2, 200))
    positive = flags >= 2
    expected = metrics.roc_auc_score(positive, values)
    assert auroc(values[~positive], values[positive]) == pytest.approx(expected)


def test_the_interval_covers_the_truth_when_groups_err_together():
    rng, groups, covered, widths = np.random.default_rng(0), np.repeat(np.arange(25), 40), [], []
    for _ in range(300):
        low, high = accuracy_interval(rng.random(1000) < rng.beta(1.6, 0.4, 25)[groups], groups)
        covered.append(low <= 0.8 <= high)
        widths.append(high - low)
    assert np.mean(covered) > 0.92
    assert np.mean(widths) < 0.3


def test_folds_keep_groups_whole_and_spread_each_class():
    groups = np.repeat(np.arange(12), 7)
    folds = group_folds(groups % 3, groups, 4)
    assert all(np.ptp(folds[groups == group]) == 0 for group in range(12))
    assert all(len(set(folds[groups % 3 == kind])) == 4 for kind in range(3))


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 41, 1000, 10**7])
def test_the_t_quantile_is_scipys(freedom):
    assert t_quantile_95(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-5)
