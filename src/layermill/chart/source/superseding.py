"""A new survey in place of the older depths beneath it."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from layermill.chart.source.features import Features, concat_layers, shapes_of
from layermill.chart.source.geometry import LINES, POLYGONS, covers_points, make_valid
from layermill.chart.source.overlay import explode


def without_depths_under(source: Features, cover: Any) -> Features:
    """Cut a survey's cover out of an older source's depths. Its land, dangers and structures stay.

    Parameters
    ----------
    source : Features
        The older source, on the sheet.
    cover : geometry
        The water that the survey covers.
    """

    def cut(frame: Any, dimension: int) -> Any:
        shapes = shapes_of(frame)
        reached = shapely.intersects(cover, shapes)
        shapes[reached] = shapely.difference(make_valid(shapes[reached]), cover)
        return explode(frame, shapes, dimension)

    is_quality = source.others["s57_class"] == "M_QUAL"  # the zone of confidence was the older survey's
    return replace(
        source.take_soundings(np.flatnonzero(~covers_points(cover, source.xy))),
        contours=cut(source.contours, LINES),
        areas=cut(source.areas, POLYGONS),
        unsurveyed=cut(source.unsurveyed, POLYGONS),
        others=concat_layers([source.others[~is_quality], cut(source.others[is_quality], POLYGONS)]),
    )
