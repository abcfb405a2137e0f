"""The labelled pixels that training uses, and the separate places that they lie in."""

import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, new_plane, values_at
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, tiles
from layermill.learn.classes import CONFLICT, LabelClass, Labels

log = logging.getLogger(__name__)

_MAX_SAMPLES = 20_000
_MIN_PER_CLASS = 400
_BLOCKS_ACROSS = 6
_MIN_BLOCK_PX = 16
# Rules of thumb. Labels are polygons if nearly all lie in patches of 3 x 3 pixels or more. They are a
# wall-to-wall map if there are many patches, and one covers much of the image.
_MIN_POLYGON_PX = 9
_MIN_SHARE_IN_POLYGONS = 0.9
_MAP_PATCH_COUNT = 100
_MAP_PATCH_SHARE = 0.15
# Up to so many separate patches count as places, however small they are.
_MAX_POINT_PLACES = 200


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

    @cached_property
    def places(self) -> np.ndarray:
        """Each sample's place, from 0: its polygon or, among many points or in a sprawling map, its block."""
        if self.by_polygon:
            return np.unique(self.patches, return_inverse=True)[1]
        height = np.ptp(self.rows) + 1.0
        width = np.ptp(self.columns) + 1.0
        side = max(np.sqrt(height * width) / _BLOCKS_ACROSS, _MIN_BLOCK_PX)
        down = (self.rows - self.rows.min()) // side
        across = (self.columns - self.columns.min()) // side
        return np.unique(down * (across.max() + 1) + across, return_inverse=True)[1]

    @cached_property
    def places_of_class(self) -> np.ndarray:
        """The number of places in which each class is labelled."""
        count = len(self.classes)
        return np.bincount(np.unique(self.places * count + self.class_indices) % count, minlength=count)


def draw_samples(labels: Labels, raster: Raster, runner: Runner, seed: int) -> Samples:
    """Take every usable labelled pixel or, of many, a random share that keeps enough of each rare class.

    Parameters
    ----------
    labels : Labels
        Labels on the image's grid.
    raster : Raster
        The image. Labels on its nodata are left out.
    runner : Runner
        Its threads read the tiles.
    seed : int
        The seed of the draw.

    Returns
    -------
    Samples
        Its classes are those that have a usable label.
    """
    survey = _survey_labels(labels, raster, runner)
    counts = survey.counts
    _check_classes(labels, counts[1:], survey.skipped)
    rates = np.maximum(_MAX_SAMPLES / counts.sum(), _MIN_PER_CLASS / counts.clip(1))
    rates = np.where(counts > 0, np.minimum(rates, 1), 0)
    rows, columns, ranks = _draw_pixels(survey, rates, runner, seed)
    weights = 1 / rates[ranks]

    patches = label_components(survey.labelled, runner)  # before masking, which would cut a polygon in two
    patch_ids = values_at(patches.ids, rows, columns)
    patch_sizes = patches.sizes[patch_ids]
    are_polygons = np.average(patch_sizes >= _MIN_POLYGON_PX, weights=weights) > _MIN_SHARE_IN_POLYGONS
    # In a wall-to-wall map, one patch may be most of its class and border on all others.
    is_map = patches.count > _MAP_PATCH_COUNT and patches.sizes.max() > _MAP_PATCH_SHARE * np.prod(
        raster.shape
    )
    return Samples(
        rows=rows,
        columns=columns,
        class_indices=np.cumsum(counts > 0)[ranks] - 1,
        weights=weights,
        patches=patch_ids,
        patch_sizes=patch_sizes,
        classes=tuple(each for each, count in zip(labels.classes, counts[1:], strict=True) if count),
        by_polygon=bool((are_polygons or patches.count <= _MAX_POINT_PLACES) and not is_map),
        counts={"pixels": int(counts.sum()), **survey.skipped},
    )


class _Survey(NamedTuple):
    """The class ranks of all labels and of the usable ones, their tiles, and their counts."""

    labelled: Plane
    usable: Plane
    tiles: dict[Window, int]  # with the number of usable pixels in each
    counts: np.ndarray
    skipped: dict[str, int]


def _survey_labels(labels: Labels, raster: Raster, runner: Runner) -> _Survey:
    labelled = new_plane(raster.shape, np.uint8)
    usable = new_plane(raster.shape, np.uint8)
    counts = np.zeros(len(labels.classes) + 1, np.int64)
    labelled_tiles = {}
    skipped = {
        "features_off_image": labels.off_image,
        "features_without_class": labels.without_class,
        "pixels_in_conflict": 0,
        "pixels_on_nodata": 0,
    }

    def store(tile: Window) -> tuple[Window, np.ndarray, int, int] | None:
        ranks = labels.plane[tile.slices]
        if not ranks.any():
            return None
        valid = raster.valid[tile.slices]
        labelled[tile.slices] = ranks.clip(0)
        usable[tile.slices] = kept = ranks.clip(0) * valid
        in_conflict = np.count_nonzero(ranks == CONFLICT)
        on_nodata = np.count_nonzero(ranks[~valid] > 0)
        return tile, np.bincount(kept.ravel(), minlength=len(counts)), int(in_conflict), int(on_nodata)

    stored = runner.local.map(store, tiles(raster.shape), "Reading labels")
    for tile, tile_counts, in_conflict, on_nodata in filter(None, stored):
        counts[1:] += tile_counts[1:]
        skipped["pixels_in_conflict"] += in_conflict
        skipped["pixels_on_nodata"] += on_nodata
        labelled_tiles[tile] = int(tile_counts[1:].sum())
    return _Survey(labelled, usable, labelled_tiles, counts, skipped)


def _draw_pixels(survey: _Survey, rates: np.ndarray, runner: Runner, seed: int) -> np.ndarray:
    """Draw usable pixels, each class at its own rate. Return their (3, n) rows, columns and class ranks."""
    earlier_pixels = dict(zip(survey.tiles, accumulate(survey.tiles.values(), initial=0), strict=False))

    def draw(tile: Window) -> np.ndarray:
        # Each tile takes its own stretch of one stream of random numbers.
        rng = np.random.Generator(np.random.PCG64(seed).advance(earlier_pixels[tile]))
        usable = survey.usable[tile.slices].ravel()
        pixels = np.flatnonzero(usable > 0)
        taken = pixels[rng.random(len(pixels)) < rates.take(usable.take(pixels))]
        rows, columns = np.divmod(taken, tile.shape[1])
        return np.stack([rows + tile.top, columns + tile.left, usable[taken]])

    return np.hstack(list(runner.pipeline(draw, survey.tiles)))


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
