"""The cheapest outline that stays outside a shoal, found as a shortest path.

A ring is a complex array without its closing point, with the shoal on its left. The outline's vertices
stand on normals of the ring. Each side costs the water that it takes, one vertex, and the fourth powers of
the angles by which it leaves the ring's smoothed direction. So the outline is tight, sparse and gentle.
"""

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel

STEP_MM = 0.2
OFFSETS_MM = np.array([0.002, 0.05, 0.12, 0.22, 0.36, 0.55])

_FEWEST_STATIONS = 16
_LONGEST_SIDE = 80  # in stations
_SMOOTHING = 6  # twice the variance, in stations, of the blur that gives directions
_UNSAFE_COST = 1e3


class Stations(NamedTuple):
    """Evenly spaced points of a ring, the last being the first again."""

    place: np.ndarray
    direction: np.ndarray
    nodes: np.ndarray  # (stations, offsets): where a vertex may stand
    next_vertex: np.ndarray  # the first of the ring's vertices beyond each
    swept: np.ndarray  # twice the area that the ring has swept about the origin so far


@inline
def _cross(one: complex, other: complex) -> float:
    return one.real * other.imag - one.imag * other.real


@inline
def _dot(one: complex, other: complex) -> float:
    return one.real * other.real + one.imag * other.imag


def outline(ring: np.ndarray, vertex_cost_mm2: float, kink_cost_mm2: float) -> np.ndarray:
    """A ring that covers this one. `kink_cost_mm2` is the cost of a kink of one radian."""
    # The path must start somewhere, and the end of the longest side is a likely vertex.
    start = int(np.abs(ring - np.roll(ring, 1)).argmax())
    closed = np.concatenate([ring[start:], ring[: start + 1]]) - ring[start]
    # Where vertices are dear, sides are long and stand far off, so the search can be coarser.
    coarseness = max(1.0, vertex_cost_mm2 / 0.6) ** 0.25
    closed /= coarseness
    return (
        _shortest_path(
            closed, _stations(closed), vertex_cost_mm2 / coarseness**2, kink_cost_mm2 / coarseness**2
        )
        * coarseness
        + ring[start]
    )


def _stations(ring: np.ndarray) -> Stations:
    along = np.append(0, np.cumsum(np.abs(np.diff(ring))))
    at = np.linspace(0, along[-1], max(_FEWEST_STATIONS, int(along[-1] / STEP_MM)) + 1)
    place, before = (
        np.interp(at, along, ring),
        np.minimum(np.searchsorted(along, at, "right"), len(ring) - 1) - 1,
    )
    swept = (
        np.append(0, np.cumsum((ring[:-1].conj() * ring[1:]).imag))[before]
        + (ring[before].conj() * place).imag
    )
    bell = np.exp(-np.square(np.arange(-5.5, 6)) / _SMOOTHING)
    sides = np.diff(place)
    direction = np.convolve(np.concatenate([sides[-6:], sides, sides[:6]]), bell, "valid")
    direction /= np.abs(direction) + 1e-12
    return Stations(
        place, direction, place[:, None] - 1j * OFFSETS_MM * direction[:, None], before + 1, swept
    )


@kernel
def _relax(
    ring: np.ndarray,
    stations: Stations,
    cost: np.ndarray,
    came_from: np.ndarray,
    first: int,
    offset: int,
    prices: tuple,
) -> None:
    """Offer every safe side that starts at one node to the node where it ends."""
    start, heading = stations.nodes[first, offset], stations.direction[first]
    rightmost, vertex = stations.place[first] - start, stations.next_vertex[first]
    for last in range(first + 1, min(first + _LONGEST_SIDE, len(cost))):
        while vertex < stations.next_vertex[last]:
            if _cross(rightmost, ring[vertex] - start) < 0:
                rightmost = ring[vertex] - start
            vertex += 1
        if _cross(rightmost, stations.place[last] - start) < 0:
            rightmost = stations.place[last] - start
        if last > first + 1 and _dot(heading, rightmost) < -1e-9:
            return
        if last > first + 1 and _dot(heading, stations.direction[last]) < 0:
            continue  # within an inlet, which the side may yet bridge
        least_water = np.inf
        for end_offset in range(len(OFFSETS_MM)):
            end = stations.nodes[last, end_offset]
            side = end - start
            safe = _cross(side, rightmost) >= 0 and _dot(side, heading) > 0
            if not safe and last > first + 1:
                continue
            # The shoelace formula around the side, and back along the ring.
            water = (
                _cross(stations.place[first], start) + _cross(start, end) + _cross(end, stations.place[last])
            )
            water = abs(water - stations.swept[last] + stations.swept[first]) / 2
            total, least_water = cost[first, offset] + water + prices[0], min(least_water, water)
            if total >= cost[last, end_offset]:
                continue
            unit = side * (1 / np.sqrt(_dot(side, side) + 1e-18))
            kinks = (2 - 2 * _dot(unit, heading)) ** 2 + (2 - 2 * _dot(unit, stations.direction[last])) ** 2
            total += prices[1] * kinks + (0 if safe else _UNSAFE_COST)
            if total < cost[last, end_offset]:
                cost[last, end_offset], came_from[last, end_offset] = total, first * len(OFFSETS_MM) + offset
        if last > first + 1 and 10 * prices[0] < least_water < np.inf:
            return


@kernel
def _shortest_path(ring: np.ndarray, stations: Stations, vertex_cost: float, kink_cost: float) -> np.ndarray:
    count, offsets = len(stations.place), len(OFFSETS_MM)
    cost, came_from = np.full((count, offsets), np.inf), np.zeros((count, offsets), np.int64)
    cost[0, 2] = 0.0
    for station in range(count - 1):
        dearest = cost[station].min() + vertex_cost  # a dearer node hardly ever leads anywhere cheaper
        for offset in range(offsets):
            if cost[station, offset] < dearest:
                _relax(ring, stations, cost, came_from, station, offset, (vertex_cost, kink_cost))
    path, made, node = np.empty(count, np.complex128), count, (count - 1) * offsets + 2
    while node >= offsets:
        node, made = came_from[node // offsets, node % offsets], made - 1
        path[made] = stations.nodes[node // offsets, node % offsets]
    return path[made:]
