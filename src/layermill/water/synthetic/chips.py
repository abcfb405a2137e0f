"""One made-up chip, from bare paper to scan, with the class of every pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from layermill.water.net.unet import AREA, DASHED, MARSH, OTHER, STREAM
from layermill.water.synthetic import culture, furniture, land_cover, patterns, scanning, water_signs
from layermill.water.synthetic.canvas import USUAL_SIDE, Canvas
from layermill.water.synthetic.hydrography import Waters, lay_out_waters
from layermill.water.synthetic.lettering import find_fonts, lettering
from layermill.water.synthetic.relief import print_relief
from layermill.water.synthetic.strokes import draw_line
from layermill.water.synthetic.styles import Style, choose_style

#: A hairline is labelled this wide, so that its label is unbroken.
_NARROWEST_LABEL = 3.0


@dataclass(frozen=True)
class Chip:
    """A made-up scan and the truth about it.

    Attributes
    ----------
    image : ndarray
        (side, side, 3) of uint8.
    labels : ndarray
        (side, side) of the network's classes. A stream is labelled across its gaps and under bridges.
    paper : ndarray
        The RGB colour of bare paper, from 0 to 1.
    black_streams : bool
        Whether black lines may be streams.
    """

    image: np.ndarray
    labels: np.ndarray
    paper: np.ndarray
    black_streams: bool


def draw_chip(
    seed: int, side: int = USUAL_SIDE, *, process: str | None = None, fonts: Path | None = None
) -> Chip:
    """Draw a piece of a map that never was.

    Parameters
    ----------
    seed : int
        The same seed, with the same other arguments, gives the same chip.
    side : int
        Its width and height in pixels.
    process : {'colour', 'tinted', 'black'}, optional
        Printed in colours, tinted by hand, or printed in black. By default the seed chooses.
    fonts : Path, optional
        A folder of fonts to letter with, besides matplotlib's.

    Returns
    -------
    Chip
        The scan and its labels.
    """
    canvas = Canvas(seed, side)
    style = choose_style(canvas, process)
    if style.black_streams:  # a run enlarges such a sheet if its lines are thin
        canvas.pen = canvas.between(1.45, 2.9)
    typefaces = find_fonts(fonts)
    waters = lay_out_waters(canvas, style)
    labels = _label(canvas, waters)
    _print_ground(canvas, style, waters, labels)
    _print_names(canvas, style, waters, typefaces)
    furniture.print_grids(canvas, style)
    if canvas.chance(0.05):  # ground that was left unmapped
        blank = canvas.noise(400) > -0.8
        canvas.erase(blank)
        labels[blank] = OTHER
    elif canvas.chance(0.06):
        labels[furniture.print_margin(canvas, style, typefaces)] = OTHER
    elif canvas.chance(0.03):
        furniture.print_stamp(canvas, typefaces)
    scanning.age(canvas)
    paper = style.paper.copy()
    image = scanning.scan(canvas, paper, enlarged=canvas.chance(0.3 if style.black_streams else 0.08))
    if not style.coloured and canvas.chance(0.4):  # scanned in grey
        image[:] = image[..., 1:2]
        paper[:] = paper[1]
    if canvas.chance(0.05):
        _cut_off(canvas, image, labels)
    return Chip(image, labels, paper, style.black_streams)


def _label(canvas: Canvas, waters: Waters) -> np.ndarray:
    labels = np.where(waters.marsh, MARSH, OTHER).astype(np.uint8)
    for code in (DASHED, STREAM):
        plate = canvas.plate()
        for stream in waters.streams:
            if stream.dashed == (code == DASHED):
                draw_line(plate, stream.points, np.maximum(stream.widths, _NARROWEST_LABEL))
        labels[plate > 0.45] = code
    labels[waters.area] = AREA
    return labels


def _print_ground(canvas: Canvas, style: Style, waters: Waters, labels: np.ndarray) -> None:
    land = ~waters.area & ~waters.sand
    is_wet = (labels != OTHER) & (labels != MARSH)
    from_water = ndimage.distance_transform_edt(~is_wet).astype(np.float32)  # with none, from a corner
    clear = land & ~waters.marsh & (from_water > 2 * canvas.pen)  # signs keep off the water
    land_cover.print_tints(canvas, style, land)
    if canvas.chance(0.65 if style.coloured else 0.55):
        print_relief(canvas, style, from_water, land)
    if canvas.chance(0.75 if style.process == "tinted" else 0.27):
        land_cover.print_fields(canvas, style, land)
    land_cover.print_vegetation(canvas, style, clear)
    water_signs.print_marsh(canvas, style, waters)
    water_signs.print_sand(canvas, style, waters)
    water_signs.print_open_water(canvas, style, waters)
    water_signs.print_banks(canvas, style, waters, from_water)
    roadways = culture.print_roads(canvas, style, land)
    water_signs.print_streams(canvas, style, waters, roadways)
    culture.print_settlements(canvas, style, clear)
    if canvas.chance(0.15):
        land_cover.print_boundary(canvas, style)


def _print_names(canvas: Canvas, style: Style, waters: Waters, fonts: Sequence[Path]) -> None:
    canvas.print(lettering(canvas, fonts, canvas.count(0, 1, 2, 4, 8)), style.dark)
    if canvas.chance(0.1):  # a title, in the densest ink on the sheet
        title = ndimage.maximum_filter(lettering(canvas, fonts, 2, scale=3.5), canvas.pick([1, 3, 5]))
        canvas.print(title, canvas.colour((0.14, 0.15, 0.18), 0.015))
    if canvas.chance(0.3):
        canvas.print(lettering(canvas, fonts, canvas.count(2, 8)), canvas.pick([style.red, style.brown]))
    if style.process == "colour" and canvas.chance(0.75):
        courses = [stream.points for stream in waters.streams]
        canvas.print(lettering(canvas, fonts, canvas.count(1, 3, 5, 9), courses), style.blue)
        wells = canvas.spots(canvas.count(0, 0, 2, 6))
        canvas.print(patterns.signs(canvas, canvas.pick(["ring", "cross"]), wells), style.blue)


def _cut_off(canvas: Canvas, image: np.ndarray, labels: np.ndarray) -> None:
    """Replace one side by the scanner's lid, or by the fill around a warped sheet."""
    distance = patterns.distance_along(canvas.side, canvas.pick([0, np.pi / 2, canvas.uniform(0, 2 * np.pi)]))
    outside = distance > np.quantile(distance[::8, ::8], canvas.uniform(0.4, 0.9))
    image[outside] = canvas.pick([0, 255, int(canvas.uniform(20, 230))])
    labels[outside] = OTHER
