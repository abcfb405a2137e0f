"""The land-use verbs that make, judge and compare maps. Each imports its stages when it is called."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, name_of
from layermill.gis.parallel.blas import one_blas_thread
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import RasterLike
from layermill.gis.verbs import verb
from layermill.landuse.dates.series import has_season
from layermill.landuse.inputs import (
    IMAGE_OPTIONS,
    ImageOptions,
    SegmentsLike,
    documenting,
    in_layer,
    open_image,
)
from layermill.landuse.results import LandUse
from layermill.landuse.rules.parsing import RulesLike, read_rules
from layermill.landuse.segmentation.esp import Numbers

if TYPE_CHECKING:
    from layermill.landuse.change import Change
    from layermill.landuse.map_pairs import MapLike
    from layermill.landuse.model import Model
    from layermill.landuse.sampling import Sample, StrataLike
    from layermill.landuse.scoring import Score
    from layermill.landuse.training import Training
    from layermill.learn.labels import LabelsLike

_TRAIN_OPTIONS = """\
rules : path or list of str, optional
    Lines that reclassify objects, such as ``'water and area_m2 < 500 and touches building: shadow'``.
    The model keeps them.
method : str
    "auto" classifies pixels and lets objects vote. "forest", "knn", "cnn" and "octc" classify objects by
    their features, and "paper" is "octc" with feature selection. The networks need the extra "deep".
select_features : bool
    Keep only the features that best separate the classes. It is not for "auto".
skip_validation : bool
    Save the time that the accuracy figures take. The classes on the map stay the same.
field : str, optional
    The labels' field that holds the class. The default is one with a name such as "class".
scale : float or sequence of float, optional
    Regions merge while that costs less than its square. Several scales give nested levels.
object_size : float or sequence of float, optional
    The mean size of the objects in pixels, in place of `scale`. With neither, the scale is estimated.
segments : path, GeoDataFrame, Segments or ndarray, optional
    Parcels as polygons, which keep their outlines and fields, or object ids from `segment`.
segments_layer : str, optional
    The parcels' layer, in a file that has several.
shape, compactness : float, optional
    As for `segment`. The defaults are 0.1 and 0.5; for "paper" 0.5 and 0.3; and for "auto", unless
    `scale` or `band_weights` is given, 0.3 and 0.5.
band_weights : sequence of float, optional
    As for `segment`. Without these or `scale`, "auto" segments principal components, not bands.
