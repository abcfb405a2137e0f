"""Connected patches of equal value, found tile by tile and joined across tile edges."""

from dataclasses import dataclass

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import LookedUp, Plane, Slices, new_plane
from layermill.gis.tiles import Window, tiles, tiles_under


@dataclass(frozen=True)
class Components:
    """`ids` numbers the patches from 1. `values` and `sizes` are indexed by id; id 0 is the background."""

    ids: Plane
    values: np.ndarray
    sizes: np.ndarray

    @property
    def count(self) -> int:
        return len(self.sizes) - 1


@dataclass(frozen=True, eq=False)
class _Pieces(LookedUp):
    """Each tile numbers its own pieces from 1. `spans` has their places in the table, by its top and left."""

    spans: dict[tuple[int, int], slice]

    def __getitem__(self, slices: Slices) -> np.ndarray:
        window = Window.of_slices(slices, self.shape)
        values = np.full(window.shape, self.table[0], self.table.dtype)
        for tile, part in tiles_under(window):
            if span := self.spans.get((tile.top, tile.left)):
                table = np.concatenate([self.table[:1], self.table[span]])
                values[part.within(window)] = table.take(self.ids[part.slices])
        return values


def label_components(plane: Plane, runner: Runner | None = None) -> Components:
    """The 4-connected patches of each value but 0, in a boolean or integer plane."""
    pieces, spans = new_plane((plane.shape[0], plane.shape[1]), np.int32), {}
    values, sizes = [np.zeros(1, plane[:1, :1].dtype)], [np.zeros(1, np.int64)]
    touching, count = [np.empty((0, 2), np.int32)], 0
    above, beside = np.zeros(plane.shape[1], np.int32), np.zeros(plane.shape[0], np.int32)

    def label(tile: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        if not (pixels := plane[tile.slices]).any():
            return None
        found = label_array(pixels)
        pieces[tile.slices] = found[0]
        return found

    windows = tiles(plane.shape)
    labelled = (runner or Runner()).local.map(label, windows, "Joining patches")
    for tile, found in zip(windows, labelled, strict=True):
        rows, columns = tile.slices
        if found is None:
            above[columns] = beside[rows] = 0
            continue
        ids, tile_values, tile_sizes = found
        top, left, bottom, right = ((s + count) * (s > 0) for s in (ids[0], ids[:, 0], ids[-1], ids[:, -1]))
        for seam in (np.column_stack([above[columns], top]), np.column_stack([beside[rows], left])):
            touching.append(seam[seam.all(axis=1)])
        above[columns], beside[rows] = bottom, right
        values.append(tile_values.astype(values[0].dtype))
        sizes.append(tile_sizes)
        spans[tile.top, tile.left] = slice(count + 1, count + 1 + len(tile_sizes))
        count += len(tile_sizes)
    value, pairs = np.concatenate(values), np.concatenate(touching)
    patch = connected_components(count + 1, pairs[value[pairs[:, 0]] == value[pairs[:, 1]]])
    patch_values = np.zeros(patch.max() + 1, value.dtype)
    patch_values[patch] = value
    patch_sizes = np.bincount(patch, np.concatenate(sizes)).astype(np.int64)
    return Components(_Pieces(pieces, patch, spans), patch_values, patch_sizes)


def label_array(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The patches of one small array: their ids from 1, and from id 1 their values and sizes."""
    return _label_tile(np.ascontiguousarray(pixels, np.int32))


def connected_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the connected groups of `count` nodes that (n, 2) `pairs` link, in order of their first node."""
    return _connect(count, np.ascontiguousarray(pairs, np.int32))


@inline
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def _unite(parent: np.ndarray, first: int, second: int) -> None:
    first, second = _root(parent, first), _root(parent, second)
    parent[max(first, second)] = min(first, second)


@kernel
def _number_roots(parent: np.ndarray) -> int:
    """Replace each parent by its group's number. A parent always precedes its children."""
    count = 0
    for node in range(len(parent)):
        is_root = parent[node] == node
        parent[node] = count if is_root else parent[parent[node]]
        count += is_root
    return count


@kernel
def _connect(count: int, pairs: np.ndarray) -> np.ndarray:
    parent = np.empty(count, np.int32)
    for node in range(count):
        parent[node] = node
    for pair in range(len(pairs)):
        _unite(parent, pairs[pair, 0], pairs[pair, 1])
    _number_roots(parent)
    return parent


@kernel
def _label_tile(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width = pixels.shape
    ids, parent, runs = np.zeros((height, width), np.int32), np.zeros(pixels.size + 1, np.int32), 0
    for row in range(height):
        for column in range(width):
            value = pixels[row, column]
            if value == 0:
                continue
            starts = column == 0 or pixels[row, column - 1] != value
            if starts:
                runs += 1
                parent[runs] = runs
            ids[row, column] = runs
            if row and pixels[row - 1, column] == value and (starts or pixels[row - 1, column - 1] != value):
                _unite(parent, runs, ids[row - 1, column])
    count = _number_roots(parent[: runs + 1])
    values, sizes = np.zeros(count, np.int32), np.zeros(count, np.int64)
    for row in range(height):
        for column in range(width):
            patch = ids[row, column] = parent[ids[row, column]]
            values[patch] = pixels[row, column]
            sizes[patch] += 1
    return ids, values[1:], sizes[1:]
