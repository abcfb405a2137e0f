"""Change between two images: python -m benchmarks.landuse.change [SCENE...]

The second date is a copy under uneven haze, rescaled, shifted by (1.4, -0.7) pixels and given noise. In
another such copy, squares of labelled ground are swapped for ground of other classes. Labels are given for
the first date.
"""

import logging
import sys

import numpy as np
from scipy import ndimage

from benchmarks.landuse.scenes import SCENES, hazed, read_scene
from benchmarks.measuring import target
from layermill import landuse

PLANTED = 12


def later(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    depth = np.linspace(0.6, 1.4, pixels.shape[2])
    moved = ndimage.shift(hazed(pixels, depth), (0, -0.7, 1.4), order=1, cval=np.nan)
    noise = 0.03 * np.nanstd(pixels, axis=(1, 2), keepdims=True) * rng.standard_normal(pixels.shape)
    return ((moved + noise) * 2.75 + 1000).astype(np.float32)


def planted(
    pixels: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Fill squares with another class's ground. Return the image, and where labelled ground changed class."""
    side = max(8, min(labels.shape) // 20)
    labels = np.where(np.isfinite(pixels[0]), labels, 0)
    classes = [each for each in np.unique(labels) if each and np.sum(labels == each) >= 50]
    purity = {each: ndimage.uniform_filter(1.0 * (labels == each), side, mode="constant") for each in classes}
    changed = pixels.copy()
    taken, truth = np.zeros((2, *labels.shape), bool)

    def square(of_class: int) -> tuple[slice, ...]:
        best = np.argwhere(purity[of_class] >= 0.8 * purity[of_class].max())
        corner = (best[rng.integers(len(best))] - side // 2).clip(0, np.array(labels.shape) - side)
        return tuple(slice(start, start + side) for start in corner)

    for _ in range(PLANTED):
        old, new = rng.choice(classes, 2, replace=False)
        there, source = square(old), square(new)
        if taken[there].any():
            continue
        is_new = labels[source] == new
        nearest = ndimage.distance_transform_edt(~is_new, return_distances=False, return_indices=True)
        changed[:, *there] = pixels[:, *source][:, *nearest]
        taken[there] = True
        truth[there] = labels[there] == old
    return changed, truth


def changed_and_uncertain(found: landuse.Change) -> list[np.ndarray]:
    doubtful = [code for code, name in found.legend.items() if name == "uncertain"]
    uncertain = np.isin(found.codes, doubtful)
    return [(found.codes > 1) & ~uncertain, uncertain]


def main() -> None:
    logging.disable(logging.WARNING)
    for scene in sys.argv[1:] or SCENES:
        rng = np.random.default_rng(0)
        pixels, labels = read_scene(scene)
        summary = landuse.change(pixels, later(pixels, rng), labels=labels, jobs=1).summary()
        what = f"{scene}: % changed in a copy ({summary['uncertain_share']:.1%} uncertain)"
        target(what, 100 * summary["changed_share"], at_most=2)
        altered, truth = planted(pixels, labels, rng)
        found = landuse.change(pixels, later(altered, rng), labels=labels, jobs=1)
        changed, uncertain = changed_and_uncertain(found)
        what = f"{scene}: % of planted change found ({uncertain[truth].mean():.0%} uncertain)"
        target(what, 100 * changed[truth].mean(), at_least=85)


if __name__ == "__main__":
    main()
