"""Hills that agree with the drainage, shown by contours, hachures or shading, and glaciers on them."""

import numpy as np
from scipy import ndimage

from layermill.water.synthetic.canvas import Canvas, values_at
from layermill.water.synthetic.patterns import line_at
from layermill.water.synthetic.strokes import draw_segments
from layermill.water.synthetic.styles import Style


def print_relief(canvas: Canvas, style: Style, from_water: np.ndarray, land: np.ndarray) -> None:
    """Print hills on `land`, with their valleys where the distance `from_water` is 0."""
    height = _terrain(canvas, from_water)
    if canvas.chance(0.6):  # gullies, which make contours wind as streams do
        span = canvas.pen * canvas.between(5, 16)
        aside = span * canvas.between(0.08, 0.3) * canvas.noise(span, 0.3)
        height += aside * np.median(np.hypot(*np.gradient(height[::4, ::4], 4)))
    down, across = np.gradient(height)
    slope = np.hypot(down, across) + 1e-3
    contoured = canvas.chance({"colour": 0.88, "tinted": 0.5, "black": 0.75}[style.process])
    if contoured:
        contours = _contours(canvas, height, slope, 2.5, 36)
        if style.process == "colour" and canvas.chance(0.06):
            ice = canvas.patch(-0.3, 0.8) & land & (from_water > 7)
            canvas.erase(ice)
            canvas.print(contours * ice, style.blue)
            land = land & ~ice
        if canvas.chance(0.2):  # a scarp between plains, whose bunched lines look like a river's
            level = np.quantile(height[::8, ::8], canvas.uniform(0.3, 0.9))
            reach = float(np.median(slope[::8, ::8])) * canvas.pen * canvas.between(5, 25)
            contours = _contours(canvas, height, slope, 2, 4) * (np.abs(height - level) < reach)
        canvas.print(contours * land, style.brown, canvas.uniform(0.6, 1))
    if canvas.chance(0.3 if style.process == "tinted" else 0.15):
        shade = np.clip(down / slope.mean() * canvas.uniform(0.1, 0.3), 0, 0.55)
        grey = canvas.colour([(0.4, 0.39, 0.38), (0.45, 0.42, 0.47), (0.5, 0.42, 0.33)], 0.01)
        canvas.print(shade * land, grey if style.coloured else style.dark)
    if canvas.shows(0.08 if contoured else 0.9):
        downhill = np.dstack([across / slope, down / slope])
        steep = canvas.patch(-1.5, 0.8) & (from_water > canvas.pen * canvas.between(1, 8))
        canvas.print(_hachures(canvas, downhill, steep) * land, style.brown)


def _terrain(canvas: Canvas, from_water: np.ndarray) -> np.ndarray:
    hills = 30 * canvas.noise(canvas.between(70, 250), canvas.between(0.05, 0.25))
    valleys = ndimage.gaussian_filter(from_water, canvas.between(1, 4)) ** 0.85
    return hills + valleys * canvas.between(0.3, 2.5)


def _contours(
    canvas: Canvas, height: np.ndarray, slope: np.ndarray, closest: float, farthest: float
) -> np.ndarray:
    """Return contours that are typically from `closest` to `farthest` pens apart."""
    interval = float(np.median(slope[::8, ::8])) * canvas.pen * canvas.between(closest, farthest)
    level = np.rint(height / interval)
    index_contour = (level.astype(int) % 5 == 0) * np.float32(canvas.pick([0, 0.7, 1.3]))
    width = canvas.pen * canvas.between(0.4, 1) * (1 + index_contour)
    lines = line_at((height - level * interval) / slope, width)
    return lines * (canvas.noise(8) > -0.6) if canvas.chance(0.15) else lines


def _hachures(canvas: Canvas, downhill: np.ndarray, steep: np.ndarray) -> np.ndarray:
    plate = canvas.plate()
    tops = canvas.spaced(canvas.between(2, 4.5), steep)
    feet = tops + values_at(downhill, tops) * canvas.pen * canvas.between(3, 7)
    steepness = np.exp(0.4 * values_at(canvas.noise(40), tops))
    draw_segments(plate, tops, feet, canvas.pen * canvas.between(0.3, 0.65) * steepness)
    return plate
