"""Stratified random sampling of a map: how many points each stratum gets, and where they lie.

The sample size is equation 13 of Olofsson and others (2014), "Good practices for estimating area and
assessing accuracy of land change".
"""

import numpy as np

from layermill.errors import OptionError
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window, tiles

#: A stratum's variance cannot be estimated from fewer points.
FEWEST_POINTS = 2
MAX_POINTS = 1_000_000


def allocate(areas: np.ndarray, pixels: np.ndarray, points: int, minimum: int) -> np.ndarray:
    """Share points among strata in proportion to their areas, with a minimum for rare ones.

    Parameters
    ----------
    areas, pixels : ndarray
        Each stratum's area and its number of pixels, which is the most points that it can take.
    points : int
        The size of the whole sample.
    minimum : int
        The fewest points of a stratum. If `points` cannot give each so many, they get equal shares.

    Returns
    -------
    ndarray
        Each stratum's points. They add up to `points`, unless the map has fewer pixels.
    """
    needed = int(np.minimum(pixels, FEWEST_POINTS).sum())
    if not needed <= points <= MAX_POINTS:
        raise OptionError(
            f"A map of {len(areas)} classes takes a sample of {needed} to {MAX_POINTS:,} points, not "
            f"{points:,}. Change `points` or `standard_error`."
        )
    if points >= pixels.sum():
        return pixels
    floors = np.minimum(pixels, min(minimum, points // len(areas)))
    floors = np.maximum(floors, np.minimum(pixels, FEWEST_POINTS))

    def quotas(points_per_area: float) -> np.ndarray:
        return np.clip(points_per_area * areas / areas.sum(), floors, pixels)

    too_low = 0.0
    enough = 2 * np.max(pixels * areas.sum() / areas)
    while too_low < (middle := (too_low + enough) / 2) < enough:  # bisection spares importing SciPy
        too_low, enough = (middle, enough) if quotas(middle).sum() < points else (too_low, middle)
    exact = quotas(enough)
    counts = np.floor(exact + 1e-6).astype(np.int64)
    largest_remainders = np.argsort(counts - exact, kind="stable")[: points - counts.sum()]
    counts[largest_remainders] += 1
    return counts


def points_for(areas: np.ndarray, standard_error: float, expected_accuracy: float, minimum: int) -> int:
    """Return the sample size that gives the overall accuracy a standard error.

    Points that rare strata get beyond their share do little for that, so they come on top.
    """
    proportional = expected_accuracy * (1 - expected_accuracy) / standard_error**2
    return int(np.ceil(np.maximum(proportional * areas / areas.sum(), minimum).sum()))


def draw_pixels(
    strata: Plane, pixels: np.ndarray, counts: np.ndarray, seed: int, runner: Runner
) -> np.ndarray:
    """Draw distinct pixels at random within each stratum, a tile at a time.

    Parameters
    ----------
    strata : Plane
        Each pixel's stratum, from 1. 0 is off the map.
    pixels, counts : ndarray
        How many pixels each stratum has, and how many to draw.
    seed : int
        The seed of the draw.
    runner : Runner
        Its threads read the tiles.

    Returns
    -------
    ndarray of shape (3, n)
        Rows, columns and strata from 0, in random order, so that an interpreter who stops early has still
        judged a random sample.
    """
    rng = np.random.default_rng(seed)
    # Each stratum's pixels are numbered in the order in which they are read.
    wanted = [rng.choice(total, count, replace=False) for total, count in zip(pixels, counts, strict=True)]
    passed = np.zeros(len(pixels), np.int64)
    drawn = []

    def read(tile: Window) -> tuple[Window, np.ndarray, np.ndarray]:
        values = strata[tile.slices]
        return tile, values, np.bincount(values.ravel(), minlength=len(pixels) + 1)[1:]

    for tile, values, in_tile in runner.pipeline(read, tiles(strata.shape)):
        for stratum in np.flatnonzero(in_tile):
            numbers = wanted[stratum] - passed[stratum]
            numbers = numbers[(numbers >= 0) & (numbers < in_tile[stratum])]
            if len(numbers):
                rows, columns = np.divmod(np.flatnonzero(values == stratum + 1)[numbers], tile.shape[1])
                drawn.append([rows + tile.top, columns + tile.left, np.full(len(rows), stratum)])
        passed += in_tile
    return rng.permutation(np.hstack(drawn), axis=1)
