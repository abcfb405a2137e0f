"""Morphology on the last two axes of masks and uint8 pictures. What lies beyond an array is ignored."""

import math
from functools import reduce

import numpy as np

from layermill.gis.kernels import inline, kernel

PAPER_ITERATIONS = 20

_DIRECTIONS = 12
# So many pixels stay in the processor's nearest cache.
_STRETCH = 8192


def dilated(values: np.ndarray, radius: int) -> np.ndarray:
    return _over_disc(values, radius, 0)


def eroded(values: np.ndarray, radius: int) -> np.ndarray:
    return _over_disc(values, radius, 255)


def _over_disc(values: np.ndarray, radius: int, flipped_bits: int) -> np.ndarray:
    """The greatest value in each disc; with all bits flipped meanwhile, the least."""
    *bands, height, width = values.shape
    inner = np.s_[..., radius + 1 : radius + 1 + height, :width]
    padded, greatest = np.zeros((2, *bands, height + 2 * radius + 2, width + radius), np.uint8)
    np.bitwise_xor(values.view(np.uint8), flipped_bits, out=padded[inner])
    halves = [math.isqrt(radius * radius + radius // 2 - down * down) for down in range(radius + 1)]
    _spread(padded.ravel(), width + radius, np.array(halves), greatest.ravel())
    return (greatest[inner] ^ np.uint8(flipped_bits)).view(values.dtype)


@inline
def _raise_to(target: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = max(target[at], values[at])


@kernel
def _spread(values: np.ndarray, width: int, halves: np.ndarray, greatest: np.ndarray) -> None:
    """Rows lie end to end, so each row of the disc is one long shift. `halves` are those rows' reaches."""
    radius = len(halves) - 1
    margin = radius * width + radius
    for start in range(margin, len(values) - margin, _STRETCH):
        count = min(_STRETCH, len(values) - margin - start)
        widened, half = np.zeros(count, np.uint8), -1
        for down in range(radius, -1, -1):
            while half < halves[down]:
                half += 1
                _raise_to(widened, values[start - half :])
                _raise_to(widened, values[start + half :])
            for first in (start - down * width, start + down * width):
                _raise_to(greatest[first : first + count], widened)


def closed(values: np.ndarray, radius: int) -> np.ndarray:
    return eroded(dilated(values, radius), radius)


def opened(values: np.ndarray, radius: int) -> np.ndarray:
    return dilated(eroded(values, radius), radius)


def blurred(values: np.ndarray, passes: int) -> np.ndarray:
    """uint8 values under a 3 x 3 binomial kernel, `passes` times: a Gaussian of variance `passes / 2`."""
    for _ in range(passes):
        wide = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(1, 1), (1, 1)], "edge").astype(np.uint16)
        wide = wide[..., 1:] + wide[..., :-1]
        wide = wide[..., 1:] + wide[..., :-1]
        wide = wide[..., 1:, :] + wide[..., :-1, :]
        values = ((wide[..., 1:, :] + wide[..., :-1, :] + 8) >> 4).astype(np.uint8)
    return values


def box_mean(values: np.ndarray, radius: int) -> np.ndarray:
    """The mean of uint8 (rows, columns) values over squares. `radius` is at most 7."""
    wide = np.pad(values, radius, "edge").astype(np.uint16)
    (height, width), side = values.shape, 2 * radius + 1
    rows = reduce(np.add, (wide[at : at + height] for at in range(side)))
    return (reduce(np.add, (rows[:, at : at + width] for at in range(side))) // side**2).astype(np.uint8)


def _neighbours(mask: np.ndarray) -> np.ndarray:
    """How many pixels of each 3 x 3 window are set."""
    wide = np.pad(mask.view(np.uint8), 1, "edge")
    wide = wide[:-2] + wide[1:-1] + wide[2:]
    return wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]


def soft_opening(mask: np.ndarray, iterations: int = PAPER_ITERATIONS) -> np.ndarray:
    """The paper's mean-kernel opening: keep pixels in or beside a core where the 3 x 3 mean reaches 4/9."""
    for _ in range(iterations):
        kept = mask & (_neighbours(mask & (_neighbours(mask) >= 4)) > 0)
        if np.array_equal(kept, mask):
            break
        mask = kept
    return mask


def bridged(water: np.ndarray, hidden: np.ndarray, longest: int, bare: int, support: int) -> np.ndarray:
    """Carry water straight on under whatever is printed over it.

    A gap of up to `longest` pixels is filled if all but `bare` of them are `hidden`, and water runs on
    in the same direction at both ends: for the gap's length, but from `support` to 3 x `support` pixels.
    """
    margin = longest + 3 * support + 1
    ground = np.pad(np.where(water, np.uint8(_WATER), hidden.view(np.uint8)), margin)
    angles = np.arange(_DIRECTIONS)[:, None] * np.pi / _DIRECTIONS
    down, across = (np.rint(f(angles) * np.arange(margin)).astype(np.int64) for f in (np.sin, np.cos))
    shores = np.flatnonzero(np.pad(water & (_neighbours(water) < 9), margin))
    result = np.pad(water, margin)
    _bridge(ground.ravel(), shores, down * ground.shape[1] + across, longest, bare, support, result.ravel())
    return result[margin:-margin, margin:-margin]


_BARE, _HIDDEN, _WATER = range(3)


@inline
def _gap(ground: np.ndarray, start: int, ray: np.ndarray, longest: int, bare: int) -> int:
    """The step at which the ray meets water again, or 0."""
    for step in range(1, longest + 1):
        if ground[start + ray[step]] == _WATER:
            return step
        bare -= ground[start + ray[step]] == _BARE
        if bare < 0:
            break
    return 0


@kernel
def _bridge(
    ground: np.ndarray,
    shores: np.ndarray,
    rays: np.ndarray,
    longest: int,
    bare: int,
    support: int,
    result: np.ndarray,
) -> None:
    for start in shores:
        for ray in rays:
            gap = _gap(ground, start, ray, longest, bare)
            runs_on = gap > 1
            for step in range(min(max(gap, support), 3 * support)):
                runs_on = runs_on and ground[start - ray[step]] == ground[start + ray[gap + step]] == _WATER
                if not runs_on:
                    break
            for step in range(gap if runs_on else 0):
                result[start + ray[step]] = True
