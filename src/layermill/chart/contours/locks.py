"""The soundings and contours that the cartographer has locked with `keep`."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.contours.envelopes import HAIR_MM, Envelopes
from layermill.chart.source.depths import DECIMETRE, TOLERANCE_M, band_of_area
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import LINES, POINTS, parts_of, union
from layermill.chart.source.seabed import Seabed
from layermill.errors import InputError
from layermill.gis.files import name_of
from layermill.gis.vector.reader import VectorLike, layer_names, read_vector

#: A point locks a source sounding that is no farther off than this.
MATCH_MM = 0.5

_REACH_MM = 3.0  # a line locks a contour that is no farther off than this
_VOTING_POINTS = np.linspace(0.05, 0.95, 15)  # shares of a line's length


@dataclass(frozen=True)
class Locks:
    """What generalisation must leave in place.

    Attributes
    ----------
    soundings : ndarray
        Indices of the seabed's soundings.
    lines : ndarray
        Contours on the sheet.
    band : ndarray
        The band on each line's shoal side.
    """

    soundings: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    band: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def impose(self, envelopes: Envelopes) -> None:
        """Lay each contour along its locked line, except where the source reaches beyond that."""
        for line, band in zip(self.lines, self.band, strict=True):
            if band >= len(envelopes.generalised):
                continue
            corridor = line.buffer(_REACH_MM, cap_style="flat")
            sides = parts_of(corridor - line.buffer(HAIR_MM, cap_style="square"))
            near = line.buffer(_REACH_MM / 3)
            source_shoal = union(envelopes.source[: band + 1])
            shoal_share = shapely.area(sides & near & source_shoal) / shapely.area(sides & near)
            is_shoal = shoal_share > (shoal_share.max() + shoal_share.min()) / 2
            up_to_line = shapely.buffer(sides[is_shoal], 2 * HAIR_MM) & near
            envelopes.generalised[band] = union([envelopes.generalised[band], *up_to_line])
            envelopes.clear(union(sides[~is_shoal]), band + 1)


def read_locks(keep: VectorLike | None, seabed: Seabed) -> Locks:
    """Match the features of a layer to the seabed.

    Parameters
    ----------
    keep : path, GeoDataFrame or None
        Points lock the source sounding under them. Lines lock the contour that runs nearest.
    seabed : Seabed
        The source.

    Returns
    -------
    Locks
    """
    if keep is None:
        return Locks()
    name = name_of(keep, "`keep`")
    shapes = _read_on_sheet(keep, seabed)
    points = parts_of(shapes, POINTS)
    lines = parts_of(shapes, LINES)
    if not len(points) + len(lines):
        raise InputError(f"{name}: has no points or lines. Put the soundings and contours to lock in it.")
    soundings = _soundings_at(shapely.get_coordinates(points), seabed, name)
    return Locks(soundings, lines, _bands_of(lines, seabed, name))


def _read_on_sheet(keep: VectorLike, seabed: Seabed) -> np.ndarray:
    """Read a GeoPackage's soundings and contours if it has such layers, and otherwise everything."""
    titles = layer_names(keep) if str(keep).lower().endswith(".gpkg") else [None]
    titles = [title for title in titles if title in ("soundings", "contours")] or titles
    shapes = []
    for title in titles:
        frame = read_vector(keep, layer=title, crs=seabed.sheet.crs)
        shapes.append(shapely.transform(shapes_of(frame), partial(seabed.sheet.from_ground, crs=frame.crs)))
    return np.concatenate(shapes)


def _soundings_at(xy: np.ndarray, seabed: Seabed, name: str) -> np.ndarray:
    """Find the source sounding nearest to each point. Of several equally near, the shoalest counts."""
    if not len(xy):
        return np.empty(0, int)
    tree = cKDTree(seabed.features.xy, balanced_tree=False)
    distance, _ = tree.query(xy)
    unmatched = distance > MATCH_MM
    if unmatched.any():
        x, y = seabed.sheet.to_ground(xy[unmatched])[0]
        raise InputError(
            f"{name}: no source sounding lies at {x:.7g}, {y:.7g}, "
            "and none is invented. Move the point onto one."
        )
    nearest = tree.query_ball_point(xy, distance + 1e-6)
    return np.unique([min(soundings, key=seabed.depth.__getitem__) for soundings in nearest])


def _bands_of(lines: np.ndarray, seabed: Seabed, name: str) -> np.ndarray:
    """Find the band on each line's shoal side, by the contour that is nearest along most of it."""
    if not len(lines):
        return np.empty(0, int)
    contours, depth = _source_contours(seabed)
    tree = shapely.STRtree(contours)
    bands = []
    for line in lines:
        along = shapely.line_interpolate_point(line, _VOTING_POINTS, normalized=True)
        _, nearest = tree.query_nearest(along, max_distance=_REACH_MM, all_matches=False)
        if not len(nearest):
            raise InputError(f"{name}: one of its lines follows no contour at the chart's levels. Remove it.")
        votes = np.bincount(band_of_area(depth[nearest], seabed.levels) - 1)
        bands.append(votes.argmax())
    return np.array(bands)


def _source_contours(seabed: Seabed) -> tuple[np.ndarray, np.ndarray]:
    """Return the source's contours at the chart's levels, or else its areas' borders, and their depths."""
    contours = seabed.features.contours
    off_level_m = np.abs(contours["depth"].to_numpy()[:, None] - seabed.levels).min(axis=1)
    contours = contours[off_level_m < DECIMETRE - TOLERANCE_M]
    if len(contours):
        return shapes_of(contours), contours["depth"].to_numpy()
    areas = seabed.features.areas
    shoals = [union(shapes_of(areas[areas["min_depth"] < level])) for level in seabed.levels]
    return shapely.boundary(shoals), seabed.levels
