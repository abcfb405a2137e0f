"""Fuzzy C-means on a colour histogram: the pixels' own objective, at the cost of their distinct colours."""

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import kernel, vectorised

_STARTS = 4
_START_POINTS = 1500
_MAX_ITERATIONS = 300
_TOLERANCE = 1e-5


class Histogram(NamedTuple):
    """The mean colour and the number of the pixels in each bin that has any."""

    colours: np.ndarray
    counts: np.ndarray


def colour_bins(rgb: np.ndarray, bits: int) -> np.ndarray:
    """The bin of each uint8 colour in (3, ...), with `bits` for each channel."""
    bins = np.empty(rgb.shape[1:], np.intp)
    _bin(np.ascontiguousarray(rgb).reshape(3, -1), bits, bins.ravel())
    return bins


@kernel
def _bin(rgb: np.ndarray, bits: int, bins: np.ndarray) -> None:
    for at in range(len(bins)):
        red, green, blue = rgb[0, at] >> (8 - bits), rgb[1, at] >> (8 - bits), rgb[2, at] >> (8 - bits)
        bins[at] = (red << bits | green) << bits | blue


def bin_centres(bits: int) -> np.ndarray:
    """The colour in the middle of every bin, as (n, 3)."""
    side = 256 >> bits
    return np.indices((1 << bits,) * 3).reshape(3, -1).T * side + (side - 1) / 2


def histogram(rgb: np.ndarray, bits: int) -> Histogram:
    """Bin (3, n) uint8 colours."""
    bins = colour_bins(rgb, bits)
    counts = np.bincount(bins)
    used = np.flatnonzero(counts)
    sums = np.column_stack([np.bincount(bins, channel)[used] for channel in rgb])
    return Histogram(sums / counts[used, None], counts[used])


def fuzzy_c_means(
    points: np.ndarray, weights: np.ndarray, clusters: int = 12, fuzziness: float = 2.0, seed: int = 0
) -> np.ndarray:
    """The centres c that minimise J = Σⱼ wⱼ Σᵢ uᵢⱼᵐ |xⱼ − cᵢ|² (Bezdek) for (n, 3) points x.

    The best of a few seeded starts on a sample is refined on all points. With fewer points than
    clusters, the points are the centres.
    """
    if len(points) <= clusters:
        return points.astype(float)
    random = np.random.default_rng(seed)
    drawn, times = np.unique(
        random.choice(len(points), _START_POINTS, p=weights / weights.sum()), return_counts=True
    )
    starts = [_spread_out(points, weights, clusters, random) for _ in range(_STARTS)]
    tried = [_converged(points[drawn], times, start, fuzziness) for start in starts]
    return _converged(points, weights, min(tried, key=lambda trial: trial[1])[0], fuzziness)[0]


def _spread_out(
    points: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Starting centres by k-means++."""
    centres, nearest = np.empty((count, 3)), np.full(len(points), 1e9)
    for centre in centres:
        odds = np.cumsum(weights * nearest)
        centre[:] = points[np.searchsorted(odds, random.random() * odds[-1])]
        nearest = np.minimum(nearest, np.einsum("ij,ij->i", points - centre, points - centre))
    return centres


def _converged(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, fuzziness: float
) -> tuple[np.ndarray, float]:
    channels, masses = np.ascontiguousarray(points.T, np.float32), weights.astype(np.float32)
    centres, last = centres.astype(np.float32), np.inf
    closeness = np.empty((len(centres), len(points)), np.float32)
    for _ in range(_MAX_ITERATIONS):
        objective = _iterate(channels, masses, centres, np.float32(fuzziness), closeness)
        if last - objective <= _TOLERANCE * objective:
            break
        last = objective
    return centres.astype(float), objective


@vectorised
def _moments(channels: np.ndarray, pull: np.ndarray) -> tuple[float, float, float, float]:
    total = first = second = third = np.float32(0)
    for at in range(len(pull)):
        total += pull[at]
        first += pull[at] * channels[0, at]
        second += pull[at] * channels[1, at]
        third += pull[at] * channels[2, at]
    return float(total), float(first), float(second), float(third)


@kernel
def _iterate(
    channels: np.ndarray, weights: np.ndarray, centres: np.ndarray, m: np.float32, closeness: np.ndarray
) -> float:
    """Move the centres once, and return J as it was. uᵢⱼ is dᵢⱼ^(−2/(m−1)) over its sum for all i."""
    count, one = len(weights), np.float32(1)
    totals, pull = np.zeros(count, np.float32), np.empty(count, np.float32)
    for cluster in range(len(centres)):
        x, y, z, near = centres[cluster, 0], centres[cluster, 1], centres[cluster, 2], closeness[cluster]
        for at in range(count):
            dx, dy, dz = channels[0, at] - x, channels[1, at] - y, channels[2, at] - z
            near[at] = one / (dx * dx + dy * dy + dz * dz + np.float32(1e-3))
        for at in range(0 if m == 2 else count):
            near[at] **= one / (m - one)
        for at in range(count):
            totals[at] += near[at]
    for cluster in range(len(centres)):
        for at in range(count if m == 2 else 0):
            pull[at] = weights[at] * (closeness[cluster, at] / totals[at]) ** 2
        for at in range(0 if m == 2 else count):
            pull[at] = weights[at] * (closeness[cluster, at] / totals[at]) ** m
        total, first, second, third = _moments(channels, pull)
        if total > 0:
            centres[cluster, 0], centres[cluster, 1] = first / total, second / total
            centres[cluster, 2] = third / total
    objective = 0.0
    for at in range(count):
        objective += weights[at] / totals[at] if m == 2 else weights[at] * totals[at] ** (one - m)
    return objective
