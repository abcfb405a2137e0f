"""Keep a channel open wherever the scale can show it."""

from itertools import accumulate, combinations
from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.envelopes import Envelopes
from layermill.chart.source.geometry import EMPTY, buffer_union, inner_points, parts_of, polygon_at, union
from layermill.gis.parallel.pool import meanwhile, parallel_map

CHANNEL_MM = 1.2  # the narrowest that two lines and a gap can show
BASIN_MM2 = 40.0  # a way into less water than this is no channel
DEEPEST_CHANNEL_M = 40.0  # no ship draws nearly this much, so a deeper bank closes no channel

_HALF_LINE_MM = 0.08  # half a contour's width
_TOUCHING_MM = 1e-3
_CORRIDORS_MM = (0.8, 1.6, 3.2)  # how far to either side of the straight way a passage is sought


def reopen_channels(envelopes: Envelopes, water: Any, bands: int | None = None) -> None:
    """Cut through each envelope where it parts two basins that the source joins.

    Parameters
    ----------
    envelopes : Envelopes
        They are changed in place, and still take in all the source's shoals.
    water : geometry
        All the source's water.
    bands : int, optional
        Only this many of the shoalest bands block a channel. The default is all.
    """

    def with_clearance(source: Any) -> Any:
        return buffer_union(_simplify(source), CHANNEL_MM / 2, quad_segs=2)

    def navigable_by_band() -> list[Any]:
        """Where a channel's centre line may run, as each further band counts as shoal."""
        shoals = parallel_map(with_clearance, envelopes.source[:bands])
        whole = buffer_union(water, -CHANNEL_MM / 4, quad_segs=1)
        return list(accumulate(shoals, shapely.difference, initial=whole))[1:]

    water = _simplify(water)
    navigable = meanwhile(navigable_by_band)
    charted = EMPTY
    for band in range(len(envelopes.source[:bands])):
        charted = union([charted, envelopes.generalised[band]])
        # A gap of a line's width is closed to the eye.
        closed = buffer_union(charted, _HALF_LINE_MM, quad_segs=1)
        passages = _blocked_passages(navigable()[band], closed, water)
        if len(passages):
            envelopes.clear(union(_fairways(passages)), band + 1)
            charted = union(envelopes.generalised[: band + 1])


def _simplify(shape: Any) -> Any:
    return shapely.simplify(shape, _HALF_LINE_MM, preserve_topology=False)


def _fairways(passages: np.ndarray) -> np.ndarray:
    """Return a plain strip over each passage, still clear of the source's shoals."""
    wide = shapely.buffer(passages, CHANNEL_MM / 4, join_style="mitre", mitre_limit=1.2)
    return shapely.simplify(wide, CHANNEL_MM / 6)


def _blocked_passages(navigable: Any, closed: Any, water: Any) -> np.ndarray:
    """Return the stretches of navigable water that the chart has closed, between two different basins."""
    still_open = meanwhile(shapely.difference, navigable, closed)
    basins = parts_of(water - closed)
    basins = basins[shapely.area(basins) > BASIN_MM2]
    if len(basins) < 2:
        return np.empty(0, object)
    reaches = parts_of(still_open())
    basin = polygon_at(basins, inner_points(reaches))
    reaches = reaches[basin >= 0]
    basin = basin[basin >= 0]
    tree = shapely.STRtree(reaches)
    passages = []
    for blockage in parts_of(navigable - buffer_union(reaches, 1e-4, quad_segs=1)):
        touched = tree.query(blockage, "dwithin", _TOUCHING_MM)
        parted = np.unique(basin[touched])
        if len(parted) > 1:
            rim = blockage.buffer(0.01, quad_segs=1)
            mouths = [union(reaches[touched[basin[touched] == number]]) & rim for number in parted]
            passages += [_shortest_passage(blockage, *pair) for pair in combinations(mouths, 2)]
    return parts_of(union(passages))


def _shortest_passage(blockage: Any, mouth: Any, other_mouth: Any) -> Any:
    """Find a short way through a blockage. Clearing it all would leave islets that need labels."""
    straight = shapely.shortest_line(mouth, other_mouth)
    for width_mm in _CORRIDORS_MM:
        ways = parts_of(blockage & straight.buffer(width_mm, quad_segs=2))
        ways = ways[shapely.dwithin(ways, mouth, _TOUCHING_MM)]
        ways = ways[shapely.dwithin(ways, other_mouth, _TOUCHING_MM)]
        if len(ways):
            return ways[shapely.area(ways).argmax()]
    return blockage
