"""The whole way from an image to squared footprints: predict, separate, regularise."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import shapely

from layermill.buildings.imagery.view import View
from layermill.buildings.net.inference import Detector, empty_maps, predict_maps
from layermill.buildings.polygons.instances import Instances, separate_instances
from layermill.buildings.polygons.neighbours import largest_parts
from layermill.buildings.polygons.regularisation import regularise
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane

#: The size of the wobbles that are straightened out, in the model's pixels: 0.7 m for the shipped one.
TOLERANCE_PIXELS = 2.8
_HOUSE_PIXELS = 900
_MOST_HOUSES = 2.718  # beyond which size adds no confidence


class Candidates(NamedTuple):
    """All that may be a building, however doubtful."""

    #: Regularised polygons, in the view's pixels.
    outlines: np.ndarray
    #: The mean building probability within each, adjusted for its size.
    confidence: np.ndarray
    #: The building probability of each cell, from 1 to 255, and 0 where there is no data.
    body: Plane


def extract(
    view: View, model: Detector, device: str, runner: Runner, near: shapely.Geometry | None = None
) -> Candidates:
    """Find the candidates in a view that has the model's pixel size.

    With `near`, a geometry in the view's pixels, only the tiles that it touches are searched.
    """
    maps = empty_maps(view)
    with closing(predict_maps(maps, view, model, device, runner, near)) as filled:
        instances = separate_instances(maps, view.shape, runner, filled)
    # An outline is as vague as the source's pixels are coarse and the network is unsure.
    enlargement = max(1 / view.scale.min(), 1)
    vagueness = np.sqrt(enlargement) * (2 - instances.confidence)
    outlines = regularise(
        instances.polygons, TOLERANCE_PIXELS, instances.directions, runner, vagueness=vagueness
    )
    outlines = _clipped(outlines, view.frame)
    remaining = shapely.area(outlines) > 0
    return Candidates(outlines[remaining], _confidence(instances)[remaining].round(3), maps.body)


def _confidence(instances: Instances) -> np.ndarray:
    """Scale the odds of each candidate by its width relative to a house's, as specks are more often wrong."""
    widths = np.sqrt(np.minimum(shapely.area(instances.polygons) / _HOUSE_PIXELS, _MOST_HOUSES))
    for_it = instances.confidence * widths
    return for_it / (for_it + 1 - instances.confidence)


def _clipped(outlines: np.ndarray, frame: shapely.Polygon) -> np.ndarray:
    """Cut off, in place, the corners that regularising pushed beyond the image."""
    shapely.prepare(frame)
    crossing = ~shapely.covers(frame, outlines)
    outlines[crossing] = largest_parts(shapely.intersection(outlines[crossing], frame))
    return outlines
