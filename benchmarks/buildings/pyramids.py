"""The paper's three pyramids under one recipe, with three seeds: python -m benchmarks.buildings.pyramids

The recipe is cheap: the ImageNet ResNet-18 is frozen, and its features of the training scenes are kept in
four quarter turns. Pyramid and decoder learn from chips of 304 px, about the size of the paper's.
"""

from functools import partial

import numpy as np
import torch
from shapely import affinity

from benchmarks.buildings.train_shipped import labelled
from layermill.buildings.net.deeplab import DeepLab
from layermill.buildings.net.pyramids import PYRAMIDS
from layermill.buildings.net.targets import BODY, rasterize_targets
from layermill.buildings.training.network import multitask_loss, pretrained_network
from layermill.gis.tiles import Window
from layermill.learn.scores import Confusion
from layermill.nets.devices import choose_device
from layermill.nets.encoders import ENCODERS, standardised
from layermill.nets.torch_ops import TorchOps
from layermill.nets.training import Recipe, train

STEPS, BATCH, CELLS, PIXEL_M = 400, 4, 19, 0.3
DEVICE = choose_device()


@torch.no_grad()
def encoded(encoder, scene, turns):
    """The features of a scene at strides 4, 8 and 16, and its targets."""
    rows, columns = (side // 16 * 16 for side in scene.view.shape)
    rgb, polygons = scene.read(Window(0, 0, rows, columns))[..., :3], scene.polygons
    for _ in range(turns):
        polygons, rgb = (
            [affinity.affine_transform(p, (0, 1, -1, 0, 0, rgb.shape[1])) for p in polygons],
            np.rot90(rgb),
        )
    halved = np.array([affinity.scale(polygon, 0.5, 0.5, origin=(0, 0)) for polygon in polygons])
    with DEVICE.autocast():
        ops = TorchOps(encoder, DEVICE.name)
        pixels = standardised(ops, DEVICE.tensor(rgb.transpose(2, 0, 1)[None].copy()))
        features = ENCODERS["resnet18"].define(ops, pixels)
    return *features, torch.tensor(rasterize_targets(halved, np.ones(np.array(rgb.shape[:2]) // 2)))[
        None
    ].half()


def batch(scenes, seed, step):
    random, chips = np.random.default_rng([seed, step]), []
    sizes = np.array([scene[2][0, 0].numel() for scene in scenes])
    for at in random.choice(len(scenes), BATCH, p=sizes / sizes.sum()):
        top, left = (random.integers(side - CELLS + 1) for side in scenes[at][2].shape[2:])
        chips.append(
            [
                part[..., top * k : (top + CELLS) * k, left * k : (left + CELLS) * k]
                for part, k in zip(scenes[at], (4, 2, 1, 8), strict=True)
            ]
        )
    return [torch.cat(parts) for parts in zip(*chips, strict=True)]


def decoded(network, parts):
    return network.define.decode(TorchOps(network, DEVICE.name), *parts[:3])


def scenes_of(split):
    return [opener() for opener in labelled(f"buildings/oam/{split}", pixel_m=PIXEL_M)]


def trial(pyramid, seed, training, test):
    network = pretrained_network(DeepLab("resnet18", pyramid), None, seed)
    del network.encoder
    recipe = Recipe(STEPS, learning_rate=4e-3, weight_decay=0.05, seed=seed)
    train(
        network,
        partial(batch, training, seed),
        lambda net, *parts: multitask_loss(decoded(net, parts), parts[3].float()),
        recipe,
        device=DEVICE,
    )
    with torch.no_grad(), DEVICE.autocast():
        pairs = [(scene[3][0, BODY] > 0.5, decoded(network, scene)[0, BODY].cpu() > 0) for scene in test]
    counts = Confusion.of_masks(
        *(np.concatenate([mask.ravel() for mask in side]) for side in zip(*pairs, strict=True))
    )
    return 100 * counts.precision[1], 100 * counts.iou[1]


if __name__ == "__main__":
    encoder = DEVICE.place(pretrained_network(DeepLab("resnet18", "dentate"), None, 0))
    training = [encoded(encoder, scene, turns) for scene in scenes_of("train") for turns in range(4)]
    test = [
        encoded(encoder, scene, 0)
        for scene in scenes_of("test")
        if "nairobi" not in scene.view.picture.raster.name
    ]
    for pyramid in PYRAMIDS:
        scores = np.array([trial(pyramid, seed, training, test) for seed in range(3)])
        for name, values in zip(("precision", "IoU"), scores.T, strict=True):
            print(
                f"{pyramid:<10} {name:<10} {values.mean():.1f} ± {values.std(ddof=1):.1f}  {values.round(1)}",
                flush=True,
            )
