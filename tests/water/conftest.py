from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from layermill import water

PAPER, BLUE, BLACK, BROWN = (236, 226, 200), (90, 150, 200), (35, 32, 30), (190, 120, 70)


def _draw_water(pen, ink):
    pen.line([(40, 420), (300, 400), (660, 440)], ink, 30)  # a river from side to side
    pen.line([(200, 100), (220, 250), (210, 405)], ink, 3)  # its tributary
    pen.ellipse((430, 120, 550, 220), ink)  # a lake
    pen.line([(490, 215), (500, 300), (480, 415)], ink, 3)  # its outflow


def draw_map(ink=BLUE, paper=PAPER, *, wet=True, more=None):
    """A framed 700 x 640 sheet with contours, a grid and a stamp in the margin; and its true water."""
    image, truth = Image.new("RGB", (700, 640), paper), Image.new("1", (700, 640))
    pen = ImageDraw.Draw(image)
    for radius in range(20, 90, 14):
        pen.ellipse((330 - radius, 200 - radius, 330 + radius, 200 + radius), outline=BROWN, width=2)
    if wet:
        _draw_water(pen, ink)
        _draw_water(ImageDraw.Draw(truth), 1)
    if more:
        more(pen)
    pen.line([(40, 320), (660, 320)], BLACK, 2)
    pen.line([(580, 40), (580, 540)], (220, 70, 160), 6)
    pen.rectangle((39, 39, 661, 541), outline=BLACK, width=2)
    pen.rectangle((300, 575, 420, 620), ink)
    noise = np.random.default_rng(0).normal(0, 1.5, (640, 700, 3))
    scan = (np.asarray(image.filter(ImageFilter.GaussianBlur(0.5))) + noise).clip(0, 255).astype(np.uint8)
    return SimpleNamespace(scan=scan, truth=np.asarray(truth))


@pytest.fixture(scope="session")
def draw():
    return draw_map


@pytest.fixture(scope="session")
def winding():
    def course(start, end, swing=12):
        """Points 2 px apart along a meandering line."""
        start, end = np.array(start), np.array(end)
        length = np.hypot(*(end - start))
        along = np.arange(0, length, 2)[:, None]
        aside = swing * (0.7 * np.sin(along / 17) + 0.3 * np.sin(along / 7))
        direction = (end - start) / length
        return [tuple(point) for point in start + along * direction + aside * direction[::-1] * (1, -1)]

    return course


@pytest.fixture(scope="session")
def sheet():
    return draw_map()


@pytest.fixture(scope="session")
def found(sheet):
    return water.run(sheet.scan)


@pytest.fixture(scope="session")
def iou():
    return lambda first, second: (first & second).sum() / (first | second).sum()
