"""The recipe of the shipped model: python -m benchmarks.buildings.train_shipped OUTPUT [SHARE_OF_STEPS]

A DINOv2 teacher is fine-tuned on the labelled sets. The product's network then learns, on altered chips, from
the labels and from what the teacher says of the unaltered chips. It needs a GPU.
"""

import sys
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import shapely
import torch
from PIL import Image

from benchmarks.buildings.teacher import Teacher
from benchmarks.measuring import data
from layermill.buildings.imagery.view import ground_pixel_m, view_of
from layermill.buildings.model import Model
from layermill.buildings.net.targets import BODY, MAP_COUNT, WEIGHT
from layermill.buildings.training.augmentation import jitter_lighting, simulate_sensor
from layermill.buildings.training.dataset import Dataset
from layermill.buildings.training.examples import find_examples
from layermill.buildings.training.fitting import Sampler, fit
from layermill.buildings.training.network import multitask_loss, trained_network
from layermill.buildings.training.scenes import Scene
from layermill.gis.raster.folders import image_files
from layermill.gis.raster.reader import open_raster
from layermill.nets.devices import choose_device
from layermill.nets.training import Recipe, train
from layermill.nets.weights import to_arrays

PIXEL_M = 0.25
#: In batches of eight chips of 192 px. They hold as many pixels as the shipped weights' run saw.
TEACHER_STEPS, STUDENT_STEPS = 27_000, 140_000
#: How far a label counts against the teacher's word.
LABEL_WEIGHT = 0.6

# Each set's path, pixel size if its files state none, and share of the chips.
LABELLED = (
    ("buildings/open/opencities_accra", 0.254, 9),
    ("buildings/open/spacenet1_rio", 0.5, 4),
    ("buildings/open/spacenet1_rio_inst", 0.5, 1),
    ("buildings/open/spacenet2_vegas", 0.27, 4),
    ("buildings/open/spacenet2_cities", 0.3, 3),
    ("buildings/open/inria_austin", 0.3, 4),
    ("buildings/open/whu_aerial", 0.3, 6),
    ("buildings/oam/train", None, 15),
    ("buildings/benchmarks/inria", 0.3, 3),
    ("buildings/massachusetts/22978945_15.tif", None, 4),
)
EMPTY = (
    ("buildings/open/ucmerced_negatives/images", 0.3, 6),
    ("buildings/open/dubai_negatives/images", 1, 1.5),
)
UNLABELLED = (
    ("buildings/open/ucmerced_built/images", 0.3, 24),
    ("buildings/open/ucmerced_other/images", 0.3, 8),
    ("landuse/chesapeake_naip/train_image.tif", None, 2.5),
    ("landuse/chesapeake_naip/test_image.tif", None, 2.5),
)


def labelled(path, resolution=None, pixel_m=PIXEL_M):
    """One function for each image, which opens it as a scene."""
    dataset = Dataset(find_examples(data(path)), pixel_m, resolution, True, {})
    return [partial(dataset.scene, index) for index in range(len(dataset.examples))]


def bare(path, resolution, *, is_empty):
    def scene(file):
        raster = open_raster(file)
        view = view_of(raster, PIXEL_M, ground_pixel_m(raster, resolution))
        return Scene(view, np.empty(0, object), view.frame if is_empty else shapely.Polygon())

    return [partial(scene, file) for file in image_files(data(path))]


def sampler(sets, strength):
    openers = [opener for group, _ in sets for opener in group]
    weights = np.array([share / len(group) for group, share in sets for _ in group])
    return Sampler(lru_cache(None)(lambda index: openers[index]()), weights, PIXEL_M, strength)


def plain_and_altered(batches, step):
    pixels, targets = batches(step)
    rng = np.random.default_rng(step)
    pictures = (jitter_lighting(Image.fromarray(chip.transpose(1, 2, 0)), rng, 1.0) for chip in pixels)
    altered = np.stack([simulate_sensor(picture, PIXEL_M, rng, 1.0) for picture in pictures])
    return pixels, altered.transpose(0, 3, 1, 2), targets


def distillation_loss(teacher, student, plain, altered, targets):
    with torch.no_grad():
        logits = teacher(plain).float()
        logits[:, BODY] *= 1.5  # the student learns crisper edges from a surer teacher
        known = targets[:, WEIGHT, None]
        blended = torch.lerp(logits.sigmoid(), targets[:, :MAP_COUNT], LABEL_WEIGHT * known)
    return multitask_loss(student(altered), torch.cat([blended, torch.ones_like(known)], 1))


def main(output, share_of_steps="1", teacher_weights="facebook/dinov2-base"):
    def recipe(steps, rate, **options):
        steps = max(round(steps * float(share_of_steps)), 1)
        return Recipe(steps, learning_rate=rate, weight_decay=0.05, average_steps=200, **options)

    device = choose_device()
    known = [(labelled(path, size), share) for path, size, share in LABELLED]
    known += [(bare(path, size, is_empty=True), share) for path, size, share in EMPTY]
    unknown = [(bare(path, size, is_empty=False), share) for path, size, share in UNLABELLED]

    teacher = Teacher(teacher_weights)
    fit(teacher, sampler(known, 1.0), [], recipe(TEACHER_STEPS, 1e-3, rate_factors={"encoder": 0.02}), device)
    start = Model.load()
    student = trained_network(start.definition, start.arrays)
    batches = partial(plain_and_altered, sampler(known + unknown, 0.3))
    train(student, batches, partial(distillation_loss, teacher), recipe(STUDENT_STEPS, 1.5e-3), device=device)
    replace(start, arrays=to_arrays(student, half=True)).save(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
