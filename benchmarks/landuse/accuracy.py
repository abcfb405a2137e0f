"""Overall accuracy on the disjoint splits: python -m benchmarks.landuse.accuracy [METHOD...]

Each figure is the mean of three splits. The peers are scikit-learn's random forest and RBF SVM on
standardised pixels, with their default settings, on up to 5,000 training pixels.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.landuse.splits import SCENES, Split, read_split
from benchmarks.measuring import target
from layermill import landuse, open_raster

PEERS = {"pixel forest": RandomForestClassifier(random_state=0), "pixel SVM": SVC()}


def own_accuracy(split: Split, method: str, seed: int) -> float:
    learning = {"labels": split.train, "method": method, "skip_validation": True, "seed": seed}
    if split.image == split.test_image:
        mapped = landuse.run(split.image, **learning)
    else:
        mapped = landuse.run(split.test_image, model=landuse.train(split.image, **learning))
    return 100 * float(np.mean((mapped.codes == split.test)[split.test > 0]))


def some_pixels(image: Path, labels: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    pixels = open_raster(image).read().pixels
    taken = np.random.default_rng(seed).permutation(np.flatnonzero(labels))[:count]
    return pixels.reshape(len(pixels), -1)[:, taken].T, labels.take(taken)


def peer_accuracy(split: Split, peer: str, seed: int) -> float:
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), PEERS[peer])
    pipeline.fit(*some_pixels(split.image, split.train, 5000, seed))
    return 100 * pipeline.score(*some_pixels(split.test_image, split.test, 10_000, seed))


def main() -> None:
    leads = []
    for scene in SCENES:
        splits = [read_split(scene, repeat) for repeat in range(3)]
        means = {}
        for method in [*PEERS, *(sys.argv[1:] or ["auto", "knn", "forest", "cnn", "octc", "paper"])]:
            accuracy = peer_accuracy if method in PEERS else own_accuracy
            repeats = [accuracy(split, method, seed) for seed, split in enumerate(splits)]
            means[method] = np.mean(repeats)
            best_peer = max(means.get(peer, 0) for peer in PEERS)
            least = max(best_peer - 1, 54.5 * (scene == "indian_pines")) if method == "auto" else None
            each = ", ".join(f"{value:.1f}" for value in repeats)
            target(f"{scene}, {method} ({each})", means[method], at_least=least)
        if "auto" in means:
            leads.append(means["auto"] - best_peer)
    if leads:
        target("auto's mean lead over the better peer", np.mean(leads), at_least=4)


if __name__ == "__main__":
    main()
