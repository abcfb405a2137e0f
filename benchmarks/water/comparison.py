"""The paper's comparison on the Siegfried tiles, split by sheet: `comparison [slim] [unet] [stock] [focal]`.

No prompt comes from the truth. Slim SAM's model is kept in the scratch folder; delete it to train again.
"""

import logging
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import data, scratch
from benchmarks.water.accuracy import scored
from benchmarks.water.peers import stock_mask, stock_sam, trained_unet
from layermill import water
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import load
from layermill.gis.tiles import Window
from layermill.nets.devices import choose_device
from layermill.nets.inference import predict
from layermill.water.sam.dataset import Dataset
from layermill.water.sam.inputs import blank_like, input_channels, mask_prompt
from layermill.water.sam.predictor import Predictor
from layermill.water.sam.thresholds import Thresholds

UNET_STEPS = 600
SHOWN = ("accuracy", "iou", "precision", "f1", "stream_completeness", "stream_correctness", "invented_pixels")


def show(name: str, scores: dict[str, float]) -> None:
    print(f"{name:<40}", *(f"{key} {scores[key]:.3f} " for key in SHOWN), flush=True)


def slim_model() -> water.Model:
    if not (path := scratch("water-slim.safetensors")).exists():
        water.train(data("water/siegfried/train"), method="paper", jobs=torch.get_num_threads()).save(path)
    return water.Model.load(path)


@cache
def dataset() -> Dataset:
    return Dataset.read(data("water/siegfried/train"), Runner(), seed=0, snap=True)


@cache
def seen(image: Path) -> tuple[np.ndarray, np.ndarray]:
    """A tile's channels and its colour mask, as a prompt."""
    found = water.run(image, method="colour")
    return input_channels(found.sheet, Window.whole(found.grid.shape)), load(
        mask_prompt(found.plane, found.sheet)
    )


def slim() -> None:
    model = slim_model()
    print(model.summary(), model.thresholds)
    show("slim SAM", scored(lambda image: water.run(image, model=model)))
    answer = partial(_answer, model.predictor(), model.thresholds)
    show("control: prompt alone", scored(lambda image: seen(image)[1] > 0))
    show("control: blank image", scored(lambda i: answer(blank_like(seen(i)[0]), seen(i)[1])))
    show("control: no prompt", scored(lambda i: answer(seen(i)[0], np.zeros_like(seen(i)[1]))))


def _answer(
    predictor: Predictor, thresholds: Thresholds, channels: np.ndarray, prompt: np.ndarray
) -> np.ndarray:
    return thresholds.water(predictor.logits(channels, prompt), prompt)


def unet() -> None:
    device = choose_device()
    network = trained_unet(dataset().training, UNET_STEPS, device)

    def logits(rgb: np.ndarray) -> list[np.ndarray]:
        with device.inferring():
            return [network(device.tensor(rgb)).float().cpu().numpy()]

    show("U-Net", scored(lambda image: predict(logits, seen(image)[0][:3])[0] > 0))


def stock() -> None:
    sam, device = stock_sam(), choose_device("cpu")
    show(
        "stock SAM",
        scored(lambda i: stock_mask(sam, seen(i)[0][:3].transpose(1, 2, 0), seen(i)[1] > 0, device)),
    )


def focal() -> None:
    """The paper's other setting, on the decoder."""
    model = water.train(data("water/siegfried/train"), alpha=0.5, gamma=0.5, jobs=torch.get_num_threads())
    print(model.summary(), model.thresholds)
    show("focal loss 0.5, 0.5", scored(lambda image: water.run(image, model=model)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (slim, unet, stock, focal)}
    for name in sys.argv[1:] or parts:
        parts[name]()
