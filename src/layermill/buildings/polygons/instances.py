"""From maps to single buildings. Tiles are traced while the network works on, and their pieces joined."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from layermill.buildings.net.targets import BODY, COSINE, MAP_COUNT, SINE, Maps
from layermill.buildings.polygons.watershed import Pieces, is_marker, watershed_tile
from layermill.gis.ops.components import connected_components, label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, values_at
from layermill.gis.tiles import Shape, Window, tiles

#: Smaller buildings are dropped. This is 5 m² at the shipped model's 0.25 m.
SMALLEST_PIXELS = 80
#: A flood seldom travels further than this from its marker, so tiles agree where they meet.
_MARGIN_CELLS = 24
_TILE_CELLS = 512
_SHARE_AN_EDGE = "****1****"  # in DE-9IM: the boundaries meet in a line


@dataclass(frozen=True)
class Instances:
    """Separate buildings, before their outlines are regularised. Each array has one entry a building."""

    #: Outlines that follow the pixels' edges, in the view's pixels.
    polygons: np.ndarray
    #: The mean building probability.
    confidence: np.ndarray
    #: The direction of the walls in radians, up to a quarter turn.
    directions: np.ndarray


def separate_instances(maps: Maps, shape: Shape, runner: Runner, filled: Iterable[Window] = ()) -> Instances:
    """Split the building map into single buildings.

    Parameters
    ----------
    maps : Maps
        The network's maps of a view.
    shape : tuple of int
        The view's rows and columns, in pixels.
    runner : Runner
        Gives the number of threads, and reports progress.
    filled : iterable of Window
        If the maps are still being filled, row by row: the cells of each tile as it is done.

    Returns
    -------
    Instances
    """
    silent = Runner(runner.jobs)
    by_tile = silent.map(lambda tile: watershed_tile(*tile, shape), _when_filled(maps, filled), "Tracing")
    pieces = Pieces(*map(np.concatenate, zip(*by_tile, strict=True)))

    markers = label_components(Computed(maps.body.shape, partial(is_marker, maps)), runner)
    rows, columns = pieces.marker_cells.T
    building_of_piece = _group_pieces(pieces.polygons, values_at(markers.ids, rows, columns))
    polygons = _dissolve(pieces.polygons, building_of_piece)

    large = shapely.area(polygons) >= SMALLEST_PIXELS
    means = _mean_maps(pieces, building_of_piece, len(polygons))[large]
    directions = np.arctan2(means[:, SINE] - 0.5, means[:, COSINE] - 0.5) / 4
    return Instances(polygons[large], means[:, BODY], directions)


def _when_filled(maps: Maps, filled: Iterable[Window]) -> Iterator[tuple[Maps, Window, Window]]:
    """Yield each tile's maps, its window with a margin and its own window, as soon as all that is filled."""
    filling = iter(filled)
    rows, columns = maps.body.shape
    past_the_end = Window(rows, columns, rows, columns)
    latest = Window(0, 0, 0, 0)
    for tile in tiles((rows, columns), _TILE_CELLS):
        context = tile.grown(_MARGIN_CELLS, (rows, columns))
        while not _is_filled(context, latest):
            latest = next(filling, past_the_end)
        yield Maps(*(plane[context.slices] for plane in maps)), context, tile
    next(filling, None)  # lets a generator run to its end


def _is_filled(window: Window, latest: Window) -> bool:
    """Tell whether tiles that are filled row by row cover a window, once they have reached `latest`."""
    in_a_later_row = latest.top >= window.bottom
    return in_a_later_row or (latest.bottom >= window.bottom and latest.right >= window.right)


def _group_pieces(polygons: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Number the buildings of pieces, from 0. Pieces that share a marker and an edge are one building."""
    has_sibling = np.flatnonzero(np.bincount(markers)[markers] > 1)
    one, other = has_sibling[shapely.STRtree(polygons[has_sibling]).query(polygons[has_sibling])]
    siblings = (one < other) & (markers[one] == markers[other])
    pairs = np.column_stack([one, other])[siblings]
    touching = shapely.relate_pattern(*polygons[pairs.T], _SHARE_AN_EDGE)
    return connected_components(len(polygons), pairs[touching])


def _dissolve(polygons: np.ndarray, building_of_piece: np.ndarray) -> np.ndarray:
    """Unite the pieces of each building, leaving no vertex where a tile's edge crossed a straight side."""
    order = np.argsort(building_of_piece, kind="stable")
    _, starts, counts = np.unique(building_of_piece[order], return_index=True, return_counts=True)
    buildings = polygons[order[starts]]
    for building in np.flatnonzero(counts > 1):
        start = starts[building]
        pieces = polygons[order[start : start + counts[building]]]
        buildings[building] = shapely.simplify(shapely.union_all(pieces), 0)
    return shapely.orient_polygons(buildings)


def _mean_maps(pieces: Pieces, building_of_piece: np.ndarray, count: int) -> np.ndarray:
    """Return the mean of each map over each building, from 0 to 1, as (buildings, maps)."""
    sums = np.zeros((count, MAP_COUNT))
    np.add.at(sums, building_of_piece, pieces.map_sums)
    cells = np.bincount(building_of_piece, pieces.cell_counts, count)
    return sums / np.maximum(cells, 1)[:, None] / 255
