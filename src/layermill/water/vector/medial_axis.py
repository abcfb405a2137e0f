"""The medial axis of polygons, as the graph of their Delaunay triangles.

Working on outlines rather than pixels, it has no seams and costs the same for a river of any width.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pythoncdt as cdt
import shapely
from scipy.spatial import KDTree

from layermill.gis.kernels import kernel
from layermill.gis.ops.components import connected_components

_BATCH_VERTICES = 12_000
# A branch is no spur if, somewhere, it runs on for this many of its radii and this many line widths.
_BRANCH_RADII, _BRANCH_LINE_WIDTHS = 3.0, 4.0
# Into a square corner the axis runs on by √2 − 1 radii.
_CORNER_RADII = 0.45
# Water this near the map's edge is cut by it. The neatline and its ticks hide the rest.
_EDGE_LINE_WIDTHS = 3


class Chains(NamedTuple):
    """Chain `c` passes the triangles `nodes[starts[c] : starts[c + 1]]`."""

    nodes: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True)
class Axis:
    """Triangles with their inscribed discs. Neighbour `k` lies across the edge from corner `k` to `k + 1`.

    `kept` triangles form the axis without its spurs, and `anchor` is the one that each other hangs from.
    """

    corners: np.ndarray
    neighbours: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    kept: np.ndarray
    anchor: np.ndarray

    @cached_property
    def areas(self) -> np.ndarray:
        (ax, ay), (bx, by) = ((self.corners[:, k] - self.corners[:, 0]).T for k in (1, 2))
        return np.abs(ax * by - ay * bx) / 2

    @cached_property
    def pairs(self) -> np.ndarray:
        node, side = np.nonzero(self.neighbours > np.arange(len(self.kept))[:, None])
        return np.column_stack([node, self.neighbours[node, side]])

    def links(self, among: np.ndarray) -> np.ndarray:
        """`neighbours`, but only between the triangles `among`."""
        return np.where(among[:, None] & among[self.neighbours], self.neighbours, np.int32(-1))

    def groups(self, values: np.ndarray) -> np.ndarray:
        """Number the connected runs of equal value."""
        return connected_components(
            len(values), self.pairs[values[self.pairs[:, 0]] == values[self.pairs[:, 1]]]
        )

    def chains(self, among: np.ndarray, kinds: np.ndarray) -> Chains:
        """The paths between ends, junctions and changes of kind."""
        links = self.links(among)
        changes = ((links >= 0) & (kinds[links] > kinds[:, None])).any(axis=1)
        return Chains(*_walk(links, changes | (np.count_nonzero(links >= 0, axis=1) != 2)))

    def without_ends_in(self, removable: np.ndarray) -> np.ndarray:
        """`kept`, less the branches that end in the `removable` triangles."""
        remaining = self.kept.copy()
        remaining[_peel(self.links(self.kept), removable)[0]] = False
        return remaining


def spacing(line_width: float) -> float:
    """Outline points must lie closer together than the narrowest channel is wide."""
    return max(line_width, 2.0)


def batches(polygons: np.ndarray, line_width: float) -> list[np.ndarray]:
    """The polygons' positions, in runs that are small enough to triangulate at once.

    The longest come first. Runs grow with them, so that other threads have enough to do meanwhile.
    """
    lengths = shapely.length(polygons)
    order = np.argsort(-lengths, kind="stable")
    batch = np.cumsum(lengths[order]) // max(
        spacing(line_width) * _BATCH_VERTICES, lengths.max(initial=0) / 3
    )
    return np.split(order, np.flatnonzero(np.diff(batch)) + 1) if len(polygons) else []


def medial_axis(
    polygons: np.ndarray, line_width: float, extent: shapely.Polygon | None = None
) -> tuple[Axis, np.ndarray]:
    """The axis of polygons that do not overlap, and which polygon each triangle is in.

    Where the edge of the map's `extent` cuts a polygon, the axis runs to the middle of the cut.
    """
    corners, neighbours = _triangulate(shapely.segmentize(polygons, spacing(line_width)))
    centres, radii = _discs(corners)
    order, parent = _peel(neighbours, np.ones(len(radii), bool))
    steps = np.hypot(*(centres - centres[parent]).T)
    cut, outlets, middles = _outlets(polygons, corners, extent, line_width)
    real = np.isin(np.arange(len(radii)), outlets)
    kept, anchor = _prune(order, parent, steps, radii, cut, real, _BRANCH_LINE_WIDTHS * line_width)
    axis = Axis(corners, neighbours, centres, radii, kept, anchor)
    _straighten(axis, parent, cut, outlets, middles)
    piece = axis.groups(np.zeros(len(radii), bool))
    largest = np.lexsort((axis.areas, piece))[np.cumsum(np.bincount(piece)) - 1]
    points = shapely.points(corners[largest].mean(axis=1))
    polygon, point = shapely.STRtree(points).query(polygons, "contains")
    owner = np.zeros(len(points), np.intp)
    owner[point] = polygon
    return axis, owner[piece]


def _outlets(
    polygons: np.ndarray, corners: np.ndarray, extent: shapely.Polygon | None, line_width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which triangles touch the map's edge; and for each cut, its middle triangle and its middle."""
    inner = (
        shapely.Polygon()
        if extent is None
        else extent.buffer(-_EDGE_LINE_WIDTHS * line_width, join_style="mitre")
    )
    shapely.prepare(inner)
    if inner.is_empty or (reaching := ~shapely.contains(inner, polygons)).sum() == 0:
        return np.zeros(len(corners), bool), np.empty(0, np.intp), np.empty((0, 2))
    outside = ~shapely.contains_xy(inner, corners[..., 0], corners[..., 1])
    cuts = shapely.difference(shapely.boundary(polygons[reaching]), inner)
    zones, cut = shapely.get_parts(shapely.buffer(cuts, 6 * line_width, quad_segs=2), return_index=True)
    on_edge = shapely.get_point(shapely.shortest_line(shapely.boundary(extent), shapely.centroid(zones)), 0)
    middles = shapely.get_coordinates(shapely.get_point(shapely.shortest_line(cuts[cut], on_edge), 0))
    triangle, corner = np.nonzero(outside)
    if not len(triangle):
        return outside.any(axis=1), triangle, middles[:0]
    return outside.any(axis=1), triangle[KDTree(corners[triangle, corner]).query(middles)[1]], middles


