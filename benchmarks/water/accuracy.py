"""Each method on the labelled Siegfried tiles, each tile run on its own."""

import logging
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import data, target
from layermill import water
from layermill.gis.files import Provenance
from layermill.gis.raster.folders import image_files
from layermill.water.scoring import Score

GOALS = {
    "iou": {"at_least": 0.92},
    "stream_completeness": {"at_least": 0.97},
    "stream_correctness": {"at_least": 0.97},
    "invented_pixels": {"at_most": 0},
}


def scored(find: Callable[[Path], object]) -> dict[str, float]:
    """Pooled scores of what `find` makes of each test tile: a result or a mask."""
    tallies = {}
    for image in image_files(data("water/siegfried/test/images")):
        truth = data("water/siegfried/test/masks", image.name)
        tallies[image.stem] = water.score(find(image), truth=truth).pooled
    return Score(tallies, Provenance("benchmark")).summary()


def main() -> None:
    logging.disable(logging.WARNING)
    for method in ("auto", "colour", "paper"):
        scores = scored(lambda image, method=method: water.run(image, method=method))
        goals = GOALS if method == "auto" else {}
        for name, value in scores.items():
            target(f"--method {method}: {name}", value, **goals.get(name, {}))


if __name__ == "__main__":
    main()
