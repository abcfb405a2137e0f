"""The shipped model on ground that it never saw: python -m benchmarks.buildings.accuracy [MODEL]"""

import sys
from functools import reduce
from operator import add

from benchmarks.measuring import data, target
from layermill import buildings

TEST = ("oam/test/banepa_southeast", "oam/test/zanzibar_southeast")
TRANSFER = ("oam/transfer/catanduanes_a", "oam/transfer/catanduanes_b")
VALIDATION = ("oam/val/banepa_northeast", "oam/val/kavre_fields", "oam/val/zanzibar_southwest")
OTHERS = (
    "oam/test/nairobi_mixed",
    "spacenet/atlanta_rgb",
    "spacenet/atlanta_pan16",
    "massachusetts/23429155_15",
)
SHOWN = (
    "f1",
    "iou",
    "precision",
    "recall",
    "boundary_iou",
    "polis",
    "median_vertices",
    "true_median_vertices",
)


def files(scene):
    stem = data("buildings", scene)
    return stem.with_suffix(".tif"), stem.with_suffix(".gpkg" if "massachusetts" in scene else ".geojson")


def tally(scene, model=None):
    image, truth = files(scene)
    return buildings.score(buildings.run(image, model=model), truth).tally


def show(name, counts):
    scores = counts.scores()
    print(f"{name:<30}", *(f"{key} {scores[key]:.3g}" for key in SHOWN), sep="  ", flush=True)
    return scores


if __name__ == "__main__":
    tallies = {scene: tally(scene, *sys.argv[1:]) for scene in (*VALIDATION, *TEST, *TRANSFER, *OTHERS)}
    for scene in (*TEST, *OTHERS):
        show(scene, tallies[scene])
    show("validation", reduce(add, map(tallies.get, VALIDATION)))
    for name, scenes, f1, iou in (("test", TEST, 0.70, 0.83), ("transfer", TRANSFER, 0.58, 0.65)):
        scores = show(name, reduce(add, map(tallies.get, scenes)))
        target(f"{name}: building F1", scores["f1"], at_least=f1)
        target(f"{name}: IoU", scores["iou"], at_least=iou)
