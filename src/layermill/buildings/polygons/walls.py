"""Straight walls for a traced ring: the cheapest of all ways to cut it into lines.

A wall costs its squared misfit plus a fixed penalty. The penalty is low for walls along or across the
building's direction and high for oblique ones, so right angles appear only where the outline bears them out.

Lengths are in units of the regularisation's tolerance. A ring is closed: it repeats its first point. Arrays
of `points` and `corners` do not. `benchmarks/buildings/outlines.py` measures the effect of the constants.
"""

import math
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel

# The kinds of wall. The first two are also their angle to the building's direction, in quarter turns.
_ALONG, _ACROSS, _OBLIQUE = range(3)
_KINDS = 3
# The columns of an array of walls. A wall is fitted to the points from its start up to its stop.
_START, _STOP, _KIND = range(3)
# The columns of points, and of their cumulative sums.
_X, _Y, _XX, _XY, _YY = range(5)

_SQUARE_PENALTY = 2.0
_OBLIQUE_PENALTY = 7.0
_POINT_SPACING = 0.6
_FEWEST_POINTS = 16
_MOST_POINTS = 600  # the time of a fit grows with the square of this

#: Walls that meet at a smaller sine, about 3°, are parallel.
_PARALLEL_SINE = 0.05
#: Two walls form a corner if they cross this near the outline. A right angle earns the second distance more.
_CORNER_REACH = 1.5
_RIGHT_ANGLE_REACH = 4

_CIRCLE_CORNERS = 24
_SMALLEST_CIRCLE_RADIUS = 3.5  # smaller squares are blurred until they look round
_MOST_RADIUS_SPREAD = 0.035  # the standard deviation over the mean; a square has about 0.1
_LEAST_AREA_KEPT = 0.7  # by a fit of up to four corners; one that keeps less becomes a rectangle

#: How well a chord must agree with a direction, as the cosine of four times the angle between them:
#: within 6° in the search for a first guess, then within 18°, 11° and 8° as the guess is refined.
_SEARCH_COSINE = 0.9
_REFINING_COSINES = (0.3, 0.7, 0.85)
_MOST_GUESSES = 32

_Vector = tuple[float, float]


class _Moments(NamedTuple):
    """The mean of some points, and their sums of squares and products about it."""

    x: float
    y: float
    xx: float
    xy: float
    yy: float


class _Line(NamedTuple):
    """A point on a line, and the line's unit direction."""

    x: float
    y: float
    dx: float
    dy: float


