"""A labelled scene: pixels, footprints, and the ground on which the labels can be believed."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from layermill.buildings.imagery.view import View, box_of
from layermill.gis.ops.rasterize import Rasterized, shape_mask
from layermill.gis.tiles import Window

#: A scene of up to so many pixels is held in memory; a larger one is read chip by chip.
IN_MEMORY_PIXELS = 8_000_000
_RANDOM_POINTS = 4000


class ChipCentres(NamedTuple):
    """Points (x, y) of the labelled ground on which to centre chips. Neither array is empty."""

    on_buildings: np.ndarray
    anywhere: np.ndarray


@dataclass(frozen=True, eq=False)
class Scene:
    """An image with its labels. All geometry is in the view's pixels."""

    view: View
    #: The buildings, as single polygons.
    polygons: np.ndarray
    #: The area in which every building is labelled. Pixels outside it do not count.
    ground: shapely.Geometry

    @property
    def building_count(self) -> int:
        """How many polygons reach onto the ground."""
        return len(self._index.query(self.ground, "intersects"))

    @cached_property
    def chip_centres(self) -> ChipCentres:
        """One point in each building, and many all over the ground."""
        if self.ground.is_empty:
            middle = np.array([self.view.shape[::-1]]) / 2
            return ChipCentres(middle, middle)
        shapely.prepare(self.ground)
        left, top, right, bottom = self.ground.bounds
        scattered = np.random.default_rng(0).uniform((left, top), (right, bottom), (_RANDOM_POINTS, 2))
        surely_inside = shapely.get_coordinates(self.ground.representative_point())
        anywhere = self._on_ground(np.vstack([scattered, surely_inside]))
        on_buildings = self._on_ground(shapely.get_coordinates(shapely.point_on_surface(self.polygons)))
        return ChipCentres(on_buildings if len(on_buildings) else anywhere, anywhere)

    def polygons_in(self, window: Window) -> np.ndarray:
        """Return the buildings whose bounds touch a window."""
        return self.polygons[self._index.query(box_of(window))]

    def read(self, window: Window) -> np.ndarray:
        """Read uint8 (rows, columns, 4): red, green, blue, and 255 where the labels count."""
        return self._read(window) if self._pixels is None else self._pixels[window.slices]

    def _on_ground(self, xy: np.ndarray) -> np.ndarray:
        return xy[shapely.intersects_xy(self.ground, xy)]

    def _read(self, window: Window) -> np.ndarray:
        rgb, valid = self.view.read(window)
        counts = valid & self._ground_mask[window.slices]
        return np.dstack([rgb, counts * np.uint8(255)])

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    @cached_property
    def _ground_mask(self) -> Rasterized:
        polygons = [part for part in shapely.get_parts(self.ground) if part.area]
        return shape_mask(polygons, self.view.shape)

    @cached_property
    def _pixels(self) -> np.ndarray | None:
        fits = math.prod(self.view.shape) <= IN_MEMORY_PIXELS
        return self._read(Window.whole(self.view.shape)) if fits else None
