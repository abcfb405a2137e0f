"""Cross-validation on separate ground: what is held out together, and what comes of holding it out."""

from typing import NamedTuple

import numpy as np

from layermill.gis.tiles import sample_tiles
from layermill.landuse.classify.samples import Samples
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.learn.splits import group_folds

#: Training pixels this near a held-out one sit out its fold.
BUFFER_PX = 3

_MAX_TESTED = 3000
_MIN_TESTED_PER_PLACE = 4
# A patch that holds more of its class than this is cut in two, or its fold would leave little to learn from.
_DOMINANT_SHARE = 0.6
_MIN_CUT_PX = 12
_SURVEY_PIXELS = 1500
_SURVEY_TILE_PX = 256
_SURVEY_TILES = 32


class Fold(NamedTuple):
    """The indices of the samples to learn from, and of those to test on."""

    train: np.ndarray
    held_out: np.ndarray

    @classmethod
    def everything(cls, samples: Samples) -> "Fold":
        """Return the fold that the model itself learns from."""
        return cls(np.arange(len(samples.rows)), np.empty(0, np.intp))


class Trials(NamedTuple):
    """What cross-validation found, beside what the model finds all over the map.

    Attributes
    ----------
    held_out, probabilities : ndarray
        The index of a sample for each time that it was tested, and the (n, classes) result.
    survey_pixels, survey_probabilities : ndarray
        The (2, n) rows and columns of random pixels of the map, and their (n, classes) result.
    """

    held_out: np.ndarray
    probabilities: np.ndarray
    survey_pixels: np.ndarray
    survey_probabilities: np.ndarray

    @classmethod
    def of(
        cls, results: list[tuple[Fold, np.ndarray]], survey: np.ndarray, survey_probabilities: np.ndarray
    ) -> "Trials":
        """Gather the probabilities that each fold gave its held-out samples. There may be no fold."""
        held_out = np.concatenate([np.empty(0, np.intp), *(fold.held_out for fold, _ in results)])
        probabilities = np.vstack([survey_probabilities[:0], *(found for _, found in results)])
        return cls(held_out, probabilities, survey, survey_probabilities)


def make_folds(samples: Samples, count: int, repeats: int, seed: int) -> list[Fold]:
    """Deal the places of each class into folds, several times over.

    A sample is held out only where its class is left in training, so some may never be.

    Parameters
    ----------
    samples : Samples
        The labelled pixels.
    count, repeats : int
        The number of folds, and how often they are dealt.
    seed : int
        The seed of the deals.

    Returns
    -------
    list of Fold
        Each tests a share of its held-out samples, some from every place.
    """
    classes = samples.class_indices
    groups = _groups(samples)
    neighbours = _within_buffer(samples)
    tested = _tested(samples, seed)
    # Each group counts once for each of its classes, so that their sizes do not fix the deal.
    pairs, pair_of_sample = np.unique(groups * len(samples.classes) + classes, return_inverse=True)
    pair_groups, pair_classes = np.divmod(pairs, len(samples.classes))
    has_second_group = np.bincount(pair_classes)[classes] > 1
    folds = []
    for repeat in range(repeats):
        numbers = group_folds(pair_classes, pair_groups, count, seed + repeat)[pair_of_sample]
        for number in np.unique(numbers[has_second_group]):
            held = (numbers == number) & has_second_group
            train = ~held.take(neighbours).any(axis=0)
            # The buffer must not take all that a class has to learn from.
            train |= ~held & ~np.isin(classes, classes[train]) & (samples.places_of_class[classes] > 1)
            held &= tested & np.isin(classes, classes[train])
            if held.any() and len(np.unique(classes[train])) > 1:
                folds.append(Fold(np.flatnonzero(train), np.flatnonzero(held)))
    return folds


def _within_buffer(samples: Samples) -> np.ndarray:
    """Return the (offsets, samples) index of the sample at each offset within the buffer, or else its own."""
    width = samples.columns.max() + 1 + BUFFER_PX
    pixels = samples.rows.astype(np.int64) * width + samples.columns
    order = np.argsort(pixels)
    rising = pixels[order]
    down, across = np.mgrid[-BUFFER_PX : BUFFER_PX + 1, -BUFFER_PX : BUFFER_PX + 1]
    offsets = (down * width + across)[np.hypot(down, across) <= BUFFER_PX]
    wanted = rising + offsets[:, None]
    found = np.searchsorted(rising[:-1], wanted)
    neighbours = np.empty(wanted.shape, np.intp)
    neighbours[:, order] = np.where(rising[found] == wanted, order[found], order)
    return neighbours


def _groups(samples: Samples) -> np.ndarray:
    """Number what is held out whole: each place, or each half of one that dominates its class."""
    groups = 2 * samples.places
    if not samples.by_polygon:
        return groups
    place_px = np.bincount(samples.places, samples.weights)[samples.places]
    class_px = np.bincount(samples.class_indices, samples.weights)[samples.class_indices]
    # A class's only place stays whole: one half would say nothing of the class elsewhere.
    dominant = (place_px > _DOMINANT_SHARE * class_px) & (samples.places_of_class[samples.class_indices] > 1)
    for place in np.unique(samples.places[dominant & (place_px >= _MIN_CUT_PX)]):
        inside = samples.places == place
        along = max(samples.rows[inside], samples.columns[inside], key=np.ptp)
        groups[inside] += along > np.median(along)
    return groups


def _tested(samples: Samples, seed: int) -> np.ndarray:
    """Choose the samples to test, as a mask."""
    in_place = np.bincount(samples.places)[samples.places]
    rates = np.maximum(_MAX_TESTED / len(in_place), _MIN_TESTED_PER_PLACE / in_place)
    return np.random.default_rng(seed).random(len(rates)) < rates


def survey_pixels(hierarchy: Hierarchy, samples: Samples, seed: int) -> np.ndarray:
    """Draw the (2, n) rows and columns of mapped pixels at random. A large map is surveyed in some tiles."""
    rng = np.random.default_rng(seed)
    ids = hierarchy.ids()
    windows = sample_tiles(ids.shape, _SURVEY_TILE_PX, _SURVEY_TILES)
    mapped = [np.flatnonzero(ids[window.slices]) for window in windows]
    rate = _SURVEY_PIXELS / max(sum(map(len, mapped)), 1)
    # One labelled pixel goes first, in case the tiles all fall on nodata.
    drawn = [[samples.rows[:1], samples.columns[:1]]]
    for window, pixels in zip(windows, mapped, strict=True):
        rows, columns = np.divmod(pixels[rng.random(len(pixels)) < rate], window.shape[1])
        drawn.append([rows + window.top, columns + window.left])
    return np.hstack(drawn)
