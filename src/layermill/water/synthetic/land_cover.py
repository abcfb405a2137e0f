"""What covers dry land: printed tints, hand-laid washes, fields, trees and boundary bands."""

import numpy as np
from scipy import ndimage

from layermill.water.synthetic import paths, patterns, styles
from layermill.water.synthetic.canvas import Canvas
from layermill.water.synthetic.strokes import (
    boxes,
    draw_line,
    draw_outlines,
    draw_segments,
    filled,
)
from layermill.water.synthetic.styles import Style


def print_tints(canvas: Canvas, style: Style, land: np.ndarray) -> None:
    """Colour woods, meadows and estates. Many are outlined and green, and so look much like lakes."""
    by_hand = style.process == "tinted"
    bare = land.copy()
    for _ in range(canvas.pick([2, 3, 4, 5] if by_hand else [0, 0, 1, 1, 1, 2, 3])):
        region = _estates(canvas) if canvas.chance(0.6 if by_hand else 0.25) else canvas.patch(-1, 1.2)
        if by_hand and canvas.chance(0.3):  # a meadow along the river
            region = ndimage.maximum_filter(~land, int(canvas.between(12, 70))) & canvas.patch(-1.5, 0)
        region &= bare
        bare &= ~region
        if by_hand:
            texture = 1 + canvas.uniform(0.05, 0.25) * canvas.noise(canvas.between(20, 90), 0.4)
        else:
            texture = patterns.screen(canvas)
        if style.coloured:
            ink = canvas.colour(styles.WASHES, 0.015) if by_hand else canvas.colour(styles.TINTS, 0.025)
            tint = ndimage.uniform_filter(
                region.astype(np.float32), canvas.pick([2, 2, 3, 7]) if by_hand else 2
            )
            canvas.print(tint * texture, ink, canvas.uniform(0.4, 1))
        elif canvas.chance(0.2):
            canvas.print(region, style.dark, canvas.uniform(0.05, 0.25))
        if canvas.chance(0.6 if by_hand else 0.3):
            edge = region & ~ndimage.binary_erosion(region, border_value=1)
            dotted = not style.coloured or canvas.chance(0.3)
            canvas.print(
                edge * (canvas.noise(3) > 0) if dotted else edge, style.dark, min(canvas.pen * 0.6, 1)
            )
        if by_hand and canvas.chance(0.3):  # a park, shaded with the pen
            strokes = patterns.signs(canvas, "tick", canvas.spaced(canvas.between(1.2, 3.2), region))
            canvas.print(strokes, style.dark, canvas.uniform(0.4, 0.9))
        elif canvas.shows(0.4):
            _print_plants(canvas, style, region)


def _estates(canvas: Canvas) -> np.ndarray:
    centres = canvas.spots(canvas.count(1, 2, 4, 9) + 1)
    sizes = canvas.between(25, 200) * canvas.rng.uniform(0.3, 1.6, (len(centres), 2))
    corners = boxes(centres, sizes, canvas.rng.normal(canvas.uniform(0, 3), 0.3, len(centres)))
    return filled(canvas.side, corners + canvas.rng.normal(0, sizes.mean() * 0.12, corners.shape)) > 0.5


def _print_plants(canvas: Canvas, style: Style, region: np.ndarray) -> None:
    green = style.coloured and canvas.chance(0.35)
    ink = canvas.colour([(0.25, 0.55, 0.25), (0.35, 0.55, 0.4)]) if green else style.dark
    if canvas.chance(0.25):
        canvas.print(patterns.stipple(canvas, region, canvas.between(2.5, 8)), ink)
    else:
        places = canvas.spaced(canvas.between(7, 35), region)
        canvas.print(patterns.signs(canvas, canvas.pick(list(patterns.SIGNS)), places), ink)


def print_vegetation(canvas: Canvas, style: Style, land: np.ndarray) -> None:
    """Scatter the signs of trees and grass."""
    for _ in range(2):
        if canvas.shows(0.6):
            _print_plants(canvas, style, canvas.patch(-1, 1) & land)


def print_fields(canvas: Canvas, style: Style, land: np.ndarray) -> None:
    """Print the fences between fields, or blocks of narrow plots."""
    plate = canvas.plate()
    width = canvas.pen * canvas.between(0.3, 1.1)
    grain = canvas.uniform(0, np.pi)
    if canvas.chance(0.55):
        plate += ~land
        wiggle = canvas.between(0.02, 0.3)
        for start in canvas.spots(canvas.count(4, 8, 16, 35)):  # each fence runs on until it meets another
            heading = canvas.rng.normal(grain, 0.15) + canvas.pick([0, np.pi / 2])
            halves = [paths.winding(canvas, 350, wiggle, start, heading + turn, 2) for turn in (0, np.pi)]
            back, forth = (paths.until(plate, half, 1) for half in halves)
            corners = np.vstack([back[::-1], forth])
            draw_line(plate, np.vstack([corners[:: canvas.pick([3, 25, 60])], corners[-1]]), width)
    else:
        for centre in canvas.spots(canvas.count(3, 6, 12, 25)):
            block = boxes(centre[None], canvas.rng.uniform(30, 150, (1, 2)), canvas.rng.normal(grain, 0.4))
            plate *= 1 - filled(canvas.side, block)
            draw_outlines(plate, block, width)
            first, second, third, fourth = block[0]
            shares = canvas.rng.random((canvas.rng.integers(4, 25), 1))
            draw_segments(plate, first + shares * (second - first), fourth + shares * (third - fourth), width)
    canvas.print(plate * (land & canvas.patch(-2.5, 0)), style.dark, canvas.uniform(0.55, 1.2))


def print_boundary(canvas: Canvas, style: Style) -> None:
    """Print a border as a heavy broken line, with a band of colour along it."""
    course = paths.winding(canvas, 900, canvas.between(0.1, 0.7))
    line = canvas.plate()
    dashes = [1.6 * length for length in paths.dash_pattern(canvas)]
    draw_line(line, course, canvas.pen * canvas.between(1, 2.2), dashes)
    pillars = course[canvas.rng.integers(len(course), size=canvas.pick([0, 5]))]
    canvas.print(line + patterns.signs(canvas, "pillar", pillars), style.dark)
    for _ in range(canvas.pick([1, 1, 2]) * style.coloured):
        band = canvas.plate()
        width = canvas.pen * canvas.between(3, 14)
        draw_line(band, course[::3] + canvas.rng.normal(0, width / 2.5, 2), width)
        canvas.print(band, canvas.colour(styles.BANDS, 0.015), canvas.uniform(0.5, 1))
