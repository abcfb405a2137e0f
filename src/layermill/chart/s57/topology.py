"""Chain-node topology: each stretch of line is stored once, as an edge between two nodes.

Coordinates are whole numbers, so that shapes share a vertex exactly or not at all.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from layermill.chart.source.geometry import as_complex, as_xy

_MOST_VERTICES = 5000  # of an edge, which keeps its record within the usual length


@dataclass(frozen=True)
class Topology:
    """The nodes and edges of some lines.

    Attributes
    ----------
    nodes : ndarray
        The (n, 2) coordinates at which edges start and end.
    ends : ndarray
        The first and the last node of each edge.
    edges : list of ndarray
        The coordinates of each edge, its nodes included.
    paths : list of list of (int, bool)
        For each line, its edges in order, and whether it runs along each forward.
    """

    nodes: np.ndarray
    ends: np.ndarray
    edges: list[np.ndarray]
    paths: list[list[tuple[int, bool]]]


def build_topology(lines: np.ndarray) -> Topology:
    """Cut lines and rings, without repeated points, wherever they meet, part or end.

    Examples
    --------
    Two squares share one edge, in opposite directions.

    >>> squares = shapely.get_exterior_ring(shapely.box([0, 1], 0, [1, 2], 1))
    >>> left, right = build_topology(squares).paths
    >>> [(edge, not forward) in right for edge, forward in left]
    [True, False]
    """
    xy, line = shapely.get_coordinates(lines, return_index=True)
    vertex, places = pd.factorize(as_complex(xy))
    is_node = _is_node(vertex, line, len(places))
    node = np.cumsum(is_node) - 1
    cuts = np.flatnonzero(is_node[vertex])
    known: dict[tuple[int, int], tuple[int, bool]] = {}  # by the first two vertices, from either end
    ends = []
    edges: list[np.ndarray] = []
    paths: list[list[tuple[int, bool]]] = [[] for _ in lines]
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        if line[start] != line[stop]:
            continue
        opening = (vertex[start], vertex[start + 1])
        if opening not in known:
            known[vertex[stop], vertex[stop - 1]] = (len(edges), False)
            known[opening] = (len(edges), True)
            ends.append((node[vertex[start]], node[vertex[stop]]))
            edges.append(xy[start : stop + 1])
        paths[line[start]].append(known[opening])
    return Topology(as_xy(places[is_node]), np.array(ends, int).reshape(-1, 2), edges, paths)


def _is_node(vertex: np.ndarray, line: np.ndarray, count: int) -> np.ndarray:
    """Tell which distinct vertices are nodes: a line ends or turns back there, or lines branch."""
    is_segment = line[1:] == line[:-1]
    segments = np.sort(np.column_stack([vertex[:-1], vertex[1:]])[is_segment], axis=1)
    distinct = np.unique(segments[:, 0] * count + segments[:, 1])
    is_node = np.bincount(np.concatenate(np.divmod(distinct, count)), minlength=count) != 2
    is_first = np.append(True, ~is_segment)
    is_last = np.append(~is_segment, True)
    is_node[vertex[is_first | is_last]] = True
    is_node[vertex[1:-1][vertex[:-2] == vertex[2:]]] = True
    is_node[vertex[::_MOST_VERTICES]] = True
    return is_node
