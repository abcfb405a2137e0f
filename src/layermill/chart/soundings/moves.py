"""The moves of annealing: show a sounding, hide it, or exchange it for one nearby."""

import numpy as np

from layermill.chart.soundings.mesh import (
    TIE,
    assess,
    corner_at,
    cross,
    file_point,
    find_cavity,
    in_circle,
    insert_vertex,
    judge_point,
    sector,
    square,
)
from layermill.chart.soundings.mesh_arrays import (
    BOTTOM,
    LEFT,
    MOST_NEIGHBOURS,
    PROBES,
    RIGHT,
    TO_END,
    TO_START,
    TOP,
    Cavity,
    Ears,
    Mesh,
    Pattern,
    Points,
    Prices,
    Sites,
)
from layermill.chart.source.depths import TOLERANCE_M
from layermill.gis.kernels import in_place, inline

_NONE = -1
_RIVALS = 12  # how many sites nearby are tried in a sounding's place


@inline
def _energy(points: Points, prices: Prices, point: int, surface: float, fails: bool) -> float:
    if points.kind[point] != PROBES:
        return prices.failing * fails
    error = surface - points.depth[point]
    unassured = error > TOLERANCE_M
    return prices.error[point] * abs(error) + prices.unassured * unassured + prices.failing * fails


@inline
def _present_energy(points: Points, prices: Prices, point: int) -> float:
    return _energy(points, prices, point, points.surface[point], points.failing[point])


