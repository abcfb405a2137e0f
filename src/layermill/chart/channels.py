"""Keep a channel open wherever the scale can show it."""

from typing import Any

import numpy as np
import shapely

from layermill.chart.contours import Covers
from layermill.chart.shapes import NOTHING, buffered, containing, parts_of, united
from layermill.chart.threads import shared

CHANNEL_MM = 1.2  # the narrowest that two lines and a gap can show
BASIN_MM2 = 40.0  # a way into less water than this is no channel

_ROUGH_MM = 0.08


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
    plugs = parts_of(navigable - buffered(reaches[water >= 0], 1e-4, quad_segs=1))
    plug, reach = shapely.STRtree(reaches[water >= 0]).query(plugs, "dwithin", 1e-3)
    joined = np.unique(np.column_stack([plug, water[water >= 0][reach]]), axis=0)
    return plugs[np.bincount(joined[:, 0], minlength=len(plugs)) > 1]
