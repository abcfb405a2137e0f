"""Draw two editions of a map that never was, with the pens that drew the water network's training maps."""

from pathlib import Path

import geopandas as gpd
import matplotlib
import numpy as np
import shapely
from affine import Affine
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from docs.make_samples import SAMPLES, write_jpeg_tiff
from layermill.water.synthetic import patterns
from layermill.water.synthetic.canvas import Canvas, values_at
from layermill.water.synthetic.paths import wave
from layermill.water.synthetic.strokes import boxes, draw_line, filled, headings, normals

WIDTH, HEIGHT = 1080, 760
LEFT, TOP, RIGHT, BOTTOM = 30, 56, 1050, 730
CRS = "EPSG:32633"
TRANSFORM = Affine(4, 0, 500_000, 0, -4, 5_600_000)
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
BLACK, BLUE, BROWN, GREEN, RED = np.array(
    [(0.13, 0.11, 0.1), (0.16, 0.45, 0.72), (0.72, 0.45, 0.24), (0.74, 0.86, 0.62), (0.9, 0.45, 0.3)]
)

# Courses as (column, row). A stream starts at its mouth.
RIVER = [(0, 470), (120, 430), (230, 490), (340, 440), (400, 370), (510, 390), (580, 480), (690, 500)]
RIVER += [(770, 430), (870, 450), (950, 540), (1080, 560)]
STREAMS = [
    [(120, 430), (140, 330), (110, 230), (160, 120)],
    [(139, 322), (210, 260), (250, 170)],
    [(400, 370), (390, 280), (430, 190), (400, 85)],
    [(770, 430), (760, 350), (790, 270), (830, 190), (900, 95)],
    [(795, 258), (720, 190), (690, 100)],
    [(230, 490), (250, 570), (200, 650), (215, 760)],
    [(950, 540), (900, 620), (930, 760)],
]
DASHED = [[(397, 262), (490, 220), (550, 130)], [(246, 585), (330, 630), (370, 705)]]
#: Printed in black, so that the tutorial has something to correct.
BLACK_STREAM = [(870, 450), (915, 385), (965, 335), (1015, 250)]
CANAL = [(625, 497), (645, 570), (715, 640), (790, 760)]
ROADS = [
    [(0, 340), (200, 365), (330, 320), (520, 305), (680, 345), (860, 345), (1080, 410)],
    [(560, 30), (590, 200), (560, 310), (480, 480), (440, 600), (450, 760)],
]
VILLAGES = [(560, 308), (452, 570), (235, 360)]
NAMES = [("Aldermoor", 608, 268, 21), ("Nether Ash", 345, 538, 17), ("Holt", 190, 312, 17)]
NAMES += [("Hanger Wood", 265, 105, 16), ("High Down", 55, 600, 16)]


def course(canvas: Canvas, knots: list, wiggle: float = 0) -> np.ndarray:
    """Return a smooth line through the knots, with points about a pixel apart."""
    along = np.r_[0, np.hypot(*np.diff(knots, axis=0).T).cumsum()]
    line = make_interp_spline(along, knots, k=2)(np.arange(along[-1]))
    swing = ndimage.gaussian_filter1d(wave(canvas, len(line), 13), 3) * wiggle
    return line + normals(line) * swing[:, None]


def inked(canvas: Canvas, lines: list, width: float, dashes: tuple = ()) -> np.ndarray:
    plate = canvas.plate()
    for line in lines:
        draw_line(plate, line, width, dashes)
    return plate


def blob(canvas: Canvas, column: int, row: int, across: int, down: int) -> np.ndarray:
    rows, columns = np.indices((WIDTH, WIDTH))
    return np.hypot((columns - column) / across, (rows - row) / down) + 0.13 * canvas.noise(45, 0.3) < 1


def lettered(words: list, face: str, anchor: str = "la") -> np.ndarray:
    plate = Image.new("L", (WIDTH, WIDTH))
    for text, column, row, size in words:
        font = ImageFont.truetype(FONTS / f"STIXGeneral{face}.ttf", size)
        ImageDraw.Draw(plate).text((column, row), text, 255, font, anchor)
    return np.asarray(plate) / 255


def print_land(canvas: Canvas, wet: np.ndarray, land: np.ndarray) -> None:
    valleys = ndimage.gaussian_filter(ndimage.distance_transform_edt(~wet), 7) ** 0.85
    height = 1.6 * valleys + 7 * canvas.noise(170, 0.15)
    slope = np.hypot(*np.gradient(height)) + 1e-3
    canvas.print(patterns.line_at((height - 11 * np.rint(height / 11)) / slope, 0.9) * land, BROWN, 0.8)
    woods = blob(canvas, 300, 150, 85, 85) | blob(canvas, 960, 170, 70, 60) | blob(canvas, 90, 670, 80, 45)
    woods &= land & (valleys > 4)
    canvas.print(ndimage.uniform_filter(woods.astype(float), 2), GREEN, 0.8)
    canvas.print(patterns.signs(canvas, "ring", canvas.spaced(11, woods)), BLACK, 0.6)


