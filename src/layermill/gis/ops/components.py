"""Connected patches of equal value, found tile by tile and joined across tile edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import LookedUp, Plane, Slices, new_plane
from layermill.gis.tiles import Window, tiles, tiles_under


@dataclass(frozen=True)
class Components:
    """The connected patches of a plane.

    Parameters
    ----------
    ids : Plane
        Each pixel's patch, numbered from 1. 0 is the background.
    values : ndarray
        Each patch's value, indexed by id.
    sizes : ndarray
        Each patch's number of pixels, indexed by id. The background's is given as 0.
    """

    ids: Plane
    values: np.ndarray
    sizes: np.ndarray

    @property
    def count(self) -> int:
        """The number of patches."""
        return len(self.sizes) - 1


@dataclass(frozen=True, eq=False)
class _Pieces(LookedUp):
    """Patch ids, looked up from the pieces of patches that each tile has numbered from 1.

    `spans` holds each tile's part of the table, by the tile's top and left.
    """

    spans: dict[tuple[int, int], slice]

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        values = np.full(window.shape, self.table[0], self.table.dtype)
        for tile, part in tiles_under(window):
            if span := self.spans.get((tile.top, tile.left)):
                table = np.concatenate([self.table[:1], self.table[span]])
                values[part.within(window)] = table.take(self.ids[part.slices])
        return values


class Labelled(NamedTuple):
    """The patches of one array. `values` and `sizes` start with those of id 1."""

    ids: np.ndarray
    values: np.ndarray
    sizes: np.ndarray


class _Seams:
    """Collects the pairs of pieces that touch across tile edges, as the tiles come row by row."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._above = np.zeros(shape[1], np.int32)  # the bottom edges of the tiles above
        self._beside = np.zeros(shape[0], np.int32)  # the right edges of the tiles to the left
        self.pairs = [np.empty((0, 2), np.int32)]

    def add(self, tile: Window, ids: np.ndarray, earlier_pieces: int) -> None:
        def renumbered(edge: np.ndarray) -> np.ndarray:
            return np.where(edge > 0, edge + earlier_pieces, 0)

        rows, columns = tile.slices
        for outside, inside in ((self._above[columns], ids[0]), (self._beside[rows], ids[:, 0])):
            seam = np.column_stack([outside, renumbered(inside)])
            self.pairs.append(seam[seam.all(axis=1)])
        self._above[columns] = renumbered(ids[-1])
        self._beside[rows] = renumbered(ids[:, -1])

    def add_empty(self, tile: Window) -> None:
        rows, columns = tile.slices
        self._above[columns] = 0
        self._beside[rows] = 0


def label_components(plane: Plane, runner: Runner | None = None) -> Components:
    """Find the 4-connected patches of each value but 0.

    Parameters
    ----------
    plane : Plane
        Booleans or integers, of any size.
    runner : Runner, optional
        Where tiles are labelled.

    Returns
    -------
    Components
    """
    dtype = plane[:1, :1].dtype
    pieces = new_plane((plane.shape[0], plane.shape[1]), np.int32)

    def label_tile(tile: Window) -> Labelled | None:
        pixels = plane[tile.slices]
        if not pixels.any():
            return None
        labelled = label_array(pixels)
        pieces[tile.slices] = labelled.ids
        return labelled

    values = [np.zeros(1, dtype)]
    sizes = [np.zeros(1, np.int64)]
    spans = {}
    seams = _Seams(plane.shape)
    count = 0
    windows = tiles(plane.shape)
    outcomes = (runner or Runner()).local.map(label_tile, windows, "Joining patches")
    for tile, labelled in zip(windows, outcomes, strict=True):
        if labelled is None:
            seams.add_empty(tile)
            continue
        seams.add(tile, labelled.ids, count)
        values.append(labelled.values.astype(dtype))
        sizes.append(labelled.sizes)
        spans[tile.top, tile.left] = slice(count + 1, count + 1 + len(labelled.sizes))
        count += len(labelled.sizes)

    piece_values = np.concatenate(values)
    pairs = np.concatenate(seams.pairs)
    is_same_value = piece_values[pairs[:, 0]] == piece_values[pairs[:, 1]]
    patch_of_piece = connected_components(count + 1, pairs[is_same_value])
    patch_values = np.zeros(patch_of_piece.max() + 1, dtype)
    patch_values[patch_of_piece] = piece_values
    patch_sizes = np.bincount(patch_of_piece, np.concatenate(sizes)).astype(np.int64)
    return Components(_Pieces(pieces, patch_of_piece, spans), patch_values, patch_sizes)


