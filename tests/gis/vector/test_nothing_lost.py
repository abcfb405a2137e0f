"""Users' layers, features and folders are neither lost nor leaked."""

import shutil
import sqlite3
from contextlib import closing

import geopandas as gpd
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from layermill import InputError
from layermill.gis.files import Provenance, writing
from layermill.gis.georef.grid import Grid
from layermill.gis.notes import collecting_notes, current_notes
from layermill.gis.raster.folders import image_files
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import read_vector
from layermill.learn.labels import joint_classes, read_labels

RUN = Provenance("chart run")
FIJI = Grid((10, 20), Affine(0.1, 0, 179, 0, -0.1, -16), CRS.from_epsg(4326))


def points(count, **fields):
    return gpd.GeoDataFrame(
        fields, geometry=[shapely.Point(179.5 + n / 5, -16.5) for n in range(count)], crs=4326
    )


def sizes(path):
    return {name: pyogrio.read_info(path, layer=name)["features"] for name, _ in pyogrio.list_layers(path)}


def test_overwriting_replaces_our_layers_and_keeps_the_users(tmp_path):
    path = tmp_path / "project.gpkg"
    points(1).to_file(path, layer="notes", SPATIAL_INDEX="NO")
    write_layers(path, {"old": Layer(points(2), "a"), "both": Layer(points(2), "b")}, RUN, overwrite=True)
    write_layers(path, {"both": Layer(points(3), "c")}, RUN, overwrite=True)
    assert sizes(path) == {"notes": 1, "both": 3, "layer_styles": 1}
    assert pyogrio.read_dataframe(path, layer="layer_styles")["styleQML"].tolist() == ["c"]

    before = path.read_bytes()
    with pytest.raises(InputError, match="did not write"):
        write_layers(path, {"both": Layer(points(1)), "Notes": Layer(points(4))}, RUN, overwrite=True)
    assert path.read_bytes() == before


def test_a_file_from_the_first_release_is_overwritten_likewise(tmp_path):
    path = tmp_path / "old.gpkg"
    write_layers(path, {"styled": Layer(points(2), "a"), "plain": Layer(points(2))}, RUN, overwrite=False)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM gpkg_metadata_reference WHERE table_name IS NOT NULL")
        database.execute("DELETE FROM gpkg_metadata WHERE instr(metadata, 'LAYERMILL_LAYER')")
    points(1).to_file(path, layer="notes")
    write_layers(path, {"plain": Layer(points(3))}, RUN, overwrite=True)
    assert sizes(path) == {"notes": 1, "plain": 3, "layer_styles": 0}


def test_of_two_runs_for_one_new_file_one_fails(tmp_path):
    path = tmp_path / "out.txt"
    with pytest.raises(InputError, match="another run"), writing(path, RUN, overwrite=False) as draft:
        draft.write_text("slower")
        path.write_text("faster")
    assert path.read_text() == "faster"


def test_an_output_names_no_folder(tmp_path):
    tags = Provenance.of("scenes train", weights=str(tmp_path), more=[str(tmp_path / "gone.tif")]).tags()
    assert str(tmp_path.parent) not in str(tags)


@pytest.mark.parametrize("name", ["labels.shp", "labels.gpkg"])
def test_a_zip_of_a_folder_is_read(tmp_path, name):
    (folder := tmp_path / "my labels").mkdir()
    points(2, kind=["a", "b"]).to_file(folder / name)
    assert len(read_vector(shutil.make_archive(tmp_path / "labels", "zip", tmp_path, folder.name))) == 2


@pytest.mark.parametrize("crs", [4326, 3460])
def test_labels_past_180_degrees_are_used(crs):
    boxes = [shapely.box(179.2, -16.5, 179.4, -16.3), shapely.box(-179.6, -16.5, -179.4, -16.3)]
    labels = read_labels(gpd.GeoDataFrame({"class": ["a", "b"]}, geometry=boxes, crs=4326).to_crs(crs), FIJI)
    assert labels.plane[3:4, :][0].tolist() == [0, 0, 1, 1, *[0] * 10, 2, 2, 0, 0, 0, 0]


def test_a_code_keeps_its_zero_and_matches_without_it():
    padded = read_labels(points(2, code=["0701", "1101"]), FIJI)
    assert [(each.code, each.name) for each in padded.classes] == [(701, "0701"), (1101, "1101")]
    assert len(joint_classes(padded, read_labels(points(2, code=[701, 1101]), FIJI))[0]) == 2


def test_what_is_passed_over_is_counted_and_named(tmp_path):
    for name in ["a.tif", "a.tfw", "b.sid"]:
        (tmp_path / name).touch()
    labels = points(9, kind=["a", None, *"b" * 7])
    labels.loc[2, "geometry"] = None
    with collecting_notes():
        image_files(tmp_path)
        read_labels(labels, FIJI)
        named = {row["reason"]: row["names"] for row in current_notes()["passed_over"]}
    assert named == {"not an image": "b.sid", "no geometry": "3", "off the image": "9", "no class": "2"}
