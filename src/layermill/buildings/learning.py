"""Fitting a network to labelled scenes, through the shared training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from layermill.buildings.chips import CHIP, Chip, inside, plain_chip, random_chip
from layermill.buildings.network import Network, loss_of
from layermill.buildings.scenes import Scene
from layermill.buildings.targets import BODY, OUTLINE, WEIGHT
from layermill.learn.scores import Confusion
from layermill.nets import training
from layermill.nets.devices import Device

BATCH = 8
MOST_VALIDATION_CHIPS = 96


def stacked(chips: Sequence[Chip]) -> Chip:
    pixels, targets = zip(*chips, strict=True)
    return np.stack(pixels), np.stack(targets)


@dataclass(frozen=True)
class Batches:
    """Random chips by step. `scene(i)` gives a scene, and `shares` how often each is drawn."""

    scene: Callable[[int], Scene]
    shares: np.ndarray
    pixel_m: float
    strength: float = 1.0
    seed: int = 0
    size: int = BATCH

    def __call__(self, step: int) -> Chip:
        random = np.random.default_rng([self.seed, step])
        picks = random.choice(len(self.shares), self.size, p=self.shares / self.shares.sum())
        return stacked(
            [random_chip(self.scene(int(at)), self.pixel_m, random, self.strength) for at in picks]
        )


def validation_chips(scenes: Sequence[Scene], pixel_m: float) -> list[Chip]:
    """Plain chips that tile the scenes' ground, thinned evenly if there are many."""
    places = []
    for scene in scenes:
        side = round(CHIP * pixel_m / scene.view.pixel_m)
        cells = {(int(x // side), int(y // side)) for x, y in np.vstack(scene.anchors)}
        places += [(scene, inside(scene, (np.array(cell) + 0.5) * side, side / 2)) for cell in sorted(cells)]
    step = -(-len(places) // MOST_VALIDATION_CHIPS) or 1
    return [plain_chip(scene, centre, pixel_m) for scene, centre in places[::step]]


def chip_scores(network: Callable[[Any], Any], chips: Sequence[Chip], device: Device) -> dict[str, float]:
    """Pixel precision, recall and IoU of the buildings, and the IoU of their outlines."""
    counts = np.zeros((2, 2, 2))
    for start in range(0, len(chips), BATCH):
        pixels, targets = stacked(chips[start : start + BATCH])
        with torch.no_grad(), device.autocast():
            found = (network(device.tensor(pixels)) > 0).cpu().numpy()
        known = targets[:, WEIGHT] > 0
        counts += [
            Confusion.of_masks(targets[:, at][known] > 0.5, found[:, at][known]).counts
            for at in (BODY, OUTLINE)
        ]
    body, outline = (Confusion(pairs, ("other", "found")) for pairs in counts)
    scores = {"precision": body.precision, "recall": body.recall, "iou": body.iou, "outline_iou": outline.iou}
    return {name: float(both[1]) for name, both in scores.items()}


def fit(
    network: Network,
    batches: Batches,
    held_out: Sequence[Chip],
    recipe: training.Recipe,
    device: Device,
    **options: Any,
) -> training.History:
    """Train in place, keeping the weights whose building and outline IoU are best on `held_out`."""

    def validate(candidate: Network) -> float:
        scores = chip_scores(candidate, held_out, device)
        return (scores["iou"] + scores["outline_iou"]) / 2

    return training.train(
        network,
        batches,
        lambda net, pixels, targets: loss_of(net(pixels), targets),
        recipe,
        validate=validate if held_out else None,
        device=device,
        **options,
    )
