"""Overall accuracy on the disjoint splits: python -m benchmarks.landuse.accuracy [METHOD...]

Each scene has three fixed splits. Chesapeake trains on one tile and is scored on another, with three seeds.
"""

import sys

import numpy as np

from benchmarks.measuring import data, target
from layermill import landuse, open_raster

# The best of a pixel forest, a pixel SVM, a forest on slic objects, and an SVM with a vote per object.
BEST_BASELINE = {
    "indian_pines": 54.5,
    "nc_landsat": 73.2,
    "enmap_potsdam": 74.3,
    "chesapeake_naip": 73.1,
    "amazon_sentinel2": 99.5,
}


def accuracy(scene: str, repeat: int, method: str) -> float:
    folder, how = data("landuse", scene), {"method": method, "skip_validation": True}
    if scene == "chesapeake_naip":
        learning = {"labels": folder / "train_reference.tif", "seed": repeat, **how}
        mapped = landuse.run(
            folder / "test_image.tif", model=landuse.train(folder / "train_image.tif", **learning)
        )
        return landuse.score(mapped, truth=folder / "test_reference.tif").assessment.confusion.accuracy
    labels = open_raster(folder / "labels.tif").read().pixels[0]
    side = open_raster(folder / "split_disjoint.tif").read().pixels[repeat]
    image = folder / ("landsat_multiband.tif" if scene == "nc_landsat" else "image.tif")
    sensor = "landsat-7" if scene == "nc_landsat" else None
    mapped = landuse.run(image, labels=labels * (side == 1), sensor=sensor, **how)
    return float(np.mean((mapped.codes == labels)[side == 2]))


def main() -> None:
    for method in sys.argv[1:] or ["auto", "knn", "forest", "cnn", "octc", "paper"]:
        means = []
        for scene, baseline in BEST_BASELINE.items():
            repeats = [100 * accuracy(scene, repeat, method) for repeat in range(3)]
            means.append(np.mean(repeats))
            what = f"{method}, {scene} ({', '.join(f'{each:.1f}' for each in repeats)})"
            target(what, means[-1], at_least=baseline - 1 if method == "auto" else None)
        target(
            f"{method}, mean of the four hard scenes",
            np.mean(means[:4]),
            at_least=72 if method == "auto" else None,
        )


if __name__ == "__main__":
    main()