def label_array(pixels: np.ndarray) -> Labelled:
    """Find the 4-connected patches of each value but 0 in a small array, numbered in reading order."""
    ids = np.array(pixels, np.int32, order="C")
    values, sizes = _label_in_place(ids.reshape(-1), ids.shape[1])
    return Labelled(ids, values[1:], sizes[1:])


def connected_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Find the connected groups of a graph's nodes.

    Parameters
    ----------
    count : int
        The number of nodes.
    pairs : ndarray of shape (n, 2)
        The nodes that each edge links, counted from 0.

    Returns
    -------
    ndarray of int32
        Each node's group. Groups are numbered from 0 in the order of their first node.
    """
    if not len(pairs):
        return np.arange(count, dtype=np.int32)
    if np.min(pairs) < 0 or np.max(pairs) >= count:  # the kernel trusts them
        raise ValueError(f"An edge links a node that is not among the {count}.")
    return _connect(count, np.ascontiguousarray(pairs, np.int32))


# The kernels below keep a disjoint-set forest, in which a node's parent is never above it. They stand in
# for scikit-image's and SciPy's routines, which hold the GIL and take long to import.


@inline
def _root(parents: np.ndarray, node: np.int32) -> np.int32:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@inline
def _unite(parents: np.ndarray, one: np.int32, other: np.int32) -> None:
    one = _root(parents, one)
    other = _root(parents, other)
    if one < other:
        parents[other] = one
    else:
        parents[one] = other


@inline
def _number_groups(parents: np.ndarray, count: int) -> int:
    """Replace the first `count` parents by group numbers, and count the groups."""
    groups = 0
    for node in range(count):
        is_root = parents[node] == node
        parents[node] = groups if is_root else parents[parents[node]]
        groups += is_root
    return groups


@kernel
def _connect(count: int, pairs: np.ndarray) -> np.ndarray:
    parents = np.empty(count, np.int32)
    for node in range(count):
        parents[node] = node
    for edge in range(len(pairs)):
        _unite(parents, pairs[edge, 0], pairs[edge, 1])
    _number_groups(parents, count)
    return parents


@inline
def _find_runs(flat: np.ndarray, width: int, starts: np.ndarray) -> int:
    """Note where each run of one value along a row starts, after an empty run 0, and count the runs."""
    starts[0] = 0
    runs = 1
    for row_start in range(0, len(flat), width):
        row = flat[row_start : row_start + width]
        starts[runs] = row_start
        runs += 1
        for column in range(1, width):
            if row[np.uint64(column)] != row[np.uint64(column - 1)]:
                starts[runs] = row_start + column
                runs += 1
    starts[runs] = len(flat)
    return runs


@kernel
def _label_in_place(flat: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Replace the values of rows of `width` pixels by patch ids. Return each id's value and size."""
    starts = np.empty(len(flat) + 2, np.int64)
    runs = _find_runs(flat, width or 1, starts)
    patch_of_run = np.empty(runs, np.int32)
    patch_of_run[0] = 0
    above = 1  # the first run that may touch the current one from the row before
    for run in range(1, runs):
        value = flat[starts[run]]
        patch_of_run[run] = run if value else 0
        while starts[above + 1] <= starts[run] - width:
            above += 1
        touching = above
        while value and starts[touching] < starts[run + 1] - width:
            if flat[starts[touching]] == value:
                _unite(patch_of_run, np.int32(touching), np.int32(run))
            touching += 1
    count = _number_groups(patch_of_run, runs)
    values = np.empty(count, np.int32)
    sizes = np.empty(count, np.int64)
    for patch in range(count):
        sizes[patch] = 0
    for run in range(1, runs):
        patch = patch_of_run[run]
        values[patch] = flat[starts[run]]
        sizes[patch] += starts[run + 1] - starts[run]
        for pixel in range(starts[run], starts[run + 1]):
            flat[np.uint64(pixel)] = patch
    return values, sizes
