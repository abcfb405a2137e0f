"""Regularised outlines beside their peers: python -m benchmarks.buildings.outlines

Needs `pip install buildingregulariser`. All methods get the same traced polygons, in metres.
"""

from functools import partial, reduce
from operator import add

import geopandas as gpd
import numpy as np
import shapely
from buildingregulariser import regularize_geodataframe

from benchmarks.buildings.accuracy import TEST, files
from benchmarks.measuring import best_seconds, data, target
from layermill.buildings import Model, regularise
from layermill.buildings.imagery.view import ground_pixel_m, view_of
from layermill.buildings.model import MIN_CONFIDENCE
from layermill.buildings.net.inference import predict_maps
from layermill.buildings.polygons.extraction import TOLERANCE_PIXELS
from layermill.buildings.polygons.footprints import read_footprints
from layermill.buildings.polygons.instances import finished_buildings, instances_of
from layermill.buildings.polygons.metrics import Tally, vertex_counts
from layermill.buildings.polygons.tables import joined
from layermill.buildings.scoring import BAND_M, SMALLEST_M2
from layermill.gis.ops.common_ground import repaired
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import open_raster
from layermill.gis.vector.reader import read_vector, shapes_on_grid

TOLERANCE_M = TOLERANCE_PIXELS * 0.25
SHOWN = ("f1", "iou", "polis", "median_vertices", "true_median_vertices", "right_angles", "true_right_angles")


def traced(scene):
    """The shipped model's polygons before they are regularised, their directions, and the truth."""
    (image, truth), model = files(scene), Model.load()
    raster = open_raster(image)
    view = view_of(raster, model.pixel_m, ground_pixel_m(raster))
    rows = finished_buildings(predict_maps(view, model, "auto", Runner()), view.shape, Runner())
    found = instances_of(joined([row.pieces for row in rows]))
    true = shapely.intersection(view.from_image(shapes_on_grid(read_vector(truth), raster.grid)), view.frame)
    kept, in_metres = (
        found.confidence >= MIN_CONFIDENCE,
        partial(shapely.transform, transformation=lambda xy: xy * model.pixel_m),
    )
    return in_metres(found.polygons[kept]), found.directions[kept], in_metres(true)


def prize_model():
    found, truth = (
        read_footprints(data("buildings", "spacenet", name)).features.to_crs(32616).geometry.to_numpy()
        for name in ("atlanta_rgb_predictions/selimsef_resnet34.geojson", "atlanta_rgb.geojson")
    )
    return shapely.get_parts(found), None, truth


def peer(polygons, _):
    frame = gpd.GeoDataFrame(geometry=polygons, crs=32616)
    return regularize_geodataframe(frame, num_cores=1).geometry.to_numpy()


def solid(shapes):
    return repaired(shapes)[shapely.area(shapes) >= SMALLEST_M2]


def compare(title, scenes):
    ours = [regularise(polygons, TOLERANCE_M, directions) for polygons, directions, _ in scenes]
    ragged, vertices = (
        np.concatenate([scene[0] for scene in scenes]),
        vertex_counts(np.concatenate(ours)).sum(),
    )
    alike = min(
        np.arange(0.3, 2, 0.05),
        key=lambda m: abs(vertex_counts(shapely.simplify(ragged, m)).sum() - vertices),
    )
    methods = {
        "as traced": lambda polygons, _: polygons,
        f"Douglas-Peucker {alike:.2f} m, as many vertices": lambda polygons, _: shapely.simplify(
            polygons, alike
        ),
        "buildingregulariser": peer,
        "layermill": lambda polygons, directions: regularise(polygons, TOLERANCE_M, directions),
    }
    print(f"\n{title}: {len(ragged)} polygons")
    rows = []
    for name, method in methods.items():
        scores = reduce(
            add, (Tally.of(solid(method(*scene[:2])), solid(scene[2]), BAND_M) for scene in scenes)
        ).scores()
        scores["seconds"] = best_seconds(lambda method=method: [method(*scene[:2]) for scene in scenes])
        print(f"{name:<42}", *(f"{key} {scores[key]:.3g}" for key in (*SHOWN, "seconds")), sep="  ")
        rows.append(scores)
    raw, simplified, other, own = rows
    target(
        "median vertices against the truth's",
        own["median_vertices"] / own["true_median_vertices"],
        at_most=1.25,
    )
    target("F1 lost", raw["f1"] - own["f1"], at_most=0.01)
    target("PoLiS against Douglas-Peucker's", own["polis"] / simplified["polis"], at_most=1)
    target(
        "right angles, points off the truth's",
        100 * abs(own["right_angles"] - own["true_right_angles"]),
        at_most=10,
    )
    target("times faster than buildingregulariser", other["seconds"] / own["seconds"], at_least=5)


if __name__ == "__main__":
    compare("Shipped model on the test scenes", [traced(scene) for scene in TEST])
    compare("A SpaceNet prize model on Atlanta", [prize_model()])
