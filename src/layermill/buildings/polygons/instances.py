"""From maps to single buildings. Tiles are traced while the network works on, and joined row by row."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely

from layermill.buildings.net.targets import BODY, CELL_PIXELS, COSINE, MAP_COUNT, SINE, MapTile, in_cells
from layermill.buildings.polygons.tables import joined, rows_of
from layermill.buildings.polygons.watershed import (
    MARGIN_CELLS,
    UNCLAIMED,
    Pieces,
    Rim,
    Traced,
    watershed_tile,
)
from layermill.gis.ops.components import connected_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import DiskPlane
from layermill.gis.tiles import TILE, Shape, Window, tiles

#: Smaller buildings are dropped. This is 5 m² at the shipped model's 0.25 m.
SMALLEST_PIXELS = 80
_TILE_CELLS = TILE  # as threads may write only to different tiles of a plane on disk


class Instances(NamedTuple):
    """Separate buildings, before their outlines are regularised. Each array has one entry a building."""

    #: The number that its pieces share.
    numbers: np.ndarray
    #: Outlines that follow the pixels' edges, in the view's pixels.
    polygons: np.ndarray
    #: The mean building probability.
    confidence: np.ndarray
    #: The direction of the walls in radians, up to a quarter turn.
    directions: np.ndarray


class Finished(NamedTuple):
    """All the `pieces` of some buildings. No later building reaches above the row `frontier`, in pixels."""

    pieces: Pieces
    frontier: float


def finished_buildings(
    predicted: Iterable[MapTile], shape: Shape, runner: Runner, body: np.ndarray | DiskPlane | None = None
) -> Iterator[Finished]:
    """Split the building map into single buildings, from the top down.

    Parameters
    ----------
    predicted : iterable of MapTile
        The network's maps of a view, row by row. Each is held only while it is needed.
    shape : tuple of int
        The view's rows and columns, in pixels.
    runner : Runner
        Where tiles are traced.
    body : ndarray or DiskPlane, optional
        A plane of cells, which is filled with the `BODY` map.

    Yields
    ------
    Finished
        The buildings that end in each row of tiles. The last has an infinite `frontier`.
    """
    cells = in_cells(Window.whole(shape))
    traced = runner.pipeline(partial(_traced, shape, body), _when_predicted(predicted, cells.shape))
    seams = _Seams()
    waiting: list[Pieces] = []
    for bottom, row in groupby(traced, lambda each: each.tile.bottom):
        pieces = joined([*waiting, *map(seams.numbered, row)])
        is_last = bottom == cells.bottom
        building, goes_on = seams.buildings_of(pieces.numbers)
        goes_on &= not is_last
        waiting = [rows_of(pieces, goes_on)]
        frontier = pieces.bounds[goes_on, 1].min(initial=np.inf if is_last else bottom * CELL_PIXELS)
        yield Finished(rows_of(pieces._replace(numbers=building), ~goes_on), frontier)


class _Tile(NamedTuple):
    """Some `cells` to trace, their `context`, and the predictions that lie `under` that."""

    cells: Window
    context: Window
    under: list[MapTile]


def _when_predicted(predicted: Iterable[MapTile], shape: Shape) -> Iterator[_Tile]:
    """Yield each tile of cells as soon as it and its margin are predicted."""
    upcoming = iter(predicted)
    held: list[MapTile] = []
    for cells in tiles(shape, _TILE_CELLS):
        context = cells.grown(MARGIN_CELLS, shape)
        while not (held and _is_filled(context, held[-1].cells)) and (latest := next(upcoming, None)):
            held.append(latest)
        if not cells.left:
            held = [each for each in held if each.cells.bottom > context.top]
        yield _Tile(cells, context, [each for each in held if all(each.cells.overlap(context).shape)])
    next(upcoming, None)  # lets a generator run to its end


def _traced(shape: Shape, body: np.ndarray | DiskPlane | None, tile: _Tile) -> Traced:
    maps = np.zeros((MAP_COUNT, *tile.context.shape), np.uint8)
    for cells, values in tile.under:
        shared = cells.overlap(tile.context)
        maps[:, *shared.within(tile.context)] = values[:, *shared.within(cells)]
    if body is not None:
        body[tile.cells.slices] = maps[BODY][tile.cells.within(tile.context)]
    return watershed_tile(maps, tile.context, tile.cells, shape)


def _is_filled(window: Window, latest: Window) -> bool:
    """Tell whether tiles that are filled row by row cover a window, once they have reached `latest`."""
    in_a_later_row = latest.top >= window.bottom
    return in_a_later_row or (latest.bottom >= window.bottom and latest.right >= window.right)


class _Seams:
    """Numbers the pieces of tiles that come row by row, and links those that are one building."""

    def __init__(self) -> None:
        self._count = 0
        self._links = [np.empty((0, 2), np.intp)]
        self._beside: Rim | None = None
        self._above: dict[int, Rim] = {}  # by the tile's first column

    def numbered(self, traced: Traced) -> Pieces:
        """Take the next tile, and return its pieces with numbers that go on from those before."""
        tile = traced.tile
        top, left, bottom, right = (rim._replace(pieces=rim.pieces + self._count) for rim in traced.rims)
        if tile.top:
            self._links.append(_links_across(self._above[tile.left], top))
        if tile.left and self._beside:
            self._links.append(_links_across(self._beside, left))
        self._above[tile.left] = bottom
        self._beside = right
        numbers = traced.pieces.numbers + self._count
        self._count += len(numbers)
        return traced.pieces._replace(numbers=numbers)

    def buildings_of(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """End a row. Give each piece its building's lowest number, and tell if that reaches the next row."""
        links = np.searchsorted(numbers, np.concatenate(self._links))
        group = connected_components(len(numbers), links)
        at_bottom = np.concatenate([rim.pieces[rim.basins != 0] for rim in self._above.values()])
        goes_on = np.isin(group, group[np.searchsorted(numbers, np.unique(at_bottom))])
        self._links = [numbers[links[goes_on[links[:, 0]]]]]
        _, first_piece = np.unique(group, return_index=True)
        return numbers[first_piece[group]], goes_on