def _straighten(
    axis: Axis, parent: np.ndarray, cut: np.ndarray, outlets: np.ndarray, middles: np.ndarray
) -> None:
    """Lead the axis straight and at full width to each outlet, from where it first feels the map's edge."""
    centres, degree = axis.centres, np.count_nonzero(axis.links(axis.kept) >= 0, axis=1)
    for outlet, middle in zip(outlets, middles, strict=True):
        path = [outlet]
        while parent[path[-1]] >= 0 and degree[path[-1]] == min(len(path), 2) and cut[path[-1]]:
            path.append(parent[path[-1]])
        if len(path) == 1:
            continue
        # Along a long cut the axis may bend round land, so it is moved only within its own width.
        if np.hypot(*(middle - centres[path[-1]])) < 3 * axis.radii[path[-1]]:
            centres[path], axis.radii[path] = (
                np.linspace(middle, centres[path[-1]], len(path)),
                axis.radii[path[-1]],
            )
        else:
            centres[outlet] = middle


def _triangulate(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xy, ring = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    distinct, vertex = np.unique(xy.view(complex).ravel(), return_inverse=True)
    edges = np.column_stack([vertex[:-1], vertex[1:]])[(ring[:-1] == ring[1:]) & (vertex[:-1] != vertex[1:])]
    mesh = cdt.Triangulation(cdt.VertexInsertionOrder.AUTO, cdt.IntersectingConstraintEdges.TRY_RESOLVE, 1e-9)
    mesh.insert_vertices(distinct.view(float).reshape(-1, 2))  # type: ignore[call-overload]
    mesh.insert_edges(np.ascontiguousarray(edges, np.uint32))  # type: ignore[call-overload]
    mesh.erase_outer_triangles_and_holes()
    triangles, vertices = mesh.triangles_array(), mesh.vertices_array().view(float).reshape(-1, 2)
    # The unsigned mark for no neighbour becomes -1.
    return vertices[triangles["vertices"]], triangles["neighbors"].astype(np.int32)


def _discs(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's smallest enclosing circle, whose centre never leaves the triangle."""
    opposite = np.roll(corners, -1, axis=1) - np.roll(corners, -2, axis=1)
    squares = np.einsum("ijk,ijk->ij", opposite, opposite)
    weights = squares * (squares.sum(axis=1, keepdims=True) - 2 * squares)  # barycentric, of the circumcentre
    obtuse = (weights <= 0).any(axis=1)
    weights[obtuse] = np.arange(3) != squares[obtuse].argmax(axis=1)[:, None]
    centres = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), corners)
    farthest = corners[np.arange(len(corners)), squares.argmin(axis=1)]
    return centres, np.hypot(*(farthest - centres).T)


