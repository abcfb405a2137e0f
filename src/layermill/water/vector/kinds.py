"""Lake, river or channel: by a reach's width and shape, and by what flows in and out of it.

The sizes and ratios here are set by hand, not fitted.
"""

import numpy as np

from layermill.water.vector.medial_axis import MedialAxis

KINDS = np.array(["channel", "river", "lake"], object)
CHANNEL, RIVER, LAKE = range(3)

# Lengths in line widths.
_RIVER_WIDTH = 2.8
_SHORTEST_REACH = 14
# Lakes are sought among the water that is wider than each of these many river widths.
_LAKE_LEVELS = (0, 2, 4, 8, 16, 32)
# A lake's area is at most this many squares of its greatest width: if a river feeds it, and if none does.
_ELONGATION_ON_RIVER = 4.5
_ELONGATION_ALONE = 14
# A lake is this many times as wide as the rivers that flow in and out.
_WIDENING = 4


def classify(axis: MedialAxis, line_width: float) -> np.ndarray:
    """Return each triangle's kind, which is that of the reach of the axis that it hangs from."""
    widths = 2 * axis.radii[axis.anchor]
    river_width = _RIVER_WIDTH * line_width
    wide = _is_wide(axis, widths, river_width, _SHORTEST_REACH * line_width)
    kinds = np.where(wide, RIVER, CHANNEL)
    for level in _LAKE_LEVELS:
        above_level = wide & (widths > level * river_width)
        if not above_level.any():
            break
        reach = axis.regions(above_level)
        widest = _region_max(widths, reach)
        elongation = region_sum(axis.areas, reach) / widest**2
        # Where the map's edge cuts wide water, a river may flow in or out.
        outlets = region_sum(axis.at_outlet & (widths > widest / _WIDENING), reach)
        if level == 0:
            is_pond = _fills_component(axis, reach) | (widest > 2.5 * river_width)
            longest = np.where(
                (outlets == 0) & (widest > 2.5 * river_width), _ELONGATION_ALONE, _ELONGATION_ON_RIVER
            )
            is_lake = is_pond & (elongation < longest) & ((outlets < 2) | (elongation < 1.5))
        else:
            is_lake = (widest > _WIDENING * level * river_width) & (elongation < _ELONGATION_ON_RIVER)
            is_lake &= outlets < 2
        kinds[above_level & is_lake] = LAKE
    return kinds


def _is_wide(axis: MedialAxis, widths: np.ndarray, river_width: float, shortest: float) -> np.ndarray:
    """Which triangles belong to a river or a lake, and not to a single line."""
    lengths = axis.areas / np.maximum(widths, 1)
    wide = widths > river_width

    # A very short narrow place does not interrupt a wide reach.
    reach = axis.regions(wide)
    wide |= ~_fills_component(axis, reach) & (region_sum(lengths, reach) < shortest / 3)

    # Blots and junctions on a channel are not rivers.
    reach = axis.regions(wide)
    is_large = (region_sum(lengths, reach) > shortest) | (_region_max(widths, reach) > 2 * river_width)
    wide &= _fills_component(axis, reach) | is_large

    # A river is not a channel where it pinches.
    reach = axis.regions(wide)
    return wide | ((_region_max(wide, axis.components) > 0) & (region_sum(lengths, reach) < shortest))


def _region_max(values: np.ndarray, region: np.ndarray) -> np.ndarray:
    """For each triangle, the greatest value in its region."""
    greatest = np.zeros(region.max() + 1)
    np.maximum.at(greatest, region, values)
    return greatest[region]


def region_sum(values: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return, for each triangle, the sum of the values in its region."""
    return np.bincount(region, values)[region]


def _fills_component(axis: MedialAxis, region: np.ndarray) -> np.ndarray:
    """For each triangle, whether its region is the whole of its connected component."""
    return np.bincount(region)[region] == np.bincount(axis.components)[axis.components]
