from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

from layermill import InputError
from layermill.gis import styles
from layermill.gis.files import Provenance
from layermill.gis.geopackage import Layer, write_layers
from layermill.gis.ground import areas_m2, lengths_m, reproject
from layermill.gis.vectors import read_vector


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
        ("gbk_bare.shp", "--encoding"),
        ("two_layers_feet.gpkg", "--layer"),
        ("folders.kml", "--layer"),
    ):
        with pytest.raises(InputError, match=option):
            read_vector(folder / name)
    assert len(read_vector(folder / "two_layers_feet.gpkg", layer="roads")) == 121
    assert len(read_vector(folder / "folders.kml", layer="Google Campus")) == 4
    assert len(read_vector(folder / "albania.kmz")) == 63
    assert read_vector(folder / "mixed_crs.gpkg", layer="oregon_4326").crs == 4326


@pytest.mark.parametrize("crs", [4326, 3857, 2269, 32610])
def test_measures_are_ground_metres_in_any_crs(crs):
    field = shapely.Polygon([(-122, 45), (-121.99, 45), (-121.99, 45.02), (-122, 45.01)])
    area, perimeter = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(field)
    placed = reproject(np.array([field]), 4326, crs)
    assert areas_m2(placed, crs) == pytest.approx([area], rel=1e-4)
    assert lengths_m(shapely.boundary(placed), crs) == pytest.approx([perimeter], rel=1e-5)


def test_users_text_stays_text_in_a_style(tmp_path):
    name = "\"><x a='1'>林地 & ; DROP TABLE"
    frame = gpd.GeoDataFrame({"class": [name]}, geometry=[shapely.box(0, 0, 1, 1)], crs=32650)
    style = styles.categorised("class", {name: styles.fill("#ff0000")})
    write_layers(
        tmp_path / "a.gpkg", {"landuse": Layer(frame, style)}, Provenance.of("test", seed=3), overwrite=False
    )
    stored = pyogrio.read_dataframe(tmp_path / "a.gpkg", layer="layer_styles")["styleQML"][0]
    assert [category.get("value") for category in ElementTree.fromstring(stored).iter("category")] == [name]
    assert (
        pyogrio.read_info(tmp_path / "a.gpkg", layer="landuse")["dataset_metadata"]["LAYERMILL_OPTIONS"]
        == '{"seed": 3}'
    )


def test_a_polar_polygon_has_its_equal_area_size():
    cap = np.array([shapely.box(-3e6, -3e6, 3e6, 3e6)])
    expected = reproject(shapely.segmentize(cap, 1e4), 3413, 6931)[0].area
    assert areas_m2(cap, 3413) == pytest.approx([expected], rel=1e-3)
