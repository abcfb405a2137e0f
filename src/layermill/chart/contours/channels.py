"""Keep a channel open wherever the scale can show it."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import shapely

from layermill.chart.contours.envelopes import Band, Envelopes
from layermill.chart.source.geometry import EMPTY, buffer_union, inner_points, parts_of, polygon_at, union
from layermill.gis.parallel.pool import meanwhile

CHANNEL_MM = 1.2  # the narrowest that two lines and a gap can show
BASIN_MM2 = 40.0  # a way into less water than this is no channel
DEEPEST_CHANNEL_M = 40.0  # no ship draws nearly this much, so a deeper bank closes no channel

_HALF_LINE_MM = 0.08  # half a contour's width
_TOUCHING_MM = 1e-3
_CORRIDORS_MM = (0.8, 1.6, 3.2)  # how far to either side of the straight way a passage is sought


class _Waterways(NamedTuple):
    """What is left once some of the shoalest bands count as shoal."""

    navigable: Any  # where a channel's centre line may run
    charted: Any  # those bands' envelopes


def reopen_channels(bands: Iterable[Band], water: Any, blocking_bands: int) -> Envelopes:
    """Cut through each envelope where it parts two basins that the source joins.

    Parameters
    ----------
    bands : iterable of Band
        Shoalest first. Each is cut while the next one is made.
    water : geometry
        All the source's water.
    blocking_bands : int
        Only this many of the shoalest bands block a channel.

    Returns
    -------
    Envelopes
        They still take in all the source's shoals.
    """
    envelopes = Envelopes()
    water = _simplify(water)

    def reopen(before: _Waterways, clearance: Callable[[], Any]) -> _Waterways:
        """Count the last of the envelopes as shoal too."""
        navigable = meanwhile(lambda: before.navigable - clearance())
        charted = union([before.charted, envelopes.generalised[-1]])
        # A gap of a line's width is closed to the eye.
        closed = buffer_union(charted, _HALF_LINE_MM, quad_segs=1)
        passages = _blocked_passages(navigable(), closed, water)
        if len(passages):
            envelopes.clear(union(_fairways(passages)), len(envelopes.generalised))
            charted = union(envelopes.generalised)
        return _Waterways(navigable(), charted)

    reopened = meanwhile(lambda: _Waterways(buffer_union(water, -CHANNEL_MM / 4, quad_segs=1), EMPTY))
    for number, band in enumerate(bands):
        clearance = meanwhile(_with_clearance, band.source) if number < blocking_bands else None
        before = reopened()
        envelopes.generalised.append(band.generalised)
        envelopes.source.append(band.source)
        if clearance:
            reopened = meanwhile(reopen, before, clearance)
    reopened()
    return envelopes


def _with_clearance(shoals: Any) -> Any:
    return buffer_union(_simplify(shoals), CHANNEL_MM / 2, quad_segs=2)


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
