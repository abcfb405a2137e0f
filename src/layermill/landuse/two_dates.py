"""The classes of two dates on common ground: from two images and their labels, or from two maps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import name_of
from layermill.gis.notes import pass_over
from layermill.gis.ops.common_ground import CommonGround, shared_layer
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, looked_up
from layermill.gis.raster.image import Raster
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.tiles import tiles
from layermill.gis.vector.reader import is_vector
from layermill.landuse.change import UNCERTAIN
from layermill.landuse.classify.auto import AutoLearner, train_auto
from layermill.landuse.classify.samples import draw_samples
from layermill.landuse.dates.comparison import Comparison
from layermill.landuse.dates.pair import Pair
from layermill.landuse.features.components import Components
from layermill.landuse.inputs import ImageOptions, open_image
from layermill.landuse.map_pairs import MapLike, read_maps
from layermill.landuse.results import LandUse
from layermill.learn.classes import LabelClass
from layermill.learn.labels import LabelsLike, joint_classes, read_labels


class _Taught(NamedTuple):
    """One date's labels as class positions from 1, and the objects that hold the user's own."""

    ranks: np.ndarray
    own_objects: np.ndarray


def compare_maps(
    before: MapLike, after: MapLike, options: Mapping[str, Any], field: Any, layer: Any, encoding: Any
) -> tuple[CommonGround, list[LabelClass]]:
    """Put two maps on one grid. It takes the options of `change`, and returns as `compare_images` does."""
    reading: Any = {name: value for name, value in options.items() if value is not None}
    if for_images := [f"`{name}`" for name in reading if name not in ReadOptions.__annotations__]:
        raise OptionError(f"Give `labels` to compare images. For two maps, leave out {listing(for_images)}.")
    for source in (before, after):
        if not (is_vector(source) or isinstance(source, LandUse)):
            opened = inspect_raster(source, expand_palette=False, bands=reading.get("bands"))
            if len(opened.bands) > 1:
                raise InputError(
                    f"{opened.name}: has {len(opened.bands)} bands, and a map has one. "
                    "To compare two images, give `labels` or `labels_after`."
                )
    layers = shared_layer(before, after, layer)
    return read_maps(
        before, after, reading, fields=(field, field), layers=layers, encodings=(encoding, encoding)
    )


def open_dates(before: Any, after: Any, mask_after: Any, reading: ImageOptions) -> tuple[Raster, Raster]:
    """Open two images. Control points and `mask` are for the first alone."""
    for source in (before, after):
        if is_vector(source) or isinstance(source, LandUse):
            raise OptionError(
                f"{name_of(source, 'The input')}: is a map. Labels are for comparing two images."
            )
    for_both: Any = {name: value for name, value in reading.items() if name not in ("gcps", "mask")}
    return open_image(before, **reading), open_image(after, **for_both, mask=mask_after)


def compare_images(
    before: Raster,
    after: Raster,
    labels: tuple[LabelsLike | None, LabelsLike | None],
    label_options: Mapping[str, Any],
    runner: Runner,
    seed: int,
    align: bool,
) -> tuple[CommonGround, list[LabelClass]]:
    """Map two dates so that their classes differ only where the ground surely changed.

    Parameters
    ----------
    before, after : Raster
        The images.
    labels : tuple
        The labels of each date. One may be None.
    label_options : mapping
        The options of `read_labels`.
    runner : Runner
        Gives the threads and reports progress.
    seed : int
        The seed of all random choices.
    align : bool
        Whether to register the second image first.

    Returns
    -------
    ground : CommonGround
        Planes that hold 1 for ``classes[0]``, 2 for ``classes[1]`` and so on.
    classes : list of LabelClass
        The labels' classes, and last `UNCERTAIN`.
    """
    planes, classes = _read_both_labels(labels, before, label_options)
    pair = Pair.of(before, after, runner, align)
    comparison = Comparison.of(pair, runner)
    taught = [_carried(own, other, comparison) for own, other in (planes, planes[::-1])]
    probabilities = _classify(pair, comparison, taught, classes, runner, seed)
    verdict = comparison.verdict(probabilities, [each.own_objects for each in taught])
    mapped = []
    for positions in (verdict.before, verdict.after):
        ranks = np.where(verdict.uncertain, len(classes), positions).astype(np.int32) + 1
        ranks[0] = 0
        mapped.append(looked_up(comparison.hierarchy.ids(), ranks))
    uncertain = LabelClass(max(each.code for each in classes) + 1, UNCERTAIN, "#b0b0b0")
    return CommonGround(mapped[0], mapped[1], before.grid), [*classes, uncertain]


def _read_both_labels(
    labels: tuple[LabelsLike | None, LabelsLike | None], before: Raster, options: Mapping[str, Any]
) -> tuple[list[Plane | None], list[LabelClass]]:
    given = [read_labels(source, before.grid, **options) for source in labels if source is not None]
    classes, *tables = joint_classes(given[0], given[-1])
    if any(each.name.casefold() == UNCERTAIN for each in classes):
        raise InputError(
            f"{given[0].name}: '{UNCERTAIN}' is the name for doubtful ground. Rename that class."
        )
    planes = [looked_up(given[end].plane, tables[end]) for end in (0, -1)]
    return [None if source is None else plane for source, plane in zip(labels, planes, strict=True)], classes


def _carried(own: Plane | None, other: Plane | None, comparison: Comparison) -> _Taught:
    """Give a date its own labels, and the other date's where the images do not differ."""
    objects = comparison.hierarchy.ids()
    ranks = np.zeros(objects.shape, np.uint8)
    own_objects = np.zeros(len(comparison.differs), bool)
    for tile in tiles(objects.shape):
        ids = objects[tile.slices]
        if other is not None:
            ranks[tile.slices] = other[tile.slices] * ~comparison.differs[ids]
        if own is not None:
            given = own[tile.slices]
            np.copyto(ranks[tile.slices], given, casting="unsafe", where=given > 0)
            own_objects[ids[given > 0]] = True
    own_objects[0] = False
    return _Taught(ranks, own_objects)


