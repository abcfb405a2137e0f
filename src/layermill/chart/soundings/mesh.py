"""The chart's triangulation as soundings are added, with each source sounding filed under its triangle.

A candidate is tried without changing anything, and is added only if no source sounding then fails the
triangle or the edge test.
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.chart.soundings.mesh_arrays import (
    LARGEST_CAVITY,
    Candidates,
    Cavity,
    Labels,
    Mesh,
    Points,
    Weights,
)
from layermill.gis.kernels import inline, kernel

PROBES = 0  # the first kind of point
LABEL_CELL_MM = 12.0

_SAME_M = 0.01
_EDGE_WIDTH = 0.102  # a little over the audit's tenth, so that rounding cannot tip a verdict
_TIE = 1e-5
_UNCHARTED_LOSS = 0.25


@inline
def _cross(one: complex, other: complex) -> float:
    return one.real * other.imag - one.imag * other.real


@inline
def _square(step: complex) -> float:
    return step.real**2 + step.imag**2


@inline
def loss(depth: Any, surface: Any, deep_penalty: float) -> Any:
    """A suggested depth's error as a share of the depth. Too deep costs `caution` more, however slightly."""
    error = (surface - depth) / (np.abs(depth) + 2)
    return np.abs(error) + deep_penalty * (surface > depth + _SAME_M) * (error + 0.05)


class Corner(NamedTuple):
    place: complex
    depth: float
    printed: bool


@inline
def _corner(mesh: Mesh, vertex: int) -> Corner:
    return Corner(mesh.place[vertex], mesh.depth[vertex], mesh.printed[vertex])


@inline
def _fails_edge(start: Corner, end: Corner, place: complex, depth: float) -> bool:
    if not (start.printed and end.printed) or depth > min(start.depth, end.depth) - _SAME_M:
        return False
    edge = end.place - start.place
    along = (place - start.place) * edge.conjugate()
    return -0.002 <= along.real / _square(edge) <= 1.002 and abs(along.imag) <= _EDGE_WIDTH * _square(edge)


@kernel
def _test_point(
    a: Corner, b: Corner, c: Corner, place: complex, depth: float, floor: float
) -> tuple[float, bool]:
    """The depth that a triangle suggests at a place, and whether a sounding there fails a test."""
    for corner in (a, b, c):
        if corner.place == place:
            return corner.depth, depth < corner.depth - _SAME_M
    least, most = min(a.depth, b.depth, c.depth), max(a.depth, b.depth, c.depth)
    on_edge = (
        _fails_edge(a, b, place, depth) or _fails_edge(b, c, place, depth) or _fails_edge(c, a, place, depth)
    )
    if most == np.inf:  # outside the chart's own triangles, which is a loss in itself
        return depth - _UNCHARTED_LOSS * (abs(depth) + 2), on_edge
    to_b, to_c, to_place = b.place - a.place, c.place - a.place, place - a.place
    rise = _cross(to_place, to_c) * (b.depth - a.depth) + _cross(to_b, to_place) * (c.depth - a.depth)
    surface = min(most, max(least, a.depth + rise / (_cross(to_b, to_c) + 1e-300)))
    flat = least == most and not (a.printed or b.printed or c.printed)
    return surface, on_edge or depth < (min(least, floor) if flat else least) - _SAME_M


@inline
def _assess(mesh: Mesh, points: Points, point: int, triangle: int) -> None:
    a, b = _corner(mesh, mesh.corners[triangle, 0]), _corner(mesh, mesh.corners[triangle, 1])
    c, place = _corner(mesh, mesh.corners[triangle, 2]), points.place[point]
    points.surface[point], points.failing[point] = _test_point(
        a, b, c, place, points.depth[point], points.floor[point]
    )
    points.triangle[point] = triangle


@inline
def _file(mesh: Mesh, points: Points, point: int) -> None:
    triangle, kind = points.triangle[point], points.kind[point]
    points.following[point], mesh.first[triangle, kind] = mesh.first[triangle, kind], point


@kernel
def file_points(mesh: Mesh, points: Points, count: int) -> None:
    """Put the first `count` points in the lists of the triangles that `locate_points` found."""
    for point in range(count):
        _file(mesh, points, point)


@kernel
def locate_points(mesh: Mesh, points: Points, first: int, past: int) -> None:
    """Find and test some points, walking from one to the next. Random turns keep a walk from circling."""
    triangle, rng = 0, 1
    for point in range(first, past):
        for _ in range(4 * mesh.sizes[1]):
            rng, before = (rng * 48271) % 2147483647, triangle
            for turn in range(3):
                side = (rng + turn) % 3
                start, end = (
                    mesh.place[mesh.corners[triangle, side]],
                    mesh.place[mesh.corners[triangle, (side + 1) % 3]],
                )
                if (
                    mesh.beside[triangle, side] >= 0
                    and _cross(start - points.place[point], end - points.place[point]) < 0
                ):
                    triangle = mesh.beside[triangle, side]
                    break
            if triangle == before:
                break
        _assess(mesh, points, point, triangle)


