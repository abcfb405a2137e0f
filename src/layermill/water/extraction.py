"""`water run`: scans in, water out."""

import logging
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import geopandas as gpd

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.files import PathLike, Provenance, absolute_paths, name_of
from layermill.gis.parallel.batches import Batch, image_files, is_batch
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import RasterLike, ReadOptions, inspect_raster, open_raster
from layermill.gis.tiles import tiles
from layermill.gis.vector.reader import VectorLike
from layermill.water.prompts import Prompt, lying_on, prompts_on, read_prompts, with_colours
from layermill.water.result import Water, cluster_index
from layermill.water.sheet import Sheet, measure_sheet
from layermill.water.sheet_index import SheetIndex

if TYPE_CHECKING:
    from layermill.water.model import Model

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
