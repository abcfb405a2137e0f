"""Hills that agree with the drainage, shown by contours, hachures or shading, and glaciers on them."""

import numpy as np
from scipy import ndimage

from layermill.water.synthetic.canvas import Canvas, values_at
from layermill.water.synthetic.patterns import line_at
from layermill.water.synthetic.strokes import draw_segments
from layermill.water.synthetic.styles import Style


def print_relief(canvas: Canvas, style: Style, wet: np.ndarray, land: np.ndarray) -> None:
    """Print hills on `land`, with their valleys along the mask `wet`."""
    height = _terrain(canvas, wet)
    down, across = np.gradient(height)
    slope = np.hypot(down, across) + 1e-3
    engraved = style.process != "colour"
    if canvas.chance(0.5 if style.process == "tinted" else 0.88):
        contours = _contours(canvas, height, slope, 6 if style.brown is style.dark else 3)
        if style.process == "colour" and canvas.chance(0.06):
            ice = canvas.patch(-0.3, 0.8) & land & ~ndimage.maximum_filter(wet, 15)
            canvas.erase(ice)
            canvas.print(contours * ice, style.blue)
            land = land & ~ice
        canvas.print(contours * land, style.brown, canvas.uniform(0.6, 1))
    if canvas.chance(0.3 if style.process == "tinted" else 0.15):
        shade = np.clip(down / slope.mean() * canvas.uniform(0.1, 0.3), 0, 0.55)
        grey = canvas.colour([(0.4, 0.39, 0.38), (0.45, 0.42, 0.47), (0.5, 0.42, 0.33)], 0.01)
        canvas.print(shade * land, grey if style.coloured else style.dark)
    if canvas.shows(0.3 if engraved else 0.15):
        downhill = np.dstack([across / slope, down / slope])
        canvas.print(_hachures(canvas, downhill, canvas.patch(-0.8, 0.8) & ~wet) * land, style.brown)


def _terrain(canvas: Canvas, wet: np.ndarray) -> np.ndarray:
    hills = 30 * canvas.noise(canvas.between(70, 250), canvas.between(0.05, 0.25))
    if not wet.any():
        return hills
    from_water = ndimage.distance_transform_edt(~wet).astype(np.float32)
    valleys = ndimage.gaussian_filter(from_water, canvas.between(1, 4)) ** 0.85
    return hills + valleys * canvas.between(0.3, 2.5)


def _contours(canvas: Canvas, height: np.ndarray, slope: np.ndarray, closest: float) -> np.ndarray:
    """Return contours that are typically at least `closest` pens apart."""
    interval = float(np.median(slope[::8, ::8])) * canvas.pen * canvas.between(closest, 40)
    level = np.rint(height / interval)
    index_contour = (level.astype(int) % 5 == 0) * np.float32(canvas.pick([0, 1]))
    width = canvas.pen * canvas.between(0.4, 0.85) * (1 + index_contour)
    lines = line_at((height - level * interval) / slope, width)
    return lines * (canvas.noise(8) > -0.6) if canvas.chance(0.15) else lines


def _hachures(canvas: Canvas, downhill: np.ndarray, steep: np.ndarray) -> np.ndarray:
    plate = canvas.plate()
    tops = canvas.spots(canvas.count(canvas.between(4000, 14000) / canvas.pen**2), steep)
    feet = tops + values_at(downhill, tops) * canvas.pen * canvas.between(3, 7)
    draw_segments(plate, tops, feet, canvas.pen * canvas.between(0.35, 0.7))
    return plate
