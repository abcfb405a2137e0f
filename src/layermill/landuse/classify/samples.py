"""The labelled pixels that training uses, and the folds that validate it on separate ground."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import new_plane, values_at
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Window, tiles
from layermill.learn.labels import CONFLICT, LabelClass, Labels
from layermill.learn.splits import group_folds

log = logging.getLogger(__name__)

_MOST_SAMPLES = 20_000
_LEAST_PER_CLASS = 400
_BLOCKS_ACROSS = 6
#: Training pixels this near a held-out one sit out its fold.
BUFFER_PX = 3


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class Samples:
    """Labelled pixels. Each stands for `weights` of them and lies in a patch of `patch_sizes` pixels."""

    rows: np.ndarray
    columns: np.ndarray
    class_indices: np.ndarray  # positions in `classes`
    weights: np.ndarray
    patches: np.ndarray
    patch_sizes: np.ndarray
    classes: tuple[LabelClass, ...]
    by_polygon: bool
    counts: dict[str, int]
    validates: bool = True

    @property
    def groups(self) -> np.ndarray:
        """What validation holds out whole: each polygon or, for points and for sprawling maps, blocks."""
        if self.by_polygon:
            return self.patches
        side = max(np.sqrt((np.ptp(self.rows) + 1.0) * (np.ptp(self.columns) + 1)) / _BLOCKS_ACROSS, 16)
        down, across = ((axis - axis.min()) // side for axis in (self.rows, self.columns))
        return (down * (across.max() + 1) + across).astype(np.int64)

    @property
    def everything(self) -> Fold:
        """The fold that the model itself learns from."""
        return Fold(np.arange(len(self.class_indices)), np.empty(0, np.intp))

    def folds(self, count: int, seed: int) -> list[Fold]:
        """A sample is held out only where its class is left in training, so some may never be."""
        from scipy.spatial import KDTree

        if not self.validates:
            return []
        groups = self.groups
        xy = np.column_stack([self.columns, self.rows])
        folds = []
        lone = [
            each for each in np.unique(self.class_indices) if np.ptp(groups[self.class_indices == each]) == 0
        ]
        numbers = np.where(
            np.isin(self.class_indices, lone), -1, group_folds(self.class_indices, groups, count, seed)
        )
        for number in np.unique(numbers[numbers >= 0]):
            held = numbers == number
            train = np.isinf(KDTree(xy[held]).query(xy, distance_upper_bound=BUFFER_PX + 0.01)[0])
            held &= np.isin(self.class_indices, self.class_indices[train])
            if held.any() and len(np.unique(self.class_indices[train])) > 1:
                folds.append(Fold(np.flatnonzero(train), np.flatnonzero(held)))
        return folds


def draw_samples(labels: Labels, raster: Raster, runner: Runner, seed: int) -> Samples:
    """Every usable labelled pixel or, of many, a random share that keeps enough of each rare class."""
    labelled, usable = (new_plane(raster.shape, np.uint8) for _ in range(2))
    size = len(labels.classes) + 1
    counts = np.zeros(size, np.int64)
    filled = []
    conflicting = 0
    on_nodata = 0

    def read(tile: Window) -> tuple[Window, np.ndarray, np.ndarray | None]:
        ranks = labels.plane[tile.slices]
        return tile, ranks, raster.valid[tile.slices] if ranks.any() else None

    for tile, ranks, valid in runner.local.map(read, tiles(raster.shape), "Reading labels"):
        if valid is not None:
            labelled[tile.slices] = ranks.clip(0)
            usable[tile.slices] = kept = np.where(valid, ranks.clip(0), 0)
            counts += np.bincount(kept.ravel(), minlength=size)
            conflicting += int(np.sum(ranks == CONFLICT))
            on_nodata += int(np.sum(ranks[~valid] > 0))
            filled.append(tile)
    counts[0] = 0
    skipped = {
        "features_off_image": labels.off_image,
        "features_without_class": labels.without_class,
        "pixels_in_conflict": conflicting,
        "pixels_on_nodata": on_nodata,
    }
    _check_classes(labels, counts[1:], skipped)
    rates = np.minimum(np.maximum(_MOST_SAMPLES / counts.sum(), _LEAST_PER_CLASS / counts.clip(1)), 1) * (
        counts > 0
    )
    rng = np.random.default_rng(seed)
    found = []
    for tile in filled:
        rows, columns = np.nonzero(ranks := usable[tile.slices])
        taken = rng.random(len(rows)) < rates[ranks[rows, columns]]
        found.append(np.stack([rows + tile.top, columns + tile.left, ranks[rows, columns]])[:, taken])
    rows, columns, ranks = np.hstack(found)
    patches = label_components(labelled, runner)  # before masking, which would cut a polygon in two
    patch = values_at(patches.ids, rows, columns)
    in_polygons = np.average(patches.sizes[patch] >= 9, weights=1 / rates[ranks]) > 0.9
    # In a wall-to-wall map, one patch may be most of its class and border on all others.
    sprawling = patches.count > 100 and patches.sizes.max() > 0.15 * np.prod(raster.shape)
    by_polygon = bool(in_polygons and not sprawling)
    class_indices = np.cumsum(counts > 0)[ranks] - 1
    classes = [c for c, n in zip(labels.classes, counts[1:], strict=True) if n]
    tally = {"pixels": int(counts.sum()), **skipped}
    return Samples(
        rows,
        columns,
        class_indices,
        1 / rates[ranks],
        patch,
        patches.sizes[patch],
        tuple(classes),
        by_polygon,
        tally,
    )


def _check_classes(labels: Labels, counts: np.ndarray, skipped: dict[str, int]) -> None:
    present = [each.name for each, count in zip(labels.classes, counts, strict=True) if count]
    losses = listing(f"{count} {what.replace('_', ' ')}" for what, count in skipped.items() if count)
    if not present:
        raise InputError(
            f"{labels.name}: no label lies on a valid pixel of the image (unusable: {losses}). "
            "Check that the labels belong to this image, and their CRS."
        )
    if len(present) == 1:
        raise InputError(
            f"{labels.name}: only one class, '{present[0]}', lies on the image. "
            "Label at least two, or check `field`."
        )
    if any(skipped.values()):
        log.warning("Labels left out: %s.", losses)
    if absent := [each.name for each in labels.classes if each.name not in present]:
        log.warning("Classes with no usable label, which the map cannot show: %s.", listing(absent))
