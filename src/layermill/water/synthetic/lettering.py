"""Made-up names and numbers, in the fonts that come with matplotlib and any others that are given."""

import functools
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from layermill.water.synthetic.canvas import Canvas
from layermill.water.synthetic.strokes import headings

_BUNDLED_FONTS = (
    "STIXGeneral*",
    "DejaVuSerif.*",
    "DejaVuSerif-Italic.*",
    "DejaVuSans.*",
    "DejaVuSans-Oblique.*",
)
_LATIN = "aabcdeefghiiklmnooprstuvwy"
_ALPHABETS = (
    _LATIN,
    _LATIN,
    _LATIN.upper(),
    "0123456789",
    "абвгдезиклмнопрстуя",
    "山川田村上下中島原野大小北南新町沢池谷",
)
_NO_SUCH_LETTER = "\uffff"


@functools.cache
def find_fonts(folder: Path | None = None) -> tuple[Path, ...]:
    """Return matplotlib's text fonts, and the TrueType and OpenType files in `folder`."""
    bundled = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [path for pattern in _BUNDLED_FONTS for path in sorted(bundled.glob(pattern))]
    return (*fonts, *(sorted(folder.glob("*.[ot]tf")) if folder else ()))


def lettering(
    canvas: Canvas, fonts: Sequence[Path], count: int, along: Sequence[np.ndarray] = (), scale: float = 1
) -> np.ndarray:
    """Return a plate of `count` words, of which many follow the lines in `along`."""
    plate = Image.new("L", (canvas.side, canvas.side))
    for _ in range(count):
        huge = canvas.chance(0.04)
        size = canvas.pen * (canvas.between(15, 45) if huge else scale * canvas.between(4.5, 14))
        word = _word(canvas, canvas.pick(fonts), size)
        centre = canvas.spots(1)[0]
        degrees = 0 if canvas.chance(0.65) else canvas.uniform(-90, 90)
        if along and canvas.chance(0.6):
            line = canvas.pick(along)[::7]
            at = canvas.rng.integers(len(line))
            centre = line[at] + canvas.rng.normal(0, size * 0.7, 2)
            degrees = (90 - np.degrees(headings(line)[at])) % 180 - 90
        word = word.rotate(degrees, Image.Resampling.BILINEAR, expand=True).reduce(2)
        plate.paste(255, (int(centre[0]) - word.width // 2, int(centre[1]) - word.height // 2), word)
    return np.asarray(plate, np.float32) / 255


def _word(canvas: Canvas, path: Path, size: float) -> Image.Image:
    """Set a word at twice its size."""
    font = _font(path, max(round(size), 7) * 2)
    letters = canvas.rng.choice(list(canvas.pick(_alphabets(path))), canvas.rng.integers(1, 10))
    text = (" " * canvas.pick([0, 0, 0, 0, 1, 3])).join(letters)
    text = text[0].upper() + text[1:]
    image = Image.new("L", (int(font.getlength(text) + font.size), int(font.size * 1.6)))
    ImageDraw.Draw(image).text((font.size // 3, 0), text, 255, font)
    return image


@functools.lru_cache(maxsize=512)
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@functools.cache
def _alphabets(path: Path) -> list[str]:
    """Return the alphabets that a font has."""
    font = _font(path, 16)
    missing = bytes(font.getmask(_NO_SUCH_LETTER))
    return [letters for letters in _ALPHABETS if bytes(font.getmask(letters[0])) != missing] or [_LATIN]
