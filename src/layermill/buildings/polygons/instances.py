"""From maps to single buildings. Tiles are traced while the network draws on, and their pieces joined."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from layermill.buildings.net.targets import Maps
from layermill.buildings.polygons.watershed import Pieces, is_core, pieces_in
from layermill.gis.ops.components import connected_components, label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, values_at
from layermill.gis.tiles import Shape, Window, tiles

SMALLEST_PIXELS = 80
# A flood seldom travels further than this from its core, so tiles agree where they meet.
_MARGIN_CELLS = 24
_TILE_CELLS = 512


@dataclass(frozen=True)
class Instances:
    """Ragged polygons in the view's pixels, how sure the network is of each, and how each lies."""

    polygons: np.ndarray
    confidence: np.ndarray
    directions: np.ndarray


def separate(maps: Maps, shape: Shape, runner: Runner, drawing: Iterable[Window] = ()) -> Instances:
    """The buildings in the maps of a view of `shape`.

    If the maps are still being drawn, row by row, `drawing` yields the cells of each tile that is done.
    """
    quiet, size = Runner(runner.jobs), maps.body.shape
    parts = quiet.map(lambda part: pieces_in(*part, shape), _as_drawn(maps, iter(drawing)), "Tracing")
    pieces = Pieces(*map(np.concatenate, zip(*parts, strict=True)))
    cores = label_components(Computed(size, partial(is_core, maps)), runner)
    buildings = _buildings_of(pieces.polygons, values_at(cores.ids, *pieces.core_cells.T))
    polygons = _united(pieces.polygons, buildings)
    sums = np.zeros((len(polygons), pieces.sums.shape[1]))
    np.add.at(sums, buildings, pieces.sums)
    large = shapely.area(polygons) >= SMALLEST_PIXELS
    body, _, _, cosine, sine = (sums[large, :-1] / np.maximum(sums[large, -1:], 1) / 255).T
    return Instances(polygons[large], body, np.arctan2(sine - 0.5, cosine - 0.5) / 4)


def _as_drawn(maps: Maps, drawing: Iterator[Window]) -> Iterator[tuple[Maps, Window, Window]]:
    """Each tile's maps with their margin, as soon as those are drawn."""
    size, last = maps.body.shape, Window(0, 0, 0, 0)
    for cells in tiles(size, _TILE_CELLS):
        seen = cells.grown(_MARGIN_CELLS, size)
        while last.top < seen.bottom and (last.bottom < seen.bottom or last.right < seen.right):
            last = next(drawing, Window(*size, *size))
        yield Maps(*(plane[seen.slices] for plane in maps)), seen, cells
    next(drawing, None)  # lets it finish


def _buildings_of(polygons: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """Each piece's building. Pieces of one core that share an edge are one."""
    cut = np.flatnonzero(np.bincount(cores)[cores] > 1)
    one, other = cut[shapely.STRtree(polygons[cut]).query(polygons[cut])]
    pairs = np.column_stack([one, other])[(one < other) & (cores[one] == cores[other])]
    return connected_components(len(polygons), pairs[shapely.relate_pattern(*polygons[pairs.T], "****1****")])


def _united(polygons: np.ndarray, buildings: np.ndarray) -> np.ndarray:
    order = np.argsort(buildings, kind="stable")
    _, starts, counts = np.unique(buildings[order], return_index=True, return_counts=True)
    united = polygons[order[starts]]
    for at in np.flatnonzero(counts > 1):
        parts = polygons[order[starts[at] : starts[at] + counts[at]]]
        united[at] = shapely.simplify(shapely.union_all(parts), 0)
    return shapely.orient_polygons(united)
