"""All sources as one seabed on the sheet. Where they overlap, the shoalest wins."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.source.depths import DECIMETRE, TOLERANCE_M, contour_levels, round_shoal
from layermill.chart.source.features import (
    OBJECT_LAYERS,
    SHAPE_LAYERS,
    Features,
    concat_layers,
    layer,
    shapes_of,
    with_geometry,
)
from layermill.chart.source.geometry import (
    LINES,
    POLYGONS,
    dissolve,
    linework,
    make_valid,
    parts_of,
    polygon_at,
    union,
)
from layermill.chart.source.levels import choose_levels
from layermill.chart.source.overlay import clip_features, clip_layer, explode, shoalest_wins
from layermill.chart.source.seams import cracks_between, filling, joined_across_seams, without_duplicates
from layermill.chart.source.sheet import Sheet, reproject
from layermill.chart.source.superseding import without_depths_under
from layermill.chart.source.surface import RIM_MM, Gaps, survey_bands
from layermill.errors import InputError, OptionError, listing
from layermill.gis.parallel.pool import parallel_map

#: No tide rises this far, so surveyed ground any higher is land.
LAND_ABOVE_M = 17.0

_SMALLEST_GAP_MM2 = 1e-4


@dataclass(frozen=True)
class Seabed:
    """What is to be charted, in millimetres on the sheet.

    Attributes
    ----------
    sheet : Sheet
        The mapping to the ground.
    features : Features
        All sources together. Their depth areas do not overlap.
    levels : ndarray
        The depths of the chart's contours, in metres.
    water : geometry
        The union of the depth areas.
    stated_areas : GeoDataFrame
        The depth areas that a source gave, rather than those cut from a survey's surface.
    loose_contours : GeoDataFrame
        The contours of sources without depth areas.
    silted : ndarray
        The indices of soundings that are shoaler than their own source's depth area.
    max_gap_m : float or None
        The widest gap in a survey that was bridged. It is None without surveys.
    unclipped : Features
        As `features`, with what lies ashore or outside the area.
    frame : geometry or None
        The area to be charted, if one was given.
    inventory : GeoDataFrame
        The audit's own list of the objects in the sources that are S-57 cells.
    conflicts : GeoDataFrame
        The places where a survey contradicts a chart among the sources, with their `detail`.
    """

    sheet: Sheet
    features: Features
    levels: np.ndarray
    water: Any
    stated_areas: gpd.GeoDataFrame
    loose_contours: gpd.GeoDataFrame
    silted: np.ndarray
    max_gap_m: float | None
    unclipped: Features
    frame: Any = None
    inventory: gpd.GeoDataFrame = field(default_factory=lambda: layer(s57_class=[], depth=[], water_level=[]))
    conflicts: gpd.GeoDataFrame = field(default_factory=lambda: layer(detail=[]))

    @cached_property
    def depth(self) -> np.ndarray:
        """Each sounding's depth as it would be charted."""
        return round_shoal(self.features.depth)

    @cached_property
    def shores(self) -> Any:
        """The coast and the outer limit of the water. A shoal that reaches either is not closed."""
        return linework([*parts_of(self.land), *shapely.get_exterior_ring(parts_of(self.water))])

    @cached_property
    def land(self) -> Any:
        """The union of the land."""
        return union(shapes_of(self.features.land))


class _SurveyAreas(NamedTuple):
    """What the surfaces of surveys add to a seabed."""

    areas: gpd.GeoDataFrame  # with `min_depth` and `max_depth`, dry ground included
    waters: list[Any]  # one for each surface
    max_gap_mm: float | None


