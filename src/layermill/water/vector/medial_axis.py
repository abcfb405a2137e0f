"""The medial axis of polygons, as the graph of their constrained Delaunay triangles.

Each triangle is a node, linked to the triangles that share its edges. Working on outlines rather than pixels,
the axis has no seams and costs the same for a river of any width.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pythoncdt as cdt
import shapely

from layermill.gis.kernels import in_place
from layermill.gis.ops.components import connected_components
from layermill.gis.tiles import spans
from layermill.water.vector.chains import Chains, chains_of

_BATCH_VERTICES = 12_000
_TRIANGLES_AT_ONCE = 20_000
# A branch is no spur if, somewhere, it runs on for this many of its radii plus this many line widths.
_BRANCH_RADII = 3.0
_BRANCH_LINE_WIDTHS = 4.0
# Into a square corner the axis runs on by √2 − 1 radii.
_CORNER_RADII = 0.45
# Water this near the map's edge is cut by it. The neatline and its ticks hide the rest.
_EDGE_LINE_WIDTHS = 3


class _Tree(NamedTuple):
    """Nodes in the `order` in which they became leaves, and the `parent` that each hung from, or -1."""

    order: np.ndarray
    parent: np.ndarray


class _Outlets(NamedTuple):
    """Where the map's edge cuts the water: the triangles `at_edge`, and each cut's middle node and point."""

    at_edge: np.ndarray
    nodes: np.ndarray
    points: np.ndarray


@dataclass(frozen=True)
class MedialAxis:
    """The triangles of some polygons, with the axis that runs through them.

    Attributes
    ----------
    vertices : (m, 2) array
        Points along the outlines.
    triangles : (n, 3) array
        Each triangle's vertices.
    neighbours : (n, 3) array
        The triangle across the edge from corner k to k + 1, or -1 on the shore.
    areas : (n,) array
        Each triangle's area.
    centres, radii : arrays
        Each triangle's smallest enclosing circle. The radius is half the water's width there.
    kept : (n,) bool array
        The triangles that form the axis once its spurs are pruned.
    anchor : (n,) array
        The kept triangle that each one hangs from, which for a kept one is itself.
    at_outlet : (n,) bool array
        One triangle for each place where the map's edge cuts the water.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    neighbours: np.ndarray
    areas: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    kept: np.ndarray
    anchor: np.ndarray
    at_outlet: np.ndarray

    @cached_property
    def corners(self) -> np.ndarray:
        """The (n, 3, 2) places of each triangle's vertices."""
        return self.vertices[self.triangles]

    @cached_property
    def edges(self) -> np.ndarray:
        """The (m, 2) pairs of neighbouring triangles, each once."""
        node, side = np.nonzero(self.neighbours > np.arange(len(self.kept))[:, None])
        return np.stack([node, self.neighbours[node, side]], axis=1, dtype=np.int32)

    @cached_property
    def components(self) -> np.ndarray:
        """The number of each triangle's connected component."""
        return self.regions(np.zeros(len(self.kept), bool))

    @cached_property
    def degrees(self) -> np.ndarray:
        """How many kept neighbours each kept triangle has: 1 at a line's end and 3 at a junction."""
        return np.count_nonzero(self._links(self.kept) >= 0, axis=1)

    def regions(self, values: np.ndarray) -> np.ndarray:
        """Number the connected regions of triangles with equal `values`."""
        first, second = self.edges.T
        return connected_components(len(values), self.edges[values[first] == values[second]])

    def chains(self, among: np.ndarray, kinds: np.ndarray) -> Chains:
        """Trace the triangles `among` into paths between ends, junctions and changes in `kinds`."""
        links = self._links(among)
        kind_changes = ((links >= 0) & (kinds[links] > kinds[:, None])).any(axis=1)
        ends_or_forks = np.count_nonzero(links >= 0, axis=1) != 2
        return chains_of(links, kind_changes | ends_or_forks)

    def without_ends_in(self, removable: np.ndarray) -> np.ndarray:
        """Return `kept`, less the branches that end in the `removable` triangles."""
        remaining = self.kept.copy()
        remaining[_peel_leaves(self._links(self.kept), removable).order] = False
        return remaining

    def _links(self, among: np.ndarray) -> np.ndarray:
        """`neighbours`, but only between the triangles `among`."""
        return np.where(among[:, None] & among[self.neighbours], self.neighbours, np.int32(-1))