@inline
def _in_circle(mesh: Mesh, triangle: int, place: complex) -> float:
    """Positive inside the triangle's circumcircle, and within -1 to 1."""
    total, size = 0.0, 1e-300
    for corner in range(3):
        a = mesh.place[mesh.corners[triangle, corner]] - place
        b = mesh.place[mesh.corners[triangle, (corner + 1) % 3]] - place
        term = _square(mesh.place[mesh.corners[triangle, (corner + 2) % 3]] - place) * _cross(a, b)
        total, size = total + term, size + abs(term)
    return total / size


@kernel
def _find_cavity(mesh: Mesh, cavity: Cavity, triangle: int, place: complex) -> int:
    """Find the triangles that a vertex at `place` replaces. Returns their number, or 0 if that is in doubt.

    Four vertices on one circle can be triangulated two ways, and another program might test the other.
    """
    cavity.triangles[0], cavity.inside[triangle] = triangle, True
    count, done, sides, sure = 1, 0, 0, True
    while sure and done < count:
        triangle, done = cavity.triangles[done], done + 1
        for side in range(3):
            outer, constrained = mesh.beside[triangle, side], mesh.constrained[triangle, side]
            if outer >= 0 and not constrained and cavity.inside[outer]:
                continue
            margin = -1.0 if outer < 0 or constrained else _in_circle(mesh, outer, place)
            start, end = mesh.corners[triangle, side], mesh.corners[triangle, (side + 1) % 3]
            if abs(margin) < _TIE or max(count, sides) >= LARGEST_CAVITY:
                sure = False
            elif margin > 0:
                cavity.triangles[count], cavity.inside[outer], count = outer, True, count + 1
            else:
                cavity.spokes[sides, 0], cavity.spokes[sides, 1] = (
                    mesh.place[start] - place,
                    mesh.place[end] - place,
                )
                sure &= _cross(cavity.spokes[sides, 0], cavity.spokes[sides, 1]) > 1e-9
                cavity.start[sides], cavity.end[sides] = start, end
                cavity.outer[sides], cavity.constrained[sides], sides = outer, constrained, sides + 1
    for at in range(count):
        cavity.inside[cavity.triangles[at]] = False
    return count if sure and sides == count + 2 else 0


@inline
def _sector(spokes: np.ndarray, sides: int, offset: complex, guess: int) -> int:
    """Which of the new triangles holds the point at `offset` from their common vertex."""
    side = guess
    for _ in range(sides):
        if _cross(spokes[side, 0], offset) >= 0 and _cross(spokes[side, 1], offset) <= 0:
            break
        side = side + 1 if side + 1 < sides else 0
    return side


@inline
def _harmless_depth(mesh: Mesh, cavity: Cavity, count: int) -> float:
    """No point this deep can fail a test in the new triangles."""
    depth = mesh.depth[mesh.sizes[0]]
    for side in range(count + 2 if count else 0):
        start, end = _corner(mesh, cavity.start[side]), _corner(mesh, cavity.end[side])
        if start.printed and end.printed:
            depth = max(depth, min(start.depth, end.depth))
    return depth


@kernel
def _try(
    mesh: Mesh, points: Points, cavity: Cavity, new: int, deep_penalty: float, kinds: int
) -> tuple[int, float, bool]:
    """The cavity's size, the loss saved on probes, and whether the first `kinds` kinds of point pass."""
    vertex, centre = mesh.sizes[0], points.place[new]
    mesh.place[vertex], mesh.depth[vertex], mesh.printed[vertex] = centre, points.depth[new], True
    count, saved, side = _find_cavity(mesh, cavity, points.triangle[new], centre), 0.0, 0
    harmless = _harmless_depth(mesh, cavity, count)
    for kind in range(kinds):
        for at in range(count):
            point = mesh.first[cavity.triangles[at], kind]
            while point >= 0:
                place, depth = points.place[point], points.depth[point]
                if kind == PROBES or depth < harmless:
                    side = _sector(cavity.spokes, count + 2, place - centre, side)
                    start, end = _corner(mesh, cavity.start[side]), _corner(mesh, cavity.end[side])
                    surface, fails = _test_point(
                        _corner(mesh, vertex), start, end, place, depth, points.floor[point]
                    )
                    if fails and not points.failing[point]:
                        return count, saved, False
                    if kind == PROBES:
                        saved += loss(depth, points.surface[point], deep_penalty) - loss(
                            depth, surface, deep_penalty
                        )
                point = points.following[point]
    return count, saved, count > 0


