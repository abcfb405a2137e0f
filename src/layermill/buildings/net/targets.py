"""What the network learns to draw, worked out exactly from polygons. One cell is two input pixels."""

from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.kernels import inline, kernel
from layermill.gis.planes import Plane

#: The share of a cell that is building.
BODY = 0
#: Nearness to any building's outline, shared walls included.
OUTLINE = 1
#: The distance inwards from a building's own outline, reaching 1 at `DEPTH_CELLS`.
DEPTH = 2
#: (1 + cos 4θ) / 2 and (1 + sin 4θ) / 2 of the nearest wall, which are the same for all walls of a rectangle.
DIRECTION = slice(3, 5)
MAPS = 5
#: Targets have one more plane: how much each cell counts.
WEIGHT = 5

CELL_PIXELS = 2
DEPTH_CELLS = 5.0
OUTLINE_CELLS = 1.6


class Maps(NamedTuple):
    """The network's maps of a scene, from 0 to 255. `body` is 0 only where there is no data."""

    body: Plane
    outline: Plane
    depth: Plane
    cosine: Plane
    sine: Plane


def walls_of(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every edge of every ring as (x0, y0, x1, y1), and where each polygon's edges start and end."""
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    joined = (ring[1:] == ring[:-1]) & (xy[1:] != xy[:-1]).any(axis=1)
    starts = np.searchsorted(polygon[ring[1:][joined]], np.arange(len(polygons) + 1))
    return np.hstack([xy[:-1][joined], xy[1:][joined]]), starts


def draw_targets(polygons: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(6, rows, columns) for single polygons whose coordinates are in cells."""
    targets = np.zeros((MAPS + 1, *weight.shape), np.float32)
    targets[DIRECTION], targets[WEIGHT] = 0.5, weight
    _draw(*walls_of(polygons), targets)
    return targets


@inline
def _nearest_wall(walls: np.ndarray, x: float, y: float) -> tuple[float, int]:
    """The distance to the outline, negative outside, and which wall is nearest."""
    least, nearest, inside = np.inf, 0, False
    for at in range(len(walls)):
        x0, y0, dx, dy = walls[at, 0], walls[at, 1], walls[at, 2] - walls[at, 0], walls[at, 3] - walls[at, 1]
        along = min(max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy), 0.0), 1.0)
        squared = (x0 + along * dx - x) ** 2 + (y0 + along * dy - y) ** 2
        if squared < least:
            least, nearest = squared, at
        if (y0 > y) != (walls[at, 3] > y) and x < x0 + (y - y0) / dy * dx:
            inside = not inside
    return np.sqrt(least) if inside else -np.sqrt(least), nearest


@kernel
def _draw(all_walls: np.ndarray, starts: np.ndarray, targets: np.ndarray) -> None:
    rows, columns = targets.shape[1], targets.shape[2]
    deepest = np.full((rows, columns), -np.inf)
    for polygon in range(len(starts) - 1):
        walls = all_walls[starts[polygon] : starts[polygon + 1]]
        if not len(walls):
            continue
        angles = 4 * np.arctan2(walls[:, 3] - walls[:, 1], walls[:, 2] - walls[:, 0])
        cosines, sines = np.cos(angles), np.sin(angles)
        left, right = max(int(walls[:, 0].min()) - 2, 0), min(int(walls[:, 0].max()) + 3, columns)
        top, bottom = max(int(walls[:, 1].min()) - 2, 0), min(int(walls[:, 1].max()) + 3, rows)
        for row in range(top, bottom):
            for column in range(left, right):
                depth, wall = _nearest_wall(walls, column + 0.5, row + 0.5)
                cell = targets[:, row, column]
                cell[BODY] = min(cell[BODY] + max(depth + 0.5, 0.0), 1.0)
                cell[OUTLINE] = max(cell[OUTLINE], min(OUTLINE_CELLS - abs(depth), 1.0))
                if depth > deepest[row, column]:
                    deepest[row, column] = depth
                    cell[DEPTH] = min(max(depth / DEPTH_CELLS, 0.0), 1.0)
                    cell[DEPTH + 1], cell[DEPTH + 2] = (1 + cosines[wall]) / 2, (1 + sines[wall]) / 2
