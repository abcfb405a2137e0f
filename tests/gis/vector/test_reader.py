import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely

from layermill import InputError
from layermill.gis.files import Provenance
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import read_area, read_vector


@pytest.mark.parametrize(
    ("name", "options", "field", "text"),
    [
        ("gbk_bare.shp", {"encoding": "gbk"}, "NAME", "江西省"),
        ("gbk_cpg.shp", {}, "NAME", "江西省"),
        ("utf8_no_cpg.shp", {}, "FCNAME", "江西省"),
        ("big5_cpg.shp", {}, "NAME", "國語"),
    ],
)
def test_real_encodings(data, name, options, field, text):
    assert text in read_vector(data / "awkward/vector" / name, **options)[field].tolist()


def test_real_files_that_need_a_choice(data):
    folder = data / "awkward/vector"
    for name, option in (
        ("gbk_bare.shp", "`encoding`"),
        ("two_layers_feet.gpkg", "`layer`"),
        ("folders.kml", "`layer`"),
    ):
        with pytest.raises(InputError, match=option):
            read_vector(folder / name)
    assert len(read_vector(folder / "two_layers_feet.gpkg", layer="roads")) == 121
    assert len(read_vector(folder / "folders.kml", layer="Google Campus")) == 4
    assert len(read_vector(folder / "albania.kmz")) == 63
    assert read_vector(folder / "mixed_crs.gpkg", layer="oregon_4326").crs == 4326


def forest(crs=None, x=0):
    return gpd.GeoDataFrame({"地类": ["林地"]}, geometry=[shapely.box(x, 0, x + 1, 1)], crs=crs)


@pytest.mark.parametrize("code_page", [0, 0x57])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_shapefile_that_leaves_its_encoding_open_is_never_latin_1(tmp_path, code_page, encoding):
    forest(4326).to_file(path := tmp_path / "样本.shp", encoding=encoding)
    path.with_suffix(".cpg").unlink()
    table = bytearray(path.with_suffix(".dbf").read_bytes())
    table[29] = code_page
    path.with_suffix(".dbf").write_bytes(table)
    if encoding == "gbk":
        with pytest.raises(InputError, match="`encoding`"):
            read_vector(path)
    assert read_vector(path, encoding="cp936" if encoding == "gbk" else None)["地类"].tolist() == ["林地"]
    assert len(read_area(path)) == 1


def test_an_encoding_for_another_input_leaves_a_geopackage_alone(tmp_path):
    forest(4326).to_file(tmp_path / "a.gpkg", layer="样本")
    assert read_vector(tmp_path / "a.gpkg", encoding="gbk")["地类"].tolist() == ["林地"]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg"])
def test_a_crs_that_a_format_only_assumes_gives_way(tmp_path, name):
    forest(x=500_000).to_file(tmp_path / name, **({"SRID": 0} if name == "a.gpkg" else {}))
    assert read_vector(tmp_path / name, crs=32650).crs == 32650


@pytest.mark.skipif(
    not Path(pyogrio.__path__[0], "gdal_data").exists(), reason="GDAL is shared with rasterio"
)
def test_reading_a_result_leaves_nothing_beside_it(tmp_path):
    write_layers(tmp_path / "a.gpkg", {"a": Layer(forest(4326))}, Provenance.of("test"), overwrite=False)
    assert len(read_vector(tmp_path / "a.gpkg")) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["a.gpkg"]


@pytest.mark.parametrize("name", ["cut.shp", "cut.fgb", "cut.gpkg", "cut.geojson"])
def test_a_truncated_layer_is_refused(tmp_path, name):
    gpd.GeoDataFrame(geometry=shapely.points(np.arange(2000), 0), crs=32650).to_file(path := tmp_path / name)
    assert len(read_vector(path)) == 2000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(InputError, match=r"cut\.\w+: (is truncated|cannot be read)"):
        read_vector(path)


@pytest.mark.parametrize("part", ["a.shp", "a.dbf", "a.shx"])
def test_a_truncated_shapefile_in_a_zip_is_refused(tmp_path, part):
    (folder := tmp_path / "parts").mkdir()
    gpd.GeoDataFrame(geometry=shapely.points(np.arange(200), 0), crs=32650).to_file(folder / "a.shp")
    assert len(read_vector(shutil.make_archive(tmp_path / "whole", "zip", folder))) == 200
    (folder / part).write_bytes((folder / part).read_bytes()[:-300])
    with pytest.raises(InputError, match=r"cut\.zip: (is truncated|cannot be read)"):
        read_vector(shutil.make_archive(tmp_path / "cut", "zip", folder))
