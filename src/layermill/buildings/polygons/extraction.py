"""The whole way from an image to squared footprints: predict, separate, regularise.

The stages run at once, from the top of the image down. A building waits only for those that may touch it.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from layermill.buildings.imagery.view import View
from layermill.buildings.net.inference import Detector, predict_maps
from layermill.buildings.net.targets import MapTile, in_cells
from layermill.buildings.polygons.instances import Finished, Instances, finished_buildings, instances_of
from layermill.buildings.polygons.neighbours import largest_parts, overlapping_groups
from layermill.buildings.polygons.regularisation import (
    BATCH_POLYGONS,
    MOST_BOUNDS_CHANGE,
    parted,
    straightened,
)
from layermill.buildings.polygons.tables import joined, rows_of
from layermill.buildings.polygons.watershed import Pieces
from layermill.gis.georef.ground import areas_m2
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, new_plane
from layermill.gis.tiles import Window
from layermill.gis.vector.stored_shapes import StoredShapes

#: The size of the wobbles that are straightened out, in the model's pixels: 0.7 m for the shipped one.
TOLERANCE_PIXELS = 2.8
_BODY_SHARE = 16  # the body map is seldom read again, so it goes to disk so much sooner than other planes
_HOUSE_PIXELS = 900
_MOST_HOUSES = 2.718  # beyond which size adds no confidence


class Candidates(NamedTuple):
    """All that may be a building, however doubtful."""

    #: Regularised polygons, in the view's pixels.
    outlines: StoredShapes
    #: The mean building probability within each, adjusted for its size.
    confidence: np.ndarray
    #: The area of each on the ground.
    area_m2: np.ndarray
    #: The building probability of each cell, from 1 to 255, and 0 where there is no data.
    body: Plane


class _Outlines(NamedTuple):
    polygons: np.ndarray
    confidence: np.ndarray


class _Neighbourhood(NamedTuple):
    """The `numbers` of some buildings, with their `pieces` and their neighbours'. See `Finished` too."""

    numbers: np.ndarray
    pieces: Pieces
    frontier: float


def extract(
    view: View, model: Detector, device: str, runner: Runner, near: shapely.Geometry | None = None
) -> Candidates:
    """Find the candidates in a view that has the model's pixel size.

    With `near`, a geometry in the view's pixels, only the tiles that it touches are searched.
    """
    with closing(predict_maps(view, model, device, runner, near)) as predicted:
        return candidates_in(predicted, view, runner)


def candidates_in(predicted: Iterable[MapTile], view: View, runner: Runner) -> Candidates:
    """Outline the buildings in the tiles of a view's maps, which come row by row."""
    body = new_plane(in_cells(Window.whole(view.shape)).shape, np.uint8, one_of=_BODY_SHARE)
    finished = finished_buildings(predicted, view.shape, runner, body)
    fitted = runner.pipeline(partial(_fitted, view), _neighbourhoods(finished))
    outlines = StoredShapes()
    confidence = []
    area_m2 = []
    for batch, batch_m2 in runner.pipeline(partial(_parted, view), _in_whole_groups(fitted)):
        outlines.extend(batch.polygons)
        confidence.append(batch.confidence)
        area_m2.append(batch_m2)
    return Candidates(outlines, np.concatenate(confidence), np.concatenate(area_m2), body)