@kernel
def _borderers_pass(mesh: Mesh, points: Points, cavity: Cavity, count: int) -> bool:
    """On a grid, points lie exactly on the new triangles' sides. They must pass on both sides."""
    new, sides = _corner(mesh, mesh.sizes[0]), count + 2
    harmless = _harmless_depth(mesh, cavity, count)
    for at in range(2 * (count + sides)):
        triangle = cavity.triangles[at // 2] if at < 2 * count else cavity.outer[at // 2 - count]
        point = mesh.first[triangle, at % 2] if triangle >= 0 else -1
        while point >= 0:
            place, depth = points.place[point], points.depth[point]
            for side in range(sides if depth < harmless else 0):
                a, b, c = (
                    new.place - place,
                    new.place - place + cavity.spokes[side, 0],
                    new.place - place + cavity.spokes[side, 1],
                )
                if abs(min(_cross(a, b), _cross(b, c), _cross(c, a))) < 1e-6:
                    start, end = _corner(mesh, cavity.start[side]), _corner(mesh, cavity.end[side])
                    if _test_point(new, start, end, place, depth, points.floor[point])[1]:
                        return False
            point = points.following[point]
    return True


@kernel
def _fill(mesh: Mesh, points: Points, cavity: Cavity, count: int) -> None:
    """Replace the cavity that was last tried by a fan of triangles around the new vertex."""
    vertex, sides = mesh.sizes[0], count + 2
    cavity.triangles[count], cavity.triangles[count + 1] = mesh.sizes[1], mesh.sizes[1] + 1
    mesh.sizes[0], mesh.sizes[1] = vertex + 1, mesh.sizes[1] + 2
    waiting = np.empty(2 * sides, np.int32)
    for side in range(sides):
        triangle, outer = cavity.triangles[side], cavity.outer[side]
        mesh.corners[triangle, 0], mesh.corners[triangle, 1] = cavity.start[side], cavity.end[side]
        mesh.corners[triangle, 2], mesh.beside[triangle, 0] = vertex, outer
        for at in range(3):
            mesh.constrained[triangle, at] = at == 0 and cavity.constrained[side]
            if outer >= 0 and mesh.corners[outer, at] == cavity.end[side]:
                mesh.beside[outer, at] = triangle
        for other in range(sides):
            if cavity.start[other] == cavity.end[side]:
                mesh.beside[triangle, 1], mesh.beside[cavity.triangles[other], 2] = (
                    cavity.triangles[other],
                    triangle,
                )
        for kind in range(2):
            waiting[2 * side + kind] = mesh.first[triangle, kind] if side < count else -1
            mesh.first[triangle, kind] = -1
    side = 0
    for head in range(len(waiting)):
        point = waiting[head]
        while point >= 0:
            following = points.following[point]
            side = _sector(cavity.spokes, sides, points.place[point] - mesh.place[vertex], side)
            _assess(mesh, points, point, cavity.triangles[side])
            _file(mesh, points, point)
            point = following


@inline
def _cell(labels: Labels, place: complex) -> tuple[int, int]:
    offset = (place - labels.corner) / LABEL_CELL_MM
    return int(offset.imag), int(offset.real)


@kernel
def _nearest_label(labels: Labels, points: Points, point: int, bounds: np.ndarray) -> float:
    """The distance to the nearest label, up to a cell's width; -1 if one reaches into `bounds`."""
    row, column = _cell(labels, points.place[point])
    nearest = LABEL_CELL_MM**2
    for near in range(9):
        label = labels.first[row - 1 + near // 3, column - 1 + near % 3]
        while label >= 0:
            other = labels.bounds[label]
            if (
                other[0] < bounds[2]
                and bounds[0] < other[2]
                and other[1] < bounds[3]
                and bounds[1] < other[3]
            ):
                return -1.0
            nearest = min(nearest, _square(points.place[labels.point[label]] - points.place[point]))
            label = labels.following[label]
    return np.sqrt(nearest)


@kernel
def place_label(labels: Labels, points: Points, point: int, bounds: np.ndarray) -> None:
    label, (row, column) = labels.placed[0], _cell(labels, points.place[point])
    labels.point[label], labels.following[label] = point, labels.first[row, column]
    for side in range(4):
        labels.bounds[label, side] = bounds[side]
    labels.first[row, column], labels.placed[0] = label, label + 1


@kernel
def offer(
    mesh: Mesh, points: Points, labels: Labels, cavity: Cavity, offers: Candidates, terms: Weights
) -> np.ndarray:
    """Each candidate's reward: -inf without room, NaN if unsafe. May add those that earn enough."""
    rewards = np.full(len(offers.point), -np.inf)
    for at, point in enumerate(offers.point):
        nearest = _nearest_label(labels, points, point, offers.bounds[at])
        if nearest < terms.spacing_mm:
            continue
        count, saved, safe = _try(mesh, points, cavity, point, terms.deep_penalty, 1 + terms.adding)
        crowding = terms.crowding_cost * max(0.0, 1 - nearest / terms.crowding_mm)
        rewards[at] = terms.worth * saved - offers.cost[at] - crowding if safe else np.nan
        wanted = (
            terms.adding and rewards[at] >= offers.least_reward[at] and labels.placed[0] < len(labels.point)
        )
        if wanted and _borderers_pass(mesh, points, cavity, count):
            _fill(mesh, points, cavity, count)
            place_label(labels, points, point, offers.bounds[at])
    return rewards
