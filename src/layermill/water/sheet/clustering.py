"""Fuzzy C-means on a colour histogram.

Weighting each distinct colour by its count gives the same objective as clustering every pixel, and a scan
has far fewer colours than pixels.
"""

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline, vectorised

_STARTS = 4
_START_POINTS = 1500
_MAX_ITERATIONS = 300
_TOLERANCE = 1e-5


class Histogram(NamedTuple):
    """The mean colour and the number of the pixels in each bin that has any."""

    colours: np.ndarray
    counts: np.ndarray


class _Solution(NamedTuple):
    centres: np.ndarray
    objective: float


def colour_bins(rgb: np.ndarray, bits: int) -> np.ndarray:
    """Return the histogram bin of each uint8 colour in (3, ...), keeping `bits` of each channel."""
    bins = np.empty(rgb.shape[1:], np.intp)
    _fill_bins(np.ascontiguousarray(rgb).reshape(3, -1), bits, bins.ravel())
    return bins


@in_place
def _fill_bins(rgb: np.ndarray, bits: int, bins: np.ndarray) -> None:
    for pixel in range(len(bins)):
        bins[pixel] = _bin_of(rgb, pixel, bits)


@inline
def _bin_of(rgb: np.ndarray, pixel: int, bits: int) -> int:
    dropped_bits = 8 - bits
    red = rgb[0, pixel] >> dropped_bits
    green = rgb[1, pixel] >> dropped_bits
    blue = rgb[2, pixel] >> dropped_bits
    return (red << bits | green) << bits | blue


def bin_centres(bits: int) -> np.ndarray:
    """Return the colour in the middle of every histogram bin, as (n, 3)."""
    bin_width = 256 >> bits
    positions = np.indices((1 << bits,) * 3).reshape(3, -1).T
    return positions * bin_width + (bin_width - 1) / 2


def histogram(rgb: np.ndarray, bits: int) -> Histogram:
    """Count (3, n) uint8 colours in bins that keep `bits` of each channel."""
    sums = np.zeros((1 << 3 * bits, 3), np.int64)
    counts = np.zeros(len(sums), np.int64)
    _count_colours(np.ascontiguousarray(rgb), bits, sums, counts)
    used = np.flatnonzero(counts)
    return Histogram(sums[used] / counts[used, None], counts[used])


@in_place
def _count_colours(rgb: np.ndarray, bits: int, sums: np.ndarray, counts: np.ndarray) -> None:
    for pixel in range(rgb.shape[1]):
        colour_bin = _bin_of(rgb, pixel, bits)
        counts[colour_bin] += 1
        for channel in range(3):
            sums[colour_bin, channel] += rgb[channel, pixel]


def fuzzy_c_means(
    points: np.ndarray, weights: np.ndarray, clusters: int = 12, fuzziness: float = 2.0, seed: int = 0
) -> np.ndarray:
    """Find the centres c that minimise Bezdek's objective, J = Σⱼ wⱼ Σᵢ uᵢⱼᵐ |xⱼ − cᵢ|².

    A few k-means++ starts are tried on a sample, and the best is refined on all points.

    Parameters
    ----------
    points : (n, 3) array
        The colours x.
    weights : (n,) array
        Their weights w, such as pixel counts.
    clusters : int
        The number of centres.
    fuzziness : float
        The exponent m, above 1.
    seed : int
        The seed of the sample and the starts.

    Returns
    -------
    (clusters, 3) array
        The centres. With fewer points than clusters, the points themselves.
    """
    if len(points) <= clusters:
        return points.astype(float)
    rng = np.random.default_rng(seed)
    drawn = rng.choice(len(points), _START_POINTS, p=weights / weights.sum())
    sample, sample_weights = np.unique(drawn, return_counts=True)
    starts = [_k_means_plus_plus(points, weights, clusters, rng) for _ in range(_STARTS)]
    trials = [_converge(points[sample], sample_weights, start, fuzziness) for start in starts]
    best = min(trials, key=lambda trial: trial.objective)
    return _converge(points, weights, best.centres, fuzziness).centres


