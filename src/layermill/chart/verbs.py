"""The chart workflow's verbs."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from layermill.chart.compilation import ASSURANCE, Draft
from layermill.chart.features import Features
from layermill.chart.joint import Policy, Step
from layermill.chart.locks import Locks, read_locks
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.sources import Sources, as_list, read_sources
from layermill.chart.result import Chart
from layermill.chart.seabed import LAND_ABOVE_M, Seabed, build_seabed, joined
from layermill.chart.sheet import transformed
from layermill.chart.verdict import Audit, examine
from layermill.errors import InputError, LayermillError, OptionError, listing, require_extra
from layermill.gis.execution import Progress, Runner
from layermill.gis.files import PathLike, Provenance
from layermill.gis.vectors import VectorLike, read_vector

if TYPE_CHECKING:
    from layermill.chart.training import TrainedPolicy

log = logging.getLogger(__name__)

METHODS = ("joint", "learned")

_DRAWINGS = 3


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


def run(
    sources: Sources,
    *,
    scale: float,
    levels: Sequence[float] | None = None,
    method: str | None = None,
    model: "PathLike | TrainedPolicy | None" = None,
    keep: VectorLike | None = None,
    assurance: float = ASSURANCE,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> Chart:
    """Compile a chart at 1:`scale` from cells, surveys or layers. It must pass its audit."""
    if not 0 <= assurance <= 1:
        raise OptionError(f"--assurance is a share from 0 to 1, not {assurance}.")
    method = method or ("joint" if model is None else "learned")
    policy, runner = _policy(method, model, device), Runner(jobs, executor, progress)
    provenance = Provenance.of(
        "chart run",
        as_list(sources),
        scale=scale,
        levels=levels,
        method=method,
        model=model,
        keep=keep,
        assurance=assurance,
        **reading,
    )
    seabed = load_seabed(sources, scale, levels, reading, runner)
    return compile_chart(seabed, provenance, runner, read_locks(keep, seabed), policy, assurance)


def compile_chart(
    seabed: Seabed,
    provenance: Provenance,
    runner: Runner,
    locks: Locks,
    policy: Policy,
    assurance: float = ASSURANCE,
) -> Chart:
    # Lines that nearly coincide can cross once their coordinates are rounded.
    for redrawn in range(_DRAWINGS):
        draft = Draft(seabed, locks, runner, redrawn)
        features, verdict = _audited(draft, draft.select(policy, assurance, runner), provenance, runner)
        if verdict.passed:
            return Chart(features, verdict, provenance)
        log.info("A draft fails its audit: %s.", verdict.faults)
    first = verdict.findings.iloc[0]
    raise LayermillError(
        f"{seabed.features.name}: the chart fails its audit, so none is written: {verdict.faults}. Near "
        f"{first.geometry.centroid.x:.8g}, {first.geometry.centroid.y:.8g}, {first.detail}."
    )


def _audited(
    draft: Draft, chosen: np.ndarray, provenance: Provenance, runner: Runner
) -> tuple[Features, Audit]:
    """Where a triangulation can go two ways, the audit's way must pass too, so soundings may be added."""
    for _ in range(4):
        runner.report("Auditing", 0.0)
        features = draft.features(chosen).moved(draft.seabed.sheet.to_ground)
        verdict = examine(features, draft.seabed, provenance)
        if not (failing := verdict.case.tests.fails_triangle | verdict.case.tests.fails_edge).any():
            break
        chosen = draft.also_showing(chosen, np.flatnonzero(failing))
    return features, verdict


