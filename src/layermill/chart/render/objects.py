"""Draw dangers, structures and aids from the table of symbols, with their depths where there is room."""

from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.path import Path as Outline

from layermill.chart.render import labels
from layermill.chart.render.palette import DANGER_TINT, DRYING, INK
from layermill.chart.render.pens import depth_figures, fill, glyph, ink, placed, stroke
from layermill.chart.render.portrayal import shows_depth, symbol_names, written_depths
from layermill.chart.render.symbols import LEGENDS, SYMBOLS, Symbol
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import (
    POINTS,
    dissolve,
    inner_points,
    linework,
    merge_segments,
    parts_of,
    segments_of,
    thin_by_distance,
    union,
)

_ABOVE_CONTOURS = 3
_ASHORE_MM = 0.05
_NOTE_MM = 1.3  # the height of a legend or a dredged depth
_SMALLEST_AREA_MM = 1.4  # a danger area that is smaller across gets a line round it at this size
_CORNER_MM = 1.4  # the radius of the corners of the line round a depth
_NOTE_PLACES_MM = np.array([(0, -3.6), (0, 2.9), (5.0, 0), (-5.0, 0)])


class _Room:
    """The ink that is on the sheet so far."""

    def __init__(self, inks: list[Any]) -> None:
        self.inks = inks
        self._fixed = shapely.STRtree(inks)
        self._first_added = len(inks)

    def claim(self, shape: Any) -> bool:
        """Take the room of `shape` if it is free, and tell whether it was."""
        if len(self._fixed.query(shape, "intersects")):
            return False
        if shapely.intersects(shape, self.inks[self._first_added :]).any():
            return False
        self.inks.append(shape)
        return True


def draw_objects(axes: Axes, chart: Features, size: float) -> list[Any]:
    """Draw all objects, with symbols `size` times their own. Returns the room that all ink takes."""
    layers = (chart.others, chart.structures, chart.dangers)
    shapes = np.concatenate([shapes_of(objects) for objects in layers])
    names = np.concatenate([symbol_names(objects) for objects in layers])
    depth = np.concatenate([written_depths(objects) for objects in layers])
    is_sounded = np.isin(names, list(LEGENDS))
    for name, symbol in SYMBOLS.items():
        if name in names and name not in LEGENDS:
            _draw_symbol(axes, _visible(shapes[names == name], name, chart, size), symbol, size)
    ovals = _draw_sounded(axes, inner_points(shapes[is_sounded]), depth[is_sounded], size)
    spots = shapes[(names != "") & ~is_sounded & (shapely.get_dimensions(shapes) == POINTS)]
    symbols = shapely.buffer(spots, labels.SYMBOL_RADIUS_MM, quad_segs=2)
    room = _Room([*labels.outlines_of(chart.xy, chart.depth), *ovals, *symbols])
    if size == 1:
        written = np.flatnonzero(shows_depth(names) & ~np.isnan(depth))
        for at in written[np.argsort(depth[written], kind="stable")]:
            ink(axes, _annotation(shapes[at], names[at], depth[at], room), INK)
    return room.inks


def _visible(shapes: np.ndarray, name: str, chart: Features, size: float) -> np.ndarray:
    """Return what is drawn of the objects that have one symbol."""
    if name == "danger_area":
        return _danger_lines(shapes, size)
    if name in ("limit_area", "cable_or_pipeline_area", "fairway_area"):
        return _away_from_shore(shapes, chart)
    if SYMBOLS[name].dimension == POINTS and SYMBOLS[name].solids and name not in ("islet", "pile"):
        spots = parts_of(shapes, POINTS)  # solid symbols on top of each other would make a blot
        return spots[list(thin_by_distance(shapely.get_coordinates(spots), size * labels.SYMBOL_RADIUS_MM))]
    return shapes


