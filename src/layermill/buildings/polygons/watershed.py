"""One tile's maps as pieces of buildings, by a marker-controlled watershed.

A marker is a patch of building cells that lie well away from any outline. Each floods the building map
from the top down, until it meets the background or the flood of another marker.
"""

from typing import NamedTuple

import numpy as np
import shapely

from layermill.buildings.net.targets import BODY, CELL_PIXELS, DISTANCE, MAP_COUNT, OUTLINE
from layermill.gis.kernels import in_place, inline
from layermill.gis.ops.components import label_array
from layermill.gis.ops.polygonize import trace_array
from layermill.gis.planes import Slices
from layermill.gis.tiles import Shape, Window

#: A cell is building from this value of the body map, which is a probability of 0.43. On imagery that
#: it does not know, the network draws roofs a little small.
BODY_THRESHOLD = 110
#: A building cell belongs to a marker from this `_relief`, which is about half way up.
MARKER_THRESHOLD = 125
SMALLEST_MARKER_CELLS = 12
#: A flood seldom travels further than this from its marker, so tiles agree where they meet.
MARGIN_CELLS = 24
#: The basin of a building pixel that no flood has reached.
UNCLAIMED = -1

_LEVELS = 256
_HEAD, _TAIL = range(2)


class Pieces(NamedTuple):
    """Parts of buildings, cut at the edges of their tiles. Each array has one entry a piece."""

    #: From 0 within a tile. Once tiles are joined, the pieces of one building share a number.
    numbers: np.ndarray
    #: Outlines that follow the pixels' edges, in the view's pixels.
    polygons: np.ndarray
    #: Their left, top, right and bottom.
    bounds: np.ndarray
    #: The sum of each of the five maps over the piece's cells.
    map_sums: np.ndarray
    cell_counts: np.ndarray


class Rim(NamedTuple):
    """One side of a tile."""

    #: The number of the piece in each pixel along it, wherever there is a basin.
    pieces: np.ndarray
    #: The marker that reached each of those pixels, `UNCLAIMED`, or 0 outside buildings.
    basins: np.ndarray
    #: The markers in the cells that the next tile on this side has seen too.
    markers: np.ndarray


class Traced(NamedTuple):
    """A `tile` in cells, with its `pieces` and its `rims` at the top, left, bottom and right."""

    tile: Window
    pieces: Pieces
    rims: list[Rim]


def watershed_tile(cells: np.ndarray, context: Window, tile: Window, shape: Shape) -> Traced:
    """Find the pieces of buildings in one tile.

    Parameters
    ----------
    cells : ndarray, (5, rows, columns)
        The maps of `context`.
    context : Window
        The tile with a margin of `MARGIN_CELLS`.
    tile : Window
        The tile, in cells.
    shape : tuple of int
        The rows and columns of the whole view, in pixels.

    Returns
    -------
    Traced
    """
    relief = _relief(cells)
    markers = _label_markers((relief >= MARKER_THRESHOLD) & (cells[BODY] >= BODY_THRESHOLD))

    pixels = _in_pixels(tile).overlap(Window.whole(shape))
    basins = _watershed(cells[BODY], relief, markers)[pixels.within(_in_pixels(context))]
    piece_ids = label_array(basins).ids
    outlines = trace_array(piece_ids)
    polygons = outlines._replace(xy=outlines.xy + np.array([pixels.left, pixels.top])).shapes()

    sums = _sum_by_piece(piece_ids, cells, tile.top - context.top, tile.left - context.left, len(polygons))
    pieces = Pieces(np.arange(len(polygons)), polygons, shapely.bounds(polygons), *sums)
    return Traced(tile, pieces, _rims(piece_ids, basins, markers, tile.within(context)))


def _relief(cells: np.ndarray) -> np.ndarray:
    """Return the surface that is flooded: the mean of the distance map and the inverted outline map.

    It is high in the middle of a building, and dips at a wall even if only one of the two maps shows it.
    """
    return (255 - cells[OUTLINE]) // 2 + cells[DISTANCE] // 2


def _rims(piece_ids: np.ndarray, basins: np.ndarray, markers: np.ndarray, tile: Slices) -> list[Rim]:
    def around(edge: int) -> slice:
        return slice(max(edge - MARGIN_CELLS, 0), edge + MARGIN_CELLS)

    rows, columns = tile
    sides = (
        (np.s_[0, :], markers[around(rows.start)]),
        (np.s_[:, 0], markers[:, around(columns.start)]),
        (np.s_[-1, :], markers[around(rows.stop)]),
        (np.s_[:, -1], markers[:, around(columns.stop)]),
    )
    return [Rim(piece_ids[side] - 1, basins[side].copy(), shared.copy()) for side, shared in sides]


def _in_pixels(cells: Window) -> Window:
    return Window(*(edge * CELL_PIXELS for edge in cells))


def _label_markers(mask: np.ndarray) -> np.ndarray:
    """Give each connected patch of a mask an id, and 0 to those that are too small to be a marker."""
    ids, _, sizes = label_array(mask)
    kept_ids = np.arange(len(sizes) + 1, dtype=np.int32)
    kept_ids[1:][sizes < SMALLEST_MARKER_CELLS] = 0
    return kept_ids.take(ids)


