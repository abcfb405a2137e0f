"""The chart's triangulation as soundings are added, with each source sounding filed under its triangle.

A candidate is tried without changing anything, and is added only if no source sounding then fails the
triangle or the edge test.
"""

from typing import Any, NamedTuple

import numpy as np

from layermill.chart.soundings.mesh_arrays import (
    BOTTOM,
    LARGEST_CAVITY,
    LEFT,
    PROBES,
    RIGHT,
    TO_END,
    TO_START,
    TOP,
    TRIANGLES,
    VERTICES,
    Candidates,
    Cavity,
    Labels,
    Mesh,
    Points,
    Weights,
)
from layermill.chart.source.depths import TOLERANCE_M
from layermill.gis.kernels import in_place, inline

LABEL_CELL_MM = 12.0

_EDGE_WIDTH = 0.102  # a little over the audit's tenth, so that rounding cannot tip a verdict
TIE = 1e-5  # a place this near to a circumcircle may be on either side of it
_UNCHARTED_LOSS = 0.25  # of a sounding outside all the chart's triangles
_DEPTH_OFFSET_M = 2  # keeps a relative error finite near the datum
_LEAST_DEEP_ERROR = 0.05  # what the slightest error toward deep counts as


@inline
def cross(one: complex, other: complex) -> float:
    return one.real * other.imag - one.imag * other.real


@inline
def square(step: complex) -> float:
    return step.real**2 + step.imag**2


@inline
def loss(depth: Any, surface: Any, deep_penalty: float) -> Any:
    """A suggested depth's error as a share of the depth. Too deep costs `deep_penalty` more."""
    error = (surface - depth) / (np.abs(depth) + _DEPTH_OFFSET_M)
    return np.abs(error) + deep_penalty * (surface > depth + TOLERANCE_M) * (error + _LEAST_DEEP_ERROR)


class Corner(NamedTuple):
    place: complex
    depth: float
    printed: bool


@inline
def corner_at(mesh: Mesh, vertex: int) -> Corner:
    return Corner(mesh.place[vertex], mesh.depth[vertex], mesh.printed[vertex])


@inline
def _fails_edge(start: Corner, end: Corner, place: complex, depth: float) -> bool:
    """Tell whether a sounding lies between two printed depths, and is shoaler than both."""
    if not (start.printed and end.printed) or depth > min(start.depth, end.depth) - TOLERANCE_M:
        return False
    edge = end.place - start.place
    along = (place - start.place) * edge.conjugate()
    return -0.002 <= along.real / square(edge) <= 1.002 and abs(along.imag) <= _EDGE_WIDTH * square(edge)


@in_place
def judge_point(
    a: Corner, b: Corner, c: Corner, place: complex, depth: float, floor: float
) -> tuple[float, bool]:
    """The depth that a triangle suggests at a place, and whether a sounding there fails a test."""
    for corner in (a, b, c):
        if corner.place == place:
            return corner.depth, depth < corner.depth - TOLERANCE_M
    least = min(a.depth, b.depth, c.depth)
    most = max(a.depth, b.depth, c.depth)
    on_edge = (
        _fails_edge(a, b, place, depth) or _fails_edge(b, c, place, depth) or _fails_edge(c, a, place, depth)
    )
    if most == np.inf:  # outside the chart's own triangles, which is a loss in itself
        return depth - _UNCHARTED_LOSS * (abs(depth) + _DEPTH_OFFSET_M), on_edge
    to_b = b.place - a.place
    to_c = c.place - a.place
    to_place = place - a.place
    rise = cross(to_place, to_c) * (b.depth - a.depth) + cross(to_b, to_place) * (c.depth - a.depth)
    surface = min(most, max(least, a.depth + rise / (cross(to_b, to_c) + 1e-300)))
    flat = least == most and not (a.printed or b.printed or c.printed)
    return surface, on_edge or depth < (min(least, floor) if flat else least) - TOLERANCE_M


@inline
def assess(mesh: Mesh, points: Points, point: int, triangle: int) -> None:
    """Record a point's triangle, the depth that this suggests there, and whether the point fails."""
    a = corner_at(mesh, mesh.corners[triangle, 0])
    b = corner_at(mesh, mesh.corners[triangle, 1])
    c = corner_at(mesh, mesh.corners[triangle, 2])
    place = points.place[point]
    points.surface[point], points.failing[point] = judge_point(
        a, b, c, place, points.depth[point], points.floor[point]
    )
    points.triangle[point] = triangle


