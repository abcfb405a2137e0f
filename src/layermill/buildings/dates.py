"""One date of a change comparison: its footprints on a common plan, and what else is known of its ground."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from layermill.buildings.footprints import Footprints, Plan
from layermill.buildings.result import Buildings
from layermill.buildings.targets import CELL_PIXELS
from layermill.gis.ops.rasterize import covered
from layermill.gis.tiles import Window

LARGEST_SHIFT_M = 10.0
_VOTE_M = 0.75
_MOST_VOTERS = 2000


@dataclass(frozen=True)
class Date:
    """`source` is in its own CRS. `image` is there if it came from one. `shift_m` moves it on the plan."""

    source: Footprints
    image: Buildings | None
    plan: Plan
    shift_m: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def placed(self) -> Footprints:
        return self.source.moved(
            lambda shapes: shapely.transform(
                self.plan.into(shapes, self.source.crs), lambda xy: xy + self.shift_m
            )
        )

    @property
    def shapes(self) -> np.ndarray:
        return self.placed.shapes

    def sees(self, shapes: np.ndarray) -> np.ndarray:
        """Whether nearly all of each shape lies on ground that this date covers."""
        if self.placed.seen is None:
            return np.ones(len(shapes), bool)
        shapely.prepare(self.placed.seen)
        seen = shapely.contains(self.placed.seen, shapes)
        seen[~seen] = shapely.area(
            shapely.intersection(shapes[~seen], self.placed.seen)
        ) >= 0.8 * shapely.area(shapes[~seen])
        return seen

    def in_view(self, shapes: Any, image: Buildings) -> Any:
        world = self.plan.out_of(shapely.transform(shapes, lambda xy: xy - self.shift_m), self.source.crs)
        return image.view.from_image(image.view.grid.shapes_to_pixels(world))

    def presence(self, shapes: np.ndarray, *, listed: bool) -> np.ndarray:
        """From 0 to 1, how surely a building stands in each shape. A layer is taken at its word, `listed`."""
        if self.image is None:
            return np.full(len(shapes), float(listed))
        body, means = self.image.body, []
        for shape in shapely.transform(self.in_view(shapes, self.image), lambda xy: xy / CELL_PIXELS):
            cells = _around(shape.bounds, body.shape).slices
            values = body[cells][covered([shape], (body.shape[0], body.shape[1]))[cells]]
            means.append(values[values > 0].mean() / 255 if values.any() else 0.5)
        return np.array(means)

    def edges_at(self, points: np.ndarray, image: Buildings) -> np.ndarray:
        """The image's edge strength at (rows, columns, 2) points of the plan; NaN near missing data."""
        xy = shapely.get_coordinates(self.in_view(shapely.multipoints(points.reshape(-1, 2)), image))
        window = _around((*xy.min(axis=0), *xy.max(axis=0)), image.view.shape)
        if 0 in window.shape:
            return np.full(points.shape[:2], np.nan)
        rgb, valid = image.view.read(window)
        edges = np.sqrt(ndimage.gaussian_gradient_magnitude(np.where(valid, rgb.mean(axis=2), np.nan), 1.5))
        places = (xy - (window.left + 0.5, window.top + 0.5)).T[::-1]
        return ndimage.map_coordinates(edges, places, order=1, cval=np.nan).reshape(points.shape[:2])


def _around(bounds: tuple[float, ...], limit: tuple[int, ...]) -> Window:
    left, top, right, bottom = map(int, bounds)
    return Window(top, left, bottom, right).grown(2, limit)


def registered(before: Date, after: Date) -> Date:
    """`after`, shifted by the offset on which most pairs of like buildings agree, if enough of them do."""
    from scipy.spatial import KDTree

    first, second = before.shapes[:: len(before.shapes) // _MOST_VOTERS + 1], after.shapes
    centres = shapely.centroid(first), shapely.centroid(second)
    one, other = shapely.STRtree(centres[1]).query(centres[0], "dwithin", LARGEST_SHIFT_M)
    alike = np.abs(np.log(shapely.area(first)[one] / shapely.area(second)[other])) < 0.25
    offsets = shapely.get_coordinates(centres[0][one[alike]]) - shapely.get_coordinates(
        centres[1][other[alike]]
    )
    if len(offsets) < 3:
        return after
    peak = offsets[KDTree(offsets).query_ball_point(offsets, _VOTE_M, return_length=True).argmax()]
    agreeing = offsets[np.hypot(*(offsets - peak).T) <= 1.5 * _VOTE_M]
    if len(agreeing) < max(3, 0.08 * len(offsets)):
        return after
    return replace(after, shift_m=tuple(np.median(agreeing, axis=0).tolist()))


def likeness(before: Date, after: Date, shape: Any) -> float:
    """How well two images' edges correlate around a shape, at the best small shift; 0 without images."""
    from skimage.feature import match_template

    if before.image is None or after.image is None:
        return 0.0
    left, top, right, bottom = shape.buffer(3).bounds
    step = max(0.5, (right - left) / 100, (bottom - top) / 100)
    points = np.dstack(np.meshgrid(np.arange(left, right, step), np.arange(top, bottom, step)))
    first, second = before.edges_at(points, before.image), after.edges_at(points, after.image)
    if (missing := np.isnan(first + second)).all():
        return 0.0
    first, second = (np.where(missing, 0, edges - edges[~missing].mean()) for edges in (first, second))
    return float(match_template(second, first[2:-2, 2:-2]).max())
