"""The chart workflow's verbs: run, audit, compare and train."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack

import numpy as np

from layermill.chart.archive import Archive
from layermill.chart.change import Differences
from layermill.chart.compiling import compile_chart
from layermill.chart.contours.locks import Locks, read_locks
from layermill.chart.joint.actions import Policy, Step
from layermill.chart.joint.draft import ASSURANCE, Draft
from layermill.chart.loading import (
    DepthOptions,
    SourceOptions,
    check_same_datum,
    load_chart,
    load_seabed,
    load_sources,
)
from layermill.chart.model import SHIPPED_POLICY, Model
from layermill.chart.reading.sources import Sources, as_list
from layermill.chart.results import Audit, Chart
from layermill.chart.source.seabed import LAND_ABOVE_M
from layermill.errors import OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths, paths_in
from layermill.gis.notes import collecting_notes
from layermill.gis.parallel.pool import using_threads
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.vector.reader import VectorLike
from layermill.gis.verbs import verb

Function = TypeVar("Function", bound=Callable[..., Any])

METHODS = ("joint", "learned")

_SURFACE_OPTIONS = """\
land_above : float
    The height in metres above the datum from which surveyed ground is land. Lower ground dries.
max_gap : float, optional
    The widest gap in a survey to bridge, in metres. The default follows its spacing, its depth and the scale.
"""

_DEPTH_OPTIONS = """\
positive : {'down', 'up'}, optional
    Whether the values are depths or heights, for a source that does not say.
units : {'m', 'ft', 'fathom'}, optional
    The unit of depths that state none. The default is metres.
field : str, optional
    The column, field or band that holds the depths.
datum_shift : float or sequence of float, optional
    Metres to add to depths to reach chart datum: one number, or one for each source.
nodata : float, optional
    The value that marks a missing depth.
"""


def _documents_source_options(function: Function) -> Function:
    """Add the options that a verb reads sources with to the end of a docstring's parameters."""
    returns = "\n    Returns\n"
    makes_surface = "land_above" in inspect.signature(function).parameters
    entries = textwrap.indent(_SURFACE_OPTIONS * makes_surface + _DEPTH_OPTIONS, "    ")
    function.__doc__ = (function.__doc__ or "").replace(returns, entries + returns)
    return function


