"""One table of symbols serves the page, the QGIS style and the workbench."""

import base64
import io
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from PIL import Image

from layermill.chart.figures import picture
from layermill.chart.render import palette, qgis
from layermill.chart.render.portrayal import symbol_names
from layermill.chart.render.symbols import SYMBOLS
from layermill.chart.source.features import Features, layer
from layermill.workbench.layers.looks import look_of
from layermill.workbench.layers.painter import Tile
from layermill.workbench.layers.shapes import Features as Painted
from layermill.workbench.layers.shapes import Shapes

SPOT = shapely.Point(5, 5)
PATCH = shapely.box(0, 0, 10, 10)


@pytest.mark.parametrize(
    ("shape", "attributes", "int1"),
    [
        (SPOT, {"s57_class": "UWTROC", "WATLEV": 4.0}, "K11"),
        (SPOT, {"s57_class": "UWTROC", "WATLEV": 5.0, "VALSOU": 0.0}, "K12"),
        (SPOT, {"kind": "rock"}, "K13"),
        (SPOT, {"kind": "rock", "depth": 3.2}, "K14"),
        (SPOT, {"s57_class": "WRECKS", "WATLEV": 2.0}, "K24"),
        (SPOT, {"s57_class": "WRECKS", "VALSOU": 8.0}, "K26"),
        (SPOT, {"s57_class": "WRECKS"}, "K28"),
        (SPOT, {"s57_class": "WRECKS", "CATWRK": 1.0}, "K29"),
        (PATCH, {"s57_class": "OBSTRN"}, "K1"),
        (SPOT, {"s57_class": "PILPNT"}, "F22"),
        (SPOT, {"s57_class": "OFSPLF"}, "L10"),
        (SPOT, {"s57_class": "MORFAC", "CATMOR": 7.0}, "Q40"),
        (SPOT, {"s57_class": "BOYLAT", "BOYSHP": 2.0, "COLOUR": "4"}, "Q21"),
        (PATCH, {"s57_class": "DRGARE", "DRVAL1": 7.6}, "I20"),
    ],
)
def test_an_object_gets_its_int1_symbol(shape, attributes, int1):
    (name,) = symbol_names(layer([shape], **attributes))
    assert SYMBOLS[name].int1 == int1
    assert SYMBOLS[name].dimension == shapely.get_dimensions(shape)


def test_a_tint_depends_on_depth_and_not_on_the_other_levels():
    assert (
        palette.tints(np.array([0, 1, 2, 3, 4, 4.5]))[4.5] == palette.tints(np.array([4.5]))[4.5] != "#ffffff"
    )
    assert palette.tints(np.array([40, 50, 60]))[40] == "#ffffff"


def test_qgis_and_the_workbench_draw_the_symbols_of_the_table():
    objects = layer(
        [SPOT, PATCH, PATCH], s57_class=["UWTROC", "OBSTRN", "M_QUAL"], WATLEV=4.0, VALSOU=[None, 2.5, None]
    )
    made = qgis.object_layer(objects, 10_000)
    assert made.features["label"].tolist() == ["", "2₅", ""]
    root = ElementTree.fromstring(made.style)
    options = {
        drawn.get("class"): {option.get("name"): option.get("value") for option in drawn.iter("Option")}
        for drawn in root.iter("layer")
    }
    assert options["SimpleFill"]["color"].endswith(",0")
    svg = ElementTree.fromstring(base64.b64decode(options["SvgMarker"]["name"].removeprefix("base64:")))
    assert svg[0].get("d").count("M") == len(SYMBOLS["drying_rock"].rings)
    look = look_of(made.features, "dangers", made.style, "#000000")
    assert list(look.pens) == ["danger area", "drying rock"]
    assert look.kinds.tolist() == [1, 0, -1]
    shapes = shapely.transform(objects.geometry.to_numpy(), lambda xy: 20 * xy + 10)
    ink = np.asarray(Painted(Shapes(shapes), look).paint(Tile(0, 0, 0)))[..., 3] > 0
    assert ink[110, 107] and ink[10, 10:210].any() and not ink[30:90, 30:190].any()


def test_a_danger_area_hides_no_sounding():
    def dark_pixels(**dangers):
        areas = layer([shapely.box(-5, -5, 15, 15)], min_depth=[5.0], max_depth=[10.0])
        figure = picture(Features(xy=np.array([[5.0, 5.0]]), depth=np.array([7.3]), areas=areas, **dangers))
        figure.savefig(buffer := io.BytesIO(), format="png")
        grey = np.asarray(Image.open(buffer).convert("L"))
        third = len(grey) // 3
        return np.count_nonzero(grey[third:-third, third:-third] < 100)

    foul = layer([PATCH], kind="obstruction", depth=[np.nan], s57_class="OBSTRN")
    assert dark_pixels(dangers=foul) == dark_pixels() > 30
