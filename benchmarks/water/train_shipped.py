"""The recipe of the shipped water network: train it further on made-up maps, and on nothing else.

    python -m benchmarks.water.train_shipped START OUT --minutes 20 --seed 1 --fonts FOLDER

START is a model file, such as the shipped one. Give each round a new seed, so that it sees new chips.
The shipped weights were lettered with URW base 35, Old Standard, Liberation, Dancing Script
and Droid Sans Fallback, besides matplotlib's fonts.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from layermill.gis.files import Provenance
from layermill.learn.modelfile import load_model, save_model
from layermill.nets.devices import torch_threads
from layermill.nets.losses import binary_cross_entropy
from layermill.nets.torch_ops import Network
from layermill.nets.training import Recipe, train
from layermill.water.net import unet
from layermill.water.synthetic.batches import Batches

CLASS_WEIGHTS = (1.0, 2.0, 2.5, 1.5, 1.0)
#: Inside a lake or a marsh, pixels are many and say little. Blocks of this side that lie there weigh less.
BLOCK = 8
INTERIOR_WEIGHT = 0.6
#: The norms' scales and shifts learn by AdamW, at this share of the convolutions' rate.
ADAM_RATE_SHARE = 0.25


@dataclass(frozen=True)
class Stretch(Recipe):
    """One round of a long schedule: the rate falls evenly, to `last_share` of what it was."""

    last_share: float = 0.0

    def rate(self, done: float) -> float:
        """Return the learning rate when a share of the round is done."""
        return self.learning_rate * min(0.1 + done / self.warm_up, 1) * (1 - done * (1 - self.last_share))


class Muon:
    """Steps each convolution along its orthogonalised momentum (Jordan and others, 2024).

    A step is taken as soon as a gradient is ready, and the gradient is then dropped,
    so that the training loop's AdamW moves only the other parameters.
    """

    MOMENTUM = 0.93

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.rate = 0.0
        self.momenta: dict[Tensor, Tensor] = {}
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.register_post_accumulate_grad_hook(self.step)

    def follow(self, stage: str, done: float) -> None:
        """Follow the recipe's schedule. This is the training loop's `progress`."""
        self.rate = self.recipe.rate(done) / ADAM_RATE_SHARE

    @torch.no_grad()
    def step(self, weights: Tensor) -> None:
        """Move one convolution."""
        filters = weights.permute(0, 2, 3, 1)
        gradient = weights.grad.permute(0, 2, 3, 1).flatten(1)
        gradient /= gradient.norm() + 1e-12  # so that no odd batch outweighs the others
        weights.grad = None
        momentum = self.momenta.setdefault(weights, gradient.clone())
        momentum.lerp_(gradient, 1 - self.MOMENTUM)
        direction = orthogonalised(gradient.lerp(momentum, self.MOMENTUM))
        # At this length a step is as large as AdamW's would be at the same rate.
        length = 0.2 * self.rate * direction.shape[1] ** 0.5
        filters.sub_(direction.view(filters.shape), alpha=length)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring a wide matrix's singular values near 1, by Newton-Schulz steps."""
    x = (matrix / (matrix.norm() + 1e-12)).bfloat16()
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def loss(network: nn.Module, rgb: Tensor, paper: Tensor, black: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, with Dice losses on water and on streams, and a loss on which streams are dashed."""
    # A few windows, each of another style, give batch statistics that are mostly noise.
    network.eval()
    inputs = (joined(part.expand(-1, -1, *labels.shape[1:])) for part in (rgb, paper, black))
    logs = parted(network(*inputs)).float().log_softmax(1)
    weights = pixel_weights(labels)
    entropies = functional.nll_loss(logs, labels, logs.new_tensor(CLASS_WEIGHTS), reduction="none")
    # The root keeps one unreadable window from ruling the step.
    entropy = ((entropies * weights).mean((1, 2)) + 0.02).sqrt().mean()
    _, solid, dashed, area, _ = logs.exp().unbind(1)
    is_dashed = labels == unet.DASHED
    is_stream = is_dashed | (labels == unet.STREAM)
    is_water = is_stream | (labels == unet.AREA)
    off_interior = weights == 1
    water_overlap = dice((solid + dashed + area) * off_interior, is_water & off_interior)
    stream_overlap = dice(solid + dashed, is_stream)
    dashing = binary_cross_entropy(logs[:, unet.DASHED] - logs[:, unet.STREAM], is_dashed, is_stream.float())
    return 2 * entropy + water_overlap + 0.4 * stream_overlap + 0.2 * dashing


def joined(windows: Tensor) -> Tensor:
    """Join windows in squares of four.

    In a lone window every coarse feature feels the padding, which on a whole sheet few do.
    """
    _, bands, side, _ = windows.shape
    squares = windows.reshape(-1, 2, 2, bands, side, side).permute(0, 1, 4, 2, 5, 3)
    return squares.reshape(-1, 2 * side, 2 * side, bands).permute(0, 3, 1, 2)


def parted(squares: Tensor) -> Tensor:
    """Undo `joined`."""
    _, bands, rows, _ = squares.shape
    side = rows // 2
    windows = squares.reshape(-1, bands, 2, side, 2, side).permute(0, 2, 4, 1, 3, 5)
    return windows.reshape(-1, bands, side, side)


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
    parser.add_argument("--rate", type=float, default=4e-3)
    parser.add_argument("--last-rate", type=float, default=0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--fonts", type=Path)
    options = parser.parse_args()

    header, arrays = load_model(options.start)
    network = Network(unet.define, unet.EXAMPLE, arrays)
    rate = options.rate * ADAM_RATE_SHARE
    recipe = Stretch(
        minutes=options.minutes,
        learning_rate=rate,
        last_share=options.last_rate / options.rate,
        warm_up=0.02,
        average_steps=300,
        seed=options.seed,
    )
    batches = Batches(options.seed, fonts=options.fonts)
    with torch_threads(options.threads):
        history = train(network, batches, loss, recipe, progress=Muon(network, recipe).follow)
    save(network, options.out, header.scores.get("steps", 0) + history.steps)
    eighths = [f"{part.mean():.2f}" for part in np.array_split(history.losses, 8)]
    print(f"{history.steps} steps. The loss by eighths of the run: {', '.join(eighths)}")


if __name__ == "__main__":
    main()
