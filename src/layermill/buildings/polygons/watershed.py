"""One tile's maps as pieces of buildings, by a marker-controlled watershed.

A marker is a patch of building cells that lie well away from any outline. Each floods the building map
from the top down, until it meets the background or the flood of another marker.
"""

from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image

from layermill.buildings.net.targets import CELL_PIXELS, MAP_COUNT, Maps
from layermill.gis.kernels import inline, kernel
from layermill.gis.ops.components import label_array
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Shape, Window

#: A cell is building from this value of the body map, which is a probability of 0.43. On imagery that
#: it does not know, the network draws roofs a little small.
BODY_THRESHOLD = 110
#: A building cell belongs to a marker from this `relief`, which is about half way up.
MARKER_THRESHOLD = 125
SMALLEST_MARKER_CELLS = 12

_UNCLAIMED = -1  # the label of a building pixel that no flood has reached
_LEVELS = 256
_HEAD, _TAIL = range(2)


class Pieces(NamedTuple):
    """Parts of buildings, cut at the edges of their tiles. Each array has one entry a piece."""

    #: Outlines that follow the pixels' edges, in the view's pixels.
    polygons: np.ndarray
    #: The row and column of one cell of the marker that the piece grew from.
    marker_cells: np.ndarray
    #: The sum of each of the five maps over the piece's cells.
    map_sums: np.ndarray
    cell_counts: np.ndarray


def relief(maps: Maps, cells: Window) -> np.ndarray:
    """Return the surface that is flooded: the mean of the distance map and the inverted outline map.

    It is high in the middle of a building, and dips at a wall even if only one of the two maps shows it.
    """
    return (255 - maps.outline[cells.slices]) // 2 + maps.distance[cells.slices] // 2


def is_marker(maps: Maps, cells: Window) -> np.ndarray:
    """Tell for each cell whether it lies well inside a building."""
    return (relief(maps, cells) >= MARKER_THRESHOLD) & (maps.body[cells.slices] >= BODY_THRESHOLD)


def watershed_tile(maps: Maps, context: Window, tile: Window, shape: Shape) -> Pieces:
    """Find the pieces of buildings in one tile.

    Parameters
    ----------
    maps : Maps
        The maps of `context` alone.
    context : Window
        The tile with a margin, in cells.
    tile : Window
        The tile, in cells.
    shape : tuple of int
        The rows and columns of the whole view, in pixels.

    Returns
    -------
    Pieces
    """
    everywhere = Window.whole(context.shape)
    markers = _label_markers(is_marker(maps, everywhere))
    basins = _watershed(maps.body[:, :], relief(maps, everywhere), markers)

    pixels = _in_pixels(tile).overlap(Window.whole(shape))
    piece_ids, marker_of_piece, _ = label_array(basins[pixels.within(_in_pixels(context))])
    polygons = polygonize(piece_ids, smooth=False, runner=Runner(jobs=1))
    origin = np.array([pixels.left, pixels.top])

    cell_ids = np.ascontiguousarray(piece_ids[::CELL_PIXELS, ::CELL_PIXELS])
    tile_maps = np.stack([plane[tile.within(context)] for plane in maps])
    map_sums, cell_counts = _sum_by_piece(cell_ids, tile_maps, len(polygons))
    return Pieces(
        polygons=shapely.transform(polygons, lambda xy: xy + origin),
        marker_cells=_cell_of_each(markers)[marker_of_piece] + np.array([context.top, context.left]),
        map_sums=map_sums,
        cell_counts=cell_counts,
    )


def _in_pixels(cells: Window) -> Window:
    return Window(*(edge * CELL_PIXELS for edge in cells))


def _label_markers(mask: np.ndarray) -> np.ndarray:
    """Give each connected patch of a mask an id, and 0 to those that are too small to be a marker."""
    ids, _, sizes = label_array(mask)
    kept_ids = np.arange(len(sizes) + 1, dtype=np.int32)
    kept_ids[1:][sizes < SMALLEST_MARKER_CELLS] = 0
    return kept_ids[ids]