def _k_means_plus_plus(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw starting centres, each with odds that grow with its squared distance from those before it.

    scikit-learn has this too, but importing it would take as long as a whole run on a small sheet.
    """
    centres = np.empty((count, 3))
    squared_distances = np.full(len(points), 1e9)
    for centre in centres:
        odds = np.cumsum(weights * squared_distances)
        centre[:] = points[np.searchsorted(odds, rng.random() * odds[-1])]
        offsets = points - centre
        squared_distances = np.minimum(squared_distances, np.einsum("ij,ij->i", offsets, offsets))
    return centres


def _converge(points: np.ndarray, weights: np.ndarray, centres: np.ndarray, fuzziness: float) -> _Solution:
    channels = np.ascontiguousarray(points.T, np.float32)
    weights = weights.astype(np.float32)
    centres = centres.astype(np.float32)
    closeness = np.empty((len(centres), len(points)), np.float32)
    totals, pull = np.empty((2, len(points)), np.float32)
    previous = np.inf
    for _ in range(_MAX_ITERATIONS):
        objective = _iterate(channels, weights, centres, np.float32(fuzziness), closeness, totals, pull)
        if previous - objective <= _TOLERANCE * objective:
            break
        previous = objective
    return _Solution(centres.astype(float), objective)


@in_place
def _iterate(
    channels: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    m: np.float32,
    closeness: np.ndarray,
    totals: np.ndarray,
    pull: np.ndarray,
) -> float:
    """Move the centres once, in place, and return J as it was before.

    The membership uᵢⱼ is point j's closeness to centre i, over its total closeness to all centres.
    The last three arrays are scratch space.
    """
    count = len(weights)
    for point in range(count):
        totals[point] = 0
    for cluster in range(len(centres)):
        _fill_closeness(channels, centres[cluster], m, closeness[cluster])
        for point in range(count):
            totals[point] += closeness[cluster, point]
    for cluster in range(len(centres)):
        _fill_pull(weights, closeness[cluster], totals, m, pull)
        _move_to_weighted_mean(channels, pull, centres[cluster])
    objective = 0.0
    for point in range(count):
        if m == 2:
            objective += weights[point] / totals[point]
        else:
            objective += weights[point] * totals[point] ** (np.float32(1) - m)
    return objective


@inline
def _fill_closeness(channels: np.ndarray, centre: np.ndarray, m: np.float32, closeness: np.ndarray) -> None:
    """Each point's distance from the centre, to the power −2 / (m − 1)."""
    one = np.float32(1)
    x = centre[0]
    y = centre[1]
    z = centre[2]
    for point in range(len(closeness)):
        dx = channels[0, point] - x
        dy = channels[1, point] - y
        dz = channels[2, point] - z
        closeness[point] = one / (dx * dx + dy * dy + dz * dz + np.float32(1e-3))
    if m != 2:
        for point in range(len(closeness)):
            closeness[point] **= one / (m - one)


@inline
def _fill_pull(
    weights: np.ndarray, closeness: np.ndarray, totals: np.ndarray, m: np.float32, pull: np.ndarray
) -> None:
    """Each point's wⱼ uᵢⱼᵐ. The usual m = 2 has its own loop, since a square vectorises."""
    if m == 2:
        for point in range(len(pull)):
            membership = closeness[point] / totals[point]
            pull[point] = weights[point] * (membership * membership)
    else:
        for point in range(len(pull)):
            pull[point] = weights[point] * (closeness[point] / totals[point]) ** m


@vectorised
def _move_to_weighted_mean(channels: np.ndarray, pull: np.ndarray, centre: np.ndarray) -> None:
    total = x = y = z = np.float32(0)
    for point in range(len(pull)):
        total += pull[point]
        x += pull[point] * channels[0, point]
        y += pull[point] * channels[1, point]
        z += pull[point] * channels[2, point]
    if total > 0:
        centre[0] = x / total
        centre[1] = y / total
        centre[2] = z / total
