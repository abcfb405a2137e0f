"""Keep a channel open wherever the scale can show it."""

from itertools import combinations
from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.covers import Covers
from layermill.chart.source.geometry import NOTHING, buffered, containing, parts_of, united
from layermill.chart.source.threads import shared

CHANNEL_MM = 1.2  # the narrowest that two lines and a gap can show
BASIN_MM2 = 40.0  # a way into less water than this is no channel

_ROUGH_MM = 0.08
_CORRIDORS_MM = (0.8, 1.6, 3.2)  # how far to either side of the straight way a passage is sought


def reopen_channels(covers: Covers, water: Any) -> None:
    """Cut through each cover where it parts two waters that the source joins."""
    shoals = shared(lambda must: buffered(_rough(must), CHANNEL_MM / 2, quad_segs=2), list(covers.must))
    water = _rough(water)
    navigable, drawn = buffered(water, -CHANNEL_MM / 4, quad_segs=1), NOTHING
    for band, shoal in enumerate(shoals):
        navigable -= shoal
        drawn = united([drawn, covers.drawn[band]])
        # A gap of a line's width is closed to the eye.
        inked = buffered(drawn, _ROUGH_MM, quad_segs=1)
        if len(plugs := _plugs(navigable, inked, parts_of(water - inked))):
            covers.clear(united(_fairways(plugs)), band + 1)
            drawn = united(covers.drawn[: band + 1])


def _rough(shape: Any) -> Any:
    return shapely.simplify(shape, _ROUGH_MM, preserve_topology=False)


def _fairways(plugs: np.ndarray) -> np.ndarray:
    """A plain strip over each plug, still clear of the source's shoals."""
    wide = shapely.buffer(plugs, CHANNEL_MM / 4, join_style="mitre", mitre_limit=1.2)
    return shapely.simplify(wide, CHANNEL_MM / 6)


def _plugs(navigable: Any, inked: Any, waters: np.ndarray) -> np.ndarray:
    """The stretches of a fairway that are drawn over and lie between two different waters."""
    waters = waters[shapely.area(waters) > BASIN_MM2]
    if len(waters) < 2:
        return waters[:0]
    reaches = parts_of(navigable - inked)
    water = containing(waters, shapely.get_coordinates(shapely.point_on_surface(reaches)))
    reaches, water = reaches[water >= 0], water[water >= 0]
    plugs, tree, passages = (
        parts_of(navigable - buffered(reaches, 1e-4, quad_segs=1)),
        shapely.STRtree(reaches),
        [],
    )
    for plug in plugs:
        near = tree.query(plug, "dwithin", 1e-3)
        if len(joined := np.unique(water[near])) > 1:
            rim = plug.buffer(0.01, quad_segs=1)
            mouths = [united(reaches[near[water[near] == number]]) & rim for number in joined]
            passages += [_passage(plug, *pair) for pair in combinations(mouths, 2)]
    return parts_of(united(passages))


def _passage(plug: Any, one: Any, other: Any) -> Any:
    """The shortest way through a plug. Clearing it all would leave its shoals as islets that need labels."""
    straight = shapely.shortest_line(one, other)
    for width_mm in _CORRIDORS_MM:
        ways = parts_of(plug & straight.buffer(width_mm, quad_segs=2))
        if len(ways := ways[shapely.dwithin(ways, one, 1e-3) & shapely.dwithin(ways, other, 1e-3)]):
            return ways[shapely.area(ways).argmax()]
    return plug
