"""A layer that is written in bulk is the one that GDAL would have written."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from uuid import UUID

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

from layermill.gis.files import Provenance
from layermill.gis.vector.geopackage import Layer, streamed, write_layers
from layermill.gis.vector.rtree import fill_rtree
from layermill.gis.vector.sql import quoted

RUN = Provenance("landuse run")
NAME = 'land "use"'


def squares(count, crs=32633):
    rng = np.random.default_rng(count)
    x, y = rng.random((2, count)) * 5000 + [[500_000], [5_400_000]]
    fields = {
        "class": rng.choice(["水", "it's; --", "=1+1", None], count),
        'a "code"': rng.integers(-(2**60), 2**60, count),
        "share": np.where(rng.random(count) < 0.1, np.nan, rng.random(count)),
        "small": rng.random(count).astype(np.float32),
        "wet": rng.random(count) < 0.5,
        "order": pd.array(rng.choice([1, 2, None], count), "Int64"),
    }
    return gpd.GeoDataFrame(fields, geometry=shapely.box(x, y, x + 30, y + 20), crs=crs)


def write_both(folder, frame, batch=1000):
    batches = [frame.iloc[start : start + batch] for start in range(0, max(len(frame), 1), batch)]
    write_layers(folder / "bulk.gpkg", streamed(NAME, batches, None, "Polygon"), RUN, overwrite=False)
    write_layers(folder / "gdal.gpkg", {NAME: Layer(frame, None, "Polygon")}, RUN, overwrite=False)
    return folder / "bulk.gpkg", folder / "gdal.gpkg"


def query(path, sql, *values):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql, values).fetchall()


def assert_found_by_place(path, frame):
    for corner in shapely.get_coordinates(frame.geometry.dropna().iloc[::97].centroid):
        around = (*corner - 200, *corner + 200)
        found = pyogrio.read_dataframe(path, layer=NAME, bbox=around, fid_as_index=True).index
        assert sorted(found - 1) == np.flatnonzero(frame.intersects(shapely.box(*around))).tolist()


# A node holds 51 rows, so these trees have one, two and three levels.
@pytest.mark.parametrize("count", [0, 1, 51, 52, 51**2, 51**2 + 1])
@pytest.mark.parametrize("crs", [32633, None])
def test_features_extent_and_index_are_as_gdal_writes_them(tmp_path, count, crs):
    frame = squares(count, crs)
    bulk, gdal = write_both(tmp_path, frame)
    assert_geodataframe_equal(pyogrio.read_dataframe(bulk), pyogrio.read_dataframe(gdal))
    ours, theirs = pyogrio.read_info(bulk), pyogrio.read_info(gdal)
    assert ours["features"] == count
    assert ours["total_bounds"] == pytest.approx(theirs["total_bounds"])
    schema = "SELECT name FROM sqlite_master ORDER BY name"
    assert query(bulk, schema) == query(gdal, schema)
    assert query(bulk, "PRAGMA integrity_check") == [("ok",)]
    assert_found_by_place(bulk, frame)


def test_missing_and_empty_shapes_stay_so(tmp_path):
    frame = squares(200)
    frame.loc[[0, 70], "geometry"] = None
    frame.loc[[5, 199], "geometry"] = shapely.Polygon()
    bulk, _ = write_both(tmp_path, frame.rename_geometry("outline"), batch=64)
    assert pyogrio.read_dataframe(bulk).geometry.to_wkt().tolist() == frame.geometry.to_wkt().tolist()
    assert_found_by_place(bulk, frame)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (UUID(int=10), "00000000-0000-0000-0000-00000000000a"),
        (Decimal("12.50"), "12.50"),
        (np.int64(7), "7"),
        (pd.Timestamp("2020-03-04 05:06"), "2020-03-04 05:06:00"),
    ],
)
def test_a_users_ids_of_other_types_become_text(tmp_path, value, text):
    ids = pd.Series([None, value], dtype=None if isinstance(value, pd.Timestamp) else object)
    bulk, _ = write_both(tmp_path, squares(2).assign(parcel_id=ids), batch=1)
    assert query(bulk, f"SELECT parcel_id FROM {quoted(NAME)}") == [(None,), (text,)]


def test_features_that_a_user_adds_later_are_counted_and_indexed(tmp_path):
    first, later = squares(3000), squares(500)
    bulk, _ = write_both(tmp_path, first)
    pyogrio.write_dataframe(later, bulk, layer=NAME, append=True)
    assert pyogrio.read_info(bulk)["features"] == 3500
    assert_found_by_place(bulk, pd.concat([first, later], ignore_index=True))


@pytest.mark.parametrize(
    "made_with", [{}, {"VERSION": "1.0"}, {"ADD_GPKG_OGR_CONTENTS": "NO"}], ids=["GDAL", "old", "no counts"]
)
def test_a_layer_goes_beside_the_users_own_whatever_program_made_the_file(tmp_path, made_with):
    path, theirs, ours = tmp_path / "project.gpkg", squares(10), squares(300)
    pyogrio.write_dataframe(theirs, path, layer="mine", dataset_options=made_with)
    for _ in range(2):
        write_layers(path, streamed(NAME, [ours], None, "Polygon"), RUN, overwrite=True)
    assert pyogrio.read_dataframe(path, layer="mine").geometry.equals(theirs.geometry)
    assert pyogrio.read_info(path, layer=NAME)["features"] == 300
    assert_found_by_place(path, ours)


@pytest.mark.parametrize("guarded", [False, True])
def test_the_tree_passes_sqlites_check_through_later_edits(guarded):
    class Guarded(sqlite3.Connection):
        def execute(self, sql, *values):
            if guarded and "_node" in sql and not sql.startswith("SELECT"):
                raise sqlite3.OperationalError("table tree_node may not be modified")
            return super().execute(sql, *values)

    bounds = squares(6000).bounds.to_numpy()
    with closing(sqlite3.connect(":memory:", factory=Guarded)) as database:
        database.execute("CREATE VIRTUAL TABLE tree USING rtree(id, minx, maxx, miny, maxy)")
        fill_rtree(database, "tree", np.arange(1, 6001), bounds)
        assert database.execute("SELECT rtreecheck('tree')").fetchone() == ("ok",)
        database.execute("DELETE FROM tree WHERE id % 3 = 0")
        assert database.execute("SELECT rtreecheck('tree')").fetchone() == ("ok",)
        boxes = np.array(database.execute("SELECT minx, miny, maxx, maxy FROM tree ORDER BY id").fetchall())
    spare = (boxes - bounds[np.arange(1, 6001) % 3 > 0]) * [-1, -1, 1, 1]
    assert 0 <= spare.min() <= spare.max() <= 1
