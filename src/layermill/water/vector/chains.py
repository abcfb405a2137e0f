"""Paths through a graph in which no node has more than three links."""

from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.kernels import in_place, inline


class Chains(NamedTuple):
    """Paths through the graph. Chain `c` passes `nodes[starts[c] : starts[c + 1]]`."""

    nodes: np.ndarray
    starts: np.ndarray


def merged_borders(
    points: np.ndarray, starts: np.ndarray, ends: np.ndarray, regions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join the edges round regions into lines that meet only at their ends.

    It does what `shapely.line_merge` would, without making a geometry of each edge.

    Parameters
    ----------
    points : (m, 2) array
        Distinct places.
    starts, ends : (n,) array
        The points of each edge. All have their region on the same side.
    regions : (n,) array
        The region that each borders.

    Returns
    -------
    lines : array of LineString
    regions : array
        The region of each line, in rising order.
    """
    count = np.int64(len(points))
    keys, links = _border_graph(regions * count + starts, regions * count + ends)
    nodes, firsts = chains_of(links, np.count_nonzero(links >= 0, axis=1) == 1)
    line_of_node = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
    lines = shapely.linestrings(points[keys[nodes] % count], indices=line_of_node)
    line_regions = keys[nodes[firsts[:-1]]] // count
    by_region = np.argsort(line_regions, kind="stable")
    return lines[by_region], line_regions[by_region]


def _border_graph(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's key and its `links`, given the edges' keys, which number a point within a region."""
    # As many edges leave a point of a region as arrive there, so sorting both ends pairs them up.
    leaving = np.argsort(starts, kind="stable")
    keys = starts[leaving]
    arriving = np.argsort(ends[leaving], kind="stable")

    # Where a region touches itself, each arriving edge stops at a copy of the point.
    repeats = keys[1:] == keys[:-1]
    pinches = np.flatnonzero(np.append(repeats, False) | np.insert(repeats, 0, False))
    reached = np.arange(len(keys), dtype=np.int32)
    reached[pinches] = len(keys) + np.arange(len(pinches))

    links = np.full((len(keys) + len(pinches), 3), -1, np.int32)
    links[arriving, 0] = reached
    links[reached, 1] = arriving
    return np.concatenate([keys, keys[pinches]]), links


def chains_of(links: np.ndarray, stops: np.ndarray) -> Chains:
    """Walk every link once, from stop to stop. `links` has each node's three neighbours, or -1."""
    nodes = np.empty(3 * len(links) + 1, np.int32)
    starts = np.zeros(2 * len(links) + 1, np.int64)
    count = _trace_chains(links, stops, np.zeros(links.shape, bool), nodes, starts)
    return Chains(nodes[: starts[count]], starts[: count + 1])


@in_place
def _trace_chains(
    links: np.ndarray, stops: np.ndarray, walked: np.ndarray, nodes: np.ndarray, starts: np.ndarray
) -> int:
    """Fill the fields of `Chains`, and count the chains."""
    chains = 0
    for rings in (False, True):  # what the stops' chains leave are closed rings, which start anywhere
        for node in range(len(links)):
            for side in range(3):
                if links[node, side] >= 0 and not walked[node, side] and (rings or stops[node]):
                    stops[node] = True
                    length = _walk_to_stop(links, stops, walked, node, side, nodes[starts[chains] :])
                    starts[chains + 1] = starts[chains] + length
                    chains += 1
    return chains


@inline
def _walk_to_stop(
    links: np.ndarray, stops: np.ndarray, walked: np.ndarray, node: int, side: int, path: np.ndarray
) -> int:
    """Leave a node by one side, write the nodes passed to `path`, and return their number."""
    path[0] = node
    length = 1
    while length == 1 or not stops[node]:
        walked[node, side] = True
        previous = node
        node = links[node, side]
        path[length] = node
        length += 1
        for other in range(3):
            if links[node, other] == previous:
                walked[node, other] = True
            elif links[node, other] >= 0:
                side = other
    return length
