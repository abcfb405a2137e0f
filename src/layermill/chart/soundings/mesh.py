"""The chart's triangulation as soundings are added, with each source sounding filed under its triangle.

A candidate is tried without changing anything, and is added only if no source sounding then fails the
triangle or the edge test.
"""

import math
from typing import Any

import numpy as np

from layermill.chart.soundings.mesh_arrays import (
    LARGEST_CAVITY,
    NONE,
    OTHERS,
    PROBES,
    Labels,
    Mesh,
    Record,
    Sizes,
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
    return step.real * step.real + step.imag * step.imag


@inline
def loss(depth: Any, surface: Any, deep_penalty: float) -> Any:
    """A suggested depth's error as a share of the depth. Too deep costs `deep_penalty` more."""
    error = (surface - depth) / (abs(depth) + _DEPTH_OFFSET_M)
    return abs(error) + deep_penalty * (surface > depth + TOLERANCE_M) * (error + _LEAST_DEEP_ERROR)


@inline
def _fails_edge(start: Record, end: Record, point: Record) -> bool:
    """Tell whether a sounding lies between two printed depths, and is shoaler than both."""
    if not (start.printed & end.printed) or point.depth > min(start.depth, end.depth) - TOLERANCE_M:
        return False
    edge = end.place - start.place
    offset = point.place - start.place
    along = (offset.real * edge.real + offset.imag * edge.imag) / square(edge)
    return (along >= -0.002) & (along <= 1.002) & (abs(cross(edge, offset)) <= _EDGE_WIDTH * square(edge))


@in_place
def judge_point(a: Record, b: Record, c: Record, point: Record) -> tuple[float, bool]:
    """The depth that a triangle suggests at a source sounding, and whether that sounding fails a test."""
    place = point.place
    depth = point.depth
    corner = a if a.place == place else b if b.place == place else c
    if corner.place == place:
        return corner.depth, depth < corner.depth - TOLERANCE_M
    least = min(min(a.depth, b.depth), c.depth)
    most = max(max(a.depth, b.depth), c.depth)
    on_edge = _fails_edge(a, b, point) | _fails_edge(b, c, point) | _fails_edge(c, a, point)
    if most == math.inf:  # outside the chart's own triangles, which is a loss in itself
        return depth - _UNCHARTED_LOSS * (abs(depth) + _DEPTH_OFFSET_M), on_edge
    to_b = b.place - a.place
    to_c = c.place - a.place
    to_place = place - a.place
    rise = cross(to_place, to_c) * (b.depth - a.depth) + cross(to_b, to_place) * (c.depth - a.depth)
    surface = min(most, max(least, a.depth + rise / (cross(to_b, to_c) + 1e-300)))
    if least == most and not (a.printed | b.printed | c.printed):
        least = min(least, point.floor)
    return surface, on_edge | (depth < least - TOLERANCE_M)


@inline
def assess(mesh: Mesh, point: int, triangle: int) -> None:
    """Record a point's triangle, the depth that this suggests there, and whether the point fails."""
    vertices = mesh.vertices
    corners = mesh.triangles[triangle].corners
    standing = mesh.standings[point]
    verdict = judge_point(
        vertices[corners[0]], vertices[corners[1]], vertices[corners[2]], mesh.points[point]
    )
    standing.surface = verdict[0]
    standing.failing = verdict[1]
    standing.triangle = triangle


@inline
def file_point(mesh: Mesh, point: int) -> None:
    standing = mesh.standings[point]
    first = mesh.triangles[standing.triangle].first
    kind = PROBES if point < mesh.probes else OTHERS
    standing.following = first[kind]
    first[kind] = point


@in_place
def file_points(mesh: Mesh) -> None:
    """Put the points in the lists of the triangles that `locate_points` found."""
    for point in range(len(mesh.standings)):
        file_point(mesh, point)


@inline
def _step_toward(vertices: np.ndarray, triangle: Record, place: complex, first_side: int) -> int:
    """Return a neighbour that lies toward `place`, or NONE if the triangle holds that place."""
    for turn in range(3):
        side = (first_side + turn) % 3
        start = vertices[triangle.corners[side]].place
        end = vertices[triangle.corners[(side + 1) % 3]].place
        neighbour = triangle.neighbours[side]
        if neighbour != NONE and cross(start - place, end - place) < 0:
            return neighbour
    return NONE


@in_place
def locate_points(mesh: Mesh, first: int, past: int) -> None:
    """Find and test some points, walking from one to the next. Random turns keep a walk from circling."""
    triangle = 0
    random = 1
    for point in range(first, past):
        for _ in range(4 * len(mesh.triangles)):
            random = (random * 48271) % 2147483647  # the Park-Miller generator
            onward = _step_toward(mesh.vertices, mesh.triangles[triangle], mesh.points[point].place, random)
            if onward == NONE:
                break
            triangle = onward
        assess(mesh, point, triangle)


@inline
def in_circle(a: complex, b: complex, c: complex) -> float:
    """Positive if the origin is inside the circle through three anticlockwise points; within -1 to 1."""
    first = square(c) * cross(a, b)
    second = square(a) * cross(b, c)
    third = square(b) * cross(c, a)
    return (first + second + third) / (abs(first) + abs(second) + abs(third) + 1e-300)


@inline
def offsets(vertices: np.ndarray, triangle: Record, place: complex) -> tuple[complex, complex, complex]:
    """Return the steps from a place to a triangle's corners."""
    corners = triangle.corners
    a = vertices[corners[0]].place
    b = vertices[corners[1]].place
    c = vertices[corners[2]].place
    return a - place, b - place, c - place


@in_place
def take_side(rim: Record, vertices: np.ndarray, triangle: Record, side: int, middle: complex) -> None:
    """Make a triangle's side part of the rim around `middle`."""
    rim.start = triangle.corners[side]
    rim.end = triangle.corners[(side + 1) % 3]
    rim.to_start = vertices[rim.start].place - middle
    rim.to_end = vertices[rim.end].place - middle
    rim.outer = triangle.neighbours[side]
    rim.constrained = triangle.constrained[side]


@in_place
def find_cavity(mesh: Mesh, cavity: np.ndarray, point: int) -> int:
    """Find the triangles that a vertex at a point replaces. Returns their number, or 0 if that is in doubt.

    Four vertices on one circle can be triangulated two ways, and another program might test the other.
    """
    triangles = mesh.triangles
    place = mesh.points[point].place
    cavity[0].triangle = mesh.standings[point].triangle
    triangles[cavity[0].triangle].in_cavity = True
    count = 1
    done = 0
    sides = 0
    sure = True
    while sure & (done < count):
        triangle = triangles[cavity[done].triangle]
        done += 1
        for side in range(3):
            rim = cavity[sides]
            take_side(rim, mesh.vertices, triangle, side, place)
            margin = -1.0
            if rim.outer != NONE and not rim.constrained:
                if triangles[rim.outer].in_cavity:
                    continue
                a, b, c = offsets(mesh.vertices, triangles[rim.outer], place)
                margin = in_circle(a, b, c)
            if (abs(margin) < TIE) | (count >= LARGEST_CAVITY) | (sides >= LARGEST_CAVITY):
                sure = False
            elif margin > 0:
                cavity[count].triangle = rim.outer
                triangles[rim.outer].in_cavity = True
                count += 1
            else:
                sure &= cross(rim.to_start, rim.to_end) > 1e-9
                sides += 1
    for at in range(count):
        triangles[cavity[at].triangle].in_cavity = False
    return count if sure & (sides == count + 2) else 0


@inline
def sector(cavity: np.ndarray, sides: int, offset: complex, guess: int) -> int:
    """Which of the new triangles holds the point at `offset` from their common vertex."""
    side = guess
    for _ in range(sides):
        if cross(cavity[side].to_start, offset) >= 0 and cross(cavity[side].to_end, offset) <= 0:
            break
        side = side + 1 if side + 1 < sides else 0
    return side


@inline
def judge_in_sector(vertices: np.ndarray, new: Record, rim: Record, point: Record) -> tuple[float, bool]:
    """Judge a point in the triangle that a new vertex would make with a side of the rim."""
    return judge_point(new, vertices[rim.start], vertices[rim.end], point)


@in_place
def _harmless_depth(vertices: np.ndarray, cavity: np.ndarray, count: int, depth: float) -> float:
    """No point this deep can fail a test in the triangles around a new vertex of this `depth`."""
    for side in range(count + 2):
        start = vertices[cavity[side].start]
        end = vertices[cavity[side].end]
        if start.printed & end.printed:
            depth = max(depth, min(start.depth, end.depth))
    return depth


@in_place
def _loss_saved(mesh: Mesh, cavity: np.ndarray, count: int, new: Record, weights: Weights) -> float:
    """The loss that a new vertex saves on probes, or NaN if a point would fail. A score needs only probes."""
    saved = 0.0
    side = 0
    harmless = _harmless_depth(mesh.vertices, cavity, count, new.depth)
    for kind in range(1 + weights.adding):
        for at in range(count):
            number = mesh.triangles[cavity[at].triangle].first[kind]
            while number != NONE:
                point = mesh.points[number]
                standing = mesh.standings[number]
                if (kind == PROBES) | (point.depth < harmless):
                    side = sector(cavity, count + 2, point.place - new.place, side)
                    surface, fails = judge_in_sector(mesh.vertices, new, cavity[side], point)
                    if fails and not standing.failing:
                        return math.nan
                    if kind == PROBES:
                        before = loss(point.depth, standing.surface, weights.deep_penalty)
                        saved += before - loss(point.depth, surface, weights.deep_penalty)
                number = standing.following
    return saved


@in_place
def _points_on_sides_pass(mesh: Mesh, cavity: np.ndarray, count: int, new: Record) -> bool:
    """On a grid, points lie exactly on the new triangles' sides. They must pass on both sides."""
    sides = count + 2
    harmless = _harmless_depth(mesh.vertices, cavity, count, new.depth)
    for at in range(2 * (count + sides)):  # both lists of each triangle in and around the cavity
        row = at // 2
        triangle = cavity[row].triangle if row < count else cavity[row - count].outer
        number = NONE if triangle == NONE else mesh.triangles[triangle].first[at % 2]
        while number != NONE:
            point = mesh.points[number]
            a = new.place - point.place
            for side in range(sides if point.depth < harmless else 0):
                b = a + cavity[side].to_start
                c = a + cavity[side].to_end
                is_on_side = abs(least_cross(a, b, c)) < 1e-6
                if is_on_side and judge_in_sector(mesh.vertices, new, cavity[side], point)[1]:
                    return False
            number = mesh.standings[number].following
    return True


@inline
def least_cross(a: complex, b: complex, c: complex) -> float:
    """Positive if the origin is inside an anticlockwise triangle, and zero if it is on a side."""
    return min(min(cross(a, b), cross(b, c)), cross(c, a))


@in_place
def join(triangles: np.ndarray, triangle: int, side: int, outer: int, constrained: bool) -> None:
    """Make a triangle and the `outer` one neighbours across one of its sides."""
    own = triangles[triangle]
    own.neighbours[side] = outer
    own.constrained[side] = constrained
    for at in range(0 if outer == NONE else 3):
        if triangles[outer].corners[at] == own.corners[(side + 1) % 3]:
            triangles[outer].neighbours[at] = triangle


@in_place
def empty_lists(triangles: np.ndarray, cavity: np.ndarray, count: int) -> None:
    """Take the lists of points from a cavity's first triangles, and keep them waiting."""
    for at in range(count):
        first = triangles[cavity[at].triangle].first
        for kind in range(2):
            cavity[at].waiting[kind] = first[kind]
            first[kind] = NONE


@in_place
def insert_vertex(mesh: Mesh, cavity: np.ndarray, count: int, vertex: int) -> None:
    """Replace a cavity by a fan around `vertex`. Two spare triangles must follow the cavity's own."""
    triangles = mesh.triangles
    sides = count + 2
    empty_lists(triangles, cavity, sides)
    for side in range(sides):
        rim = cavity[side]
        triangle = triangles[rim.triangle]
        triangle.corners[0] = rim.start
        triangle.corners[1] = rim.end
        triangle.corners[2] = vertex
        triangle.constrained[1] = False
        triangle.constrained[2] = False
        join(triangles, rim.triangle, 0, rim.outer, rim.constrained)
        for other in range(sides):
            if cavity[other].start == rim.end:
                triangle.neighbours[1] = cavity[other].triangle
                triangles[cavity[other].triangle].neighbours[2] = rim.triangle
    middle = mesh.vertices[vertex].place
    side = 0
    for at in range(2 * count):
        point = cavity[at // 2].waiting[at % 2]
        while point != NONE:
            following = mesh.standings[point].following
            side = sector(cavity, sides, mesh.points[point].place - middle, side)
            assess(mesh, point, cavity[side].triangle)
            file_point(mesh, point)
            point = following


@inline
def overlap(one: Record, other: Record) -> bool:
    """Tell whether two labels reach into each other."""
    across = (other.left < one.right) & (one.left < other.right)
    return across & (other.bottom < one.top) & (one.bottom < other.top)


@in_place
def _nearest_label(labels: Labels, candidate: Record) -> float:
    """The distance to the nearest label, up to a cell's width; -1 if one reaches into the candidate's."""
    nearest = LABEL_CELL_MM * LABEL_CELL_MM
    for near in range(9):
        number = labels.first[candidate.cell + (near // 3 - 1) * labels.columns + near % 3 - 1]
        while number != NONE:
            label = labels.rows[number]
            if overlap(candidate, label):
                return -1.0
            nearest = min(nearest, square(label.place - candidate.place))
            number = label.following
    return math.sqrt(nearest)


@in_place
def score_candidates(
    mesh: Mesh, labels: Labels, sizes: Sizes, cavity: np.ndarray, candidates: np.ndarray, weights: Weights
) -> int:
    """Find each candidate's reward: -inf without room, NaN if unsafe. Returns how many it has added."""
    added = 0
    for at in range(len(candidates)):
        candidate = candidates[at]
        candidate.reward = -math.inf
        nearest = _nearest_label(labels, candidate)
        if nearest < weights.spacing_mm:
            continue
        new = mesh.vertices[sizes.vertices + added]
        new.place = candidate.place
        new.depth = mesh.points[candidate.point].depth
        new.printed = True
        count = find_cavity(mesh, cavity, candidate.point)
        saved = _loss_saved(mesh, cavity, count, new, weights) if count else math.nan
        crowding = weights.crowding_cost * max(0.0, 1 - nearest / weights.crowding_mm)
        candidate.reward = weights.probe_area_mm2 * saved - candidate.cost - crowding
        label = sizes.labels + added
        is_wanted = weights.adding & (candidate.reward >= candidate.least_reward) & (label < len(labels.rows))
        if is_wanted and _points_on_sides_pass(mesh, cavity, count, new):
            cavity[count].triangle = sizes.triangles + 2 * added
            cavity[count + 1].triangle = sizes.triangles + 2 * added + 1
            insert_vertex(mesh, cavity, count, sizes.vertices + added)
            candidate.following = labels.first[candidate.cell]
            labels.rows[label] = candidate
            labels.first[candidate.cell] = label
            added += 1
    return added