def vertex_spacing(line_width: float) -> float:
    """Return the distance between outline points, which must not exceed the narrowest channel's width."""
    return max(line_width, 2.0)


def batches(polygons: np.ndarray, line_width: float) -> list[np.ndarray]:
    """Split the polygons' indices into batches that are small enough to triangulate at once.

    The longest come first. Batches grow with them, so that other threads have enough to do meanwhile.
    """
    if not len(polygons):
        return []
    lengths = shapely.length(polygons)
    order = np.argsort(-lengths, kind="stable")
    batch_length = max(vertex_spacing(line_width) * _BATCH_VERTICES, lengths.max() / 3)
    # A polygon's start decides, so one that fills a batch shares it with no later ones.
    batch = (np.cumsum(lengths[order]) - lengths[order]) // batch_length
    return np.split(order, np.flatnonzero(np.diff(batch)) + 1)


def medial_axis(
    polygons: np.ndarray, line_width: float, extent: shapely.Polygon | None = None
) -> tuple[MedialAxis, np.ndarray]:
    """Find the medial axis of polygons, without its spurs.

    Parameters
    ----------
    polygons : array of shapely.Polygon
        Polygons that do not overlap, in pixels.
    line_width : float
        The sheet's line width in pixels. It sets the triangles' size and the length of a spur.
    extent : shapely.Polygon, optional
        The map's outline. Where it cuts a polygon, the axis runs to the middle of the cut.

    Returns
    -------
    axis : MedialAxis
        The triangles of all the polygons.
    owner : array
        The index of the polygon that each triangle is in.
    """
    vertices, triangles, neighbours = _triangulate(polygons, vertex_spacing(line_width))
    areas, centres, radii = _measured(vertices, triangles)
    tree = _peel_leaves(neighbours, np.ones(len(radii), bool))
    outlets = _outlets(polygons, vertices, triangles, extent, line_width)
    to_parent = np.hypot(*(centres - centres[tree.parent]).T)
    at_outlet = np.isin(np.arange(len(radii)), outlets.nodes)
    branches = _Branches(radii.copy(), np.full(len(radii), -1, np.int32), at_outlet.copy())
    _measure_branches(tree, to_parent, radii, outlets.at_edge, _BRANCH_LINE_WIDTHS * line_width, branches)
    kept = np.ones(len(radii), bool)
    anchor = np.arange(len(radii), dtype=np.int32)
    _prune_spurs(tree, branches, radii, outlets.at_edge, np.zeros(len(radii), bool), kept, anchor)
    axis = MedialAxis(vertices, triangles, neighbours, areas, centres, radii, kept, anchor, at_outlet)
    _straighten_outlets(axis, tree.parent, outlets)
    return axis, _owners(axis, polygons)


def _owners(axis: MedialAxis, polygons: np.ndarray) -> np.ndarray:
    """The polygon that each triangle is in, looked up for the largest triangle of each component."""
    by_component_then_area = np.lexsort((axis.areas, axis.components))
    largest = by_component_then_area[np.cumsum(np.bincount(axis.components)) - 1]
    centroids = shapely.points(axis.vertices[axis.triangles[largest]].mean(axis=1))
    polygon, component = shapely.STRtree(centroids).query(polygons, "contains")
    owner = np.zeros(len(centroids), np.intp)
    owner[component] = polygon
    return owner[axis.components]


