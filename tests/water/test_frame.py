import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw

from layermill import open_raster
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.pictures import true_colour
from layermill.water.sheet.frame import find_frame
from layermill.water.sheet.overview import overview_of

PAPER, TINT, BLACK = (236, 226, 200), (190, 215, 160), (25, 25, 25)
NEATLINE = (140, 140, 1060, 960)


def frame_of(scan):
    return find_frame(overview_of(true_colour(open_raster(scan)), Runner()), Runner())


def test_a_turned_frame_is_found(sheet):
    turned = Image.fromarray(sheet.scan).rotate(2, Image.Resampling.BICUBIC, fillcolor=PAPER)
    corners = shapely.affinity.rotate(
        shapely.MultiPoint([(40, 40), (661, 40), (661, 541), (40, 541)]), -2, (350, 320)
    )
    frame = frame_of(np.asarray(turned))
    assert frame == pytest.approx(shapely.get_coordinates(corners), abs=1.5)


def test_a_grid_across_a_cropped_map_is_no_frame():
    scan = np.full((600, 600, 3), 230, np.uint8)
    for at in (60, 300, 540):
        scan[at : at + 2] = scan[:, at : at + 2] = 20
    assert frame_of(scan) is None


def framed_map(outer, tinted, lines):
    image = Image.new("RGB", (1200, 1100), PAPER)
    pen = ImageDraw.Draw(image)
    for box in tinted:
        pen.rectangle(box, TINT)
    for line in lines:
        pen.line(line, BLACK, 2)
    pen.rectangle(NEATLINE, outline=BLACK, width=2)
    if outer:
        pen.rectangle(outer, outline=BLACK, width=3)
    return np.asarray(image)


EVEN_BORDER = (110, 110, 1090, 990)
FRAMED_MAPS = {
    "an even border": (EVEN_BORDER, [NEATLINE], []),
    "an even border round a map without tints": (EVEN_BORDER, [], []),
    "a double line": ((133, 133, 1067, 967), [NEATLINE], []),
    "a wider border below": ((120, 120, 1080, 1005), [NEATLINE], []),
    "four different borders": ((128, 118, 1093, 1005), [NEATLINE], []),
    "sea along one side": (EVEN_BORDER, [(140, 140, 900, 960)], []),
    "a shadow on one border": (EVEN_BORDER, [NEATLINE, (140, 960, 1060, 990)], []),
    "a slanting grid line": (EVEN_BORDER, [NEATLINE], [(140, 955, 1060, 937)]),
    "a grid line beside the neatline": (EVEN_BORDER, [NEATLINE], [(140, 150, 1060, 150)]),
    "a boundary beside a single line": (None, [NEATLINE], [(140, 150, 1060, 150)]),
    "a boundary on a map without tints": (None, [], [(140, 170, 1060, 170)]),
}


@pytest.mark.parametrize("name", FRAMED_MAPS)
def test_the_frame_is_the_neatline(name):
    left, top, right, bottom = NEATLINE
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    assert frame_of(framed_map(*FRAMED_MAPS[name])) == pytest.approx(corners, abs=2.5)


@pytest.mark.parametrize("by_tiles", [False, True])
@pytest.mark.parametrize(
    ("name", "corners"),
    [
        ("birbhum_1913.jpg", [(344, 557), (5568, 561), (5561, 6277), (339, 6274)]),
        ("birbhum_1924bw.jpg", [(402, 480), (5102, 486), (5108, 5688), (406, 5673)]),
        ("soviet_200k_m44-02.gif", [(94, 102), (2767, 83), (2806, 2966), (94, 2985)]),
    ],
)
def test_the_neatlines_of_real_sheets(data, monkeypatch, name, corners, by_tiles):
    """The corners are model-labelled: found ones, checked against the print at full size and corrected."""
    if by_tiles:
        monkeypatch.setattr("layermill.water.sheet.overview._MOST_PIXELS_FOR_GDAL", 0)
    assert frame_of(data / "water/sheets" / name) == pytest.approx(np.array(corners), abs=12)
