"""The paper's comparison on the Siegfried tiles, split by sheet: `comparison [slim] [unet] [stock] [focal]`.

No prompt comes from the truth. Slim SAM's model is kept in the scratch folder; delete it to train again.
"""

import copy
import logging
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import data, scratch, target
from benchmarks.water.accuracy import scored
from benchmarks.water.peers import stock_mask, stock_sam, trained_unet
from layermill import water
from layermill.gis.execution import Runner
from layermill.gis.tiles import Window
from layermill.nets.devices import choose_device
from layermill.nets.inference import predict
from layermill.water.examples import blank_like, layers_of
from layermill.water.fitting import Fit
from layermill.water.model import Predictor
from layermill.water.training import BASE_WEIGHTS, Lessons

UNET_STEPS, FOCAL_STEPS = 600, 250
SHOWN = ("accuracy", "iou", "precision", "f1", "stream_completeness", "stream_correctness", "invented_pixels")


def show(name: str, scores: dict[str, float]) -> None:
    print(f"{name:<40}", *(f"{key} {scores[key]:.3f} " for key in SHOWN), flush=True)


def slim_model() -> water.WaterModel:
    if not (path := scratch("water-0.25-2.safetensors")).exists():
        water.train(data("water/siegfried/train"), jobs=torch.get_num_threads()).save(path)
    return water.WaterModel.load(path)


@cache
def lessons() -> Lessons:
    return Lessons.read(data("water/siegfried/train"), 0, True, Runner())


@cache
def seen(image: Path) -> tuple[np.ndarray, np.ndarray]:
    """A tile's layers and its colour mask."""
    found = water.run(image)
    return layers_of(found.sheet, Window.whole(found.grid.shape)), found.mask


def slim() -> None:
    model = slim_model()
    show("slim SAM", scores := scored(lambda image: water.run(image, model=model)))
    target("slim SAM: IoU", scores["iou"], at_least=0.92)
    for name in ("stream_completeness", "stream_correctness"):
        target(f"slim SAM: {name}", scores[name], at_least=0.95)
    logits, level = model.predictor.logits, model.header.settings["threshold"]
    show("control: prompt alone", scored(lambda image: seen(image)[1]))
    show("control: blank image", scored(lambda i: logits(blank_like(seen(i)[0]), seen(i)[1]) > level))
    show("control: no prompt", scored(lambda i: logits(seen(i)[0], np.zeros_like(seen(i)[1])) > level))


def unet() -> None:
    device = choose_device()
    network = trained_unet(lessons().examples, UNET_STEPS, device)
    show("U-Net", scored(lambda image: predict(network, seen(image)[0][:3], device)[0] > 0))


def stock() -> None:
    sam, device = stock_sam(), choose_device("cpu")
    show(
        "stock SAM", scored(lambda i: stock_mask(sam, seen(i)[0][:3].transpose(1, 2, 0), seen(i)[1], device))
    )


def focal() -> None:
    """The paper's two settings, in short runs on a third of the examples."""
    start = Fit.prepare(BASE_WEIGHTS, lessons().examples[::3], 0, choose_device(), Runner(), 0)
    for alpha, gamma in ((0.25, 2.0), (0.5, 0.5)):
        fit = replace(start, network=copy.deepcopy(start.network))
        fit.run(alpha, gamma, FOCAL_STEPS, None)
        level, logits = fit.best_threshold(), Predictor.of(fit.network, fit.device).logits
        show(f"focal loss {alpha}, {gamma}", scored(lambda i, f=logits, level=level: f(*seen(i)) > level))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (slim, unet, stock, focal)}
    for name in sys.argv[1:] or parts:
        parts[name]()
