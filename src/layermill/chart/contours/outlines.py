"""The cheapest outline that stays outside a shoal, found as a shortest path.

A ring is a complex array without its closing point, with the shoal on its left. The outline's vertices
stand on normals of the ring. Each side costs the water that it takes, one vertex, and the fourth powers of
the angles by which it leaves the ring's smoothed direction. So the outline is tight, sparse and gentle.
"""

import math
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline

STATION_SPACING_MM = 0.2
#: How far outside the ring a vertex may stand.
OFFSETS_MM = np.array([0.002, 0.05, 0.12, 0.22, 0.36, 0.55])

_START_OFFSET = 2  # the path starts and ends at this one of the offsets
_FEWEST_STATIONS = 16
_LONGEST_SIDE = 80  # in stations
_BLUR_RADIUS = 6  # in stations, of the blur that gives directions
_BLUR_VARIANCE = 3
_UNSAFE_COST = 1e3
_DEAREST_AT_FULL_DETAIL_MM2 = 0.6  # the highest cost of a vertex at which stations keep their spacing
_HOPELESS_VERTICES = 10  # no side is tried beyond one whose water costs as much as this many vertices


class _Stations(NamedTuple):
    """Evenly spaced points of a ring, the last being the first again."""

    position: np.ndarray
    direction: np.ndarray  # smoothed, and of unit length
    nodes: np.ndarray  # (stations, offsets): where a vertex may stand
    next_vertex: np.ndarray  # the first of the ring's vertices beyond each
    swept: np.ndarray  # twice the area that the ring has swept about the origin so far


class _Costs(NamedTuple):
    vertex_mm2: float
    kink_mm2: float


def outline(ring: np.ndarray, vertex_cost_mm2: float, kink_cost_mm2: float) -> np.ndarray:
    """Simplify a ring without ever moving it to its left.

    Parameters
    ----------
    ring : ndarray
        Complex vertices in millimetres, without the closing one, with the shoal on their left.
    vertex_cost_mm2 : float
        The water that may be given up to save one vertex.
    kink_cost_mm2 : float
        The water that may be given up to avoid a kink of one radian.

    Returns
    -------
    ndarray
        The simplified ring, in the same form.
    """
    # The path must start somewhere, and the end of the longest side is a likely vertex.
    start = int(np.abs(ring - np.roll(ring, 1)).argmax())
    closed = np.concatenate([ring[start:], ring[: start + 1]]) - ring[start]
    # Where vertices are dear, sides are long and stand far off, so the search runs on a shrunk ring.
    shrink = max(1.0, vertex_cost_mm2 / _DEAREST_AT_FULL_DETAIL_MM2) ** 0.25
    closed /= shrink
    costs = _Costs(float(vertex_cost_mm2 / shrink**2), float(kink_cost_mm2 / shrink**2))
    stations = _stations(closed)
    best = np.full(stations.nodes.shape, np.inf)
    came_from = np.zeros(stations.nodes.shape, np.int64)
    path = np.empty(len(best), complex)
    first = _shortest_path(closed, stations, costs, best, came_from, path)
    return path[first:] * shrink + ring[start]


def _stations(ring: np.ndarray) -> _Stations:
    vertex_distance = np.append(0, np.cumsum(np.abs(np.diff(ring))))
    length = vertex_distance[-1]
    distance = np.linspace(0, length, max(_FEWEST_STATIONS, int(length / STATION_SPACING_MM)) + 1)
    position = np.interp(distance, vertex_distance, ring)
    next_vertex = np.minimum(np.searchsorted(vertex_distance, distance, "right"), len(ring) - 1)
    previous = next_vertex - 1
    swept_to_vertex = np.append(0, np.cumsum((ring[:-1].conj() * ring[1:]).imag))
    swept = swept_to_vertex[previous] + (ring[previous].conj() * position).imag
    direction = _smoothed_directions(position)
    nodes = position[:, None] - 1j * OFFSETS_MM * direction[:, None]
    return _Stations(position, direction, nodes, next_vertex, swept)


def _smoothed_directions(position: np.ndarray) -> np.ndarray:
    """Return a unit direction at each station: a Gaussian mean of the sides around it."""
    lags = np.arange(0.5 - _BLUR_RADIUS, _BLUR_RADIUS)
    weights = np.exp(-np.square(lags) / (2 * _BLUR_VARIANCE))
    sides = np.diff(position)
    wrapped = np.concatenate([sides[-_BLUR_RADIUS:], sides, sides[:_BLUR_RADIUS]])
    direction = np.convolve(wrapped, weights, "valid")
    return direction / (np.abs(direction) + 1e-12)


