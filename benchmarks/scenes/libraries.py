"""Whole commands with layermill's folds and AUROC, and with scikit-learn's in their place.

The target for code of our own is a command that is at least 20% faster, imports included.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.measuring import data, process_cost, scratch, target
from layermill.learn import scores, splits


def peer_auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    truth = np.repeat([False, True], [len(negatives), len(positives)])
    return roc_auc_score(truth, np.append(negatives, positives))


def peer_folds(classes: np.ndarray, groups: np.ndarray, count: int = 5, seed: int = 0) -> np.ndarray:
    """StratifiedGroupKFold refuses classes that are all smaller than `count`, so samples are repeated."""
    from sklearn.model_selection import StratifiedGroupKFold

    repeats = int(np.ceil(count / np.bincount(classes).max()))
    repeated = np.tile(classes, repeats)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    folds = np.empty(len(repeated), np.intp)
    for fold, (_, held_out) in enumerate(splitter.split(repeated, repeated, np.tile(groups, repeats))):
        folds[held_out] = fold
    return folds[: len(classes)]


def run_command(replaced: str, arguments: list[str]) -> None:
    if replaced == "auroc":
        scores.auroc = peer_auroc
    if replaced == "folds":
        splits.group_folds = peer_folds
    from layermill.cli.main import main

    main(arguments)


def cpu_seconds(replaced: str, *arguments: object) -> float:
    command = [sys.executable, "-m", "benchmarks.scenes.libraries", replaced, "scenes", *arguments]
    return process_cost(command).cpu_seconds


def compare(replaced: str, *arguments: object) -> None:
    own = cpu_seconds("nothing", *arguments)
    peer = cpu_seconds(replaced, *arguments)
    title = f"{replaced} in scenes {arguments[0]}: {own:.2f} s against {peer:.2f} s, times faster"
    target(title, peer / own, at_least=1.2)


def main() -> None:
    """Train on the three references each of ten stream sites, and score their other photos."""
    photos = pd.read_csv(data("scenes", "streams", "labels.csv")).query("site_split != 'unknown'")
    photos = photos[photos["site"].isin(photos["site"].unique()[:10])]
    table = scratch("scenes-ten-sites.csv")
    photos.assign(file=[data("scenes", "streams", file) for file in photos["file"]]).to_csv(
        table, index=False
    )
    model = scratch("scenes-ten-sites.model")
    found = scratch("scenes-ten-sites-found.csv")
    gallery = ["--field", "site", "--where", "site_split=gallery"]
    compare("folds", "train", table, *gallery, "-o", model, "--overwrite")
    cpu_seconds(
        "nothing", "run", table, "--where", "site_split=query", "--model", model, "-o", found, "--overwrite"
    )
    compare("auroc", "score", found, "--truth", table, "--field", "site")


if __name__ == "__main__":
    if sys.argv[1:]:
        run_command(sys.argv[1], sys.argv[2:])
    else:
        main()
