"""Images against their own labels, and against labels with planted errors.

python -m benchmarks.buildings.register [--fit]

With --fit it prints the weights of `layermill.buildings.register.evidence` instead, from validation scenes.
"""

import sys
from collections import Counter

import geopandas as gpd
import numpy as np
import shapely
from shapely.affinity import translate
from sklearn.linear_model import LogisticRegression

from benchmarks.buildings.accuracy import TESTS, validation_scenes
from benchmarks.measuring import target
from layermill import buildings
from layermill.buildings.register.evidence import features, is_hidden

CHANGED = ("new", "demolished", "altered")


def planted(found, honest, seed):
    """Remove a tenth of the labels, and copy as many onto open ground that lies 3 m from any."""
    rng = np.random.default_rng(seed)
    date = honest.earlier
    shapes = date.shapes[honest.later.covers(date.shapes)]
    removed = rng.random(len(shapes)) < 0.1
    ground = honest.later.placed.coverage
    taken = shapely.union_all(shapely.buffer(date.shapes, 3))
    false = []
    for shape in rng.choice(shapes, 60 * removed.sum()):
        place = rng.uniform(ground.bounds[:2], ground.bounds[2:])
        copy = translate(shape, *(place - shape.centroid.coords[0]))
        is_free = len(false) < removed.sum() and ground.contains(copy) and not taken.intersects(copy)
        if is_free and not is_hidden(honest.later, np.array([copy]))[0]:
            false.append(copy)
            taken |= copy.buffer(3)
    kept = np.array([*shapes[~removed], *false], object)
    is_false = np.arange(len(kept)) >= (~removed).sum()
    register = gpd.GeoDataFrame({"false": is_false}, geometry=kept, crs=date.frame.crs)
    return buildings.change(register, found), shapely.union_all(shapes[removed]), shapes[removed]


def judged(result, removed):
    """The features, each with whether it is one of the planted errors."""
    table = result.features
    on_removed = table.intersection(removed).area > 0.4 * table.area
    return table.assign(planted=table["false"].fillna(on_removed).astype(bool))


def check(name, scenes):
    kinds, errors, verdicts = Counter(), Counter(), []
    for image, truth in scenes:
        found = buildings.run(image)
        honest = buildings.change(truth, found)
        kinds.update(honest.features["change"])
        for seed in range(2):
            result, removed, each_removed = planted(found, honest, seed)
            table = judged(result, removed)
            new = table.geometry[table["change"] == "new"].union_all()
            covered = shapely.area(shapely.intersection(each_removed, new)) / shapely.area(each_removed)
            false = table["change"][table["false"].fillna(False)]
            errors.update(removed=len(covered), new=(covered > 0.4).sum())
            errors.update(false=len(false), demolished=(false == "demolished").sum())
            verdicts += table[["confidence", "planted"]].dropna().to_numpy(float).tolist()
    total = kinds.total() - kinds["unobserved"]
    target(f"{name}: reported as changed, %", 100 * sum(kinds[kind] for kind in CHANGED) / total, at_most=5)
    target(f"{name}: uncertain, %", 100 * kinds["uncertain"] / total, at_most=20)
    for error, kind in (("removed", "new"), ("false", "demolished")):
        share = 100 * errors[kind] / max(errors[error], 1)
        target(f"{name}: of {errors[error]} {error} labels, found %", share, at_least=85)
    return verdicts


def fit(scenes):
    rows = {"after_id": [], "before_id": []}
    for image, truth in scenes:
        found = buildings.run(image)
        honest = buildings.change(truth, found)
        for seed in range(3):
            result, removed, _ = planted(found, honest, seed)
            table = judged(result, removed)
            whole = table[table["change"].isin(["new", "demolished", "uncertain"])]
            whole = whole[whole["reason"].fillna("") != "perhaps altered"]
            for side, examples in rows.items():
                part = whole[whole[side].notna()]
                described = features(result.later, part.geometry.to_numpy())
                examples += np.column_stack([described, part["planted"]]).tolist()
    for name, examples in zip(("PRESENCE", "ABSENCE"), map(np.array, rows.values()), strict=True):
        model = LogisticRegression(C=0.3).fit(examples[:, :-1], examples[:, -1])
        print(f"{name}_WEIGHTS =", tuple(np.append(model.intercept_, model.coef_).round(2).tolist()))


if __name__ == "__main__":
    if "--fit" in sys.argv:
        fit(validation_scenes())
    else:
        confidence, right = np.array([row for name in TESTS for row in check(name, TESTS[name]())]).T
        for low in (0, 0.25, 0.5, 0.75):
            chosen = (confidence > low) & (confidence <= low + 0.25)
            target(
                f"stated {confidence[chosen].mean():.2f} ({chosen.sum()} features): right",
                right[chosen].mean(),
            )
