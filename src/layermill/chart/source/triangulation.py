"""Constrained Delaunay triangulation, with exact predicates."""

from typing import NamedTuple

import numpy as np
import pythoncdt

from layermill.chart.source.geometry import keys_of

_FAR_CORNERS = 1e7 * np.array([[-1, -1.01], [1.02, -1], [1, 1.03], [-1.04, 1]])


class Triangulation(NamedTuple):
    """Corners run anticlockwise. Side i of a triangle goes from its corner i to the next."""

    xy: np.ndarray
    depth: np.ndarray
    origin: np.ndarray  # the input point behind each vertex, or -1 where two walls cross
    corners: np.ndarray
    beside: np.ndarray  # the triangle across each side, or -1
    walled: np.ndarray  # whether each side is constrained


def triangulate(
    xy: np.ndarray, depth: np.ndarray, walls: np.ndarray, wall_depth: np.ndarray, *, framed: bool = False
) -> Triangulation:
    """Triangulate points and (n, 2, 2) wall segments. Of vertices in one place, the shoalest stands.

    With `framed`, four far corners of infinite depth are added, so that every place is in some triangle.
    """
    ends, far = walls.reshape(-1, 2), _FAR_CORNERS[: 4 * framed]
    count = len(xy) + len(far)
    xy, depth = (
        np.vstack([xy, far, ends]),
        np.concatenate([depth, [np.inf] * len(far), np.repeat(wall_depth, 2)]),
    )
    origin, vertex = _distinct(xy, depth)
    edges = vertex[count:].reshape(-1, 2)
    cdt = pythoncdt.Triangulation(
        pythoncdt.VertexInsertionOrder.AUTO, pythoncdt.IntersectingConstraintEdges.TRY_RESOLVE, 1e-6
    )
    cdt.insert_vertices(xy[origin])
    if len(edges := edges[edges[:, 0] != edges[:, 1]]):
        cdt.insert_edges(edges.astype(np.uint32))
    cdt.erase_super_triangle()
    triangles, vertices = cdt.triangles_array(copy=False), cdt.vertices_array().view(float).reshape(-1, 2)
    corners, beside = triangles["vertices"].astype(np.int32), triangles["neighbors"].astype(np.int32)
    depth, walled = depth[origin], np.zeros(corners.shape, bool)
    if crossings := len(vertices) - len(origin):
        depth, origin = np.append(depth, [np.inf] * crossings), np.append(origin, [-1] * crossings)
        pieces = np.array([(piece.v1, piece.v2) for piece, _ in cdt.piece_to_originals_iter()])
        edges = np.vstack([edges, pieces])
        for end, other in (pieces.T, pieces.T[::-1]) * 2:
            np.minimum.at(depth, end[origin[end] < 0], depth[other[origin[end] < 0]])
    if len(edges):
        sides, fixed = _edge_keys(corners, np.roll(corners, -1, 1)), np.sort(_edge_keys(*edges.T))
        walled = fixed[np.searchsorted(fixed[:-1], sides)] == sides
    return Triangulation(vertices, depth, origin, corners, beside, walled)


def _distinct(xy: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shoalest point at each position, and each point's place among those."""
    keys = keys_of(xy)
    order = np.argsort(keys)
    first = np.ones(len(xy), bool)
    first[1:] = keys[order[1:]] != keys[order[:-1]]
    vertex = np.empty(len(xy), np.int32)
    vertex[order] = np.cumsum(first) - 1
    origin = order[first]
    if len(origin) < len(xy):
        least = np.flatnonzero(depth == np.minimum.reduceat(depth[order], np.flatnonzero(first))[vertex])
        origin[vertex[least[::-1]]] = least[::-1]
    return origin, vertex


def _edge_keys(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.minimum(start, end).astype(np.int64) << 32 | np.maximum(start, end)