def _watershed(body: np.ndarray, relief: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Flood planes of cells at the resolution of pixels, and return the marker that reaches each pixel."""
    # A frame of zeros spares the flood all checks of its bounds.
    framed = tuple(side * CELL_PIXELS + 2 for side in body.shape)
    labels = np.zeros(framed, np.int32)
    heights = np.zeros(framed, np.uint8)
    _fill_pixels(np.flatnonzero(_near_buildings(body)), body, relief, markers, labels, heights)
    queues = np.zeros((_LEVELS, 2), np.int32)
    _flood(labels.ravel(), heights.ravel(), labels.shape[1], queues, np.empty(labels.size, np.int32))
    return labels[1:-1, 1:-1]


def _near_buildings(body: np.ndarray) -> np.ndarray:
    """Mark the cells that have data and may hold a building's pixel, which is most often a minority."""
    near = body >= BODY_THRESHOLD
    for lines in (near, near.T):
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return near & (body > 0)


@inline
def _next_nearest(cell: int, pixel: int, cell_count: int) -> int:
    """Along one axis, return the cell that is next nearest to the first or second pixel of a cell."""
    return min(cell + 1, cell_count - 1) if pixel else max(cell - 1, 0)


@inline
def _bilinear(cells: np.ndarray, row: int, next_row: int, column: int, next_column: int) -> int:
    """Interpolate at a pixel's centre, which is a quarter of the way from its own cell to the next."""
    in_row = (3 * cells[row, column] + cells[row, next_column] + 2) // 4
    in_next_row = (3 * cells[next_row, column] + cells[next_row, next_column] + 2) // 4
    return (3 * in_row + in_next_row + 2) // 4


@in_place
def _fill_pixels(
    cells: np.ndarray,
    body: np.ndarray,
    relief: np.ndarray,
    markers: np.ndarray,
    labels: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Label each building pixel in some cells with its marker, or else give it a height, from 1."""
    rows, columns = body.shape
    row = 0
    for cell in range(len(cells)):
        while cells[cell] >= (row + 1) * columns:
            row += 1
        column = cells[cell] - row * columns
        for down in range(CELL_PIXELS):
            next_row = _next_nearest(row, down, rows)
            for across in range(CELL_PIXELS):
                next_column = _next_nearest(column, across, columns)
                if _bilinear(body, row, next_row, column, next_column) >= BODY_THRESHOLD:
                    y, x = 1 + CELL_PIXELS * row + down, 1 + CELL_PIXELS * column + across
                    labels[y, x] = markers[row, column] or UNCLAIMED
                    if not markers[row, column]:
                        heights[y, x] = 1 + _bilinear(relief, row, next_row, column, next_column)


@inline
def _claim_neighbours(
    labels: np.ndarray,
    heights: np.ndarray,
    width: int,
    pixel: int | np.int64,
    level: int,
    queues: np.ndarray,
    next_in_queue: np.ndarray,
) -> None:
    """Pass a pixel's label to its unclaimed neighbours, and queue each at its height, or `level` if lower."""
    for step in (-1, 1, -width, width):
        neighbour = pixel + step
        if labels[np.uint64(neighbour)] == UNCLAIMED:  # unsigned, which spares the check for a negative index
            labels[neighbour] = labels[pixel]
            queue = min(heights[neighbour], level)
            next_in_queue[neighbour] = 0
            if queues[queue, _HEAD]:
                next_in_queue[queues[queue, _TAIL]] = neighbour
            else:
                queues[queue, _HEAD] = neighbour
            queues[queue, _TAIL] = neighbour


@in_place
def _flood(
    labels: np.ndarray, heights: np.ndarray, width: int, queues: np.ndarray, next_in_queue: np.ndarray
) -> None:
    """Spread labels over a flattened image of `width` columns, the highest pixels first.

    Each height has a first-in, first-out queue, kept as a linked list. Pixel 0 is on the frame, and ends it.
    """
    for marked in range(len(labels)):
        if labels[marked] > 0 and not heights[marked]:
            _claim_neighbours(labels, heights, width, marked, _LEVELS - 1, queues, next_in_queue)
    for level in range(_LEVELS - 1, -1, -1):
        while queues[level, _HEAD]:
            pixel = np.int64(queues[level, _HEAD])  # as `marked` is, or the step is compiled twice
            queues[level, _HEAD] = next_in_queue[pixel]
            _claim_neighbours(labels, heights, width, pixel, level, queues, next_in_queue)


def _sum_by_piece(
    ids: np.ndarray, cells: np.ndarray, top: int, left: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each map over each piece, and count its cells. `ids` starts at the cell `top`, `left`."""
    map_sums = np.zeros((count, MAP_COUNT))
    cell_counts = np.zeros(count)
    _add_cells(ids, cells, top, left, map_sums, cell_counts)
    return map_sums, cell_counts


@in_place
def _add_cells(
    ids: np.ndarray, cells: np.ndarray, top: int, left: int, map_sums: np.ndarray, cell_counts: np.ndarray
) -> None:
    for y in range(0, ids.shape[0], CELL_PIXELS):
        for x in range(0, ids.shape[1], CELL_PIXELS):
            piece = ids[y, x] - 1
            if piece >= 0:
                cell_counts[piece] += 1
                for plane in range(MAP_COUNT):
                    map_sums[piece, plane] += cells[plane, top + y // CELL_PIXELS, left + x // CELL_PIXELS]
