"""What is on the sheet but not on the ground: grids, graph paper, margins and stamps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from layermill.water.synthetic import patterns, styles
from layermill.water.synthetic.canvas import Canvas
from layermill.water.synthetic.lettering import lettering
from layermill.water.synthetic.strokes import boxes, direction, draw_line, draw_outlines
from layermill.water.synthetic.styles import Style


def print_grids(canvas: Canvas, style: Style) -> None:
    """Print grids in any ink, blue among them, and the lines of graph paper."""
    angle = canvas.pick([0, 1, 1]) * canvas.rng.normal(0, 0.025)
    if canvas.chance(0.3):
        ink = canvas.colour(styles.GRID_INKS) if style.coloured and canvas.chance(0.3) else style.dark
        width = canvas.pen * canvas.between(0.4, 1.3)
        canvas.print(patterns.grid(canvas, angle, canvas.between(70, 600), width), ink)
    if style.coloured and canvas.chance(0.13):
        width = canvas.pen * canvas.between(0.4, 1.2)
        canvas.print(
            patterns.grid(canvas, angle, canvas.between(45, 500), width), style.blue, canvas.uniform(0.4, 1)
        )
    if style.coloured and canvas.chance(0.1):
        period = canvas.between(20, 80)
        paper = patterns.grid(canvas, angle, period, canvas.pen * canvas.between(0.6, 1.3))
        paper += canvas.pick([0, 0.3]) * patterns.grid(canvas, angle, period / 5, canvas.pen * 0.5)
        patchy = np.clip(1 + canvas.uniform(0.1, 0.5) * canvas.noise(canvas.between(4, 40)), 0, 2)
        canvas.print(paper * patchy, canvas.colour(styles.BLUES), canvas.uniform(0.2, 0.7))


def print_margin(canvas: Canvas, style: Style, fonts: Sequence[Path]) -> np.ndarray:
    """Cut the map off at a neat line, with a frame, notes and boxes beyond. Return the margin's mask."""
    angle = canvas.rng.integers(4) * np.pi / 2 + canvas.rng.normal(0, 0.01)
    beyond = patterns.distance_along(canvas.side, angle)
    beyond -= beyond.min() + canvas.uniform(0.1, 0.8) * canvas.side
    margin = beyond > 0
    canvas.erase(margin)
    frame = patterns.line_at(beyond, canvas.pen)
    for _ in range(canvas.pick([0, 1, 2, 3])):
        frame += patterns.line_at(beyond - canvas.between(4, 60), canvas.pen * canvas.between(0.6, 5))
    notes = lettering(canvas, fonts, canvas.count(3, 15, 40))
    centres = canvas.spots(canvas.count(0, 2, 6))
    sizes = canvas.rng.uniform((30, 4), (300, 50), (len(centres), 2))
    draw_outlines(notes, boxes(centres, sizes, 0), canvas.pen)
    canvas.print(frame + notes * margin, style.dark)
    if canvas.chance(0.5):
        print_stamp(canvas, fonts)
    return margin


def print_stamp(canvas: Canvas, fonts: Sequence[Path]) -> None:
    """Print a library's stamp: words in an oval or a box, unevenly inked."""
    plate = lettering(canvas, fonts, canvas.count(4, 9), scale=canvas.between(1, 2.5))
    centre = canvas.spots(1)
    size = canvas.rng.uniform((90, 60), (320, 200), (1, 2))
    width = canvas.pen * canvas.between(1, 3)
    if canvas.chance(0.5):
        draw_outlines(plate, boxes(centre, size, canvas.rng.normal(0, 0.4)), width)
    else:
        for scale in (0.5, canvas.uniform(0.3, 0.48)):
            draw_line(plate, centre + direction(np.linspace(0, 2 * np.pi, 80)) * size * scale, width)
    pressure = np.clip(0.7 + 0.3 * canvas.noise(40, 0.7), 0, 1)
    canvas.print(plate * pressure, canvas.colour(styles.STAMP_INKS))