@kernel
def _peel(links: np.ndarray, removable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove ends until none is removable. Return them in order, and what each hung from (or -1)."""
    count = len(links)
    degree, parent = np.zeros(count, np.int32), np.full(count, -1, np.int32)
    order, gone, queued, done = np.empty(count, np.int32), np.zeros(count, np.bool_), 0, 0
    for node in range(count):
        for other in links[node]:
            degree[node] += other >= 0
        if degree[node] <= 1 and removable[node]:
            order[queued] = node
            queued += 1
    while done < queued:
        node = order[done]
        gone[node], done = True, done + 1
        for other in links[node]:
            if other >= 0 and not gone[other]:
                parent[node] = other
                degree[other] -= 1
                if degree[other] == 1 and removable[other]:
                    order[queued] = other
                    queued += 1
    return order[:queued], parent


@kernel
def _prune(
    order: np.ndarray,
    parent: np.ndarray,
    steps: np.ndarray,
    radii: np.ndarray,
    cut: np.ndarray,
    real: np.ndarray,
    shortest: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Keep loops, real branches, and each kept branch's longest way out to the shore.

    `real` starts with the outlets. Triangles `cut` by the map's edge are kept only on the way to one.
    """
    count = len(radii)
    reach, heir = radii.copy(), np.full(count, -1, np.int32)
    kept, anchor = np.ones(count, np.bool_), np.empty(count, np.int32)
    for node in order:
        real[node] |= not cut[node] and reach[node] > _BRANCH_RADII * radii[node] + shortest
        above = parent[node]
        if above >= 0:
            real[above] |= real[node]
            if heir[above] < 0 or reach[node] + steps[node] > reach[above]:
                heir[above], reach[above] = node, max(reach[node] + steps[node], radii[above])
    peeled = np.zeros(count, np.bool_)
    for node in range(count):
        anchor[node] = node
    for at in range(len(order) - 1, -1, -1):
        node, above = order[at], parent[order[at]]
        peeled[node] = True
        if above >= 0:
            carries_on = peeled[above] and (heir[above] == node or parent[above] < 0)
            # A line ends one radius short of a square end, and does not turn into its corner.
            straight = not cut[node] and reach[node] > (1 + _CORNER_RADII) * radii[node]
            kept[node] = kept[above] and (real[node] or (carries_on and straight))
            anchor[node] = node if kept[node] else anchor[above]
    return kept, anchor


@kernel
def _walk(links: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(links)
    nodes, starts = np.empty(3 * count + 1, np.int32), np.zeros(2 * count + 1, np.int64)
    walked, written, chains = np.zeros((count, 3), np.bool_), 0, 0
    for loops in (False, True):  # what is left after the stops' chains are rings
        for first in range(3 * count):
            node, side = first // 3, first % 3
            if links[node, side] < 0 or walked[node, side] or not (loops or stops[node]):
                continue
            stops[node], nodes[written], written = True, node, written + 1
            while True:
                walked[node, side], before, node = True, node, links[node, side]
                nodes[written], written = node, written + 1
                for other in range(3):
                    if links[node, other] == before:
                        walked[node, other] = True
                    elif links[node, other] >= 0:
                        side = other
                if stops[node]:
                    break
            chains += 1
            starts[chains] = written
    return nodes[:written], starts[: chains + 1]
