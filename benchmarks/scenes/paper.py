"""The paper's comparison of the two banks over repeated splits, and the three forms of LMNN."""

import numpy as np
import pandas as pd

from benchmarks.measuring import data
from layermill.learn.splits import group_folds
from layermill.scenes.descriptors.gist import gist
from layermill.scenes.matching.voting import LMNN_FORMS, VotingMatcher
from layermill.scenes.photos.reading import read_photo

SPLITS = 10


def share_right(descriptors: np.ndarray, classes: np.ndarray, held: np.ndarray, form: str) -> float:
    matcher = VotingMatcher.fit(descriptors[~held], classes[~held], form, seed=0)
    embedded = matcher.embed(descriptors)
    return 100 * np.mean(
        matcher.match(embedded[held], embedded[~held], classes[~held], 5).predicted == classes[held]
    )


def compare(folder: str, field: str, group: str, training: str) -> None:
    photos = pd.read_csv(data("scenes", folder, "labels.csv")).query(training)
    pictures = [np.asarray(read_photo(data("scenes", folder, file)).image) for file in photos["file"]]
    classes, groups = pd.factorize(photos[field])[0], pd.factorize(photos[group])[0]
    splits = [group_folds(classes, groups, 4, seed) == 0 for seed in range(SPLITS)]
    banks = [np.array([gist(picture, bank) for picture in pictures]) for bank in ("half-peak", "classic")]
    for form in LMNN_FORMS:
        half_peak, classic = ([share_right(bank, classes, held, form) for held in splits] for bank in banks)
        gain = np.subtract(half_peak, classic)
        cells = " | ".join(
            f"{np.mean(row):.1f} ({np.std(row, ddof=1):.1f})" for row in (half_peak, classic, gain)
        )
        print(f"| {folder} | {form} | {cells} | {(gain > 0).sum()} of {SPLITS} |", flush=True)


if __name__ == "__main__":
    print("| Data | LMNN | Half-peak | Classic | Paired gain | Half-peak wins |")
    compare("outdoor", "label", "file", "split == 'train'")
    compare("streams", "region", "site", "region_split == 'train'")