def print_roads(canvas: Canvas, land: np.ndarray) -> None:
    roads = [course(canvas, knots, 0.5) for knots in ROADS]
    canvas.print(inked(canvas, roads, 6.5), BLACK)
    canvas.erase(inked(canvas, roads, 4.2))
    canvas.print(inked(canvas, roads, 4.2), RED, 0.6)
    for road in roads:
        from_village = np.linalg.norm(road[:, None] - VILLAGES, axis=2).min(axis=1)
        for offset in (-20, -9, 9, 20):
            places = road + offset * normals(road)
            built = (from_village < 75 - 2 * abs(offset)) & (np.arange(len(road)) % 12 == 0)
            built &= values_at(land, places) & (canvas.rng.random(len(road)) < 0.75)
            sizes = canvas.rng.uniform(4, 9, (built.sum(), 2))
            canvas.print(filled(WIDTH, boxes(places[built], sizes, headings(road)[built])), BLACK)


def print_margin(canvas: Canvas, year: int) -> None:
    margin = np.ones((WIDTH, WIDTH))
    margin[TOP:BOTTOM, LEFT:RIGHT] = 0
    canvas.erase(margin)
    frame = canvas.plate()
    frame[TOP - 2 : BOTTOM + 2, LEFT - 2 : RIGHT + 2] = 1
    canvas.print(frame * margin, BLACK)
    title = [("A L D E R M O O R", 540, 40, 28), (f"Edition of {year}", 985, 44, 16)]
    canvas.print(lettered([*title, ("A made-up map", 85, 44, 16)], "", "ms"), BLACK)


def draw(year: int, paper: tuple, drained: bool) -> np.ndarray:
    """Draw one edition. In the `drained` one, a canal has replaced the southern lake and its marsh."""
    canvas = Canvas(3, WIDTH)
    canvas.pen = 1.8
    streams = inked(canvas, [course(canvas, knots, 4) for knots in STREAMS], 2)
    dashed = [course(canvas, knots, 3) for knots in DASHED]
    black_stream = inked(canvas, [course(canvas, BLACK_STREAM, 3)], 1.7)
    water = (inked(canvas, [course(canvas, RIVER, 2)], 13) > 0.5) | blob(canvas, 795, 262, 62, 40)
    mere = blob(canvas, 700, 625, 58, 36)
    marsh = blob(canvas, 700, 615, 150, 80) & ~ndimage.binary_dilation(water | mere, iterations=4)
    wet = water | mere | (streams + black_stream + inked(canvas, dashed, 2) > 0.5)
    print_land(canvas, wet, ~water & ~mere & ~marsh)
    if drained:
        streams += inked(canvas, [course(canvas, CANAL)], 2.6)
    else:
        water |= mere
        dashes = patterns.line_at(np.arange(WIDTH) % 6 - 3.0, 1.1)[:, None] * (
            np.random.default_rng(0).random((WIDTH // 6, WIDTH // 18)) < 0.65
        ).repeat(6, axis=0).repeat(18, axis=1)
        canvas.print(dashes * marsh, BLUE)
    inside = patterns.signed_distance(water)
    canvas.print(np.clip(inside + 0.5, 0, 1), BLUE, 0.33)
    canvas.print(patterns.line_at(inside - 0.7, 1.5), BLUE)
    canvas.print((streams + inked(canvas, dashed, 1.9, (9, 5))) * ~water, BLUE)
    canvas.print(black_stream * ~water, BLACK)
    canvas.rng = np.random.default_rng(1)  # both editions get the same houses
    print_roads(canvas, ~ndimage.binary_dilation(wet, iterations=6))
    canvas.print(lettered(NAMES, ""), BLACK)
    blue_names = [("River Alder", 590, 432, 20), ("Long Mere", 865, 262, 18), ("Holt Beck", 42, 250, 16)]
    canvas.print(lettered(blue_names, "Italic"), BLUE)
    print_margin(canvas, year)

    canvas.rng = np.random.default_rng(year)
    aged = 1 + 0.012 * canvas.noise(200, 0.5)[..., None] * (1, 1.3, 2) + 0.008 * canvas.noise(3)[..., None]
    scan = ndimage.gaussian_filter(canvas.image * paper * aged, 0.5, axes=(0, 1))
    return np.clip(scan[:HEIGHT] * 255, 0, 255).astype(np.uint8)


if __name__ == "__main__":
    for year, paper, drained in ((1890, (0.94, 0.89, 0.77), False), (1950, (0.96, 0.94, 0.87), True)):
        write_jpeg_tiff(SAMPLES / f"water/sheet_{year}.tif", draw(year, paper, drained), CRS, TRANSFORM, 82)
    clicks = shapely.LineString([TRANSFORM @ knot for knot in BLACK_STREAM])
    gpd.GeoDataFrame({"label": ["water"]}, geometry=[clicks], crs=CRS).to_file(
        SAMPLES / "water/prompts.geojson"
    )
