"""Windows on a pixel grid, and the one way of cutting a grid into tiles."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

TILE = 512

Shape = tuple[int, int]


class Window(NamedTuple):
    """Rows `top` up to `bottom` and columns `left` up to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        return cls(0, 0, shape[0], shape[1])

    @classmethod
    def of_slices(cls, slices: tuple[slice, slice], shape: tuple[int, ...]) -> "Window":
        top, bottom, _ = slices[0].indices(shape[0])
        left, right, _ = slices[1].indices(shape[1])
        return cls(top, left, bottom, right)

    @property
    def shape(self) -> Shape:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.top, self.bottom), (self.left, self.right)

    def overlap(self, other: "Window") -> "Window":
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, max(bottom, top), max(right, left))

    def grown(self, margin: int, limit: tuple[int, ...]) -> "Window":
        """This window with a margin all round, as far as a grid of shape `limit` reaches."""
        wider = Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)
        return wider.overlap(Window.whole(limit))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The slices that cut this window out of an array that holds `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)

    def split(self, size: int = TILE) -> list["Window"]:
        """Tiles that cover this window exactly once, row by row."""
        return [
            Window(top, left, min(top + size, self.bottom), min(left + size, self.right))
            for top in range(self.top, self.bottom, size)
            for left in range(self.left, self.right, size)
        ]


def tiles(shape: tuple[int, ...], size: int = TILE) -> list[Window]:
    """Tiles that cover a grid exactly once, row by row."""
    return Window.whole(shape).split(size)


def spans(count: int, size: int) -> list[slice]:
    """Slices that cover `count` items exactly once, `size` at a time."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def tiles_under(window: Window) -> Iterator[tuple[Window, Window]]:
    """Each full-sized tile that the window touches, and the part that they share."""
    for top in range(window.top // TILE * TILE, window.bottom, TILE):
        for left in range(window.left // TILE * TILE, window.right, TILE):
            tile = Window(top, left, top + TILE, left + TILE)
            yield tile, tile.overlap(window)


def by_tile(shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> list[tuple[Window, np.ndarray]]:
    """The tiles that hold some of these pixels, each with the indices of those that it holds."""
    every, numbers = tiles(shape), rows // TILE * math.ceil(shape[1] / TILE) + columns // TILE
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return [(every[numbers[group[0]]], group) for group in groups if len(group)]


def sample_tiles(shape: tuple[int, ...], size: int, count: int) -> list[Window]:
    """At most `count` tiles spread over a grid; all of them if it has no more."""
    every = tiles(shape, size)
    if len(every) <= count:
        return every
    # Even steps would land in the same few columns; golden-ratio offsets do not.
    step, golden = len(every) / count, (math.sqrt(5) - 1) / 2
    picks = {int((index + (0.5 + index * golden) % 1) * step) for index in range(count)}
    return [every[pick] for pick in sorted(picks)]


def overview_shape(shape: tuple[int, ...], longest: int) -> Shape:
    """The shape of an overview whose longer side is at most `longest`."""
    factor = max(max(shape[:2]) / longest, 1)
    return max(round(shape[0] / factor), 1), max(round(shape[1] / factor), 1)
