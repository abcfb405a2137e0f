"""How probable it is that a building stands, or does not stand, in a shape at one date.

A register is taken at its word, and a saved result is judged by its confidence. An image is judged by the
network's probabilities and by its own pixels. The weights are logistic regressions, which
``benchmarks/buildings/register.py`` fits to validation scenes in which a tenth of the register is
wrong each way.
"""

import numpy as np
import shapely
from scipy import ndimage
from scipy.special import expit, logit

from layermill.buildings.imagery.view import View
from layermill.buildings.net.targets import CELL_PIXELS
from layermill.buildings.register.dates import LOCAL_OFFSET_M, Date, window_around

#: Of a constant and each column of `features`, for a building that a layer lacks and one that it lists.
PRESENCE_WEIGHTS = (-1.03, 1.58, -0.82, 2.35)
ABSENCE_WEIGHTS = (-5.39, -1.03, -0.34, 0.44)

#: A saved result cannot tell open ground from a missed building, so it falls just short of a verdict.
_UNSEEN_ABSENCE = 0.45
_TYPICAL_M2 = 60.0
_SAMPLES_A_SIDE = 12
#: Shadow is darker than this share of the image's median. Unlike grass, a canopy is green and also rough.
_SHADOW_BRIGHTNESS = 0.4
_CANOPY_GREENNESS = 0.04
_CANOPY_ROUGHNESS = 0.25
_EDGE_SIGMA_PX = 1.5
# Images are correlated on a lattice around a shape, at shifts of a few steps.
_SURROUND_M = 2
_FINEST_STEP_M = 0.5
_MOST_STEPS = 100
_SLACK_STEPS = 3


def presence(date: Date, shapes: np.ndarray) -> np.ndarray:
    """Return the probability that shapes which this date shows as buildings really are."""
    source = date.source
    if source.view is not None:
        return _probability(features(date, shapes), PRESENCE_WEIGHTS)
    if not source.detected or "confidence" not in source.features:
        return np.ones(len(shapes))
    _, building = date.index.query_nearest(shapely.point_on_surface(shapes), all_matches=False)
    stated = source.features["confidence"].fillna(1).to_numpy(float)[building]
    return _probability(_described(stated[:, None], shapes), PRESENCE_WEIGHTS)


def absence(date: Date, shapes: np.ndarray, *, listed: bool) -> np.ndarray:
    """Return the probability that there really is no building in shapes where this date shows none.

    With `listed`, the shapes are a register's, and not the network's own finds at another date.
    """
    if date.source.view is not None:
        return _probability(features(date, shapes), ABSENCE_WEIGHTS)
    return np.full(len(shapes), _UNSEEN_ABSENCE if listed and date.source.detected else 1.0)