def _away_from_shore(areas: np.ndarray, chart: Features) -> np.ndarray:
    """Return the limits of areas, except where the coast or the edge of the chart is the limit."""
    segments, _ = segments_of(shapely.get_parts(linework(areas)))
    water = dissolve(shapes_of(chart.areas))
    middles = segments.mean(axis=1)
    is_afloat = shapely.intersects_xy(water, *middles.T)
    is_afloat[is_afloat] = ~shapely.dwithin(linework(water), shapely.points(middles[is_afloat]), _ASHORE_MM)
    return merge_segments(np.unique(segments[is_afloat], axis=0), directed=True)


def _danger_lines(shapes: np.ndarray, size: float) -> np.ndarray:
    """Enlarge danger areas that are too small to see, and draw one line round those that touch."""
    least_mm = size * _SMALLEST_AREA_MM
    is_small = 2 * shapely.minimum_bounding_radius(shapes) < least_mm
    return parts_of(union([*shapely.make_valid(shapes), *shapely.buffer(shapes[is_small], least_mm / 2)]))


def _draw_symbol(axes: Axes, shapes: np.ndarray, symbol: Symbol, size: float) -> None:
    if symbol.dimension == POINTS:
        outline = Outline.make_compound_path(*(Outline(ring, closed=True) for ring in symbol.rings))
        ink(axes, [placed(outline, x, y, size, 1) for x, y in shapely.get_coordinates(shapes)], symbol.colour)
        return
    if symbol.fill:
        fill(axes, shapes, symbol.fill, "none", 0, zorder=_ABOVE_CONTOURS)
    pattern = [(0, symbol.dashes)] if symbol.dashes else "solid"
    width_mm = symbol.width_mm * size**0.5
    stroke(axes, linework(shapes), symbol.colour, width_mm, linestyles=pattern, zorder=_ABOVE_CONTOURS)


def _draw_sounded(axes: Axes, xy: np.ndarray, depth: np.ndarray, size: float) -> np.ndarray:
    """Write each point danger's depth within a tinted danger line. Returns those lines' insides."""
    cores = shapely.buffer(labels.ovals_of(np.zeros_like(xy), depth), -_CORNER_MM)
    offsets, owner = shapely.get_coordinates(shapely.buffer(cores, _CORNER_MM + 0.15), return_index=True)
    rings = shapely.linearrings(xy[owner] + size * offsets, indices=owner) if len(xy) else []
    ovals = shapely.polygons(np.array(rings, object))
    for tint, tinted in ((DRYING, depth < 0), (DANGER_TINT, depth >= 0)):
        fill(axes, ovals[tinted], tint, "none", 0, zorder=_ABOVE_CONTOURS)
    _draw_symbol(axes, ovals, SYMBOLS["danger_area"], size)
    ink(axes, depth_figures(xy, depth, size), INK)
    return ovals


def _annotation(shape: Any, name: str, depth: float, room: _Room) -> list[Outline]:
    """Return a point danger's legend or an area's depth, at the first place that is free, or nothing.

    A danger area that shows no depth reads as one of unknown depth, which is the safe side.
    """
    centre = inner_points(shape)
    if name in LEGENDS:
        return _note(LEGENDS[name], centre + _NOTE_PLACES_MM, room)
    places = np.vstack([centre, centre + _NOTE_PLACES_MM, centre + 2 * _NOTE_PLACES_MM])
    places = np.vstack([centre, places[shapely.intersects_xy(shape, *places.T)]])
    if name == "dredged_area":
        return _note(f"{depth:g}m", places, room)
    for place in places[:, None]:
        if room.claim(labels.outlines_of(place, np.array([depth]))[0]):
            return depth_figures(place, np.array([depth]))
    return []


def _note(text: str, places: np.ndarray, room: _Room) -> list[Outline]:
    for x, y in places:
        path = placed(glyph(text), x, y, _NOTE_MM)
        if room.claim(shapely.multipoints(path.vertices).envelope):
            return [path]
    return []
