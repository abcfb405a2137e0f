"""Straight walls for one ragged ring: the cheapest of all ways to cut it into lines.

A wall costs its squared misfit plus a fixed price. Walls along or across the building's direction are
cheap and all others dear, so right angles appear where the outline bears them out, and only there.
Lengths are in tolerances, and rings are open: the first point is not repeated.
"""

import numpy as np

from layermill.gis.kernels import inline, kernel

_ALONG, _ACROSS, _FREE = range(3)
_SQUARE_PRICE = 2.0
_FREE_PRICE = 6.0
_SPACING = 0.6
_MOST_POINTS = 600
_CIRCLE_POINTS = 24
_X, _Y, _XX, _XY, _YY = range(5)


@inline
def _resampled(ring: np.ndarray) -> tuple[np.ndarray, float]:
    """Evenly spaced points round a closed ring, starting at a corner, and their spacing."""
    steps, start, furthest = len(ring) - 1, 0, 0.0
    middle_x, middle_y = ring[:-1, 0].mean(), ring[:-1, 1].mean()
    lengths = np.empty(steps)
    for at in range(steps):
        lengths[at] = np.hypot(ring[at + 1, 0] - ring[at, 0], ring[at + 1, 1] - ring[at, 1])
        reach = np.hypot(ring[at, 0] - middle_x, ring[at, 1] - middle_y)
        if reach > furthest:
            start, furthest = at, reach
    count = min(max(int(lengths.sum() / _SPACING), 16), _MOST_POINTS)
    points, spacing = np.empty((count, 2)), lengths.sum() / count
    at, along = start, spacing / 2
    for point in range(count):
        while along > lengths[at]:
            along, at = along - lengths[at], (at + 1) % steps
        for axis in range(2):
            points[point, axis] = ring[at, axis] + (ring[at + 1, axis] - ring[at, axis]) * along / lengths[at]
        along += spacing
    return points, spacing


@inline
def _turn(points: np.ndarray, angle: float) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    for at in range(len(points)):
        x, y = points[at, 0], points[at, 1]
        points[at, 0], points[at, 1] = x * cos - y * sin, x * sin + y * cos


@inline
def _running_sums(points: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(points) + 1, 5))
    for at in range(len(points)):
        x, y = points[at, 0], points[at, 1]
        for term, value in enumerate((x, y, x * x, x * y, y * y)):
            sums[at + 1, term] = sums[at, term] + value
    return sums


@inline
def _moments(sums: np.ndarray, start: int, end: int) -> tuple[float, float, float, float, float]:
    """The mean of a run of points, and its sums of squares and products about that mean."""
    count = end - start
    x, y = (sums[end, _X] - sums[start, _X]) / count, (sums[end, _Y] - sums[start, _Y]) / count
    xx = sums[end, _XX] - sums[start, _XX] - count * x * x
    xy = sums[end, _XY] - sums[start, _XY] - count * x * y
    return x, y, xx, xy, sums[end, _YY] - sums[start, _YY] - count * y * y


@kernel
def _cheapest_walls(sums: np.ndarray, spacing: float) -> np.ndarray:
    """Rows of (first point, end point, kind), by dynamic programming over where each wall ends."""
    count = len(sums) - 1
    # `entry[at, kind]`: the least cost of all before `at`, if a wall of that kind starts there.
    entry, previous = np.full((count + 1, 3), np.inf), np.zeros((count + 1, 3), np.int64)
    cost, first = np.full((count + 1, 3), np.inf), np.zeros((count + 1, 3), np.int64)
    entry[0] = 0.0
    for end in range(2, count + 1):
        for start in range(end - 1):
            _, _, xx, xy, yy = _moments(sums, start, end)
            free = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
            prices = yy * spacing + _SQUARE_PRICE, xx * spacing + _SQUARE_PRICE, free * spacing + _FREE_PRICE
            for kind in range(3):
                if entry[start, kind] + prices[kind] < cost[end, kind]:
                    cost[end, kind], first[end, kind] = entry[start, kind] + prices[kind], start
        for kind in range(3):
            for before in range(3):
                # Two parallel walls need a third between them.
                total = cost[end, before] + _SQUARE_PRICE * (kind == before != _FREE)
                if total < entry[end, kind]:
                    entry[end, kind], previous[end, kind] = total, before
    walls, made = np.empty((count, 3), np.int64), count
    end, kind = count, previous[count, _FREE]
    while end:
        made -= 1
        start = first[end, kind]
        walls[made, 0], walls[made, 1], walls[made, 2] = start, end, kind
        end, kind = start, previous[start, kind]
    return walls[made:]


@inline
def _line(sums: np.ndarray, wall: np.ndarray) -> tuple[float, float, float, float]:
    """A point on a wall, and its unit direction."""
    x, y, xx, xy, yy = _moments(sums, wall[0], wall[1])
    angle = 0.5 * np.arctan2(2 * xy, xx - yy) if wall[2] == _FREE else wall[2] * np.pi / 2
    return x, y, np.cos(angle), np.sin(angle)


