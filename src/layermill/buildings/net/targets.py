"""The five maps that the network predicts, and their true values, worked out exactly from polygons.

The maps have half the input's resolution. Their pixels are called cells, and their values run from 0 to 1.
"""

import math
from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.gis.ops.rings import Rings
from layermill.gis.tiles import Window

#: The share of a cell that is building.
BODY = 0
#: Nearness to any building's outline, shared walls included. It falls to 0 at `OUTLINE_CELLS`.
OUTLINE = 1
#: The distance inwards from a building's own outline. It reaches 1 at `DISTANCE_CELLS`.
DISTANCE = 2
#: (1 + cos 4θ) / 2 and (1 + sin 4θ) / 2 of the nearest wall, which are the same for all walls of a rectangle.
COSINE = 3
SINE = 4
DIRECTION = slice(COSINE, SINE + 1)
MAP_COUNT = 5
#: Targets have one more plane than the maps: how much each cell counts in the loss.
WEIGHT = 5

CELL_PIXELS = 2
DISTANCE_CELLS = 5.0
OUTLINE_CELLS = 1.6
_MARGIN_CELLS = 2  # how far outside a polygon its outline map reaches, rounded up

# The columns of an array of edges.
_X0, _Y0, _X1, _Y1 = range(4)


class MapTile(NamedTuple):
    """The predicted `maps` of some `cells`, as bytes of (5, rows, columns). `BODY` is 0 only without data."""

    cells: Window
    maps: np.ndarray


def in_cells(pixels: Window) -> Window:
    """Return the cells of a window of pixels that starts at a cell's corner."""
    return Window(*(math.ceil(edge / CELL_PIXELS) for edge in pixels))


def rasterize_targets(polygons: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Compute the maps that the network should predict.

    Parameters
    ----------
    polygons : ndarray of Polygon
        The buildings, with coordinates in cells.
    weight : ndarray, (rows, columns)
        How much each cell counts in the loss.

    Returns
    -------
    ndarray of float32, (6, rows, columns)
        The five maps, and then `weight`.
    """
    targets = np.zeros((MAP_COUNT + 1, *weight.shape), np.float32)
    targets[DIRECTION] = 0.5
    targets[WEIGHT] = weight
    rings = Rings.of(polygons)
    starts, ends, ring = rings.edges()
    first_edges = np.searchsorted(rings.shape_of_ring[ring], np.arange(len(polygons) + 1))
    _rasterize(np.hstack([starts, ends]), first_edges, targets)
    return targets


@inline
def _signed_distance(edges: np.ndarray, x: float, y: float) -> tuple[float, int]:
    """Return a point's distance to a polygon's outline, negative outside, and which edge is nearest."""
    least_squared = np.inf
    nearest = 0
    inside = False
    for edge in range(len(edges)):
        x0, y0 = edges[edge, _X0], edges[edge, _Y0]
        dx, dy = edges[edge, _X1] - x0, edges[edge, _Y1] - y0
        along = ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy)
        along = min(max(along, 0.0), 1.0)
        squared = (x0 + along * dx - x) ** 2 + (y0 + along * dy - y) ** 2
        if squared < least_squared:
            least_squared = squared
            nearest = edge
        # The even-odd rule, on a ray to the right.
        spans_row = (y0 > y) != (edges[edge, _Y1] > y)
        if spans_row and x < x0 + (y - y0) / dy * dx:
            inside = not inside
    distance = np.sqrt(least_squared)
    return distance if inside else -distance, nearest


@inline
def _cells_near(coordinates: np.ndarray, size: int) -> tuple[int, int]:
    """Return the range of cells along one axis that a polygon with these coordinates affects."""
    start = max(int(coordinates.min()) - _MARGIN_CELLS, 0)
    stop = min(int(coordinates.max()) + _MARGIN_CELLS + 1, size)
    return start, stop


@kernel
def _add_polygon(edges: np.ndarray, targets: np.ndarray, deepest: np.ndarray) -> None:
    """Add one building. A cell takes its distance and direction from the building that it lies deepest in."""
    angles = 4 * np.arctan2(edges[:, _Y1] - edges[:, _Y0], edges[:, _X1] - edges[:, _X0])
    cosines = np.cos(angles)
    sines = np.sin(angles)
    top, bottom = _cells_near(edges[:, _Y0], deepest.shape[0])
    left, right = _cells_near(edges[:, _X0], deepest.shape[1])
    for row in range(top, bottom):
        for column in range(left, right):
            distance, edge = _signed_distance(edges, column + 0.5, row + 0.5)
            cell = targets[:, row, column]
            cell[BODY] = min(cell[BODY] + max(distance + 0.5, 0.0), 1.0)
            cell[OUTLINE] = max(cell[OUTLINE], min(OUTLINE_CELLS - abs(distance), 1.0))
            if distance > deepest[row, column]:
                deepest[row, column] = distance
                cell[DISTANCE] = min(max(distance / DISTANCE_CELLS, 0.0), 1.0)
                cell[COSINE] = (1 + cosines[edge]) / 2
                cell[SINE] = (1 + sines[edge]) / 2


@kernel
def _rasterize(edges: np.ndarray, offsets: np.ndarray, targets: np.ndarray) -> None:
    deepest = np.full((targets.shape[1], targets.shape[2]), -np.inf)
    for polygon in range(len(offsets) - 1):
        if offsets[polygon] < offsets[polygon + 1]:
            _add_polygon(edges[offsets[polygon] : offsets[polygon + 1]], targets, deepest)