@inline
def _cross(one: complex, other: complex) -> float:
    return one.real * other.imag - one.imag * other.real


@inline
def _dot(one: complex, other: complex) -> float:
    return one.real * other.real + one.imag * other.imag


@inline
def _rightmost(one: complex, other: complex) -> complex:
    return other if _cross(one, other) < 0 else one


@inline
def _kinks(side: complex, start_direction: complex, end_direction: complex) -> float:
    """Sum the fourth powers of a side's angles to the ring at both its ends. 2 - 2 cos a stands for a²."""
    unit = side * (1 / math.sqrt(_dot(side, side) + 1e-18))
    at_start = 2 - 2 * _dot(unit, start_direction)
    at_end = 2 - 2 * _dot(unit, end_direction)
    return at_start * at_start + at_end * at_end


@in_place
def _relax(
    ring: np.ndarray,
    stations: _Stations,
    costs: _Costs,
    best: np.ndarray,
    came_from: np.ndarray,
    first: int,
    offset: int,
) -> None:
    """Try every safe side from the node (`first`, `offset`), and lower the `best` cost of its end node."""
    start = stations.nodes[first, offset]
    heading = stations.direction[first]
    vertex = stations.next_vertex[first]
    # A side is safe if it passes to the right of all the ring so far, as seen from its start.
    rightmost = stations.position[first] - start
    for last in range(first + 1, min(first + _LONGEST_SIDE, len(best))):
        while vertex < stations.next_vertex[last]:
            rightmost = _rightmost(rightmost, ring[vertex] - start)
            vertex += 1
        rightmost = _rightmost(rightmost, stations.position[last] - start)
        is_next = last == first + 1  # such a side is allowed even if unsafe, so that some path exists
        if not is_next and _dot(heading, rightmost) < -1e-9:
            return
        if not is_next and _dot(heading, stations.direction[last]) < 0:
            continue  # within an inlet, which the side may yet bridge
        least_water = np.inf
        for end_offset in range(len(OFFSETS_MM)):
            end = stations.nodes[last, end_offset]
            side = end - start
            is_safe = _cross(side, rightmost) >= 0 and _dot(side, heading) > 0
            if not is_safe and not is_next:
                continue
            # The shoelace formula around the side, and back along the ring.
            swept = _cross(stations.position[first], start) + _cross(start, end)
            swept += _cross(end, stations.position[last])
            water = abs(swept - stations.swept[last] + stations.swept[first]) / 2
            least_water = min(least_water, water)
            total = best[first, offset] + water + costs.vertex_mm2
            if total >= best[last, end_offset]:
                continue
            kinks = _kinks(side, heading, stations.direction[last])
            total += costs.kink_mm2 * kinks + (0 if is_safe else _UNSAFE_COST)
            if total < best[last, end_offset]:
                best[last, end_offset] = total
                came_from[last, end_offset] = first * len(OFFSETS_MM) + offset
        if not is_next and _HOPELESS_VERTICES * costs.vertex_mm2 < least_water < np.inf:
            return


@in_place
def _shortest_path(
    ring: np.ndarray,
    stations: _Stations,
    costs: _Costs,
    best: np.ndarray,
    came_from: np.ndarray,
    path: np.ndarray,
) -> int:
    """Find the cheapest way once around by dynamic programming. Returns where in `path` it starts."""
    best[0, _START_OFFSET] = 0.0
    for station in range(len(best) - 1):
        cheapest = np.inf
        for offset in range(len(OFFSETS_MM)):
            cheapest = min(cheapest, best[station, offset])
        dearest = cheapest + costs.vertex_mm2  # a dearer node hardly ever leads anywhere cheaper
        for offset in range(len(OFFSETS_MM)):
            if best[station, offset] < dearest:
                _relax(ring, stations, costs, best, came_from, station, offset)
    return _trace_back(stations.nodes, came_from, path)


@in_place
def _trace_back(nodes: np.ndarray, came_from: np.ndarray, path: np.ndarray) -> int:
    """Follow the best path back from the last station, filling `path` from its end. Returns its start."""
    free = len(nodes)
    station = len(nodes) - 1
    offset = _START_OFFSET
    while station > 0:
        station, offset = divmod(came_from[station, offset], len(OFFSETS_MM))
        free -= 1
        path[free] = nodes[station, offset]
    return free
