"""How well a land-use map agrees with the truth: any labels, or a probability sample."""

import json
import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely

from layermill.errors import InputError, listing
from layermill.gis.files import OPTIONS_TAG, Provenance, paths_in
from layermill.gis.notes import pass_over
from layermill.gis.ops.common_ground import CommonGround, VectorInput, read_layer
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import values_at
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector.reader import find_field, is_vector, shapes_on_grid
from layermill.landuse import figures
from layermill.landuse.accuracy.assessment import Assessment
from layermill.landuse.accuracy.design import FEWEST_POINTS
from layermill.landuse.accuracy.estimates import Estimates
from layermill.landuse.accuracy.footprint import Footprint, training_share
from layermill.landuse.features.zonal import tally
from layermill.landuse.map_pairs import ClassRaster, read_maps
from layermill.landuse.results import LandUse
from layermill.landuse.sampling import read_strata, scaled_to
from layermill.learn.classes import LabelClass
from layermill.learn.scores import Confusion, accuracy_interval
from layermill.report.page import Page
from layermill.report.result import Result

log = logging.getLogger(__name__)

_BLOCKS_ACROSS = 8
_SMALLEST_BLOCK_PX = 8
# With less of the truth among the training labels, they cannot move a figure by more than a point or two.
_NOTABLE_TRAINING_SHARE = 0.05
# A raster and its polygons differ in area by less than this.
_AREA_TOLERANCE = 0.02


@dataclass(frozen=True, repr=False)
class Score(Result):
    """How well a land-use map agrees with the truth. It saves as JSON.

    Attributes
    ----------
    assessment : Assessment or Estimates
        The confusion matrix and a 95% interval for the overall accuracy. From a sample, also the areas.
    training_share : float or None
        The estimated share of the truth that the model learned from. None if the map does not say.
    """

    title = "Land-use accuracy"
    forms = (".json",)

    assessment: Assessment | Estimates
    provenance: Provenance
    training_share: float | None = None

    @property
    def basis(self) -> str:
        """What the truth was: "probability sample", "training labels" or "labels"."""
        if isinstance(self.assessment, Estimates):
            return "probability sample"
        return "training labels" if (self.training_share or 0) >= _NOTABLE_TRAINING_SHARE else "labels"

    @property
    def caveat(self) -> str | None:
        """Why the figures are not the map's accuracy, if the model learned from the truth."""
        if self.basis != "training labels":
            return None
        return (
            f"About {self.training_share:.0%} of these labels trained the model, so the figures show how "
            "well it fits them, and overstate the map's accuracy. Use landuse sample to measure that."
        )

    def headline(self) -> dict[str, Any]:
        """Return the basis, the accuracies, the confusion matrix and, from a sample, the areas."""
        return {"basis": self.basis, "training_share": self.training_share, **self.assessment.summary()}

    def describe(self, page: Page) -> Page:
        """Add the accuracies and the confusion matrix to a page, and return the page."""
        if isinstance(self.assessment, Estimates):
            return figures.add_estimates(page, self.assessment)
        if self.caveat:
            page.heading("Fit to the training labels").text(self.caveat, warning=True)
        return figures.add_assessment(page, self.assessment)


def score_map(
    result: Any,
    truth: Any,
    provenance: Provenance,
    reading: ReadOptions,
    runner: Runner,
    *,
    field: str | None,
    layer: str | None,
    encoding: str | None,
) -> Score:
    """Score a map in the way that suits the truth. `landuse.score` describes the options."""
    if is_vector(truth):
        truth = read_layer(truth, prefer="landuse", layer=layer, crs=reading.get("crs"), encoding=encoding)
        if _is_sample(truth):
            return Score(estimate(read_strata(result, reading), truth, field or "class", runner), provenance)
    ground, classes = read_maps(
        result, truth, reading, fields=(None, field), layers=(None, None), encodings=(None, None)
    )
    assessment = assess(ground, classes, runner)
    confusion = assessment.confusion
    share = None
    if footprint := _footprint(result):
        share = training_share(
            footprint, ground.second, ground.grid, confusion.classes, confusion.counts.sum()
        )
    score = Score(assessment, provenance, share)
    if score.caveat:
        log.warning("%s", score.caveat)
    return score