@inline
def file_point(mesh: Mesh, points: Points, point: int) -> None:
    triangle = points.triangle[point]
    kind = points.kind[point]
    points.following[point] = mesh.first[triangle, kind]
    mesh.first[triangle, kind] = point


@in_place
def file_points(mesh: Mesh, points: Points, count: int) -> None:
    """Put the first `count` points in the lists of the triangles that `locate_points` found."""
    for point in range(count):
        file_point(mesh, points, point)


@inline
def _step_toward(mesh: Mesh, triangle: int, place: complex, first_side: int) -> int:
    """Return a neighbour that lies toward `place`, or the triangle itself if it holds that place."""
    for turn in range(3):
        side = (first_side + turn) % 3
        start = mesh.place[mesh.corners[triangle, side]]
        end = mesh.place[mesh.corners[triangle, (side + 1) % 3]]
        if mesh.neighbours[triangle, side] >= 0 and cross(start - place, end - place) < 0:
            return mesh.neighbours[triangle, side]
    return triangle


@in_place
def locate_points(mesh: Mesh, points: Points, first: int, past: int) -> None:
    """Find and test some points, walking from one to the next. Random turns keep a walk from circling."""
    triangle = 0
    random = 1
    for point in range(first, past):
        for _ in range(4 * mesh.sizes[TRIANGLES]):
            random = (random * 48271) % 2147483647  # the Park-Miller generator
            onward = _step_toward(mesh, triangle, points.place[point], random)
            if onward == triangle:
                break
            triangle = onward
        assess(mesh, points, point, triangle)


@inline
def in_circle(a: complex, b: complex, c: complex) -> float:
    """Positive if the origin is inside the circle through three anticlockwise points; within -1 to 1."""
    first = square(c) * cross(a, b)
    second = square(a) * cross(b, c)
    third = square(b) * cross(c, a)
    return (first + second + third) / (abs(first) + abs(second) + abs(third) + 1e-300)


@inline
def _in_circumcircle(mesh: Mesh, triangle: int, place: complex) -> float:
    a = mesh.place[mesh.corners[triangle, 0]]
    b = mesh.place[mesh.corners[triangle, 1]]
    c = mesh.place[mesh.corners[triangle, 2]]
    return in_circle(a - place, b - place, c - place)


@in_place
def find_cavity(mesh: Mesh, cavity: Cavity, triangle: int, place: complex) -> int:
    """Find the triangles that a vertex at `place` replaces. Returns their number, or 0 if that is in doubt.

    Four vertices on one circle can be triangulated two ways, and another program might test the other.
    """
    cavity.triangles[0] = triangle
    cavity.inside[triangle] = True
    count = 1
    done = 0
    sides = 0
    sure = True
    while sure and done < count:
        triangle = cavity.triangles[done]
        done = done + 1
        for side in range(3):
            outer = mesh.neighbours[triangle, side]
            constrained = mesh.constrained[triangle, side]
            if outer >= 0 and not constrained and cavity.inside[outer]:
                continue
            margin = -1.0 if outer < 0 or constrained else _in_circumcircle(mesh, outer, place)
            start = mesh.corners[triangle, side]
            end = mesh.corners[triangle, (side + 1) % 3]
            if abs(margin) < TIE or max(count, sides) >= LARGEST_CAVITY:
                sure = False
            elif margin > 0:
                cavity.triangles[count] = outer
                cavity.inside[outer] = True
                count = count + 1
            else:
                cavity.spokes[sides, TO_START] = mesh.place[start] - place
                cavity.spokes[sides, TO_END] = mesh.place[end] - place
                sure &= cross(cavity.spokes[sides, TO_START], cavity.spokes[sides, TO_END]) > 1e-9
                cavity.start[sides] = start
                cavity.end[sides] = end
                cavity.outer[sides] = outer
                cavity.constrained[sides] = constrained
                sides = sides + 1
    for at in range(count):
        cavity.inside[cavity.triangles[at]] = False
    return count if sure and sides == count + 2 else 0


