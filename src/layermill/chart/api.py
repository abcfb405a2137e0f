"""The chart workflow's verbs."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from layermill.chart.archives import Archive
from layermill.chart.audit.verdict import Audit, examine
from layermill.chart.contours.locks import Locks, read_locks
from layermill.chart.joint.actions import Policy, Step
from layermill.chart.joint.draft import ASSURANCE, Draft
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.loading import SourceOptions, load_seabed
from layermill.chart.reading.sources import Sources, as_list, read_sources
from layermill.chart.results import Chart
from layermill.chart.source.features import Features
from layermill.chart.source.seabed import Seabed, build_seabed, joined
from layermill.chart.source.sheet import transformed
from layermill.chart.source.threads import sharing
from layermill.errors import InputError, LayermillError, OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.vector.reader import VectorLike

if TYPE_CHECKING:
    from layermill.chart.joint.training import TrainedPolicy

log = logging.getLogger(__name__)

METHODS = ("joint", "learned")

_DRAWINGS = 3


def run(
    sources: Sources,
    *,
    scale: float,
    levels: Sequence[float] | None = None,
    method: str | None = None,
    model: "PathLike | TrainedPolicy | None" = None,
    keep: VectorLike | None = None,
    assurance: float = ASSURANCE,
    each: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> Chart | Archive:
    """Compile a chart at 1:`scale` from cells, surveys or layers. It must pass its audit.

    With `each`, every cell or file gets a chart of its own, and a cluster's workers take whole ones.
    """
    if not 0 <= assurance <= 1:
        raise OptionError(f"`assurance` is a share from 0 to 1, not {assurance}.")
    if each and (keep is not None or np.size(reading.get("datum_shift") or 0) > 1):
        raise OptionError("`each` treats all sources alike. Leave out `keep`, and give one `datum_shift`.")
    method = method or ("joint" if model is None else "learned")
    model = absolute_paths({"model": model})["model"]
    order = _Order(scale, levels, method, model, keep, assurance, device, absolute_paths(reading))
    runner = Runner(jobs, executor, progress)
    order.policy()  # a bad method or model is refused before any work
    if each:
        return Archive.of(sources, order.chart_of, order.provenance(sources), runner)
    return order.chart_of(sources, runner)


@dataclass(frozen=True)
class _Order:
    """The options of `run`, in a form that can go to a worker."""

    scale: float
    levels: Sequence[float] | None
    method: str
    model: Any
    keep: VectorLike | None
    assurance: float
    device: str
    reading: SourceOptions

    def provenance(self, sources: Sources) -> Provenance:
        options = {name: value for name, value in vars(self).items() if name not in ("device", "reading")}
        return Provenance.of("chart run", as_list(sources), **options, **self.reading)

    def policy(self) -> Policy:
        if self.method not in METHODS:
            raise OptionError(f"`method` is {' or '.join(METHODS)}, not '{self.method}'.")
        if self.method == "joint":
            if self.model is not None:
                raise OptionError("`model` belongs to `method='learned'`. Leave out one of them.")
            return Step.rewards
        require_extra("torch", "deep", "`method='learned'`")
        from layermill.chart.joint.value_network import load_policy

        return getattr(self.model, "policy", None) or load_policy(self.model, self.device)

    def chart_of(self, sources: Sources, runner: Runner) -> Chart:
        with sharing(runner):
            seabed = load_seabed(sources, self.scale, self.levels, self.reading, runner)
            locks = read_locks(self.keep, seabed)
            return compile_chart(
                seabed, self.provenance(sources), runner, locks, self.policy(), self.assurance
            )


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
        raise OptionError(f"{shown.name}: states no scale. Give it with `scale`.")
    if shown.areas.empty:
        shown = _with_areas(shown, scale)
    levels = [*shown.contours["depth"], *shown.areas["min_depth"].clip(lower=0)]
    with sharing(runner):
        seabed = load_seabed(source, scale, levels, reading, runner, compiling=False)
    if (
        None not in (shown.datum, seabed.features.datum)
        and shown.datum != seabed.features.datum
        and reading.get("datum_shift") is None
    ):
        raise InputError(
            f"{shown.name}: is on {shown.datum}, but its source on {seabed.features.datum}. "
            "Give `datum_shift`."
        )
    runner.report("Auditing", 0.0)
    with sharing(runner):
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
    from layermill.chart.joint.training import train_policy

    runner, listed, scales = Runner(jobs, executor, progress), as_list(sources), np.atleast_1d(scale)
    if len(scales) not in (1, len(listed)):
        raise OptionError(f"`scale` takes one number, or one for each of the {len(listed)} sources.")
    provenance = Provenance.of(
        "chart train", listed, scale=scale, levels=levels, steps=steps, seed=seed, **reading
    )
    with sharing(runner):
        drafts = [
            Draft(load_seabed(source, float(own), levels, reading, runner), Locks(), runner)
            for source, own in zip(listed, np.resize(scales, len(listed)), strict=True)
        ]
        return train_policy(drafts, steps, seed, device, provenance, runner)
