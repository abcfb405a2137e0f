"""The moves of annealing: show a sounding, hide it, or exchange it for one nearby."""

import math

import numpy as np

from layermill.chart.soundings.mesh import (
    TIE,
    assess,
    cross,
    empty_lists,
    file_point,
    find_cavity,
    in_circle,
    insert_vertex,
    join,
    judge_in_sector,
    least_cross,
    offsets,
    overlap,
    sector,
    square,
    take_side,
)
from layermill.chart.soundings.mesh_arrays import NONE, FineGrid, Labels, Mesh, Prices, Record
from layermill.chart.source.depths import TOLERANCE_M
from layermill.gis.kernels import in_place, inline

MOST_NEIGHBOURS = 48  # a sounding with more triangles than this stays where it is

_RIVALS = 12  # how many sites nearby are tried in a sounding's place


@inline
def _energy(prices: Prices, point: int, depth: float, surface: float, fails: bool) -> float:
    if point >= len(prices.error):  # it is no probe
        return prices.failing * fails
    error = surface - depth
    unassured = error > TOLERANCE_M
    return prices.error[point] * abs(error) + prices.unassured * unassured + prices.failing * fails


@inline
def _noise(temperature: float, uniform: float) -> float:
    """Gumbel noise. The least of energies that each have some is a draw from Boltzmann's distribution."""
    return temperature * math.log(1e-300 - math.log(1 - uniform))