def main_directions(xy: np.ndarray, offsets: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """Find the direction in which most of each ring runs, up to a quarter turn.

    Parameters
    ----------
    xy : ndarray, (points, 2)
        The points of all rings.
    offsets : ndarray of int
        Ring ``i`` has the points from ``offsets[i]`` up to ``offsets[i + 1]``.
    hints : ndarray
        A first guess for each ring in radians, or NaN.

    Returns
    -------
    ndarray
        Each ring's direction in radians, from -π/4 to π/4.
    """
    directions = np.empty(len(hints))
    _fill_directions(xy, offsets, hints, directions)
    return directions


def fit_walls(xy: np.ndarray, offsets: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each ring by straight walls, or by a circle.

    Parameters
    ----------
    xy : ndarray, (points, 2)
        The points of all rings. They must lie near the origin, as their squares are summed.
    offsets : ndarray of int
        Ring ``i`` has the points from ``offsets[i]`` up to ``offsets[i + 1]``.
    directions : ndarray
        Each ring's main direction, in radians.

    Returns
    -------
    corners : ndarray, (corners, 2)
        The corners of all rings.
    corner_offsets : ndarray of int
        Where each ring's corners start, like `offsets`.
    """
    corners = np.empty((len(directions) * _MOST_POINTS, 2))  # the pages that stay untouched cost no memory
    corner_offsets = np.zeros(len(offsets), np.int64)
    _fill_corners(xy, offsets, directions, corners, corner_offsets)
    return corners[: corner_offsets[-1]], corner_offsets


# The kernels spell out sums, means and extremes, since each of NumPy's takes numba long to compile.


@kernel
def _fill_directions(xy: np.ndarray, offsets: np.ndarray, hints: np.ndarray, directions: np.ndarray) -> None:
    for ring in range(len(hints)):
        points, _ = _resample(xy[offsets[ring] : offsets[ring + 1]])
        chords = _quadrupled_chords(points)
        hint = 4 * hints[ring]
        mode = _commonest(chords) if math.isnan(hint) else (math.cos(hint), math.sin(hint))
        for least_cosine in _REFINING_COSINES:
            mode = _sum_of_agreeing(chords, mode, least_cosine)
        directions[ring] = math.atan2(mode[_Y], mode[_X]) / 4


@kernel
def _fill_corners(
    xy: np.ndarray,
    offsets: np.ndarray,
    directions: np.ndarray,
    corners: np.ndarray,
    corner_offsets: np.ndarray,
) -> None:
    for ring in range(len(directions)):
        used = corner_offsets[ring]
        points, spacing = _resample(xy[offsets[ring] : offsets[ring + 1]])
        _rotate(points, -directions[ring])
        count = _write_outline(points, spacing, corners[used:])
        _rotate(corners[used : used + count], directions[ring])
        corner_offsets[ring + 1] = used + count


@inline
def _mean(points: np.ndarray) -> tuple[float, float]:
    x = y = 0.0
    for point in range(len(points)):
        x += points[point, _X]
        y += points[point, _Y]
    return x / len(points), y / len(points)


@inline
def _extent(points: np.ndarray, axis: int) -> tuple[float, float]:
    least = greatest = points[0, axis]
    for point in range(len(points)):
        least = min(least, points[point, axis])
        greatest = max(greatest, points[point, axis])
    return least, greatest


@inline
def _edge_length(ring: np.ndarray, edge: int) -> float:
    return math.hypot(ring[edge + 1, _X] - ring[edge, _X], ring[edge + 1, _Y] - ring[edge, _Y])


@inline
def _furthest_vertex(ring: np.ndarray) -> int:
    """Find the vertex that lies furthest from the mean of all, which is surely a corner."""
    mean_x, mean_y = _mean(ring[:-1])
    furthest = 0
    greatest = 0.0
    for vertex in range(len(ring) - 1):
        distance = math.hypot(ring[vertex, _X] - mean_x, ring[vertex, _Y] - mean_y)
        if distance > greatest:
            furthest = vertex
            greatest = distance
    return furthest


@inline
def _resample(ring: np.ndarray) -> tuple[np.ndarray, float]:
    """Return evenly spaced points round a ring, starting at a corner, and their spacing."""
    perimeter = 0.0
    for edge in range(len(ring) - 1):
        perimeter += _edge_length(ring, edge)
    count = min(max(int(perimeter / _POINT_SPACING), _FEWEST_POINTS), _MOST_POINTS)
    spacing = perimeter / count

    points = np.empty((count, 2))
    edge = _furthest_vertex(ring)
    length = _edge_length(ring, edge)
    along = spacing / 2
    for point in range(count):
        while along > length:
            along -= length
            edge = (edge + 1) % (len(ring) - 1)
            length = _edge_length(ring, edge)
        for axis in range(2):
            extent = ring[edge + 1, axis] - ring[edge, axis]
            points[point, axis] = ring[edge, axis] + extent * along / length
        along += spacing
    return points, spacing


@inline
def _quadrupled_chords(points: np.ndarray) -> np.ndarray:
    """Return short chords raised to the fourth power as complex numbers, so a quarter turn is no turn."""
    span = min(max(len(points) // 10, 4), 10)  # a tenth of the ring, and enough to bridge the pixels' steps
    chords = np.empty((len(points), 2))
    for end in range(len(points)):
        x = points[end, _X] - points[end - span, _X]
        y = points[end, _Y] - points[end - span, _Y]
        for _ in range(2):
            x, y = x * x - y * y, 2 * x * y
        chords[end, _X] = x
        chords[end, _Y] = y
    return chords


@inline
def _sum_of_agreeing(chords: np.ndarray, guess: _Vector, least_cosine: float) -> _Vector:
    """Sum the chords that point about as `guess` does: a step of mean shift, which oblique walls miss."""
    guess_x, guess_y = guess
    # Starting from a trace of the guess keeps its direction if no chord agrees.
    total_x = 1e-9 * guess_x
    total_y = 1e-9 * guess_y
    for chord in range(len(chords)):
        x, y = chords[chord, _X], chords[chord, _Y]
        along = x * guess_x + y * guess_y
        across = y * guess_x - x * guess_y
        if along > 0 and along * along > least_cosine * least_cosine * (along * along + across * across):
            total_x += x
            total_y += y
    return total_x, total_y


@inline
def _commonest(chords: np.ndarray) -> _Vector:
    """Try some chords as the main direction, and return the largest sum of those that agree with one."""
    best = (0.0, 0.0)
    for guess in range(0, len(chords), 1 + len(chords) // _MOST_GUESSES):
        agreeing = _sum_of_agreeing(chords, (chords[guess, _X], chords[guess, _Y]), _SEARCH_COSINE)
        if math.hypot(agreeing[_X], agreeing[_Y]) > math.hypot(best[_X], best[_Y]):
            best = agreeing
    return best


@inline
def _rotate(points: np.ndarray, angle: float) -> None:
    cos, sin = math.cos(angle), math.sin(angle)
    for point in range(len(points)):
        x, y = points[point, _X], points[point, _Y]
        points[point, _X] = x * cos - y * sin
        points[point, _Y] = x * sin + y * cos


@inline
def _write_outline(points: np.ndarray, spacing: float, corners: np.ndarray) -> int:
    """Fit points whose main direction is the x axis. Like each `_write_`, fill `corners` and count them."""
    count = _write_circle(points, corners)
    if count:
        return count
    sums = _cumulative_sums(points)
    count = _write_corners(points, sums, _cheapest_walls(sums, spacing), corners)
    if count < 3 or (count <= 4 and _area(corners[:count]) < _LEAST_AREA_KEPT * _area(points)):
        return _write_rectangle(points, corners)
    return count


@inline
def _cumulative_sums(points: np.ndarray) -> np.ndarray:
    """Sum x, y, x², xy and y² over the points before each, so that any run's moments take constant time."""
    sums = np.empty((len(points) + 1, 5))
    for column in range(5):
        sums[0, column] = 0
    for point in range(len(points)):
        x, y = points[point, _X], points[point, _Y]
        for column, term in enumerate((x, y, x * x, x * y, y * y)):
            sums[point + 1, column] = sums[point, column] + term
    return sums


@inline
def _moments(sums: np.ndarray, start: int, stop: int) -> _Moments:
    count = stop - start
    x = (sums[stop, _X] - sums[start, _X]) / count
    y = (sums[stop, _Y] - sums[start, _Y]) / count
    xx = sums[stop, _XX] - sums[start, _XX] - count * x * x
    xy = sums[stop, _XY] - sums[start, _XY] - count * x * y
    yy = sums[stop, _YY] - sums[start, _YY] - count * y * y
    return _Moments(x, y, xx, xy, yy)


@inline
def _wall_costs(run: _Moments, spacing: float) -> tuple[float, float, float]:
    """Return the cost of one wall through a run of points, for each kind of wall."""
    spread = run.xx - run.yy
    # The misfit of the best line of any direction is the smaller eigenvalue of the scatter matrix.
    least_misfit = (run.xx + run.yy) / 2 - math.sqrt(spread * spread / 4 + run.xy * run.xy)
    along = run.yy * spacing + _SQUARE_PENALTY
    across = run.xx * spacing + _SQUARE_PENALTY
    oblique = least_misfit * spacing + _OBLIQUE_PENALTY
    return along, across, oblique


@kernel
def _cheapest_walls(sums: np.ndarray, spacing: float) -> np.ndarray:
    """Cut a ring's points into walls at the least total cost, by dynamic programming."""
    count = len(sums) - 1
    # By point and kind: the least cost of all earlier points if such a wall stops there, and where it starts.
    cost_to_stop = np.empty((count + 1, _KINDS))
    best_start = np.empty((count + 1, _KINDS), np.int64)
    # Likewise if such a wall starts there, and the kind of the wall before it.
    cost_to_start = np.empty((count + 1, _KINDS))
    kind_before = np.empty((count + 1, _KINDS), np.int64)
    for point in range(count + 1):
        for kind in range(_KINDS):
            cost_to_stop[point, kind] = np.inf
            cost_to_start[point, kind] = np.inf if point else 0.0
            best_start[point, kind] = kind_before[point, kind] = 0
    for stop in range(2, count + 1):
        for start in range(stop - 1):
            costs = _wall_costs(_moments(sums, start, stop), spacing)
            for kind in range(_KINDS):
                total = cost_to_start[start, kind] + costs[kind]
                if total < cost_to_stop[stop, kind]:
                    cost_to_stop[stop, kind] = total
                    best_start[stop, kind] = start
        for kind in range(_KINDS):
            for earlier in range(_KINDS):
                needs_step = kind == earlier and kind != _OBLIQUE  # parallel walls need a third between them
                total = cost_to_stop[stop, earlier] + _SQUARE_PENALTY * needs_step
                if total < cost_to_start[stop, kind]:
                    cost_to_start[stop, kind] = total
                    kind_before[stop, kind] = earlier
    return _backtrack(best_start, kind_before)


@inline
def _backtrack(best_start: np.ndarray, kind_before: np.ndarray) -> np.ndarray:
    """Read the cheapest walls off the tables of `_cheapest_walls`, from the last to the first."""
    stop = len(best_start) - 1
    kind = kind_before[stop, _OBLIQUE]  # any wall may precede an oblique one at no extra cost
    walls = np.empty((stop, 3), np.int64)
    first = len(walls)
    while stop:
        start = best_start[stop, kind]
        first -= 1
        walls[first, _START] = start
        walls[first, _STOP] = stop
        walls[first, _KIND] = kind
        kind = kind_before[start, kind]
        stop = start
    return walls[first:]


@inline
def _line_of(sums: np.ndarray, wall: np.ndarray) -> _Line:
    """Fit a wall's line through the mean of its points. An oblique one follows their principal axis."""
    run = _moments(sums, wall[_START], wall[_STOP])
    is_oblique = wall[_KIND] == _OBLIQUE
    angle = 0.5 * math.atan2(2 * run.xy, run.xx - run.yy) if is_oblique else wall[_KIND] * np.pi / 2
    return _Line(run.x, run.y, math.cos(angle), math.sin(angle))


@inline
def _point_along(line: _Line, distance: float) -> tuple[float, float]:
    return line.x + distance * line.dx, line.y + distance * line.dy


@inline
def _projection(line: _Line, x: float, y: float) -> tuple[float, float]:
    return _point_along(line, (x - line.x) * line.dx + (y - line.y) * line.dy)


@inline
def _append(corners: np.ndarray, count: int, corner: tuple[float, float]) -> int:
    corners[count, _X], corners[count, _Y] = corner
    return count + 1


@kernel
def _write_corners(points: np.ndarray, sums: np.ndarray, walls: np.ndarray, corners: np.ndarray) -> int:
    """Write where each wall crosses the next. If that is far from the outline, a short step joins them."""
    count = 0
    for wall in range(len(walls)):
        earlier = _line_of(sums, walls[wall - 1])
        later = _line_of(sums, walls[wall])
        start = walls[wall, _START]
        joint_x = (points[start - 1, _X] + points[start, _X]) / 2
        joint_y = (points[start - 1, _Y] + points[start, _Y]) / 2

        sine = earlier.dx * later.dy - earlier.dy * later.dx
        if abs(sine) > _PARALLEL_SINE:
            to_crossing = ((later.x - earlier.x) * later.dy - (later.y - earlier.y) * later.dx) / sine
            x, y = _point_along(earlier, to_crossing)
            if math.hypot(x - joint_x, y - joint_y) < _CORNER_REACH + _RIGHT_ANGLE_REACH * abs(sine):
                count = _append(corners, count, (x, y))
                continue
        count = _append(corners, count, _projection(earlier, joint_x, joint_y))
        count = _append(corners, count, _projection(later, joint_x, joint_y))
    return count


@inline
def _write_circle(points: np.ndarray, corners: np.ndarray) -> int:
    """Write a regular polygon if the points lie on a circle, and otherwise nothing."""
    x, y = _mean(points)
    total = 0.0
    total_squared = 0.0
    for point in range(len(points)):
        distance = math.hypot(points[point, _X] - x, points[point, _Y] - y)
        total += distance
        total_squared += distance * distance
    radius = total / len(points)
    variance = total_squared / len(points) - radius * radius
    if radius < _SMALLEST_CIRCLE_RADIUS or math.sqrt(max(variance, 0.0)) > _MOST_RADIUS_SPREAD * radius:
        return 0
    for corner in range(_CIRCLE_CORNERS):
        angle = 2 * np.pi * corner / _CIRCLE_CORNERS
        corners[corner, _X] = x + radius * math.cos(angle)
        corners[corner, _Y] = y + radius * math.sin(angle)
    return _CIRCLE_CORNERS


@inline
def _write_rectangle(points: np.ndarray, corners: np.ndarray) -> int:
    """Write a rectangle of the ring's proportions and area, for a ring too small to pay for four walls."""
    left, right = _extent(points, _X)
    top, bottom = _extent(points, _Y)
    shrink = math.sqrt(_area(points) / ((right - left) * (bottom - top)))
    half_width = shrink * (right - left) / 2
    half_height = shrink * (bottom - top) / 2
    for corner, (x_sign, y_sign) in enumerate(((-1, -1), (1, -1), (1, 1), (-1, 1))):
        corners[corner, _X] = (left + right) / 2 + x_sign * half_width
        corners[corner, _Y] = (top + bottom) / 2 + y_sign * half_height
    return 4


@inline
def _area(points: np.ndarray) -> float:
    """Return a polygon's area by the shoelace formula."""
    twice_area = 0.0
    for point in range(len(points)):
        twice_area += points[point - 1, _X] * points[point, _Y] - points[point, _X] * points[point - 1, _Y]
    return abs(twice_area) / 2
