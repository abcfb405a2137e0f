"""Change on LEVIR-CD, and false change on altered copies: python -m benchmarks.buildings.change"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from benchmarks.buildings.accuracy import TEST, TRANSFER, files
from benchmarks.measuring import data, target
from layermill import buildings, open_raster
from layermill.gis.ops.rasterize import shape_mask
from layermill.learn.scores import Confusion

CHANGED = ["new", "demolished", "altered"]


def levir():
    counts = Confusion.of_masks(np.zeros(0, bool), np.zeros(0, bool))
    for before in sorted(data("buildings", "levir_cd", "A").iterdir()):
        after, label = (before.parents[1] / part / before.name for part in ("B", "label"))
        features = buildings.change(before, after, resolution=0.5).features
        truth = open_raster(label).read().pixels[0] > 127
        found = shape_mask(features.geometry[features["change"].isin(CHANGED)], truth.shape)[:, :]
        counts += Confusion.of_masks(truth, found)
    for name in ("precision", "recall", "f1", "iou"):
        target(f"LEVIR-CD, changed pixels: {name}", getattr(counts, name)[1], at_least={"f1": 0.75}.get(name))


def false_change(scene):
    """The scene against itself moved by 2 m and 1.3 m, with another gamma and colour cast, and noise."""
    raster = open_raster(files(scene)[0])
    shift = np.array([0, 2.0, -1.3]) / raster.grid.resolution_m
    moved = ndimage.shift(raster.read().pixels / 255, shift, order=1, cval=np.nan)
    recoloured = 255 * moved**1.3 * np.array([1.1, 0.95, 0.8])[:, None, None] + 10
    noisy = recoloured + np.random.default_rng(0).normal(0, 3, moved.shape)
    copy = np.ma.array(np.nan_to_num(noisy).clip(0, 255).astype(np.uint8), mask=np.isnan(moved))
    summary = buildings.change(raster, replace(open_raster(copy), grid=raster.grid)).summary()
    changed = sum(summary[kind] for kind in CHANGED)
    return changed, changed + summary["uncertain"] + summary["unchanged"]


if __name__ == "__main__":
    levir()
    changed, total = np.sum(
        [false_change(scene) for scene in (*TEST, *TRANSFER, "spacenet/atlanta_rgb")], axis=0
    )
    target(
        f"changed against a shifted, recoloured copy ({changed} of {total}), %",
        100 * changed / total,
        at_most=1,
    )