def _classify(
    pair: Pair,
    comparison: Comparison,
    taught: list[_Taught],
    classes: list[LabelClass],
    runner: Runner,
    seed: int,
) -> list[np.ndarray]:
    """Return each date's (ids, classes) probabilities."""
    hierarchy = comparison.hierarchy
    rasters = pair.before, pair.after
    valid = hierarchy.ids()[:, :] > 0
    known = [set(np.flatnonzero(np.bincount(each.ranks[valid])).tolist()) - {0} for each in taught]
    if max(map(len, known)) < 2:
        raise InputError("The labels have fewer than two classes on ground that both dates show. Label more.")
    unseen = [each.name for rank, each in enumerate(classes, 1) if rank not in known[0] | known[1]]
    pass_over("classes", unseen, "no label on ground that both dates show")

    def trained(date: int) -> tuple[AutoLearner, list[int]]:
        """Return a date's learner, and the position in `classes` of each class that it knows."""
        raster = rasters[date]
        samples = draw_samples(read_labels(taught[date].ranks, raster.grid), raster, runner, seed)
        samples = replace(samples, validates=False)
        learner, _ = train_auto(raster, hierarchy, samples, Components.fit(raster), runner, seed)
        return learner, [each.code - 1 for each in samples.classes]

    fitted = {date: trained(date) for date in (0, 1) if len(known[date]) > 1}

    def predicted(teacher: int, date: int) -> np.ndarray:
        learner, columns = fitted[teacher]
        found = np.zeros((len(comparison.differs), len(classes)), np.float32)
        found[1:, columns] = learner.predict_objects(rasters[date], hierarchy, runner)[1][1:]
        return found

    def of_date(date: int) -> np.ndarray:
        """A class whose labelled ground all differs on this date is known only to the other's classifier."""
        other = 1 - date
        if date not in fitted:
            return predicted(other, date)
        own = predicted(date, date)
        lost = sorted(known[other] - known[date])
        if not lost or other not in fitted:
            return own
        borrowed = predicted(other, date)
        return np.where(np.isin(borrowed.argmax(axis=1) + 1, lost)[:, None], borrowed, own)

    return [of_date(0), of_date(1)]
