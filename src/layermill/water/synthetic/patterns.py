"""Plates that cover an area: rulings, screens, stipple, grids and small repeated signs."""

import numpy as np
from scipy import ndimage

from layermill.water.synthetic.canvas import Canvas
from layermill.water.synthetic.strokes import direction, draw_segments


def distance_along(side: int, angle: float) -> np.ndarray:
    """Return each pixel's coordinate in the direction `angle`, where 0 is down the rows."""
    pixels = np.arange(side, dtype=np.float32)
    return pixels[:, None] * np.float32(np.cos(angle)) + pixels * np.float32(np.sin(angle))


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """Return the smoothed distance to a mask's edge, positive inside."""
    edge = mask & ~ndimage.binary_erosion(mask, border_value=1)
    distance = ndimage.distance_transform_edt(~edge)  # with no edge, from a corner
    return ndimage.gaussian_filter(np.where(mask, distance + 0.5, 0.5 - distance).astype(np.float32), 0.7)


def line_at(distance: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """Return a plate with a line where `distance` is 0."""
    return np.clip(width / 2 + 0.5 - np.abs(distance), 0, np.minimum(width, 1))


def ruling(canvas: Canvas, angle: float, period: float, width: float) -> np.ndarray:
    """Return parallel lines, which are level at an `angle` of 0."""
    phase = distance_along(canvas.side, angle) / period + canvas.uniform(0, 1)
    return line_at((phase - np.rint(phase)) * period, width)


def grid(canvas: Canvas, angle: float, period: float, width: float) -> np.ndarray:
    """Return two rulings at right angles."""
    return np.maximum(ruling(canvas, angle, period, width), ruling(canvas, angle + np.pi / 2, period, width))


def screen(canvas: Canvas) -> np.ndarray:
    """Return a flat, ruled, dotted or grainy tint whose mean is about 1."""
    angle = canvas.pick([0, 0, np.pi / 4, canvas.uniform(0, 3)])
    period = canvas.between(2.2, 3.2) * max(canvas.pen / 1.5, 1)
    kind = canvas.pick(["flat", "flat", "flat", "ruled", "dotted", "grainy"])
    if kind == "ruled":
        return 0.2 + 1.6 * ruling(canvas, angle, period, period / 2)
    if kind == "dotted":
        return 0.2 + 2.4 * (1 - grid(canvas, angle, period, period * 0.4))
    if kind == "grainy":
        return np.maximum(1 + canvas.uniform(0.1, 0.4) * canvas.noise(canvas.between(1.5, 3)), 0)
    return canvas.plate() + 1


def stipple(canvas: Canvas, where: np.ndarray, spacing: float) -> np.ndarray:
    """Return dots about `spacing` pens apart."""
    plate = canvas.plate()
    dots = canvas.spaced(spacing, where)
    draw_segments(plate, dots, dots, canvas.pen * canvas.between(0.6, 1.2))
    return plate


def _ring(radius: float, tall: float = 1.0, lift: float = 0.0) -> np.ndarray:
    corners = direction(np.linspace(0, 2 * np.pi, 9)) * (radius, radius * tall) - (0, lift)
    return np.hstack([corners[:-1], corners[1:]])


#: Each sign is rows of (x0, y0, x1, y1), in pens.
SIGNS = {
    "ring": _ring(1.6),
    "pillar": _ring(2.6),
    "tree": np.vstack([_ring(1.8, 1, 3), [(0, -1.2, 0, 1.5), (0, 1.5, 2, 1.5)]]),
    "poplar": np.vstack([_ring(1.2, 2.2, 3), [(0, -0.4, 0, 1)]]),
    "fir": np.array([(0, -4, 0, 2), (0, -4, -1.5, -1), (0, -4, 1.5, -1), (0, -2, -2, 1), (0, -2, 2, 1)]),
    "tuft": np.array([(ray, 0, ray * 1.4, abs(ray) * 0.7 - 3) for ray in range(-2, 3)]),
    "grass": np.array([(-0.8, 0, -0.8, -2), (0.8, 0, 0.8, -2)]),
    "cross": np.array([(-2, 0, 2, 0), (0, -2, 0, 2)]),
    "tick": np.array([(0, 0, 1.5, -2.5)]),
    "scrub": _ring(1.4)[2:7],
}


def signs(canvas: Canvas, kind: str, places: np.ndarray) -> np.ndarray:
    """Return a plate with one of `SIGNS` at each place."""
    plate = canvas.plate()
    shape = SIGNS[kind] * canvas.pen * canvas.between(0.7, 1.4)
    starts = places[:, None] + shape[:, :2]
    ends = places[:, None] + shape[:, 2:]
    draw_segments(plate, starts, ends, canvas.pen * canvas.between(0.45, 0.9))
    return plate