def _outlets(
    polygons: np.ndarray,
    vertices: np.ndarray,
    triangles: np.ndarray,
    extent: shapely.Polygon | None,
    line_width: float,
) -> _Outlets:
    none = _Outlets(np.zeros(len(triangles), bool), np.empty(0, np.intp), np.empty((0, 2)))
    if extent is None:
        return none
    inner = extent.buffer(-_EDGE_LINE_WIDTHS * line_width, join_style="mitre")
    shapely.prepare(inner)
    is_cut = ~shapely.contains(inner, polygons)
    if inner.is_empty or not is_cut.any():
        return none
    outside = ~shapely.contains_xy(inner, vertices)[triangles]
    if not outside.any():
        return none
    # A polygon may leave the map in several places. Cuts that lie close together are one outlet.
    cuts = shapely.difference(shapely.boundary(polygons[is_cut]), inner)
    zones, cut = shapely.get_parts(shapely.buffer(cuts, 6 * line_width, quad_segs=2), return_index=True)
    on_edge = _nearest_points(shapely.boundary(extent), shapely.centroid(zones))
    middles = shapely.get_coordinates(_nearest_points(cuts[cut], on_edge))
    triangle, corner = np.nonzero(outside)
    candidates = vertices[triangles[triangle, corner]].view(complex)
    nearest = [np.abs(candidates - middle).argmin() for middle in middles.view(complex)]
    return _Outlets(outside.any(axis=1), triangle[nearest], middles)


def _nearest_points(on: np.ndarray, to: np.ndarray) -> np.ndarray:
    return shapely.get_point(shapely.shortest_line(on, to), 0)


def _straighten_outlets(axis: MedialAxis, parent: np.ndarray, outlets: _Outlets) -> None:
    """Lead the axis straight and at full width to each outlet, from where it first touches the map's edge."""
    for outlet, middle in zip(outlets.nodes, outlets.points, strict=True):
        path = [outlet]
        inland = outlet
        while parent[inland] >= 0 and outlets.at_edge[inland] and axis.degrees[inland] == min(len(path), 2):
            inland = parent[inland]
            path.append(inland)
        if len(path) == 1:
            continue
        # Along a long cut the axis may bend round land, so it is moved only within its own width.
        if np.hypot(*(middle - axis.centres[inland])) < 3 * axis.radii[inland]:
            axis.centres[path] = np.linspace(middle, axis.centres[inland], len(path))
            axis.radii[path] = axis.radii[inland]
        else:
            axis.centres[outlet] = middle


