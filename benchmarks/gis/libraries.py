"""Whether layermill's own polygon filling earns its place: python -m benchmarks.gis.libraries

It does if it makes a whole verb at least 20% faster than `rasterio.features.rasterize` does.
"""

from unittest import mock

import geopandas as gpd
import numpy as np
import rasterio
from rasterio.features import shapes

import layermill
from benchmarks.measuring import best_seconds, data, scratch, target
from layermill.gis.ops.rasterize import Rasterized


def main() -> None:
    truth = data("landuse", "chesapeake_naip", "test_reference.tif")
    with rasterio.open(truth) as dataset:
        patches = shapes(dataset.read(1), transform=dataset.transform)
        features = [{"geometry": shape, "properties": {"class": int(code)}} for shape, code in patches]
        polygons = gpd.GeoDataFrame.from_features(features, crs=dataset.crs)
    vector_map = scratch("reference.gpkg")
    polygons.to_file(vector_map)

    def score() -> dict:
        return layermill.landuse.score(vector_map, truth=truth).summary()

    own_seconds = best_seconds(score)
    own_accuracy = score()["overall_accuracy"]
    # What is not an area goes to rasterio.
    with mock.patch.object(Rasterized, "_is_area", property(lambda plane: np.zeros(len(plane.shapes), bool))):
        rasterio_seconds = best_seconds(score)
        rasterio_accuracy = score()["overall_accuracy"]
    target(f"landuse score of {len(polygons)} polygons, seconds", own_seconds)
    target("the same with rasterio's filling, as a multiple", rasterio_seconds / own_seconds, at_least=1.25)
    target("the difference in accuracy", abs(own_accuracy - rasterio_accuracy), at_most=0)


if __name__ == "__main__":
    main()