@inline
def _crowding(mesh: Mesh, sites: Sites, pattern: Pattern, site: int) -> float:
    """Sum how far shown sites intrude on this one's spacing. It is infinite if a label is in the way."""
    place = mesh.place[sites.vertex[site]]
    total = 0.0
    for near in range(9):
        other = pattern.first[pattern.block[site] + (near // 3 - 1) * pattern.columns + near % 3 - 1]
        while other != _NONE:
            squared = square(mesh.place[sites.vertex[other]] - place)
            spacing = (sites.spacing_mm[site] + sites.spacing_mm[other]) / 2
            if _labels_overlap(sites.bounds, site, other):
                return np.inf
            if squared < spacing**2:
                total += (1 - np.sqrt(squared) / spacing) ** 2
            other = pattern.following[other]
    return total


@inline
def _labels_overlap(bounds: np.ndarray, one: int, other: int) -> bool:
    across = (bounds[other, LEFT] < bounds[one, RIGHT]) & (bounds[one, LEFT] < bounds[other, RIGHT])
    return across & (bounds[other, BOTTOM] < bounds[one, TOP]) & (bounds[one, BOTTOM] < bounds[other, TOP])


@inline
def _list(sites: Sites, pattern: Pattern, site: int) -> None:
    sites.shown[site] = True
    pattern.following[site] = pattern.first[pattern.block[site]]
    pattern.first[pattern.block[site]] = site


@inline
def _unlist(sites: Sites, pattern: Pattern, site: int) -> None:
    sites.shown[site] = False
    before = pattern.first[pattern.block[site]]
    if before == site:
        pattern.first[pattern.block[site]] = pattern.following[site]
        return
    while pattern.following[before] != site:
        before = pattern.following[before]
    pattern.following[before] = pattern.following[site]


@in_place
def list_shown(sites: Sites, pattern: Pattern) -> None:
    """File the sites that are shown to begin with."""
    for site in range(len(sites.shown)):
        if sites.shown[site]:
            _list(sites, pattern, site)


@in_place
def _cost_of_showing(
    mesh: Mesh, points: Points, sites: Sites, cavity: Cavity, prices: Prices, site: int
) -> tuple[float, int]:
    """Return the change in energy, apart from crowding, and the size of the cavity that it leaves found."""
    new = corner_at(mesh, sites.vertex[site])
    count = find_cavity(mesh, cavity, points.triangle[sites.point[site]], new.place)
    change = sites.cost[site] if count else np.inf
    side = 0
    for at in range(2 * count):  # both lists of each triangle
        point = mesh.first[cavity.triangles[at // 2], at % 2]
        while point != _NONE:
            place = points.place[point]
            side = sector(cavity.spokes, count + 2, place - new.place, side)
            start = corner_at(mesh, cavity.start[side])
            end = corner_at(mesh, cavity.end[side])
            surface, fails = judge_point(new, start, end, place, points.depth[point], points.floor[point])
            change += _energy(points, prices, point, surface, fails) - _present_energy(points, prices, point)
            point = points.following[point]
    return change, count


@inline
def _show(
    mesh: Mesh, points: Points, sites: Sites, pattern: Pattern, cavity: Cavity, count: int, site: int
) -> None:
    pattern.spares[0] -= 2
    cavity.triangles[count] = pattern.spare_triangles[pattern.spares[0]]
    cavity.triangles[count + 1] = pattern.spare_triangles[pattern.spares[0] + 1]
    insert_vertex(mesh, points, cavity, count, sites.vertex[site])
    _list(sites, pattern, site)


@in_place
def _find_star(mesh: Mesh, star: Cavity, triangle: int, vertex: int) -> int:
    """List the triangles around a vertex, anticlockwise. Returns their number, or 0 if it cannot go."""
    for count in range(MOST_NEIGHBOURS):
        at = 0
        while at < 3 and mesh.corners[triangle, at] != vertex:
            at += 1
        if at == 3 or mesh.constrained[triangle, at]:
            return 0
        opposite = (at + 1) % 3
        star.triangles[count] = triangle
        star.start[count] = mesh.corners[triangle, opposite]
        star.end[count] = mesh.corners[triangle, (at + 2) % 3]
        star.outer[count] = mesh.neighbours[triangle, opposite]
        star.constrained[count] = mesh.constrained[triangle, opposite]
        star.spokes[count, TO_START] = mesh.place[star.start[count]] - mesh.place[vertex]
        star.spokes[count, TO_END] = mesh.place[star.end[count]] - mesh.place[vertex]
        triangle = mesh.neighbours[triangle, (at + 2) % 3]
        if triangle == star.triangles[0]:
            return count + 1
    return 0


@inline
def _is_delaunay_ear(spokes: np.ndarray, onward: np.ndarray, first: int) -> bool:
    """Tell whether three corners in a row turn left, with all others clearly outside their circle."""
    middle = onward[first]
    last = onward[middle]
    a = spokes[first, TO_START]
    b = spokes[middle, TO_START]
    c = spokes[last, TO_START]
    other = onward[last]
    is_ear = cross(b - a, c - b) > 1e-9
    while is_ear and other != first:
        place = spokes[other, TO_START]
        is_ear = in_circle(a - place, b - place, c - place) < -TIE
        other = onward[other]
    return is_ear


@in_place
def _plan_ears(star: Cavity, sides: int, ears: Ears) -> bool:
    """Triangulate a star's outline. Each ear gets three of its corners. Returns false if in doubt."""
    onward = ears.onward
    for side in range(sides):
        onward[side] = (side + 1) % sides
    first = 0
    for ear in range(sides - 2):
        tries = 0
        while not _is_delaunay_ear(star.spokes, onward, first):
            first = onward[first]
            tries += 1
            if tries == sides:
                return False
        ears.corners[ear, 0] = first
        ears.corners[ear, 1] = onward[first]
        ears.corners[ear, 2] = onward[onward[first]]
        onward[first] = ears.corners[ear, 2]
    return True


@in_place
def _cut_ears(mesh: Mesh, star: Cavity, sides: int, ears: Ears) -> None:
    """Write the planned triangles over the star's, and join them to their neighbours."""
    outer = ears.outer
    constrained = ears.constrained
    for side in range(sides):
        outer[side] = star.outer[side]
        constrained[side] = star.constrained[side]
    for ear in range(sides - 2):
        triangle = star.triangles[ear]
        for at in range(3):
            mesh.corners[triangle, at] = star.start[ears.corners[ear, at]]
        mesh.constrained[triangle, 2] = False
        for at in range(3 if ear == sides - 3 else 2):  # a later ear joins itself to the third side
            beyond = outer[ears.corners[ear, at]]
            mesh.neighbours[triangle, at] = beyond
            mesh.constrained[triangle, at] = constrained[ears.corners[ear, at]]
            for side in range(3):
                if beyond != _NONE and mesh.corners[beyond, side] == mesh.corners[triangle, (at + 1) % 3]:
                    mesh.neighbours[beyond, side] = triangle
        outer[ears.corners[ear, 0]] = triangle
        constrained[ears.corners[ear, 0]] = False


@inline
def _holding(mesh: Mesh, star: Cavity, count: int, place: complex) -> int:
    """Return the one of a star's first `count` triangles that holds a place."""
    best = -np.inf
    found = 0
    for at in range(count):
        triangle = star.triangles[at]
        a = mesh.place[mesh.corners[triangle, 0]] - place
        b = mesh.place[mesh.corners[triangle, 1]] - place
        c = mesh.place[mesh.corners[triangle, 2]] - place
        inside = min(cross(a, b), cross(b, c), cross(c, a))
        if inside >= 0:
            return triangle
        if inside > best:
            best = inside
            found = triangle
    return found


@in_place
def _refile(mesh: Mesh, points: Points, star: Cavity, sides: int, prices: Prices) -> float:
    """Move a star's points into the triangles that replace it. Returns the change in their energy."""
    waiting = star.waiting
    for at in range(2 * sides):
        waiting[at] = mesh.first[star.triangles[at // 2], at % 2]
        mesh.first[star.triangles[at // 2], at % 2] = _NONE
    change = 0.0
    for at in range(2 * sides):
        point = waiting[at]
        while point != _NONE:
            following = points.following[point]
            change -= _present_energy(points, prices, point)
            assess(mesh, points, point, _holding(mesh, star, sides - 2, points.place[point]))
            change += _present_energy(points, prices, point)
            file_point(mesh, points, point)
            point = following
    return change


@inline
def _noise(prices: Prices, rng: np.random.Generator) -> float:
    """Gumbel noise. The least of energies that each have some is a draw from Boltzmann's distribution."""
    return prices.temperature * np.log(1e-300 - np.log(1 - rng.random()))


@in_place
def _cheapest_rival(
    mesh: Mesh,
    points: Points,
    sites: Sites,
    pattern: Pattern,
    cavity: Cavity,
    prices: Prices,
    rng: np.random.Generator,
    site: int,
) -> tuple[int, float]:
    """Try some sites in the nine cells around a hidden one. Returns the cheapest, and its energy."""
    nearby = 0
    for row in range(-1, 2):
        middle = sites.cell[site] + row * sites.columns
        nearby += sites.cell_start[middle + 2] - sites.cell_start[middle - 1]
    cheapest = _NONE
    least = np.inf
    for row in range(-1, 2):
        middle = sites.cell[site] + row * sites.columns
        for rival in range(sites.cell_start[middle - 1], sites.cell_start[middle + 2]):
            is_allowed = sites.legible[rival] or not sites.legible[site]
            if rival == site or sites.shown[rival] or not is_allowed or rng.random() * nearby > _RIVALS:
                continue
            energy = prices.crowding * _crowding(mesh, sites, pattern, rival)
            if energy < np.inf:
                energy += _cost_of_showing(mesh, points, sites, cavity, prices, rival)[0] + _noise(
                    prices, rng
                )
            if energy < least:
                cheapest = rival
                least = energy
    return cheapest, least


@in_place
def exchange_sites(
    mesh: Mesh,
    points: Points,
    sites: Sites,
    pattern: Pattern,
    cavity: Cavity,
    star: Cavity,
    ears: Ears,
    prices: Prices,
    rng: np.random.Generator,
    turns: np.ndarray,
) -> None:
    """Hide some shown sites in turn. Then show it again, or one nearby, or none, whichever is cheapest."""
    for site in turns:
        sides = _find_star(mesh, star, points.triangle[sites.point[site]], sites.vertex[site])
        if not sides or not _plan_ears(star, sides, ears):
            continue
        _cut_ears(mesh, star, sides, ears)
        staying = sites.cost[site] - _refile(mesh, points, star, sides, prices) + _noise(prices, rng)
        _unlist(sites, pattern, site)
        pattern.spare_triangles[pattern.spares[0]] = star.triangles[sides - 2]
        pattern.spare_triangles[pattern.spares[0] + 1] = star.triangles[sides - 1]
        pattern.spares[0] += 2
        staying += min(prices.crowding * _crowding(mesh, sites, pattern, site), prices.failing / 2)
        leaving = _noise(prices, rng)
        rival, moving = _cheapest_rival(mesh, points, sites, pattern, cavity, prices, rng, site)
        if moving < min(staying, leaving):
            place = mesh.place[sites.vertex[rival]]
            count = find_cavity(mesh, cavity, points.triangle[sites.point[rival]], place)
            _show(mesh, points, sites, pattern, cavity, count, rival)
        elif staying < leaving:
            _show(mesh, points, sites, pattern, star, sides - 2, site)


@in_place
def add_sites(
    mesh: Mesh,
    points: Points,
    sites: Sites,
    pattern: Pattern,
    cavity: Cavity,
    prices: Prices,
    rng: np.random.Generator,
    offered: np.ndarray,
) -> None:
    """Show each of the `offered` sites that has room and lowers the energy."""
    for site in offered:
        crowding = prices.crowding * _crowding(mesh, sites, pattern, site)  # infinite if it is shown
        if crowding < np.inf:
            change, count = _cost_of_showing(mesh, points, sites, cavity, prices, site)
            if change + crowding + _noise(prices, rng) < _noise(prices, rng):
                _show(mesh, points, sites, pattern, cavity, count, site)