def _triangulate(polygons: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `vertices`, `triangles` and `neighbours` of the polygons' constrained Delaunay triangles."""
    points, edges = _outline_graph(polygons, spacing)
    mesh = cdt.Triangulation(cdt.VertexInsertionOrder.AUTO, cdt.IntersectingConstraintEdges.TRY_RESOLVE, 1e-9)
    mesh.insert_vertices(points)  # type: ignore[call-overload]
    mesh.insert_edges(edges)  # type: ignore[call-overload]
    mesh.erase_outer_triangles_and_holes()
    records = mesh.triangles_array()
    vertices = mesh.vertices_array().view(float).reshape(-1, 2)
    del mesh  # that of one long river sets a large sheet's peak of memory
    # The unsigned mark for no neighbour becomes -1.
    return vertices, records["vertices"].astype(np.int32), records["neighbors"].astype(np.int32)


def _outline_graph(polygons: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Distinct points along the outlines, at most `spacing` apart, and the pairs that follow each other."""
    # Given whole polygons, `segmentize` would also check that they are valid, at many times the cost.
    rings = shapely.segmentize(shapely.get_rings(polygons), spacing)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    # pythoncdt rejects duplicate points, and complex numbers are the quickest pairs to sort.
    distinct, vertex = np.unique(xy.view(complex).ravel(), return_inverse=True)
    is_edge = (ring[:-1] == ring[1:]) & (vertex[:-1] != vertex[1:])
    edges = np.column_stack([vertex[:-1], vertex[1:]])[is_edge]
    return distinct.view(float).reshape(-1, 2), np.ascontiguousarray(edges, np.uint32)


def _measured(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The triangles' `areas`, `centres` and `radii`, worked out a few at a time to spare memory."""
    areas, radii = np.empty((2, len(triangles)))
    centres = np.empty((len(triangles), 2))
    for span in spans(len(triangles), _TRIANGLES_AT_ONCE):
        corners = vertices[triangles[span]]
        areas[span] = _areas(corners)
        centres[span], radii[span] = _enclosing_circles(corners)
    return areas, centres, radii


def _areas(corners: np.ndarray) -> np.ndarray:
    first = corners[:, 1] - corners[:, 0]
    second = corners[:, 2] - corners[:, 0]
    return np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def _enclosing_circles(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and radius of each triangle's smallest enclosing circle.

    The centre is the circumcentre or, if the triangle is obtuse, the middle of its longest side.
    """
    opposite_sides = np.roll(corners, -1, axis=1) - np.roll(corners, -2, axis=1)
    squares = np.einsum("ijk,ijk->ij", opposite_sides, opposite_sides)
    barycentric = squares * (squares.sum(axis=1, keepdims=True) - 2 * squares)
    obtuse = (barycentric <= 0).any(axis=1)
    barycentric[obtuse] = np.arange(3) != squares[obtuse].argmax(axis=1)[:, None]
    centres = np.einsum("ij,ijk->ik", barycentric / barycentric.sum(axis=1, keepdims=True), corners)
    on_circle = corners[np.arange(len(corners)), squares.argmin(axis=1)]
    return centres, np.hypot(*(on_circle - centres).T)


def _peel_leaves(links: np.ndarray, removable: np.ndarray) -> _Tree:
    """Remove leaves, and the leaves that this makes, until none is `removable`. Loops always remain."""
    degree = np.count_nonzero(links >= 0, axis=1)
    order = np.empty(len(links), np.int32)
    parent = np.full(len(links), -1, np.int32)
    count = _peel(links, removable, degree, order, parent)
    return _Tree(order[:count], parent)


@in_place
def _peel(
    links: np.ndarray, removable: np.ndarray, degree: np.ndarray, queue: np.ndarray, parent: np.ndarray
) -> int:
    """Fill the fields of a `_Tree`, and count its nodes. A node that is removed gets a negative `degree`."""
    queued = 0
    for node in range(len(links)):
        if degree[node] <= 1 and removable[node]:
            queue[queued] = node
            queued += 1
    done = 0
    while done < queued:
        node = queue[done]
        degree[node] = -1
        done += 1
        for side in range(3):
            other = links[node, side]
            if other >= 0 and degree[other] >= 0:
                parent[node] = other
                degree[other] -= 1
                if degree[other] == 1 and removable[other]:
                    queue[queued] = other
                    queued += 1
    return queued


class _Branches(NamedTuple):
    """For each node: the longest way from it to the shore, the child on that way, and if it is no spur."""

    length: np.ndarray
    main_child: np.ndarray
    is_branch: np.ndarray


@in_place
def _measure_branches(
    tree: _Tree,
    to_parent: np.ndarray,
    radii: np.ndarray,
    at_edge: np.ndarray,
    shortest: float,
    branches: _Branches,
) -> None:
    """Work from the leaves inwards. A branch is long enough for its width, or leads to an outlet."""
    length, main_child, is_branch = branches
    for node in tree.order:
        is_branch[node] |= not at_edge[node] and length[node] > _BRANCH_RADII * radii[node] + shortest
        parent = tree.parent[node]
        if parent < 0:
            continue
        is_branch[parent] |= is_branch[node]
        through_node = length[node] + to_parent[node]
        if main_child[parent] < 0 or through_node > length[parent]:
            main_child[parent] = node
            length[parent] = max(through_node, radii[parent])


@in_place
def _prune_spurs(
    tree: _Tree,
    branches: _Branches,
    radii: np.ndarray,
    at_edge: np.ndarray,
    in_tree: np.ndarray,
    kept: np.ndarray,
    anchor: np.ndarray,
) -> None:
    """Going outwards, keep loops, branches and each branch's longest way on. Fill `kept` and `anchor`."""
    for step in range(len(tree.order) - 1, -1, -1):
        node = tree.order[step]
        in_tree[node] = True
        parent = tree.parent[node]
        if parent < 0:
            continue
        continues_parent = in_tree[parent] and (
            branches.main_child[parent] == node or tree.parent[parent] < 0
        )
        # A line ends one radius short of a square end, and does not turn into its corner.
        has_room = not at_edge[node] and branches.length[node] > (1 + _CORNER_RADII) * radii[node]
        kept[node] = kept[parent] and (branches.is_branch[node] or (continues_parent and has_room))
        if not kept[node]:
            anchor[node] = anchor[parent]