def _neighbourhoods(finished: Iterable[Finished]) -> Iterator[_Neighbourhood]:
    """Yield each building in one batch, once all its neighbours are finished."""
    reach = TOLERANCE_PIXELS * np.array([-1, -1, 1, 1])
    held: list[Pieces] = []
    is_waiting = np.empty(0, bool)
    for new, frontier in finished:
        pieces = joined([*held, new])
        _, tops, _, bottoms = (surroundings := pieces.bounds + reach).T
        is_due = np.append(is_waiting, np.ones(len(new.numbers), bool))
        is_waiting = _whole(pieces.numbers, bottoms >= frontier)
        next_frontier = tops[is_waiting].min(initial=frontier)

        index = shapely.STRtree(pieces.polygons)
        due = np.unique(pieces.numbers[is_due & ~is_waiting])
        batches = np.array_split(due, len(due) // BATCH_POLYGONS + 1)
        for numbers in batches:
            _, near = index.query(shapely.box(*surroundings[np.isin(pieces.numbers, numbers)].T))
            nearby = rows_of(pieces, _whole(pieces.numbers, near))
            yield _Neighbourhood(numbers, nearby, next_frontier if numbers is batches[-1] else -np.inf)

        is_needed = _whole(pieces.numbers, bottoms >= next_frontier)
        held = [rows_of(pieces, is_needed)]
        is_waiting = is_waiting[is_needed]


def _whole(groups: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Mark the `chosen` members, and all others of their groups."""
    is_chosen = np.zeros(groups.max(initial=0) + 1, bool)
    is_chosen[groups[chosen]] = True
    return is_chosen[groups]


def _fitted(view: View, batch: _Neighbourhood) -> tuple[_Outlines, float]:
    """Straighten a batch's own buildings, and give the row above which no later outline reaches."""
    nearby = instances_of(batch.pieces)
    is_own = np.isin(nearby.numbers, batch.numbers)
    vagueness = _vagueness(view, nearby.confidence)
    polygons = straightened(nearby.polygons, nearby.directions, TOLERANCE_PIXELS, vagueness, is_own)
    furthest_move = MOST_BOUNDS_CHANGE * TOLERANCE_PIXELS * _vagueness(view, np.zeros(1)).item()
    return _Outlines(polygons, _confidence(nearby)[is_own].round(3)), batch.frontier - furthest_move


def _vagueness(view: View, confidence: np.ndarray) -> np.ndarray:
    """An outline is as vague as the source's pixels are coarse and the network is unsure."""
    enlargement = max(1 / view.scale.min(), 1)
    return np.sqrt(enlargement) * (2 - confidence)


def _confidence(instances: Instances) -> np.ndarray:
    """Scale the odds of each candidate by its width relative to a house's, as specks are more often wrong."""
    widths = np.sqrt(np.minimum(shapely.area(instances.polygons) / _HOUSE_PIXELS, _MOST_HOUSES))
    for_it = instances.confidence * widths
    return for_it / (for_it + 1 - instances.confidence)


def _in_whole_groups(fitted: Iterable[tuple[_Outlines, float]]) -> Iterator[_Outlines]:
    """Yield batches of outlines that overlap none in any other batch."""
    held = []
    for new, frontier in fitted:
        held.append(new)
        if frontier == -np.inf:
            continue
        outlines = joined(held)
        groups = overlapping_groups(outlines.polygons, TOLERANCE_PIXELS)
        is_waiting = _whole(groups, shapely.bounds(outlines.polygons)[:, 3] + TOLERANCE_PIXELS >= frontier)
        batch = (np.cumsum(np.bincount(groups, ~is_waiting)) // BATCH_POLYGONS)[groups]
        for number in range(int(batch.max(initial=0)) + 1):
            yield rows_of(outlines, (batch == number) & ~is_waiting)
        held = [rows_of(outlines, is_waiting)]


def _parted(view: View, batch: _Outlines) -> tuple[_Outlines, np.ndarray]:
    """Return a batch's final outlines, and their areas on the ground."""
    polygons = _clipped(parted(batch.polygons, TOLERANCE_PIXELS), view.frame)
    final = rows_of(batch._replace(polygons=polygons), shapely.area(polygons) > 0)
    return final, areas_m2(view.to_world(final.polygons), view.grid.crs)


def _clipped(outlines: np.ndarray, frame: shapely.Polygon) -> np.ndarray:
    """Cut off, in place, the corners that regularising pushed beyond the image."""
    shapely.prepare(frame)
    crossing = ~shapely.covers(frame, outlines)
    outlines[crossing] = largest_parts(shapely.intersection(outlines[crossing], frame))
    return outlines
