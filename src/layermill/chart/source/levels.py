"""The depths at which a chart has contours, unless the user names them."""

from collections.abc import Sequence

import numpy as np
import shapely

from layermill.chart.source.depths import METRIC_LEVELS, TOLERANCE_M, band_of_area, contour_levels
from layermill.chart.source.features import Features, concat_layers, shapes_of

#: Two levels in a smaller ratio than this, such as 5 and 5.4 m, would only double one contour.
NEAR_RATIO = 1.3

_NARROWEST_BAND_MM = 0.4


def choose_levels(sources: Sequence[Features]) -> list[float]:
    """Choose one set of levels for sources on the sheet.

    One chart keeps its own. Several keep those that they all have, or nearly, and that the scale can show
    apart. If there is a survey, the metric series continues them.
    """
    charts = [source for source in sources if len(source.contours) + len(source.areas)]
    levels = sorted({level for chart in charts for level in _own_levels(chart)})
    if len({tuple(_own_levels(chart)) for chart in charts if len(chart.areas)}) > 1:
        levels = _far_enough_apart(_shared(levels, charts), charts)
    if any(source.areas.empty and source.contours.empty and len(source.depth) for source in sources):
        deepest = max(levels, default=0)
        levels += [level for level in METRIC_LEVELS if level > NEAR_RATIO * deepest]
    return levels


def _own_levels(chart: Features) -> np.ndarray:
    return contour_levels(
        chart.contours["depth"] if len(chart.contours) else chart.areas["min_depth"].clip(0)
    )


def _shared(levels: list[float], charts: Sequence[Features]) -> list[float]:
    """Keep the levels that every chart can follow, and of near ones the shoalest, for which all are safe.

    A contour that one chart lacks would run along its edge.
    """
    kept: list[float] = []
    for level in levels:
        is_double = bool(kept) and 0 < level <= NEAR_RATIO * kept[-1]
        if not is_double and (level == 0 or all(_can_follow(chart, level) for chart in charts)):
            kept.append(level)
    return kept


def _can_follow(chart: Features, level: float) -> bool:
    """Tell whether a chart has this level or a slightly deeper one, or no water on one side of it."""
    own = _own_levels(chart)
    if chart.areas.empty or ((own > level - TOLERANCE_M) & (own <= NEAR_RATIO * level)).any():
        return True
    least = chart.areas["min_depth"].to_numpy()
    deepest = max(least.max(), chart.depth.max(initial=0))
    return bool(least.min() > level - TOLERANCE_M or deepest <= NEAR_RATIO * level)


def _far_enough_apart(levels: list[float], charts: Sequence[Features]) -> list[float]:
    """Drop a level if the band beyond it is too narrow to see. The next deeper contour stands for both."""
    areas = concat_layers([chart.areas for chart in charts])
    band = band_of_area(areas["min_depth"].to_numpy(), np.array(levels))
    shapes = shapes_of(areas)
    area, perimeter = (
        np.bincount(band, size(shapes), len(levels) + 1)[1:] for size in (shapely.area, shapely.length)
    )
    is_narrow = 2 * area < _NARROWEST_BAND_MM * perimeter
    is_narrow[-1] = False
    return [level for level, narrow in zip(levels, is_narrow, strict=True) if level <= 0 or not narrow]
