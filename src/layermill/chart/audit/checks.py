"""Run every veto and measure on a chart."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.audit import measures
from layermill.chart.audit.comparison import Comparison, findings
from layermill.chart.audit.objects import missing_objects, silted_dredged_areas
from layermill.chart.audit.vetoes import VETOES
from layermill.chart.source.features import Features, concat_layers, shapes_of
from layermill.chart.source.seabed import Seabed, on_sheet
from layermill.gis.parallel.pool import meanwhile, parallel_map


def check_chart(chart: Features, seabed: Seabed) -> tuple[Comparison, gpd.GeoDataFrame, dict[str, Any]]:
    """Lay a chart, in its own CRS, over its source. Returns the comparison, the findings and the measures."""
    placed = on_sheet(chart, seabed.sheet)
    areas = placed.areas.sort_values("min_depth", kind="stable", ignore_index=True)
    comparison = Comparison(replace(placed, areas=areas), seabed)
    comparison.work_out()
    shoaled = meanwhile(measures.water_shoaled, comparison)
    broken = parallel_map(lambda veto: veto(comparison), VETOES)
    legibility = measures.Legibility(comparison)
    found = _findings(comparison, legibility, broken)
    return comparison, found, _measures(comparison, legibility, shoaled)


def _findings(
    comparison: Comparison, legibility: measures.Legibility, broken: Iterable[gpd.GeoDataFrame]
) -> gpd.GeoDataFrame:
    """List the broken vetoes, and then what is only worth a look, in the chart's CRS."""
    seabed = comparison.seabed
    silted = shapely.points(seabed.features.xy[seabed.silted])
    zones = seabed.features.other_datums
    notes = {
        **legibility.findings(),
        "shoaler_than_its_area": findings(
            silted, "{:g} m is shoaler than its area in the source", seabed.depth[seabed.silted]
        ),
        "other_datum": findings(shapes_of(zones), "the source gives depths here from {}", zones["datum"]),
        "conflict": seabed.conflicts,
        "silted_dredged_area": silted_dredged_areas(comparison),
        "missing_object": missing_objects(comparison),
    }
    faults = {veto.__name__: rows for veto, rows in zip(VETOES, broken, strict=True)}
    by_kind = faults | notes
    kind = np.repeat(list(by_kind), [len(rows) for rows in by_kind.values()])
    found = concat_layers(list(by_kind.values())).assign(kind=kind, veto=np.isin(kind, list(faults)))
    return gpd.GeoDataFrame(found[["kind", "veto", "detail"]], geometry=seabed.sheet.series(shapes_of(found)))


def _measures(
    comparison: Comparison, legibility: measures.Legibility, shoaled: Callable[[], float]
) -> dict[str, Any]:
    seabed = comparison.seabed
    return {
        "soundings": len(legibility.shown),
        "source_soundings": len(seabed.depth),
        "contour_vertices": measures.contour_vertices(comparison.chart.contours, seabed.water),
        "source_contour_vertices": measures.contour_vertices(seabed.features.contours, seabed.water),
        "labels_overlapping": int(legibility.overlapping.sum()),
        "labels_cut": int(legibility.cut.sum()),
        "deepened_length_cm": measures.deepened_length_cm(comparison),
        "water_shoaled": shoaled(),
        **measures.accuracy(comparison),
        "coordination": legibility.coordination(),
    }
