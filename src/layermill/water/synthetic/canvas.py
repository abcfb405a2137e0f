"""The paper that a chip is printed on, and the random choices made while drawing it."""

import functools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from layermill.gis.kernels import kernel

Option = TypeVar("Option")

#: Counts of things are given for a chip of this side, and scaled by area for any other.
USUAL_SIDE = 384


class Chance:
    """Random choices, in the forms that drawing needs."""

    def __init__(self, seed: int, side: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.side = side

    def uniform(self, low: float, high: float) -> float:
        """Return a number between two others."""
        return float(self.rng.uniform(low, high))

    def between(self, low: float, high: float) -> float:
        """Return a size between two others, every ratio being equally likely."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, share: float) -> bool:
        """Return True in a share of the calls."""
        return bool(self.rng.random() < share)

    def pick(self, options: Sequence[Option]) -> Option:
        """Return one of the options."""
        return options[int(self.rng.integers(len(options)))]

    def count(self, *options: float) -> int:
        """Return one of several counts, scaled to the chip's area."""
        return int(self.pick(options) * (self.side / USUAL_SIDE) ** 2 + self.rng.random())

    def colour(self, palette: ArrayLike, spread: float = 0.03) -> np.ndarray:
        """Return an RGB colour near the one given, or near one of a palette's."""
        base = self.rng.choice(np.atleast_2d(palette))
        return np.clip(base + self.rng.normal(0, spread, 3), 0.02, 1).astype(np.float32)

    def spots(self, count: int, where: np.ndarray | None = None) -> np.ndarray:
        """Scatter (x, y) points over the chip, and keep those that fall on the mask `where`."""
        points = self.rng.uniform(0, self.side - 1, (count, 2))
        return points if where is None else points[values_at(where, points)]

    def noise(self, size: float, roughness: float = 0.0) -> np.ndarray:
        """Return a smooth field of variance about 1, with bumps `size` pixels apart and finer ones on top."""
        basis = _smoothing_basis(self.side, int(self.side / size) + 1)
        field = basis @ self.rng.standard_normal((basis.shape[1],) * 2, np.float32) @ basis.T
        if roughness and size > 9:
            field += roughness * self.noise(size / 3, roughness)
        return field

    def patch(self, low: float = -0.6, high: float = 1.2) -> np.ndarray:
        """Return a mask of large blobs, where noise passes a threshold between `low` and `high`."""
        return self.noise(self.between(45, 250), self.uniform(0.05, 0.4)) > self.uniform(low, high)


class Canvas(Chance):
    """Paper with the inks printed so far.

    Attributes
    ----------
    pen : float
        The width of an ordinary line in pixels, which sets the size of every symbol.
    detail : float
        From 0 for an empty countryside to 1 for a crowded one.
    image : ndarray
        (side, side, 3), from 0 to 1.
    """

    def __init__(self, seed: int, side: int) -> None:
        super().__init__(seed, side)
        self.pen = self.between(1.1, 2.9)
        self.detail = self.uniform(0.25, 1)
        self.image = np.ones((side, side, 3), np.float32)
        wear = self.between(0.02, 0.17) * (0.7 * self.noise(3) + self.noise(36))
        self._uptake = np.clip(1.12 + wear, 0.3, 1.3)
        self._opacity = self.uniform(0, 0.5)

    def shows(self, share: float) -> bool:
        """Return whether to draw a feature that a share of the most crowded maps have."""
        return self.chance(share * self.detail)

    def spaced(self, spacing: float, where: np.ndarray) -> np.ndarray:
        """Return points on the mask `where` that keep clear of each other, about `spacing` pens apart."""
        pitch = spacing * self.pen
        steps = np.arange(0, self.side, pitch)
        points = np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2)
        planted = spacing > 6 and self.chance(0.25)
        points += self.rng.uniform(0, pitch * (0.05 if planted else 0.7), points.shape)
        return points[values_at(where, points)]

    def plate(self) -> np.ndarray:
        """Return an empty printing plate: the share of each pixel that is inked."""
        return np.zeros((self.side, self.side), np.float32)

    def print(self, plate: np.ndarray, ink: np.ndarray, strength: float = 1.0) -> None:
        """Print a plate in an ink, given as its colour on white paper."""
        cover = np.multiply(plate, self._uptake * strength, dtype=np.float32)
        _overprint(self.image, cover, ink.astype(np.float32), self._opacity)

    def erase(self, plate: np.ndarray) -> None:
        """Bring back bare paper."""
        _overprint(self.image, plate.astype(np.float32), np.ones(3, np.float32), 1.0)


def values_at(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a square field's values at the pixels nearest to (x, y) points."""
    columns, rows = np.clip(np.rint(points), 0, len(field) - 1).astype(int).T
    return field[rows, columns]


@functools.cache
def _smoothing_basis(side: int, cells: int) -> np.ndarray:
    """Return the (pixels, knots) weights that blend random knots into a smooth curve of unit variance."""
    offsets = np.linspace(0, cells, side)[:, None] - np.arange(-1, cells + 2)
    # Far weights are cut to 0, because denormal numbers make the product many times slower.
    weights = np.exp(-1.2 * offsets**2) * (np.abs(offsets) < 3)
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


@kernel
def _overprint(image: np.ndarray, cover: np.ndarray, ink: np.ndarray, opacity: float) -> None:
    """Multiply the image by an ink, which also hides the share `opacity` of what lies below."""
    for row in range(cover.shape[0]):
        for column in range(cover.shape[1]):
            share = min(cover[row, column], 1.0)
            if share > 0:
                for band in range(3):
                    below = image[row, column, band]
                    inked = (below + (1 - below) * opacity) * ink[band]
                    image[row, column, band] = below + share * (inked - below)
