"""Constrained Delaunay triangulation, with exact predicates."""

from typing import Any, NamedTuple

import numpy as np
import pythoncdt

from layermill.chart.source.geometry import as_complex

# Not quite a square, whose four corners would lie on one circle.
_FRAME_CORNERS = 1e7 * np.array([[-1, -1.01], [1.02, -1], [1, 1.03], [-1.04, 1]])
_SNAP_MM = 1e-6


class Triangulation(NamedTuple):
    """Corners run anticlockwise. Side i of a triangle goes from its corner i to the next."""

    xy: np.ndarray
    depth: np.ndarray
    origin: np.ndarray  # the input point behind each vertex, or -1 where two breaklines cross
    corners: np.ndarray  # (triangles, 3) vertices
    neighbours: np.ndarray  # the triangle across each side, or -1
    constrained: np.ndarray  # whether each side lies on a breakline


def triangulate(
    xy: np.ndarray,
    depth: np.ndarray,
    breaklines: np.ndarray,
    breakline_depth: np.ndarray,
    *,
    framed: bool = False,
) -> Triangulation:
    """Triangulate points among breaklines. Of several vertices in one place, the shoalest stands.

    Parameters
    ----------
    xy, depth : ndarray
        The points.
    breaklines, breakline_depth : ndarray
        (n, 2, 2) segments that no triangle may cross, and the depth of each.
    framed : bool
        Add four far corners of infinite depth, so that every place is in some triangle.

    Returns
    -------
    Triangulation
        Its `origin` counts the points, then the far corners, then the ends of the breaklines.
    """
    frame = _FRAME_CORNERS if framed else np.empty((0, 2))
    first_end = len(xy) + len(frame)
    xy = np.vstack([xy, frame, breaklines.reshape(-1, 2)])
    depth = np.concatenate([depth, [np.inf] * len(frame), np.repeat(breakline_depth, 2)])
    origin, vertex = _merge_duplicates(xy, depth)
    edges = vertex[first_end:].reshape(-1, 2)
    edges = edges[edges[:, 0] != edges[:, 1]]
    cdt = _delaunay(xy[origin], edges)
    triangles = cdt.triangles_array(copy=False)
    vertices = cdt.vertices_array().view(float).reshape(-1, 2)
    corners = triangles["vertices"].astype(np.int32)
    neighbours = triangles["neighbors"].astype(np.int32)
    depth = depth[origin]
    if crossings := len(vertices) - len(origin):
        pieces = np.array([(piece.v1, piece.v2) for piece, _ in cdt.piece_to_originals_iter()])
        edges = np.vstack([edges, pieces])
        origin = np.append(origin, [-1] * crossings)
        depth = _with_crossing_depths(np.append(depth, [np.inf] * crossings), origin < 0, pieces)
    return Triangulation(vertices, depth, origin, corners, neighbours, _sides_among(corners, edges))


def _delaunay(xy: Any, edges: Any) -> pythoncdt.Triangulation:
    """Triangulate distinct points. Edges that cross are split at a new vertex."""
    cdt = pythoncdt.Triangulation(
        pythoncdt.VertexInsertionOrder.AUTO, pythoncdt.IntersectingConstraintEdges.TRY_RESOLVE, _SNAP_MM
    )
    cdt.insert_vertices(xy)
    if len(edges):
        cdt.insert_edges(edges.astype(np.uint32))
    cdt.erase_super_triangle()
    return cdt


def _with_crossing_depths(depth: np.ndarray, is_crossing: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Give each crossing of breaklines the least depth among the vertices that their pieces lead to."""
    starts, ends = pieces.T
    for _ in range(2):  # a piece may lead to another crossing
        for vertex, neighbour in ((starts, ends), (ends, starts)):
            at = is_crossing[vertex]
            np.minimum.at(depth, vertex[at], depth[neighbour[at]])
    return depth


def _merge_duplicates(xy: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of the shoalest points at each distinct position, and each point's position."""
    positions = as_complex(xy)
    order = np.argsort(xy[:, 0])  # complex numbers sort slowly, unless they are nearly in order
    order = order[np.argsort(positions[order], kind="stable")]
    is_new = np.ones(len(xy), bool)
    is_new[1:] = positions[order[1:]] != positions[order[:-1]]
    vertex = np.empty(len(xy), np.int32)
    vertex[order] = np.cumsum(is_new) - 1
    origin = order[is_new]
    if len(origin) < len(xy):
        least_depth = np.minimum.reduceat(depth[order], np.flatnonzero(is_new))
        last_to_first = np.flatnonzero(depth == least_depth[vertex])[::-1]
        origin[vertex[last_to_first]] = last_to_first
    return origin, vertex


def _sides_among(corners: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Tell whether each side of each triangle is one of the (n, 2) edges, in either direction."""
    if not len(edges):
        return np.zeros(corners.shape, bool)
    sides = _edge_keys(corners, np.roll(corners, -1, 1))
    wanted = np.sort(_edge_keys(*edges.T))
    return wanted[np.searchsorted(wanted[:-1], sides)] == sides


def _edge_keys(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Pack each edge's two vertices into one number, the same in both directions."""
    return np.minimum(start, end).astype(np.int64) << 32 | np.maximum(start, end)