@inline
def sector(spokes: np.ndarray, sides: int, offset: complex, guess: int) -> int:
    """Which of the new triangles holds the point at `offset` from their common vertex."""
    side = guess
    for _ in range(sides):
        if cross(spokes[side, TO_START], offset) >= 0 and cross(spokes[side, TO_END], offset) <= 0:
            break
        side = side + 1 if side + 1 < sides else 0
    return side


@inline
def _harmless_depth(mesh: Mesh, cavity: Cavity, count: int) -> float:
    """No point this deep can fail a test in the new triangles."""
    depth = mesh.depth[mesh.sizes[VERTICES]]
    for side in range(count + 2 if count else 0):
        start = corner_at(mesh, cavity.start[side])
        end = corner_at(mesh, cavity.end[side])
        if start.printed and end.printed:
            depth = max(depth, min(start.depth, end.depth))
    return depth


@in_place
def _try_vertex(
    mesh: Mesh, points: Points, cavity: Cavity, new: int, deep_penalty: float, kinds: int
) -> tuple[int, float, bool]:
    """The cavity's size, the loss saved on probes, and whether the first `kinds` kinds of point pass."""
    vertex = mesh.sizes[VERTICES]
    centre = points.place[new]
    mesh.place[vertex] = centre
    mesh.depth[vertex] = points.depth[new]
    mesh.printed[vertex] = True
    count = find_cavity(mesh, cavity, points.triangle[new], centre)
    saved = 0.0
    side = 0
    harmless = _harmless_depth(mesh, cavity, count)
    for kind in range(kinds):
        for at in range(count):
            point = mesh.first[cavity.triangles[at], kind]
            while point >= 0:
                place = points.place[point]
                depth = points.depth[point]
                if kind == PROBES or depth < harmless:
                    side = sector(cavity.spokes, count + 2, place - centre, side)
                    start = corner_at(mesh, cavity.start[side])
                    end = corner_at(mesh, cavity.end[side])
                    surface, fails = judge_point(
                        corner_at(mesh, vertex), start, end, place, depth, points.floor[point]
                    )
                    if fails and not points.failing[point]:
                        return count, saved, False
                    if kind == PROBES:
                        saved += loss(depth, points.surface[point], deep_penalty) - loss(
                            depth, surface, deep_penalty
                        )
                point = points.following[point]
    return count, saved, count > 0


@in_place
def _points_on_sides_pass(mesh: Mesh, points: Points, cavity: Cavity, count: int) -> bool:
    """On a grid, points lie exactly on the new triangles' sides. They must pass on both sides."""
    new = corner_at(mesh, mesh.sizes[VERTICES])
    sides = count + 2
    harmless = _harmless_depth(mesh, cavity, count)
    for at in range(2 * (count + sides)):  # both lists of each triangle in and around the cavity
        number, kind = divmod(at, 2)
        triangle = cavity.triangles[number] if number < count else cavity.outer[number - count]
        point = mesh.first[triangle, kind] if triangle >= 0 else -1
        while point >= 0:
            place = points.place[point]
            depth = points.depth[point]
            for side in range(sides if depth < harmless else 0):
                a = new.place - place
                b = new.place - place + cavity.spokes[side, TO_START]
                c = new.place - place + cavity.spokes[side, TO_END]
                if abs(min(cross(a, b), cross(b, c), cross(c, a))) < 1e-6:
                    start = corner_at(mesh, cavity.start[side])
                    end = corner_at(mesh, cavity.end[side])
                    if judge_point(new, start, end, place, depth, points.floor[point])[1]:
                        return False
            point = points.following[point]
    return True


