"""A model on altered images: python -m benchmarks.landuse.transfer [SCENE...]

A model learns from the top half of a scene, and maps both halves after each alteration. A figure is the share
of the map that agrees with the unaltered half's, beside what no correction would give. * marks a correction.
"""

import logging
import sys

import numpy as np

from benchmarks.landuse.scenes import SCENES, hazed, read_scene
from layermill import InputError, landuse, open_raster
from layermill.gis.parallel.runner import Runner
from layermill.landuse.training import prepare_for_model

ALTERATIONS = {
    "none": lambda pixels: pixels,
    "offset": lambda pixels: pixels + np.nanmean(pixels) / 2,
    "haze": hazed,
    "units": lambda pixels: pixels / 10_000,
}


def uncorrected(pixels: np.ndarray, model: landuse.Model) -> np.ndarray:
    raster, hierarchy = prepare_for_model(model, open_raster(pixels), None, Runner(1))
    return landuse.LandUse.classify(model, raster, hierarchy, model.provenance, Runner(1)).codes


def outcome(pixels: np.ndarray, model: landuse.Model, expected: np.ndarray) -> str:
    def agreement(codes: np.ndarray) -> str:
        return f"{100 * np.mean((codes == expected)[expected > 0]):.0f}"

    try:
        mapped = landuse.run(pixels, model=model, jobs=1)
        found = agreement(mapped.codes) + "*" * ("corrected" in mapped.summary())
    except InputError:
        found = "refused"
    return f"{found} ({agreement(uncorrected(pixels, model))})"


def main() -> None:
    logging.disable(logging.WARNING)
    for scene in sys.argv[1:] or SCENES:
        pixels, labels = read_scene(scene)
        middle = len(labels) // 2
        model = landuse.train(pixels[:, :middle], labels=labels[:middle], skip_validation=True, jobs=1)
        for ground, half in (("same", pixels[:, :middle]), ("other", pixels[:, middle:])):
            expected = uncorrected(half, model)
            cells = [
                f"{name} {outcome(alter(half), model, expected):14}" for name, alter in ALTERATIONS.items()
            ]
            print(f"{scene:17} {ground:5} ground:", *cells)


if __name__ == "__main__":
    main()