def build_seabed(
    sources: Sequence[Features],
    scale: float,
    *,
    superseding: Sequence[Features] = (),
    levels: Sequence[float] | None = None,
    area: gpd.GeoDataFrame | None = None,
    max_gap_m: float | None = None,
    land_above_m: float = LAND_ABOVE_M,
) -> Seabed:
    """Put sources on one sheet, give surveys their depth areas, and settle all overlaps.

    Parameters
    ----------
    sources : sequence of Features
        Sources on one vertical datum, each in its own CRS. The chart takes the first one's.
    scale : float
        The scale's denominator.
    superseding : sequence of Features, optional
        Further sources, which replace the depths of the others wherever they cover them.
    levels : sequence of float, optional
        Contour depths in metres. The default is the sources' own.
    area : GeoDataFrame, optional
        Polygons to clip to.
    max_gap_m : float, optional
        The widest gap in a survey to bridge. The default follows the spacing of its soundings.
    land_above_m : float
        The height above the datum at which surveyed ground becomes land.

    Returns
    -------
    Seabed
    """
    _check_limits(max_gap_m, land_above_m)
    sheet = _sheet_for(sources, scale, area)
    placed = [on_sheet(source, sheet) for source in (*sources, *superseding)]
    frame = None if area is None else _frame(area, sheet)
    extent = np.vstack([source.sample_coordinates() for source in placed])
    sheet.check_size(extent if frame is None else shapely.get_coordinates(frame))
    chart_levels = contour_levels(choose_levels(placed) if levels is None else levels)

    gaps = Gaps(sheet.mm_per_m, None if max_gap_m is None else max_gap_m * sheet.mm_per_m, max_gap_m is None)
    land = union(np.concatenate([shapes_of(source.land) for source in placed]))
    areas_of = partial(_survey_areas, levels=chart_levels, land=land, gaps=gaps, land_above_m=land_above_m)
    if superseding:
        newer = placed[len(sources) :]
        covering = [areas_of(list(filter(_is_survey, newer))).areas, *(source.areas for source in newer)]
        cover = union(shapes_of(concat_layers(covering)))
        xy = np.vstack([source.xy for source in newer])
        depth = np.concatenate([source.depth for source in newer])
        placed = [*(without_depths_under(old, cover, xy, depth) for old in placed[: len(sources)]), *newer]

    merged = _as_one(placed)
    surveys = list(filter(_is_survey, placed))
    surveyed = areas_of(surveys)
    unclipped, water = _overlay(merged, placed, surveyed, land_above_m)

    features = unclipped
    stated_areas = merged.areas
    loose_contours = concat_layers([layer(depth=[]), *(survey.contours for survey in surveys)])
    kept = _in_water(unclipped, land_above_m if surveys else np.inf)
    silted = _silted(placed, unclipped)
    if frame is not None:
        kept &= shapely.intersects_xy(frame, *unclipped.xy.T)
        features = clip_features(features, frame)
        water = union(water & frame)
        stated_areas = clip_layer(stated_areas, frame, POLYGONS)
        loose_contours = clip_layer(loose_contours, frame, LINES)
    if water.is_empty:
        fix = (
            "`positive`, `max_gap` and that it is no single line"
            if area is None
            else "that `area` lies on it"
        )
        raise InputError(f"{features.name}: covers no water that can be charted. Check {fix}.")
    return Seabed(
        sheet=sheet,
        features=features if kept.all() else features.take_soundings(np.flatnonzero(kept)),
        levels=chart_levels,
        water=water,
        stated_areas=stated_areas,
        loose_contours=loose_contours,
        silted=np.flatnonzero(silted[kept]),
        max_gap_m=surveyed.max_gap_mm and surveyed.max_gap_mm / sheet.mm_per_m,
        unclipped=unclipped,
        frame=frame,
    )


def on_sheet(source: Features, sheet: Sheet) -> Features:
    """Return features in millimetres on the sheet, with valid polygons."""
    placed = source.map_coordinates(partial(sheet.from_ground, crs=source.crs))
    valid: dict[str, Any] = {}
    for name in ("areas", "land", "unsurveyed"):
        polygons = getattr(placed, name)
        valid[name] = with_geometry(polygons, make_valid(shapes_of(polygons)))
    return replace(placed, **valid)


