"""12 MP JPEGs against a plain transformers loop; or, with the argument `commands`, whole commands."""

import logging
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.measuring import LAYERMILL, best_seconds, data, process_cost, scratch, target
from layermill import scenes


def folder_of(count: int) -> Path:
    """Links to one real 8 MP phone photo, mirrored out to 4000 x 3000 so that its detail stays real."""
    if not (photo := scratch("scenes-12mp.jpg")).exists():
        pixels = np.asarray(Image.open(data("scenes", "camera", "jolla.jpg")))
        margins = (0, 3000 - pixels.shape[0]), (0, 4000 - pixels.shape[1]), (0, 0)
        Image.fromarray(np.pad(pixels, margins, "symmetric")).save(photo, quality=90)
    if not (folder := scratch(f"scenes-{count}")).exists():
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.jpg").hardlink_to(photo)
    return folder


def plain_rates(paths: list[Path]) -> list[float]:
    """Photos a second on one thread and on two."""
    from transformers import AutoModel, BitImageProcessorPil

    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    processor = BitImageProcessorPil.from_pretrained("facebook/dinov2-small")

    @torch.inference_mode()
    def loop() -> None:
        for path in paths:
            network(**processor(Image.open(path).convert("RGB"), return_tensors="pt"))

    rates = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        rates.append(len(paths) / best_seconds(loop, 2))
    return rates


def compare(model_file: Path) -> None:
    model, folder = scenes.Model.load(model_file), folder_of(32)
    plain = plain_rates(sorted(folder.iterdir())[:8])
    scenes.run(folder_of(1), model=model)
    for jobs, peer in enumerate(plain, 1):
        rate = 32 / best_seconds(lambda jobs=jobs: scenes.run(folder, model=model, jobs=jobs), 2)
        target(
            f"{jobs} thread(s): {rate:.1f} photos/s over the plain loop's {peer:.1f}", rate / peer, at_least=3
        )
    descriptors = model.references.descriptors
    seconds = best_seconds(lambda: model.predict(descriptors, 5))
    target(f"matching against {len(descriptors)} references, ms a photo", 1000 * seconds / len(descriptors))


def whole_commands(model_file: Path) -> None:
    for count in (1, 30, 300):
        output = ["-o", scratch("scenes.csv"), "--overwrite"]
        cost = process_cost([*LAYERMILL, "scenes", "run", folder_of(count), "--model", model_file, *output])
        target(f"scenes run, {count} photos: s (peak {cost.peak_mb:.0f} MB)", cost.seconds)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if not (path := scratch("scenes-auto-site.model")).exists():
        scenes.train(data("scenes", "streams", "labels.csv"), field="site", where="site_split=gallery").save(
            path
        )
    (whole_commands if sys.argv[1:] == ["commands"] else compare)(path)
