"""From a verb's sources and options to a seabed."""

import logging
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, TypedDict

import numpy as np

from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.sources import Sources, read_sources, refuse_all
from layermill.chart.source.seabed import LAND_ABOVE_M, Seabed, build_seabed
from layermill.errors import InputError, OptionError, listing
from layermill.gis.parallel.runner import Runner
from layermill.gis.vector.reader import VectorLike, read_area

log = logging.getLogger(__name__)


class SourceOptions(TypedDict, total=False):
    """How to read the sources. Every verb accepts these."""

    positive: str | None  # down or up, for sources that do not say
    units: str | None  # m, ft or fathom, likewise
    crs: Any  # likewise
    nodata: float | None
    layer: str | None
    field: str | None  # the column, field or band of depths
    encoding: str | None
    datum_shift: float | Sequence[float] | None  # metres added to depths
    max_gap: float | None  # metres of unsurveyed water that may be bridged
    land_above: float | None  # metres above the datum at which surveyed ground becomes land
    area: VectorLike | None


def load_seabed(
    sources: Sources,
    scale: float,
    levels: Sequence[float] | None,
    reading: SourceOptions,
    runner: Runner,
    *,
    compiling: bool = True,
) -> Seabed:
    if unknown := reading.keys() - SourceOptions.__annotations__.keys():
        raise TypeError(f"Unknown options: {listing(unknown)}.")
    if not 1 <= scale < np.inf:
        raise OptionError(f"`scale` is the scale's denominator, such as 80000, not {scale}.")
    if levels is not None and not (np.abs(levels) < 12_000).all():
        raise OptionError("`levels` are depths in metres, such as 2,5,10.")
    options: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    stated = Stated(**{field.name: options.get(field.name) for field in fields(Stated)})
    parts = read_sources(sources, stated, np.atleast_1d(options.get("datum_shift", ())).tolist(), runner)
    too_coarse = [
        InputError(
            f"{part.name}: is compiled at 1:{part.scale:,.0f}, and 1:{scale:,.0f} would claim "
            f"more detail than it has. Give `scale` {part.scale:.0f} or more, or leave this source out."
        )
        for part in parts
        if compiling and part.scale and part.scale > scale
    ]
    refuse_all(too_coarse, len(parts))
    for part in parts:
        for datum in set(part.other_datums["datum"]):
            log.warning("%s: part of it is on another datum (%s), which the findings mark.", part.name, datum)
    area = read_area(options["area"]) if "area" in options else None
    return build_seabed(
        parts,
        scale,
        levels=levels,
        area=area,
        max_gap_m=options.get("max_gap"),
        land_above_m=options.get("land_above", LAND_ABOVE_M),
    )