def audit(
    chart: Sources | Chart,
    *,
    source: Sources,
    scale: float | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> Audit:
    """Check any chart against its source. The `reading` options apply to the source."""
    runner = Runner(jobs, executor, progress)
    provenance = Provenance.of("chart audit", as_list(chart), as_list(source), scale=scale, **reading)
    parts = (
        [chart.features]
        if isinstance(chart, Chart)
        else read_sources(chart, Stated(positive="down", crs=reading.get("crs")), (), runner)
    )
    shown = joined([part.moved(partial(transformed, source=part.crs, target=parts[0].crs)) for part in parts])
    if (scale := scale or shown.scale) is None:
        raise OptionError(f"{shown.name}: states no scale. Give it with --scale.")
    if shown.areas.empty:
        shown = _with_areas(shown, scale)
    levels = [*shown.contours["depth"], *shown.areas["min_depth"].clip(lower=0)]
    seabed = load_seabed(source, scale, levels, reading, runner, compiling=False)
    if (
        None not in (shown.datum, seabed.features.datum)
        and shown.datum != seabed.features.datum
        and reading.get("datum_shift") is None
    ):
        raise InputError(
            f"{shown.name}: is on {shown.datum}, but its source on {seabed.features.datum}. "
            "Give --datum-shift."
        )
    runner.report("Auditing", 0.0)
    return examine(shown, seabed, provenance)


def _with_areas(chart: Features, scale: float) -> Features:
    """A chart of soundings and contours alone, with the depth areas that they imply."""
    seabed = build_seabed([chart], scale, max_gap_m=np.inf)
    return replace(chart, areas=seabed.features.moved(seabed.sheet.to_ground).areas)


def train(
    sources: Sources,
    *,
    scale: float | Sequence[float],
    levels: Sequence[float] | None = None,
    steps: int = 600,
    seed: int = 0,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> "TrainedPolicy":
    """Train the value network of `method="learned"`. Each source is a sheet, and may have its own scale."""
    require_extra("torch", "deep", "chart train")
    from layermill.chart.training import train_policy

    runner, listed, scales = Runner(jobs, executor, progress), as_list(sources), np.atleast_1d(scale)
    if len(scales) not in (1, len(listed)):
        raise OptionError(f"--scale takes one number, or one for each of the {len(listed)} sources.")
    provenance = Provenance.of(
        "chart train", listed, scale=scale, levels=levels, steps=steps, seed=seed, **reading
    )
    drafts = [
        Draft(load_seabed(source, float(own), levels, reading, runner), Locks(), runner)
        for source, own in zip(listed, np.resize(scales, len(listed)), strict=True)
    ]
    return train_policy(drafts, steps, seed, device, provenance, runner)


def _policy(method: str, model: Any, device: str) -> Policy:
    if method not in METHODS:
        raise OptionError(f"--method is {' or '.join(METHODS)}, not '{method}'.")
    if method == "joint":
        if model is not None:
            raise OptionError("--model belongs to --method learned. Leave out one of them.")
        return Step.rewards
    require_extra("torch", "deep", "--method learned")
    from layermill.chart.policy import load_policy

    return getattr(model, "policy", None) or load_policy(model, device)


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
        raise OptionError(f"--scale is the scale's denominator, such as 80000, not {scale}.")
    if levels is not None and not (np.abs(levels) < 12_000).all():
        raise OptionError("--levels are depths in metres, such as 2,5,10.")
    options: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    stated = Stated(**{field.name: options.get(field.name) for field in fields(Stated)})
    parts = read_sources(sources, stated, np.atleast_1d(options.get("datum_shift", ())).tolist(), runner)
    for part in parts:
        if compiling and part.scale and part.scale > scale:
            raise InputError(
                f"{part.name}: is compiled at 1:{part.scale:,.0f}, and 1:{scale:,.0f} would claim "
                f"more detail than it has. Give --scale {part.scale:.0f} or more, or leave this source out."
            )
        for datum in set(part.other_datums["datum"]):
            log.warning("%s: part of it is on another datum (%s), which the findings mark.", part.name, datum)
    area = read_vector(options["area"]) if "area" in options else None
    return build_seabed(
        parts,
        scale,
        levels=levels,
        area=area,
        max_gap_m=options.get("max_gap"),
        land_above_m=options.get("land_above", LAND_ABOVE_M),
    )
