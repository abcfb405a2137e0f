"""LMNN on one core against metric-learn (pip install metric-learn), and its memory on 20,000 samples."""

import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from benchmarks.measuring import data, process_cost, scratch, target
from layermill.scenes import LMNN, Gist
from layermill.scenes.matching.voting import principal_axes

CROPS = ((0, 0, 256, 256), (0, 0, 200, 200), (56, 56, 256, 256))


def samples() -> Any:
    """GIST and PCA of 3 crops of each outdoor photo, also mirrored: 2,400 to train, 960 to test."""
    if not (path := scratch("scenes-lmnn.npz")).exists():
        photos, views = pd.read_csv(data("scenes", "outdoor", "labels.csv")).query("split != 'unknown'"), []
        for file in photos["file"]:
            crops = [np.asarray(Image.open(data("scenes", "outdoor", file)).crop(box)) for box in CROPS]
            views.append(Gist().transform([*crops, *(crop[:, ::-1] for crop in crops)]))
        descriptors, training = np.vstack(views), np.repeat(photos["split"].to_numpy() == "train", 6)
        mean, axes = principal_axes(descriptors[training])
        classes = np.repeat(pd.factorize(photos["label"])[0], 6)
        np.savez(path, points=(descriptors - mean) @ axes, classes=classes, training=training)
    return np.load(path).values()


def peer() -> Any:
    """metric-learn passes scikit-learn's checks an argument that they have since renamed."""
    import metric_learn
    from metric_learn import _util

    def renamed(check: Any) -> Any:
        return lambda *args, force_all_finite=True, **rest: check(
            *args, ensure_all_finite=force_all_finite, **rest
        )

    _util.check_X_y, _util.check_array = renamed(_util.check_X_y), renamed(_util.check_array)
    return metric_learn.LMNN(n_neighbors=3, random_state=0)


def compare() -> None:
    points, classes, training = samples()
    figures = []
    for learner in (LMNN(), peer()):
        start = time.process_time()
        learner.fit(points[training], classes[training])
        seconds, mapped = time.process_time() - start, learner.transform(points)
        voters = KNeighborsClassifier(5).fit(mapped[training], classes[training])
        figures.append((seconds, 100 * voters.score(mapped[~training], classes[~training])))
    (seconds, accuracy), (peer_seconds, peer_accuracy) = figures
    target(f"metric-learn, CPU s for {training.sum()} samples of {points.shape[1]} values", peer_seconds)
    target("layermill, CPU s", seconds)
    target("times faster", peer_seconds / seconds, at_least=30)
    target("5-NN accuracy, %, against metric-learn's", accuracy, at_least=peer_accuracy)


def fit_large(kernel: str) -> None:
    points, classes, _ = samples()
    rng = np.random.default_rng(0)
    rows = rng.integers(len(points), size=20_000)
    LMNN(kernel=kernel).fit(points[rows] + rng.normal(0, 0.5, points[rows].shape), classes[rows])


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[1:]:
            fit_large(sys.argv[1])
        else:
            compare()
            for form in ("linear", "rbf"):
                cost = process_cost([sys.executable, "-m", "benchmarks.scenes.lmnn_speed", form])
                target(f"20,000 samples, {form}: CPU s", cost.cpu_seconds)
                target(f"20,000 samples, {form}: peak MB", cost.peak_mb, at_most=2000)
