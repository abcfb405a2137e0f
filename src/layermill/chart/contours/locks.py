"""The soundings and contours that the compiler has locked with `keep`."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.contours.covers import Covers
from layermill.chart.source.depths import SAME_M, band_of_area
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import parts_of, united
from layermill.chart.source.seabed import Seabed
from layermill.errors import InputError
from layermill.gis.files import name_of
from layermill.gis.vector.reader import VectorLike, layer_names, read_vector

MATCH_MM = 0.5

_SIDE_MM = 3.0
_HAIR_MM = 0.002


@dataclass(frozen=True)
class Locks:
    """Source soundings by position in the seabed, and lines with the band on their shoal side."""

    soundings: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    band: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def impose(self, covers: Covers) -> None:
        """Lay each contour along its locked line, except where the source reaches beyond that."""
        for line, band in zip(self.lines, self.band, strict=True):
            if band < len(covers.drawn):
                sides = parts_of(
                    line.buffer(_SIDE_MM, cap_style="flat") - line.buffer(_HAIR_MM, cap_style="square")
                )
                near = line.buffer(_SIDE_MM / 3)
                shoal_share = shapely.area(sides & near & united(covers.must[: band + 1])) / shapely.area(
                    sides & near
                )
                is_shoal = shoal_share > (shoal_share.max() + shoal_share.min()) / 2
                grown = shapely.buffer(sides[is_shoal], 2 * _HAIR_MM) & near
                covers.drawn[band] = united([covers.drawn[band], *grown])
                covers.clear(united(sides[~is_shoal]), band + 1)


def read_locks(keep: VectorLike | None, seabed: Seabed) -> Locks:
    """Points lock the source sounding under them; lines lock the contour that runs nearest."""
    if keep is None:
        return Locks()
    name = name_of(keep, "`keep`")
    titles = layer_names(keep) if str(keep).lower().endswith(".gpkg") else [None]
    titles = [title for title in titles if title in ("soundings", "contours")] or titles
    frames = [read_vector(keep, layer=title, crs=seabed.sheet.crs) for title in titles]
    shapes = np.concatenate(
        [shapely.transform(shapes_of(frame), partial(seabed.sheet.place, crs=frame.crs)) for frame in frames]
    )
    points, lines = parts_of(shapes, 0), parts_of(shapes, 1)
    if not len(points) + len(lines):
        raise InputError(f"{name}: has no points or lines. Put the soundings and contours to lock in it.")
    return Locks(
        _soundings_at(shapely.get_coordinates(points), seabed, name), lines, _bands_of(lines, seabed, name)
    )


def _soundings_at(xy: np.ndarray, seabed: Seabed, name: str) -> np.ndarray:
    if not len(xy):
        return np.empty(0, int)
    tree = cKDTree(seabed.features.xy, balanced_tree=False)
    distance, _ = tree.query(xy)
    if (lost := distance > MATCH_MM).any():
        x, y = seabed.sheet.to_ground(xy[lost])[0]
        raise InputError(
            f"{name}: no source sounding lies at {x:.7g}, {y:.7g}, "
            "and none is invented. Move the point onto one."
        )
    twins = tree.query_ball_point(xy, distance + 1e-6)
    return np.unique([min(near, key=seabed.depth.__getitem__) for near in twins])


def _bands_of(lines: np.ndarray, seabed: Seabed, name: str) -> np.ndarray:
    if not len(lines):
        return np.empty(0, int)
    source = seabed.features.contours
    source = source[np.abs(source["depth"].to_numpy()[:, None] - seabed.levels).min(axis=1) < 0.1 - SAME_M]
    if len(source):
        guides, depth = shapes_of(source), source["depth"].to_numpy()
    else:
        areas = seabed.features.areas
        guides = shapely.boundary(
            [united(shapes_of(areas[areas["min_depth"] < level])) for level in seabed.levels]
        )
        depth = seabed.levels
    tree, bands = shapely.STRtree(guides), []
    for line in lines:
        along = shapely.line_interpolate_point(line, np.linspace(0.05, 0.95, 15), normalized=True)
        nearest = tree.query_nearest(along, max_distance=_SIDE_MM, all_matches=False)[1]
        if not len(nearest):
            raise InputError(f"{name}: one of its lines follows no contour at the chart's levels. Remove it.")
        bands.append(np.bincount(band_of_area(depth[nearest], seabed.levels) - 1).argmax())
    return np.array(bands)
