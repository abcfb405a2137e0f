"""A new survey in place of the older depths beneath it."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.source.features import Features, concat_layers, shapes_of
from layermill.chart.source.geometry import LINES, POLYGONS, covers_points, make_valid, union
from layermill.chart.source.overlay import explode

log = logging.getLogger(__name__)

_NEIGHBOURS = 6
_GAP_SPACINGS = 2  # a place this many of a survey's spacings from its soundings lies in a gap
_SHOALER_M = 1.0


def without_depths_under(
    source: Features, cover: Any, sounded_xy: np.ndarray, sounded: np.ndarray
) -> Features:
    """Cut a survey's cover out of an older source's depths. Its land, dangers and structures stay.

    Parameters
    ----------
    source : Features
        The older source, on the sheet.
    cover : geometry
        The water that the survey covers.
    sounded_xy, sounded : ndarray
        The survey's soundings. A shoal that lies in a gap between them is not disproved, and stays.
    """
    if len(gaps := _gaps_round_shoals(source, cover, sounded_xy, sounded)):
        log.warning(
            "%s: the new survey has not sounded %d of its shoals, which stay.", source.name, len(gaps)
        )
        cover = shapely.difference(cover, union(gaps))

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


def _gaps_round_shoals(
    source: Features, cover: Any, sounded_xy: np.ndarray, sounded: np.ndarray
) -> np.ndarray:
    """Return the unsounded circle round each older least depth that is shoaler than the survey beside it."""
    under = np.flatnonzero(covers_points(cover, source.xy))
    if not len(under) or len(sounded) <= _NEIGHBOURS:
        return np.empty(0, object)
    xy = source.xy[under]
    depth = source.depth[under]
    _, older = cKDTree(source.xy).query(xy, range(1, min(_NEIGHBOURS, len(source.xy)) + 1))
    is_least = depth <= source.depth[older].min(axis=1)
    survey = cKDTree(sounded_xy, balanced_tree=False, compact_nodes=False)
    apart_mm, newer = survey.query(xy, _NEIGHBOURS)
    spacing_mm = survey.query(sounded_xy[newer[:, 0]], _NEIGHBOURS)[0][:, -1]
    is_in_gap = apart_mm[:, 0] > _GAP_SPACINGS * spacing_mm
    stays = is_least & is_in_gap & (depth < sounded[newer].min(axis=1) - _SHOALER_M)
    return shapely.buffer(shapely.points(xy[stays]), apart_mm[stays, 0])
