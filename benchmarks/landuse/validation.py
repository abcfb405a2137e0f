"""Does the claimed accuracy hold? python -m benchmarks.landuse.validation [METHOD [DRAWS]]

Polygons are drawn at random in fully labelled scenes, few or many to a class, and the claim is compared with
the map's accuracy on all the scene's labels. Then the same is done for the training sides of the fixed
splits, against their test sides. The estimator's constants were fitted on those and on seeds 100 to 102.
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from benchmarks.landuse.splits import SCENES, read_classes, read_split
from benchmarks.measuring import data, target
from layermill import landuse, open_raster

FULLY_LABELLED = {
    "chesapeake_naip": ("train_image.tif", "train_reference.tif"),
    "loveda_rural_rgb": ("image.tif", "labels.tif"),
    "nc_landsat": ("landsat_multiband.tif", "strata.tif"),
    "indian_pines": ("image.tif", "labels.tif"),
}
POLYGONS_A_CLASS = (3, 6, 20)

Case = tuple[str, object, np.ndarray, np.ndarray]


def drawn_polygons(truth: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Squares of random size, cut back to well inside their class, as an analyst draws them."""
    rng = np.random.default_rng(seed)
    labels = np.zeros_like(truth)
    for code in np.unique(truth[truth > 0]):
        inside = ndimage.binary_erosion(truth == code)
        for _ in range(count):
            free = inside & ~ndimage.maximum_filter(labels == code, 5)
            if not free.any():
                break
            row, column = rng.choice(np.argwhere(free))
            reach = max(round(max(truth.shape) * rng.uniform(0.01, 0.03)), 1)
            top = max(row - reach, 0)
            left = max(column - reach, 0)
            window = np.s_[top : row + reach + 1, left : column + reach + 1]
            pieces, _ = ndimage.label(free[window])
            labels[window][pieces == pieces[row - top, column - left]] = code
    return labels


def simulated(seeds: range) -> Iterator[Case]:
    """A megapixel scene is thinned to a quarter, for speed."""
    for scene, (image_file, truth_file) in FULLY_LABELLED.items():
        image = open_raster(data("landuse", scene, image_file)).read()
        step = 2 if image.valid.size > 10**6 else 1
        pixels = np.where(image.valid, image.pixels, np.nan).astype(np.float32)[:, ::step, ::step]
        truth = (read_classes(data("landuse", scene, truth_file)) * image.valid)[::step, ::step]
        for count in POLYGONS_A_CLASS:
            for seed in seeds:
                yield (
                    f"{scene}, {count} a class",
                    pixels,
                    drawn_polygons(truth, count, seed + 1000 * count),
                    truth,
                )


def fixed_splits() -> Iterator[Case]:
    for scene in SCENES:
        for repeat in range(3 * (scene != "chesapeake_naip")):
            split = read_split(scene, repeat)
            yield f"{scene}, split {repeat}", split.image, split.train, split.test


def check(title: str, cases: Iterator[Case], method: str) -> None:
    errors, held, widths, withheld = [], [], [], []
    for name, image, labels, truth in cases:
        mapped = landuse.run(image, labels=labels, method=method)
        true = np.mean((mapped.codes == truth)[truth > 0])
        claim = mapped.summary()["validation"]
        if claim["overall_accuracy"] is None:
            withheld.append(min(row["places"] for row in claim["classes"]))
            print(f"{name}: no figure; true {true:.0%}")
            continue
        low, high = claim["interval_95"]
        print(f"{name}: {claim['overall_accuracy']:.0%} ({low:.0%} to {high:.0%}); true {true:.0%}")
        errors.append(100 * abs(claim["overall_accuracy"] - true))
        held.append(low <= true <= high)
        widths.append(100 * (high - low))
    target(f"{title}: mean error of {len(errors)} claims", np.mean(errors), at_most=7)
    target(f"{title}: greatest error", max(errors), at_most=20)
    target(f"{title}: intervals that hold the truth, %", 100 * np.mean(held), at_least=90)
    target(f"{title}: mean width of the intervals", np.mean(widths))
    target(f"{title}: no figure despite three places a class", sum(np.greater(withheld, 2)), at_most=0)


def main(method: str = "auto", draws: str = "2") -> None:
    check("simulated", simulated(range(int(draws))), method)
    check("fixed splits", fixed_splits(), method)


if __name__ == "__main__":
    main(*sys.argv[1:])
