"""Merging the graph of a large image on many threads.

The edges stay in one list for each large block, beside a list of seams. A region merges only within a list
that has all its edges, so each block can have a thread. Then the edges around whatever is still to merge
move from the blocks to the seams. Only that short list is merged on one thread.
"""

from functools import partial

import numpy as np

from layermill.gis.kernels import in_place
from layermill.gis.parallel.runner import Runner
from layermill.landuse.segmentation.blocks import Joined
from layermill.landuse.segmentation.graph import EDGE, Graph, Weights
from layermill.landuse.segmentation.merging import Ledger, Scratch, merge_edges, open_ledger, set_aside

# A block leaves the rest to the seams when a pass makes less than one merge for so many edges.
_HAND_OVER = 20_000
# Regions so many steps from a cheap edge go to the seams with it, since one merge leads to others.
_STEPS = 2


class LargeGraph:
    """The regions of a whole image, which merge further at each larger scale.

    Parameters
    ----------
    joined : Joined
        The image's large blocks. Their graph is overwritten.
    weights : Weights
        The terms of the cost.
    runner : Runner
        Its threads share the blocks.
    """

    def __init__(self, joined: Joined, weights: Weights, runner: Runner) -> None:
        self._regions, self._moments, _ = joined.block.graph
        self._parts = joined.parts
        self._seams = joined.seams
        self._weights = weights
        self._runner = runner
        self._ledger = Ledger.blank(len(self._regions))
        open_ledger(self._ledger, self._regions, joined.block.window)

    def merge(self, max_cost: float) -> np.ndarray:
        """Merge until no edge costs less than `max_cost`. Return the region that absorbed each, or itself."""
        self._ledger.held[:] = False
        _mark_ends(self._seams, np.inf, self._ledger.held)
        self._parts = list(self._runner.pipeline(partial(self._merge_part, max_cost), self._parts))
        while True:
            self._widen_seams(max_cost)
            self._seams = self._merged(self._seams, max_cost, 1)
            if not (self._seams["cost"] < np.float64(max_cost)).any():
                return self._ledger.into

    def _merge_part(self, max_cost: float, edges: np.ndarray) -> np.ndarray:
        return self._merged(edges, max_cost, max(len(edges) // _HAND_OVER, 1))

    def _merged(self, edges: np.ndarray, max_cost: float, min_merges: int) -> np.ndarray:
        graph = Graph(self._regions, self._moments, edges)
        scratch = Scratch.for_edges(len(edges))
        return edges[: merge_edges(graph, self._ledger, scratch, self._weights, max_cost, min_merges)]

    def _widen_seams(self, max_cost: float) -> None:
        """Move all edges near cheap ones to the seams, and hold the regions that still have others."""
        near = np.zeros(len(self._regions), bool)
        further = np.zeros(len(self._regions), bool)
        held = self._ledger.held
        held[:] = False
        _mark_ends(self._seams, max_cost, near)

        def split(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _mark_ends(edges, max_cost, near)
            inner, outer = near, further
            for _ in range(_STEPS):
                _spread(edges, inner, outer)
                inner, outer = outer, inner
            moved = np.empty(len(edges) + 1, EDGE)
            kept = set_aside(edges, inner, moved)
            _mark_ends(edges[:kept], np.inf, held)
            return edges[:kept], moved[: len(edges) - kept].view(np.uint8).copy()

        parts, moved = zip(*self._runner.pipeline(split, self._parts), strict=True)
        self._parts = list(parts)
        # NumPy copies bytes many times faster than records.
        self._seams = np.concatenate([self._seams.view(np.uint8), *moved]).view(EDGE)


@in_place
def _mark_ends(edges: np.ndarray, max_cost: float, marked: np.ndarray) -> None:
    """Mark the regions at both ends of each edge that costs less than `max_cost`."""
    for index in range(len(edges)):
        if edges[index].cost < max_cost or max_cost == np.inf:
            marked[edges[index].first] = marked[edges[index].second] = True


@in_place
def _spread(edges: np.ndarray, inner: np.ndarray, outer: np.ndarray) -> None:
    """Mark in `outer` both ends of each edge that has an end marked in `inner`."""
    for index in range(len(edges)):
        if inner[edges[index].first] | inner[edges[index].second]:
            outer[edges[index].first] = outer[edges[index].second] = True
