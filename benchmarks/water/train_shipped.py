"""The recipe of the shipped water network: train it further on made-up maps, and on nothing else.

    python -m benchmarks.water.train_shipped START OUT --minutes 20 --seed 1 --fonts FOLDER

START is a model file, such as the shipped one. Give each round a new seed, so that it sees new chips.
The shipped weights were lettered with URW base 35, Old Standard, Liberation, Dancing Script
and Droid Sans Fallback, besides matplotlib's fonts.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from layermill.gis.files import Provenance
from layermill.learn.modelfile import load_model, save_model
from layermill.nets.devices import torch_threads
from layermill.nets.torch_ops import Network
from layermill.nets.training import Recipe, train
from layermill.water.net import unet
from layermill.water.synthetic.batches import Batches

CLASS_WEIGHTS = (1.0, 2.0, 2.5, 1.5, 1.0)
#: Inside a lake or a marsh, pixels are many and say little. Blocks of this side that lie there weigh less.
BLOCK = 8
INTERIOR_WEIGHT = 0.25
#: Large enough that every gradient is clipped, so that no odd batch outweighs the others.
LOSS_SCALE = 10


def loss(network: nn.Module, rgb: Tensor, paper: Tensor, black: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, with Dice losses on water of any kind, on streams, and on dashed streams."""
    # A few windows, each of another style, give batch statistics that are mostly noise.
    network.eval()
    logs = network(rgb, paper, black).float().log_softmax(1)
    weights = pixel_weights(labels)
    entropies = functional.nll_loss(logs, labels, logs.new_tensor(CLASS_WEIGHTS), reduction="none")
    # The root keeps one unreadable window from ruling the step.
    entropy = ((entropies * weights).mean((1, 2)) + 0.02).sqrt().mean()
    _, solid, dashed, area, _ = logs.exp().unbind(1)
    is_dashed = labels == unet.DASHED
    is_stream = is_dashed | (labels == unet.STREAM)
    is_water = is_stream | (labels == unet.AREA)
    off_interior = weights == 1
    overlaps = (
        dice((solid + dashed + area) * off_interior, is_water & off_interior)
        + 0.5 * dice(solid + dashed, is_stream)
        + 0.15 * dice(dashed, is_dashed)
    )
    return LOSS_SCALE * (2 * entropy + overlaps)


def pixel_weights(labels: Tensor) -> Tensor:
    """Return 1 for each pixel, or `INTERIOR_WEIGHT` where its whole block is open water or marsh."""
    interior = functional.avg_pool2d((labels[:, None] >= unet.AREA).float(), BLOCK) == 1
    return functional.interpolate(torch.where(interior, INTERIOR_WEIGHT, 1.0), scale_factor=BLOCK)[:, 0]


def dice(probabilities: Tensor, truth: Tensor) -> Tensor:
    """Return the soft Dice loss of a batch, which fades where the batch has little of the class."""
    return 1 - (2 * (probabilities * truth).sum() + 200) / (probabilities.sum() + truth.sum() + 200)


def save(network: nn.Module, path: Path, steps: int) -> None:
    """Write a model file, with the convolutions in half precision."""
    tensors = {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}
    arrays = {
        name: np.ascontiguousarray(tensor.cpu(), np.float16 if tensor.ndim > 1 else np.float32)
        for name, tensor in tensors.items()
    }
    save_model(path, unet.header({"steps": steps}), arrays, Provenance.of("water train"), overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=6e-4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--fonts", type=Path)
    options = parser.parse_args()

    header, arrays = load_model(options.start)
    network = Network(unet.define, unet.EXAMPLE, arrays)
    recipe = Recipe(minutes=options.minutes, learning_rate=options.rate, average_steps=200, seed=options.seed)
    with torch_threads(options.threads):
        history = train(network, Batches(options.seed, fonts=options.fonts), loss, recipe)
    save(network, options.out, header.scores.get("steps", 0) + history.steps)
    eighths = [f"{part.mean():.2f}" for part in np.array_split(history.losses, 8)]
    print(f"{history.steps} steps. The loss by eighths of the run: {', '.join(eighths)}")


if __name__ == "__main__":
    main()