def merge_sources(sources: Sequence[Features]) -> Features:
    """Join the layers of sources that share their coordinates, leaving any overlaps."""
    if len(sources) == 1:
        return sources[0]
    starts = np.cumsum([0, *(len(source.depth) for source in sources[:-1])])
    quality = [
        source.quality.set_axis(source.quality.index + start)
        for source, start in zip(sources, starts, strict=True)
    ]
    return replace(
        sources[0],
        name=listing((source.name for source in sources), most=2),
        xy=np.vstack([source.xy for source in sources]),
        depth=np.concatenate([source.depth for source in sources]),
        quality=pd.concat([part for part in quality if len(part)] or quality[:1]),
        uncertainty=None,
        height_datum=next((source.height_datum for source in sources if source.height_datum), None),
        **{name: concat_layers([getattr(source, name) for source in sources]) for name in SHAPE_LAYERS},
    )


def _is_survey(source: Features) -> bool:
    return source.areas.empty and len(source.depth) + len(source.contours) > 0


def _as_one(sources: Sequence[Features]) -> Features:
    """Merge sources on the sheet, with each object once, and whole where the edge of a cell has cut it."""
    merged = merge_sources(sources)
    if len(sources) == 1:
        return merged
    objects: dict[str, Any] = {}
    for name in OBJECT_LAYERS:
        owner = np.repeat(np.arange(len(sources)), [len(getattr(source, name)) for source in sources])
        once, owner = without_duplicates(getattr(merged, name), owner)
        objects[name] = joined_across_seams(once, owner) if name == "dangers" else once
    return replace(merged, **objects)


def _check_limits(max_gap_m: float | None, land_above_m: float) -> None:
    if max_gap_m is not None and not max_gap_m > 0:
        raise OptionError(f"`max_gap` is a distance in metres above 0, not {max_gap_m}.")
    if not land_above_m >= 0:
        raise OptionError(f"`land_above` is a height in metres, 0 or more, not {land_above_m}.")


def _sheet_for(sources: Sequence[Features], scale: float, area: gpd.GeoDataFrame | None) -> Sheet:
    """Centre the sheet on the area, or else on the sources."""
    crs = sources[0].crs
    if area is not None:
        xy = reproject(shapely.get_coordinates(shapes_of(area)), area.crs or crs, crs)
    else:
        xy = np.vstack([reproject(source.sample_coordinates(), source.crs, crs) for source in sources])
    return Sheet.around(xy, crs, scale)


def _frame(area: gpd.GeoDataFrame, sheet: Sheet) -> Any:
    """Return the area to be charted as one shape on the sheet."""
    polygons = parts_of(shapely.force_2d(shapes_of(area)))
    placed = shapely.transform(polygons, partial(sheet.from_ground, crs=area.crs or sheet.crs))
    return union(make_valid(placed))


def _survey_areas(
    surveys: Sequence[Features], levels: np.ndarray, land: Any, gaps: Gaps, land_above_m: float
) -> _SurveyAreas:
    """Cut depth areas from each survey's surface, and from one through all of them to fill the seams."""
    made = [_areas_of_surface(survey, levels, land, gaps, land_above_m) for survey in surveys]
    areas = [layer(min_depth=[], max_depth=[]), *(each.areas for each in made)]
    if len(surveys) > 1:
        merged = merge_sources(surveys)
        seam_gaps = gaps._replace(widest_mm=gaps.widest_mm or max(each.max_gap_mm or 0.0 for each in made))
        made.append(_areas_of_surface(merged, levels, land, seam_gaps, land_above_m))
        seams = made[-1].areas
        if merged.contours.empty:  # otherwise it counts everywhere: one file's contours hold in the others
            covered = union(shapes_of(concat_layers(areas)))
            seams = explode(seams, shapely.difference(shapes_of(seams), covered), POLYGONS)
        areas.append(seams)
    waters = [water for each in made for water in each.waters]
    widest_mm = max((each.max_gap_mm or 0.0 for each in made), default=None)
    return _SurveyAreas(concat_layers(areas), waters, widest_mm)


