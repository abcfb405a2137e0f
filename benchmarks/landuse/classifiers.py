"""layermill's own classifier fits beside scikit-learn's: python -m benchmarks.landuse.classifiers

Each figure is the CPU time of a whole `landuse.run` in a fresh process, with one kind of fit swapped for
scikit-learn's. Evaluation is layermill's on both sides. An own fit is kept while it saves at least 20%.
"""

import sys

import numpy as np

from benchmarks.measuring import process_cost, target
from layermill import landuse
from layermill.landuse import sample
from layermill.landuse.classify.classifiers import Forest, Logistic, TrainingSet


def fit_forest(examples: TrainingSet, trees: int, seed: int, *, extra_random: bool = False) -> Forest:
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    min_split = int(np.clip(len(examples.classes) // 100, 2, 8)) if extra_random else 2
    estimator = ExtraTreesClassifier if extra_random else RandomForestClassifier
    fitted = estimator(trees, min_samples_split=min_split, random_state=seed)
    fitted.fit(examples.samples, examples.classes, examples.weights)
    grown = [each.tree_ for each in fitted.estimators_]
    sizes = [tree.node_count for tree in grown]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in grown])
    own_index = np.arange(len(children))[:, None]
    children = np.where(children < 0, own_index, children + np.repeat(roots, sizes)[:, None])
    shares = np.zeros((len(children), examples.count), np.float32)
    shares[:, fitted.classes_] = np.vstack([tree.value[:, 0] for tree in grown])
    features = np.concatenate([tree.feature.clip(0) for tree in grown]).astype(np.uint32)
    thresholds = np.concatenate([tree.threshold for tree in grown]).astype(np.float32)
    return Forest(roots, features, thresholds, children.astype(np.uint32), shares)


def fit_logistic(examples: TrainingSet, C: float) -> Logistic:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=C).fit(examples.samples, examples.classes, examples.weights)
    slopes = np.zeros((examples.samples.shape[1], examples.count), np.float32)
    intercepts = np.full(examples.count, -1e30, np.float32)
    slopes[:, fitted.classes_] = fitted.coef_.T
    intercepts[fitted.classes_] = fitted.intercept_
    return Logistic(slopes, intercepts)


def run(method: str, swapped: str) -> None:
    if swapped == "trees":
        Forest.fit = fit_forest
    if swapped == "regressions":
        Logistic.fit = fit_logistic
    landuse.run(sample.IMAGE, labels=sample.LABELS, method=method, jobs=1).summary()


def cpu_seconds(method: str, swapped: str) -> float:
    return process_cost([sys.executable, "-m", __spec__.name, method, swapped], 2).cpu_seconds


def main() -> None:
    for method, fits in {"auto": ["trees", "regressions"], "forest": ["trees"]}.items():
        own = cpu_seconds(method, "nothing")
        for swapped in fits:
            peer = cpu_seconds(method, swapped)
            what = f"{method}, own {swapped}: {own:.2f} s against {peer:.2f} s, percent saved"
            target(what, 100 * (1 - own / peer), at_least=20)


if __name__ == "__main__":
    run(*sys.argv[1:]) if sys.argv[1:] else main()