def _links_across(one: Rim, other: Rim) -> np.ndarray:
    """Pair the pieces that meet along a seam and grew from the same marker, or both from none."""
    shape = [max(rim.markers.max(), rim.basins.max()) + 2 for rim in (one, other)]
    is_same = np.zeros(shape, bool)  # by basin, with a last row and column for `UNCLAIMED`
    is_same[one.markers, other.markers] = True
    is_same[0] = is_same[:, 0] = False
    is_same[UNCLAIMED, UNCLAIMED] = True
    return np.column_stack([one.pieces, other.pieces])[is_same[one.basins, other.basins]]


def instances_of(pieces: Pieces) -> Instances:
    """Unite the pieces that share a number, and leave out the buildings that are too small."""
    numbers, building_of_piece = np.unique(pieces.numbers, return_inverse=True)
    polygons = _dissolve(pieces.polygons, building_of_piece)
    means = _mean_maps(pieces, building_of_piece, len(polygons))
    directions = np.arctan2(means[:, SINE] - 0.5, means[:, COSINE] - 0.5) / 4
    instances = Instances(numbers, polygons, means[:, BODY], directions)
    return rows_of(instances, shapely.area(polygons) >= SMALLEST_PIXELS)


def _dissolve(polygons: np.ndarray, building_of_piece: np.ndarray) -> np.ndarray:
    """Unite the pieces of each building, leaving no vertex where a tile's edge crossed a straight side."""
    order = np.argsort(building_of_piece, kind="stable")
    _, starts, counts = np.unique(building_of_piece[order], return_index=True, return_counts=True)
    buildings = polygons[order[starts]]
    for count in np.unique(counts[counts > 1]):
        alike = counts == count
        pieces = polygons[order[starts[alike, None] + np.arange(count)]]
        buildings[alike] = shapely.simplify(shapely.union_all(pieces, axis=1), 0, preserve_topology=False)
    return shapely.orient_polygons(buildings)


def _mean_maps(pieces: Pieces, building_of_piece: np.ndarray, count: int) -> np.ndarray:
    """Return the mean of each map over each building, from 0 to 1, as (buildings, maps)."""
    sums = np.zeros((count, MAP_COUNT))
    np.add.at(sums, building_of_piece, pieces.map_sums)
    cells = np.bincount(building_of_piece, pieces.cell_counts, count)
    return sums / np.maximum(cells, 1)[:, None] / 255
