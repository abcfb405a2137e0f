"""The cheapest of all ways to cut a ring into straight walls, by dynamic programming.

A wall costs its squared misfit plus a fixed penalty. The penalty is low for walls along or across the
building's direction and high for oblique ones, so right angles appear only where the outline bears them out.
`benchmarks/buildings/outlines.py` measures the effect of the penalties.
"""

import math

import numpy as np

from layermill.buildings.polygons.spacing import MOST_POINTS, Spaced
from layermill.gis.kernels import in_place, inline

#: The kinds of wall. The first two are also their angle to the building's direction, in quarter turns.
ALONG, ACROSS, OBLIQUE = range(3)
_KINDS = 3
_NO_WALL = -1
# The columns of points, and of their cumulative sums.
_X, _Y, _XX, _XY, _YY = range(5)

_SQUARE_PENALTY = 2.0
_PENALTIES = (_SQUARE_PENALTY, _SQUARE_PENALTY, 7.0)


def cheapest_walls(rings: Spaced) -> tuple[np.ndarray, np.ndarray]:
    """Cut rings into walls.

    Parameters
    ----------
    rings : Spaced
        Turned so that their main direction is the x axis. They must lie near the origin, as the squares of
        their points are summed.

    Returns
    -------
    starts : ndarray of int
        The position of each wall's first point. It runs up to the next wall's, and each ring starts one.
    kinds : ndarray of int
        `ALONG`, `ACROSS` or `OBLIQUE`.
    """
    xy = rings.points.view(float).reshape(-1, 2)
    kind_from = np.full(len(xy), _NO_WALL, np.int8)
    sums = np.zeros((MOST_POINTS + 1, 5))
    to_stop, to_start = np.zeros((2, MOST_POINTS + 1, _KINDS))
    best_start, kind_before = np.zeros((2, MOST_POINTS + 1, _KINDS), np.int64)
    _mark_walls(
        xy, rings.offsets, rings.spacings, sums, to_stop, to_start, best_start, kind_before, kind_from
    )
    starts = np.flatnonzero(kind_from != _NO_WALL)
    return starts, kind_from[starts]


@in_place
def _mark_walls(
    xy: np.ndarray,
    offsets: np.ndarray,
    spacings: np.ndarray,
    sums: np.ndarray,
    cost_to_stop: np.ndarray,
    cost_to_start: np.ndarray,
    best_start: np.ndarray,
    kind_before: np.ndarray,
    kind_from: np.ndarray,
) -> None:
    """Mark the first point of each wall with its kind, in `kind_from`.

    The tables serve one ring at a time, and go by point and kind. `cost_to_stop` is the least cost of all
    earlier points if such a wall stops there, and `best_start` is where that wall starts. `cost_to_start` is
    the same if such a wall starts there, and `kind_before` is the kind of the wall before it.
    """
    for ring in range(len(spacings)):
        first = offsets[ring]
        count = offsets[ring + 1] - first
        earliest = 0
        for stop in range(1, count + 1):
            _add_point(sums, stop, xy[first + stop - 1, _X], xy[first + stop - 1, _Y])
            while earliest < stop - 2 and _is_beaten(sums, spacings[ring], cost_to_start, earliest, stop - 2):
                earliest += 1
            _choose_starts(sums, spacings[ring], cost_to_start, earliest, stop, cost_to_stop, best_start)
            _choose_kinds_before(cost_to_stop, stop, cost_to_start, kind_before)

        stop = count
        kind = kind_before[stop, OBLIQUE]  # any wall may precede an oblique one at no extra cost
        while stop:
            stop = best_start[stop, kind]
            kind_from[first + stop] = kind
            kind = kind_before[stop, kind]


@inline
def _add_point(sums: np.ndarray, stop: int, x: float, y: float) -> None:
    """Sum x, y, x², xy and y² over the points before `stop`, so that any run's misfit takes constant time."""
    terms = (x, y, x * x, x * y, y * y)
    for column in range(5):
        sums[stop, column] = sums[stop - 1, column] + terms[column]


@inline
def _misfits(sums: np.ndarray, spacing: float, start: int, stop: int) -> tuple[float, float, float]:
    """Return the squared misfit of one wall through a run of points, for each kind of wall."""
    share = 1 / (stop - start)
    x = sums[stop, _X] - sums[start, _X]
    y = sums[stop, _Y] - sums[start, _Y]
    xx = sums[stop, _XX] - sums[start, _XX] - share * x * x
    xy = sums[stop, _XY] - sums[start, _XY] - share * x * y
    yy = sums[stop, _YY] - sums[start, _YY] - share * y * y
    # The misfit of the best line of any direction is the smaller eigenvalue of the scatter matrix.
    least = (xx + yy) / 2 - math.sqrt((xx - yy) * (xx - yy) / 4 + xy * xy)
    return yy * spacing, xx * spacing, least * spacing


@inline
def _is_beaten(sums: np.ndarray, spacing: float, cost_to_start: np.ndarray, start: int, later: int) -> bool:
    """Tell whether any wall that runs on past `later` does better to start there than at `start`.

    A run's misfit is at least that of its two parts, so a start that is beaten stays so.
    """
    misfits = _misfits(sums, spacing, start, later)
    is_beaten = True
    for kind in range(_KINDS):
        is_beaten &= cost_to_start[start, kind] + misfits[kind] > cost_to_start[later, kind]
    return is_beaten


@inline
def _choose_starts(
    sums: np.ndarray,
    spacing: float,
    cost_to_start: np.ndarray,
    earliest: int,
    stop: int,
    cost_to_stop: np.ndarray,
    best_start: np.ndarray,
) -> None:
    """Find the best start of each kind of wall that ends at `stop`. A wall has at least two points."""
    for kind in range(_KINDS):
        cost_to_stop[stop, kind] = np.inf
    for start in range(earliest, stop - 1):
        misfits = _misfits(sums, spacing, start, stop)
        for kind in range(_KINDS):
            total = cost_to_start[start, kind] + misfits[kind] + _PENALTIES[kind]
            if total < cost_to_stop[stop, kind]:
                cost_to_stop[stop, kind] = total
                best_start[stop, kind] = start


@inline
def _choose_kinds_before(
    cost_to_stop: np.ndarray, point: int, cost_to_start: np.ndarray, kind_before: np.ndarray
) -> None:
    for kind in range(_KINDS):
        cost_to_start[point, kind] = np.inf
        for earlier in range(_KINDS):
            needs_step = kind == earlier and kind != OBLIQUE  # parallel walls need a third between them
            total = cost_to_stop[point, earlier] + _SQUARE_PENALTY * needs_step
            if total < cost_to_start[point, kind]:
                cost_to_start[point, kind] = total
                kind_before[point, kind] = earlier
