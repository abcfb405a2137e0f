"""Lines and shapes on a plate, with smooth edges. Points are (x, y), and pixel centres are whole numbers."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from layermill.gis.kernels import inline, kernel

#: Long segments are inked in pieces of this many pixels, so that little empty paper is visited.
_PIECE = 12


def draw_segments(plate: np.ndarray, starts: np.ndarray, ends: np.ndarray, widths: ArrayLike) -> None:
    """Ink straight segments with round ends. A segment of no length is a dot."""
    segments = np.empty((starts.size // 2, 5))
    segments[:, 0:2] = starts.reshape(-1, 2)
    segments[:, 2:4] = ends.reshape(-1, 2)
    segments[:, 4] = widths
    _ink_segments(plate, segments)


def draw_line(plate: np.ndarray, points: np.ndarray, width: ArrayLike, dashes: Sequence[float] = ()) -> None:
    """Ink a line.

    Parameters
    ----------
    plate : ndarray
        It is changed in place.
    points : ndarray
        (n, 2). For dashes they must be a pixel apart.
    width : float or ndarray
        One width, or one for each point.
    dashes : sequence of float
        The lengths of ink and gap in turn, which repeat.
    """
    widths = np.broadcast_to(width, len(points))[:-1]
    if dashes:
        ends = np.cumsum(dashes)
        in_gap = np.searchsorted(ends, np.arange(len(widths)) % ends[-1], side="right") % 2
        widths = widths * (1 - in_gap)
    draw_segments(plate, points[:-1], points[1:], widths)


def draw_outlines(plate: np.ndarray, rings: np.ndarray, width: float) -> None:
    """Ink the sides of polygons, given as (polygons, corners, 2)."""
    draw_segments(plate, rings, np.roll(rings, 1, axis=1), width)


def filled(side: int, rings: Iterable[np.ndarray]) -> np.ndarray:
    """Return a plate with polygons filled in."""
    doubled = Image.new("L", (2 * side, 2 * side))
    pen = ImageDraw.Draw(doubled)
    for ring in rings:
        pen.polygon((2 * ring + 1).ravel().tolist(), 255)
    return np.asarray(doubled.reduce(2), np.float32) / 255


def boxes(centres: np.ndarray, sizes: np.ndarray, angles: ArrayLike) -> np.ndarray:
    """Return the corners, (n, 4, 2), of rectangles with (length, breadth) `sizes`, turned by radians."""
    along = direction(np.broadcast_to(angles, len(centres)))
    across = along[:, ::-1] * (-1, 1)
    half_axes = np.stack([along, across], axis=1) * sizes[..., None] / 2
    return centres[:, None] + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ half_axes


def direction(angles: ArrayLike) -> np.ndarray:
    """Return the unit vectors at angles from the x axis."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def headings(points: np.ndarray) -> np.ndarray:
    """Return the angle in which a line runs at each of its points."""
    steps = np.gradient(points, axis=0)
    return np.arctan2(steps[:, 1], steps[:, 0])


def normals(points: np.ndarray) -> np.ndarray:
    """Return the unit vector across a line at each of its points."""
    return direction(headings(points) + np.pi / 2)


@kernel
def _ink_segments(plate: np.ndarray, segments: np.ndarray) -> None:
    for x0, y0, x1, y1, width in segments:
        if width > 0:
            pieces = int(math.hypot(x1 - x0, y1 - y0) / _PIECE) + 1
            dx = (x1 - x0) / pieces
            dy = (y1 - y0) / pieces
            for piece in range(pieces):
                _ink_piece(plate, x0 + piece * dx, y0 + piece * dy, dx, dy, width)


@inline
def _ink_piece(plate: np.ndarray, x: float, y: float, dx: float, dy: float, width: float) -> None:
    reach = width / 2 + 0.5
    inverse_square = 1 / (dx * dx + dy * dy + 1e-9)
    left = max(math.ceil(x + min(dx, 0) - reach), 0)
    right = min(math.floor(x + max(dx, 0) + reach), plate.shape[1] - 1)
    top = max(math.ceil(y + min(dy, 0) - reach), 0)
    bottom = min(math.floor(y + max(dy, 0) + reach), plate.shape[0] - 1)
    for row in range(top, bottom + 1):
        for column in range(left, right + 1):
            along = min(max(((column - x) * dx + (row - y) * dy) * inverse_square, 0.0), 1.0)
            distance = math.sqrt((column - x - along * dx) ** 2 + (row - y - along * dy) ** 2)
            plate[row, column] = max(plate[row, column], min(reach - distance, width, 1.0))