@in_place
def _crowding(sites: Labels, site: Record) -> float:
    """Sum how far shown sites intrude on this one's spacing. It is infinite if a label is in the way."""
    total = 0.0
    for near in range(9):
        number = sites.first[site.cell + (near // 3 - 1) * sites.columns + near % 3 - 1]
        while number != NONE:
            other = sites.rows[number]
            if overlap(site, other):
                return math.inf
            squared = square(other.place - site.place)
            spacing = (site.spacing_mm + other.spacing_mm) / 2
            if squared < spacing * spacing:
                intrusion = 1 - math.sqrt(squared) / spacing
                total += intrusion * intrusion
            number = other.following
    return total


@in_place
def _cost_of_showing(mesh: Mesh, cavity: np.ndarray, prices: Prices, site: Record) -> float:
    """Return the change in energy, apart from crowding."""
    new = mesh.vertices[site.vertex]
    count = find_cavity(mesh, cavity, site.point)
    change = site.cost if count else math.inf
    side = 0
    for at in range(2 * count):  # both lists of each triangle
        number = mesh.triangles[cavity[at // 2].triangle].first[at % 2]
        while number != NONE:
            point = mesh.points[number]
            standing = mesh.standings[number]
            side = sector(cavity, count + 2, point.place - new.place, side)
            surface, fails = judge_in_sector(mesh.vertices, new, cavity[side], point)
            before = _energy(prices, number, point.depth, standing.surface, standing.failing)
            change += _energy(prices, number, point.depth, surface, fails) - before
            number = standing.following
    return change


@in_place
def _show(mesh: Mesh, sites: Labels, cavity: np.ndarray, count: int, number: int) -> None:
    site = sites.rows[number]
    cavity[count].triangle = site.spare_triangles[0]
    cavity[count + 1].triangle = site.spare_triangles[1]
    insert_vertex(mesh, cavity, count, site.vertex)
    site.shown = True
    site.following = sites.first[site.cell]
    sites.first[site.cell] = number


@in_place
def _unlist(sites: Labels, number: int) -> None:
    rows = sites.rows
    site = rows[number]
    site.shown = False
    before = sites.first[site.cell]
    if before == number:
        sites.first[site.cell] = site.following
        return
    while rows[before].following != number:
        before = rows[before].following
    rows[before].following = site.following


@in_place
def _find_star(mesh: Mesh, star: np.ndarray, site: Record) -> int:
    """List the triangles around a site, anticlockwise. Returns their number, or 0 if it cannot go."""
    number = mesh.standings[site.point].triangle
    for count in range(MOST_NEIGHBOURS):
        triangle = mesh.triangles[number]
        at = 0 if triangle.corners[0] == site.vertex else 1 if triangle.corners[1] == site.vertex else 2
        if (triangle.corners[at] != site.vertex) | triangle.constrained[at]:
            return 0
        star[count].triangle = number
        take_side(star[count], mesh.vertices, triangle, (at + 1) % 3, site.place)
        number = triangle.neighbours[(at + 2) % 3]
        if number == star[0].triangle:
            return count + 1
    return 0


@inline
def _is_delaunay_ear(star: np.ndarray, ears: np.ndarray, first: int) -> bool:
    """Tell whether three corners in a row turn left, with all others clearly outside their circle."""
    middle = ears[first].onward
    last = ears[middle].onward
    a = star[first].to_start
    b = star[middle].to_start
    c = star[last].to_start
    other = ears[last].onward
    is_ear = cross(b - a, c - b) > 1e-9
    while is_ear & (other != first):
        place = star[other].to_start
        is_ear = in_circle(a - place, b - place, c - place) < -TIE
        other = ears[other].onward
    return is_ear


@in_place
def _plan_ears(star: np.ndarray, sides: int, ears: np.ndarray) -> bool:
    """Triangulate a star's outline. Each ear gets three of its corners. Returns false if in doubt."""
    for side in range(sides):
        ears[side].onward = (side + 1) % sides
        ears[side].outer = star[side].outer
        ears[side].constrained = star[side].constrained
    first = 0
    for ear in range(sides - 2):
        tries = 0
        while not _is_delaunay_ear(star, ears, first):
            first = ears[first].onward
            tries += 1
            if tries == sides:
                return False
        corners = ears[ear].corners
        corners[0] = first
        corners[1] = ears[first].onward
        corners[2] = ears[corners[1]].onward
        ears[first].onward = corners[2]
    return True


@in_place
def _cut_ears(triangles: np.ndarray, star: np.ndarray, sides: int, ears: np.ndarray) -> None:
    """Write the planned triangles over the star's, and join them to their neighbours."""
    for ear in range(sides - 2):
        triangle = star[ear].triangle
        corners = ears[ear].corners
        for at in range(3):
            triangles[triangle].corners[at] = star[corners[at]].start
        triangles[triangle].constrained[2] = False
        for at in range(3 if ear == sides - 3 else 2):  # a later ear joins itself to the third side
            join(triangles, triangle, at, ears[corners[at]].outer, ears[corners[at]].constrained)
        ears[corners[0]].outer = triangle
        ears[corners[0]].constrained = False


@inline
def _holding(mesh: Mesh, star: np.ndarray, count: int, place: complex) -> int:
    """Return the one of a star's first `count` triangles that holds a place."""
    best = -math.inf
    found = 0
    for at in range(count):
        a, b, c = offsets(mesh.vertices, mesh.triangles[star[at].triangle], place)
        inside = least_cross(a, b, c)
        if inside > best:
            best = inside
            found = star[at].triangle
        if inside >= 0:
            break
    return found


@in_place
def _refile(mesh: Mesh, star: np.ndarray, sides: int, prices: Prices) -> float:
    """Move a star's points into the triangles that replace it. Returns the change in their energy."""
    empty_lists(mesh.triangles, star, sides)
    change = 0.0
    for at in range(2 * sides):
        number = star[at // 2].waiting[at % 2]
        while number != NONE:
            point = mesh.points[number]
            standing = mesh.standings[number]
            following = standing.following
            change -= _energy(prices, number, point.depth, standing.surface, standing.failing)
            assess(mesh, number, _holding(mesh, star, sides - 2, point.place))
            change += _energy(prices, number, point.depth, standing.surface, standing.failing)
            file_point(mesh, number)
            number = following
    return change


@in_place
def _cheapest_rival(
    mesh: Mesh,
    sites: Labels,
    grid: FineGrid,
    cavity: np.ndarray,
    prices: Prices,
    rng: np.random.Generator,
    site: Record,
) -> tuple[int, float]:
    """Try some sites in the nine fine cells around a hidden one. Returns the cheapest, and its energy."""
    nearby = 0
    for row in range(3):
        middle = site.fine_cell + (row - 1) * grid.columns
        nearby += grid.first[middle + 2] - grid.first[middle - 1]
    cheapest = NONE
    least = math.inf
    for row in range(3):
        middle = site.fine_cell + (row - 1) * grid.columns
        for number in range(grid.first[middle - 1], grid.first[middle + 2]):
            rival = sites.rows[number]
            is_barred = (rival.point == site.point) | rival.shown | (site.legible > rival.legible)
            if is_barred or rng.random() * nearby > _RIVALS:
                continue
            energy = prices.crowding * _crowding(sites, rival)
            if energy < math.inf:
                change = _cost_of_showing(mesh, cavity, prices, rival)
                energy += change + _noise(prices.temperature, rng.random())
            if energy < least:
                cheapest = number
                least = energy
    return cheapest, least


@in_place
def sweep(
    mesh: Mesh,
    sites: Labels,
    grid: FineGrid,
    cavity: np.ndarray,
    star: np.ndarray,
    ears: np.ndarray,
    prices: Prices,
    rng: np.random.Generator,
    offered: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Show each of the `offered` sites that has room and lowers the energy. Then hide each site of `turns`.

    It is shown again, or one nearby is, or none, whichever is cheapest. One kernel does both, since a
    second would compile all that they share again.
    """
    temperature = prices.temperature
    for at in range(len(offered)):
        site = sites.rows[offered[at]]
        crowding = prices.crowding * _crowding(sites, site)  # infinite if it is shown
        if crowding < math.inf:
            change = _cost_of_showing(mesh, cavity, prices, site) + crowding
            if change + _noise(temperature, rng.random()) < _noise(temperature, rng.random()):
                _show(mesh, sites, cavity, find_cavity(mesh, cavity, site.point), offered[at])
    for at in range(len(turns)):
        site = sites.rows[turns[at]]
        sides = _find_star(mesh, star, site)
        if not sides or not _plan_ears(star, sides, ears):
            continue
        _cut_ears(mesh.triangles, star, sides, ears)
        staying = site.cost - _refile(mesh, star, sides, prices) + _noise(temperature, rng.random())
        _unlist(sites, turns[at])
        site.spare_triangles[0] = star[sides - 2].triangle
        site.spare_triangles[1] = star[sides - 1].triangle
        staying += min(prices.crowding * _crowding(sites, site), prices.failing / 2)
        leaving = _noise(temperature, rng.random())
        rival, moving = _cheapest_rival(mesh, sites, grid, cavity, prices, rng, site)
        if moving < min(staying, leaving):
            _show(mesh, sites, cavity, find_cavity(mesh, cavity, sites.rows[rival].point), rival)
        elif staying < leaving:
            _show(mesh, sites, star, sides - 2, turns[at])
