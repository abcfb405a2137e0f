"""The verbs of the water workflow."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, absolute_paths, name_of
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.folders import image_files, is_batch
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import RasterLike
from layermill.gis.vector.reader import VectorLike
from layermill.gis.verbs import verb
from layermill.report.batches import Batch
from layermill.water.labels import Labels
from layermill.water.mask.series import Series
from layermill.water.model import Model
from layermill.water.prompts.files import read_prompts
from layermill.water.prompts.prompt import Prompt
from layermill.water.results import Water
from layermill.water.running import also_layers, check_method, find_water, usable_model
from layermill.water.sheet.index import SheetIndex
from layermill.water.sheet.palette import Clustering

if TYPE_CHECKING:
    from layermill.water.change import Change
    from layermill.water.scoring import Score, WaterLike


@verb
def run(
    scan: RasterLike,
    *,
    method: str = "auto",
    black: bool | None = None,
    model: PathLike | Model | None = None,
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
) -> Water | Batch[Water]:
    """Find the rivers, canals, lakes and wetlands inside the frame of a scanned map.

    Parameters
    ----------
    scan : path, sequence of paths or array
        A scan, several scans, or a folder of them.
    method : {'auto', 'colour', 'paper'}
        ``'auto'`` runs a small network that comes with layermill. ``'colour'`` thresholds blueness against
        the sheet's own paper. ``'paper'`` takes the two bluest RGB clusters, as Zhao et al. (2024) do.
    black : bool, optional
        Whether streams may be printed in black. By default they may on a sheet that has no blue.
    model : path or Model, optional
        A model from `train`. A slim SAM corrects the colour mask, and needs the extra ``deep``.
    prompts : path, GeoDataFrame or sequence of Prompt, optional
        Points, lines, boxes or polygons whose field ``label`` says water or not water. Each acts where it
        lies, and the later of two wins.
    sheets : path, optional
        A table with the columns file, west, south, east and north, which places each sheet's frame.
    clusters : int
        The number of colour clusters, from 2 to 64.
    fuzziness : float
        The exponent m of fuzzy C-means, from 1.2 to 5.
    water_clusters : sequence of int, optional
        The clusters to take as water, by their numbers in the report. This selects the colour method.
    also : mapping of str to int or sequence of int, optional
        Further layers and their clusters, such as ``{'contours': [7, 8]}``.
    layer : str, optional
        The layer of `prompts` to read, in a file that has several.

    Returns
    -------
    Water or Batch of Water
        The mask, polygons and centrelines. Several scans give a batch, unless they are a `mosaic`.

    Examples
    --------
    >>> import numpy as np
    >>> scan = np.full((200, 300, 3), (235, 225, 200), np.uint8)
    >>> scan[90:110] = (100, 150, 200)  # a river
    >>> scan[:, 100:102] = 30  # a grid line over it
    >>> found = layermill.water.run(scan)
    >>> found.waterways["kind"].tolist()
    ['river']
    >>> found.save("water.gpkg")
    """
    layers = also_layers(also or {})
    check_method(method, clusters, fuzziness)
    if method == "auto" and water_clusters is not None:
        method = "colour"
    several = is_batch(scan) and not reading.get("mosaic")
    listed = tuple(prompts) if isinstance(prompts, list | tuple) else None
    if several and (listed is not None or water_clusters is not None or layers):
        raise OptionError(
            "Cluster numbers and pixel positions differ from sheet to sheet. "
            "Run the scans one at a time, or give `prompts` as a file."
        )
    if several and reading.get("gcps"):
        raise OptionError("`gcps` places one scan. Run the scans one at a time, or place them with `sheets`.")
    options = {"method": method, "clusters": clusters, "fuzziness": fuzziness, "seed": seed}
    given = {
        "black": black,
        "model": model,
        "prompts": prompts,
        "sheets": sheets,
        "water_clusters": water_clusters,
    }
    provenance = Provenance.of("water run", scan, **options, **given, also=also, **reading)

    prompt_table = None
    if prompts is not None and listed is None:
        prompts_crs = reading.get("crs") if sheets is None else None  # with an index, it is the index's
        prompt_table = read_prompts(prompts, layer=layer, crs=prompts_crs, encoding=encoding)
    series = Series(
        reading=absolute_paths(reading),
        clustering=Clustering(clusters, fuzziness, seed, plain_rgb=method == "paper"),
        index=None if sheets is None else SheetIndex.read(sheets, reading.get("crs"), encoding),
        prompts=listed or (),
        prompt_table=prompt_table,
        water_clusters=water_clusters,
        must_use_prompts=None if several else name_of(prompts, "The prompts"),
    )
    if model is not None:
        model = usable_model(model, method)
    black = model.black or None if model and black is None else black
    find = partial(
        find_water, method=method, model=model, device=device, black=black, also=layers, provenance=provenance
    )
    runner = Runner(jobs, executor, progress)
    if not several:
        return find(series, scan, runner)
    files = image_files(scan)  # type: ignore[arg-type]
    return Batch(files, partial(find, series.with_prompt_colours(files, runner)), provenance, runner)


class _LabelOptions(ReadOptions, total=False):
    black: bool | None
    model: PathLike | Model | None
    prompts: VectorLike | Sequence[Prompt] | None
    sheets: PathLike | None
    water_clusters: Sequence[int] | None
    also: Mapping[str, int | Sequence[int]] | None
    layer: str | None
    encoding: str | None
    jobs: int | None
    executor: Executor | None
    progress: Progress | None


@verb
def label(
    scan: RasterLike,
    *,
    method: str = "auto",
    clusters: int = 12,
    fuzziness: float = 2.0,
    device: str = "auto",
    seed: int = 0,
    **options: Unpack[_LabelOptions],
) -> Labels:
    """Label whole scans, as 512 px training tiles to correct and then `train` on.

    Parameters
    ----------
    scan : path, sequence of paths or array
        A scan, several scans, or a folder of them.
    method : {'auto', 'colour', 'paper'}
        How the water is found. See `run`.
    black : bool, optional
        Whether streams may be printed in black.
    clusters : int
        The number of colour clusters, from 2 to 64.
    fuzziness : float
        The exponent m of fuzzy C-means, from 1.2 to 5.
    model : path or Model, optional
        A model from `train`.
    prompts : path, GeoDataFrame or sequence of Prompt, optional
        Marks of water or not. One labelled stamps, lettering, contours, roads or settlements names its ink.
    water_clusters : sequence of int, optional
        The clusters to take as water, by their numbers in the report of `run`.
    sheets, also : optional
        As for `run`. They apply to ``Labels.found``, and do not change the tiles.

    Returns
    -------
    Labels
        The tiles. Write them with ``.save(folder)``.

    Examples
    --------
    >>> import numpy as np
    >>> scan = np.full((200, 300, 3), (235, 225, 200), np.uint8)
    >>> scan[90:110] = (100, 150, 200)
    >>> layermill.water.label(scan).save("tiles")
    {'sheets': 1, 'tiles': 1, 'labels': 'model-labelled', 'failed': []}
    """
    found = run(
        scan, method=method, clusters=clusters, fuzziness=fuzziness, device=device, seed=seed, **options
    )
    return Labels(found)


@verb
def train(
    folder: PathLike,
    *,
    method: str = "auto",
    steps: int | None = None,
    minutes: float | None = None,
    weights: PathLike | None = None,
    tune_blocks: int | None = None,
    alpha: float | None = None,
    gamma: float | None = None,
    snap: bool = True,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Fine-tune a network on corrected tiles, to read the rest of their series.

    This needs the extra ``deep``.

    Parameters
    ----------
    folder : path
        Tiles of the same names in ``images/`` and ``masks/``, as `label` writes them.
    method : {'auto', 'paper'}
        ``'auto'`` fine-tunes the shipped U-Net. ``'paper'`` trains slim SAM to correct the colour method.
        Giving any of slim SAM's own options selects it.
    steps : int, optional
        Stop after so many steps. Unless `minutes` is given, the default is 300, or 900 for slim SAM.
    minutes : float, optional
        Train for this long.
    weights : str or path, optional
        For slim SAM: a pretrained SAM, by its Hugging Face name or as a folder. The default is ViT-B.
    tune_blocks : int, optional
        For slim SAM: how many of the encoder's last blocks to train too, from 0, the default, to 8.
    alpha : float, optional
        For slim SAM: the focal loss's weight on water, between 0 and 1. The default is 0.25.
    gamma : float, optional
        For slim SAM: the focal loss's exponent, from 0 to 5. The default is 2.
    snap : bool
        Move labels that lie up to 6 pixels beside the ink onto it.
    checkpoint : path, optional
        A file that keeps the progress, so that the same call resumes after an interruption.

    Returns
    -------
    Model
        The model, with its IoU and that of its controls on held-out tiles.

    Examples
    --------
    >>> import numpy as np
    >>> scan = np.full((128, 640, 3), (235, 225, 200), np.uint8)
    >>> scan[50:70] = (100, 150, 200)
    >>> written = layermill.water.label(scan).save("tiles")
    >>> model = layermill.water.train("tiles", steps=1)
    >>> sorted(model.summary()["iou"])
    ['model', 'shipped']
    >>> model.save("water.safetensors")
    """
    from layermill.water.training import Budget, SamOptions, train_sam, train_unet

    if method not in ("auto", "paper"):
        raise OptionError(f"`method` must be auto or paper, not {method}.")
    sam = {"weights": weights, "tune_blocks": tune_blocks, "alpha": alpha, "gamma": gamma}
    given: dict[str, Any] = {name: value for name, value in sam.items() if value is not None}
    budget = Budget(steps, minutes, seed, checkpoint, device, Runner(jobs, None, progress))
    if method == "paper" or given:
        return train_sam(folder, SamOptions(**given), budget, snap=snap)
    return train_unet(folder, budget, snap=snap)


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

    Only ground that both cover counts. In a mask, 1, 2, 3, 10 and 255 are water, and 4 is left out.
    `gcps`, `height` and `dem` place the first input that is a mask.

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
    black: bool | None = None,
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

    Only ground that both cover counts. Scans are read as by `run`, and `gcps` places the first. A stream that
    the other scan prints in any ink has persisted. Where that scan cannot tell, the change is unknown.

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
    black : bool, optional
        Whether streams may be printed in black, on both scans.
    model : path or Model, optional
        A model from `train`, to find water with.
    prompts : path, GeoDataFrame or sequence of Prompt, optional
        Marks of water or not on the first scan. The colours that they switch serve for the second too.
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
    from layermill.water.dates.alignment import align_dates
    from layermill.water.dates.differences import change_codes, tolerance_in_pixels

    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise OptionError(f"`tolerance` must be a distance of 0 or more, not {tolerance}.")
    finding = {
        "method": method,
        "black": black,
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
    read_scan = partial(run, jobs=jobs, executor=executor, progress=progress)
    earlier, later = read_dates(before, after, read_scan, finding, runner)
    pair = align_dates(earlier, later, runner, align=align)
    tolerance_px = tolerance_in_pixels(pair, tolerance)
    codes = change_codes(pair, tolerance_px, runner)
    provenance = Provenance.of("water change", before, after, tolerance=tolerance, align=align, **finding)
    return Change(pair, codes, tolerance_px, provenance, runner)
