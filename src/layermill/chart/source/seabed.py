"""All sources as one seabed on the sheet. Where they overlap, the shoalest wins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.source.depths import METRIC_LEVELS, SAME_M, charted, ladder
from layermill.chart.source.features import SHAPE_LAYERS, Features, layer, shapes_of, stacked
from layermill.chart.source.geometry import containing, dissolved, linework, mended, parts_of, united
from layermill.chart.source.overlay import clipped, clipped_layer, shoalest_wins, with_shapes
from layermill.chart.source.sheet import Sheet, transformed
from layermill.chart.source.surface import RIM_MM, surface_areas
from layermill.chart.source.threads import shared
from layermill.errors import InputError, OptionError, listing

#: No tide rises this far, so surveyed ground any higher is land.
LAND_ABOVE_M = 17.0


@dataclass(frozen=True)
class Seabed:
    """`features.areas` do not overlap. `stated` holds those that a source gave, rather than a surface."""

    sheet: Sheet
    features: Features
    levels: np.ndarray
    water: Any
    stated: gpd.GeoDataFrame
    loose_contours: gpd.GeoDataFrame  # those of sources without depth areas
    silted: np.ndarray  # soundings shoaler than their own source's depth area
    max_gap_m: float | None  # None without surveys
    unclipped: Features  # also what lies ashore or outside the area

    @cached_property
    def depth(self) -> np.ndarray:
        """Each sounding's depth as it would be charted."""
        return charted(self.features.depth)

    @cached_property
    def shores(self) -> Any:
        """Land and the outer limit of the water. A shoal that reaches either is not closed."""
        return linework([*parts_of(self.land), *shapely.get_exterior_ring(parts_of(self.water))])

    @cached_property
    def land(self) -> Any:
        return united(shapes_of(self.features.land))


def build_seabed(
    sources: Sequence[Features],
    scale: float,
    *,
    levels: Sequence[float] | None = None,
    area: gpd.GeoDataFrame | None = None,
    max_gap_m: float | None = None,
    land_above_m: float = LAND_ABOVE_M,
) -> Seabed:
    if max_gap_m is not None and not max_gap_m > 0:
        raise OptionError(f"`max_gap` is a distance in metres above 0, not {max_gap_m}.")
    if not land_above_m >= 0:
        raise OptionError(f"`land_above` is a height in metres, 0 or more, not {land_above_m}.")
    sheet = _sheet_for(sources, scale, area)
    placed = [on_sheet(source, sheet) for source in sources]
    frame = None if area is None else _frame(area, sheet)
    outline = np.vstack([source.outline_points() for source in placed])
    sheet.check_size(outline if frame is None else shapely.get_coordinates(frame))
    chosen, whole = ladder(_own_levels(placed) if levels is None else levels), joined(placed)
    stated, gap_mm = whole.areas, None if max_gap_m is None else max_gap_m * sheet.mm_per_m
    surveys = [source for source in placed if source.areas.empty and len(source.depth) + len(source.contours)]
    loose = stacked([layer(depth=[]), *(survey.contours for survey in surveys)])
    cut, rims, gap_mm = _survey_areas(surveys, chosen, united(shapes_of(whole.land)), gap_mm, land_above_m)
    whole, water = _overlaid(whole, placed, cut, rims, land_above_m)
    unclipped = whole
    wet = ~shapely.contains_xy(united(shapes_of(whole.land)), *whole.xy.T)
    wet &= charted(whole.depth) >= (-land_above_m if surveys else -np.inf)
    silted = np.concatenate([_silted(source) for source in placed])
    if len(placed) > 1:  # another source may already have put it in a shoaler area
        silted[silted] = _silted(whole.with_soundings(np.flatnonzero(silted)))
    if frame is not None:
        wet &= shapely.intersects_xy(frame, *whole.xy.T)
        whole, water, stated = clipped(whole, frame), united(water & frame), clipped_layer(stated, frame, 2)
        loose = clipped_layer(loose, frame, 1)
    if water.is_empty:
        fix = (
            "`positive`, `max_gap` and that it is no single line"
            if area is None
            else "that `area` lies on it"
        )
        raise InputError(f"{whole.name}: covers no water that can be charted. Check {fix}.")
    if not wet.all():
        whole, silted = whole.with_soundings(np.flatnonzero(wet)), silted[wet]
    gap_m = gap_mm and gap_mm / sheet.mm_per_m
    return Seabed(sheet, whole, chosen, water, stated, loose, np.flatnonzero(silted), gap_m, unclipped)


def _overlaid(
    whole: Features, sources: Sequence[Features], cut: gpd.GeoDataFrame, rims: list[Any], land_above_m: float
) -> tuple[Features, Any]:
    """The joined sources with their surveys' areas, land and gaps added, and the water that they cover."""
    dry, several = cut["max_depth"] < -land_above_m, len(sources) > 1
    ashore = stacked([whole.land, layer(shapes_of(cut[dry]))])
    land, areas = united(shapes_of(ashore)), stacked([whole.areas, cut[~dry]])
    if several or (rims and not land.is_empty):
        numbers = np.arange(len(sources))
        owner = np.repeat(numbers, [len(source.areas) for source in sources])
        areas = shoalest_wins(areas, land, np.append(owner, len(sources) + np.arange((~dry).sum())))
    water = united([*shared(lambda source: dissolved(shapes_of(source.areas)), sources), *rims])
    water = united(water - land) if several or rims else water
    hulls = shapely.buffer(shapely.convex_hull(rims), -2 * RIM_MM)
    gaps = parts_of(united([*shapes_of(whole.unsurveyed), *hulls]) - water - land)
    return replace(whole, land=ashore, areas=areas, unsurveyed=layer(gaps[shapely.area(gaps) > 1e-4])), water