def _footprint(result: Any) -> Footprint | None:
    """Find where a map's training labels lay, in the result itself or in its file's record."""
    if isinstance(result, LandUse):
        return result.model.footprint
    paths = paths_in(result)
    if paths and not is_vector(result):
        tags = inspect_raster(result, expand_palette=False).sources[0].tags
    elif paths and paths[0].suffix.lower() == ".gpkg":
        tags = pyogrio.read_info(paths[0], layer=0)["dataset_metadata"] or {}
    else:
        return None
    return json.loads(tags.get(OPTIONS_TAG, "{}")).get("trained_on")


def _is_sample(truth: VectorInput) -> bool:
    fields = {str(name).casefold() for name in truth.features}
    return {"stratum", "weight"} <= fields and bool((shapely.get_dimensions(truth.shapes) == 0).all())


def estimate(mapped: ClassRaster, sample: VectorInput, field: str, runner: Runner) -> Estimates:
    """Read a judged sample against a map.

    Points that are off the map or not judged are passed over, and the others of their stratum stand for them.

    Parameters
    ----------
    mapped : ClassRaster
        The map that was sampled, or another map of that ground.
    sample : VectorInput
        Points with `stratum` and `weight`.
    field : str
        The field that holds their true class.
    runner : Runner
        Its threads measure the map.

    Returns
    -------
    Estimates
    """
    names = [each.name for each in mapped.classes]
    pixels, areas_m2 = (values[1:] for values in tally(mapped.codes, len(names) + 1, mapped.grid, runner))
    points = _read_points(mapped, sample, field)
    _check_frame(mapped, sample, areas_m2.sum())
    if points["stratum"].eq(points["mapped"]).all():
        # The map itself gives the strata's areas, so deleted points do no harm.
        frame_m2 = pd.Series(areas_m2, names)[pixels > 0]
        needed = pd.Series(pixels, names)[pixels > 0]
    else:
        frame_m2 = points.groupby("stratum")["weight"].sum() * areas_m2.sum() / points["weight"].sum()
        needed = points.groupby("stratum").size()
    judged = points[points["truth"] != ""]
    counts = judged.groupby("stratum").size().reindex(needed.index, fill_value=0)
    if len(short := needed.index[counts < needed.clip(upper=FEWEST_POINTS)]):
        raise InputError(
            f"{sample.name}: fewer than {FEWEST_POINTS} points have a '{field}' in these strata: "
            f"{listing(short)}. Fill in the true class of the points."
        )
    pass_over(f"points of {sample.name}", points.index[points["truth"] == ""], f"'{field}' is empty")
    if unmapped := sorted(set(judged["truth"]) - set(names)):
        if not judged["truth"].isin(names).any():
            raise InputError(
                f"No class is in both: {mapped.name} has {listing(names)}, and {sample.name} has "
                f"{listing(unmapped)}. Use the map's names."
            )
        log.warning("Classes that the map lacks, so check their spelling: %s.", listing(unmapped))
    classes = pd.Index([*names, *unmapped])
    strata = frame_m2.index.get_indexer(judged["stratum"])
    return Estimates(
        strata=strata,
        weights_m2=scaled_to(frame_m2.to_numpy(), strata, judged["weight"].to_numpy(float)),
        mapped=classes.get_indexer(judged["mapped"]),
        truth=classes.get_indexer(judged["truth"]),
        classes=tuple(classes),
        mapped_m2=np.pad(areas_m2, (0, len(unmapped))),
        units=mapped.grid.units,
    )


