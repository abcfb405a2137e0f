"""The recipe of the shipped model: python -m benchmarks.buildings.train_shipped [ROUNDS]

Each round's model is kept in the scratch folder, and a repeated run goes on from there.
"""

import logging
import sys
from dataclasses import replace

import numpy as np
import shapely
import torch
from scipy import ndimage

from benchmarks.buildings.teacher import PATCH, Probe, Unlabelled
from benchmarks.measuring import data, scratch
from layermill.buildings.imagery.view import ground_pixel_m, view_of
from layermill.buildings.model import Model
from layermill.buildings.net.deeplab import DeepLab
from layermill.buildings.training.dataset import SAMPLING_EXPONENT
from layermill.buildings.training.fitting import Sampler, chip_scores, fit, validation_chips
from layermill.buildings.training.scenes import Scene
from layermill.gis.files import Provenance
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window
from layermill.gis.vector.reader import read_vector, shapes_on_grid
from layermill.learn.modelfile import Header
from layermill.nets.checkpoints import Checkpoint
from layermill.nets.devices import choose_device
from layermill.nets.encoders import load_pretrained
from layermill.nets.training import Recipe
from layermill.nets.weights import to_arrays

PIXEL_M = 0.25
ENCODER = "resnet18"
#: Steps, learning rate, and the share of chips that come from unlabelled imagery.
ROUNDS = ((2000, 2e-3, 0.15), (4000, 1.5e-3, 0.4))


def view_at(path, pixel_m):
    raster = open_raster(path)
    return view_of(raster, pixel_m, ground_pixel_m(raster))


def labelled(split, pixel_m):
    scenes = []
    for path in sorted(data("buildings", "oam", split).glob("*.tif")):
        view = view_at(path, pixel_m)
        shapes = view.from_image(shapes_on_grid(read_vector(path.with_suffix(".geojson")), view.grid))
        scenes.append(Scene(view, shapely.get_parts(shapes), view.frame))
    return scenes


def onto_roofs(scene):
    """Shift a scene's labels as one, to where they meet most image edges. Nairobi's lie 2 m off its roofs."""
    grey = scene.read(Window.whole(scene.view.shape))[..., :3].mean(axis=2)
    edges = np.sqrt(ndimage.gaussian_gradient_magnitude(grey, 1))
    xy = shapely.get_coordinates(shapely.segmentize(scene.polygons, 4))
    shifts = np.indices((31, 31)).reshape(2, -1).T - 15
    best = max(
        shifts, key=lambda shift: ndimage.map_coordinates(edges, (xy + shift - 0.5).T[::-1], order=1).sum()
    )
    return replace(scene, polygons=shapely.transform(scene.polygons, lambda xy: xy + best))


def town():
    """Banepa, without any labelled scene of any split or the 30 m around it."""
    raster, kept = open_raster(data("buildings", "banepa_town", "banepa_town.tif")), scratch("town_roofs.npy")
    grids = [open_raster(path).grid for path in data("buildings", "oam").glob("*/*.tif")]
    taken = shapely.union_all([raster.grid.shapes_to_pixels(grid.footprint(), grid.crs) for grid in grids])
    free = shapely.box(0, 0, *raster.shape[::-1]) - taken.buffer(30 / raster.grid.resolution_m)
    view = view_of(raster.restricted(shape_mask([free], raster.shape)), PIXEL_M, ground_pixel_m(raster))
    if not kept.exists():
        np.save(kept, Probe(labelled("train", PIXEL_M))(view))
    return Unlabelled(view, view.from_image(free), np.load(kept), PATCH)


def maryland(name):
    """1 m woods, water and roads. The land-cover map says where roofs may be: paved, but no road."""
    # Car parks are paved too, so only what has the size of a house is believed.
    view = view_at(data("landuse", "chesapeake_naip", f"{name}_image.tif"), PIXEL_M)
    cover = open_raster(data("landuse", "chesapeake_naip", f"{name}_reference.tif")).read().pixels[0]
    return Unlabelled(
        view, view.frame, (cover == 5).astype(np.float32), view.shape[0] / len(cover), largest_m2=350
    )


def train_round(number, teacher):
    steps, rate, unlabelled_share = ROUNDS[number]
    scenes = [onto_roofs(scene) for scene in labelled("train", PIXEL_M / 1.5)]
    shares = np.array([len(scene.polygons) ** SAMPLING_EXPONENT for scene in scenes])
    if teacher is None:
        torch.manual_seed(0)
        network, extra, extra_shares = DeepLab(ENCODER, "dentate"), [town().open_ground()], [1.0]
        load_pretrained(network.encoder, ENCODER)
    else:
        network, sources = teacher.network(), [town(), maryland("train"), maryland("test")]
        extra = [source.labelled_by(teacher) for source in sources]
        extra_shares = [0.8, 0.1, 0.1]
    shares = np.append(
        shares / shares.sum() * (1 - unlabelled_share), np.multiply(extra_shares, unlabelled_share)
    )
    batches = Sampler([*scenes, *extra].__getitem__, shares, PIXEL_M, seed=number)
    recipe = Recipe(
        steps,
        learning_rate=rate,
        weight_decay=0.05,
        rate_factors={"encoder": 0.4},
        average_steps=300,
        validations=4,
    )
    held_out, device = validation_chips(labelled("val", PIXEL_M), PIXEL_M), choose_device()
    history = fit(
        network,
        batches,
        held_out,
        recipe,
        device,
        checkpoint=Checkpoint(scratch(f"round_{number}.checkpoint"), every_s=60),
    )
    settings = {"encoder": ENCODER, "coarsest_m": 1.0, "history": [history.scored_steps, history.scores]}
    scores = {"validation": chip_scores(network, held_out, device)}
    header = Header("buildings", "dentate", ["red", "green", "blue"], PIXEL_M, ["building"], scores, settings)
    return Model(header, to_arrays(network, half=True), Provenance("buildings train"))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("layermill").setLevel(logging.DEBUG)
    model = None
    for number in range(int(sys.argv[1]) if sys.argv[1:] else len(ROUNDS)):
        if not (path := scratch(f"round_{number}.safetensors")).exists():
            train_round(number, model).save(path)
        model = Model.load(path)
        print(path, model.header.scores)
