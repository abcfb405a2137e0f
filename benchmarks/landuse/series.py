"""A real MODIS series with cloud gaps added: python -m benchmarks.landuse.series

Each date loses a share of its pixels by lot. Accuracy is the mean over the scene's three disjoint splits.
"""

import logging

import numpy as np

from benchmarks.measuring import data, target
from layermill import landuse, open_raster

DATES = 23


def main() -> None:
    logging.disable(logging.WARNING)
    folder = data("landuse", "matogrosso_modis_series")
    stored = open_raster(folder / "image.tif").read()
    by_date = (
        np.where(stored.valid, stored.pixels, np.nan).reshape(-1, DATES, *stored.valid.shape).swapaxes(0, 1)
    )
    labels = open_raster(folder / "labels.tif").read().pixels[0]
    splits = open_raster(folder / "split_disjoint.tif").read().pixels
    for share in (0, 0.3, 0.5):
        cloud = np.random.default_rng(0).random((DATES, 1, *labels.shape)) < share
        stack = np.where(cloud, np.nan, by_date).reshape(-1, *labels.shape)
        scores = []
        for side in splits:
            mapped = landuse.run(
                stack, labels=labels * (side == 1), dates=DATES, skip_validation=True, jobs=1
            )
            scores.append(np.mean((mapped.codes == labels)[side == 2]))
        target(f"{share:.0%} cloud: accuracy ({np.mean(mapped.codes > 0):.0%} mapped)", 100 * np.mean(scores))


if __name__ == "__main__":
    main()