def _read_points(mapped: ClassRaster, sample: VectorInput, field: str) -> pd.DataFrame:
    """Return the `stratum`, `weight`, `truth` and `mapped` class of the points on the map, from 1."""
    features = sample.features

    def column(name: str) -> pd.Series:
        return features[find_field(features, name, sample.name)].reset_index(drop=True)

    xy = shapely.get_coordinates(shapely.centroid(shapes_on_grid(features, mapped.grid)))
    inside = ((xy >= 0) & (xy < mapped.grid.shape[::-1])).all(axis=1)
    ranks = np.zeros(len(xy), int)
    if inside.any():
        columns, rows = xy[inside].astype(int).T
        ranks[inside] = values_at(mapped.codes, rows, columns)
    if not ranks.any():
        raise InputError(f"{sample.name}: no point lies on {mapped.name}. Check the files and their CRS.")
    points = pd.DataFrame(
        {
            "stratum": _as_map_names(column("stratum"), mapped.classes),
            "weight": _as_numbers(column("weight")),
            "truth": _as_map_names(column(field), mapped.classes),
            "mapped": np.array(["", *(each.name for each in mapped.classes)], object)[ranks],
        }
    )
    points.index += 1
    if len(
        broken := points.index[~points["weight"].between(0, np.inf, "neither") | (points["stratum"] == "")]
    ):
        raise InputError(
            f"{sample.name}: these points lack a stratum or a positive weight: {listing(broken)}. "
            "Restore them, or remove points that were added by hand, since those are not random."
        )
    pass_over(f"points of {sample.name}", points.index[ranks == 0], "off the map")
    return points[ranks > 0]


def _as_numbers(values: pd.Series) -> pd.Series:
    """Read a field that a spreadsheet may have saved as text with decimal commas. All else becomes NaN."""
    texts = values.astype("string").str.normalize("NFKC").str.replace(" ", "").str.replace(",", ".")
    return pd.to_numeric(texts, errors="coerce").astype(float)


def _as_map_names(values: pd.Series, classes: tuple[LabelClass, ...]) -> pd.Series:
    """Spell classes as the map does, whether they were given in another letter case or by code."""
    texts = values.astype("string").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True).fillna("")
    keys = texts.str.normalize("NFKC").str.casefold()
    names = pd.Series([each.name for each in classes], dtype="string")
    spellings = dict(zip(keys, texts, strict=True))
    spellings |= {str(each.code): each.name for each in classes}
    spellings |= dict(zip(names.str.normalize("NFKC").str.casefold(), names, strict=True))
    return keys.map(spellings).astype(object)


def _check_frame(mapped: ClassRaster, sample: VectorInput, map_m2: float) -> None:
    """Refuse a map that reaches beyond the ground from which the sample was drawn."""
    if not {"stratum", "stratum_m2"} <= set(sample.features):
        return
    strata_m2 = _as_numbers(sample.features["stratum_m2"])
    frame_m2 = strata_m2.groupby(sample.features["stratum"]).first().sum()
    if map_m2 > (1 + _AREA_TOLERANCE) * frame_m2:
        raise InputError(
            f"{sample.name}: its strata cover only {frame_m2 / map_m2:.0%} of the area of {mapped.name}. "
            "Keep the points of every stratum, and give the same `area` as when they were drawn."
        )


def assess(ground: CommonGround, classes: list[LabelClass], runner: Runner) -> Assessment:
    """Count how a map agrees with the truth. Neighbours err together, so the interval compares blocks.

    Parameters
    ----------
    ground : CommonGround
        The map and then the truth, as `read_maps` gives them.
    classes : list of LabelClass
        The classes that their codes stand for.
    runner : Runner
        Its threads count the blocks.

    Returns
    -------
    Assessment
        The confusion matrix and the interval.
    """
    names = tuple(kind.name for kind in classes)
    side_px = max(int(np.sqrt(np.prod(ground.grid.shape))) // _BLOCKS_ACROSS, _SMALLEST_BLOCK_PX)
    counted = runner.pipeline(partial(_confusion_counts, ground, names), tiles(ground.grid.shape, side_px))
    blocks = np.array([counts for counts in counted if counts.any()])
    sizes = blocks.sum(axis=(1, 2))
    accuracies = np.trace(blocks, axis1=1, axis2=2) / sizes
    interval = accuracy_interval(accuracies, np.arange(len(blocks)), sizes, samples=int(sizes.sum()))
    return Assessment(Confusion(blocks.sum(axis=0), names), interval, len(blocks), "blocks")


def _confusion_counts(ground: CommonGround, names: tuple[str, ...], block: Window) -> np.ndarray:
    with_missing = ("", *names)
    counts = np.zeros((len(with_missing), len(with_missing)), np.int64)
    for tile in block.split():
        truth = ground.second[tile.slices]
        if truth.any():
            counts += Confusion.of(truth, ground.first[tile.slices], with_missing).counts
    return counts[1:, 1:]