@in_place
def insert_vertex(mesh: Mesh, points: Points, cavity: Cavity, count: int, vertex: int) -> None:
    """Replace a cavity by a fan around `vertex`. Two spare triangles must follow the cavity's own."""
    sides = count + 2
    for side in range(sides):
        triangle = cavity.triangles[side]
        outer = cavity.outer[side]
        mesh.corners[triangle, 0] = cavity.start[side]
        mesh.corners[triangle, 1] = cavity.end[side]
        mesh.corners[triangle, 2] = vertex
        mesh.neighbours[triangle, 0] = outer
        for at in range(3):
            mesh.constrained[triangle, at] = at == 0 and cavity.constrained[side]
            if outer >= 0 and mesh.corners[outer, at] == cavity.end[side]:
                mesh.neighbours[outer, at] = triangle
        for other in range(sides):
            if cavity.start[other] == cavity.end[side]:
                mesh.neighbours[triangle, 1] = cavity.triangles[other]
                mesh.neighbours[cavity.triangles[other], 2] = triangle
        for kind in range(2):
            cavity.waiting[2 * side + kind] = mesh.first[triangle, kind] if side < count else -1
            mesh.first[triangle, kind] = -1
    side = 0
    for head in range(2 * sides):
        point = cavity.waiting[head]
        while point >= 0:
            following = points.following[point]
            side = sector(cavity.spokes, sides, points.place[point] - mesh.place[vertex], side)
            assess(mesh, points, point, cavity.triangles[side])
            file_point(mesh, points, point)
            point = following


@inline
def _cell(labels: Labels, place: complex) -> tuple[int, int]:
    offset = place - labels.corner
    return int(offset.imag / LABEL_CELL_MM), int(offset.real / LABEL_CELL_MM)


@in_place
def _nearest_label(labels: Labels, points: Points, point: int, bounds: np.ndarray) -> float:
    """The distance to the nearest label, up to a cell's width; -1 if one reaches into `bounds`."""
    row, column = _cell(labels, points.place[point])
    nearest = LABEL_CELL_MM**2
    for near in range(9):
        label = labels.first[row - 1 + near // 3, column - 1 + near % 3]
        while label >= 0:
            other = labels.bounds[label]
            across = other[LEFT] < bounds[RIGHT] and bounds[LEFT] < other[RIGHT]
            if across and other[BOTTOM] < bounds[TOP] and bounds[BOTTOM] < other[TOP]:
                return -1.0
            nearest = min(nearest, square(points.place[labels.point[label]] - points.place[point]))
            label = labels.following[label]
    return np.sqrt(nearest)


@in_place
def _place_label(labels: Labels, points: Points, point: int, bounds: np.ndarray) -> None:
    """File a point's label under its cell."""
    label = labels.placed[0]
    row, column = _cell(labels, points.place[point])
    labels.point[label] = point
    labels.following[label] = labels.first[row, column]
    for side in range(4):
        labels.bounds[label, side] = bounds[side]
    labels.first[row, column] = label
    labels.placed[0] = label + 1


@in_place
def place_labels(labels: Labels, points: Points, chosen: np.ndarray, bounds: np.ndarray) -> None:
    """File the labels of the soundings that are chosen to begin with."""
    for at in range(len(chosen)):
        _place_label(labels, points, chosen[at], bounds[at])


@in_place
def score_candidates(
    mesh: Mesh, points: Points, labels: Labels, cavity: Cavity, candidates: Candidates, weights: Weights
) -> None:
    """Find each candidate's reward: -inf without room, NaN if unsafe. May add those that earn enough."""
    rewards = candidates.reward
    for at in range(len(rewards)):
        point = candidates.point[at]
        rewards[at] = -np.inf
        nearest = _nearest_label(labels, points, point, candidates.bounds[at])
        if nearest < weights.spacing_mm:
            continue
        kinds = 2 if weights.adding else 1  # a score needs only the probes
        count, saved, safe = _try_vertex(mesh, points, cavity, point, weights.deep_penalty, kinds)
        crowding = weights.crowding_cost * max(0.0, 1 - nearest / weights.crowding_mm)
        rewards[at] = weights.probe_area_mm2 * saved - candidates.cost[at] - crowding if safe else np.nan
        wanted = (
            weights.adding
            and rewards[at] >= candidates.least_reward[at]
            and labels.placed[0] < len(labels.point)
        )
        if wanted and _points_on_sides_pass(mesh, points, cavity, count):
            cavity.triangles[count] = mesh.sizes[TRIANGLES]
            cavity.triangles[count + 1] = mesh.sizes[TRIANGLES] + 1
            insert_vertex(mesh, points, cavity, count, mesh.sizes[VERTICES])
            mesh.sizes[VERTICES] += 1
            mesh.sizes[TRIANGLES] += 2
            _place_label(labels, points, point, candidates.bounds[at])