"""


class TrainOptions(ImageOptions, total=False):
    """The options of `train` and `run` that have no fixed default."""

    field: str | None
    layer: str | None
    encoding: str | None
    scale: Numbers | None
    object_size: Numbers | None
    segments: SegmentsLike | None
    segments_layer: str | None
    shape: float | None
    compactness: float | None
    band_weights: Sequence[float] | None


@verb
@documenting(_TRAIN_OPTIONS + IMAGE_OPTIONS)
@one_blas_thread()
def train(
    image: RasterLike,
    *,
    labels: "LabelsLike",
    rules: RulesLike | None = None,
    method: str = "auto",
    select_features: bool = False,
    skip_validation: bool = False,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> "Model":
    """Learn a model from labels, and validate it on ground that was held out.

    Parameters
    ----------
    image : path, list of paths or ndarray
        The image. Several files, or a folder, are its bands. An array is (bands, rows, columns).
    labels : path, GeoDataFrame or ndarray
        Polygons, points, a table of points or a raster, in any CRS, of at least two classes.

    Returns
    -------
    Model
        The model, with its accuracy in `summary`. Save it under any name, and give it to `run`.

    Examples
    --------
    >>> from layermill import landuse
    >>> from layermill.landuse import sample
    >>> model = landuse.train(sample.IMAGE, labels=sample.LABELS)
    >>> model.summary()["validation"]["overall_accuracy"] > 0.7
    True
    >>> model.save("landuse.model")
    """
    from layermill.landuse.mapping import Prepared
    from layermill.landuse.training import Training

    chosen, reading = _split_options(options)
    training = Training(
        method=method,
        select_features=select_features,
        skip_validation=skip_validation,
        device=device,
        seed=seed,
        **chosen,
    )
    runner = Runner(jobs, executor, progress)
    parsed = read_rules(rules)
    raster = open_image(image, season=_learns_season(training), **reading)
    return Prepared.by_training(training, raster, labels, parsed, runner, reading).model


@verb
@documenting(_TRAIN_OPTIONS + IMAGE_OPTIONS)
@one_blas_thread()
def run(
    image: RasterLike,
    *,
    labels: "LabelsLike | None" = None,
    model: "Model | PathLike | None" = None,
    match: bool = False,
    min_area: float | None = None,
    rules: RulesLike | None = None,
    method: str = "auto",
    select_features: bool = False,
    skip_validation: bool = False,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> LandUse:
    """Map land use, learning from labels or applying a model.

    Parameters
    ----------
    image : path, list of paths or ndarray
        The image. Several files, or a folder, are its bands. An array is (bands, rows, columns).
    labels : path, GeoDataFrame or ndarray, optional
        Polygons, points, a table of points or a raster to learn from, as `train` does.
    model : path or Model, optional
        A model from `train`, in place of `labels`. Of the training options, it takes only `segments`.
    match : bool
        Fit the image's bands and tonal range to the model's. Without it, an offset or haze is
        corrected where that is safe, and any other unlike image is refused.
    min_area : float, optional
        Patches under so many square metres join the neighbour that they border most.

    Returns
    -------
    LandUse
        The map, as `polygons`, `codes` and `confidence`, with its `model`. Save it as .tif or .gpkg.

    Examples
    --------
    >>> from layermill import landuse
    >>> from layermill.landuse import sample
    >>> mapped = landuse.run(sample.IMAGE, labels=sample.LABELS, min_area=25)
    >>> round(float(sum(row["share"] for row in mapped.areas)), 6)
    1.0
    >>> mapped.save("map.tif")
    """
    from layermill.landuse.mapping import Prepared
    from layermill.landuse.model import Model
    from layermill.landuse.training import Training

    chosen, reading = _split_options(options)
    training = Training(
        method=method,
        select_features=select_features,
        skip_validation=skip_validation,
        device=device,
        seed=seed,
        **chosen,
    )
    runner = Runner(jobs, executor, progress)
    if (labels is None) == (model is None):
        raise OptionError("Give either `labels` to learn from, or `model` to apply.")
    parsed = read_rules(rules)
    if model is None:
        raster = open_image(image, season=_learns_season(training), **reading)
        prepared = Prepared.by_training(training, raster, labels, parsed, runner, reading)
        recorded = vars(training)
    else:
        loaded = Model.load(model).on_device(device)
        raster = open_image(image, season=has_season(loaded.imagery.bands), **reading)
        prepared = Prepared.for_model(loaded, training, raster, match, parsed, runner, reading)
        recorded = {"segments": training.segments, "device": device}
    provenance = Provenance.of(
        "landuse run",
        raster,
        labels=labels,
        model=model,
        match=match or None,
        trained_on=prepared.model.footprint,
        rules=rules,
        min_area=min_area,
        **recorded,
        **reading,
    )
    return prepared.mapped(provenance, min_area, runner)


def _learns_season(training: "Training") -> bool:
    """A scale and band weights are meant for the bands that the user gave, so none may be added."""
    return training.scale is None and training.band_weights is None


def _split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the options that were given into those for training and those for reading the image."""
    given = {name: value for name, value in options.items() if value is not None}
    reading = {name: given.pop(name) for name in ImageOptions.__annotations__ if name in given}
    if "segments_layer" in given:
        given["segments"] = in_layer(given.get("segments"), given.pop("segments_layer"))
    return given, reading


@verb
def sample(
    result: "StrataLike",
    *,
    points: int | None = None,
    standard_error: float | None = None,
    expected_accuracy: float = 0.8,
    min_points: int = 50,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    **reading: Unpack[ReadOptions],
) -> "Sample":
    """Draw a stratified random sample of a map, from which `score` estimates accuracy and areas.

    ``sample.IMAGE`` and ``sample.LABELS`` are the paths of a small real scene to try the verbs on.

    Parameters
    ----------
    result : LandUse, Change, path, array or GeoDataFrame
        The map. Its classes are the strata. Those of a change map are its transitions, such as
        "forest to water", and "no change".
    points : int, optional
        The size of the sample. Strata share it in proportion to their areas.
    standard_error : float, optional
        The standard error wanted for the overall accuracy, such as 0.01, in place of `points`.
    expected_accuracy : float
        A guess at the map's accuracy, from 0 to 1, for `standard_error`.
    min_points : int
        The fewest points of a rare stratum, as far as `points` allows.
    field : str, optional
        The polygons' class field, if it has no usual name such as ``class``.

    Returns
    -------
    Sample
        Its `points` have an empty `class` to fill in. Save it as .gpkg.

    Examples
    --------
    >>> import numpy as np
    >>> mapped = np.ones((100, 100), "uint8")
    >>> mapped[:5] = 2
    >>> drawn = layermill.landuse.sample(mapped, points=200)
    >>> drawn.points["stratum"].value_counts().to_dict()
    {'1': 150, '2': 50}
    >>> drawn.save("sample.gpkg")
    """
    from layermill.landuse.sampling import Sample, draw_sample, read_strata

    strata = read_strata(result, reading, field, layer, encoding)
    options: dict[str, Any] = {
        "points": points,
        "standard_error": standard_error,
        "expected_accuracy": expected_accuracy,
        "min_points": min_points,
        "seed": seed,
    }
    provenance = Provenance.of("landuse sample", result, field=field, layer=layer, **options, **reading)
    return Sample(draw_sample(strata, Runner(jobs), **options), strata, provenance)


