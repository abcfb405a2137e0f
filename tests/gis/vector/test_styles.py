from xml.etree import ElementTree

import geopandas as gpd
import pyogrio
import shapely

from layermill.gis.files import Provenance
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers


def test_users_text_stays_text_in_a_style(tmp_path):
    name = "\"><x a='1'>林地 & ; DROP TABLE"
    frame = gpd.GeoDataFrame({"class": [name]}, geometry=[shapely.box(0, 0, 1, 1)], crs=32650)
    style = styles.categorised("class", {name: styles.fill("#ff0000")})
    write_layers(
        tmp_path / "a.gpkg", {"landuse": Layer(frame, style)}, Provenance.of("test", seed=3), overwrite=False
    )
    stored = pyogrio.read_dataframe(tmp_path / "a.gpkg", layer="layer_styles")["styleQML"][0]
    assert [category.get("value") for category in ElementTree.fromstring(stored).iter("category")] == [
        name,
        "",
    ]
    assert (
        pyogrio.read_info(tmp_path / "a.gpkg", layer="landuse")["dataset_metadata"]["LAYERMILL_OPTIONS"]
        == '{"seed": 3}'
    )


def test_a_style_draws_every_value_and_every_points_label():
    style = ElementTree.fromstring(styles.categorised("class", {"a\x01": styles.line("#000000")}))
    assert [category.get("value") for category in style.iter("category")] == ["a", ""]
    assert [symbol.get("type") for symbol in style.iter("symbol")] == ["line", "line"]
    sounding = styles.single(styles.marker("#000000", 0), styles.Label("depth"), scale=80_000)
    assert ElementTree.fromstring(sounding).find(".//rendering").get("displayAll") == "1"
    assert ElementTree.fromstring(sounding).get("symbologyReferenceScale") == "80000"
