"""Windows on a pixel grid, and the one way of cutting a grid into tiles."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

#: The side of a tile, in pixels.
TILE = 512
_GOLDEN_SECTION = (math.sqrt(5) - 1) / 2

Shape = tuple[int, int]


class Window(NamedTuple):
    """A rectangle of pixels.

    Parameters
    ----------
    top, left : int
        The first row and column.
    bottom, right : int
        The row and column just past the last.
    """

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        """Make the window that covers a grid of this shape."""
        return cls(0, 0, shape[0], shape[1])

    @classmethod
    def around(cls, rows: np.ndarray, columns: np.ndarray) -> "Window":
        """Make the smallest window that holds some pixels."""
        return cls(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)

    @classmethod
    def of_slices(cls, slices: tuple[slice, slice], shape: tuple[int, ...]) -> "Window":
        """Make the window that row and column slices cut from a grid of this shape."""
        top, bottom, _ = slices[0].indices(shape[0])
        left, right, _ = slices[1].indices(shape[1])
        return cls(top, left, bottom, right)

    @property
    def shape(self) -> Shape:
        """The numbers of rows and columns."""
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index that cuts this window from an array or a plane."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """This window as rasterio takes it."""
        return (self.top, self.bottom), (self.left, self.right)

    def overlap(self, other: "Window") -> "Window":
        """Find the pixels that both windows hold. The result is empty if they do not meet."""
        top = max(self.top, other.top)
        left = max(self.left, other.left)
        bottom = min(self.bottom, other.bottom)
        right = min(self.right, other.right)
        return Window(top, left, max(bottom, top), max(right, left))

    def grown(self, margin: int, limit: tuple[int, ...]) -> "Window":
        """Add `margin` pixels all round, as far as a grid of shape `limit` reaches."""
        wider = Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)
        return wider.overlap(Window.whole(limit))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Give the slices that cut this window out of an array that holds `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        columns = slice(self.left - outer.left, self.right - outer.left)
        return rows, columns

    def split(self, size: int = TILE) -> list["Window"]:
        """Cut this window into tiles of at most `size` pixels a side, row by row."""
        return [
            Window(top, left, min(top + size, self.bottom), min(left + size, self.right))
            for top in range(self.top, self.bottom, size)
            for left in range(self.left, self.right, size)
        ]


def tiles(shape: tuple[int, ...], size: int = TILE) -> list[Window]:
    """Cut a grid into tiles.

    Parameters
    ----------
    shape : tuple of int
        The grid's rows and columns.
    size : int
        The side of a tile in pixels. Those at the right and the bottom may be smaller.

    Returns
    -------
    list of Window
        They cover each pixel once, row by row.
    """
    return Window.whole(shape).split(size)


def spans(count: int, size: int) -> list[slice]:
    """Cut `count` items into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def tiles_under(window: Window) -> Iterator[tuple[Window, Window]]:
    """Yield each full-sized tile that a window touches, with the part that the two share."""
    for top in range(window.top // TILE * TILE, window.bottom, TILE):
        for left in range(window.left // TILE * TILE, window.right, TILE):
            tile = Window(top, left, top + TILE, left + TILE)
            yield tile, tile.overlap(window)


def by_tile(shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> list[tuple[Window, np.ndarray]]:
    """Group scattered pixels by the tile that they lie in.

    Parameters
    ----------
    shape : tuple of int
        The grid's rows and columns.
    rows, columns : ndarray of int
        The pixels.

    Returns
    -------
    list of (Window, ndarray)
        Each tile that holds some of the pixels, with their indices in `rows` and `columns`.
    """
    all_tiles = tiles(shape)
    tiles_across = math.ceil(shape[1] / TILE)
    tile_numbers = rows // TILE * tiles_across + columns // TILE
    order = np.argsort(tile_numbers, kind="stable")
    group_starts = np.flatnonzero(np.diff(tile_numbers[order])) + 1
    groups = np.split(order, group_starts)
    return [(all_tiles[tile_numbers[group[0]]], group) for group in groups if len(group)]


def sample_tiles(shape: tuple[int, ...], size: int, count: int) -> list[Window]:
    """Pick tiles from all over a grid, the same ones each time.

    Parameters
    ----------
    shape : tuple of int
        The grid's rows and columns.
    size : int
        The side of a tile in pixels.
    count : int
        The most tiles to pick.

    Returns
    -------
    list of Window
    """
    all_tiles = tiles(shape, size)
    if len(all_tiles) <= count:
        return all_tiles
    step = len(all_tiles) / count
    picks = set()
    for index in range(count):
        # Even steps would land in the same few columns; golden-section offsets do not.
        offset = (0.5 + index * _GOLDEN_SECTION) % 1
        picks.add(int((index + offset) * step))
    return [all_tiles[pick] for pick in sorted(picks)]


def overview_shape(shape: tuple[int, ...], longest: int) -> Shape:
    """Shrink a shape, keeping its proportions, until no side is over `longest` pixels."""
    factor = max(max(shape[:2]) / longest, 1)
    return max(round(shape[0] / factor), 1), max(round(shape[1] / factor), 1)