_DEMO = Path(__file__).parents[1] / "samples" / "landuse"
vars(sample).update(IMAGE=_DEMO / "naip.tif", LABELS=_DEMO / "labels.geojson")


@verb
def score(
    result: "StrataLike",
    *,
    truth: "LabelsLike",
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    jobs: int | None = None,
    **reading: Unpack[ReadOptions],
) -> "Score":
    """Score a map against labels that it did not learn from, or against a `sample` that has been judged.

    Only ground that both cover counts. Classes are matched by name in any letter case, or else by code.
    `gcps`, `height` and `dem` place the first input that is a raster.

    Parameters
    ----------
    result : LandUse, path, array or GeoDataFrame
        The map, as a raster of class codes or as polygons.
    truth : path, array or GeoDataFrame
        The true classes, as a raster, polygons or points, in any CRS. Points with `stratum` and `weight`
        are a probability sample, which can also score a change map.
    field : str, optional
        The truth's class field, if it has no usual name such as ``class``.
    layer : str, optional
        The truth's layer, in a file that has several.
    encoding : str, optional
        The encoding of the truth's text, such as ``'gbk'``.

    Returns
    -------
    Score
        The overall accuracy with its 95% interval, kappa, and the confusion matrix. A sample also gives
        `areas`, adjusted for the map's errors. `basis` says what the truth was.

    Examples
    --------
    >>> import numpy as np
    >>> truth = np.ones((40, 40), "uint8")
    >>> truth[:, 20:] = 2
    >>> mapped = truth.copy()
    >>> mapped[:, 20:24] = 1
    >>> layermill.landuse.score(mapped, truth=truth).summary()["overall_accuracy"]
    0.9
    """
    from layermill.landuse.scoring import score_map

    provenance = Provenance.of("landuse score", result, truth, field=field, layer=layer, **reading)
    return score_map(
        result, truth, provenance, reading, Runner(jobs), field=field, layer=layer, encoding=encoding
    )


@verb
@documenting(IMAGE_OPTIONS)
@one_blas_thread()
def change(
    before: "MapLike",
    after: "MapLike",
    *,
    labels: "LabelsLike | None" = None,
    labels_after: "LabelsLike | None" = None,
    mask_after: Any = None,
    align: bool = True,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> "Change":
    """Say what each class became, between two images that have labels, or between two maps.

    Images are registered, normalised on unchanged ground and segmented together. A change is reported only
    where they differ and both classes are sure. Between maps, an error in either also shows as change.

    Only ground that both cover counts. Classes are matched by name in any letter case, or else by code.
    `gcps`, `height` and `dem` place the first input that is a raster.

    Parameters
    ----------
    before, after : path, array, LandUse or GeoDataFrame
        Two images of the same bands or, without labels, two maps as class codes or polygons. In any CRS.
    labels, labels_after : path, GeoDataFrame or ndarray, optional
        The labels of the first image and of the second. One is enough: they carry over where nothing changed.
    mask_after : path, GeoDataFrame or ndarray, optional
        Cloud in the second image, as `mask` is for the first.
    align : bool
        Remove the shift between the dates, and refuse dates that do not match. False trusts their places.
    field : str, optional
        The class field of the labels or the maps, if it has no usual name such as ``class``.

    Returns
    -------
    Change
        The area of each transition in square metres (or pixels, if not placed), the changed patches and,
        from images, the uncertain ones.

    Examples
    --------
    >>> import numpy as np
    >>> before = np.ones((40, 40), "uint8")
    >>> after = before.copy()
    >>> after[:10, :10] = 2
    >>> found = layermill.landuse.change(before, after)
    >>> found.table
      from_class to_class  area_m2
    0          1        1   1500.0
    1          1        2    100.0
    >>> found.save("from_to.csv")
    """
    from layermill.landuse.change import Change, find_transitions
    from layermill.landuse.dates.maps import aligned_maps
    from layermill.landuse.two_dates import compare_images, compare_maps, open_dates

    runner = Runner(jobs, progress=progress)
    naming: dict[str, Any] = {"field": field, "layer": layer, "encoding": encoding}
    from_images = labels is not None or labels_after is not None
    if from_images:
        before, after = open_dates(before, after, mask_after, reading)
        label_options = {**naming, "crs": reading.get("crs")}
        ground, classes = compare_images(
            before, after, (labels, labels_after), label_options, runner, seed, align
        )
    else:
        ground, classes = compare_maps(before, after, {**reading, "mask_after": mask_after}, **naming)
        if align:
            ground = aligned_maps(
                ground, (name_of(before, "The first map"), name_of(after, "the second")), runner
            )
    transitions = find_transitions(ground, classes, runner)
    given = {"labels": labels, "labels_after": labels_after, "mask_after": mask_after, "align": align}
    provenance = Provenance.of("landuse change", before, after, **given, **naming, **reading)
    return Change(transitions, classes, ground.grid, provenance, runner, from_images)
