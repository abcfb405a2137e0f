"""Connected patches of equal value, found tile by tile and joined across tile edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import DiskPlane, LookedUp, Plane, Slices, new_plane
from layermill.gis.tiles import Window, tiles, tiles_under

# A tile is kept as its runs if they are this long on average, which takes half a byte a pixel at most.
_LEAST_RUN_PX = 16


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


class _Runs(NamedTuple):
    """An array of ids as runs along its rows. Run `r` covers the flat indices up to `starts[r + 1]`."""

    width: int
    starts: np.ndarray
    ids: np.ndarray

    def painted(self, rows: slice, table: np.ndarray) -> np.ndarray:
        """Return ``table[ids]`` in some whole rows, as int32."""
        values = np.empty((rows.stop - rows.start, self.width), np.int32)
        pixels = np.array([rows.start, rows.stop], np.int32) * self.width
        first, stop = self.starts.searchsorted(pixels)  # each row starts a run
        of_runs = table.take(self.ids[first:stop]).astype(np.int32)
        _paint(self.starts[first:], of_runs, values.reshape(-1))
        return values


class _TileIds:
    """Each tile's own ids, read within one tile at a time. Most tiles of a mask or a map have few runs."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._runs: dict[tuple[int, int], _Runs] = {}
        self._pixels: np.ndarray | DiskPlane = new_plane((shape[0], shape[1]), np.int32)  # free until written

    def store(self, tile: Window, runs: _Runs, ids: np.ndarray) -> None:
        if len(runs.ids) * _LEAST_RUN_PX <= ids.size:
            self._runs[tile.top, tile.left] = runs._replace(starts=runs.starts.copy(), ids=runs.ids.copy())
        else:
            self._pixels[tile.slices] = ids

    def __getitem__(self, slices: Slices) -> np.ndarray:
        ((tile, part),) = tiles_under(Window.of_slices(slices, self.shape))
        if runs := self._runs.get((tile.top, tile.left)):
            rows, columns = part.within(tile)
            return runs.painted(rows, np.arange(len(runs.ids) + 1))[:, columns]
        return self._pixels[slices]

    def looked_up(self, tile: Window, part: Window, table: np.ndarray) -> np.ndarray:
        """Return ``table[ids]`` in part of a tile. If it can, it looks up each run and not each pixel."""
        runs = self._runs.get((tile.top, tile.left))
        if runs and np.can_cast(table.dtype, np.int32):
            rows, columns = part.within(tile)
            return runs.painted(rows, table)[:, columns]
        return table.take(self[part.slices])


@dataclass(frozen=True, eq=False)
class _Pieces(LookedUp):
    """Patch ids, looked up from the pieces of patches that each tile has numbered from 1.

    `spans` holds each tile's part of the table, by the tile's top and left.
    """

    ids: _TileIds
    spans: dict[tuple[int, int], slice]

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        values = np.full(window.shape, self.table[0], self.table.dtype)
        for tile, part in tiles_under(window):
            if 0 not in part.shape and (span := self.spans.get((tile.top, tile.left))):
                table = np.concatenate([self.table[:1], self.table[span]])
                values[part.within(window)] = self.ids.looked_up(tile, part, table)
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
    pieces = _TileIds(plane.shape)

    def label_tile(tile: Window) -> Labelled | None:
        pixels = plane[tile.slices]
        if not pixels.any():
            return None
        runs, labelled = _label(pixels)
        pieces.store(tile, runs, labelled.ids)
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
    _, labelled = _label(pixels)
    return labelled


def _label(pixels: np.ndarray) -> tuple[_Runs, Labelled]:
    height, width = pixels.shape
    flat = np.array(pixels, np.int32, order="C").reshape(-1)
    starts, patch_of_run = np.empty((2, flat.size + 2), np.int32)
    run_count = _label_runs(flat, width or 1, starts, patch_of_run)
    runs = _Runs(width, starts[1 : run_count + 1], patch_of_run[1:run_count])
    sizes = np.bincount(runs.ids, np.diff(runs.starts), minlength=1).astype(np.int64)
    values = np.zeros(len(sizes), np.int32)
    values[runs.ids] = flat.take(runs.starts[:-1])
    _paint(runs.starts, runs.ids, flat)
    return runs, Labelled(flat.reshape(height, width), values[1:], sizes[1:])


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
    groups, _ = _joined(count, pairs)
    return groups


def spanning_forest(count: int, pairs: np.ndarray) -> np.ndarray:
    """Choose the edges of a graph that close no loop with earlier ones, as Kruskal's algorithm does.

    Parameters
    ----------
    count, pairs
        As for `connected_components`. With the cheapest edges first, the forest is a minimum one.

    Returns
    -------
    ndarray of bool
        Whether each edge is chosen.
    """
    _, is_chosen = _joined(count, pairs)
    return is_chosen


def _joined(count: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups = np.arange(count, dtype=np.int32)
    joins = np.empty(len(pairs), bool)
    if len(pairs):
        if np.min(pairs) < 0 or np.max(pairs) >= count:  # the kernel trusts them
            raise ValueError(f"An edge links a node that is not among the {count}.")
        _connect(groups, np.array(pairs, np.int32, order="C"), joins)
    return groups, joins


# The kernels below keep a disjoint-set forest, in which a node's parent is never above it. They stand in
# for scikit-image's and SciPy's routines, which hold the GIL and take long to import.


@inline
def _root(parents: np.ndarray, node: np.int32) -> np.int32:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@inline
def _unite(parents: np.ndarray, one: np.int32, other: np.int32) -> bool:
    """Join two nodes' groups, and tell whether they were apart."""
    one = _root(parents, one)
    other = _root(parents, other)
    if one < other:
        parents[other] = one
    else:
        parents[one] = other
    return bool(one != other)


@inline
def _number_groups(parents: np.ndarray, count: int) -> None:
    """Replace the first `count` parents by group numbers."""
    groups = 0
    for node in range(count):
        is_root = parents[node] == node
        parents[node] = groups if is_root else parents[parents[node]]
        groups += is_root


@in_place
def _connect(parents: np.ndarray, pairs: np.ndarray, joins: np.ndarray) -> None:
    for edge in range(len(pairs)):
        joins[edge] = _unite(parents, pairs[edge, 0], pairs[edge, 1])
    _number_groups(parents, len(parents))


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


@in_place
def _label_runs(flat: np.ndarray, width: int, starts: np.ndarray, patch_of_run: np.ndarray) -> int:
    """Find the runs in rows of `width` pixels, and the patch of each. Count the runs."""
    runs = _find_runs(flat, width, starts)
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
    _number_groups(patch_of_run, runs)
    return runs


@in_place
def _paint(starts: np.ndarray, values: np.ndarray, flat: np.ndarray) -> None:
    """Fill `flat`, which starts with the first run, with each run's value."""
    for run in range(len(values)):
        value = values[run]
        for pixel in range(starts[run] - starts[0], starts[run + 1] - starts[0]):
            flat[np.uint64(pixel)] = value