@verb
@_documents_source_options
def run(
    sources: Sources,
    *,
    scale: float,
    supersede: Sources | None = None,
    levels: Sequence[float] | None = None,
    method: str | None = None,
    model: PathLike | Model | None = None,
    keep: VectorLike | None = None,
    assurance: float = ASSURANCE,
    smooth: bool = False,
    each: bool = False,
    land_above: float = LAND_ABOVE_M,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> Chart | Archive:
    """Compile a chart that never shows more water than its sources. It is not for navigation.

    Parameters
    ----------
    sources : path, ndarray, GeoDataFrame, dict or a list of those
        S-57 cells, surveys or layers. An array has rows of x, y and depth, and a dict has GeoDataFrames by
        layer name. Where sources overlap, the shoalest wins.
    scale : float
        The scale's denominator: 80000 for 1:80,000.
    supersede : anything that `sources` may be, optional
        Newer surveys, which replace the sources' depths wherever they cover them. Dangers stay.
    levels : sequence of float, optional
        Contour depths in metres. The default is the source's, or 2, 5, 10, 20... for a survey.
    method : {'joint', 'learned'}, optional
        Whether actions are chosen by computed rewards, or by the paper's network, which needs the `deep`
        extra. The default is 'joint', or 'learned' if `model` is given.
    model : path or Model, optional
        A policy from `train`, in place of the one that comes with layermill.
    keep : path or GeoDataFrame, optional
        Points and lines that lock soundings and contours in place.
    assurance : float
        The share of source depths, from 0 to 1, that should be at least what the chart suggests.
        If labels leave no room to reach it, the summary says so.
    smooth : bool
        Give the contours rounder corners, for up to twice the vertices.
    each : bool
        Make a chart of each cell or file, in place of one of them all.

    Returns
    -------
    Chart or Archive
        A chart that has passed its audit. With `each`, an archive that compiles when saved or iterated.

    Examples
    --------
    >>> import numpy as np
    >>> x, y = np.mgrid[0:601:20, 0:601:20].reshape(2, -1)
    >>> slope = np.column_stack([500_000 + x, 3_000_000 + y, 1 + x / 40])
    >>> made = layermill.chart.run(slope, scale=10_000, crs="EPSG:32650")
    >>> made.contours["depth"].tolist()
    [2.0, 5.0, 10.0]
    >>> made.save("chart.gpkg")
    """
    if not 0 <= assurance <= 1:
        raise OptionError(f"`assurance` is a share from 0 to 1, not {assurance}.")
    if each and (keep is not None or as_list(supersede) or np.size(reading.get("datum_shift") or 0) > 1):
        raise OptionError(
            "`each=True` treats all sources alike. Leave out `keep` and `supersede`, "
            "and give one `datum_shift`."
        )
    options = _RunOptions(
        scale=scale,
        supersede=supersede,
        levels=levels,
        method=method or ("joint" if model is None else "learned"),
        model=absolute_paths({"model": model})["model"],
        keep=keep,
        assurance=assurance,
        smooth=smooth,
        land_above=land_above,
        device=device,
        reading=absolute_paths(reading),
    )
    runner = Runner(jobs, executor, progress)
    options.policy()  # a bad method or model is refused before any work
    if each:
        return Archive.of(sources, options.chart_of, options.provenance(sources), runner)
    return options.chart_of(sources, runner)


@verb
@_documents_source_options
def audit(
    chart: Sources | Chart,
    *,
    source: Sources,
    supersede: Sources | None = None,
    scale: float | None = None,
    land_above: float = LAND_ABOVE_M,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> Audit:
    """Check any chart against its source.

    Parameters
    ----------
    chart : Chart, or anything that `run` reads
        The chart to check. Its depths are positive down.
    source : anything that `run` reads
        What the chart should be safe against. The options for reading apply to this.
    supersede : anything that `run` reads, optional
        The surveys that replaced the source's depths when the chart was made.
    scale : float, optional
        The denominator of the chart's scale. The default is the one that it states.

    Returns
    -------
    Audit
        Whether the chart `passed`, with its `findings` and `measures`.

    Examples
    --------
    A new survey finds 6 m where the chart promises 10.

    >>> import numpy as np
    >>> x, y = np.mgrid[0:601:20, 0:601:20].reshape(2, -1)
    >>> survey = np.column_stack([500_000 + x, 3_000_000 + y, 1 + x / 40])
    >>> made = layermill.chart.run(survey, scale=10_000, crs="EPSG:32650")
    >>> newer = np.vstack([survey, [500_510, 3_000_310, 6]])
    >>> audited = layermill.chart.audit(made, source=newer, crs="EPSG:32650")
    >>> audited.passed, audited.vetoes["unsafe_sounding"]
    (False, 1)
    """
    runner = Runner(jobs, executor, progress)
    provenance = Provenance.of(
        "chart audit",
        as_list(chart),
        as_list(source),
        as_list(supersede),
        scale=scale,
        land_above=land_above,
        **reading,
    )
    given = chart.features if isinstance(chart, Chart) else chart
    shown, scale = load_chart(given, scale, reading.get("crs"), runner)
    levels = [*shown.contours["depth"], *shown.areas["min_depth"].clip(lower=0)]
    with using_threads(runner):
        seabed = load_seabed(
            source,
            scale,
            levels,
            reading,
            runner,
            supersede=supersede,
            land_above_m=land_above,
            compiling=False,
        )
        if reading.get("datum_shift") is None:
            check_same_datum(shown, seabed.features.datum)
        runner.report("Auditing", 0.0)
        return Audit.of(shown, seabed, provenance)


@verb
@_documents_source_options
def compare(
    chart: Sources | Chart,
    *,
    survey: Sources,
    scale: float | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[DepthOptions],
) -> Differences:
    """Find where a new survey is shoaler or much deeper than a chart, and its spikes.

    Parameters
    ----------
    chart : Chart, or anything that `run` reads
        The chart, such as an S-57 cell.
    survey : anything that `run` reads
        The new soundings. The options for reading apply to these.
    scale : float, optional
        The denominator of the chart's scale. The default is the one that it states.

    Returns
    -------
    Differences
        The `findings`: candidate dangers to navigation with the gravest first, deeper water, and fliers.

    Examples
    --------
    >>> import numpy as np
    >>> x, y = np.mgrid[0:601:20, 0:601:20].reshape(2, -1)
    >>> survey = np.column_stack([500_000 + x, 3_000_000 + y, 1 + x / 40])
    >>> made = layermill.chart.run(survey, scale=10_000, crs="EPSG:32650")
    >>> newer = np.vstack([survey, [500_510, 3_000_310, 6]])
    >>> found = layermill.chart.compare(made, survey=newer, crs="EPSG:32650").findings
    >>> found[["kind", "depth", "possible_flier"]].to_numpy().tolist()
    [['shoaler', 6.0, True], ['flier', 6.0, True]]
    """
    runner = Runner(jobs, executor, progress)
    provenance = Provenance.of("chart compare", as_list(chart), as_list(survey), scale=scale, **reading)
    given = chart.features if isinstance(chart, Chart) else chart
    shown, scale = load_chart(given, scale, reading.get("crs"), runner)
    surveys = [
        part for group in load_sources(survey, reading, runner, with_uncertainty=True) for part in group
    ]
    if reading.get("datum_shift") is None:
        check_same_datum(shown, surveys[0].datum)
    with using_threads(runner):
        runner.report("Comparing", 0.0)
        return Differences.of(shown, surveys, scale, provenance)


@verb
@_documents_source_options
def train(
    sources: Sources,
    *,
    scale: float | Sequence[float],
    levels: Sequence[float] | None = None,
    steps: int = 600,
    land_above: float = LAND_ABOVE_M,
    seed: int = 0,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[SourceOptions],
) -> Model:
    """Train the value network that `method="learned"` uses. This needs the `deep` extra.

    Parameters
    ----------
    sources : anything that `run` reads
        Each source is compiled as a sheet of its own.
    scale : float or sequence of float
        The denominator of the scale to compile at: one for all sources, or one for each.
    levels : sequence of float, optional
        Contour depths in metres. The default is each source's.
    steps : int
        The number of training steps, 3 or more.

    Returns
    -------
    Model
        The policy, with its scores on blocks of the sheets that were held out.

    Examples
    --------
    >>> import numpy as np
    >>> x, y = np.mgrid[0:601:20, 0:601:20].reshape(2, -1)
    >>> waves = np.column_stack([500_000 + x, 3_000_000 + y, 3 + x / 40 + np.sin(y / 25)])
    >>> model = layermill.chart.train(waves, scale=6000, crs="EPSG:32650", steps=3)
    >>> model.save("policy.safetensors")
    >>> layermill.chart.run(waves, scale=6000, crs="EPSG:32650", model=model).audit.passed
    True
    """
    require_extra("torch", "deep", "chart train")
    from layermill.chart.joint.training import train_policy

    runner = Runner(jobs, executor, progress)
    sheets = as_list(sources)
    if np.size(scale) not in (1, len(sheets)):
        raise OptionError(f"`scale` takes one number, or one for each of the {len(sheets)} sources.")
    provenance = Provenance.of(
        "chart train",
        sheets,
        scale=scale,
        levels=levels,
        steps=steps,
        seed=seed,
        land_above=land_above,
        **reading,
    )
    with using_threads(runner):
        drafts = []
        for source, own_scale in zip(sheets, np.resize(scale, len(sheets)), strict=True):
            seabed = load_seabed(source, float(own_scale), levels, reading, runner, land_above_m=land_above)
            drafts.append(Draft(seabed, Locks(), runner))
        weights, scores, curve = train_policy(drafts, steps, seed, device, runner)
    return Model(weights, scores, provenance, curve)


@dataclass(frozen=True)
class _RunOptions:
    """The options of `run`, in a form that can go to a worker."""

    scale: float
    supersede: Sources | None
    levels: Sequence[float] | None
    method: str
    model: PathLike | Model | None
    keep: VectorLike | None
    assurance: float
    smooth: bool
    land_above: float
    device: str
    reading: SourceOptions

    def provenance(self, sources: Sources) -> Provenance:
        unrecorded = ("device", "reading", "supersede")
        options = {name: value for name, value in vars(self).items() if name not in unrecorded}
        newer = paths_in(as_list(self.supersede))
        if as_list(self.supersede):
            options["supersede"] = [path.name for path in newer]
        if isinstance(self.model, Model) and self.model.path:
            options["model"] = self.model.path
        return Provenance.of("chart run", as_list(sources), newer, **options, **self.reading)

    def policy(self) -> Policy:
        if self.method not in METHODS:
            raise OptionError(f"`method` is {' or '.join(METHODS)}, not '{self.method}'.")
        if self.method == "joint":
            if self.model is not None:
                raise OptionError("`model` belongs to `method='learned'`. Leave out one of them.")
            return Step.rewards
        require_extra("torch", "deep", "`method='learned'`")
        return Model.load(self.model or SHIPPED_POLICY).policy(self.device)

    def chart_of(self, sources: Sources, runner: Runner) -> Chart:
        with (
            using_threads(runner),
            collecting_notes(),
        ):  # in an archive, this runs after the verb has returned
            seabed = load_seabed(
                sources,
                self.scale,
                self.levels,
                self.reading,
                runner,
                supersede=self.supersede,
                land_above_m=self.land_above,
            )
            locks = read_locks(self.keep, seabed)
            provenance = self.provenance(sources)
            return compile_chart(
                seabed, provenance, runner, locks, self.policy(), self.assurance, smooth=self.smooth
            )