def _areas_of_surface(
    survey: Features, levels: np.ndarray, land: Any, gaps: Gaps, land_above_m: float
) -> _SurveyAreas:
    """Cut one surface into bands, and give each band its least and greatest depth."""
    if not survey.contours.empty:  # a level between two of a source's own contours is never interpolated
        levels = contour_levels(survey.contours["depth"])
    shoreline = round_shoal(-land_above_m - DECIMETRE)
    levels = np.append(shoreline, levels[levels >= -land_above_m])
    bands = survey_bands(survey, levels, land, gaps)
    depths = round_shoal(np.concatenate([survey.depth, survey.contours["depth"]]))
    # Contours do not say how high the ground dries behind them.
    driest = min(depths.min(), 0) - DECIMETRE if survey.contours.empty else levels[0]
    deepest = max(np.ceil(depths.max() + DECIMETRE), levels[-1] + 1)
    least = np.append(-np.inf, np.maximum(levels, driest))
    most = np.append(levels, deepest)
    band = bands.faces["band"]
    areas = layer(shapes_of(bands.faces), min_depth=least[band], max_depth=most[band])
    return _SurveyAreas(areas, [bands.water], bands.max_gap_mm)


def _overlay(
    merged: Features, sources: Sequence[Features], surveyed: _SurveyAreas, land_above_m: float
) -> tuple[Features, Any]:
    """Add the surveys' areas, land and gaps to the merged sources. Also returns the water that all cover."""
    is_dry = surveyed.areas["max_depth"] < -land_above_m
    land_layer = concat_layers([merged.land, layer(shapes_of(surveyed.areas[is_dry]))])
    land = union(shapes_of(land_layer))
    areas = concat_layers([merged.areas, surveyed.areas[~is_dry]])
    several = len(sources) > 1
    if several or (surveyed.waters and not land.is_empty):
        stated_owner = np.repeat(np.arange(len(sources)), [len(source.areas) for source in sources])
        surveyed_owner = len(sources) + np.arange((~is_dry).sum())  # any of these may overlap any other
        areas = shoalest_wins(areas, land, np.append(stated_owner, surveyed_owner))
    stated_waters = list(parallel_map(lambda source: dissolve(shapes_of(source.areas)), sources))
    if sum(not each.is_empty for each in stated_waters) > 1:
        covers = [
            union([own, *shapes_of(source.land)]) for own, source in zip(stated_waters, sources, strict=True)
        ]
        cracks = parts_of(union(cracks_between(covers)) - union(shapes_of(surveyed.areas)))
        filled = filling(cracks, areas)
        areas = concat_layers([areas, filled])
        stated_waters.extend(shapes_of(filled))
    water = union([*stated_waters, *surveyed.waters])
    if several or surveyed.waters:
        water = union(water - land)
    hulls = shapely.buffer(shapely.convex_hull(surveyed.waters), -2 * RIM_MM)
    gaps = parts_of(union([*shapes_of(merged.unsurveyed), *hulls]) - water - land)
    unsurveyed = layer(gaps[shapely.area(gaps) > _SMALLEST_GAP_MM2])
    return replace(merged, land=land_layer, areas=areas, unsurveyed=unsurveyed), water


def _in_water(features: Features, land_above_m: float) -> np.ndarray:
    """Tell which soundings are neither on land nor high enough to be land."""
    ashore = shapely.contains_xy(union(shapes_of(features.land)), *features.xy.T)
    return ~ashore & (round_shoal(features.depth) >= -land_above_m)


def _silted(sources: Sequence[Features], overlaid: Features) -> np.ndarray:
    """Tell which soundings are shoaler than their own source's depth area, and than the overlaid one."""
    silted = np.concatenate([_shoaler_than_area(source) for source in sources])
    if len(sources) > 1:
        silted[silted] = _shoaler_than_area(overlaid.take_soundings(np.flatnonzero(silted)))
    return silted


def _shoaler_than_area(source: Features) -> np.ndarray:
    if source.areas.empty:
        return np.zeros(len(source.depth), bool)
    areas = source.areas.sort_values("min_depth")
    least = np.append(areas["min_depth"], -np.inf)[polygon_at(shapes_of(areas), source.xy)]
    return source.depth < least - TOLERANCE_M
