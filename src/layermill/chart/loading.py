"""From a verb's sources and options to a seabed, or to a chart that is to be audited."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypedDict

import numpy as np
import shapely

from layermill.chart.audit.objects import inventory_of, list_objects
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.sources import (
    Sources,
    as_list,
    note_readings,
    read_grouped,
    read_sources,
    refuse_all,
)
from layermill.chart.resurvey.differences import conflicts
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.seabed import LAND_ABOVE_M, Seabed, build_seabed, merge_sources, on_sheet
from layermill.chart.source.sheet import reproject
from layermill.errors import InputError, OptionError
from layermill.gis.parallel.pool import meanwhile
from layermill.gis.parallel.runner import Runner
from layermill.gis.vector.reader import VectorLike, read_area

log = logging.getLogger(__name__)


class DepthOptions(TypedDict, total=False):
    """How to read depths. Every verb accepts these."""

    positive: str | None  # down or up, for sources that do not say
    units: str | None  # m, ft or fathom, likewise
    crs: Any  # likewise
    nodata: float | None
    layer: str | None
    field: str | None  # the column, field or band of depths
    encoding: str | None
    datum_shift: float | Sequence[float] | None  # metres added to depths


class SourceOptions(DepthOptions, total=False):
    """How to read the sources of a chart."""

    max_gap: float | None  # metres of unsurveyed water that may be bridged
    area: VectorLike | None


def load_seabed(
    sources: Sources,
    scale: float,
    levels: Sequence[float] | None,
    reading: SourceOptions,
    runner: Runner,
    *,
    supersede: Sources | None = None,
    land_above_m: float = LAND_ABOVE_M,
    compiling: bool = True,
) -> Seabed:
    """Check a verb's options, read its sources and put them on one sheet.

    When `compiling`, a source of a smaller scale than the chart's is refused.
    """
    if not 1 <= scale < np.inf:
        raise OptionError(f"`scale` is the scale's denominator, such as 80000, not {scale}.")
    if levels is not None and not (np.abs(levels) < 12_000).all():
        raise OptionError("`levels` are depths in metres, such as 2, 5 and 10.")
    options: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    listed = as_list(sources)
    grouped = load_sources([*listed, *as_list(supersede)] if listed else [], reading, runner)
    parts = [part for group in grouped for part in group]
    older_count = sum(map(len, grouped[: len(listed)]))
    if compiling:
        _check_detail(parts, scale)
    for part in parts:
        for datum in set(part.other_datums["datum"]):
            log.warning("%s: part of it is on another datum (%s), which the findings mark.", part.name, datum)
    area = read_area(options["area"]) if "area" in options else None
    older = parts[:older_count]
    objects = meanwhile(list_objects, parts)
    seabed = build_seabed(
        older,
        scale,
        superseding=parts[older_count:],
        levels=levels,
        area=area,
        max_gap_m=options.get("max_gap"),
        land_above_m=land_above_m,
    )
    if len(older) > 1:
        found = conflicts([on_sheet(part, seabed.sheet) for part in older])
        seabed = replace(seabed, conflicts=found[shapely.intersects(seabed.water, shapes_of(found))])
    return replace(seabed, inventory=inventory_of(objects(), seabed))


def load_sources(
    sources: Sources, reading: DepthOptions, runner: Runner, *, with_uncertainty: bool = False
) -> list[list[Features]]:
    """Read the parts of each source by a verb's options, and note in its summary how."""
    given: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    shifts = np.atleast_1d(given.get("datum_shift", ())).tolist()
    options = {field.name: given[field.name] for field in fields(Stated) if field.name in given}
    stated = Stated(**options, has_datum_shift=bool(shifts), with_uncertainty=with_uncertainty)
    grouped = read_grouped(sources, stated, shifts, runner)
    note_readings(part for group in grouped for part in group)
    return grouped


def _check_detail(parts: Sequence[Features], scale: float) -> None:
    too_coarse = [
        InputError(
            f"{part.name}: is compiled at 1:{part.scale:,.0f}, and 1:{scale:,.0f} would claim more "
            f"detail than it has. Give `scale={part.scale:.0f}` or more, or leave this source out."
        )
        for part in parts
        if part.scale and part.scale > scale
    ]
    refuse_all(too_coarse, len(parts))


def load_chart(
    chart: Sources | Features, scale: float | None, crs: Any, runner: Runner
) -> tuple[Features, float]:
    """Read a chart to audit, and return it with its scale. One without depth areas gets those it implies."""
    if not isinstance(chart, Features):
        parts = read_sources(chart, Stated(positive="down", crs=crs), (), runner)
        to_first_crs = partial(reproject, target=parts[0].crs)
        chart = merge_sources(
            [part.map_coordinates(partial(to_first_crs, source=part.crs)) for part in parts]
        )
    scale = scale or chart.scale
    if scale is None:
        raise OptionError(f"{chart.name}: states no scale. Give it with `scale`.")
    if chart.areas.empty:
        implied = build_seabed([chart], scale, max_gap_m=np.inf)
        chart = replace(chart, areas=implied.features.map_coordinates(implied.sheet.to_ground).areas)
    return chart, scale


def check_same_datum(chart: Features, datum: str | None) -> None:
    """Refuse a chart that states another vertical datum than its source's."""
    if None not in (chart.datum, datum) and chart.datum != datum:
        raise InputError(f"{chart.name}: is on {chart.datum}, but its source on {datum}. Give `datum_shift`.")