def _probability(described: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    return expit(weights[0] + described @ weights[1:])


def features(date: Date, shapes: np.ndarray) -> np.ndarray:
    """Describe shapes on a date that has an image.

    Returns
    -------
    ndarray, (shapes, 3)
        The logit of the mean building probability; that of its greatest value as the shape moves by up to
        `LOCAL_OFFSET_M`; and the logarithm of the area, up to a typical house's.
    """
    view, body = date.source.view, date.source.body
    assert view is not None and body is not None
    reach = LOCAL_OFFSET_M / view.pixel_m / CELL_PIXELS
    offsets = np.array([0, *(step * reach * 1j ** (turn / 2) for step in (0.5, 1) for turn in range(8))])
    means = np.full((len(shapes), len(offsets)), 0.5)
    for row, shape in enumerate(date.in_view(shapes, view)):
        x, y = _points_in(shape).T / CELL_PIXELS
        moved = (x + 1j * y) + offsets[:, None]
        bounds = moved.real.min(), moved.imag.min(), moved.real.max(), moved.imag.max()
        window = window_around(bounds, body.shape)
        if 0 not in window.shape:
            cells = [moved.imag - window.top - 0.5, moved.real - window.left - 0.5]
            values = ndimage.map_coordinates(body[window.slices], cells, order=0, mode="nearest")
            means[row] = values.mean(axis=1) / 255
    return _described(means, shapes)


def _described(means: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Make `features` of each shape's mean probabilities, (shapes, offsets), the first where it lies."""
    logits = logit(means.clip(0.002, 0.998))
    sizes = np.log(np.clip(shapely.area(shapes) / _TYPICAL_M2, 0.05, 1))
    return np.column_stack([logits[:, 0], logits.max(axis=1), sizes])


def _points_in(shape: shapely.Geometry) -> np.ndarray:
    left, top, right, bottom = shape.bounds
    steps = (np.arange(_SAMPLES_A_SIDE) + 0.5) / _SAMPLES_A_SIDE
    x, y = np.meshgrid(left + steps * (right - left), top + steps * (bottom - top))
    lattice = np.column_stack([x.ravel(), y.ravel()])
    surely_inside = shapely.get_coordinates(shape.representative_point())
    return np.vstack([lattice[shapely.contains_xy(shape, lattice)], surely_inside])


def is_hidden(date: Date, shapes: np.ndarray) -> np.ndarray:
    """Tell which shapes lie mostly in shadow or under trees, where a building could stand unseen."""
    view = date.source.view
    hidden = np.zeros(len(shapes), bool)
    if view is None or not len(shapes):
        return hidden
    for row, shape in enumerate(date.in_view(shapes, view)):
        window = window_around(shape.bounds, view.shape)
        if 0 in window.shape:
            continue
        last_pixel = np.array(window.shape[::-1]) - 1
        columns, rows = (_points_in(shape) - (window.left, window.top)).astype(int).clip(0, last_pixel).T
        red, green, blue = view.read(window)[0][rows, columns].T.astype(float)
        brightness = (red + green + blue) / 3 + 1
        is_green = (green - np.maximum(red, blue)) / brightness > _CANOPY_GREENNESS
        is_rough = brightness.std() > _CANOPY_ROUGHNESS * brightness.mean()
        hidden[row] = (
            np.mean((brightness < _SHADOW_BRIGHTNESS * view.median_brightness) | (is_green & is_rough)) > 0.5
        )
    return hidden


def edge_correlation(one: Date, other: Date, shape: shapely.Geometry) -> float:
    """Return how well two images' edges correlate around a shape, at the best small shift; 0 without them."""
    if one.source.view is None or other.source.view is None:
        return 0.0
    from skimage.feature import match_template

    left, top, right, bottom = shape.buffer(_SURROUND_M + _SLACK_STEPS * _FINEST_STEP_M).bounds
    step_m = max(_FINEST_STEP_M, (right - left) / _MOST_STEPS, (bottom - top) / _MOST_STEPS)
    points = np.dstack(np.meshgrid(np.arange(left, right, step_m), np.arange(top, bottom, step_m)))
    first = _edges_at(one, points, one.source.view)
    second = _edges_at(other, points, other.source.view)
    missing = np.isnan(first + second)
    if missing.all() or min(missing.shape) <= 2 * _SLACK_STEPS + 1:
        return 0.0
    first, second = (np.where(missing, 0, edges - edges[~missing].mean()) for edges in (first, second))
    inner = slice(_SLACK_STEPS, -_SLACK_STEPS)
    return float(match_template(second, first[inner, inner]).max())


def _edges_at(date: Date, points: np.ndarray, view: View) -> np.ndarray:
    """Return the image's edge strength at (rows, columns, 2) points, and NaN near missing data."""
    as_one_shape = shapely.linestrings(points.reshape(-1, 2))  # a multipoint would take an object a point
    xy = shapely.get_coordinates(date.in_view(as_one_shape, view))
    window = window_around((*xy.min(axis=0), *xy.max(axis=0)), view.shape)
    if 0 in window.shape:
        return np.full(points.shape[:2], np.nan)
    rgb, valid = view.read(window)
    grey = np.where(valid, rgb.mean(axis=2), np.nan)
    edges = np.sqrt(ndimage.gaussian_gradient_magnitude(grey, _EDGE_SIGMA_PX))
    columns, rows = (xy - (window.left + 0.5, window.top + 0.5)).T
    return ndimage.map_coordinates(edges, [rows, columns], order=1, cval=np.nan).reshape(points.shape[:2])