@kernel
def _corners(points: np.ndarray, sums: np.ndarray, walls: np.ndarray, corners: np.ndarray) -> int:
    """Write where each wall meets the next, or a short step if they run almost parallel."""
    made = 0
    for at in range(len(walls)):
        x0, y0, dx0, dy0 = _line(sums, walls[at - 1])
        x1, y1, dx1, dy1 = _line(sums, walls[at])
        joint = walls[at, 0]
        x, y = (points[joint - 1, 0] + points[joint, 0]) / 2, (points[joint - 1, 1] + points[joint, 1]) / 2
        sine = dx0 * dy1 - dy0 * dx1
        along = ((x1 - x0) * dy1 - (y1 - y0) * dx1) / sine if abs(sine) > 0.05 else np.inf
        meets = np.hypot(x0 + along * dx0 - x, y0 + along * dy0 - y) < 1.5 + 4 * abs(sine)
        along = along if meets else (x - x0) * dx0 + (y - y0) * dy0
        corners[made, 0], corners[made, 1] = x0 + along * dx0, y0 + along * dy0
        made += 1
        if not meets:
            along = (x - x1) * dx1 + (y - y1) * dy1
            corners[made, 0], corners[made, 1] = x1 + along * dx1, y1 + along * dy1
            made += 1
    return made


@inline
def _circle(points: np.ndarray, corners: np.ndarray) -> int:
    """Write a circle if the points lie on one. Small blurred squares look round too, so those never count."""
    x, y = points[:, 0].mean(), points[:, 1].mean()
    total = squares = 0.0
    for at in range(len(points)):
        reach = np.hypot(points[at, 0] - x, points[at, 1] - y)
        total, squares = total + reach, squares + reach * reach
    radius = total / len(points)
    if radius < 3.5 or squares / len(points) - radius**2 > (0.035 * radius) ** 2:
        return 0
    for at in range(_CIRCLE_POINTS):
        angle = 2 * np.pi * at / _CIRCLE_POINTS
        corners[at, 0], corners[at, 1] = x + radius * np.cos(angle), y + radius * np.sin(angle)
    return _CIRCLE_POINTS


@kernel
def main_directions(xy: np.ndarray, starts: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """The direction of each closed ring's walls, up to a quarter turn: near its hint, unless that is NaN."""
    directions = np.zeros(len(hints))
    for ring in range(len(hints)):
        points, _ = _resampled(xy[starts[ring] : starts[ring + 1]])
        # Chords as complex numbers to the fourth power, for which a quarter turn is no turn.
        chords, span = np.empty(len(points), np.complex128), min(max(len(points) // 10, 4), 10)
        for at in range(len(points)):
            chord = complex(points[at, 0] - points[at - span, 0], points[at, 1] - points[at - span, 1])
            chords[at] = chord * chord * chord * chord
        pull = np.exp(4j * hints[ring])
        if np.isnan(hints[ring]):
            pull = 0j
            for at in range(0, len(chords), 1 + len(chords) // 32):
                bunch = _bunch(chords, chords[at], 0.9)
                pull = bunch if abs(bunch) > abs(pull) else pull
        for least_cosine in (0.3, 0.7, 0.85):
            pull = _bunch(chords, pull, least_cosine)
        directions[ring] = np.arctan2(pull.imag, pull.real) / 4
    return directions


@inline
def _bunch(chords: np.ndarray, centre: complex, least_cosine: float) -> complex:
    """The sum of the chords that point about as `centre` does, so that a slanted wall turns no others."""
    total = 1e-9 * centre
    for chord in chords:
        turn = chord * centre.conjugate()
        if turn.real > 0 and turn.real**2 > least_cosine**2 * (turn.real**2 + turn.imag**2):
            total += chord
    return total


@kernel
def fit_walls(xy: np.ndarray, starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of closed rings that lie near the origin, and where each ring's corners start."""
    corners = np.empty((len(directions) * _CIRCLE_POINTS + _MOST_POINTS, 2))
    ends = np.zeros(len(starts), np.int64)
    for ring in range(len(directions)):
        if ends[ring] + _MOST_POINTS > len(corners):
            corners = np.concatenate((corners, corners))
        points, spacing = _resampled(xy[starts[ring] : starts[ring + 1]])
        _turn(points, -directions[ring])
        room = corners[ends[ring] :]
        made = _circle(points, room)
        if not made:
            sums = _running_sums(points)
            made = _corners(points, sums, _cheapest_walls(sums, spacing), room)
        if made < 3 or (made < 5 and _area(room[:made]) < 0.7 * _area(points)):
            made = _box(points, room)
        _turn(room[:made], directions[ring])
        ends[ring + 1] = ends[ring] + made
    return corners[: ends[-1]], ends


@inline
def _area(points: np.ndarray) -> float:
    twice = 0.0
    for at in range(len(points)):
        twice += points[at - 1, 0] * points[at, 1] - points[at, 0] * points[at - 1, 1]
    return abs(twice) / 2


@inline
def _box(points: np.ndarray, corners: np.ndarray) -> int:
    """A rectangle of the ring's proportions and area, for one too small to pay for four walls."""
    left, right, top, bottom = points[:, 0].min(), points[:, 0].max(), points[:, 1].min(), points[:, 1].max()
    scale = np.sqrt(_area(points) / ((right - left) * (bottom - top))) / 2
    for at, (across, down) in enumerate(((-1, -1), (1, -1), (1, 1), (-1, 1))):
        corners[at, 0] = (left + right) / 2 + across * scale * (right - left)
        corners[at, 1] = (top + bottom) / 2 + down * scale * (bottom - top)
    return 4