def _sheet_for(sources: Sequence[Features], scale: float, area: gpd.GeoDataFrame | None) -> Sheet:
    crs = sources[0].crs
    if area is not None:
        return Sheet.around(
            transformed(shapely.get_coordinates(shapes_of(area)), area.crs or crs, crs), crs, scale
        )
    return Sheet.around(np.vstack([transformed(s.outline_points(), s.crs, crs) for s in sources]), crs, scale)


def on_sheet(source: Features, sheet: Sheet) -> Features:
    placed = source.moved(partial(sheet.place, crs=source.crs))
    polygons: dict[str, Any] = {name: getattr(placed, name) for name in ("areas", "land", "unsurveyed")}
    valid = {
        name: frame.assign(geometry=gpd.array.from_shapely(mended(shapes_of(frame))))
        for name, frame in polygons.items()
    }
    return replace(placed, **valid)


def _frame(area: gpd.GeoDataFrame, sheet: Sheet) -> Any:
    polygons = parts_of(shapely.force_2d(shapes_of(area)))
    return united(mended(shapely.transform(polygons, partial(sheet.place, crs=area.crs or sheet.crs))))


def _own_levels(sources: Sequence[Features]) -> Sequence[float]:
    """The sources' contour levels, continued by the metric series wherever a survey has none."""
    levels = [level for source in sources for level in source.contours["depth"]]
    for source in sources:
        if source.contours.empty and len(source.areas):
            levels.extend(source.areas["min_depth"].clip(lower=0))
    if any(source.areas.empty and source.contours.empty and len(source.depth) for source in sources):
        deepest = max(levels, default=0)
        levels.extend(level for level in METRIC_LEVELS if level > 1.3 * deepest)
    return levels


def joined(sources: Sequence[Features]) -> Features:
    if len(sources) == 1:
        return sources[0]
    starts = np.cumsum([0, *(len(source.depth) for source in sources)])
    quality = [s.quality.set_axis(s.quality.index + start) for s, start in zip(sources, starts, strict=False)]
    return replace(
        sources[0],
        name=listing((source.name for source in sources), most=2),
        xy=np.vstack([source.xy for source in sources]),
        depth=np.concatenate([source.depth for source in sources]),
        quality=pd.concat([part for part in quality if len(part)] or quality[:1]),
        **{name: stacked([getattr(source, name) for source in sources]) for name in SHAPE_LAYERS},
    )


def _silted(source: Features) -> np.ndarray:
    if source.areas.empty:
        return np.zeros(len(source.depth), bool)
    areas = source.areas.sort_values("min_depth")
    least = np.append(areas["min_depth"], -np.inf)[containing(shapes_of(areas), source.xy)]
    return source.depth < least - SAME_M


def _survey_areas(
    surveys: Sequence[Features], levels: np.ndarray, land: Any, gap_mm: float | None, land_above_m: float
) -> tuple[gpd.GeoDataFrame, list[Any], float | None]:
    """Depth areas cut from each survey's surface, each survey's water, and the widest gap bridged."""
    cuts, rims, gaps = [layer(min_depth=[], max_depth=[])], [], []

    def cut(survey: Features, widest_mm: float | None) -> gpd.GeoDataFrame:
        # A level between two of a source's own contours is never interpolated.
        own = levels if survey.contours.empty else ladder(survey.contours["depth"])
        own = np.append(charted(-land_above_m - 0.1), own[own >= -land_above_m])
        faces, gap, water = surface_areas(survey, own, land, widest_mm)
        depths = charted(np.concatenate([survey.depth, survey.contours["depth"]]))
        # Contours do not say how high the ground dries behind them.
        driest = min(depths.min(), 0) - 0.1 if survey.contours.empty else own[0]
        least = np.concatenate([[-np.inf], np.maximum(own, driest)])[faces["band"]]
        most = np.append(own, max(np.ceil(depths.max() + 0.1), own[-1] + 1))[faces["band"]]
        rims.append(water)
        gaps.append(gap)
        return layer(shapes_of(faces), min_depth=least, max_depth=most)

    cuts += [cut(survey, gap_mm) for survey in surveys]
    if len(surveys) > 1:  # one surface through all of them fills the seams between
        seams = cut(whole := joined(surveys), gap_mm or max(gaps))
        if whole.contours.empty:  # otherwise it counts everywhere: one file's contours hold in the others
            covered = united(shapes_of(stacked(cuts)))
            seams = with_shapes(seams, shapely.difference(shapes_of(seams), covered), 2)
        cuts.append(seams)
    return stacked(cuts), rims, max(gaps, default=None)
