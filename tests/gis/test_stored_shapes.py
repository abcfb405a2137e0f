import pickle

import geopandas as gpd
import numpy as np
import shapely

from layermill.gis.vector import stored_shapes
from layermill.gis.vector.stored_shapes import StoredFeatures, StoredShapes

SHAPES = shapely.buffer(shapely.points(np.arange(20) * np.pi, 0), np.arange(20))  # the first is empty


def test_shapes_come_back_exactly_and_in_order_from_disk(monkeypatch):
    monkeypatch.setattr(stored_shapes, "_IN_MEMORY_BYTES", 100)
    stored = StoredShapes(np.split(SHAPES, [0, 3, 3, 9, 15]))
    batches = list(stored.batches(2000))
    assert len(batches) > 2
    assert all(shapely.equals_identical(shapes, SHAPES[at]).all() for at, shapes in batches)
    assert shapely.equals_identical(pickle.loads(pickle.dumps(stored)).load(), SHAPES).all()


def test_features_keep_their_fields_even_if_there_are_none():
    table = gpd.GeoDataFrame({"number": range(20)}, geometry=SHAPES, crs=3857)
    stored = StoredFeatures([table[:5], table[5:]], table.crs)
    assert stored.load().equals(table)
    assert [batch["number"].tolist() for batch in stored.batches(1)] == [[*range(5)], [*range(5, 20)]]
    (empty,) = StoredFeatures([table[:0]], table.crs).batches()
    assert (list(empty.columns), empty.crs, len(empty)) == (["number", "geometry"], table.crs, 0)
