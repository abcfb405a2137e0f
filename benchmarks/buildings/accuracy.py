"""The shipped model on ground that it never saw: python -m benchmarks.buildings.accuracy [MODEL]"""

import sys
from dataclasses import replace
from functools import partial, reduce
from operator import add

from rasterio import Affine
from rasterio.crs import CRS

from benchmarks.measuring import data, target
from layermill import buildings, open_raster
from layermill.buildings.polygons.footprints import read_footprints
from layermill.gis.georef.grid import Grid

TEST = ("oam/test/banepa_southeast", "oam/test/zanzibar_southeast")
TRANSFER = ("oam/transfer/catanduanes_a", "oam/transfer/catanduanes_b")
VALIDATION = ("oam/val/banepa_northeast", "oam/val/kavre_fields", "oam/val/zanzibar_southwest")
SHOWN = ("f1", "iou", "polis", "median_vertices", "true_median_vertices", "right_angles", "true_right_angles")


def files(scene):
    stem = data("buildings", scene)
    return stem.with_suffix(".tif"), stem.with_suffix(".gpkg" if "massachusetts" in scene else ".geojson")


def named(*scenes):
    return [files(scene) for scene in scenes]


def chips(folder, pixel_m):
    """Pictures and masks without georeferencing, placed anywhere at their pixel size."""
    scenes = []
    for path in sorted(data("buildings", folder, "images").iterdir()):
        image = open_raster(path)
        mask = open_raster(next(data("buildings", folder, "masks").glob(f"{path.stem}.*")))
        grid = Grid(image.shape, Affine(pixel_m, 0, 500_000, 0, -pixel_m, 3_000_000), CRS.from_epsg(32650))
        truth = read_footprints(replace(mask, grid=grid)).features
        if len(truth):
            scenes.append((replace(image, grid=grid), truth))
    return scenes


def validation_scenes():
    """What thresholds are set on. The network has learned from the last, but from none of the others."""
    unseen = [*chips("benchmarks/crowdai", 0.35), *chips("benchmarks/whu_east_asia", 0.45)]
    return [*named(*VALIDATION), *unseen, *named("massachusetts/22978945_15")]


TESTS = {
    "test": partial(named, *TEST),
    "transfer": partial(named, *TRANSFER),
    "Atlanta": partial(named, "spacenet/atlanta_rgb"),
    "Atlanta panchromatic": partial(named, "spacenet/atlanta_pan16"),
    "Massachusetts": partial(named, "massachusetts/23429155_15"),
    "mapnet_us": partial(chips, "elsewhere/mapnet_us", 0.5),
}
LEAST_F1 = dict(zip(TESTS, (0.72, 0.74, 0.77, 0.60, 0.80, 0.70), strict=True))


def tally(scene, model=None):
    image, truth = files(scene) if isinstance(scene, str) else scene
    return buildings.score(buildings.run(image, model=model), truth).tally


def show(name, counts):
    scores = counts.scores()
    print(f"{name:<30}", *(f"{key} {scores[key]:.3g}" for key in SHOWN), sep="  ", flush=True)
    return scores


if __name__ == "__main__":
    for name, scenes in {"validation": partial(named, *VALIDATION), **TESTS}.items():
        scores = show(name, reduce(add, (tally(scene, *sys.argv[1:]) for scene in scenes())))
        target(f"{name}: building F1", scores["f1"], at_least=LEAST_F1.get(name))