def _cell_of_each(markers: np.ndarray) -> np.ndarray:
    """Return the row and column of one cell of each marker, indexed by its id."""
    marked = np.flatnonzero(markers)
    flat_cells = np.zeros(markers.max() + 1, np.int64)
    flat_cells[markers.ravel()[marked]] = marked
    return np.column_stack(np.unravel_index(flat_cells, markers.shape))


def _upsampled(cells: np.ndarray) -> np.ndarray:
    rows, columns = cells.shape
    size = columns * CELL_PIXELS, rows * CELL_PIXELS
    return np.array(Image.fromarray(cells).resize(size, Image.Resampling.BILINEAR))


def _watershed(body: np.ndarray, heights: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Flood planes of cells at the resolution of pixels, and return the marker that reaches each pixel."""
    labels = _initial_labels(markers, np.ascontiguousarray(body), _upsampled(body))
    # A frame of zeros spares the flood all checks of its bounds.
    labels = np.pad(labels, 1)
    _flood(labels.ravel(), np.pad(_upsampled(heights), 1).ravel(), labels.shape[1])
    return labels[1:-1, 1:-1]


@kernel
def _initial_labels(markers: np.ndarray, body_cells: np.ndarray, body_pixels: np.ndarray) -> np.ndarray:
    """Label each building pixel with the marker that it lies in, or else as unclaimed."""
    labels = np.zeros(body_pixels.shape, np.int32)
    for row in range(body_pixels.shape[0]):
        for column in range(body_pixels.shape[1]):
            cell = row // CELL_PIXELS, column // CELL_PIXELS
            has_data = body_cells[cell] > 0
            if body_pixels[row, column] >= BODY_THRESHOLD and has_data:
                labels[row, column] = markers[cell] or _UNCLAIMED
    return labels


@inline
def _claim_neighbours(
    labels: np.ndarray,
    heights: np.ndarray,
    width: int,
    pixel: int,
    level: int,
    queues: np.ndarray,
    next_in_queue: np.ndarray,
) -> None:
    """Pass a pixel's label to its unclaimed neighbours, and queue each at its height, or `level` if lower."""
    for step in (-1, 1, -width, width):
        neighbour = pixel + step
        if labels[neighbour] == _UNCLAIMED:
            labels[neighbour] = labels[pixel]
            queue = min(heights[neighbour], level)
            if queues[queue, _HEAD]:
                next_in_queue[queues[queue, _TAIL]] = neighbour
            else:
                queues[queue, _HEAD] = neighbour
            queues[queue, _TAIL] = neighbour


@kernel
def _flood(labels: np.ndarray, heights: np.ndarray, width: int) -> None:
    """Spread labels over a flattened image of `width` columns, the highest pixels first.

    Each height has a first-in, first-out queue, kept as a linked list. Pixel 0 is on the frame, and ends it.
    """
    queues = np.zeros((_LEVELS, 2), np.int32)
    next_in_queue = np.zeros(len(labels), np.int32)
    for marked in np.flatnonzero(labels > 0):
        _claim_neighbours(labels, heights, width, int(marked), _LEVELS - 1, queues, next_in_queue)
    for level in range(_LEVELS - 1, -1, -1):
        while queues[level, _HEAD]:
            pixel = queues[level, _HEAD]
            queues[level, _HEAD] = next_in_queue[pixel]
            _claim_neighbours(labels, heights, width, pixel, level, queues, next_in_queue)


@kernel
def _sum_by_piece(ids: np.ndarray, maps: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of each map, and the number of cells, for the pieces with ids from 1 to `count`."""
    map_sums = np.zeros((count, MAP_COUNT))
    cell_counts = np.zeros(count)
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            piece = ids[row, column] - 1
            if piece >= 0:
                cell_counts[piece] += 1
                for plane in range(MAP_COUNT):
                    map_sums[piece, plane] += maps[plane, row, column]
    return map_sums, cell_counts
