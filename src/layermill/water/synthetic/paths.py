"""The courses of lines: winding ones for streams, and surveyed ones for roads. Points are a pixel apart."""

import numpy as np

from layermill.water.synthetic.canvas import Canvas, Chance, values_at
from layermill.water.synthetic.strokes import direction


def wave(chance: Chance, count: int, span: float) -> np.ndarray:
    """Return `count` values that wander about 0, with a new course every `span` of them."""
    knots = chance.rng.standard_normal(int(count / span) + 2)
    return np.interp(np.arange(count) / span, np.arange(len(knots)), knots)


def winding(
    chance: Chance,
    length: float,
    wiggle: float,
    start: np.ndarray | None = None,
    heading: float | None = None,
    bend: float = 1.0,
) -> np.ndarray:
    """Return a winding line. Without a `start`, its middle lies somewhere on the chip.

    `wiggle` is the typical swing of its heading in radians, and `bend` scales the length of the swings.
    """
    count = max(int(length), 8)
    swings = wave(chance, count, bend * chance.between(12, 40))
    swings += chance.uniform(0.3, 1) * wave(chance, count, bend * chance.between(3, 10))
    return _walk(chance, 0.3 * wave(chance, count, 150) + 0.6 * wiggle * swings, start, heading)


def meandering(chance: Chance, length: float, wavelength: float) -> np.ndarray:
    """Return a line whose heading swings like a sine, as a lowland river's does."""
    count = max(int(length), 8)
    phase = np.cumsum(np.exp(0.5 * wave(chance, count, wavelength / 2))) * 2 * np.pi / wavelength
    swing = chance.uniform(0.5, 1.2) * (1 + 0.4 * wave(chance, count, wavelength))
    return _walk(chance, 0.4 * wave(chance, count, 2 * wavelength) + swing * np.sin(phase), None, None)


def surveyed(chance: Chance, length: float) -> np.ndarray:
    """Return a line of straight reaches with corners between them."""
    count = max(int(length), 8)
    corners = chance.rng.random(count) < 1 / chance.between(40, 300)
    return _walk(chance, np.cumsum(corners * chance.rng.normal(0, 0.5, count)), None, None)


def linking(chance: Chance, start: np.ndarray, end: np.ndarray, wiggle: float) -> np.ndarray:
    """Return a gently winding line from one point to another."""
    span = complex(*(end - start))
    course = winding(chance, 1.05 * abs(span), wiggle, np.zeros(2), bend=chance.between(2, 4.5)) @ (1, 1j)
    course *= span / course[-1]
    return start + np.column_stack([course.real, course.imag])


def until(taken: np.ndarray, course: np.ndarray, free: int = 8) -> np.ndarray:
    """Cut a line where it first meets a plate's ink, beyond its first `free` points."""
    on_chip = ((course >= 0) & (course < len(taken))).all(axis=1)
    met = np.flatnonzero((on_chip & (values_at(taken, course) > 0.3))[free:])
    return course[: free + met[0] + 1] if len(met) else course


def dash_pattern(canvas: Canvas) -> list[float]:
    """Return the lengths of ink and gap for dashes, alone or with up to three dots between them."""
    unit = max(canvas.pen, 1.3)
    dash = canvas.between(2.2, 10) * unit
    gap = canvas.between(1.4, 3.4) * unit
    dots = canvas.pick([0, 0, 0, 1, 2, 3, 3])
    return [dash * (1.5 if dots else 1), gap, *[1, gap] * dots]


def _walk(chance: Chance, turns: np.ndarray, start: np.ndarray | None, heading: float | None) -> np.ndarray:
    if heading is None:
        heading = chance.uniform(0, 2 * np.pi)
    points = direction(heading + turns).cumsum(axis=0)
    if start is None:
        start = chance.spots(1)[0] - points[len(points) // 2]
    return points + start
