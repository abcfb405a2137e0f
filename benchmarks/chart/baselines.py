"""The paper's three comparison methods, and double buffering. They may break the vetoes."""

from dataclasses import replace

import numpy as np
import shapely

from layermill.chart.audit.measures import FEATURE_POINT_MM
from layermill.chart.contours.depth_areas import DepthAreas, build_depth_areas
from layermill.chart.contours.envelopes import Envelopes
from layermill.chart.contours.outlines import outline
from layermill.chart.soundings.candidates import Constraints, Soundings, faces_of
from layermill.chart.soundings.repair import repair
from layermill.chart.soundings.selection import ANY_REWARD, SOUNDING_DISTANCE_MM, Selection
from layermill.chart.source.depths import band_of_sounding, round_shoal
from layermill.chart.source.features import Features, layer, shapes_of
from layermill.chart.source.geometry import as_complex, linework, make_valid, parts_of, union
from layermill.chart.source.seabed import Seabed

ASSURANCE = 0.95
THINNING_COSTS_MM2 = (0.27, 0.8)  # of a vertex and of a kink
NONE = np.empty(0, int)


def double_buffered(seabed: Seabed, radius_mm: float, *, thinned: bool = True) -> Envelopes:
    """Each level's shoal region, land included, buffered out and back, and then safely thinned."""
    envelopes, areas = Envelopes(), seabed.features.areas
    for level in seabed.levels:
        shoal = union(shapes_of(areas[areas["min_depth"] < level - 0.01]))
        closed = union([shoal, seabed.land]).simplify(0.01).buffer(radius_mm, quad_segs=4)
        closed = closed.buffer(-radius_mm, quad_segs=4)
        if thinned:
            closed = union(
                [_thinned(part) for part in shapely.orient_polygons(parts_of(closed.buffer(0.03)))]
            )
        envelopes.source.append(shoal)
        envelopes.generalised.append(union([closed, shoal, *envelopes.generalised[-1:]]))
    return envelopes


def _thinned(polygon: shapely.Polygon) -> shapely.Polygon:
    rings = [as_complex(shapely.get_coordinates(ring)[:-1]) for ring in shapely.get_rings(polygon)]
    shell, *holes = (outline(ring, *THINNING_COSTS_MM2).view(float).reshape(-1, 2) for ring in rings)
    return make_valid([shapely.Polygon(shell, [hole for hole in holes if len(hole) > 2])])[0]


def _areas(seabed: Seabed, envelopes: Envelopes) -> DepthAreas:
    return build_depth_areas(seabed, envelopes, np.empty(0, object), 0.0)


def _chart(soundings: Soundings, areas: DepthAreas, chosen: np.ndarray) -> Features:
    seabed = soundings.seabed
    shown = seabed.features.take_soundings(soundings.source[chosen])
    lines, depth = areas.contours
    faces = layer(areas.faces, min_depth=areas.min_depth, max_depth=areas.max_depth)
    made = replace(shown, depth=round_shoal(shown.depth), contours=layer(lines, depth=depth), areas=faces)
    return replace(made.map_coordinates(seabed.sheet.to_ground), crs=seabed.sheet.crs)


def _assured(selection: Selection) -> np.ndarray:
    """Weigh a surface that is too deep ever more, until enough is assured or no room is left."""
    for deep_penalty in (2.0, 8.0):
        if selection.assurance() < ASSURANCE:
            selection.add_best(deep_penalty)
    return selection.chosen


def _selected_blindly(soundings: Soundings) -> np.ndarray:
    """Shoal first at the distance T1, repaired and assured, with no regard for contours."""
    count = len(soundings.depth)
    coast = linework(soundings.seabed.land)
    points = soundings.records(floor=np.full(count, np.inf))
    blind = Constraints(soundings, np.empty(0, object), np.empty(0), coast, points, np.ones(count, bool))
    return _assured(repair(blind, NONE, blind.shoalest(NONE, SOUNDING_DISTANCE_MM)))


def double_buffering(seabed: Seabed, radius_mm: float) -> Features:
    return _chart(
        Soundings.of(seabed), _areas(seabed, double_buffered(seabed, radius_mm, thinned=False)), NONE
    )


def independent(seabed: Seabed) -> Features:
    """Soundings and contours generalised apart, and laid over each other."""
    soundings = Soundings.of(seabed)
    return _chart(soundings, _areas(seabed, double_buffered(seabed, 1.0)), _selected_blindly(soundings))


def conflict_avoidance(seabed: Seabed) -> Features:
    """As `independent`; then the bends that leave a sounding in too shoal an area are cut back."""
    soundings, envelopes = Soundings.of(seabed), double_buffered(seabed, 1.0)
    chosen = _selected_blindly(soundings)
    band, places = (
        band_of_sounding(soundings.depth[chosen], seabed.levels),
        shapely.points(soundings.xy[chosen]),
    )
    for level, cover in enumerate(envelopes.generalised):
        caught = places[(band > level) & shapely.intersects(cover, places)]
        bends = shapely.buffer(shapely.shortest_line(caught, cover.boundary), 0.6, quad_segs=2)
        envelopes.generalised[level] = union(cover - union(bends))
    return _chart(soundings, _areas(seabed, envelopes), chosen)


def coordinated_selection(seabed: Seabed) -> Features:
    """Contours first. Then a sounding beside each of their feature points, and last the ordinary ones."""
    soundings, areas = Soundings.of(seabed), _areas(seabed, double_buffered(seabed, 1.0))
    constraints = Constraints.of(soundings, areas, faces_of(soundings, areas))
    selection, (points, _) = repair(constraints, NONE, NONE), constraints.candidates
    corners = shapely.multipoints(
        shapely.get_coordinates(shapely.simplify(constraints.lines, FEATURE_POINT_MM))
    )
    shapely.prepare(corners)
    beside = points[shapely.dwithin(corners, shapely.points(soundings.xy[points]), 6.0)]
    for offered in (beside, points):
        selection.offer(offered, least_reward=ANY_REWARD, spacing_mm=SOUNDING_DISTANCE_MM)
    return _chart(soundings, areas, _assured(selection))
