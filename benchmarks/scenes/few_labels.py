"""Names alone, a few labels, "none of these" and `group`, on the outdoor test photos."""

import logging

import numpy as np
import pandas as pd

from benchmarks.measuring import data, target
from layermill import scenes

DRAWS = 5


def main() -> None:
    folder = data("scenes", "outdoor")
    rows = pd.read_csv(folder / "labels.csv").assign(
        file=lambda table: [folder / file for file in table["file"]]
    )
    training, test, roads = (rows[rows["split"] == split] for split in ("train", "test", "unknown"))
    truth = test["label"].to_numpy()

    def scores(**classifier: object) -> list[float]:
        found = scenes.run(pd.concat([test, roads]), **classifier).table
        refused = ~found["known"].fillna(True).to_numpy(bool)
        ours = found[: len(test)]
        right = np.mean(ours["label"].to_numpy() == truth)
        return [right, ours["confidence"].mean(), refused[len(test) :].mean(), refused[: len(test)].mean()]

    for labels, least in ((0, 90), (1, None), (3, 92), (10, 95), (30, None)):
        if labels:
            draws = (training.groupby("label").sample(labels, random_state=seed) for seed in range(DRAWS))
            figures = np.mean([scores(model=scenes.train(draw)) for draw in draws], axis=0)
        else:
            figures = np.array(scores(classes=sorted(set(truth))))
        right, confidence, roads_refused, ours_refused = 100 * figures
        target(f"{labels} labels a class: % right (mean confidence {confidence:.1f})", right, at_least=least)
        target("    % of highways refused", roads_refused, at_least=90 if labels == 10 else None)
        target("    % of true photos refused", ours_refused, at_most=5 if labels == 10 else None)

    groups = scenes.group(test).table["group"]
    purity = pd.crosstab(groups.to_numpy(), truth).max(axis=1).sum() / len(truth)
    target(
        f"group: % purity in {groups.nunique()} groups, {groups.isna().sum()} set aside",
        100 * purity,
        at_least=90,
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
