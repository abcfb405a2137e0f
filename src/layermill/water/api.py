"""The verbs of the water workflow."""

import logging
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import geopandas as gpd
import numpy as np

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths, name_of
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.folders import image_files, is_batch
from layermill.gis.raster.reader import RasterLike, ReadOptions, inspect_raster, open_raster
from layermill.gis.tiles import tiles
from layermill.gis.vector.reader import VectorLike
from layermill.gis.verbs import verb
from layermill.learn.modelfile import Header
from layermill.report.batches import Batch
from layermill.water.mask.prompts import Prompt, lying_on, prompts_on, read_prompts, with_colours
from layermill.water.mask.training_tiles import Labels
from layermill.water.results import Water, cluster_index
from layermill.water.sam.dataset import BASE_WEIGHTS, DEFAULT_STEPS, Lessons
from layermill.water.sheet.index import SheetIndex
from layermill.water.sheet.measurement import Sheet, measure_sheet

if TYPE_CHECKING:
    from layermill.water.change import Change
    from layermill.water.model import Model
    from layermill.water.scoring import Score, WaterLike

log = logging.getLogger(__name__)

METHODS = ("auto", "paper")
MAX_CLUSTERS = 64


def run(
    scan: RasterLike,
    *,
    method: str = "auto",
    model: "PathLike | Model | None" = None,
    prompts: VectorLike | Sequence[Prompt] | None = None,
    sheets: PathLike | None = None,
    clusters: int = 12,
    fuzziness: float = 2.0,
    water_clusters: Sequence[int] | None = None,
    also: Mapping[str, int | Sequence[int]] | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Any:
    """Find the water on a scan, and return a `Water`; for a folder or several scans, a `Batch` of them.

    `water_clusters` names the clusters to take, by the report's numbers. `also` names further layers
    and their clusters. `sheets` is a table of each sheet's corner coordinates.
    """
    layers = {name: [n] if isinstance(n, int) else list(n) for name, n in (also or {}).items()}
    _check(method, clusters, fuzziness, layers)
    named = {
        "model": model,
        "prompts": prompts,
        "sheets": sheets,
        "water_clusters": water_clusters,
        "also": also,
    }
    options = {"method": method, "clusters": clusters, "fuzziness": fuzziness, "seed": seed}
    listed = isinstance(prompts, list | tuple)
    crs = reading.get("crs") if sheets is None else None  # with an index, it is the index's
    job = _Job(
        Provenance.of("water run", scan, **options, **named, **reading),
        absolute_paths(reading),
        options,
        None if sheets is None else SheetIndex.read(sheets, reading.get("crs"), encoding),
        None if prompts is None or listed else read_prompts(prompts, layer=layer, crs=crs, encoding=encoding),
        tuple(prompts) if isinstance(prompts, list | tuple) else (),
        water_clusters,
        layers,
        None if model is None else _loaded(model, device),
    )
    runner = Runner(jobs, executor, progress)
    if reading.get("mosaic") or not is_batch(scan):
        return job(scan, runner, alone=True)
    if listed or water_clusters is not None or layers:
        raise OptionError(
            "Cluster numbers and pixel positions differ from sheet to sheet. Give a `prompts` file."
        )
    if reading.get("gcps"):
        raise OptionError("`gcps` places one scan. Run the scans one at a time, or place them with `sheets`.")
    files = image_files(scan)  # type: ignore[arg-type]
    return Batch(files, job.taught_by(files, runner), job.provenance, runner)


def _check(method: str, clusters: int, fuzziness: float, layers: Mapping[str, list[int]]) -> None:
    if method not in METHODS:
        raise OptionError(f"`method` {method} is not known. Use auto or paper.")
    if not 2 <= clusters <= MAX_CLUSTERS or not 1.2 <= fuzziness <= 5:
        raise OptionError(f"`clusters` must be from 2 to {MAX_CLUSTERS}, and `fuzziness` from 1.2 to 5.")
    names = ["water_bodies", "waterways", "layer_styles", *map(str.lower, layers)]
    for name, numbers in layers.items():
        taken = names.count(name.lower()) > 1 or name.lower().startswith("gpkg")
        if taken or not numbers or not re.fullmatch(r"[^\W\d]\w*", name):
            raise OptionError(f"`also` {name}: give a new layer name and its clusters, such as contours=7,8.")


def _loaded(model: "PathLike | Model", device: str) -> "Model":
    require_extra("transformers", "deep", "`model`")
    from layermill.water.model import Model

    if not isinstance(model, Model):
        return Model.load(model, device)
    return model if device in ("auto", model.device) else replace(model, device=device)  # keeps its network


@dataclass(frozen=True)
class _Job:
    """All that the scans of one run share."""

    provenance: Provenance
    reading: ReadOptions
    options: Mapping[str, Any]
    index: SheetIndex | None
    prompt_table: gpd.GeoDataFrame | None
    prompts: tuple[Prompt, ...]
    water_clusters: Sequence[int] | None
    also: Mapping[str, Sequence[int]]
    model: "Model | None"

    def measure(self, scan: RasterLike, runner: Runner) -> Sheet:
        clustering = {name: self.options[name] for name in ("clusters", "fuzziness", "seed")}
        framed = self.reading.get("area") is None or self.index is not None
        plain = self.options["method"] == "paper"
        sheet = measure_sheet(
            open_raster(scan, **self.reading), runner, framed=framed, plain=plain, **clustering
        )
        return sheet if self.index is None else self.index.place(sheet)

    def taught_by(self, files: Sequence[Path], runner: Runner) -> "_Job":
        """This job with the colours that the prompts pick on their own sheets, for the others to use."""
        table = self.prompt_table
        if table is None:
            return self
        # Pixel coordinates fall on every sheet, so they belong to the first.
        if table.crs is None or not (self.index or _has_crs(files[0], self.reading)):
            table = table.assign(source=table["source"].replace("", files[0].stem))
        for file in files:
            unread = table[table["colour"] == ""]
            try:
                if len(unread) and (
                    self.index or len(lying_on(unread, inspect_raster(file, **self.reading).grid, file.stem))
                ):
                    table = with_colours(table, self.measure(file, runner))
            except InputError:
                continue  # it is reported when its turn comes
        return replace(self, prompt_table=table)

    def __call__(self, scan: RasterLike, runner: Runner, *, alone: bool = False) -> Water:
        sheet = self.measure(scan, runner)
        prompts = [*self.prompts, *self._from_file(sheet, alone), *self._switches(sheet)]
        for number in (number for numbers in self.also.values() for number in numbers):
            cluster_index(sheet, number)
        if sheet.grey and not prompts and self.model is None:
            raise InputError(
                f"{sheet.name}: is a greyscale scan, so colour cannot tell its water. "
                "Give `model` or `prompts`."
            )
        made = replace(
            self.provenance, inputs=tuple(dict.fromkeys([*sheet.whole.raster.paths, *self._other_inputs]))
        )
        water = Water(
            sheet, self.options["method"], tuple(prompts), made, runner, self.model, self.also
        ).computed()
        if not any(water.plane[tile.slices].any() for tile in tiles(sheet.grid.shape)):
            log.warning("%s: no water was found. If it has some, mark it with `prompts`.", sheet.name)
        return water

    @property
    def _other_inputs(self) -> tuple[Path, ...]:
        return Provenance.of("", **self.provenance.options).inputs

    def _from_file(self, sheet: Sheet, alone: bool) -> list[Prompt]:
        if self.prompt_table is None:
            return []
        prompts = prompts_on(self.prompt_table, sheet)
        if alone and len(self.prompt_table) and not prompts:
            raise InputError(
                f"{name_of(self.provenance.options['prompts'], 'The prompts')}: "
                f"no prompt lies on {sheet.name}. Check their coordinates and CRS, "
                "or run this sheet together with the one that they were drawn on."
            )
        return prompts

    def _switches(self, sheet: Sheet) -> list[Prompt]:
        if self.water_clusters is None:
            return []
        taken = {cluster_index(sheet, number) for number in self.water_clusters}
        changed = sorted(taken | {int(at) for at in sheet.palette.blue.nonzero()[0]})
        return [Prompt.switch(sheet, at, water=at in taken) for at in changed]


def _has_crs(file: Path, reading: ReadOptions) -> bool:
    try:
        return inspect_raster(file, **reading).grid.crs is not None
    except InputError:
        return True


def label(scan: RasterLike, **options: Any) -> Labels:
    """Label scans by colour, for `train`. The options are those of `run`."""
    return Labels(run(scan, **options))


def train(
    folder: PathLike,
    *,
    weights: PathLike = BASE_WEIGHTS,
    steps: int | None = None,
    minutes: float | None = None,
    tune_blocks: int = 0,
    alpha: float = 0.25,
    gamma: float = 2.0,
    snap: bool = True,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> "Model":
    """Fine-tune on `images/` and `masks/`, and score the model and its three controls on held-out tiles.

    `alpha` and `gamma` set the focal loss. `tune_blocks` encoder blocks are trained; the output of the
    rest is computed once. `snap` moves labels that lie a few pixels beside the ink onto it.
    """
    require_extra("transformers", "deep", "Training")
    if not (0 < alpha < 1 and 0 <= gamma <= 5 and 0 <= tune_blocks <= 8):
        raise OptionError("`alpha` lies between 0 and 1, `gamma` from 0 to 5, and `tune_blocks` from 0 to 8.")
    options = {"weights": weights, "tune_blocks": tune_blocks, "alpha": alpha, "gamma": gamma, "snap": snap}
    budget: dict[str, Any] = {"steps": steps or (None if minutes else DEFAULT_STEPS), "minutes": minutes}
    runner = Runner(jobs, None, progress)
    lessons = Lessons.read(folder, seed, snap, runner, budget["steps"])

    from layermill.nets.checkpoints import Checkpoint
    from layermill.nets.devices import choose_device, torch_threads
    from layermill.nets.weights import to_arrays
    from layermill.water.model import Model
    from layermill.water.sam.training import Fit

    saved = (
        None if checkpoint is None else Checkpoint(Path(checkpoint), f"{lessons.key}{options}{budget}{seed}")
    )
    with torch_threads(runner.threads):
        fit = Fit.prepare(weights, lessons.examples, tune_blocks, choose_device(device), runner, seed)
        history = fit.run(alpha, gamma, **budget, checkpoint=saved)
        thresholds, iou = fit.judged(lessons.held_out, history.steps)
    if iou["model"] <= iou["prompt_alone"]:
        log.warning("The model does no better than colour alone on the held-out tiles. Correct or add tiles.")
    losses = [float(part.mean()) for part in np.array_split(history.losses, min(history.steps, 60))]
    scores = {
        **lessons.facts,
        "steps": history.steps,
        "seconds": round(history.seconds),
        "iou": iou,
        "losses": losses,
    }
    network = fit.predictor.network
    arrays, settings = (
        to_arrays(network, half=True),
        {"sam": network.settings, "thresholds": thresholds._asdict()},
    )
    header = Header("water", "slim-sam", ["red", "green", "blue"], None, ["other", "water"], scores, settings)
    return Model(header, arrays, Provenance.of("water train", folder, **options, **budget, seed=seed), device)


@verb
def score(
    result: "WaterLike",
    *,
    truth: "WaterLike",
    layer: str | None = None,
    crs: Any = None,
    encoding: str | None = None,
    gcps: PathLike | None = None,
    height: float | None = None,
    dem: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> "Score":
    """Score found water against the truth, by pixel and by the length of streams.

    Only ground that both cover counts. In a mask, 1, 2, 3 and 255 are water, and 4 is left out. `gcps`,
    `height` and `dem` place the first input that is a mask.

    Parameters
    ----------
    result : Water, path, array or GeoDataFrame
        A result, a mask, a vector layer, or a folder of masks or layers.
    truth : path, array or GeoDataFrame
        The true mask or layer, or a folder in which they have the results' names.
    layer : str, optional
        The truth's layer, in a file that has several.

    Returns
    -------
    Score
        IoU, precision, recall, and the streams' completeness and correctness, pooled over all sheets.

    Examples
    --------
    >>> import numpy as np
    >>> truth = np.zeros((60, 100), bool)
    >>> truth[20:40] = True
    >>> found = np.zeros((60, 100), bool)
    >>> found[20:35] = True
    >>> layermill.water.score(found, truth=truth).summary()["recall"]
    0.75
    """
    from layermill.water.scoring import Score, pairs_by_name, read_sheet, tally

    runner = Runner(jobs, None, progress)
    placing = {"gcps": gcps, "height": height, "dem": dem}
    sheets = {}
    for name, (found, true) in pairs_by_name(result, truth).items():
        ground = read_sheet(found, true, placing, layer=layer, crs=crs, encoding=encoding)
        sheets[name] = tally(ground, runner)
    return Score(sheets, Provenance.of("water score", result, truth=truth))


@verb
def change(
    before: "WaterLike",
    after: "WaterLike",
    *,
    tolerance: float | None = None,
    align: bool = True,
    method: str = "auto",
    model: "PathLike | Model | None" = None,
    prompts: VectorLike | Sequence[Prompt] | None = None,
    sheets: PathLike | None = None,
    clusters: int = 12,
    fuzziness: float = 2.0,
    water_clusters: Sequence[int] | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> "Change":
    """Find the water that persisted, shifted, vanished or appeared between two dates.

    Only ground that both cover counts. Scans are read as by `run`, and `gcps` places the first.

    Parameters
    ----------
    before, after : Water, path, array or GeoDataFrame
        Each is a scan, a mask, a vector layer or a result.
    tolerance : float, optional
        Shifts up to this are ignored, in metres or, without a CRS, in pixels. The default is twice the
        registration's residual plus the width of a printed line.
    align : bool
        Register `after` to `before` first. False trusts their coordinates.
    method : str
        How water is found on a scan. See `run`.
    model : path or Model, optional
        A model from `train`, to find water with.
    prompts : path, GeoDataFrame or sequence of Prompt, optional
        Marks of water or not on the first scan. The colours that they pick serve for the second too.
    sheets : path, optional
        A table of each sheet's corner coordinates.
    clusters : int
        The number of colour clusters on a scan.
    fuzziness : float
        The exponent of fuzzy C-means.
    water_clusters : sequence of int, optional
        The clusters to take as water, by the numbers in the report of `run`.

    Returns
    -------
    Change
        Polygons and centrelines of each change, on the grid of `before` unless only `after` has one.

    Examples
    --------
    >>> import numpy as np
    >>> before = np.zeros((100, 200), bool)
    >>> before[10:30, 10:60] = True
    >>> after = np.zeros((100, 200), bool)
    >>> after[60:90, 140:180] = True
    >>> found = layermill.water.change(before, after, align=False)
    >>> found.areas.groupby("change")["area_m2"].sum().round(-1).to_dict()
    {'appeared': 1200.0, 'vanished': 1000.0}
    """
    from layermill.water.change import Change, read_dates
    from layermill.water.mask.alignment import align_dates
    from layermill.water.mask.differences import change_codes, tolerance_in_pixels

    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise OptionError(f"`tolerance` must be a distance of 0 or more, not {tolerance}.")
    finding = {
        "method": method,
        "model": model,
        "prompts": prompts,
        "sheets": sheets,
        "clusters": clusters,
        "fuzziness": fuzziness,
        "water_clusters": water_clusters,
        "layer": layer,
        "encoding": encoding,
        "device": device,
        "seed": seed,
        **reading,
    }
    runner = Runner(jobs, None, progress)
    find_water = partial(run, jobs=jobs, executor=executor, progress=progress)
    earlier, later = read_dates(before, after, find_water, finding, runner)
    pair = align_dates(earlier, later, runner, align=align)
    tolerance_px = tolerance_in_pixels(pair, tolerance)
    codes = change_codes(pair.ground, tolerance_px, runner)
    provenance = Provenance.of("water change", before, after, tolerance=tolerance, align=align, **finding)
    return Change(pair, codes, tolerance_px, provenance, runner)
